"""Compare runs on the same samples by their saved outer predictions.

A predictions table has the columns ``row``, ``label`` and ``prediction``, and any number of lines
for each sample. The runs may differ in their features and their folds. `groups` and `sites` are
indexed by ``row``. Pass `sites` only if the outer folds held out the sites.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import ClassTarget, TaskName
from rfesvm.errors import InputError
from rfesvm.evaluation.results import DUPLICATE_COLUMN
from rfesvm.evaluation.scoring.intervals import Interval, encode_units
from rfesvm.evaluation.scoring.performance import build_predictions, encode_labels
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.similarity import merge_groups

N_BOOTSTRAPS = 1000


def compute_paired_difference(
    predictions_a: pd.DataFrame,
    predictions_b: pd.DataFrame,
    groups: ArrayLike | None = None,
    *,
    task: TaskName = "classification",
    sites: ArrayLike | None = None,
) -> tuple[float, Interval]:
    """Return A's primary metric minus B's on the same samples, and its 95% interval."""
    first, second = parse_predictions([predictions_a, predictions_b], groups, task, sites)
    return first.estimate_difference(second)


def estimate_corrected_best(
    list_of_predictions: Sequence[pd.DataFrame],
    groups: ArrayLike | None = None,
    random_state: int = 0,
    *,
    task: TaskName = "classification",
    sites: ArrayLike | None = None,
) -> tuple[float, Interval]:
    """Return the primary metric to expect from choosing the best run, and its 95% interval.

    This is the bootstrap bias correction of Tsamardinos et al. (2018): choose the best run on a
    bootstrap sample of the units, and score it on the out-of-bag units. A unit brings all its
    samples and all their repeats.
    """
    runs = parse_predictions(list_of_predictions, groups, task, sites)
    (_, units, codes, _), metric = runs[0].samples, runs[0].task.primary_metric
    terms = np.column_stack([run.samples.scores for run in runs])
    counts = _draw_bootstrap_counts(codes, units, np.random.default_rng(random_state))
    in_bag = _compute_weighted_scores(counts, terms, codes)
    out_of_bag = _compute_weighted_scores(counts == 0, terms, codes)
    is_usable = np.isfinite(in_bag + out_of_bag).all(axis=1)
    if not is_usable.any():
        raise InputError("Correcting the best run needs at least 2 samples or groups per class.")
    # Tied runs are averaged, so the order of the runs does not matter.
    scores = np.average(out_of_bag[is_usable], axis=1, weights=_find_best_runs(in_bag[is_usable]))
    value, (low, high) = float(scores.mean()), np.quantile(scores, [0.025, 0.975])
    # Percentiles collapse near a perfect score. Choosing among runs cannot add certainty, so the
    # interval extends at least as far as the best run's own interval does.
    for index in np.flatnonzero(_find_best_runs(np.array([run.compute_score() for run in runs]))):
        score, limits = runs[index].estimate_metrics()[metric]
        low, high = min(low, value + limits[0] - score), max(high, value + limits[1] - score)
    low, high = np.clip([low, high], *runs[0].limits[metric]).tolist()
    return value, (low, high)


def compute_jaccard_index(features_a: Iterable[str], features_b: Iterable[str]) -> float:
    """Return the number of features in both subsets, as a fraction of those in either."""
    a, b = set(features_a), set(features_b)
    return len(a & b) / len(a | b) if a | b else 1.0


def parse_predictions(
    tables: Sequence[pd.DataFrame],
    groups: ArrayLike | None,
    task: TaskName,
    sites: ArrayLike | None = None,
) -> list[Predictions[Any]]:
    """Return the runs' predictions with common units, and without decision values."""
    if not tables:
        raise InputError("There are no runs to compare.")
    samples = [table.groupby("row").first() for table in tables]
    labels = samples[0]["label"]
    if any(other["label"].to_dict() != labels.to_dict() for other in samples[1:]):
        raise InputError("These runs cannot be paired: their rows or labels differ.")
    rows, target = labels.index.to_numpy(), encode_labels(labels, task)
    units = encode_units(None if groups is None else np.asarray(groups)[rows], len(rows))
    if duplicates := [table[DUPLICATE_COLUMN] for table in samples if DUPLICATE_COLUMN in table]:
        units = merge_groups(units, *duplicates)
    site_codes = None if sites is None else encode_units(np.asarray(sites)[rows], len(rows))
    runs = []
    for table in tables:
        entries, predicted = np.searchsorted(rows, table["row"]), table["prediction"].to_numpy()
        if isinstance(target, ClassTarget):
            predicted = pd.Index(target.classes).get_indexer(predicted)
        run = build_predictions(
            target.take_rows(entries),
            rows=entries,
            units=units[entries],
            predicted=predicted,
            decisions=np.zeros((len(entries), target.n_outputs)),
            training_fraction=1.0,
            held_out_sites=None if site_codes is None else site_codes[entries],
        )
        runs.append(run)
    return runs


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


def _compute_weighted_scores(weights: np.ndarray, terms: Floats, codes: Indices) -> Floats:
    """Return the (draws, runs) primary metrics; NaN where a draw lacks a class."""
    class_means = []
    for code in range(codes.max() + 1):
        class_weights = weights[:, codes == code]
        totals = class_weights.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            class_means.append(class_weights @ terms[codes == code] / totals)
    return np.mean(class_means, axis=0)
