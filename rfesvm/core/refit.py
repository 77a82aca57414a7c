"""A base class that turns an SVM library into a backend by fitting each fold from scratch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.backend import Parallelism, Parent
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
# With fewer samples, evaluating the kernel takes a negligible part of a fit's time.
MIN_SINGLE_PRECISION_SAMPLES = 1000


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
    """A backend for which a subclass implements only `solve`.

    This class computes the intercept, checks the KKT conditions, predicts, decomposes multiclass
    problems and skips the fits that cannot change a score.

    Attributes
    ----------
    parallelism : {"threads", "processes"}, default="threads"
        Use "processes" if the library holds the GIL or is not thread-safe.
    needs_gram : bool, default=True
        If False, `solve` receives ``gram=None`` and no kernel matrix is stored.
    is_single_precision : bool, default=False
        Whether the library computes the kernel in float32. If so, and `needs_gram` is False, a
        large RBF kernel is evaluated in float32 here too, which is several times faster.
    """

    parallelism: Parallelism = "threads"
    needs_gram = True
    is_single_precision = False

    @abstractmethod
    def solve(
        self, gram: Floats | None, X: Floats, signs: Floats, costs: Floats, kernel: Kernel
    ) -> Floats:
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
        ndarray of shape (n_samples,)
            α times the sign.
        """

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
        if len(features) == 0:
            return Parent(features, np.zeros_like(problem.signs), np.zeros(len(problem.signs)))
        coef, intercept, _ = _SubsetFitter(self, problem, features).fit_batch(problem.signs)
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
        ndarray of shape (n_candidates, n_held, n_pairs)
            Decision values of the samples ``problem.folds.held``.
        """
        decisions = np.empty((len(changes), len(problem.folds.held), len(problem.signs)))
        for candidate, change in enumerate(changes):
            fitter = _SubsetFitter(self, problem, parent.candidate(change))
            for pair, signs in enumerate(problem.signs):
                decisions[candidate, :, pair] = fitter.predict_held_out(signs, signs_only)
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
        is_large_rbf = kernel.name == "rbf" and len(X) >= MIN_SINGLE_PRECISION_SAMPLES
        self.dtype: Any = np.float32 if backend.is_single_precision and is_large_rbf else np.float64

    def fit_batch(self, labels: Floats) -> tuple[Floats, Floats, Floats]:
        """Fit each row of `labels`, in which 0 excludes a sample from training.

        Return the coefficients, the intercepts, and the decision values of all samples.
        """
        coef = np.array([self._solve_dual(signs) for signs in labels])
        if self.gram is None:
            X = self.X.astype(self.dtype)
            decisions = self.kernel.dot(X, X, coef.astype(self.dtype)).T
        else:
            decisions = coef @ self.gram
        intercepts = np.array(
            [
                _compute_intercept(*fit, self.problem.costs)
                for fit in zip(coef, labels, decisions, strict=True)
            ]
        )
        return coef, intercepts, decisions + intercepts[:, None]

    def predict_held_out(self, signs: Floats, signs_only: bool) -> Floats:
        """Return one class pair's decision values for `problem.folds.held`."""
        folds = self.problem.folds
        if self.kernel.is_convex and len(folds.removed) <= MAX_SKIPPABLE_FOLD_SIZE * len(folds):
            values, splits = self._skip_redundant_fits(signs, signs_only)
        else:
            values, splits = np.empty(len(folds.held)), list(folds)
        for start in range(0, len(splits), BATCH_SIZE):
            batch = splits[start : start + BATCH_SIZE]
            labels = np.tile(signs, (len(batch), 1))
            for fold_signs, (removed, _) in zip(labels, batch, strict=True):
                fold_signs[removed] = 0
            for decisions, (_, held_slice) in zip(self.fit_batch(labels)[2], batch, strict=True):
                values[held_slice] = decisions[folds.held[held_slice]]
        return values

    def _skip_redundant_fits(
        self, signs: Floats, signs_only: bool
    ) -> tuple[Floats, Sequence[tuple[Indices, slice]]]:
        """Return the values that the fit on all samples implies, and the splits still to fit."""
        folds, costs = self.problem.folds, self.problem.costs
        (coef,), (intercept,), (decisions,) = self.fit_batch(signs[None])
        # A sample with α = 0 does not affect the fit, if a free sample determines the intercept.
        is_free = _find_free_samples(coef, costs)
        affects_fit = coef != 0 if is_free.any() else signs != 0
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

    def _solve_dual(self, signs: Floats) -> Floats:
        coef, train = np.zeros(len(signs)), np.flatnonzero(signs)
        if abs(signs.sum()) < len(train):
            gram = None if self.gram is None else self._get_block(train, train)
            costs = self.problem.costs[train]
            coef[train] = self.backend.solve(gram, self.X[train], signs[train], costs, self.kernel)
        return coef

    def _get_block(self, rows: Indices, columns: Indices) -> Floats:
        if self.gram is None:
            return self.kernel.matrix(self.X[rows], self.X[columns])
        return self.gram.take(rows, axis=0).take(columns, axis=1)

    def _multiply_kernel(self, coef: Floats) -> Floats:
        return self.kernel.dot(self.X, self.X, coef).T if self.gram is None else coef @ self.gram


def _find_free_samples(coef: Floats, costs: Floats) -> Mask:
    alpha = np.abs(coef)
    return (alpha > BOUND_TOLERANCE * alpha.max()) & (alpha < (1 - BOUND_TOLERANCE) * costs)


def _compute_intercept(coef: Floats, signs: Floats, products: Floats, costs: Floats) -> float:
    """Return LIBSVM's intercept given `products` = Kβ, or raise if β is not optimal."""
    is_training = signs != 0
    if abs(signs.sum()) == is_training.sum():
        return float(np.sign(signs.sum()))
    # The intercept that would put each sample on its margin.
    offsets, is_free = signs - products, _find_free_samples(coef, costs)
    is_lower_bound = (np.abs(coef) < costs / 2) == (signs > 0)
    lower = offsets[is_training & (is_free | is_lower_bound)].max(initial=-np.inf)
    upper = offsets[is_training & (is_free | ~is_lower_bound)].min(initial=np.inf)
    if not (lower - upper < MAX_KKT_VIOLATION and np.isfinite(lower - upper)):
        raise unsolvable()
    return float(offsets[is_free].mean() if is_free.any() else (lower + upper) / 2)
