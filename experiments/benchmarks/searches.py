"""Searches in Python beside a peer, on equal cores. Each `benchmark_` function yields a table."""

import json
import pickle
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import RFE, RFECV
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from experiments.benchmarks import peers
from experiments.benchmarks.figure import draw_search_times
from experiments.benchmarks.inputs import Data, Inputs
from experiments.benchmarks.measure import (
    Row,
    format_duration,
    format_geometric_mean,
    format_ratio,
    run_process,
    time_call,
    time_repeatedly,
)
from rfesvm import RFESVM

KERNELS = ("linear", "rbf")


def _time_fit(inputs: Inputs, data: Data, **parameters: Any) -> tuple[RFESVM, float]:
    selector = data.build_selector(**parameters)
    fit = partial(selector.fit, data.X, data.y, data.groups)
    return selector, time_repeatedly(fit, inputs.min_seconds)


def _summarize_times(case: str, peer: str, times: Iterable[tuple[float, float]]) -> Row:
    """Format (rfesvm's seconds, the peer's seconds) of one or more inputs."""
    seconds, peer_seconds = np.array(list(times)).T
    speedups = peer_seconds / seconds
    extremes = f" ({format_ratio(speedups.min())}–{format_ratio(speedups.max())})"
    return {
        "Case": case,
        "rfesvm": format_duration(median(seconds)),
        "Peer": peer,
        "Peer's time": format_duration(median(peer_seconds)),
        "Speedup": format_geometric_mean(speedups) + (extremes if len(speedups) > 1 else ""),
    }


def benchmark_default_fit(inputs: Inputs) -> Iterator[Row]:
    def time_case(data: Data, peer: RFECV) -> tuple[float, float]:
        return _time_fit(inputs, data)[1], time_call(partial(peer.fit, data.X, data.y))

    for subdirectory, name, svm, scoring in (
        ("benchmark", "two-class", SVC(kernel="linear"), "roc_auc"),
        ("regression", "regression", SVR(kernel="linear"), "r2"),
    ):
        peer = RFECV(svm, step=0.02, scoring=scoring)
        times = [time_case(data, peer) for data in inputs.iter_archives(subdirectory)]
        yield _summarize_times(f"{len(times)} {name} sets", f"`{type(svm).__name__}`", times)


def benchmark_tall_fit(inputs: Inputs) -> Iterator[Row]:
    for n_classes, svm in (2, LinearSVC()), (0, LinearSVR()):
        short, tall = (inputs.generate_data(n_samples, 200, n_classes) for n_samples in (400, 4000))
        short_seconds, seconds = (_time_fit(inputs, data)[1] for data in (short, tall))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer_seconds = time_call(partial(RFECV(svm, step=0.02).fit, tall.X, tall.y))
        yield {
            "Task": tall.task,
            "400 samples": format_duration(short_seconds),
            "4,000 samples": format_duration(seconds),
            "Growth": format_ratio(seconds / short_seconds),
            "`RFECV`, 4,000": format_duration(peer_seconds),
            "Speedup": format_ratio(peer_seconds / seconds),
        }


def _load_classic_data(inputs: Inputs) -> list[Data]:
    names = ("breast cancer", "sonar", "ionosphere")
    return [inputs.generate_data(56, 30), *map(inputs.load_public_data, names)]


def benchmark_classic(inputs: Inputs, figure_path: Path) -> Iterator[Row]:
    names = ("diabetes", "pollution", "process_yield")
    regression_data = [next(inputs.iter_archives("regression", name)) for name in names]
    timers = {"mlxtend": peers.time_mlxtend, "LIBSVM": peers.time_bare_libsvm}
    all_cases = []
    for datasets in _load_classic_data(inputs), [inputs.generate_data(56, 30, 0), *regression_data]:
        cases = []
        for data in datasets[: 1 if inputs.is_miniature else None]:
            for kernel in KERNELS:
                selector, seconds = _time_fit(
                    inputs, data, kernel=kernel, **data.classic_parameters
                )
                peer_seconds = {
                    name: peers.extrapolate_search_time(timer, selector, data)
                    for name, timer in timers.items()
                }
                model = type(peers.make_svm(selector)).__name__
                cases.append((f"{data}, {kernel} {model}", seconds, peer_seconds))
        for name in timers:
            times = [(seconds, peer_seconds[name]) for _, seconds, peer_seconds in cases]
            yield _summarize_times(f"{data.task}, {len(cases)} cases", name, times)
        all_cases += cases
    draw_search_times(all_cases, figure_path)


def benchmark_classic_options(inputs: Inputs) -> Iterator[Row]:
    def time_case(name: str, data: Data, **parameters: str) -> Row:
        selector, seconds = _time_fit(inputs, data, **data.classic_parameters | parameters)
        peer_seconds = peers.extrapolate_search_time(peers.time_svc_refits, selector, data)
        return _summarize_times(name, "refits", [(seconds, peer_seconds)])

    yield time_case("groups of two", inputs.generate_data(200, 40, rows_per_subject=2))
    yield time_case("four classes", inputs.generate_data(200, 40, n_classes=4))
    yield time_case("`cv=kfold`", inputs.generate_data(200, 40), cv="kfold")
    data = inputs.load_public_data("colon_alon")
    parameters = data.classic_parameters | {"strategy": "weights", "step": 1}
    selector, seconds = _time_fit(inputs, data, **parameters)
    peer = RFE(peers.make_svm(selector), n_features_to_select=1, step=1)
    times = [(seconds, time_call(partial(peer.fit, data.X, data.y)))]
    yield _summarize_times(f"`strategy=weights`, {data.shape_text}", "`RFE`", times)


def benchmark_baseline(inputs: Inputs) -> Iterator[Row]:
    """Compare this installation with another one, to check a change."""
    if inputs.baseline_python is None:
        return
    public_data = list(inputs.iter_archives("benchmark"))
    workloads = {
        "classic search": [
            (data.X, data.y, data.classic_parameters | {"kernel": kernel}, False)
            for data in _load_classic_data(inputs)
            for kernel in KERNELS
        ],
        "default fit": [(data.X, data.y, {}, False) for data in public_data],
        "nested estimate without baselines": [(data.X, data.y, {}, True) for data in public_data],
    }
    cases = [case for workload in workloads.values() for case in workload]
    with TemporaryDirectory() as directory:
        (path := Path(directory) / "cases.pickle").write_bytes(pickle.dumps(cases))

        def run_worker(python: object) -> list[float]:
            run_process([python, "-P", Path(__file__).with_name("worker.py"), path], path.parent)
            return json.loads(path.with_name("seconds.json").read_text())

        durations = [run_worker(python) for python in (sys.executable, inputs.baseline_python)]
    ends = np.cumsum([len(workload) for workload in workloads.values()])
    for name, times in zip(workloads, np.split(np.transpose(durations), ends[:-1]), strict=True):
        yield _summarize_times(name, "the baseline", times)
