"""The uncertainty of predictions: class probabilities, or prediction intervals."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import entr, log_softmax, softmax

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget, Target, list_class_pairs

# The likelihood-ratio χ² below which the slope vanishes. It exceeds the one degree of freedom
# because the size and C were chosen on the same held-out decision values.
THRESHOLD_CHI_SQUARE = 3.0
# Per standard deviation. It keeps the probabilities in the order of the decision values.
_MIN_SLOPE = 1e-6
PREDICTION_INTERVAL_LEVEL = 0.9


@dataclass(frozen=True, eq=False)
class Calibration:
    """probabilities = softmax(slope × margins + intercepts), which is a sigmoid for two classes.

    A class's margin is its smallest one-vs-one decision value, signed towards that class.
    """

    slope: float
    intercepts: Floats  # (classes,)

    @classmethod
    def fit(
        cls,
        decisions: Floats,
        codes: Indices,
        n_classes: int,
        groups: Any = None,
        is_balanced: bool = False,
    ) -> Self:
        """Fit on held-out (samples, pairs) decision values, for the prevalence in `codes`.

        The slope shrinks as the evidence for it weakens, so uninformative decision values give the
        prevalence. Samples of one group count as dependent. `is_balanced` says that the SVM gave
        each class the same total weight; if the classes are also equally frequent, the intercepts
        are 0, so that the most probable class is the predicted one.
        """
        margins = _compute_margins(np.asarray(decisions, dtype=float), n_classes)
        targets = _smooth_targets(np.asarray(codes), n_classes)
        is_symmetric = is_balanced and np.ptp(np.bincount(codes, minlength=n_classes)) == 0
        centers = np.zeros(n_classes) if is_symmetric else margins.mean(axis=0)
        deviation = float(np.sqrt(np.square(margins - centers).mean())) or 1.0
        margins = (margins - centers) / deviation

        def fit_parameters(
            min_slope: float, max_slope: float | None
        ) -> tuple[float, Floats, float]:
            bounds = [
                (min_slope, max_slope),
                *[(0, 0) if is_symmetric else (None, None)] * n_classes,
            ]
            return _minimize_log_loss(margins, targets, bounds)

        slope, intercepts, loss = fit_parameters(0.0, None)
        chi_square = 2 * len(margins) * (entr(targets.mean(axis=0)).sum() - loss)
        if groups is not None:
            residuals = targets - softmax(slope * margins + intercepts, axis=1)
            chi_square /= estimate_design_effect((residuals * margins).sum(axis=1), groups)
        shrinkage = (THRESHOLD_CHI_SQUARE / max(chi_square, THRESHOLD_CHI_SQUARE)) ** 2
        slope = max(slope * (1 - shrinkage), _MIN_SLOPE)
        _, intercepts, _ = fit_parameters(slope, slope)
        return cls(float(slope / deviation), intercepts - slope / deviation * centers)

    def predict_proba(self, decisions: Floats) -> Floats:
        """Return (samples, classes) probabilities for (samples, pairs) decision values."""
        margins = _compute_margins(decisions, len(self.intercepts))
        return softmax(self.slope * margins + self.intercepts, axis=1)


@dataclass(frozen=True, eq=False)
class ResidualQuantiles:
    """The limits of a prediction interval relative to the prediction, in the label's unit."""

    low: float
    high: float

    @classmethod
    def fit(cls, residuals: Floats) -> Self:
        """Fit on held-out residuals. The limits are not symmetric, since a label may be skewed."""
        tail = (1 - PREDICTION_INTERVAL_LEVEL) / 2
        # A new residual falls below the k-th of n with probability k / (n + 1).
        return cls(*np.quantile(residuals, [tail, 1 - tail], method="weibull").tolist())

    def predict_interval(self, predictions: Floats) -> Floats:
        """Return the (samples, 2) lower and upper limits."""
        return predictions[:, None] + [self.low, self.high]


def fit_calibration(
    target: Target, decisions: Floats, groups: Any = None, is_balanced: bool = False
) -> Calibration | ResidualQuantiles:
    """Fit the calibration of `target`'s task on its samples' held-out `decisions`."""
    if isinstance(target, ClassTarget):
        return Calibration.fit(decisions, target.y, len(target.classes), groups, is_balanced)
    predictions = target.decode_labels(target.decode_decisions(decisions))
    return ResidualQuantiles.fit(target.decode_labels(target.y) - predictions)


def _compute_margins(decisions: Floats, n_classes: int) -> Floats:
    margins = np.full((len(decisions), n_classes), np.inf)
    for values, (first, second) in zip(decisions.T, list_class_pairs(n_classes), strict=True):
        np.minimum(margins[:, first], -values, out=margins[:, first])
        np.minimum(margins[:, second], values, out=margins[:, second])
    return margins


def _smooth_targets(codes: Indices, n_classes: int) -> Floats:
    """Return one-hot targets mixed with the prevalence, so that separable classes give no 0 or 1.

    The mixture has the weight of two samples, as Platt's targets do, and keeps the prevalence.
    """
    one_hot = np.eye(n_classes)[codes]
    weight = 2 / (len(codes) + 2)
    return (1 - weight) * one_hot + weight * one_hot.mean(axis=0)


def _minimize_log_loss(
    margins: Floats, targets: Floats, bounds: list[tuple[Any, Any]]
) -> tuple[float, Floats, float]:
    """Return the slope, the intercepts and the mean log loss. `bounds` starts with the slope's."""

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax(parameters[0] * margins + parameters[1:], axis=1)
        residuals = (np.exp(log_probabilities) - targets) / len(targets)
        gradient = np.append((residuals * margins).sum(), residuals.sum(axis=0))
        return -(targets * log_probabilities).sum() / len(targets), gradient

    prevalence = np.maximum(targets.mean(axis=0), np.finfo(float).eps)
    result = minimize(
        compute_loss_and_gradient,
        np.append(bounds[0][0], np.log(prevalence)),
        method="L-BFGS-B",
        jac=True,
        bounds=bounds,
        options={"ftol": 1e-13, "gtol": 1e-8},
    )
    return float(result.x[0]), result.x[1:], float(result.fun)


def estimate_design_effect(scores: Floats, groups: Any) -> float:
    """Return the factor, at least 1, by which dependence within groups inflates the variance."""
    group_sums = np.bincount(pd.factorize(np.asarray(groups))[0], weights=scores)
    independent = np.square(scores).sum()
    return max(1.0, np.square(group_sums).sum() / independent) if independent else 1.0
