"""The label of a study: classes, or a continuous outcome."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.one_vs_one import predict_by_vote

TaskName = Literal["classification", "regression"]

_MAX_QUANTILE_BINS = 5
_MIN_SAMPLES_PER_BIN = 10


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
    """Two or more classes. `y` indexes the sorted `classes`."""

    task = "classification"
    classes: np.ndarray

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
        return np.eye(len(self.classes))[self.y]

    def decode_decisions(self, decisions: Floats) -> Indices:
        return predict_by_vote(decisions, len(self.classes))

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

    def decode_decisions(self, decisions: Floats) -> Floats:
        return decisions[..., 0]

    def decode_labels(self, encoded: np.ndarray) -> Floats:
        return self.center + self.scale * encoded


def build_target(labels: np.ndarray, task: TaskName) -> Target:
    """Encode valid `labels` for `task`."""
    return (ClassTarget if task == ClassTarget.task else ContinuousTarget).from_labels(labels)
