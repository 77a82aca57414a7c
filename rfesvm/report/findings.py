"""The Results text of a report: the numbers, in sentences for a paper."""

from collections.abc import Iterable, Iterator, Mapping
from statistics import median
from typing import Any

from rfesvm.evaluation.feature_evidence import SIGNIFICANCE_LEVEL
from rfesvm.evaluation.results import Estimate, Performance
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import (
    capitalize_first,
    format_count,
    format_estimate,
    format_list,
    format_score,
    format_significance,
)
from rfesvm.report.tables import get_metric_name, make_metric_cell
from rfesvm.report.tasks import get_presentation
from rfesvm.results import SavedRun

_METRICS_IN_TEXT = ("roc_auc", "sensitivity", "specificity", "mean_absolute_error")


def describe_findings(run: SavedRun) -> str:
    """Return a run's Results paragraph."""
    record, estimate = run.record, run.record.estimate
    sentences = [
        f"The final model used {len(record.selected_features):,} of "
        f"{format_count(record.n_features, 'feature')}.",
        _describe_feature_support(run),
    ]
    if estimate is None:
        sentences.append("Performance on new samples was not estimated.")
    else:
        context = "In nested cross-validation"
        if record.in_sweep:
            context += ", before any correction for choosing among the sweep’s settings"
        sentences += iter_performance_sentences(estimate, record.positive_class, context)
        sentences += _iter_estimate_sentences(estimate)
    return " ".join(filter(None, sentences))


def describe_zero_score(run: SavedRun) -> str:
    """Explain a score near 0 on the search's path, or return "" if there is none."""
    scores = run.candidates.loc[run.candidates["chosen"], "score"]
    return get_presentation(run.record).describe_zero_score(scores)


def iter_performance_sentences(
    scores: Performance, positive_class: Any, context: str
) -> Iterator[str]:
    """Yield the sentences on the metrics. `context` starts the first one."""

    def describe_metric(key: str) -> str:
        cell = make_metric_cell(scores.task, key, scores.scores, scores.intervals)
        interval = f" (95% CI {cell.detail})" if cell.detail else ""
        return f"the {get_metric_name(scores.task, key, positive_class)} was {cell.text}{interval}"

    # A cohort can leave the primary metric undefined.
    headline, *defined = (key for key, value in scores.scores.items() if value is not None)
    caveat = f", which is {scores.caveat}" if isinstance(scores, Estimate) and scores.caveat else ""
    yield f"{context}, {describe_metric(headline)}{caveat}."
    if clauses := [describe_metric(key) for key in _METRICS_IN_TEXT if key in defined]:
        yield f"{capitalize_first(format_list(clauses))}."
    if probabilities := scores.probabilities:
        slope = probabilities["calibration_slope"]
        yield (
            f"The Brier score was {format_score(probabilities['brier_score'])}, against "
            f"{format_score(probabilities['reference_brier_score'])} for the prevalence alone"
            + (
                "."
                if slope is None
                else f", and the calibration slope {format_score(slope, '', 2)}."
            )
        )
    metric, subjects = scores.primary_metric, scores.by_subject
    if subjects and subjects[metric] is not None:
        value = format_estimate(subjects[metric], subjects["intervals"].get(metric))
        name = get_task(scores.task).primary_label
        yield f"For the {format_count(subjects['n_samples'], 'subject')}, the {name} was {value}."
    if scores.site_effect:
        yield scores.site_effect["description"]


def _describe_feature_support(run: SavedRun) -> str:
    """Say how many selected features are significant on their own, if they were tested."""
    evidence, features = run.record.feature_evidence, run.features
    if evidence is None:
        return ""
    label = f"the {get_presentation(run.record).label_noun}"
    if not evidence.n_tested:
        return f"No feature could be tested on its own, because the design determines {label}."
    is_supported = features.loc[features["selected"], "q_value"] < SIGNIFICANCE_LEVEL
    n_selected, n_supported = len(is_supported), is_supported.sum()
    n_tested = format_count(evidence.n_tested, "feature")
    criterion = f"(q < {SIGNIFICANCE_LEVEL}, adjusted over {n_tested})"
    if n_selected == 1:
        subject = "It was" if n_supported else "It was not"
        return f"{subject} associated with {label} on its own {criterion}."
    quantity = {0: "none", n_selected: "all"}.get(n_supported, f"{n_supported:,}")
    verb, pronoun = ("were", "their") if n_supported > 1 else ("was", "its")
    return f"Of these, {quantity} {verb} associated with {label} on {pronoun} own {criterion}."


def _iter_estimate_sentences(estimate: Estimate) -> Iterator[str]:
    def list_scores(models: Iterable[tuple[str, Mapping[str, Any]]]) -> str:
        return format_list(
            f"{format_estimate(item[estimate.primary_metric], item['interval'])} for {name}"
            for name, item in models
            if "interval" in item
        )

    if estimate.confound_effect:
        yield estimate.confound_effect["description"]
    metric_name = get_task(estimate.task).primary_label
    if scores := list_scores((item["label"], item) for item in estimate.baselines.values()):
        yield f"On the same folds, the {metric_name} was {scores}."
    if scores := list_scores(estimate.by_block.items()):
        yield f"With one block of features alone, it was {scores}."
    if estimate.subset_sizes:
        yield f"The outer folds selected a median of {median(estimate.subset_sizes):g} features."
    if estimate.stability is not None:
        yield f"The stability of the selection was {format_score(estimate.stability)}."
    if test := estimate.permutation:
        yield f"The permutation test gave {format_significance(test['p_value'])}."
