"""Least squares of each column on covariates. Arrays are (columns or covariates, samples).

Products use `einsum` because, unlike BLAS, it rounds a column identically at every position in the
table, which keeps results independent of the column order.
"""

import numpy as np
from scipy.special import betainc, gammaincc

from rfesvm.core.arrays import Floats, Mask
from rfesvm.preprocessing.scaling import QuantileScaler

# A standard deviation below this fraction of the largest value is rounding error.
ROUNDING_TOLERANCE = 1e-14
# A residual below this fraction of the standard deviation means exact collinearity.
COLLINEARITY_TOLERANCE = 1e-9
# The level of both tests of association in `find_adjustable_columns`.
SIGNIFICANCE_LEVEL = 0.002
# A column is discrete if this fraction of its values lies within this many standard deviations.
_CLUSTER_FRACTION, _CLUSTER_WIDTH = 0.2, 0.02


def fit_slopes(columns: Floats, covariates: Floats) -> Floats:
    """Return the (columns, covariates) least-squares slopes of a model with an intercept."""
    if len(covariates) == 0:
        return np.zeros((len(columns), 0))
    standardized, deviations = _standardize_covariates(covariates)
    inverse = np.linalg.pinv(standardized, rtol=COLLINEARITY_TOLERANCE) / deviations
    return np.einsum("cs,sn->cn", columns - columns.mean(axis=1, keepdims=True), inverse)


def compute_effects(slopes: Floats, covariates: Floats) -> Floats:
    """Return the (columns, samples) fitted values, without the intercept."""
    return np.einsum("cn,ns->cs", slopes, covariates)


def find_adjustable_columns(columns: Floats, covariates: Floats) -> Mask:
    """Return the columns from which the covariates' estimated effect may be subtracted.

    Where many samples share one value, as in a binary, sparse or count feature, subtraction
    replaces that value by an exact copy of the covariates, however small the slope. Such discrete
    columns are therefore adjusted only when they are associated with the covariates: individually,
    or jointly as many weak associations. All other columns are adjustable.
    """
    n_samples = columns.shape[1]
    cluster_size = min(max(4, int(_CLUSTER_FRACTION * n_samples)), n_samples)
    ordered, deviations = np.sort(columns, axis=1), columns.std(axis=1)
    widths = ordered[:, cluster_size - 1 :] - ordered[:, : n_samples - cluster_size + 1]
    is_discrete = (widths.min(axis=1) < _CLUSTER_WIDTH * deviations) & (
        ordered[:, 0] < ordered[:, -1]
    )
    is_adjustable = ~is_discrete
    if is_discrete.any():
        is_adjustable[is_discrete] = _find_associated_columns(columns[is_discrete], covariates)
    return is_adjustable


def _standardize_covariates(covariates: Floats) -> tuple[Floats, Floats]:
    """Return the standardized covariates and their standard deviations, infinite if constant."""
    centered = covariates - covariates.mean(axis=1, keepdims=True)
    deviations = centered.std(axis=1)
    deviations[deviations <= ROUNDING_TOLERANCE * np.abs(covariates).max(axis=1)] = np.inf
    return centered / deviations[:, None], deviations


def _find_associated_columns(columns: Floats, covariates: Floats) -> Mask:
    """Test each column's R² with a Bonferroni correction, then the sum over the other columns."""
    scores = covariates.copy()
    QuantileScaler.fit_transform(scores)  # both tests assume that the covariates are not skewed
    _, singular_values, basis = np.linalg.svd(
        _standardize_covariates(scores)[0], full_matrices=False
    )
    basis = basis[singular_values > COLLINEARITY_TOLERANCE * singular_values[0]]
    rank, dimension = len(basis), columns.shape[1] - 1
    if not 0 < rank < dimension:
        return np.ones(len(columns), dtype=bool)
    units = columns - columns.mean(axis=1, keepdims=True)
    units /= np.abs(units).max(axis=1, keepdims=True)  # so that the squares cannot underflow
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    r_squared = np.minimum(np.square(np.einsum("cs,ns->cn", units, basis)).sum(axis=1), 1.0)
    p_values = betainc((dimension - rank) / 2, rank / 2, 1 - r_squared)
    is_associated = p_values < SIGNIFICANCE_LEVEL / len(columns)
    remaining = units[~is_associated]
    if len(remaining) < 2:
        return is_associated

    # The sum's mean and variance under a random rotation of the covariates, which allows for
    # correlated columns, matched to a gamma distribution.
    count = len(remaining)
    gram = remaining @ remaining.T if count < dimension else remaining.T @ remaining
    mean = count * rank / dimension
    factor = 2 * rank * (dimension - rank) / (dimension**2 * (dimension - 1) * (dimension + 2))
    variance = max(factor * (dimension * np.square(gram).sum() - count**2), ROUNDING_TOLERANCE)
    p_value = gammaincc(mean**2 / variance, r_squared[~is_associated].sum() * mean / variance)
    return is_associated | (p_value < SIGNIFICANCE_LEVEL)
