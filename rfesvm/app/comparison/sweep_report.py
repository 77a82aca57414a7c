"""A sweep's report, and the sweep's result in the report of each of its runs."""

import re
from pathlib import Path
from urllib.parse import quote

from rfesvm.app.comparison.table import ComparedRun, RunComparison
from rfesvm.evaluation.comparison import N_BOOTSTRAPS
from rfesvm.report.formatting import format_count, format_score
from rfesvm.report.methods import Methods, compose_methods, describe_resampling, describe_software
from rfesvm.report.page import render_template, write_page
from rfesvm.report.tables import Cell, IntervalRow, Table, make_score_cell
from rfesvm.results import write_atomically
from rfesvm.results.file_names import REPORT_FILE

# A part of a run's page that depends on the sweep, between comments that name its template.
# Escaped text cannot contain such a comment.
_SWEEP_PART = re.compile(
    r"<!-- (sweep_(?:headline|finding)\.html) -->.*<!-- end of \1 -->", re.DOTALL
)


def write_sweep_report(comparisons: list[RunComparison], figure: bytes, directory: Path) -> None:
    """Write the report of the sweep in `directory`. `figure` is the comparison as SVG."""
    # A corrected estimate leads, even if an earlier comparison has none.
    ordered = sorted(comparisons, key=lambda comparison: comparison.corrected is None)
    sections = [
        {
            "comparison": comparison,
            "interval_rows": _list_interval_rows(comparison),
            "table": _build_table(comparison),
            "links": [f"{quote(row.name)}/{REPORT_FILE}" for row in comparison.rows],
        }
        for comparison in ordered
    ]
    write_page(
        "sweep.html",
        directory,
        sections=sections,
        n_runs=sum(len(comparison.rows) for comparison in comparisons),
        comparison_svg=figure,
        methods=_describe_methods(ordered),
    )
    for comparison in comparisons:
        for rank, row in enumerate(comparison.rows, 1):
            _update_run_report(row, rank, comparison)


def _update_run_report(row: ComparedRun, rank: int, comparison: RunComparison) -> None:
    """Render only the sweep's parts again, which takes neither the run's model nor its figures."""
    path = row.run.directory / REPORT_FILE
    if not row.score or not path.is_file():
        return
    sweep = {"rank": rank, "n_runs": len(comparison.rows), "corrected": comparison.corrected}
    context = {"estimate": row.record.estimate, "sweep": sweep}
    page = path.read_text("utf-8")
    updated = _SWEEP_PART.sub(lambda part: render_template(part[1], **context).strip(), page)
    if updated != page:
        write_atomically(path, updated)


def _list_interval_rows(comparison: RunComparison) -> list[IntervalRow]:
    best = comparison.rows[0].score
    if not (comparison.corrected and best):
        return []
    return [
        IntervalRow("The best run, corrected", *comparison.corrected),
        IntervalRow("Its own estimate, inflated", *best),
        IntervalRow("Chance", comparison.chance),
    ]


def _build_table(comparison: RunComparison) -> Table:
    rows = []
    for row in comparison.rows:
        cells = [Cell(format_score(row.record.search_score))]
        if row.score:
            cells = [
                make_score_cell(*row.score),
                make_score_cell(*row.difference, "+") if row.difference else Cell("best"),
                make_score_cell(row.stability, None),
            ]
        cells.append(Cell(f"{len(row.record.selected_features):,}"))
        rows.append((row.label, cells))
    scores = ["Balanced accuracy", "Against the best", "Stability"]
    headers = scores if comparison.rows[0].score else ["Search score (optimistic)"]
    return Table(["Run", *headers, "Features"], rows)


def _describe_methods(comparisons: list[RunComparison]) -> Methods:
    comparison = comparisons[0]
    record, sentences = comparison.rows[0].record, []
    if record.estimate:
        sentences += [
            f"For {format_count(len(comparison.rows), 'configuration')}, the whole procedure was "
            "evaluated by nested cross-validation [@bias] on the same outer folds.",
            describe_resampling(record.estimate),
        ]
    if comparison.corrected:
        units = "groups" if record.groups else "samples"
        sentences.append(
            "The best configuration’s balanced accuracy was corrected for its selection by "
            f"bootstrap bias correction [@bootstrap_correction]: on each of {N_BOOTSTRAPS:,} "
            f"resamples of the {units}, the configuration with the best outer predictions "
            f"was chosen, and then scored on the {units} that the resample omitted."
        )
    sentences.append("Each run’s report has the methods of its model.")
    return compose_methods({"Sweep": sentences, "Software": [describe_software(record)]})
