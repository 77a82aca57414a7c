"""The protocol between the search and an SVM solver, and the discovery of installed solvers."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any, Literal, Protocol

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.problem import Problem
from rfesvm.core.target import TaskName
from rfesvm.errors import InputError

ENTRY_POINT_GROUP = "rfesvm.backends"
Parallelism = Literal["threads", "processes"]

# The entry of `changes` that denotes the parent subset.
NO_CHANGE = -1
PARENT_ONLY = np.array([NO_CHANGE], dtype=np.intp)


@dataclass(frozen=True, eq=False)
class Parent:
    """The SVM fitted on all samples of one feature subset.

    The decision function of output ``p`` is ``coef[p] @ K + intercept[p]``. There is one output
    for each class pair, or one in all for regression.

    Attributes
    ----------
    features : ndarray of shape (n_selected,)
        Sorted feature indices.
    coef : ndarray of shape (n_outputs, n_samples)
        Dual coefficients β. For classes, α times the sample's sign.
    intercept : ndarray of shape (n_outputs,)
        The intercept of each output.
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

    A backend receives regression problems only if it has ``supports_regression = True``.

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
            If True, only the sign of each value has to be correct. False for regression.

        Returns
        -------
        ndarray of shape (n_candidates, n_held, n_outputs)
            Decision values of the samples ``problem.folds.held``.
        """


class WarmStarter:
    """Fits a sequence of subsets of one training set, each warm-started from the previous fit.

    It implements the optional members of `Backend`: `accepts_new_costs` and `fit_and_hold_out`.
    Costs and subsets are compared by identity. A shallow copy continues independently.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._parent: Parent | None = None
        self._costs: Floats | None = None

    def fit(self, problem: Problem, features: Indices) -> Parent:
        """Fit `features` on all samples, unless that was the previous fit."""
        parent = self._get_current(problem, features)
        if parent is None:
            parent = self.backend.fit(problem, features, self._get_previous(problem))
            self._parent, self._costs = parent, problem.costs
        return parent

    def fit_and_hold_out(
        self, problem: Problem, features: Indices, signs_only: bool
    ) -> tuple[Parent, Floats]:
        """Return the result of `fit`, and its (1, n_held, n_outputs) held-out decision values."""
        combined_call = getattr(self.backend, "fit_and_hold_out", None)
        if combined_call is None or self._get_current(problem, features):
            parent = self.fit(problem, features)
            return parent, self.backend.held_out(problem, parent, PARENT_ONLY, signs_only)
        parent, decisions = combined_call(
            problem, features, self._get_previous(problem), signs_only
        )
        self._parent, self._costs = parent, problem.costs
        return parent, decisions

    def _get_current(self, problem: Problem, features: Indices) -> Parent | None:
        parent = self._parent
        return (
            parent
            if parent and features is parent.features and problem.costs is self._costs
            else None
        )

    def _get_previous(self, problem: Problem) -> Parent | None:
        accepts_new_costs = getattr(self.backend, "accepts_new_costs", False)
        return self._parent if accepts_new_costs or problem.costs is self._costs else None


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


def load_backend(
    backend: str | Backend,
    options: Mapping[str, Any] | None = None,
    task: TaskName = "classification",
) -> Backend:
    """Instantiate an installed backend.

    Parameters
    ----------
    backend : str or Backend
        An entry point name. An instance is returned unchanged.
    options : mapping, default=None
        Keyword arguments of the backend's constructor.
    task : {"classification", "regression"}, default="classification"
        The task that the backend must support.

    Returns
    -------
    Backend
        The instance.
    """
    if options and not isinstance(backend, str):
        raise InputError("backend_options requires backend to be a name; got an instance.")
    instance = _instantiate_backend(backend, options or {}) if isinstance(backend, str) else backend
    if task == "regression" and not getattr(instance, "supports_regression", False):
        name = backend if isinstance(backend, str) else type(backend).__name__
        raise InputError(
            f"The {name} backend supports only classification. For regression, use backend=native."
        )
    return instance


def _instantiate_backend(name: str, options: Mapping[str, Any]) -> Backend:
    if name not in _find_entry_points().names:
        raise InputError(f"Unknown backend {name!r}. Installed: {', '.join(list_backends())}.")
    factory = _find_entry_points()[name].load()
    try:
        if options:
            inspect.signature(factory).bind(**options)
    except TypeError as error:
        raise InputError(f"The {name} backend {error}.") from None
    instance: Backend = factory(**options)
    return instance
