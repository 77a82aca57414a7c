"""The Gram matrix of a feature subset, updated from that of the previous subset."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.problem import Problem
from rfesvm.native.intrinsics import WIDTH

# With this many samples per column, computing a row is as fast as reading it from memory.
MIN_SAMPLES_PER_FACTOR = 64
# For a few columns, one fused update is faster than a symmetric product and a sum.
MAX_FUSED_COLUMNS = 16


class Gram(NamedTuple):
    """The samples' inner products G = XXᵀ over one subset. Rows are padded to the vector length."""

    matrix: Floats  # G, or Xᵀ if `is_factored`
    is_factored: bool
    n_columns: int
    is_member: Mask  # whether each feature is in the subset
    n_updates: int  # the columns added or removed since G was computed from the data


def get_vector_length(n_samples: int) -> int:
    """Return the smallest multiple of `WIDTH` with room for the samples and the intercept."""
    return WIDTH * (n_samples // WIDTH + 1)


def compute_gram(problem: Problem, features: Indices, previous: Gram | None = None) -> Gram:
    """Compute the Gram matrix of `features`, by updating `previous` where that is cheaper."""
    n_samples, columns = len(problem.y), problem.columns_of(features)
    is_member = np.zeros(problem.n_features, dtype=bool)
    is_member[features] = True
    if len(columns) * MIN_SAMPLES_PER_FACTOR <= n_samples:
        return Gram(_pad_columns(problem, columns), True, len(columns), is_member, 0)
    if previous and not previous.is_factored:
        changed = problem.columns_of((is_member != previous.is_member).nonzero()[0])
        if len(changed) == 0:
            return previous
        growth, n_updates = len(columns) - previous.n_columns, previous.n_updates + len(changed)
        # Recomputing once the updates outnumber the columns bounds the accumulated rounding error.
        if abs(growth) == len(changed) and n_updates <= len(columns):
            matrix = _update_matrix(problem, previous.matrix, changed, 1.0 if growth > 0 else -1.0)
            return Gram(matrix, False, len(columns), is_member, n_updates)
    return Gram(_multiply_columns(problem, columns), False, len(columns), is_member, 0)


def _pad_columns(problem: Problem, columns: Indices) -> Floats:
    block = np.zeros((len(columns), get_vector_length(len(problem.y))))
    block[:, : len(problem.y)] = problem.columns.take(columns, axis=0)
    return block


def _update_matrix(problem: Problem, matrix: Floats, columns: Indices, sign: float) -> Floats:
    """Return a copy of `matrix` with the inner products of `columns` added or subtracted."""
    if len(columns) <= MAX_FUSED_COLUMNS:
        block = _pad_columns(problem, columns).T
        # sign·block·blockᵀ + matrix. Keywords for the two transposition flags would be slower.
        return dgemm(sign, block, block[: len(matrix)], 1.0, matrix.T, 0, 1).T
    products = _multiply_columns(problem, columns)
    return (np.add if sign > 0 else np.subtract)(matrix, products, out=products)


def _multiply_columns(problem: Problem, columns: Indices) -> Floats:
    n_samples, block = len(problem.y), problem.columns
    if len(columns) < len(block):
        block = block.take(columns, axis=0)
    matrix = np.zeros((n_samples, get_vector_length(n_samples)))
    np.matmul(block.T, block, out=matrix[:, :n_samples])
    return matrix
