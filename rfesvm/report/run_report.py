"""The report of one run."""

from pathlib import Path

from rfesvm.report import tables
from rfesvm.report.figures.catalog import list_run_figures
from rfesvm.report.findings import describe_findings, describe_label_rule
from rfesvm.report.methods import describe_run_methods
from rfesvm.report.page import get_environment, write_page
from rfesvm.results import SavedRun


def write_report(run: SavedRun, output_directory: str | Path) -> None:
    """Write a run's report.html, and its figures as SVG and PNG files in figures/.

    Parameters
    ----------
    run : SavedRun
        A finished run, of this or an earlier release.
    output_directory : str or Path
        The directory to write to. It is created if necessary.
    """
    record, estimate = run.record, run.record.estimate
    name = "This run, uncorrected" if record.in_sweep else "SVM with feature selection"
    write_page(
        "run.html",
        output_directory,
        list_run_figures(run),
        record=record,
        estimate=estimate,
        sweep=None,
        interval_rows=estimate and tables.list_interval_rows(estimate, name),
        metric_cells=estimate and tables.build_metric_cells(estimate, record.positive_class),
        baseline_table=estimate and tables.build_baseline_table(estimate),
        site_table=estimate and tables.build_site_table(estimate, record.positive_class),
        subject_table=estimate and tables.build_subject_table(estimate, record.positive_class),
        search_metric=run.search_description.metric,
        notes=list(dict.fromkeys(record.notes + (estimate.notes if estimate else []))),
        findings=describe_findings(run),
        feature_rows=tables.list_feature_rows(run),
        label_rule=describe_label_rule(record) if estimate and estimate.probabilities else "",
        methods=describe_run_methods(run),
    )


def load_run_templates() -> None:
    """Compile the templates that `write_report` renders."""
    for template in ("base.html", "macros.html", "page.css", "run.html"):
        get_environment().get_template(template)
