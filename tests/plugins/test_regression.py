"""ε-SVR on the backends that refit each fold, against scikit-learn's SVR."""

import numpy as np
import pytest

from rfesvm import InputError
from rfesvm.core.backend import WarmStarter, load_backend
from rfesvm.core.refit import RefitBackend
from rfesvm.core.target import ContinuousTarget
from tests.native.problems import make_problem
from tests.oracles import compute_svr_predictions, make_loo_splits


@pytest.mark.parametrize(("C", "epsilon"), [(1, 0.1), (0.01, 0), (10, 0.5), (1, 5)])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("name", ["sklearn", "thundersvm"])
def test_held_out_regression_equals_svr(name, kernel, C, epsilon):
    pytest.importorskip(name)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15, 2))
    target = ContinuousTarget.from_labels(X[:, 0] + rng.normal(size=15), epsilon)
    starter = WarmStarter(load_backend(name, task="regression"))
    _, values = starter.fit_and_hold_out(make_problem(X, target, kernel, C), np.arange(2), False)
    splits = make_loo_splits(15)
    expected = compute_svr_predictions(X, target.y, splits, kernel, C=C, epsilon=epsilon)
    np.testing.assert_allclose(values[0, :, 0], expected, atol=0.005)


def test_load_backend_without_regression_raises():
    class ClassOnlyBackend(RefitBackend):
        def solve(self, gram, X, signs, costs, kernel):
            return signs * costs

    backend = ClassOnlyBackend()
    assert load_backend(backend) is backend
    with pytest.raises(InputError, match="ClassOnlyBackend backend supports only classification"):
        load_backend(backend, task="regression")
