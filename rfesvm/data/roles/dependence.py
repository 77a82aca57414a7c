"""Measure the dependence between rows: within given groups, or in clusters of similar rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.similarity import MAX_FEATURES, normalize_ranks

MIN_SUBJECTS = 8
_MIN_FEATURES = 8
_MAX_CLUSTERED_ROWS = 3000  # the similarity matrix is dense
_MIN_NEIGHBOR_AGREEMENT = 0.9
_MIN_Z_SCORE = 4
_MAX_REFERENCE_ROWS = 300


@dataclass(frozen=True)
class Dependence:
    """The similarity of the rows within groups, in excess of a reference."""

    correlation: float = 0.0  # the intraclass correlation, averaged over the columns
    separation: float = 0.0  # the same, in standard deviations of one random pair's similarity
    z_score: float = 0.0  # the same, in standard errors under independence


def measure_dependence(values: Floats, codes: Indices, is_ordered: bool) -> Dependence:
    """Compare the inner products of centered rows within groups with those of other rows.

    `values` has shape (n_rows, n_columns), and `codes` numbers the groups from 0 without gaps.
    If the groups are ordered, the reference is the similarity of adjacent groups: rows with a
    similar *measurement* are alike too, whereas only rows with an equal *id* are.
    """
    sizes = np.bincount(codes)
    squared_norms = np.einsum("ij,ij->i", values, values, dtype=float)
    n_degrees = len(codes) - len(sizes)
    if not n_degrees or not squared_norms.any():
        return Dependence()
    sums = sum_by_group(values, codes)
    pair_sums = np.einsum("ij,ij->i", sums, sums) - np.bincount(codes, squared_norms)
    # Each group has weight size - 1, as in an analysis of variance.
    excess = (pair_sums / sizes).sum() / n_degrees
    if is_ordered:
        means = sums / sizes[:, None]
        weights = np.minimum(sizes[1:], sizes[:-1])
        excess -= max(0, np.average(np.einsum("ij,ij->i", means[1:], means[:-1]), weights=weights))

    rows = np.random.default_rng(0).permutation(len(values))[:_MAX_REFERENCE_ROWS]
    products = (values[rows] @ values[rows].T)[~np.eye(len(rows), dtype=bool)]
    separation = excess / max(float(products.std()), 1e-12)
    standard_error = np.sqrt(2 * ((sizes - 1) / sizes).sum()) / n_degrees
    return Dependence(excess / squared_norms.mean(), separation, separation / standard_error)


def sum_by_group(values: Floats, codes: Indices) -> Floats:
    """Return the sum of each group's rows, with shape (n_groups, n_columns)."""
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    return np.add.reduceat(values[order], starts, dtype=float)


def average_by_group(values: Floats, codes: Indices) -> Floats:
    """Return the mean of each group's rows, with shape (n_groups, n_columns)."""
    return sum_by_group(values, codes) / np.bincount(codes)[:, None]


def find_first_rows(codes: Indices) -> Indices:
    """Return the index of each group's first row."""
    return np.unique(codes, return_index=True)[1]


def compute_relative_group_size(codes: Indices, classes: Indices) -> float:
    """Return the size of a row's group relative to that of its class, averaged over the rows."""
    return float(np.mean(np.bincount(codes)[codes] / np.bincount(classes)[classes]))


def find_subject_clusters(X: pd.DataFrame, y: np.ndarray) -> Indices | None:
    """Return cluster codes if most rows lie in small single-class clusters, and otherwise None.

    A real class difference makes a row agree in class with its nearest neighbor and, about as
    often, with the nearest row outside its cluster. Repeated subjects cause only the former.
    """
    if not 2 * MIN_SUBJECTS <= len(X) <= _MAX_CLUSTERED_ROWS:
        return None
    ranks = normalize_ranks(X.iloc[:, :: 1 + X.shape[1] // MAX_FEATURES])
    if ranks.shape[1] < _MIN_FEATURES:
        return None
    # Centering each row removes a dilution or gain that differs between replicates.
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-12)
    correlations = ranks @ ranks.T
    np.fill_diagonal(correlations, -1)
    classes = pd.factorize(y)[0]
    agrees_inside = classes[correlations.argmax(axis=1)] == classes
    if agrees_inside.mean() < _MIN_NEIGHBOR_AGREEMENT:
        return None

    codes = _cluster_rows(correlations)
    sizes = np.bincount(codes)
    is_repeated = sizes[codes] > 1
    # A cluster that holds much of a class is that class, or a subtype of it.
    is_class_like = compute_relative_group_size(codes, classes) > 0.25
    if (sizes > 1).sum() < MIN_SUBJECTS or is_repeated.mean() < 0.5 or is_class_like:
        return None
    correlations[codes[:, None] == codes] = -1
    agrees_outside = classes[correlations.argmax(axis=1)] == classes
    # McNemar's test. Real subtypes cluster too, but keep most of their agreement above chance.
    differences = agrees_inside.astype(int) - agrees_outside
    z_score = differences.sum() / np.sqrt(np.count_nonzero(differences) or 1)
    chance = np.sum((np.bincount(classes) / len(classes)) ** 2)
    is_large = differences.mean() >= 0.5 * (agrees_inside.mean() - chance)
    return codes if z_score >= _MIN_Z_SCORE and is_large else None


def _cluster_rows(correlations: Floats) -> Indices:
    """Cut an average-linkage tree just below the correlations of nearest neighbors."""
    from scipy.cluster.hierarchy import fcluster, linkage

    nearest = correlations.max(axis=1)
    median = np.median(nearest)
    # Merging two subjects costs less than splitting one, so the margin is wide.
    spread = 10 * np.median(np.abs(nearest - median))
    threshold = max(0.5 * median, median - max(spread, 0.02))
    distances = np.maximum(1 - correlations[np.triu_indices(len(correlations), 1)], 0)
    return pd.factorize(fcluster(linkage(distances, "average"), 1 - threshold, "distance"))[0]
