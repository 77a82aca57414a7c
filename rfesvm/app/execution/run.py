"""One run: the search, the nested estimate, the output directory and MLflow."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfesvm import report
from rfesvm.app.config.composition import count_cores
from rfesvm.app.config.formatting import format_run_name
from rfesvm.app.config.overrides import Command
from rfesvm.app.execution.checkpoint import CheckpointLog, RunIdentity
from rfesvm.app.execution.cluster import open_cluster
from rfesvm.app.execution.output_directory import OutputDirectory
from rfesvm.app.execution.progress import ProgressReporter, list_run_speed_hints
from rfesvm.app.execution.tracked_run import print_output_locations, track_run
from rfesvm.app.terminal import (
    escape_control_characters,
    print_lines,
    stderr_console,
    stdout_console,
)
from rfesvm.app.tracking.tracker import Tracker, open_tracker
from rfesvm.data import load_dataset
from rfesvm.errors import InputError
from rfesvm.evaluation import Estimate, NestedCrossValidation, parse_outcomes
from rfesvm.preprocessing import get_default_positive_class
from rfesvm.report.summary import format_run_summary
from rfesvm.results import RunResult, SavedRun, is_finished, save_results
from rfesvm.results.files import CONFIG_FILE
from rfesvm.selection.history import Round
from rfesvm.selector import RFESVM, build_selector
from rfesvm.settings.keys import hide_credentials
from rfesvm.settings.migration import SECOND_CLASS
from rfesvm.settings.run_config import RunConfig

# A search's first progress reports include loading the solver and starting the workers.
_N_START_UP_REPORTS = 3


def run_single(config: RunConfig, command: Command) -> None:
    """Execute a run that is not part of a sweep, and print its summary."""
    tracker = open_tracker(config.tracking)
    inputs = RunInputs(config)
    run = Run(inputs, tracker, format_run_name(config, command))
    print_lines(stdout_console, *inputs.dataset.describe())
    if run.directory.is_complete:
        stderr_console.print("This run is already finished, and is not changed.")
    run.finish_run()
    print_lines(stdout_console, "", *format_run_summary(SavedRun.load(run.directory.path)))
    print_output_locations(run.directory, tracker, config.tracking, tracker.problem)


class RunInputs:
    """The dataset, the selector and the nested cross-validation, if there is one.

    The constructor raises any input error, before a run writes anything.
    """

    def __init__(self, config: RunConfig) -> None:
        config.validate_values()
        arguments: dict[str, Any] = {**vars(config.data), "task": config.search.task}
        self.dataset = data = load_dataset(**arguments)
        self._second_class = _find_second_class(data.y)
        search = config.search.resolve_task(data.task)
        if search.positive == SECOND_CLASS:
            search = replace(search, positive=self._second_class)
        self.config = replace(config, search=search)
        self.n_cores = count_cores(search.n_jobs)
        self.selector = build_selector(
            replace(search, n_jobs=self.n_cores),
            data.task,
            keep=data.keep or None,
            confounds=data.confounds or None,
        )
        self.start_search().close()  # This validates the search's settings against the data.
        self.cross_validation = None
        if config.evaluation is not None:
            self.cross_validation = NestedCrossValidation(
                self.selector,
                data.X,
                data.y,
                # It finds duplicate rows itself, and would report their groups as subjects.
                data.groups if data.has_subjects else None,
                sites=data.sites,
                blocks=data.blocks,
                settings=config.evaluation,
                random_state=config.search.random_state,
            )

    def get_identity(self, sweeps: Mapping[str, str] | None = None) -> RunIdentity:
        """Return the identity of this run, or of the sweep that it is the first job of."""
        return RunIdentity(self.dataset.digest, self.config.to_dict(), sweeps, self._second_class)

    def start_search(
        self, replay: Sequence[np.ndarray] = (), on_progress: Callable[[float], None] | None = None
    ) -> Generator[Round, None, None]:
        """Return the search's rounds. The first ones take their scores from `replay`."""
        data = self.dataset
        return self.selector.iter_fit(
            data.X, data.y, data.groups, replay, on_progress, sites=data.sites
        )


@dataclass(frozen=True)
class SweepMembership:
    """Marks a run as a job of a sweep."""

    parent_run_id: str | None
    label: str  # identifies the job on the terminal


class Run:
    """A run in any state: new, stopped or finished. `name` is its name in MLflow."""

    def __init__(
        self, inputs: RunInputs, tracker: Tracker, name: str, sweep: SweepMembership | None = None
    ) -> None:
        self._inputs, self._tracker, self._name, self._sweep = inputs, tracker, name, sweep
        self.directory = OutputDirectory(inputs.config, inputs.get_identity())

    def finish_run(self) -> RunResult:
        """Do whatever remains of the run, and return its result."""
        if not self.directory.is_complete:
            with open_cluster(self._inputs.config.execution.cluster, self._inputs.n_cores):
                self._tracker.connect()
                with self.directory.acquire_lock(is_sweep_job=self._sweep is not None):
                    if not self.directory.is_complete:
                        return self._resume_run().record
        return SavedRun.load(self.directory.path).record

    def _resume_run(self) -> SavedRun:
        directory, dataset = self.directory, self._inputs.dataset
        settings = self._inputs.config.to_dict() | {"output_dir": str(directory.path)}
        parent_id = self._sweep.parent_run_id if self._sweep else None
        with track_run(
            self._tracker, self._name, settings, dataset, directory, parent_id
        ) as run_id:
            # After a kill between saving and logging, only the logging remains.
            if is_finished(directory.path):
                saved_run = SavedRun.load(directory.path)
            else:
                saved_run = self._compute_and_save(settings, run_id)
            self._tracker.log_results(saved_run, directory.path)
        # After a store failure the checkpoint lets the same command complete the MLflow run.
        if not self._tracker.problem:
            directory.remove_checkpoint()
        return saved_run

    def _compute_and_save(self, settings: dict[str, Any], run_id: str | None) -> SavedRun:
        inputs, directory = self._inputs, self.directory
        if not self._sweep:
            compile_solver([inputs.config])
        checkpoint = CheckpointLog(directory.checkpoint_log_path)
        directory.write_config(settings)
        try:
            estimate = self._compute_results(checkpoint)
        except InputError:
            if not checkpoint.rounds:  # Nothing to resume: free the directory for other settings.
                (directory.path / CONFIG_FILE).unlink()
                directory.remove_checkpoint()
            raise
        saved_run = SavedRun.from_fit(
            dataset=inputs.dataset,
            selector=inputs.selector,
            estimate=estimate,
            settings=hide_credentials(settings),
            seconds=checkpoint.elapsed_seconds,
            mlflow_run_id=run_id,
            in_sweep=self._sweep is not None,
        )
        report.write_report(saved_run, directory.path)
        save_results(saved_run, directory.path)
        return saved_run

    def _compute_results(self, checkpoint: CheckpointLog) -> Estimate | None:
        inputs, cross_validation = self._inputs, self._inputs.cross_validation
        prefix = f"{escape_control_characters(self._sweep.label)}: " if self._sweep else ""
        if checkpoint.rounds:
            stderr_console.print(
                f"{prefix}Resuming after {len(checkpoint.rounds)} rounds and "
                f"{len(checkpoint.outcomes)} outer folds or permutations."
            )
        hints = list_run_speed_hints(inputs.config, inputs.dataset.n_features)
        n_searches, concurrency = 0, 1
        if cross_validation is not None:
            n_searches = cross_validation.n_searches
            concurrency = cross_validation.count_concurrent_tasks(inputs.config.search.n_jobs or -1)
        with ProgressReporter(n_searches, concurrency, hints, prefix) as progress:
            self._run_search(checkpoint, progress)
            if cross_validation is None:
                return None
            return self._run_outer_folds(cross_validation, concurrency, checkpoint, progress)

    def _run_search(self, checkpoint: CheckpointLog, progress: ProgressReporter) -> None:
        feature_labels = self._inputs.selector.feature_labels_.tolist()
        n_reports, completed, description = 0, 0.0, "Searching"

        def report_fraction(fraction: float) -> None:
            nonlocal n_reports, completed
            n_reports, completed = n_reports + 1, fraction
            is_timed = n_reports > _N_START_UP_REPORTS
            (progress.report_progress if is_timed else progress.reset_rate)(description, fraction)

        rounds = self._inputs.start_search(tuple(checkpoint.rounds), report_fraction)
        with closing(rounds):
            for round in rounds:
                if round.replayed:
                    progress.reset_rate(description, completed)
                else:
                    checkpoint.add_round(round.scores)
                if round.tuning:
                    description = "Tuning"
                else:
                    self._tracker.log_round(round, feature_labels)
                    description = f"Searching at {round.n_features} features"

    def _run_outer_folds(
        self,
        cross_validation: NestedCrossValidation,
        n_jobs: int,
        checkpoint: CheckpointLog,
        progress: ProgressReporter,
    ) -> Estimate:
        outcomes = parse_outcomes(checkpoint.outcomes)

        def get_position() -> tuple[str, float]:
            count = sum(outcome.n_searches for outcome in outcomes)
            return f"Nested estimate, {count} of {cross_validation.n_searches} searches", 1 + count

        progress.reset_rate(*get_position())
        remaining = cross_validation.iter_outcomes(n_jobs, tuple(outcomes))
        with closing(remaining):
            for outcome in remaining:
                outcomes.append(outcome)
                checkpoint.add_outcome(outcome.to_dict())
                progress.report_progress(*get_position())
        return cross_validation.build_estimate(outcomes)


def _find_second_class(y: np.ndarray) -> str | None:
    """Return the second of two sorted classes, or None if `positive=null` means the same."""
    classes = np.unique(y).tolist()
    is_default = len(classes) != 2 or get_default_positive_class(classes) == classes[1]
    return None if is_default else str(classes[1])


def compile_solver(configs: Iterable[RunConfig]) -> None:
    """Fill Numba's cache before any timer or worker starts, so that workers do not compile."""
    if all(config.search.backend != "native" for config in configs):
        return
    from rfesvm.native.backend import is_compiled

    if not is_compiled():
        stderr_console.print(
            "Compiling the solver. This takes some seconds, and only the first run does it."
        )
        RFESVM(C=1.0, size="best").fit([[0], [1], [2], [3]], [0, 0, 1, 1])
