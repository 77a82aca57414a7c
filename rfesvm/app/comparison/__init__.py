"""Compare stored runs: a table in the terminal, a CSV file, a figure and a sweep's report."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from rfesvm.app.comparison.figure import draw_comparisons
from rfesvm.app.comparison.sweep_report import write_sweep_report
from rfesvm.app.comparison.table import NamedRun, RunComparison, compare_runs
from rfesvm.app.comparison.text import print_comparisons
from rfesvm.app.terminal import escape_control_characters, stdout_console
from rfesvm.errors import InputError
from rfesvm.results import SavedRun, write_atomically, write_csv
from rfesvm.results.file_names import COMPARISON_NAME, COMPARISON_TABLE_FILE

__all__ = ["NamedRun", "RunComparison", "compare_directories", "present_comparison"]


def compare_directories(
    directories: Iterable[Path], output_directory: Path, *, is_sweep: bool = False
) -> list[RunComparison]:
    """Call `present_comparison` on the finished runs in `directories`."""
    distinct = dict.fromkeys(directory.resolve() for directory in directories)
    runs = [NamedRun(directory.name, SavedRun.load(directory)) for directory in distinct]
    return present_comparison(runs, output_directory, is_sweep=is_sweep)


def present_comparison(
    runs: list[NamedRun], output_directory: Path, *, is_sweep: bool = False
) -> list[RunComparison]:
    """Print the comparison of `runs`, and save its table and figure in `output_directory`.

    With `is_sweep`, also write the sweep's report and add its result to each run's report.
    """
    if not runs:
        raise InputError("There is no finished run to compare.")
    comparisons = compare_runs(runs)
    print_comparisons(comparisons)
    tables = {number: item.build_table() for number, item in enumerate(comparisons, 1)}
    table = pd.concat(tables, names=["block", None]).reset_index("block")
    figure_files = draw_comparisons(comparisons).render_files()
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        write_csv(table, output_directory / COMPARISON_TABLE_FILE)
        for suffix, content in figure_files.items():
            write_atomically(output_directory / f"{COMPARISON_NAME}.{suffix}", content)
        if is_sweep:
            write_sweep_report(comparisons, figure_files["svg"], output_directory)
    except OSError as error:
        raise InputError(f"Cannot write to {output_directory}: {error.strerror}.") from error
    if not is_sweep:
        saved = f"Saved {COMPARISON_TABLE_FILE}, .png and .svg in {output_directory}"
        stdout_console.print(escape_control_characters(saved))
    return comparisons
