"""How reproducible the selection is, compared with what pure noise would give."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri

from rfesvm.core.arrays import Mask
from rfesvm.evaluation.scoring.confounding import SIGNIFICANCE_LEVEL
from rfesvm.evaluation.splits import Split

STABILITY_METHOD = (
    "measured as Cohen's kappa between the subsets that were selected in two disjoint halves of "
    "the samples, which is 0 on noise and 1 for equal subsets"
)
_Z_GRID = np.linspace(0, 8, 401)


def compute_stability(
    halves: Sequence[Sequence[Sequence[int]]], is_selectable: Mask, size: float
) -> float | None:
    """Return the mean Cohen's kappa of the subsets of each pair of `halves`.

    Outer training sets share most of their samples, so they agree even on noise; disjoint halves
    cannot. Each half offers subsets of one or more sizes, and the one nearest to `size` counts,
    or to half the features: a larger subset differs only in which unimportant features it omits.
    The result is None if `size` includes every selectable feature, or no pair has two subsets.
    """
    columns, kappas = np.flatnonzero(is_selectable), []

    def choose_mask(subsets: Sequence[Sequence[int]]) -> Mask:
        masks = np.array([np.isin(columns, subset) for subset in subsets])
        return masks[np.abs(masks.sum(axis=1) - min(size, len(columns) / 2)).argmin()]

    for pair in zip(halves[::2], halves[1::2], strict=True):
        if all(pair) and 0 < size < len(columns):
            first, second = map(choose_mask, pair)
            expected = first.mean() * (1 - second.mean()) + second.mean() * (1 - first.mean())
            if expected > 0:
                kappas.append(1 - np.mean(first != second) / expected)
    return float(np.mean(kappas)) if kappas else None


def estimate_noise_frequency(
    splits: Sequence[Split], n_samples: int, n_features: int, size: float
) -> float:
    """Return the highest selection frequency that some noise feature reaches in 5% of data sets.

    The model: a split selects the `size` of `n_features` whose normal statistic is largest in
    magnitude, and two splits' statistics correlate as much as their training sets overlap.
    """
    if (n_splits := len(splits)) < 2 or not 0 < size < n_features:
        return 1.0
    excluded = np.concatenate([split.excluded for split in splits])
    counts = n_splits - np.bincount(excluded, minlength=n_samples)
    overlap = min(counts @ (counts - 1) / counts.sum() / (n_splits - 1), 1 - 1e-9)
    # Given the part of a feature's statistic that all splits share, they select it independently.
    shared, threshold = overlap**0.5 * _Z_GRID, -ndtri(size / n_features / 2)
    probabilities = ndtr((np.array([shared, -shared]) - threshold) / (1 - overlap) ** 0.5).sum(0)
    tails = bdtrc(np.arange(n_splits)[:, None], n_splits, np.minimum(probabilities, 1))
    expected_counts = n_features * np.average(tails, axis=1, weights=np.exp(-(_Z_GRID**2) / 2))
    return float(np.mean(expected_counts > SIGNIFICANCE_LEVEL))
