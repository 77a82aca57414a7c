"""Generated data with a known distribution."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import balanced_accuracy_score

N_TEST_SAMPLES = 4000


@dataclass(frozen=True)
class Population:
    """Standard normal features, of which the first `n_informative` depend on the class.

    Each informative feature moves one class by `shift`. With `masking`, they come in pairs that
    share a nuisance variable with that standard deviation: only the first of a pair moves, and
    the second is useful only together with it. `correlation` is between the rows of one subject.
    """

    n_features: int
    n_informative: int = 0
    shift: float = 0.0
    masking: float = 0.0
    rows_per_subject: int = 1
    correlation: float = 0.0

    def draw_samples(
        self, subjects_per_class: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return X, y and the groups, which are None with one row per subject."""
        n_classes, n_subjects = len(subjects_per_class), sum(subjects_per_class)
        groups = np.repeat(np.arange(n_subjects), self.rows_per_subject)
        y = np.repeat(np.arange(n_classes), subjects_per_class)[groups]
        X = rng.normal(size=(len(y), self.n_features))
        if self.correlation:
            shared = rng.normal(size=(n_subjects, self.n_features))[groups]
            X = self.correlation**0.5 * shared + (1 - self.correlation) ** 0.5 * X
        for index, column in enumerate(range(0, self.n_informative, 2 if self.masking else 1)):
            X[:, column] += self.shift * (y == index % n_classes)
            if self.masking:
                X[:, column : column + 2] += self.masking * rng.normal(size=(len(y), 1))
        return X, y, groups if self.rows_per_subject > 1 else None

    def draw_test_set(
        self, n_classes: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return X and y for a large, balanced sample of new subjects with one row each."""
        independent = replace(self, rows_per_subject=1, correlation=0.0)
        return independent.draw_samples((N_TEST_SAMPLES // n_classes,) * n_classes, rng)[:2]


def compute_true_score(model: ClassifierMixin, test_set: tuple[np.ndarray, np.ndarray]) -> float:
    """Return a fitted model's balanced accuracy on the output of `draw_test_set`."""
    return float(balanced_accuracy_score(test_set[1], model.predict(test_set[0])))
