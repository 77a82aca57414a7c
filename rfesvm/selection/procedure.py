"""One fit from start to end: preprocess, tune, search, choose a subset, and build its model."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import load_backend
from rfesvm.core.folds import KFold, make_folds
from rfesvm.core.one_vs_one import predict_by_vote
from rfesvm.core.problem import Problem
from rfesvm.metrics.callables import resolve_metric
from rfesvm.metrics.metric import Scorer, Targets
from rfesvm.model import Model, get_decision_column_names
from rfesvm.selection import diagnostics, methods_text, validation
from rfesvm.selection.description import SearchDescription, SizeCurve
from rfesvm.selection.history import Round
from rfesvm.selection.hyperparameters.grid import Hyperparameters, build_parameter_grid
from rfesvm.selection.methods_text import InnerSummary
from rfesvm.selection.preprocessed_data import PreprocessedData, TrainingData
from rfesvm.selection.progress import Progress, estimate_candidate_cost
from rfesvm.selection.search import ReplayQueue, Search, SearchContext
from rfesvm.selection.strategies.hybrid import HybridElimination
from rfesvm.selection.strategy import SearchConstraints, follows_ranking, load_strategy
from rfesvm.selection.subset_fitter import SubsetFitter
from rfesvm.selection.tuning.calibration import LazyCalibration, calibrate_model
from rfesvm.selection.tuning.grid_search import run_searches
from rfesvm.selection.tuning.inner_cv import InnerCrossValidation
from rfesvm.selection.tuning.size_curve import (
    InnerChoice,
    choose_by_inner_score,
    get_preferred_max_size,
    list_candidate_sizes,
)
from rfesvm.selection.tuning.size_rules import choose_round, estimate_standard_error
from rfesvm.settings.search import SearchSettings, is_keyword


@dataclass(frozen=True)
class SelectionResult:
    rounds: list[Round]
    chosen: Round
    C: float
    gamma: float | str
    held_out: pd.DataFrame
    model: Model
    full_model: Model
    lazy_calibration: LazyCalibration | None  # None if `model` is calibrated
    size_curve: SizeCurve | None
    constant_features: list[str]
    notes: list[str]
    description: SearchDescription


class SelectionProcedure:
    """The constructor raises every input error, and `iter_rounds` does the work."""

    def __init__(self, settings: SearchSettings, data: TrainingData, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self._strategy = load_strategy(settings)
        self._backend = load_backend(settings.backend, settings.backend_options)
        metric = resolve_metric(settings.scoring)
        self._preprocessed = PreprocessedData.from_training_data(data, settings.scaling)
        self._constraints = _build_constraints(settings, data, self._preprocessed)
        self._weights = validation.compute_sample_weights(
            settings.class_weight, data.classes, data.y
        )
        self._chooses_size = is_keyword(settings.size, "cv")
        self._follows_ranking = follows_ranking(settings, self._strategy)
        self._data = data.group_duplicate_rows() if settings.uses_inner_cv else data
        # A user's splitter cannot know of the groups that duplicate rows form.
        groups = self._data.groups if isinstance(settings.cv, str | int | KFold) else data.groups
        self._is_grouped = groups is not None
        self._has_duplicates = self._data is not data
        self._folds = make_folds(settings.cv, self._preprocessed.columns.T, data.y, groups, seed)
        # Only a lazy calibration reads the raw values again. It needs a copy, as X may change.
        rows = np.arange(0 if self._chooses_size else len(data.y))
        self._data = replace(self._data, table=data.table.take_rows(rows))
        targets = Targets(data.y[self._folds.held], data.classes, data.positive)
        self._scorer = Scorer(metric, targets)

    def iter_rounds(
        self, replay: Iterable[Floats], on_progress: Callable[[float], None] | None
    ) -> Generator[Round, None, SelectionResult]:
        grid = build_parameter_grid(self._settings)
        candidate_cost = estimate_candidate_cost(
            self._backend, grid[0].kernel, self._folds, self._constraints.n_features
        )
        progress = Progress(on_progress, candidate_cost)
        context = SearchContext(
            self._backend,
            self._scorer,
            self._strategy,
            self._constraints,
            self._settings.n_jobs,
            ReplayQueue(replay),
            progress,
        )
        choice, constraints = None, self._constraints
        if self._settings.uses_inner_cv:
            choice = yield from self._run_inner_cv(grid, context)
            grid = [choice.hyperparameters]
            constraints = self._constrain_search(choice.curve.chosen_size, choice.ranking)
        progress.set_remaining(len(grid) * self._estimate_search_cost(constraints, progress))
        context = replace(context, constraints=constraints)
        searches = [Search(self._build_fitter(item), item, context) for item in grid]
        search = yield from run_searches(searches, self._preprocessed.table_indices)
        full_set_search = max(searches, key=lambda item: item.rounds[0].score)
        return self._build_result(search, full_set_search, choice)

    def _run_inner_cv(
        self, grid: list[Hyperparameters], context: SearchContext
    ) -> Generator[Round, None, InnerChoice]:
        data, preprocessed, progress = self._data, self._preprocessed, context.progress
        sizes = list_candidate_sizes(self._constraints)
        bounds = replace(self._constraints, min_size=int(sizes[0]), max_size=int(sizes[-1]))
        # Choosing only C is not worth repeating a strategy that scores its candidates.
        strategy = self._strategy if self._chooses_size else HybridElimination()
        context = replace(context, strategy=strategy, constraints=bounds)
        inner_cv = InnerCrossValidation(self._settings, data, preprocessed, context, self._seed)
        self._n_inner_folds = len(inner_cv.test_sets)

        ranking_cost = progress.estimate_search_cost(
            bounds.n_features, strategy.plan_ranking(bounds)
        )
        preferred_size = get_preferred_max_size(len(bounds.removal_order), len(data.classes))
        typical_size = min(len(bounds.kept) + preferred_size, bounds.max_size)
        typical = self._constrain_search(typical_size, np.arange(bounds.n_features))
        n_rankings = len(grid) * (self._n_inner_folds + self._follows_ranking)
        progress.set_remaining(
            n_rankings * ranking_cost + self._estimate_search_cost(typical, progress)
        )

        yield from inner_cv.iter_rounds(grid, sizes, ranks_all_rows=self._follows_ranking)
        return choose_by_inner_score(
            inner_cv.result, grid, sizes, len(bounds.kept), data, preprocessed
        )

    def _constrain_search(self, size: int, ranking: Indices) -> SearchConstraints:
        """Return the constraints of the search that follows the inner cross-validation."""
        constraints = self._constraints
        if self._chooses_size:
            constraints = replace(constraints, min_size=size, max_size=size)
        if not self._follows_ranking:
            return constraints
        if self._settings.ties == "anova":
            constraints = replace(
                constraints, removal_order=ranking[: len(constraints.removal_order)]
            )
        return replace(constraints, ranking=ranking)

    def _estimate_search_cost(self, constraints: SearchConstraints, progress: Progress) -> float:
        planned = self._strategy.plan_rounds(constraints, constraints.n_features)
        return progress.estimate_search_cost(constraints.n_features, planned)

    def _build_fitter(self, hyperparameters: Hyperparameters) -> SubsetFitter:
        preprocessed, data = self._preprocessed, self._data
        arrays = preprocessed.columns, preprocessed.starts, data.y, len(data.classes)
        problem = Problem(*arrays, self._weights, hyperparameters.kernel, self._folds)
        return SubsetFitter(self._backend, problem, preprocessed.f_scores)

    def _get_subset(self, round_: Round) -> Indices:
        """Return a round's subset as indices of the preprocessed features."""
        table_indices = self._preprocessed.table_indices
        return np.flatnonzero(np.isin(table_indices, round_.features, kind="table"))

    def _choose_round(self, search: Search) -> Round:
        best = choose_round(search.rounds, search.context.constraints)
        if not is_keyword(self._settings.size, "one_se"):
            return best
        rows, groups = self._folds.held, self._data.groups
        decisions = search.predict_held_out(self._get_subset(best))
        units = rows if groups is None else groups[rows]
        error = estimate_standard_error(self._scorer, decisions, units, self._seed)
        return choose_round(search.rounds, search.context.constraints, error)

    def _build_result(
        self, search: Search, full_set_search: Search, choice: InnerChoice | None
    ) -> SelectionResult:
        data, preprocessed, chosen = self._data, self._preprocessed, self._choose_round(search)
        features, hyperparameters = self._get_subset(chosen), search.hyperparameters
        decisions, fit = search.predict_held_out(features), search.fit_subset(features)
        C = hyperparameters.get_C(len(features))
        problem = search.fitter.get_problem(C)
        model, lazy_calibration = preprocessed.build_model(data, problem, fit), None
        if choice and choice.curve.chosen_size == len(features):
            model = calibrate_model(model, choice.decisions, data, self._settings.class_weight)
        else:
            lazy_calibration = LazyCalibration(
                model,
                self._settings,
                data,
                hyperparameters,
                self._constraints,
                len(features),
                self._seed,
            )
        return SelectionResult(
            rounds=search.rounds,
            chosen=chosen,
            C=C,
            gamma=problem.kernel.gamma or "auto",
            held_out=self._tabulate_predictions(decisions),
            model=model,
            full_model=preprocessed.build_model(
                data, full_set_search.fitter.problem, full_set_search.full_fit
            ),
            lazy_calibration=lazy_calibration,
            size_curve=choice.curve if choice and self._chooses_size else None,
            constant_features=preprocessed.constant_features,
            notes=[
                *diagnostics.describe_constant_columns(preprocessed.constant_features),
                *diagnostics.describe_unadjusted_features(
                    preprocessed.preprocessor.unadjusted_features
                ),
                *diagnostics.describe_intercept_dominance(problem, fit, C),
            ],
            description=self._describe_search(search, choice),
        )

    def _tabulate_predictions(self, decisions: Floats) -> pd.DataFrame:
        classes, rows = self._data.classes, self._folds.held
        return pd.DataFrame(
            {
                "row": rows,
                "label": classes[self._data.y[rows]],
                "prediction": classes[predict_by_vote(decisions, len(classes))],
                **dict(zip(get_decision_column_names(classes), decisions.T, strict=True)),
            }
        )

    def _describe_search(self, search: Search, choice: InnerChoice | None) -> SearchDescription:
        data, inner = self._data, None
        if choice:
            max_size = search.context.constraints.max_size
            inner = InnerSummary(
                self._n_inner_folds,
                choice.curve,
                choice.hyperparameters,
                max_size,
                self._follows_ranking,
                self._has_duplicates,
            )
        return methods_text.describe_search(
            self._settings,
            initial_size=search.rounds[0].n_features,
            final_size=search.rounds[-1].n_features,
            keep=[data.table.names[index] for index in data.keep],
            positive_class=data.positive_class,
            cross_validation=methods_text.describe_cross_validation(
                self._settings.cv, self._folds, is_grouped=self._is_grouped
            ),
            inner=inner,
        )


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
