import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels

from rfesvm.core import kernels
from rfesvm.core.kernels import KERNELS, Kernel

PARAMETERS = {"gamma": 0.3, "degree": 3, "coef0": 0.5}


@pytest.fixture(params=KERNELS)
def kernel(request, monkeypatch):
    monkeypatch.setattr(kernels, "BLOCK_SIZE", 0)
    return Kernel(request.param, **PARAMETERS)


def make_samples_and_coef():
    rng = np.random.default_rng(0)
    return rng.normal(size=(50, 4)), rng.normal(size=(3, 50)) * (rng.random(50) < 0.8)


def compute_expected_matrix(kernel, A, B):
    return pairwise_kernels(A, B, metric=kernel.name, filter_params=True, **PARAMETERS)


def test_matrix_and_blockwise_dot_equal_sklearn(kernel):
    X, coef = make_samples_and_coef()
    expected = compute_expected_matrix(kernel, X[:37], X)
    np.testing.assert_allclose(kernel.matrix(X[:37], X), expected, atol=1e-12)
    np.testing.assert_allclose(kernel.dot(X[:37], X, coef), expected @ coef.T, atol=1e-11)


def test_dot_without_support_vectors_is_zero(kernel):
    X, coef = make_samples_and_coef()
    np.testing.assert_array_equal(kernel.dot(X, X, 0 * coef), np.zeros((50, 3)))


def test_column_weights_blockwise_equal_finite_differences(kernel):
    X, coef = make_samples_and_coef()

    def compute_squared_norm(factors):
        scaled = X * np.sqrt(factors)
        return np.trace(coef @ compute_expected_matrix(kernel, scaled, scaled) @ coef.T)

    expected = [
        (compute_squared_norm(1 + step) - compute_squared_norm(1 - step)) / 2e-5
        for step in 1e-5 * np.eye(4)
    ]
    assert kernel.column_weights(X, coef) == pytest.approx(expected, rel=1e-5)
