"""Classification statistics, vectorized over leading axes so that one call scores many subsets."""

import numpy as np
from numpy.typing import NDArray

from rfesvm.core.arrays import Floats, Indices, Mask


def compute_mcc(confusion: Indices | Floats) -> Floats:
    """Return Matthews' correlation of each matrix (..., k, k); 0 where it is undefined."""
    true, predicted = confusion.sum(axis=-1, dtype=float), confusion.sum(axis=-2, dtype=float)
    total = true.sum(axis=-1)
    covariance = np.trace(confusion, axis1=-2, axis2=-1) * total - (true * predicted).sum(axis=-1)
    variances = (total**2 - (true**2).sum(axis=-1)) * (total**2 - (predicted**2).sum(axis=-1))
    return covariance / np.sqrt(np.where(variances > 0, variances, np.inf))


def compute_auc(values: Floats, is_positive: Mask, decimals: int | None = None) -> Floats:
    """Return the Mann-Whitney AUC of `values` (..., n). A tie counts one half.

    With `decimals`, values are tied when they round to the same number.
    """
    keys = _make_sort_keys(values, decimals)
    ties_last, ties_first = np.sort(keys + is_positive) & 1, 1 - (np.sort(keys + ~is_positive) & 1)
    rank_sum = (ties_last + ties_first) @ np.arange(len(is_positive)) / 2
    n_positive = np.count_nonzero(is_positive)
    n_concordant = rank_sum - n_positive * (n_positive - 1) / 2
    return n_concordant / (n_positive * (len(is_positive) - n_positive))


def compute_average_precision(
    values: Floats, is_positive: Mask, decimals: int | None = None
) -> Floats:
    """Return the mean, over positives, of the precision at their threshold in `values` (..., n)."""
    ascending = np.sort(_make_sort_keys(values, decimals) + is_positive)
    labels, positions = ascending & 1, np.arange(len(is_positive))
    starts_tie = np.diff(ascending >> 1, prepend=ascending[..., :1] >> 1) > 0
    threshold_positions = np.maximum.accumulate(np.where(starts_tie, positions, 0), axis=-1)
    n_positive = np.count_nonzero(is_positive)
    n_positive_from = n_positive - labels.cumsum(axis=-1) + labels
    true_positives = np.take_along_axis(n_positive_from, threshold_positions, axis=-1)
    precisions = true_positives / (len(positions) - threshold_positions)
    return (labels * precisions).sum(axis=-1) / n_positive


def _make_sort_keys(values: Floats, decimals: int | None) -> NDArray[np.int64]:
    """Return even integers in the order of `values`, leaving the lowest bit for the label."""
    if decimals is None:
        return 2 * np.unique(values, return_inverse=True)[1].reshape(values.shape).astype(np.int64)
    return 2 * np.rint(np.clip(values, -1e12, 1e12) * 10**decimals).astype(np.int64)
