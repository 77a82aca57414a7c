"""The protocol between the search and an SVM solver, and the discovery of installed solvers."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.problem import Problem
from rfesvm.errors import InputError

ENTRY_POINT_GROUP = "rfesvm.backends"
Parallelism = Literal["threads", "processes"]

# The entry of `changes` that denotes the parent subset.
NO_CHANGE = -1
PARENT_ONLY = np.array([NO_CHANGE], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Parent:
    """The SVM fitted on all samples of one feature subset.

    The decision function of class pair ``p`` is ``coef[p] @ K + intercept[p]``.

    Attributes
    ----------
    features : ndarray of shape (n_selected,)
        Sorted feature indices.
    coef : ndarray of shape (n_pairs, n_samples)
        Dual coefficients: α times the sample's sign.
    intercept : ndarray of shape (n_pairs,)
        The intercept of each class pair.
    """

    features: Indices
    coef: Floats
    intercept: Floats

    def candidate(self, change: int) -> Indices:
        """Return the subset with one feature removed or added.

        Parameters
        ----------
        change : int
            A feature index: removed if it is in `features`, else added. -1 changes nothing.

        Returns
        -------
        ndarray of shape (n_selected,)
            Sorted feature indices.
        """
        return self.features if change == NO_CHANGE else np.setxor1d(self.features, [change])


class Backend(Protocol):
    """An SVM solver. Most solvers are easier to wrap as a `RefitBackend`.

    Attributes
    ----------
    parallelism : {"threads", "processes"}
        The kind of worker in which `held_out` may run concurrently.
    """

    parallelism: Parallelism

    def fit(self, problem: Problem, features: Indices, previous: Parent | None) -> Parent:
        """Fit one feature subset on all samples.

        Parameters
        ----------
        problem : Problem
            The data, costs and kernel.
        features : ndarray of shape (n_selected,)
            Sorted feature indices. May be empty.
        previous : Parent or None
            An earlier fit to warm-start from. It was fitted with ``problem.costs``, unless the
            backend has the attribute ``accepts_new_costs = True``.

        Returns
        -------
        Parent
            The fitted SVM.
        """

    def held_out(
        self, problem: Problem, parent: Parent, changes: Indices, signs_only: bool
    ) -> Floats:
        """Compute the cross-validated decision values of subsets adjacent to `parent`.

        A candidate's values must not depend on the other entries of `changes`.

        Parameters
        ----------
        problem : Problem
            The data, costs, kernel and folds.
        parent : Parent
            The result of `fit`.
        changes : ndarray of shape (n_candidates,)
            Each entry defines the subset ``parent.candidate(change)``.
        signs_only : bool
            If True, only the sign of each value has to be correct.

        Returns
        -------
        ndarray of shape (n_candidates, n_held, n_pairs)
            Decision values of the samples ``problem.folds.held``.
        """


@runtime_checkable
class SupportsFitAndHoldOut(Protocol):
    """A backend that saves work by fitting and cross-validating a subset in one call."""

    def fit_and_hold_out(
        self, problem: Problem, features: Indices, previous: Parent | None, signs_only: bool
    ) -> tuple[Parent, Floats]:
        """Return exactly the result of `fit`, and `held_out` for that subset."""


FitAndHoldOut = Callable[[Problem, Indices, Parent | None, bool], tuple[Parent, Floats]]


def get_fit_and_hold_out(backend: Backend) -> FitAndHoldOut:
    """Return the backend's `fit_and_hold_out`, or an equivalent made of `fit` and `held_out`."""
    if isinstance(backend, SupportsFitAndHoldOut):
        return backend.fit_and_hold_out
    return partial(fit_then_hold_out, backend)


def fit_then_hold_out(
    backend: Backend, problem: Problem, features: Indices, previous: Parent | None, signs_only: bool
) -> tuple[Parent, Floats]:
    """Fit `features`, then compute the held-out decision values of that subset."""
    parent = backend.fit(problem, features, previous)
    return parent, backend.held_out(problem, parent, PARENT_ONLY, signs_only)


@cache
def _find_entry_points() -> EntryPoints:
    return entry_points(group=ENTRY_POINT_GROUP)


def list_backends() -> list[str]:
    """List the installed backends.

    Returns
    -------
    list of str
        Sorted entry point names.
    """
    return sorted(_find_entry_points().names)


def load_backend(backend: str | Backend, options: Mapping[str, Any] | None = None) -> Backend:
    """Instantiate an installed backend.

    Parameters
    ----------
    backend : str or Backend
        An entry point name. An instance is returned unchanged.
    options : mapping, default=None
        Keyword arguments of the backend's constructor.

    Returns
    -------
    Backend
        The instance.
    """
    if not isinstance(backend, str):
        if options:
            raise InputError("backend_options requires backend to be a name; got an instance.")
        return backend
    if backend not in _find_entry_points().names:
        raise InputError(f"Unknown backend {backend!r}. Installed: {', '.join(list_backends())}.")
    factory, options = _find_entry_points()[backend].load(), options or {}
    try:
        if options:
            inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise InputError(f"The {backend} backend {error}.") from None
    instance: Backend = factory(**options)
    return instance
