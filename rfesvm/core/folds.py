"""Seeds, stratified folds, and the cross-validation splits of a search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import check_random_state

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import Target
from rfesvm.errors import InputError

_N_SEEDS = 2**32


@dataclass(frozen=True)
class KFold:
    """Stratified, shuffled k-fold cross-validation that never splits a group.

    A continuous outcome is stratified by its quantiles.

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


def draw_seed(random_state: Any) -> int:
    """Return the seed of an int, or draw one from a RandomState or from NumPy's global one."""
    if isinstance(random_state, Integral) and not isinstance(random_state, bool):
        return int(random_state) % _N_SEEDS
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    raise InputError(f"random_state must be an int, a RandomState or None; got {random_state!r}.")


def assign_stratified_folds(
    strata: Indices, groups: ArrayLike | None, n_splits: int, seed: int | None
) -> Indices:
    """Return each sample's fold index, constant within a group. Without `seed`, do not shuffle."""
    # Strata with fewer samples than folds, as narrow quantile bins, cannot be kept in proportion.
    _, y, counts = np.unique(strata, return_inverse=True, return_counts=True)
    y *= n_splits <= counts.min()
    if groups is not None:
        return _assign_groups(y, np.unique(groups, return_inverse=True)[1], n_splits, seed)
    fold_indices = np.empty(len(y), dtype=np.intp)
    splitter = StratifiedKFold(n_splits, shuffle=seed is not None, random_state=seed)
    for fold, (_, test) in enumerate(splitter.split(y, y)):
        fold_indices[test] = fold
    return fold_indices


def _assign_groups(y: Indices, groups: Indices, n_splits: int, seed: int | None) -> Indices:
    """Return the folds of `StratifiedGroupKFold`, which takes longer than the fits on them.

    Each group, the most unbalanced first, joins the fold that leaves the strata most evenly spread.
    """
    counts = np.zeros((groups.max() + 1, y.max() + 1))
    np.add.at(counts, (groups, y), 1)
    order = (
        np.arange(len(counts))
        if seed is None
        else np.random.RandomState(seed).permutation(len(counts))
    )
    folds, totals = np.empty(len(counts), dtype=np.intp), counts.sum(axis=0)
    fold_counts, placements = np.zeros((n_splits, len(totals))), np.eye(n_splits)[:, :, None]
    for group in order[np.argsort(-counts[order].std(axis=1), kind="stable")]:
        spreads = ((fold_counts + placements * counts[group]) / totals).std(axis=1).mean(axis=1)
        sizes, best = fold_counts.sum(axis=1), 0
        for fold, spread in enumerate(spreads):
            is_tied = abs(spread - spreads[best]) <= 1e-8 + 1e-5 * spreads[best]
            if spread < spreads[best] or (is_tied and sizes[fold] < sizes[best]):
                best = fold
        folds[group] = best
        fold_counts[best] += counts[group]
    return folds[groups]


def make_folds(cv: Any, X: Floats, target: Target, groups: Indices | None, seed: int) -> Folds:
    """Build the splits for "loo", "kfold", an int, a `KFold`, or any scikit-learn `cv` value."""
    if isinstance(cv, str) and cv not in ("loo", "kfold"):
        raise InputError(f"Unknown cv {cv!r}. Choose loo or kfold.")
    if isinstance(cv, str) and cv == "loo":
        if groups is None:
            starts = np.arange(len(target.y) + 1)
            return Folds(starts[:-1], starts, starts[:-1], starts)
        test_sets = _partition_indices(groups)
    elif isinstance(cv, str | KFold):
        test_sets = _make_test_sets(cv if isinstance(cv, KFold) else KFold(), target, groups, seed)
    elif groups is not None and (cv is None or isinstance(cv, Integral)):
        # scikit-learn's check_cv would ignore the groups, which leaks between folds.
        test_sets = _make_test_sets(KFold() if cv is None else KFold(int(cv)), target, groups, seed)
    else:
        return _convert_splitter(cv, X, target, groups)
    return _concatenate_splits(test_sets, test_sets)


def _partition_indices(labels: Indices) -> list[Indices]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _make_test_sets(cv: KFold, target: Target, groups: Indices | None, seed: int) -> list[Indices]:
    for name, value, minimum in (("folds", cv.n_splits, 2), ("repeats", cv.n_repeats, 1)):
        if not isinstance(value, Integral) or value < minimum:
            raise InputError(f"kfold needs {minimum} or more {name}; got {value!r}.")
    n_splits, test_sets = min(cv.n_splits, int(target.count_units(groups).min())), []
    for repeat in range(cv.n_repeats):
        folds = assign_stratified_folds(target.strata, groups, n_splits, (seed + repeat) % _N_SEEDS)
        test_sets += _partition_indices(folds)
    return test_sets


def _convert_splitter(cv: Any, X: Floats, target: Target, groups: Indices | None) -> Folds:
    samples, held, removed = np.arange(len(target.y)), [], []
    splitter = check_cv(cv, target.y, classifier=target.task == "classification")
    for train, test in splitter.split(X, target.y, groups):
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
