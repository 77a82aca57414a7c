"""The KKT conditions as bounds on each sample's value (see `tableau`), and status changes.

The dual problem is to minimize ½βᵀKβ − yᵀβ + ε‖β‖₁ subject to Σβ = 0 and a box around each β. For
classes, ε = 0 and the box ends at zero. The objective is smooth between the *breakpoints* of a β:
its minimum, zero and its maximum. A solution is optimal when every value is within `lower` and
`upper`:

    free                −β between two breakpoints; the residual is −ε·sign(β)
    β at its minimum    residual ≥ ε
    β = 0, in its box   −ε ≤ residual ≤ ε
    β at its maximum    residual ≤ −ε
    held out            unconstrained

At least one sample is always free, possibly at a breakpoint, to determine the intercept.
`beta` is not updated while a sample is free.

The helpers load both alternatives before they choose one, which compiles to code without branches.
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
    """Only a free sample has one bound at zero and the other finite, as ε > 0 in regression."""
    return state.lower[j] * state.upper[j] == 0


@inline_jit
def get_beta(state: SolverState, j: int) -> float:
    value, beta = state.value[j], state.beta[j]
    return -value if is_free(state, j) else beta


@inline_jit
def get_residual(state: SolverState, j: int) -> float:
    value, epsilon = state.value[j], state.epsilon
    margin = -epsilon if state.lower[j] < 0 else epsilon
    return margin if is_free(state, j) else value


@inline_jit
def is_positive_side(state: SolverState, j: int, is_increasing: bool) -> bool:
    """Return whether βⱼ is positive once it has started to increase, or to decrease."""
    return (state.beta[j] > 0) | ((state.beta[j] == 0) & is_increasing)


@inline_jit
def get_next_breakpoint(state: SolverState, j: int, is_increasing: bool) -> float:
    beta, min_beta, max_beta = state.beta[j], state.min_beta[j], state.max_beta[j]
    above, below = max_beta if beta >= 0 else 0.0, min_beta if beta <= 0 else 0.0
    return above if is_increasing else below


@inline_jit
def get_residual_bounds(state: SolverState, j: int, beta: float) -> tuple[float, float]:
    """Return the interval of residuals for which `beta` is optimal."""
    epsilon = state.epsilon
    lower, upper = -epsilon if beta >= 0 else epsilon, epsilon if beta <= 0 else -epsilon
    return lower if beta < state.max_beta[j] else -inf, upper if beta > state.min_beta[j] else inf


@inline_jit
def set_bounded(state: SolverState, j: int, beta: float) -> None:
    state.beta[j] = beta
    state.lower[j], state.upper[j] = get_residual_bounds(state, j, beta)


@inline_jit
def set_unconstrained(state: SolverState, j: int) -> None:
    state.lower[j], state.upper[j] = -inf, inf


@inline_jit
def set_free(state: SolverState, j: int, is_positive: bool) -> None:
    state.value[j], min_beta, max_beta = -state.beta[j], state.min_beta[j], state.max_beta[j]
    state.lower[j], state.upper[j] = (-max_beta, 0.0) if is_positive else (0.0, -min_beta)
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
    state.beta[j], state.value[j] = -state.value[j], get_residual(state, j)
    state.n_free -= 1


@inline_jit
def move_to_breakpoint(state: SolverState, j: int, is_increasing: bool) -> None:
    """Fix the free sample j at the breakpoint that its β has reached."""
    remove_from_free_set(state, j)
    lower, upper = state.lower[j], state.upper[j]
    set_bounded(state, j, -lower if is_increasing else -upper)


@inline_jit
def shift_intercept(state: SolverState, shift: float) -> None:
    """Subtract `shift` from the intercept and from every residual. No sample may be free."""
    value = state.value
    for i in range(state.n_samples):
        value[i] -= shift
    value[state.n_samples] += shift


@jit
def start_free_set(state: SolverState, j: int, is_positive: bool) -> None:
    """Make j the only free sample, and shift the intercept so that it is on its margin."""
    apply_pivot(state, j, False)
    apply_pivot(state, state.n_samples, False)
    shift_intercept(state, state.value[j] + (state.epsilon if is_positive else -state.epsilon))
    set_free(state, j, is_positive)


@jit
def start_free_set_from_bound(state: SolverState, is_increasing: bool) -> bool:
    """Free the bounded sample that is nearest to its margin and whose β can increase (or decrease).

    Return False if there is none.
    """
    best, min_slack, direction = -1, inf, 1.0 if is_increasing else -1.0
    bounds = state.lower if is_increasing else state.upper
    for j in range(state.n_samples):
        slack = direction * (state.value[j] - bounds[j])
        if slack < min_slack:
            best, min_slack = j, slack
    if best >= 0:
        start_free_set(state, best, is_positive_side(state, best, is_increasing))
    return best >= 0
