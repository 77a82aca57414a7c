"""ComBat harmonization: parametric empirical Bayes estimates of each site's location and scale.

Arrays are (columns or covariates, samples). The label is never an input.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.preprocessing.regression import (
    COLLINEARITY_TOLERANCE,
    compute_effects,
    find_adjustable_columns,
    fit_slopes,
)

# A site's variance cannot be estimated from fewer training samples.
MIN_SITE_SAMPLES = 2
_MAX_ITERATIONS = 1000
_CONVERGENCE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class ComBat:
    """x′ = (x − expected − shift) / scale + expected, where expected = mean + slopes @ covariates.

    A sample whose site is missing or not in `sites` is not adjusted.
    """

    sites: list[str]
    means: Floats  # (columns,)
    slopes: Floats  # (columns, covariates)
    shifts: Floats  # (columns, sites)
    scales: Floats  # (columns, sites)

    @classmethod
    def fit(cls, columns: Floats, covariates: Floats, sample_sites: np.ndarray) -> Self:
        """Fit on the training samples. The effects of `covariates` are preserved."""
        names, counts = np.unique([s for s in sample_sites if s is not None], return_counts=True)
        sites = names[counts >= MIN_SITE_SAMPLES].tolist()
        means, slopes = np.zeros(len(columns)), np.zeros((len(columns), len(covariates)))
        shifts, scales = np.zeros((len(columns), len(sites))), np.ones((len(columns), len(sites)))
        if len(sites) > 1:
            membership = sample_sites == np.array(sites, dtype=object)[:, None]
            rows = np.flatnonzero(membership.any(axis=0))
            columns, membership = columns.take(rows, axis=1), membership[:, rows]
            adjusted = find_adjustable_columns(columns, membership.astype(float))
            means[adjusted], slopes[adjusted], shifts[adjusted], scales[adjusted] = (
                _estimate_site_effects(columns[adjusted], covariates[:, rows], membership)
            )
        return cls(sites, means, slopes, shifts, scales)

    def transform(self, columns: Floats, covariates: Floats, sample_sites: np.ndarray) -> None:
        """Harmonize `columns` in place."""
        for index, site in enumerate(self.sites):
            rows = np.flatnonzero(sample_sites == site)
            shift, scale = self.shifts[:, [index]], self.scales[:, [index]]
            expected = self.means[:, None] + compute_effects(self.slopes, covariates[:, rows])
            columns[:, rows] = (columns[:, rows] - expected - shift) / scale + expected

    def select(self, columns: Indices) -> "ComBat":
        arrays = self.means, self.slopes, self.shifts, self.scales
        return ComBat(self.sites, *(array[columns] for array in arrays))


def _estimate_site_effects(
    columns: Floats, covariates: Floats, membership: np.ndarray
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the means, slopes, shifts and scales. `membership` is a (sites, samples) mask."""
    counts, codes = membership.sum(axis=1), membership.argmax(axis=0)

    def average_by_site(values: Floats) -> Floats:
        return np.einsum("cs,ks->ck", values, membership.astype(float)) / counts

    # Slopes within sites equal those of a regression with an indicator for each site.
    within_site = covariates - average_by_site(covariates)[:, codes]
    within_site[within_site.std(axis=1) <= COLLINEARITY_TOLERANCE * covariates.std(axis=1)] = 0
    slopes = fit_slopes(columns, within_site)
    residuals = columns - compute_effects(slopes, covariates)
    means = residuals.mean(axis=1)
    residuals -= means[:, None]
    shifts = average_by_site(residuals)
    mean_squares = average_by_site(np.square(residuals - shifts[:, codes]))
    pooled = np.sqrt((mean_squares * counts).sum(axis=1) / counts.sum())

    # A column that the sites determine has no variance to standardize by: its shifts are exact.
    scales = np.ones_like(shifts)
    varies = (pooled > COLLINEARITY_TOLERANCE * columns.std(axis=1)) & (np.ptp(columns, axis=1) > 0)
    if varies.any():
        deviations = pooled[varies, None]
        locations, variances = _shrink_site_effects(
            shifts[varies] / deviations,
            mean_squares[varies] / deviations**2 * counts / (counts - 1),
            counts,
        )
        shifts[varies] = locations * deviations
        scales[varies] = np.where(variances > COLLINEARITY_TOLERANCE, np.sqrt(variances), 1.0)
    return means, slopes, shifts, scales


def _shrink_site_effects(
    locations: Floats, variances: Floats, counts: Indices
) -> tuple[Floats, Floats]:
    """Return the posterior (columns, sites) locations and variances.

    Each site has a normal prior for the location and an inverse gamma prior for the variance, with
    the moments of its estimates over all columns.
    """
    if len(locations) < 2:
        return locations, variances
    location_mean, location_variance = _compute_moments(locations)
    variance_mean, variance_variance = _compute_moments(variances)
    shape = 2 + variance_mean**2 / variance_variance
    rate = variance_mean * (shape - 1)
    prior_weight = counts * location_variance
    posterior_variances = variances
    for _ in range(_MAX_ITERATIONS):
        posterior_locations = (prior_weight * locations + posterior_variances * location_mean) / (
            prior_weight + posterior_variances
        )
        squares = (counts - 1) * variances + counts * (locations - posterior_locations) ** 2
        previous = posterior_variances
        posterior_variances = (squares / 2 + rate) / (counts / 2 + shape - 1)
        if np.abs(posterior_variances - previous).max() < _CONVERGENCE_TOLERANCE:
            break
    return posterior_locations, posterior_variances


def _compute_moments(estimates: Floats) -> tuple[Floats, Floats]:
    """Return each site's mean and positive variance over the columns."""
    ordered = np.sort(estimates, axis=0)  # the sums then do not depend on the column order
    return ordered.mean(axis=0), np.maximum(ordered.var(axis=0, ddof=1), np.finfo(float).eps)
