"""Whole processes: the command beside MLflow alone, and its growth with the data."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from experiments.benchmarks.inputs import Inputs
from experiments.benchmarks.measure import COMMAND, ProcessResult, Row, format_duration, run_process

MLFLOW_SCRIPT = """
import mlflow
with mlflow.start_run():
    mlflow.log_metric("score", 1.0)
"""

LARGE_SHAPES = (500, 200), (10_000, 200), (500, 20_000)
SWEEP_ARGUMENTS = ["-m", "kernel=linear,rbf", "C=0.1,1,10"]
MINIATURE_ARGUMENTS = ["tracking=none", "evaluation=none", "n_jobs=1"]


def _format_process(case: str, process: ProcessResult) -> Row:
    return {
        "Process": case,
        "Time": format_duration(process.seconds),
        "Peak memory": f"{process.megabytes:,.0f} MB",
    }


def benchmark_command(inputs: Inputs) -> Iterator[Row]:
    """Time the default command, alternating with its peer. The first turn creates each store."""
    data = inputs.generate_data(56, 30)
    with TemporaryDirectory() as parent:
        command = [COMMAND, data.write_csv(Path(parent) / "data.csv")]
        commands = {data.shape_text: command + MINIATURE_ARGUMENTS * inputs.is_miniature}
        if not inputs.is_miniature:
            commands["the same, a sweep of six settings"] = command + SWEEP_ARGUMENTS
            commands["peer: logging one metric to MLflow"] = [sys.executable, "-c", MLFLOW_SCRIPT]
        processes: dict[str, list[ProcessResult]] = {name: [] for name in commands}
        for _ in range(inputs.n_repeats):
            for index, (name, arguments) in enumerate(commands.items()):
                (directory := Path(parent) / str(index)).mkdir(exist_ok=True)
                processes[name].append(run_process(arguments, directory))
    for name, results in processes.items():
        yield _format_process(name, sorted(results)[len(results) // 2])
    for shape in () if inputs.is_miniature else LARGE_SHAPES:
        data = inputs.generate_data(*shape)
        with TemporaryDirectory() as directory:
            path = data.write_csv(Path(directory) / "data.csv")
            process = run_process([COMMAND, path], path.parent)
        yield _format_process(data.shape_text, process)
