"""Sweeps, named experiments, launchers and third-party plugins."""

import math
import os
import signal
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest
import yaml

from rfesvm.app.config.composition import compose_config
from rfesvm.app.config.launcher import open_launcher
from rfesvm.app.config.overrides import parse_command
from tests.app.command.support import (
    MINIMAL_WORK,
    count_checkpoint_entries,
    get_mlflow_runs,
    install_plugin,
    read_result,
    read_tree,
    start_process,
    wait_until,
    write_table,
)

TRACKED = ["data.csv", "output_dir=sweep", *MINIMAL_WORK]
IN_PROCESS = [*TRACKED, "tracking=none", "n_jobs=1"]
EXPERIMENTS = sorted(
    path.name for path in files("rfesvm.experiments").iterdir() if path.name.endswith(".yaml")
)

FAULTY_BACKEND = """
import os

from rfesvm_plugins.sklearn_svc import SklearnBackend


class Plugin(SklearnBackend):
    def __init__(self, fault="none"):
        super().__init__()
        self.fault = fault

    def solve(self, *problem):
        if self.fault == "exit":
            os._exit(1)
        if self.fault == "exception":
            raise RuntimeError("failed")
        return super().solve(*problem)
"""


def read_job_results():
    paths = sorted(Path("sweep").glob("*/result.json"))
    return {path.parent.name: read_result(path.parent) for path in paths}


def get_statuses():
    return {run.info.run_name: run.info.status for run in get_mlflow_runs()[1]}


def test_parallel_sweep_on_new_store_logs_parent_and_children(run_untracked):
    with start_process(*TRACKED, "kernel=linear,rbf", "-m", "n_jobs=2") as process:
        assert process.wait(300) == 0
        assert "Traceback" not in process.stderr.read()
    runs = {run.info.run_name: run for run in get_mlflow_runs()[1]}
    parent = runs.pop("sweep kernel data")
    assert set(runs) == {"linear", "rbf"}
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent.info.run_id}
    assert set(get_statuses().values()) == {"FINISHED"}

    results = read_job_results()
    assert len({result["estimate"]["folds_digest"] for result in results.values()}) == 1
    assert {result["settings"]["n_jobs"] for result in results.values()} == {1}
    expected, _ = run_untracked(*MINIMAL_WORK, "kernel=rbf")
    assert results["job01-kernel=rbf"]["estimate"] == expected["estimate"]
    assert len(pd.read_csv("sweep/comparison.csv")) == 2

    corrected = f"{parent.data.metrics['estimate_balanced_accuracy']:.3f}"
    assert corrected in Path("sweep/report.html").read_text()
    child_report = Path("sweep/job01-kernel=rbf/report.html").read_text()
    assert corrected in child_report
    assert "../report.html" in child_report


def test_refused_job_spares_the_others_and_sweep_resumes(run_command, disabled_report):
    arguments = ["-m", *TRACKED, "n_jobs=1", "C=1,0,2"]
    output = run_command(*arguments)
    assert output.status == 2
    assert "1 of 3 jobs failed" in output.stderr
    assert list(read_job_results()) == ["job00-C=1", "job02-C=2"]
    expected = {"C=1": "FINISHED", "C=0": "FAILED", "C=2": "FINISHED", "sweep C data": "FAILED"}
    assert get_statuses() == expected

    tree = read_tree("sweep/job00-C=1")
    assert "1 of 3 jobs failed" in run_command(*arguments).stderr
    assert "cannot resume" in run_command(*arguments, "C=1,2").stderr
    assert "cannot resume" in run_command(*TRACKED).stderr
    assert read_tree("sweep/job00-C=1") == tree
    assert sum("sweep" in run.info.run_name for run in get_mlflow_runs()[1]) == 1


def test_faulty_backend_plugin_fails_only_its_jobs(working_directory, monkeypatch):
    plugins = {"faulty": FAULTY_BACKEND, "unused": "raise SystemExit('imported, but not chosen')"}
    for name, source in plugins.items():
        install_plugin(working_directory, monkeypatch, "rfesvm.backends", name, source)
    arguments = ["-m", "backend=faulty", "backend.fault=none,exception,exit", "cv=kfold"]
    with start_process(*IN_PROCESS, *arguments, "n_jobs=2") as process:
        assert process.wait(300) == 1
        stderr = process.stderr.read()
    assert "backend.fault=exit: Its process died" in stderr
    assert "backend.fault=exception: RuntimeError: failed" in stderr
    (result,) = read_job_results().values()
    assert result["settings"]["backend"] == {"name": "faulty", "fault": "none"}


def test_sigint_kills_parent_and_child_runs():
    arguments = ["-m", *TRACKED, "C=1,2", "evaluation.permutations=100000", "n_jobs=2"]
    directories = ["sweep/job00-C=1", "sweep/job01-C=2"]
    with start_process(*arguments) as process:
        wait_until(lambda: all(map(count_checkpoint_entries, directories)), process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert list(get_statuses().values()) == ["KILLED"] * 3


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_bundled_experiment_runs_every_job(run_command, disabled_report, name):
    write_table("data.csv", "abc", row_count=12)
    experiment = yaml.safe_load((files("rfesvm.experiments") / name).read_bytes())
    arguments = ["data.csv", "output_dir=sweep", "tracking=none", "n_jobs=1", "evaluation=none"]
    output = run_command(*arguments, f"experiment={Path(name).stem}")
    assert output.status == 0, output.stderr
    sweeps = experiment.get("hydra", {}).get("sweeper", {}).get("params", {})
    job_count = math.prod(len(sweep.split(",")) for sweep in sweeps.values())
    assert len(list(Path("sweep").rglob("result.json"))) == job_count


def test_sweep_over_files_runs_each(run_command, disabled_report):
    write_table("数据 (2).csv", row_count=20)
    assert run_command("-m", *IN_PROCESS, "数据 (2).csv").status == 0
    assert [result["n_samples"] for result in read_job_results().values()] == [24, 20]


def test_optuna_maximizes_nested_estimate_and_extends(run_command, disabled_report):
    space = ["kernel=linear,rbf", "kernel.gamma=interval(0.1,9.0)", "C=tag(log,interval(0.01,9.0))"]
    arguments = ["-m", *IN_PROCESS, "hydra/sweeper=optuna", "hydra.sweeper.n_trials=5", *space]
    assert run_command(*arguments).status == 0
    results = read_job_results()
    estimates = [result["estimate"]["balanced_accuracy"] for result in results.values()]
    best = yaml.safe_load(Path("sweep/optimization_results.yaml").read_bytes())
    assert len(estimates) == 5
    assert min(estimates) < best["best_value"] == max(estimates)

    assert run_command(*arguments, "hydra.sweeper.n_trials=6").status == 0
    extended_results = read_job_results()
    assert len(extended_results) == 6
    assert all(extended_results[name] == result for name, result in results.items())


def test_submitit_runs_locally_and_stores_no_password(run_command, monkeypatch):
    # One password is typed, and the one that it overrides is in an experiment file.
    Path("custom.yaml").write_text("tracking: {uri: 'postgresql://me:hunter1@127.0.0.1/db'}")
    monkeypatch.setenv("RFESVM_TRACKING_URI", "")  # so that the variable is removed afterwards
    arguments = ["experiment=custom.yaml", "tracking.uri=postgresql://me:hunter2@127.0.0.1/db"]
    output = run_command("-m", *IN_PROCESS, "hydra/launcher=submitit_local", *arguments)
    assert output.status == 0, output.stderr
    assert list(read_job_results()) == ["job00"]
    tree = read_tree("sweep")
    assert any(path.suffix == ".pkl" for path in tree)
    assert [path for path, content in tree.items() if content and b"hunter" in content] == []


@pytest.mark.parametrize(
    ("arguments", "job_count", "concurrency", "cores_per_job"),
    [
        ("", 5, 4, 1),
        ("", 2, 2, 2),
        ("hydra.launcher.n_jobs=2", 3, 2, 2),
        ("cluster=local", 2, 1, 4),
        ("hydra/launcher=basic", 2, None, 4),
        ("hydra/launcher=submitit_local", 2, None, 2),
        ("hydra/launcher=submitit_slurm hydra.launcher.cpus_per_task=16", 2, None, 16),
    ],
)
def test_allocate_cores_divides_four_cores(arguments, job_count, concurrency, cores_per_job):
    command = parse_command(["n_jobs=4", f"seed=range({job_count})", *arguments.split()], True)
    with open_launcher(command) as launcher:
        overrides, n_jobs = launcher.allocate_cores()
        launcher_config = compose_config(command.get_fixed_overrides() + overrides).hydra.launcher
    assert (launcher_config.get("n_jobs"), n_jobs) == (concurrency, cores_per_job)


def test_sweep_over_row_filter_runs_each_subset(run_command, disabled_report):
    table = write_table("data.csv", row_count=36)
    table.assign(**{"部位 (main)": ["left lung"] * 16 + ["肝"] * 20}).to_csv(
        "data.csv", index=False
    )
    output = run_command("-m", *IN_PROCESS, "data.where.部位 (main)=left lung,肝")
    assert output.status == 0, output.stderr
    assert [result["n_samples"] for result in read_job_results().values()] == [16, 20]


def test_sweep_reused_workers_read_current_directory(run_command, monkeypatch):
    arguments = [*TRACKED, "tracking=none", "n_jobs=2", "-m", "seed=0,1"]
    assert run_command(*arguments).status == 0
    Path("other").mkdir()
    monkeypatch.chdir("other")
    write_table(Path("data.csv"), names="vwxyz")
    assert run_command(*arguments).status == 0
    results = [read_result(path.parent) for path in Path("sweep").glob("*/result.json")]
    assert [set(result["selected_features"]) <= set("vwxyz") for result in results] == [True, True]
