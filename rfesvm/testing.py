"""The contract test suite for backends. It requires pytest.

The suite runs searches on small problems, and compares every decision value that the backend
returns with a new fit of scikit-learn's `SVC` or `SVR`.
"""

import pickle
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC, SVR

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Backend, Parent, load_backend
from rfesvm.core.kernels import KERNELS
from rfesvm.core.problem import Problem
from rfesvm.core.target import ContinuousTarget
from rfesvm.errors import InputError
from rfesvm.selector import RFESVM, RFESVR

# The allowed difference from LIBSVM's decision value. A smaller value may have either sign.
TOLERANCE = 0.005

# Backward elimination down to one feature, whatever the defaults of the selectors are.
_BASE_PARAMETERS = {"C": 1.0, "scaling": "standard", "size": "best", "n_jobs": 1}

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
_REGRESSION_CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    **{name: ({}, {"kernel": name, "gamma": 0.05}) for name in KERNELS},
    **{name: _CASES[name] for name in ("categorical feature", "groups", "forward", "weights")},
    "no free support vector": ({"class_sizes": (8, 7)}, {"C": 0.001}),
    "large C": ({}, {"C": 100.0}),
    "epsilon=0": ({}, {"epsilon": 0.0}),
    "few support vectors": ({}, {"epsilon": 1.2}),
    "no support vector": ({}, {"epsilon": 5.0}),
    "duplicate samples, discrete values": ({"is_discrete": True}, {}),
    "kfold": ({}, {"cv": "kfold"}),
    "C=auto, size=cv": ({}, {"C": "auto", "size": "cv"}),
}


class BackendContract:
    """The tests that every backend must pass. Subclass it under a name that starts with `Test`.

    A backend without regression must be rejected with `InputError` in the regression cases.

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

    @pytest.mark.parametrize("case", _REGRESSION_CASES)
    def test_regression_matches_libsvm_or_raises(self, case: str) -> None:
        dataset_arguments, parameters = _REGRESSION_CASES[case]
        arguments = dataset_arguments | {"is_continuous": True}, parameters
        supports_regression = getattr(
            load_backend(self.backend, self.options), "supports_regression", False
        )
        if supports_regression and parameters.get("kernel", "linear") in self.kernels:
            self._compare_with_libsvm(*arguments)
            return
        with pytest.raises(InputError):
            self._compare_with_libsvm(*arguments)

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
        X, y, groups = _make_dataset(**dataset_arguments)
        selector = RFESVR() if y.dtype == float else RFESVM(class_weight=None, scoring="accuracy")
        selector.set_params(backend=recorder, **_BASE_PARAMETERS | parameters).fit(X, y, groups)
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
        self.supports_regression = getattr(backend, "supports_regression", False)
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
    is_continuous: bool = False,
) -> tuple[pd.DataFrame, np.ndarray, Indices | None]:
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
    y = np.roll(y, -np.flatnonzero(y == first_label)[0])
    values = rng.normal(size=(len(y), 3)) + shift * np.outer(y, [1, 0.5, 0])
    X = pd.DataFrame(values.round() if is_discrete else values, columns=["a", "b", "c"])
    if has_categorical:
        X["c"] = rng.choice(["left", "right", "both"], len(y))
    if is_continuous:
        y = (3 * y + rng.normal(size=len(y))).round(0 if is_discrete else 3)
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
    """Return (n_test, n_outputs) decision values from fits that do not involve the backend."""
    kernel, target, dual, decisions = problem.kernel, problem.target, problem.dual, []
    model = SVR(epsilon=target.epsilon) if isinstance(target, ContinuousTarget) else SVC()
    model.set_params(kernel=kernel.name, gamma=kernel.gamma or "auto", degree=kernel.degree)
    model.set_params(coef0=kernel.coef0, tol=1e-6, max_iter=1_000_000)
    for targets, min_beta, max_beta in zip(*dual[:3], strict=True):
        samples = train[min_beta[train] < max_beta[train]]
        model.fit(X[samples], targets[samples], sample_weight=problem.costs[samples])
        values = getattr(model, "decision_function", model.predict)(X)
        fractions = np.zeros(len(X))
        fractions[samples[model.support_]] = model.dual_coef_[0]
        fractions /= problem.costs
        # With no free support vector the intercept is the midpoint of an interval. LIBSVM takes
        # an endpoint instead when rounding leaves a β just inside its bound.
        if np.allclose(fractions, fractions.round(), rtol=0, atol=1e-9):
            beta, errors = fractions.round() * problem.costs, targets - values
            lower = (errors - np.where(beta < 0, -1, 1) * dual.epsilon)[samples]
            upper = (errors + np.where(beta > 0, -1, 1) * dual.epsilon)[samples]
            can_rise, can_fall = (beta < max_beta)[samples], (beta > min_beta)[samples]
            values += (lower[can_rise].max() + upper[can_fall].min()) / 2
        decisions.append(values[test])
    return np.column_stack(decisions)


def _assert_close(actual: Floats, expected: Floats, subject: str) -> None:
    message = f"The backend and LIBSVM disagree on {subject}."
    np.testing.assert_allclose(actual, expected, atol=TOLERANCE, rtol=TOLERANCE, err_msg=message)
