"""What a metric declares, and its application to held-out decision values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget, Target, TaskName
from rfesvm.errors import InputError

# Scores that differ by less are tied. It exceeds the solver's error in the continuous metrics.
TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Metric:
    """A score of pooled held-out predictions. Higher is better.

    Parameters
    ----------
    compute : callable
        ``compute(target, predictions)`` returns an array of shape (n_subsets,). `target.y` holds
        the true values of the held-out rows: class codes, or the standardized outcome.
    needs : {"labels", "decision_values"}
        With "labels", `predictions` has shape (n_subsets, n_rows) and the encoding of `target.y`;
        for classes, the solver may then stop once it has proven each sign. With "decision_values",
        it holds exact values of shape (n_subsets, n_rows, n_outputs).
    display_name : str
        The name in the methods text. "{positive}" stands for the positive class.
    multiclass_name : str, default=None
        The name with more than two classes, if it differs.
    task : {"classification", "regression"}, default="classification"
        The task that the metric scores.
    has_label_unit : bool, default=False
        Whether the score is in the unit of a continuous outcome, as an absolute error is.
    """

    compute: Callable[[Any, Any], Floats]
    needs: Literal["labels", "decision_values"]
    display_name: str
    multiclass_name: str | None = None
    task: TaskName = "classification"
    has_label_unit: bool = False

    def __post_init__(self) -> None:
        if self.needs not in ("labels", "decision_values"):
            raise InputError(f"needs must be one of labels, decision_values; got {self.needs!r}.")

    def format_name(self, positive_class: Any) -> str:
        """Return the name for a run.

        Parameters
        ----------
        positive_class : label or None
            The positive class, or None with more than two classes and for regression.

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
    """Maps decision values (subsets, rows, outputs) to one score for each subset."""

    metric: Metric
    target: Target  # of the held-out rows

    @cached_property
    def signs_only(self) -> bool:
        """Whether the score depends only on the sign of each decision value."""
        return self.metric.needs == "labels" and isinstance(self.target, ClassTarget)

    @property
    def tie_tolerance(self) -> float:
        """`TIE_TOLERANCE` in the unit of the scores."""
        return TIE_TOLERANCE * (
            getattr(self.target, "scale", 1) if self.metric.has_label_unit else 1
        )

    def __call__(self, decisions: Floats) -> Floats:
        if self.metric.needs == "labels":
            return self.metric.compute(self.target, self.target.decode_decisions(decisions))
        return self.metric.compute(self.target, decisions)

    def select_rows(self, rows: Indices) -> "Scorer":
        """Return the scorer of a subset, or a resample, of the rows."""
        return replace(self, target=self.target.take_rows(rows))
