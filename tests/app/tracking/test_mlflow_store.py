import socket
import subprocess
import sys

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
        "from rfesvm.app.tracking import mlflow_store as store; store._configure_mlflow();"
        "from mlflow.telemetry import get_telemetry_client; assert not get_telemetry_client();"
        "print(flush=True); input(); print(store.open_experiment(store.resolve_uri(None), 'a')[1])"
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


def test_find_experiment_missing_store_creates_nothing(tmp_path):
    with pytest.raises(InputError, match="no MLflow store"):
        mlflow_store.find_experiment(mlflow_store.resolve_uri(None), "rfesvm")
    assert not list(tmp_path.iterdir())
