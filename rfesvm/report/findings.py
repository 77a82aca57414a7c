"""The Results text of a report: the numbers, in sentences for a paper."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from rfesvm.evaluation.feature_evidence import SIGNIFICANCE_LEVEL
from rfesvm.evaluation.results import Estimate, Performance
from rfesvm.report.formatting import (
    capitalize_first,
    format_class,
    format_count,
    format_estimate,
    format_list,
    format_score,
    format_significance,
    get_metric_name,
)
from rfesvm.results import RunResult, SavedRun

_METRICS_IN_TEXT = ("roc_auc", "sensitivity", "specificity")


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


def _describe_feature_support(run: SavedRun) -> str:
    """Say how many selected features are significant on their own; "" for a run in format 1."""
    evidence, features = run.record.feature_evidence, run.features
    if evidence is None:
        return ""
    if not evidence.n_tested:
        return "No feature could be tested on its own, because the design determines the class."
    is_supported = features["q_value"] < SIGNIFICANCE_LEVEL
    n_selected, n_supported = features["selected"].sum(), is_supported[features["selected"]].sum()
    criterion = (
        f"q < {SIGNIFICANCE_LEVEL}, adjusted over {format_count(evidence.n_tested, 'feature')}"
    )
    if n_selected == 1:
        subject = "It was" if n_supported else "It was not"
        return f"{subject} associated with the class on its own ({criterion})."
    quantity = {0: "none", n_selected: "all"}.get(n_supported, f"{n_supported:,}")
    verb, pronoun = ("were", "their") if n_supported > 1 else ("was", "its")
    return f"Of these, {quantity} {verb} associated with the class on {pronoun} own ({criterion})."


def iter_performance_sentences(
    scores: Performance, positive_class: Any, context: str
) -> Iterator[str]:
    """Yield the sentences on the metrics. `context` starts the first one."""
    headline = "accuracy" if scores.balanced_accuracy is None else "balanced_accuracy"
    caveat = f", which is {scores.caveat}" if isinstance(scores, Estimate) and scores.caveat else ""
    yield f"{context}, the {_describe_metric(scores, headline, positive_class)}{caveat}."
    keys = [key for key in _METRICS_IN_TEXT if getattr(scores, key) is not None]
    if keys:
        clauses = (f"the {_describe_metric(scores, key, positive_class)}" for key in keys)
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
    if (subjects := scores.by_subject) and subjects["balanced_accuracy"] is not None:
        interval = subjects["intervals"].get("balanced_accuracy")
        yield (
            f"For the {format_count(subjects['n_samples'], 'subject')}, the balanced accuracy was "
            f"{format_estimate(subjects['balanced_accuracy'], interval)}."
        )
    if scores.site_effect:
        yield scores.site_effect["description"]


def describe_label_rule(record: RunResult) -> str:
    """Explain how a predicted label relates to the predicted probabilities."""
    is_binary = len(record.classes) == 2
    rule = "the sign of the SVM’s decision value" if is_binary else "the SVMs’ one-against-one vote"
    text = (
        f"A predicted label is {rule}, while probabilities are calibrated for the class "
        "frequencies in the training data."
    )
    weights = record.selector["class_weight"]
    if not weights or (weights == "balanced" and len(set(record.class_counts)) == 1):
        return f"{text} The two can disagree for samples near the decision boundary."
    if not is_binary or weights != "balanced":
        return (
            f"{text} Because the classes are weighted, the label is not always the most probable "
            "class: it favors the classes with larger weights."
        )
    count, rare_class = min(zip(record.class_counts, record.classes, strict=True))
    return (
        f"{text} Because the classes are weighted equally, a sample is labeled "
        f"{format_class(rare_class)} once its probability exceeds about that class’s prevalence, "
        f"{count / record.n_samples:.2f}, rather than 0.5."
    )


def _describe_metric(scores: Performance, key: str, positive_class: Any) -> str:
    value = format_estimate(getattr(scores, key), scores.intervals.get(key))
    return f"{get_metric_name(key, positive_class)} was {value}"


def _iter_estimate_sentences(estimate: Estimate) -> Iterator[str]:
    if estimate.confound_effect:
        yield estimate.confound_effect["description"]
    comparisons = [
        f"{format_estimate(item['balanced_accuracy'], item['interval'])} for {item['label']}"
        for item in estimate.baselines.values()
        if "interval" in item
    ]
    if comparisons:
        yield f"On the same folds, the balanced accuracy was {format_list(comparisons)}."
    if estimate.stability is not None:
        yield (
            f"The outer folds’ subsets had a median size of {median(estimate.subset_sizes):g} and "
            f"a stability index of {format_score(estimate.stability)}."
        )
    if test := estimate.permutation:
        yield f"The permutation test gave {format_significance(test['p_value'])}."
