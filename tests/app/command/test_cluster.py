"""A real Dask cluster on this machine gives the result of one process."""

import os
import signal
from functools import partial
from pathlib import Path

import psutil
from distributed import get_client

from rfesvm.app.execution.checkpoint import CheckpointLog
from rfesvm.app.execution.cluster import open_cluster
from tests.app.command.support import MINIMAL_WORK, write_regression_table, write_table


def test_local_cluster_with_killed_worker_matches_one_process(run_untracked, monkeypatch):
    write_table("data.csv", [f"f{index}" for index in range(8)], row_count=40)
    arguments = [*MINIMAL_WORK, "evaluation.folds=4", "evaluation.permutations=8"]
    expected, _ = run_untracked(*arguments, output_directory="expected")
    write_regression_table("outcome.csv")
    regression = partial(run_untracked, "evaluation.folds=3", path="outcome.csv")
    expected_regression, _ = regression(output_directory="expected-regression")

    add_outcome, killed_pids = CheckpointLog.add_outcome, []

    def add_outcome_and_kill_worker(self, outcome):
        add_outcome(self, outcome)
        if not killed_pids:
            killed_pids.append(min(get_client().run(os.getpid).values()))
            os.kill(killed_pids[0], signal.SIGKILL)

    with open_cluster("local", 2):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        connections = [item for process in processes for item in process.net_connections()]
        addresses = {item.laddr.ip for item in connections if item.status == psutil.CONN_LISTEN}
        assert addresses == {"127.0.0.1"}
        monkeypatch.setattr(CheckpointLog, "add_outcome", add_outcome_and_kill_worker)
        client = get_client()
        result, _ = run_untracked(*arguments, f"cluster={client.scheduler.address}")
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= 12
        regression_result, _ = regression(
            f"cluster={client.scheduler.address}", output_directory="regression"
        )

    assert killed_pids
    assert regression_result["estimate"] == expected_regression["estimate"]
    assert result["estimate"] == expected["estimate"]
    assert Path("run/candidates.csv").read_bytes() == Path("expected/candidates.csv").read_bytes()
