"""Notes for the user on a finished search."""

import numpy as np

from rfesvm.core.backend import Parent
from rfesvm.core.problem import Problem

# The margins are 2 apart, and holding out one row can move the intercept from one to the other.
# Features that change the decision value by less than this cannot outweigh that.
MIN_DECISION_RANGE = 0.5
MAX_LISTED_NAMES = 10


def describe_constant_columns(names: list[str]) -> list[str]:
    """Return a note that lists the constant columns, if there are any."""
    return [f"Set aside as constant: {_format_names(names)}."] if names else []


def describe_unadjusted_features(names: list[str]) -> list[str]:
    """Return a note that lists the features that confound removal skipped, if there are any."""
    note = "Not adjusted for the confounds, being discrete and not associated with them"
    return [f"{note}: {_format_names(names)}."] if names else []


def describe_intercept_dominance(problem: Problem, fit: Parent, C: float) -> list[str]:
    """Return a note if the intercept rather than the features determines the predictions."""
    X = problem.matrix(fit.features)
    decision_range = np.ptp(problem.kernel.dot(X, X, fit.coef), axis=0).max()
    if decision_range >= MIN_DECISION_RANGE:
        return []
    # Weights that are exactly zero would stay zero under any larger C.
    cause = (
        f"C = {C:g} is too small for these data. Try a larger C"
        if decision_range > 1e-4 * problem.costs.max()
        else "no weight on them lowers the SVM's loss. Try class_weight=balanced or another kernel"
    )
    return [f"The intercept alone decides: the chosen features barely count, because {cause}."]


def _format_names(names: list[str]) -> str:
    n_omitted = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {n_omitted} more" if n_omitted > 0 else "")
