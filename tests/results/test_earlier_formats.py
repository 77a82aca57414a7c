"""Stored runs must keep opening. Add a fixture for each new format; never regenerate one."""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from rfesvm import InputError
from rfesvm.app.cli.main import main
from rfesvm.report import write_report
from rfesvm.results import SavedRun, load_model, save_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1_FIXTURE = FIXTURES / "format-1-mlflow"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def fixture(request):
    return request.param


def read_table(path):
    """Read a CSV in which `NA` is a column name."""
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def assert_predicts_as_stored(model, fixture):
    new, expected = read_table(fixture / "new.csv"), read_table(fixture / "expected.csv")
    assert model.predict(new).tolist() == expected["prediction"].tolist()
    decisions = expected.filter(regex="^decision")
    np.testing.assert_allclose(model.pair_decisions(new), decisions, rtol=1e-10)
    if not (probabilities := expected.filter(regex="^probability")).empty:
        np.testing.assert_allclose(model.predict_proba(new), probabilities, rtol=1e-10)


def restore_store(fixture, directory):
    """Copy the MLflow store that a release wrote in /study to `directory`, and return its URI."""
    from mlflow.store.db.utils import _upgrade_db, create_sqlalchemy_engine

    shutil.copytree(fixture / "artifacts", directory / "mlartifacts")
    with closing(sqlite3.connect(directory / "mlflow.db")) as connection:
        connection.executescript((fixture / "store.sql").read_text("utf-8"))
    uri = f"sqlite:///{directory / 'mlflow.db'}"
    # What `mlflow db upgrade` does; nothing, until MLflow's schema changes.
    _upgrade_db(create_sqlalchemy_engine(uri))
    return uri


def test_saved_run_earlier_format_loads_and_reports(fixture, tmp_path):
    run = SavedRun.load(fixture / "run")
    estimate, outer = run.result["estimate"], run.predictions
    expected = balanced_accuracy_score(outer["label"], outer["prediction"])
    assert estimate["balanced_accuracy"] == pytest.approx(expected)
    confounds = run.result["settings"]["data"]["confounds"]
    assert run.model.columns == [*run.result["selected_features"], *confounds]
    features = set(run.features["feature"])
    assert len(features) == run.result["n_features"]
    assert features <= set(read_table(fixture / "data.csv"))

    write_report(run, tmp_path)
    assert f"{expected:.3f}" in (tmp_path / "report.html").read_text("utf-8")


def test_load_model_earlier_format_predicts_as_stored_after_saving_again(fixture, tmp_path):
    model = SavedRun.load(fixture / "run").model
    assert_predicts_as_stored(model, fixture)
    save_model(model, tmp_path / "model.skops")
    assert_predicts_as_stored(load_model(tmp_path / "model.skops"), fixture)


def test_predict_proba_format_1_raises():
    model = load_model(FORMAT_1_FIXTURE / "run" / "model.skops")
    with pytest.raises(InputError, match=r"no probabilities.*format 1"):
        model.predict_proba(read_table(FORMAT_1_FIXTURE / "new.csv"))


def test_predict_command_earlier_format_prints_stored_predictions(fixture, capsys):
    assert main(["predict", str(fixture / "run"), str(fixture / "new.csv")]) == 0
    output = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = pd.read_csv(fixture / "expected.csv")
    pd.testing.assert_frame_equal(output[expected.columns], expected, rtol=1e-10)


def test_compare_command_earlier_format_pairs_runs(fixture, tmp_path):
    copy = shutil.copytree(fixture / "run", tmp_path / "copy")
    assert main(["compare", str(fixture / "run"), str(copy), f"output_dir={tmp_path}"]) == 0
    table = pd.read_csv(tmp_path / "comparison.csv")
    expected = SavedRun.load(copy).result["estimate"]["balanced_accuracy"]
    assert table["balanced_accuracy"].tolist() == pytest.approx([expected] * 2)
    assert table["difference"].iloc[1] == 0


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*-mlflow")), ids=lambda path: path.name)
def test_moved_store_earlier_format_compares_and_loads_its_model(fixture, tmp_path, monkeypatch):
    uri = restore_store(fixture, tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    result = SavedRun.load(fixture / "run").result
    assert main(["compare", f"output_dir={tmp_path}"]) == 0
    estimates = pd.read_csv(tmp_path / "comparison.csv")["balanced_accuracy"].tolist()
    assert estimates == pytest.approx([result["estimate"]["balanced_accuracy"]])

    import mlflow

    model = mlflow.pyfunc.load_model(f"runs:/{result['mlflow_run_id']}/model")
    expected = read_table(fixture / "expected.csv")["prediction"].tolist()
    assert model.predict(read_table(fixture / "new.csv")).tolist() == expected
    assert_predicts_as_stored(model.get_raw_model(), fixture)
