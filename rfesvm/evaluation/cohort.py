"""Score a fitted model on an external cohort."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rfesvm.core.arrays import Indices
from rfesvm.core.one_vs_one import predict_by_vote
from rfesvm.errors import InputError
from rfesvm.evaluation.results import Performance
from rfesvm.evaluation.scoring.intervals import encode_units
from rfesvm.evaluation.scoring.performance import compute_performance
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.model import Model
from rfesvm.preprocessing import get_default_positive_class
from rfesvm.similarity import find_duplicate_groups, merge_groups


def evaluate_cohort(
    model: Model,
    X: pd.DataFrame | np.ndarray,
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
        The true labels. Each must be one of the model's classes.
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
        None: a cohort of patients only has no specificity and no AUC.
    """
    classes = model.classes.tolist()
    codes = _encode_labels(y, classes)
    if not len(codes) or len(codes) != len(X):
        raise InputError(f"The cohort has {len(X)} samples and {len(codes)} labels.")
    positive_code = None
    if len(classes) == 2:
        positive = get_default_positive_class(classes) if positive is None else positive
        positive_code = int(_encode_labels([positive], classes)[0])
    sites = None if sites is None else np.asarray(sites)
    subjects = encode_units(groups, len(codes))
    decisions = model.pair_decisions(X, sites)
    calibration = model.calibration
    predictions = Predictions(
        classes=model.classes,
        rows=np.arange(len(codes)),
        units=merge_groups(subjects, find_duplicate_groups(X, codes)),
        codes=codes,
        predicted=predict_by_vote(decisions, len(classes)),
        decisions=decisions,
        folds=np.zeros_like(codes),
        repeats=np.zeros_like(codes),
        probabilities=None if calibration is None else calibration.predict_proba(decisions),
    )
    method = "The probabilities are the saved model's, calibrated for the training prevalence."
    return compute_performance(predictions, positive_code, subjects, sites, method)


def _encode_labels(labels: ArrayLike, classes: list[Any]) -> Indices:
    """Return each label's index in `classes`."""
    codes = {label: code for code, label in enumerate(classes)}
    try:
        return np.array([codes[label] for label in np.asarray(labels).tolist()], dtype=np.intp)
    except KeyError as error:
        raise InputError(
            f"The model does not know the class {error.args[0]!r}. "
            f"Its classes are {', '.join(map(repr, classes))}."
        ) from None
