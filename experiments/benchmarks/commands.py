"""Whole processes: the command beside its peers, its growth with the data, and the first run."""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from experiments.benchmarks.inputs import Inputs
from experiments.benchmarks.measure import COMMAND, Row, format_duration, format_ratio, run_process

MLFLOW_SCRIPT = """
import mlflow
with mlflow.start_run():
    mlflow.log_metric("score", 1.0)
"""

# Records the seconds spent compiling, over fits that reach every part of the solver.
FIRST_RUN_SCRIPT = """
import pathlib
import numpy as np
from numba.core.event import install_timer
from rfesvm import RFESVM
X, y, durations = np.random.default_rng(0).normal(size=(400, 3)), np.arange(400) % 2, [0.0]
with install_timer("numba:compile", durations.append):
    for kernel, cv in ("linear", "loo"), ("rbf", "kfold"), ("poly", "loo"):
        RFESVM(kernel, cv=cv).fit(X, y)
pathlib.Path("seconds.txt").write_text(str(sum(durations)))
"""

SWEEP_ARGUMENTS = ["-m", "kernel=linear,rbf", "C=0.1,1,10"]
MINIATURE_ARGUMENTS = ["tracking=none", "evaluation=none", "n_jobs=1"]


def _compare_by_store(
    case: str, commands: dict[str, list[object]], inputs: Inputs
) -> Iterator[Row]:
    """Compare the command "rfesvm" with each other one. The first run creates the MLflow store."""
    durations = _time_alternately(commands, inputs.n_repeats + (not inputs.is_miniature))
    first, *later = durations.pop("rfesvm")
    for peer, (peer_first, *peer_later) in durations.items():
        yield _format_comparison(f"{case}, new store", peer, first, peer_first)
        if later:
            medians = median(later), median(peer_later)
            yield _format_comparison(f"{case}, existing store", peer, *medians)


def _time_alternately(commands: dict[str, list[object]], n_repeats: int) -> dict[str, list[float]]:
    """Run the commands in turn, each in a directory of its own, and return their durations."""
    durations: dict[str, list[float]] = {name: [] for name in commands}
    with TemporaryDirectory() as parent:
        for _ in range(n_repeats):
            for index, (name, arguments) in enumerate(commands.items()):
                (directory := Path(parent) / str(index)).mkdir(exist_ok=True)
                durations[name].append(run_process(arguments, directory).seconds)
    return durations


def _format_comparison(case: str, peer: str, seconds: float, peer_seconds: float) -> Row:
    return {
        "Command": case,
        "Time": format_duration(seconds),
        "Peer": peer,
        "Peer's time": format_duration(peer_seconds),
        "Ratio": format_ratio(seconds / peer_seconds),
    }


def benchmark_command(inputs: Inputs) -> Iterator[Row]:
    data, baseline = inputs.generate_data(56, 30), inputs.baseline_python
    with TemporaryDirectory() as directory:
        path = data.write_csv(Path(directory) / "data.csv")
        commands: dict[str, list[object]] = {
            "rfesvm": [COMMAND, path],
            "logging one metric to MLflow": [sys.executable, "-c", MLFLOW_SCRIPT],
        }
        if baseline:
            commands["the baseline"] = [baseline.with_name("rfesvm"), path]
        yield from _compare_by_store(data.shape_text, commands, inputs)
    if baseline:
        commands = {"rfesvm": [COMMAND, "--help"], "peer": [baseline.with_name("rfesvm"), "--help"]}
        help_durations = _time_alternately(commands, 3 * inputs.n_repeats).values()
        yield _format_comparison("`--help`", "the baseline", *map(median, help_durations))


def benchmark_sweep(inputs: Inputs) -> Iterator[Row]:
    data = inputs.generate_data(60, 30)
    with TemporaryDirectory() as directory:
        command = [COMMAND, data.write_csv(Path(directory) / "data.csv")]
        command += MINIATURE_ARGUMENTS * inputs.is_miniature
        sweep_arguments = SWEEP_ARGUMENTS[: 2 if inputs.is_miniature else None]
        commands = {"rfesvm": [*command, *sweep_arguments], "one default command": command}
        yield from _compare_by_store(f"six settings, {data.shape_text}", commands, inputs)


def benchmark_growth(inputs: Inputs) -> Iterator[Row]:
    shapes = (500, 5000), (500, 20_000), (10_000, 5)
    for shape in shapes[: 1 if inputs.is_miniature else None]:
        data = inputs.generate_data(*shape)
        with TemporaryDirectory() as directory:
            path = data.write_csv(Path(directory) / "data.csv")
            process = run_process(
                [COMMAND, path, *MINIATURE_ARGUMENTS * inputs.is_miniature], path.parent
            )
        yield {
            "Samples × features": data.shape_text,
            "Time": format_duration(process.seconds),
            "Peak memory": f"{process.megabytes:,.0f} MB",
        }


def benchmark_first_run(inputs: Inputs) -> Iterator[Row]:
    with TemporaryDirectory() as directory:
        variables = {} if inputs.is_miniature else {"NUMBA_CACHE_DIR": directory}
        for name in ("first, with an empty cache", "second")[inputs.is_miniature :]:
            arguments = [sys.executable, "-c", FIRST_RUN_SCRIPT]
            process = run_process(arguments, Path(directory), **variables)
            yield {
                "Process": name,
                "Time": format_duration(process.seconds),
                "Compiling": format_duration(float(Path(directory, "seconds.txt").read_text())),
            }
