"""The compiled entry point: each candidate's fit on all samples, then its folds."""

from collections.abc import Callable
from functools import cache
from math import inf, nan

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.native.active_set import build_tableau, resolve_violations
from rfesvm.native.constraints import (
    get_beta,
    get_residual,
    get_residual_bounds,
    is_free,
    set_unconstrained,
)
from rfesvm.native.intrinsics import (
    FloatPointer,
    IndexPointer,
    compile_entry_point,
    get_pointer,
    inline_jit,
    jit,
    merged_jit,
    offset_pointer,
    tag_with_source_digest,
)
from rfesvm.native.kernel_rows import initialize_candidate, multiply_kernel
from rfesvm.native.path import remove_samples
from rfesvm.native.smo import initialize_gradient, run_smo
from rfesvm.native.state import BATCH_SIZE, SolverState, cast_to_state
from rfesvm.native.tableau import cache_columns
from rfesvm.native.vector_ops import copy_vector

# After a smaller pivot, a fold's values are verified against the kernel.
MIN_TRUSTED_PIVOT = 1e-4
# The allowed difference, beyond rounding error, between updated and recomputed values.
MAX_DRIFT = 1e-6
# With a larger rounding error in Kβ, the problem cannot be solved in double precision.
MAX_ROUNDING_ERROR = 1e-3
MAX_STEPS_PER_SAMPLE = 200
# A free β within this fraction of a bound does not determine the intercept.
BOUND_TOLERANCE = 1e-9

# The methods of `_solve_dual`: follow the path from an optimal tableau; build a tableau from β; run
# SMO and then build one; or run SMO and build one only if that is the faster way to finish.
PATH, REBUILD, SMO_THEN_TABLEAU, SMO_OR_TABLEAU = range(4)


@merged_jit
def _verify_residuals(state: SolverState) -> bool:
    """Return whether a recomputed Kβ gives the residuals that passed the optimality test."""
    n, value, fitted = state.n_samples, state.value, state.fitted
    for j in range(n):
        state.beta[j] = get_beta(state, j)
    max_error = MAX_DRIFT + 10 * multiply_kernel(state)
    is_valid = max_error < 10 * MAX_ROUNDING_ERROR and abs(fitted[n]) <= max_error
    for j in range(n):
        drift = fitted[j] - value[n] - state.targets[j] - get_residual(state, j)
        is_valid &= abs(drift) <= max_error * max(1.0, abs(fitted[j]))
    return is_valid


@jit
def _solve_dual(
    state: SolverState, removed: IndexPointer, count: int, method: int, stops_at_error: bool
) -> bool:
    """Find the optimum without the `count` samples in `removed`. Return False on failure.

    The tableau is rebuilt whenever it drifts or grows too deep. Each rebuild is charged steps.
    """
    n = state.n_samples
    state.remaining_steps = MAX_STEPS_PER_SAMPLE * (n + 10)
    while state.remaining_steps > 0:
        if method == PATH:
            is_feasible = remove_samples(state, removed, count, stops_at_error)
        else:
            initialize_gradient(state, removed, count)
            if method != REBUILD and run_smo(state, method == SMO_OR_TABLEAU):
                return state.tolerance < MAX_ROUNDING_ERROR
            is_feasible = build_tableau(state)
        if is_feasible and resolve_violations(state):
            is_trusted = method == PATH and state.min_pivot > MIN_TRUSTED_PIVOT
            if state.tolerance < MAX_ROUNDING_ERROR and (is_trusted or _verify_residuals(state)):
                return True
            state.remaining_steps -= MAX_STEPS_PER_SAMPLE * n // 4
        method = REBUILD
        state.remaining_steps -= min(n, 100)
    return False


@jit
def _find_intercept_shift(state: SolverState) -> tuple[bool, float]:
    """Return whether the intercept is unique, and else the shift to its interval's midpoint."""
    value, lower, upper = state.value, state.lower, state.upper
    min_shift, max_shift = -inf, inf
    for j in range(state.n_samples):
        if is_free(state, j):
            tolerance = BOUND_TOLERANCE * min(upper[j] - lower[j], 1.0)
            if value[j] - lower[j] > tolerance and upper[j] - value[j] > tolerance:
                return True, 0.0
    for j in range(state.n_samples):
        low, high = lower[j], upper[j]
        if is_free(state, j):
            beta = -low if value[j] - low < high - value[j] else -high
            low, high = get_residual_bounds(state, j, beta)
        min_shift = max(min_shift, low - get_residual(state, j))
        max_shift = min(max_shift, high - get_residual(state, j))
    # If the training set has one class, the interval has one finite end.
    if min_shift == -inf or max_shift == inf:
        return False, max_shift if min_shift == -inf else min_shift
    return False, (min_shift + max_shift) / 2


@inline_jit
def _get_decision(state: SolverState, j: int, shift: float) -> float:
    decision = get_residual(state, j) + state.targets[j] + shift
    # An exact zero must not take its sign from rounding error.
    return decision if abs(decision) > min(10 * state.tolerance, MAX_ROUNDING_ERROR) else 0.0


@inline_jit
def _needs_refit(state: SolverState, j: int, sign_only: bool) -> bool:
    """Return whether holding out j can change its decision, given a unique intercept.

    A sample with β = 0 does not affect the fit. A training error stays an error when held out.
    """
    return get_beta(state, j) != 0 and not (
        sign_only and state.targets[j] * _get_decision(state, j, 0.0) < 0
    )


@merged_jit
def _cache_next_columns(state: SolverState, start: int, stop: int, signs_only: bool) -> int:
    """Cache a batch of the columns that `removed[start:stop]` need. Return the next `start`."""
    count = 0
    while start < stop and count < BATCH_SIZE:
        j, start = state.removed[start], start + 1
        is_cached = state.row_stamps[j] >= state.min_valid_stamp
        is_cached &= state.column_depths[j] == state.base_depth
        for index in range(count):
            is_cached |= state.queue[index] == j
        if not is_cached and _needs_refit(state, j, signs_only):
            state.queue[count], count = j, count + 1
    if count == BATCH_SIZE:
        cache_columns(state, state.queue)
    return start


@merged_jit
def _hold_out_folds(
    state: SolverState,
    fold: int,
    n_folds: int,
    method: int,
    signs_only: bool,
    out: FloatPointer,
    stride: int,
) -> int:
    """From the fit on all samples, write the decision values of the folds from `fold` onward.

    Return the next fold, or -1 on failure. If a fold overwrites the tableau that later folds need,
    it returns early with the β of the fit on all samples restored.
    """
    has_unique_intercept, full_shift = _find_intercept_shift(state)
    copy_vector(state.saved, state.value, 4 * state.length)
    depth, n_free, min_pivot, tolerance = (
        state.depth,
        state.n_free,
        state.min_pivot,
        state.tolerance,
    )
    state.base_depth, starts = depth, state.removed_starts
    cursor, is_leave_one_out = starts[fold], starts[n_folds] == n_folds
    while fold < n_folds and (state.base_depth == depth or method != PATH):
        while method == PATH and cursor < starts[fold + 1]:
            cursor = _cache_next_columns(
                state, cursor, starts[n_folds], signs_only and is_leave_one_out
            )
        removed, count = (
            offset_pointer(state.removed, starts[fold]),
            starts[fold + 1] - starts[fold],
        )
        sign_only = signs_only and count == 1
        needs_refit, shift = not has_unique_intercept, full_shift
        for index in range(count):
            needs_refit |= _needs_refit(state, removed[index], sign_only)
        needs_refit &= count > 0
        if needs_refit:
            if not _solve_dual(state, removed, count, method, sign_only):
                return -1
            has_stopped_early = state.beta[removed[0]] != 0
            shift = 0.0 if has_stopped_early else _find_intercept_shift(state)[1]
        for index in range(state.held_starts[fold], state.held_starts[fold + 1]):
            out[index * stride] = _get_decision(state, state.held[index], shift)
        if needs_refit:
            copy_vector(state.value, state.saved, 4 * state.length)
            state.depth, state.n_free = depth, n_free
            state.min_pivot, state.tolerance = min_pivot, tolerance
        fold += 1
    return fold


@merged_jit
def _solve_output(
    state: SolverState,
    n_folds: int,
    signs_only: bool,
    coef: FloatPointer,
    intercept: FloatPointer,
    out: FloatPointer,
    stride: int,
) -> bool:
    """Fit one output on all samples, then on each fold. Return False on failure."""
    n = state.n_samples
    # The method must not depend on n_folds: a resumed search repeats the fit without its folds.
    method = SMO_THEN_TABLEAU if state.max_path_support >= n else SMO_OR_TABLEAU
    if not (state.scale < inf and _solve_dual(state, state.removed, 0, method, False)):
        return False
    n_support = 0
    for j in range(n):
        coef[j] = get_beta(state, j) / state.scale
        n_support += coef[j] != 0
    intercept[0] = _find_intercept_shift(state)[1] - state.value[n]
    method = PATH if n_support <= state.max_path_support else SMO_OR_TABLEAU
    # Every step on the path reads the whole stack, so redundant pivots justify a rebuild.
    fold, needs_rebuild = 0, method == PATH and state.depth > 1.2 * state.n_free + 12
    while 0 <= fold < n_folds:
        if needs_rebuild and not _solve_dual(state, state.removed, 0, REBUILD, False):
            return False
        fold = _hold_out_folds(state, fold, n_folds, method, signs_only, out, stride)
        needs_rebuild = True
    return fold >= 0


@tag_with_source_digest
def evaluate_candidates(
    state_address: int,
    gram: Floats,
    is_factored: bool,
    n_parent_columns: int,
    is_member: Mask,
    changes: Indices,
    targets: Floats,
    min_beta: Floats,
    max_beta: Floats,
    epsilon: float,
    initial_fractions: Floats,
    n_folds: int,
    signs_only: bool,
    output: Floats,
) -> bool:
    """Solve the `Dual` of each candidate and output, and return whether all were solved.

    A change removes its feature if `is_member` is true for it, and else adds it. Each fit starts
    from the β that are `initial_fractions` of their costs.

    `output` receives three adjacent arrays: the last candidate's β (n_outputs, n_samples) and
    intercepts (n_outputs,), and the decision values (n_changes, n_held, n_outputs) of the first
    `n_folds` folds. The first decision value of a failed fit is NaN.
    """
    state = cast_to_state(state_address)
    state.gram, state.is_factored = get_pointer(gram), is_factored
    state.n_parent_columns, state.epsilon = n_parent_columns, epsilon
    n, n_outputs, n_held = state.n_samples, len(targets), state.held_starts[n_folds]
    results, is_solved = get_pointer(output), True
    for candidate in range(len(changes)):
        change = get_pointer(changes)[candidate]
        initialize_candidate(state, change, change >= 0 and is_member[change])
        for k in range(n_outputs):
            for j in range(n):
                low = get_pointer(min_beta)[k * n + j] * state.scale
                high = get_pointer(max_beta)[k * n + j] * state.scale
                state.min_beta[j], state.max_beta[j] = low, high
                state.targets[j] = get_pointer(targets)[k * n + j]
                state.beta[j] = get_pointer(initial_fractions)[k * n + j] * max(high, -low)
                set_unconstrained(state, j)
            coef = offset_pointer(results, k * n)
            intercept = offset_pointer(results, n_outputs * n + k)
            out = offset_pointer(results, n_outputs * (n + 1 + candidate * n_held) + k)
            if not _solve_output(state, n_folds, signs_only, coef, intercept, out, n_outputs):
                is_solved = False
                if n_held > 0:
                    out[0] = nan
    return is_solved


@cache
def load_solver() -> Callable[..., bool]:
    """Return the machine code of `evaluate_candidates`, which is compiled on first use."""
    matrix = (float, 2, False)
    parent = [matrix, bool, int, (bool, 1, False)]
    candidates = [(int, 1, False), matrix, matrix, matrix, float, matrix]
    return compile_entry_point(
        evaluate_candidates, [int, *parent, *candidates, int, bool, (float, 1, True)]
    )
