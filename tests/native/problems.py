"""Problems and a backend for testing the native solver in isolation."""

import numpy as np

from rfesvm.core.folds import make_folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem
from rfesvm.core.target import ClassTarget, ContinuousTarget, Target
from rfesvm.native.backend import NativeBackend
from tests.oracles import standardize_columns
from tests.synthetic import make_classification_data


def make_strict_backend():
    """Return the native backend without its fallback, which would hide a failure."""
    backend = NativeBackend()
    backend.fallback = None
    return backend


def make_problem(Z, y, kernel="linear", costs=1.0, cv="loo"):
    """`y` is a Target, or class codes."""
    target = y if isinstance(y, Target) else ClassTarget(y, np.arange(y.max() + 1))
    starts, costs = np.arange(Z.shape[1] + 1), np.broadcast_to(costs, len(Z)).astype(float)
    folds = make_folds(cv, Z, target, None, 0)
    return Problem(Z.T.copy(), starts, target, costs, Kernel(kernel, coef0=1.0), folds)


def make_synthetic_problem(n_samples, n_features, n_classes=2, **parameters):
    """With `n_classes=0`, the target is continuous."""
    X, y = make_classification_data(n_samples, n_features, n_classes or 2)
    if n_classes == 0:
        y = ContinuousTarget.from_labels(X[:, 0] + np.random.default_rng(1).normal(size=len(y)))
    return make_problem(standardize_columns(X), y, **parameters)


def make_random_problem(seed, task="classification", shape=None):
    """Draw a small problem with ties, duplicates, low rank, heavy tails or extreme costs."""
    rng = np.random.default_rng(seed)
    n_samples, n_features = rng.choice([8, 15, 16, 40, 90]), rng.choice([2, 3, 6, 40])
    n_samples, n_features = shape or (n_samples, n_features)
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
    if task == "regression":
        values = y + rng.choice([0, 0.1, 1]) * rng.normal(size=n_samples)
        labels = [values, values.round(), np.exp(values), X[:, 1]][rng.integers(4)]
        y, costs = ContinuousTarget.from_labels(labels, rng.choice([0, 0.1, 0.1, 0.5, 3])), costs[0]
    return make_problem(standardize_columns(X), y, str(kernel), costs, str(cv))
