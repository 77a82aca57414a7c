"""Held-out predictions, in the form that every metric takes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.one_vs_one import predict_by_vote


@dataclass(frozen=True)
class Predictions:
    """One entry per prediction. Repeated cross-validation predicts a sample several times.

    Classes are given as codes, which are their indices in sorted order.
    """

    classes: np.ndarray
    rows: Indices  # the sample
    units: Indices  # samples of different units are independent
    codes: Indices
    predicted: Indices
    decisions: Floats  # (predictions, class pairs); positive for the pair's second class
    folds: Indices  # the fitted model
    repeats: Indices
    probabilities: Floats | None = None  # (predictions, classes)
    # The mean fraction of the samples that a fold trained on; None for one model on new samples.
    training_fraction: float | None = None

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @cached_property
    def samples(self) -> "SampleOutcomes":
        """The predictions averaged over the repeats of each sample."""
        _, first, inverse, counts = np.unique(
            self.rows, return_index=True, return_inverse=True, return_counts=True
        )
        fractions = np.zeros((len(first), self.n_classes))
        np.add.at(fractions, (inverse, self.predicted), 1)
        return SampleOutcomes(
            self.rows[first], self.units[first], self.codes[first], fractions / counts[:, None]
        )

    def select(self, entries: Mask | Indices) -> Self:
        """Return the predictions at `entries`."""
        return replace(
            self,
            rows=self.rows[entries],
            units=self.units[entries],
            codes=self.codes[entries],
            predicted=self.predicted[entries],
            decisions=self.decisions[entries],
            folds=self.folds[entries],
            repeats=self.repeats[entries],
            probabilities=None if self.probabilities is None else self.probabilities[entries],
        )

    def average_by_subject(self, subjects: Indices) -> Self | None:
        """Predict each subject from the mean decision values of its samples in each repeat.

        `subjects` is indexed by row. Return None if a subject has several classes, or if every
        subject has one sample.
        """
        row_subjects = subjects[self.rows]
        if pd.Series(self.codes).groupby(row_subjects).nunique().max() > 1:
            return None
        keys = self.repeats * (row_subjects.max() + 1) + row_subjects
        first = np.unique(keys, return_index=True)[1]
        if len(first) == len(keys):
            return None
        decisions = pd.DataFrame(self.decisions).groupby(keys).mean().to_numpy()
        return replace(
            self.select(first),
            rows=row_subjects[first],
            predicted=predict_by_vote(decisions, self.n_classes),
            decisions=decisions,
            probabilities=None,
        )


@dataclass(frozen=True)
class SampleOutcomes:
    """One entry per sample, by increasing row."""

    rows: Indices
    units: Indices
    codes: Indices
    predicted_fractions: Floats  # (samples, classes): the fraction of repeats that gave each class

    @property
    def correct(self) -> Floats:
        """The fraction of repeats in which each sample was predicted correctly."""
        return self.predicted_fractions[np.arange(len(self.codes)), self.codes]
