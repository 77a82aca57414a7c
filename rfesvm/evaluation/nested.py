"""The nested estimate: the whole fit, repeated inside each outer training set."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from rfesvm.errors import InputError
from rfesvm.evaluation.adapters import EstimatorAdapter, SelectorAdapter
from rfesvm.evaluation.baselines import Baseline, make_baseline
from rfesvm.evaluation.concurrency import count_concurrent_folds
from rfesvm.evaluation.estimate import combine_outcomes
from rfesvm.evaluation.outcomes import FoldOutcome, PermutationOutcome, TaskOutcome
from rfesvm.evaluation.resampling import OuterResampling
from rfesvm.evaluation.results import Estimate
from rfesvm.evaluation.splits import SampleMetadata
from rfesvm.evaluation.tasks import Task, TaskRunner
from rfesvm.parallel import run_jobs
from rfesvm.selector import RFESVM
from rfesvm.settings.constraints import is_integer
from rfesvm.settings.declaration import validate_settings
from rfesvm.settings.evaluation import BASELINE_NAMES, EvaluationSettings
from rfesvm.similarity import find_duplicate_groups

DEFAULT_SETTINGS = EvaluationSettings()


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
    baselines: Sequence[str] = DEFAULT_SETTINGS.baselines,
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
        An `RFESVM`, or any scikit-learn classifier or ``Pipeline``. It is not modified. Selection
        frequency and stability are reported if it, or one of its steps, has ``get_support``.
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
    baselines : sequence of str, default=("all_features", "lasso")
        The models to compare on the same folds, from "all_features", "lasso", "anova",
        "extra_trees" and "covariates". The last runs whenever `selector` has kept features or
        confounds.
    positive : label, default=None
        The positive one of two classes. None takes the selector's, or chooses as `RFESVM` does.
    random_state : int, RandomState or None, default=0
        Seeds the outer folds, the permutations and the baselines.
    n_jobs : int, default=None
        The number of folds to fit in parallel. None takes an `RFESVM`'s own `n_jobs`. With -1, a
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
        positive=positive,
        random_state=random_state,
    )
    with closing(cross_validation.iter_outcomes(n_jobs)) as outcomes:
        return cross_validation.build_estimate(outcomes)


class NestedCrossValidation:
    """`nested_estimate` in steps, for progress and resuming. The constructor validates the input.

    A task is an outer fold or a permutation. `n_searches` counts the fits of all `n_tasks` tasks.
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
        positive: Any = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        validate_settings(settings)
        seed, labels = _draw_seed(random_state), np.asarray(y).ravel()
        self._adapter = adapter = (
            SelectorAdapter(selector, X, y, groups, sites, positive)
            if isinstance(selector, RFESVM)
            else EstimatorAdapter(selector, X, labels, positive)
        )
        duplicates = None if adapter.table is None else find_duplicate_groups(adapter.table, labels)
        metadata = SampleMetadata.from_arrays(labels, groups, duplicates, sites)
        self._resampling = OuterResampling(metadata, settings, seed, X)
        self._validate_confounds()
        self._baselines = self._make_baselines(settings.baselines, seed)
        self._fold_tasks = [
            Task(f"fold {repeat}.{fold}", metadata, [split])
            for repeat, splits in enumerate(self._resampling.repeats)
            for fold, split in enumerate(splits)
        ]
        self._permutation_names = [f"permutation {index}" for index in range(settings.permutations)]
        self.folds_digest = self._resampling.compute_digest()
        self.n_tasks = len(self._fold_tasks) + settings.permutations
        n_folds = len(self._resampling.repeats[0])
        self.n_searches = len(self._fold_tasks) + settings.permutations * n_folds

    def count_concurrent_tasks(self, n_jobs: int | None) -> int:
        """Return how many tasks `iter_outcomes` runs at once with this `n_jobs`."""
        adapter, n_samples = self._adapter, len(self._resampling.metadata.codes)
        n_jobs = adapter.n_jobs if n_jobs is None else n_jobs
        return count_concurrent_folds(n_jobs, n_samples, len(adapter.names))

    def iter_outcomes(
        self, n_jobs: int | None = None, completed: Iterable[TaskOutcome] = ()
    ) -> Generator[TaskOutcome, None, None]:
        """Yield the outcome of each task that is not in `completed`, as it finishes."""
        runner = TaskRunner(self._adapter, self._baselines)
        tasks = self._iter_tasks(skipped={outcome.task for outcome in completed})
        n_jobs = self.count_concurrent_tasks(n_jobs)
        parallelism = self._adapter.parallelism
        try:
            # BLAS threads would compete with the folds' threads. joblib limits them in processes.
            with threadpool_limits({"blas": 1} if parallelism == "threads" else None):
                yield from run_jobs(runner.run_task, tasks, n_jobs, parallelism)
        finally:
            runner.is_cancelled = True

    def build_estimate(self, outcomes: Iterable[TaskOutcome]) -> Estimate:
        """Combine the outcomes of all tasks, given in any order."""
        by_name = {outcome.task: outcome for outcome in outcomes}
        names = [*(task.name for task in self._fold_tasks), *self._permutation_names]
        if n_missing := sum(name not in by_name for name in names):
            raise ValueError(f"{n_missing} of {self.n_tasks} tasks have no outcome yet.")
        ordered = [by_name[name] for name in names]
        return combine_outcomes(
            self._adapter,
            self._resampling,
            [item for item in ordered if isinstance(item, FoldOutcome)],
            [item.balanced_accuracy for item in ordered if isinstance(item, PermutationOutcome)],
            self._list_notes(),
        )

    def _iter_tasks(self, skipped: set[str]) -> Iterator[Task]:
        yield from (task for task in self._fold_tasks if task.name not in skipped)
        for index, name in enumerate(self._permutation_names):
            if name not in skipped:
                yield Task(name, *self._resampling.draw_permutation(index), is_permutation=True)

    def _make_baselines(self, requested: Sequence[str], seed: int) -> dict[str, Baseline]:
        adapter, names = self._adapter, set(requested) - {"covariates"}
        if adapter.keep or adapter.confounds:
            names.add("covariates")
        return {
            name: make_baseline(
                name,
                keep=adapter.keep,
                confounds=adapter.confounds,
                harmonize=adapter.harmonize and name != "covariates",
                random_state=seed,
            )
            for name in BASELINE_NAMES
            if name in names and adapter.table is not None
        }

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
            if is_categorical and self._is_always_unseen(pd.factorize(column)[0]):
                raise InputError(
                    f"The confound {adapter.names[index]!r} cannot be removed: each outer fold "
                    "tests only categories that its training set lacks. Remove it from the "
                    "confounds, or do not split by it."
                )

    def _list_notes(self) -> list[str]:
        adapter, sites = self._adapter, self._resampling.metadata.sites
        if adapter.table is None:
            return ["X is not a table, so baselines and the search for duplicates were skipped."]
        if adapter.harmonize and sites is not None and self._is_always_unseen(sites):
            return [
                "Each outer fold tests only sites that its training set lacks, so the test "
                "samples were not harmonized."
            ]
        return []

    def _is_always_unseen(self, values: np.ndarray) -> bool:
        """Return whether no split has one of `values` in both its test and its training set."""
        return not any(
            set(values[split.test]) & set(np.delete(values, split.excluded))
            for split in self._resampling.splits
        )


def _draw_seed(random_state: Any) -> int:
    if is_integer(random_state):
        return int(random_state) % 2**32
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31))
    raise InputError(f"random_state must be an int, a RandomState or None; got {random_state!r}.")
