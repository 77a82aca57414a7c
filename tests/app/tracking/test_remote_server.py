"""A tracking server on loopback, behind a relay that records every byte that it receives."""

import ast
import base64
import inspect
import os
import re
import select
import socket
import socketserver
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import rfesvm
from rfesvm.app.cli.main import main
from rfesvm.app.cli.ui import is_server_ready
from rfesvm.app.tracking.mlflow_store import create_client, find_experiment
from rfesvm.notes import Note
from tests.app.tracking.stores import connect_tracker, wait_until

MARKER = "zq7marker"
QUICK = ["n_jobs=1", "C=1", "size=2", "evaluation.folds=3", "evaluation.baselines=[]"]


@contextmanager
def open_relay(port, received):
    """Yield a loopback port that forwards to `port`, and append each connection's bytes."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            received.append(content := bytearray())
            with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
                peers = {self.request: upstream, upstream: self.request}
                while True:
                    source = select.select(list(peers), [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    content += data if source is self.request else b""
                    peers[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory, received = tmp_path_factory.mktemp("server"), []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    variables = {
        "MLFLOW_BACKEND_STORE_URI": connect_tracker(directory / "mlflow.db").uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    options = {"cwd": directory, "env": os.environ | variables, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--workers=1"], **options) as process:
        try:
            wait_until(lambda: is_server_ready(port), timeout=180)
            with open_relay(port, received) as relay_port:
                uri = f"http://user:w0rd@127.0.0.1:{relay_port}"
                yield SimpleNamespace(uri=uri, port=port, directory=directory, received=received)
        finally:
            process.terminate()


@pytest.fixture
def run_remote(server, tmp_path, monkeypatch, request):
    """Return a function that runs the command against the server, in a new experiment."""
    monkeypatch.chdir(tmp_path)
    server.received.clear()
    tracking = [f"tracking.uri={server.uri}", f"tracking.experiment={request.node.name}"]
    return lambda *arguments: main([*tracking, *arguments])


@pytest.fixture
def list_runs(server, request):
    def search_runs():
        client, experiment_id = find_experiment(server.uri, request.node.name)
        return client.search_runs([experiment_id], order_by=["start_time ASC"])

    return search_runs


@pytest.fixture
def _without_figures(monkeypatch):
    monkeypatch.setattr("rfesvm.report.plotting.Plot.files", {"svg": b""})


def read_received(server, runs):
    """Return the requests, and the decoded content of the archives and figures in them."""
    parts = [bytes(content) for content in server.received]
    parts += map(base64.b64decode, re.findall(rb'base64,([\w+/=]+)"', b"".join(parts)))
    for path in server.directory.glob(f"mlartifacts/{runs[0].info.experiment_id}/**/*.skops"):
        with zipfile.ZipFile(path) as archive:
            # NumPy stores text as UTF-32.
            parts += [archive.read(name).replace(b"\0", b"") for name in archive.namelist()]
    return b"".join(parts).decode("latin-1").lower()


def list_artifacts(server, run):
    return {item.path for item in create_client(server.uri).list_artifacts(run.info.run_id)}


def make_table(n_samples=36):
    """Return a table with the marker in its ids, its subjects, its sites and a free text."""
    rng, rows = np.random.default_rng(0), np.arange(n_samples)
    is_ill = rows // 2 % 2
    table = pd.DataFrame(rng.normal(size=(n_samples, 6)) + 0.8 * is_ill[:, None]).add_prefix("f")
    return table.round(4).assign(
        id=[f"{MARKER}-{row:02}" for row in rng.permutation(n_samples)],
        label=np.where(is_ill, "ill", "well"),
        patient=[f"{MARKER}{row // 2}" for row in rows],
        site=[f"{MARKER} {'NSW'[row // 4 % 3]}" for row in rows],
        remark=[f"{MARKER} ward {row % 3}" for row in rows],
    )


def write_dirty_table():
    table = make_table().astype({"f2": object}).assign(constant=1.0)
    table["f3"] += 20
    table.loc[[3, 9, 17], "f3"] = -999
    table["f2"] = (table["f2"] + 5).where(table.index % 12 > 0, "<0.1")
    table["outcome copy"] = (table["label"] == "ill") * 10 + table["f4"].abs()
    table["dose"], table["flag"] = np.arange(36) // 2 % 3, np.arange(36) % 2
    table.loc[5, "f5"] = -999
    table.loc[30, [f"f{index}" for index in range(6)]] = table.iloc[2, :6]
    lines = table.to_csv(index=False).splitlines()
    lines[4] = f"#{lines[4]}"
    text = "\n".join([f"Étude de {MARKER}", *lines, f"Saisi par {MARKER}" + "," * 14, ""])
    Path("data.csv").write_text(text, "cp1252")
    return ["data.csv", "data.confounds=dose", "data.exclude=[remark,site]"]


def write_label_file():
    table = make_table()
    table.iloc[2:, :7].to_csv("data.csv", index=False)
    table.iloc[:-2, 6:].to_csv("labels.csv", index=False)
    return ["data.csv", "data.labels_from=labels.csv", "data.missing=777", "data.exclude=remark"]


def write_transposed_export():
    table = make_table()
    export = table.set_index("id").iloc[:, :6].T.add_prefix("LFQ intensity ")
    export.loc["Total"] = export.sum()
    export.insert(0, "Reverse", ["", "+", *[""] * 5])
    export.insert(0, f"{MARKER} pool", "x")
    export.to_csv("data.csv", index_label="protein")
    table.loc[2:, ["id", "label"]].to_csv("labels.csv", index=False)
    return ["data.csv", "data.labels_from=labels.csv"]


def write_joined_tables():
    table = make_table()
    table.iloc[1:].drop(columns=["f0", "f1", "f2"]).to_csv("data.csv", index=False)
    with pd.ExcelWriter("assay.xlsx") as writer:
        table.loc[:33, ["id", "f0", "f1", "f2"]].to_excel(writer, sheet_name="assay", index=False)
        pd.DataFrame({"operator": [MARKER]}).to_excel(writer, sheet_name="about", index=False)
    return ["data.csv", "data.join=assay.xlsx", "data.exclude=[remark,site]"]


def write_hidden_subjects():
    table = make_table(80)
    table["id"] = [f"{MARKER}{row // 2:02}_{row % 2}" for row in range(80)]
    table.iloc[:, :8].to_csv("data.csv", index=False)
    return ["data.csv"]


def write_interpolated_rows():
    table = make_table(48).iloc[:, :8]
    for row in range(32, 48):
        table.iloc[row, :6] = 0.3 * table.iloc[row - 32, :6] + 0.7 * table.iloc[row - 28, :6]
    table.to_csv("data.csv", index=False)
    return ["data.csv"]


def write_filtered_table():
    make_table(60).to_csv("data.csv", index=False)
    where = f"data.where.remark=[{MARKER} ward 0,{MARKER} ward 1]"
    return ["data.csv", where, "data.classes=[ill,well]", f"data.extract.groups={MARKER}-(.)"]


def write_continuous_outcome():
    make_table().drop(columns="label").to_csv("data.csv", index=False)
    return ["data.csv", "data.label=f0", "data.label_range=[-1.5,9]", "data.exclude=[remark,site]"]


def write_matlab_file():
    X = make_table().iloc[[*range(35), 3], :6].to_numpy()  # with a duplicate
    savemat("data.mat", {"X": X, "y": np.arange(36) // 2 % 2})
    return ["data.mat"]


def write_degenerate_search():
    table = make_table()
    table.loc[12:, "label"] = "well"
    table.to_csv("data.csv", index=False)
    settings = ["C=1e-4", "class_weight=null", "evaluation.folds=10", "data.exclude=[remark,site]"]
    return ["data.csv", *settings]


def write_sites():
    table = make_table()
    table.loc[1::2, "patient"] = None  # Only a patient's first row has the id.
    table.to_csv("data.csv", index=False)
    settings = ["harmonization=combat", "evaluation.folds=site", "evaluation.repeats=2"]
    return ["data.csv", "data.sites=site", "data.exclude=remark", *settings]


WRITERS = [function for name, function in globals().items() if name.startswith("write_")]
# Their notes are those of `rfesvm predict`, which logs nothing.
UNTRACKED_MODULES = ("cohort", "model_columns", "overlap", "predict", "rescaling")


def list_notes_with_values():
    """Return the file and the line of each `Note(...)` that has a field."""
    return {
        (str(path), node.lineno)
        for path in Path(rfesvm.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Note"
        if {keyword.arg for keyword in node.keywords} - {"kind"}
        if not path.name.startswith(UNTRACKED_MODULES)
    }


@pytest.mark.usefixtures("_without_figures")
def test_every_note_reaches_server_without_ids(server, run_remote, list_runs, monkeypatch):
    notes, create_note = {}, Note.__new__

    def record_note(*arguments, **values):
        caller = inspect.currentframe().f_back
        note = create_note(*arguments, **values)
        notes.setdefault((caller.f_code.co_filename, caller.f_lineno), []).append(note)
        return note

    monkeypatch.setattr(Note, "__new__", record_note)
    for write_files in WRITERS:
        status = run_remote(*QUICK, *write_files(), f"output_dir={write_files.__name__}")
        assert status == 0, write_files.__name__
    runs = list_runs()
    assert [run.info.status for run in runs] == ["FINISHED"] * len(WRITERS)
    assert f"No label for '{MARKER}" in Path("write_label_file/result.json").read_text("utf-8")
    received = read_received(server, runs)
    assert "no label for [withheld]" in received
    assert MARKER not in received
    assert "w0rd" not in received
    assert not list_notes_with_values() - notes.keys(), "Add a writer that provokes these notes."


def test_sweep_with_figures_and_failed_jobs_sends_no_ids(server, run_remote, list_runs):
    make_table(72).to_csv("data.csv", index=False)
    wards = f"data.where.remark=[{MARKER} ward 0,{MARKER} ward 1],{MARKER} unknown"
    arguments = ["data.csv", "-m", *QUICK, "data.sites=site", "output_dir=sweep"]
    assert run_remote(*arguments, "kernel=linear,rbf", wards) == 2
    parent, *jobs = runs = list_runs()
    assert sorted(job.info.status for job in jobs) == ["FAILED", "FAILED", "FINISHED", "FINISHED"]
    assert MARKER in Path("sweep/report.html").read_text("utf-8")
    assert MARKER not in read_received(server, runs)

    corrected = pd.read_csv("sweep/comparison.csv")["corrected"][0]
    assert parent.data.metrics["estimate_balanced_accuracy"] == pytest.approx(corrected)
    assert {"report.html", "comparison.csv", "config.yaml"} <= list_artifacts(server, parent)
    for job in (job for job in jobs if job.info.status == "FINISHED"):
        is_linear, artifacts = job.data.params["kernel"] == "linear", list_artifacts(server, job)
        assert {"figures", "result.json"} <= artifacts
        assert not {"predictions.csv", "optimistic_predictions.csv", "samples.csv"} & artifacts
        assert ("model.skops" in artifacts) == bool(job.outputs.model_outputs) == is_linear
        report = create_client(server.uri).download_artifacts(job.info.run_id, "report.html", ".")
        assert f"{corrected:.3f}" in Path(report).read_text("utf-8")
    assert "training_samples" not in read_received(server, runs)


@pytest.mark.usefixtures("_without_figures")
def test_log_samples_sends_ids_and_nonlinear_model(server, run_remote, list_runs):
    assert run_remote(*QUICK, *write_sites(), "kernel=rbf", "tracking.log_samples=true") == 0
    (run,) = list_runs()
    assert {"predictions.csv", "model.skops"} <= list_artifacts(server, run)
    assert MARKER in read_received(server, [run])


def test_ui_for_server_prints_address_without_password(server, capsys):
    assert main(["ui", f"tracking.uri={server.uri}"]) == 0
    assert f"//{server.uri.partition('@')[2]}/#/experiments/" in capsys.readouterr().out


def test_end_after_server_error_reports_problem_without_password(server, tmp_path):
    tracker = connect_tracker(server.uri, "deleted run")
    create_client(server.uri).delete_run(tracker.start("x", {"data": {}}, None, tmp_path))
    tracker.end("FINISHED")
    assert "incomplete" in tracker.problem
    assert "w0rd" not in tracker.problem
