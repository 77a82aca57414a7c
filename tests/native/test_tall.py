"""Newton's method with a working set, against the KKT conditions and the dual methods."""

import tracemalloc

import numpy as np
import pytest

from rfesvm.core.backend import PARENT_ONLY
from rfesvm.native import tall
from rfesvm.native.backend import NativeBackend
from tests.native.problems import (
    make_problem,
    make_random_problem,
    make_strict_backend,
    make_synthetic_problem,
)
from tests.native.test_solver import assert_fit_is_optimal


@pytest.fixture(autouse=True)
def _lower_sample_limit(monkeypatch):
    monkeypatch.setattr(tall, "MIN_SAMPLES", 200)


def evaluate_changes(problem):
    """Fit all features but the last; then hold out that subset, a removal and an addition."""
    backend, features = make_strict_backend(), np.arange(problem.n_features - 1)
    parent = backend.fit(problem, features, backend.fit(problem, features[:1], None))
    assert_fit_is_optimal(problem, parent)
    return parent, backend.held_out(problem, parent, np.array([-1, 0, len(features)]), False)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("seed", range(36))
def test_held_out_tall_problem_equals_dual_methods(seed, task, monkeypatch):
    drawn = make_random_problem(seed, task, shape=(240, 3 + seed % 5))
    problem = make_problem(drawn.columns.T, drawn.target, costs=drawn.costs, cv="kfold")
    assert tall.is_tall(problem, np.arange(problem.n_features))
    if seed >= 30:
        monkeypatch.setattr(tall, "MAX_ITERATIONS", 1)  # The result must not depend on Newton.
    parent, values = evaluate_changes(problem)
    monkeypatch.setattr(tall, "MIN_SAMPLES", np.inf)
    expected_parent, expected = evaluate_changes(problem)
    np.testing.assert_allclose(values, expected, atol=1e-5)
    np.testing.assert_allclose(parent.intercept, expected_parent.intercept, atol=1e-5)


def test_held_out_classes_absent_from_training_are_never_predicted():
    y = np.arange(240) % 3
    X = np.random.default_rng(0).normal(size=(240, 2))
    problem = make_problem(X, y, cv=[(np.flatnonzero(y == 2), np.flatnonzero(y != 2))])
    _, values = make_strict_backend().fit_and_hold_out(problem, np.arange(2), None, False)
    np.testing.assert_allclose(values[0], np.tile([0, 1, 1], (160, 1)))


def test_held_out_unsolved_working_set_falls_back_to_libsvm(monkeypatch):
    problem = make_synthetic_problem(240, 3, cv="kfold")
    _, expected = NativeBackend().fit_and_hold_out(problem, np.arange(3), None, False)
    monkeypatch.setattr(tall, "_optimize_working_set", lambda *arguments: np.nan)
    _, values = NativeBackend().fit_and_hold_out(problem, np.arange(3), None, False)
    np.testing.assert_allclose(values, expected, atol=0.005)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_held_out_memory_is_linear_in_samples(n_classes):
    problem, backend = make_synthetic_problem(4000, 70, n_classes, cv=2), make_strict_backend()
    backend.fit(problem, np.arange(2), None)  # Loads the solver.
    tracemalloc.start()
    try:
        backend.held_out(problem, backend.fit(problem, np.arange(70), None), PARENT_ONLY, False)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * problem.columns.nbytes
