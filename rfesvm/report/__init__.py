"""Self-contained HTML reports of a run, an external cohort and a sweep."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rfesvm.report.cohort_report import write_cohort_report
    from rfesvm.report.run_report import write_report

__all__ = ["preload_report_modules", "write_cohort_report", "write_report"]

# Imported on first use, so that `rfesvm.report.formatting` does not import Matplotlib.
_MODULE_BY_NAME = {"write_cohort_report": "cohort_report", "write_report": "run_report"}


def preload_report_modules() -> None:
    """Import what `write_report` needs and compile its template, e.g. in a background thread."""
    import_module(f"{__name__}.run_report").load_run_templates()


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
