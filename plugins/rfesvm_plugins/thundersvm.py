"""`backend=thundersvm`: ThunderSVM's CPU build, or a GPU build from source."""

import subprocess
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from rfesvm.core.arrays import Floats
from rfesvm.core.kernels import Kernel
from rfesvm.core.refit import RefitBackend, Solution, unsolvable
from rfesvm.core.settings import positive
from rfesvm.errors import InputError

# ThunderSVM exits the process on an unknown kernel name.
_KERNEL_NAMES = {"linear": "linear", "rbf": "rbf", "poly": "polynomial"}
# With fewer samples, NumPy evaluates the kernel in a negligible time, and in double precision.
MIN_SAMPLES_TO_EVALUATE = 1000
_TRIAL_FIT = "import thundersvm; thundersvm.SVC(gpu_id={}, n_jobs=1).fit([[1], [2]], [0, 1])"


class ThunderSVMBackend(RefitBackend):
    """ThunderSVM's C-SVC and ε-SVR. Its intercept is not used, as it can be negated.

    Parameters
    ----------
    gpu_id : int, default=0
        The device index for a GPU build. The CPU build ignores it.
    tol : float, default=1e-5
        The stopping tolerance.
    max_iter : int, default=10_000
        The maximum number of outer iterations of one fit.
    """

    # The library is not thread-safe.
    parallelism = "processes"
    needs_gram = False

    def __init__(self, gpu_id: int = 0, tol: float = 1e-5, max_iter: int = 10_000) -> None:
        if isinstance(gpu_id, bool) or not isinstance(gpu_id, int | np.integer) or gpu_id < 0:
            raise InputError(f"backend.gpu_id must be an int of at least 0; got {gpu_id!r}.")
        self.gpu_id = int(gpu_id)
        self.tol = positive("backend.tol", tol)
        self.max_iter = int(np.ceil(positive("backend.max_iter", max_iter)))
        _import_library()
        _require_device(self.gpu_id)

    def solve(
        self, gram: Floats | None, X: Floats, signs: Floats, costs: Floats, kernel: Kernel
    ) -> Solution:
        """Return α times the sign for each sample."""
        is_positive = signs > 0
        class_costs = [float(costs[~is_positive][0]), float(costs[is_positive][0])]
        parameters = self._build_parameters(kernel, min(class_costs))
        svc = _import_library().SVC(class_weight=dict(enumerate(class_costs)), **parameters)
        coef = _fit_model(svc, X, is_positive.astype(int))
        # The library's positive class is that of the first sample.
        return _build_solution(svc, svc.decision_function, coef, float(np.sign(coef @ signs)))

    def solve_regression(
        self, gram: Floats | None, X: Floats, y: Floats, C: float, epsilon: float, kernel: Kernel
    ) -> Solution:
        """Return α − α* for each sample."""
        svr = _import_library().SVR(C=C, epsilon=epsilon, **self._build_parameters(kernel, C))
        return _build_solution(svr, svr.predict, _fit_model(svr, X, y), 1.0)

    def _build_parameters(self, kernel: Kernel, min_cost: float) -> dict[str, Any]:
        if not kernel.is_convex:
            raise InputError(
                "ThunderSVM hangs on the sigmoid kernel, and on poly with a negative coef0. "
                "Use backend=native or backend=sklearn."
            )
        # The library also hangs on a cost that underflows in float32.
        if min_cost < np.finfo(np.float32).tiny:
            raise unsolvable()
        return {
            "kernel": _KERNEL_NAMES[kernel.name],
            "degree": int(kernel.degree),
            "gamma": kernel.gamma,
            "coef0": float(kernel.coef0),
            "tol": self.tol,
            "max_iter": self.max_iter,
            "gpu_id": self.gpu_id,
            "n_jobs": 1,  # Its OpenMP threads slow down severely when cores are oversubscribed.
        }


def _fit_model(model: Any, X: Floats, y: np.ndarray) -> Floats:
    if model.fit(X, y) is None:
        raise unsolvable()
    coef = np.zeros(len(y))
    coef[model.support_] = model.dual_coef_[0]
    return coef


def _build_solution(
    model: Any, predict: Callable[[Floats], Floats], coef: Floats, sign: float
) -> Solution:
    if model.kernel == "linear" or len(coef) < MIN_SAMPLES_TO_EVALUATE:
        return sign * coef
    # `intercept_` is the number that the library subtracts from the sum over support vectors.
    return sign * coef, lambda X: sign * (predict(X).ravel() + model.intercept_[0])


@cache
def _require_device(gpu_id: int) -> None:
    """Try a fit in a child process: after a CUDA error, the library aborts the process."""
    command = [sys.executable, "-P", "-c", _TRIAL_FIT.format(gpu_id)]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if process.returncode != 0:
        lines = (process.stdout + process.stderr).strip().splitlines() or ["no message"]
        cause = next((line for line in lines if "cuda" in line.lower()), lines[-1])
        raise InputError(
            f"ThunderSVM cannot fit with backend.gpu_id={gpu_id} ({cause.strip()}). Its GPU build "
            "needs an NVIDIA GPU and driver. Run on a GPU node, or use backend=native."
        )


def _import_library() -> ModuleType:
    try:
        return import_module("thundersvm")
    except (ImportError, OSError) as error:
        raise InputError(
            f"backend=thundersvm needs the ThunderSVM library ({error}). On Linux x86-64, run "
            'this in rfesvm\'s directory: pip install ".[thundersvm]". For a GPU or another '
            "system, see docs/backends.md."
        ) from error
