import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from rfesvm.app.cli.main import main
from rfesvm.app.comparison import NamedRun, compare_directories
from rfesvm.app.comparison.figure import draw_comparisons
from rfesvm.app.comparison.table import compare_runs
from rfesvm.app.comparison.text import print_comparisons
from rfesvm.app.tracking.mlflow_store import find_experiment, open_experiment, resolve_uri
from rfesvm.data import load_dataset
from rfesvm.evaluation.comparison import compute_paired_difference, estimate_corrected_best
from rfesvm.report import write_report
from rfesvm.report.figures.rendering import Line
from rfesvm.results import SavedRun, save_results
from tests.results.runs import SPECIAL_NAMES, fit_run, make_dataset

JOBS = {"a": ("linear", 1.0), "b": ("rbf", 1), "c": ("rbf", 0.01)}
DATASET = make_dataset(names=SPECIAL_NAMES[:6], class_size=16, keep=SPECIAL_NAMES[4:6])


def save_run(directory, dataset=DATASET, kernel="linear", C=1.0, seed=0, nested=True, **options):
    settings = {"kernel": {"name": kernel}, "C": C, "seed": seed, "output_dir": str(directory)}
    settings["data"] = options.pop("data", {})
    evaluation = {"folds": 4, "random_state": seed, "baselines": []} if nested else None
    run = fit_run(dataset, evaluation, settings=settings, kernel=kernel, C=C, **options)
    save_results(run, directory)
    return run


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sweep")


@pytest.fixture(scope="module")
def runs(sweep_directory):
    return {
        name: save_run(sweep_directory / name, kernel=kernel, C=C, in_sweep=True)
        for name, (kernel, C) in JOBS.items()
    }


@pytest.fixture
def run_compare(tmp_path, monkeypatch, capsys):
    """Return a function that runs the command and returns its CSV table and its output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        assert main(["compare", *map(str, arguments), "output_dir=out"]) == 0
        return pd.read_csv("out/comparison.csv"), "".join(capsys.readouterr())

    return run_command


def test_compare_directories_pairs_each_run_with_the_best(run_compare, sweep_directory, runs):
    table, output = run_compare(sweep_directory)
    predictions = [runs[name].predictions for name in table["run"]]
    scores = [balanced_accuracy_score(item["label"], item["prediction"]) for item in predictions]
    assert scores == sorted(scores, reverse=True)
    assert table["balanced_accuracy"].tolist() == pytest.approx(scores)
    assert table["difference"][1:].tolist() == pytest.approx(np.subtract(scores[1:], scores[0]))
    assert sorted(table["settings"]) == ["kernel=linear C=1", "kernel=rbf C=0.01", "kernel=rbf C=1"]

    subsets = [set(runs[name].record.selected_features) for name in table["run"]]
    assert [set(json.loads(text)) for text in table["selected_features"]] == subsets
    jaccard = [len(subset & subsets[0]) / len(subset | subsets[0]) for subset in subsets]
    assert table["overlap"].tolist() == pytest.approx(jaccard)

    corrected, _ = estimate_corrected_best(predictions)
    assert table["corrected"].dropna().tolist() == pytest.approx([corrected])
    assert f"corrected {corrected:.3f}" in output
    assert "[/red], 体积 (mm³)" in output.partition("In every subset:")[2]


def test_compare_other_folds_or_samples_are_not_paired(
    run_compare, sweep_directory, runs, tmp_path
):
    save_run(tmp_path / "other folds", seed=1)
    save_run(tmp_path / "other data", make_dataset(class_size=15))
    save_run(tmp_path / "no estimate", nested=False)
    others = [tmp_path / name for name in ("other folds", "other data", "no estimate")]
    table, output = run_compare(sweep_directory, *others)
    assert table["block"].tolist() == [1, 1, 1, 2, 3, 4]
    assert table.query("block > 1")[["difference", "corrected"]].isna().all(axis=None)
    assert "form 4 tables" in output
    assert "Search score (optimistic)" in output


def test_compare_same_rows_with_other_columns_are_paired(run_compare, tmp_path):
    DATASET.X.assign(label=DATASET.y).to_csv("study.csv", index=False)
    for index, excluded in enumerate([[], SPECIAL_NAMES[:2]]):
        dataset = load_dataset("study.csv", exclude=excluded)
        save_run(tmp_path / "runs" / str(index), dataset, data={"exclude": excluded})
    table, _ = run_compare("runs")
    assert table["data_digest"].nunique() == 2
    assert table["block"].tolist() == [1, 1]
    assert (
        table["corrected"].notna().tolist() == table["difference"].isna().tolist() == [True, False]
    )


def test_compare_grouped_runs_intervals_count_groups(run_compare, tmp_path):
    dataset = replace(DATASET, groups=np.arange(32) // 2, groups_name="subject")
    runs = {C: save_run(tmp_path / "runs" / str(C), dataset, "rbf", C) for C in (3, 0.01)}
    table, _ = run_compare(tmp_path / "runs")
    best, other = (runs[name].predictions for name in table["run"])
    interval = table.loc[1, ["difference_low", "difference_high"]].tolist()
    assert interval == pytest.approx(compute_paired_difference(other, best, dataset.groups)[1])
    assert interval != pytest.approx(compute_paired_difference(other, best)[1])


def test_compare_long_settings_fit_120_columns(run_compare, tmp_path):
    for index in range(2):
        excluded = [f"wavelet-LLH_glszm_Feature{index}{column}" for column in range(12)]
        save_run(tmp_path / "runs" / str(index), data={"exclude": excluded})
    _, output = run_compare("runs")
    assert max(map(len, output.splitlines())) <= 120
    assert output.count("wavelet") == 24


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("kernel=linear C=1", ["kernel=linear C=1", "kernel=linear C=1 (2)"]),
        ("linear C=1", ["kernel=linear C=1", "kernel=linear C=1 (2)"]),
        ("job0{}-kernel=linear,C=1", ["kernel=linear C=1 job00", "kernel=linear C=1 job01"]),
    ],
)
def test_labels_equal_settings_do_not_repeat_them(runs, name, expected):
    named = [NamedRun(name.format(index), runs["a"]) for index in range(2)]
    (comparison,) = compare_runs([*named, NamedRun("c", runs["c"])])
    assert [row.label for row in comparison.rows if row.name != "c"] == expected


def test_comparison_figure_draws_chance_line(runs):
    chart = draw_comparisons(compare_runs([NamedRun(*item) for item in runs.items()]))
    (line,) = [shape for shape in chart.shapes if isinstance(shape, Line) and shape.dashed]
    assert chart.left < line.points[0, 0] == line.points[1, 0] == chart.transform(0.5, 0)[0, 0]


def test_sweep_report_leads_with_corrected_estimate(runs, sweep_directory, tmp_path):
    directory = shutil.copytree(sweep_directory, tmp_path / "sweep")
    for name, run in runs.items():
        write_report(run, directory / name)

    def find_headlines(*path):
        page = directory.joinpath(*path, "report.html").read_text("utf-8")
        assert not path or 'href="../report.html"' in page
        return re.findall("<strong>(.*?)</strong>", page)

    assert [find_headlines(name) for name in runs] == [[], [], []]
    (comparison,) = compare_directories(
        [directory / name for name in runs], directory, is_sweep=True
    )
    corrected, _ = estimate_corrected_best([run.predictions for run in runs.values()])
    best, *others = (row.name for row in comparison.rows)
    assert f"{corrected:.3f}" != f"{runs[best].record.estimate.balanced_accuracy:.3f}"
    assert find_headlines() == find_headlines(best) == [f"{corrected:.3f}"]
    best_page = (directory / best / "report.html").read_text("utf-8")
    assert f"corrected for that choice, the balanced accuracy was {corrected:.3f}" in best_page
    assert [find_headlines(name) for name in others] == [[], []]
    page = (directory / "report.html").read_text("utf-8")
    assert set(re.findall(r'href="(\w+)/report.html"', page)) == set(runs)


def test_compare_experiment_equals_compare_directories(run_compare, sweep_directory, runs):
    open_experiment(uri := resolve_uri("runs.db"), "mine")
    client, experiment_id = find_experiment(uri, "mine")
    parent_id = client.create_run(experiment_id, run_name="the sweep").info.run_id
    for name in [*runs, "broken"]:
        tags = {"mlflow.parentRunId": parent_id}
        run_id = client.create_run(experiment_id, run_name=name, tags=tags).info.run_id
        if name in runs:
            client.log_metric(run_id, "search_score", 1)
            client.log_artifacts(run_id, sweep_directory / name)
        client.set_terminated(run_id, "FINISHED" if name in runs else "FAILED")

    table, output = run_compare("tracking.uri=runs.db", "tracking.experiment=mine")
    assert table.equals(run_compare(sweep_directory)[0])
    assert "Left out broken: it has no results (status FAILED)" in output
    assert "the sweep" not in output


def test_compare_runs_without_predictions_are_listed_unpaired(runs, capsys):
    named = [NamedRun(name, SavedRun(run.record), False) for name, run in runs.items()]
    (comparison,) = compare_runs(named)
    print_comparisons([comparison])
    assert (comparison.corrected, [row.difference for row in comparison.rows]) == (None, [None] * 3)
    assert "tracking.log_samples=true" in capsys.readouterr().out


def test_compare_special_names_stay_text(run_compare, sweep_directory, runs, tmp_path):
    for name in ("=A1+1", r"$\frac{a$", "[red]x"):
        shutil.copytree(sweep_directory / "a", tmp_path / "runs" / name)
    table, output = run_compare("runs")
    assert "'=A1+1" in table["run"].tolist()
    assert "[red]x" in output
    assert r"$\frac{a$" in ElementTree.parse("out/comparison.svg").getroot().itertext()
    assert Path("out/comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "no finished run in"),
        (["experiment=x"], "neither a directory nor a key"),
        ([".", "tracking.experiment=x"], "not both"),
        (["tracking.uri=none.db"], "no MLflow store"),
    ],
)
def test_compare_invalid_arguments_exit_with_message(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert main(["compare", *arguments]) == 2
    assert message in capsys.readouterr().err
