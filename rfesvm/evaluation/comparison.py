"""Compare runs on the same samples by their saved outer predictions.

A predictions table has the columns ``row``, ``label`` and ``prediction``, and one line for each
sample in each repeat. The runs may differ in their features and their folds. `groups` is indexed
by ``row``.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rfesvm.core.arrays import Floats, Indices
from rfesvm.errors import InputError
from rfesvm.evaluation.results import DUPLICATE_COLUMN
from rfesvm.evaluation.scoring.intervals import (
    CROSS_VALIDATION_INFLATION,
    Interval,
    compute_balancing_weights,
    encode_units,
    estimate_difference,
    estimate_mean_recall,
)
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.similarity import merge_groups

N_BOOTSTRAPS = 1000


def compute_paired_difference(
    predictions_a: pd.DataFrame, predictions_b: pd.DataFrame, groups: ArrayLike | None = None
) -> tuple[float, Interval]:
    """Return A's balanced accuracy minus B's on the same samples, and its 95% interval."""
    correct, codes, units = _align_predictions([predictions_a, predictions_b], groups)
    return estimate_difference(correct[:, 0] - correct[:, 1], codes, units)


def estimate_corrected_best(
    list_of_predictions: Sequence[pd.DataFrame],
    groups: ArrayLike | None = None,
    random_state: int = 0,
) -> tuple[float, Interval]:
    """Return the balanced accuracy to expect from choosing the best run, and its 95% interval.

    This is the bootstrap bias correction of Tsamardinos et al. (2018): choose the best run on a
    bootstrap sample of the units, and score it on the out-of-bag units. A unit brings all its
    samples and all their repeats.
    """
    correct, codes, units = _align_predictions(list_of_predictions, groups)
    counts = _draw_bootstrap_counts(codes, units, np.random.default_rng(random_state))
    in_bag = _compute_weighted_scores(counts, correct, codes)
    out_of_bag = _compute_weighted_scores(counts == 0, correct, codes)
    is_usable = np.isfinite(in_bag + out_of_bag).all(axis=1)
    if not is_usable.any():
        raise InputError("Correcting the best run needs at least 2 samples or groups per class.")
    in_bag, out_of_bag = in_bag[is_usable], out_of_bag[is_usable]
    # Tied runs are averaged, so the order of the runs does not matter.
    scores = np.average(out_of_bag, axis=1, weights=_find_best_runs(in_bag))
    value = float(scores.mean())
    low, high = np.quantile(scores, [0.025, 0.975]).tolist()
    # Percentiles collapse near a perfect score. Choosing among runs cannot add certainty, so the
    # interval extends at least as far as the best run's Wilson interval does.
    for run in np.flatnonzero(_find_best_runs(compute_balancing_weights(codes) @ correct)):
        recall, limits = estimate_mean_recall(
            correct[:, run], codes, units, CROSS_VALIDATION_INFLATION
        )
        low, high = min(low, value + limits[0] - recall), max(high, value + limits[1] - recall)
    return value, (max(low, 0.0), min(high, 1.0))


def compute_jaccard_index(features_a: Iterable[str], features_b: Iterable[str]) -> float:
    """Return the number of features in both subsets, as a fraction of those in either."""
    a, b = set(features_a), set(features_b)
    return len(a & b) / len(a | b) if a | b else 1.0


def _align_predictions(
    tables: Sequence[pd.DataFrame], groups: ArrayLike | None
) -> tuple[Floats, Indices, Indices]:
    """Return the (samples, runs) fractions of correct predictions, the classes and the units."""
    if not tables:
        raise InputError("There are no runs to compare.")
    samples = [table.groupby("row").first() for table in tables]
    labels = samples[0]["label"]
    if any(other["label"].to_dict() != labels.to_dict() for other in samples[1:]):
        raise InputError("These runs cannot be paired: their rows or labels differ.")
    correct = [
        (table["label"].astype(object) == table["prediction"]).groupby(table["row"]).mean()
        for table in tables
    ]
    rows = labels.index.to_numpy()
    units = encode_units(None if groups is None else np.asarray(groups)[rows], len(rows))
    if duplicates := [table[DUPLICATE_COLUMN] for table in samples if DUPLICATE_COLUMN in table]:
        units = merge_groups(units, *duplicates)
    return np.column_stack(correct), pd.factorize(labels)[0], units


def _find_best_runs(scores: Floats) -> np.ndarray:
    return scores >= scores.max(axis=-1, keepdims=True) - TIE_TOLERANCE


def _draw_bootstrap_counts(codes: Indices, units: Indices, rng: np.random.Generator) -> Floats:
    """Return the (draws, samples) counts. Units with the same classes form a stratum."""
    has_class = np.zeros((units.max() + 1, codes.max() + 1), dtype=bool)
    has_class[units, codes] = True
    _, strata, sizes = np.unique(has_class, axis=0, return_inverse=True, return_counts=True)
    # A unit alone in its stratum is never out of bag, so then the draws are not stratified.
    strata = strata.ravel() if sizes.min() > 1 else np.zeros(len(has_class), dtype=int)
    counts = np.empty((N_BOOTSTRAPS, len(strata)))
    for stratum, size in enumerate(np.bincount(strata)):
        counts[:, strata == stratum] = rng.multinomial(size, [1 / size] * size, N_BOOTSTRAPS)
    return counts[:, units]


def _compute_weighted_scores(weights: np.ndarray, correct: Floats, codes: Indices) -> Floats:
    """Return the (draws, runs) balanced accuracies; NaN where a draw lacks a class."""
    recalls = []
    for code in range(codes.max() + 1):
        class_weights = weights[:, codes == code]
        totals = class_weights.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            recalls.append(class_weights @ correct[codes == code] / totals)
    return np.mean(recalls, axis=0)
