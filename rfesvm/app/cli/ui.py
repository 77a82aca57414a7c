"""`rfesvm ui`: MLflow's UI on the store, on localhost."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from http.client import HTTPConnection
from typing import IO, TYPE_CHECKING

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.terminal import stdout_console
from rfesvm.app.tracking import mlflow_internals, mlflow_store
from rfesvm.errors import InputError
from rfesvm.settings.execution import TrackingSettings
from rfesvm.settings.keys import hide_credentials, is_result_neutral

if TYPE_CHECKING:
    from mlflow.entities import Run

HOST = "127.0.0.1"
DEFAULT_PORTS = range(5000, 5100)
_MAX_PARAM_COLUMNS = 8
_MAX_RUNS_READ = 200


def add_arguments(parser: CommandParser) -> None:
    parser.description = "Open MLflow's UI on the runs, for this computer only."
    parser.add_section("tracking", names=["uri", "experiment"])
    parser.add_key(
        "port",
        metavar="PORT",
        type=int,
        help=f"default: the first free one from {DEFAULT_PORTS[0]}",
    )


def run_command(arguments: Namespace) -> None:
    settings = TrackingSettings(**arguments.tracking_settings)
    uri = mlflow_store.resolve_uri(settings.uri)
    if not mlflow_store.is_database(uri):
        url = mlflow_store.format_server_url(uri) + _save_runs_view(uri, settings.experiment)
        stdout_console.print(f"This server has its own UI: {url}")
        return

    port = _find_free_port(arguments.port)
    url = f"http://{HOST}:{port}{_save_runs_view(uri, settings.experiment)}"
    stdout_console.print(f"Starting MLflow's UI on {hide_credentials(uri)} ...")
    # SIGTERM must stop the server as SIGINT does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryFile("w+", errors="replace") as log_file:
        server = _start_server(uri, port, log_file)
        try:
            while server.poll() is None and not is_server_ready(port):
                time.sleep(0.1)
            if server.poll() is None:
                stdout_console.print(f"Open {url}\nPress Ctrl-C to stop.")
            if server.wait():
                log_file.seek(0)
                last_lines = hide_credentials("".join(log_file.readlines()[-5:]))
                raise InputError(f"MLflow's UI stopped:\n{last_lines}")
        except KeyboardInterrupt:
            pass
        finally:
            server.terminate()
            server.wait()


def is_server_ready(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=1)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _save_runs_view(uri: str, experiment: str) -> str:
    """Save a view with the columns that a review needs, and return the URL path that opens it."""
    client, experiment_id = mlflow_store.find_experiment(uri, experiment)
    with mlflow_store.report_store_errors(uri):
        runs = client.search_runs([experiment_id], max_results=_MAX_RUNS_READ)
    columns = {("tags", "estimate"): 170, ("tags", "caveat"): 110, ("metrics", "n_selected"): 110}
    if not any("caveat" in run.data.tags for run in runs):
        del columns["tags", "caveat"]
    for key in _find_varying_params(runs)[:_MAX_PARAM_COLUMNS]:
        columns["params", key] = max(80, 24 + 8 * len(key))  # wide enough for the header
    path = mlflow_internals.RUNS_PAGE.format(experiment_id)
    with suppress(Exception):  # a read-only store opens on MLflow's default view
        path += mlflow_internals.save_view(client, experiment_id, columns)
    return path


def _find_varying_params(runs: Sequence["Run"]) -> list[str]:
    """Return the result settings that differ between runs, those of sweeps first."""
    values, swept_values = defaultdict(set), defaultdict(set)
    for run in runs:
        for key, value in run.data.params.items():
            values[key].add(value)
            if parent_id := run.data.tags.get(mlflow_store.PARENT_TAG):
                swept_values[parent_id, key].add(value)
    swept = {key for (_, key), distinct in swept_values.items() if len(distinct) > 1}
    varying = [key for key in values if len(values[key]) > 1]
    shown = [key for key in varying if key == "data.path" or not is_result_neutral(key)]
    return sorted(shown, key=lambda key: (key not in swept, key))


def _find_free_port(requested: int | None) -> int:
    if requested is not None and not 0 <= requested <= 65535:
        raise InputError(f"port must be an integer from 0 to 65535; got {requested}.")
    for port in DEFAULT_PORTS if requested is None else [requested]:
        try:
            with socket.create_server((HOST, port)) as listener:
                return listener.getsockname()[1]
        except OSError:
            continue
    raise InputError(f"Port {port} is in use or not allowed. Choose another with port=NUMBER.")


def _start_server(uri: str, port: int, log_file: IO[str]) -> subprocess.Popen[bytes]:
    """One worker and no job runner start sooner and need a fraction of the memory."""
    arguments = ["server", "--host", HOST, "--port", str(port), "--workers", "1"]
    # In the environment, a password stays out of the process list.
    variables = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return subprocess.Popen(
        [sys.executable, "-m", "mlflow", *arguments],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=log_file,
        stderr=log_file,
    )
