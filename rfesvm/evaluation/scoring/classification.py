"""The statistics of predicted classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2, chi2_contingency
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_curve

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.target import ClassTarget, list_class_pairs
from rfesvm.evaluation.results import RocCurve
from rfesvm.evaluation.scoring import intervals
from rfesvm.evaluation.scoring.intervals import Estimates, Interval, estimate_mean_recall
from rfesvm.evaluation.scoring.predictions import Association, Predictions
from rfesvm.evaluation.scoring.probabilities import score_probabilities
from rfesvm.evaluation.task import CLASSIFICATION
from rfesvm.metrics.builtin import compute_auc

FPR_GRID = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class ClassPredictions(Predictions[ClassTarget]):
    """The primary metric is the balanced accuracy."""

    task = CLASSIFICATION
    limits = dict.fromkeys(task.metric_labels, (0.0, 1.0)) | {"matthews_corrcoef": (-1.0, 1.0)}

    @property
    def chance(self) -> float:
        return 1 / self.target.n_classes

    def score_predictions(self) -> tuple[Indices, Floats]:
        return self.target.y, (self.predicted == self.target.y).astype(float)

    def score_null_model(self, training_means: Floats) -> dict[str, float]:
        # Each fold's own majority class would score below chance when the classes are nearly even.
        counts = np.bincount(self.samples.codes)
        return {"balanced_accuracy": self.chance, "accuracy": float(counts.max() / counts.sum())}

    def estimate_sample_metrics(self) -> Estimates:
        _, units, codes, correct = self.samples
        all_codes, inflation = range(self.target.n_classes), self.inflation
        is_class = codes[:, None] == all_codes
        fractions = np.column_stack([self.average(self.predicted == code) for code in all_codes])
        has_several_classes = np.ptp(codes) > 0
        estimates: Estimates = {}

        def add_proportion(name: str, successes: Any, weights: Any, factor: float) -> None:
            """`weights` is how much each sample counts in the denominator."""
            if (is_counted := weights > 0).any():
                estimates[name] = estimate_mean_recall(
                    successes[is_counted].astype(float),
                    np.zeros(is_counted.sum(), dtype=np.intp),
                    units[is_counted],
                    # Fractional weights from repeats must not raise the effective sample size.
                    factor * weights.sum() / np.square(weights, dtype=float).sum(),
                    weights[is_counted] / weights.sum(),
                )

        add_proportion("accuracy", correct, np.ones(len(codes)), inflation)
        if (positive := self.target.positive) is not None:
            for code, recall, predictive_value in (
                (positive, "sensitivity", "positive_predictive_value"),
                (1 - positive, "specificity", "negative_predictive_value"),
            ):
                add_proportion(recall, correct, is_class[:, code], inflation)
                # With one class present, a predictive value reflects only the sampling.
                if has_several_classes:
                    factor = min(inflation, intervals.PREDICTIVE_VALUE_INFLATION)
                    add_proportion(predictive_value, is_class[:, code], fractions[:, code], factor)
        if has_several_classes:
            factor = inflation * intervals.compute_design_effect(correct, codes, units)
            estimates["balanced_accuracy"] = estimate_mean_recall(correct, codes, units, inflation)
            estimates["matthews_corrcoef"] = intervals.estimate_mcc(is_class.T @ fractions, factor)
            estimates["roc_auc"] = self._estimate_auc(factor)
        if (fraction := self.training_fraction) is not None:
            for name, (value, (low, high)) in estimates.items():
                if name == "matthews_corrcoef":
                    high = 2 * intervals.extrapolate_upper_limit((high + 1) / 2, 0.5, fraction) - 1
                else:
                    chance = 0.5 if name == "roc_auc" else self.chance
                    high = intervals.extrapolate_upper_limit(high, chance, fraction)
                estimates[name] = value, (low, max(high, value))
        return estimates

    def estimate_within_strata(self, strata: Indices) -> Estimates:
        (_, units, codes, correct), weights = self.samples, self._weight_strata(strata)[0]
        if not (used := weights > 0).any():
            return {}
        arrays = correct[used], codes[used], units[used]
        return {"balanced_accuracy": estimate_mean_recall(*arrays, self.inflation, weights[used])}

    def compute_strata_chance(self, strata: Indices) -> float:
        return self._weight_strata(strata)[1]

    def test_sites(self, sites: Indices) -> Association:
        counts = pd.crosstab(sites, self.samples.codes).to_numpy()
        # The samples of one unit with the same site and class count once.
        cells = np.unique([self.samples.units, sites, self.samples.codes], axis=1)
        p_value = float(chi2_contingency(pd.crosstab(*cells[1:])).pvalue)
        # Each site predicts its most overrepresented class.
        score = float((counts / counts.sum(axis=0)).max(axis=1).sum() / counts.shape[1])
        return Association("chi-squared test", p_value, score)

    def test_confounds(self, terms: Floats) -> Association:
        codes = self.samples.codes
        regression = LogisticRegression(max_iter=1000).fit(terms, codes)
        probabilities = regression.predict_proba(terms)
        prevalence = np.broadcast_to(probabilities.mean(axis=0), probabilities.shape)
        gain = log_loss(codes, prevalence) - log_loss(codes, probabilities)
        n_parameters = max(int(np.linalg.matrix_rank(terms)), 1) * (probabilities.shape[1] - 1)
        p_value = float(chi2.sf(2 * len(np.unique(self.units)) * gain, n_parameters))
        # Beyond two classes, the score is the first principal component of the log odds.
        direction = np.linalg.svd(terms @ regression.coef_.T, full_matrices=False)[2][0]
        return Association("likelihood-ratio test", p_value, terms @ (direction @ regression.coef_))

    def describe_intervals(self) -> list[str]:
        clauses = [
            "Wilson intervals for proportions, combined in quadrature over the classes for "
            "balanced accuracy and MCC, and score intervals with Hanley and McNeil's variance for "
            "the AUC"
        ]
        if len(np.unique(self.units)) < len(self.first_entries):
            clauses.append("the sample sizes were divided by the design effect of the groups")
        if self.training_fraction is not None:
            clauses.append(
                f"the variances were multiplied by {self.inflation} "
                f"({intervals.PREDICTIVE_VALUE_INFLATION} for predictive values) for the overlap "
                "of the training sets"
            )
        return clauses

    def count_classes(self) -> dict[str, Any]:
        counts = np.bincount(self.samples.codes, minlength=self.target.n_classes).tolist()
        return {"class_counts": dict(zip(map(str, self.target.classes), counts, strict=True))}

    def compute_curves(self, probability_method: str) -> dict[str, Any]:
        target, (_, units, codes, correct), scores = self.target, self.samples, None
        if self.probabilities is not None and np.ptp(codes):
            design_effect = intervals.compute_design_effect(correct, codes, units)
            scores = score_probabilities(
                self.probabilities, target, len(codes), design_effect, probability_method
            )
        positive = target.positive
        return {
            "positive_class": None if positive is None else str(target.classes[positive]),
            "confusion_matrix": target.compute_confusion_matrices(self.predicted).tolist(),
            "roc_curves": self._compute_roc_curves(),
            "probabilities": scores,
        }

    def _weight_strata(self, strata: Indices) -> tuple[Floats, float]:
        """Weight the classes equally inside each stratum, and the strata by their precision.

        Return the samples' weights, and the score of a prediction that is constant in a stratum.
        """
        strata, codes = pd.factorize(strata[self.samples.rows])[0], self.samples.codes
        counts = np.zeros((strata.max() + 1, self.target.n_classes))
        np.add.at(counts, (strata, codes), 1)
        n_present = np.count_nonzero(counts, axis=1)
        inverse_counts = np.divide(1, counts, out=np.zeros_like(counts), where=counts > 0)
        stratum_weights = np.where(n_present > 1, n_present**2 / inverse_counts.sum(axis=1), 0)
        class_weights = stratum_weights / (stratum_weights.sum() or 1) / n_present
        return class_weights[strata] * inverse_counts[strata, codes], float(class_weights.sum())

    def _estimate_auc(self, variance_factor: float) -> tuple[float, Interval]:
        counts = np.bincount(self.samples.codes)
        # Pairs without a common class are independent, so the mean over the pairs of k classes has
        # at most 2 / k times the variance of one pair.
        sizes = counts / variance_factor * np.count_nonzero(counts) / 2
        estimates = []
        for first, second, scores, is_second in self._iter_pair_scores():
            auc = float(compute_auc(scores, is_second))
            estimates.append((auc, *intervals.compute_auc_interval(auc, *sizes[[first, second]])))
        auc, low, high = np.mean(estimates, axis=0).tolist()
        return auc, (low, high)

    def _compute_roc_curves(self) -> list[RocCurve]:
        """Return the positive class's curve or, beyond two, each class's mean over its pairs."""
        curves: dict[int, list[Floats]] = {}
        for first, second, scores, is_second in self._iter_pair_scores():
            for code, sign, is_positive in ((first, -1, ~is_second), (second, 1, is_second)):
                if self.target.positive in (None, code):
                    fpr, tpr, _ = roc_curve(is_positive, sign * scores)
                    # The offset takes the top of a step that lies on a grid point.
                    curves.setdefault(code, []).append(np.interp(FPR_GRID + 1e-12, fpr, tpr))
        return [
            RocCurve(
                name=str(self.target.classes[code]),
                fpr=[0.0, *FPR_GRID.round(2).tolist()],
                tpr=[0.0, *np.mean(curves[code], axis=0).round(4).tolist()],
            )
            for code in sorted(curves)
        ]

    def _iter_pair_scores(self) -> Iterator[tuple[int, int, Floats, Mask]]:
        """Yield each pair of classes present, its decision values, and the second class's mask."""
        codes, counts = self.target.y, self.target.class_counts
        for column, (first, second) in enumerate(list_class_pairs(len(counts))):
            if counts[first] and counts[second]:
                in_pair = (codes == first) | (codes == second)
                yield first, second, self.decisions[in_pair, column], codes[in_pair] == second
