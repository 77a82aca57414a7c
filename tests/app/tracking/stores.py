"""Helpers for tests that need an MLflow store."""

import time

from rfesvm.app.tracking.tracker import open_tracker
from rfesvm.settings.execution import TrackingSettings


def connect_tracker(uri=None, experiment="rfesvm", **settings):
    tracker = open_tracker(TrackingSettings("mlflow", uri and str(uri), experiment, **settings))
    tracker.connect()
    return tracker


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
