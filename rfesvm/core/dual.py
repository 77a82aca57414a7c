"""The dual problem that C-SVC and ε-SVR share, and its optimality conditions."""

from typing import NamedTuple, Self

import numpy as np

from rfesvm.core.arrays import Floats, Indices


class Dual(NamedTuple):
    """Minimize ½βᵀKβ − targetsᵀβ + ε‖β‖₁ subject to Σβ = 0 and min_beta ≤ β ≤ max_beta.

    The arrays have shape (n_outputs, n_samples), or (n_samples,) for one output. A sample whose
    box is the point 0 is not trained on. For classes, ε = 0 and every box ends at 0.
    """

    targets: Floats
    min_beta: Floats
    max_beta: Floats
    epsilon: float

    def select_output(self, output: int) -> "Dual":
        """Return the problem of one output."""
        return Dual(
            self.targets[output], self.min_beta[output], self.max_beta[output], self.epsilon
        )

    def take_samples(self, samples: Indices) -> "Dual":
        """Return one output's problem on a copy of `samples`."""
        return Dual(
            self.targets[samples], self.min_beta[samples], self.max_beta[samples], self.epsilon
        )

    def exclude_samples(self, samples: Indices) -> Self:
        """Return one output's problem without training on `samples`."""
        min_beta, max_beta = self.min_beta.copy(), self.max_beta.copy()
        min_beta[samples] = max_beta[samples] = 0.0
        return self._replace(min_beta=min_beta, max_beta=max_beta)

    def find_samples_to_fit(self) -> Indices:
        """Return one output's training samples, or none if β = 0 is optimal.

        With one class, or with every target inside one tube, the intercept alone has no loss.
        """
        train = np.flatnonzero(self.min_beta < self.max_beta)
        return train if len(train) and np.ptp(self.targets[train]) > 2 * self.epsilon else train[:0]

    def bound_residuals(self, beta: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """Return the bounds of f(x) − target for which each β is optimal: equal if it is free.

        A β within the relative `tolerance` of zero or of an end of its box is on it.
        """
        magnitudes = np.abs(beta)
        beta = np.where(magnitudes > tolerance * magnitudes.max(), beta / (1 - tolerance), 0.0)
        lower = np.where(beta >= 0, -self.epsilon, self.epsilon)
        upper = np.where(beta <= 0, self.epsilon, -self.epsilon)
        lower[beta >= self.max_beta], upper[beta <= self.min_beta] = -np.inf, np.inf
        return lower, upper


def compute_intercept(residuals: Floats, lower: Floats, upper: Floats) -> tuple[float, float]:
    """Return LIBSVM's intercept and the KKT violation, given the residuals Kβ − targets.

    Without a free sample, the intercept is the midpoint of its interval, or its one finite end.
    """
    low, high, is_free = (lower - residuals).max(), (upper - residuals).min(), lower == upper
    if is_free.any():
        return float((lower[is_free] - residuals[is_free]).mean()), low - high
    ends = [end for end in (low, high) if abs(end) != np.inf]
    return float(np.mean(ends or 0.0)), low - high
