"""Combine the outcomes of the jobs into an `Estimate`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.calibration import Calibration
from rfesvm.core.target import ClassTarget
from rfesvm.evaluation.adapters import EstimatorAdapter, ModelOutcome
from rfesvm.evaluation.baselines import BASELINES, DESCRIPTION_TERMS
from rfesvm.evaluation.jobs import JobOutcome, pool_outcomes
from rfesvm.evaluation.resampling import OuterResampling
from rfesvm.evaluation.results import (
    DUPLICATE_COLUMN,
    Effect,
    Estimate,
    ModelScores,
    Outcome,
    PermutationTest,
    compare_with_chance,
)
from rfesvm.evaluation.scoring.confounding import assess_confound_effect
from rfesvm.evaluation.scoring.intervals import encode_units
from rfesvm.evaluation.scoring.performance import compute_performance
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.evaluation.stability import (
    STABILITY_METHOD,
    compute_stability,
    estimate_noise_frequency,
)
from rfesvm.formatting import format_count, format_list
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.model import get_probability_column_names, tabulate_decisions
from rfesvm.notes import Note, Public
from rfesvm.preprocessing.table import Encoding, convert_to_table

MAX_CALIBRATION_FOLDS = 10
AUC_METHOD = "computed from the pooled decision values of the outer folds"
OWN_PROBABILITIES = "The probabilities are those of each outer fold's model."
CROSS_FITTED_PROBABILITIES = (
    "The probabilities of each outer fold were calibrated on the held-out decision values of the "
    "other outer folds."
)
_VERBS = {"better": "beat", "inconclusive": "did not clearly beat", "worse": "did worse than"}


def combine_outcomes(
    adapter: EstimatorAdapter,
    resampling: OuterResampling,
    outcomes: Sequence[JobOutcome],
    notes: list[Note],
) -> Estimate:
    """Return the estimate. The `outcomes` of each kind are in the order of their jobs."""
    metadata, folds = resampling.metadata, [item for item in outcomes if item.kind == "fold"]
    models, n_samples = [fold.model for fold in folds], metadata.n_samples
    predictions, probability_method = _pool_folds(adapter, resampling, models), OWN_PROBABILITIES
    if predictions.probabilities is None and isinstance(predictions.target, ClassTarget):
        predictions = _cross_fit_probabilities(predictions)
        probability_method = CROSS_FITTED_PROBABILITIES
    subjects = None if metadata.groups is None else encode_units(metadata.groups, n_samples)
    performance = compute_performance(predictions, subjects, metadata.sites, probability_method)
    comparisons = _compare_models(adapter, resampling, folds, predictions)
    confound_effect = _assess_confounds(adapter, predictions)
    effects = {"the site": performance.site_effect, "the confounds": confound_effect}
    causes = format_list(name for name, item in effects.items() if item and item["explains_score"])
    chance = predictions.chance
    outcome = compare_with_chance(performance.score, performance.interval, chance, bool(causes))
    caveat = f"not credited to the features: {causes} can explain it"
    subject = "The selected features" if "features" in models[0] else "The model"
    null_scores = [item.score for item in outcomes if item.kind == "permutation"]
    halves = [item.subsets for item in outcomes if item.kind == "half"]
    return Estimate(
        **vars(performance),
        **comparisons,
        **_summarize_selection(adapter, resampling, models, halves),
        chance=chance,
        auc_method=AUC_METHOD if "roc_auc" in performance.scores else "",
        confound_effect=confound_effect,
        features_beat_chance=outcome == "better",
        caveat=caveat if outcome == "confounded" else None,
        verdict=describe_verdict(subject, outcome, causes, comparisons["baselines"]),
        scheme=resampling.scheme,
        n_folds=len(resampling.repeats[0]),
        n_repeats=len(resampling.repeats),
        folds_digest=resampling.compute_digest(),
        resampling=resampling.build_record(),
        permutation=run_permutation_test(predictions, null_scores) if null_scores else None,
        notes=[*resampling.list_notes(), *notes, *_list_fold_notes(adapter, models, predictions)],
        predictions=_tabulate_predictions(resampling, predictions),
    )


def describe_verdict(
    subject: str, outcome: Outcome, causes: str, baselines: Mapping[str, ModelScores]
) -> str:
    """Return one sentence. The first of `baselines` is the null model."""
    if outcome == "confounded":
        return f"This score is no evidence of a signal in the features: {causes} can explain it."
    null_model, *others = baselines.values()
    opening = f"{subject} {_VERBS.get(outcome, 'did not beat')} guessing {null_model['label']}"
    clauses = [
        f"{verb} {format_list(labels, 'or' if name == 'inconclusive' else 'and')}"
        for name, verb in _VERBS.items()
        if (labels := [item["label"] for item in others if item["outcome"] == name])
    ]
    # A comparison with other methods means little for a model that is not known to beat chance.
    *clauses, last = [opening, *clauses] if outcome == "better" else [opening]
    return f"{', '.join(clauses)}, and {last}." if clauses else f"{last}."


def run_permutation_test(
    predictions: Predictions[Any], null_scores: list[float]
) -> PermutationTest:
    """Count the first repeat as one more permutation, which makes the p-value exact."""
    observed = predictions.select(predictions.repeats == 0).compute_score()
    n_as_good = sum(score >= observed - TIE_TOLERANCE for score in null_scores)
    p_value = (1 + n_as_good) / (1 + len(null_scores))
    return PermutationTest(p_value=p_value, observed=observed, null=null_scores)


def _pool_folds(
    adapter: EstimatorAdapter, resampling: OuterResampling, models: list[ModelOutcome]
) -> Predictions[Any]:
    predictions = pool_outcomes(resampling.metadata, resampling.repeats, models)
    ratio = len(adapter.names) / resampling.metadata.n_samples or 1
    if resampling.scheme != "site":
        return replace(predictions, features_per_sample=ratio)
    # One more site improves a model even on a narrow table.
    return replace(
        predictions, features_per_sample=max(ratio, 0.5), held_out_sites=predictions.folds
    )


def _cross_fit_probabilities(predictions: Predictions[ClassTarget]) -> Predictions[ClassTarget]:
    """Calibrate each fold on the others. There are no probabilities if those lack a class."""
    # A unit belongs to the fold that first tested it, so no repeat calibrates it on its own label.
    first_folds = pd.Series(predictions.folds).groupby(predictions.units).transform("first")
    folds, n_classes = first_folds.to_numpy() % MAX_CALIBRATION_FOLDS, predictions.target.n_classes
    probabilities = np.empty((len(folds), n_classes))
    for fold in np.unique(folds):
        others = predictions.select(folds != fold)
        if not others.target.class_counts.all():
            return predictions
        fit = Calibration.fit(others.decisions, others.target.y, n_classes, others.units)
        probabilities[folds == fold] = fit.predict_proba(predictions.decisions[folds == fold])
    return replace(predictions, probabilities=probabilities)


def _compare_models(
    adapter: EstimatorAdapter,
    resampling: OuterResampling,
    folds: Sequence[JobOutcome],
    predictions: Predictions[Any],
) -> dict[str, Any]:
    """Return the fields `baselines`, `by_size` and `by_block`."""
    task, y = predictions.task, resampling.metadata.target.y
    subsets = [fold.model.get("features") for fold in folds]

    def score_model(models: list[ModelOutcome], label: str, description: str) -> ModelScores:
        other = _pool_folds(adapter, resampling, models)
        estimates = other.estimate_metrics()
        difference, (low, high) = predictions.estimate_difference(other)
        sizes = [model.get("size", len(model.get("features", ()))) for model in models]
        overlaps = [
            np.isin(subset, model["features"]).mean()
            for subset, model in zip(subsets, models, strict=True)
            if subset and "features" in model
        ]
        return {
            **{name: estimates.get(name, [None])[0] for name in task.metric_labels},
            "label": label,
            "description": description,
            "interval": list(estimates[task.primary_metric][1]),
            "difference": difference,
            "difference_interval": [low, high],
            "outcome": "better" if low > 0 else "worse" if high < 0 else "inconclusive",
            "size": float(np.median(sizes)),
            "overlap": float(np.mean(overlaps)) if overlaps else None,
        }

    means = [np.delete(y, split.excluded).mean() for split in resampling.splits]
    training_means = np.repeat(means, [len(split.test) for split in resampling.splits])
    null_scores = predictions.score_null_model(training_means)
    baselines = {task.null_model: {**null_scores, "label": task.null_label}}
    for name in folds[0].baselines:
        description = BASELINES[name].description.format(**DESCRIPTION_TERMS[task.name])
        if name == "all_features" and folds[0].by_size:
            description = "the same SVM and preprocessing, without selection"
        models = [fold.baselines[name] for fold in folds]
        baselines[name] = score_model(models, BASELINES[name].label, description)
    by_size = []
    # A fold has fewer features in all if one is constant in its training set.
    for size in max([model["size"] for model in fold.by_size] for fold in folds):
        models = [[item for item in fold.by_size if item["size"] <= size][-1] for fold in folds]
        label, exact = format_count(size, "feature"), {"size": size, "overlap": None}
        by_size.append(score_model(models, label, f"the selection at {label}") | exact)
    by_block = {
        name: score_model(
            [fold.by_block[name] for fold in folds],
            f"{name} alone",
            f"the same procedure on the features of {name} alone",
        )
        for name in folds[0].by_block
    }
    return {"baselines": baselines, "by_size": by_size, "by_block": by_block}


def _summarize_selection(
    adapter: EstimatorAdapter,
    resampling: OuterResampling,
    models: Sequence[ModelOutcome],
    halves: Sequence[Sequence[list[int]]],
) -> dict[str, Any]:
    """Return the fields that describe the folds' subsets."""
    subsets = [model["features"] for model in models if "features" in model]
    rankings = [model["ranking"] for model in models if "ranking" in model]
    counts, is_selectable = np.zeros(len(adapter.names)), adapter.selectable_mask
    for subset in subsets:
        counts[subset] += 1
    selected = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    stability = noise_frequency = None
    if subsets:
        sizes = [is_selectable[subset].sum() for subset in subsets]
        stability = compute_stability(halves, is_selectable, float(np.median(sizes)))
        shape = resampling.metadata.n_samples, int(is_selectable.sum())
        noise_frequency = estimate_noise_frequency(resampling.splits, *shape, np.mean(sizes))
    return {
        "selection_frequency": {
            adapter.names[index]: float(counts[index] / len(subsets)) for index in selected
        },
        "noise_frequency": noise_frequency,
        "stability": stability,
        "stability_method": "" if stability is None else STABILITY_METHOD,
        "subset_sizes": [len(subset) for subset in subsets],
        "size_curves": [model["size_curve"] for model in models if "size_curve" in model],
        "mean_ranks": pd.Series(np.mean(rankings, axis=0), adapter.names) if rankings else None,
    }


def _assess_confounds(adapter: EstimatorAdapter, predictions: Predictions[Any]) -> Effect | None:
    if not adapter.confounds:
        return None
    names = [adapter.names[index] for index in adapter.confounds]
    table = convert_to_table(adapter.table.take(adapter.confounds, axis=1), names)
    return assess_confound_effect(predictions, Encoding.fit(table).transform(table).T)


def _list_fold_notes(
    adapter: EstimatorAdapter, models: Sequence[ModelOutcome], predictions: Predictions[Any]
) -> list[Note]:
    counts = Counter(Note.restore(*note) for model in models for note in model.get("notes", ()))
    template = "In {count} of {total} outer folds: {note}"
    notes = [
        Note(template, note.kind, count=count, total=len(models), note=note)
        for note, count in counts.items()
        if 2 * count >= len(models)
    ]
    if isinstance(predictions.target, ClassTarget):
        template = "No outer fold ever predicted the class {label}.{advice}"
        notes += [
            Note(template, label=Public(repr(label)), advice=Public(adapter.imbalance_advice))
            for label in np.delete(predictions.target.classes, predictions.predicted).tolist()
        ]
    return notes


def _tabulate_predictions(
    resampling: OuterResampling, predictions: Predictions[Any]
) -> pd.DataFrame:
    target, duplicates = predictions.target, resampling.metadata.duplicates
    columns = {
        "row": predictions.rows,
        "repeat": predictions.repeats,
        "fold": predictions.folds,
        "label": target.labels,
        **tabulate_decisions(target, predictions.decisions),
    }
    columns["prediction"] = target.decode_labels(predictions.predicted)
    if predictions.probabilities is not None:
        names = get_probability_column_names(target.classes)
        columns.update(zip(names, predictions.probabilities.T, strict=True))
    if duplicates is not None:
        columns[DUPLICATE_COLUMN] = duplicates[predictions.rows]
    return pd.DataFrame(columns).sort_values(["repeat", "row"], ignore_index=True)
