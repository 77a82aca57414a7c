"""The time that other tools need for the subsets that an rfesvm search scored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC, _libsvm

from experiments.benchmarks.inputs import Data
from experiments.benchmarks.measure import time_call
from rfesvm import RFESVM
from rfesvm.core.backend import NO_CHANGE, PARENT_ONLY, Parent, load_backend
from rfesvm.core.folds import make_folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem

N_SAMPLED_SUBSETS = 6
N_SAMPLED_SPLITS = 30

# Returns the seconds needed to cross-validate all columns of the data, with a selector's settings.
Peer = Callable[[RFESVM, Data], float]


def extrapolate_search_time(
    peer: Peer, selector: RFESVM, data: Data, n_subsets: int = N_SAMPLED_SUBSETS
) -> float:
    """Estimate the peer's time for a fitted selector's search from evenly spaced subsets."""
    round_ends = np.cumsum([len(round_.scores) for round_ in selector.rounds_])
    durations = []
    for index in _sample_evenly(round_ends[-1], n_subsets):
        round_ = selector.rounds_[np.searchsorted(round_ends, index, side="right")]
        subset, change = round_.features, round_.candidates[index - round_ends[round_.number]]
        if change != NO_CHANGE:
            subset = np.setxor1d(np.setxor1d(subset, round_.changed), [change])
        durations.append(peer(selector, replace(data, X=data.X[:, subset])))
    return float(np.mean(durations) * round_ends[-1])


def _sample_evenly(count: int, max_size: int) -> np.ndarray:
    size = min(count, max_size)
    return ((np.arange(size) + 0.5) * count / size).astype(int)


def _sample_splits(selector: RFESVM, data: Data) -> tuple[list[tuple[Any, Any]], float]:
    """Return evenly spaced (train, test) splits, and the factor that scales their time to all."""
    folds = list(make_folds(selector.cv, data.X, data.y, data.groups, seed=0))
    test_sets = [folds[index][0] for index in _sample_evenly(len(folds), N_SAMPLED_SPLITS)]
    splits = [(np.delete(np.arange(len(data.y)), test), test) for test in test_sets]
    return splits, len(folds) / len(splits)


def make_svc(selector: RFESVM) -> SVC:
    return SVC(
        kernel=selector.kernel, C=selector.C, gamma="auto", coef0=1, decision_function_shape="ovo"
    )


def time_mlxtend(selector: RFESVM, data: Data) -> float:
    # Imported here so that the other parts run without mlxtend.
    from mlxtend.feature_selection import SequentialFeatureSelector

    splits, factor = _sample_splits(selector, data)
    # With k_features equal to the column count, it scores only the full set.
    search = SequentialFeatureSelector(
        make_svc(selector), data.X.shape[1], forward=False, scoring="accuracy", cv=splits
    )
    return factor * time_call(partial(search.fit, data.X, data.y))


def time_svc_refits(selector: RFESVM, data: Data) -> float:
    """Time a plain loop of fits and predictions, which is faster than `cross_val_predict`."""
    (splits, factor), svc = _sample_splits(selector, data), make_svc(selector)

    def predict_splits() -> None:
        for train, test in splits:
            svc.fit(data.X[train], data.y[train]).decision_function(data.X[test])

    return factor * time_call(predict_splits)


def time_bare_libsvm(selector: RFESVM, data: Data) -> float:
    """Time only the C solver: not the kernel matrix, the slicing or the predictions."""
    gram, y = Kernel(selector.kernel).matrix(data.X, data.X), data.y.astype(float)
    options: dict[str, Any] = {"kernel": "precomputed", "C": selector.C, "class_weight": np.ones(2)}
    splits, factor = _sample_splits(selector, data)
    _libsvm.set_verbosity_wrap(0)
    return factor * sum(
        time_call(partial(_libsvm.fit, gram[np.ix_(train, train)], y[train], **options))
        for train, _ in splits
    )


def time_sklearn_backend(selector: RFESVM, data: Data) -> float:
    """Time `backend=sklearn` on one candidate. Its fit of each round's parent is not counted."""
    (n_samples, n_features), folds = data.X.shape, make_folds(selector.cv, data.X, data.y, None, 0)
    starts, costs = np.arange(n_features + 1), np.full(n_samples, selector.C)
    problem = Problem(data.X.T.copy(), starts, data.y, 2, costs, Kernel(selector.kernel), folds)
    parent = Parent(starts[:-1], np.zeros((1, n_samples)), np.zeros(1))
    return time_call(partial(load_backend("sklearn").held_out, problem, parent, PARENT_ONLY, True))
