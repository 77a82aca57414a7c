"""A sweep's report, and the sweep's result in the report of each of its runs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from rfesvm.app.comparison import tables
from rfesvm.app.comparison.figures import plot_size_curves
from rfesvm.app.comparison.grouping import NamedRun, RunComparison
from rfesvm.evaluation.comparison import N_BOOTSTRAPS
from rfesvm.formatting import format_count, format_list
from rfesvm.report.methods import compose_methods, describe_resampling
from rfesvm.report.page import render_template, write_page
from rfesvm.report.plotting import Plot
from rfesvm.report.tables import IntervalRow
from rfesvm.results import write_atomically
from rfesvm.results.files import REPORT_FILE

# A part of a run's page that depends on the sweep, between comments that name its template.
# Escaped text cannot contain such a comment.
_SWEEP_PART = re.compile(
    r"<!-- (sweep_(?:headline|finding)\.html) -->.*<!-- end of \1 -->", re.DOTALL
)


def write_sweep_report(comparisons: Sequence[RunComparison], plot: Plot, directory: Path) -> None:
    """Write the report of the sweep in `directory`, which holds each job under its name."""
    sections = [_build_section(item, number) for number, item in enumerate(comparisons, 1)]
    records = [row.records[0] for item in comparisons for row in item.run_rows]
    seeds = sorted({record.selector["random_state"] for record in records})
    software = (
        f"The analysis used rfesvm {records[0].versions['rfesvm']} with the random "
        f"{'seeds' if seeds[1:] else 'seed'} {format_list(seeds)}."
    )
    write_page(
        "sweep.html",
        directory,
        [plot, *(section["curves"] for section in sections if section["curves"])],
        sections=sections,
        n_runs=len(records),
        explanation=tables.describe_tables(comparisons),
        methods=compose_methods({"Sweep": _describe_sweep(comparisons), "Software": [software]}),
    )
    for comparison, section in zip(comparisons, sections, strict=True):
        for rank, row in enumerate(comparison.rows, 1):
            sweep = {"rank": rank, "comparison": comparison, "headline": section["headline"]}
            for item in row.runs:
                _update_run_report(directory / item.name / REPORT_FILE, item, sweep)


def _build_section(comparison: RunComparison, number: int) -> dict[str, Any]:
    # Where the sweep ran other settings on other folds, no table's estimate stands for it.
    headline = None if comparison.is_partial else comparison.headline
    intervals = []
    if headline and (estimate := comparison.record.estimate):
        own = IntervalRow("Its own, uncorrected", *comparison.rows[0].score)
        leading = [IntervalRow("The best, corrected", *headline.score), own]
        intervals = leading if comparison.corrected else [IntervalRow("Estimate", *headline.score)]
        intervals.append(IntervalRow("Chance", estimate.chance))
    rows = tables.list_table_rows(comparison)
    return {
        "comparison": comparison,
        "headline": headline,
        "intervals": intervals,
        "runs": tables.build_run_table(comparison),
        "links": [f"{quote(row.runs[0].name)}/{REPORT_FILE}" for row in rows],
        "remarks": " ".join(tables.iter_remarks(comparison)),
        "features": tables.build_feature_table(comparison),
        "curves": headline and plot_size_curves(comparison, f"estimate_by_size_{number}"),
    }


def _update_run_report(path: Path, item: NamedRun, sweep: dict[str, Any]) -> None:
    """Render only the sweep's parts again, which takes neither the run's model nor its figures."""
    if item.run.record.estimate and path.is_file():
        context, page = (
            {"estimate": item.run.record.estimate, "sweep": sweep},
            path.read_text("utf-8"),
        )
        updated = _SWEEP_PART.sub(lambda part: render_template(part[1], **context).strip(), page)
        write_atomically(path, updated)


def _describe_sweep(comparisons: Sequence[RunComparison]) -> Iterator[str]:
    evaluated = [(item, item.record.estimate) for item in comparisons if item.record.estimate]
    if len(evaluated) > 1:
        yield (
            f"The runs formed {len(evaluated)} sets with different samples or outer folds, and "
            "were compared only within a set."
        )
    for item, estimate in evaluated if len(evaluated) == 1 else []:
        n_seeds = max(len(row.runs) for row in item.rows)
        yield (
            f"For {format_count(len(item.rows), 'configuration')}, the whole procedure was "
            "evaluated by nested cross-validation [@bias]"
            f"{' on the same outer folds' * (len(item.rows) > 1)}"
            f"{f', once with each of {n_seeds} random seeds' * (n_seeds > 1)}."
        )
        yield describe_resampling(estimate)
    if any(len(row.runs) > 1 for item in comparisons for row in item.rows):
        yield (
            "Runs that differed only in their seed were replicates: their estimates and confidence "
            "limits were averaged, and no seed was chosen."
        )
    if any(item.corrected and not item.is_partial for item in comparisons):
        record, estimate = evaluated[0][0].record, evaluated[0][1]
        units = "sites" if estimate.scheme == "site" else "groups" if record.groups else "samples"
        yield (
            "The best configuration’s estimate was corrected for its selection by bootstrap bias "
            f"correction [@bootstrap_correction]: on each of {N_BOOTSTRAPS:,} resamples of the "
            f"{units}, the configuration with the best outer predictions was chosen, and then "
            f"scored on the {units} that the resample omitted."
        )
    yield "Each run’s report has the methods of its model."
