"""ThunderSVM's GPU build on problems larger than its working set of 1,024 samples."""

import numpy as np
import pytest

from experiments.benchmarks.measure import find_thundersvm_gpu
from rfesvm.selector import RFESVR
from rfesvm.testing import TOLERANCE
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data

pytestmark = pytest.mark.skipif(
    find_thundersvm_gpu() is None, reason="requires a GPU and ThunderSVM's GPU build"
)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_thundersvm_gpu_search_matches_native(kernel):
    X, y = make_classification_data(3000, 6, class_sizes=(2000, 1000))
    parameters = {"cv": "kfold", "strategy": "weights", "class_weight": "balanced", "size": 2}
    actual, expected = (
        make_classic_selector(kernel, backend=name, scoring="hinge", n_jobs=1, **parameters).fit(
            X, y
        )
        for name in ("thundersvm", "native")
    )
    np.testing.assert_array_equal(actual.support_, expected.support_)
    np.testing.assert_allclose(actual.history_["score"], expected.history_["score"], atol=1e-3)
    np.testing.assert_allclose(
        actual.decision_function(X), expected.decision_function(X), TOLERANCE, TOLERANCE
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_thundersvm_gpu_regression_matches_native(kernel):
    X, _ = make_classification_data(3000, 6)
    y = X[:, 0] + X[:, 1] + np.random.default_rng(1).normal(size=len(X))
    parameters = {"C": 0.1, "cv": "kfold", "strategy": "weights", "size": 2, "n_jobs": 1}
    actual, expected = (
        RFESVR(kernel, backend=name, **parameters).fit(X, y) for name in ("thundersvm", "native")
    )
    np.testing.assert_allclose(actual.history_["score"], expected.history_["score"], atol=1e-3)
    np.testing.assert_allclose(actual.predict(X), expected.predict(X), TOLERANCE, TOLERANCE)
