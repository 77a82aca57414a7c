"""Score a fitted model on an external cohort."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfesvm.core.target import ClassTarget
from rfesvm.errors import InputError
from rfesvm.evaluation.adapters import compute_decisions, compute_probabilities
from rfesvm.evaluation.results import Performance
from rfesvm.evaluation.scoring.intervals import encode_units
from rfesvm.evaluation.scoring.performance import (
    build_predictions,
    compute_performance,
    encode_labels,
)
from rfesvm.formatting import format_quoted_list
from rfesvm.model import Model
from rfesvm.preprocessing.table import convert_data_frame
from rfesvm.selection.validation import find_positive_class
from rfesvm.similarity import find_duplicate_groups, merge_groups


def evaluate_cohort(
    model: Model,
    X: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    positive: Any = None,
    sites: ArrayLike | None = None,
) -> Performance:
    """Score a model on samples that took no part in its training.

    Parameters
    ----------
    model : Model
        A fitted model, such as ``RFESVM.model_``.
    X : DataFrame or ndarray of shape (n_samples, n_features)
        The cohort's features.
    y : array-like of shape (n_samples,)
        The true labels: the model's classes, or numbers for regression.
    groups : array-like of shape (n_samples,), default=None
        The subject of each sample.
    positive : label, default=None
        The positive one of two classes. None chooses as `RFESVM` does.
    sites : array-like of shape (n_samples,), default=None
        The site of each sample.

    Returns
    -------
    Performance
        The metrics with their 95% confidence intervals. Those that the cohort cannot define are
        None: a cohort of patients only has no specificity and no AUC. R² is relative to the
        cohort's own mean.
    """
    X, labels = convert_data_frame(X), np.asarray(y)
    if not len(labels) or len(labels) != len(X):
        raise InputError(f"The cohort has {len(X)} samples and {len(labels)} labels.")
    target = (
        _encode_classes(labels, model.classes, positive)
        if isinstance(model.target, ClassTarget)
        else encode_labels(labels, model.task)
    )
    sites = None if sites is None else np.asarray(sites)
    subjects = encode_units(groups, len(labels))
    decisions = compute_decisions(model, X, sites)
    predictions = build_predictions(
        target,
        decisions=decisions,
        units=merge_groups(subjects, find_duplicate_groups(X, target.strata)),
        probabilities=compute_probabilities(model, decisions),
    )
    method = "The probabilities are the saved model's, calibrated for the training prevalence."
    return compute_performance(predictions, subjects, sites, method)


def _encode_classes(labels: np.ndarray, classes: np.ndarray, positive: Any) -> ClassTarget:
    codes = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in dict.fromkeys(labels.tolist()) if label not in codes]:
        raise InputError(
            f"The model does not know the class {format_quoted_list(unknown, 'or')}. "
            f"Its classes are {format_quoted_list(codes)}."
        )
    y = np.array([codes[label] for label in labels.tolist()], dtype=np.intp)
    positive_code = find_positive_class(positive, classes) if len(classes) == 2 else None
    return ClassTarget(y, classes, positive_code)
