"""The rows of the reports' tables, with their numbers formatted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rfesvm.evaluation.feature_evidence import SIGNIFICANCE_LEVEL, Replacement
from rfesvm.evaluation.results import METRIC_LABELS, Estimate, Performance
from rfesvm.report.formatting import (
    capitalize_first,
    format_interval,
    format_measurement,
    format_p_value,
    format_score,
    format_significance,
    get_metric_name,
)
from rfesvm.results import RunResult, SavedRun

MISSING = "–"

_MAX_SUMMARIZED_CLASSES, _MAX_CLASSES_WITH_QUARTILES = 8, 3
_MAX_FEATURE_ROWS = 200
_SUBSET_METRICS = ("balanced_accuracy", "accuracy", "sensitivity", "specificity", "roc_auc")
_OUTCOME_LABELS = {
    "better": "Selection won",
    "worse": "The baseline won",
    "inconclusive": "No clear difference",
}


@dataclass(frozen=True)
class Cell:
    """A formatted value, and a smaller second line such as its confidence interval."""

    text: str
    detail: str = ""
    is_highlighted: bool = False


@dataclass(frozen=True)
class Table:
    """A table whose first column holds the rows' names."""

    headers: list[str]
    rows: list[tuple[str, list[Cell]]]


@dataclass(frozen=True)
class IntervalRow:
    """One row of the chart beside the headline: a balanced accuracy and its interval."""

    name: str
    value: float
    interval: Sequence[float] | None = None


@dataclass(frozen=True)
class FeatureRow:
    """The evidence for one selected feature."""

    name: str
    is_kept: bool
    selection_frequency: float | None
    mean_rank: str
    class_summaries: list[tuple[Any, str]]
    effect_size: str
    q_value: str
    is_supported: bool
    replacements: list[Replacement]


def make_score_cell(value: float | None, interval: Sequence[float] | None, sign: str = "") -> Cell:
    """Return the cell of a metric, which may be undefined or have no interval."""
    if value is None:
        return Cell(MISSING)
    return Cell(format_score(value, sign), format_interval(interval, sign) if interval else "")


def list_interval_rows(estimate: Estimate, name: str) -> list[IntervalRow]:
    """Return the evaluated model, under `name`, and then each baseline; chance comes last."""
    rows = [IntervalRow(name, estimate.balanced_accuracy, estimate.interval)]
    for item in sorted(estimate.baselines.values(), key=lambda item: "interval" not in item):
        label = capitalize_first(item["label"])
        rows.append(IntervalRow(label, item["balanced_accuracy"], item.get("interval")))
    return rows


def build_metric_cells(scores: Performance, positive_class: Any) -> dict[str, Cell]:
    """Map the name of each defined metric, other than the headline, to its value and interval."""
    cells = {
        capitalize_first(get_metric_name(key, positive_class)): make_score_cell(
            value, scores.intervals.get(key)
        )
        for key in METRIC_LABELS
        if key != "balanced_accuracy" and (value := getattr(scores, key)) is not None
    }
    if probabilities := scores.probabilities:
        reference = f"{format_score(probabilities['reference_brier_score'])} by prevalence alone"
        cells["Brier score"] = Cell(format_score(probabilities["brier_score"]), reference)
    if isinstance(scores, Estimate):
        if scores.stability is not None:
            cells["Subset stability"] = Cell(
                format_score(scores.stability), "1 is identical subsets"
            )
        if test := scores.permutation:
            count = f"{len(test['null']):,} permutations"
            cells["Permutation test"] = Cell(format_significance(test["p_value"]), count)
    return cells


def build_baseline_table(estimate: Estimate) -> Table | None:
    """Return the paired comparisons, or None for a run that recorded none."""
    rows = []
    for item in estimate.baselines.values():
        if "difference" not in item:
            continue
        size, overlap = item.get("size"), item.get("overlap")
        cells = [
            make_score_cell(item["balanced_accuracy"], item["interval"]),
            make_score_cell(item["difference"], item["difference_interval"], "+"),
            Cell(
                MISSING if size is None else f"{size:,g}",
                "" if overlap is None else f"{overlap:.0%} of ours",
            ),
            Cell(_OUTCOME_LABELS[item["outcome"]], is_highlighted=item["outcome"] == "worse"),
        ]
        rows.append((capitalize_first(item["label"]), cells))
    headers = ["Baseline", "Balanced accuracy", "Selection minus baseline", "Features", "Verdict"]
    return Table(headers, rows) if rows else None


def build_site_table(scores: Performance, positive_class: Any) -> Table | None:
    """Return each site's metrics, or None without sites."""
    return _build_subset_table("Site", scores.by_site, positive_class) if scores.by_site else None


def build_subject_table(scores: Performance, positive_class: Any) -> Table | None:
    """Return the metrics of samples and of subjects, or None without subject-level results."""
    if not scores.by_subject:
        return None
    repeats = scores.n_repeats if isinstance(scores, Estimate) else 1
    by_sample = vars(scores) | {"n_samples": sum(map(sum, scores.confusion_matrix)) // repeats}
    subsets = {"Sample": by_sample, "Subject": scores.by_subject}
    return _build_subset_table("Unit", subsets, positive_class)


def list_feature_rows(run: SavedRun) -> list[FeatureRow]:
    """Return the selected features, those that the outer folds selected most often first."""
    selected = run.features[run.features["selected"]]
    order = {"selection_frequency": False, "q_value": True}
    if keys := [key for key in order if key in selected]:
        selected = selected.sort_values(keys, ascending=[order[key] for key in keys], kind="stable")
    rows = selected.head(_MAX_FEATURE_ROWS).to_dict("records")
    return [_build_feature_row(row, run.record) for row in rows]


def _build_subset_table(
    header: str, subsets: Mapping[str, Mapping[str, Any]], positive_class: Any
) -> Table:
    keys = [key for key in _SUBSET_METRICS if any(row[key] is not None for row in subsets.values())]
    # Accuracy is the only metric of a site that has one class of more than two.
    if "sensitivity" in keys:
        keys.remove("accuracy")
    names = [capitalize_first(get_metric_name(key, positive_class)) for key in keys]
    rows = [
        (
            name,
            [Cell(f"{row['n_samples']:,}")]
            + [make_score_cell(row[key], row["intervals"].get(key)) for key in keys],
        )
        for name, row in subsets.items()
    ]
    return Table([header, "n", *names], rows)


def _build_feature_row(row: Mapping[str, Any], record: RunResult) -> FeatureRow:
    """Convert a row of features.csv. A run in format 1 has only its first four columns."""
    name, evidence = row["feature"], record.feature_evidence
    mean_rank, effect_size, q_value = map(row.get, ("mean_rank", "effect_size", "q_value"))
    is_summarized = evidence is not None and len(record.classes) <= _MAX_SUMMARIZED_CLASSES
    has_quartiles = len(record.classes) <= _MAX_CLASSES_WITH_QUARTILES
    return FeatureRow(
        name=name,
        is_kept=name in (record.selector["keep"] or ()),
        selection_frequency=row.get("selection_frequency"),
        mean_rank=MISSING if pd.isna(mean_rank) else f"{mean_rank:,.1f}",
        class_summaries=[
            (label, _format_class_summary(row, label, has_quartiles))
            for label in record.classes
            if is_summarized
        ],
        effect_size=MISSING if pd.isna(effect_size) else format_score(row["effect_size"], "", 2),
        q_value=MISSING if pd.isna(q_value) else format_p_value(row["q_value"]),
        is_supported=q_value is not None and q_value < SIGNIFICANCE_LEVEL,
        replacements=evidence.replacements.get(name, []) if evidence else [],
    )


def _format_class_summary(row: Mapping[str, Any], label: Any, has_quartiles: bool) -> str:
    if pd.notna(row.get(f"median {label}")):
        median, q1, q3 = (
            format_measurement(row[f"{key} {label}"]) for key in ("median", "q1", "q3")
        )
        return f"{median} ({q1} to {q3})" if has_quartiles else median
    if pd.notna(fraction := row.get(f"mode_fraction {label}")):
        return f"{row[f'mode {label}']} ({fraction:.0%})"
    return MISSING
