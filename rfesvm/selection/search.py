"""One search, as a generator of rounds, and the warm-started fits behind it."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import NO_CHANGE, PARENT_ONLY, Backend, Parent, WarmStarter
from rfesvm.core.problem import Problem
from rfesvm.errors import InputError
from rfesvm.metrics.metric import Scorer
from rfesvm.selection.candidate_scorer import CandidateScorer
from rfesvm.selection.history import Round
from rfesvm.selection.size_rule import Hyperparameters
from rfesvm.selection.strategy import SearchConstraints, SearchStep, Strategy
from rfesvm.selection.training_data import PreprocessedData

# The block of columns is copied afresh when the subset is a smaller fraction of it than this.
MIN_BLOCK_USAGE = 0.85


class Progress:
    """Counts fits and cross-validated candidates, and reports a fraction that never decreases."""

    def __init__(
        self, on_progress: Callable[[float], None] | None = None, fits_per_candidate: float = 1.0
    ) -> None:
        self._on_progress, self._fits_per_candidate = on_progress, fits_per_candidate
        self._fraction = self._fraction_per_fit = 0.0

    def set_remaining(self, rounds: Iterable[tuple[int, int]]) -> None:
        """Spread the fraction that is left over `rounds`, given as (size, candidate count)."""
        if self._on_progress:
            n_fits = sum(1 + count * self._fits_per_candidate for _, count in rounds)
            self._fraction_per_fit = (1 - self._fraction) / n_fits

    def add_candidates(self, count: int) -> None:
        self.add_fits(count * self._fits_per_candidate)

    def add_fits(self, count: float) -> None:
        if self._on_progress:
            self._fraction = min(self._fraction + count * self._fraction_per_fit, 1.0)
            self._on_progress(self._fraction)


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
    # If False, a subset that can neither be chosen nor steer the strategy gets the score NaN.
    scores_all_rounds: bool = True


class SubsetFitter:
    """The SVMs of one training set. `problem.costs` are the sample weights, which C multiplies."""

    def __init__(self, backend: Backend, data: PreprocessedData, problem: Problem) -> None:
        self.data, self.problem, self.solver = data, problem, WarmStarter(backend)
        self._C, self._scaled_problem = 1.0, problem
        self._block = problem.columns  # a superset of the current columns
        self._block_indices = np.arange(len(problem.columns))  # in `_block`; -1 if absent
        self._full_set_solver: WarmStarter | None = None

    def get_problem(self, C: float) -> Problem:
        """Return the problem with the cost `C`: the same object as long as `C` is the same."""
        if C != self._C:
            self._C, self._scaled_problem = C, self.problem.with_costs(C * self.problem.costs)
        return self._scaled_problem

    def reset_warm_start(self) -> None:
        """Warm-start the next fit from the first one, which saves a kernel matrix on wide data."""
        self.solver = copy(self._full_set_solver or self.solver)

    def fit_subset(self, features: Indices, C: float) -> Parent:
        parent = self.solver.fit(self.get_problem(C), features)
        if len(features) == self.problem.n_features > len(self.problem.costs):
            self._full_set_solver = self._full_set_solver or copy(self.solver)
        return parent

    def compute_weights(self, features: Indices, hyperparameters: Hyperparameters) -> Floats:
        """Return the ranking criterion of each of `features`."""
        problem = self.problem
        coef = self.fit_subset(features, hyperparameters.get_C(len(features))).coef
        weights = self._compute_column_weights(problem.columns_of(features), coef)
        if len(weights) > len(features):
            widths = np.diff(problem.starts)[features]
            weights = np.add.reduceat(weights, np.cumsum(widths) - widths)
        if hyperparameters.regularization.uses_f_score:
            weights *= self.data.f_scores[features]
        # Equal weights must tie, however BLAS rounded them.
        return weights.astype(np.float32)

    def _compute_column_weights(self, columns: Indices, coef: Floats) -> Floats:
        kernel, all_columns = self.problem.kernel, self.problem.columns
        if len(columns) == len(all_columns):
            return kernel.column_weights(all_columns.T, coef)
        if kernel.name != "linear":
            return kernel.column_weights(all_columns.take(columns, axis=0).T, coef)
        # Weighting a few removed columns too is faster than copying the others in every round.
        indices = self._block_indices.take(columns)
        if len(columns) < MIN_BLOCK_USAGE * len(self._block) or indices.min() < 0:
            del self._block  # Free it before the next one is allocated.
            self._block, indices = all_columns.take(columns, axis=0), np.arange(len(columns))
            self._block_indices.fill(-1)
            self._block_indices[columns] = indices
        return kernel.column_weights(self._block.T, coef).take(indices)


def strip_solver_state(parent: Parent) -> Parent:
    """Return the fit without the backend's warm-start data, which may hold an n × n matrix."""
    return Parent(parent.features, parent.coef, parent.intercept)


class Search:
    """The search for one C and gamma. It is the `SubsetEvaluator` of its strategy."""

    def __init__(
        self, fitter: SubsetFitter, hyperparameters: Hyperparameters, context: SearchContext
    ) -> None:
        self.fitter, self.hyperparameters, self.context = fitter, hyperparameters, context
        self.rounds: list[Round] = []
        self.tie_tolerance = context.scorer.tie_tolerance
        self._candidate_scorer = CandidateScorer(
            context.backend, hyperparameters.kernel, context.scorer, context.n_jobs
        )

    def iter_rounds(self, *, tuning: bool) -> Generator[Round, None, None]:
        """Run the strategy, and yield its rounds with the indices of the training table."""
        context, replayed = self.context, bool(self.context.replay)
        # The last entry maps NO_CHANGE, which is -1, to itself.
        table_indices = np.append(self.fitter.data.table_indices, NO_CHANGE)
        mask, size = np.zeros(table_indices.max() + 1, dtype=bool), 0
        with closing(self._candidate_scorer):
            for step in self._iter_steps():
                changed, previous_size, size = table_indices[step.changed], size, len(step.features)
                if not step.added and size == previous_size - len(changed):
                    mask[changed] = False  # O(1) for the 20,000 rounds of step=1
                else:
                    mask[:] = False
                    mask[table_indices[step.features]] = True
                context.progress.add_fits(1)
                subset = len(self.rounds), size, np.packbits(mask), changed, step.added
                candidates = table_indices[step.candidates], step.sizes, step.scores, step.winner
                self.rounds.append(Round(*subset, *candidates, tuning, replayed))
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
        context, fitter, C = self.context, self.fitter, self.hyperparameters.get_C(len(features))
        if not (context.scores_all_rounds or context.constraints.allows_size(len(features))):
            return np.array([np.nan])
        if context.replay:
            fitter.fit_subset(features, C)
            return self._replay_scores(1)
        scores = self._candidate_scorer.score_subset(fitter.solver, fitter.get_problem(C), features)
        context.progress.add_candidates(1)
        return scores

    def compute_weights(self, features: Indices) -> Floats:
        return self.fitter.compute_weights(features, self.hyperparameters)

    def choose_round(self, tolerance: float = 0.0) -> Round:
        """Return the smallest allowed subset whose score is within `tolerance` of the best."""
        bounds = self.context.constraints
        allowed = [round_ for round_ in self.rounds if bounds.allows_size(round_.n_features)]
        if not allowed:
            raise InputError(
                f"strategy visited no subset of {bounds.min_size} to {bounds.max_size} features."
            )
        threshold = max(round_.score for round_ in allowed) - tolerance - self.tie_tolerance
        return min(
            (round_ for round_ in allowed if round_.score >= threshold),
            key=lambda round_: (round_.n_features, -round_.score),
        )

    def predict_held_out(self, features: Indices) -> Floats:
        """Return the exact held-out decision values (rows, outputs) of one subset."""
        parent = self.fit_subset(features)
        problem = self.fitter.get_problem(self.hyperparameters.get_C(len(features)))
        return self.context.backend.held_out(problem, parent, PARENT_ONLY, False)[0]

    def _replay_scores(self, count: int) -> Floats:
        self.context.progress.add_candidates(count)
        return self.context.replay.pop_scores(count)

    def _iter_steps(self) -> Iterator[SearchStep]:
        strategy, constraints = self.context.strategy, self.context.constraints
        features = np.arange(constraints.n_features)
        scores, sizes = self.score_subset(features), np.array([len(features)])
        self.full_fit = strip_solver_state(self.fit_subset(features))
        yield (start := SearchStep(features, features[:0], False, PARENT_ONLY, sizes, scores, 0))
        yield from strategy.run_search(self, constraints, start)
