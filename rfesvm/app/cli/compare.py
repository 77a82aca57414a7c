"""`rfesvm compare`: compare the runs of an MLflow experiment, or those in some directories."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.comparison import NamedRun, compare_runs, print_comparisons, write_comparisons
from rfesvm.app.terminal import print_lines, stderr_console, stdout_console
from rfesvm.app.tracking import mlflow_store
from rfesvm.errors import InputError
from rfesvm.results import SavedRun, is_finished
from rfesvm.results.files import COMPARISON_TABLE_FILE, PREDICTIONS_FILE, RESULT_FILE
from rfesvm.settings.execution import TrackingSettings

DEFAULT_OUTPUT_DIRECTORY = Path("rfesvm-runs", "comparison")


def add_arguments(parser: CommandParser) -> None:
    """Declare the subcommand's arguments."""
    parser.description = "Compare the runs of an MLflow experiment, or those in some directories."
    parser.add_argument(
        "directories", nargs="*", metavar="DIRECTORY", help="a run's directory, or one of runs"
    )
    parser.add_key(
        "output_dir",
        metavar="DIRECTORY",
        type=Path,
        default=DEFAULT_OUTPUT_DIRECTORY,
        help="for the CSV file and the figure (default: %(default)s)",
    )
    parser.add_section("tracking", names=["uri", "experiment"])


def run_command(arguments: Namespace) -> None:
    """Print the comparison, and save its table and figure."""
    if arguments.directories and arguments.tracking_settings:
        raise InputError("Compare either directories or an MLflow experiment, not both.")
    directories = [run for typed in arguments.directories for run in _find_finished_runs(typed)]
    output_directory = arguments.output_dir.expanduser()
    distinct = dict.fromkeys(directory.resolve() for directory in directories)
    runs = [NamedRun(directory.name, SavedRun.load(directory)) for directory in distinct]
    with tempfile.TemporaryDirectory() as download_directory:
        tracking = TrackingSettings(**arguments.tracking_settings)
        runs = runs or list(_download_runs(tracking, Path(download_directory)))
        if not runs:
            raise InputError("There is no finished run to compare.")
        print_comparisons(comparisons := compare_runs(runs))
        write_comparisons(comparisons, output_directory)
    print_lines(
        stdout_console, f"Saved {COMPARISON_TABLE_FILE}, .png and .svg in {output_directory}"
    )


def _find_finished_runs(argument: str) -> list[Path]:
    """Return the directory if it is a run; otherwise the runs in it and in its sweeps."""
    directory = Path(argument).expanduser()
    if not directory.is_dir():
        raise InputError(
            f"{argument} is neither a directory nor a key. The keys of rfesvm compare are "
            "tracking.uri, tracking.experiment and output_dir."
        )
    if is_finished(directory):
        return [directory]
    runs = [run for depth in ("*", "*/*") for run in directory.glob(depth) if is_finished(run)]
    if not runs:
        raise InputError(f"There is no finished run in {directory}.")
    return sorted(runs)


def _download_runs(tracking: TrackingSettings, download_directory: Path) -> Iterator[NamedRun]:
    """Yield the experiment's runs that have results, and name the others on stderr."""
    uri = mlflow_store.resolve_uri(tracking.uri)
    client, experiment_id = mlflow_store.find_experiment(uri, tracking.experiment)
    with mlflow_store.report_store_errors(uri):
        runs = list(mlflow_store.search_runs(client, experiment_id))
    sweep_ids = {run.data.tags.get(mlflow_store.PARENT_TAG) for run in runs}
    for run in runs:
        if run.info.run_id in sweep_ids:
            continue
        if "search_score" not in run.data.metrics:
            _print_omission(run.info.run_name, f"it has no results (status {run.info.status})")
            continue
        directory = download_directory / run.info.run_id
        directory.mkdir()
        has_predictions = run.data.tags.get("samples_logged") != "false"
        try:
            for file_name in (RESULT_FILE, PREDICTIONS_FILE) if has_predictions else (RESULT_FILE,):
                client.download_artifacts(run.info.run_id, file_name, str(directory))
        except Exception as error:  # Each kind of artifact store has its own exceptions.
            reason = f"cannot get its {file_name} ({mlflow_store.describe_failure(error)})"
            _print_omission(run.info.run_name, reason)
        else:
            yield NamedRun(run.info.run_name, SavedRun.load(directory), has_predictions)


def _print_omission(name: str, reason: str) -> None:
    print_lines(stderr_console, f"Left out {name}: {reason}.")
