import html
import json
import re
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rfesvm.app.tracking import keys, mlflow_store
from rfesvm.results import SavedRun
from tests.app.tracking.runs import SPECIAL_NAMES, log_run, make_dataset, make_run
from tests.app.tracking.stores import connect_tracker, wait_until


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tracking")


@pytest.fixture(scope="module")
def finished(directory):
    """The arguments of `log_run`. The final model has a column of each type."""
    dataset = make_dataset(directory)
    selector, run = make_run(dataset, directory / "run", keep=["<b>x</b>", "${x}", "[/red]"])
    (directory / "run" / "patients.csv").write_text("the user's own file")
    return dataset, selector, run, directory / "run"


@pytest.fixture
def tracker(directory, request):
    return connect_tracker(directory / "mlflow.db", request.node.name)


@pytest.fixture
def client(tracker):
    return mlflow_store.create_client(tracker.uri)


def get_series(client, run_id, key):
    return sorted((point.step, point.value) for point in client.get_metric_history(run_id, key))


def list_artifacts(client, run_id):
    return {artifact.path for artifact in client.list_artifacts(run_id)}


def test_log_results_records_rounds_settings_summary_and_files(tracker, client, finished):
    dataset, selector, saved, output_directory = finished
    run_id = log_run(tracker, *finished)
    run = client.get_run(run_id)
    assert (run.info.status, tracker.problem) == ("FINISHED", None)

    chosen = selector.history_.query("chosen")
    assert get_series(client, run_id, "round_score") == list(enumerate(chosen["score"]))
    assert get_series(client, run_id, "round_n_features") == list(enumerate(chosen["n_features"]))
    deviations = [value for _, value in get_series(client, run_id, "round_score_std")]
    assert deviations == pytest.approx(selector.history_.groupby("round")["score"].std(ddof=0))

    selected = selector.get_feature_names_out().tolist()
    assert (run.data.params["kernel"], run.data.params["C"]) == ("linear", "1")
    assert run.data.tags["data.digest"] == dataset.digest
    assert run.data.tags["version.numpy"] == np.__version__
    assert json.loads(run.data.tags["selected_features"]) == selected
    estimate, metrics = saved.result["estimate"], run.data.metrics
    baseline = estimate["baselines"]["all_features"]
    expected = {
        "estimate_balanced_accuracy": estimate["balanced_accuracy"],
        "estimate_interval_low": estimate["interval"][0],
        "estimate_accuracy": estimate["accuracy"],
        "baseline_all_features": baseline["balanced_accuracy"],
        "baseline_all_features_high": baseline["interval"][1],
        "search_score": selector.search_score_,
        "n_selected": len(selected),
    }
    assert {key: metrics[key] for key in expected} == expected

    written = {path.name for path in output_directory.iterdir()} - {"patients.csv"}
    assert list_artifacts(client, run_id) == written | {"rounds.json", "config.yaml"}

    search_scores = chosen.set_index("n_features")["score"].sort_index()
    assert get_series(client, run_id, "search_score_by_size") == list(search_scores.items())
    curve = [(item["size"], item["balanced_accuracy"]) for item in estimate["by_size"]]
    assert get_series(client, run_id, "estimate_by_size") == curve != []
    assert get_series(client, run_id, "curves/estimate_by_size") == curve
    description = html.unescape(run.data.tags["mlflow.note.content"]).replace("\\", "")
    assert f"{estimate['balanced_accuracy']:.3f}" in description
    assert ", ".join(selected).replace("\\", "") in description
    assert "<b>" not in run.data.tags["mlflow.note.content"]


def test_result_points_include_each_block(finished):
    _, _, saved, output_directory = finished
    scores = {"balanced_accuracy": 0.6, "difference": 0.1, "difference_interval": [-0.1, 0.3]}
    estimate = replace(saved.record.estimate, by_block={"rna": scores, "rna (2)": scores})
    run = SavedRun(replace(saved.record, estimate=estimate), output_directory)
    metrics = {key: value for key, value, _ in keys.iter_result_points(run)}
    assert (metrics["block_rna"], metrics["block_rna_difference_low"]) == (0.6, -0.1)
    assert sum(bool(re.fullmatch(r"block_rna _2_-\w{8}", key)) for key in metrics) == 1


def test_build_params_similar_columns_get_distinct_keys(tracker, client, tmp_path):
    columns = [
        "CD4 (%)",
        "CD4 (#)",
        "CD4 ___",
        "x" * 300 + "a",
        "x" * 300 + "b",
        "a/../b",
        "Ward 1",
    ]
    where = {column: [str(index)] for index, column in enumerate(columns)}
    run_id = tracker.start("x", {"data": {"where": where}}, None, tmp_path)
    tracker.end("FINISHED")
    params = client.get_run(run_id).data.params
    assert sorted(map(json.loads, params.values())) == list(where.values())
    assert params["data.where.Ward 1"] == '["6"]'


def test_build_params_long_value_ends_with_marker(tracker, client, tmp_path):
    names = [f"feature_{index}" for index in range(1000)]
    run_id = tracker.start("x", {"data": {"exclude": names}}, None, tmp_path)
    tracker.end("FINISHED")
    assert client.get_run(run_id).data.params["data.exclude"].endswith("(cut; see config.yaml)")
    assert "feature_999" in Path(client.download_artifacts(run_id, "config.yaml")).read_text()


def test_log_round_arrives_before_end_with_names_as_text(tracker, client, finished):
    _, selector, _, output_directory = finished
    settings = {"data": {"where": {"a=b (c).": SPECIAL_NAMES}}}
    run_id = tracker.start("live", settings, None, output_directory)
    for round in selector.rounds_[:2]:
        tracker.log_round(round, selector.feature_labels_)
    wait_until(lambda: len(get_series(client, run_id, "round_score")) == 2)
    tracker.end("KILLED")

    run = client.get_run(run_id)
    assert run.info.status == "KILLED"
    assert [json.loads(value) for value in run.data.params.values()] == [SPECIAL_NAMES]
    table = json.loads(Path(client.download_artifacts(run_id, "rounds.json")).read_bytes())
    table = pd.DataFrame(table["data"], columns=table["columns"])
    removed = selector.history_.query("chosen and round == 1")["feature"].item()
    assert table["removed"].tolist() == [[], [removed]]
    assert table["left"].tolist() == [
        SPECIAL_NAMES,
        [name for name in SPECIAL_NAMES if name != removed],
    ]


def test_log_round_many_rounds_are_batched(tracker, client, finished, monkeypatch):
    _, selector, _, output_directory = finished
    run_id = tracker.start("quick", {}, None, output_directory)
    writes, log_batch = [], type(client).log_batch
    monkeypatch.setattr(
        type(client), "log_batch", lambda *a, **k: writes.append(log_batch(*a, **k))
    )
    for number in range(300):
        tracker.log_round(selector.rounds_[1]._replace(number=number), selector.feature_labels_)
    tracker.end("FAILED")
    assert [step for step, _ in get_series(client, run_id, "round_score")] == list(range(300))
    assert len(writes) < 20


def test_tags_long_feature_names_stay_valid_json(tracker, client, finished):
    _, _, saved, output_directory = finished
    names = [f"wavelet-LLH_glszm_LargeAreaHighGrayLevelEmphasis_{n:03}" for n in range(200)]
    run_id = tracker.start("radiomics", {}, None, output_directory)
    round = SimpleNamespace(
        number=1,
        score=0.5,
        scores=np.ones(1),
        changed=[],
        added=False,
        features=range(200),
        n_features=200,
    )
    tracker.log_round(round, names)
    tracker.end("FINISHED")
    assert json.loads(client.get_run(run_id).data.tags["round_left"]) is None
    rounds = json.loads(Path(client.download_artifacts(run_id, "rounds.json")).read_bytes())
    assert rounds["data"][0][-1] == names

    wide_run = SavedRun(replace(saved.record, selected_features=names), output_directory)
    tags = keys.build_result_tags(wide_run)
    assert tags[keys.DESCRIPTION_TAG].endswith("(cut; see report.html)")
    client.set_tag(run_id, "selected_features", tags["selected_features"])
    listed = json.loads(client.get_run(run_id).data.tags["selected_features"])
    assert (listed, tags["selected_features_omitted"]) == (names[:142], "58")


def test_start_resumed_run_logs_everything_once(tracker, client, finished):
    dataset, selector, _, output_directory = finished
    created = []
    run_id = tracker.start("x", {"C": 5}, dataset, output_directory, on_created=created.append)
    for round in selector.rounds_[:2]:
        tracker.log_round(round, selector.feature_labels_)
    tracker.end("KILLED")
    # A crash in the middle of a batch left one series a round ahead of the others.
    client.log_metric(run_id, "round_score", selector.rounds_[2].score, step=2)

    for _ in range(2):
        assert log_run(tracker, *finished, run_id=run_id, on_created=created.append) == run_id
    assert (created, tracker.problem) == ([run_id], None)
    expected_steps = [round.number for round in selector.rounds_]
    for key in ("round_score", "round_n_features"):
        assert [step for step, _ in get_series(client, run_id, key)] == expected_steps
    run = client.get_run(run_id)
    assert run.info.status == "FINISHED"
    assert len(get_series(client, run_id, "search_score")) == 1
    assert len(run.outputs.model_outputs) == len(run.inputs.dataset_inputs) == 1


def test_start_deleted_or_unknown_run_creates_another(tracker, client, tmp_path):
    deleted_id = tracker.start("x", {}, None, tmp_path)
    tracker.end("KILLED")
    client.delete_run(deleted_id)
    for run_id in (deleted_id, "0" * 32):
        assert tracker.start("x", {}, None, tmp_path, run_id=run_id) != run_id
        tracker.end("FINISHED")


def test_start_repeated_name_is_numbered(tracker, client, tmp_path):
    names = []
    for name in ['it\'s "50%"', 'it\'s "50%" rbf', 'it\'s "50%"', 'it\'s "50%"']:
        names.append(client.get_run(tracker.start(name, {}, None, tmp_path)).info.run_name)
        tracker.end("FINISHED")
    assert [name.removeprefix('it\'s "50%"') for name in names] == ["", " rbf", " #2", " #3"]


def test_end_sweep_fails_children_whose_process_died(tracker, client, tmp_path, request):
    parent_id = tracker.start("sweep", {}, None, tmp_path)
    job = connect_tracker(tracker.uri, request.node.name)
    finished_id = job.start("finished", {}, None, tmp_path / "job00", parent_run_id=parent_id)
    job.end("FINISHED")
    experiment_id = client.get_run(parent_id).info.experiment_id
    dead_id = client.create_run(experiment_id, tags={"mlflow.parentRunId": parent_id}).info.run_id
    tracker.end("FINISHED")

    assert client.get_parent_run(finished_id).info.run_id == parent_id
    statuses = [client.get_run(run_id).info.status for run_id in (parent_id, finished_id, dead_id)]
    assert statuses == ["FINISHED", "FINISHED", "FAILED"]


def test_log_results_after_outage_sends_missed_rounds(tracker, client, finished, monkeypatch):
    dataset, selector, saved, output_directory = finished
    run_id = tracker.start("x", {}, dataset, output_directory)
    with monkeypatch.context() as outage:
        outage.setattr(type(client), "log_batch", lambda *_, **__: 1 / 0)
        for round in selector.rounds_:
            tracker.log_round(round, selector.feature_labels_)
        wait_until(lambda: tracker.problem)
    tracker.log_results(saved, output_directory)
    tracker.end("FINISHED")
    assert tracker.problem is None
    assert len(get_series(client, run_id, "round_score")) == len(selector.rounds_)


def test_log_results_full_store_gives_one_message(finished, tmp_path, capfd):
    import sqlalchemy

    def limit_size(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite rounds it up to the present size

    dataset, selector, saved, output_directory = finished
    tracker = connect_tracker(tmp_path / "mlflow.db")
    tracker.start("x", {}, dataset, output_directory)
    capfd.readouterr()
    sqlalchemy.event.listen(sqlalchemy.Pool, "checkout", limit_size)
    try:
        for number in range(300):
            tracker.log_round(selector.rounds_[1]._replace(number=number), selector.feature_labels_)
        tracker.log_results(saved, output_directory)
        tracker.end("FINISHED")
    finally:
        sqlalchemy.event.remove(sqlalchemy.Pool, "checkout", limit_size)
    assert "(database or disk is full)" in tracker.problem
    assert capfd.readouterr() == ("", "")


def test_end_killed_does_not_wait_for_hanging_store(tracker, client, tmp_path, monkeypatch):
    monkeypatch.setattr("rfesvm.app.tracking.tracker.SHORT_TIMEOUT_SECONDS", 0.1)
    tracker.start("x", {}, None, tmp_path)
    release = threading.Event()
    monkeypatch.setattr(type(client), "set_terminated", lambda *_: release.wait(60))
    tracker.end("KILLED")
    release.set()
    assert "no response" in tracker.problem


def test_logged_model_predicts_as_the_selector(tracker, client, finished, tmp_path, monkeypatch):
    import mlflow

    dataset, selector, _, _ = finished
    run_id = log_run(tracker, *finished)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracker.uri)
    model = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
    assert model.metadata.signature.inputs.input_names() == list(selector.get_feature_names_out())

    reordered = dataset.X.iloc[:, ::-1].astype({"${x}": "int64"}).assign(extra=1)
    assert model.predict(reordered).tolist() == selector.predict(dataset.X).tolist()
    # pandas reads a text column that has only an empty cell as floats.
    single_row = reordered.iloc[[3]].assign(**{"[/red]": np.nan})
    assert model.predict(single_row) == selector.model_.predict(single_row)
    decisions = model.get_raw_model().decision_function(reordered)
    np.testing.assert_allclose(decisions, selector.decision_function(dataset.X))

    model_id = client.get_run(run_id).outputs.model_outputs[0].model_id
    location = Path(client.get_logged_model(model_id).artifact_location.removeprefix("file://"))
    assert {path.suffix for path in location.rglob("*.*")} == {".skops", ".txt", ".yaml"}
