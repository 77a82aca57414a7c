"""`backend=sklearn`: scikit-learn's SVC and SVR, through its public API."""

import warnings

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, SVR

from rfesvm.core.arrays import Floats
from rfesvm.core.kernels import Kernel
from rfesvm.core.refit import RefitBackend
from rfesvm.core.settings import positive


class SklearnBackend(RefitBackend):
    """LIBSVM on a precomputed kernel matrix.

    Parameters
    ----------
    tol : float, default=1e-5
        The stopping tolerance.
    max_iter : int, default=1_000_000
        The maximum number of iterations of one fit.
    """

    # A small fit is mostly Python, so threads would contend for the GIL.
    parallelism = "processes"

    def __init__(self, tol: float = 1e-5, max_iter: int = 1_000_000) -> None:
        self.tol = positive("backend.tol", tol)
        self.max_iter = int(np.ceil(positive("backend.max_iter", max_iter)))

    def solve(
        self, gram: Floats | None, X: Floats, signs: Floats, costs: Floats, kernel: Kernel
    ) -> Floats:
        """Return α times the sign for each sample."""
        return self._fit_model(SVC(), gram, signs > 0, costs)

    def solve_regression(
        self, gram: Floats | None, X: Floats, y: Floats, C: float, epsilon: float, kernel: Kernel
    ) -> Floats:
        """Return α − α* for each sample."""
        return self._fit_model(SVR(C=C, epsilon=epsilon), gram, y, None)

    def _fit_model(
        self, model: SVC | SVR, gram: Floats | None, y: np.ndarray, weights: Floats | None
    ) -> Floats:
        model.kernel, model.tol, model.max_iter = "precomputed", self.tol, self.max_iter
        with (
            config_context(assume_finite=True, skip_parameter_validation=True),
            # RefitBackend checks the KKT conditions, and raises if max_iter was too low.
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            model.fit(gram, y, sample_weight=weights)
        coef = np.zeros(len(y))
        coef[model.support_] = model.dual_coef_[0]
        return coef
