"""The units of work of a nested estimate. Each depends on nothing but its arguments."""

from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from sklearn.utils import _safe_indexing

from rfesvm.core.arrays import Indices
from rfesvm.core.problem import expand_feature_indices
from rfesvm.core.target import ContinuousTarget, build_target
from rfesvm.errors import InputError
from rfesvm.evaluation.adapters import EstimatorAdapter, Fold, ModelOutcome, scale_decisions
from rfesvm.evaluation.baselines import BASELINES, BaselineInput, ignore_convergence_warnings
from rfesvm.evaluation.scoring.performance import build_predictions
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.evaluation.splits import SampleMetadata, Split
from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.table import convert_to_table, parse_new_samples
from rfesvm.selection.training_data import compute_f_scores, sort_by_f_score

JobKind = Literal["fold", "half", "permutation"]


@dataclass(frozen=True)
class Job:
    """One outer fold, one half for the stability, or one repeat of the folds on permuted labels."""

    kind: JobKind
    index: int
    metadata: SampleMetadata
    splits: list[Split]


@dataclass(frozen=True)
class JobOutcome:
    """The result of a job, which fitted the estimator `n_searches` times."""

    kind: JobKind
    index: int
    n_searches: int
    model: ModelOutcome = field(default_factory=lambda: ModelOutcome(decisions=[]))
    baselines: dict[str, ModelOutcome] = field(default_factory=dict)
    by_size: list[ModelOutcome] = field(default_factory=list)
    by_block: dict[str, ModelOutcome] = field(default_factory=dict)
    subsets: list[list[int]] = field(default_factory=list)  # of a half
    score: float = 0.0  # of a permutation

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-compatible data that `parse_outcomes` reads."""
        return dict(vars(self))


def parse_outcomes(records: Iterable[Mapping[str, Any]]) -> list[JobOutcome]:
    """Invert `JobOutcome.to_dict`."""
    return [JobOutcome(**record) for record in records]


@dataclass
class JobRunner:
    """Fits fresh copies of the estimator and the baselines on each job's training rows."""

    adapter: EstimatorAdapter
    baselines: list[str]
    blocks: dict[str, EstimatorAdapter]
    seed: int
    # A thread cannot be killed, so it polls this flag.
    is_cancelled: bool = False

    def run_job(self, job: Job) -> JobOutcome:
        """Return the outcome of `job`. Only an outer fold has the other models."""
        ignore_convergence_warnings()  # in a worker process
        adapter, folds = self.adapter, [_build_fold(job.metadata, split) for split in job.splits]
        if job.kind == "permutation":
            models = [adapter.predict(self._fit(adapter, fold), fold) for fold in folds]
            score = pool_outcomes(job.metadata, [job.splits], models).compute_score()
            return JobOutcome(job.kind, job.index, len(folds), score=score)
        (fold,) = folds
        if job.kind == "half":
            try:
                subsets = adapter.list_subsets(self._fit(adapter, fold))
            except ValueError:  # The estimator needs more samples, so the stability is undefined.
                subsets = []
            return JobOutcome(job.kind, job.index, 1, subsets=subsets)
        fitted = self._fit(adapter, fold)
        model, by_size = adapter.predict(fitted, fold), adapter.predict_by_size(fitted, fold)
        del fitted  # It holds a copy of the training set.
        by_block = {
            name: block.predict(self._fit(block, fold), fold) for name, block in self.blocks.items()
        }
        baselines = {
            name: by_size[-1]
            if by_size and name == "all_features"
            else self._evaluate_baseline(name, fold)
            for name in self.baselines
        }
        n_searches = 1 + len(by_block)
        return JobOutcome(job.kind, job.index, n_searches, model, baselines, by_size, by_block)

    def _check_cancelled(self) -> None:
        if self.is_cancelled:
            raise CancelledError

    def _fit(self, adapter: EstimatorAdapter, fold: Fold) -> Any:
        self._check_cancelled()
        try:
            return adapter.fit(fold, self._check_cancelled)
        except InputError as error:
            prefix = f"In an outer training set of {len(fold.train)} samples"
            raise InputError(f"{prefix}: {error}") from error

    def _evaluate_baseline(self, name: str, fold: Fold) -> ModelOutcome:
        self._check_cancelled()
        data, features = self._preprocess_fold(fold, is_adjusted=name != "covariates")
        decisions, columns = BASELINES[name].fit(data)
        return ModelOutcome(
            decisions=scale_decisions(data.target, decisions).tolist(),
            features=np.unique(features[columns[data.X[:, columns].any(axis=0)]]).tolist(),
        )

    def _preprocess_fold(self, fold: Fold, is_adjusted: bool) -> tuple[BaselineInput, Indices]:
        """Standardize the features after the run's adjustments, or else the covariates alone.

        Also return the feature of each column.
        """
        adapter, names = self.adapter, self.adapter.names
        target = build_target(fold.labels, adapter.target.task)
        confounds = np.array(adapter.confounds, dtype=np.intp)
        features = np.delete(np.arange(len(names)), confounds)
        if not is_adjusted:
            features, confounds = np.union1d(adapter.keep, confounds).astype(np.intp), confounds[:0]
        table = convert_to_table(_safe_indexing(adapter.table, fold.train), names)
        X_test = _safe_indexing(adapter.table, fold.test)
        test = parse_new_samples(X_test, names, table.get_categories(), table.cell_format)
        preprocessor, columns = Preprocessor.fit(
            table.select(features) if len(features) < len(names) else table,
            table.select(confounds),
            sites=fold.train_sites if adapter.harmonize and is_adjusted else None,
            clip=isinstance(target, ContinuousTarget),
        )
        del table  # Wide data would otherwise be held in one more copy.
        tested = preprocessor.transform(
            test.select(features), test.select(confounds), fold.test_sites
        )
        starts = preprocessor.features.starts
        ranking = sort_by_f_score(compute_f_scores(columns, starts, target), columns, starts)[::-1]
        order = expand_feature_indices(starts, ranking)
        data = BaselineInput(columns[order].T, target, fold.groups, tested[order].T, self.seed)
        return data, np.repeat(features, np.diff(starts))[order]


def pool_outcomes(
    metadata: SampleMetadata, repeats: list[list[Split]], models: list[ModelOutcome]
) -> Predictions[Any]:
    """Return the predictions of `models`, which are in the order of the splits in `repeats`."""
    splits = [split for splits in repeats for split in splits]
    rows = np.concatenate([split.test for split in splits])
    indices = [(repeat, fold) for repeat, items in enumerate(repeats) for fold in range(len(items))]
    repeat_indices, folds = np.repeat(indices, [len(split.test) for split in splits], axis=0).T
    outcomes: list[Any] = models
    arrays = {
        name: np.concatenate([model[name] for model in outcomes])
        for name in ("decisions", "predicted", "probabilities")
        if all(name in model for model in models)
    }
    return build_predictions(
        metadata.target.take_rows(rows),
        rows=rows,
        units=metadata.units[rows],
        folds=folds,
        repeats=repeat_indices,
        training_fraction=1 - np.mean([len(item.excluded) for item in splits]) / metadata.n_samples,
        **arrays,
    )


def _build_fold(metadata: SampleMetadata, split: Split) -> Fold:
    train, sites = split.get_training_rows(metadata.n_samples), metadata.sites
    return Fold(
        train=train,
        test=split.test,
        labels=metadata.target.labels[train],
        groups=metadata.units[train] if metadata.is_grouped else None,
        train_sites=None if sites is None else sites[train],
        test_sites=None if sites is None else sites[split.test],
    )
