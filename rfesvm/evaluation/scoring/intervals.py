"""95% confidence intervals for metrics of held-out predictions.

`correct` is each sample's fraction of correct predictions, `codes` its class, and `units` its
independent unit, such as the subject. `inflation` multiplies the variance.
"""

from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit

from rfesvm.calibration import estimate_design_effect
from rfesvm.core.arrays import Floats, Indices
from rfesvm.metrics.builtin import compute_mcc

Interval = tuple[float, float]
Estimates = dict[str, tuple[float, Interval]]  # each metric's value and interval

Z = NormalDist().inv_cdf(0.975)

# These three constants were chosen with experiments/studies/coverage.py.
# Cross-validated predictions are not independent trials: the folds share most of their training
# samples, and the final model is one more draw.
CROSS_VALIDATION_INFLATION = 1.8
# Part of a predictive value's variance is that of the prevalence, which no model affects.
PREDICTIVE_VALUE_INFLATION = 1.25
# At the upper limit, the log odds above chance grow with the training set's size, times this.
UPPER_LIMIT_GROWTH = 1.15


def encode_units(groups: ArrayLike | None, n_samples: int) -> Indices:
    """Number the groups from 0 in sorted order. Without groups, each sample is its own unit."""
    if groups is None:
        return np.arange(n_samples)
    return pd.factorize(np.asarray(groups), sort=True)[0]


def compute_balancing_weights(codes: Indices) -> Floats:
    """Return the weights whose dot product with `correct` is the balanced accuracy."""
    counts = np.bincount(codes)
    return 1 / (np.count_nonzero(counts) * counts[codes])


def compute_t_quantile(n_units: int) -> float:
    """Return the number of standard errors in half an interval, for a variance from `n_units`."""
    return float(stdtrit(n_units - 1, 0.975))


def compute_jackknife_variance(replicates: Floats) -> Floats:
    """Return the variance of a statistic from its values without each unit, along axis 0."""
    return (len(replicates) - 1) * np.var(replicates, axis=0)


def compute_design_effect(correct: Floats, codes: Indices, units: Indices) -> float:
    """Return how many samples are worth one independent sample, from 1 to a whole unit."""
    if (n_units := len(np.unique(units))) == len(units):
        return 1.0
    weights = compute_balancing_weights(codes)
    maximum = estimate_design_effect(weights, units)
    recalls = np.bincount(codes, correct)[codes] / np.bincount(codes)[codes]
    terms = weights * (correct - recalls)
    if n_units < 2 or np.allclose(terms, 0, atol=1e-12):
        return maximum  # no evidence that the samples of a unit are independent
    # A variance from few units is itself uncertain, as in Student's t.
    correction = n_units / (n_units - 1) * (compute_t_quantile(n_units) / Z) ** 2
    return min(estimate_design_effect(terms, units) * correction, maximum)


def compute_wilson_interval(proportion: ArrayLike, n_trials: ArrayLike) -> tuple[Floats, Floats]:
    """Return Wilson's score interval. `n_trials` may be fractional."""
    observed, shrinkage = np.clip(proportion, 0, 1), Z**2 / np.asarray(n_trials)
    center = (observed + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(shrinkage * observed * (1 - observed) + shrinkage**2 / 4) / (1 + shrinkage)
    # Rounding must not move a limit past the observed value, or outside [0, 1].
    return np.clip(center - half_width, 0, observed), np.clip(center + half_width, observed, 1)


def estimate_mean_recall(
    correct: Floats,
    codes: Indices,
    units: Indices,
    inflation: float = 1.0,
    weights: Floats | None = None,
) -> tuple[float, Interval]:
    """Return the balanced accuracy over the classes present, and its interval.

    Each class's recall gets Wilson's interval on its effective sample size, and the distances to
    the limits are added in quadrature. With one class this is Wilson's interval. `weights`, which
    sum to 1, replace the equal weighting of classes.
    """
    codes = np.unique(codes, return_inverse=True)[1]
    weights = compute_balancing_weights(codes) if weights is None else weights
    class_weights = np.bincount(codes, weights)
    recalls = np.bincount(codes, weights * correct) / class_weights
    sample_sizes = class_weights**2 / np.bincount(codes, weights**2)
    n_trials = sample_sizes / (inflation * compute_design_effect(correct, codes, units))
    limits = np.array(compute_wilson_interval(recalls, n_trials))
    value = float(np.average(recalls, weights=class_weights))
    return value, _combine_in_quadrature(value, class_weights * (limits - recalls), 0.0)


def estimate_mcc(confusion: Floats, variance_factor: float) -> tuple[float, Interval]:
    """Return the MCC and its interval, from moving each recall in turn to its Wilson limits."""
    present = np.flatnonzero(confusion.sum(axis=1))
    counts, recalled = confusion.sum(axis=1)[present], np.eye(len(confusion))[present]
    errors = confusion[present] * (1 - recalled)
    errors = np.where(errors.any(axis=1, keepdims=True), errors, 1 - recalled)
    errors /= errors.sum(axis=1, keepdims=True)
    recalls = confusion.diagonal()[present] / counts
    limits = np.array(compute_wilson_interval(recalls, counts / variance_factor))[..., None]
    moved = np.tile(confusion, (2, len(present), 1, 1))
    moved[:, np.arange(len(present)), present] = counts[:, None] * (
        limits * recalled + (1 - limits) * errors
    )
    value = float(compute_mcc(confusion))
    return value, _combine_in_quadrature(value, compute_mcc(moved) - value, -1.0)


def compute_auc_interval(auc: float, n_negative: float, n_positive: float) -> Interval:
    """Return the range of true AUCs that lie within 1.96 standard errors of `auc`.

    The variance is Hanley and McNeil's at the true value, made symmetric in the two classes.
    The sample sizes may be fractional.
    """
    m, n = max(n_negative, 1), max(n_positive, 1)
    true = np.append(np.linspace(0, 1, 2001), auc)
    dependence = ((m + n) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    variance = true * (1 - true) * (1 + dependence) / (m * n)
    plausible = true[(true - auc) ** 2 <= Z**2 * variance]
    return float(plausible.min()), float(plausible.max())


def extrapolate_upper_limit(limit: float, chance: float, training_fraction: float) -> float:
    """Return the upper `limit` of a proportion for a model that is trained on all samples.

    The outer folds train on `training_fraction` of them, so they tend to score lower. The lower
    limit needs no correction, since more samples may not help.
    """
    growth = UPPER_LIMIT_GROWTH / training_fraction
    return max(limit, float(expit(logit(chance) + growth * (logit(limit) - logit(chance)))))


def estimate_difference(
    differences: Floats, codes: Indices, units: Indices
) -> tuple[float, Interval]:
    """Return the class-balanced mean of cross-validated paired `differences`, and its interval.

    As in McNemar's test the terms are not centered. Each class gets one extra discordant unit,
    half in each direction, so that two models that agree on every sample are not declared equal.
    """
    terms = compute_balancing_weights(codes) * differences
    unit_counts = np.array([len(np.unique(units[codes == code])) for code in np.unique(codes)])
    prior_variance = np.sum(1 / (len(unit_counts) * unit_counts) ** 2)
    variance = np.sum(np.bincount(units, terms) ** 2) + prior_variance
    value, half_width = float(terms.sum()), Z * float(CROSS_VALIDATION_INFLATION * variance) ** 0.5
    return value, (value - half_width, value + half_width)


def _combine_in_quadrature(value: float, deviations: Floats, minimum: float) -> Interval:
    """Return the interval from the (2, classes) deviations at each class's two limits."""
    below, above = np.linalg.norm(deviations, axis=1).tolist()
    return max(value - below, minimum), min(value + above, 1.0)
