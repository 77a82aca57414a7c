"""The report of a model's predictions for an external cohort."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rfesvm.evaluation.results import Performance
from rfesvm.report import tables
from rfesvm.report.findings import iter_performance_sentences
from rfesvm.report.formatting import format_count
from rfesvm.report.methods import describe_cohort_methods
from rfesvm.report.page import write_page
from rfesvm.report.plotting import Plot
from rfesvm.report.tasks import get_presentation
from rfesvm.results import SavedRun


def write_cohort_report(
    run: SavedRun,
    predictions: pd.DataFrame,
    scores: Performance | None,
    output_directory: str | Path,
    *,
    name: str,
    notes: Sequence[str] = (),
    n_excluded: int = 0,
) -> None:
    """Write report.html and figures/ for a cohort that the model of `run` predicted.

    Parameters
    ----------
    run : SavedRun
        The run that trained the model.
    predictions : DataFrame
        One row per sample of the cohort, with the column ``prediction``.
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
    """
    record, positive_class = run.record, run.record.positive_class
    class_counts = [sum(row) for row in scores.confusion_matrix] if scores else []
    figures: list[Plot] = []
    findings = ""
    if scores:
        figures += get_presentation(record).list_performance_plots(
            scores, None, "the cohort’s predictions"
        )
        context = f"On the {format_count(sum(class_counts), 'sample')} of the external cohort"
        findings = " ".join(iter_performance_sentences(scores, positive_class, context))
    write_page(
        "cohort.html",
        output_directory,
        figures,
        name=name,
        record=record,
        scores=scores,
        n_samples=len(predictions),
        n_excluded=n_excluded,
        class_counts=class_counts,
        predicted_counts=[(predictions["prediction"] == label).sum() for label in record.classes],
        interval_rows=scores and _list_interval_rows(run, scores),
        metric_cells=scores and tables.build_metric_cells(scores, positive_class),
        site_table=scores and tables.build_site_table(scores, positive_class),
        subject_table=scores
        and tables.build_subject_table(scores, positive_class, sum(class_counts)),
        notes=notes,
        findings=findings,
        label_rule=get_presentation(record).describe_label_rule()
        if run.model.is_calibrated
        else "",
        methods=describe_cohort_methods(run, scores, n_excluded),
    )


def _list_interval_rows(run: SavedRun, scores: Performance) -> list[tables.IntervalRow]:
    if scores.balanced_accuracy is None:
        return []
    interval = scores.intervals["balanced_accuracy"]
    rows = [tables.IntervalRow("This cohort", scores.balanced_accuracy, interval)]
    if estimate := run.record.estimate:
        name = "Nested estimate, uncorrected" if run.record.in_sweep else "Nested estimate"
        rows.append(tables.IntervalRow(name, estimate.balanced_accuracy, estimate.interval))
    n_present_classes = sum(map(any, scores.confusion_matrix))
    return [*rows, tables.IntervalRow("Chance", 1 / n_present_classes)]
