"""The backend protocol, implemented by the native solver."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import PARENT_ONLY, Backend, Parallelism, Parent, load_backend
from rfesvm.core.problem import Problem
from rfesvm.native.engine import Engine
from rfesvm.native.gram import Gram, compute_gram
from rfesvm.native.intrinsics import find_cache_directory
from rfesvm.native.solver import evaluate_candidates
from rfesvm.native.tall import fit_tall, hold_out_tall, is_tall


@dataclass(frozen=True, eq=False)
class _NativeParent(Parent):
    fractions: Floats  # each β divided by its cost, which is a warm start for any other costs
    gram: Gram
    engine: Engine | None  # None after pickling

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"engine": None}


class NativeBackend:
    """An exact SVM solver that warm-starts every candidate and fold.

    LIBSVM solves kernels that are not positive semi-definite, and any candidate whose optimality
    cannot be verified. The methods are those of `rfesvm.core.backend.Backend`.
    """

    parallelism: Parallelism = "threads"
    accepts_new_costs = True
    supports_regression = True

    @cached_property
    def fallback(self) -> Backend:
        """The backend for the problems that the native solver does not solve."""
        return load_backend("sklearn")

    def fit(self, problem: Problem, features: Indices, previous: Parent | None) -> Parent:
        """Fit one feature subset on all samples."""
        parent: Parent | None = None
        if is_tall(problem, features):
            parent = fit_tall(problem, features, previous)
        elif problem.kernel.is_convex:
            parent = _solve_subset(problem, features, previous, hold_out=False)[0]
        return parent or self.fallback.fit(problem, features, None)

    def fit_and_hold_out(
        self, problem: Problem, features: Indices, previous: Parent | None, signs_only: bool
    ) -> tuple[Parent, Floats]:
        """Return exactly the result of `fit`, and `held_out` for that subset."""
        if problem.kernel.is_convex and not is_tall(problem, features):
            parent, decisions = _solve_subset(
                problem, features, previous, hold_out=True, signs_only=signs_only
            )
            if parent:
                return parent, decisions
        fit = self.fit(problem, features, previous)
        return fit, self.held_out(problem, fit, PARENT_ONLY, signs_only)

    def held_out(
        self, problem: Problem, parent: Parent, changes: Indices, signs_only: bool
    ) -> Floats:
        """Compute the cross-validated decision values of subsets adjacent to `parent`."""
        if not problem.kernel.is_convex:
            return self.fallback.held_out(problem, parent, changes, signs_only)
        if is_tall(problem, parent.features):
            subsets = map(parent.candidate, changes)
            decisions = np.array([hold_out_tall(problem, subset, parent) for subset in subsets])
        else:
            if isinstance(parent, _NativeParent):
                gram, fractions = parent.gram, parent.fractions
            else:
                gram, fractions = (
                    compute_gram(problem, parent.features),
                    parent.coef / problem.costs,
                )
            engine = _get_engine(problem, parent) or Engine(problem)
            decisions = engine.evaluate_candidates(
                gram, changes, problem.dual, fractions, hold_out=True, signs_only=signs_only
            ).decisions
        has_failed = np.isnan(decisions).any(axis=(1, 2))
        if has_failed.any():
            failed = changes[has_failed]
            decisions[has_failed] = self.fallback.held_out(problem, parent, failed, signs_only)
        return decisions


def _get_engine(problem: Problem, parent: Parent | None) -> Engine | None:
    engine = parent.engine if isinstance(parent, _NativeParent) else None
    return engine if engine and engine.can_solve(problem) else None


def _solve_subset(
    problem: Problem,
    features: Indices,
    previous: Parent | None,
    *,
    hold_out: bool,
    signs_only: bool = False,
) -> tuple[Parent | None, Floats]:
    """Return the subset's fit, which is None if the solver failed, and its decision values."""
    if isinstance(previous, _NativeParent) and (engine := _get_engine(problem, previous)):
        gram, fractions = previous.gram, previous.fractions
        if features is not previous.features:
            gram = compute_gram(problem, features, gram)
    else:
        engine, gram = Engine(problem), compute_gram(problem, features)
        fractions = np.zeros_like(problem.dual.targets)
    is_solved, coef, intercept, decisions = engine.evaluate_candidates(
        gram, PARENT_ONLY, problem.dual, fractions, hold_out=hold_out, signs_only=signs_only
    )
    parent = _NativeParent(features, coef, intercept, coef / problem.costs, gram, engine)
    return parent if is_solved else None, decisions


def is_compiled() -> bool:
    """Return False if the next fit has to compile the solver, as after installation."""
    directory = find_cache_directory(evaluate_candidates)
    python_tag = f"py{sys.version_info.major}{sys.version_info.minor}"
    # The qualified name contains a digest of the solver's source.
    pattern = f"solver.{evaluate_candidates.__qualname__}-*.{python_tag}*.nbi"
    return directory is not None and any(directory.glob(pattern))
