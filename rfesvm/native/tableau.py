"""The tableau: the kernel matrix swept on the free samples, stored as rank-one updates.

Let M be the kernel matrix bordered by the intercept's ones, and S the free samples with the
intercept. Each sample has a *value*: −β if it is in S, else its residual f − y. Changing the β of a
sample j outside S by δ, with the residuals in S and Σβ held at zero, changes all values by
δ·T[:, j], where T is M swept on S.

A pivot on j, which moves j into or out of S, is a rank-one update. So T is never stored:

    T = M − Σₖ uₖuₖᵀ / pₖ − 2·diag(S),    uₖ = (column j before pivot k, without the diag term) − eⱼ

The uₖ form a stack. A column costs one pass over it, and truncating it to `base_depth` undoes a
fold's pivots. Columns are cached at that depth.
"""

from rfesvm.native.intrinsics import (
    FloatPointer,
    IndexPointer,
    inline_jit,
    jit,
    merged_jit,
    offset_pointer,
)
from rfesvm.native.kernel_rows import get_kernel_row
from rfesvm.native.state import BATCH_SIZE, SolverState
from rfesvm.native.vector_ops import add_combination, add_stack_to_columns, copy_vector


@merged_jit
def reset_tableau(state: SolverState) -> None:
    """Set T = M. Later pivots are cached in the columns until `base_depth` is lowered."""
    state.depth, state.base_depth, state.min_pivot = 0, state.stack_capacity, 1.0
    for j in range(state.n_samples + 1):
        state.column_depths[j] = 0


@inline_jit
def get_stack_vector(state: SolverState, depth: int) -> FloatPointer:
    return offset_pointer(state.stack, depth * state.length)


@inline_jit
def _apply_pivots(
    state: SolverState, j: int, out: FloatPointer, source: FloatPointer, first: int, stop: int
) -> None:
    """Set `out` to column j at depth `stop`, given that column at depth `first` in `source`."""
    vectors, length = get_stack_vector(state, first), state.length
    for k in range(stop - first):
        state.factors[k] = vectors[k * length + j] * state.pivot_factors[first + k]
    add_combination(out, source, state.factors, vectors, stop - first, length)


@jit
def compute_column(state: SolverState, j: int, out: FloatPointer) -> None:
    """Set out = T[:, j], without the diag term."""
    source = get_kernel_row(state, j)
    cached = offset_pointer(state.tableau_columns, state.row_offsets[j])
    cached_depth, base_depth = state.column_depths[j], min(state.base_depth, state.depth)
    if cached_depth < base_depth:
        _apply_pivots(
            state, j, cached, cached if cached_depth else source, cached_depth, base_depth
        )
        state.column_depths[j] = base_depth
    _apply_pivots(state, j, out, cached if base_depth else source, base_depth, state.depth)


@jit
def cache_columns(state: SolverState, samples: IndexPointer) -> None:
    """Cache the columns of `BATCH_SIZE` distinct samples, twice as fast as one at a time."""
    depth, length = min(state.base_depth, state.depth), state.length
    for q in range(BATCH_SIZE):
        j = samples[q]
        row = get_kernel_row(state, j)
        cached_depth, state.column_depths[j] = state.column_depths[j], depth
        if cached_depth == 0:
            copy_vector(offset_pointer(state.tableau_columns, state.row_offsets[j]), row, length)
        for k in range(depth):
            factor = state.stack[k * length + j] * state.pivot_factors[k]
            state.factors[BATCH_SIZE * k + q] = factor if k >= cached_depth else 0.0
    add_stack_to_columns(state, samples, depth)


@inline_jit
def push_pivot(state: SolverState, j: int, is_leaving: bool) -> None:
    """Pivot on j, whose column is in the stack's next vector."""
    vector = get_stack_vector(state, state.depth)
    pivot = vector[j] - 2.0 * is_leaving
    vector[j] -= 1.0
    state.pivot_factors[state.depth] = -1.0 / pivot
    state.min_pivot = min(state.min_pivot, abs(pivot))
    state.depth += 1


@inline_jit
def apply_pivot(state: SolverState, j: int, is_leaving: bool) -> None:
    compute_column(state, j, get_stack_vector(state, state.depth))
    push_pivot(state, j, is_leaving)
