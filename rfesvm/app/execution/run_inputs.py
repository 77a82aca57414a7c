"""Load a run's data and build its estimators. Input errors are raised here, before any output."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rfesvm.app.config.cores import count_cores
from rfesvm.app.execution.identity import RunIdentity
from rfesvm.app.execution.time_estimator import Workload
from rfesvm.data import load_dataset
from rfesvm.evaluation import NestedCrossValidation
from rfesvm.preprocessing import get_default_positive_class
from rfesvm.selection.history import Round
from rfesvm.selector import RFESVM
from rfesvm.settings.run_config import RunConfig


class RunInputs:
    """The dataset, the selector, and the cross-validation of the nested estimate, if any."""

    def __init__(self, config: RunConfig, is_legacy: bool = False) -> None:
        """With `is_legacy`, the default positive class is that of release 0.1."""
        config.validate_values()
        self.dataset = data = load_dataset(**vars(config.data))
        self._legacy_positive = _get_legacy_positive_class(data.y)
        if is_legacy and config.search.positive is None:
            config = replace(config, search=replace(config.search, positive=self._legacy_positive))
        self.config = config
        self.core_count = count_cores(config.search.n_jobs)
        self.selector = RFESVM.from_settings(
            replace(config.search, n_jobs=self.core_count),
            keep=data.keep or None,
            confounds=data.confounds or None,
        )
        self._on_progress: Callable[[float], None] = lambda fraction: None
        self._rounds = self._start_search(replay=())
        self.cross_validation = None
        if config.evaluation is not None:
            self.cross_validation = NestedCrossValidation(
                self.selector,
                data.X,
                data.y,
                # It finds duplicate rows itself, and would report their groups as subjects.
                data.groups if data.has_subjects else None,
                sites=data.sites,
                settings=config.evaluation,
                random_state=config.search.random_state,
            )

    def get_identity(self, sweeps: Mapping[str, str] | None = None) -> RunIdentity:
        """Return the identity of this run, or of the sweep that it is the first job of."""
        settings = self.config.to_dict()
        return RunIdentity(
            self.dataset.digest, settings, sweeps, legacy_positive=self._legacy_positive
        )

    def get_workload(self) -> Workload:
        """Count the tasks of the nested estimate."""
        cross_validation, settings = self.cross_validation, self.config.evaluation
        if cross_validation is None or settings is None:
            return Workload()
        fold_count = cross_validation.n_tasks - settings.permutations
        task_size = (cross_validation.n_searches - fold_count) // max(settings.permutations, 1)
        n_jobs = self.config.search.n_jobs or -1
        concurrency = cross_validation.count_concurrent_tasks(n_jobs)
        return Workload(fold_count, settings.permutations, max(task_size, 1), concurrency)

    def iter_rounds(
        self, replay: Sequence[np.ndarray], on_progress: Callable[[float], None]
    ) -> Generator[Round, None, None]:
        """Return the search's rounds. The first ones take their scores from `replay`."""
        self._on_progress = on_progress
        if replay:
            self._rounds = self._start_search(replay)  # This frees the unused search's arrays.
        return self._rounds

    def _start_search(self, replay: Sequence[np.ndarray]) -> Generator[Round, None, None]:
        data = self.dataset
        return self.selector.iter_fit(
            data.X,
            data.y,
            data.groups,
            replay,
            lambda fraction: self._on_progress(fraction),
            sites=data.sites,
        )


def _get_legacy_positive_class(y: np.ndarray) -> str | None:
    """Return the second of two sorted classes, or None if that is today's default too."""
    classes = np.unique(y).tolist()
    default = get_default_positive_class(classes)
    return None if default is None or default == classes[1] else str(classes[1])
