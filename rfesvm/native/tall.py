"""The linear kernel with many more samples than columns, in O(n·d) for each iteration.

Nearly every β of such a problem is at a breakpoint, and removing a fold moves hundreds of them to
another, which a dual method does one at a time. So Newton's method first minimizes the primal
objective, with each kink of the loss smoothed over a narrow band of residuals. The exact solver
then finishes on a working set of the samples nearest to a margin, with the other β fixed, until
all samples satisfy the KKT conditions. Newton's method affects the speed, never the result.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import PARENT_ONLY, Parent
from rfesvm.core.dual import Dual, compute_intercept
from rfesvm.core.problem import Problem
from rfesvm.native.engine import MAX_PATH_REMOVALS, Engine
from rfesvm.native.gram import compute_gram
from rfesvm.native.solver import BOUND_TOLERANCE

# Below either limit, the dual methods alone are as fast.
MIN_SAMPLES = 800
MIN_SAMPLES_PER_COLUMN = 8
# The narrowest band holds this many samples for each column, plus a constant number.
BAND_RATIO, BAND_OFFSET = 1.25, 32
# The size of the first working set, as a multiple of that number.
WORKING_SET_RATIO = 1.5
# Far from the optimum, the band's width is this multiple of the last step in the residuals.
WIDTH_PER_STEP = 1.5
MIN_WIDTH = 1e-4
# Newton's method ends with a step below this fraction of the width.
NEWTON_TOLERANCE = 0.15
MAX_ITERATIONS = 50
# A smaller KKT violation or decision value is rounding error.
TOLERANCE = 1e-8


def is_tall(problem: Problem, features: Indices) -> bool:
    """Return whether this module is faster for a subset. Small folds are faster along the path."""
    return (
        len(problem.y) >= MIN_SAMPLES
        and problem.kernel.name == "linear"
        and len(problem.y) >= MIN_SAMPLES_PER_COLUMN * len(problem.columns_of(features))
        and len(problem.folds.removed) >= MAX_PATH_REMOVALS * len(problem.folds)
    )


def fit_tall(problem: Problem, features: Indices, previous: Parent | None) -> Parent | None:
    """Fit a subset on all samples. Return None if the solver failed."""
    design, initial_weights = _build_design(problem, features, previous)
    coef, intercept = np.zeros_like(problem.dual.targets), np.empty(len(initial_weights))
    for output, weights in enumerate(initial_weights):
        dual = problem.dual.select_output(output)
        coef[output], weights = _solve_exactly(problem, design, dual, weights)
        intercept[output] = weights[-1]
    return None if np.isnan(intercept).any() else Parent(features, coef, intercept)


def hold_out_tall(problem: Problem, features: Indices, previous: Parent) -> Floats:
    """Return a subset's (n_held, n_outputs) decision values, with NaN for a fold that failed."""
    design, initial_weights = _build_design(problem, features, previous)
    decisions = np.empty((len(problem.folds.held), len(initial_weights)))
    for output, weights in enumerate(initial_weights):
        dual = problem.dual.select_output(output)
        for removed, held_slice in problem.folds:
            fold_weights = _solve_exactly(problem, design, dual.exclude_samples(removed), weights)[
                1
            ]
            decisions[held_slice, output] = design[problem.folds.held[held_slice]] @ fold_weights
    return np.where(np.abs(decisions) <= TOLERANCE, 0.0, decisions)


def _build_design(
    problem: Problem, features: Indices, previous: Parent | None
) -> tuple[Floats, Floats]:
    """Return the samples with a last column of ones, and each output's weights in `previous`."""
    columns = problem.columns_of(features)
    design = np.ones((len(problem.y), len(columns) + 1))
    design[:, :-1] = problem.matrix(features)
    if previous is None:
        return design, np.zeros((problem.target.n_outputs, len(columns) + 1))
    is_shared = np.isin(columns, problem.columns_of(previous.features))
    return design, np.column_stack(
        [(previous.coef @ design)[:, :-1] * is_shared, previous.intercept]
    )


def _solve_exactly(
    problem: Problem, design: Floats, dual: Dual, weights: Floats
) -> tuple[Floats, Floats]:
    """Return one output's β and weights, starting from `weights`."""
    coef, train = np.zeros(len(design)), dual.find_samples_to_fit()
    if len(train) == 0:
        intercept, _ = compute_intercept(-dual.targets, *dual.bound_residuals(coef, 0.0))
        return coef, np.append(np.zeros(len(weights) - 1), intercept)
    if len(train) < len(design):
        design, dual = design.take(train, axis=0), dual.take_samples(train)
    band_size = min(int(BAND_RATIO * len(weights)) + BAND_OFFSET, len(train) - 1)
    beta, slack = _minimize_smoothed_loss(design, dual, weights, band_size)
    # Restore Σβ = 0 by shrinking the β that are nearest to a margin.
    excess, order = beta.sum(), slack.argsort()
    available = np.maximum(beta[order] * np.sign(excess), 0)
    beta[order] -= np.sign(excess) * (abs(excess) - available.cumsum() + available).clip(
        0, available
    )
    size = int(WORKING_SET_RATIO * band_size) + 1
    while True:
        rows = np.argpartition(slack, min(size, len(train)) - 1)[:size]
        intercept = _optimize_working_set(problem, design, dual, beta, rows)
        weights = np.append((beta @ design)[:-1], intercept)
        residuals = design @ weights - dual.targets
        lower, upper = dual.bound_residuals(beta, BOUND_TOLERANCE)
        slack = np.minimum(residuals - lower, upper - residuals)
        if not np.delete(slack, rows).min(initial=0) < -TOLERANCE:
            break
        size *= 2
    # Without a free sample, the fixed samples also bound the intercept.
    weights[-1] += compute_intercept(residuals, lower, upper)[0]
    coef[train] = beta
    return coef, weights


def _optimize_working_set(
    problem: Problem, design: Floats, dual: Dual, beta: Floats, rows: Indices
) -> float:
    """Optimize `beta[rows]` in place. Return the intercept, or NaN if the solver failed.

    The other samples add a constant to the weights, which shifts the targets, and one to Σβ. A last
    sample at the origin, whose box is a point, carries that constant.
    """
    fixed_beta, block = beta.copy(), np.zeros((len(design.T) - 1, len(rows) + 1))
    fixed_beta[rows], block[:, :-1] = 0.0, design[rows, :-1].T
    sums, samples = fixed_beta @ design, np.append(rows, 0)
    targets, min_beta, max_beta, epsilon = dual.take_samples(samples)
    costs = np.maximum(max_beta, -min_beta)
    min_beta[-1] = max_beta[-1] = sums[-1]
    starts, target = np.arange(len(block) + 1), problem.target.take_rows(samples)
    subproblem = Problem(block, starts, target, costs, problem.kernel)
    solution = Engine(subproblem).evaluate_candidates(
        compute_gram(subproblem, starts[:-1]),
        PARENT_ONLY,
        Dual((targets - sums[:-1] @ block)[None], min_beta[None], max_beta[None], epsilon),
        np.append(beta[rows] / costs[:-1], np.sign(sums[-1]))[None],
        hold_out=False,
    )
    beta[rows] = solution.coef[0, :-1]
    return solution.intercept[0] if solution.is_solved else np.nan


def _minimize_smoothed_loss(
    design: Floats, dual: Dual, weights: Floats, band_size: int
) -> tuple[Floats, Floats]:
    """Return a β near the optimum, and each sample's distance from a margin."""
    residuals, penalty = design @ weights - dual.targets, np.append(np.ones(len(weights) - 1), 0.0)
    width, distance_moved = np.inf, 0.0 if weights.any() else 1.0
    for _ in range(MAX_ITERATIONS):
        distances = np.abs(np.abs(residuals) - dual.epsilon)
        min_width = max(2 * np.partition(distances, band_size)[band_size], MIN_WIDTH)
        if distance_moved < NEWTON_TOLERANCE * width < 2 * NEWTON_TOLERANCE * min_width:
            break
        width = max(min_width, WIDTH_PER_STEP * distance_moved)
        beta, curvatures = _smooth_beta(dual, residuals, width)
        band = np.flatnonzero(curvatures)
        block = design.take(band, axis=0) * np.sqrt(curvatures[band, None])
        hessian, gradient = block.T @ block, penalty * weights - beta @ design
        hessian.flat[:: len(weights) + 1] += penalty + TOLERANCE * hessian[-1, -1]
        direction = dposv(hessian, -gradient)[1]
        rates, penalized = design @ direction, penalty * direction
        # Newton's method on the slope along the direction, safeguarded by bisection.
        low, high, step = 0.0, np.inf, 1.0
        for _ in range(MAX_ITERATIONS):
            beta, curvatures = _smooth_beta(dual, residuals + step * rates, width)
            slope = penalized @ (weights + step * direction) - rates @ beta
            if abs(slope) <= NEWTON_TOLERANCE * abs(gradient @ direction) + TOLERANCE**2:
                break
            low, high = (step, high) if slope < 0 else (low, step)
            step -= slope / (penalized @ direction + curvatures @ rates**2 + TOLERANCE**2)
            step = step if low < step < high else (low + high) / 2
        weights, residuals = weights + step * direction, residuals + step * rates
        distance_moved = step * np.sqrt(rates @ rates / len(rates))
    return beta, distances


def _smooth_beta(dual: Dual, residuals: Floats, width: float) -> tuple[Floats, Floats]:
    """Return the negated first derivative of each sample's smoothed loss, and the second."""
    scaled, offset = residuals / width, 0.5 - dual.epsilon / width
    positive, negative = offset - scaled, offset + scaled
    upper, lower = positive.clip(0, 1), negative.clip(0, 1)
    curvatures = dual.max_beta * (upper == positive) - dual.min_beta * (lower == negative)
    return dual.max_beta * upper + dual.min_beta * lower, curvatures / width
