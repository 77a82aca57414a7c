"""Self-contained HTML reports of a run, an external cohort and a sweep."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rfesvm.report.cohort_report import write_cohort_report
    from rfesvm.report.run_report import write_redacted_run, write_report

__all__ = ["write_cohort_report", "write_redacted_run", "write_report"]

# Imported on first use, so that a module of this package does not import all the others.
_MODULE_BY_NAME = {
    "write_cohort_report": "cohort_report",
    "write_redacted_run": "run_report",
    "write_report": "run_report",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
