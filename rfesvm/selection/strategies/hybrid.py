"""Elimination by weight while there are many features, then backward elimination.

If inner cross-validation has ranked the features, the first phase follows that ranking and ends
one above the chosen size, and the path below that size follows it again. Otherwise the first
phase follows the SVM's weights and ends at 100 features.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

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
)
from rfesvm.settings.declaration import declare_setting
from rfesvm.settings.search import STEP

MAX_BACKWARD_SIZE = 100


@dataclass(frozen=True)
class HybridElimination(Strategy):
    step: float = declare_setting(0.1, STEP, "Features removed per round of the first phase.")

    uses_ranking: ClassVar[bool] = True
    uses_subset_scores: ClassVar[bool] = False

    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        step = start
        for strategy, phase in self._plan_phases(constraints):
            steps = strategy.run_search(evaluator, phase, step)
            for step in steps:
                yield step

    def rank_features(self, evaluator: SubsetEvaluator, constraints: SearchConstraints) -> Indices:
        return rank_by_weight(evaluator, constraints, self.plan_ranking(constraints))

    def plan_ranking(self, constraints: SearchConstraints) -> Schedule:
        return plan_coarse_ranking(constraints)

    def plan_rounds(self, constraints: SearchConstraints, size: int) -> Schedule:
        for strategy, phase in self._plan_phases(constraints):
            yield from strategy.plan_rounds(phase, size)
            size = min(size, phase.final_size)

    def describe_search(self, summary: SearchSummary) -> str:
        backward_size = _get_backward_size(summary.max_size, summary.is_ranked)
        if summary.initial_size <= backward_size:
            return BackwardElimination().describe_search(summary)
        first_phase = replace(summary, final_size=max(summary.final_size, backward_size))
        if summary.is_ranked:
            first_phase = replace(first_phase, weight_criterion="ranked last")
        text = WeightElimination(self.step).describe_search(first_phase)
        if first_phase.final_size == summary.final_size:
            return text
        rounds = describe_rounds(summary)
        return f"{text} The search continued by backward elimination [@wrapper]: {rounds}."

    def list_speed_hints(self, n_features: int) -> list[str]:
        return [WEIGHTS_HINT]

    def _plan_phases(self, bounds: SearchConstraints) -> list[tuple[Strategy, SearchConstraints]]:
        is_ranked = bounds.ranking is not None
        size = _get_backward_size(bounds.max_size, is_ranked)
        decisive = replace(bounds, completes_path=False)
        first = replace(
            decisive, min_size=max(bounds.min_size, size), max_size=max(bounds.max_size, size)
        )
        by_weight, backward = WeightElimination(self.step), BackwardElimination()
        last = by_weight if is_ranked or bounds.min_size > size else backward
        return [(by_weight, first), (backward, decisive), (last, bounds)]


def _get_backward_size(max_size: int, is_ranked: bool) -> int:
    """Return the size at which backward elimination starts."""
    # After a ranking, further rounds predict no better, and cost as much as the inner folds.
    return min(max_size + 1, MAX_BACKWARD_SIZE) if is_ranked else MAX_BACKWARD_SIZE


STRATEGY = HybridElimination
