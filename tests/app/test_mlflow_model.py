import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error

from rfesvm.app.cli.main import main
from rfesvm.app.tracking.mlflow_store import create_client
from rfesvm.results import SavedRun
from tests.app.tracking.stores import connect_tracker


def make_patients(n_samples, seed):
    rng = np.random.default_rng(seed)
    is_ill = np.arange(n_samples) % 2
    return pd.DataFrame(
        {
            "diagnosis": np.where(is_ill, "ill", "well"),
            "scanner": rng.choice(["North", "South"], n_samples),
            "sex": np.where(is_ill ^ (rng.random(n_samples) < 0.3), "Male", "Female"),
            "crp": rng.lognormal(is_ill, size=n_samples).round(2),
            "fat": rng.integers(20, 50, n_samples) + 5 * is_ill,
            "volume": (rng.normal(size=n_samples) + 5 + is_ill).round(3),
        }
    )


def test_predict_command_saved_model_and_mlflow_model_parse_alike(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", connect_tracker("mlflow.db").uri)
    training = make_patients(40, seed=0)
    training["fat"] = [f"{value}%" for value in training["fat"]]
    training.loc[[3, 8], "volume"] = -999
    training.to_csv("data.csv", sep=";", decimal=",", index=False)
    settings = ["data.sites=scanner", "harmonization=combat", "size=4", "evaluation=none"]
    assert main(["data.csv", *settings, "n_jobs=1", "output_dir=run"]) == 0
    run = SavedRun.load("run")

    clean = make_patients(8, seed=1)
    typed = clean.assign(scanner=clean["scanner"].str.lower(), sex=clean["sex"].str.upper())
    typed["crp"] = [str(value).replace(".", ",") for value in clean["crp"]]
    typed.loc[0, "crp"], clean.loc[0, "crp"] = "<LOD", training["crp"].min() / 2
    typed.loc[1, "volume"], clean.loc[1, "volume"] = -999, np.nan
    typed.to_csv("new.csv", sep=";", decimal=",", index=False)
    expected = run.model.predict_proba(clean.assign(fat=clean["fat"] / 100))[:, 0]

    capsys.readouterr()
    assert main(["predict", "run", "new.csv"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(printed["probability ill"], expected)

    import mlflow

    new = pd.read_csv("new.csv", sep=";")
    logged = mlflow.pyfunc.load_model(f"runs:/{run.record.mlflow_run_id}/model")
    assert logged.predict(new).tolist() == printed["prediction"].tolist()
    for model in (run.model, logged.get_raw_model()):
        np.testing.assert_allclose(model.predict_proba(new)[:, 0], expected)

    with pytest.warns(UserWarning, match="East"):
        logged.predict(new.assign(scanner="East"))


def test_regression_logs_rounds_estimate_and_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := connect_tracker("mlflow.db").uri)
    monkeypatch.setattr("rfesvm.report.write_report", lambda *_: None)
    make_patients(40, seed=0).to_csv("data.csv", index=False)
    settings = ["data.label=volume", "evaluation.folds=3", "evaluation.baselines=[ridge]"]
    assert main(["data.csv", *settings, "n_jobs=1", "output_dir=run"]) == 0
    run = SavedRun.load("run")
    client, run_id = create_client(uri), run.record.mlflow_run_id
    metrics, estimate = client.get_run(run_id).data.metrics, run.result["estimate"]
    error = mean_absolute_error(run.predictions["label"], run.predictions["prediction"])
    assert metrics["estimate_mean_absolute_error"] == pytest.approx(error)
    assert metrics["estimate_r2"] == estimate["r2"]
    assert metrics["estimate_interval_low"] == estimate["intervals"]["r2"][0]
    assert metrics["baseline_ridge"] == estimate["baselines"]["ridge"]["r2"]
    rounds = sorted(client.get_metric_history(run_id, "round_score"), key=lambda point: point.step)
    assert [point.value for point in rounds] == run.candidates.query("chosen")["score"].tolist()

    import mlflow

    logged, new = mlflow.pyfunc.load_model(f"runs:/{run_id}/model"), make_patients(8, seed=1)
    assert logged.metadata.signature.outputs.input_types() == [mlflow.types.DataType.double]
    np.testing.assert_array_equal(logged.predict(new), run.model.predict(new))
