"""State reuse, the LIBSVM fallback, interruption, memory and the compilation cache."""

import os
import pickle
import shutil
import signal
import threading
import tracemalloc

import numpy as np
import pytest

from rfesvm.core.backend import PARENT_ONLY
from rfesvm.native import backend as native_backend
from rfesvm.native import engine
from rfesvm.native.backend import NativeBackend
from rfesvm.native.solver import evaluate_candidates, load_solver
from tests.native.problems import make_strict_backend, make_synthetic_problem
from tests.oracles import BOUNDARY_TOLERANCE, compute_refit_decisions, make_loo_splits


@pytest.mark.parametrize(("n_samples", "cv"), [(40, "loo"), (400, "kfold")])
def test_held_out_is_independent_of_chunking_and_pickling(n_samples, cv):
    problem = make_synthetic_problem(n_samples, 8, 3, kernel="rbf", cv=cv)
    backend = make_strict_backend()
    parent = backend.fit(problem, np.arange(6), None)
    expected = backend.held_out(problem, parent, np.arange(8), False)
    unpickled_parent = pickle.loads(pickle.dumps(parent))
    for change in range(8):
        values = backend.held_out(problem, unpickled_parent, np.array([change]), False)
        assert np.array_equal(values[0], expected[change])


def test_fit_with_new_costs_reuses_engine_and_gram():
    problem, backend = make_synthetic_problem(30, 5), make_strict_backend()
    first = backend.fit(problem, np.arange(5), None)
    second = backend.fit(problem.with_costs(problem.costs / 50), np.arange(5), first)
    assert second.engine is first.engine
    assert second.gram is first.gram
    assert np.abs(second.coef).max() == pytest.approx(1 / 50)


def test_fit_with_parent_of_another_problem_starts_cold():
    problem, backend = make_synthetic_problem(30, 5), make_strict_backend()
    unrelated = backend.fit(make_synthetic_problem(30, 5, kernel="rbf"), np.arange(5), None)
    expected = backend.fit(problem, np.arange(5), None).coef
    np.testing.assert_array_equal(backend.fit(problem, np.arange(5), unrelated).coef, expected)


def test_held_out_read_only_arrays_compile_no_second_signature():
    problem, backend = make_synthetic_problem(20, 3), make_strict_backend()
    parent, changes = backend.fit(problem, np.arange(3), None), np.arange(3)
    expected = backend.held_out(problem, parent, changes, False)
    for array in (problem.columns, problem.costs, parent.fractions, parent.gram.matrix, changes):
        array.flags.writeable = False
    np.testing.assert_array_equal(backend.held_out(problem, parent, changes, False), expected)
    assert len(load_solver().signatures) == 1


def test_held_out_tall_data_allocates_no_square_matrix():
    problem, backend = make_synthetic_problem(3000, 3), make_strict_backend()
    load_solver()
    tracemalloc.start()
    try:
        backend.held_out(problem, backend.fit(problem, np.arange(3), None), PARENT_ONLY, False)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * 3000**2 / 2


def test_held_out_unsolved_candidate_falls_back_to_libsvm(monkeypatch):
    problem, backend = make_synthetic_problem(20, 3), NativeBackend()
    parent = backend.fit(problem, np.arange(3), None)
    evaluate = parent.engine.evaluate_candidates

    def fail_second_candidate(*arguments, **keywords):
        solution = evaluate(*arguments, **keywords)
        solution.decisions[1] = np.nan
        return solution._replace(is_solved=False)

    monkeypatch.setattr(parent.engine, "evaluate_candidates", fail_second_candidate)
    expected = compute_refit_decisions(problem.columns[[0, 2]].T, problem.y, make_loo_splits(20))
    values = backend.held_out(problem, parent, np.arange(3), False)
    np.testing.assert_allclose(values[1], expected, atol=BOUNDARY_TOLERANCE)


def test_fit_many_samples_is_interrupted_by_sigint(monkeypatch):
    problem, backend = make_synthetic_problem(20, 3), make_strict_backend()
    expected = backend.fit(problem, np.arange(3), None).coef
    monkeypatch.setattr(engine, "MAX_BLOCKING_SAMPLES", 10)
    np.testing.assert_array_equal(backend.fit(problem, np.arange(3), None).coef, expected)
    test_finished = threading.Event()

    def block_until_test_finishes(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        os.kill(os.getpid(), signal.SIGINT)
        test_finished.wait()

    monkeypatch.setattr(engine.Workspace, "call_solver", block_until_test_finishes)
    original_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            backend.fit(problem, np.arange(3), None)
    finally:
        test_finished.set()
        signal.signal(signal.SIGINT, original_handler)


def test_is_compiled_ignores_age_and_detects_edited_source(tmp_path, monkeypatch):
    load_solver()
    cache_directory = native_backend.find_cache_directory(evaluate_candidates)
    for index_path in cache_directory.glob(f"*{evaluate_candidates.__qualname__}*.nbi"):
        os.utime(shutil.copy(index_path, tmp_path), (0, 0))
    monkeypatch.setattr(native_backend, "find_cache_directory", lambda function: tmp_path)
    assert native_backend.is_compiled()
    monkeypatch.setattr(evaluate_candidates, "__qualname__", "evaluate_candidates_edited")
    assert not native_backend.is_compiled()


@pytest.mark.parametrize("cv", ["loo", "kfold"])
def test_fit_and_hold_out_returns_exactly_the_parent_of_fit(cv):
    problem, backend = make_synthetic_problem(300, 60, kernel="rbf", cv=cv), make_strict_backend()
    expected = backend.fit(problem, np.arange(60), None)
    parent, _ = backend.fit_and_hold_out(problem, np.arange(60), None, False)
    np.testing.assert_array_equal(parent.coef, expected.coef)
