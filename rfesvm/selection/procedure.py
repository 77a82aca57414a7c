"""One fit from start to end: preprocess, tune, search, choose a subset, and build its model."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Parent, load_backend
from rfesvm.core.folds import KFold, make_folds
from rfesvm.core.refit import RefitBackend
from rfesvm.core.target import ClassTarget
from rfesvm.formatting import MAX_LISTED_ITEMS, format_list
from rfesvm.metrics.callables import resolve_metric
from rfesvm.metrics.metric import Scorer
from rfesvm.model import Model, tabulate_decisions
from rfesvm.notes import Note, Public
from rfesvm.selection import methods_text, validation
from rfesvm.selection.description import SearchDescription
from rfesvm.selection.history import Round, estimate_standard_error, order_by_path
from rfesvm.selection.inner_cv import InnerCrossValidation, LazyCalibration, calibrate_model
from rfesvm.selection.search import Progress, ReplayQueue, Search, SearchContext, SubsetFitter
from rfesvm.selection.size_rule import (
    Hyperparameters,
    InnerChoice,
    build_parameter_grid,
    choose_size,
    list_candidate_sizes,
)
from rfesvm.selection.strategies.hybrid import HybridElimination
from rfesvm.selection.strategy import (
    SearchConstraints,
    choose_best_change,
    follows_ranking,
    load_strategy,
)
from rfesvm.selection.training_data import PreprocessedData, TrainingData
from rfesvm.settings.search import MAX_LOO_SAMPLES, SearchSettings, is_keyword

# The margins are 2 apart, and holding out one row can move the intercept from one to the other.
# Features that change the decision value by less than this cannot outweigh that.
MIN_DECISION_RANGE = 0.5
# Beyond this size, `subsets_by_size` omits the hybrid's backward round, which swaps one feature.
MAX_PANEL_SIZE = 8


class SelectionProcedure:
    """The constructor raises every input error, and `iter_rounds` does the work.

    The other methods read the finished search.
    """

    def __init__(
        self, settings: SearchSettings, data: TrainingData, seed: int, is_outer_fold: bool
    ) -> None:
        n_samples = len(data.target.y)
        if is_keyword(settings.cv, "auto"):
            settings = replace(settings, cv="loo" if n_samples <= MAX_LOO_SAMPLES else KFold())
        self._settings, self._seed, self.is_outer_fold = settings, seed, is_outer_fold
        self._strategy = load_strategy(settings)
        self._backend = load_backend(settings.backend, settings.backend_options, data.target.task)
        self._grid = build_parameter_grid(settings)
        metric = resolve_metric(settings.scoring, data.target.task)
        self.preprocessed = PreprocessedData.from_training_data(data, settings.scaling)
        self._constraints = _build_constraints(settings, data, self.preprocessed)
        self._weights = validation.compute_sample_weights(settings.class_weight, data.target)
        self._chooses_size = is_keyword(settings.size, "cv")
        self._follows_ranking = follows_ranking(settings, self._strategy)
        finds_duplicates = settings.uses_inner_cv and not is_outer_fold
        self._data = data.group_duplicate_rows() if finds_duplicates else data
        self._has_duplicates = self._data is not data
        # A user's splitter cannot know of the groups that duplicate rows form.
        groups = self._data.groups if isinstance(settings.cv, str | int | KFold) else data.groups
        self._is_grouped, X = groups is not None, self.preprocessed.columns.T
        self._folds = make_folds(settings.cv, X, data.target, groups, seed)
        self._scorer = Scorer(metric, data.target.take_rows(self._folds.held))
        # Only a lazy calibration reads the raw values again. It needs a copy, as X may change.
        rows = np.arange(0 if self._chooses_size else n_samples)
        self._data = replace(self._data, table=data.table.take_rows(rows))
        self._choice: InnerChoice | None = None

    def iter_rounds(
        self,
        replay: Iterable[Floats],
        on_progress: Callable[[float], None] | None,
    ) -> Generator[Round, None, None]:
        """Yield the rounds. In an outer fold, those that decide nothing are not scored."""
        grid, constraints = self._grid, self._constraints
        is_refit = isinstance(self._backend, RefitBackend) or not grid[0].kernel.is_convex
        progress = Progress(on_progress, len(self._folds) if is_refit else 1)
        solver = self._backend, self._scorer, self._strategy
        context = SearchContext(
            *solver, constraints, self._settings.n_jobs, ReplayQueue(replay), progress
        )
        if self._settings.uses_inner_cv:
            choice = self._choice = yield from self._run_inner_cv(context)
            index = choice.get_combination(choice.curve.chosen_size)
            grid = [grid[index]]
            constraints = self._constrain_search(
                choice.curve.chosen_size, choice.result.rankings[index]
            )
        # An outer fold reads the smaller subsets from the ranking, if there is one.
        completes_path = not (self.is_outer_fold and self._follows_ranking)
        constraints = replace(constraints, completes_path=completes_path)
        progress.set_remaining(len(grid) * self._plan_search(constraints))
        # With several searches, the scores of the full set choose the C of `full_model`.
        needs_scores = len(grid) > 1 or self._strategy.uses_subset_scores or not self.is_outer_fold
        context = replace(context, constraints=constraints, scores_all_rounds=needs_scores)
        searches = [Search(self._build_fitter(item), item, context) for item in grid]
        self._search = search = yield from _run_searches(searches)
        self.rounds, self.chosen = search.rounds, self._choose_round(search)
        self._fit = search.fit_subset(self._get_subset(self.chosen))
        self.C = search.hyperparameters.get_C(self.chosen.n_features)
        self.gamma = search.hyperparameters.kernel.gamma or "auto"
        self.size_curve = self._choice.curve if self._choice and self._chooses_size else None
        best = max(searches, key=lambda item: item.rounds[0].score)
        self.full_model = self._build_model(best.fitter, best.full_fit)

    def build_final_model(self) -> tuple[Model, LazyCalibration | None]:
        """Return the model, and unless it is calibrated, the means to calibrate it later."""
        model, choice = self._build_model(self._search.fitter, self._fit), self._choice
        settings, data, size = self._settings, self._data, self.chosen.n_features
        if choice and choice.curve.chosen_size == size:
            index = choice.get_combination(size), choice.curve.sizes.index(size)
            decisions = choice.result.decisions[index]
            return calibrate_model(model, decisions, data, settings.class_weight), None
        constraints = replace(self._constraints, min_size=size, max_size=size)
        hyperparameters = self._search.hyperparameters
        return model, LazyCalibration(
            model, settings, data, hyperparameters, constraints, self._seed
        )

    @cached_property
    def subsets_by_size(self) -> dict[int, tuple[Indices, Hyperparameters]]:
        """What `size` would select for 1, 2, 4, ... features beside the kept ones, and for all."""
        n_kept, n_features = len(self._constraints.kept), self._constraints.n_features
        sizes = n_kept + 2 ** np.arange((n_features - n_kept).bit_length())
        return {
            size: self._find_subset(size)
            for size in [*sizes[sizes < n_features].tolist(), n_features]
        }

    def fit_models_by_size(self) -> dict[int, Model]:
        """Return the model of each subset of `subsets_by_size`, by ascending size."""
        search, models = self._search, {}
        fitter, n_features = search.fitter, self._constraints.n_features
        for size, (features, hyperparameters) in self.subsets_by_size.items():
            if hyperparameters.kernel != fitter.problem.kernel:
                fitter = self._build_fitter(hyperparameters)
            if size == n_features and hyperparameters == search.hyperparameters:
                fit = search.full_fit
            else:
                fit = fitter.fit_subset(features, hyperparameters.get_C(size))
            models[size] = self._build_model(fitter, fit)
        return models

    def tabulate_held_out(self) -> pd.DataFrame:
        """Return the chosen subset's held-out predictions."""
        target, rows = self._data.target, self._folds.held
        columns = tabulate_decisions(target, self._search.predict_held_out(self._fit.features))
        return pd.DataFrame({"row": rows, "label": target.labels[rows], **columns})

    def list_notes(self) -> list[Note]:
        """Return the notes on the features and on the final SVM."""
        notes = []
        if names := self.preprocessed.constant_features:
            listed = Public(format_list(names, limit=MAX_LISTED_ITEMS))
            notes.append(Note("Set aside as constant: {names}.", "features", names=listed))
        if names := self.preprocessed.preprocessor.unadjusted_features:
            template = (
                "Not adjusted for the confounds, being discrete and not associated with them: "
                "{names}."
            )
            listed = Public(format_list(names, limit=MAX_LISTED_ITEMS))
            notes.append(Note(template, "features", names=listed))
        problem = self._search.fitter.get_problem(self.C)
        X = problem.matrix(self._fit.features)
        decision_range = np.ptp(problem.kernel.dot(X, X, self._fit.coef), axis=0).max()
        # A regression on a weak signal should predict nearly a constant.
        if isinstance(self._data.target, ClassTarget) and decision_range < MIN_DECISION_RANGE:
            # Weights that are exactly zero would stay zero under any larger C.
            cause = (
                "C = {C:g} is too small for these data. Try a larger C."
                if decision_range > 1e-4 * problem.costs.max()
                else "no weight on them lowers the SVM's loss. Try class_weight=balanced or "
                "another kernel."
            )
            template = "The intercept alone decides: the chosen features barely count, because "
            notes.append(Note(template + cause, "warning", C=self.C))
        return notes

    def describe_search(self, positive_class: Any) -> SearchDescription:
        """Return the record of what ran, with its methods text."""
        data, search, inner = self._data, self._search, None
        bounds = search.context.constraints
        if self._choice:
            inner = methods_text.InnerSummary(
                self._n_inner_folds,
                self._choice.curve,
                search.hyperparameters,
                bounds.max_size,
                self._follows_ranking,
                self._has_duplicates,
            )
        return methods_text.describe_search(
            self._settings,
            initial_size=self.rounds[0].n_features,
            final_size=max(self.rounds[-1].n_features, bounds.min_size),
            keep=[data.table.names[index] for index in data.keep],
            metric=self._scorer.metric.format_name(positive_class),
            cross_validation=methods_text.describe_cross_validation(
                self._settings.cv, self._folds, is_grouped=self._is_grouped
            ),
            inner=inner,
        )

    def _run_inner_cv(self, context: SearchContext) -> Generator[Round, None, InnerChoice]:
        data, preprocessed, grid = self._data, self.preprocessed, self._grid
        sizes = list_candidate_sizes(self._constraints)
        bounds = replace(self._constraints, min_size=int(sizes[0]), max_size=int(sizes[-1]))
        # Choosing only C is not worth repeating a strategy that scores its candidates.
        strategy = self._strategy if self._chooses_size else HybridElimination()
        context = replace(context, strategy=strategy, constraints=bounds)
        inner_cv = InnerCrossValidation(self._settings, data, preprocessed, context, self._seed)
        self._n_inner_folds = len(inner_cv.test_sets)

        n_rankings = len(grid) * self._n_inner_folds
        rankings = n_rankings * [(bounds.n_features, 0), *strategy.plan_ranking(bounds)]
        typical = self._constrain_search(int(sizes[len(sizes) // 2]), np.arange(bounds.n_features))
        context.progress.set_remaining(rankings + self._plan_search(typical))

        yield from inner_cv.iter_rounds(grid, sizes)
        return choose_size(inner_cv.result, grid, self._constraints, preprocessed, data.groups)

    def _constrain_search(self, size: int, ranking: Indices) -> SearchConstraints:
        """Return the constraints of the search that follows the inner cross-validation."""
        constraints = self._constraints
        if self._chooses_size:
            constraints = replace(constraints, min_size=size, max_size=size)
        if not self._follows_ranking:
            return constraints
        if self._settings.ties == "anova":
            removal_order = ranking[: len(constraints.removal_order)]
            constraints = replace(constraints, removal_order=removal_order)
        return replace(constraints, ranking=ranking)

    def _plan_search(self, constraints: SearchConstraints) -> list[tuple[int, int]]:
        n_features = constraints.n_features
        return [(n_features, 1), *self._strategy.plan_rounds(constraints, n_features)]

    def _build_fitter(self, hyperparameters: Hyperparameters) -> SubsetFitter:
        data, kernel = self.preprocessed, hyperparameters.kernel
        problem = data.build_problem(self._weights, kernel, self._folds)
        return SubsetFitter(self._backend, data, problem)

    def _build_model(self, fitter: SubsetFitter, fit: Parent) -> Model:
        return self.preprocessed.build_model(fitter.problem, fit, self._data.confounds)

    def _get_subset(self, round_: Round) -> Indices:
        """Return a round's subset as indices of the preprocessed features."""
        table_indices = self.preprocessed.table_indices
        return np.flatnonzero(np.isin(table_indices, round_.features, kind="table"))

    def _find_subset(self, size: int) -> tuple[Indices, Hyperparameters]:
        search, kept = self._search, self._constraints.kept
        if size == self.chosen.n_features:
            return self._fit.features, search.hyperparameters
        if self._choice and self._follows_ranking:
            return self._take_ranked_subset(size, self._choice)
        if rounds := [round_ for round_ in self.rounds if round_.n_features == size]:
            best = max(rounds, key=lambda round_: round_.score)
            return self._get_subset(best), search.hyperparameters
        order = order_by_path(self.rounds, self.preprocessed.table_indices)
        features = np.append(order[~np.isin(order, kept)], kept)[-size:]
        return np.sort(features), search.hyperparameters

    def _take_ranked_subset(
        self, size: int, choice: InnerChoice
    ) -> tuple[Indices, Hyperparameters]:
        index = choice.get_combination(size)
        ranking, hyperparameters = choice.result.rankings[index], self._grid[index]
        is_panel = size - len(self._constraints.kept) <= MAX_PANEL_SIZE and size < len(ranking)
        if not (is_panel and isinstance(self._strategy, HybridElimination)):
            return np.sort(ranking[-size:]), hyperparameters
        constraints, features = self._constrain_search(size, ranking), np.sort(ranking[-size - 1 :])
        context = SearchContext(self._backend, self._scorer, self._strategy, constraints)
        search = Search(self._build_fitter(hyperparameters), hyperparameters, context)
        removable = constraints.list_removable(features)
        return choose_best_change(
            search, features, removable, adding=False
        ).features, hyperparameters

    def _choose_round(self, search: Search) -> Round:
        best = search.choose_round()
        if not is_keyword(self._settings.size, "one_se"):
            return best
        rows, groups = self._folds.held, self._data.groups
        decisions = search.predict_held_out(self._get_subset(best))
        units = rows if groups is None else groups[rows]
        error = estimate_standard_error(self._scorer, decisions, units, self._seed)
        return search.choose_round(error)


def _run_searches(searches: list[Search]) -> Generator[Round, None, Search]:
    """Yield every round, and return the search with the best, then the smallest, subset.

    Each combination of C and gamma gets a whole search, because the best C depends on the size.
    """
    for search in searches:
        yield from search.iter_rounds(tuning=len(searches) > 1)
    if len(searches) == 1:
        return searches[0]
    best = {search: search.choose_round() for search in searches}
    threshold = max(round_.score for round_ in best.values()) - searches[0].tie_tolerance
    winner = min(best, key=lambda search: (best[search].score < threshold, best[search].n_features))
    replay = winner.context.replay
    for index, round_ in enumerate(winner.rounds):
        winner.rounds[index] = round_._replace(tuning=False, replayed=bool(replay))
        if replay:
            replay.pop_scores(len(round_.scores))
        yield winner.rounds[index]
    return winner


def _build_constraints(
    settings: SearchSettings, data: TrainingData, preprocessed: PreprocessedData
) -> SearchConstraints:
    is_kept = np.isin(preprocessed.table_indices, data.keep)
    kept, removal_order = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    addition_order = removal_order[::-1]
    if settings.ties == "first":
        table_order = np.argsort(preprocessed.table_indices[removal_order])
        removal_order = addition_order = removal_order[table_order]
    sizes = validation.resolve_size_range(settings.size, len(is_kept), len(kept))
    return SearchConstraints(removal_order, addition_order, kept, *sizes)
