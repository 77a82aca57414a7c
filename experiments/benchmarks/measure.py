"""Timers for a call in this process, and for a child process with its peak memory."""

import importlib.util
import os
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from typing import NamedTuple

import psutil

COMMAND = str(Path(sysconfig.get_path("scripts")) / "rfesvm")

# One row of a table, by column heading.
Row = dict[str, object]

MEMORY_SAMPLING_SECONDS = 0.05


class ProcessResult(NamedTuple):
    seconds: float
    megabytes: float  # the sampled peak resident memory of the process and its descendants


def time_call(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def time_repeatedly(call: Callable[[], object], min_seconds: float) -> float:
    """Repeat `call` until `min_seconds` have elapsed, and return the median duration."""
    durations = [time_call(call)]
    while sum(durations) < min_seconds:
        durations.append(time_call(call))
    return median(durations)


def run_process(arguments: Sequence[object], directory: Path, **variables: str) -> ProcessResult:
    """Run a command in `directory`, with a separate MLflow store there."""
    defaults = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{directory / 'mlflow.db'}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    start, peak_bytes = perf_counter(), 0
    process = psutil.Popen(
        list(map(str, arguments)),
        cwd=directory,
        env=os.environ | defaults | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    with process, ThreadPoolExecutor(1) as executor:
        completion = executor.submit(lambda: (process.communicate()[1], perf_counter()))
        while wait([completion], MEMORY_SAMPLING_SECONDS).not_done:
            peak_bytes = max(peak_bytes, _sum_resident_bytes(process))
    errors, end = completion.result()
    if process.returncode:
        raise RuntimeError(errors)
    return ProcessResult(end - start, peak_bytes / 1e6)


def _sum_resident_bytes(root: psutil.Process) -> int:
    """Return the memory of a process tree, or 0 if a process exits meanwhile."""
    try:
        return sum(process.memory_info().rss for process in (root, *root.children(recursive=True)))
    except psutil.NoSuchProcess:
        return 0


def find_thundersvm_gpu() -> str | None:
    """Return the first GPU's name if there is one and ThunderSVM is built for CUDA, else None."""
    package = importlib.util.find_spec("thundersvm")
    if package is None or package.origin is None or shutil.which("nvidia-smi") is None:
        return None
    libraries = Path(package.origin).parent.glob("*thundersvm.[sd]*")
    if not any(b"cusparse" in library.read_bytes() for library in libraries):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    process = subprocess.run(query, capture_output=True, text=True)
    return process.stdout.partition("\n")[0] if process.returncode == 0 else None


def format_duration(seconds: float) -> str:
    for unit, unit_seconds, min_seconds in (("h", 3600, 7200), ("min", 60, 300), ("s", 1, 0.9995)):
        if seconds >= min_seconds:
            return f"{seconds / unit_seconds:.3g} {unit}"
    return f"{seconds * 1000:.3g} ms"


def format_ratio(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.2f}×"


def format_geometric_mean(ratios: Iterable[float]) -> str:
    return f"**{format_ratio(geometric_mean(ratios))}**"
