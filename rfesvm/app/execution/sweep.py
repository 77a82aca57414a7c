"""A sweep: its jobs under one directory and one parent run, and their comparison."""

from pathlib import Path

from rfesvm.app.comparison import compare_directories
from rfesvm.app.config.formatting import format_assignments, format_sweep_name
from rfesvm.app.config.launcher import SweepLauncher, open_launcher
from rfesvm.app.config.overrides import Command
from rfesvm.app.execution.cluster import open_cluster
from rfesvm.app.execution.output_directory import OutputDirectory
from rfesvm.app.execution.run import compile_solver
from rfesvm.app.execution.run_inputs import RunInputs
from rfesvm.app.execution.sweep_job import JobResult, JobRunner
from rfesvm.app.execution.tracked_run import print_output_locations, track_run
from rfesvm.app.terminal import print_lines, stderr_console, stdout_console
from rfesvm.app.tracking.tracker import Tracker, open_tracker
from rfesvm.errors import InputError
from rfesvm.results import is_finished
from rfesvm.settings.keys import flatten_settings, is_result_neutral, nest_settings
from rfesvm.settings.run_config import RunConfig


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
    inputs = _load_first_valid_inputs(launcher.configs, command.is_legacy)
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
            runner = JobRunner(
                directory.path, list(sweeps), command.is_legacy, run_id, tracker.worker
            )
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


def _load_first_valid_inputs(configs: list[RunConfig], is_legacy: bool) -> RunInputs:
    """An error that every job has stops the sweep before it starts. Others fail only their job."""
    errors = []
    for config in configs:
        try:
            return RunInputs(config, is_legacy)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _compare_jobs(sweep_directory: Path, tracker: Tracker) -> None:
    """Compare the finished jobs, and log the corrected estimate of the best one to the parent."""
    directories = sorted(filter(is_finished, sweep_directory.glob("job[0-9][0-9]*")))
    if not directories:
        return
    stdout_console.print()
    comparisons = compare_directories(directories, sweep_directory, is_sweep=True)
    # Jobs on different samples have no common estimate.
    if len(comparisons) == 1 and (corrected := comparisons[0].corrected):
        tracker.log_corrected_estimate(corrected.value, corrected.interval)
