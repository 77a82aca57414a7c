"""Tie an output directory to its MLflow run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rfesvm.app.execution.output_directory import OutputDirectory
from rfesvm.app.terminal import print_lines, stderr_console, stdout_console
from rfesvm.app.tracking.mlflow_store import format_ui_command
from rfesvm.app.tracking.tracker import Status, Tracker
from rfesvm.data import Dataset
from rfesvm.results.files import REPORT_FILE
from rfesvm.settings.execution import TrackingSettings


@contextmanager
def track_run(
    tracker: Tracker,
    name: str,
    settings: dict[str, Any],
    dataset: Dataset | None,
    directory: OutputDirectory,
    parent_run_id: str | None = None,
) -> Iterator[str | None]:
    """Start or resume the directory's MLflow run, and end it with the status of the block."""
    store_uri = tracker.uri or ""
    status: Status = "FAILED"
    try:
        yield tracker.start(
            name,
            settings,
            dataset,
            directory.path,
            run_id=directory.get_run_id(store_uri),
            parent_run_id=parent_run_id,
            on_created=lambda run_id: directory.save_run_id(store_uri, run_id),
        )
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        tracker.end(status)


def print_output_locations(
    directory: OutputDirectory, tracker: Tracker, tracking: TrackingSettings, problem: str | None
) -> None:
    """Print the directory, the report, and the MLflow command or else the store's `problem`."""
    print_lines(stdout_console, "", f"Results: {directory.display_path}")
    if (directory.path / REPORT_FILE).exists():
        print_lines(stdout_console, f"Report:  {directory.display_path / REPORT_FILE}")
    if problem:
        instruction = f"To complete the MLflow run, {directory.resume_instruction}"
        print_lines(stderr_console, f"{problem} The directory is complete. {instruction}")
    elif tracker.uri:
        command = format_ui_command(tracker.uri, tracking.experiment)
        print_lines(stdout_console, f"MLflow:  {command}")
