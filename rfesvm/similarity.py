"""The detection of duplicate and near-duplicate rows.

Distances are Euclidean on rank-normalized features, so they do not depend on units or outliers.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Distances concentrate, so more columns than this cost time and change no decision.
MAX_FEATURES = 512
MAX_BLOCK_VALUES = 2_000_000
N_QUANTILES = 9
TINY = np.finfo(float).tiny
ROUNDING_ERROR = 1e-12  # of a squared distance
# A set of near-duplicates has at most this many rows. Exact copies are not limited.
MAX_NEAR_DUPLICATES = 12
# Near-duplicates are closer to each other than this fraction of the distance to any other row.
MAX_DISTANCE_RATIO = 0.35
FALSE_DISCOVERY_RATE = 0.002
# Rows that agree on few shared columns are weak evidence, so a missing value adds some distance.
MISSING_DISTANCE_FRACTION = 0.02
MIN_SHARED_COLUMNS = 10
# No plausible correlation between columns explains a copy that is this improbable.
NEGLIGIBLE_PROBABILITY = 1e-20
MAX_ADJACENT_DIFFERENCES = 4
MAX_DISCRETE_LEVELS = 5


def normalize_ranks(X: np.ndarray | pd.DataFrame, max_features: int = MAX_FEATURES) -> np.ndarray:
    """Return the standardized ranks of at most `max_features` non-constant columns of `X`.

    A missing value becomes 0. The choice of columns does not depend on their order.
    """
    return _standardize_columns(pd.DataFrame(sample_columns(X, max_features)).rank().to_numpy())


def find_duplicate_groups(
    X: np.ndarray | pd.DataFrame, labels: ArrayLike | None = None
) -> np.ndarray | None:
    """Return a code for each row, equal for duplicates and near-duplicates, or None if none exist.

    Equal rows that chance explains, as with a few discrete features, are not duplicates.
    With `labels`, a compact cluster that holds a whole class is not a set of near-duplicates, and
    equal discrete rows that often differ in class are not duplicates.
    """
    values = sample_columns(X, MAX_FEATURES)
    if not values.size:
        return None
    # Adding 0.0 turns -0.0 into 0.0, so that equal values have equal bytes.
    comparable = np.where(np.isnan(values), np.inf, values + 0.0)
    patterns = pd.factorize(np.array([row.tobytes() for row in comparable], dtype=object))[0]
    _, first_rows, copy_counts = np.unique(patterns, return_index=True, return_counts=True)
    if len(first_rows) < 3:
        return None
    distinct = comparable[first_rows]
    points = _standardize_columns(_interpolate_ranks(values[first_rows]))
    n_neighbors = min(2 * MAX_NEAR_DUPLICATES, len(points) - 1)
    is_present = np.isfinite(distinct)
    neighbors, squared_distances = _find_k_nearest(points, is_present, n_neighbors)

    has_gap = squared_distances[:, :-1] < MAX_DISTANCE_RATIO**2 * squared_distances[:, 1:]
    if len(first_rows) == len(values) and not has_gap.any():
        return None

    observed = np.where(is_present, points, np.nan)
    clusters = _cluster_near_duplicates(observed, neighbors, squared_distances)
    is_clustered = np.bincount(clusters)[clusters] > 1
    if labels is not None:
        by_class = pd.Series(clusters[patterns]).groupby(np.asarray(labels))
        is_clustered &= ~np.isin(clusters, by_class.first()[by_class.nunique() == 1])
    is_copied = _find_improbable_copies(distinct, copy_counts, neighbors[:, 0])
    if labels is not None and _are_shared_profiles(distinct, patterns, is_copied, labels):
        is_copied[:] = False
    if not (is_clustered | is_copied).any():
        return None
    own_codes = -1 - np.arange(len(patterns))
    return merge_groups(
        np.where(is_clustered[patterns], clusters[patterns], own_codes),
        np.where(is_copied[patterns], patterns, own_codes),
    )


def merge_groups(*labelings: ArrayLike | None) -> np.ndarray:
    """Return codes that are equal for rows linked through any of the `labelings`.

    Entries that are None are skipped. Codes count from 0 in order of first appearance.
    """
    codes = [pd.factorize(np.asarray(item))[0] for item in labelings if item is not None]
    first_rows = [np.unique(item, return_index=True)[1][item] for item in codes]
    n_rows = len(codes[0])
    return _label_components(
        n_rows, np.tile(np.arange(n_rows), len(codes)), np.concatenate(first_rows)
    )


def sample_columns(X: np.ndarray | pd.DataFrame, max_features: int) -> np.ndarray:
    """Return at most `max_features` non-constant columns as floats, with categories as codes."""
    if isinstance(X, pd.DataFrame) or X.dtype.kind not in "biuf":
        frame = pd.DataFrame(X)
        is_numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], dtype=bool)
        numeric = frame if is_numeric.all() else frame.iloc[:, is_numeric]
        blocks = [numeric.to_numpy(dtype=float, na_value=np.nan)]
        for index in np.flatnonzero(~is_numeric):
            codes = pd.factorize(frame.iloc[:, index], sort=True)[0]
            blocks.append(np.where(codes < 0, np.nan, codes)[:, None])
        X = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    values = np.asarray(X, dtype=float)
    if not values.size:
        return values
    largest, smallest = np.fmax.reduce(values, axis=0), np.fmin.reduce(values, axis=0)
    order = np.lexsort((values[-1], values[0], smallest, largest))
    order = order[(largest > smallest)[order]]
    if len(order) > max_features:
        order = order[np.linspace(0, len(order) - 1, max_features).astype(int)]
    return values[:, order]


def _interpolate_ranks(values: np.ndarray) -> np.ndarray:
    """Return ranks interpolated between quantiles, so that nearly equal values stay close."""
    last_indices = np.count_nonzero(~np.isnan(values), axis=0) - 1
    knot_indices = np.outer(np.linspace(0, 1, N_QUANTILES), last_indices).astype(np.intp)
    knots = np.take_along_axis(np.sort(values, axis=0), knot_indices, axis=0)
    ranks = np.zeros_like(values)
    for low, high in pairwise(knots):
        # Each segment adds from -1/2 to 1/2. Between tied quantiles it is a step.
        with np.errstate(over="ignore"):
            segment = (values - (low / 2 + high / 2)) / np.maximum(high - low, TINY)
        ranks += np.clip(segment, -0.5, 0.5, out=segment)
    return ranks


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    is_present = ~np.isnan(values)
    centered = np.where(is_present, values - values.mean(axis=0, where=is_present), 0.0)
    return centered / np.maximum(centered.std(axis=0), TINY)


def _find_k_nearest(
    points: np.ndarray, is_present: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `k` nearest other rows and their squared distances, nearest first.

    `points` is standardized, and 0 where `is_present` is False.
    """
    n_rows, n_columns = points.shape
    squares, present = np.square(points), is_present.astype(float)
    norms, is_complete = squares.sum(axis=1), is_present.all()
    indices, squared_distances = np.empty((n_rows, k), dtype=np.intp), np.empty((n_rows, k))
    n_blocks = min(n_rows, 1 + n_rows**2 // MAX_BLOCK_VALUES)
    for rows in np.array_split(np.arange(n_rows), n_blocks):
        block = -2 * points[rows] @ points.T
        if is_complete:
            block += norms
            block += norms[rows, None]
        else:
            # Extrapolate from the columns that both rows have. Unrelated rows differ by 2 in each.
            n_shared = present[rows] @ present.T
            block += squares[rows] @ present.T + present[rows] @ squares.T
            block *= n_columns / np.maximum(n_shared, 1)
            block += 2 * MISSING_DISTANCE_FRACTION * (n_columns - n_shared)
            block[n_shared < min(n_columns / 2, MIN_SHARED_COLUMNS)] = 2 * n_columns
        block[np.arange(len(rows)), rows] = np.inf
        nearest = np.argpartition(block, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(block, nearest, axis=1).argsort(axis=1)
        indices[rows] = np.take_along_axis(nearest, order, axis=1)
        squared_distances[rows] = np.take_along_axis(block, indices[rows], axis=1)
    return indices, np.maximum(squared_distances, 0)


def _cluster_near_duplicates(
    points: np.ndarray, neighbors: np.ndarray, squared_distances: np.ndarray
) -> np.ndarray:
    """Link each row to the neighbors that precede an improbable gap in its sorted distances.

    Among independent samples of intrinsic dimension k, the ratio of two consecutive neighbor
    distances is below r with probability at most r**k.
    """
    n_rows, n_neighbors = neighbors.shape
    # Discrete features cannot resolve a distance below the step between two of their levels.
    steps = np.diff(np.sort(points, axis=0), axis=0)
    resolution = np.median(np.where(steps > 0, steps, np.nanmax(steps)).min(axis=0))
    log_distances = np.log(squared_distances + resolution**2 + ROUNDING_ERROR) / 2
    max_links = max(n_neighbors // 2, 1)
    gaps = np.diff(log_distances[:, : max_links + 1], axis=1)
    # The number of neighbors within a radius grows as radius**dimension.
    growth = np.median(log_distances[:, -1] - log_distances[:, max_links - 1])
    dimension = np.log(n_neighbors / max_links) / max(growth, 1e-12)
    # A column counts as less than one dimension if its values are often tied.
    tie_probabilities = _count_equal(points).mean(axis=0) / n_rows
    dimension = min(dimension, np.sum((1 - tie_probabilities) ** 2))
    # The last gap that is wide enough also covers copies that differ in how close they are.
    is_wide = gaps > -np.log(MAX_DISTANCE_RATIO)
    is_linked = _control_false_discoveries(np.exp(-dimension * gaps.max(axis=1)))
    n_links = np.where(
        is_linked & is_wide.any(axis=1), max_links - is_wide[:, ::-1].argmax(axis=1), 0
    )
    sources, ranks = np.nonzero(np.arange(max_links) < n_links[:, None])
    return _label_components(n_rows, sources, neighbors[sources, ranks])


def _find_improbable_copies(
    distinct: np.ndarray, copy_counts: np.ndarray, nearest: np.ndarray
) -> np.ndarray:
    """Return a mask of the distinct rows whose exact copies chance does not explain."""
    is_copied = copy_counts > 1
    # The expected number of copies of each row if the columns were independent.
    frequencies = _count_equal(distinct) / len(distinct)
    expected_copies = np.where(is_copied, len(distinct) * frequencies.prod(axis=1), 1.0)
    # Where rows are equal by chance, rows that differ in one column are common too. Totals of the
    # other columns then differ as well.
    max_differences = min(1 + distinct.shape[1] // 6, MAX_ADJACENT_DIFFERENCES)
    n_adjacent = np.count_nonzero((distinct != distinct[nearest]).sum(axis=1) <= max_differences)
    if n_adjacent >= is_copied.sum():
        return expected_copies < NEGLIGIBLE_PROBABILITY
    return _control_false_discoveries(expected_copies)


def _are_shared_profiles(
    distinct: np.ndarray, patterns: np.ndarray, is_copied: np.ndarray, labels: ArrayLike
) -> bool:
    """Whether equal rows are discrete and often differ in class, as linked genotypes do."""
    classes = pd.factorize(np.asarray(labels))[0]
    first_rows = np.unique(patterns, return_index=True)[1][patterns]
    is_repeat = is_copied[patterns] & (first_rows != np.arange(len(patterns)))
    n_conflicts = np.count_nonzero((classes != classes[first_rows])[is_repeat])
    if n_conflicts < max(3, 0.1 * is_repeat.sum()):
        return False
    ordered = np.sort(distinct, axis=0)
    return bool((ordered[1:] != ordered[:-1]).sum(axis=0).max() < MAX_DISCRETE_LEVELS)


def _count_equal(values: np.ndarray) -> np.ndarray:
    """Return how often each entry's value occurs in its column."""
    order = np.argsort(values.T, axis=1)
    ordered = np.take_along_axis(values.T, order, axis=1)
    starts_run = np.ones(ordered.shape, dtype=bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    runs, counts = np.cumsum(starts_run), np.empty_like(order)
    np.put_along_axis(counts, order, np.bincount(runs)[runs].reshape(order.shape), axis=1)
    return counts.T


def _control_false_discoveries(p_values: np.ndarray) -> np.ndarray:
    """Return the Benjamini-Hochberg rejections. Importing scipy.stats would cost 0.5 s."""
    ordered = np.sort(p_values)
    limits = FALSE_DISCOVERY_RATE * np.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= ordered[ordered <= limits].max(initial=-1.0)


def _label_components(n_nodes: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each node's connected component, numbered in order of first appearance."""
    if not len(sources):
        return np.arange(n_nodes)
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    graph = coo_matrix((np.ones(len(sources)), (sources, targets)), shape=(n_nodes, n_nodes))
    return pd.factorize(connected_components(graph, directed=False)[1])[0]
