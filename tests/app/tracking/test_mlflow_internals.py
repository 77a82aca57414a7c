"""What rfesvm assumes about MLflow's private tables, modules and UI. Run it on each upgrade."""

import re
import shlex
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import pytest

from rfesvm.app.tracking import mlflow_internals, mlflow_store
from rfesvm.errors import InputError
from tests.app.tracking.stores import connect_tracker


@pytest.fixture(autouse=True)
def _working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_private_mlflow_names_occur_in_one_module():
    pattern = r"(from|import) mlflow\.(store|utils|server|tracking|db)\b|sqlite3\.connect|ViewState"
    sources = Path(files("rfesvm")).rglob("*.py")
    names = [path.name for path in sources if re.search(pattern, path.read_text("utf-8"))]
    assert names == ["mlflow_internals.py"]


def test_ui_state_names_occur_in_mlflow_frontend():
    scripts = Path(files("mlflow"), "server", "js", "build", "static", "js").glob("*.js")
    missing = {
        *("mlflow.sharedViewState.", "viewStateShareKey", "workflowType", "machine_learning"),
        *("selectedColumns", "columnOrder", "columnWidths", "orderByKey", "runDateAndNestInfo"),
        *mlflow_internals.build_table_tag("x"),
        *mlflow_internals.EXPERIMENT_TAGS,
        *mlflow_internals.EXPERIMENT_TAGS.values(),
    }
    for script in scripts:
        text = script.read_text("utf-8")
        missing = {name for name in missing if name not in text}
    assert not missing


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


def log_notes(directory, experiment="rfesvm", run_id=None):
    """Log the directory's name as an artifact of a run in its store, and return the run's id."""
    tracker = connect_tracker(directory / "mlflow.db", experiment)
    run_id = tracker.start("run", {"data": {}}, None, directory, run_id=run_id)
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
    stopped_id = tracker.start("stopped", {"data": {}}, None, old)
    tracker.end("KILLED")
    (shutil.copytree if is_copied else shutil.move)(old, new)
    old_files = list_files(old)
    # MLflow caches each run's artifact location; a resumed command is a new process.
    import_module("mlflow.tracking._tracking_service.utils")._artifact_repos_cache.clear()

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
