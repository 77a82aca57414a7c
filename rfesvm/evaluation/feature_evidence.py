"""Univariate evidence for each feature: class summaries, effect size, q-value and replacements.

One rank test serves every design. Its units are the means of each subject's samples of one class.
Units are compared only inside a block: a subject that has several classes is a block, and the
other subjects form one block per site and stratum of the confounds. With one block it is the
Kruskal-Wallis test and, for a categorical feature, Pearson's chi-squared test.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads its submodules on first use, which opening a stored run does not need
from numpy.typing import ArrayLike

SIGNIFICANCE_LEVEL = 0.05
MIN_REPLACEMENT_CORRELATION = 0.9
MAX_REPLACEMENTS = 3
N_PERMUTATIONS = 500

_MAX_CHUNK_VALUES = 2_000_000
_MAX_STRATA, _MIN_STRATUM_SIZE = 6, 10
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Replacement:
    """An unselected feature, and its Spearman correlation with a selected one."""

    feature: str
    correlation: float


@dataclass(frozen=True)
class EvidenceSummary:
    """How the features were tested, and which could replace each selected feature."""

    n_tested: int
    n_units: int
    n_paired_subjects: int  # subjects with several classes, which are compared with themselves
    replacements: dict[str, list[Replacement]]


@dataclass(frozen=True)
class _Design:
    """The units of the test, and what is removed from their values."""

    averaging: "scipy.sparse.csr_array"  # (n_units, n_samples); sums the samples of each unit
    codes: np.ndarray
    blocks: np.ndarray
    is_paired: np.ndarray  # whether the unit's block is its subject

    @property
    def class_indicators(self) -> np.ndarray:
        return np.asarray(np.eye(self.codes.max() + 1)[self.codes])

    def average_samples(self, values: np.ndarray) -> np.ndarray:
        """Return each unit's mean of `values` (n_samples, k); NaN where all are missing."""
        is_present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return (self.averaging @ np.where(is_present, values, 0)) / (
                self.averaging @ is_present
            )

    def sum_blocks(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of `values` (n_units, k) over each block."""
        return _make_indicator_matrix(self.blocks) @ values

    def center_blocks(self, values: np.ndarray) -> np.ndarray:
        """Subtract each block's mean from `values` (n_units, k)."""
        return values - (self.sum_blocks(values) / np.bincount(self.blocks)[:, None])[self.blocks]


def compute_feature_evidence(
    X: pd.DataFrame,
    y: ArrayLike,
    selected: Sequence[str] = (),
    *,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    confounds: Sequence[str] = (),
    positive: Any = None,
) -> tuple[pd.DataFrame, EvidenceSummary]:
    """Test each column of `X`, other than `confounds`, for an association with `y`.

    The table is indexed by feature. It has `effect_size`, `p_value` and `q_value`, which are NaN
    for a feature that cannot be tested, and then the summaries by class.
    """
    classes, codes = np.unique(np.asarray(y), return_inverse=True)
    features = X.drop(columns=list(confounds))
    numeric, categorical = _split_by_type(features)
    design = _build_design(codes, groups, sites)
    nuisance = X[list(confounds)].set_axis(range(len(confounds)), axis=1)
    if sites is not None:
        # Blocks absorb the site, unless a subject's samples come from several sites.
        nuisance = nuisance.assign(site=pd.Categorical(sites))
    design = _stratify_by_propensity(design, _build_covariates(nuisance, design))
    covariates = _build_covariates(nuisance, design)
    positive_code = classes.tolist().index(positive) if positive is not None else len(classes) - 1

    sample_ranks = np.hstack([_center_ranks(chunk) for chunk in _iter_chunks(numeric)])
    unit_ranks = sample_ranks
    if groups is not None:
        means = map(design.average_samples, _iter_chunks(numeric))
        unit_ranks = np.hstack([_center_ranks(chunk) for chunk in means])
    table = _test_features(unit_ranks, categorical, design, covariates, positive_code)
    table.index = numeric.columns.append(categorical.columns)
    is_tested = table["p_value"].notna()
    table["q_value"] = np.nan
    if is_tested.any():
        table.loc[is_tested, "q_value"] = scipy.stats.false_discovery_control(
            table["p_value"][is_tested]
        )
    summaries = _summarize_classes(numeric, categorical, classes, codes)
    summary = EvidenceSummary(
        n_tested=int(is_tested.sum()),
        n_units=len(design.codes),
        n_paired_subjects=len(np.unique(design.blocks[design.is_paired])),
        replacements=_find_replacements(sample_ranks, numeric.columns, selected),
    )
    return pd.concat([table, *summaries], axis=1).reindex(features.columns), summary


def _find_replacements(
    ranks: np.ndarray, names: pd.Index, selected: Sequence[str]
) -> dict[str, list[Replacement]]:
    """Map selected features to the unselected ones that are most correlated with them."""
    is_selected = names.isin(selected)
    if is_selected.all() or not is_selected.any():
        return {}
    # Normalize the products instead of `ranks`, which is as large as the data.
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->j", ranks, ranks)), _TOLERANCE)
    other_names = names[~is_selected].to_numpy()
    indices, replacements = np.flatnonzero(is_selected), {}
    chunk_size = max(1, _MAX_CHUNK_VALUES // len(names))
    for chunk in np.split(indices, range(chunk_size, len(indices), chunk_size)):
        correlations = (ranks[:, chunk] / norms[chunk]).T @ ranks / norms
        for index, row in zip(chunk, correlations[:, ~is_selected], strict=True):
            close = np.flatnonzero(np.abs(row) >= MIN_REPLACEMENT_CORRELATION)
            found = [Replacement(other_names[item], round(float(row[item]), 4)) for item in close]
            found.sort(key=lambda item: (-abs(item.correlation), item.feature))
            if found:
                replacements[names[index]] = found[:MAX_REPLACEMENTS]
    return replacements


def _split_by_type(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    numeric = frame.select_dtypes("number")
    return numeric, frame.drop(columns=numeric.columns)


def _make_indicator_matrix(codes: np.ndarray) -> "scipy.sparse.csr_array":
    return scipy.sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _build_design(codes: np.ndarray, groups: ArrayLike | None, sites: ArrayLike | None) -> _Design:
    subjects = np.arange(len(codes)) if groups is None else pd.factorize(np.asarray(groups))[0]
    site_codes = np.zeros_like(codes) if sites is None else pd.factorize(np.asarray(sites))[0]
    _, first_rows, units = np.unique(
        subjects * (codes.max() + 1) + codes, return_index=True, return_inverse=True
    )
    unit_subjects = subjects[first_rows]
    is_paired = np.bincount(unit_subjects)[unit_subjects] > 1
    blocks = pd.factorize(np.where(is_paired, -2 - unit_subjects, site_codes[first_rows]))[0]
    return _Design(_make_indicator_matrix(units), codes[first_rows], blocks, is_paired)


def _stratify_by_propensity(design: _Design, covariates: np.ndarray) -> _Design:
    """Split each site's block by quantiles of the class that the confounds predict.

    Regression removes the confounds' effect on the means. The variances of the class and of a
    feature's rank depend on them too, so only units of similar propensity are exchangeable.
    """
    if not covariates.size:
        return design
    fitted = covariates @ (covariates.T @ design.class_indicators)
    direction = np.linalg.svd(fitted, full_matrices=False)[2][0]
    propensity = pd.Series((fitted @ direction).round(9)).groupby(design.blocks)
    sizes = np.bincount(design.blocks)[design.blocks]
    n_strata = np.where(design.is_paired, 1, np.clip(sizes // _MIN_STRATUM_SIZE, 1, _MAX_STRATA))
    strata = ((propensity.rank().to_numpy() - 0.5) / sizes * n_strata).astype(int)
    return replace(design, blocks=pd.factorize(design.blocks * _MAX_STRATA + strata)[0])


def _build_covariates(confounds: pd.DataFrame, design: _Design) -> np.ndarray:
    """Return an orthonormal basis (n_units, k) of the confounds, centered in each block.

    A numeric confound enters as its value and a cubic in its rank, because neither the class nor
    a feature's rank is linear in it.
    """
    numeric, categorical = _split_by_type(confounds)
    values = design.average_samples(numeric.to_numpy(dtype=float))
    ranks = _center_ranks(values) / len(values)
    columns = [_center_columns(values), ranks, ranks**2, ranks**3]
    columns += [_encode_levels(column, design) for _, column in categorical.items()]
    stacked = np.hstack(columns)
    scale = np.maximum(np.linalg.norm(stacked, axis=0), np.finfo(float).tiny)
    return _find_orthonormal_basis(design.center_blocks(stacked / scale))


def _find_orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    if not columns.size:
        return columns
    vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, singular_values > 1e-7])


def _iter_chunks(numeric: pd.DataFrame) -> Iterator[np.ndarray]:
    values = numeric.to_numpy(dtype=float)
    chunk_size = max(1, _MAX_CHUNK_VALUES // len(values))
    yield from np.split(values, range(chunk_size, values.shape[1], chunk_size), axis=1)


def _center_columns(values: np.ndarray) -> np.ndarray:
    """Subtract each column's mean, and set missing values to 0."""
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return np.nan_to_num(values - np.nansum(values, axis=0) / counts)


def _center_ranks(values: np.ndarray) -> np.ndarray:
    return _center_columns(pd.DataFrame(values).rank().to_numpy(dtype=float))


def _encode_levels(column: pd.Series, design: _Design) -> np.ndarray:
    """Return the units' centered level indicators, scaled as in Pearson's chi-squared statistic."""
    codes, levels = pd.factorize(column)
    indicators = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(len(levels) or 1))
    fractions = design.average_samples(indicators)
    return _center_columns(fractions) / np.sqrt(np.maximum(np.nansum(fractions, 0), _TOLERANCE))


def _test_features(
    ranks: np.ndarray,
    categorical: pd.DataFrame,
    design: _Design,
    covariates: np.ndarray,
    positive_code: int,
) -> pd.DataFrame:
    """Return `effect_size` and `p_value` of the columns of `ranks`, then of `categorical`."""

    def residualize(values: np.ndarray) -> np.ndarray:
        centered = design.center_blocks(values)
        return centered - covariates @ (covariates.T @ centered)

    n_numeric = ranks.shape[1]
    encoded = [_encode_levels(column, design) for _, column in categorical.items()]
    widths = np.array([1] * n_numeric + [part.shape[1] for part in encoded])
    starts = np.cumsum(widths) - widths
    scores = residualize(np.hstack([ranks, *encoded]))
    class_residuals = residualize(design.class_indicators)
    contrasts = _find_orthonormal_basis(class_residuals)

    # The expected sum of squared contrasts, when units are permuted inside each block.
    block_df = np.bincount(design.blocks) - 1
    block_weights = design.sum_blocks(contrasts**2).sum(axis=1) / np.maximum(block_df, 1)
    expected = np.add.reduceat(block_weights[design.blocks] @ scores**2, starts)
    expected[expected < _TOLERANCE] = np.nan
    feature_df = np.maximum(widths - 1, 1)
    df = feature_df * contrasts.shape[1]
    explained = np.add.reduceat(((contrasts.T @ scores) ** 2).sum(axis=0), starts)
    residual_df_fraction = 1 - covariates.shape[1] / max(block_df.sum(), 1)
    p_values = scipy.special.chdtrc(df, residual_df_fraction * df * explained / expected)

    null_p_values = _permute_p_values(contrasts, scores, starts, df, expected, design.blocks)
    n_null = N_PERMUTATIONS * max(np.isfinite(p_values).sum(), 1)
    # The chi-squared tail is too thin for sparse features and rare levels. The factor keeps
    # exact ties, which the permutations compute in single precision.
    p_values = np.maximum(p_values, np.searchsorted(null_p_values, 1.001 * p_values) / n_null)

    total = np.where(np.isnan(expected), np.nan, np.add.reduceat((scores**2).sum(axis=0), starts))
    effects = np.sqrt(explained / total * feature_df / np.clip(contrasts.shape[1], 1, feature_df))
    if class_residuals.shape[1] == 2:
        effects[:n_numeric] *= np.sign(class_residuals[:, positive_code] @ scores[:, :n_numeric])
    return pd.DataFrame({"effect_size": effects, "p_value": p_values})


def _permute_p_values(
    contrasts: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    df: np.ndarray,
    expected: np.ndarray,
    blocks: np.ndarray,
) -> np.ndarray:
    """Return, sorted, all features' chi-squared p-values below 0.05 under permuted classes."""
    n_units, n_contrasts = contrasts.shape
    if not n_contrasts:
        return np.empty(0)
    generator, scores = np.random.default_rng(0), scores.astype(np.float32)
    block_order = np.argsort(blocks, kind="stable")
    sorted_scores, single_contrasts = scores[block_order], contrasts.astype(np.float32)
    distinct_df, df_indices = np.unique(df, return_inverse=True)
    critical = scipy.special.chdtri(distinct_df, SIGNIFICANCE_LEVEL)[df_indices] * expected / df
    batch_size = max(1, _MAX_CHUNK_VALUES // (n_contrasts * max(scores.shape)))
    p_values = []
    for start in range(0, N_PERMUTATIONS, batch_size):
        n_draws = min(batch_size, N_PERMUTATIONS - start)
        orders = np.argsort(blocks + generator.random((n_draws, n_units)), axis=1)
        products = single_contrasts.T[:, orders].reshape(-1, n_units) @ sorted_scores
        explained = (products**2).reshape(n_contrasts, n_draws, -1).sum(axis=0)
        if len(starts) < explained.shape[1]:
            explained = np.add.reduceat(explained, starts, axis=1)
        draws, features = np.nonzero(explained > critical)
        statistics = df[features] * explained[draws, features] / expected[features]
        p_values.append(scipy.special.chdtrc(df[features], statistics))
    return np.sort(np.concatenate(p_values))


def _summarize_classes(
    numeric: pd.DataFrame, categorical: pd.DataFrame, classes: np.ndarray, codes: np.ndarray
) -> Iterator[pd.DataFrame]:
    """Yield each class's quartiles of the numeric features, and modes of the categorical ones."""
    for code, label in enumerate(classes.tolist()):
        if numeric.size:
            quartiles = _compute_quantiles(numeric.to_numpy(dtype=float)[codes == code])
            columns = [f"{name} {label}" for name in ("median", "q1", "q3")]
            yield pd.DataFrame(quartiles.T, index=numeric.columns, columns=columns)
        if categorical.size:
            modes = [_find_mode(values) for values in categorical.to_numpy()[codes == code].T]
            columns = [f"mode {label}", f"mode_fraction {label}"]
            yield pd.DataFrame(modes, index=categorical.columns, columns=columns)


def _compute_quantiles(values: np.ndarray) -> np.ndarray:
    """Return the median and quartiles of each column. `np.nanquantile` loops over columns."""
    ordered = np.sort(values, axis=0)
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    positions = np.array([[0.5], [0.25], [0.75]]) * last
    low = np.take_along_axis(ordered, np.floor(positions).astype(int), axis=0)
    high = np.take_along_axis(ordered, np.ceil(positions).astype(int), axis=0)
    return low + (high - low) * (positions % 1)


def _find_mode(values: np.ndarray) -> tuple[Any, float]:
    codes, levels = pd.factorize(values, sort=True)
    counts = np.bincount(codes[codes >= 0])
    return (levels[counts.argmax()], counts.max() / counts.sum()) if len(levels) else (None, np.nan)
