"""Scores and curves of predicted probabilities."""

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss, precision_recall_curve

from rfesvm.core.arrays import Floats, Mask
from rfesvm.core.target import ClassTarget
from rfesvm.evaluation.results import ProbabilityCurves, ProbabilityScores
from rfesvm.evaluation.scoring.intervals import compute_wilson_interval

THRESHOLDS = np.arange(1, 100) / 100
RECALL_GRID = np.arange(101) / 100
MIN_BINS, MAX_BINS, SAMPLES_PER_BIN = 3, 10, 15
MIN_PROBABILITY = 1e-12
MAX_SLOPE_ERROR = 1.0


def score_probabilities(
    probabilities: Floats, target: ClassTarget, n_samples: int, design_effect: float, method: str
) -> ProbabilityScores:
    """Score the (predictions, classes) `probabilities` of `n_samples` samples in several classes.

    The Brier score is half the squared error summed over classes. With two classes that is the
    usual mean squared error of the positive class's probability.
    """
    is_class, all_codes = target.design > 0, np.arange(target.n_classes)
    reference = np.broadcast_to(is_class.mean(axis=0), is_class.shape)
    slope, codes = None, np.unique(target.y).tolist()
    if target.positive is not None:
        slope, codes = fit_calibration_slope(is_class[:, 1], probabilities[:, 1]), [target.positive]
    return ProbabilityScores(
        brier_score=_compute_brier_score(is_class, probabilities),
        reference_brier_score=_compute_brier_score(is_class, reference),
        log_loss=float(log_loss(target.y, probabilities, labels=all_codes)),
        reference_log_loss=float(log_loss(target.y, reference, labels=all_codes)),
        calibration_slope=slope,
        curves=[
            _compute_curves(
                str(target.classes[code]),
                is_class[:, code],
                probabilities[:, code],
                n_samples,
                design_effect,
            )
            for code in codes
        ],
        method=method,
    )


def fit_calibration_slope(is_positive: Mask, probabilities: Floats) -> float | None:
    """Return the slope of a logistic regression on the log odds.

    It is None if the classes separate, or if the log odds vary too little to determine it.
    """
    log_odds = logit(np.clip(probabilities, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    positives, negatives = log_odds[is_positive], log_odds[~is_positive]
    if positives.min() >= negatives.max() or negatives.min() >= positives.max():
        return None
    scale = log_odds.std()
    standard_error = 1 / (scale * is_positive.std() * len(log_odds) ** 0.5)
    if standard_error > MAX_SLOPE_ERROR:
        return None
    standardized = (log_odds - log_odds.mean()) / scale
    # Large weights make the penalty negligible; its parameters differ across scikit-learn versions.
    weights = np.full(len(log_odds), 1e8)
    regression = LogisticRegression(tol=1e-7).fit(standardized[:, None], is_positive, weights)
    return float(regression.coef_[0, 0] / scale)


def _compute_brier_score(is_class: Mask, probabilities: Floats) -> float:
    return float(np.square(probabilities - is_class).sum(axis=1).mean() / 2)


def _compute_curves(
    name: str, is_positive: Mask, probabilities: Floats, n_samples: int, design_effect: float
) -> ProbabilityCurves:
    prevalence, odds = float(is_positive.mean()), THRESHOLDS / (1 - THRESHOLDS)
    is_treated = probabilities >= THRESHOLDS[:, None]
    true_positives = (is_treated & is_positive).mean(axis=1)
    false_positives = (is_treated & ~is_positive).mean(axis=1)

    # Recall decreases along scikit-learn's curve, whose last point has no threshold.
    precision, recall, _ = precision_recall_curve(is_positive, probabilities)
    points = np.searchsorted(recall[-2::-1], RECALL_GRID - 1e-12)

    # calibration_curve does not return the bin counts, which the intervals need.
    n_bins = int(np.clip(n_samples // SAMPLES_PER_BIN, MIN_BINS, MAX_BINS))
    edges = np.quantile(probabilities, np.arange(1, n_bins) / n_bins)
    bins = np.unique(np.searchsorted(edges, probabilities), return_inverse=True)[1]
    prediction_counts = np.bincount(bins)
    sample_counts = prediction_counts * n_samples / len(bins)
    observed = np.bincount(bins, is_positive) / prediction_counts
    limits = compute_wilson_interval(observed, sample_counts / design_effect)
    return ProbabilityCurves(
        name=name,
        prevalence=prevalence,
        mean_predicted=_round_values(np.bincount(bins, probabilities) / prediction_counts),
        observed_fraction=_round_values(observed),
        observed_intervals=[_round_values(pair) for pair in np.transpose(limits)],
        bin_counts=np.rint(sample_counts).astype(int).tolist(),
        recall=RECALL_GRID.tolist(),
        precision=_round_values(precision[-2::-1][points]),
        average_precision=float(average_precision_score(is_positive, probabilities)),
        thresholds=THRESHOLDS.tolist(),
        net_benefit=_round_values(true_positives - odds * false_positives),
        net_benefit_treat_all=_round_values(prevalence - odds * (1 - prevalence)),
    )


def _round_values(values: Floats) -> list[float]:
    return values.round(4).tolist()
