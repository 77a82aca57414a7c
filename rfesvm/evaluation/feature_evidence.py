"""Univariate evidence for each feature: summaries, effect size, q-value and replacements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from rfesvm.core.arrays import Floats
from rfesvm.core.target import ClassTarget, Target, TaskName, build_target
from rfesvm.evaluation.rank_test import RankTest, compute_centered_ranks, encode_levels

SIGNIFICANCE_LEVEL = 0.05
MIN_REPLACEMENT_CORRELATION = 0.9
MAX_REPLACEMENTS = 3

_MAX_CHUNK_VALUES = 500_000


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


def compute_feature_evidence(
    X: pd.DataFrame,
    y: ArrayLike,
    selected: Sequence[str] = (),
    *,
    task: TaskName = "classification",
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    confounds: Sequence[str] = (),
    positive: Any = None,
) -> tuple[pd.DataFrame, EvidenceSummary]:
    """Test each column of `X`, other than `confounds`, for an association with `y`.

    The table is indexed by feature. It has `effect_size`, `p_value` and `q_value`, which are NaN
    for a feature that cannot be tested, and then the summaries, by class if there are classes.
    """
    target, features = build_target(np.asarray(y), task), X.drop(columns=list(confounds))
    numeric = features.select_dtypes("number")
    categorical = features.drop(columns=numeric.columns)
    test = RankTest.from_design(target, groups, sites, X[list(confounds)])
    ranks = compute_centered_ranks(numeric.to_numpy(dtype=float))
    levels = [encode_levels(column) for _, column in categorical.items()]
    # The design's last column is the second class, or the continuous label.
    sign = -1 if positive is not None and positive == np.unique(np.asarray(y))[0] else 1
    table = _test_features(test, ranks, levels, sign)
    table.index = numeric.columns.append(categorical.columns)
    p_values = table["p_value"].dropna()
    table["q_value"] = pd.Series(stats.false_discovery_control(p_values), index=p_values.index)
    summary = EvidenceSummary(
        n_tested=len(p_values),
        n_units=len(test.blocks),
        n_paired_subjects=len(np.unique(test.blocks[test.is_paired])),
        replacements=_find_replacements(
            np.nan_to_num(ranks, copy=False), numeric.columns, selected
        ),
    )
    summaries = _summarize_values(numeric, categorical, target)
    return pd.concat([table, *summaries], axis=1).reindex(features.columns), summary


def _test_features(test: RankTest, ranks: Floats, levels: list[Floats], sign: int) -> pd.DataFrame:
    """Return `effect_size` and `p_value` of the columns of `ranks`, then of each of `levels`."""
    n_numeric = ranks.shape[1]
    size = max(
        1, _MAX_CHUNK_VALUES // (test.labels.shape[1] + test.covariates.shape[1]) // len(ranks)
    )
    chunks = [ranks[:, start : start + size] for start in range(0, n_numeric, size)]
    results = zip(*map(test.compute_statistics, [*chunks, *levels]), strict=True)
    statistics, label_df, r_squared, covariances = map(np.concatenate, results)
    # Pearson's statistic is the sum of its levels' statistics, each weighted by 1 − its frequency.
    frequencies = [np.nansum(part, axis=0) / max(np.nansum(part), 1) for part in levels]
    weights = 1 - np.concatenate([np.zeros(n_numeric), *frequencies])
    widths = np.array([1] * n_numeric + [len(part) for part in frequencies])
    starts, feature_df = np.cumsum(widths) - widths, np.maximum(widths - 1, 1)
    label_df = np.maximum.reduceat(label_df, starts)
    label_df = np.where(label_df > 0, label_df, np.nan)
    p_values = stats.chi2.sf(np.add.reduceat(weights * statistics, starts), feature_df * label_df)
    effects = np.add.reduceat(weights * r_squared, starts) / np.minimum(feature_df, label_df)
    effects = np.sqrt(effects)
    if covariances.shape[1] == 2:
        effects[:n_numeric] *= sign * np.sign(covariances[:n_numeric, 1])
    return pd.DataFrame({"effect_size": effects, "p_value": p_values})


def _find_replacements(
    ranks: np.ndarray, names: pd.Index, selected: Sequence[str]
) -> dict[str, list[Replacement]]:
    """Map selected features to the unselected ones that are most correlated with them."""
    is_selected = names.isin(selected)
    if is_selected.all() or not is_selected.any():
        return {}
    # Normalize the products instead of `ranks`, which is as large as the data.
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->j", ranks, ranks)), np.finfo(float).eps)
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


def _summarize_values(
    numeric: pd.DataFrame, categorical: pd.DataFrame, target: Target
) -> Iterator[pd.DataFrame]:
    """Yield the quartiles of the numeric features, and the modes of the categorical ones."""
    rows_by_suffix: dict[str, Any] = {"": slice(None)}
    if isinstance(target, ClassTarget):
        rows_by_suffix = {f" {name}": target.y == code for code, name in enumerate(target.classes)}
    for suffix, rows in rows_by_suffix.items():
        if numeric.size:
            quartiles = _compute_quantiles(numeric.to_numpy(dtype=float)[rows])
            columns = [name + suffix for name in ("median", "q1", "q3")]
            yield pd.DataFrame(quartiles.T, index=numeric.columns, columns=columns)
        if categorical.size:
            modes = [_find_mode(values) for values in categorical.to_numpy()[rows].T]
            columns = [name + suffix for name in ("mode", "mode_fraction")]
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
