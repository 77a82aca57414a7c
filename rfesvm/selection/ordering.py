"""A canonical order of the features, independent of the table's column order."""

import numpy as np

from rfesvm.core.arrays import Floats, Indices

F_SCORE_TOLERANCE = 1e-9


def compute_f_scores(columns: Floats, starts: Indices, y: Indices) -> Floats:
    """Return each feature's one-way ANOVA F: the largest among its columns."""
    codes, class_counts = np.unique(y, return_counts=True)
    # Unlike BLAS, einsum rounds each column alike wherever it is in the table.
    sums = np.array([np.einsum("cs,s->c", columns, (y == code).astype(float)) for code in codes])
    means, grand_mean = sums / class_counts[:, None], sums.sum(axis=0) / len(y)
    between = np.einsum("kc,k->c", (means - grand_mean) ** 2, class_counts.astype(float))
    # The columns are nearly centered, so this difference loses little precision.
    within = np.einsum("cs,cs->c", columns, columns) - (sums * means).sum(axis=0)
    # The lower bound makes all columns that are constant within classes tie, despite rounding.
    within = np.maximum(within, 1e-12 * len(y)) / max(len(y) - len(codes), 1)
    return np.maximum.reduceat(between / max(len(codes) - 1, 1) / within, starts[:-1])


def sort_by_f_score(f_scores: Floats, columns: Floats, starts: Indices) -> Indices:
    """Return the features by ascending F, and those with equal F by their values."""
    order = np.argsort(f_scores, kind="stable")
    ascending = f_scores[order]
    is_increase = np.diff(ascending) > F_SCORE_TOLERANCE * np.maximum(ascending[1:], 1)
    bounds = np.concatenate([[0], np.flatnonzero(is_increase) + 1, [len(order)]])

    def get_sort_key(feature: int) -> tuple[list[float], int]:
        return columns[starts[feature] : starts[feature + 1]].round(9).ravel().tolist(), feature

    for run in np.flatnonzero(np.diff(bounds) > 1):
        tied = slice(bounds[run], bounds[run + 1])
        order[tied] = sorted(order[tied], key=get_sort_key)
    return order
