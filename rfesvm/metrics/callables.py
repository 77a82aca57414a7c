"""Adapt scikit-learn's metric functions and scorers to `Metric`."""

from collections.abc import Callable
from functools import partial
from inspect import signature

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.one_vs_one import compute_class_decisions, predict_by_vote
from rfesvm.errors import InputError
from rfesvm.metrics.metric import Metric, Targets, load_metric


def resolve_metric(scoring: str | Metric | Callable[..., float]) -> Metric:
    """Return the `Metric` for a value of `scoring`. `RFESVM` documents the forms."""
    if isinstance(scoring, Metric):
        return scoring
    if isinstance(scoring, str):
        return load_metric(scoring)
    name = getattr(getattr(scoring, "func", scoring), "__name__", None) or repr(scoring)
    required = [
        parameter.name
        for parameter in signature(scoring).parameters.values()
        if parameter.default is parameter.empty and parameter.kind < parameter.VAR_POSITIONAL
    ]
    display_name = f"custom score ({name})"
    if len(required) == 3:
        return Metric(partial(_apply_scorer, scoring), "decision_values", display_name)
    if len(required) != 2:
        raise InputError(
            "scoring must have the signature (y_true, y_pred), (y_true, y_score) or "
            f"(estimator, X, y); {name} requires ({', '.join(required)})."
        )
    if name.endswith(("_loss", "_error")):
        raise InputError(
            f"scoring is maximized, but {name} is a loss. "
            f"Pass make_scorer({name}, greater_is_better=False)."
        )
    if required[1] == "y_score":
        return Metric(partial(_apply_to_decisions, scoring), "decision_values", display_name)
    return Metric(partial(_apply_to_labels, scoring), "labels", display_name)


class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    """Returns stored held-out predictions. `X` is one column of row indices."""

    def __init__(self, decisions: Floats, classes: np.ndarray) -> None:
        self.decisions, self.classes, self.classes_ = decisions, classes, classes

    def predict(self, X: Indices) -> np.ndarray:
        return self.classes[predict_by_vote(self.decisions[X[:, 0]], len(self.classes))]

    def decision_function(self, X: Indices) -> Floats:
        return compute_class_decisions(self.decisions[X[:, 0]], len(self.classes))


def _apply_to_labels(function: Callable[..., float], targets: Targets, codes: Indices) -> Floats:
    y_true = targets.classes[targets.y]
    return _validate_scores([function(y_true, y_pred) for y_pred in targets.classes[codes]])


def _apply_to_decisions(
    function: Callable[..., float], targets: Targets, decisions: Floats
) -> Floats:
    y_true = targets.classes[targets.y]
    y_scores = (compute_class_decisions(values, targets.n_classes) for values in decisions)
    return _validate_scores([function(y_true, y_score) for y_score in y_scores])


def _apply_scorer(scorer: Callable[..., float], targets: Targets, decisions: Floats) -> Floats:
    rows, y_true = np.arange(len(targets.y))[:, None], targets.classes[targets.y]
    classifiers = (_PrecomputedClassifier(values, targets.classes) for values in decisions)
    try:
        return _validate_scores([scorer(classifier, rows, y_true) for classifier in classifiers])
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
