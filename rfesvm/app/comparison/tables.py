"""A comparison's tables and conclusions, for the terminal, comparison.csv and a sweep's report."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.table import Column, Table
from rich.text import Text

from rfesvm.app.comparison.grouping import Row, RunComparison, Score, format_settings
from rfesvm.app.terminal import escape_control_characters, stdout_console
from rfesvm.evaluation.comparison import compute_jaccard_index
from rfesvm.formatting import capitalize_first, format_estimate, format_list
from rfesvm.report.tables import MISSING, Cell, ReportTable, make_metric_cell, make_score_cell
from rfesvm.settings.keys import format_setting_value

MAX_WIDTH = 120
_MAX_FEATURES_LISTED, _MAX_FEATURE_ROWS, _MAX_FEATURE_COLUMNS = 12, 40, 12


def print_comparisons(comparisons: Sequence[RunComparison]) -> None:
    """Print each comparison's table and conclusions, within `MAX_WIDTH` columns."""
    width = min(stdout_console.width, MAX_WIDTH) if stdout_console.is_terminal else MAX_WIDTH

    def print_wrapped(texts: Iterable[str], style: str = "") -> None:
        for text in map(escape_control_characters, texts):
            stdout_console.print(textwrap.fill(text, width, break_on_hyphens=False), style=style)

    for comparison in comparisons:
        print_wrapped([comparison.title], "bold")
        content = build_run_table(comparison, has_baselines=False)
        columns = [Column(header, justify="right", overflow="fold") for header in content.headers]
        columns[0].justify = "left"
        table = Table(
            *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
        )
        for label, cells in content.rows:
            # The brackets hold no space, so that a narrow terminal wraps before them.
            texts = [
                f"{c.text} [{c.detail.replace(' to ', ',')}]" if c.detail else c.text for c in cells
            ]
            table.add_row(*map(Text, [escape_control_characters(label), *texts]))
        options = stdout_console.options.update_width(width)
        table.width = stdout_console.measure(table, options=options).maximum
        stdout_console.print(table, soft_wrap=False, crop=False, width=table.width)
        if (headline := comparison.headline) and headline.text:
            scope = " in this table" if comparison.is_partial else ""
            print_wrapped([f"{headline.title}{scope}: {format_estimate(*headline.score)}."])
            print_wrapped([headline.text])
        print_wrapped(iter_remarks(comparison))
        stdout_console.print()
    print_wrapped(describe_tables(comparisons))


def describe_tables(comparisons: Sequence[RunComparison]) -> list[str]:
    """Say why several tables have no common estimate."""
    if len(comparisons) == 1:
        return []
    sentences = [
        f"These runs differ in their samples, outer folds or stored files, so they form "
        f"{len(comparisons)} tables. Runs in different tables are not comparable, and no estimate "
        "is corrected for choosing among the tables."
    ]
    if any(item.is_partial and item.record.estimate for item in comparisons):
        sentences.append(
            "A score also depends on its folds, so the highest does not mark the best settings. To "
            "rank settings, run them all with the same seeds and evaluation settings."
        )
    return sentences


def iter_remarks(comparison: RunComparison) -> Iterator[str]:
    """Yield what qualifies a table, and what its subsets have in common."""
    rows = comparison.run_rows
    estimates = {row.label: row.estimates[0] for row in rows if row.estimates}
    for label, estimate in estimates.items():
        if estimate.caveat:
            yield f"The score of {label} is {estimate.caveat}."
    if any(item.stability and not item.stability_method for item in estimates.values()):
        yield "Before release 0.3, stability was Nogueira's index, which is high even on noise."
    if len(rows) == 1:
        return
    if estimates and not comparison.headline:
        yield (
            "The best estimate is inflated by being picked. It cannot be corrected, because the "
            "server lacks these runs' predictions: compare their directories, or run with "
            "tracking.log_samples=true."
        )
    subsets = [row.records[0].selected_features for row in rows]
    overlap = fmean(compute_jaccard_index(*pair) for pair in combinations(subsets, 2))
    yield f"Overlap is the Jaccard index with the first subset; over all pairs it is {overlap:.2f}."
    common = [name for name, count in _count_features(rows).items() if count == len(rows)]
    yield f"In every subset: {format_list(common, limit=_MAX_FEATURES_LISTED) or 'none'}"


def list_table_rows(comparison: RunComparison) -> list[Row]:
    """Return each configuration's row, followed by those of its replicates, if it has any."""
    return [
        item
        for row in comparison.rows
        for item in ([row, *row.split_replicates()] if len(row.runs) > 1 else [row])
    ]


def format_row_label(row: Row) -> str:
    if len(row.runs) == 1:
        return row.label
    return f"{row.label}, mean of {len(row.runs)} seeds".removeprefix(", ")


def build_run_table(comparison: RunComparison, *, has_baselines: bool = True) -> ReportTable:
    """Return the table of runs. The cells of a configuration are its replicates' means."""
    rows = list_table_rows(comparison)
    cells = [dict(_iter_cells(row, comparison, has_baselines)) for row in rows]
    headers = list(max(cells, key=len) | {name: None for row in cells for name in row})
    labeled = zip(map(format_row_label, rows), cells, strict=True)
    table = [(label, [row.get(name, Cell(MISSING)) for name in headers]) for label, row in labeled]
    return ReportTable(["Run", *headers], table)


def build_feature_table(comparison: RunComparison) -> ReportTable | None:
    """Mark the runs that selected each of the most often selected features."""
    rows = comparison.run_rows
    shown = rows[:_MAX_FEATURE_COLUMNS]
    table = []
    for name, count in _count_features(rows).most_common(_MAX_FEATURE_ROWS):
        marks = [Cell("●" * (name in row.records[0].selected_features)) for row in shown]
        table.append((name, [Cell(f"{count} of {len(rows)}"), *marks]))
    headers = ["Feature", "Runs", *(row.label for row in shown)]
    return ReportTable(headers, table) if len(rows) > 1 else None


def build_csv_table(comparisons: Sequence[RunComparison]) -> pd.DataFrame:
    """Return the content of comparison.csv, with a line for each run."""
    lines = []
    for number, comparison in enumerate(comparisons, 1):
        own_lines = [
            {"block": number, **_build_csv_line(run_row, row, comparison)}
            for row in comparison.rows
            for run_row in row.split_replicates()
        ]
        if comparison.corrected:
            own_lines[0] |= _split_score(comparison.corrected, "corrected", "corrected")
        lines += own_lines
    return pd.DataFrame(lines)


def _count_features(rows: Sequence[Row]) -> Counter[str]:
    return Counter(name for row in rows for name in row.records[0].selected_features)


def _average_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def _compute_overlap(row: Row, comparison: RunComparison) -> float:
    first = comparison.record.selected_features
    return fmean(compute_jaccard_index(item.selected_features, first) for item in row.records)


def _iter_cells(
    row: Row, comparison: RunComparison, has_baselines: bool
) -> Iterator[tuple[str, Cell]]:
    task, estimates = comparison.task, row.estimates
    if not estimates:
        yield "Search score (optimistic)", make_score_cell(row.records[0].search_score, None)
    else:
        yield capitalize_first(task.primary_label), make_score_cell(*row.score)
        if comparison.corrected:
            cell = Cell("best" if row is comparison.rows[0] else "identical" * row.is_identical)
            if row.difference and not row.is_identical:
                cell = make_score_cell(row.difference.value, row.difference.interval, "+")
            yield "Against the best", cell
        key = task.secondary_metric
        values = {key: _average_defined(item.scores[key] for item in estimates)}
        yield task.metric_labels[key], make_metric_cell(task.name, key, values, {})
        for name, baseline in estimates[0].baselines.items():
            if has_baselines and name != task.null_model:
                value = fmean(item.baselines[name][task.primary_metric] for item in estimates)
                yield capitalize_first(baseline["label"]), make_score_cell(value, None)
        stability = _average_defined(item.stability for item in estimates)
        yield "Stability", make_score_cell(stability, None)
    yield "Size", Cell(f"{round(row.size, 1):,g}")
    if len(comparison.rows) > 1 or len(comparison.rows[0].runs) > 1:
        yield "Overlap", Cell(f"{_compute_overlap(row, comparison):.2f}")
    yield "Time", Cell(f"{row.seconds:,.1f} s")


def _split_score(score: Score | None, name: str, interval_name: str) -> dict[str, float]:
    value, (low, high) = score or (np.nan, (np.nan, np.nan))
    return {name: value, f"{interval_name}_low": low, f"{interval_name}_high": high}


def _build_csv_line(row: Row, configuration: Row, comparison: RunComparison) -> dict[str, Any]:
    (item,), (record,), task = row.runs, row.records, comparison.task
    estimate, settings = record.estimate, dict(item.settings)
    own_settings = {k: v for k, v in settings.items() if k not in comparison.shared_settings}
    return {
        "run": item.name,
        "settings": format_settings(own_settings),
        **_split_score(row.score if estimate else None, task.primary_metric, "interval"),
        **_split_score(configuration.difference, "difference", "difference"),
        task.secondary_metric: estimate and estimate.scores[task.secondary_metric],
        "replicate_mean": configuration.score.value if row is not configuration else None,
        "n_selected": len(record.selected_features),
        "stability": estimate and estimate.stability,
        "overlap": _compute_overlap(row, comparison),
        "seconds": record.seconds,
        "optimistic_search_score": record.search_score,
        "selected_features": format_setting_value(record.selected_features),
        "data_name": record.data.name,
        "data_digest": record.data.digest,
        "folds_digest": estimate and estimate.folds_digest,
        "mlflow_run_id": record.mlflow_run_id,
        **{key: format_setting_value(value) for key, value in settings.items()},
    }
