"""A training set before and after preprocessing, and the canonical order of its features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Parent
from rfesvm.core.folds import Folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem, expand_feature_indices
from rfesvm.core.target import ContinuousTarget, Target
from rfesvm.errors import InputError
from rfesvm.model import Model
from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.table import ParsedColumns
from rfesvm.similarity import find_duplicate_groups, merge_groups

F_SCORE_TOLERANCE = 1e-9
MAX_BLOCK_VALUES = 2**20


@dataclass(frozen=True)
class TrainingData:
    """The validated input of a fit. `keep` and `confounds` index the columns of `table`."""

    table: ParsedColumns
    target: Target
    groups: Indices | None
    sites: np.ndarray | None  # None without harmonization
    keep: Indices
    confounds: Indices

    def group_duplicate_rows(self) -> Self:
        """Merge duplicate rows into the groups, unless that would leave nothing to hold out."""
        duplicates = find_duplicate_groups(_encode_table(self.table), self.target.strata)
        if duplicates is None:
            return self
        groups = merge_groups(self.groups, duplicates)
        is_splittable = self.target.count_units(groups).min() > 1
        return replace(self, groups=groups) if is_splittable else self


@dataclass(frozen=True)
class PreprocessedData:
    """The non-constant features by ascending F, so that no arithmetic depends on column order."""

    columns: Floats
    starts: Indices
    target: Target
    f_scores: Floats
    table_indices: Indices  # of each feature among the columns of the training table
    constant_features: list[str]
    preprocessor: Preprocessor
    preprocessor_indices: Indices  # of each feature in `preprocessor`, which has the table's order

    @classmethod
    def from_training_data(cls, data: TrainingData, scaling: str) -> "PreprocessedData":
        table, confounds = data.table, data.confounds
        table_indices = np.delete(np.arange(len(table.names)), confounds)
        if len(table_indices) == 0:
            raise InputError("Every column is a confound, so there is no feature to select.")
        features = table.select(table_indices) if len(confounds) else table
        clip = isinstance(data.target, ContinuousTarget)
        preprocessor, columns = Preprocessor.fit(
            features, table.select(confounds), scaling, data.sites, clip
        )
        is_varying = preprocessor.get_varying_mask()
        if not is_varying.any():
            raise InputError("Every feature is constant, so there is no feature to select.")
        starts = preprocessor.features.starts
        f_scores = compute_f_scores(columns, starts, data.target)
        order = sort_by_f_score(f_scores, columns, starts)
        order = order[is_varying[order]]
        return cls(
            _reorder_in_place(columns, expand_feature_indices(starts, order)),
            np.append(0, np.diff(starts)[order].cumsum()),
            data.target,
            f_scores[order],
            table_indices[order],
            [features.names[index] for index in np.flatnonzero(~is_varying)],
            preprocessor,
            order,
        )

    def take_rows(self, rows: Indices) -> Self:
        """Return `rows` with their own F scores. The features keep their order."""
        columns, target = self.columns.take(rows, axis=1), self.target.take_rows(rows)
        f_scores = compute_f_scores(columns, self.starts, target)
        return replace(self, columns=columns, target=target, f_scores=f_scores)

    def build_problem(self, weights: Floats, kernel: Kernel, folds: Folds) -> Problem:
        """Return the problem with C = 1."""
        return Problem(self.columns, self.starts, self.target, weights, kernel, folds)

    def build_model(self, problem: Problem, fit: Parent, confounds: Indices) -> Model:
        """Return the pipeline of one fitted subset, with its features in the table's order."""
        features = fit.features[np.argsort(self.table_indices[fit.features])]
        columns, indices = problem.columns_of(features), self.preprocessor_indices[features]
        if problem.kernel.name == "linear":
            support_vectors, coef = None, (fit.coef @ problem.columns.T)[:, columns]
        else:
            is_support = fit.coef.any(axis=0)
            support_vectors, coef = problem.matrix(features)[is_support], fit.coef[:, is_support]
        has_all_features = len(indices) == len(self.preprocessor.features.names)
        return Model(
            self.preprocessor if has_all_features else self.preprocessor.select(indices),
            np.concatenate([self.table_indices[features], confounds]),
            problem.kernel.for_columns(len(columns)),
            support_vectors,
            coef,
            fit.intercept,
            self.target,
        )


def compute_f_scores(columns: Floats, starts: Indices, target: Target) -> Floats:
    """Return each feature's F statistic for the target: the largest among its columns."""
    # The design's columns are orthogonal, so each explains its own part of the sum of squares.
    design = target.design.T[target.design.any(axis=0)]
    n_terms, n_samples = design.shape
    # Unlike BLAS, einsum rounds each column alike wherever it is in the table.
    products = np.array([np.einsum("cs,s->c", columns, term) for term in design])
    fitted = (products**2 / np.square(design).sum(axis=1, keepdims=True)).sum(axis=0)
    # The columns are nearly centered, so these differences lose little precision.
    between = np.maximum(fitted - np.einsum("cs->c", columns) ** 2 / n_samples, 0)
    within = np.einsum("cs,cs->c", columns, columns) - fitted
    # The lower bound makes all columns that the target determines tie, despite rounding.
    within = np.maximum(within, 1e-12 * n_samples) / max(n_samples - n_terms, 1)
    return np.maximum.reduceat(between / max(n_terms - 1, 1) / within, starts[:-1])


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


def _reorder_in_place(columns: Floats, order: Indices) -> Floats:
    """Return `columns[order]` in the memory of `columns`, to avoid a second copy of wide data."""
    block_length = max(MAX_BLOCK_VALUES // len(columns), 1)
    for start in range(0, columns.shape[1], block_length):
        block = slice(start, start + block_length)
        columns[: len(order), block] = columns[order, block]
    return columns[: len(order)]


def _encode_table(table: ParsedColumns) -> Floats:
    """Return (samples, columns), with each category replaced by a code."""
    values = table.numbers.copy() if table.texts else table.numbers
    for name, cells in table.texts.items():
        values[table.names.index(name)] = pd.factorize(cells, sort=True)[0]
    return values.T
