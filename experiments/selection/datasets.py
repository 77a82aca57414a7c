"""Training and test sets for the selection benchmark."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold

N_FOLDS = 5
N_INFORMATIVE = 6
N_TEST_SAMPLES = 600
BLOCK_SIZE = 10


class Split(NamedTuple):
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    informative_mask: np.ndarray | None = None


@dataclass(frozen=True)
class StoredDataset:
    """An ``.npz`` file with `X` and `y`, split by 5-fold cross-validation twice."""

    path: Path
    task: str = "binary"

    @property
    def name(self) -> str:
        return self.path.stem

    def iter_splits(self) -> Iterator[Split]:
        with np.load(self.path) as arrays:
            X, y = arrays["X"].astype(float), arrays["y"]
        splitter_class = RepeatedKFold if self.task == "regression" else RepeatedStratifiedKFold
        splitter = splitter_class(n_splits=N_FOLDS, n_repeats=2, random_state=0)
        for train, test in splitter.split(X, y):
            yield Split(X[train], y[train], X[test], y[test])


@dataclass(frozen=True)
class GeneratedDataset:
    """Standard normal features, of which a few are informative; one split per seed.

    ``Separate``: six features each shift one class by 1.
    ``Paired``: three pairs share a nuisance; the second of a pair helps only beside the first.
    ``Blocks``: as ``Separate``, but each lies in its own block of features correlated at 0.7.
    ``Dense``: 50 features each shift one class by 0.45.
    """

    design: str
    n_samples: int
    n_features: int
    n_seeds: int

    @property
    def name(self) -> str:
        return f"{self.design} {self.n_samples} × {self.n_features:,}"

    def iter_splits(self) -> Iterator[Split]:
        n = self.n_samples
        y = np.arange(n + N_TEST_SAMPLES) % 2
        for seed in range(self.n_seeds):
            X, informative = self._draw_features(y, np.random.default_rng(seed))
            mask = np.isin(np.arange(self.n_features), informative)
            yield Split(X[:n], y[:n], X[n:], y[n:], mask)

    def _draw_features(
        self, y: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        X = rng.normal(size=(len(y), self.n_features))
        informative = np.arange(50 if self.design == "Dense" else N_INFORMATIVE)
        if self.design == "Paired":
            nuisance = rng.normal(scale=2, size=(len(y), N_INFORMATIVE // 2))
            X[:, informative] = 0.5 * X[:, informative] + nuisance.repeat(2, axis=1)
            X[:, informative[::2]] += y[:, None]
            return X, informative
        if self.design == "Blocks":
            factors = rng.normal(size=(len(y), self.n_features // BLOCK_SIZE))
            X = 0.3**0.5 * X + 0.7**0.5 * factors.repeat(BLOCK_SIZE, axis=1)
            informative *= BLOCK_SIZE
        X[:, informative] += (0.45 if self.design == "Dense" else 1.0) * y[:, None]
        return X, informative


DESIGNS = (
    ("Separate", 60, 30),
    ("Separate", 150, 500),
    ("Separate", 60, 2000),
    ("Paired", 60, 30),
    ("Paired", 150, 500),
    ("Blocks", 100, 300),
    ("Dense", 100, 1000),
)
