"""The outer splits and the permuted labels. They depend only on the metadata and the seed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rfesvm.core.arrays import Indices
from rfesvm.core.folds import assign_stratified_folds
from rfesvm.core.target import ClassTarget, Target
from rfesvm.errors import InputError
from rfesvm.evaluation.scoring.intervals import encode_units
from rfesvm.similarity import merge_groups

# The search inside a training set holds out one more unit, and must still see every class.
MIN_TRAINING_UNITS = 2
MAX_DRAWS = 100


@dataclass(frozen=True)
class Split:
    """One outer fold."""

    test: Indices
    excluded: Indices  # the test rows, and any other rows that are not trained on
    is_rebalanced: bool = False  # a random unit of another class is excluded
    is_purged: bool = False  # rows of the test rows' units are excluded

    def get_training_rows(self, n_samples: int) -> Indices:
        """Return the rows that are not excluded."""
        return np.delete(np.arange(n_samples), self.excluded)


@dataclass(frozen=True)
class SampleMetadata:
    """Each sample's label, unit and site: all that the outer splits may know about the data.

    A unit is a set of samples that are linked by their group or by being duplicates. It is never
    on both sides of a split.
    """

    target: Target
    units: Indices
    groups: np.ndarray | None = None  # as the caller gave them
    duplicates: Indices | None = None
    sites: np.ndarray | None = None

    @classmethod
    def from_arrays(
        cls,
        target: Target,
        groups: ArrayLike | None = None,
        duplicates: Indices | None = None,
        sites: ArrayLike | None = None,
    ) -> Self:
        """Encode the arrays, and raise `InputError` if a class has too few units."""
        n_samples = len(target.y)
        groups = _validate_labeling("groups", groups, n_samples)
        sites = _validate_labeling("sites", sites, n_samples)
        units = encode_units(groups, n_samples)
        if duplicates is not None:
            merged = merge_groups(units, duplicates)
            units = merged if merged.max() < units.max() else units
        metadata = cls(target, units, groups, duplicates, sites)
        if (counts := metadata.count_units()).min() <= MIN_TRAINING_UNITS:
            condition = "" if duplicates is None else " once duplicate rows count as one"
            raise InputError(
                f"The nested estimate needs at least {MIN_TRAINING_UNITS + 1} "
                f"{metadata.describe_fewest(counts)}; there are only {counts.min()}{condition}. "
                "Add samples, merge or remove a small class, or set evaluation=none."
            )
        return metadata

    @property
    def n_samples(self) -> int:
        return len(self.units)

    @property
    def codes(self) -> Indices:
        """Each sample's class. A continuous outcome is one class."""
        return self.target.y if isinstance(self.target, ClassTarget) else np.zeros_like(self.units)

    @property
    def is_grouped(self) -> bool:
        return self.groups is not None or self.duplicates is not None

    @property
    def unit_name(self) -> str:
        return "group" if self.is_grouped else "sample"

    def count_units(self, rows: Indices | None = None) -> Indices:
        """Return the number of units among `rows` that have each class."""
        if rows is None:
            return self.target.count_units(self.units)
        return self.target.take_rows(rows).count_units(self.units[rows])

    def describe_fewest(self, counts: Indices) -> str:
        """Name the units that the smallest of `counts` counts: "samples of the class 'a'"."""
        if not isinstance(self.target, ClassTarget):
            return f"{self.unit_name}s"
        return f"{self.unit_name}s of the class {self.target.classes.tolist()[counts.argmin()]!r}"

    def permute_labels(self, seed: list[int]) -> Self:
        """Return the same samples with labels that are independent of their features.

        Units with one label exchange labels. Units with several labels exchange them
        with units of the same size, and the labels are shuffled within the new unit. Exchanges
        stay inside a site, so the association between site and label is kept.
        """
        rng = np.random.default_rng(seed)
        pools: dict[tuple[Any, int | None], list[Indices]] = {}
        for rows in pd.Series(self.units).groupby(self.units).indices.values():
            site = None if self.sites is None else self.sites[rows[0]]
            is_mixed = len(set(self.target.y[rows])) > 1
            pools.setdefault((site, len(rows) if is_mixed else None), []).append(rows)
        y = np.empty_like(self.target.y)
        for (_, size), pool in pools.items():
            for rows, source in zip(pool, rng.permutation(len(pool)), strict=True):
                labels = self.target.y[pool[source]]
                y[rows] = labels[0] if size is None else rng.permutation(labels)
        return replace(self, target=replace(self.target, y=y))


def make_stratified_splits(metadata: SampleMetadata, n_folds: int, seed: list[int]) -> list[Split]:
    """Return `n_folds` splits, or as many as the smallest class has units."""
    available = metadata.count_units()
    n_folds = min(n_folds, int(available.min()))
    groups = metadata.units if metadata.is_grouped else None
    # Groups of very different sizes can concentrate a class in one fold; another draw may not.
    for state in np.random.SeedSequence(seed).generate_state(MAX_DRAWS):
        folds = assign_stratified_folds(metadata.target.strata, groups, n_folds, int(state))
        tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        remaining = available - np.max([*map(metadata.count_units, tests)], axis=0)
        if remaining.min() >= MIN_TRAINING_UNITS:
            return [Split(test, test) for test in tests]
    raise InputError(
        f"With {n_folds} outer folds, a training set has fewer than {MIN_TRAINING_UNITS} "
        f"{metadata.describe_fewest(remaining)}. "
        "Set evaluation.folds to a larger number, or to loo."
    )


def make_disjoint_halves(metadata: SampleMetadata, seed: list[int]) -> list[Split]:
    """Return two stratified splits whose training sets share no unit, unless one is too small."""
    groups = metadata.units if metadata.is_grouped else None
    state = int(np.random.SeedSequence(seed).generate_state(1)[0])
    folds = assign_stratified_folds(metadata.target.strata, groups, 2, state)
    halves = [np.flatnonzero(folds == fold) for fold in range(2)]
    n_units = np.min([*map(metadata.count_units, halves)])
    return [Split(half, half) for half in halves] if n_units >= MIN_TRAINING_UNITS else []


def make_leave_one_out_splits(metadata: SampleMetadata, seed: list[int]) -> list[Split]:
    """Hold out each unit, and exclude one random single-class unit of each class that it lacks.

    Otherwise the held-out class is always the underrepresented one in the training set, and a
    weak model scores far below chance.
    """
    rng, units, codes = np.random.default_rng(seed), metadata.units, metadata.codes
    has_class = np.zeros((units.max() + 1, codes.max() + 1), dtype=bool)
    has_class[units, codes] = True
    has_one_class = has_class.sum(axis=1) == 1
    splits = []
    for unit, own_classes in enumerate(has_class):
        excluded_units = [unit]
        for code in np.flatnonzero(~own_classes):
            candidates = np.flatnonzero(has_class[:, code] & has_one_class)
            if len(candidates):
                excluded_units.append(rng.choice(candidates))
        excluded = np.flatnonzero(np.isin(units, excluded_units))
        splits.append(Split(np.flatnonzero(units == unit), excluded, len(excluded_units) > 1))
    return splits


def make_site_splits(metadata: SampleMetadata) -> list[Split]:
    """Hold out each site."""
    if metadata.sites is None:
        raise InputError("evaluation.folds=site needs data.sites (in Python, sites=).")
    site_codes, names = pd.factorize(metadata.sites, sort=True)
    if len(names) < 2:
        raise InputError("evaluation.folds=site needs at least 2 sites; got 1.")
    return [
        _build_split(
            metadata,
            np.flatnonzero(site_codes != code),
            np.flatnonzero(site_codes == code),
            f"Without the site {name!r}, the training set",
        )
        for code, name in enumerate(names.tolist())
    ]


def apply_splitter(metadata: SampleMetadata, splitter: Any, X: Any) -> list[list[Split]]:
    """Return a scikit-learn splitter's splits, as repeats that test no sample twice."""
    n_samples = metadata.n_samples
    rows, is_tested = np.arange(n_samples), np.zeros(n_samples, dtype=bool)
    groups = encode_units(metadata.groups, n_samples)
    repeats: list[list[Split]] = [[]]
    for train, test in splitter.split(X, metadata.target.labels, metadata.groups):
        train, test = rows[train], np.unique(rows[test])
        if np.isin(groups[test], groups[train]).any():
            raise InputError(
                "A split of folds has one sample or group on both sides. With groups, use an "
                "int, 'loo' or a group splitter."
            )
        if is_tested[test].any():
            repeats.append([])
            is_tested[:] = False
        is_tested[test] = True
        if len(test):
            repeats[-1].append(_build_split(metadata, train, test, "A training set of folds"))
    tested = [split.test for split in repeats[0]]
    if not tested or not metadata.count_units(np.concatenate(tested)).all():
        raise InputError("The test sets of folds must hold every class between them.")
    return repeats


def _build_split(metadata: SampleMetadata, train: Indices, test: Indices, subject: str) -> Split:
    """Return the split without the training rows that belong to a tested unit."""
    is_related = np.isin(metadata.units[train], metadata.units[test])
    train = train[~is_related]
    counts = metadata.count_units(train)
    if counts.min() < MIN_TRAINING_UNITS:
        raise InputError(
            f"{subject} needs at least {MIN_TRAINING_UNITS} {metadata.describe_fewest(counts)}; "
            f"it has {counts.min()}."
        )
    excluded = np.setdiff1d(np.arange(metadata.n_samples), train)
    return Split(test, excluded, is_purged=bool(is_related.any()))


def _validate_labeling(name: str, values: ArrayLike | None, n_samples: int) -> np.ndarray | None:
    if values is None:
        return None
    labeling = np.asarray(values)
    if labeling.shape != (n_samples,) or pd.isna(labeling).any():
        raise InputError(f"{name} must have a value for each of the {n_samples} samples.")
    return labeling
