"""`backend=thundersvm`: ThunderSVM's CPU build, or a GPU build from source."""

import numpy as np

from rfesvm.core.arrays import Floats
from rfesvm.core.kernels import Kernel
from rfesvm.core.refit import RefitBackend, unsolvable
from rfesvm.core.settings import positive
from rfesvm.errors import InputError

# ThunderSVM exits the process on an unknown kernel name.
_KERNEL_NAMES = {"linear": "linear", "rbf": "rbf", "poly": "polynomial"}


class ThunderSVMBackend(RefitBackend):
    """ThunderSVM's C-SVC. Only its dual coefficients are used: its intercept can be negated.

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
    is_single_precision = True

    def __init__(self, gpu_id: int = 0, tol: float = 1e-5, max_iter: int = 10_000) -> None:
        if isinstance(gpu_id, bool) or not isinstance(gpu_id, int | np.integer) or gpu_id < 0:
            raise InputError(f"backend.gpu_id must be an int of at least 0; got {gpu_id!r}.")
        self.gpu_id = int(gpu_id)
        self.tol = positive("backend.tol", tol)
        self.max_iter = int(np.ceil(positive("backend.max_iter", max_iter)))
        _import_svc()

    def solve(
        self, gram: Floats | None, X: Floats, signs: Floats, costs: Floats, kernel: Kernel
    ) -> Floats:
        """Return α times the sign for each sample."""
        if not kernel.is_convex:
            raise InputError(
                "ThunderSVM hangs on the sigmoid kernel, and on poly with a negative coef0. "
                "Use backend=native or backend=sklearn."
            )
        is_positive = signs > 0
        class_costs = [float(costs[~is_positive][0]), float(costs[is_positive][0])]
        # The library also hangs on a cost that underflows in float32.
        if min(class_costs) < np.finfo(np.float32).tiny:
            raise unsolvable()
        svc = _import_svc()(
            kernel=_KERNEL_NAMES[kernel.name],
            degree=int(kernel.degree),
            gamma=kernel.gamma,
            coef0=float(kernel.coef0),
            class_weight=dict(enumerate(class_costs)),
            tol=self.tol,
            max_iter=self.max_iter,
            gpu_id=self.gpu_id,
            n_jobs=1,  # Its OpenMP threads slow down severely when cores are oversubscribed.
        )
        if svc.fit(X, is_positive.astype(int)) is None:
            raise unsolvable()
        # The signs depend on the first sample's class, so only the magnitudes are used.
        alpha = np.zeros(len(signs))
        alpha[svc.support_] = np.abs(svc.dual_coef_[0])
        return alpha * signs


def _import_svc() -> type:
    try:
        from thundersvm import SVC
    except (ImportError, OSError) as error:
        raise InputError(
            f"backend=thundersvm needs the ThunderSVM library ({error}). On Linux x86-64, run "
            'this in rfesvm\'s directory: pip install ".[thundersvm]". For a GPU or another '
            "system, see docs/backends.md."
        ) from error
    return SVC
