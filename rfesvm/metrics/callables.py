"""Resolve a value of `scoring`: a name, a `Metric`, or a scikit-learn metric function or scorer."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget, Target, TaskName, compute_class_decisions
from rfesvm.errors import InputError
from rfesvm.metrics.builtin import METRICS
from rfesvm.metrics.metric import Metric


def resolve_metric(
    scoring: str | Metric | Callable[..., float], task: TaskName = "classification"
) -> Metric:
    """Return the `Metric` for a value of `scoring`. `RFESVM` documents the forms."""
    if callable(scoring):
        return _wrap_callable(scoring, task)
    metric = METRICS.get(scoring) if isinstance(scoring, str) else scoring
    if metric is None or metric.task != task:
        names = ", ".join(name for name, builtin in METRICS.items() if builtin.task == task)
        actual = (
            repr(scoring) if isinstance(scoring, str) else f"a Metric with task={scoring.task!r}"
        )
        raise InputError(f"scoring must be one of {names} for {task}; got {actual}.")
    return metric


def _wrap_callable(function: Callable[..., float], task: TaskName) -> Metric:
    name = getattr(getattr(function, "func", function), "__name__", None) or repr(function)
    required = [
        parameter.name
        for parameter in signature(function).parameters.values()
        if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
    ]
    define_metric = partial(Metric, display_name=f"custom score ({name})", task=task)
    if len(required) == 3:
        return define_metric(partial(_apply_scorer, function), "decision_values")
    if len(required) != 2:
        raise InputError(
            "scoring must have the signature (y_true, y_pred), (y_true, y_score) or "
            f"(estimator, X, y); {name} requires ({', '.join(required)})."
        )
    if name.endswith(("_loss", "_error", "_deviance")):
        raise InputError(
            f"scoring is maximized, but {name} is a loss. "
            f"Pass make_scorer({name}, greater_is_better=False)."
        )
    if required[1] == "y_score" and task == ClassTarget.task:
        return define_metric(partial(_apply_to_decisions, function), "decision_values")
    return define_metric(partial(_apply_to_labels, function), "labels")


class _PrecomputedEstimator(BaseEstimator):
    """Returns stored held-out predictions. `X` is one column of row indices."""

    def __init__(self, target: Any, decisions: Floats) -> None:
        self.target, self.decisions = target, decisions

    def predict(self, X: Indices) -> np.ndarray:
        return self.target.decode_labels(self.target.decode_decisions(self.decisions[X[:, 0]]))


class _PrecomputedRegressor(RegressorMixin, _PrecomputedEstimator):
    pass


class _PrecomputedClassifier(ClassifierMixin, _PrecomputedEstimator):
    @property
    def classes_(self) -> np.ndarray:
        return self.target.classes

    def decision_function(self, X: Indices) -> Floats:
        return compute_class_decisions(self.decisions[X[:, 0]], self.target.n_classes)


def _apply_to_labels(function: Callable[..., float], target: Target, encoded: np.ndarray) -> Floats:
    y_true = target.labels
    return _validate_scores([function(y_true, y_pred) for y_pred in target.decode_labels(encoded)])


def _apply_to_decisions(
    function: Callable[..., float], target: ClassTarget, decisions: Floats
) -> Floats:
    y_true, y_scores = target.labels, compute_class_decisions(decisions, target.n_classes)
    return _validate_scores([function(y_true, y_score) for y_score in y_scores])


def _apply_scorer(scorer: Callable[..., float], target: Target, decisions: Floats) -> Floats:
    rows, y_true = np.arange(len(target.y))[:, None], target.labels
    build = _PrecomputedClassifier if isinstance(target, ClassTarget) else _PrecomputedRegressor
    try:
        return _validate_scores([scorer(build(target, row), rows, y_true) for row in decisions])
    except AttributeError as error:
        if "predict_proba" not in str(error):
            raise
        raise InputError(
            f"scoring={scorer!r} needs predict_proba, but the search has only labels and "
            "decision values."
        ) from None


def _validate_scores(scores: list[float]) -> Floats:
    array = np.array(scores, dtype=float)
    if array.ndim != 1 or np.isnan(array).any():
        raise InputError("scoring must return one number other than NaN.")
    return array
