"""The memory of the compiled solver, and the call into it."""

from concurrent.futures import ThreadPoolExecutor
from threading import current_thread, main_thread
from typing import Any, NamedTuple

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.dual import Dual
from rfesvm.core.problem import Problem
from rfesvm.native.gram import MIN_SAMPLES_PER_FACTOR, Gram, get_vector_length
from rfesvm.native.solver import load_solver
from rfesvm.native.state import BATCH_SIZE, LINEAR, POLY, RBF, SolverState

KERNEL_TYPES = {"linear": LINEAR, "rbf": RBF, "poly": POLY}
# With more samples, one call can take seconds, so it has to be interruptible.
MAX_BLOCKING_SAMPLES = 500
# A fold that removes more support vectors is solved faster by SMO than along the path.
MAX_PATH_REMOVALS = 32
# Limits for each thread, as numbers of doubles.
MAX_CACHE_SIZE = 25_000_000
MAX_STACK_SIZE = 100_000_000

_STATE_DTYPE = np.dtype(
    [
        (name, float if annotation is float else np.intp)
        for name, annotation in SolverState.__annotations__.items()
    ]
)
_VECTOR_FIELDS = (
    *("value", "lower", "upper", "beta", "targets", "min_beta", "max_beta", "squared_norms"),
    *(
        "diagonal",
        "rates",
        "fitted",
        "zeros",
        "queue",
        "row_offsets",
        "row_stamps",
        "column_depths",
    ),
)


class Solution(NamedTuple):
    """The result of `Engine.evaluate_candidates`."""

    is_solved: bool
    coef: Floats  # (n_outputs, n_samples), of the last candidate
    intercept: Floats  # (n_outputs,), of the last candidate
    decisions: Floats  # (n_candidates, n_held, n_outputs); the first row of a failed one has a NaN


class _Struct:
    """A `SolverState` in memory, which keeps alive the arrays to which it points."""

    def __init__(self, length: int) -> None:
        self.fields = np.zeros((), dtype=_STATE_DTYPE)
        self.address = self.fields.ctypes.data
        self._arrays: list[np.ndarray] = []
        self.fields["length"], self.fields["index_mask"] = length, 2 ** length.bit_length() - 1
        # The SIMD loops read the padding, so the vectors are initialized.
        vectors = self.allocate_buffers(dict.fromkeys(_VECTOR_FIELDS, length), np.zeros)
        vectors["lower"][:], vectors["upper"][:] = -np.inf, np.inf

    def bind_array(self, name: str, array: np.ndarray, dtype: type) -> None:
        self._arrays.append(np.ascontiguousarray(array, dtype=dtype))
        self.fields[name] = self._arrays[-1].ctypes.data

    def allocate_buffers(self, sizes: dict[str, int], allocate: Any) -> dict[str, Floats]:
        """Allocate adjacent buffers of 8-byte items, the first on a cache line boundary."""
        self._arrays.append(block := allocate(sum(sizes.values()) + 8))
        address, buffers = block.ctypes.data, {}
        start = -address % 64 // 8
        for name, size in sizes.items():
            self.fields[name], buffers[name] = address + 8 * start, block[start : start + size]
            start += size
        return buffers


class Workspace:
    """All the memory that one thread needs to solve one problem."""

    def __init__(self, problem: Problem) -> None:
        length = get_vector_length(len(problem.y))
        self._state, self._subproblem = _Struct(length), _Struct(length)
        self._state.fields["subproblem_address"] = self._subproblem.address
        self._bind_problem(problem)
        self._allocate_matrices(problem, length)

    def call_solver(self, *arguments: Any) -> bool:
        """Call `solver.evaluate_candidates`. This frame keeps the memory alive until it returns."""
        return load_solver()(self._state.address, *arguments)

    def _bind_problem(self, problem: Problem) -> None:
        state, fields, folds, kernel = (
            self._state,
            self._state.fields,
            problem.folds,
            problem.kernel,
        )
        state.bind_array("columns", problem.columns, float)
        state.bind_array("feature_starts", problem.starts, np.intp)
        for name, indices in vars(folds).items():
            state.bind_array(name, indices, np.intp)
        fields["n_samples"] = len(problem.y)
        inverse_fold_fraction = len(problem.y) * len(folds) / max(len(folds.removed), 1)
        fields["max_path_support"] = MAX_PATH_REMOVALS * inverse_fold_fraction
        fields["kernel_type"], fields["fixed_gamma"] = KERNEL_TYPES[kernel.name], kernel.gamma or 0
        fields["degree"], fields["coef0"] = kernel.degree, kernel.coef0

    def _allocate_matrices(self, problem: Problem, length: int) -> None:
        state, n_samples = self._state, len(problem.y)
        # The number of free samples is at most the kernel's rank plus one.
        is_linear = problem.kernel.name == "linear"
        max_free = min(n_samples, len(problem.columns) + 1) if is_linear else n_samples
        cache_capacity = min(n_samples + 1, 8 * max_free + 512, max(MAX_CACHE_SIZE // length, 64))
        state.fields["cache_capacity"] = cache_capacity = cache_capacity + BATCH_SIZE
        stack_capacity = min(4 * max_free, MAX_STACK_SIZE // length) + 128
        state.fields["stack_capacity"] = stack_capacity
        max_feature_width = int(np.diff(problem.starts).max())
        state.allocate_buffers({"changed_columns": max_feature_width * length}, np.zeros)
        # Pages that are never written use no memory.
        sizes = dict.fromkeys(["kernel_rows", "tableau_columns"], cache_capacity * length)
        sizes |= {"stack": stack_capacity * length, "saved": 4 * length}
        sizes |= {"pivot_factors": stack_capacity, "factors": BATCH_SIZE * stack_capacity}
        sizes["column_factors"] = n_samples // MIN_SAMPLES_PER_FACTOR
        state.allocate_buffers(sizes, np.empty)


class Engine:
    """A pool of workspaces for problems that differ only in their target and costs."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._n_folds = problem, len(problem.folds)
        self._idle_workspaces: list[Workspace] = []

    def can_solve(self, problem: Problem) -> bool:
        """Return whether `problem` shares its data, folds and kernel with this engine's."""
        current = self._problem
        return (
            problem.columns is current.columns
            and problem.starts is current.starts
            and problem.folds is current.folds
            and problem.kernel is current.kernel
        )

    def evaluate_candidates(
        self,
        gram: Gram,
        changes: Indices,
        dual: Dual,
        initial_fractions: Floats,
        *,
        hold_out: bool,
        signs_only: bool = False,
    ) -> Solution:
        """Fit each change of the subset of `gram`, and cross-validate it if `hold_out` is set.

        `initial_fractions` is the warm start: each β divided by its cost.
        """
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = Workspace(self._problem)
        n_outputs, n_samples = shape = dual.targets.shape
        n_folds, n_held = (self._n_folds, len(self._problem.folds.held)) if hold_out else (0, 0)
        coef_size, fit_size = n_outputs * n_samples, n_outputs * (n_samples + 1)
        output = np.empty(fit_size + len(changes) * n_held * n_outputs)
        candidates = np.ascontiguousarray(changes, dtype=np.intp), *dual, initial_fractions
        arguments = (*gram[:4], *candidates, n_folds, bool(signs_only), output)
        if n_samples <= MAX_BLOCKING_SAMPLES or current_thread() is not main_thread():
            is_solved = workspace.call_solver(*arguments)
        else:
            # Run the solver in a worker thread so that the main thread can receive SIGINT.
            executor = ThreadPoolExecutor(1)
            future = executor.submit(workspace.call_solver, *arguments)
            executor.shutdown(wait=False)
            is_solved = future.result()
        self._idle_workspaces.append(workspace)
        return Solution(
            is_solved,
            output[:coef_size].reshape(shape),
            output[coef_size:fit_size],
            output[fit_size:].reshape(len(changes), n_held, n_outputs),
        )
