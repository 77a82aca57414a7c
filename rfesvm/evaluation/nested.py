"""The nested estimate: the whole fit, repeated inside each outer training set."""

import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from threadpoolctl import threadpool_limits

from rfesvm.core.folds import draw_seed
from rfesvm.errors import InputError
from rfesvm.evaluation.adapters import EstimatorAdapter, SelectorAdapter
from rfesvm.evaluation.baselines import ignore_convergence_warnings
from rfesvm.evaluation.estimate import combine_outcomes
from rfesvm.evaluation.jobs import Job, JobOutcome, JobRunner
from rfesvm.evaluation.resampling import OuterResampling
from rfesvm.evaluation.results import Estimate
from rfesvm.evaluation.splits import SampleMetadata
from rfesvm.evaluation.task import get_task
from rfesvm.notes import Note
from rfesvm.parallel import is_on_cluster, run_jobs
from rfesvm.preprocessing.table import convert_data_frame
from rfesvm.selection.validation import find_columns
from rfesvm.selector import BaseRFE
from rfesvm.settings.declaration import validate_settings
from rfesvm.settings.evaluation import BASELINE_NAMES, EvaluationSettings
from rfesvm.similarity import find_duplicate_groups

DEFAULT_SETTINGS = EvaluationSettings()

# For all concurrent folds together. It keeps the command below 1.5 GB on 500 × 20,000 values.
MEMORY_BUDGET_BYTES = 700_000_000
MIN_CONCURRENT_FOLDS = 2
# A fold holds the scaled columns, the scaler's sorted values, and an inner fold with its subsets.
TABLE_COPIES_PER_FOLD = 4
# The rows of n_samples values in the solver's caches, for a linear kernel and many samples.
MAX_SOLVER_ROWS = 1500


def nested_estimate(
    selector: Any,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    sites: Any = None,
    folds: Any = DEFAULT_SETTINGS.folds,
    repeats: int = DEFAULT_SETTINGS.repeats,
    permutations: int = DEFAULT_SETTINGS.permutations,
    baselines: Sequence[str] | None = DEFAULT_SETTINGS.baselines,
    blocks: Mapping[str, Sequence[Any]] | None = None,
    positive: Any = None,
    random_state: int | np.random.RandomState | None = 0,
    n_jobs: int | None = None,
) -> Estimate:
    """Estimate how well ``selector.fit(X, y)`` predicts new samples.

    A clone of `selector` is fitted on each outer training set. Duplicate and near-duplicate rows
    stay on one side of every split.

    Parameters
    ----------
    selector : estimator
        An `RFESVM`, an `RFESVR`, or any scikit-learn classifier, regressor or ``Pipeline``. It is
        not modified. Selection frequency and stability are reported if it, or one of its steps,
        has ``get_support``.
    X : array-like or DataFrame of shape (n_samples, n_features)
        The features, in any form that `selector` takes.
    y : array-like of shape (n_samples,)
        The labels.
    groups : array-like of shape (n_samples,), default=None
        The subject of each sample. No subject is on both sides of a split. The groups are passed
        to the ``fit`` of every estimator that takes them.
    sites : array-like of shape (n_samples,), default=None
        The site, scanner or batch of each sample, for results by site and for harmonization.
    folds : int, {"loo", "site"} or splitter, default=10
        The number of stratified outer folds, which is reduced to the size of the smallest class.
        "loo" holds out each sample or group, and "site" each site.
    repeats : int, default=1
        The number of passes over the data, each with different folds. It needs an int `folds`.
    permutations : int, default=0
        The number of reruns on permuted labels, for a p-value.
    baselines : sequence of str, default=None
        The models to compare on the same folds, from "all_features", "lasso", "ridge", "anova",
        "extra_trees" and "covariates". The last runs whenever `selector` has kept features or
        confounds. None is the first two, and for regression the first three.
    blocks : mapping of str to sequence, default=None
        The column names or indices of each block. `selector` is also evaluated on each alone.
    positive : label, default=None
        The positive one of two classes. None takes the selector's, or chooses as `RFESVM` does.
    random_state : int, RandomState or None, default=0
        Seeds the outer folds, the permutations and the baselines.
    n_jobs : int, default=None
        The number of folds to fit in parallel. None takes the selector's own `n_jobs`. With -1, a
        large table uses fewer than all cores, to save memory. The result does not depend on it.

    Returns
    -------
    Estimate
        The metrics with their 95% confidence intervals, the baselines and the predictions.

    Raises
    ------
    InputError
        If a setting is invalid, or a class has fewer than 3 samples or groups.
    """
    cross_validation = NestedCrossValidation(
        selector,
        X,
        y,
        groups,
        sites=sites,
        settings=EvaluationSettings(folds, repeats, permutations, baselines),
        blocks=blocks,
        positive=positive,
        random_state=random_state,
    )
    with closing(cross_validation.iter_outcomes(n_jobs)) as outcomes:
        return cross_validation.build_estimate(outcomes)


class NestedCrossValidation:
    """`nested_estimate` in steps, for progress and resuming. The constructor validates the input.

    A job is an outer fold, a half of the samples or a permutation. `n_searches` counts the fits of
    all jobs.
    """

    def __init__(
        self,
        selector: Any,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        sites: Any = None,
        settings: EvaluationSettings = DEFAULT_SETTINGS,
        blocks: Mapping[str, Sequence[Any]] | None = None,
        positive: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        validate_settings(settings)
        self._seed = draw_seed(random_state)
        self._adapter = adapter = (
            SelectorAdapter(selector, X, y, groups, sites, positive)
            if isinstance(selector, BaseRFE)
            else EstimatorAdapter(selector, X, y, positive)
        )
        target, table = adapter.target, adapter.table
        duplicates = None if table is None else find_duplicate_groups(table, target.strata)
        metadata = SampleMetadata.from_arrays(target, groups, duplicates, sites)
        self._resampling = resampling = OuterResampling(metadata, settings, self._seed, X)
        self._validate_confounds()
        self._baselines = self._list_baselines(settings.baselines)
        self._blocks = self._restrict_to_blocks(blocks or {}, X)
        halves = resampling.draw_halves() if adapter.can_select else []
        self._jobs = [
            Job("fold", index, metadata, [split]) for index, split in enumerate(resampling.splits)
        ]
        self._jobs += [Job("half", index, metadata, [half]) for index, half in enumerate(halves)]
        self._n_permutations = settings.permutations
        self.folds_digest = resampling.compute_digest()
        self.n_searches = (
            len(self._jobs)
            + len(self._blocks) * len(resampling.splits)
            + settings.permutations * len(resampling.repeats[0])
        )

    def count_concurrent_tasks(self, n_jobs: int | None) -> int:
        """Return how many jobs `iter_outcomes` runs at once with this `n_jobs`."""
        adapter, n_samples = self._adapter, self._resampling.metadata.n_samples
        n_jobs = adapter.n_jobs if n_jobs is None else n_jobs
        return count_concurrent_folds(n_jobs, n_samples, len(adapter.names))

    def iter_outcomes(
        self, n_jobs: int | None = None, completed: Iterable[JobOutcome] = ()
    ) -> Generator[JobOutcome, None, None]:
        """Yield the outcome of each job that is not in `completed`, as it finishes."""
        runner = JobRunner(self._adapter, self._baselines, self._blocks, self._seed)
        jobs = self._iter_jobs(skipped={(outcome.kind, outcome.index) for outcome in completed})
        n_jobs, parallelism = self.count_concurrent_tasks(n_jobs), self._adapter.parallelism
        # BLAS threads would compete with the folds' threads. joblib limits them in processes.
        limits = {"blas": 1} if parallelism == "threads" else None
        try:
            # Threads cannot safely change the warning filters, so they inherit this one.
            with threadpool_limits(limits), warnings.catch_warnings():
                ignore_convergence_warnings()
                yield from run_jobs(runner.run_job, jobs, n_jobs, parallelism)
        finally:
            runner.is_cancelled = True

    def build_estimate(self, outcomes: Iterable[JobOutcome]) -> Estimate:
        """Combine the outcomes of all jobs, given in any order."""
        by_key = {(outcome.kind, outcome.index): outcome for outcome in outcomes}
        if n_missing := len(self._jobs) + self._n_permutations - len(by_key):
            raise ValueError(f"{n_missing} jobs have no outcome yet.")
        ordered = [by_key[key] for key in sorted(by_key)]
        return combine_outcomes(self._adapter, self._resampling, ordered, self._list_notes())

    def _iter_jobs(self, skipped: set[tuple[str, int]]) -> Iterator[Job]:
        yield from (job for job in self._jobs if (job.kind, job.index) not in skipped)
        for index in range(self._n_permutations):
            if ("permutation", index) not in skipped:
                yield Job("permutation", index, *self._resampling.draw_permutation(index))

    def _list_baselines(self, requested: Sequence[str] | None) -> list[str]:
        adapter = self._adapter
        defaults = get_task(adapter.target.task).default_baselines
        names = set(defaults if requested is None else requested) - {"covariates"}
        if adapter.keep or adapter.confounds:
            names.add("covariates")
        return [name for name in BASELINE_NAMES if name in names and adapter.table is not None]

    def _restrict_to_blocks(
        self, blocks: Mapping[str, Sequence[Any]], X: Any
    ) -> dict[str, EstimatorAdapter]:
        """Return an adapter for each block, except one of only confounds and constants."""
        adapter, restricted = self._adapter, {}
        for name, features in blocks.items():
            names = list(getattr(convert_data_frame(X), "columns", adapter.names))
            columns = find_columns(f"The block {name!r}", features, names)
            if adapter.selectable_mask[columns].any() or np.isin(columns, adapter.keep).any():
                restricted[str(name)] = adapter.restrict(columns)
        return restricted

    def _validate_confounds(self) -> None:
        """Refuse a categorical confound whose tested categories never occur in training."""
        adapter, metadata = self._adapter, self._resampling.metadata
        if not adapter.confounds or adapter.table is None:
            return
        confounds = pd.DataFrame(adapter.table.take(adapter.confounds, axis=1))
        for index, (_, column) in zip(adapter.confounds, confounds.items(), strict=True):
            # The groups or sites themselves are categories, even when they are numbered.
            is_categorical = column.dtype == "category" or any(
                labeling is not None and np.array_equal(column, labeling)
                for labeling in (metadata.groups, metadata.sites)
            )
            if is_categorical and self._resampling.is_always_unseen(pd.factorize(column)[0]):
                raise InputError(
                    f"The confound {adapter.names[index]!r} cannot be removed: each outer fold "
                    "tests only categories that its training set lacks. Remove it from the "
                    "confounds, or do not split by it."
                )

    def _list_notes(self) -> list[Note]:
        adapter, sites = self._adapter, self._resampling.metadata.sites
        if adapter.table is None:
            template = "X is not a table, so baselines and the search for duplicates were skipped."
            return [Note(template)]
        if adapter.harmonize and sites is not None and self._resampling.is_always_unseen(sites):
            template = (
                "Each outer fold tested only sites that its training set lacked, so the test "
                "samples were not harmonized."
            )
            return [Note(template, "method")]
        return []


def count_concurrent_folds(n_jobs: int | None, n_samples: int, n_columns: int) -> int:
    """Return `n_jobs` as a count. A negative one, as for all cores, is limited by the budget."""
    n_workers: int = effective_n_jobs(n_jobs)
    if n_jobs is None or n_jobs > 0 or is_on_cluster():
        return n_workers
    n_rows = TABLE_COPIES_PER_FOLD * n_columns + min(3 * n_samples, MAX_SOLVER_ROWS)
    n_fitting = MEMORY_BUDGET_BYTES // (8 * n_samples * n_rows)
    return min(n_workers, max(n_fitting, MIN_CONCURRENT_FOLDS))
