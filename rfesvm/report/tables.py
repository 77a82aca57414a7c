"""The tables of the reports and of the terminal summary, with their numbers formatted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rfesvm.core.target import TaskName
from rfesvm.evaluation.feature_evidence import SIGNIFICANCE_LEVEL
from rfesvm.evaluation.results import Estimate, Performance
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import (
    capitalize_first,
    format_class,
    format_interval,
    format_list,
    format_measurement,
    format_p_value,
    format_score,
    format_significance,
)
from rfesvm.results import RunResult, SavedRun
from rfesvm.results.saved_run import sort_selected_features

MISSING = "–"

_MAX_FEATURE_ROWS, _MAX_ENTERING_NAMES = 200, 8
_METRICS_OF_POSITIVE_CLASS = ("sensitivity", "positive_predictive_value")
# Too unstable on the few samples of a site to deserve a column.
_OMITTED_METRICS = {"positive_predictive_value", "negative_predictive_value", "matthews_corrcoef"}
_OUTCOME_LABELS = {"better": "Better", "worse": "Worse", "inconclusive": "Unclear"}


@dataclass(frozen=True)
class Cell:
    """A formatted value, and a smaller second line such as its confidence interval."""

    text: str
    detail: str = ""
    style: str = ""  # a CSS class: "caveat", "supported", "muted" or "names"


@dataclass(frozen=True)
class ReportTable:
    """A table whose first column holds the rows' names, each with an optional second line."""

    headers: list[str]
    rows: list[tuple[str, list[Cell]]]
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class IntervalRow:
    """One row of the chart beside the headline: a primary metric and its interval."""

    name: str
    value: float
    interval: Sequence[float] | None = None


def get_metric_name(task: TaskName, key: str, positive_class: Any = None) -> str:
    """Return a metric's display name, with the positive class where the metric refers to it."""
    name = get_task(task).metric_labels[key]
    if positive_class is None or key not in _METRICS_OF_POSITIVE_CLASS:
        return name
    return f"{name} for {format_class(positive_class)}"


def make_score_cell(value: float | None, interval: Sequence[float] | None, sign: str = "") -> Cell:
    """Return the cell of a score, which may be undefined or have no interval."""
    if value is None:
        return Cell(MISSING)
    return Cell(format_score(value, sign), format_interval(interval or (), sign))


def make_metric_cell(
    task: TaskName, key: str, values: Mapping[str, Any], intervals: Mapping[str, Sequence[float]]
) -> Cell:
    """Return the cell of the metric `key`. An error in the label's unit has three digits."""
    if values[key] is None or key not in get_task(task).error_metrics:
        return make_score_cell(values[key], intervals.get(key))
    limits = map(format_measurement, intervals.get(key, ()))
    return Cell(format_measurement(values[key]), " to ".join(limits))


def list_interval_rows(estimate: Estimate, name: str) -> list[IntervalRow]:
    """Return the evaluated model, under `name`, and then each baseline; the null model is last."""
    metric = estimate.primary_metric
    baselines = sorted(estimate.baselines.values(), key=lambda item: "interval" not in item)
    return [IntervalRow(name, estimate.score, estimate.interval)] + [
        IntervalRow(capitalize_first(item["label"]), item[metric], item.get("interval"))
        for item in baselines
    ]


def build_metric_cells(scores: Performance, positive_class: Any) -> dict[str, Cell]:
    """Map the name of each defined metric, other than the primary one, to its cell."""
    cells = {}
    for key, value in scores.scores.items():
        if key != scores.primary_metric and value is not None:
            name = capitalize_first(get_metric_name(scores.task, key, positive_class))
            cells[name] = make_metric_cell(scores.task, key, scores.scores, scores.intervals)
    if probabilities := scores.probabilities:
        reference = f"{format_score(probabilities['reference_brier_score'])} by prevalence alone"
        cells["Brier score"] = Cell(format_score(probabilities["brier_score"]), reference)
    if isinstance(scores, Estimate):
        if scores.stability is not None:
            cells["Subset stability"] = Cell(format_score(scores.stability), "1 for equal subsets")
        if test := scores.permutation:
            count = f"{len(test['null']):,} permutations"
            cells["Permutation test"] = Cell(format_significance(test["p_value"]), count)
    return cells


def build_model_table(
    estimate: Estimate, header: str, models: Mapping[str, Mapping[str, Any]]
) -> ReportTable | None:
    """Compare the run with other `models` on its folds, by name. None if none is paired."""
    rows = []
    for name, item in models.items():
        if "difference" in item:
            size, overlap, outcome = item.get("size"), item.get("overlap"), item["outcome"]
            detail = "" if overlap is None else f"{overlap:.0%} of this run’s"
            cells = [
                Cell(MISSING if size is None else f"{size:,g}", detail),
                Cell(_OUTCOME_LABELS[outcome], style="caveat" if outcome == "worse" else ""),
            ]
            rows.append((name, _make_comparison_cells(estimate, item) + cells))
    headers = [header, *_list_comparison_headers(estimate), "Features", "Verdict"]
    return ReportTable(headers, rows) if rows else None


def build_size_table(record: RunResult, max_names: int = _MAX_ENTERING_NAMES) -> ReportTable | None:
    """Return the nested estimate at each size, with how its subset differs from the previous."""
    if not ((estimate := record.estimate) and estimate.by_size):
        return None
    rows, previous = [], list[str]()
    for item in estimate.by_size:
        subset = record.subsets_by_size.get(str(item["size"]), previous)
        entering = format_list((name for name in subset if name not in previous), limit=max_names)
        # Two sizes can use rankings of different regularization, so a feature can also leave.
        leaving = format_list((name for name in previous if name not in subset), limit=max_names)
        names = "all others" if item is estimate.by_size[-1] and previous else entering
        cell = Cell(names or "see features.csv", leaving and f"without {leaving}", "names")
        rows.append((f"{item['size']:,}", [*_make_comparison_cells(estimate, item), cell]))
        previous = subset
    return ReportTable(["Size", *_list_comparison_headers(estimate), "Features that enter"], rows)


def build_site_table(scores: Performance, positive_class: Any) -> ReportTable | None:
    """Return each site's metrics, or None without sites."""
    return _build_subset_table(scores.task, "Site", scores.by_site, positive_class)


def build_subject_table(
    scores: Performance, positive_class: Any, n_samples: int
) -> ReportTable | None:
    """Return the metrics of the `n_samples` samples and of the subjects, or None without these."""
    by_sample = {**scores.scores, "intervals": scores.intervals, "n_samples": n_samples}
    subsets: Any = {"Sample": by_sample, "Subject": scores.by_subject} if scores.by_subject else {}
    return _build_subset_table(scores.task, "Unit", subsets, positive_class)


def build_feature_table(run: SavedRun, summary_suffixes: Mapping[str, str]) -> ReportTable:
    """Return the evidence for each selected feature, in the columns that the run recorded."""
    record, evidence = run.record, run.record.feature_evidence
    rows = sort_selected_features(run.features).head(_MAX_FEATURE_ROWS).to_dict("records")
    columns: dict[str, list[Cell]] = {}
    if record.data.block_sizes:
        columns["Block"] = [Cell(row["block"]) for row in rows]
    if evidence:
        for header, suffix in summary_suffixes.items():
            # The space keeps a class's name distinct from the other headers.
            columns[f"{header} "] = [_make_summary_cell(row, suffix) for row in rows]
        columns["Effect size"] = [_make_effect_cell(row["effect_size"]) for row in rows]
        columns["q"] = [_make_q_value_cell(row["q_value"]) for row in rows]
    if frequencies := get_supporting_frequencies(run):
        texts = {name: f"{frequency:.0%}" for name, frequency in frequencies.items()}
        columns["Outer folds"] = [Cell(texts.get(row["feature"], MISSING)) for row in rows]
    details = dict.fromkeys(record.selector["keep"] or (), "always kept")
    for name, items in evidence.replacements.items() if evidence else ():
        listed = (f"{item.feature} ({format_score(item.correlation, '', 2)})" for item in items)
        details.setdefault(name, f"≈ {', '.join(listed)}")
    cells = [[column[index] for column in columns.values()] for index in range(len(rows))]
    named_cells = list(zip([row["feature"] for row in rows], cells, strict=True))
    return ReportTable(["Feature", *columns], named_cells, details)


def get_supporting_frequencies(run: SavedRun) -> dict[str, float]:
    """Return the selection frequency of each selected feature that noise would not reach."""
    estimate, keep = run.record.estimate, run.record.selector["keep"] or ()
    if not estimate or estimate.noise_frequency is None:
        return {}
    return {
        name: frequency
        for name in run.record.selected_features
        if (frequency := estimate.selection_frequency.get(name, 0)) > estimate.noise_frequency
        and name not in keep
    }


def _list_comparison_headers(estimate: Estimate) -> list[str]:
    return [capitalize_first(get_task(estimate.task).primary_label), "This run minus it"]


def _make_comparison_cells(estimate: Estimate, model: Mapping[str, Any]) -> list[Cell]:
    return [
        make_score_cell(model[estimate.primary_metric], model["interval"]),
        make_score_cell(model["difference"], model["difference_interval"], "+"),
    ]


def _build_subset_table(
    task: TaskName, header: str, subsets: Mapping[str, Mapping[str, Any]], positive_class: Any
) -> ReportTable | None:
    keys = [
        key
        for key in get_task(task).metric_labels
        if key not in _OMITTED_METRICS and any(row[key] is not None for row in subsets.values())
    ]
    rows = [
        (
            name,
            [Cell(f"{row['n_samples']:,}")]
            + [make_metric_cell(task, key, row, row["intervals"]) for key in keys],
        )
        for name, row in subsets.items()
    ]
    names = [capitalize_first(get_metric_name(task, key, positive_class)) for key in keys]
    return ReportTable([header, "n", *names], rows) if rows else None


def _make_summary_cell(row: Mapping[str, Any], suffix: str) -> Cell:
    if pd.notna(row.get(f"median{suffix}")):
        median, q1, q3 = (format_measurement(row[key + suffix]) for key in ("median", "q1", "q3"))
        return Cell(median, f"{q1} to {q3}")
    if pd.notna(fraction := row.get(f"mode_fraction{suffix}")) and f"mode{suffix}" in row:
        return Cell(row[f"mode{suffix}"], f"{fraction:.0%}")
    return Cell(MISSING)


def _make_effect_cell(value: float) -> Cell:
    return Cell(MISSING if pd.isna(value) else format_score(value, "", 2))


def _make_q_value_cell(value: float) -> Cell:
    style = "supported" if value < SIGNIFICANCE_LEVEL else "muted"
    return Cell(MISSING if pd.isna(value) else format_p_value(value), style=style)
