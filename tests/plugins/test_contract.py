import importlib.util

import numpy as np
import pytest

from rfesvm import InputError
from rfesvm.core.refit import RefitBackend
from rfesvm.selector import RFESVR
from rfesvm.testing import BackendContract
from rfesvm_plugins.sklearn_svc import SklearnBackend
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data

requires_thundersvm = pytest.mark.skipif(
    not importlib.util.find_spec("thundersvm"), reason="the CPU build requires Linux x86-64"
)


class TestNative(BackendContract):
    backend = "native"


class TestSklearn(BackendContract):
    backend = "sklearn"


@requires_thundersvm
class TestThunderSVM(BackendContract):
    backend = "thundersvm"
    kernels = ("linear", "rbf", "poly")


class LeakingBackend(SklearnBackend):
    """Predicts each sample from a fit that was trained on it."""

    def held_out(self, problem, parent, changes, signs_only):
        decisions = []
        for change in changes:
            fit = self.fit(problem, parent.candidate(change), None)
            X = problem.matrix(fit.features)
            decisions.append(problem.kernel.matrix(X, X) @ fit.coef.T + fit.intercept)
        return np.array(decisions)[:, problem.folds.held]


def test_contract_leaking_backend_fails():
    suite = type("Suite", (BackendContract,), {"backend": LeakingBackend()})()
    with pytest.raises(AssertionError, match="disagree on held-out samples"):
        suite.test_kernel_matches_libsvm_or_raises("rbf", "accuracy")


@requires_thundersvm
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_history_is_equal_across_backends(kernel):
    X, y = make_classification_data(30, 5)
    expected, *histories = (
        make_classic_selector(kernel, backend=name).fit(X, y).history_
        for name in ("native", "sklearn", "thundersvm")
    )
    assert all(history.equals(expected) for history in histories)


class ClassOnlyBackend(RefitBackend):
    def solve(self, *arguments):
        return SklearnBackend().solve(*arguments)


def test_backend_without_regression_classifies_and_rejects_regression():
    X, y = make_classification_data(12, 2)
    actual, expected = (
        make_classic_selector(backend=backend).fit(X, y).history_
        for backend in (ClassOnlyBackend(), "native")
    )
    assert actual.equals(expected)
    with pytest.raises(InputError, match="ClassOnlyBackend backend supports only classification"):
        RFESVR(backend=ClassOnlyBackend()).fit(X, X[:, 0])
