"""Floating backward elimination: a removed feature is added back if that improves the best score
for the larger size. Each addition increases one of those scores, so the search terminates.
"""

from collections.abc import Iterator

import numpy as np

from rfesvm.selection.strategies.backward import BackwardElimination, describe_rounds
from rfesvm.selection.strategy import (
    Schedule,
    SearchConstraints,
    SearchStep,
    SearchSummary,
    SubsetEvaluator,
    choose_best_change,
    get_tie_tolerance,
)


class FloatingElimination(BackwardElimination):
    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        step, best_scores = start, {len(start.features): start.score}
        while next_step := _find_next_step(evaluator, constraints, step, best_scores):
            step, size = next_step, len(next_step.features)
            best_scores[size] = max(step.score, best_scores.get(size, -np.inf))
            yield step

    def plan_rounds(self, constraints: SearchConstraints, size: int) -> Schedule:
        for current_size, n_removals in super().plan_rounds(constraints, size):
            yield current_size, n_removals + size - current_size

    def describe_search(self, summary: SearchSummary) -> str:
        return (
            "Features were chosen by floating backward elimination [@floating]: "
            f"{describe_rounds(summary)}. A removed feature was added back whenever that exceeded "
            "both the current score and the best so far at the larger size."
        )


def _find_next_step(
    evaluator: SubsetEvaluator,
    constraints: SearchConstraints,
    previous: SearchStep,
    best_scores: dict[int, float],
) -> SearchStep | None:
    features = previous.features
    addable = constraints.list_addable(features)
    addable = addable[~np.isin(addable, previous.changed)]
    addition = None
    # The first round has scored every subset that lacks exactly one feature.
    if len(addable) and constraints.min_size <= len(features) < constraints.n_features - 2:
        addition = choose_best_change(evaluator, features, addable, adding=True)
        best_score = max(previous.score, best_scores[len(features) + 1])
        if addition.score > best_score + get_tie_tolerance(evaluator):
            return addition
    if len(features) <= constraints.final_size:
        return None
    removable = constraints.list_removable(features)
    removal = choose_best_change(evaluator, features, removable, adding=False)
    if addition is None:
        return removal
    # The rejected additions were scored in this round too.
    return removal._replace(
        candidates=np.concatenate([addition.candidates, removal.candidates]),
        sizes=np.concatenate([addition.sizes, removal.sizes]),
        scores=np.concatenate([addition.scores, removal.scores]),
        winner=len(addable) + removal.winner,
    )


STRATEGY = FloatingElimination
