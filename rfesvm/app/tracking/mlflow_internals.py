"""Everything that depends on MLflow's private modules, tables and UI state.

MLflow has no public interface for these. Check them before raising its upper bound.
"""

import json
import os
import re
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

if TYPE_CHECKING:
    from mlflow import MlflowClient

# The UI shows an experiment of unknown kind as a GenAI project.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
# Without workflowType, an experiment opens on the GenAI view.
RUNS_PAGE = "/#/experiments/{}/runs?workflowType=machine_learning"
VIEW_NAME = "rfesvm"

# The experiment locations that rfesvm and MLflow choose by default.
_DEFAULT_LOCATION = re.compile(r".*[/\\](mlartifacts|mlruns[/\\]\d+)")
# The table, the column of locations, and the condition for a row that may still get artifacts.
_ARTIFACT_COLUMNS = (
    ("runs", "artifact_uri", "status != 'FINISHED'"),
    ("logged_models", "artifact_location", "0"),
    ("model_versions", "storage_location", "0"),
)


def needs_schema_upgrade(table_names: Iterable[str]) -> bool:
    """Whether a store lacks tables, which MLflow would add silently and without a backup."""
    from mlflow.store.tracking.sqlalchemy_store import SqlRun

    tables = set(table_names)
    return "runs" in tables and not tables.issuperset(SqlRun.metadata.tables)


def is_schema_mismatch(error: Exception) -> bool:
    """Whether MLflow refused a store's schema version. It has no error code for that."""
    return "out-of-date database schema" in str(error)


def build_table_tag(file_name: str) -> dict[str, str]:
    """Return the tag that shows an artifact as a table. `log_table` sets it, but only appends."""
    return {"mlflow.loggedArtifacts": json.dumps([{"path": file_name, "type": "table"}])}


def save_view(
    client: "MlflowClient", experiment_id: str, columns: Mapping[tuple[str, str], int]
) -> str:
    """Save a view of the runs table, and return the URL parameter that opens it.

    `columns` maps "tags", "metrics" or "params", and a key, to a width in pixels.
    """
    selected = {f"{kind}.`{key}`": width for (kind, key), width in columns.items()}
    widths = {"attributes.`Run Name`": 200, **selected, "runDateAndNestInfo": 100}
    state = {
        "selectedColumns": list(selected),
        "columnOrder": list(widths),
        "columnWidths": widths,
        # Ties are newest first. Sorted by time alone, a sweep's jobs would be collapsed under it.
        "orderByKey": "params.`data.path`",
    }
    tag = f"mlflow.sharedViewState.{VIEW_NAME}"
    client.set_experiment_tag(experiment_id, tag, json.dumps(state))
    return f"&viewStateShareKey={VIEW_NAME}"


def relocate_artifacts(database: Path, experiment_name: str) -> None:
    """Point each experiment at the artifacts beside `database`, if they moved along with it.

    The experiment `experiment_name` also moves if its directory no longer exists, so that new runs
    do not recreate it. A finished run's location changes only if its files are at the new one.
    """
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        roots = connection.execute(
            "SELECT artifact_location, max(name = ?) FROM experiments GROUP BY artifact_location",
            (experiment_name,),
        )
        for old_root, is_requested in roots.fetchall():
            match = _DEFAULT_LOCATION.fullmatch(old_root or "")
            if match is None or parse_local_path(old_root) in (None, database.parent / match[1]):
                continue
            new_root = (database.parent / match[1]).as_uri()
            is_gone = is_requested and not _is_directory(old_root)
            _relocate_root(connection, old_root, new_root, is_gone)


def parse_local_path(location: str) -> Path | None:
    """Return the path of a file URI or a plain path, and None for a remote location."""
    if location.startswith("file:"):
        path = unquote(urlsplit(location).path)
        return Path(re.sub(r"^/(?=[A-Za-z]:)", "", path))
    return None if re.match(r"[\w+-]{2,}:", location) else Path(location)


def _relocate_root(
    connection: sqlite3.Connection, old_root: str, new_root: str, is_gone: bool
) -> None:
    moved, unfinished = [], []
    for table, column, unfinished_condition in _ARTIFACT_COLUMNS:
        rows = connection.execute(
            f"SELECT {column}, {unfinished_condition} FROM {table} WHERE instr({column}, ?) = 1",
            (f"{old_root}/",),
        )
        for old, is_unfinished in rows.fetchall():
            new = new_root + old.removeprefix(old_root)
            if _is_directory(new):
                moved.append((table, column, old, new))
            elif is_unfinished and not _is_directory(old):
                unfinished.append((table, column, old, new))
    if moved or is_gone:
        root = ("experiments", "artifact_location", old_root, new_root)
        for table, column, old, new in (root, *moved, *unfinished):
            connection.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (new, old))


def _is_directory(location: str) -> bool:
    path = parse_local_path(location)
    # Path.is_dir would raise for another user's home directory.
    return path is not None and os.path.isdir(path)  # noqa: PTH112
