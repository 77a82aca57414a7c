"""Held-out predictions, in the form that every metric takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.target import Target
from rfesvm.evaluation.scoring.intervals import (
    CROSS_VALIDATION_INFLATION,
    Estimates,
    Interval,
    compute_balancing_weights,
    compute_jackknife_variance,
    compute_t_quantile,
    estimate_difference,
)
from rfesvm.evaluation.task import Task

TargetType = TypeVar("TargetType", bound=Target)


class Samples(NamedTuple):
    """One entry per sample, by increasing row. The class-balanced mean of `scores` is primary."""

    rows: Indices
    units: Indices
    codes: Indices  # the class; 0 for regression
    scores: Floats  # averaged over the repeats


class Association(NamedTuple):
    """A test of whether other variables predict the label."""

    test: str
    p_value: float
    values: Any  # for sites, the primary metric that they reach; for confounds, each sample's score


@dataclass(frozen=True)
class Predictions(ABC, Generic[TargetType]):
    """One entry per prediction. Repeated cross-validation predicts a sample several times.

    A subclass has the statistics of one task.
    """

    task: ClassVar[Task]
    limits: ClassVar[dict[str, Interval]]  # the range of each metric

    target: TargetType
    rows: Indices  # the sample
    units: Indices  # samples of different units are independent
    predicted: np.ndarray  # in the encoding of `target.y`
    decisions: Floats  # (predictions, outputs); positive for a pair's second class
    folds: Indices  # the fitted model
    repeats: Indices
    probabilities: Floats | None = None  # (predictions, classes)
    # The mean fraction of the samples that a fold trained on; None for one model on new samples.
    training_fraction: float | None = None
    features_per_sample: float = 1.0
    held_out_sites: Indices | None = None  # the site's code, if each fold tests a new site

    @property
    @abstractmethod
    def chance(self) -> float:
        """The primary metric of a model that ignores the features."""

    @abstractmethod
    def score_predictions(self) -> tuple[Indices, Floats]:
        """Return each prediction's class and its term of the primary metric."""

    @abstractmethod
    def score_null_model(self, training_means: Floats) -> dict[str, float]:
        """Return the null model's metrics, given each fold's mean of `target.y` by prediction."""

    @abstractmethod
    def estimate_sample_metrics(self) -> Estimates:
        """Return each metric that is defined, with an interval from the independent `units`."""

    @abstractmethod
    def estimate_within_strata(self, strata: Indices) -> Estimates:
        """Return the primary metric within the `strata` of the rows, if that is defined."""

    @abstractmethod
    def test_sites(self, sites: Indices) -> Association:
        """Test whether the `sites` of the samples predict the label."""

    @abstractmethod
    def test_confounds(self, terms: Floats) -> Association:
        """Test whether the standardized (samples, columns) `terms` predict the label."""

    @abstractmethod
    def describe_intervals(self) -> list[str]:
        """Return the clauses that complete "The intervals are ..."."""

    def compute_strata_chance(self, strata: Indices) -> float:
        """Return `chance` for `estimate_within_strata`."""
        return self.chance

    def count_classes(self) -> dict[str, Any]:
        """Return the task's own keys of a site's scores."""
        return {}

    def compute_curves(self, probability_method: str) -> dict[str, Any]:
        """Return the task's own fields of `Performance`."""
        return {}

    @property
    def inflation(self) -> float:
        """The factor on a variance for the dependence between folds."""
        return 1.0 if self.training_fraction is None else CROSS_VALIDATION_INFLATION

    @cached_property
    def first_entries(self) -> Indices:
        """The index of each sample's first prediction."""
        return np.unique(self.rows, return_index=True)[1]

    @cached_property
    def samples(self) -> Samples:
        first, (codes, scores) = self.first_entries, self.score_predictions()
        return Samples(self.rows[first], self.units[first], codes[first], self.average(scores))

    def average(self, values: np.ndarray) -> Floats:
        """Return each sample's mean of `values` over its repeats."""
        counts = np.bincount(self.rows)
        return np.bincount(self.rows, values)[counts > 0] / counts[counts > 0]

    def compute_score(self) -> float:
        """Return the primary metric."""
        return float(compute_balancing_weights(self.samples.codes) @ self.samples.scores)

    def select(self, entries: Mask | Indices) -> Self:
        """Return the predictions at `entries`."""
        arrays: dict[str, Any] = {
            name: values[entries]
            for name in self.__dataclass_fields__
            if isinstance(values := getattr(self, name), np.ndarray)
        }
        return replace(self, target=replace(self.target, y=self.target.y[entries]), **arrays)

    def average_by_subject(self, subjects: Indices) -> Self | None:
        """Predict each subject from the mean decision values of its samples in each repeat.

        `subjects` is indexed by row. Return None if a subject has several labels, or if every
        subject has one sample.
        """
        row_subjects = subjects[self.rows]
        keys = self.repeats * (row_subjects.max() + 1) + row_subjects
        first = np.unique(keys, return_index=True)[1]
        n_labels = pd.Series(self.target.y).groupby(row_subjects).nunique().max()
        if n_labels > 1 or len(first) == len(keys):
            return None
        decisions = pd.DataFrame(self.decisions).groupby(keys).mean().to_numpy()
        return replace(
            self.select(first),
            rows=row_subjects[first],
            predicted=self.target.decode_decisions(decisions),
            decisions=decisions,
            probabilities=None,
        )

    def estimate_metrics(self) -> Estimates:
        """Map each metric that the predictions define to its value and its interval."""
        return estimate_across_sites(type(self).estimate_sample_metrics, self.limits, self)

    def estimate_difference(self, other: Self) -> tuple[float, Interval]:
        """Return the primary metric minus that of `other` on the same samples, and its interval."""

        def estimate_pair(first: Self, second: Self) -> Estimates:
            _, units, codes, scores = first.samples
            return {"difference": estimate_difference(scores - second.samples.scores, codes, units)}

        extent = float(np.ptp(self.limits[self.task.primary_metric]))
        limits = {"difference": (-extent, extent)}
        return estimate_across_sites(estimate_pair, limits, self, other)["difference"]


def estimate_across_sites(
    estimate: Callable[..., Estimates], limits: dict[str, Interval], *models: Predictions[Any]
) -> Estimates:
    """Return `estimate(*models)`, with intervals inside `limits` that allow for held-out sites.

    Performance at a new site varies with the site, so the sites are the independent units. Each
    interval is extended to Student's interval from a jackknife over the sites.
    """
    estimates, sites = estimate(*models), models[0].held_out_sites
    site_codes = [] if sites is None or not np.ptp(sites) else np.unique(sites).tolist()
    replicates = [
        estimate(*(model.select(model.held_out_sites != site) for model in models))
        for site in site_codes
    ]
    for name, (value, (low, high)) in estimates.items():
        if len(values := np.array([item[name][0] for item in replicates if name in item])) > 1:
            site_low, site_high = _compute_site_interval(value, values, limits[name])
            low, high = min(low, site_low), max(high, site_high)
        low, high = np.clip([low, high], *limits[name]).tolist()
        estimates[name] = value, (low, high)
    return estimates


def _compute_site_interval(value: float, replicates: Floats, limits: Interval) -> Floats:
    """Return Student's interval. A metric with one finite limit is skewed, and so uses logs."""
    bounds = np.extract(np.isfinite(limits), limits)
    is_skewed = len(bounds) == 1 and bounds[0] not in replicates
    values = np.log(np.abs(replicates - bounds)) if is_skewed else replicates
    half_width = compute_t_quantile(len(values)) * compute_jackknife_variance(values) ** 0.5
    steps = np.array([-half_width, half_width])
    return np.sort(bounds + (value - bounds) * np.exp(steps)) if is_skewed else value + steps
