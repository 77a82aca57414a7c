"""Sequential minimal optimization with second-order pair selection (Fan, Chen & Lin, 2005).

An iteration costs O(n), against O(n·f) for a pivot with f free samples, but convergence is only
linear. SMO therefore brings a distant start close to the optimum, and finishes a fit only if that
is cheaper than building a tableau. It finishes on a working set of the samples near the margin.

It works on the *gradient form* of the solution: `value` is Kβ − y for every sample, `beta` is
current, and `lower` and `upper` bound every residual, so they are equal for an interior β. The
gradient is `value − lower` for an increase of β, and `value − upper` for a decrease.
"""

from math import inf

from rfesvm.native.constraints import (
    get_beta,
    get_next_breakpoint,
    set_bounded,
    set_free,
    set_unconstrained,
    shift_intercept,
)
from rfesvm.native.intrinsics import (
    WIDTH,
    FloatPointer,
    IndexPointer,
    broadcast_scalar,
    embed_indices,
    extract_largest,
    inline_jit,
    jit,
    load_lanes,
    merged_jit,
    multiply_add,
    store_lanes,
    take_maximum,
)
from rfesvm.native.kernel_rows import ROUNDING_ERROR, get_kernel_row, multiply_kernel
from rfesvm.native.state import LINEAR, NO_TABLEAU, SolverState, cast_to_state
from rfesvm.native.vector_ops import TINY, add_scaled

# Residuals are solved to this, or to the rounding error of Kβ if that is larger.
TOLERANCE = 1e-9
# The KKT violation at which the active-set method takes over.
COARSE_TOLERANCE = 0.05
# With fewer free samples, the active-set method finishes faster than SMO.
MIN_FREE_TO_FINISH = 128
# The factor by which the violation falls before a new working set is selected.
CYCLE_REDUCTION = 1e-3
# The curvature assumed for two identical samples.
MIN_PAIR_CURVATURE = 1e-12
# A smaller |Σβ| / Σ|β| is rounding error.
MAX_IMBALANCE = 1e-12


@inline_jit
def _set_beta(state: SolverState, j: int, beta: float) -> bool:
    """Assign βⱼ, clipped to its box, in gradient form. Return whether it is interior."""
    min_beta, max_beta = state.min_beta[j], state.max_beta[j]
    beta = beta if beta > min_beta * (1 - ROUNDING_ERROR) else min_beta
    set_bounded(state, j, beta if beta < max_beta * (1 - ROUNDING_ERROR) else max_beta)
    return state.lower[j] == state.upper[j]


@merged_jit
def initialize_gradient(state: SolverState, removed: IndexPointer, count: int) -> None:
    """Make β feasible without the `removed` samples, and convert the solution to gradient form."""
    n, beta = state.n_samples, state.beta
    for j in range(n):
        beta[j] = get_beta(state, j)
    for index in range(count):
        beta[removed[index]] = 0.0
    excess, magnitude, max_cost = 0.0, 0.0, 0.0
    for j in range(n):
        excess, magnitude = excess + beta[j], magnitude + abs(beta[j])
        max_cost = max(max_cost, state.max_beta[j] - state.min_beta[j])
    for j in range(n):
        # Restore Σβ = 0. Rounding error must not accumulate, nor move a sample off its bound.
        is_interior = _set_beta(state, j, beta[j])
        if is_interior or (beta[j] * excess > 0 and abs(excess) > MAX_IMBALANCE * magnitude):
            target = beta[j] - excess
            _set_beta(state, j, target)
            excess = beta[j] - target
    for index in range(count):
        set_unconstrained(state, removed[index])
    state.tolerance = max(TOLERANCE * min(max_cost, 1.0), multiply_kernel(state))
    add_scaled(state.value, state.fitted, -1.0, state.targets, state.length)
    state.value[n], state.n_free = 0.0, 0


@merged_jit
def _update_gradient(
    state: SolverState, step: float, row_i: FloatPointer, row_j: FloatPointer
) -> tuple[float, int]:
    """Add step·(row_i − row_j). Find the smallest gradient among the β that can increase."""
    value, lower, mask = state.value, state.lower, state.index_mask
    best = broadcast_scalar(-inf)
    for k in range(0, state.length, WIDTH):
        difference = load_lanes(row_i, k) - load_lanes(row_j, k)
        gradient = multiply_add(step, difference, load_lanes(value, k))
        store_lanes(value, k, gradient)
        best = take_maximum(best, embed_indices(load_lanes(lower, k) - gradient + TINY, k, mask))
    return extract_largest(best, mask)


@merged_jit
def _select_partner(
    state: SolverState, i: int, row: FloatPointer, min_gradient: float
) -> tuple[float, int]:
    """Return the largest KKT violation, and the best sample to decrease while βᵢ increases."""
    value, upper, diagonal, mask = state.value, state.upper, state.diagonal, state.index_mask
    diagonal_i = diagonal[i]
    max_gap, max_gain = broadcast_scalar(0.0), broadcast_scalar(0.0)
    for k in range(0, state.length, WIDTH):
        gap = take_maximum(0.0, load_lanes(value, k) - load_lanes(upper, k) - min_gradient)
        curvature = multiply_add(load_lanes(row, k), -2.0, load_lanes(diagonal, k) + diagonal_i)
        gain = gap * gap / take_maximum(MIN_PAIR_CURVATURE, curvature)
        max_gap = take_maximum(max_gap, gap)
        max_gain = take_maximum(max_gain, embed_indices(gain, k, mask))
    return extract_largest(max_gap, mask)[0], extract_largest(max_gain, mask)[1]


@jit
def _optimize_pairs(
    state: SolverState, tolerance: float, max_iterations: int
) -> tuple[float, float, int]:
    """Iterate until the KKT violation is at most `tolerance`, or for `max_iterations`.

    Return the violation, which is inf if no step is possible, the smallest gradient among the β
    that can increase, and the iteration count.
    """
    value, beta = state.value, state.beta
    step, row_i, row_j, iteration = 0.0, state.zeros, state.zeros, 0
    while True:
        negated_gradient, i = _update_gradient(state, step, row_i, row_j)
        if negated_gradient == -inf:
            return inf, inf, iteration
        row_i, min_gradient = get_kernel_row(state, i), value[i] - state.lower[i]
        violation, j = _select_partner(state, i, row_i, min_gradient)
        if violation <= tolerance or iteration >= max_iterations:
            return violation, min_gradient, iteration
        gap = value[j] - state.upper[j] - min_gradient
        if not gap > 0:
            return inf, inf, iteration  # Every gain underflowed or overflowed.
        row_j = get_kernel_row(state, j)
        curvature = max(row_i[i] + row_j[j] - 2 * row_i[j], MIN_PAIR_CURVATURE)
        step = min(gap / curvature, get_next_breakpoint(state, i, True) - beta[i])
        step = min(step, beta[j] - get_next_breakpoint(state, j, False))
        _set_beta(state, i, beta[i] + step)
        _set_beta(state, j, beta[j] - step)
        iteration += 1


@merged_jit
def _select_working_set(state: SolverState, low: float, high: float) -> tuple[int, int]:
    """Queue the samples that could move if the gradient at the optimum were in (low, high).

    Return their number, and how many of them are interior.
    """
    size, n_interior = 0, 0
    for j in range(state.n_samples):
        if state.value[j] - state.lower[j] < high or state.value[j] - state.upper[j] > low:
            state.queue[size], size = j, size + 1
            n_interior += state.lower[j] == state.upper[j]
    return size, n_interior


@merged_jit
def _optimize_working_set(state: SolverState, size: int, tolerance: float, limit: int) -> int:
    """Run `_optimize_pairs` on a compact copy of the queued samples. Return the iteration count."""
    subproblem, samples = cast_to_state(state.subproblem_address), state.queue
    length = WIDTH * (size // WIDTH + 1)
    # No tableau exists during SMO, so its column cache can hold the kernel submatrix.
    subproblem.length, subproblem.kernel_rows = length, state.tableau_columns
    subproblem.epsilon = state.epsilon
    for k in range(size):
        j = samples[k]
        subproblem.min_beta[k], subproblem.max_beta[k] = state.min_beta[j], state.max_beta[j]
        subproblem.value[k], subproblem.diagonal[k] = state.value[j], state.diagonal[j]
        _set_beta(subproblem, k, state.beta[j])
        row, subproblem.row_offsets[k] = get_kernel_row(state, j), k * length
        for i in range(size):
            subproblem.kernel_rows[k * length + i] = row[samples[i]]
        for i in range(size, length):
            subproblem.kernel_rows[k * length + i] = 0.0
    for k in range(size, length):
        set_unconstrained(subproblem, k)
    n_iterations = _optimize_pairs(subproblem, tolerance, limit)[2]
    for k in range(size):
        j = samples[k]
        if subproblem.beta[k] != state.beta[j]:
            change = subproblem.beta[k] - state.beta[j]
            add_scaled(state.value, state.value, change, get_kernel_row(state, j), state.length)
            _set_beta(state, j, subproblem.beta[k])
    return n_iterations


@merged_jit
def run_smo(state: SolverState, may_finish: bool) -> bool:
    """Iterate until a tableau is the cheaper way to continue. Return whether β is optimal.

    An optimal solution is converted from gradient form, but has no tableau.
    """
    n, work, tolerance, limit = state.n_samples, 0, COARSE_TOLERANCE, state.n_samples
    # At the optimum, the number of free samples is at most the kernel's rank plus one.
    max_free = state.n_parent_columns + 1 if state.kernel_type == LINEAR else n
    while True:
        violation, min_gradient, n_iterations = _optimize_pairs(state, tolerance, limit)
        if not (may_finish and violation < inf):
            return False
        low, high = min_gradient - violation, min_gradient + 2 * violation
        size, n_interior = _select_working_set(state, low - TOLERANCE, high + TOLERANCE)
        n_free = min(n_interior, max_free)
        if n_free < MIN_FREE_TO_FINISH:
            return False
        if violation <= state.tolerance:
            break
        # Work is iterations times samples. A tableau of f free samples is worth n·f² / 8.
        work += n_iterations * n if tolerance < COARSE_TOLERANCE else 0
        remaining_work = n * n_free * n_free // 8 - work
        if remaining_work < n:
            return False
        tolerance = max(state.tolerance / 2, min(violation, 1.0) * CYCLE_REDUCTION)
        limit = remaining_work // n
        if 0 < 3 * size < 2 * n and size * (size + WIDTH) <= state.cache_capacity * state.length:
            n_iterations = _optimize_working_set(state, size, tolerance, remaining_work // size)
            work, limit = work + (n_iterations + n // 8) * size, 0
    state.depth = NO_TABLEAU
    shift_intercept(state, min_gradient + violation / 2)
    for j in range(n):
        if state.lower[j] == state.upper[j]:
            set_free(state, j, state.beta[j] > 0)
    return True
