"""The KKT conditions as bounds on each sample's value (see `tableau`), and status changes.

The dual problem is to minimize ½βᵀKβ − yᵀβ subject to Σβ = 0 and the box 0 ≤ yᵢβᵢ ≤ Cᵢ. A solution
is optimal when every value is within `lower` and `upper`:

    free                −β within the box; the residual is zero
    β at its minimum    residual ≥ 0
    β at its maximum    residual ≤ 0
    held out            unconstrained

At least one sample is always free, possibly on the boundary of its box, to determine the intercept.
`beta` is not updated while a sample is free.
"""

from math import inf

from rfesvm.native.intrinsics import inline_jit, jit
from rfesvm.native.state import SolverState
from rfesvm.native.tableau import apply_pivot

# A smaller rate of change is rounding error on an exact zero.
MIN_RATE = 1e-9
# A step that ends within this fraction of its target has reached it.
STEP_TOLERANCE = 1e-11
MAX_PIVOTS_PER_STEP = 8


@inline_jit
def is_free(state: SolverState, j: int) -> bool:
    return state.upper[j] - state.lower[j] < inf


@inline_jit
def get_beta(state: SolverState, j: int) -> float:
    return -state.value[j] if is_free(state, j) else state.beta[j]


@inline_jit
def get_box_limit(state: SolverState, j: int, is_maximum: bool) -> float:
    return state.signs[j] * state.costs[j] if is_maximum == (state.signs[j] > 0) else 0.0


@inline_jit
def set_bounded(state: SolverState, j: int, is_maximum: bool) -> None:
    state.beta[j] = get_box_limit(state, j, is_maximum)
    state.lower[j] = -inf if is_maximum else 0.0
    state.upper[j] = 0.0 if is_maximum else inf


@inline_jit
def set_unconstrained(state: SolverState, j: int) -> None:
    state.lower[j], state.upper[j] = -inf, inf


@inline_jit
def set_free(state: SolverState, j: int) -> None:
    state.value[j] = -state.beta[j]
    state.lower[j] = -get_box_limit(state, j, True)
    state.upper[j] = -get_box_limit(state, j, False)
    state.n_free += 1


@inline_jit
def count_step(state: SolverState) -> bool:
    """Return False if no step remains, or if the stack is so deep that a rebuild is faster."""
    state.remaining_steps -= 1
    max_depth = min(3 * state.n_free + 96, state.stack_capacity - MAX_PIVOTS_PER_STEP)
    return state.remaining_steps > 0 and state.depth < max_depth


@jit
def remove_from_free_set(state: SolverState, j: int) -> None:
    """Pivot j out of the free set. If the set is then empty, the caller must start a new one."""
    if state.n_free == 1:
        apply_pivot(state, state.n_samples, True)
    apply_pivot(state, j, True)
    state.beta[j], state.value[j] = -state.value[j], 0.0
    state.n_free -= 1


@inline_jit
def shift_intercept(state: SolverState, shift: float) -> None:
    """Subtract `shift` from the intercept and from every residual. No sample may be free."""
    value = state.value
    for i in range(state.n_samples):
        value[i] -= shift
    value[state.n_samples] += shift


@jit
def start_free_set(state: SolverState, j: int) -> None:
    """Make j the only free sample, and shift the intercept so that its residual is zero."""
    apply_pivot(state, j, False)
    apply_pivot(state, state.n_samples, False)
    shift_intercept(state, state.value[j])
    set_free(state, j)


@jit
def start_free_set_from_bound(state: SolverState, is_increasing: bool) -> bool:
    """Free the bounded sample with the smallest signed residual whose β can increase (or decrease).

    Return False if there is none.
    """
    best, min_residual, direction = -1, inf, 1.0 if is_increasing else -1.0
    bounds = state.lower if is_increasing else state.upper
    for j in range(state.n_samples):
        if bounds[j] == 0 and direction * state.value[j] < min_residual:
            best, min_residual = j, direction * state.value[j]
    if best >= 0:
        start_free_set(state, best)
    return best >= 0
