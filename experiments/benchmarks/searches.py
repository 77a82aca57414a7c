"""Searches in Python beside a peer, on equal cores. Each `benchmark_` function yields a table."""

import importlib.util
import json
import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.feature_selection import RFE, RFECV
from sklearn.svm import SVC

from experiments.benchmarks import peers
from experiments.benchmarks.inputs import CLASSIC_PARAMETERS, Data, Inputs
from experiments.benchmarks.measure import (
    Row,
    find_thundersvm_gpu,
    format_duration,
    format_geometric_mean,
    format_ratio,
    run_process,
    time_call,
    time_repeatedly,
)
from rfesvm import RFESVM, nested_estimate

KERNELS = ("linear", "rbf")
BACKWARD_PARAMETERS = CLASSIC_PARAMETERS | {"strategy": "backward", "n_jobs": 1}


def _time_classic_fit(inputs: Inputs, data: Data, **parameters: Any) -> tuple[RFESVM, float]:
    selector = RFESVM(**BACKWARD_PARAMETERS | parameters)
    fit = partial(selector.fit, data.X, data.y, data.groups)
    return selector, time_repeatedly(fit, inputs.min_seconds)


def _compare_times(
    cases: Iterator[tuple[str, float, dict[str, float]]], *, with_mean: bool = True
) -> Iterator[Row]:
    """Format (description, rfesvm's seconds, each peer's seconds), with a row of mean speedups."""
    speedups: dict[str, list[float]] = {}
    for description, seconds, peer_seconds in cases:
        row: Row = {"Case": description, "rfesvm": format_duration(seconds)}
        for peer, duration in peer_seconds.items():
            heading = f"Speedup over {peer}" if len(peer_seconds) > 1 else "Speedup"
            speedups.setdefault(heading, []).append(duration / seconds)
            row |= {peer: format_duration(duration), heading: format_ratio(duration / seconds)}
        yield row
    if with_mean:
        means = {heading: format_geometric_mean(ratios) for heading, ratios in speedups.items()}
        yield dict.fromkeys(row, "") | {"Case": "**geometric mean**"} | means


def benchmark_default_fit(inputs: Inputs) -> Iterator[Row]:
    def time_case(data: Data) -> tuple[str, float, dict[str, float]]:
        seconds = time_repeatedly(partial(RFESVM(n_jobs=1).fit, data.X, data.y), inputs.min_seconds)
        peer = RFECV(SVC(kernel="linear"), step=0.02, cv=5, scoring="roc_auc")
        return str(data), seconds, {"RFECV": time_call(partial(peer.fit, data.X, data.y))}

    return _compare_times(map(time_case, inputs.iter_selection_data()))


def _load_classic_data(inputs: Inputs) -> list[Data]:
    names = ("breast cancer", "sonar", "ionosphere")
    return [inputs.generate_data(56, 30), *map(inputs.load_public_data, names)]


def _time_classic_peers(
    inputs: Inputs, datasets: list[Data]
) -> Iterator[tuple[str, float, dict[str, float]]]:
    timers = {"mlxtend": peers.time_mlxtend, "LIBSVM": peers.time_bare_libsvm}
    for data in datasets[: 1 if inputs.is_miniature else None]:
        for kernel in KERNELS:
            selector, seconds = _time_classic_fit(inputs, data, kernel=kernel)
            peer_seconds = {
                name: peers.extrapolate_search_time(timer, selector, data)
                for name, timer in timers.items()
            }
            yield f"{data}, {kernel}", seconds, peer_seconds


def benchmark_classic(inputs: Inputs, figure_path: Path) -> Iterator[Row]:
    from experiments.benchmarks.figure import draw_search_times

    cases = list(_time_classic_peers(inputs, _load_classic_data(inputs)))
    draw_search_times(cases, figure_path)
    return _compare_times(iter(cases))


def benchmark_classic_untuned(inputs: Inputs) -> Iterator[Row]:
    names = ("spectf", "parkinsons", "radiomics_li2020")
    return _compare_times(_time_classic_peers(inputs, list(map(inputs.load_public_data, names))))


def benchmark_classic_baseline(inputs: Inputs) -> Iterator[Row]:
    if inputs.baseline_python is None:
        return iter(())
    cases = [(data, kernel) for data in _load_classic_data(inputs) for kernel in KERNELS]
    fits = [(data.X, data.y, BACKWARD_PARAMETERS | {"kernel": kernel}) for data, kernel in cases]
    worker = Path(__file__).with_name("worker.py")
    with TemporaryDirectory() as directory:
        (path := Path(directory) / "fits.pickle").write_bytes(pickle.dumps(fits))

        def run_worker(python: object) -> list[float]:
            run_process([python, "-P", worker, path], path.parent)
            return json.loads(path.with_name("seconds.json").read_text())

        interpreters = sys.executable, inputs.baseline_python
        durations = [list(map(run_worker, interpreters)) for _ in range(inputs.n_repeats)]
    medians = np.median(durations, axis=0).T
    return _compare_times(
        (f"{data}, {kernel}", seconds, {"Baseline": baseline_seconds})
        for (data, kernel), (seconds, baseline_seconds) in zip(cases, medians, strict=True)
    )


def benchmark_kfold(inputs: Inputs) -> Iterator[Row]:
    def time_case(data: Data, kernel: str) -> tuple[str, float, dict[str, float]]:
        selector, seconds = _time_classic_fit(inputs, data, kernel=kernel, cv="kfold")
        peer_seconds = peers.extrapolate_search_time(peers.time_sklearn_backend, selector, data, 3)
        return f"{data}, {kernel}", seconds, {"`backend=sklearn`": peer_seconds}

    datasets = [inputs.generate_data(n_samples, 10) for n_samples in (1500, 5000)]
    cases = (time_case(data, kernel) for data in datasets for kernel in KERNELS)
    return _compare_times(cases, with_mean=False)


def benchmark_weights(inputs: Inputs) -> Iterator[Row]:
    data = inputs.load_public_data("colon_alon")

    def time_both() -> tuple[float, float]:
        selector, seconds = _time_classic_fit(inputs, data, strategy="weights", step=1)
        peer = RFE(peers.make_svc(selector), n_features_to_select=1, step=1)
        return seconds, time_call(partial(peer.fit, data.X, data.y))

    seconds, peer_seconds = np.median([time_both() for _ in range(inputs.n_repeats)], axis=0)
    return _compare_times(iter([(str(data), seconds, {"RFE": peer_seconds})]), with_mean=False)


def benchmark_classic_options(inputs: Inputs) -> Iterator[Row]:
    def time_case(name: str, data: Data, **parameters: str) -> tuple[str, float, dict[str, float]]:
        selector, seconds = _time_classic_fit(inputs, data, **parameters)
        peer_seconds = peers.extrapolate_search_time(peers.time_svc_refits, selector, data)
        return name, seconds, {"SVC refits": peer_seconds}

    def iter_cases() -> Iterator[tuple[str, float, dict[str, float]]]:
        yield time_case("groups of two", inputs.generate_data(200, 40, rows_per_subject=2))
        yield time_case("four classes", inputs.generate_data(200, 40, n_classes=4))
        for setting in ("cv=kfold", "scoring=roc_auc", "kernel=poly", "strategy=floating"):
            key, value = setting.split("=")
            yield time_case(f"`{setting}`", inputs.generate_data(200, 40), **{key: value})

    return _compare_times(iter_cases(), with_mean=False)


def benchmark_two_cores(inputs: Inputs) -> Iterator[Row]:
    wide, tall = inputs.generate_data(80, 250), inputs.generate_data(250, 500)

    def run_search(n_jobs: int) -> None:
        RFESVM(**BACKWARD_PARAMETERS | {"n_jobs": n_jobs}).fit(wide.X, wide.y)

    def run_estimate(n_jobs: int) -> None:
        nested_estimate(RFESVM(n_jobs=n_jobs), tall.X, tall.y, baselines=[])

    tasks: dict[str, Callable[[int], None]] = {
        f"classic search, {wide}": run_search,
        f"default nested estimate, {tall}": run_estimate,
    }
    for description, task in tasks.items():
        durations = [
            [time_call(partial(task, n_jobs)) for n_jobs in (1, 2)] for _ in range(inputs.n_repeats)
        ]
        serial, parallel = np.median(durations, axis=0)
        yield {
            "Case": description,
            "One core": format_duration(serial),
            "Two cores": format_duration(parallel),
            "Speedup": format_ratio(serial / parallel),
        }


def _time_thundersvm(data: Data, parameters: dict[str, Any]) -> tuple[float, Row]:
    """Return the seconds of a search, and table cells that compare it with the library's time."""
    from thundersvm import SVC as ThunderSVC

    fit_durations, original_fit = [], ThunderSVC.fit

    def fit_with_timer(svc: Any, X: np.ndarray, y: np.ndarray) -> Any:
        results = []
        fit_durations.append(time_call(lambda: results.append(original_fit(svc, X, y))))
        return results[0]

    selector = RFESVM(backend="thundersvm", **parameters)
    selector.fit(data.X[:: len(data.y) // 16], data.y[:: len(data.y) // 16])  # Starts the device.
    with patch.object(ThunderSVC, "fit", fit_with_timer):
        seconds = time_call(partial(selector.fit, data.X, data.y))
    return seconds, {
        "Case": f"{data}, {len(selector.rounds_)} subsets",
        "Search": format_duration(seconds),
        "Inside ThunderSVM's `fit`": format_duration(sum(fit_durations)),
        "Ratio": format_ratio(seconds / sum(fit_durations)),
    }


THUNDERSVM_PARAMETERS = BACKWARD_PARAMETERS | {
    "kernel": "rbf",
    "cv": "kfold",
    "strategy": "weights",
}


def benchmark_thundersvm_cpu(inputs: Inputs) -> Iterator[Row]:
    if find_thundersvm_gpu() is None and importlib.util.find_spec("thundersvm"):
        # All 20 rounds would take minutes on a CPU.
        parameters = THUNDERSVM_PARAMETERS | {"step": 10, "size": 10 - 8 * inputs.is_miniature}
        yield _time_thundersvm(inputs.generate_data(6000, 20), parameters)[1]


def benchmark_thundersvm_gpu(inputs: Inputs) -> Iterator[Row]:
    if (gpu_name := find_thundersvm_gpu()) is None:
        return
    data = inputs.generate_data(6000, 20)
    seconds, row = _time_thundersvm(data, THUNDERSVM_PARAMETERS)
    for backend in ("sklearn", "native"):
        peer_seconds = _time_classic_fit(inputs, data, **THUNDERSVM_PARAMETERS, backend=backend)[1]
        row[f"`backend={backend}`"] = format_duration(peer_seconds)
        row[f"Speedup over `{backend}`"] = format_ratio(peer_seconds / seconds)
    yield {"GPU": gpu_name} | row
