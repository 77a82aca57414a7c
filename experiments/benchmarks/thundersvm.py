"""The time that rfesvm adds to ThunderSVM's, with either build."""

import importlib.util
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from time import perf_counter, thread_time
from typing import Any
from unittest.mock import patch

import numpy as np

from experiments.benchmarks.inputs import Inputs
from experiments.benchmarks.measure import Row, find_thundersvm_gpu, format_duration
from rfesvm.core.backend import PARENT_ONLY, Parent, load_backend
from rfesvm.core.folds import make_folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem
from rfesvm.core.target import build_target


def benchmark_thundersvm(inputs: Inputs) -> Iterator[Row]:
    """Time one 5-fold RBF candidate of each task."""
    if importlib.util.find_spec("thundersvm") is None:
        return
    for n_classes in (2, 0):
        data = inputs.generate_data(10_000, 100, n_classes)
        target, starts = build_target(data.y, data.task), np.arange(data.X.shape[1] + 1)
        folds, costs = make_folds("kfold", data.X, target, None, 0), np.ones(len(data.y))
        problem = Problem(data.X.T.copy(), starts, target, costs, Kernel("rbf"), folds)
        seconds = _time_candidate(problem)
        yield {
            "Case": f"{data.task}, {data.shape_text}",
            "Device": find_thundersvm_gpu() or "CPU",
            "ThunderSVM's fits": format_duration(seconds["fit"]),
            "Its predictions": format_duration(seconds["decision_function"] + seconds["predict"]),
            "rfesvm's CPU time": format_duration(seconds["own"]),
        }


def _time_candidate(problem: Problem) -> dict[str, float]:
    """Return the wall time in each of the library's methods, and the CPU time outside them."""
    from thundersvm import SvmModel

    seconds: Any = Counter()

    def wrap_method(name: str) -> Any:
        method = getattr(SvmModel, name)

        def call_with_timer(*arguments: Any) -> Any:
            start, cpu_start = perf_counter(), thread_time()
            result = method(*arguments)
            seconds.update({name: perf_counter() - start, "own": cpu_start - thread_time()})
            return result

        return patch.object(SvmModel, name, call_with_timer)

    backend, features = load_backend("thundersvm"), problem.starts[:-1]
    signs = np.array([-1.0, 1.0])
    backend.solve(None, signs[:, None], signs, np.ones(2), Kernel(gamma=1.0))  # Starts the device.
    parent = Parent(features, np.zeros((1, len(problem.y))), np.zeros(1))
    with ExitStack() as stack:
        for name in ("fit", "decision_function", "predict"):
            stack.enter_context(wrap_method(name))
        cpu_start = thread_time()
        backend.held_out(problem, parent, PARENT_ONLY, False)
    seconds.update(own=thread_time() - cpu_start)
    return seconds
