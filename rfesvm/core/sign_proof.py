"""Prove the sign of a leave-one-out decision value from the fit on all samples, without a refit.

Write β for α times the sign, and f for the SVM fitted without sample i. For any β whose other
entries are within their bounds and whose entries sum to zero, weak duality gives

    βᵢ · f(xᵢ)  ≤  P − D(β),      D(β) = Σ_{j≠i} yⱼβⱼ − ½ βᵀKβ,

where P is the primal objective of any classifier, without the loss of sample i. So if P < D(β),
f(xᵢ) has the sign of −βᵢ. Both trial points lie on the line along which βᵢ changes while the free
support vectors stay on their margins. A poor trial point yields no proof, never a wrong sign.
"""

from collections.abc import Callable

import numpy as np

from rfesvm.core.arrays import Floats, Indices, Mask

# D must exceed P by this fraction of the objective, which is far above the rounding error.
MIN_RELATIVE_GAP = 1e-8
RIDGE = 1e-9
BLOCK_ROW_COUNT = 256


def prove_held_out_signs(
    get_block: Callable[[Indices, Indices], Floats],
    multiply_kernel: Callable[[Floats], Floats],
    signs: Floats,
    costs: Floats,
    coef: Floats,
    intercept: float,
    is_free: Mask,
) -> Floats:
    """Return each support vector's leave-one-out sign where it can be proven, and else 0.

    For a positive semi-definite kernel matrix K, `get_block(rows, columns)` returns a submatrix
    and `multiply_kernel(B)` returns B @ K. Samples whose sign is 0 are not part of the fit.
    """
    proven_signs, free = np.zeros(len(signs)), np.flatnonzero(is_free)
    if len(free) == 0:
        return proven_signs
    bordered = np.pad(get_block(free, free), (0, 1), constant_values=1)
    bordered[np.diag_indices(len(free))] += RIDGE * (1 + bordered.diagonal().max())
    bordered[-1, -1] = 0
    inverse = np.asarray(np.linalg.inv(bordered), dtype=float)
    support, fitted = np.flatnonzero(coef), multiply_kernel(coef[None])[0] + intercept
    # A degenerate trial point gives NaN, which proves nothing.
    with np.errstate(all="ignore"):
        for start in range(0, len(support), BLOCK_ROW_COUNT):
            rows = support[start : start + BLOCK_ROW_COUNT]
            diagonal = np.arange(len(rows)), rows
            rates = _compute_rates(get_block(rows, free), inverse, rows[:, None] == free)
            directions, intercept_rates = np.zeros((len(rows), len(signs))), rates[:, -1]
            directions[:, free], directions[diagonal] = rates[:, :-1], 1
            product_rates = multiply_kernel(directions)

            # P, at the classifier where βᵢ reaches zero.
            steps = coef[rows, None]
            products = fitted - intercept - steps * product_rates
            values = products + intercept - steps * intercept_rates[:, None]
            losses = costs * np.maximum(np.abs(signs) - signs * values, 0)
            losses[diagonal] = 0
            primal = ((coef - steps * directions) * products).sum(axis=1) / 2 + losses.sum(axis=1)

            # D, at the point where f(xᵢ) reaches zero.
            steps = (fitted[rows] / (product_rates[diagonal] + intercept_rates))[:, None]
            beta = _restore_feasibility(coef - steps * directions, rows, signs * costs, is_free)
            quadratic = (multiply_kernel(beta) * beta).sum(axis=1) / 2
            dual = beta @ signs - beta[diagonal] * signs[rows] - quadratic
            is_proven = dual > primal + MIN_RELATIVE_GAP * np.abs(primal)
            proven_signs[rows] = np.where(is_proven, -np.sign(beta[diagonal]), 0)
    return proven_signs


def _compute_rates(block: Floats, inverse: Floats, is_same_sample: Mask) -> Floats:
    """Return the derivatives of the free β and of the intercept with respect to each row's β."""
    rates = -np.pad(block, ((0, 0), (0, 1)), constant_values=1) @ inverse
    row_indices, free_indices = np.nonzero(is_same_sample)
    rates[row_indices] = inverse[free_indices] / inverse.diagonal()[free_indices, None]
    return rates


def _restore_feasibility(beta: Floats, rows: Indices, limits: Floats, is_free: Mask) -> Floats:
    """Clip every entry but beta[k, rows[k]] and restore Σβ = 0. An infeasible row becomes NaN."""
    diagonal = np.arange(len(rows)), rows
    lower, upper = np.minimum(limits, 0), np.maximum(limits, 0)
    clipped = beta.clip(lower, upper)
    clipped[diagonal] = beta[diagonal]
    excess = clipped.sum(axis=1, keepdims=True)
    slack = (np.where(excess > 0, lower, upper) - clipped) * is_free
    slack[diagonal] = 0
    fraction = -excess / slack.sum(axis=1, keepdims=True)
    return clipped + np.where(fraction <= 1, fraction, np.nan) * slack
