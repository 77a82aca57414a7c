"""Measure how far rows with equal or adjacent values are alike, in the label or the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget, Target
from rfesvm.data.parsing.table import Table

ALPHA = 0.01  # the level of every test, divided among the columns that are tested
MIN_LEVELS = 8  # with fewer values, a column may be a category or a score
REGULAR_FRACTION = (
    0.8  # a pattern that this fraction of the cases follows is a rule with exceptions
)
HIGH_CORRELATION = 0.8  # a column that explains this much of the label's variance determines it


@dataclass(frozen=True)
class Dependence:
    """Correlations between rows, averaged over the groups that have several rows.

    Attributes
    ----------
    correlation, z_score : float
        The intraclass correlation, and the same in standard errors under independence.
    adjacent_correlation, excess_z_score : float
        The correlation with the rows of the adjacent groups, and the z-score of the difference.
    """

    correlation: float = 0.0
    z_score: float = 0.0
    adjacent_correlation: float = 0.0
    excess_z_score: float = 0.0

    def exceeds_adjacent(self, n_tests: int) -> bool:
        """Whether rows are alike by equality, as with an id, and not by proximity."""
        is_local = self.adjacent_correlation < self.correlation / 2
        return is_local and self.excess_z_score > get_critical_z(n_tests)


def get_critical_z(n_tests: int) -> float:
    """Return the one-sided critical value at the Bonferroni level."""
    return -NormalDist().inv_cdf(ALPHA / max(n_tests, 1))


def build_design(target: Target) -> Floats:
    """Return the label's centered design matrix, with a total variance of 1.

    Ranks keep the tail of a skewed outcome from deciding a test.
    """
    ranks = pd.DataFrame(target.design).rank().to_numpy()
    centered = ranks - ranks.mean(axis=0)
    return centered / (np.sqrt(centered.var(axis=0, ddof=1).sum()) or 1)


def get_classes(target: Target) -> Indices:
    """Return the class codes. A continuous outcome is one class."""
    return target.y if isinstance(target, ClassTarget) else np.zeros(len(target.y), dtype=int)


def get_values(table: Table, columns: Sequence[int]) -> Floats:
    """Return `columns` as floats, with text as codes in alphabetical order and NaN if missing."""
    values = table.numbers[:, np.array(columns, dtype=int)]
    for index, column in enumerate(columns):
        if column in table.word_masks and not table.has_non_numeric_cells(column):
            codes = pd.factorize(table.get_text(column), sort=True)[0]
            values[:, index] = np.where(codes < 0, np.nan, codes)
    values[np.isinf(values)] = np.nan
    return values


def compute_gaps(values: Floats) -> Floats:
    """Return the differences between each column's sorted finite values, padded with NaN."""
    return np.diff(np.sort(np.where(np.isinf(values), np.nan, values), axis=0), axis=0)


def count_levels(values: Floats) -> Indices:
    """Return the number of different values in each column."""
    return 1 + np.count_nonzero(compute_gaps(values) > 0, axis=0)


def measure_dependence(values: Floats, codes: Indices) -> Dependence:
    """Compare the squared distances within groups with those between all rows, and adjacent ones.

    `values` has shape (n_rows, n_columns). `codes` numbers the groups in order from 0 without
    gaps, and is -1 for a row without a group. Groups have equal weights, so that one large group,
    such as a measurement's floor, decides nothing.
    """
    values = values - values.mean(axis=0)
    norms = np.square(values).sum(axis=1)
    variance, grouped = norms.sum() / (len(values) - 1), codes[codes >= 0]
    sizes = np.bincount(grouped)
    is_repeated = sizes > 1
    if len(sizes) < 2 or not is_repeated.any() or variance < 1e-12:
        return Dependence()
    means = pd.DataFrame(values[codes >= 0]).groupby(grouped).mean().to_numpy()
    spreads = np.bincount(grouped, norms[codes >= 0]) / sizes - np.square(means).sum(axis=1)
    n = sizes[is_repeated]
    within = np.mean(spreads[is_repeated] * n / (n - 1))

    def average_sides(boundaries: Floats) -> float:
        padded = np.pad(boundaries, 1, mode="edge")
        return float(np.mean((padded[1:] + padded[:-1])[is_repeated]) / 2)

    steps = np.square(np.diff(means, axis=0)).sum(axis=1)
    adjacent = average_sides((spreads[1:] + spreads[:-1] + steps) / 2)
    # The variances of these U-statistics for independent rows.
    product_variance = np.square(values.T @ values / len(values)).sum()
    within_variance = np.mean(norms.var() / n + 2 * product_variance / (n * (n - 1))) / len(n)
    adjacent_variance = 2 * product_variance * average_sides(1 / (sizes[1:] * sizes[:-1])) / len(n)
    return Dependence(
        1 - within / variance,
        (variance - within) / np.sqrt(within_variance),
        1 - adjacent / variance,
        (adjacent - within) / np.sqrt(within_variance + adjacent_variance),
    )


def score_predictors(values: Floats, design: Floats, ties_only: bool = False) -> tuple[Floats, ...]:
    """Return the fraction of the label's variance that each column explains, and its z-score.

    Each row is predicted by its neighbor in the column's order, so the relation may have any
    shape. Missing values are one level. With `ties_only`, only equal neighbors count.
    """
    # Ties are broken in a pseudorandom order that does not depend on the file's.
    checksums = compute_row_checksums(values)
    rows = np.lexsort((checksums, *design.T))[np.random.default_rng(0).permutation(len(design))]
    order = rows[np.argsort(values[rows].T, axis=1, kind="stable")]
    distances = np.zeros((values.shape[1], len(design) - 1))
    for column in design.T:
        distances += np.square(np.diff(column[order])) / 2
    is_pair = np.diff(np.take_along_axis(values.T, order, axis=1)) == 0 if ties_only else True
    n_pairs = np.broadcast_to(is_pair, distances.shape).sum(axis=1)
    scores = 1 - np.sum(distances, axis=1, where=is_pair) / np.maximum(n_pairs, 1)
    variance = np.square(design).sum(axis=1).var() / 2 + np.square(np.cov(design.T)).sum()
    return scores, scores * np.sqrt(n_pairs / variance)


def compute_row_checksums(numbers: Floats) -> np.ndarray:
    """Return each row's sum of bit patterns, which is exact and independent of column order."""
    return np.sum(numbers.view(np.uint64), axis=1, where=(numbers > 0) | (numbers < 0))
