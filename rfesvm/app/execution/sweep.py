"""A sweep: its jobs under one directory and one parent run, and their comparison."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rfesvm.app.comparison import NamedRun, compare_runs, print_comparisons, write_comparisons
from rfesvm.app.config.formatting import (
    format_assignments,
    format_job_name,
    format_sweep_name,
    get_data_file_name,
    sanitize_file_name,
)
from rfesvm.app.config.launcher import SweepLauncher, open_launcher
from rfesvm.app.config.overrides import Command
from rfesvm.app.execution.cluster import open_cluster
from rfesvm.app.execution.output_directory import OutputDirectory
from rfesvm.app.execution.run import Run, RunInputs, SweepMembership, compile_solver
from rfesvm.app.execution.tracked_run import print_output_locations, track_run
from rfesvm.app.terminal import print_lines, stderr_console, stdout_console
from rfesvm.app.tracking.tracker import Tracker, open_tracker
from rfesvm.errors import InputError, is_disk_full
from rfesvm.report.summary import format_headline
from rfesvm.results import SavedRun, is_finished
from rfesvm.settings.keys import flatten_settings, is_result_neutral, nest_settings
from rfesvm.settings.run_config import RunConfig


@dataclass(frozen=True)
class JobResult:
    """A job's nested estimate, or its error."""

    label: str
    estimate: float | None = None
    error: str | None = None
    is_input_error: bool = False
    disk_full_error: Exception | None = None  # the sweep raises it, as one message
    tracking_problem: str | None = None

    def __float__(self) -> float:
        """Return the value that Optuna maximizes. An exception fails the trial."""
        if self.estimate is None:
            raise RuntimeError(self.error)
        return self.estimate


@dataclass(frozen=True)
class JobRunner:
    """Runs the jobs of one sweep. Launchers pickle it, so it holds no credentials."""

    sweep_directory: Path
    swept_keys: list[str]
    parent_run_id: str | None

    def run_job(self, config: RunConfig, job_number: int) -> JobResult:
        """Run one job. Its failure is returned, so that the other jobs continue."""
        label = self._format_label(config)
        directory = self._get_job_directory(config, job_number)
        config = replace(config, execution=replace(config.execution, output_dir=str(directory)))
        name = format_job_name(config, self.swept_keys)
        tracker = open_tracker(config.tracking)
        try:
            inputs = self._load_inputs(config, tracker, name, directory)
            run = Run(inputs, tracker, name, SweepMembership(self.parent_run_id, label))
            result = run.finish_run()
        except Exception as error:
            if is_disk_full(error):
                return JobResult(label, error=str(error), disk_full_error=error)
            return _report_failure(label, error)
        size = len(result.selected_features)
        print_lines(stderr_console, f"{label}: {format_headline(result)}, {size} chosen")
        estimate = result.estimate.score if result.estimate else None
        return JobResult(label, estimate, tracking_problem=tracker.problem)

    def describe_crash(self, config: RunConfig, reason: str) -> JobResult:
        """Return the result of a job whose process died."""
        return JobResult(self._format_label(config), error=f"Its process died. {reason}")

    def _format_label(self, config: RunConfig) -> str:
        return " ".join(format_assignments(config, self.swept_keys)) or get_data_file_name(config)

    def _get_job_directory(self, config: RunConfig, job_number: int) -> Path:
        prefix = f"job{job_number:02}"
        # The release that started the sweep may have formatted its values differently.
        if existing := list(self.sweep_directory.glob(f"{prefix}-*")):
            return existing[0]
        assignments = ",".join(format_assignments(config, self.swept_keys))
        return self.sweep_directory / sanitize_file_name(f"{prefix}-{assignments}".rstrip("-"))

    def _load_inputs(
        self, config: RunConfig, tracker: Tracker, name: str, directory: Path
    ) -> RunInputs:
        try:
            return RunInputs(config)
        except InputError:
            # A refused job is logged too, so that the sweep in MLflow has no unexplained gap.
            with suppress(InputError):
                settings = config.to_dict()
                tracker.start(name, settings, None, directory, parent_run_id=self.parent_run_id)
                tracker.end("FAILED")
            raise


def run_sweep(command: Command) -> int:
    """Run whatever remains of the sweep, and return the exit status."""
    with open_launcher(command) as launcher:
        results = _run_jobs(command, launcher)
    failures = [result for result in results if result.error]
    if not failures:
        return 0
    print_lines(
        stderr_console,
        f"rfesvm: {len(failures)} of {len(results)} jobs failed.",
        *(f"  {failure.label}: {failure.error}" for failure in failures),
    )
    return 2 if all(failure.is_input_error for failure in failures) else 1


def _run_jobs(command: Command, launcher: SweepLauncher) -> list[JobResult]:
    sweeps = {key: command.values[key] for key in command.sweeps}
    _validate_sweep(launcher, sweeps)
    inputs = _load_first_valid_inputs(launcher.configs)
    config = inputs.config
    directory = OutputDirectory(config, inputs.get_identity(sweeps))
    # The parent run has a dataset only if every job reads the same one.
    dataset = inputs.dataset if all(job.data == config.data for job in launcher.configs) else None
    if "data.path" not in sweeps:
        heading = [] if dataset else [f"With {' '.join(format_assignments(config, list(sweeps)))}:"]
        print_lines(stdout_console, *heading, *inputs.dataset.describe())
    if config.execution.cluster != "local":
        with open_cluster(config.execution.cluster, 0):
            pass  # An unreachable scheduler is reported once, not by every job.
    tracker = open_tracker(config.tracking)
    compile_solver(launcher.configs)
    tracker.connect()

    with directory.acquire_lock():
        # In the parent's settings, each swept key holds its sweep.
        settings = nest_settings(
            flatten_settings(config.to_dict()) | sweeps | {"output_dir": str(directory.path)}
        )
        directory.write_config(settings)
        name = format_sweep_name(config, list(sweeps))
        with track_run(tracker, name, settings, dataset, directory) as run_id:
            runner = JobRunner(directory.path, list(sweeps), run_id)
            stderr_console.print(f"\nRunning {launcher.job_count} jobs.")
            results = launcher.launch_jobs(directory.path, runner.run_job, runner.describe_crash)
            for result in results:
                if result.disk_full_error:
                    raise result.disk_full_error
            _compare_jobs(directory.path, tracker)
            if any(result.error for result in results):
                tracker.end("FAILED")
    problems = [tracker.problem, *(result.tracking_problem for result in results)]
    print_output_locations(directory, tracker, config.tracking, next(filter(None, problems), None))
    return results


def _validate_sweep(launcher: SweepLauncher, sweeps: dict[str, str]) -> None:
    if launcher.is_sampled and any(config.evaluation is None for config in launcher.configs):
        raise InputError("Optuna maximizes the nested estimate, so it cannot use evaluation=none.")
    for key in sweeps:
        if is_result_neutral(key) and key != "data.path":
            raise InputError(f"{key} cannot be swept: it is the same for the whole sweep.")


def _load_first_valid_inputs(configs: list[RunConfig]) -> RunInputs:
    """An error that every job has stops the sweep before it starts. Others fail only their job."""
    errors = []
    for config in configs:
        try:
            return RunInputs(config)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _compare_jobs(sweep_directory: Path, tracker: Tracker) -> None:
    """Compare the finished jobs, and log the result to the parent run."""
    directories = sorted(filter(is_finished, sweep_directory.glob("job[0-9][0-9]*")))
    if jobs := [NamedRun(directory.name, SavedRun.load(directory)) for directory in directories]:
        stdout_console.print()
        print_comparisons(comparisons := compare_runs(jobs))
        write_comparisons(comparisons, sweep_directory, is_sweep=True)
        tracker.log_sweep(jobs, comparisons)


def _report_failure(label: str, error: Exception) -> JobResult:
    is_input_error = isinstance(error, InputError)
    if not is_input_error:
        traceback.print_exception(error)
    message = str(error) if is_input_error else f"{type(error).__name__}: {error}"
    print_lines(stderr_console, f"{label}: failed. {message}")
    return JobResult(label, error=message, is_input_error=is_input_error)
