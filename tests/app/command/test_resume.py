"""A stopped run resumes from its checkpoint, and ends with the result of an uninterrupted one."""

import errno
import os
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from rfesvm.app.execution.checkpoint import CheckpointLog
from rfesvm.app.tracking.tracker import MlflowTracker
from rfesvm.selection.candidate_scorer import CandidateScorer
from tests.app.command.support import (
    MINIMAL_WORK,
    count_checkpoint_entries,
    get_logged_rounds,
    get_mlflow_runs,
    read_result,
    read_tree,
    start_process,
    wait_until,
    write_regression_table,
    write_table,
)

WITH_PERMUTATIONS = [*MINIMAL_WORK, "evaluation.permutations=3"]


@pytest.fixture
def stop_after(run_command, disabled_report, monkeypatch):
    """Run the command, and raise `error` in it after `entry_count` new checkpoint entries."""

    def run_and_stop(entry_count, *arguments, error=KeyboardInterrupt):
        append_entry, counter = CheckpointLog._append_entry, count(1)

        def append_entry_and_stop(self, **entry):
            append_entry(self, **entry)
            if next(counter) == entry_count:
                raise error

        with monkeypatch.context() as patch:
            patch.setattr(CheckpointLog, "_append_entry", append_entry_and_stop)
            return run_command("data.csv", "n_jobs=1", "output_dir=run", *arguments)

    return run_and_stop


def assert_equal_runs(directory, expected_directory):
    for name in ("candidates.csv", "predictions.csv"):
        assert Path(directory, name).read_bytes() == Path(expected_directory, name).read_bytes()
    assert read_result(directory)["estimate"] == read_result(expected_directory)["estimate"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["evaluation.folds=3", "evaluation.permutations=3"],
        [*WITH_PERMUTATIONS, "C=[0.1,10]"],
        [*WITH_PERMUTATIONS, "strategy=floating"],
        [*WITH_PERMUTATIONS, "strategy=weights"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_repeatedly_stopped_run_equals_uninterrupted(stop_after, run_untracked, arguments):
    statuses = (stop_after(3, "tracking=none", *arguments).status for _ in range(30))
    start_count = next(index for index, status in enumerate(statuses, 1) if status == 0)
    run_untracked(*arguments, output_directory="expected")
    assert start_count >= 3
    assert_equal_runs("run", "expected")


def test_stopped_regression_equals_uninterrupted(stop_after, run_untracked):
    write_regression_table("data.csv")
    arguments = ["evaluation.folds=3", "evaluation.baselines=ridge"]
    statuses = (stop_after(3, "tracking=none", *arguments).status for _ in range(30))
    assert next(index for index, status in enumerate(statuses, 1) if status == 0) >= 3
    assert "r2" in run_untracked(*arguments, output_directory="expected")[0]["estimate"]
    assert_equal_runs("run", "expected")


def test_resume_does_not_rescore_finished_work(stop_after, run_untracked, monkeypatch):
    stop_after(5 + 3 + 2 + 3, "tracking=none", *WITH_PERMUTATIONS)
    monkeypatch.delattr(CandidateScorer, "score_candidates")
    result, _ = run_untracked(*WITH_PERMUTATIONS)
    assert len(result["estimate"]["permutation"]["null"]) == 3


def test_resume_with_other_data_or_settings_is_refused(stop_after, run_command):
    output = stop_after(2, "tracking=none")
    assert output.status == 130
    assert "output_dir=run" in output.stderr
    tree = read_tree("run")
    assert "kernel was linear" in run_command("data.csv", "output_dir=run", "kernel=rbf").stderr
    write_table("data.csv", row_count=26)
    assert "the data has changed" in run_command("data.csv", "output_dir=run").stderr
    assert read_tree("run") == tree


@pytest.mark.parametrize("sweep_arguments", [[], ["-m", "C=1,2"]])
@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyboardInterrupt, 130), (OSError(errno.ENOSPC, "No space left on device"), 2)],
)
def test_interrupt_or_full_disk_names_one_directory(stop_after, sweep_arguments, error, status):
    error = error if isinstance(error, type) else OSError(*error.args)
    arguments = ["tracking=none", *MINIMAL_WORK, *sweep_arguments]
    output = stop_after(2, *arguments, error=error)
    assert output.status == status
    assert output.stderr.count("output_dir=") == 1
    assert output.stderr.endswith("To resume, run the same command with output_dir=run\n")
    assert "Traceback" not in output.stderr
    assert count_checkpoint_entries("run/job00-C=1" if sweep_arguments else "run") == 2


def test_checkpoint_without_state_is_not_replayed(stop_after, run_untracked):
    stop_after(3, "tracking=none", *MINIMAL_WORK, "kernel=rbf", "C=0.01")
    Path("run/.checkpoint/state.json").unlink()
    Path("run/config.yaml").unlink()
    run_untracked(*MINIMAL_WORK)
    run_untracked(*MINIMAL_WORK, output_directory="expected")
    assert_equal_runs("run", "expected")


def test_every_start_continues_one_mlflow_run(stop_after, run_command, monkeypatch):
    def get_status():
        (run,) = get_mlflow_runs()[1]
        return run.info.status

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stop_after(2, *MINIMAL_WORK)
    assert get_status() == "KILLED"
    with pytest.raises(MemoryError):
        stop_after(1, *MINIMAL_WORK, error=MemoryError)
    assert get_status() == "FAILED"
    arguments = ["data.csv", "output_dir=run", *MINIMAL_WORK]
    with monkeypatch.context() as patch:  # The results are saved, but not logged.
        patch.setattr(MlflowTracker, "log_results", raise_interrupt)
        assert run_command(*arguments).status == 130
    saved_result = Path("run/result.json").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(MlflowTracker, "_send_results", raise_disk_full)
        output = run_command(*arguments)
    assert (output.status, output.stderr.count("\n")) == (0, 1)
    assert "No space left on device" in output.stderr
    assert "To complete the MLflow run, run the same command with output_dir=run" in output.stderr

    assert run_command(*arguments).status == 0
    client, (run,) = get_mlflow_runs()
    assert run.info.status == "FINISHED"
    assert run.data.metrics["search_score"] == read_result("run")["search_score"]
    assert get_logged_rounds(client, run) == list(range(5))
    assert Path("run/result.json").read_bytes() == saved_result


def test_checkpoint_truncated_at_any_byte_keeps_complete_lines(tmp_path):
    rounds = [[0.1, 1 / 3], [-np.pi]]
    path = tmp_path / "journal.jsonl"
    checkpoint = CheckpointLog(path)
    for scores in rounds:
        checkpoint.add_round(np.array(scores))
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        CheckpointLog(path).add_outcome({"score": 0.7})
        reopened = CheckpointLog(path)
        expected_rounds = rounds[: content[:length].count(b"\n")]
        assert [list(scores) for scores in reopened.rounds] == expected_rounds
        assert reopened.outcomes == [{"score": 0.7}]


def test_run_survives_sigkill_sigint_and_a_second_process(run_command, run_untracked):
    write_table("data.csv", [f"f{index}" for index in range(12)])
    settings = [*MINIMAL_WORK, "evaluation.permutations=60"]
    arguments = ["data.csv", "output_dir=run", "n_jobs=2", *settings]
    with start_process(*arguments) as process:
        wait_until(lambda: count_checkpoint_entries("run") >= 3, process)
        process.send_signal(signal.SIGSTOP)
        output = run_command(*arguments, "tracking=none")
        assert output.status == 2
        assert "Another rfesvm process" in output.stderr
        process.kill()

    target_count = max(count_checkpoint_entries("run") + 2, 17)
    with start_process(*arguments) as process:
        wait_until(lambda: count_checkpoint_entries("run") >= target_count, process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert [run.info.status for run in get_mlflow_runs()[1]] == ["KILLED"]

    assert run_command(*arguments, "n_jobs=1").status == 0
    run_untracked(*settings, output_directory="expected")
    assert_equal_runs("run", "expected")
    client, (run,) = get_mlflow_runs()
    assert (run.info.status, get_logged_rounds(client, run)) == ("FINISHED", list(range(12)))
