"""What a metric declares, and the held-out predictions that it receives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.one_vs_one import compute_pair_signs, predict_by_vote
from rfesvm.metrics.statistics import compute_confusion_matrices
from rfesvm.settings.constraints import require_choice
from rfesvm.settings.registry import METRICS

# Scores that differ by less are tied. It exceeds the solver's error in the continuous metrics.
TIE_TOLERANCE = 1e-9
# Decision values that agree to this many decimals are tied: the rest is the solver's error.
RANK_DECIMALS = 6


class Targets:
    """The true classes of the held-out rows.

    Parameters
    ----------
    y : ndarray of shape (n_rows,)
        Class codes: indices into `classes`.
    classes : ndarray of shape (n_classes,)
        The sorted class labels.
    positive : int or None
        The positive class's code, or None with more than two classes.
    """

    def __init__(self, y: Indices, classes: np.ndarray, positive: int | None) -> None:
        self.y, self.classes, self.positive = y, classes, positive
        self.n_classes = len(classes)
        self.class_counts = np.bincount(y, minlength=self.n_classes)
        self.pair_signs = compute_pair_signs(y, self.n_classes)
        self.ones = np.ones(len(y))

    def compute_confusion_matrices(self, predicted: Indices) -> Indices:
        """Count each subset's rows by true and predicted class.

        Parameters
        ----------
        predicted : ndarray of shape (n_subsets, n_rows)
            Predicted class codes.

        Returns
        -------
        ndarray of shape (n_subsets, n_classes, n_classes)
            The counts, with the true class on the middle axis.
        """
        return compute_confusion_matrices(self.y, predicted, self.n_classes)

    def reduce_class_scores(self, class_scores: Floats) -> Floats:
        """Return the positive class's score, or with more than two classes the macro average.

        Parameters
        ----------
        class_scores : ndarray of shape (n_subsets, n_classes)
            Each class's score against the rest.

        Returns
        -------
        ndarray of shape (n_subsets,)
            One score for each subset.
        """
        if self.positive is None:
            return class_scores.mean(axis=1)
        return class_scores[:, self.positive]

    def split_by_pair(self, decisions: Floats) -> list[tuple[Floats, Mask]]:
        """Return the rows of each pair of classes, if both of its classes are present.

        Parameters
        ----------
        decisions : ndarray of shape (n_subsets, n_rows, n_pairs)
            Decision values, positive for a pair's second class.

        Returns
        -------
        list of tuple of ndarray
            The decision values of shape (n_subsets, n_pair_rows), and the mask of the second
            class's rows.
        """
        return [
            (decisions[:, signs != 0, pair], signs[signs != 0] > 0)
            for pair, signs in enumerate(self.pair_signs)
            if signs.min() < 0 < signs.max()
        ]


@dataclass(frozen=True)
class Metric:
    """A score of pooled held-out predictions. Higher is better.

    Parameters
    ----------
    compute : callable
        ``compute(targets, predictions)`` returns an array of shape (n_subsets,). `targets` is a
        `Targets`, and `needs` determines `predictions`.
    needs : {"labels", "decision_values"}
        With "labels", `predictions` holds class codes of shape (n_subsets, n_rows), and the solver
        may stop once it has proven each sign. With "decision_values", it holds exact values of
        shape (n_subsets, n_rows, n_pairs).
    display_name : str
        The name in the methods text. "{positive}" stands for the positive class.
    multiclass_name : str, default=None
        The name with more than two classes, if it differs.
    """

    compute: Callable[[Targets, Any], Floats]
    needs: Literal["labels", "decision_values"]
    display_name: str
    multiclass_name: str | None = None

    def __post_init__(self) -> None:
        require_choice("labels", "decision_values").validate("needs", self.needs)

    def format_name(self, positive_class: Any) -> str:
        """Return the name for a run.

        Parameters
        ----------
        positive_class : label or None
            The positive class, or None with more than two classes.

        Returns
        -------
        str
            `display_name` or `multiclass_name`.
        """
        if positive_class is None:
            return self.multiclass_name or self.display_name
        return self.display_name.replace("{positive}", str(positive_class))


@dataclass(frozen=True)
class Scorer:
    """Maps decision values (subsets, rows, pairs) to one score for each subset."""

    metric: Metric
    targets: Targets

    @cached_property
    def signs_only(self) -> bool:
        """Whether the score depends only on the sign of each decision value."""
        return self.metric.needs == "labels"

    def __call__(self, decisions: Floats) -> Floats:
        if self.signs_only:
            predicted = predict_by_vote(decisions, self.targets.n_classes)
            return self.metric.compute(self.targets, predicted)
        return self.metric.compute(self.targets, decisions)

    def select_rows(self, rows: Indices) -> "Scorer":
        """Return the scorer of a subset, or a resample, of the rows."""
        targets = self.targets
        return Scorer(self.metric, Targets(targets.y[rows], targets.classes, targets.positive))


def load_metric(name: str) -> Metric:
    """Return the built-in metric `name`, or raise `InputError`."""
    metric: Metric = METRICS.load_entry(name)
    return metric
