"""The tracker that logs to MLflow. `open_tracker` creates it."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfesvm.app.tracking import keys, mlflow_store
from rfesvm.app.tracking.base import Status, Tracker
from rfesvm.app.tracking.model_logger import log_model
from rfesvm.app.tracking.round_logger import RoundLogger
from rfesvm.app.tracking.run_writer import (
    DIRECTORY_TAG,
    PARENT_TAG,
    DatasetReference,
    RunWriter,
    open_run,
)
from rfesvm.app.tracking.worker import Worker, start_worker
from rfesvm.results import file_names
from rfesvm.settings.credentials import hide_credentials
from rfesvm.settings.tracking import TrackingSettings

if TYPE_CHECKING:
    from rfesvm.data import Dataset
    from rfesvm.results import SavedRun
    from rfesvm.selection.history import Round

# Rounds that end within this time of each other share one write.
BATCH_INTERVAL_SECONDS = 0.5
# The timeout after the store has failed once, or after an interrupt.
SHORT_TIMEOUT_SECONDS = 2.0


class MlflowTracker(Tracker):
    """Sends rounds from its own thread, so that a slow store never slows the search."""

    uri: str
    worker: Worker

    def __init__(self, settings: TrackingSettings, worker: Worker | None = None) -> None:
        self.uri = mlflow_store.resolve_uri(settings.uri)
        self._settings = settings
        self._get_worker = (lambda: worker) if worker else start_worker(self.uri)
        self._experiment_id: str | None = None
        self._is_running = False

    def connect(self) -> None:
        if self._experiment_id is None:
            self.worker = self._get_worker()
            with mlflow_store.report_store_errors(self.uri):
                self._experiment_id = self.worker.call(
                    mlflow_store.open_experiment, self.uri, str(self._settings.experiment)
                )

    def start(
        self,
        name: str,
        settings: Mapping[str, Any],
        dataset: "Dataset | None",
        output_directory: Path,
        run_id: str | None = None,
        parent_run_id: str | None = None,
        on_created: Callable[[str], None] | None = None,
    ) -> str:
        self.connect()
        assert self._experiment_id is not None
        self._output_directory = Path(output_directory).resolve()
        tags = {DIRECTORY_TAG: str(self._output_directory), "mlflow.source.name": "rfesvm"}
        if parent_run_id:
            tags[PARENT_TAG] = parent_run_id
        if dataset:
            tags |= {"data.name": dataset.name, "data.digest": dataset.digest}

        with mlflow_store.report_store_errors(self.uri):
            writer = self.worker.call(open_run, self.uri, self._experiment_id, run_id, name, tags)
        self._writer: RunWriter = writer
        self._rounds = RoundLogger(self.worker, writer)
        self._stop_event = threading.Event()
        self._sender = threading.Thread(target=self._send_rounds, daemon=True)
        self.problem, self._has_results, self._is_running = None, False, True
        self._sender.start()
        is_resumed = writer.run_id == run_id
        if on_created and not is_resumed:
            on_created(writer.run_id)
        with mlflow_store.report_store_errors(self.uri):
            reference = _build_dataset_reference(dataset) if dataset else None
            self.worker.call(writer.log_inputs, keys.build_params(settings), tags, reference)
            if is_resumed:
                self._rounds.load_logged_steps()
        return writer.run_id

    def log_round(self, round: "Round", feature_labels: Sequence[str]) -> None:
        self._rounds.add_round(round, feature_labels)

    def log_results(self, saved_run: "SavedRun", output_directory: Path) -> None:
        self._has_results = True
        self._stop_event.set()
        self._sender.join()
        directory = Path(output_directory).resolve()
        if self.problem:
            self._record_failure(self._send_missed_rounds)
        if not self.problem:
            self._record_failure(lambda: self._send_results(saved_run, directory))

    def log_corrected_estimate(self, value: float, interval: Sequence[float]) -> None:
        metrics = {
            "estimate_balanced_accuracy": float(value),
            "estimate_interval_low": float(interval[0]),
            "estimate_interval_high": float(interval[1]),
        }
        tags = {"estimate": keys.format_estimate(value, interval)}
        self._record_failure(lambda: self.worker.call(self._writer.log_summary, metrics, tags))

    def end(self, status: Status) -> None:
        if not self._is_running:
            return
        self._is_running = False
        self._stop_event.set()

        def get_timeout() -> float | None:
            return SHORT_TIMEOUT_SECONDS if status == "KILLED" or self.problem else None

        def close_run() -> None:
            self.worker.call(self._writer.set_status, status)
            if not self._has_results:
                self.worker.call(self._writer.close_children, status, self._output_directory)

        self._sender.join(get_timeout())
        self._record_failure(lambda: mlflow_store.call_with_timeout(get_timeout(), close_run))

    def _record_failure(self, function: Callable[[], None]) -> None:
        """Call `function`, and describe its first failure in `problem`."""
        try:
            function()
        except Exception as error:  # no failure of the store may cost the run its results
            self.problem = self.problem or (
                f"Logging to MLflow at {hide_credentials(self.uri)} failed "
                f"({mlflow_store.describe_failure(error)}), so the run there is incomplete."
            )

    def _send_rounds(self) -> None:
        rounds, stop_event = self._rounds, self._stop_event
        is_stopped = False
        while not is_stopped and not self.problem:
            is_stopped = stop_event.wait(BATCH_INTERVAL_SECONDS)
            self._record_failure(rounds.send_rounds)

    def _send_missed_rounds(self) -> None:
        mlflow_store.call_with_timeout(SHORT_TIMEOUT_SECONDS, self._rounds.load_logged_steps)
        self._rounds.send_rounds()
        self.problem = None

    def _send_results(self, saved_run: "SavedRun", directory: Path) -> None:
        worker, writer, model = self.worker, self._writer, saved_run.model
        logs_samples = writer.is_local or self._settings.log_samples
        tags = keys.build_summary_tags(saved_run.record)
        tags["samples_logged"] = keys.format_json(logs_samples)
        worker.call(writer.log_summary, keys.build_summary_metrics(saved_run.record), tags)

        # Files are listed by name, because the directory may also hold the user's own.
        names = {*file_names.RUN_FILES, file_names.FIGURES_DIRECTORY}
        if not logs_samples:
            names -= {*file_names.PER_SAMPLE_FILES, file_names.RESULT_FILE}
            if model.has_training_rows:
                names.remove(file_names.MODEL_FILE)
            result = _read_without_sample_hashes(directory / file_names.RESULT_FILE)
            worker.call(writer.log_text, result, file_names.RESULT_FILE)
        worker.call(writer.log_files, directory, sorted(names))
        if file_names.MODEL_FILE in names:
            site_columns = [model.site_column] if model.site_column else []
            columns = list(dict.fromkeys(model.columns + site_columns))
            model_file, label = directory / file_names.MODEL_FILE, model.classes.tolist()[0]
            worker.call(log_model, self.uri, writer.run_id, model_file, columns, type(label))


def _build_dataset_reference(dataset: "Dataset") -> DatasetReference:
    source = keys.format_json({"uri": dataset.name})
    profile = keys.format_json({"n_samples": len(dataset.y), "n_features": dataset.n_features})
    return DatasetReference(dataset.name, dataset.digest[:16], source, profile)


def _read_without_sample_hashes(path: Path) -> str:
    """Return a result.json without the hashes by which `predict` recognizes training samples."""
    result = json.loads(path.read_bytes())
    result["data"]["schema"].pop("training_samples", None)
    return json.dumps(result, indent=2, ensure_ascii=False)
