"""Log a run or a sweep to MLflow. Importing this module does not import MLflow."""

import platform
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from rfesvm import report
from rfesvm.app.comparison import NamedRun, RunComparison, compare_runs, write_comparisons
from rfesvm.app.config.formatting import format_yaml
from rfesvm.app.mlflow_model import write_mlflow_model
from rfesvm.app.tracking import keys, mlflow_store
from rfesvm.app.tracking.mlflow_internals import parse_local_path
from rfesvm.app.tracking.mlflow_store import PARENT_TAG
from rfesvm.data import Dataset
from rfesvm.notes import WITHHELD
from rfesvm.results import SavedRun, files
from rfesvm.results.redaction import redact_settings
from rfesvm.selection.history import Round
from rfesvm.settings.execution import TrackingSettings
from rfesvm.settings.keys import hide_credentials

if TYPE_CHECKING:
    from mlflow.entities import Run

Status = Literal["FINISHED", "FAILED", "KILLED"]

# Rounds that end within this time of each other share one write.
BATCH_INTERVAL_SECONDS = 0.5
# The timeout after the store has failed once, or after an interrupt.
SHORT_TIMEOUT_SECONDS = 2.0
_LIBRARIES = ("rfesvm", "mlflow", "hydra-core", "numba", "numpy", "pandas", "scikit-learn", "scipy")


class Tracker:
    """Records one run at a time. This base class records nothing: it is `tracking=none`.

    After `start` no method raises: a failure of the store is described in `problem`, and the run
    continues without it.
    """

    uri: str | None = None
    problem: str | None = None

    def connect(self) -> None:
        """Open the store, or raise `InputError` within seconds. `start` calls it if needed."""

    def start(
        self,
        name: str,
        settings: Mapping[str, Any],
        dataset: Dataset | None,
        output_directory: Path,
        run_id: str | None = None,
        parent_run_id: str | None = None,
        on_created: Callable[[str], None] | None = None,
    ) -> str | None:
        """Create a run, or resume `run_id` if the store still has it. Returns the run's id.

        `on_created` gets a new run's id before anything is logged, so that a crash cannot lose it.
        """
        return None

    def log_round(self, round: Round, feature_labels: Sequence[str]) -> None:
        """Record a finished round, unless the run already has it."""

    def log_results(self, saved_run: SavedRun, output_directory: Path) -> None:
        """Record the summary metrics, the output files and the model."""

    def log_sweep(self, jobs: Sequence[NamedRun], comparisons: Sequence[RunComparison]) -> None:
        """Record a sweep's estimate and files, and its finished jobs' updated reports."""

    def end(self, status: Status) -> None:
        """Send what is pending and set the run's status. A sweep also ends its children."""


def open_tracker(settings: TrackingSettings) -> Tracker:
    """Return a tracker. Nothing is created yet."""
    return MlflowTracker(settings) if settings.is_enabled else Tracker()


class MlflowTracker(Tracker):
    """Sends rounds from its own thread, so that a slow store never slows the search.

    A remote store gets only redacted settings and runs. No error message is ever logged.
    """

    uri: str

    def __init__(self, settings: TrackingSettings) -> None:
        self.uri, self._settings = mlflow_store.resolve_uri(settings.uri), settings
        self._experiment_id = ""
        self._is_running = False

    def connect(self) -> None:
        if not self._experiment_id:
            name = str(self._settings.experiment)
            self._client, self._experiment_id = mlflow_store.open_experiment(self.uri, name)

    def start(
        self,
        name: str,
        settings: Mapping[str, Any],
        dataset: Dataset | None,
        output_directory: Path,
        run_id: str | None = None,
        parent_run_id: str | None = None,
        on_created: Callable[[str], None] | None = None,
    ) -> str:
        self.connect()
        self._directory = Path(output_directory).resolve()
        settings, folder = hide_credentials(dict(settings)), str(self._directory)
        with mlflow_store.report_store_errors(self.uri):
            resumed_run = self._find_active_run(run_id) if run_id else None
            self._logs_samples = self._settings.log_samples or self._is_local(resumed_run)
            if not self._logs_samples and (public := redact_settings(settings)) != settings:
                # The names of runs and of directories repeat the settings.
                settings, folder = public, WITHHELD
                name = dataset.name if dataset else WITHHELD
                name = _redact_job_name(self._directory.name) if parent_run_id else name
            run = resumed_run or self._create_run(name, parent_run_id)
        self._run_id: str = run.info.run_id
        self._rounds: list[keys.RoundRow] = []
        self._logged_points: set[keys.Point] = set()
        self._stop_event = threading.Event()
        self._sender = threading.Thread(target=self._send_rounds_periodically, daemon=True)
        self.problem, self._n_sent_rounds, self._is_running = None, 0, True
        self._sender.start()
        if on_created and not resumed_run:
            on_created(self._run_id)
        with mlflow_store.report_store_errors(self.uri):
            if resumed_run:
                self._client.update_run(self._run_id, status="RUNNING")
                self._load_logged_points()
            self._send_inputs(run, settings, dataset, folder)
        return self._run_id

    def log_round(self, round: Round, feature_labels: Sequence[str]) -> None:
        self._rounds.append(keys.RoundRow.from_round(round, feature_labels))

    def log_results(self, saved_run: SavedRun, output_directory: Path) -> None:
        self._stop_event.set()
        self._sender.join()
        if self.problem:
            self._record_failure(self._send_missed_rounds)
        if not self.problem:
            self._record_failure(lambda: self._send_results(saved_run, Path(output_directory)))

    def log_sweep(self, jobs: Sequence[NamedRun], comparisons: Sequence[RunComparison]) -> None:
        self._record_failure(lambda: self._send_sweep(jobs, comparisons))

    def end(self, status: Status) -> None:
        if not self._is_running:
            return
        self._is_running = False
        self._stop_event.set()

        def get_timeout() -> float | None:
            return SHORT_TIMEOUT_SECONDS if status == "KILLED" or self.problem else None

        def close_runs() -> None:
            self._client.set_terminated(self._run_id, status)
            for child_id in self._find_children("RUNNING"):  # They died with their process.
                self._client.set_terminated(child_id, "KILLED" if status == "KILLED" else "FAILED")

        self._sender.join(get_timeout())
        self._record_failure(lambda: mlflow_store.call_with_timeout(get_timeout(), close_runs))

    def _record_failure(self, function: Callable[[], None]) -> None:
        """Call `function`, and describe its first failure in `problem`."""
        try:
            function()
        except Exception as error:  # no failure of the store may cost the run its results
            self.problem = self.problem or (
                f"Logging to MLflow at {hide_credentials(self.uri)} failed "
                f"({mlflow_store.describe_failure(error)}), so the run there is incomplete."
            )

    def _find_active_run(self, run_id: str) -> "Run | None":
        from mlflow.exceptions import MlflowException

        try:
            run = self._client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run.info.lifecycle_stage == "active" else None

    def _find_children(self, status: str) -> list[str]:
        query = f"tags.{PARENT_TAG} = '{self._run_id}' AND attributes.status = '{status}'"
        runs = mlflow_store.search_runs(self._client, self._experiment_id, query)
        return [run.info.run_id for run in runs]

    def _is_local(self, run: "Run | None") -> bool:
        """Whether the artifacts of `run`, or of a new run, stay on this computer."""
        experiment = self._client.get_experiment(self._experiment_id)
        location = run.info.artifact_uri if run else experiment.artifact_location
        return mlflow_store.is_database(self.uri) and parse_local_path(location) is not None

    def _create_run(self, name: str, parent_run_id: str | None) -> "Run":
        """Create a job of a sweep, or else a run with a new name: `patients`, `patients #2`."""
        client, experiment_id = self._client, self._experiment_id
        if parent_run_id:
            return client.create_run(experiment_id, tags={PARENT_TAG: parent_run_id}, run_name=name)
        # MLflow's filters cannot escape a character, but "_" matches any.
        pattern = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
        query = f"attributes.run_name LIKE '{pattern}%'"
        used = {run.info.run_name for run in mlflow_store.search_runs(client, experiment_id, query)}
        names = (f"{name} #{number}" if number > 1 else name for number in count(1))
        return client.create_run(experiment_id, run_name=next(n for n in names if n not in used))

    def _load_logged_points(self) -> None:
        """Read which points the store has: a crash can split a batch."""
        self._logged_points = {
            keys.Point(key, point.value, point.step)
            for key in self._client.get_run(self._run_id).data.metrics
            for point in self._client.get_metric_history(self._run_id, key)
        }

    def _send_batch(
        self,
        points: Iterable[keys.Point],
        tags: Mapping[str, str],
        params: Iterable[tuple[str, str]] = (),
    ) -> None:
        """Send the tags, the params, and the defined points that the store does not have."""
        from mlflow.entities import Metric, Param, RunTag

        timestamp = int(time.time() * 1000)
        metrics = [
            Metric(key, float(value), timestamp, int(step))
            for key, value, step in points
            if value is not None and (key, value, step) not in self._logged_points
        ]
        entries = [Param(*item) for item in params], [RunTag(*item) for item in tags.items()]
        self._client.log_batch(self._run_id, metrics, *entries, synchronous=True)

    def _send_files(self, run_id: str, directory: Path, names: Iterable[str]) -> None:
        """Upload files by name, because the directory may also hold the user's own."""
        for name in names:
            if (directory / name).is_dir():
                self._client.log_artifacts(run_id, str(directory / name), name)
            elif (directory / name).is_file():
                self._client.log_artifact(run_id, str(directory / name))

    def _send_inputs(
        self, run: "Run", settings: Mapping[str, Any], dataset: Dataset | None, folder: str
    ) -> None:
        from mlflow import entities

        tags = {f"version.{library}": version(library) for library in _LIBRARIES}
        tags |= {"version.python": platform.python_version(), "mlflow.source.name": "rfesvm"}
        if dataset:
            tags |= {"data.name": dataset.name, "data.digest": dataset.digest}
            source = keys.format_json({"uri": dataset.name})
            shape = keys.format_json(
                {"n_samples": len(dataset.y), "n_features": dataset.n_features}
            )
            entity = entities.Dataset(
                dataset.name, dataset.digest[:16], "local", source, None, shape
            )
            self._client.log_inputs(self._run_id, [entities.DatasetInput(entity)])
        # A param cannot change, and a resumed run may differ in ones such as n_jobs.
        params = keys.build_params(settings) | run.data.params
        self._send_batch([], tags | {"folder": folder}, params.items())
        self._client.log_text(self._run_id, format_yaml(settings), files.CONFIG_FILE)

    def _send_rounds_periodically(self) -> None:
        stop_event, is_stopped = self._stop_event, False
        while not is_stopped and not self.problem:
            is_stopped = stop_event.wait(BATCH_INTERVAL_SECONDS)
            self._record_failure(self._send_rounds)

    def _send_rounds(self) -> None:
        """Send the rounds that were added since the last successful call."""
        rows = self._rounds[:]
        if new_rows := rows[self._n_sent_rounds :]:
            points = [point for row in new_rows for point in row.list_points()]
            self._send_batch(points, rows[-1].build_tags())
            table = keys.format_json({"columns": keys.RoundRow._fields, "data": rows})
            self._client.log_text(self._run_id, table, keys.ROUNDS_FILE)
            self._n_sent_rounds = len(rows)

    def _send_missed_rounds(self) -> None:
        mlflow_store.call_with_timeout(SHORT_TIMEOUT_SECONDS, self._load_logged_points)
        self._send_rounds()
        self.problem = None

    def _send_results(self, saved_run: SavedRun, directory: Path) -> None:
        public_run = saved_run if self._logs_samples else saved_run.redact()
        tags = keys.build_result_tags(public_run)
        tags["samples_logged"] = keys.format_json(self._logs_samples)
        self._send_batch(keys.iter_result_points(public_run), tags)
        with TemporaryDirectory() as temporary_directory:
            if not self._logs_samples:
                report.write_redacted_run(saved_run, directory := Path(temporary_directory))
            names = [*files.RUN_FILES, files.FIGURES_DIRECTORY]
            self._send_files(self._run_id, directory, names)
            if (model_file := directory / files.MODEL_FILE).exists():
                self._send_model(saved_run, model_file)

    def _send_model(self, saved_run: SavedRun, model_file: Path) -> None:
        """Log `model_file` as `runs:/RUN_ID/model`, unless the run already has a model."""
        from mlflow.entities import LoggedModelOutput

        client, run_id = self._client, self._run_id
        run = client.get_run(run_id)
        if run.outputs and run.outputs.model_outputs:
            return
        model_id = client.create_logged_model(run.info.experiment_id, "model", run_id).model_id
        with TemporaryDirectory() as path:
            write_mlflow_model(saved_run, model_file, Path(path), run_id=run_id, model_id=model_id)
            client.log_model_artifacts(model_id, path)
        client.finalize_logged_model(model_id, "READY")
        client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])

    def _send_sweep(self, jobs: Sequence[NamedRun], comparisons: Sequence[RunComparison]) -> None:
        directory, children = self._directory, self._find_children("FINISHED")
        with TemporaryDirectory() as temporary_directory:
            if not self._logs_samples:
                directory, jobs = Path(temporary_directory), list(map(_redact_job, jobs))
                for job in jobs:  # Updating the server's report is faster than drawing it again.
                    if (job_id := job.run.record.mlflow_run_id) in children:
                        (path := directory / job.name).mkdir()
                        self._client.download_artifacts(job_id, files.REPORT_FILE, str(path))
                write_comparisons(comparisons := compare_runs(jobs), directory, is_sweep=True)
            names = [*files.SWEEP_FILES, files.FIGURES_DIRECTORY]
            self._send_files(self._run_id, directory, names)
            for job in jobs:
                if (job_id := job.run.record.mlflow_run_id) in children:
                    self._send_files(job_id, directory / job.name, [files.REPORT_FILE])
        self._send_batch(*keys.build_sweep_summary(comparisons))


def _redact_job_name(directory_name: str) -> str:
    """Shorten `job03-data.where.ward=A` to `job03`."""
    return directory_name.partition("-")[0]


def _redact_job(job: NamedRun) -> NamedRun:
    """Return the job's public record. Its predictions, still local, only enter statistics."""
    return NamedRun(
        _redact_job_name(job.name), SavedRun(job.run.redact().record, job.run.directory)
    )
