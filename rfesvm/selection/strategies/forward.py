"""Forward selection: starting from the kept features, each round adds the one that scores best."""

from collections.abc import Iterator

from rfesvm.formatting import format_count
from rfesvm.selection.strategies.backward import list_exhaustive_search_hints
from rfesvm.selection.strategy import (
    Schedule,
    SearchConstraints,
    SearchStep,
    SearchSummary,
    Strategy,
    SubsetEvaluator,
    choose_best_change,
    score_removal,
)


class ForwardSelection(Strategy):
    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        features = constraints.kept
        if 0 < len(features) < constraints.n_features:
            # The kept features alone are a subset on the path too.
            yield score_removal(evaluator, features, constraints.removal_order)
        while len(features) < _get_final_size(constraints):
            addable = constraints.list_addable(features)
            step = choose_best_change(evaluator, features, addable, adding=True)
            features = step.features
            yield step

    def plan_rounds(self, constraints: SearchConstraints, size: int) -> Schedule:
        for current_size in range(len(constraints.kept), _get_final_size(constraints)):
            yield current_size + 1, size - current_size

    def describe_search(self, summary: SearchSummary) -> str:
        tie_rule = "the one of highest ANOVA F" if summary.ties == "anova" else "the leftmost"
        return (
            "Features were chosen by forward selection [@wrapper]: each round added the feature "
            f"that scored best (among ties, {tie_rule}), "
            f"up to {format_count(summary.final_size, 'feature')}. The full set was scored too."
        )

    def list_speed_hints(self, n_features: int) -> list[str]:
        return list_exhaustive_search_hints(n_features)


def _get_final_size(constraints: SearchConstraints) -> int:
    # Round 0 has scored the full set.
    return min(constraints.max_size, constraints.n_features - 1)


STRATEGY = ForwardSelection
