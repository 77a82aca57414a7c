"""Data, stores and processes for the command's tests."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from rfesvm.app.tracking.mlflow_store import find_experiment, resolve_uri

COMMAND = Path(sys.executable).with_name("rfesvm")
# The cheapest search and estimate, for tests that do not depend on either.
MINIMAL_WORK = ["C=1", "size=best", "evaluation.folds=3", "evaluation.baselines=[]"]


def write_table(path, names="abcde", row_count=24, classes=("healthy", "ill"), label="label"):
    """Write Gaussian noise whose first two columns are shifted in the second class."""
    rng = np.random.default_rng(0)
    codes = np.arange(row_count) % 2
    values = rng.normal(size=(row_count, len(names)))
    values[:, :2] += 1.5 * codes[:, None]
    table = pd.DataFrame(values.round(4), columns=list(names))
    table.insert(0, label, np.array(classes)[codes])
    table.to_csv(path, index=False)
    return table


def write_regression_table(path):
    """Write 60 rows whose continuous label is linear in the first two columns."""
    table = write_table(path, row_count=60)
    table["label"] = (40 + 3 * table["a"] - 2 * table["b"] + table.pop("e")).round(3)
    table.to_csv(path, index=False)
    return table


def read_result(directory):
    return json.loads(Path(directory, "result.json").read_bytes())


def read_tree(directory="."):
    """Map each path under `directory` to its bytes, or to False for a directory."""
    return {path: path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def get_mlflow_runs():
    """Return the client of the working directory's store, and its runs."""
    client, experiment_id = find_experiment(resolve_uri(None), "rfesvm")
    return client, client.search_runs([experiment_id])


def get_logged_rounds(client, run):
    return sorted(point.step for point in client.get_metric_history(run.info.run_id, "round_score"))


def count_checkpoint_entries(directory):
    path = Path(directory, ".checkpoint", "journal.jsonl")
    return path.read_bytes().count(b"\n") if path.exists() else 0


@contextmanager
def start_process(*arguments):
    """Start the command in its own process group, as a shell does."""
    with subprocess.Popen(
        [COMMAND, *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A background test runner ignores SIGINT, and the child would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, process, timeout=300):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def install_plugin(directory, monkeypatch, group, name, source):
    """Install, for subprocesses, a package whose only entry point is `name = MODULE:Plugin`."""
    site, module = directory / "site", f"{name}_plugin"
    metadata = site / f"{module}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\n{name} = {module}:Plugin\n")
    (site / f"{module}.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
