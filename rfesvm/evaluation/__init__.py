"""Performance on held-out samples: the nested estimate, external cohorts and run comparisons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rfesvm.evaluation.results import Estimate, Performance

if TYPE_CHECKING:
    from rfesvm.evaluation.cohort import evaluate_cohort
    from rfesvm.evaluation.jobs import parse_outcomes
    from rfesvm.evaluation.nested import NestedCrossValidation, nested_estimate

__all__ = [
    "Estimate",
    "NestedCrossValidation",
    "Performance",
    "evaluate_cohort",
    "nested_estimate",
    "parse_outcomes",
]

# Imported on first use, so that reading a stored result does not import scikit-learn.
_LAZY_MODULES = {
    "NestedCrossValidation": "nested",
    "nested_estimate": "nested",
    "evaluate_cohort": "cohort",
    "parse_outcomes": "jobs",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
