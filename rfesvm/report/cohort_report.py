"""The report of a model's predictions for an external cohort."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from rfesvm.evaluation.results import Performance
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import capitalize_first, format_count, format_estimate
from rfesvm.model import INTERVAL_COLUMNS
from rfesvm.notes import Note
from rfesvm.report import methods, tables
from rfesvm.report.findings import iter_performance_sentences
from rfesvm.report.page import write_page
from rfesvm.report.plotting import BLUE, GRAY, RED, Plot, truncate_labels
from rfesvm.report.tasks import get_presentation
from rfesvm.results import SavedRun

_MAX_PLOTTED_FEATURES = 20


def write_cohort_report(
    run: SavedRun,
    predictions: pd.DataFrame,
    scores: Performance | None,
    output_directory: str | Path,
    *,
    name: str,
    notes: Sequence[str] = (),
    n_excluded: int = 0,
    shifts: pd.DataFrame | None = None,
    is_rescaled: bool = False,
    original_scores: Performance | None = None,
) -> None:
    """Write report.html and figures/ for a cohort that the model of `run` predicted.

    Parameters
    ----------
    run : SavedRun
        The run that trained the model.
    predictions : DataFrame
        One row per sample of the cohort, with the columns that ``rfesvm predict`` writes.
    scores : Performance or None
        The cohort's metrics; None if no sample could be scored.
    output_directory : str or Path
        The directory to write to. It is created if necessary.
    name : str
        The name of the cohort's file.
    notes : sequence of str, default=()
        Sentences on how the cohort was read.
    n_excluded : int, default=0
        The number of training samples or subjects that were predicted but not scored.
    shifts : DataFrame, default=None
        `Cohort.shifts`.
    is_rescaled : bool, default=False
        Whether the cohort's features were rescaled.
    original_scores : Performance, default=None
        The metrics before rescaling.
    """
    record, positive_class = run.record, run.record.positive_class
    presentation, task = get_presentation(record), get_task(record.task)
    scored = select_scored_rows(predictions)
    class_counts = [sum(row) for row in scores.confusion_matrix or ()] if scores else []
    n_scored = sum(class_counts) or len(scored)
    figures, findings = [], ""
    if scores:
        figures += presentation.list_performance_plots(scores, scored, "the cohort’s predictions")
        context = f"On the {format_count(n_scored, 'sample')} of the external cohort"
        if is_rescaled:
            context += ", after rescaling"
        findings = " ".join(iter_performance_sentences(scores, positive_class, context))
    if original_scores and original_scores.score is not None:
        original = format_estimate(original_scores.score, original_scores.interval)
        findings += f" Without rescaling, the {task.primary_label} was {original}."
    if shifts is not None and len(shifts := shifts.dropna()):
        figures.append(_plot_shifts(shifts))
    write_page(
        "cohort.html",
        output_directory,
        figures,
        name=name,
        record=record,
        scores=scores,
        metric_name=capitalize_first(task.primary_label),
        n_samples=len(predictions),
        n_scored=n_scored,
        n_excluded=n_excluded,
        is_rescaled=is_rescaled,
        class_counts=class_counts,
        predicted_counts=[(predictions["prediction"] == label).sum() for label in record.classes],
        interval_rows=scores and _list_interval_rows(run, scores, original_scores, class_counts),
        metric_cells=scores and tables.build_metric_cells(scores, positive_class),
        score_table=build_score_table(run, scores, original_scores) if scores else None,
        site_table=scores and tables.build_site_table(scores, positive_class),
        subject_table=scores and tables.build_subject_table(scores, positive_class, n_scored),
        notes=notes,
        findings=f"{findings} {describe_coverage(scored)}",
        label_rule=presentation.describe_label_rule() if run.model.is_calibrated else "",
        methods=_describe_methods(run, scores, notes, is_rescaled),
    )


def select_scored_rows(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have a label and are no training samples."""
    flags = predictions.reindex(columns=["label", "in_training"])
    return predictions[flags["label"].notna() & flags["in_training"].ne(True)]


def describe_coverage(scored: pd.DataFrame) -> str:
    """Say how many labels lie in their prediction interval, or return "" without intervals."""
    if scored.empty or INTERVAL_COLUMNS[0] not in scored:
        return ""
    is_covered = scored["label"].between(*(scored[name] for name in INTERVAL_COLUMNS))
    return f"The 90% prediction intervals contained {is_covered.mean():.0%} of the outcomes."


def build_score_table(
    run: SavedRun, scores: Performance, original_scores: Performance | None
) -> tables.ReportTable:
    """Return a row for each metric, with a second column for the scores before rescaling."""
    columns = [scores] if original_scores is None else [scores, original_scores]
    rows = []
    for key in scores.intervals:
        name = tables.get_metric_name(scores.task, key, run.record.positive_class)
        cells = [tables.make_metric_cell(c.task, key, c.scores, c.intervals) for c in columns]
        rows.append((capitalize_first(name), cells))
    headers = ["Metric", "Rescaled", "As measured"] if original_scores else []
    return tables.ReportTable(headers, rows)


def _list_interval_rows(
    run: SavedRun, scores: Performance, original_scores: Performance | None, class_counts: list[int]
) -> list[tables.IntervalRow]:
    if scores.score is None:
        return []
    nested_name = "Nested estimate, uncorrected" if run.record.in_sweep else "Nested estimate"
    items = {
        "This cohort, rescaled" if original_scores else "This cohort": scores,
        "This cohort, as measured": original_scores,
        nested_name: run.record.estimate,
    }
    rows = [
        tables.IntervalRow(key, item.score, item.interval) for key, item in items.items() if item
    ]
    chance = 1 / sum(map(bool, class_counts)) if class_counts else 0.0
    return [*rows, tables.IntervalRow("Chance", chance)]


def _plot_shifts(shifts: pd.DataFrame) -> Plot:
    shown = shifts.loc[shifts["offset"].abs().nlargest(_MAX_PLOTTED_FEATURES).index[::-1]]

    def draw(axes: Axes) -> None:
        rows, offsets, ratios = range(len(shown)), shown["offset"], shown["scale_ratio"]
        colors = shown["is_shifted"].map({True: RED, False: BLUE}).tolist()
        axes.axvspan(-1, 1, color=GRAY, alpha=0.25, linewidth=0)
        axes.axvline(0, color=GRAY, linewidth=0.8)
        axes.hlines(rows, offsets - ratios, offsets + ratios, colors)
        axes.scatter(offsets, rows, c=colors, zorder=3)
        axes.set_yticks(rows, truncate_labels(shown.index, 130))
        axes.set_ylim(-0.7, len(shown) - 0.3)
        axes.set_xlabel("Standard deviations from the training mean")

    caption = (
        "Each feature’s mean ± standard deviation in the cohort as measured, against the training "
        f"data’s (gray band). Red marks a clear shift: {shifts['is_shifted'].sum():,} of "
        f"{format_count(len(shifts), 'feature')}."
    )
    if len(shown) < len(shifts):
        caption += f" The {len(shown)} largest offsets are shown."
    return Plot("shifts", "Shift from the training data", caption, draw, 0.8 + 0.16 * len(shown))


def _describe_methods(
    run: SavedRun, scores: Performance | None, notes: Sequence[str], is_rescaled: bool
) -> methods.Methods:
    changes = [note for note in notes if isinstance(note, Note) and note.kind == "method"]
    application = "were then applied" if is_rescaled else "were applied"
    sections = methods.list_training_sections(run, "training data")
    sections["External validation"] = [
        *changes,
        f"The model and its preprocessing {application} to the cohort without being fitted again.",
        *(methods.describe_metrics(scores) if scores else ()),
    ]
    return methods.compose_methods(sections | {"Software": [methods.describe_software(run.record)]})
