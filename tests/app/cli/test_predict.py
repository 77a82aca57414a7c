import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score

from rfesvm.app.cli.main import main
from rfesvm.results import save_results
from tests.app.command.support import write_regression_table
from tests.classic import CLASSIC_ARGUMENTS
from tests.results.runs import SPECIAL_NAMES, fit_run, make_dataset

RUN_ARGUMENTS = [*CLASSIC_ARGUMENTS, "tracking=none", "n_jobs=1", "output_dir=trained"]


def make_mixed_dataset(seed):
    """Return a dataset with special names, a category, a confound and a missing value."""
    dataset = make_dataset(names=SPECIAL_NAMES, seed=seed)
    X = dataset.X.assign(sex=np.resize(["f", "m", "m"], len(dataset.y)))
    X.iloc[1, 0] = np.nan
    return replace(dataset, X=X, keep=["sex", *SPECIAL_NAMES[:2]], confounds=["NA"])


def make_study(seed):
    """Return two visits of each of 16 subjects at two sites."""
    dataset, subjects = make_dataset(class_size=16, seed=seed), np.arange(32) // 2
    return dataset.X.assign(
        diagnosis=dataset.y,
        subject=[f"S{seed}x{7 * subject}" for subject in subjects],
        site=np.where(subjects % 2, "north", "south"),
    )


@pytest.fixture
def run_predict(tmp_path, monkeypatch, capsys):
    """Run `rfesvm predict` in `tmp_path`, and return the status, the table and stderr."""
    monkeypatch.chdir(tmp_path)

    def call_main(*arguments):
        capsys.readouterr()
        status = main(["predict", *arguments])
        stdout, stderr = capsys.readouterr()
        return status, pd.read_csv(io.StringIO(stdout)) if stdout else None, stderr

    return call_main


@pytest.fixture
def model(tmp_path):
    """The model of the run in `run`."""
    run = fit_run(make_mixed_dataset(seed=0), kernel="rbf")
    save_results(run, tmp_path / "run")
    return run.model


@pytest.fixture
def cohort(tmp_path):
    """The dataset whose features are in `new.csv`, in reverse order."""
    dataset = make_mixed_dataset(seed=1)
    dataset.X.iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    return dataset


def test_predict_in_new_process_equals_fitted_model(tmp_path, model, cohort):
    program = "import sys; from rfesvm.app.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "predict", "run", "new.csv"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    table = pd.read_csv(io.BytesIO(process.stdout))
    assert list(table) == ["row", "prediction", "decision"]
    assert table["prediction"].tolist() == model.predict(cohort.X).tolist()
    np.testing.assert_allclose(table["decision"], model.decision_function(cohort.X), atol=1e-12)
    assert process.stderr == b""


def test_predict_labeled_file_prints_scores_on_stderr(run_predict, model, cohort):
    ids = [f"P{row:02}" for row in range(24)]
    cohort.X.assign(id=ids, diagnosis=[None, *cohort.y[1:]]).to_parquet("test.parquet")
    status, table, stderr = run_predict("run", "test.parquet")
    assert status == 0, stderr
    assert table["id"].tolist() == ids
    assert table["label"].fillna("").tolist() == ["", *cohort.y[1:]]

    y, predicted = cohort.y[1:], model.predict(cohort.X)[1:]
    assert "23 labelled rows" in stderr
    assert "optimistic" not in stderr
    for name, expected in {
        "Balanced accuracy": balanced_accuracy_score(y, predicted),
        "Sensitivity for patient": recall_score(y, predicted, pos_label="patient"),
        "AUC": roc_auc_score(y, model.decision_function(cohort.X)[1:]),
    }.items():
        match = re.search(rf"{name} +(\S+)  \((\S+) to (\S+)\)", stderr)
        value, low, high = map(float, match.groups())
        assert value == pytest.approx(expected, abs=5e-4)
        assert low < value <= high


@pytest.mark.usefixtures("model")
def test_predict_training_rows_are_predicted_but_not_scored(run_predict, cohort):
    training = make_mixed_dataset(seed=0)
    frames = [dataset.X.assign(truth=dataset.y) for dataset in (training, cohort)]
    frames[1].to_csv("independent.csv", index=False)
    pd.concat([frames[0][:10], frames[1]]).to_csv("mixed.csv", index=False)
    _, table, stderr = run_predict("run", "mixed.csv", "data.label=truth")
    assert table["in_training"].tolist() == [True] * 10 + [False] * 24
    note, scores = stderr.split("\n", 1)
    assert "10 of 34" in note
    assert scores == run_predict("run", "independent.csv", "data.label=truth")[2]


@pytest.mark.usefixtures("model")
def test_predict_unknown_classes_are_named_and_not_scored(run_predict, cohort):
    cohort.X.assign(diagnosis="unwell").to_csv("other.csv", index=False)
    _, table, stderr = run_predict("run", "other.csv")
    assert len(table) == 24
    assert re.fullmatch(".*unwell.*control.*patient.*\n", stderr)


def test_predict_three_classes_has_one_decision_per_pair(run_predict):
    run = fit_run(make_dataset(classes=(-1, 0, 1)))
    save_results(run, "three")
    X = make_dataset(seed=1).X[:1]
    X.to_csv("one.csv", index=False)
    _, table, _ = run_predict("three", "one.csv")
    assert list(table)[2:] == ["decision -1 vs 0", "decision -1 vs 1", "decision 0 vs 1"]
    assert table["prediction"].tolist() == run.model.predict(X).tolist()


def test_predict_regression_single_labeled_row_has_interval_and_no_score(run_predict):
    table = write_regression_table("study.csv")
    settings = ["tracking=none", "n_jobs=1", "evaluation.folds=3", "evaluation.baselines=[]"]
    assert main(["study.csv", *settings, "output_dir=trained"]) == 0
    (table[:1] + 0.01).to_csv("one.csv", index=False)
    status, _, stderr = run_predict("trained", "one.csv", "output_dir=external")
    assert (status, "too few labelled samples" in stderr) == (0, True)
    (row,) = pd.read_csv("external/predictions.csv").itertuples()
    assert row.prediction_low < row.prediction < row.prediction_high
    assert "at least 20" in run_predict("trained", "one.csv", "rescale=true")[2]


def test_predict_inherits_transposition(run_predict):
    dataset = make_dataset()
    run = fit_run(dataset, settings={"data": {"transpose": True}})
    save_results(run, "genes")
    dataset.X.add_prefix("sample ", axis=0).T.to_csv("columns.csv")
    dataset.X.to_csv("rows.csv", index=False)
    expected = run.model.predict(dataset.X).tolist()
    for arguments in (["columns.csv"], ["rows.csv", "data.transpose=false"]):
        assert run_predict("genes", *arguments)[1]["prediction"].tolist() == expected
    assert "data.transpose=false" in run_predict("genes", "rows.csv")[2]


def test_predict_ambiguous_workbook_uses_training_sheet(run_predict):
    save_results(fit_run(make_dataset(), settings={"data": {"sheet": "B"}}), "sheets")
    with pd.ExcelWriter("new.xlsx") as writer:
        for name, class_size in (("A", 12), ("B", 10)):
            make_dataset(class_size=class_size, seed=1).X.to_excel(writer, sheet_name=name)
    make_dataset(seed=1).X.to_csv("new.csv")
    assert len(run_predict("sheets", "new.xlsx")[1]) == 20
    assert len(run_predict("sheets", "new.csv")[1]) == 24


def test_predict_reads_second_export_without_label_file(run_predict):
    for name, seed in (("first", 0), ("second", 1)):
        dataset = make_dataset(seed=seed)
        ids = [f"{name}{row}" for row in range(24)]
        export = dataset.X.set_axis([f"LFQ intensity {value}" for value in ids]).T
        export.insert(0, "Peptides", [2, 5, 3, 9, 4, 4])
        export.to_csv(f"{name}.txt", sep="\t", index_label="Protein IDs")
        pd.DataFrame({"id": ids, "dx": dataset.y}).to_csv(f"{name}.csv", index=False)
    assert main(["first.txt", "data.labels_from=first.csv", "evaluation=none", *RUN_ARGUMENTS]) == 0
    _, unlabeled, _ = run_predict("trained", "second.txt")
    _, labeled, stderr = run_predict("trained", "second.txt", "data.labels_from=second.csv")
    assert unlabeled["id"].tolist() == ids
    pd.testing.assert_frame_equal(labeled.drop(columns="label"), unlabeled)
    assert "24 labelled rows" in stderr


def test_predict_output_dir_has_subjects_probabilities_and_report(run_predict):
    make_study(seed=0).to_csv("study.csv", index=False)
    settings = ["data.sites=site", "harmonization=combat", "evaluation.folds=4"]
    assert main(["study.csv", *settings, "evaluation.baselines=[]", *RUN_ARGUMENTS]) == 0
    new = make_study(seed=1)
    new.loc[:1, "subject"] = "S0x14"
    new.loc[30:, "site"] = "west"
    new.loc[29, "site"] = None
    new.to_csv("new.csv", index=False)

    status, printed, stderr = run_predict("trained", "new.csv", "output_dir=external/a")
    assert (status, printed) == (0, None)
    assert re.search("(?s)never saw.*'west'.*2 of 32.*30 labelled rows", stderr)
    table = pd.read_csv("external/a/predictions.csv")
    assert table["group"].tolist() == new["subject"].tolist()
    np.testing.assert_allclose(table["probability control"] + table["probability patient"], 1)
    assert "new.csv" in Path("external/a/report.html").read_text(encoding="utf-8")

    new.drop(columns="site").to_csv("no-site.csv", index=False)
    assert "data.sites" in run_predict("trained", "no-site.csv")[2]


@pytest.mark.usefixtures("model")
def test_predict_escapes_control_characters_on_terminal_only(run_predict, cohort, monkeypatch):
    cohort.X.assign(id=[f"\x1b[2J{row}" for row in range(24)]).to_csv("ids.csv", index=False)
    assert run_predict("run", "ids.csv")[1]["id"][0] == "\x1b[2J0"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run_predict("run", "ids.csv")[1]["id"][0] == "\\x1b[2J0"


@pytest.mark.usefixtures("model", "cohort")
@pytest.mark.parametrize("arguments", [["-o", "out.csv"], ["output=out.csv"]])
def test_predict_output_file_equals_printed_table(run_predict, arguments):
    assert run_predict("run", "new.csv", *arguments)[:2] == (0, None)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), run_predict("run", "new.csv")[1])


@pytest.mark.usefixtures("model")
def test_predict_invalid_input_prints_one_message_and_changes_no_file(
    run_predict, cohort, tmp_path
):
    cohort.X.drop(columns=["=A1+1", "NA"]).to_csv("short.csv", index=False)
    (tmp_path / "later").mkdir()
    (tmp_path / "later/result.json").write_text(json.dumps({"format": 99}))

    def read_files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    original_files = read_files()
    for arguments, message in [
        (["run", "short.csv", "-o", "out.csv"], r"=A1\+1.*NA"),
        (["run", "new.csv", "-o", "new.csv"], "already exists"),
        (["run", "new.csv", "-o", "run/features.csv"], "already exists"),
        (["run", "new.csv", "output_dir=run"], "is a run directory"),
        (["run", "new.csv", "output_dir=new.csv"], "Cannot write"),
        (["run", "new.csv", "-o", "nowhere/out.csv"], "Cannot write"),
        (["run", "absent.csv"], "absent.csv"),
        (["run", "new.csv", "data.lable=x"], "data.lable"),
        (["run", "new.csv", "data.transpose=maybe"], "true or false"),
        (["new.csv", "run"], "not the directory of a finished run"),
        (["later", "new.csv"], "format 99"),
        (["run"], "DATA"),
    ]:
        status, table, stderr = run_predict(*arguments)
        assert (status, table, stderr.count("\n")) == (2, None, 1), arguments
        assert re.search(message, stderr), stderr
    assert read_files() == original_files
