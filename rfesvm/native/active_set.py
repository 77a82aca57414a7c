"""A primal active-set method on the dual problem: from any feasible β to the exact optimum.

Each step takes the sample with the largest KKT violation and changes its β until it reaches its
margin or its next breakpoint, or a free sample reaches a breakpoint. A sample that depends
linearly on the free ones has no curvature, so its step always ends at a bound. The free block
therefore stays nonsingular for a kernel of any rank.
"""

from math import inf

from rfesvm.native.constraints import (
    MIN_RATE,
    STEP_TOLERANCE,
    count_step,
    get_next_breakpoint,
    get_residual_bounds,
    is_free,
    is_positive_side,
    move_to_breakpoint,
    set_bounded,
    set_free,
    set_unconstrained,
    start_free_set,
    start_free_set_from_bound,
)
from rfesvm.native.intrinsics import jit, merged_jit, offset_pointer
from rfesvm.native.kernel_rows import ROUNDING_ERROR
from rfesvm.native.state import BATCH_SIZE, SolverState
from rfesvm.native.tableau import (
    cache_columns,
    compute_column,
    get_stack_vector,
    push_pivot,
    reset_tableau,
)
from rfesvm.native.vector_ops import (
    add_scaled,
    copy_vector,
    find_blocking_constraint,
    find_worst_violation,
)

# A curvature below this fraction of k(x, x) is rounding error on an exact zero.
MIN_CURVATURE = 1e-13


@jit
def _optimize_sample(state: SolverState, j: int) -> bool:
    """Change βⱼ against its residual until sample j is on its margin or βⱼ is at a breakpoint."""
    value, rates = state.value, state.rates
    is_increasing = value[j] < get_residual_bounds(state, j, state.beta[j])[0]
    is_positive = is_positive_side(state, j, is_increasing)
    margin = -state.epsilon if is_positive else state.epsilon
    next_breakpoint = get_next_breakpoint(state, j, is_increasing)
    direction = 1.0 if is_increasing else -1.0
    set_unconstrained(state, j)
    while count_step(state):
        compute_column(state, j, rates)
        to_bound = max(direction * (next_breakpoint - state.beta[j]), 0.0)
        is_curved = rates[j] > MIN_CURVATURE * state.diagonal[j]
        to_margin = max(direction * (margin - value[j]) / rates[j], 0.0) if is_curved else inf
        to_blocker, blocker = find_blocking_constraint(state, direction, MIN_RATE, True)
        step = min(to_bound, min(to_margin, to_blocker))
        add_scaled(value, value, direction * step, rates, state.length)
        state.beta[j] += direction * step
        state.tolerance += ROUNDING_ERROR * step * state.diagonal[j]
        if to_bound <= step * (1 + STEP_TOLERANCE):
            set_bounded(state, j, next_breakpoint)
            return True
        if step == to_margin:
            copy_vector(get_stack_vector(state, state.depth), rates, state.length)
            push_pivot(state, j, False)
            set_free(state, j, is_positive)
            return True
        if blocker < 0:
            return False  # The step is unbounded only after an overflow.
        move_to_breakpoint(state, blocker, direction * rates[blocker] < 0)
        if state.n_free == 0:
            start_free_set(state, j, is_positive)
            return True
    return False


@merged_jit
def resolve_violations(state: SolverState) -> bool:
    """Optimize the worst violator until none remains. Return False if `count_step` fails."""
    while True:
        violation, j = find_worst_violation(state)
        if violation <= state.tolerance:
            return True
        if is_free(state, j):
            # A rate below MIN_RATE moved β just outside its box. min_pivot forces a verification.
            state.value[j] = min(max(state.value[j], state.lower[j]), state.upper[j])
            state.min_pivot = 0.0
            if not count_step(state):
                return False
        elif not _optimize_sample(state, j):
            return False


@merged_jit
def build_tableau(state: SolverState) -> bool:
    """Build the tableau from the gradient form of `smo`. Return False if `count_step` fails."""
    queue, count = state.queue, 0
    for j in range(state.n_samples):
        if state.lower[j] == state.upper[j]:
            set_unconstrained(state, j)
            queue[count], count = j, count + 1
    reset_tableau(state)
    if count == 0:
        return start_free_set_from_bound(state, True) or start_free_set_from_bound(state, False)
    start_free_set(state, queue[0], state.beta[queue[0]] > 0)
    for index in range(1, count):
        if index % BATCH_SIZE == 1 and index + BATCH_SIZE <= count:
            cache_columns(state, offset_pointer(queue, index))
        if not _optimize_sample(state, queue[index]):
            return False
    return True
