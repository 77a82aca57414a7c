import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.svm import SVC

from rfesvm import InputError
from rfesvm.core.folds import KFold
from rfesvm.notes import Note
from rfesvm.results import RunResult, SavedRun, is_finished, load_model, save_results, saved_run
from rfesvm.results.migrations import RESULT_FORMAT
from tests.results.runs import SPECIAL_NAMES, fit_run, make_dataset, make_regression_dataset

TABLES = ("candidates", "features", "predictions", "optimistic_predictions")
FORMAT_1_RUN = Path(__file__).parents[1] / "fixtures" / "format-1" / "run"


@pytest.fixture
def directory(tmp_path):
    save_results(fit_run(make_dataset()), tmp_path)
    return tmp_path


@pytest.fixture
def format_1_content():
    return json.loads((FORMAT_1_RUN / "result.json").read_bytes())


@pytest.mark.parametrize(
    "classes",
    [(-1, 1), (1.0, 2.0), (False, True), ("-1", "01"), ("NA", "None"), ("+ve", "=B2", "良性")],
)
def test_load_any_class_labels_equals_saved_run(tmp_path, classes):
    rows = np.arange(12 * len(classes))
    ids, groups = np.array([f"{row:03}" for row in rows]), rows // 2
    data = make_dataset(classes, SPECIAL_NAMES, ids=ids, groups=groups, groups_name="subject")
    data.X["constant"], data.X["copy"] = 1.0, data.X["=A1+1"]
    saved = fit_run(data, {"folds": 3, "baselines": []})
    save_results(saved, tmp_path)
    loaded = SavedRun.load(tmp_path)

    assert loaded.result == saved.result == loaded.record.to_dict()
    assert repr(loaded.record.classes) == repr(list(classes))
    for name in (*TABLES, "samples"):
        assert repr(getattr(loaded, name).to_dict("list")) == repr(
            getattr(saved, name).to_dict("list")
        )
    assert loaded.predictions["id"].tolist() == ids.tolist()
    assert loaded.predictions["group"].tolist() == groups.astype(str).tolist()
    expected = saved.model.predict(data.X).tolist()
    assert loaded.model.predict(data.X.iloc[:, ::-1]).tolist() == expected


def test_load_regression_run_equals_saved_run(tmp_path):
    data = make_regression_dataset()
    saved = fit_run(data, {"folds": 3, "baselines": []})
    save_results(saved, tmp_path)
    loaded = SavedRun.load(tmp_path)
    assert loaded.result == saved.result == loaded.record.to_dict()
    assert loaded.record.label_summary.standard_deviation == pytest.approx(data.y.std(ddof=1))
    for name in ("predictions", "optimistic_predictions", "samples"):
        assert getattr(loaded, name).to_dict("list") == getattr(saved, name).to_dict("list")
    assert loaded.predictions["label"].tolist() == data.y.tolist()
    np.testing.assert_allclose(
        loaded.model.predict_interval(data.X), saved.model.predict_interval(data.X)
    )


def test_load_notes_keep_kind_and_redacted_form(tmp_path):
    note = Note("Dropped {n}: {ids}.", kind="method", n=1, ids="MRN1")
    save_results(fit_run(make_dataset(notes=[note], set_aside={"id": note})), tmp_path)
    run = SavedRun.load(tmp_path)
    assert run.result["data"]["notes"] == ["Dropped 1: MRN1."]
    for loaded in (run.record.data.notes[0], run.record.data.set_aside["id"]):
        assert (loaded.kind, loaded.redacted) == ("method", "Dropped 1: [withheld].")


def test_save_results_files_agree_with_scikit_learn(tmp_path):
    data = make_dataset(classes=(-1, 1))
    save_results(fit_run(data, {"folds": 3}), tmp_path)
    result = json.loads((tmp_path / "result.json").read_text("utf-8"))
    candidates, features, outer, optimistic, weights = (
        pd.read_csv(tmp_path / f"{name}.csv") for name in (*TABLES, "weights")
    )

    assert list(result)[:2] == ["format", "estimate"]
    assert (result["n_samples"], result["n_features"], result["class_counts"]) == (24, 6, [12, 12])
    assert result["estimate"]["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(outer["label"], outer["prediction"])
    )
    assert not outer["optimistic"].any()
    assert optimistic["optimistic"].all()

    selected = result["selected_features"]
    assert list(candidates) == ["round", "feature", "n_features", "score", "chosen"]
    assert len(candidates) == 1 + 6 + 5 + 4 + 3 + 2
    winner = candidates[candidates["chosen"]].iloc[result["chosen_round"]]
    assert (winner["n_features"], winner["score"]) == (len(selected), result["search_score"])
    assert features.loc[features["rank"] == 1, "feature"].tolist() == selected
    medians = data.X[data.y == 1].median()
    np.testing.assert_allclose(features["median 1"], medians[features["feature"]])

    X = ((data.X - data.X.mean()) / data.X.std())[selected]
    svc = SVC(kernel="linear", tol=1e-6)
    held_out = cross_val_predict(svc, X, data.y, cv=LeaveOneOut(), method="decision_function")
    np.testing.assert_allclose(optimistic["decision"], held_out, atol=1e-3)
    np.testing.assert_allclose(weights["weight"], svc.fit(X, data.y).coef_[0], atol=1e-3)


def test_predictions_without_estimate_are_marked_optimistic(directory):
    run = SavedRun.load(directory)
    assert run.result["estimate"] is None
    assert run.predictions["optimistic"].tolist() == [True] * 24


def test_saved_model_is_calibrated_on_inner_or_else_outer_folds():
    data = make_dataset()
    assert not fit_run(data).model.is_calibrated
    for run in (fit_run(data, size="cv"), fit_run(data, {"folds": 3, "baselines": []})):
        probabilities = run.model.predict_proba(data.X)[:, 1]
        assert probabilities[:12].mean() < 0.4 < 0.6 < probabilities[12:].mean()
        stored = run.predictions[["probability control", "probability patient"]]
        np.testing.assert_allclose(stored.sum(axis=1), 1)


def test_features_table_omits_confounds():
    run = fit_run(make_dataset(confounds=["f"]))
    assert sorted(run.features["feature"]) == list("abcde")


def test_result_stores_kfold_without_its_import_path():
    stored = fit_run(make_dataset(), cv=KFold(4, 2)).result["selector"]["cv"]
    assert stored == {"name": "kfold", "n_splits": 4, "n_repeats": 2}


def test_migration_format_1_keeps_values_and_stored_content(format_1_content):
    run = SavedRun.load(FORMAT_1_RUN)
    assert run.result == format_1_content
    migrated = run.record.to_dict()
    assert migrated["format"] == RESULT_FORMAT
    assert migrated["selector"]["scaling"] == migrated["settings"]["scaling"] == "standard"
    for key in format_1_content.keys() - {"format", "estimate", "data", "selector", "settings"}:
        assert migrated[key] == format_1_content[key]
    for key in format_1_content["estimate"].keys() - {"baselines"}:
        assert migrated["estimate"][key] == format_1_content["estimate"][key]
    assert run.record.search.cross_validation == "leave-one-group-out cross-validation"


def test_migration_format_1_kfold_is_renamed_and_described(format_1_content):
    stored = {"name": "rfesvm.core.folds.KFold", "n_splits": 20, "n_repeats": 2}
    format_1_content["selector"]["cv"] = stored
    record = RunResult.from_dict(format_1_content, Path())
    assert record.selector["cv"] == stored | {"name": "kfold"}
    assert record.search.cross_validation == "stratified cross-validation with 2 × up to 20 folds"


def test_migration_format_2_keeps_every_stored_value():
    run = SavedRun.load(FORMAT_1_RUN.parents[1] / "format-2" / "run")

    def assert_contains(migrated, stored):
        if not isinstance(stored, dict):
            assert migrated == stored
            return
        for key, value in stored.items():
            assert_contains(migrated[key], value)

    assert_contains(run.record.to_dict(), run.result | {"format": RESULT_FORMAT})
    assert (run.record.task, run.samples) == ("classification", None)


def test_load_result_without_a_required_key_names_it(format_1_content):
    for key in format_1_content.keys() - {"format", "search_score_is_optimistic"}:
        incomplete = {name: value for name, value in format_1_content.items() if name != key}
        with pytest.raises(InputError, match=f"result.json is damaged: {key} is missing"):
            RunResult.from_dict(incomplete, Path("result.json"))


@pytest.mark.parametrize(
    "path", ["estimate.interval", "estimate.verdict", "data.digest", "selector.backend"]
)
def test_load_result_without_a_nested_key_raises(format_1_content, path):
    section, key = path.split(".")
    del format_1_content[section][key]
    with pytest.raises(InputError, match=f"is damaged: {section}"):
        RunResult.from_dict(format_1_content, Path())


def test_load_result_with_keys_of_a_later_release_ignores_them(format_1_content):
    format_1_content["new"] = format_1_content["estimate"]["new"] = 1
    assert RunResult.from_dict(format_1_content, Path()).estimate.balanced_accuracy == 0.703125


def test_save_results_failure_leaves_run_unfinished(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(saved_run, "save_model", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_results(fit_run(make_dataset()), tmp_path)
    assert not is_finished(tmp_path)
    with pytest.raises(InputError, match="not the directory of a finished run"):
        SavedRun.load(tmp_path)


def test_save_results_finished_directory_is_not_overwritten(directory):
    expected = {path: path.read_bytes() for path in directory.iterdir()}
    with pytest.raises(InputError, match="never overwritten"):
        save_results(fit_run(make_dataset(seed=1)), directory)
    assert {path: path.read_bytes() for path in directory.iterdir()} == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 99}', f"has format 99.*up to {RESULT_FORMAT}. Upgrade"),
        ('{"format": 3}', "estimate is missing.*more. Restore it"),
        ('{"accuracy": 1}', "not written by rfesvm"),
        ('{"format": 1, "est', "Cannot read"),
    ],
)
def test_load_unreadable_result_raises(directory, content, message):
    (directory / "result.json").write_text(content)
    with pytest.raises(InputError, match=message):
        SavedRun.load(directory)


def test_load_table_without_a_required_column_raises(directory):
    (directory / "predictions.csv").write_text("row,label\n0,control\n")
    with pytest.raises(InputError, match=r"predictions\.csv: it has no column 'prediction'"):
        _ = SavedRun.load(directory).predictions


def test_load_model_unreadable_or_untrusted_raises(directory):
    path = directory / "model.skops"
    for content, message in [
        (path.read_bytes()[:-200], "Cannot open the model"),
        (skops.io.dumps({"format": 99}), "has format 99"),
        (skops.io.dumps({"format": 1, "model": Fraction}), "Untrusted types"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load_model(path)
