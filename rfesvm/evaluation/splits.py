"""The outer splits and the permuted labels. They depend only on the metadata and the seed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rfesvm.core.arrays import Indices
from rfesvm.core.folds import assign_stratified_folds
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
    """Each sample's class, unit and site: all that the outer splits may know about the data.

    A unit is a set of samples that are linked by their group or by being duplicates. It is never
    on both sides of a split.
    """

    classes: np.ndarray
    codes: Indices
    units: Indices
    groups: np.ndarray | None = None  # as the caller gave them
    duplicates: Indices | None = None
    sites: np.ndarray | None = None

    @classmethod
    def from_arrays(
        cls,
        y: np.ndarray,
        groups: ArrayLike | None = None,
        duplicates: Indices | None = None,
        sites: ArrayLike | None = None,
    ) -> Self:
        """Encode the arrays, and raise `InputError` if a class has too few units."""
        groups = _validate_labeling("groups", groups, len(y))
        sites = _validate_labeling("sites", sites, len(y))
        classes, codes = np.unique(y, return_inverse=True)
        units = encode_units(groups, len(y))
        if (
            duplicates is not None
            and (merged := merge_groups(units, duplicates)).max() < units.max()
        ):
            units = merged
        metadata = cls(classes, codes, units, groups, duplicates, sites)
        counts = metadata.count_units_per_class()
        if counts.min() <= MIN_TRAINING_UNITS:
            condition = "" if duplicates is None else " once duplicate rows count as one"
            raise InputError(
                f"The class {metadata.format_class(counts.argmin())} has only {counts.min()} "
                f"{metadata.unit_name}s{condition}, and the nested estimate needs at least "
                f"{MIN_TRAINING_UNITS + 1} in each class. Merge or remove this class, or skip the "
                "estimate with evaluation=none."
            )
        return metadata

    @property
    def is_grouped(self) -> bool:
        return self.groups is not None or self.duplicates is not None

    @property
    def unit_name(self) -> str:
        return "group" if self.is_grouped else "sample"

    def format_class(self, code: int | np.integer) -> str:
        """Return the class's label, quoted if it is text."""
        return repr(self.classes.tolist()[code])

    def count_units_per_class(self, rows: Indices | slice = slice(None)) -> Indices:
        """Return the number of units among `rows` that have each class."""
        n_classes = len(self.classes)
        pairs = np.unique(self.units[rows] * n_classes + self.codes[rows])
        return np.bincount(pairs % n_classes, minlength=n_classes)

    def permute_labels(self, seed: list[int]) -> Self:
        """Return the same samples with labels that are independent of their features.

        Units with one class exchange classes. Units with several classes exchange their labels
        with units of the same size, and the labels are shuffled within the new unit. Exchanges
        stay inside a site, so the association between site and label is kept.
        """
        rng = np.random.default_rng(seed)
        pools: dict[tuple[Any, int | None], list[Indices]] = {}
        for rows in pd.Series(self.units).groupby(self.units).indices.values():
            site = None if self.sites is None else self.sites[rows[0]]
            is_mixed = len(set(self.codes[rows])) > 1
            pools.setdefault((site, len(rows) if is_mixed else None), []).append(rows)
        codes = np.empty_like(self.codes)
        for (_, size), pool in pools.items():
            for rows, source in zip(pool, rng.permutation(len(pool)), strict=True):
                labels = self.codes[pool[source]]
                codes[rows] = labels[0] if size is None else rng.permutation(labels)
        return replace(self, codes=codes)


def make_stratified_splits(metadata: SampleMetadata, n_folds: int, seed: list[int]) -> list[Split]:
    """Return `n_folds` splits, or as many as the smallest class has units."""
    available = metadata.count_units_per_class()
    n_folds = min(n_folds, int(available.min()))
    groups = metadata.units if metadata.is_grouped else None
    # Groups of very different sizes can concentrate a class in one fold; another draw may not.
    for state in np.random.SeedSequence(seed).generate_state(MAX_DRAWS):
        folds = assign_stratified_folds(metadata.codes, groups, n_folds, int(state))
        tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        remaining = available - np.max([*map(metadata.count_units_per_class, tests)], axis=0)
        if remaining.min() >= MIN_TRAINING_UNITS:
            return [Split(test, test) for test in tests]
    raise InputError(
        f"With {n_folds} outer folds, a training set has fewer than {MIN_TRAINING_UNITS} "
        f"{metadata.unit_name}s of the class {metadata.format_class(remaining.argmin())}. "
        "Set evaluation.folds to a larger number, or to loo."
    )


def make_leave_one_out_splits(metadata: SampleMetadata, seed: list[int]) -> list[Split]:
    """Hold out each unit, and exclude one random single-class unit of each class that it lacks.

    Otherwise the held-out class is always the underrepresented one in the training set, and a
    weak model scores far below chance.
    """
    rng, units = np.random.default_rng(seed), metadata.units
    has_class = np.zeros((units.max() + 1, len(metadata.classes)), dtype=bool)
    has_class[units, metadata.codes] = True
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
    n_samples = len(metadata.codes)
    rows, is_tested = np.arange(n_samples), np.zeros(n_samples, dtype=bool)
    groups = encode_units(metadata.groups, n_samples)
    repeats: list[list[Split]] = [[]]
    for train, test in splitter.split(X, metadata.classes[metadata.codes], metadata.groups):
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
    if not tested or not metadata.count_units_per_class(np.concatenate(tested)).all():
        raise InputError("The test sets of folds must hold every class between them.")
    return repeats


def _build_split(metadata: SampleMetadata, train: Indices, test: Indices, subject: str) -> Split:
    """Return the split without the training rows that belong to a tested unit."""
    is_related = np.isin(metadata.units[train], metadata.units[test])
    train = train[~is_related]
    counts = metadata.count_units_per_class(train)
    if counts.min() < MIN_TRAINING_UNITS:
        raise InputError(
            f"{subject} needs at least {MIN_TRAINING_UNITS} {metadata.unit_name}s of the class "
            f"{metadata.format_class(counts.argmin())}; it has {counts.min()}."
        )
    excluded = np.setdiff1d(np.arange(len(metadata.codes)), train)
    return Split(test, excluded, is_purged=bool(is_related.any()))


def _validate_labeling(name: str, values: ArrayLike | None, n_samples: int) -> np.ndarray | None:
    if values is None:
        return None
    labeling = np.asarray(values)
    if labeling.shape != (n_samples,) or pd.isna(labeling).any():
        raise InputError(f"{name} must have a value for each of the {n_samples} samples.")
    return labeling
