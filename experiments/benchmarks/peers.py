"""The time that other tools need for the subsets that an rfesvm search scored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, _libsvm

from experiments.benchmarks.inputs import Data
from experiments.benchmarks.measure import time_call
from rfesvm import RFESVM
from rfesvm.core.backend import NO_CHANGE
from rfesvm.core.folds import make_folds
from rfesvm.core.kernels import Kernel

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
    folds = list(make_folds(selector.cv, data.X, selector.target_, data.groups, seed=0))
    test_sets = [folds[index][0] for index in _sample_evenly(len(folds), N_SAMPLED_SPLITS)]
    splits = [(np.delete(np.arange(len(data.y)), test), test) for test in test_sets]
    return splits, len(folds) / len(splits)


def make_svm(selector: RFESVM) -> SVC | SVR:
    parameters = {"kernel": selector.kernel, "C": selector.C, "gamma": "auto", "coef0": 1}
    return SVC(**parameters) if is_classifier(selector) else SVR(**parameters)


def time_mlxtend(selector: RFESVM, data: Data) -> float:
    # Imported here so that the other parts run without mlxtend.
    from mlxtend.feature_selection import SequentialFeatureSelector

    splits, factor = _sample_splits(selector, data)
    scoring = "accuracy" if is_classifier(selector) else "neg_mean_squared_error"
    # With k_features equal to the column count, it scores only the full set.
    search = SequentialFeatureSelector(
        make_svm(selector), data.X.shape[1], forward=False, scoring=scoring, cv=splits
    )
    return factor * time_call(partial(search.fit, data.X, data.y))


def time_svc_refits(selector: RFESVM, data: Data) -> float:
    """Time a plain loop of fits and predictions, which is faster than `cross_val_predict`."""
    (splits, factor), svc = _sample_splits(selector, data), make_svm(selector)

    def predict_splits() -> None:
        for train, test in splits:
            svc.fit(data.X[train], data.y[train]).decision_function(data.X[test])

    return factor * time_call(predict_splits)


def time_bare_libsvm(selector: RFESVM, data: Data) -> float:
    """Time only the C solver: not the kernel matrix, the slicing or the predictions."""
    gram, y = Kernel(selector.kernel).matrix(data.X, data.X), data.y.astype(float)
    options: dict[str, Any] = {"kernel": "precomputed", "C": selector.C, "class_weight": np.ones(2)}
    splits, factor = _sample_splits(selector, data)
    if not is_classifier(selector):
        options |= {"svm_type": 3, "class_weight": np.empty(0)}  # LIBSVM's code for ε-SVR
    _libsvm.set_verbosity_wrap(0)
    return factor * sum(
        time_call(partial(_libsvm.fit, gram[np.ix_(train, train)], y[train], **options))
        for train, _ in splits
    )
