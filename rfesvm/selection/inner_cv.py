"""Inner cross-validation that repeats the ranking of the features, and the calibration from it."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Parent, load_backend
from rfesvm.core.folds import NO_FOLDS, Folds, KFold, make_folds
from rfesvm.metrics.callables import resolve_metric
from rfesvm.metrics.metric import Scorer
from rfesvm.model import Model
from rfesvm.selection.history import Round, rank_features
from rfesvm.selection.search import Search, SearchContext, SubsetFitter, strip_solver_state
from rfesvm.selection.size_rule import Hyperparameters, InnerResult
from rfesvm.selection.strategies.hybrid import HybridElimination
from rfesvm.selection.strategy import SearchConstraints
from rfesvm.selection.training_data import PreprocessedData, TrainingData
from rfesvm.selection.validation import compute_sample_weights
from rfesvm.settings.search import SearchSettings, is_keyword

N_INNER_FOLDS = 5


class InnerCrossValidation:
    """Ranks with `context.strategy`. The folds share the preprocessing, which uses no labels."""

    def __init__(
        self,
        settings: SearchSettings,
        data: TrainingData,
        preprocessed: PreprocessedData,
        context: SearchContext,
        seed: int,
    ) -> None:
        self._settings, self._data, self._preprocessed = settings, data, preprocessed
        self._context, self._seed = context, seed
        X = preprocessed.columns.T
        folds = make_folds(KFold(N_INNER_FOLDS), X, data.target, data.groups, seed)
        self.test_sets = [test for test, _ in folds]

    def iter_rounds(self, grid: Sequence[Hyperparameters], sizes: Indices) -> Iterator[Round]:
        """Predict each held-out row from the top features at the ascending `sizes`; set `result`.

        Only a strategy that scores subsets has rounds. They are yielded for a resume to replay.
        """
        n_features = self._context.constraints.n_features
        log_ranks = np.log(np.arange(n_features, 0, -1))
        log_rank_sums = np.zeros((len(grid), n_features))
        n_samples, n_outputs = len(self._data.target.y), self._data.target.n_outputs
        decisions = np.empty((len(grid), len(sizes), n_samples, n_outputs))
        for test in self.test_sets:
            test_columns = self._preprocessed.columns.take(test, axis=1)
            for index, search in self._iter_searches(test, grid, sizes):
                ranking = yield from self._rank_features(search)
                log_rank_sums[index, ranking] += log_ranks
                decisions[index][:, test] = search.predict_top_features(ranking, test_columns)
                del search  # Free this fold's arrays before the next fold's are allocated.
        # Sums of equal logarithms must tie, whatever the order of addition.
        rankings = np.argsort(-log_rank_sums.round(9), axis=1, kind="stable")
        self.result = InnerResult(sizes, decisions, rankings)

    def _rank_features(self, search: Search) -> Generator[Round, None, Indices]:
        constraints, table_indices = search.context.constraints, self._preprocessed.table_indices
        ranking = search.context.strategy.rank_features(search, constraints)
        if ranking is not None:
            return ranking
        yield from search.iter_rounds(tuning=True)
        no_support = np.zeros(len(self._data.table.names), dtype=bool)
        removable = constraints.removal_order
        ranks = rank_features(search.rounds, no_support)[table_indices[removable]]
        return np.concatenate([removable[np.argsort(-ranks, kind="stable")], constraints.kept])

    def _iter_searches(
        self, test: Indices, grid: Sequence[Hyperparameters], sizes: Indices
    ) -> "Iterator[tuple[int, _InnerSearch]]":
        context, constraints = self._context, self._context.constraints
        train = np.delete(np.arange(len(self._data.target.y)), test)
        data = self._preprocessed.take_rows(train)
        weights = compute_sample_weights(self._settings.class_weight, data.target)
        folds = NO_FOLDS if context.strategy.uses_ranking else self._make_search_folds(train)
        scorer = Scorer(context.scorer.metric, data.target.take_rows(folds.held))
        if self._settings.ties == "anova":
            # Break ties by this fold's F scores: those of all rows depend on the held-out labels.
            order = constraints.removal_order
            order = order[data.f_scores[order].astype(np.float32).argsort(kind="stable")]
            constraints = replace(constraints, removal_order=order, addition_order=order[::-1])
        context, fitter = replace(context, scorer=scorer, constraints=constraints), None
        for index, hyperparameters in enumerate(grid):
            if fitter is None or fitter.problem.kernel != hyperparameters.kernel:
                problem = data.build_problem(weights, hyperparameters.kernel, folds)
                fitter = SubsetFitter(context.backend, data, problem)
            fitter.reset_warm_start()
            yield index, _InnerSearch(fitter, hyperparameters, context, sizes)

    def _make_search_folds(self, train: Indices) -> Folds:
        """Return the folds that score subsets. A user's splits do not apply to a subset of rows."""
        cv, target, groups = (
            self._settings.cv,
            self._data.target.take_rows(train),
            self._data.groups,
        )
        groups = None if groups is None else groups[train]
        if is_keyword(cv, "loo") or target.count_units(groups).min() < 2:
            cv = "loo"
        elif not isinstance(cv, KFold):
            cv = KFold()
        return make_folds(cv, np.empty((len(train), 0)), target, groups, self._seed)


class _InnerSearch(Search):
    """Keeps the fits at the candidate sizes, so that one fit both ranks and predicts."""

    def __init__(
        self,
        fitter: SubsetFitter,
        hyperparameters: Hyperparameters,
        context: SearchContext,
        sizes: Indices,
    ) -> None:
        super().__init__(fitter, hyperparameters, context)
        self._fits: dict[int, Parent | None] = dict.fromkeys(sizes.tolist())

    def compute_weights(self, features: Indices) -> Floats:
        weights = super().compute_weights(features)
        if len(features) in self._fits:
            self._fits[len(features)] = strip_solver_state(self.fit_subset(features))
        self.context.progress.add_fits(1)
        return weights

    def predict_top_features(self, ranking: Indices, test_columns: Floats) -> list[Floats]:
        """Return the decision values (test rows, outputs) at each size."""
        problem, decisions = self.fitter.problem, []
        for size, fit in reversed(self._fits.items()):
            features = np.sort(ranking[-size:])
            if fit is None or (fit.features != features).any():
                fit = self.fit_subset(features)
            X_test = test_columns[problem.columns_of(features)].T
            values = problem.kernel.dot(X_test, problem.matrix(features), fit.coef)
            decisions.append(values + fit.intercept)
        return decisions[::-1]


def calibrate_model(
    model: Model, decisions: Floats, data: TrainingData, class_weight: Any
) -> Model:
    """Return `model` with a calibration fitted on inner held-out `decisions`."""
    totals = np.bincount(data.target.strata, compute_sample_weights(class_weight, data.target))
    is_balanced = bool(np.ptp(totals) < 1e-9 * totals[0])
    return model.with_calibration(decisions, data.target.y, data.groups, is_balanced=is_balanced)


@dataclass(frozen=True)
class LazyCalibration:
    """Keeps the training data, and runs the inner folds when the calibration is first needed.

    The folds eliminate by weight, whichever strategy selected the model's features.
    """

    model: Model
    settings: SearchSettings
    data: TrainingData
    hyperparameters: Hyperparameters
    constraints: SearchConstraints  # that allow only the model's size
    seed: int

    @cached_property
    def calibrated_model(self) -> Model:
        settings, data = self.settings, self.data.group_duplicate_rows()
        preprocessed = PreprocessedData.from_training_data(data, settings.scaling)
        backend = load_backend(settings.backend, settings.backend_options, data.target.task)
        scorer = Scorer(resolve_metric(settings.scoring, data.target.task), data.target)
        context = SearchContext(backend, scorer, HybridElimination(), self.constraints)
        inner_cv = InnerCrossValidation(settings, data, preprocessed, context, self.seed)
        sizes = np.array([self.constraints.max_size])
        list(inner_cv.iter_rounds([self.hyperparameters], sizes))
        decisions = inner_cv.result.decisions[0, 0]
        return calibrate_model(self.model, decisions, data, settings.class_weight)
