import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from rfesvm import InputError
from rfesvm.core.backend import WarmStarter, load_backend
from rfesvm.core.refit import RefitBackend
from rfesvm.selection import candidate_scorer
from rfesvm_plugins import thundersvm as adapter
from rfesvm_plugins.sklearn_svc import SklearnBackend
from tests.classic import make_classic_selector
from tests.native.problems import make_synthetic_problem
from tests.synthetic import make_classification_data

X, y = make_classification_data(30, 6, shift=2)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sklearn", {"tol": 0}),
        ("sklearn", {"max_iter": -1}),
        ("thundersvm", {"tol": 0}),
        ("thundersvm", {"gpu_id": -1}),
        ("thundersvm", {"gpu_id": "cuda"}),
    ],
)
def test_load_backend_invalid_option_raises(name, options):
    with pytest.raises(InputError, match=f"backend.{next(iter(options))}"):
        load_backend(name, options)


def test_thundersvm_not_installed_raises_with_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "thundersvm", None)
    with pytest.raises(InputError, match=r'pip install "\.\[thundersvm\]"'):
        make_classic_selector(backend="thundersvm").fit(X, y)


def test_thundersvm_receives_gpu_id_and_failed_fit_raises(monkeypatch):
    received = {}
    failing_svc = SimpleNamespace(fit=lambda X, y: None)
    library = SimpleNamespace(SVC=lambda **parameters: received.update(parameters) or failing_svc)
    monkeypatch.setitem(sys.modules, "thundersvm", library)
    monkeypatch.setattr(adapter, "_require_device", lambda gpu_id: None)
    selector = make_classic_selector(backend="thundersvm", backend_options={"gpu_id": np.int64(2)})
    with pytest.raises(InputError, match="could not be solved"):
        selector.fit(X, y)
    assert (received["gpu_id"], type(received["gpu_id"])) == (2, int)


def test_sklearn_unconverged_fit_raises():
    with pytest.raises(InputError, match="could not be solved"):
        make_classic_selector(backend="sklearn", backend_options={"max_iter": 2}).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_refit_backend_leave_one_out_skips_most_fits(kernel):
    class CountingBackend(SklearnBackend):
        fit_count = 0

        def solve(self, *arguments):
            CountingBackend.fit_count += 1
            return super().solve(*arguments)

    history = make_classic_selector(kernel, backend=CountingBackend()).fit(X, y).history_
    assert 0 < CountingBackend.fit_count < len(history) * len(y) / 2


class BoundedBackend(RefitBackend):
    """Returns α = C, which is optimal for equal class sizes and a small C."""

    needs_gram = False

    def solve(self, gram, X, signs, costs, kernel):
        assert gram is None
        return signs * costs


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_search_without_gram_allocates_no_square_matrix(kernel):
    n_samples = 3000
    selector = make_classic_selector(
        kernel, C=1e-5, backend=BoundedBackend(), cv=2, strategy="weights"
    )
    selector.fit(*make_classification_data(20, 2))  # Completes the lazy imports.
    X, y = make_classification_data(n_samples, 2)
    tracemalloc.start()
    try:
        selector.fit(X, y).predict(X)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * n_samples**2 / 10


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_thundersvm_own_decision_values_match_native(kernel, n_classes, monkeypatch):
    pytest.importorskip("thundersvm")
    problem = make_synthetic_problem(45, 3, n_classes, kernel=kernel, cv="kfold")
    monkeypatch.setattr(adapter, "MIN_SAMPLES_TO_EVALUATE", 0)
    monkeypatch.delattr("rfesvm.core.kernels.Kernel.dot")
    (fit, values), (expected_fit, expected) = (
        WarmStarter(load_backend(name)).fit_and_hold_out(problem, np.arange(3), False)
        for name in ("thundersvm", "native")
    )
    np.testing.assert_allclose(values, expected, atol=1e-3)
    np.testing.assert_allclose(fit.intercept, expected_fit.intercept, atol=1e-3)


def test_thundersvm_aborting_library_raises_with_cuda_message(tmp_path, monkeypatch):
    (tmp_path / "thundersvm.py").write_text(
        "import os\n"
        "def SVC(**parameters):\n"
        "    print('CUDA driver version is insufficient', 'Aborting', sep='\\n', flush=True)\n"
        "    os._exit(134)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "thundersvm", SimpleNamespace())
    with pytest.raises(InputError, match=r"gpu_id=7 \(CUDA driver version is insufficient\)"):
        load_backend("thundersvm", {"gpu_id": 7})


def test_thundersvm_history_is_independent_of_n_jobs(monkeypatch):
    pytest.importorskip("thundersvm")
    monkeypatch.setattr(candidate_scorer, "MIN_PARALLEL_SECONDS", {"processes": 0})
    serial, parallel = (
        make_classic_selector(backend="thundersvm", n_jobs=n_jobs).fit(X, y).history_
        for n_jobs in (1, 2)
    )
    assert parallel.equals(serial)
