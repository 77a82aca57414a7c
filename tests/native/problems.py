"""Problems and a backend for testing the native solver in isolation."""

import numpy as np

from rfesvm.core.folds import make_folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem
from rfesvm.native.backend import NativeBackend
from tests.oracles import standardize_columns
from tests.synthetic import make_classification_data


def make_strict_backend():
    """Return the native backend without its fallback, which would hide a failure."""
    backend = NativeBackend()
    backend.fallback = None
    return backend


def make_problem(Z, y, kernel="linear", costs=1.0, cv="loo"):
    starts, costs = np.arange(Z.shape[1] + 1), np.broadcast_to(costs, len(y)).astype(float)
    folds = make_folds(cv, Z, y, None, 0)
    return Problem(Z.T.copy(), starts, y, y.max() + 1, costs, Kernel(kernel, coef0=1.0), folds)


def make_synthetic_problem(n_samples, n_features, n_classes=2, **parameters):
    X, y = make_classification_data(n_samples, n_features, n_classes)
    return make_problem(standardize_columns(X), y, **parameters)


def make_random_problem(seed):
    """Draw a small problem with ties, duplicates, low rank, heavy tails or extreme costs."""
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.choice([8, 15, 16, 40, 90]), rng.choice([2, 3, 6, 40])
    n_classes = rng.choice([2, 3])
    prevalences = rng.dirichlet(np.full(n_classes, 2))
    drawn_labels = rng.choice(n_classes, n_samples - 2 * n_classes, p=prevalences)
    y = np.r_[np.arange(n_classes).repeat(2), drawn_labels]
    X = rng.normal(size=(n_samples, n_features))
    X[:, 1] += y * rng.choice([0, 1, 3])
    X = [
        X,
        X.round(),
        (X > 0) * 1.0,
        X[rng.integers(n_samples // 2, size=n_samples)],
        X[:, [1] * n_features],
        np.exp(2 * X),
    ][seed % 6]
    X[0] += X.std(axis=0) == 0
    costs = rng.choice([1e-8, 0.01, 1, 100]) * rng.choice([1, 1, 2.5], n_classes)[y]
    kernel, cv = rng.choice(["linear", "rbf", "poly"]), rng.choice(["loo", "loo", "kfold"])
    return make_problem(standardize_columns(X), y, str(kernel), costs, str(cv))
