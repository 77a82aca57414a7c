"""The entry point of tracking. Importing it does not import MLflow."""

from rfesvm.app.tracking.base import Status, Tracker
from rfesvm.app.tracking.mlflow_tracker import MlflowTracker
from rfesvm.app.tracking.worker import Worker
from rfesvm.settings.tracking import TrackingSettings

__all__ = ["Status", "Tracker", "Worker", "open_tracker"]


def open_tracker(settings: TrackingSettings, worker: Worker | None = None) -> Tracker:
    """Return a tracker at once. MLflow loads in the background, and nothing is created yet."""
    return MlflowTracker(settings, worker) if settings.is_enabled else Tracker()
