"""Backward elimination: each round removes the feature whose absence scores best."""

from collections.abc import Iterator

from rfesvm.formatting import format_count
from rfesvm.selection.strategy import (
    SearchConstraints,
    SearchStep,
    SearchSummary,
    Strategy,
    SubsetEvaluator,
    choose_best_change,
)

WEIGHTS_HINT = "strategy=weights strategy.step=0.1: scores one subset per round"


class BackwardElimination(Strategy):
    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        step = start
        while len(step.features) > constraints.final_size:
            removable = constraints.list_removable(step.features)
            step = choose_best_change(evaluator, step.features, removable, adding=False)
            yield step

    def describe_search(self, summary: SearchSummary) -> str:
        return (
            f"Features were chosen by backward elimination [@wrapper]: {describe_rounds(summary)}."
        )

    def list_speed_hints(self, n_features: int) -> list[str]:
        return list_exhaustive_search_hints(n_features)


def describe_rounds(summary: SearchSummary) -> str:
    tie_rule = "the one ranked last" if summary.is_ranked else "the one of lowest ANOVA F"
    if summary.ties == "first":
        tie_rule = "the leftmost"
    return (
        "each round scored the subset without each feature in turn and removed the feature whose "
        f"absence scored best (among ties, {tie_rule}), "
        f"down to {format_count(summary.final_size, 'feature')}"
    )


def list_exhaustive_search_hints(n_features: int) -> list[str]:
    """Return the hints for a strategy that scores every candidate of every round."""
    hybrid_hint = "strategy=hybrid: removes features by weight, except in the last rounds"
    return [hybrid_hint, WEIGHTS_HINT] if n_features > 100 else [WEIGHTS_HINT]


STRATEGY = BackwardElimination
