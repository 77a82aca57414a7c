"""A score test of each column's association with the label, for any design of subjects and sites.

A unit is a subject's samples of one class, and its score is their mean rank, whose expectation does
not depend on their number. Units are compared only inside a block: a subject that has several
classes is a block, and the other subjects form one block per site and stratum of the confounds.
With one block of independent samples, this is the Kruskal-Wallis test, Spearman's test or, summed
over a categorical feature's levels, Pearson's chi-squared test.

Arrays are (columns, units) or (columns, units, k).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import log_ndtr, ndtri_exp

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.target import Target

_MAX_STRATA, _MIN_STRATUM_SIZE = 6, 10
# The variables have unit norm, so a smaller eigenvalue or sum of squares is rounding error.
_TOLERANCE = 1e-10


@dataclass(frozen=True)
class RankTest:
    """The units, blocks and covariates of the test."""

    units: Indices  # of each sample
    blocks: Indices  # of each unit
    is_paired: Mask  # whether the unit's block is its subject
    labels: Floats  # (units, columns of the target's design)
    covariates: Floats  # (units, k)

    @classmethod
    def from_design(
        cls,
        target: Target,
        groups: ArrayLike | None,
        sites: ArrayLike | None,
        confounds: pd.DataFrame,
    ) -> Self:
        """Derive the units and blocks. For a continuous label, its quantile bins act as classes."""
        strata = target.strata
        subjects = np.arange(len(strata)) if groups is None else pd.factorize(np.asarray(groups))[0]
        site_codes = np.zeros_like(strata) if sites is None else pd.factorize(np.asarray(sites))[0]
        _, first_rows, units = np.unique(
            subjects * (strata.max() + 1) + strata, return_index=True, return_inverse=True
        )
        unit_subjects = subjects[first_rows]
        is_paired = np.bincount(unit_subjects)[unit_subjects] > 1
        blocks = pd.factorize(np.where(is_paired, -2 - unit_subjects, site_codes[first_rows]))[0]
        # Blocks absorb the site, unless a subject's samples come from several sites.
        nuisance = [*(column for _, column in confounds.items()), pd.Series(site_codes, dtype=str)]
        covariates = np.hstack([_expand_confound(column) for column in nuisance])
        labels, covariates = (
            _normalize_columns(_average_by_code(values.T, units)[0].T)
            for values in (compute_centered_ranks(target.design), covariates)
        )
        return cls(units, blocks, is_paired, labels, covariates)._stratify_by_propensity()

    def compute_statistics(self, values: Floats) -> tuple[Floats, Indices, Floats, Floats]:
        """Test the (samples, columns) `values`, in which NaN is missing.

        Returns each column's chi-squared statistic, its degrees of freedom, which are 0 if it
        cannot be tested, its partial R² with the label, and its covariance with each column of
        the design.
        """
        columns = (values / np.fmax(np.sqrt(np.nansum(values**2, axis=0)), _TOLERANCE)).T
        means, counts = _average_by_code(columns, self.units)
        within_squares = np.nansum(columns**2, axis=1) - (counts * means**2).sum(axis=1)
        within_variance = within_squares / np.maximum((counts - 1).clip(0).sum(axis=1), 1)
        # Without a missing unit, all columns share the label's residuals.
        is_present = counts > 0 if not counts.all() else np.ones((1, len(self.blocks)), dtype=bool)
        basis = _orthonormalize(self._center_blocks(self.covariates[None], is_present))
        scores, labels = (
            _remove_projection(self._center_blocks(array, is_present), basis)
            for array in (means[:, :, None], self.labels[None])
        )
        contrasts, scores = _orthonormalize(labels), scores[:, :, 0]
        variances, third_moments = self._estimate_moments(
            scores, counts, within_variance.clip(0)[:, None], basis, contrasts
        )

        sums = (scores[:, None] @ contrasts)[:, 0]
        covariances = (contrasts.mT * variances[:, None]) @ contrasts
        precisions = np.linalg.pinv(covariances, hermitian=True, rtol=_TOLERANCE)
        statistics = np.einsum("ci,cij,cj->c", sums, precisions, sums)
        label_sums, label_variances, label_third_moments = (
            (moments[:, None] @ labels**power)[:, 0]
            for power, moments in enumerate([scores, variances, third_moments], start=1)
        )
        statistics *= _compute_tail_factors(label_sums, label_variances, label_third_moments)
        totals = (scores**2).sum(axis=1)
        is_testable = np.einsum("cii->c", covariances) > _TOLERANCE / len(self.blocks)
        df = np.where(is_testable, contrasts.any(axis=1).sum(axis=1), 0)
        return statistics, df, (sums**2).sum(axis=1) / np.maximum(totals, _TOLERANCE), label_sums

    def _estimate_moments(
        self, scores: Floats, counts: Floats, within: Floats, basis: Floats, contrasts: Floats
    ) -> tuple[Floats, Floats]:
        """Return each unit's variance and third moment without an association; 0 if missing.

        A block's moments are divided among its units by the variance of a mean of their samples,
        `between + within / count`. So a class with fewer samples per subject may vary more.
        """
        is_present = counts > 0
        sizes = self._sum_blocks(is_present)
        n_free = (sizes - 1).clip(0).sum(axis=1, keepdims=True)
        n_residual = np.maximum(n_free - basis.any(axis=1).sum(axis=1, keepdims=True), 1)
        sampling = within * is_present / np.maximum(counts, 1)
        total = (scores**2).sum(axis=1, keepdims=True) / n_residual
        mean_sampling = sampling.sum(axis=1) / np.maximum(is_present.sum(axis=1), 1)
        weights = (total - mean_sampling[:, None]).clip(0) * is_present + sampling

        def distribute(power: int) -> Floats:
            relative = weights ** (power - 1)
            sums = self._sum_blocks(_divide(scores**power, relative))
            return _divide(sums, sizes - 1)[:, self.blocks] * relative

        variances = distribute(2) * n_free / n_residual
        # A subject's one difference between classes understates the variance of a skewed column.
        leverages = (contrasts**2).sum(axis=2)
        shortfall = _divide(*((leverages * part).sum(axis=1) for part in (sampling, variances)))
        return variances * shortfall.clip(1)[:, None], distribute(3)

    @cached_property
    def _block_indicators(self) -> csr_array:
        return _build_indicators(self.blocks)

    def _sum_blocks(self, values: np.ndarray) -> Floats:
        return (self._block_indicators @ values.T).T

    def _center_blocks(self, values: Floats, is_present: Mask) -> Floats:
        """Subtract each block's mean over the present units, and set the others to 0."""
        present = (values * is_present[:, :, None]).mT
        sums = self._sum_blocks(present.reshape(-1, len(self.blocks)))
        sums = sums.reshape(*present.shape[:2], self.blocks.max() + 1)
        means = _divide(sums, self._sum_blocks(is_present)[:, None])
        return ((present - means[:, :, self.blocks]) * is_present[:, None]).mT

    def _stratify_by_propensity(self) -> Self:
        """Split each site's block by quantiles of the label that the confounds predict.

        Regression removes the confounds' effect on the means. The variances of the label and of a
        feature's rank depend on them too, so only units of similar propensity are exchangeable.
        """
        is_present = np.ones((1, len(self.blocks)), dtype=bool)
        basis = _orthonormalize(self._center_blocks(self.covariates[None], is_present))[0]
        if not basis.any():
            return replace(self, covariates=basis[:, :0])
        fitted = basis @ (basis.T @ self.labels)
        direction = np.linalg.svd(fitted, full_matrices=False)[2][0]
        propensity = pd.Series((fitted @ direction).round(9)).groupby(self.blocks)
        sizes = np.bincount(self.blocks)[self.blocks]
        n_strata = np.where(self.is_paired, 1, np.clip(sizes // _MIN_STRATUM_SIZE, 1, _MAX_STRATA))
        strata = ((propensity.rank().to_numpy() - 0.5) / sizes * n_strata).astype(int)
        blocks = pd.factorize(self.blocks * _MAX_STRATA + strata)[0]
        return replace(self, blocks=blocks, covariates=basis[:, basis.any(axis=0)])


def compute_centered_ranks(values: Floats) -> Floats:
    """Return the centered ranks of each column of (samples, columns). NaN stays NaN."""
    ranks = pd.DataFrame(values).rank().to_numpy(dtype=float)
    return ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2


def encode_levels(column: pd.Series) -> Floats:
    """Return (samples, levels) indicators, NaN where the value is missing."""
    codes, levels = pd.factorize(column)
    return np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(levels) or 1))


def _expand_confound(column: pd.Series) -> Floats:
    """Return a confound's regressors, with their means in place of missing values.

    A number enters as its value and a cubic in its rank, because neither the label nor a
    feature's rank is linear in it.
    """
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float)[:, None]
        regressors = np.hstack([values, compute_centered_ranks(values) ** np.arange(1, 4)])
    else:
        regressors = encode_levels(column)
    means = _divide(np.nansum(regressors, axis=0), np.isfinite(regressors).sum(axis=0))
    return np.nan_to_num(regressors - means)


def _compute_tail_factors(sums: Floats, variances: Floats, third_moments: Floats) -> Floats:
    """Return the factor, at most 1, that corrects each chi-squared statistic for skewness.

    The normal tail is too thin where a sparse column meets a small class. Each class's z-score gets
    the two-sided p-value of a gamma distribution of equal skewness (Wilson-Hilferty).
    """
    z_scores = np.abs(_divide(sums, np.sqrt(variances)))
    skewness = np.abs(_divide(third_moments, variances**1.5)).clip(1e-6)
    log_tails = [
        log_ndtr(-6 / side * (np.cbrt(1 + side * z_scores / 2) - 1) - side / 6)
        for side in (skewness, -skewness)
    ]
    corrected = -ndtri_exp(np.logaddexp(*log_tails) - np.log(2))
    return _divide((np.minimum(corrected, z_scores) ** 2).sum(axis=1), (z_scores**2).sum(axis=1))


def _build_indicators(codes: Indices) -> csr_array:
    return csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _average_by_code(columns: Floats, codes: Indices) -> tuple[Floats, Floats]:
    """Return the mean, 0 if undefined, and the number of each code's values that are not NaN."""
    indicators = _build_indicators(codes)
    counts = (indicators @ ~np.isnan(columns.T)).T
    return _divide((indicators @ np.nan_to_num(columns.T)).T, counts), counts


def _normalize_columns(values: Floats) -> Floats:
    return _divide(values, np.linalg.norm(values, axis=0))


def _orthonormalize(vectors: Floats) -> Floats:
    """Return an orthonormal basis of each matrix's columns, padded with zero columns."""
    eigenvalues, rotations = np.linalg.eigh(vectors.mT @ vectors)
    factors = _divide(eigenvalues > _TOLERANCE, np.sqrt(eigenvalues.clip(0)))
    return vectors @ (rotations * factors[:, None])


def _remove_projection(vectors: Floats, basis: Floats) -> Floats:
    return vectors - basis @ (basis.mT @ vectors)


def _divide(numerators: np.ndarray, denominators: np.ndarray) -> Floats:
    """Divide, with 0 as the result of a division by 0."""
    return numerators / np.where(denominators > 0, denominators, np.inf)
