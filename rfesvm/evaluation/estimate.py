"""Combine the outcomes of the outer folds into an `Estimate`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from rfesvm.calibration import Calibration
from rfesvm.core.arrays import Floats, Mask
from rfesvm.evaluation.adapters import EstimatorAdapter
from rfesvm.evaluation.baselines import BASELINES
from rfesvm.evaluation.outcomes import FoldOutcome, ModelOutcome
from rfesvm.evaluation.resampling import OuterResampling
from rfesvm.evaluation.results import (
    DUPLICATE_COLUMN,
    BaselineScores,
    ConfoundEffect,
    Estimate,
    PermutationTest,
)
from rfesvm.evaluation.scoring.confounding import assess_confound_effect
from rfesvm.evaluation.scoring.intervals import (
    CROSS_VALIDATION_INFLATION,
    encode_units,
    estimate_difference,
)
from rfesvm.evaluation.scoring.performance import compute_performance, estimate_metrics
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.evaluation.verdict import build_verdict
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.model import get_decision_column_names, get_probability_column_names
from rfesvm.preprocessing.encoding import Encoding
from rfesvm.preprocessing.table import convert_to_table

MAX_CALIBRATION_FOLDS = 10
AUC_METHOD = "computed from the pooled decision values of the outer folds"
OWN_PROBABILITIES = "The probabilities are those of each outer fold's model."
CROSS_FITTED_PROBABILITIES = (
    "The probabilities of each outer fold were calibrated on the held-out decision values of the "
    "other outer folds."
)


def combine_outcomes(
    adapter: EstimatorAdapter,
    resampling: OuterResampling,
    folds: Sequence[FoldOutcome],
    null_scores: list[float],
    notes: list[str],
) -> Estimate:
    """Return the estimate. `folds` is in the order of `resampling.splits`."""
    metadata, models = resampling.metadata, [fold.model for fold in folds]
    predictions, probability_method = _pool_predictions(resampling, models), OWN_PROBABILITIES
    if predictions.probabilities is None:
        predictions = replace(predictions, probabilities=_cross_fit_probabilities(predictions))
        probability_method = CROSS_FITTED_PROBABILITIES
    subjects = (
        None if metadata.groups is None else encode_units(metadata.groups, len(metadata.codes))
    )
    performance = compute_performance(
        predictions, adapter.positive_code, subjects, metadata.sites, probability_method
    )
    assert performance.balanced_accuracy is not None
    interval = list(performance.intervals["balanced_accuracy"])
    baselines = _score_baselines(adapter, resampling, folds, predictions)
    confound_effect = _assess_confounds(adapter, predictions)
    subsets = [model.features for model in models if model.features is not None]
    verdict = build_verdict(
        performance.balanced_accuracy,
        interval,
        baselines,
        performance.site_effect,
        confound_effect,
        adapter.subject,
        has_selection=bool(subsets),
    )
    counts = np.zeros(len(adapter.names))
    for subset in subsets:
        counts[subset] += 1
    frequencies = counts / max(len(subsets), 1)
    selected = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies)]
    rankings = [model.ranking for model in models if model.ranking is not None]
    return Estimate(
        **{item.name: getattr(performance, item.name) for item in fields(performance)},
        interval=interval,
        auc_method=AUC_METHOD,
        baselines=baselines,
        confound_effect=confound_effect,
        features_beat_chance=verdict.features_beat_chance,
        caveat=verdict.caveat,
        verdict=verdict.text,
        selection_frequency={adapter.names[index]: float(frequencies[index]) for index in selected},
        stability=compute_stability(frequencies[adapter.selectable_mask], len(subsets)),
        subset_sizes=[len(subset) for subset in subsets],
        size_curves=[model.size_curve for model in models if model.size_curve],
        scheme=resampling.scheme,
        n_folds=len(resampling.repeats[0]),
        n_repeats=len(resampling.repeats),
        folds_digest=resampling.compute_digest(),
        resampling=resampling.build_record(),
        permutation=run_permutation_test(predictions, null_scores) if null_scores else None,
        notes=[*resampling.list_notes(), *notes, *_list_fold_notes(adapter, models, predictions)],
        predictions=_tabulate_predictions(resampling, predictions),
        mean_ranks=pd.Series(np.mean(rankings, axis=0), adapter.names) if rankings else None,
    )


def compute_stability(frequencies: Floats, n_subsets: int) -> float | None:
    """Return Nogueira's index, from the fraction of the subsets that holds each feature.

    It is 1 for identical subsets and about 0 for random ones. It is undefined (None) for fewer
    than two subsets, and when every subset is empty or every subset is full.
    """
    if n_subsets < 2 or not frequencies.any() or frequencies.min() == 1:
        return None
    variance = n_subsets / (n_subsets - 1) * np.mean(frequencies * (1 - frequencies))
    return float(1 - variance / (frequencies.mean() * (1 - frequencies.mean())))


def run_permutation_test(predictions: Predictions, null_scores: list[float]) -> PermutationTest:
    """Count the first repeat as one more permutation, which makes the p-value exact."""
    first = predictions.select(predictions.repeats == 0)
    observed = float(balanced_accuracy_score(first.codes, first.predicted))
    n_as_good = sum(score >= observed - TIE_TOLERANCE for score in null_scores)
    p_value = (1 + n_as_good) / (1 + len(null_scores))
    return PermutationTest(p_value=p_value, observed=observed, null=null_scores)


def _pool_predictions(resampling: OuterResampling, models: Sequence[ModelOutcome]) -> Predictions:
    metadata, sizes = resampling.metadata, [len(split.test) for split in resampling.splits]
    rows = np.concatenate([split.test for split in resampling.splits])
    indices = [
        (repeat, fold)
        for repeat, splits in enumerate(resampling.repeats)
        for fold in range(len(splits))
    ]
    repeats, folds = np.repeat(indices, sizes, axis=0).T
    n_excluded = sum(len(split.excluded) for split in resampling.splits)
    probabilities = [model.probabilities for model in models if model.probabilities is not None]
    return Predictions(
        classes=metadata.classes,
        rows=rows,
        units=metadata.units[rows],
        codes=metadata.codes[rows],
        predicted=np.concatenate([model.predicted for model in models]),
        decisions=np.concatenate([model.decisions for model in models]),
        folds=folds,
        repeats=repeats,
        probabilities=np.concatenate(probabilities) if len(probabilities) == len(models) else None,
        training_fraction=1 - n_excluded / len(sizes) / len(metadata.codes),
    )


def _cross_fit_probabilities(predictions: Predictions) -> Floats | None:
    """Calibrate each fold on the others. Return None if the others lack a class."""
    # A unit belongs to the fold that first tested it, so no repeat calibrates it on its own label.
    first_folds = pd.Series(predictions.folds).groupby(predictions.units).transform("first")
    blocks = first_folds.to_numpy() % MAX_CALIBRATION_FOLDS
    probabilities = np.empty((len(blocks), predictions.n_classes))
    for block in np.unique(blocks):
        is_held_out: Mask = blocks == block
        others = predictions.select(~is_held_out)
        if len(np.unique(others.codes)) < predictions.n_classes:
            return None
        calibration = Calibration.fit(
            others.decisions, others.codes, others.n_classes, others.units
        )
        probabilities[is_held_out] = calibration.predict_proba(predictions.decisions[is_held_out])
    return probabilities


def _score_baselines(
    adapter: EstimatorAdapter,
    resampling: OuterResampling,
    folds: Sequence[FoldOutcome],
    predictions: Predictions,
) -> dict[str, BaselineScores]:
    samples = predictions.samples
    # Each fold's own majority class would score below chance when the classes are nearly even.
    scores = {
        "majority": BaselineScores(
            balanced_accuracy=1 / predictions.n_classes,
            accuracy=float(np.bincount(samples.codes).max() / len(samples.codes)),
            label="the majority class",
        )
    }
    for name in folds[0].baselines:
        models = [fold.baselines[name] for fold in folds]
        pooled = _pool_predictions(resampling, models)
        estimates = estimate_metrics(pooled, None)
        difference, (low, high) = estimate_difference(
            samples.correct - pooled.samples.correct, samples.codes, samples.units
        )
        overlaps = [
            np.isin(fold.model.features, model.features or []).mean()
            for fold, model in zip(folds, models, strict=True)
            if fold.model.features
        ]
        scores[name] = BaselineScores(
            balanced_accuracy=estimates["balanced_accuracy"][0],
            accuracy=estimates["accuracy"][0],
            label=BASELINES[name].label,
            description=(
                adapter.all_features_description
                if name == "all_features"
                else BASELINES[name].description
            ),
            interval=list(estimates["balanced_accuracy"][1]),
            roc_auc=estimates["roc_auc"][0],
            difference=difference,
            difference_interval=[low, high],
            outcome="better" if low > 0 else "worse" if high < 0 else "inconclusive",
            size=float(np.median([len(model.features or []) for model in models])),
            overlap=float(np.mean(overlaps)) if overlaps else None,
        )
    return scores


def _assess_confounds(adapter: EstimatorAdapter, predictions: Predictions) -> ConfoundEffect | None:
    if not adapter.confounds or adapter.table is None:
        return None
    names = [adapter.names[index] for index in adapter.confounds]
    table = convert_to_table(adapter.table.take(adapter.confounds, axis=1), names)
    encoded = Encoding.fit(table).transform(table).T
    return assess_confound_effect(predictions.samples, encoded, CROSS_VALIDATION_INFLATION)


def _list_fold_notes(
    adapter: EstimatorAdapter, models: Sequence[ModelOutcome], predictions: Predictions
) -> list[str]:
    notes = [
        f"In {count} of {len(models)} outer folds: {note}"
        for note, count in Counter(note for model in models for note in model.notes).items()
        if 2 * count >= len(models)
    ]
    return notes + [
        f"No outer fold ever predicted the class {label!r}.{adapter.imbalance_advice}"
        for label in np.delete(predictions.classes, predictions.predicted).tolist()
    ]


def _tabulate_predictions(resampling: OuterResampling, predictions: Predictions) -> pd.DataFrame:
    classes, duplicates = predictions.classes, resampling.metadata.duplicates
    columns = {
        "row": predictions.rows,
        "repeat": predictions.repeats,
        "fold": predictions.folds,
        "label": classes[predictions.codes],
        "prediction": classes[predictions.predicted],
        **dict(zip(get_decision_column_names(classes), predictions.decisions.T, strict=True)),
    }
    if predictions.probabilities is not None:
        names = get_probability_column_names(classes)
        columns |= dict(zip(names, predictions.probabilities.T, strict=True))
    if duplicates is not None:
        columns[DUPLICATE_COLUMN] = duplicates[predictions.rows]
    return pd.DataFrame(columns).sort_values(["repeat", "row"], ignore_index=True)
