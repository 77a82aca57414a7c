import json
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import parse_qs, urlsplit

import pytest

from rfesvm.app.cli.main import main
from tests.app.tracking.stores import connect_tracker


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    """A store with a sweep over C, and another run with its own kernel."""
    directory = tmp_path_factory.mktemp("ui")
    tracker = connect_tracker(directory / "runs.db", "my runs")
    settings = {"kernel": {"name": "linear"}, "C": 1, "seed": 0, "output_dir": "single"}
    parent_id = tracker.start("rbf", settings | {"kernel": {"name": "rbf"}}, None, directory)
    tracker.end("FINISHED")
    for C in (1, 10):
        job_settings = settings | {"C": C, "output_dir": f"job{C}"}
        tracker.start(f"C={C}", job_settings, None, directory, parent_run_id=parent_id)
        tracker.end("FINISHED")
    return tracker.uri


def test_ui_serves_saved_view_until_sigterm(uri, tmp_path):
    code = "import sys; from rfesvm.app.cli.main import main; sys.exit(main(sys.argv[1:]))"
    arguments = ["ui", f"tracking.uri={uri}", "tracking.experiment=my runs", "port=0"]
    command = [sys.executable, "-c", code, *arguments]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Open "))
            url = urlsplit(line.split()[1])
            connection = HTTPConnection(url.hostname, url.port)
            connection.request("GET", "/api/2.0/mlflow/experiments/get?experiment_id=1")
            experiment = json.load(connection.getresponse())["experiment"]
            connection.close()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    socket.create_server((url.hostname, url.port)).close()  # raises if the port is still served
    assert not list(tmp_path.iterdir())

    route = urlsplit(url.fragment)
    assert (url.hostname, route.path) == ("127.0.0.1", "/experiments/1/runs")
    (view_name,) = parse_qs(route.query)["viewStateShareKey"]
    tags = {tag["key"]: tag["value"] for tag in experiment["tags"]}
    assert json.loads(tags[f"mlflow.sharedViewState.{view_name}"])["selectedColumns"] == [
        "tags.`estimate`",
        "metrics.`n_selected`",
        "params.`C`",
        "params.`kernel`",
    ]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("tracking.experiment=other", "no experiment named 'other'. It has: Default, my runs"),
        ("prot=1", "Its keys are tracking.uri, tracking.experiment, port"),
        ("port=abc", "invalid int"),
        ("port=70000", "from 0 to 65535; got 70000"),
    ],
)
def test_ui_invalid_argument_exits_with_message(uri, argument, message, capsys):
    assert main(["ui", f"tracking.uri={uri}", "port=0", argument]) == 2
    assert message in capsys.readouterr().err


def test_ui_port_in_use_exits_with_message(uri, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert main(["ui", f"tracking.uri={uri}", "--port", str(port)]) == 2
    assert f"Port {port} is in use" in capsys.readouterr().err
