"""Elimination by weight while there are many features, then backward elimination.

If inner cross-validation has ranked the features, the first phase follows that ranking and ends
just above the final size. Otherwise it follows the SVM's weights and ends at 100 features.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import ClassVar

import numpy as np

from rfesvm.core.arrays import Indices
from rfesvm.selection.strategies.backward import WEIGHTS_HINT, BackwardElimination, describe_rounds
from rfesvm.selection.strategies.weights import (
    WeightElimination,
    plan_coarse_ranking,
    rank_by_weight,
)
from rfesvm.selection.strategy import (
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

MAX_BACKWARD_SIZE = 100
# Backward elimination removes this fraction of the final size. More rounds overfit its score.
BACKWARD_FRACTION = 1 / 8


@dataclass(frozen=True)
class HybridElimination(Strategy):
    step: float = declare_setting(0.1, STEP, "Features removed per round of the first phase.")

    uses_ranking: ClassVar[bool] = True
    uses_subset_scores: ClassVar[bool] = False

    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        step, ranking = start, constraints.ranking
        by_weight, first_phase = WeightElimination(self.step), _constrain_first_phase(constraints)
        if ranking is None:
            for step in by_weight.run_search(evaluator, first_phase, start):
                yield step
        else:
            for size, _ in by_weight.plan_rounds(first_phase, len(ranking)):
                removed = ranking[-len(step.features) : -size]
                yield (step := score_removal(evaluator, np.sort(ranking[-size:]), removed))
        yield from BackwardElimination().run_search(evaluator, constraints, step)

    def rank_features(self, evaluator: SubsetEvaluator, constraints: SearchConstraints) -> Indices:
        return rank_by_weight(evaluator, constraints, self.plan_ranking(constraints))

    def plan_ranking(self, constraints: SearchConstraints) -> Schedule:
        return plan_coarse_ranking(constraints)

    def plan_rounds(self, constraints: SearchConstraints, size: int) -> Schedule:
        first_phase = _constrain_first_phase(constraints)
        yield from WeightElimination(self.step).plan_rounds(first_phase, size)
        yield from BackwardElimination().plan_rounds(constraints, min(size, first_phase.min_size))

    def describe_search(self, summary: SearchSummary) -> str:
        backward_size = _get_backward_size(summary.max_size, summary.is_ranked)
        if summary.initial_size <= backward_size:
            return BackwardElimination().describe_search(summary)
        first_phase = replace(summary, final_size=max(summary.final_size, backward_size))
        if summary.is_ranked:
            first_phase = replace(first_phase, weight_criterion="last in the aggregated ranking")
        text = WeightElimination(self.step).describe_search(first_phase)
        if first_phase.final_size == summary.final_size:
            return text
        rounds = describe_rounds(summary)
        return f"{text} The search continued by backward elimination [@wrapper]: {rounds}."

    def list_speed_hints(self, n_features: int) -> list[str]:
        return [WEIGHTS_HINT]


def _get_backward_size(max_size: int, is_ranked: bool) -> int:
    """Return the size at which backward elimination starts."""
    if not is_ranked:
        return MAX_BACKWARD_SIZE
    return min(max_size + ceil(BACKWARD_FRACTION * max_size), MAX_BACKWARD_SIZE)


def _constrain_first_phase(constraints: SearchConstraints) -> SearchConstraints:
    size = _get_backward_size(constraints.max_size, constraints.ranking is not None)
    return replace(
        constraints,
        min_size=max(constraints.min_size, size),
        max_size=max(constraints.max_size, size),
    )


STRATEGY = HybridElimination
