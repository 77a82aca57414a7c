"""The number of concurrent outer folds, on a simulated machine with 64 cores."""

import pytest
from threadpoolctl import ThreadpoolController

from rfesvm import RFESVM, nested_estimate
from rfesvm.evaluation import nested
from rfesvm.evaluation.jobs import JobRunner
from rfesvm.evaluation.nested import count_concurrent_folds
from rfesvm.parallel import run_jobs
from tests.synthetic import make_classification_data


@pytest.fixture(autouse=True)
def simulate_many_cores(monkeypatch):
    monkeypatch.setattr("joblib._parallel_backends.cpu_count", lambda: 64)


@pytest.mark.parametrize(
    ("n_jobs", "shape", "expected"),
    [
        (-1, (56, 30), 64),
        (-2, (56, 30), 63),
        (-1, (500, 5000), 8),
        (-1, (500, 20_000), 2),
        (-1, (2000, 50_000), 2),
        (-1, (10_000, 5), 5),
        (16, (500, 20_000), 16),
        (None, (56, 30), 1),
    ],
)
def test_count_concurrent_folds_limits_only_negative_n_jobs(n_jobs, shape, expected):
    assert count_concurrent_folds(n_jobs, *shape) == expected


def test_nested_estimate_beyond_memory_budget_runs_two_folds_at_once(monkeypatch):
    job_counts = []

    def record_job_count(function, items, n_jobs, parallelism):
        job_counts.append(n_jobs)
        return run_jobs(function, items, n_jobs, parallelism)

    monkeypatch.setattr(nested, "run_jobs", record_job_count)
    monkeypatch.setattr(nested, "MEMORY_BUDGET_BYTES", 1)
    nested_estimate(RFESVM(n_jobs=-1), *make_classification_data(20, 4), folds=3, baselines=[])
    assert job_counts == [2]


def test_nested_estimate_limits_blas_threads_only_during_folds(monkeypatch):
    blas, thread_counts = ThreadpoolController().select(user_api="blas"), set()
    run_job = JobRunner.run_job

    def get_thread_counts():
        return {library["num_threads"] for library in blas.info()}

    def record_thread_counts(runner, job):
        thread_counts.update(get_thread_counts())
        return run_job(runner, job)

    if not blas.info():
        pytest.skip("threadpoolctl cannot control this BLAS.")
    monkeypatch.setattr(JobRunner, "run_job", record_thread_counts)
    with blas.limit(limits=2):
        nested_estimate(RFESVM(n_jobs=2), *make_classification_data(20, 4), folds=3, baselines=[])
        assert thread_counts == {1}
        assert get_thread_counts() == {2}
