"""Find the rows that no column marks: clusters of one subject's rows, and interpolated rows."""

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.target import Target
from rfesvm.data.roles.dependence import (
    HIGH_CORRELATION,
    MIN_LEVELS,
    build_design,
    compute_row_checksums,
    count_levels,
    get_classes,
)
from rfesvm.similarity import normalize_ranks, sample_columns

_MAX_CLUSTERED_ROWS = 3000  # the similarity matrix is dense
_MIN_CLUSTER_Z_SCORE = 4  # the clusters are chosen from the data, so the usual level is too lax
_CLUSTER_MARGIN = 10  # in median absolute deviations; merging subjects costs less than splitting
_MIN_CLUSTER_MARGIN = 0.02  # of correlation, for replicates that are all nearly identical

_MIN_INTERPOLATED_FEATURES = 3  # in a plane, three rows are often collinear by chance
_MAX_COMPARED = 64  # features, and neighbors of a row: more cost time and change no decision
_MIN_ROUNDING_ERROR = 1e-3  # in standard deviations; covers rounding to significant digits
_MIN_VARIANCE_FRACTION = 0.005  # a principal component with less is no dimension of the data
_NEAR_MISS_DISTANCE = 3  # in rounding errors; by chance, most rows within it are beyond 1


def find_subject_clusters(X: Floats, target: Target) -> Indices | None:
    """Return cluster codes if most rows lie in small clusters with one label, and otherwise None.

    A real effect makes a row agree in label with its nearest neighbor and, about as well, with the
    nearest row outside its cluster. Repeated subjects cause only the former.
    """
    if not 2 * MIN_LEVELS <= len(X) <= _MAX_CLUSTERED_ROWS:
        return None
    ranks, design = normalize_ranks(X), build_design(target)
    if ranks.shape[1] < MIN_LEVELS:
        return None
    # Centering each row removes a dilution or gain that differs between replicates.
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-12)
    correlations = ranks @ ranks.T
    np.fill_diagonal(correlations, -1)

    def measure_agreement() -> Floats:
        return 1 - np.square(design - design[correlations.argmax(axis=1)]).sum(axis=1) / 2

    inside = measure_agreement()
    if inside.mean() < HIGH_CORRELATION:
        return None
    codes = _cluster_rows(correlations)
    sizes = np.bincount(codes)
    if np.sum(sizes > 1) < MIN_LEVELS or np.median(sizes[codes]) == 1:
        return None
    classes = get_classes(target)
    # A cluster that holds half of a class is that class, or a subtype of it.
    if np.max(sizes[codes] / np.bincount(classes)[classes]) >= 0.5:
        return None
    correlations[codes[:, None] == codes] = -1
    # Real subtypes cluster too, but keep most of their agreement.
    losses = inside - measure_agreement()
    is_significant = losses.sum() > _MIN_CLUSTER_Z_SCORE * np.linalg.norm(losses)
    return codes if is_significant and losses.mean() >= inside.mean() / 2 else None


def _cluster_rows(correlations: Floats) -> Indices:
    """Cut an average-linkage tree just below the correlations of nearest neighbors."""
    from scipy.cluster.hierarchy import fcluster, linkage

    nearest = correlations.max(axis=1)
    median = np.median(nearest)
    margin = max(_CLUSTER_MARGIN * np.median(np.abs(nearest - median)), _MIN_CLUSTER_MARGIN)
    distances = np.maximum(1 - correlations[np.triu_indices(len(correlations), 1)], 0)
    threshold = 1 - max(median / 2, median - margin)
    return pd.factorize(fcluster(linkage(distances, "average"), threshold, "distance"))[0]


def find_interpolated_rows(X: Floats, classes: Indices) -> Mask:
    """Return the rows that lie between two others of their class, as SMOTE places them."""
    n_levels = count_levels(X)
    is_continuous = (n_levels > 2 * MIN_LEVELS) & ~np.isnan(X).any(axis=0)
    X = sample_columns(X[:, is_continuous], _MAX_COMPARED)
    if X.shape[1] < _MIN_INTERPOLATED_FEATURES:
        return np.zeros(len(X), dtype=bool)
    X = X / _estimate_rounding_errors(X)
    members = {code: X[classes == code] for code in np.unique(classes)}
    # A sample of the rows, chosen whatever their order, rules out most tables.
    sample = np.argsort(compute_row_checksums(X))[:: 1 + len(X) // _MAX_COMPARED]
    for rows in (sample, np.arange(len(X))):
        distances = np.array([_measure_segment_distance(members[classes[i]] - X[i]) for i in rows])
        is_between = distances <= 1
        # By chance, near misses outnumber hits.
        n_near_misses = np.sum(distances[~is_between] <= _NEAR_MISS_DISTANCE)
        if _NEAR_MISS_DISTANCE**2 * n_near_misses >= min(is_between.sum(), np.sum(~is_between)):
            return np.zeros(len(X), dtype=bool)
    # Features that are functions of one or two others, as in a pay scale, lie on lines too.
    variances = (
        np.linalg.svd(
            (X[is_between] - X[is_between].mean(axis=0)) / X.std(axis=0), compute_uv=False
        )
        ** 2
    )
    n_dimensions = np.sum(variances > _MIN_VARIANCE_FRACTION * variances.sum())
    if is_between.sum() < MIN_LEVELS or n_dimensions < _MIN_INTERPOLATED_FEATURES:
        return np.zeros(len(X), dtype=bool)
    from scipy.spatial import KDTree

    # A new row at the very end of its segment is a copy of that end.
    ends = np.flatnonzero(~is_between)
    is_between[
        ends[KDTree(X[ends]).query_pairs(_NEAR_MISS_DISTANCE, np.inf, output_type="ndarray")[:, 1]]
    ] = True
    return is_between


def _estimate_rounding_errors(X: Floats) -> Floats:
    """Return the unit of each column's last decimal."""
    errors = _MIN_ROUNDING_ERROR * X.std(axis=0)
    for decimals in range(np.finfo(np.float32).precision, -1, -1):
        is_rounded = (X.round(decimals) == X).all(axis=0)
        errors[is_rounded] = np.maximum(errors[is_rounded], 10.0**-decimals)
    return errors


def _measure_segment_distance(offsets: Floats) -> float:
    """Return the root mean square distance from the origin to a segment between two `offsets`."""
    squares = np.square(offsets)
    norms = squares.sum(axis=1)
    # An end must differ in several features, which excludes copies and rows that are mostly zero.
    ends = np.flatnonzero((squares > 1).sum(axis=1) >= _MIN_INTERPOLATED_FEATURES)
    ends = ends[np.argsort(norms[ends])[:_MAX_COMPARED]]
    products, norms = offsets[ends] @ offsets[ends].T, norms[ends]
    first, second = np.nonzero(products < 0)
    a, b, ab = norms[first], norms[second], products[first, second]
    squared_distance = np.min((a * b - ab**2) / (a + b - 2 * ab), initial=np.inf)
    return float(np.sqrt(max(squared_distance, 0) / offsets.shape[1]))
