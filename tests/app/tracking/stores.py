"""Helpers for tests that need an MLflow store."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from rfesvm.app.tracking import mlflow_store
from rfesvm.app.tracking.tracker import open_tracker
from rfesvm.app.tracking.worker import Worker
from rfesvm.settings.tracking import TrackingSettings

FORMAT_1_FIXTURE = Path(__file__).parents[2] / "fixtures" / "format-1-mlflow"


def connect_tracker(uri=None, experiment="rfesvm", **settings):
    """Return a connected tracker that calls MLflow in this process."""
    uri = uri and str(uri)
    tracker = open_tracker(TrackingSettings("mlflow", uri, experiment, **settings), worker=Worker())
    tracker.connect()
    return tracker


def restore_format_1_store(directory):
    """Copy the store that 0.1.0 wrote in /study to `directory`, and return its URI."""
    mlflow_store.configure_mlflow()
    from mlflow.store.db.utils import _upgrade_db, create_sqlalchemy_engine

    shutil.copytree(FORMAT_1_FIXTURE / "artifacts", directory / "mlartifacts")
    with closing(sqlite3.connect(directory / "mlflow.db")) as connection:
        connection.executescript((FORMAT_1_FIXTURE / "store.sql").read_text("utf-8"))
    uri = mlflow_store.resolve_uri(str(directory / "mlflow.db"))
    # What `mlflow db upgrade` does; nothing, until MLflow's schema changes.
    _upgrade_db(create_sqlalchemy_engine(uri))
    return uri


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
