"""A candidate's kernel rows, computed on demand from the parent's Gram matrix G.

Removing a column x changes G by −xxᵀ and adding one by +xxᵀ, so a row costs O(n) for any number
of features. The rows hold K / scale + 1. Scaling keeps the pivots near or below 1. The constant
has no effect because Σβ = 0, and makes the block of the free samples positive definite.
"""

from rfesvm.native.intrinsics import (
    WIDTH,
    FloatPointer,
    broadcast_scalar,
    inline_jit,
    jit,
    load_lanes,
    merged_jit,
    multiply_add,
    offset_pointer,
    select_if_less,
    store_lanes,
)
from rfesvm.native.state import BATCH_SIZE, LINEAR, POLY, RBF, SolverState
from rfesvm.native.vector_ops import add_combination, add_scaled, compute_exp

# The relative rounding error to allow for in a sum.
ROUNDING_ERROR = 1e-15


@merged_jit
def initialize_candidate(state: SolverState, change: int, is_removal: bool) -> None:
    """Empty the row cache, and compute the candidate's gamma, scale and kernel diagonal."""
    n, length = state.n_samples, state.length
    # NO_CHANGE is -1, and spans no column.
    first_column = state.feature_starts[max(change, 0)]
    state.n_changed_columns = state.feature_starts[change + 1] - first_column
    state.change_sign = -1.0 if is_removal else 1.0
    mean_norm = 0.0
    for j in range(n):
        norm = 0.0 if state.is_factored else state.gram[j * length + j]
        for k in range(state.n_parent_columns * state.is_factored):
            norm += state.gram[k * length + j] * state.gram[k * length + j]
        for k in range(state.n_changed_columns):
            entry = state.columns[(first_column + k) * n + j]
            state.changed_columns[k * length + j] = entry
            norm += state.change_sign * entry * entry
        state.squared_norms[j], state.row_stamps[j] = norm, -1
        mean_norm += norm / n
    state.row_stamps[n], state.next_stamp, state.min_valid_stamp = -1, 0, 0
    n_columns = state.n_parent_columns + state.change_sign * state.n_changed_columns
    state.gamma = state.fixed_gamma if state.fixed_gamma > 0 else 1 / max(n_columns, 1.0)
    scale = _compute_self_kernel(state, mean_norm)
    state.scale = scale if scale > 0 else 1.0
    for j in range(n):
        state.diagonal[j] = _compute_self_kernel(state, state.squared_norms[j]) / state.scale + 1


@inline_jit
def _compute_self_kernel(state: SolverState, squared_norm: float) -> float:
    if state.kernel_type == POLY:
        return (state.gamma * squared_norm + state.coef0) ** state.degree
    return 1.0 if state.kernel_type == RBF else squared_norm


@inline_jit
def get_kernel_row(state: SolverState, j: int) -> FloatPointer:
    """Return row j. The pointer stays valid while `BATCH_SIZE` further rows are computed."""
    if state.row_stamps[j] < state.min_valid_stamp:
        _compute_kernel_row(state, j)
    return offset_pointer(state.kernel_rows, state.row_offsets[j])


@jit
def _compute_kernel_row(state: SolverState, j: int) -> None:
    n, length, stamp = state.n_samples, state.length, state.next_stamp
    state.row_stamps[j], state.next_stamp, state.column_depths[j] = stamp, stamp + 1, 0
    state.min_valid_stamp = max(stamp + 1 + BATCH_SIZE - state.cache_capacity, 0)
    state.row_offsets[j] = stamp % state.cache_capacity * length
    row = offset_pointer(state.kernel_rows, state.row_offsets[j])
    if j == n:
        # The intercept's row borders the kernel matrix with ones.
        for i in range(0, length, WIDTH):
            store_lanes(row, i, 1.0)
        row[n] = 0.0
        return
    products = offset_pointer(state.gram, j * length)
    if state.is_factored:
        products = row
        for k in range(state.n_parent_columns):
            state.column_factors[k] = state.gram[k * length + j]
        count = state.n_parent_columns
        add_combination(row, state.zeros, state.column_factors, state.gram, count, length)
    for k in range(state.n_changed_columns):
        column = offset_pointer(state.changed_columns, k * length)
        add_scaled(row, products, state.change_sign * column[j], column, length)
        products = row
    kernel_type, gamma, inverse_scale = state.kernel_type, state.gamma, 1 / state.scale
    norms, norm = state.squared_norms, state.squared_norms[j]
    for i in range(0, length, WIDTH):
        lanes = load_lanes(products, i)
        if kernel_type == RBF:
            exponent = multiply_add(lanes, 2.0, -norm - load_lanes(norms, i)) * gamma
            lanes = compute_exp(select_if_less(exponent, 0.0, exponent, 0.0))
        elif kernel_type == POLY:
            base, lanes = multiply_add(lanes, gamma, state.coef0), broadcast_scalar(1.0)
            for _ in range(state.degree):
                lanes = lanes * base
        store_lanes(row, i, multiply_add(lanes, inverse_scale, 1.0))
    row[n] = 1.0


@jit
def multiply_kernel(state: SolverState) -> float:
    """Set `fitted` to Kβ, with Σβ as the intercept's entry. Return its rounding error."""
    n, length, beta, fitted = state.n_samples, state.length, state.beta, state.fitted
    total, magnitude = 0.0, 10.0
    for j in range(n):
        total, magnitude = total + beta[j], magnitude + abs(beta[j]) * state.diagonal[j]
    uses_weights = state.is_factored and state.kernel_type == LINEAR
    for i in range(0, length, WIDTH):
        store_lanes(fitted, i, total if uses_weights else 0.0)
    if uses_weights:
        # Kβ = X(Xᵀβ) costs O(n·d), against O(n) for each support vector.
        for k in range(-state.n_changed_columns, state.n_parent_columns):
            column, weight = offset_pointer(state.gram, k * length), 0.0
            if k < 0:
                column = offset_pointer(state.changed_columns, (-1 - k) * length)
            for j in range(n):
                weight += column[j] * beta[j]
            weight *= (state.change_sign if k < 0 else 1.0) / state.scale
            add_scaled(fitted, fitted, weight, column, length)
    else:
        for j in range(n):
            if beta[j] != 0:
                add_scaled(fitted, fitted, beta[j], get_kernel_row(state, j), length)
    return ROUNDING_ERROR * magnitude
