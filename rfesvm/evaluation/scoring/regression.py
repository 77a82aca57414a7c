"""The statistics of a predicted continuous outcome."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ContinuousTarget
from rfesvm.evaluation.scoring.intervals import (
    Estimates,
    compute_jackknife_variance,
    compute_t_quantile,
)
from rfesvm.evaluation.scoring.predictions import Association, Predictions
from rfesvm.evaluation.task import REGRESSION

MIN_UNITS = 3
# The final model has more samples than an outer fold. Its squared error can fall in proportion,
# and on a wide table by this many half-widths more (experiments/studies/regression_coverage.py).
LEARNING_CURVE_MARGIN = 2.0
# A variance below this fraction of the label's is a rounding error.
MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class ContinuousPredictions(Predictions[ContinuousTarget]):
    """The primary metric is R². `target.y` and `predicted` are in the label's unit."""

    task = REGRESSION
    limits = dict.fromkeys(task.error_metrics, (0.0, np.inf)) | {
        "r2": (-np.inf, 1.0),
        "pearson_r": (-1.0, 1.0),
    }

    @property
    def chance(self) -> float:
        return 0.0

    def score_predictions(self) -> tuple[Indices, Floats]:
        variance = self.target.y[self.first_entries].var() or 1.0
        return np.zeros_like(self.rows), 1 - (self.predicted - self.target.y) ** 2 / variance

    def score_null_model(self, training_means: Floats) -> dict[str, float]:
        estimates = replace(self, predicted=training_means).estimate_sample_metrics()
        return {name: estimates[name][0] for name in ("r2", *self.task.error_metrics)}

    def estimate_sample_metrics(self) -> Estimates:
        """Return Student's intervals from a jackknife over the units, on logarithmic scales."""
        units = pd.factorize(self.samples.units)[0]
        if (n_units := units.max() + 1) < MIN_UNITS:
            return {}
        center = self.target.y.mean()
        scale = float((self.target.y if np.ptp(self.target.y) else self.predicted - center).std())
        y, predicted = (np.array([self.target.y, self.predicted]) - center) / (scale := scale or 1)
        errors = predicted - y
        terms = np.ones(len(y)), y, predicted, y**2, predicted**2, y * predicted, abs(errors)
        sums = np.array([np.bincount(units, self.average(term)) for term in (*terms, errors**2)]).T
        values, is_defined = _compute_log_errors(sums.sum(axis=0))
        replicates = _compute_log_errors(sums.sum(axis=0) - sums)[0]
        # The fitted mean is off by a standard error, which shifts the scores by about 1 / n_units.
        variances = self.inflation * (compute_jackknife_variance(replicates) + n_units**-2.0)
        half_widths = compute_t_quantile(n_units) * np.sqrt(variances)
        best = values - half_widths
        if self.training_fraction is not None:
            # Each fold's own intercept makes weak predictions correlate negatively with the label.
            best[-1] -= max(values[-1], 0)
            margin = LEARNING_CURVE_MARGIN * min(self.features_per_sample, 1)
            best += np.log(self.training_fraction) / 2 - margin * half_widths
        r2, absolute, squared, correlation = np.transpose([values, best, values + half_widths])
        results = -np.expm1(2 * r2), *scale * np.exp([absolute, squared]), -np.tanh(correlation)
        return {
            name: (float(value), (float(min(limits)), float(max(limits))))
            for name, (value, *limits), defined in zip(
                self.task.metric_labels, results, is_defined, strict=True
            )
            if defined
        }

    def estimate_within_strata(self, strata: Indices) -> Estimates:
        values = pd.DataFrame({"y": self.target.y, "predicted": self.predicted})
        y, predicted = (values - values.groupby(strata[self.rows]).transform("mean")).to_numpy().T
        if y.var() <= MIN_VARIANCE * self.target.y.var():
            return {}
        centered = replace(self, target=replace(self.target, y=y), predicted=predicted)
        estimates = centered.estimate_sample_metrics()
        return {"r2": estimates["r2"]} if "r2" in estimates else {}

    def test_sites(self, sites: Indices) -> Association:
        test, p_value, fitted = self.test_confounds(pd.get_dummies(sites).to_numpy(dtype=float))
        return Association(test, p_value, float(fitted.var()))

    def test_confounds(self, terms: Floats) -> Association:
        y = self.target.y[self.first_entries]
        y, terms = (y - y.mean()) / (y.std() or 1), terms - terms.mean(axis=0)
        slopes, _, rank, _ = np.linalg.lstsq(terms, y)
        fitted, n_residuals = terms @ slopes, len(np.unique(self.units)) - rank - 1
        statistic = fitted.var() / max(1 - fitted.var(), MIN_VARIANCE) * n_residuals / max(rank, 1)
        p_value = float(fdtrc(rank, n_residuals, statistic)) if min(rank, n_residuals) > 0 else 1.0
        return Association("F test", p_value, fitted)

    def describe_intervals(self) -> list[str]:
        unit = "groups" if len(np.unique(self.units)) < len(self.first_entries) else "samples"
        clauses = [
            f"Student's intervals from a jackknife over the {unit}, for the logarithms of 1 − R², "
            "MAE and RMSE and for Fisher's z"
        ]
        if self.training_fraction is not None:
            clauses.append(
                f"the variances were multiplied by {self.inflation} for the overlap of the "
                "training sets"
            )
        return clauses


def _compute_log_errors(sums: Floats) -> tuple[Floats, list[bool]]:
    """Return the metrics as logarithms of errors, and whether each is defined.

    The last axis of `sums` holds the count, and the sums of y, the prediction p, y², p², yp, the
    absolute error and the squared error.
    """
    y, predicted, y_square, predicted_square, product, absolute, squared = sums.T[1:] / sums.T[0]
    variances = np.array([y_square - y**2, predicted_square - predicted**2])
    varies = np.min(variances.reshape(2, -1), axis=1) > MIN_VARIANCE
    variances = np.maximum(variances, MIN_VARIANCE)
    absolute, squared = np.maximum([absolute, squared], MIN_VARIANCE**2)
    correlation = (product - y * predicted) / np.sqrt(variances.prod(axis=0))
    fisher_z = np.arctanh(np.clip(correlation, MIN_VARIANCE - 1, 1 - MIN_VARIANCE))
    errors = [np.log(squared / variances[0]) / 2, np.log(absolute), np.log(squared) / 2, -fisher_z]
    return np.transpose(errors), [varies[0], True, True, varies.all()]
