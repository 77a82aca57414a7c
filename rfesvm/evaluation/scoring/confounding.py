"""Whether the site or the confounds, and not the features, explain the performance.

Adjustment can leave their effect in the features, or write it into them. So the predictions are
scored within strata in which site or confounds are constant, and cannot help.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2, chi2_contingency
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from rfesvm.core.arrays import Floats, Indices
from rfesvm.evaluation.results import ConfoundEffect, SiteEffect
from rfesvm.evaluation.scoring.intervals import estimate_mean_recall
from rfesvm.evaluation.scoring.predictions import SampleOutcomes

SIGNIFICANCE_LEVEL = 0.05
UNITS_PER_STRATUM = 5


class StratifiedScore(NamedTuple):
    """The balanced accuracy within strata. The fields are None if no stratum has two classes."""

    value: float | None = None
    interval: list[float] | None = None
    chance: float | None = None

    def describe(self, condition: str) -> str:
        """Return a sentence that starts with `condition`."""
        if self.interval is None:
            return f"{condition}, there is only one class, so the features cannot be assessed."
        return (
            f"{condition}, the balanced accuracy is {self.value:.3f} (95% interval "
            f"{self.interval[0]:.3f} to {self.interval[1]:.3f}; chance is {self.chance:.2f})."
        )


def assess_site_effect(
    samples: SampleOutcomes, sites: np.ndarray, inflation: float
) -> SiteEffect | None:
    """Test whether the site predicts the label, and score the predictions within sites.

    `sites` is indexed by row. Return None with fewer than two sites or two classes.
    """
    site_codes = pd.factorize(sites[samples.rows], sort=True)[0]
    counts = _count_classes(site_codes, samples.codes)
    if min(counts.shape) < 2:
        return None
    # The samples of one unit with the same site and class count once.
    cells = np.unique([samples.units, site_codes, samples.codes], axis=1)
    p_value = float(chi2_contingency(_count_classes(*cells[1:])).pvalue)
    # Each site predicts its most overrepresented class.
    site_only = float((counts / counts.sum(axis=0)).max(axis=1).sum() / counts.shape[1])
    within = _score_within_strata(samples, site_codes, inflation)
    finding = (
        f"The site alone predicts the label, with a balanced accuracy of {site_only:.3f}"
        if p_value < SIGNIFICANCE_LEVEL
        else "The class prevalence does not clearly differ between sites"
    )
    return SiteEffect(
        predicts_label=p_value < SIGNIFICANCE_LEVEL,
        p_value=p_value,
        site_only_balanced_accuracy=site_only,
        within_site_balanced_accuracy=within.value,
        within_site_interval=within.interval,
        within_site_chance=within.chance,
        description=f"{finding} (chi-squared test, {_format_p_value(p_value)}). "
        + within.describe("Within sites"),
    )


def assess_confound_effect(
    samples: SampleOutcomes, confounds: Floats, inflation: float
) -> ConfoundEffect:
    """Test whether the confounds predict the label, and score samples matched on them.

    `confounds` holds the encoded (rows, columns). Samples are matched by their propensity score,
    from a logistic regression of the label on the confounds and their squares.
    """
    linear = scale(confounds[samples.rows])
    is_continuous = [len(np.unique(column)) > 2 for column in linear.T]
    terms = np.hstack([linear, scale(linear**2)[:, is_continuous]])
    regression = LogisticRegression(max_iter=1000).fit(terms, samples.codes)
    probabilities = regression.predict_proba(terms)
    prevalence = np.broadcast_to(probabilities.mean(axis=0), probabilities.shape)
    gain = log_loss(samples.codes, prevalence) - log_loss(samples.codes, probabilities)
    n_units = len(np.unique(samples.units))
    degrees_of_freedom = max(int(np.linalg.matrix_rank(terms)), 1) * (probabilities.shape[1] - 1)
    p_value = float(chi2.sf(2 * n_units * gain, degrees_of_freedom))

    # Beyond two classes, the score is the first principal component of the log odds.
    direction = np.linalg.svd(terms @ regression.coef_.T, full_matrices=False)[2][0]
    scores = (terms @ (direction @ regression.coef_)).round(9)
    n_strata = max(n_units // UNITS_PER_STRATUM, 2)
    edges = np.quantile(scores, np.arange(1, n_strata) / n_strata, method="lower")
    strata = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    matched = _score_within_strata(samples, strata, inflation)
    finding = "predict" if p_value < SIGNIFICANCE_LEVEL else "do not clearly predict"
    return ConfoundEffect(
        predicts_label=p_value < SIGNIFICANCE_LEVEL,
        p_value=p_value,
        matched_balanced_accuracy=matched.value,
        matched_interval=matched.interval,
        matched_chance=matched.chance,
        description=f"The confounds alone {finding} the label (likelihood-ratio test, "
        f"{_format_p_value(p_value)}). "
        + matched.describe("Among samples matched on the confounds"),
    )


def _score_within_strata(
    samples: SampleOutcomes, strata: Indices, inflation: float
) -> StratifiedScore:
    """Weight the classes equally inside each stratum, and the strata by their precision."""
    counts = _count_classes(strata, samples.codes)
    n_present = np.count_nonzero(counts, axis=1)
    is_usable = n_present[strata] > 1
    if not is_usable.any():
        return StratifiedScore()
    inverse_counts = np.divide(1, counts, out=np.zeros(counts.shape), where=counts > 0)
    stratum_weights = np.where(n_present > 1, n_present**2 / inverse_counts.sum(axis=1), 0)
    class_weights = stratum_weights / stratum_weights.sum() / n_present
    codes = np.unique(samples.codes, return_inverse=True)[1]
    weights = class_weights[strata] * inverse_counts[strata, codes]
    value, interval = estimate_mean_recall(
        samples.correct[is_usable],
        codes[is_usable],
        samples.units[is_usable],
        inflation,
        weights[is_usable],
    )
    # A prediction that is constant within a stratum recalls at most one of its classes.
    return StratifiedScore(value, list(interval), float(class_weights.sum()))


def _count_classes(strata: Indices, codes: Indices) -> Indices:
    """Return the (strata, classes present) counts."""
    return pd.crosstab(strata, codes).to_numpy()


def _format_p_value(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"
