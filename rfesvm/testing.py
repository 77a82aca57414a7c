"""The contract test suite for backends. It requires pytest.

The suite runs searches on small problems, and compares every decision value that the backend
returns with a new fit of scikit-learn's `SVC`.
"""

import pickle
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Backend, Parent, load_backend
from rfesvm.core.kernels import KERNELS
from rfesvm.core.problem import Problem
from rfesvm.errors import InputError
from rfesvm.selector import RFESVM

# The allowed difference from LIBSVM's decision value. A smaller value may have either sign.
TOLERANCE = 0.005

# Backward elimination down to one feature, whatever the defaults of RFESVM are.
_BASE_PARAMETERS: dict[str, Any] = {
    "C": 1.0,
    "scaling": "standard",
    "class_weight": None,
    "scoring": "accuracy",
    "size": "best",
    "n_jobs": 1,
}

# Each case has the arguments of `_make_dataset` and the parameters of RFESVM.
_CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "second class first": ({"first_label": 1}, {"scoring": "hinge"}),
    "no free support vector": ({"class_sizes": (8, 8)}, {"C": 0.01}),
    "no free support vector, second class first": (
        {"class_sizes": (8, 8), "first_label": 1},
        {"C": 0.01},
    ),
    "no free support vector, rbf": ({"class_sizes": (8, 8)}, {"C": 0.1, "kernel": "rbf"}),
    "no signal": ({"shift": 0.0}, {"scoring": "hinge"}),
    "large C": ({"shift": 2.5}, {"C": 100.0}),
    "balanced class weights": ({"class_sizes": (12, 5)}, {"class_weight": "balanced"}),
    "explicit class weights": (
        {"first_label": 1},
        {"class_weight": {0: 3, 1: 0.5}, "scoring": "hinge"},
    ),
    "three classes": ({"class_sizes": (6, 5, 5), "first_label": 2}, {"class_weight": "balanced"}),
    "three classes, rbf": ({"class_sizes": (6, 5, 5)}, {"kernel": "rbf", "scoring": "hinge"}),
    "class of two samples": ({"class_sizes": (12, 2)}, {}),
    "duplicate samples, discrete values": ({"is_discrete": True}, {"scoring": "hinge"}),
    "categorical feature": ({"has_categorical": True}, {"kernel": "rbf"}),
    "kfold": ({}, {"cv": "kfold", "scoring": "hinge"}),
    "groups": ({"has_groups": True}, {}),
    "C=auto, size=cv": ({}, {"C": "auto", "size": "cv", "class_weight": "balanced"}),
    "forward": ({}, {"strategy": "forward"}),
    "weights": ({}, {"strategy": "weights", "kernel": "rbf", "gamma": 0.7}),
}


class BackendContract:
    """The tests that every backend must pass. Subclass it under a name that starts with `Test`.

    Attributes
    ----------
    backend : str or Backend
        An entry point name, or an instance.
    options : dict, default=None
        Keyword arguments of the backend's constructor.
    kernels : tuple of str, default=("linear", "rbf", "poly", "sigmoid")
        The supported kernels. The backend must raise `InputError` for the others.
    """

    backend: ClassVar[Any]
    options: ClassVar[dict[str, Any] | None] = None
    kernels: ClassVar[tuple[str, ...]] = KERNELS

    @pytest.mark.parametrize("scoring", ["accuracy", "hinge"])
    @pytest.mark.parametrize("kernel", KERNELS)
    def test_kernel_matches_libsvm_or_raises(self, kernel: str, scoring: str) -> None:
        # A small gamma keeps the sigmoid problem nearly convex, so that solvers agree on it.
        gamma = 0.05 if kernel == "sigmoid" else "auto"
        parameters = {"kernel": kernel, "scoring": scoring, "gamma": gamma}
        if kernel in self.kernels:
            self._compare_with_libsvm({}, parameters)
            return
        with pytest.raises(InputError):
            self._compare_with_libsvm({}, parameters)

    @pytest.mark.parametrize("case", _CASES)
    def test_search_decisions_match_libsvm(self, case: str) -> None:
        dataset_arguments, parameters = _CASES[case]
        if parameters.get("kernel", "linear") not in self.kernels:
            parameters = parameters | {"kernel": self.kernels[0]}
        self._compare_with_libsvm(dataset_arguments, parameters)

    def test_held_out_is_independent_of_chunking(self) -> None:
        recorder = self._run_search({}, {"kernel": self.kernels[0], "scoring": "hinge"})
        for problem, parent, changes, signs_only, _ in recorder.calls:
            chunk = recorder.backend.held_out(problem, parent, changes[::-1].copy(), signs_only)
            for change, expected in zip(changes[::-1], chunk, strict=True):
                single = recorder.backend.held_out(problem, parent, np.array([change]), signs_only)
                np.testing.assert_array_equal(single[0], expected)

    def test_held_out_is_unchanged_by_pickling(self) -> None:
        recorder = self._run_search({}, {"kernel": self.kernels[0]})
        assert recorder.backend.parallelism in ("threads", "processes")
        *arguments, expected = recorder.calls[1]
        backend, arguments = pickle.loads(pickle.dumps((recorder.backend, arguments)))
        np.testing.assert_array_equal(backend.held_out(*arguments), expected)

    def _run_search(
        self, dataset_arguments: dict[str, Any], parameters: dict[str, Any]
    ) -> "_RecordingBackend":
        recorder = _RecordingBackend(load_backend(self.backend, self.options))
        selector = RFESVM(backend=recorder, **_BASE_PARAMETERS | parameters)
        selector.fit(*_make_dataset(**dataset_arguments))
        return recorder

    def _compare_with_libsvm(
        self, dataset_arguments: dict[str, Any], parameters: dict[str, Any]
    ) -> None:
        recorder = self._run_search(dataset_arguments, parameters)
        for problem, parent, changes, signs_only, decisions in recorder.calls:
            assert len(decisions) == len(changes)
            for change, actual in zip(changes, decisions, strict=True):
                features = parent.candidate(change)
                expected = _cross_validate_libsvm(problem, features)
                if signs_only:
                    is_nonzero = np.abs(expected) > TOLERANCE
                    actual, expected = np.sign(actual[is_nonzero]), np.sign(expected[is_nonzero])
                _assert_close(actual, expected, f"held-out samples of the features {features}")
        for problem, parent in recorder.fits:
            if len(parent.features):
                X, samples = problem.matrix(parent.features), np.arange(len(problem.y))
                actual = problem.kernel.dot(X, X, parent.coef) + parent.intercept
                expected = _predict_with_libsvm(problem, X, samples, samples)
                _assert_close(actual, expected, f"the fit on the features {parent.features}")


class _HeldOutCall(NamedTuple):
    problem: Problem
    parent: Parent
    changes: Indices
    signs_only: bool
    decisions: Floats


class _RecordingBackend:
    """Forwards each call to a backend, and records its arguments and result."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.parallelism = backend, backend.parallelism
        self.accepts_new_costs = getattr(backend, "accepts_new_costs", False)
        self.fits: list[tuple[Problem, Parent]] = []
        self.calls: list[_HeldOutCall] = []

    def fit(self, problem: Problem, features: Indices, previous: Parent | None) -> Parent:
        parent = self.backend.fit(problem, features, previous)
        self.fits.append((problem, parent))
        return parent

    def held_out(
        self, problem: Problem, parent: Parent, changes: Indices, signs_only: bool
    ) -> Floats:
        decisions = self.backend.held_out(problem, parent, changes, signs_only)
        self.calls.append(_HeldOutCall(problem, parent, changes, signs_only, decisions))
        return decisions


def _make_dataset(
    class_sizes: tuple[int, ...] = (9, 7),
    first_label: int = 0,
    shift: float = 1.2,
    is_discrete: bool = False,
    has_categorical: bool = False,
    has_groups: bool = False,
) -> tuple[pd.DataFrame, Indices, Indices | None]:
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    y = np.roll(y, -np.flatnonzero(y == first_label)[0])
    values = rng.normal(size=(len(y), 3)) + shift * np.outer(y, [1, 0.5, 0])
    X = pd.DataFrame(values.round() if is_discrete else values, columns=["a", "b", "c"])
    if has_categorical:
        X["c"] = rng.choice(["left", "right", "both"], len(y))
    return X, y, np.arange(len(y)) // 2 if has_groups else None


def _cross_validate_libsvm(problem: Problem, features: Indices) -> Floats:
    X, samples, held = problem.matrix(features), np.arange(len(problem.y)), problem.folds.held
    return np.concatenate(
        [
            _predict_with_libsvm(problem, X, np.delete(samples, removed), held[held_slice])
            for removed, held_slice in problem.folds
        ]
    )


def _predict_with_libsvm(problem: Problem, X: Floats, train: Indices, test: Indices) -> Floats:
    """Return (n_test, n_pairs) decision values from fits that do not involve the backend."""
    kernel, decisions = problem.kernel, []
    for pair_signs in problem.signs:
        samples = train[pair_signs[train] != 0]
        signs, costs = pair_signs[samples], problem.costs[samples]
        svc = SVC(
            kernel=kernel.name,
            gamma=kernel.gamma or "auto",
            degree=kernel.degree,
            coef0=kernel.coef0,
            tol=1e-6,
            max_iter=1_000_000,
        ).fit(X[samples], signs, sample_weight=costs)
        values = svc.decision_function(X)
        relative_alpha = np.zeros(len(samples))
        relative_alpha[svc.support_] = np.abs(svc.dual_coef_[0]) / costs[svc.support_]
        # With no free support vector the intercept is the midpoint of an interval. LIBSVM takes
        # an endpoint instead when rounding leaves an α just inside its bound.
        if np.allclose(relative_alpha, relative_alpha.round(), rtol=0, atol=1e-9):
            shifts, is_lower_bound = signs - values[samples], (relative_alpha < 0.5) == (signs > 0)
            values += (shifts[is_lower_bound].max() + shifts[~is_lower_bound].min()) / 2
        decisions.append(values[test])
    return np.column_stack(decisions)


def _assert_close(actual: Floats, expected: Floats, subject: str) -> None:
    message = f"The backend and LIBSVM disagree on {subject}."
    np.testing.assert_allclose(actual, expected, atol=TOLERANCE, rtol=TOLERANCE, err_msg=message)
