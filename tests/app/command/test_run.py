"""One run, compared with the same work done in Python."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

from rfesvm import RFESVM, RFESVR, nested_estimate
from rfesvm.app.cli.main import main
from rfesvm.core.folds import KFold
from tests.app.command.support import (
    MINIMAL_WORK,
    get_logged_rounds,
    get_mlflow_runs,
    read_result,
    read_tree,
    write_regression_table,
    write_table,
)


def test_default_command_writes_directory_summary_and_mlflow_run(run_command):
    output = run_command()
    assert output.status == 0
    (directory,) = Path("rfesvm-runs").iterdir()
    top_names = {path.name for path in Path().iterdir() if not path.name.startswith("mlflow.db")}
    assert top_names == {"data.csv", "rfesvm-runs", "mlartifacts"}
    names = {path.name for path in directory.iterdir()}
    assert {"config.yaml", "candidates.csv", "predictions.csv", "report.html"} < names
    assert not [name for name in names if name.startswith(".") or name.endswith(".log")]

    result = read_result(directory)
    estimate, stdout = result["estimate"], output.stdout
    assert stdout.index(f"{estimate['balanced_accuracy']:.3f}") < stdout.index("Optimistic")
    for text in [*result["selected_features"], estimate["verdict"], str(directory), "rfesvm ui"]:
        assert text in stdout
    client, (run,) = get_mlflow_runs()
    assert (run.info.run_id, run.info.status) == (result["mlflow_run_id"], "FINISHED")
    rounds = pd.read_csv(directory / "candidates.csv")["round"].unique().tolist()
    assert get_logged_rounds(client, run) == rounds


@pytest.mark.parametrize(
    ("arguments", "selector_options", "outer_options"),
    [
        ("", {}, {}),
        (
            "kernel=poly kernel.degree=2 kernel.coef0=0.5 kernel.gamma=[0.1,1] C=[0.1,10] seed=3 "
            "size=best cv=kfold cv.folds=3 cv.repeats=2 evaluation.folds=3 evaluation.repeats=2",
            {"kernel": "poly", "degree": 2, "coef0": 0.5, "gamma": [0.1, 1], "C": [0.1, 10]}
            | {"size": "best", "cv": KFold(3, 2), "random_state": 3},
            {"folds": 3, "repeats": 2, "random_state": 3},
        ),
        (
            "strategy=weights strategy.step=2 size=[2,4] scoring=f1 positive=healthy "
            "class_weight={ill:3,healthy:0.5} data.keep=e data.confounds=d evaluation.folds=loo "
            "evaluation.baselines=[]",
            {"strategy": "weights", "step": 2, "size": (2, 4), "scoring": "f1", "keep": ["e"]}
            | {"positive": "healthy", "class_weight": {"ill": 3, "healthy": 0.5}}
            | {"confounds": ["d"]},
            {"folds": "loo", "baselines": []},
        ),
        (
            "size=one_se ties=first class_weight=null evaluation=thorough "
            "evaluation.folds=3 evaluation.permutations=4 evaluation.baselines=anova",
            {"size": "one_se", "ties": "first", "class_weight": None},
            {"folds": 3, "repeats": 5, "permutations": 4, "baselines": ["anova"]},
        ),
    ],
    ids=["defaults", "tuned", "weights", "thorough"],
)
def test_command_equals_python(run_untracked, arguments, selector_options, outer_options):
    result, stdout = run_untracked(*arguments.split())
    X = pd.read_csv("data.csv")
    y = X.pop("label")
    selector = RFESVM(**selector_options)
    assert result["estimate"] == nested_estimate(selector, X, y, **outer_options).to_dict()
    selector.fit(X, y)
    assert result["selected_features"] == list(selector.get_feature_names_out())
    scores = pd.read_csv("run/candidates.csv")["score"]
    assert list(scores) == pytest.approx(list(selector.history_["score"]))
    assert f"Sensitivity for {selector.positive_} " in stdout
    assert ("Permutation test" in stdout) == ("permutations" in outer_options)
    assert (", gamma = " in stdout) == ("gamma" in selector_options)


@pytest.mark.parametrize("arguments", [[], ["task=regression", "epsilon=0.3"]])
def test_continuous_label_equals_python_regression(run_untracked, arguments):
    X = write_regression_table("data.csv")
    result, stdout = run_untracked(*arguments, "evaluation.folds=3", "evaluation.baselines=[]")
    y, selector = X.pop("label"), RFESVR(epsilon=0.3 if arguments else 0.1)
    assert result["estimate"] == nested_estimate(selector, X, y, folds=3, baselines=[]).to_dict()
    assert (result["settings"]["task"], result["settings"]["scoring"]) == ("regression", "r2")
    assert f"{result['estimate']['r2']:.3f}" in stdout


def test_summary_without_estimate_gives_notes_and_no_accuracy(run_untracked):
    write_table("data.csv", classes=(-1, 1)).assign(constant=7).to_csv("data.csv", index=False)
    result, stdout = run_untracked("evaluation=none", "positive=-1", "class_weight={-1:2}")
    assert (result["estimate"], result["positive_class"]) == (None, -1)
    assert "no accuracy to report" in stdout
    assert result["notes"]
    assert all(note in stdout for note in result["notes"])


def test_names_are_verbatim_in_summary_and_config(run_untracked, monkeypatch, working_directory):
    names, path = ["[/red]", "${x}", "体积 (mm³)", ":smile:", "c"], "~/f (1), a=b.csv"
    monkeypatch.setenv("HOME", str(working_directory))
    write_table(Path(path).name, names, label="${y}", classes=("[bold]", "${z}"))
    arguments = ["data.label=${y}", f"data.keep=[{','.join(names[:4])}]", "positive=[bold]"]
    result, stdout = run_untracked(
        *arguments, *MINIMAL_WORK, path=path, output_directory="${out} [1]"
    )
    assert all(name in stdout for name in [*names[:4], "${y}", "[bold]", "${out} [1]"])
    config_path = Path("${out} [1]/config.yaml")
    config = yaml.safe_load(config_path.read_bytes())
    assert (config["data"]["label"], config["data"]["keep"]) == ("${y}", names[:4])
    assert config == {"format": 3, **result["settings"]}

    repeated_result, _ = run_untracked(f"experiment={config_path}", path=path)
    assert repeated_result["estimate"] == result["estimate"]


def test_finished_run_is_never_overwritten(run_untracked, run_command):
    result, _ = run_untracked(*MINIMAL_WORK)
    tree = read_tree("run")
    shutil.copy("data.csv", "moved.csv")
    assert run_untracked(*MINIMAL_WORK, "n_jobs=2", path="moved.csv")[0] == result

    arguments = [*MINIMAL_WORK, "output_dir=run"]
    other_settings = run_command("data.csv", *arguments, "C=2")
    write_table("data.csv", row_count=26)
    other_data = run_command("data.csv", *arguments)
    sweep = run_command("-m", "moved.csv", *arguments, "C=1,2")
    assert (other_settings.status, other_data.status, sweep.status) == (2, 2, 2)
    assert "C was 1 and is now 2" in other_settings.stderr
    assert "the data has changed" in other_data.stderr
    assert read_tree("run") == tree


def test_simultaneous_runs_get_separate_directories(run_command, disabled_report, monkeypatch):
    monkeypatch.setattr("rfesvm.app.execution.output_directory.strftime", lambda _: "noon")
    for _ in range(2):
        assert run_command("data.csv", "tracking=none", *MINIMAL_WORK).status == 0
    names = sorted(path.name for path in Path("rfesvm-runs").iterdir())
    assert names == ["noon-data", "noon-data-2"]


def test_password_is_not_printed_or_stored(run_untracked):
    _, stdout = run_untracked(*MINIMAL_WORK, "tracking.uri=postgresql://me:hunter2@127.0.0.1/db")
    assert "hunter2" not in stdout
    assert not any(content and b"hunter2" in content for content in read_tree("run").values())


@pytest.mark.parametrize("is_compiled", [False, True])
def test_only_first_run_announces_compilation(
    run_command, disabled_report, monkeypatch, is_compiled
):
    monkeypatch.setattr("rfesvm.native.backend.is_compiled", lambda: is_compiled)
    output = run_command("data.csv", "tracking=none", *MINIMAL_WORK)
    assert ("Compiling" in output.stderr) != is_compiled


def test_unencodable_name_is_escaped_on_ascii_terminal(disabled_report, monkeypatch):
    write_table("data.csv", label="é")
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr("sys.stdout", stream)
    assert main(["data.csv", "data.label=é", "tracking=none", *MINIMAL_WORK]) == 0
    stream.seek(0)
    assert r"\xe9" in stream.read()


def test_summary_gives_subjects_sites_and_baselines(run_untracked):
    table = write_table("data.csv", row_count=48)
    # Rows 4k and 4k + 2 are one subject, and rows 4k + 1 and 4k + 3 are another.
    table["subject"] = [f"s{index // 4}-{index % 2}" for index in range(48)]
    table["center"] = ["north"] * 24 + ["south"] * 24
    table.to_csv("data.csv", index=False)
    arguments = ["data.groups=subject", "data.sites=center", "harmonization=combat"]
    result, stdout = run_untracked(*MINIMAL_WORK, *arguments, "evaluation.baselines=lasso")
    estimate = result["estimate"]
    subject_score = estimate["by_subject"]["balanced_accuracy"]
    assert f"By subject (24): balanced accuracy {subject_score:.3f} (" in stdout
    for site in ("north", "south"):
        assert f"{estimate['by_site'][site]['balanced_accuracy']:.3f} ({site})" in stdout
    lasso = estimate["baselines"]["lasso"]
    (line,) = [line for line in stdout.replace("−", "-").splitlines() if line.startswith("lasso")]
    assert f"{lasso['interval'][0]:.3f}" in line
    assert f"{lasso['difference']:+.3f}" in line
    assert f"{lasso['size']:.0f} ({lasso['overlap']:.0%}" in line
    assert f"Brier score {estimate['probabilities']['brier_score']:.3f}" in stdout
