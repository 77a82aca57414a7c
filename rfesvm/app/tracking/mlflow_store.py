"""Locating and opening the MLflow store."""

import os
import re
import shlex
import sqlite3
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote, unquote

from filelock import FileLock

from rfesvm.app.tracking import mlflow_internals
from rfesvm.errors import InputError
from rfesvm.results import write_atomically
from rfesvm.settings.execution import TrackingSettings
from rfesvm.settings.keys import hide_credentials

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

Result = TypeVar("Result")

DEFAULT_EXPERIMENT = TrackingSettings.experiment
CONNECT_TIMEOUT_SECONDS = 5.0
PARENT_TAG = "mlflow.parentRunId"
_SQLITE_PREFIX = "sqlite:///"
_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")

# The user's own values take precedence.
_ENVIRONMENT_DEFAULTS = {
    # By default MLflow retries an unreachable server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    # MLflow logs a traceback for errors that it also raises, and that become one message here.
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # That line would show a password in the URI.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def resolve_uri(uri: str | None) -> str:
    """Return the store's URI, with an absolute SQLite path so that all processes use one file."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlflow.db"
    if "://" not in uri and uri.endswith((".db", ".sqlite")):
        path, query = Path(uri), ""
    elif database := get_sqlite_path(uri):
        path, query = database, "".join(uri.partition("?")[1:])
    else:
        return uri
    return _format_sqlite_uri(path.expanduser().resolve()) + query


def get_sqlite_path(uri: str) -> Path | None:
    """Return the file of a SQLite URI, or None for any other store."""
    if not uri.startswith(_SQLITE_PREFIX):
        return None
    return Path(unquote(uri.removeprefix(_SQLITE_PREFIX).partition("?")[0]))


def is_database(uri: str) -> bool:
    """Whether MLflow accesses this store directly rather than through a tracking server."""
    return uri.partition("://")[0].partition("+")[0] in _DATABASE_SCHEMES


def format_server_url(uri: str) -> str:
    """Return a server's URL without credentials; the browser asks for them."""
    return hide_credentials(uri).replace("***@", "").rstrip("/")


def format_ui_command(uri: str, experiment: str) -> str:
    """Return the command that opens this experiment from the working directory, or a URL."""
    if uri.startswith(("http://", "https://")):
        return format_server_url(uri)
    arguments = ["rfesvm", "ui"]
    if uri != resolve_uri(None):
        arguments.append(f"tracking.uri={hide_credentials(uri)}")
    if experiment != DEFAULT_EXPERIMENT:
        arguments.append(f"tracking.experiment={experiment}")
    return shlex.join(arguments)


def create_client(uri: str) -> "MlflowClient":
    """Return a client, without telemetry and with short retries."""
    _configure_mlflow()
    from mlflow import MlflowClient

    return MlflowClient(uri)


def open_experiment(uri: str, name: str) -> tuple["MlflowClient", str]:
    """Return a client and the experiment's id. The store and the experiment are created if new."""
    with report_store_errors(uri):
        database = get_sqlite_path(uri)
        if database is None:
            client = _connect_client(uri)
            return client, _get_or_create_experiment(client, name)
        database.parent.mkdir(parents=True, exist_ok=True)
        # Processes that create the tables or an experiment concurrently crash.
        with FileLock(f"{database}.lock"):
            if not database.exists() or database.stat().st_size == 0:
                write_atomically(database, _build_empty_database())
            client = _connect_client(uri)
            mlflow_internals.relocate_artifacts(database, name)
            return client, _get_or_create_experiment(client, name)


def find_experiment(uri: str, name: str) -> tuple["MlflowClient", str]:
    """Return a client and the id of an existing experiment. Nothing is created."""
    database = get_sqlite_path(uri)
    if database and not database.is_file():
        raise InputError(
            f"There is no MLflow store at {database}. Run this in the directory where you ran "
            "rfesvm, or set tracking.uri."
        )
    with report_store_errors(uri):
        client = _connect_client(uri)
        if database:
            with suppress(sqlite3.OperationalError):  # a read-only store can still be listed
                mlflow_internals.relocate_artifacts(database, name)
        experiment = client.get_experiment_by_name(name)
        if experiment is None or experiment.lifecycle_stage != "active":
            names = ", ".join(sorted(other.name for other in client.search_experiments()))
            raise InputError(
                f"The MLflow store has no experiment named {name!r}. It has: {names}. "
                "Choose one with tracking.experiment=NAME."
            )
    return client, experiment.experiment_id


def search_runs(client: "MlflowClient", experiment_id: str, query: str = "") -> Iterator["Run"]:
    """Yield every matching run, oldest first, across MLflow's pages."""
    token = None
    while True:
        page = client.search_runs(
            [experiment_id], query, order_by=["start_time ASC"], page_token=token
        )
        yield from page
        if not (token := page.token):
            return


def call_with_timeout(timeout: float | None, function: Callable[[], Result]) -> Result:
    """Call `function` in a daemon thread, and raise TimeoutError after `timeout` seconds."""
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    thread = threading.Thread(target=resolve_future, daemon=True)
    thread.start()
    thread.join(timeout)
    if not future.done():
        raise TimeoutError(f"no response in {timeout:g} seconds")
    return future.result()


def describe_failure(error: BaseException) -> str:
    """Return the first line of the innermost error; network errors are wrapped many times."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    return hide_credentials(first_line)[:300].rstrip(".")


@contextmanager
def report_store_errors(uri: str) -> Iterator[None]:
    """Convert the errors of MLflow, SQLAlchemy and the network into one `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot use the MLflow store at {hide_credentials(uri)}: {describe_failure(error)}. "
            "Check tracking.uri and MLFLOW_TRACKING_URI, or run with tracking=none."
        ) from None


def _format_sqlite_uri(path: Path) -> str:
    return _SQLITE_PREFIX + re.sub(r"[%?]", lambda match: quote(match[0]), path.as_posix())


def _configure_mlflow() -> None:
    """Set the variables that MLflow reads, some of them when it is imported."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def _build_empty_database() -> bytes:
    """Create the tables in a temporary file, because a partly created store never opens again."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        temporary_path = Path(directory, "mlflow.db")
        create_client(_format_sqlite_uri(temporary_path))
        return temporary_path.read_bytes()


def _connect_client(uri: str) -> "MlflowClient":
    if not is_database(uri):
        client = create_client(uri)
        call_with_timeout(
            CONNECT_TIMEOUT_SECONDS, lambda: client.get_experiment_by_name(DEFAULT_EXPERIMENT)
        )
        return client

    _configure_mlflow()
    import sqlalchemy

    # MLflow would retry an unreachable database for well over a minute.
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    call_with_timeout(CONNECT_TIMEOUT_SECONDS, lambda: engine.connect().close())
    if not mlflow_internals.needs_schema_upgrade(sqlalchemy.inspect(engine).get_table_names()):
        try:
            return create_client(uri)
        except Exception as error:
            if not mlflow_internals.is_schema_mismatch(error):
                raise
    command = shlex.join([sys.executable, "-m", "mlflow", "db", "upgrade", hide_credentials(uri)])
    raise InputError(
        "The MLflow store has the schema of another MLflow version. Back it up, then upgrade it, "
        f"which keeps its runs:\n  {command}\n"
        "If a newer MLflow wrote it, upgrade MLflow instead. To leave it as it is, set another "
        "tracking.uri, or tracking=none."
    )


def _get_or_create_experiment(client: "MlflowClient", name: str) -> str:
    from mlflow.exceptions import MlflowException

    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        try:
            artifact_root = _get_artifact_root(client.tracking_uri)
            return client.create_experiment(name, artifact_root, mlflow_internals.EXPERIMENT_TAGS)
        except MlflowException:
            # A server has no lock, so another job may have created it meanwhile.
            experiment = client.get_experiment_by_name(name)
            if experiment is None:
                raise
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The MLflow experiment {name!r} was deleted, and MLflow keeps its name reserved. "
            "Choose another with tracking.experiment=NAME."
        )
    return experiment.experiment_id


def _get_artifact_root(uri: str) -> str | None:
    """Return a new experiment's artifact location. A tracking server chooses its own."""
    if not is_database(uri):
        return None
    database = get_sqlite_path(uri)
    return ((database.parent if database else Path.cwd()) / "mlartifacts").as_uri()
