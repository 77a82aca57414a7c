"""The outer resampling scheme, and the record of what it did."""

from hashlib import sha256
from typing import Any, Literal

import numpy as np

from rfesvm.evaluation.results import Resampling
from rfesvm.evaluation.splits import (
    SampleMetadata,
    Split,
    apply_splitter,
    make_disjoint_halves,
    make_leave_one_out_splits,
    make_site_splits,
    make_stratified_splits,
)
from rfesvm.notes import Note, Public
from rfesvm.settings.declaration import is_integer
from rfesvm.settings.evaluation import EvaluationSettings


class OuterResampling:
    """The splits of each repeat. `X` is only passed on to a scikit-learn splitter."""

    def __init__(
        self, metadata: SampleMetadata, settings: EvaluationSettings, seed: int, X: Any
    ) -> None:
        self.metadata, self._settings, self._seed, self._X = metadata, settings, seed, X
        self.scheme: Literal["kfold", "loo", "site", "splitter"] = "splitter"
        if is_integer(settings.folds):
            self.scheme = "kfold"
        elif isinstance(settings.folds, str):
            self.scheme = "loo" if settings.folds == "loo" else "site"
        self.repeats = self._make_repeats(metadata, settings.repeats)
        self.splits = [split for splits in self.repeats for split in splits]

    def draw_permutation(self, index: int) -> tuple[SampleMetadata, list[Split]]:
        """Return permuted labels and one repeat of splits, redrawn since they depend on labels."""
        permuted = self.metadata.permute_labels([self._seed, index, 1])
        return permuted, self._make_repeats(permuted, 1)[0]

    def draw_halves(self) -> list[Split]:
        """Return one pair of disjoint halves for each repeat, pair by pair."""
        seeds = ([self._seed, repeat, 2] for repeat in range(len(self.repeats)))
        return [half for seed in seeds for half in make_disjoint_halves(self.metadata, seed)]

    def is_always_unseen(self, values: np.ndarray) -> bool:
        """Return whether no split has one of `values` in both its test and its training set."""
        return not any(
            set(values[split.test]) & set(np.delete(values, split.excluded))
            for split in self.splits
        )

    def compute_digest(self) -> str:
        """Return a hash that is equal for equal splits."""
        rows = [(split.test.tolist(), split.excluded.tolist()) for split in self.splits]
        return sha256(repr(rows).encode()).hexdigest()

    def build_record(self) -> Resampling:
        """Return what the splits did, counted from the splits themselves."""
        metadata, n_splits, unit = self.metadata, len(self.splits), self.metadata.unit_name
        n_rebalanced = sum(split.is_rebalanced for split in self.splits)
        n_purged = sum(split.is_purged for split in self.splits)
        n_duplicates = self._count_duplicate_samples()
        sentences = [f"The outer resampling was {self._describe_scheme()}."]
        if metadata.groups is not None:
            sentences.append("No group was on both sides of a split.")
        if n_duplicates:
            sentences.append(
                f"{n_duplicates} samples had a duplicate or near-duplicate row, which was never on "
                "the other side of a split."
            )
        if n_rebalanced:
            scope = "Each" if n_rebalanced == n_splits else f"In {n_rebalanced} folds, the"
            sentences.append(
                f"{scope} training set also lacked one random {unit} of each other class, so that "
                "holding out did not shift the class balance."
            )
        if n_purged:
            sentences.append(
                f"In {n_purged} of {n_splits} folds, samples of a tested group were removed from "
                "the training set."
            )
        return Resampling(
            scheme=self.scheme,
            unit="group" if metadata.is_grouped else "sample",
            n_folds=len(self.repeats[0]),
            n_repeats=len(self.repeats),
            n_duplicate_samples=n_duplicates,
            n_rebalanced_folds=n_rebalanced,
            n_purged_folds=n_purged,
            permuted_within_sites=metadata.sites is not None and self._settings.permutations > 0,
            description=" ".join(sentences),
        )

    def list_notes(self) -> list[Note]:
        """Return a note for each way in which the splits differ from the request."""
        settings, n_folds, notes = self._settings, len(self.repeats[0]), []
        if n_duplicates := self._count_duplicate_samples():
            template = (
                "{count} samples have a duplicate or near-duplicate row. Each set of copies stays "
                "on one side of every split."
            )
            notes.append(Note(template, count=n_duplicates))
        if self.scheme != "kfold" and settings.repeats > 1:
            template = "repeats={count} was ignored: it needs a number of folds."
            notes.append(Note(template, count=settings.repeats))
        if self.scheme == "kfold" and n_folds < settings.folds:
            counts = self.metadata.count_units()
            template = "{used} outer folds were used, not {requested}: there are only {units}."
            units = Public(f"{counts.min()} {self.metadata.describe_fewest(counts)}")
            notes.append(Note(template, used=n_folds, requested=settings.folds, units=units))
        if settings.permutations and len(self.repeats) > 1:
            template = "Each permutation has one repeat, so it is compared with the first repeat."
            notes.append(Note(template))
        return notes

    def _make_repeats(self, metadata: SampleMetadata, n_repeats: int) -> list[list[Split]]:
        folds = self._settings.folds
        if self.scheme == "kfold":
            seeds = ([self._seed, repeat] for repeat in range(n_repeats))
            return [make_stratified_splits(metadata, int(folds), seed) for seed in seeds]
        if self.scheme == "loo":
            return [make_leave_one_out_splits(metadata, [self._seed, 0])]
        if self.scheme == "site":
            return [make_site_splits(metadata)]
        return apply_splitter(metadata, folds, self._X)

    def _describe_scheme(self) -> str:
        n_folds, n_repeats = len(self.repeats[0]), len(self.repeats)
        if self.scheme == "kfold":
            repeated = f", repeated {n_repeats} times" if n_repeats > 1 else ""
            return f"stratified {n_folds}-fold cross-validation{repeated}"
        if self.scheme == "splitter":
            return f"{type(self._settings.folds).__name__} with {len(self.splits)} splits"
        unit = "site" if self.scheme == "site" else self.metadata.unit_name
        return f"leave-one-{unit}-out cross-validation with {n_folds} folds"

    def _count_duplicate_samples(self) -> int:
        duplicates = self.metadata.duplicates
        return 0 if duplicates is None else int(np.sum(np.bincount(duplicates)[duplicates] > 1))
