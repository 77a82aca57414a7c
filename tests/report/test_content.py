"""What the pages say. Figures are left out, for speed."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

from rfesvm.evaluation import evaluate_cohort
from rfesvm.report import write_cohort_report, write_report
from rfesvm.report.figures.chart import Chart
from rfesvm.report.findings import describe_findings, describe_label_rule
from tests.results.runs import fit_run, make_dataset


@pytest.fixture(autouse=True)
def skip_rendering(monkeypatch):
    monkeypatch.setattr(Chart, "render_files", lambda _: {"svg": b""})


@pytest.fixture(scope="module")
def run():
    rows = np.arange(48)
    design = {"groups": rows // 2, "groups_name": "subject", "confounds": ["f"]}
    data = make_dataset(class_size=24, sites=rows // 2 % 2, sites_name="scanner", **design)
    data.X["a2"] = 2 * data.X["a"]
    return fit_run(data, {"folds": 4, "baselines": ["all_features"]}, size=2)


def read_section(directory, section_id=None):
    """Return the text from the element `section_id`, or from the top, to the next section's end."""
    page = (directory / "report.html").read_text("utf-8")
    start = page.index(f'<section id="{section_id}"' if section_id else "<header>")
    text = re.sub("<[^>]*>", "", page[start : page.index("</section>", start)])
    return " ".join(unescape(text).split())


def test_report_top_has_design_and_every_interval(run, tmp_path):
    write_report(run, tmp_path)
    top = read_section(tmp_path)
    for phrase in (
        "Groupssubject (24)",
        "Sitesscanner (2)",
        "Confoundsf",
        "patient (24, positive)",
    ):
        assert phrase in top
    assert len(run.record.estimate.intervals) == 8
    for low, high in run.record.estimate.intervals.values():
        assert f"{low:.3f} to {high:.3f}".replace("-", "−") in top


def test_report_effect_size_caption_names_adjustments(run, tmp_path):
    write_report(run, tmp_path)
    assert (
        "the rank correlation with the class, within sites, adjusted for the confounds, "
        "positive if higher in patient. q:"
    ) in read_section(tmp_path, "features")


def test_report_effect_size_caption_names_multiclass_and_categorical_measures(tmp_path):
    data = make_dataset(tuple("xyz"))
    write_report(fit_run(replace(data, X=data.X.assign(sex=["f", "m"] * 18))), tmp_path)
    assert (
        "the rank correlation ratio with the class. For a categorical feature it is Cramér’s V."
    ) in read_section(tmp_path, "features")


def test_report_tables_have_sites_subjects_and_baselines(run, tmp_path):
    write_report(run, tmp_path)
    estimate = run.record.estimate
    for site, predictions in run.predictions.groupby("site"):
        is_correct = predictions["label"] == predictions["prediction"]
        assert f"{site} 24 {is_correct.mean():.3f}" in read_section(tmp_path, "sites")
    subjects = read_section(tmp_path, "subjects")
    assert f"Sample 48 {estimate.balanced_accuracy:.3f}" in subjects
    assert f"Subject 24 {estimate.by_subject['balanced_accuracy']:.3f}" in subjects
    for name in ("all_features", "covariates"):
        baseline = estimate.baselines[name]
        expected = f"{baseline['label'][1:]} {baseline['balanced_accuracy']:.3f}"
        assert expected in read_section(tmp_path, "baselines")


def test_report_baseline_win_and_caveat_are_stated(run, tmp_path, monkeypatch):
    estimate = run.record.estimate
    baselines = {"all_features": estimate.baselines["all_features"] | {"outcome": "worse"}}
    estimate = replace(estimate, baselines=baselines, caveat="explained by the sites")
    monkeypatch.setattr(run, "record", replace(run.record, estimate=estimate))
    write_report(run, tmp_path)
    assert "The baseline won" in read_section(tmp_path, "baselines")
    assert "This score is explained by the sites." in read_section(tmp_path, "estimate")
    assert "which is explained by the sites" in describe_findings(run)


def test_report_features_name_their_replacements(run, tmp_path):
    write_report(run, tmp_path)
    (replacement,) = {"a", "a2"} - set(run.record.selected_features)
    assert f"≈ {replacement} (1.00)" in read_section(tmp_path, "features")
    assert run.features["replacements"].tolist().count(replacement) == 1


@pytest.mark.parametrize(
    ("q_values", "expected"),
    [((0.01, 0.04), "all were"), ((0.01, 0.05), "1 was"), ((0.3, np.nan), "none was")],
)
def test_findings_count_selected_features_below_threshold(run, monkeypatch, q_values, expected):
    monkeypatch.setattr(run, "features", run.features.assign(q_value=[*q_values, 0, 0, 0, 0]))
    assert f"Of these, {expected} associated with the class" in describe_findings(run)


def test_label_rule_balanced_weights_names_prevalence_threshold(run):
    parameters = run.record.selector | {"class_weight": "balanced"}
    record = replace(run.record, selector=parameters, class_counts=[36, 12])
    assert re.search(r"labeled patient .* 0\.25, rather than 0\.5", describe_label_rule(record))
    assert "weighted" not in describe_label_rule(run.record)


@pytest.mark.parametrize(
    ("rows", "headline"),
    [
        (slice(None), "Balanced accuracy on this cohort"),
        (slice(12), "Accuracy on this cohort"),
        (slice(0), "No estimate of performance"),
    ],
)
def test_cohort_report_headline_fits_the_labeled_classes(run, tmp_path, rows, headline):
    cohort = make_dataset(seed=1)
    X, y = cohort.X.assign(a2=2 * cohort.X["a"]), cohort.y[rows]
    predictions = pd.DataFrame({"prediction": run.model.predict(X)})
    scores = evaluate_cohort(run.model, X[rows], y) if len(y) else None
    write_cohort_report(run, predictions, scores, tmp_path, name="<new>.csv", n_excluded=3)
    top = read_section(tmp_path)
    if scores:
        headline += f" {(predictions['prediction'][rows] == y).mean():.3f} 95% confidence interval"
    for phrase in (headline, "<new>.csv", "3 samples from the training data"):
        assert phrase in top
    assert (tmp_path / "figures" / "calibration.svg").exists() == (len(set(y)) == 2)
