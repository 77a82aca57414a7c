"""The data and options of one benchmark run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
from scipy.stats import zscore
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer

from experiments.studies.generate import Population
from rfesvm import RFESVM, RFESVR

CLASSIC_PARAMETERS: dict[str, Any] = {
    "C": 1.0,
    "scaling": "standard",
    "size": "best",
    "cv": "loo",
    "strategy": "backward",
}
CLASSIC_TASK_PARAMETERS: dict[str, dict[str, Any]] = {
    "classification": {"class_weight": None, "scoring": "accuracy"},
    "regression": {"epsilon": 0.1, "scoring": "r2"},
}
MINIATURE_SHAPE = 16, 4


@dataclass(frozen=True)
class Data:
    name: str
    X: np.ndarray  # standardized, so that a peer solves the same problem
    y: np.ndarray
    groups: np.ndarray | None = None

    @property
    def task(self) -> str:
        return "regression" if self.y.dtype.kind == "f" else "classification"

    @property
    def classic_parameters(self) -> dict[str, Any]:
        return CLASSIC_PARAMETERS | CLASSIC_TASK_PARAMETERS[self.task]

    def build_selector(self, **parameters: Any) -> RFESVM | RFESVR:
        return (RFESVR if self.task == "regression" else RFESVM)(**parameters)

    def __str__(self) -> str:
        return f"{self.name} {self.shape_text}"

    @property
    def shape_text(self) -> str:
        return f"{len(self.X):,} × {self.X.shape[1]:,}"

    def to_frame(self) -> pd.DataFrame:
        metadata = {"label": self.y} | ({} if self.groups is None else {"subject": self.groups})
        features = pd.DataFrame(self.X.round(5)).add_prefix("f")
        return pd.concat([pd.DataFrame(metadata), features], axis=1)

    def write_csv(self, path: Path) -> Path:
        # Ten times as fast as DataFrame.to_csv.
        pyarrow.csv.write_csv(pyarrow.table(self.to_frame()), path)
        return path


@dataclass(frozen=True)
class Inputs:
    """`is_miniature` shrinks all data and repeats nothing, to test the benchmark itself."""

    data_directory: Path
    baseline_python: Path | None = None
    is_miniature: bool = False

    @property
    def min_seconds(self) -> float:
        """The time for which a short call is repeated."""
        return 0.0 if self.is_miniature else 0.4

    @property
    def n_repeats(self) -> int:
        """How often two processes that are compared alternate."""
        return 1 if self.is_miniature else 3

    def generate_data(
        self, n_samples: int, n_features: int, n_classes: int = 2, rows_per_subject: int = 1
    ) -> Data:
        """Draw normal features, of which six shift a class by one standard deviation.

        With `n_classes=0` the label is their sum plus noise of half its variance.
        """
        if self.is_miniature:
            n_samples, n_features = MINIATURE_SHAPE
        if n_classes == 0:
            rng = np.random.default_rng(2027)
            X = rng.normal(size=(n_samples, n_features))
            y = X[:, :6].sum(axis=1) + rng.normal(0, np.sqrt(3), n_samples)
            return _standardize_data("generated", X, y, is_continuous=True)
        correlation = 0.5 * (rows_per_subject > 1)
        population = Population(
            n_features, min(6, n_features), 1.0, 0.0, rows_per_subject, correlation
        )
        class_sizes = (n_samples // n_classes // rows_per_subject,) * n_classes
        X, y, groups = population.draw_samples(class_sizes, np.random.default_rng(2027))
        return Data("generated", zscore(X, ddof=1), y, groups)

    def load_public_data(self, name: str) -> Data:
        """Load scikit-learn's breast cancer data, or clean/NAME.csv without its subject column."""
        if self.is_miniature:
            return self.generate_data(*MINIATURE_SHAPE)
        if name == "breast cancer":
            return _standardize_data(name, *load_breast_cancer(return_X_y=True))
        table = pd.read_csv(self.data_directory / "clean" / f"{name}.csv")
        X = table.drop(columns=["label", "subject"], errors="ignore")
        return _standardize_data(name, X.to_numpy(), table["label"].to_numpy())

    def iter_archives(self, subdirectory: str, pattern: str = "*") -> Iterator[Data]:
        """Yield the sets in SUBDIRECTORY/PATTERN.npz."""
        is_continuous = subdirectory == "regression"
        if self.is_miniature:
            yield self.generate_data(*MINIATURE_SHAPE, n_classes=0 if is_continuous else 2)
            return
        paths = sorted((self.data_directory / subdirectory).glob(f"{pattern}.npz"))
        if not paths:
            raise FileNotFoundError(f"No {pattern}.npz in {self.data_directory / subdirectory}.")
        for path in paths:
            with np.load(path) as arrays:
                yield _standardize_data(path.stem, arrays["X"], arrays["y"], is_continuous)


def _standardize_data(
    name: str, X: np.ndarray, labels: np.ndarray, is_continuous: bool = False
) -> Data:
    X = SimpleImputer(strategy="median").fit_transform(X.astype(float))
    y = (
        zscore(labels.astype(float), ddof=1)
        if is_continuous
        else pd.factorize(labels, sort=True)[0]
    )
    return Data(name, zscore(X[:, np.ptp(X, axis=0) > 0], ddof=1), y)
