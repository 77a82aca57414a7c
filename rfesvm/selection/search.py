"""One search, as a generator of rounds."""

from collections import deque
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import NO_CHANGE, PARENT_ONLY, Backend, Parent
from rfesvm.metrics.metric import Scorer
from rfesvm.selection.candidate_scorer import CandidateScorer
from rfesvm.selection.history import Round
from rfesvm.selection.hyperparameters.grid import Hyperparameters
from rfesvm.selection.progress import Progress
from rfesvm.selection.strategy import SearchConstraints, SearchStep, Strategy
from rfesvm.selection.subset_fitter import SubsetFitter, strip_solver_state


class ReplayQueue:
    """The scores of an interrupted fit, in the order in which they were computed.

    A strategy depends only on scores and weights, so replaying them reproduces its path.
    """

    def __init__(self, rounds: Iterable[Floats] = ()) -> None:
        self._rounds = deque(np.asarray(scores, dtype=float) for scores in rounds)

    def __bool__(self) -> bool:
        return bool(self._rounds)

    def pop_scores(self, count: int) -> Floats:
        scores = self._rounds.popleft()
        if len(scores) < count:
            raise ValueError(
                f"replay is from another search: expected {count} scores, got {len(scores)}."
            )
        if len(scores) > count:
            self._rounds.appendleft(scores[count:])
        return scores[:count]


@dataclass(frozen=True)
class SearchContext:
    """The objects that all searches of one fit share."""

    backend: Backend
    scorer: Scorer
    strategy: Strategy
    constraints: SearchConstraints
    n_jobs: int | None = 1
    replay: ReplayQueue = field(default_factory=ReplayQueue)
    progress: Progress = field(default_factory=Progress)


class Search:
    """The search for one C and gamma. It is the `SubsetEvaluator` of its strategy."""

    def __init__(
        self, fitter: SubsetFitter, hyperparameters: Hyperparameters, context: SearchContext
    ) -> None:
        self.fitter, self.hyperparameters, self.context = fitter, hyperparameters, context
        self.rounds: list[Round] = []
        self._candidate_scorer = CandidateScorer(
            context.backend, hyperparameters.kernel, context.scorer, context.n_jobs
        )

    def close(self) -> None:
        self._candidate_scorer.close()

    def iter_rounds(self, table_indices: Indices, *, tuning: bool) -> Generator[Round, None, None]:
        """Run the strategy. `table_indices` maps each feature to its column in the user's table."""
        context, replayed = self.context, bool(self.context.replay)
        # The last entry maps NO_CHANGE, which is -1, to itself.
        table_indices = np.append(table_indices, NO_CHANGE)
        mask, size = np.zeros(table_indices.max() + 1, dtype=bool), 0
        with closing(self):
            start = self._score_full_set()
            steps = context.strategy.run_search(self, context.constraints, start)
            for step in chain([start], steps):
                changed, previous_size, size = table_indices[step.changed], size, len(step.features)
                if not step.added and len(changed) == 1 and size == previous_size - 1:
                    mask[changed] = False  # O(1) for the 20,000 rounds of step=1
                else:
                    mask[:] = False
                    mask[table_indices[step.features]] = True
                context.progress.add_fit(size)
                self.rounds.append(
                    Round(
                        len(self.rounds),
                        size,
                        np.packbits(mask),
                        changed,
                        step.added,
                        table_indices[step.candidates],
                        step.sizes,
                        step.scores,
                        step.winner,
                        tuning,
                        replayed,
                    )
                )
                replayed = bool(context.replay)
                yield self.rounds[-1]

    def fit_subset(self, features: Indices) -> Parent:
        return self.fitter.fit_subset(features, self.hyperparameters.get_C(len(features)))

    def score_changes(self, features: Indices, changes: Indices) -> Floats:
        size = len(features) + (-1 if changes[0] in features else 1)
        context, C = self.context, self.hyperparameters.get_C(size)
        # A replay fits too, so that later rounds get the same warm starts.
        parent = self.fitter.fit_subset(features, C)
        if context.replay:
            return self._replay_scores(len(changes))
        problem, on_chunk = self.fitter.get_problem(C), context.progress.add_candidates
        return self._candidate_scorer.score_candidates(problem, parent, changes, on_chunk)

    def score_subset(self, features: Indices) -> Floats:
        fitter, C = self.fitter, self.hyperparameters.get_C(len(features))
        problem, previous = fitter.get_problem(C), fitter.get_warm_start(C)
        if self.context.replay:
            fitter.set_warm_start(self.context.backend.fit(problem, features, previous), C)
            return self._replay_scores(1)
        parent, scores = self._candidate_scorer.fit_and_score(problem, features, previous)
        fitter.set_warm_start(parent, C)
        self.context.progress.add_candidates(1)
        return scores

    def compute_weights(self, features: Indices) -> Floats:
        return self.fitter.compute_weights(features, self.hyperparameters)

    def predict_held_out(self, features: Indices) -> Floats:
        """Return the exact held-out decision values (rows, pairs) of one subset."""
        parent = self.fit_subset(features)
        problem = self.fitter.get_problem(self.hyperparameters.get_C(len(features)))
        return self.context.backend.held_out(problem, parent, PARENT_ONLY, False)[0]

    def _replay_scores(self, count: int) -> Floats:
        self.context.progress.add_candidates(count)
        return self.context.replay.pop_scores(count)

    def _score_full_set(self) -> SearchStep:
        features = np.arange(self.context.constraints.n_features)
        scores, sizes = self.score_subset(features), np.array([len(features)])
        self.full_fit = strip_solver_state(self.fit_subset(features))
        return SearchStep(features, features[:0], False, PARENT_ONLY, sizes, scores, 0)
