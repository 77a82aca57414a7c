"""The label of a study: classes with their one-vs-one pairs, or a continuous outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations
from typing import ClassVar, Literal, Self

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.dual import Dual

TaskName = Literal["classification", "regression"]

_MAX_QUANTILE_BINS = 5
_MIN_SAMPLES_PER_BIN = 10
# Stands in for epsilon=0, so that the native solver can tell the tube's two edges apart.
_MIN_EPSILON = 1e-100


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """Each sample's label in the solver's encoding.

    Attributes
    ----------
    y : ndarray of shape (n_samples,)
        Class codes from 0, or standardized values.
    """

    task: ClassVar[TaskName]
    y: np.ndarray

    @property
    @abstractmethod
    def strata(self) -> Indices:
        """Codes from 0 that folds keep in proportion."""

    @property
    @abstractmethod
    def design(self) -> Floats:
        """The (n_samples, n_columns) design matrix of the label, whose columns span a constant."""

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The number of SVMs in one model, and of decision values for one sample."""

    @property
    def labels(self) -> np.ndarray:
        """The labels as the user wrote them."""
        return self.decode_labels(self.y)

    @abstractmethod
    def build_dual(self, costs: Floats) -> Dual:
        """Return the SVM's dual problem, given the upper bound of each |β|."""

    def count_units(self, groups: Indices | None) -> Indices:
        """Count the groups, or else the samples: in each class, or in all for regression."""
        return np.array([len(self.y if groups is None else np.unique(groups))])

    @abstractmethod
    def decode_decisions(self, decisions: Floats) -> np.ndarray:
        """Convert (..., n_outputs) decision values to predictions in the encoding of `y`."""

    @abstractmethod
    def decode_labels(self, encoded: np.ndarray) -> np.ndarray:
        """Convert values in the encoding of `y` to labels as the user wrote them."""

    def take_rows(self, rows: Indices) -> Self:
        """Return the target of `rows`, in the same encoding."""
        return replace(self, y=self.y[rows])


@dataclass(frozen=True, eq=False)
class ClassTarget(Target):
    """Two or more classes. `y` and `positive` index the sorted `classes`."""

    task = "classification"
    classes: np.ndarray
    positive: int | None = None  # None with more than two classes

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> Self:
        """Encode labels of any sortable type."""
        classes, codes = np.unique(labels, return_inverse=True)
        return cls(codes, classes)

    @property
    def strata(self) -> Indices:
        return self.y

    @cached_property
    def design(self) -> Floats:
        return np.eye(self.n_classes)[self.y]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        return len(self.pair_signs)

    @cached_property
    def class_counts(self) -> Indices:
        return np.bincount(self.y, minlength=self.n_classes)

    @cached_property
    def pair_signs(self) -> Floats:
        """Labels of shape (n_pairs, n_samples): ±1 within each class pair, and 0 outside it."""
        return compute_pair_signs(self.y, self.n_classes)

    def build_dual(self, costs: Floats) -> Dual:
        limits = self.pair_signs * costs
        return Dual(self.pair_signs, np.minimum(limits, 0.0), np.maximum(limits, 0.0), 0.0)

    def count_units(self, groups: Indices | None) -> Indices:
        if groups is None:
            return self.class_counts
        return np.array([len(np.unique(groups[self.y == code])) for code in range(self.n_classes)])

    def compute_confusion_matrices(self, predicted: Indices) -> Indices:
        """Count (..., true class, predicted class), given class codes of shape (..., n_samples)."""
        return compute_confusion_matrices(self.y, predicted, self.n_classes)

    def decode_decisions(self, decisions: Floats) -> Indices:
        return predict_by_vote(decisions, self.n_classes)

    def decode_labels(self, encoded: np.ndarray) -> np.ndarray:
        return self.classes[encoded]


@dataclass(frozen=True, eq=False)
class ContinuousTarget(Target):
    """A continuous outcome, `center + scale * y`. `epsilon` is in the unit of `y`."""

    task = "regression"
    center: float
    scale: float
    epsilon: float = 0.1

    @classmethod
    def from_labels(cls, labels: np.ndarray, epsilon: float = 0.1) -> Self:
        """Standardize `labels`, so that C, `epsilon` and the tolerances have no unit."""
        values = np.asarray(labels, dtype=float)
        center, scale = float(values.mean()), float(values.std(ddof=1)) or 1.0
        return cls((values - center) / scale, center, scale, epsilon)

    @cached_property
    def strata(self) -> Indices:
        n_samples = len(self.y)
        n_bins = np.clip(n_samples // _MIN_SAMPLES_PER_BIN, 1, _MAX_QUANTILE_BINS)
        # Bins of ranks, not of values, stay equally large when values tie.
        return self.y.argsort(kind="stable").argsort() * n_bins // n_samples

    @cached_property
    def design(self) -> Floats:
        return np.column_stack([np.ones(len(self.y)), self.y - self.y.mean()])

    @property
    def n_outputs(self) -> int:
        return 1

    def build_dual(self, costs: Floats) -> Dual:
        limits, targets = costs[None], self.y[None]
        return Dual(targets, -limits, limits, max(float(self.epsilon), _MIN_EPSILON))

    def decode_decisions(self, decisions: Floats) -> Floats:
        return decisions[..., 0]

    def decode_labels(self, encoded: np.ndarray) -> Floats:
        return self.center + self.scale * encoded


def compute_confusion_matrices(y: Indices, predicted: Indices, n_classes: int) -> Indices:
    """Count (..., true class, predicted class) from `y` (n,) and `predicted` (..., n)."""
    batch_shape, n_cells = predicted.shape[:-1], n_classes * n_classes
    cells = (y * n_classes + predicted).reshape(-1, len(y))
    cells += n_cells * np.arange(len(cells))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(cells) * n_cells)
    return counts.reshape(*batch_shape, n_classes, n_classes)


def build_target(labels: np.ndarray, task: TaskName) -> Target:
    """Encode valid `labels` for `task`."""
    return (ClassTarget if task == ClassTarget.task else ContinuousTarget).from_labels(labels)


@cache
def list_class_pairs(n_classes: int) -> tuple[tuple[int, int], ...]:
    """List the class pairs. A positive decision value predicts a pair's second class."""
    return tuple(combinations(range(n_classes), 2))


def compute_pair_signs(y: Indices, n_classes: int) -> Floats:
    """Return (n_pairs, n_samples) labels: +1 for a pair's second class, −1 its first, else 0."""
    return np.array([(y == b).astype(float) - (y == a) for a, b in list_class_pairs(n_classes)])


def count_votes(decisions: Floats, n_classes: int) -> Indices:
    """Convert (..., n_pairs) decision values to (..., n_classes) vote counts."""
    votes = np.zeros((*decisions.shape[:-1], n_classes), dtype=np.intp)
    for pair, (first, second) in enumerate(list_class_pairs(n_classes)):
        is_second = decisions[..., pair] > 0
        votes[..., second] += is_second
        votes[..., first] += ~is_second
    return votes


def predict_by_vote(decisions: Floats, n_classes: int) -> Indices:
    """Convert (..., n_pairs) decision values to class codes. As in LIBSVM, ties go to the first."""
    if n_classes == 2:
        return (decisions[..., 0] > 0.0).astype(np.intp)
    return count_votes(decisions, n_classes).argmax(axis=-1)


def compute_class_decisions(decisions: Floats, n_classes: int) -> Floats:
    """Convert (..., n_pairs) decision values to the shape of scikit-learn's `decision_function`.

    That is (...,) for two classes. Otherwise it is (..., n_classes): each class's votes plus a
    confidence within ±1/3, which only orders classes with equal votes.
    """
    if n_classes == 2:
        return decisions[..., 0]
    confidence = decisions @ compute_pair_signs(np.arange(n_classes), n_classes)
    return count_votes(decisions, n_classes) + confidence / (3 * (np.abs(confidence) + 1))
