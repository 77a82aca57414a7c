"""The report of one run."""

from pathlib import Path
from typing import Any

from rfesvm.evaluation.task import get_task
from rfesvm.formatting import capitalize_first
from rfesvm.report import tables
from rfesvm.report.figures import features, search
from rfesvm.report.findings import describe_findings, describe_zero_score
from rfesvm.report.methods import describe_run_methods
from rfesvm.report.page import write_page
from rfesvm.report.plotting import Plot
from rfesvm.report.tasks import get_presentation
from rfesvm.results import SavedRun, save_results


def write_report(run: SavedRun, output_directory: str | Path) -> None:
    """Write a run's report.html, and its figures as SVG and PNG files in figures/.

    Parameters
    ----------
    run : SavedRun
        A finished run, of this or an earlier release.
    output_directory : str or Path
        The directory to write to. It is created if necessary.
    """
    record, presentation = run.record, get_presentation(run.record)
    write_page(
        "run.html",
        output_directory,
        list_run_plots(run),
        record=record,
        estimate=record.estimate,
        presentation=presentation,
        sweep=None,
        warnings=[note for note in record.list_notes() if note.kind == "warning"],
        notes=[note for note in record.list_fit_notes() if note.kind != "warning"],
        data_notes=[note for note in record.data.list_notes() if note.kind != "warning"],
        zero_score_note=presentation.describe_zero_score([record.search_score]),
        findings=describe_findings(run),
        feature_table=tables.build_feature_table(run, presentation.get_summary_suffixes()),
        methods=describe_run_methods(run),
        **_build_estimate_context(run),
    )


def write_redacted_run(run: SavedRun, output_directory: str | Path) -> None:
    """Write the files of `run` that a remote tracking server may see, the report included.

    Parameters
    ----------
    run : SavedRun
        A finished run.
    output_directory : str or Path
        A directory without a finished run.
    """
    redacted = run.redact()
    write_report(redacted, output_directory)
    save_results(redacted, output_directory)


def list_run_plots(run: SavedRun) -> list[Plot]:
    """Return a run's figures. The nested estimate by size, if there is one, is the first."""
    record, estimate, presentation = run.record, run.record.estimate, get_presentation(run.record)
    plots = [search.plot_estimate_by_size(estimate)]
    if estimate:
        repeats = f" in {estimate.n_repeats} repeats" if estimate.n_repeats > 1 else ""
        predictions = run.predictions if run.has_samples else None
        source = f"the outer folds’ predictions{repeats}"
        plots += presentation.list_performance_plots(estimate, predictions, source)
    if (samples := run.samples) is not None:
        plots += presentation.list_data_plots(run, samples)
        if record.sites:
            plots.append(features.plot_components(run, "site_components", "site", samples["site"]))
    plots += [
        search.plot_held_out_score_by_size(record),
        search.plot_score_by_size(run, describe_zero_score(run)),
        features.plot_selection_frequency(run),
        features.plot_weights(run, presentation.get_weight_directions()),
        search.plot_candidates_by_round(
            run, presentation.describe_zero_score(run.candidates["score"])
        ),
        search.plot_permutation_null(estimate),
    ]
    return sorted(filter(None, plots), key=lambda plot: plot.is_supplementary)


def _build_estimate_context(run: SavedRun) -> dict[str, Any]:
    """Return the template's values that come from the estimate; each is None without one."""
    record, estimate, positive_class = run.record, run.record.estimate, run.record.positive_class
    name = "This run, uncorrected" if record.in_sweep else "SVM with feature selection"
    baselines = estimate.baselines.values() if estimate else ()
    by_label = {capitalize_first(item["label"]): item for item in baselines}
    return {
        "metric_name": capitalize_first(get_task(record.task).primary_label),
        "interval_rows": estimate and tables.list_interval_rows(estimate, name),
        "metric_cells": estimate and tables.build_metric_cells(estimate, positive_class),
        "size_table": tables.build_size_table(record),
        "baseline_table": estimate and tables.build_model_table(estimate, "Baseline", by_label),
        "block_table": estimate and tables.build_model_table(estimate, "Block", estimate.by_block),
        "site_table": estimate and tables.build_site_table(estimate, positive_class),
        "subject_table": estimate
        and tables.build_subject_table(estimate, positive_class, record.n_samples),
        "label_rule": estimate
        and estimate.probabilities
        and get_presentation(record).describe_label_rule(),
    }
