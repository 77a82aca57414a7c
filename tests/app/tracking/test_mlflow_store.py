import shlex
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from rfesvm.app.tracking import mlflow_store
from rfesvm.errors import InputError
from tests.app.tracking.stores import connect_tracker


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_resolve_uri_prefers_setting_then_variable_then_default(tmp_path, monkeypatch):
    assert mlflow_store.resolve_uri(None) == f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///sub/other.db?timeout=5")
    assert mlflow_store.resolve_uri(None) == f"sqlite:///{tmp_path}/sub/other.db?timeout=5"
    assert mlflow_store.resolve_uri("runs.db") == f"sqlite:///{tmp_path}/runs.db"
    assert mlflow_store.resolve_uri("https://example.org/x.db") == "https://example.org/x.db"


@pytest.mark.parametrize(
    ("uri", "experiment", "expected"),
    [
        (None, "rfesvm", "rfesvm ui"),
        ("/a/b.db", "a b", "rfesvm ui tracking.uri=sqlite:////a/b.db 'tracking.experiment=a b'"),
        ("https://user:w0rd@example.org/", "rfesvm", "https://example.org"),
    ],
)
def test_format_ui_command_omits_defaults_and_credentials(uri, experiment, expected):
    assert mlflow_store.format_ui_command(mlflow_store.resolve_uri(uri), experiment) == expected


def test_open_experiment_concurrent_processes_share_new_store(tmp_path, monkeypatch):
    directory = tmp_path / "100%20 数据?#"
    directory.mkdir()
    monkeypatch.chdir(directory)
    # Each process waits for a line after its imports, so that they open the store together.
    code = (
        "from rfesvm.app.tracking import mlflow_store as store; store.preload_store(is_new=False);"
        "from mlflow.telemetry import get_telemetry_client; assert not get_telemetry_client();"
        "print(flush=True); input(); print(store.open_experiment(store.resolve_uri(None), 'a'))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    assert [process.communicate()[0].strip() for process in processes] == [b"1", b"1"]
    assert list(tmp_path.iterdir()) == [directory]


@pytest.mark.parametrize(("listens", "reason"), [(False, "refused"), (True, "no response")])
def test_connect_unresponsive_server_raises(listens, reason, monkeypatch):
    monkeypatch.setattr(mlflow_store, "CONNECT_TIMEOUT_SECONDS", 0.3 if listens else 5)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        with pytest.raises(InputError, match=f"{reason}.*tracking=none") as raised:
            connect_tracker(f"http://user:w0rd@127.0.0.1:{server.getsockname()[1]}")
    assert "w0rd" not in str(raised.value)


def test_connect_non_database_file_raises_and_keeps_it(tmp_path):
    (tmp_path / "mlflow.db").write_text("my notes, and more of my notes")
    with pytest.raises(InputError, match="not a database"):
        connect_tracker()
    assert (tmp_path / "mlflow.db").read_text() == "my notes, and more of my notes"


def test_connect_deleted_experiment_raises():
    client, experiment_id = mlflow_store.find_experiment(connect_tracker().uri, "rfesvm")
    client.delete_experiment(experiment_id)
    with pytest.raises(InputError, match="was deleted"):
        connect_tracker()


def test_connect_older_schema_gives_working_upgrade_command(tmp_path):
    from alembic import command
    from click.testing import CliRunner
    from mlflow.db import commands
    from mlflow.store.db.utils import _get_alembic_config

    run_id = log_notes(tmp_path / "first")
    database = Path(shutil.copytree(tmp_path / "first", tmp_path / "my project"), "mlflow.db")
    command.downgrade(_get_alembic_config(f"sqlite:///{database}"), "-1")
    with closing(sqlite3.connect(database)) as connection:
        before = list(connection.iterdump())
        with pytest.raises(InputError, match="Back it up") as raised:
            connect_tracker(database)
        assert list(connection.iterdump()) == before

    arguments = shlex.split(str(raised.value).splitlines()[1])
    assert arguments[:4] == [sys.executable, "-m", "mlflow", "db"]
    assert CliRunner().invoke(commands, arguments[4:]).exit_code == 0
    assert read_notes(database.parent, run_id) == "first"


def test_connect_other_schema_with_all_tables_raises(tmp_path):
    connect_tracker("first.db")
    with closing(sqlite3.connect(shutil.copy("first.db", "other.db"))) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'other'")
    with pytest.raises(InputError, match=f"mlflow db upgrade sqlite:///{tmp_path}/other.db\n"):
        connect_tracker("other.db")


def test_find_experiment_missing_store_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="no MLflow store"):
        mlflow_store.find_experiment(mlflow_store.resolve_uri(None), "rfesvm")
    assert not list(tmp_path.iterdir())


def log_notes(directory, experiment="rfesvm", run_id=None):
    """Log the directory's name as an artifact of a run in its store, and return the run's id."""
    tracker = connect_tracker(directory / "mlflow.db", experiment)
    run_id = tracker.start("run", {}, None, directory, run_id=run_id)
    mlflow_store.create_client(tracker.uri).log_text(run_id, directory.name, "notes.txt")
    tracker.end("FINISHED")
    return run_id


def read_notes(directory, run_id, experiment="rfesvm"):
    uri = mlflow_store.resolve_uri(str(directory / "mlflow.db"))
    client, _ = mlflow_store.find_experiment(uri, experiment)
    return Path(
        client.download_artifacts(run_id, "notes.txt", tempfile.mkdtemp(dir="."))
    ).read_text()


def list_files(directory):
    return sorted(directory.rglob("*"))


@pytest.mark.parametrize("is_copied", [False, True])
def test_relocated_store_keeps_old_runs_and_writes_beside_itself(tmp_path, is_copied):
    old, new = tmp_path / "old 数据", tmp_path / "new 100%"
    old_ids = {name: log_notes(old, name) for name in ("rfesvm", "other")}
    tracker = connect_tracker(old / "mlflow.db")
    stopped_id = tracker.start("stopped", {}, None, old)
    tracker.end("KILLED")
    (shutil.copytree if is_copied else shutil.move)(old, new)
    old_files = list_files(old)

    new_ids = [log_notes(new), log_notes(new, run_id=stopped_id)]
    assert list_files(old) == old_files
    assert old.exists() == is_copied
    shutil.rmtree(old, ignore_errors=True)
    assert [read_notes(new, run_id) for run_id in new_ids] == [new.name] * 2
    assert [read_notes(new, run_id, name) for name, run_id in old_ids.items()] == [old.name] * 2


def test_database_moved_alone_keeps_its_artifacts(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    run_id = log_notes(old)
    new.mkdir()
    shutil.move(old / "mlflow.db", new)
    assert read_notes(new, run_id) == "old"
