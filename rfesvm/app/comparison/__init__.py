"""Compare stored runs: a table in the terminal, a CSV file, a figure and a sweep's report."""

from collections.abc import Sequence
from pathlib import Path

from rfesvm.app.comparison.figures import plot_estimates
from rfesvm.app.comparison.grouping import NamedRun, RunComparison, compare_runs
from rfesvm.app.comparison.sweep_report import write_sweep_report
from rfesvm.app.comparison.tables import build_csv_table, describe_tables, print_comparisons
from rfesvm.errors import InputError
from rfesvm.results import write_atomically, write_csv
from rfesvm.results.files import COMPARISON_TABLE_FILE

__all__ = [
    "NamedRun",
    "RunComparison",
    "compare_runs",
    "describe_tables",
    "print_comparisons",
    "write_comparisons",
]


def write_comparisons(
    comparisons: Sequence[RunComparison], output_directory: Path, *, is_sweep: bool = False
) -> None:
    """Save the table and the figure. A sweep also gets a report, and updates its jobs' reports."""
    plot = plot_estimates(comparisons)
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        write_csv(build_csv_table(comparisons), output_directory / COMPARISON_TABLE_FILE)
        for suffix, content in plot.files.items():
            write_atomically(output_directory / f"{plot.name}.{suffix}", content)
        if is_sweep:
            write_sweep_report(comparisons, plot, output_directory)
    except OSError as error:
        raise InputError(f"Cannot write to {output_directory}: {error.strerror}.") from error
