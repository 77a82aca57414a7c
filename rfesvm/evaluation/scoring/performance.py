"""From held-out predictions to every metric with its interval, overall, by site and by subject."""

from typing import cast

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from rfesvm.core.arrays import Indices
from rfesvm.evaluation.results import METRIC_LABELS, Performance, SubsetScores
from rfesvm.evaluation.scoring.confounding import assess_site_effect
from rfesvm.evaluation.scoring.intervals import (
    CROSS_VALIDATION_INFLATION,
    PREDICTIVE_VALUE_INFLATION,
    Interval,
    compute_design_effect,
    estimate_mcc,
    estimate_mean_recall,
    extrapolate_upper_limit,
)
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.evaluation.scoring.probabilities import score_probabilities
from rfesvm.evaluation.scoring.roc import compute_roc_curves, estimate_auc


def compute_performance(
    predictions: Predictions,
    positive_code: int | None,
    subjects: Indices | None,
    sites: np.ndarray | None,
    probability_method: str,
) -> Performance:
    """Score `predictions`. `subjects` and `sites` are indexed by row.

    `positive_code` is None beyond two classes.
    """
    samples = predictions.samples
    overall = score_subset(predictions, positive_code)
    design_effect = compute_design_effect(samples.correct, samples.codes, samples.units)
    by_subject = None if subjects is None else predictions.average_by_subject(subjects)
    by_site, site_effect = {}, None
    if sites is not None:
        site_codes, site_names = pd.factorize(sites[predictions.rows], sort=True)
        by_site = {
            str(name): score_subset(predictions.select(site_codes == code), positive_code)
            for code, name in enumerate(site_names)
        }
        site_effect = assess_site_effect(samples, sites, _get_inflation(predictions))
    return Performance(
        balanced_accuracy=overall["balanced_accuracy"],
        accuracy=overall["accuracy"],
        sensitivity=overall["sensitivity"],
        specificity=overall["specificity"],
        positive_predictive_value=overall["positive_predictive_value"],
        negative_predictive_value=overall["negative_predictive_value"],
        matthews_corrcoef=overall["matthews_corrcoef"],
        roc_auc=overall["roc_auc"],
        intervals=overall["intervals"],
        positive_class=None if positive_code is None else str(predictions.classes[positive_code]),
        confusion_matrix=confusion_matrix(
            predictions.codes, predictions.predicted, labels=np.arange(predictions.n_classes)
        ).tolist(),
        roc_curves=compute_roc_curves(predictions, positive_code),
        probabilities=score_probabilities(
            predictions, positive_code, design_effect, probability_method
        ),
        by_site=by_site,
        site_effect=site_effect,
        by_subject=None if by_subject is None else score_subset(by_subject, positive_code),
        interval_method=_describe_intervals(predictions),
    )


def score_subset(predictions: Predictions, positive_code: int | None) -> SubsetScores:
    """Return the metrics of `predictions`, with None for those that it cannot define."""
    estimates = estimate_metrics(predictions, positive_code)
    counts = np.bincount(predictions.samples.codes, minlength=predictions.n_classes)
    scores = {
        "n_samples": int(counts.sum()),
        "class_counts": dict(zip(map(str, predictions.classes), counts.tolist(), strict=True)),
        **{name: estimates[name][0] if name in estimates else None for name in METRIC_LABELS},
        "intervals": {
            name: list(estimates[name][1]) for name in METRIC_LABELS if name in estimates
        },
    }
    return cast(SubsetScores, scores)


def estimate_metrics(
    predictions: Predictions, positive_code: int | None
) -> dict[str, tuple[float, Interval]]:
    """Map each metric that `predictions` can define to its value and its interval."""
    samples, inflation = predictions.samples, _get_inflation(predictions)
    correct, codes, units = samples.correct, samples.codes, samples.units
    is_class = codes[:, None] == np.arange(predictions.n_classes)
    estimates: dict[str, tuple[float, Interval]] = {}

    def add_proportion(
        name: str, successes: np.ndarray, weights: np.ndarray, factor: float
    ) -> None:
        """`weights` is how much each sample counts in the denominator."""
        if (is_counted := weights > 0).any():
            estimates[name] = estimate_mean_recall(
                successes[is_counted].astype(float),
                np.zeros(is_counted.sum(), dtype=np.intp),
                units[is_counted],
                # Fractional weights from repeats must not raise the effective sample size.
                factor * weights.sum() / np.square(weights, dtype=float).sum(),
                weights[is_counted] / weights.sum(),
            )

    add_proportion("accuracy", correct, np.ones(len(codes)), inflation)
    if positive_code is not None:
        for code, recall, predictive_value in (
            (positive_code, "sensitivity", "positive_predictive_value"),
            (1 - positive_code, "specificity", "negative_predictive_value"),
        ):
            add_proportion(recall, correct, is_class[:, code], inflation)
            # With one class present, a predictive value reflects only the sampling.
            if is_class.any(axis=0).all():
                factor = min(inflation, PREDICTIVE_VALUE_INFLATION)
                fractions = samples.predicted_fractions[:, code]
                add_proportion(predictive_value, is_class[:, code], fractions, factor)

    if is_class.any(axis=0).sum() > 1:
        variance_factor = inflation * compute_design_effect(correct, codes, units)
        confusion = is_class.T @ samples.predicted_fractions
        estimates["balanced_accuracy"] = estimate_mean_recall(correct, codes, units, inflation)
        estimates["matthews_corrcoef"] = estimate_mcc(confusion, variance_factor)
        estimates["roc_auc"] = estimate_auc(predictions, variance_factor)

    if (fraction := predictions.training_fraction) is not None:
        for name, (value, (low, high)) in estimates.items():
            if name == "matthews_corrcoef":
                high = 2 * extrapolate_upper_limit((high + 1) / 2, 0.5, fraction) - 1
            else:
                chance = 0.5 if name == "roc_auc" else 1 / predictions.n_classes
                high = extrapolate_upper_limit(high, chance, fraction)
            estimates[name] = value, (low, max(high, value))
    return estimates


def _get_inflation(predictions: Predictions) -> float:
    return 1.0 if predictions.training_fraction is None else CROSS_VALIDATION_INFLATION


def _describe_intervals(predictions: Predictions) -> str:
    """Return a phrase that completes "The intervals are ..."."""
    clauses = [
        "Wilson intervals for proportions, combined in quadrature over the classes for balanced "
        "accuracy and MCC, and score intervals with Hanley and McNeil's variance for the AUC"
    ]
    if len(np.unique(predictions.units)) < len(predictions.samples.rows):
        clauses.append("the sample sizes were divided by the design effect of the groups")
    if predictions.training_fraction is not None:
        clauses.append(
            f"the variances were multiplied by {CROSS_VALIDATION_INFLATION} "
            f"({PREDICTIVE_VALUE_INFLATION} for predictive values) for the overlap of the training "
            "sets, and the upper limits were raised because the outer folds trained on only "
            f"{predictions.training_fraction:.0%} of the samples"
        )
    return "; ".join(clauses)
