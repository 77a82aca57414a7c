"""Whether the site or the confounds, and not the features, explain the performance.

Adjustment can leave their effect in the features, or write it into them. So the predictions are
scored within strata in which site or confounds are constant, and cannot help.
"""

from typing import Any

import numpy as np
from sklearn.preprocessing import scale

from rfesvm.core.arrays import Floats, Indices
from rfesvm.evaluation.results import Effect
from rfesvm.evaluation.scoring.predictions import Association, Predictions, estimate_across_sites
from rfesvm.formatting import format_estimate, format_score, format_significance

SIGNIFICANCE_LEVEL = 0.05
UNITS_PER_STRATUM = 5


def assess_site_effect(predictions: Predictions[Any], sites: Indices) -> Effect | None:
    """Test whether the site predicts the label, and score the predictions within sites.

    `sites` is indexed by row. Return None if the sites or the labels do not vary.
    """
    if not np.ptp(sites[predictions.rows]) or not np.ptp(predictions.target.y):
        return None
    association, task = predictions.test_sites(sites[predictions.samples.rows]), predictions.task
    finding = "The site alone does not clearly predict the label"
    if association.p_value < SIGNIFICANCE_LEVEL:
        score = f"{task.primary_label} {format_score(association.values)}"
        finding = f"The site alone predicts the label, with {score}"
    effect = _assess_effect(predictions, sites, association, "within_site", finding, "Within sites")
    return {f"site_only_{task.primary_metric}": association.values, **effect}


def assess_confound_effect(predictions: Predictions[Any], confounds: Floats) -> Effect:
    """Test whether the confounds predict the label, and score samples matched on them.

    `confounds` holds the encoded (rows, columns). Samples are matched by their score in a
    regression of the label on the confounds and their squares.
    """
    rows = predictions.samples.rows
    linear = scale(confounds[rows])
    is_continuous = [len(np.unique(column)) > 2 for column in linear.T]
    terms = np.hstack([linear, scale(linear**2)[:, is_continuous]])
    association = predictions.test_confounds(terms)
    n_strata = max(len(np.unique(predictions.units)) // UNITS_PER_STRATUM, 2)
    scores, strata = association.values.round(9), np.zeros(len(confounds), dtype=np.intp)
    edges = np.quantile(scores, np.arange(1, n_strata) / n_strata, method="lower")
    strata[rows] = np.searchsorted(edges, scores)
    verb = "predict" if association.p_value < SIGNIFICANCE_LEVEL else "do not clearly predict"
    phrases = f"The confounds alone {verb} the label", "Among samples matched on the confounds"
    return _assess_effect(predictions, strata, association, "matched", *phrases)


def _assess_effect(
    predictions: Predictions[Any],
    strata: Indices,
    association: Association,
    prefix: str,
    finding: str,
    condition: str,
) -> Effect:
    """Return the record whose keys of the score within `strata` start with `prefix`."""
    task, predicts_label = predictions.task, association.p_value < SIGNIFICANCE_LEVEL
    estimates = estimate_across_sites(
        lambda model: model.estimate_within_strata(strata), predictions.limits, predictions
    )
    value = interval = chance = None
    result, beats_chance = "the label does not vary enough to assess the features", False
    if estimates:
        value, (low, high) = estimates[task.primary_metric]
        interval, chance = [low, high], predictions.compute_strata_chance(strata)
        result = f"the {task.primary_label} is {format_estimate(value, interval)}"
        result, beats_chance = f"{result}; chance is {chance:.2f}", low > chance
    test = f"{association.test}, {format_significance(association.p_value)}"
    return {
        "predicts_label": predicts_label,
        "p_value": association.p_value,
        "explains_score": predicts_label and not beats_chance,
        f"{prefix}_{task.primary_metric}": value,
        f"{prefix}_interval": interval,
        f"{prefix}_chance": chance,
        "description": f"{finding} ({test}). {condition}, {result}.",
    }
