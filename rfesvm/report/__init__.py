"""Self-contained HTML reports of a run, an external cohort and a sweep."""

from rfesvm.report.cohort_report import write_cohort_report
from rfesvm.report.run_report import write_redacted_run, write_report

__all__ = ["write_cohort_report", "write_redacted_run", "write_report"]
