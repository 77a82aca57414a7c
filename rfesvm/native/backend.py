"""The backend protocol, implemented by the native solver."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import (
    PARENT_ONLY,
    Backend,
    Parallelism,
    Parent,
    load_backend,
)
from rfesvm.core.problem import Problem
from rfesvm.native.engine import Engine
from rfesvm.native.gram import Gram, compute_gram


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
        if not problem.kernel.is_convex:
            return self.fallback.fit(problem, features, previous)
        parent, decisions = _solve_subset(problem, features, previous, hold_out=False)
        if decisions is not None:
            return parent
        refit = self.fallback.fit(problem, features, None)
        return _NativeParent(
            features,
            refit.coef,
            refit.intercept,
            refit.coef / problem.costs,
            parent.gram,
            parent.engine,
        )

    def fit_and_hold_out(
        self, problem: Problem, features: Indices, previous: Parent | None, signs_only: bool
    ) -> tuple[Parent, Floats]:
        """Return exactly the result of `fit`, and `held_out` for that subset."""
        if problem.kernel.is_convex:
            parent, decisions = _solve_subset(
                problem, features, previous, hold_out=True, signs_only=signs_only
            )
            if decisions is not None:
                return parent, decisions
        fit = self.fit(problem, features, previous)
        return fit, self.held_out(problem, fit, PARENT_ONLY, signs_only)

    def held_out(
        self, problem: Problem, parent: Parent, changes: Indices, signs_only: bool
    ) -> Floats:
        """Compute the cross-validated decision values of subsets adjacent to `parent`."""
        if not isinstance(parent, _NativeParent):
            return self.fallback.held_out(problem, parent, changes, signs_only)
        engine = parent.engine
        if engine is None or not engine.can_solve(problem):
            engine = Engine(problem)
        changes = np.ascontiguousarray(changes, dtype=np.intp)
        is_solved, _, _, decisions = engine.evaluate_candidates(
            parent.gram,
            changes,
            problem.dual,
            parent.fractions,
            hold_out=True,
            signs_only=bool(signs_only),
        )
        if not is_solved:
            has_failed = np.isnan(decisions[:, 0]).any(axis=1)
            decisions[has_failed] = self.fallback.held_out(
                problem, parent, changes[has_failed], signs_only
            )
        return decisions


def _solve_subset(
    problem: Problem,
    features: Indices,
    previous: Parent | None,
    *,
    hold_out: bool,
    signs_only: bool = False,
) -> tuple[_NativeParent, Floats | None]:
    """Return the subset's fit and its decision values, which are None if the solver failed."""
    if (
        isinstance(previous, _NativeParent)
        and (engine := previous.engine)
        and engine.can_solve(problem)
    ):
        gram, warm_start = previous.gram, previous.fractions
        if features is not previous.features:
            gram = compute_gram(problem, features, gram)
    else:
        engine, gram = Engine(problem), compute_gram(problem, features, None)
        warm_start = np.zeros_like(problem.dual.targets)
    is_solved, coef, intercept, decisions = engine.evaluate_candidates(
        gram, PARENT_ONLY, problem.dual, warm_start, hold_out=hold_out, signs_only=bool(signs_only)
    )
    parent = _NativeParent(features, coef, intercept, coef / problem.costs, gram, engine)
    return parent, decisions if is_solved else None
