"""Two published kinds of study run from their files to a report, for both tasks."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from tests.app.command.support import read_result

SETTINGS = ["tracking=none", "n_jobs=1", "evaluation.folds=3", "evaluation.baselines=[]"]
METRICS = {"classification": balanced_accuracy_score, "regression": r2_score}
PROTEINS, METABOLITES = [f"IL{i}" for i in range(8)], [f"m{i}" for i in range(6)]

pytestmark = [pytest.mark.parametrize("task", METRICS), pytest.mark.usefixtures("blank_figures")]


def make_study(task, seed, n_samples=90):
    """Return proteins, of which three follow the outcome, noise metabolites, and the outcome."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"{'AB'[seed]}{number:05x}" for number in rng.choice(10**6, n_samples, False)])
    latent = rng.normal(size=n_samples)
    if task == "classification":
        latent = rng.permutation(np.resize([-1.0, 1.0], n_samples))
    proteins = pd.DataFrame(rng.normal(8, size=(n_samples, 8)), ids, PROTEINS)
    proteins.iloc[:, :3] += latent[:, None]
    metabolites = pd.DataFrame(rng.normal(5, size=(n_samples, 6)), ids, METABOLITES)
    y = (latent > 0).astype(int) if task == "classification" else (50 + 10 * latent).round(2)
    tables = proteins.round(4), metabolites.round(4), pd.DataFrame({"outcome": y}, ids)
    return [table.rename_axis("sample_id") for table in tables]


def write_assays(task, seed, directory):
    """Write the three tables in different orders, formats and orientations."""
    Path(directory).mkdir()
    proteins, metabolites, outcome = make_study(task, seed)
    proteins.to_csv(f"{directory}/proteins.csv")
    metabolites[::-1].T.to_csv(f"{directory}/metabolites.tsv", sep="\t", index_label="metabolite")
    outcome.sample(frac=1, random_state=0).to_csv(f"{directory}/outcome.csv")
    return proteins.join([metabolites, outcome])


def read_predictions(output):
    assert output.status == 0, output.stderr
    return pd.read_csv(io.StringIO(output.stdout))


def test_two_assays_equal_the_merged_table_and_predict(run_command, task):
    write_assays(task, 0, "a").to_csv("merged.csv")
    arguments = ["data.labels_from=a/outcome.csv", "data.label=outcome", "data.keep=m0", *SETTINGS]
    output = run_command(
        "a/proteins.csv", "data.join=[a/metabolites.tsv]", *arguments, "output_dir=run"
    )
    assert output.status == 0, output.stderr
    assert run_command("merged.csv", *arguments[1:], "output_dir=merged").status == 0
    joined, merged = read_result("run"), read_result("merged")
    assert joined["selected_features"] == merged["selected_features"]
    assert joined["estimate"]["interval"] == merged["estimate"]["interval"]
    blocks = joined["estimate"]["by_block"]
    assert blocks["metabolites"]["difference_interval"][0] > 0
    assert blocks["proteins"]["difference_interval"][0] < 0
    assert "metabolites" in Path("run/report.html").read_text("utf-8")

    write_assays(task, 1, "b").to_csv("new.csv")
    expected = read_predictions(run_command("predict", "merged", "new.csv"))
    arguments = ["b/proteins.csv", "data.join=b/metabolites.tsv", "data.labels_from=b/outcome.csv"]
    pd.testing.assert_frame_equal(
        read_predictions(run_command("predict", "run", *arguments)), expected
    )
    refusal = run_command("predict", "run", "b/proteins.csv")
    assert refusal.status == 2
    assert re.search("'m0'.*'metabolites'; data.join", refusal.stderr)


@pytest.mark.usefixtures("disabled_report")
def test_predict_needs_only_blocks_with_a_chosen_feature(run_command, task):
    write_assays(task, 0, "a")
    arguments = ["a/metabolites.tsv", "data.join=a/proteins.csv", "data.labels_from=a/outcome.csv"]
    output = run_command(*arguments, *SETTINGS[:2], "evaluation=none", "size=2", "output_dir=run")
    assert output.status == 0, output.stderr
    assert set(read_result("run")["selected_features"]) < set(PROTEINS)
    expected_ids = write_assays(task, 1, "b").index.tolist()
    assert (
        read_predictions(run_command("predict", "run", "b/proteins.csv"))["id"].tolist()
        == expected_ids
    )


@pytest.mark.usefixtures("disabled_report")
def test_cohort_of_another_laboratory_is_retrained_mapped_and_rescaled(run_command, task):
    proteins, _, outcome = make_study(task, 0)
    proteins.join(outcome).to_csv("study.csv")
    assert run_command("study.csv", "data.label=outcome", *SETTINGS, "output_dir=run").status == 0
    proteins, _, outcome = make_study(task, 1, n_samples=300)
    proteins, y = proteins.drop(columns="IL0"), outcome["outcome"]
    proteins.to_csv("unshifted.csv")
    (1.5 * proteins).to_csv("other lab.csv")
    is_classification = task == "classification"
    (outcome == 0 if is_classification else outcome).to_csv("labels.csv")

    refusal = run_command("predict", "run", "other lab.csv")
    assert (refusal.status, "'IL0'" in refusal.stderr) == (2, True)
    command = shlex.split(refusal.stderr.partition("that it has: rfesvm ")[2])
    assert run_command(*command).status == 0
    (retrained,) = map(str, Path("rfesvm-runs").iterdir())

    arguments = ["predict", retrained, "other lab.csv", "data.labels_from=labels.csv"]
    if is_classification:
        mismatch = run_command(*arguments)
        assert mismatch.status == 2
        assert re.search("'False' and 'True'.*'0' and '1'.*data.class_map", mismatch.stderr)
        hint = run_command(*arguments, "data.class_map={True:1,False:0}").stderr
        arguments += shlex.split(re.search("may be reversed.*; (.*) reads them", hint)[1])
    output = run_command(*arguments)
    assert "rescale=true" in output.stderr
    assert "reversed" not in output.stderr
    shifted_score = METRICS[task](y, read_predictions(output)["prediction"])

    output = run_command(*arguments, "rescale=true", "output_dir=cohort")
    assert output.status == 0, output.stderr
    rescaled = pd.read_csv("cohort/predictions.csv")
    unshifted = run_command("predict", retrained, "unshifted.csv")
    assert "rescale" not in unshifted.stderr
    score = METRICS[task](y, rescaled["prediction"])
    assert score == pytest.approx(
        METRICS[task](y, read_predictions(unshifted)["prediction"]), abs=0.03
    )
    assert score > shifted_score + 0.2
    report = Path("cohort/report.html").read_text("utf-8")
    for text in (report, output.stderr):
        assert all(f"{value:.3f}".replace("-", "−") in text for value in (score, shifted_score))
    assert "without labels" in report.partition('id="methods"')[2]
    assert Path("cohort/figures/shifts.svg").exists()
    if not is_classification:
        coverage = (
            y.reset_index(drop=True)
            .between(rescaled["prediction_low"], rescaled["prediction_high"])
            .mean()
        )
        assert 0.8 < coverage < 0.97
        assert f"contained {coverage:.0%} of the outcomes" in report
