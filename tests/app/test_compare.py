import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from rfesvm.app.cli.main import main
from rfesvm.app.comparison import NamedRun, compare_runs, print_comparisons, write_comparisons
from rfesvm.app.comparison.figures import plot_estimates, plot_size_curves
from rfesvm.app.comparison.tables import build_feature_table
from rfesvm.app.tracking import keys
from rfesvm.app.tracking.mlflow_store import open_experiment, resolve_uri
from rfesvm.data import load_dataset
from rfesvm.evaluation.comparison import compute_paired_difference, estimate_corrected_best
from rfesvm.report import write_report
from rfesvm.report.page import render_template
from rfesvm.results import SavedRun, save_results
from tests.results.runs import SPECIAL_NAMES, fit_run, make_dataset

JOBS = {"a": ("linear", 1.0), "b": ("rbf", 1), "c": ("rbf", 0.01)}
DATASET = make_dataset(names=SPECIAL_NAMES[:6], class_size=16, keep=SPECIAL_NAMES[4:6])
CONTINUOUS_DATASET = replace(
    DATASET,
    y=DATASET.X.iloc[:, :2].sum(axis=1).to_numpy() + np.cos(np.arange(32)),
    task="regression",
    label="age",
)


def save_run(directory, dataset=DATASET, kernel="linear", C=1.0, seed=0, folds=4, **options):
    backend = options.get("backend", "native")
    settings = {"kernel": {"name": kernel}, "backend": {"name": backend}, "C": C, "seed": seed}
    settings |= {"data": options.pop("data", {}), "output_dir": str(directory)}
    evaluation = folds and {"folds": folds, "random_state": seed, "baselines": []}
    run = fit_run(
        dataset, evaluation, settings=settings, kernel=kernel, C=C, random_state=seed, **options
    )
    run.record = replace(run.record, seconds=1.0 if backend == "native" else 2.0)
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
    assert f"best settings: {corrected:.3f}" in output
    assert all(name in output.partition("In every subset:")[2] for name in DATASET.keep)


def test_compare_other_folds_or_samples_are_not_paired(
    run_compare, sweep_directory, runs, tmp_path
):
    save_run(tmp_path / "other folds", seed=1)
    save_run(tmp_path / "other data", make_dataset(class_size=15))
    save_run(tmp_path / "no estimate", folds=None)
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


def test_compare_long_lists_are_abbreviated(run_compare, tmp_path):
    for index in range(2):
        excluded = [f"wavelet-LLH_glszm_Feature{index}{column}" for column in range(12)]
        save_run(tmp_path / "runs" / str(index), data={"exclude": excluded})
    table, output = run_compare("runs")
    assert max(map(len, output.splitlines())) <= 120
    assert (output.count("wavelet"), table["settings"].str.count("wavelet").sum()) == (6, 24)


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
    assert [row.label for row in comparison.rows if row.runs[0].name != "c"] == expected


def test_figures_draw_chance_estimates_and_curves_by_size(runs):
    (comparison,) = compare_runs([NamedRun(*item) for item in runs.items()])
    estimates = [row.estimates[0] for row in comparison.rows]
    (axes,) = plot_estimates([comparison]).build_figure().axes
    assert axes.collections[0].get_segments()[0][:, 0].tolist() == [0.5, 0.5]
    expected = [comparison.corrected.value, *(item.balanced_accuracy for item in estimates)]
    assert [line.get_xdata()[0] for line in axes.lines] == expected

    (axes,) = plot_size_curves(comparison, "curves").build_figure().axes
    for line, estimate in zip(axes.lines[:-1], estimates, strict=True):
        curve = [[item["size"], item["balanced_accuracy"]] for item in estimate.by_size]
        assert line.get_xydata().tolist() == curve


def test_feature_table_marks_each_run_subset(runs):
    (comparison,) = compare_runs([NamedRun(*item) for item in runs.items()])
    table = build_feature_table(comparison)
    for column, row in enumerate(comparison.rows, 1):
        marked = {name for name, cells in table.rows if cells[column].text}
        assert marked == set(row.records[0].selected_features)


def write_sweep(directory, jobs, dataset=DATASET):
    """Write a sweep of `jobs`, with only the sweep's parts in their reports. Return its pages."""
    runs = []
    for number, options in enumerate(jobs):
        path = directory / f"job{number:02}"
        run = save_run(path, dataset, in_sweep=True, **options)
        page = render_template("sweep_headline.html", estimate=run.record.estimate, sweep=None)
        (path / "report.html").write_text(page, "utf-8")
        runs.append(NamedRun(path.name, run))
    write_comparisons(comparisons := compare_runs(runs), directory, is_sweep=True)
    paths = [directory, *(directory / item.name for item in runs)]
    pages = [(path / "report.html").read_text("utf-8") for path in paths]
    return [item.run for item in runs], comparisons, pages


def find_headlines(page):
    return re.findall("<strong>(.*?)</strong>", page)


@pytest.mark.parametrize("folds", [4, "site"])
def test_sweep_over_seed_reports_mean_of_replicates(tmp_path, folds):
    dataset = replace(DATASET, sites=np.arange(32) % 4, sites_name="site")
    jobs = [{"seed": seed, "folds": folds} for seed in (0, 1, 2)]
    runs, _, pages = write_sweep(tmp_path, jobs, dataset)
    mean = np.mean([run.record.estimate.balanced_accuracy for run in runs])
    assert [len(find_headlines(page)) for page in pages] == [1] * 4
    assert all(f">{mean:.3f}</strong>" in page and "3 replicates" in page for page in pages)
    assert "the random seeds 0, 1 and 2" in pages[0]
    assert not re.search("same outer folds|best|Ranked", "".join(pages))
    table = pd.read_csv(tmp_path / "comparison.csv")
    assert table["seed"].tolist() == [0, 1, 2]
    assert table["replicate_mean"].tolist() == pytest.approx([mean] * 3)
    assert table["difference"].isna().all()


def test_sweep_over_seed_and_c_ranks_configurations_by_their_mean(tmp_path):
    jobs = [{"kernel": "rbf", "C": C, "seed": seed} for C in (0.01, 1) for seed in (0, 1)]
    runs, (comparison,), pages = write_sweep(tmp_path, jobs)
    scores = np.reshape([run.record.estimate.balanced_accuracy for run in runs], (2, 2))
    assert [row.score.value for row in comparison.rows] == sorted(scores.mean(axis=1))[::-1]
    assert {row.label for row in comparison.rows} == {"C=0.01", "C=1"}
    assert comparison.rows[1].difference.value == pytest.approx(-np.ptp(scores.mean(axis=1)))
    assert find_headlines(pages[0]) == [f"{comparison.corrected.value:.3f}"]
    assert "same outer folds, once with each of 2 random seeds" in pages[0]


def test_sweep_with_other_settings_on_each_seed_has_no_best(tmp_path):
    # As Optuna samples them: only the two worst jobs share a seed.
    values = [(0.01, 0), (0.3, 0), (1, 1), (3, 2)]
    jobs = [{"kernel": "rbf", "C": C, "seed": seed} for C, seed in values]
    _, comparisons, pages = write_sweep(tmp_path, jobs)
    assert len(comparisons) == 3
    assert [find_headlines(page) for page in pages] == [[]] * 5
    assert "No estimate for the whole sweep" in pages[0]
    assert "3 sets with different samples or outer folds" in pages[0]
    assert all("has no best run" in page for page in pages[1:])
    assert keys.build_sweep_summary(comparisons)[0] == []


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_sweep_with_identical_predictions_is_compared_by_time(tmp_path, task):
    dataset = DATASET if task == "classification" else CONTINUOUS_DATASET
    runs, (comparison,), pages = write_sweep(tmp_path, [{"backend": "sklearn"}, {}], dataset)
    assert comparison.corrected is None
    assert "identical predictions" in pages[0]
    assert "backend=native is the fastest" in pages[0]
    assert "inflated by that choice" not in "".join(pages)
    assert comparison.headline.score.value == pytest.approx(runs[0].record.estimate.score, abs=1e-3)


def test_sweep_for_regression_corrects_r2(tmp_path):
    runs, (comparison,), pages = write_sweep(tmp_path, [{"C": 0.01}, {}], CONTINUOUS_DATASET)
    scores = [r2_score(run.predictions["label"], run.predictions["prediction"]) for run in runs]
    table = pd.read_csv(tmp_path / "comparison.csv")
    assert table["r2"].tolist() == pytest.approx(scores[::-1], abs=0.02)
    assert table["difference"][1] == pytest.approx(np.diff(table["r2"])[0])
    assert table["mean_absolute_error"].is_monotonic_increasing
    assert scores[0] < comparison.corrected.value <= comparison.rows[0].score.value
    assert "Corrected R²" in pages[0]
    assert "accuracy" not in "".join(pages)


def test_sweep_report_leads_with_corrected_estimate(runs, sweep_directory, tmp_path):
    directory = shutil.copytree(sweep_directory, tmp_path / "sweep")
    for name, run in runs.items():
        write_report(run, directory / name)

    def read_headlines(*path):
        page = directory.joinpath(*path, "report.html").read_text("utf-8")
        assert not path or 'href="../report.html"' in page
        return find_headlines(page)

    assert [read_headlines(name) for name in runs] == [[], [], []]
    (comparison,) = compare_runs([NamedRun(*item) for item in runs.items()])
    write_comparisons([comparison], directory, is_sweep=True)
    corrected, _ = estimate_corrected_best([run.predictions for run in runs.values()])
    best, *others = (row.runs[0].name for row in comparison.rows)
    assert f"{corrected:.3f}" != f"{runs[best].record.estimate.balanced_accuracy:.3f}"
    assert read_headlines() == read_headlines(best) == [f"{corrected:.3f}"]
    best_page = (directory / best / "report.html").read_text("utf-8")
    assert f"corrected for that choice, the balanced accuracy was {corrected:.3f}" in best_page
    assert [read_headlines(name) for name in others] == [[], []]
    page = (directory / "report.html").read_text("utf-8")
    assert set(re.findall(r'href="(\w+)/report.html"', page)) == set(runs)


def test_compare_experiment_equals_compare_directories(run_compare, sweep_directory, runs):
    client, experiment_id = open_experiment(resolve_uri("runs.db"), "mine")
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
