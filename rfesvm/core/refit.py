"""A base class that turns an SVM library into a backend by fitting each fold from scratch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Parallelism, Parent
from rfesvm.core.dual import Dual, compute_intercept
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem
from rfesvm.core.sign_proof import prove_held_out_signs
from rfesvm.errors import InputError

# An α within this relative distance of a bound is on it. The value allows for float32.
BOUND_TOLERANCE = 1e-6
# A fit whose margins violate the KKT conditions by more than this is rejected.
MAX_KKT_VIOLATION = 0.05
# With larger folds, the fit on all samples costs more than the refits that it avoids.
MAX_SKIPPABLE_FOLD_SIZE = 4
# The number of fits that share one evaluation of the kernel.
BATCH_SIZE = 32

# The dual coefficients β, optionally with a function that maps samples to Σ βᵢ·k(xᵢ, x).
Solution = Floats | tuple[Floats, Callable[[Floats], Floats]]


def unsolvable() -> InputError:
    """Build the error that a backend raises when a fit fails.

    Returns
    -------
    InputError
        An error that names the parameters to lower.
    """
    return InputError(
        "The SVM could not be solved accurately: C or the kernel's values are too large. "
        "Lower C, or the kernel's gamma or degree."
    )


class RefitBackend(ABC):
    """A backend for which a subclass implements `solve`, and optionally `solve_regression`.

    This class computes the intercept, checks the KKT conditions, predicts, decomposes multiclass
    problems and skips the fits that cannot change a score.

    Attributes
    ----------
    parallelism : {"threads", "processes"}, default="threads"
        Use "processes" if the library holds the GIL or is not thread-safe.
    needs_gram : bool, default=True
        If False, `solve` receives ``gram=None`` and no kernel matrix is stored.
    """

    parallelism: Parallelism = "threads"
    needs_gram = True

    @property
    def supports_regression(self) -> bool:
        """Whether the subclass implements `solve_regression`."""
        return type(self).solve_regression is not RefitBackend.solve_regression

    @abstractmethod
    def solve(
        self, gram: Floats | None, X: Floats, signs: Floats, costs: Floats, kernel: Kernel
    ) -> Solution:
        """Fit a two-class C-SVC.

        Parameters
        ----------
        gram : ndarray of shape (n_samples, n_samples) or None
            The kernel matrix of `X`, or None if `needs_gram` is False.
        X : ndarray of shape (n_samples, n_columns)
            The preprocessed training samples.
        signs : ndarray of shape (n_samples,)
            The labels as ±1. Both occur.
        costs : ndarray of shape (n_samples,)
            The upper bound of each α. It is constant within a class.
        kernel : Kernel
            The kernel, with a numeric `gamma`.

        Returns
        -------
        ndarray of shape (n_samples,), or tuple
            β: α times the sign. A library that evaluates kernels faster than NumPy may return
            ``(β, evaluate)``, where ``evaluate(samples)`` is the decision function without its
            intercept.
        """

    def solve_regression(
        self, gram: Floats | None, X: Floats, y: Floats, C: float, epsilon: float, kernel: Kernel
    ) -> Solution:
        """Fit an ε-SVR. A backend that does not override this supports only classification.

        Parameters
        ----------
        gram : ndarray of shape (n_samples, n_samples) or None
            The kernel matrix of `X`, or None if `needs_gram` is False.
        X : ndarray of shape (n_samples, n_columns)
            The preprocessed training samples.
        y : ndarray of shape (n_samples,)
            The standardized outcome. Its range exceeds ``2 * epsilon``.
        C : float
            The upper bound of each |β|.
        epsilon : float
            The half-width of the tube.
        kernel : Kernel
            The kernel, with a numeric `gamma`.

        Returns
        -------
        ndarray of shape (n_samples,), or tuple
            β = α − α*, or a tuple as in `solve`.
        """
        raise InputError(f"The {type(self).__name__} backend supports only classification.")

    def fit(self, problem: Problem, features: Indices, previous: Parent | None) -> Parent:
        """Fit one feature subset on all samples.

        Parameters
        ----------
        problem : Problem
            The data, costs and kernel.
        features : ndarray of shape (n_selected,)
            Sorted feature indices. May be empty.
        previous : Parent or None
            Ignored.

        Returns
        -------
        Parent
            The fitted SVM.
        """
        targets = problem.dual.targets
        if len(features) == 0:
            return Parent(features, np.zeros_like(targets), np.zeros(len(targets)))
        duals = [problem.dual.select_output(output) for output in range(len(targets))]
        coef, intercept, _ = _SubsetFitter(self, problem, features).fit_batch(duals)
        return Parent(features, coef, intercept)

    def held_out(
        self, problem: Problem, parent: Parent, changes: Indices, signs_only: bool
    ) -> Floats:
        """Compute the cross-validated decision values of subsets adjacent to `parent`.

        Parameters
        ----------
        problem : Problem
            The data, costs, kernel and folds.
        parent : Parent
            The result of `fit`.
        changes : ndarray of shape (n_candidates,)
            Each entry defines the subset ``parent.candidate(change)``.
        signs_only : bool
            If True, only the sign of each value is correct.

        Returns
        -------
        ndarray of shape (n_candidates, n_held, n_outputs)
            Decision values of the samples ``problem.folds.held``.
        """
        decisions = np.empty((len(changes), len(problem.folds.held), problem.target.n_outputs))
        for candidate, change in enumerate(changes):
            fitter = _SubsetFitter(self, problem, parent.candidate(change))
            for output in range(problem.target.n_outputs):
                dual = problem.dual.select_output(output)
                decisions[candidate, :, output] = fitter.predict_held_out(dual, signs_only)
        return decisions


class _SubsetFitter:
    """Fits one feature subset on subsets of the samples."""

    def __init__(self, backend: RefitBackend, problem: Problem, features: Indices) -> None:
        self.backend, self.problem = backend, problem
        self.X = X = np.ascontiguousarray(problem.matrix(features))
        self.kernel = kernel = problem.kernel.for_columns(X.shape[1])
        # The libraries store the kernel in float32. The longest sample bounds its values.
        longest = X[[np.einsum("ij,ij->i", X, X).argmax()]]
        max_value = replace(kernel, coef0=abs(kernel.coef0)).matrix(longest, longest)
        if not max_value < np.finfo(np.float32).max:
            raise unsolvable()
        self.gram = kernel.matrix(X, X) if backend.needs_gram else None

    def fit_batch(self, duals: Sequence[Dual]) -> tuple[Floats, Floats, Floats]:
        """Return each fit's coefficients, intercept, and decision values of all samples."""
        coef, products = np.zeros((2, len(duals), len(self.X)))
        needs_products = np.ones(len(duals), dtype=bool)
        for index, dual in enumerate(duals):
            train = dual.find_samples_to_fit()
            solution = self._solve_dual(dual, train) if len(train) else np.empty(0)
            if isinstance(solution, tuple):
                solution, evaluate = solution
                products[index], needs_products[index] = evaluate(self.X), False
            coef[index, train] = solution
        if needs_products.any():
            products[needs_products] = self._multiply_kernel(coef[needs_products])
        fits = zip(duals, coef, products, strict=True)
        intercepts = np.array([_compute_intercept(*fit) for fit in fits])
        return coef, intercepts, products + intercepts[:, None]

    def predict_held_out(self, dual: Dual, signs_only: bool) -> Floats:
        """Return one output's decision values for `problem.folds.held`."""
        folds = self.problem.folds
        if self.kernel.is_convex and len(folds.removed) <= MAX_SKIPPABLE_FOLD_SIZE * len(folds):
            values, splits = self._skip_redundant_fits(dual, signs_only)
        else:
            values, splits = np.empty(len(folds.held)), list(folds)
        for start in range(0, len(splits), BATCH_SIZE):
            batch = splits[start : start + BATCH_SIZE]
            duals = [dual.exclude_samples(removed) for removed, _ in batch]
            for decisions, (_, held_slice) in zip(self.fit_batch(duals)[2], batch, strict=True):
                values[held_slice] = decisions[folds.held[held_slice]]
        return values

    def _skip_redundant_fits(
        self, dual: Dual, signs_only: bool
    ) -> tuple[Floats, Sequence[tuple[Indices, slice]]]:
        """Return the values that the fit on all samples implies, and the splits still to fit."""
        folds, costs, signs = self.problem.folds, self.problem.costs, dual.targets
        (coef,), (intercept,), (decisions,) = self.fit_batch([dual])
        # A sample with β = 0 does not affect the fit, if a free sample determines the intercept.
        is_free = np.equal(*dual.bound_residuals(coef, BOUND_TOLERANCE))
        affects_fit = coef != 0 if is_free.any() else dual.min_beta < dual.max_beta
        # Each sample's leave-one-out sign where it is known, and else 0.
        known_signs = np.zeros(len(signs))
        if signs_only:
            known_signs = prove_held_out_signs(
                self._get_block, self._multiply_kernel, signs, costs, coef, intercept, is_free
            )
            # A training error stays an error when it is held out.
            known_signs = np.where(signs * decisions < 0, -signs, known_signs)
        values, splits = decisions[folds.held], []
        for removed, held_slice in folds:
            if len(removed) == 1 and known_signs[removed[0]]:
                values[held_slice] = known_signs[removed[0]]
            elif affects_fit[removed].any():
                splits.append((removed, held_slice))
        return values, splits

    def _solve_dual(self, dual: Dual, train: Indices) -> Solution:
        targets, costs = dual.targets[train], self.problem.costs[train]
        gram, X = None if self.gram is None else self._get_block(train, train), self.X[train]
        if self.problem.target.task == "classification":
            return self.backend.solve(gram, X, targets, costs, self.kernel)
        C = float(costs[0])
        return self.backend.solve_regression(gram, X, targets, C, dual.epsilon, self.kernel)

    def _get_block(self, rows: Indices, columns: Indices) -> Floats:
        if self.gram is None:
            return self.kernel.matrix(self.X[rows], self.X[columns])
        return self.gram.take(rows, axis=0).take(columns, axis=1)

    def _multiply_kernel(self, coef: Floats) -> Floats:
        return self.kernel.dot(self.X, self.X, coef).T if self.gram is None else coef @ self.gram


def _compute_intercept(dual: Dual, coef: Floats, products: Floats) -> float:
    """Return LIBSVM's intercept given `products` = Kβ, or raise if β is not optimal."""
    lower, upper = dual.bound_residuals(coef, BOUND_TOLERANCE)
    intercept, violation = compute_intercept(products - dual.targets, lower, upper)
    if not (violation < MAX_KKT_VIOLATION and np.isfinite(intercept)):
        raise unsolvable()
    return intercept
