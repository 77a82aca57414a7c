"""Decremental learning: remove samples by taking their β to zero (Cauwenberghs & Poggio, 2000).

The optimum is piecewise linear along the way, with the rates −Σ βⱼ·T[:, j] over the removed
samples j. A segment ends where a value reaches a bound, and a pivot on that sample starts the next.
After repeated ties or a small pivot, only the bounds of the free samples are enforced, and
`resolve_violations` restores optimality afterwards.
"""

from rfesvm.native.constraints import (
    MAX_PIVOTS_PER_STEP,
    MIN_RATE,
    STEP_TOLERANCE,
    count_step,
    is_free,
    is_positive_side,
    move_to_breakpoint,
    remove_from_free_set,
    set_free,
    set_unconstrained,
    start_free_set_from_bound,
)
from rfesvm.native.intrinsics import IndexPointer, merged_jit
from rfesvm.native.state import SolverState
from rfesvm.native.tableau import compute_column, get_stack_vector, push_pivot
from rfesvm.native.vector_ops import add_scaled, find_blocking_constraint

# The path is abandoned after this many segments of zero length,
MAX_DEGENERATE_STEPS = 8
# or at a pivot below this fraction of k(x, x).
MIN_PATH_PIVOT = 1e-7
# A margin below this is a certain misclassification.
ERROR_MARGIN = -1e-6


@merged_jit
def _update_rates(state: SolverState, removed: IndexPointer, count: int, depth: int) -> None:
    """Apply the pivots from `depth` upward to `rates`."""
    for k in range(depth, state.depth):
        vector, factor = get_stack_vector(state, k), 0.0
        for index in range(count):
            factor -= state.beta[removed[index]] * vector[removed[index]]
        add_scaled(state.rates, state.rates, factor * state.pivot_factors[k], vector, state.length)


@merged_jit
def remove_samples(
    state: SolverState, removed: IndexPointer, count: int, stops_at_error: bool
) -> bool:
    """From an optimal tableau, take the β of `count` samples to zero together.

    In classification, a single sample's margin only decreases along the path. With
    `stops_at_error`, the path ends with a nonzero β as soon as that margin is negative.
    Return False if `count_step` fails.
    """
    value, beta, rates, length = state.value, state.beta, state.rates, state.length
    total, max_beta = 0.0, 0.0
    for index in range(count):
        j = removed[index]
        if is_free(state, j):
            if state.depth >= state.stack_capacity - MAX_PIVOTS_PER_STEP:
                return False
            remove_from_free_set(state, j)
        set_unconstrained(state, j)
        total, max_beta = total + beta[j], max(max_beta, abs(beta[j]))
    if state.n_free == 0 and not (
        start_free_set_from_bound(state, total > 0) or start_free_set_from_bound(state, total <= 0)
    ):
        return False
    if max_beta == 0:
        return True
    partial_sum = state.zeros
    for index in range(count):
        j = removed[index]
        if beta[j] != 0:
            compute_column(state, j, state.fitted)
            add_scaled(rates, partial_sum, -beta[j], state.fitted, length)
            partial_sum = rates
    remaining_fraction, n_degenerate_steps, is_finished = 1.0, 0, False
    while count_step(state):
        is_on_path, depth = n_degenerate_steps < MAX_DEGENERATE_STEPS, state.depth
        step, j = find_blocking_constraint(state, 1.0, MIN_RATE * max_beta, not is_on_path)
        step = remaining_fraction if step > remaining_fraction - STEP_TOLERANCE else step
        add_scaled(value, value, step, rates, length)
        remaining_fraction -= step
        n_degenerate_steps += step < STEP_TOLERANCE
        is_error = 1 + state.targets[removed[0]] * value[removed[0]] < ERROR_MARGIN
        is_finished = remaining_fraction == 0 or (stops_at_error and is_on_path and is_error)
        if is_finished:
            break
        if is_free(state, j):
            move_to_breakpoint(state, j, rates[j] < 0)
            if state.n_free == 0 and not start_free_set_from_bound(state, rates[j] < 0):
                break
        else:
            column = get_stack_vector(state, depth)
            compute_column(state, j, column)
            if column[j] > MIN_PATH_PIVOT * state.diagonal[j]:
                push_pivot(state, j, False)
                set_free(state, j, is_positive_side(state, j, rates[j] < 0))
            else:
                n_degenerate_steps = MAX_DEGENERATE_STEPS
        _update_rates(state, removed, count, depth)
    for index in range(count):
        beta[removed[index]] *= remaining_fraction
    return is_finished
