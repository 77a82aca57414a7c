"""Guyon's SVM-RFE: each round removes the features of lowest weight, and scores the rest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from rfesvm.core.arrays import Indices
from rfesvm.formatting import format_count
from rfesvm.selection.strategy import (
    CANDIDATE_SIZES,
    Schedule,
    SearchConstraints,
    SearchStep,
    SearchSummary,
    Strategy,
    SubsetEvaluator,
    score_removal,
)
from rfesvm.settings.declaration import declare_setting
from rfesvm.settings.search import STEP


@dataclass(frozen=True)
class WeightElimination(Strategy):
    step: float = declare_setting(1, STEP, "Features removed per round: a count or a fraction.")

    uses_subset_scores: ClassVar[bool] = False

    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        sizes = (size for size, _ in self.plan_rounds(constraints, len(start.features)))
        for features, removed in _iter_removals(evaluator, constraints, start.features, sizes):
            yield score_removal(evaluator, features, removed)

    def rank_features(self, evaluator: SubsetEvaluator, constraints: SearchConstraints) -> Indices:
        return rank_by_weight(evaluator, constraints, self.plan_ranking(constraints))

    def plan_ranking(self, constraints: SearchConstraints) -> Schedule:
        # Above the largest size that may be chosen, a finer step costs time and gains nothing.
        yield from plan_coarse_ranking(replace(constraints, min_size=constraints.max_size))
        yield from ((size, 0) for size, _ in self.plan_rounds(constraints, constraints.max_size))

    def plan_rounds(self, constraints: SearchConstraints, size: int) -> Schedule:
        # No round skips a bound, so that the path has a size that may be chosen.
        for bound in (constraints.max_size, constraints.min_size, constraints.final_size):
            while size > bound:
                count = int(self.step) if self.step >= 1 else max(1, int(self.step * size + 1e-9))
                size = max(size - count, bound)
                yield size, 1

    def describe_search(self, summary: SearchSummary) -> str:
        if self.step < 1:
            removed = f"{100 * self.step:g}% of the remaining features"
        else:
            removed = "feature" if self.step == 1 else format_count(int(self.step), "feature")
        return (
            "Features were chosen by recursive feature elimination [@rfe]: each round removed "
            f"the {removed} {summary.weight_criterion} and scored the rest, "
            f"down to {format_count(summary.final_size, 'feature')}."
        )

    def list_speed_hints(self, n_features: int) -> list[str]:
        hint = "strategy.step=0.1: removes a tenth of the features per round"
        return [hint] if self.step == 1 else []


def plan_coarse_ranking(constraints: SearchConstraints) -> Schedule:
    """Plan an elimination that quarters the size down to the candidate sizes, and visits each."""
    n_kept = len(constraints.kept)
    powers = (4**exponent for exponent in range(constraints.n_features.bit_length()))
    for size in sorted({*powers, *CANDIDATE_SIZES}, reverse=True):
        if constraints.min_size <= n_kept + size < constraints.n_features:
            yield n_kept + size, 0


def rank_by_weight(
    evaluator: SubsetEvaluator, constraints: SearchConstraints, schedule: Schedule
) -> Indices:
    """Eliminate by `schedule` without scoring, and return all features in order of removal."""
    features, removals = np.arange(constraints.n_features), []
    sizes, last_size = [size for size, _ in schedule], len(constraints.kept) + 1
    # A last round orders the features that remain, unless only one does.
    if min(sizes, default=len(features)) > last_size:
        sizes.append(last_size)
    for subset, removed in _iter_removals(evaluator, constraints, features, sizes):
        features = subset
        removals.append(removed)
    return np.concatenate([*removals, constraints.list_removable(features), constraints.kept])


def _iter_removals(
    evaluator: SubsetEvaluator,
    constraints: SearchConstraints,
    features: Indices,
    sizes: Iterable[int],
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the subset of each size, and the features removed to reach it by ascending weight."""
    tie_ranks = np.zeros(constraints.n_features, dtype=np.intp)
    tie_ranks[constraints.removal_order] = np.arange(len(constraints.removal_order))
    are_ties_in_order = bool((np.diff(constraints.removal_order) > 0).all())
    # An aggregated ranking replaces the weights.
    ranks = None if constraints.ranking is None else constraints.ranking.argsort().astype(float)
    for size in sizes:
        weights = evaluator.compute_weights(features) if ranks is None else ranks[features]
        count = len(features) - size
        if len(constraints.kept):
            weights[features.searchsorted(constraints.kept)] = np.inf
        if count == 1 and are_ties_in_order:
            # With step=1 this runs once per feature, and is several times faster than np.delete.
            index = weights.argmin()
            removed = features[index : index + 1].copy()
            features = np.concatenate((features[:index], features[index + 1 :]))
        else:
            is_removed = weights <= np.partition(weights, count - 1)[count - 1]
            lowest = is_removed.nonzero()[0]
            lowest = lowest[np.lexsort((tie_ranks[features[lowest]], weights[lowest]))]
            is_removed[lowest[count:]] = False
            removed, features = features[lowest[:count]], features[~is_removed]
        yield features, removed


STRATEGY = WeightElimination
