"""The solver's results against the KKT conditions and against SVC's decision values."""

from itertools import product

import numpy as np
import pytest

from rfesvm.core.backend import PARENT_ONLY
from rfesvm.core.target import ContinuousTarget
from rfesvm.native import engine
from tests.native.problems import (
    make_problem,
    make_random_problem,
    make_strict_backend,
    make_synthetic_problem,
)
from tests.oracles import (
    BOUNDARY_TOLERANCE,
    compute_kkt_violation,
    compute_refit_decisions,
    compute_svr_kkt_violation,
    compute_svr_predictions,
    make_loo_splits,
    standardize_columns,
)
from tests.synthetic import make_classification_data

parametrize_task = pytest.mark.parametrize("task", ["classification", "regression"])


def assert_fit_is_optimal(problem, parent):
    Z = problem.matrix(parent.features)
    if problem.target.task == "regression":
        fit = problem.costs[0], problem.target.epsilon, parent.coef[0], parent.intercept[0]
        assert compute_svr_kkt_violation(Z, problem.y, *fit, problem.kernel.name) < 1e-5
        return
    for signs, coef, intercept in zip(problem.signs, parent.coef, parent.intercept, strict=True):
        in_pair = signs != 0
        fit = Z[in_pair], signs[in_pair], problem.costs[in_pair], coef[in_pair], intercept
        assert compute_kkt_violation(*fit, problem.kernel.name) < 1e-5
        assert not coef[~in_pair].any()


def assert_held_out_values_are_exact(problem):
    """Compare a candidate's folds with cold-started fits that satisfy the KKT conditions."""
    backend, kernel = make_strict_backend(), problem.kernel
    parent = backend.fit(problem, np.arange(problem.n_features), None)
    values = backend.held_out(problem, parent, np.array([0]), False)[0]
    if problem.target.task == "classification":
        signs = backend.held_out(problem, parent, np.array([0]), True)[0]
        is_nonzero = np.abs(values) > 1e-5
        assert np.array_equal(values[is_nonzero] > 0, signs[is_nonzero] > 0)
    Z = problem.columns[1:].T
    for removed, held_slice in list(problem.folds)[:: max(len(problem.folds) // 6, 1)]:
        train = np.delete(np.arange(len(Z)), removed)
        target = problem.target.take_rows(train)
        fold_problem = make_problem(Z[train], target, kernel.name, problem.costs[train])
        fit = backend.fit(fold_problem, np.arange(fold_problem.n_features), None)
        assert_fit_is_optimal(fold_problem, fit)
        expected = kernel.matrix(Z[problem.folds.held[held_slice]], Z[train]) @ fit.coef.T
        np.testing.assert_allclose(values[held_slice], expected + fit.intercept, 1e-5, 1e-5)


@pytest.mark.parametrize("seed", range(120))
@parametrize_task
def test_fit_warm_started_satisfies_kkt_conditions(seed, task):
    problem, backend, parent = make_random_problem(seed, task), make_strict_backend(), None
    for size in sorted({problem.n_features, problem.n_features - 1, 2, 1}, reverse=True):
        parent = backend.fit(problem, np.arange(size), parent)
        assert_fit_is_optimal(problem, parent)


@pytest.mark.parametrize("seed", range(40))
def test_fit_after_cost_change_satisfies_kkt_conditions(seed):
    problem, backend, parent = make_random_problem(seed), make_strict_backend(), None
    class_factors = np.array([0.2, 1, 3])[problem.y]
    for factor, size in ((1, problem.n_features), (0.1, 2), (4, 2), (class_factors, 2), (1, 1)):
        rescaled = problem.with_costs(factor * problem.costs)
        parent = backend.fit(rescaled, np.arange(size), parent)
        assert_fit_is_optimal(rescaled, parent)


@pytest.mark.parametrize("seed", range(120))
@parametrize_task
def test_held_out_along_path_equals_cold_fits(seed, task):
    assert_held_out_values_are_exact(make_random_problem(seed, task))


@pytest.mark.parametrize("seed", range(60))
@parametrize_task
def test_held_out_without_path_equals_cold_fits(seed, task, monkeypatch):
    monkeypatch.setattr(engine, "MAX_PATH_REMOVALS", 0)
    assert_held_out_values_are_exact(make_random_problem(seed, task))


@pytest.mark.parametrize("cv", ["loo", "kfold"])
@pytest.mark.parametrize(
    ("kernel", "n_features", "n_classes"),
    # Tall data has no Gram matrix. With 60 features, RBF has enough free samples for SMO to finish.
    [("linear", 4, 3), ("poly", 4, 2), *product(["linear", "rbf"], [4, 60], [0, 2])],
)
def test_held_out_with_cache_evictions_equals_cold_fits(
    kernel, n_features, n_classes, cv, monkeypatch
):
    monkeypatch.setattr(engine, "MAX_CACHE_SIZE", 0)
    problem = make_synthetic_problem(400, n_features, n_classes, kernel=kernel, cv=cv)
    assert_held_out_values_are_exact(problem)


@pytest.mark.parametrize(
    ("kernel", "n_features", "C"), [("linear", 5, 1), ("poly", 3, 1), ("rbf", 3, 1), ("rbf", 8, 10)]
)
@pytest.mark.parametrize("n_classes", [0, 2])
def test_held_out_with_smo_working_sets_equals_cold_fits(kernel, n_features, C, n_classes):
    problem = make_synthetic_problem(1300, n_features, n_classes, kernel=kernel, costs=C, cv=2)
    assert_held_out_values_are_exact(problem)


def make_degenerate_cases():
    X, y = make_classification_data(24, 2)
    noise = np.random.default_rng(3).normal(size=(24, 1))
    return {
        "one feature": (X[:, :1], y, 1.0),
        "zero weight vector": (noise, (np.arange(24) < 6) * 1, 1.0),
        "no free support vector": (X, y, 0.01),
        "duplicate samples": (np.r_[X[:12], X[:12]], np.r_[y[:12], y[:12]], 1.0),
        "duplicates with opposite labels": (np.r_[X[:12], X[:12]], np.r_[y[:12], 1 - y[:12]], 1.0),
        "duplicate columns": (X[:, [0, 0, 1, 0]], y, 1.0),
        "discrete features": ((X > 0.5) * 1.0, y, 1.0),
        "class of two samples": (X, (np.arange(24) < 2) * 1, 1.0),
        "C=1e-8": (X, y, 1e-8),
        "C=1e8": (X + 6 * y[:, None], y, 1e8),
    }


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("case", make_degenerate_cases())
def test_held_out_degenerate_problem_equals_libsvm(case, kernel):
    X, y, C = make_degenerate_cases()[case]
    Z, backend = standardize_columns(X), make_strict_backend()
    problem = make_problem(Z, y, kernel, C)
    parent = backend.fit(problem, np.arange(X.shape[1]), None)
    values = backend.held_out(problem, parent, PARENT_ONLY, False)[0]
    # In some sample orders LIBSVM leaves an α one ulp below C, and treats that sample as free.
    splits = make_loo_splits(len(y))
    errors = [
        abs(values - compute_refit_decisions(Z, y, ordered_splits, kernel, C=C))
        for ordered_splits in (splits, [(train[::-1], test) for train, test in splits])
    ]
    assert np.minimum(*errors).max() < BOUNDARY_TOLERANCE


@pytest.mark.parametrize("epsilon", [0, 0.1, 0.9, 5])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("case", list(make_degenerate_cases())[:-1])
def test_held_out_degenerate_regression_equals_libsvm(case, kernel, epsilon):
    X, codes, C = make_degenerate_cases()[case]
    # The labels tie, except with ε = 0.1.
    labels = codes + (epsilon == 0.1) * np.random.default_rng(0).normal(size=len(X))
    Z, target = standardize_columns(X), ContinuousTarget.from_labels(labels, epsilon)
    problem, backend = make_problem(Z, target, kernel, C), make_strict_backend()
    _, values = backend.fit_and_hold_out(problem, np.arange(X.shape[1]), None, False)
    splits = make_loo_splits(len(Z))
    expected = compute_svr_predictions(Z, target.y, splits, kernel, C=C, epsilon=epsilon)
    np.testing.assert_allclose(values[0, :, 0], expected, atol=1e-3)


def test_fit_without_free_sample_has_midpoint_intercept():
    # All α = C, so w = 0.01·(1 + 2 + 1 + 4), and b may lie anywhere from −1 + 2w to 1 − 4w.
    problem = make_problem(np.array([[-2.0], [-1], [1], [4]]), np.array([0, 0, 1, 1]), costs=0.01)
    parent = make_strict_backend().fit(problem, np.arange(1), None)
    assert parent.intercept == pytest.approx([-0.08])


def test_fit_large_c_with_overlapping_classes_is_optimal():
    X, y = make_classification_data(60, 2, shift=0.5)
    problem = make_problem(standardize_columns(X), y, costs=1e6)
    assert_fit_is_optimal(problem, make_strict_backend().fit(problem, np.arange(2), None))


def test_fit_after_many_gram_updates_does_not_drift():
    problem, backend, parent = make_synthetic_problem(20, 1000), make_strict_backend(), None
    for size in range(1000, 2, -1):
        parent = backend.fit(problem, np.arange(size), parent)
    cold_parent = backend.fit(problem, np.arange(3), None)
    values = [backend.held_out(problem, fit, PARENT_ONLY, False) for fit in (parent, cold_parent)]
    np.testing.assert_allclose(*values, atol=1e-10)
