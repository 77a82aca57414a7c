"""Cross-validation splits, fixed once for a search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from rfesvm.core.arrays import Floats, Indices
from rfesvm.errors import InputError


@dataclass(frozen=True)
class KFold:
    """Stratified, shuffled k-fold cross-validation that never splits a group.

    Attributes
    ----------
    n_splits : int, default=5
        The number of folds. It is reduced to the number of groups or samples in the smallest class.
    n_repeats : int, default=1
        The number of repetitions, each with a different shuffle.
    """

    n_splits: int = 5
    n_repeats: int = 1


@dataclass(frozen=True)
class Folds:
    """Cross-validation splits as flat index arrays.

    `held` and `removed` differ only for splitters that omit samples from both sides of a split.

    Attributes
    ----------
    held : ndarray of shape (n_held,)
        The test samples of all splits, concatenated.
    held_starts : ndarray of shape (n_splits + 1,)
        Split ``s`` tests on ``held[held_starts[s]:held_starts[s + 1]]``.
    removed : ndarray of shape (n_removed,)
        The samples absent from each split's training set, concatenated.
    removed_starts : ndarray of shape (n_splits + 1,)
        The offset of each split in `removed`.
    """

    held: Indices
    held_starts: Indices
    removed: Indices
    removed_starts: Indices

    def __len__(self) -> int:
        return len(self.held_starts) - 1

    def __iter__(self) -> Iterator[tuple[Indices, slice]]:
        """Yield each split's removed samples and its slice of `held`."""
        for split in range(len(self)):
            start, stop = self.removed_starts[split : split + 2]
            yield self.removed[start:stop], slice(*self.held_starts[split : split + 2])


def _concatenate_splits(held: Sequence[Indices], removed: Sequence[Indices]) -> Folds:
    def flatten_indices(splits: Sequence[Indices]) -> tuple[Indices, Indices]:
        starts = np.cumsum([0, *map(len, splits)], dtype=np.intp)
        return np.concatenate([starts[:0], *splits], dtype=np.intp), starts

    return Folds(*flatten_indices(held), *flatten_indices(removed))


NO_FOLDS = _concatenate_splits([], [])


def assign_stratified_folds(
    y: Indices, groups: ArrayLike | None, n_splits: int, seed: int
) -> Indices:
    """Return each sample's fold index, stratified by class and constant within a group."""
    splitter_class = StratifiedKFold if groups is None else StratifiedGroupKFold
    fold_indices = np.empty(len(y), dtype=np.intp)
    splits = splitter_class(n_splits, shuffle=True, random_state=seed).split(y, y, groups)
    for fold, (_, test) in enumerate(splits):
        fold_indices[test] = fold
    return fold_indices


def make_folds(cv: Any, X: Floats, y: Indices, groups: Indices | None, seed: int) -> Folds:
    """Build the splits for "loo", "kfold", an int, a `KFold`, or any scikit-learn `cv` value."""
    if isinstance(cv, str) and cv not in ("loo", "kfold"):
        raise InputError(f"Unknown cv {cv!r}. Choose loo or kfold.")
    if isinstance(cv, str) and cv == "loo":
        if groups is None:
            starts = np.arange(len(y) + 1)
            return Folds(starts[:-1], starts, starts[:-1], starts)
        test_sets = _partition_indices(groups)
    elif isinstance(cv, str | KFold):
        test_sets = _make_test_sets(cv if isinstance(cv, KFold) else KFold(), y, groups, seed)
    elif groups is not None and (cv is None or isinstance(cv, Integral)):
        # scikit-learn's check_cv would ignore the groups, which leaks between folds.
        test_sets = _make_test_sets(KFold() if cv is None else KFold(int(cv)), y, groups, seed)
    else:
        return _convert_splitter(cv, X, y, groups)
    return _concatenate_splits(test_sets, test_sets)


def _partition_indices(labels: Indices) -> list[Indices]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _make_test_sets(cv: KFold, y: Indices, groups: Indices | None, seed: int) -> list[Indices]:
    for name, value, minimum in (("folds", cv.n_splits, 2), ("repeats", cv.n_repeats, 1)):
        if not isinstance(value, Integral) or value < minimum:
            raise InputError(f"kfold needs {minimum} or more {name}; got {value!r}.")
    units = np.arange(len(y)) if groups is None else groups
    n_splits = min(cv.n_splits, *(len(set(units[y == code])) for code in np.unique(y)))
    return [
        test
        for repeat in range(cv.n_repeats)
        for test in _partition_indices(assign_stratified_folds(y, groups, n_splits, seed + repeat))
    ]


def _convert_splitter(cv: Any, X: Floats, y: Indices, groups: Indices | None) -> Folds:
    samples, held, removed = np.arange(len(y)), [], []
    for train, test in check_cv(cv, y, classifier=True).split(X, y, groups):
        train, test = samples[train], samples[test]
        if len(train) == 0 or len(np.unique(train)) < len(train):
            raise InputError("Each training set of cv must be non-empty, and list no sample twice.")
        if np.isin(test, train).any():
            raise InputError("A split of cv tests on a row that it trains on.")
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise InputError(
                "A split of cv has one group on both sides. Use loo, kfold or a group splitter."
            )
        held.append(test)
        removed.append(np.setdiff1d(samples, train))
    if not any(map(len, held)):
        raise InputError("cv yielded no test samples.")
    return _concatenate_splits(held, removed)
