"""What the pages say. Figures are left out, for speed."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

from rfesvm.evaluation import evaluate_cohort
from rfesvm.notes import Note
from rfesvm.report import write_cohort_report, write_report
from rfesvm.report.findings import describe_findings
from rfesvm.report.plotting import Plot
from rfesvm.report.summary import format_run_summary
from rfesvm.report.tasks import get_presentation
from tests.results.runs import fit_run, make_dataset, make_regression_dataset


@pytest.fixture(autouse=True)
def skip_rendering(monkeypatch):
    monkeypatch.setattr(Plot, "files", {"svg": b""})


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
        "the rank correlation with the class (positive if higher in patient), within sites, "
        "adjusted for the confounds. q:"
    ) in read_section(tmp_path, "features")


def test_report_effect_size_caption_names_multiclass_and_categorical_measures(tmp_path):
    data = make_dataset(tuple("xyz"))
    write_report(fit_run(replace(data, X=data.X.assign(sex=["f", "m"] * 18))), tmp_path)
    assert (
        "the rank correlation ratio with the class. A categorical feature’s has no sign."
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
    assert "Worse" in read_section(tmp_path, "baselines")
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
    assert re.search(
        r"labeled patient .* 0\.25, rather than 0\.5",
        get_presentation(record).describe_label_rule(),
    )
    assert "weighted" not in get_presentation(run.record).describe_label_rule()


def test_feature_table_has_a_column_for_each_class(run, tmp_path):
    write_report(run, tmp_path)
    text, data = read_section(tmp_path, "features"), make_dataset(class_size=24)
    assert "Featurecontrol patient Effect sizeq" in text
    medians = data.X["b"].groupby(data.y).median()
    assert re.search(" .*".join(f"{median:.3g}" for median in medians).replace("-", "−"), text)


@pytest.mark.parametrize(
    ("noise_frequency", "is_shown"), [(1.0, False), (None, False), (0.5, True)]
)
def test_selection_frequency_is_shown_only_above_noise(
    run, tmp_path, monkeypatch, noise_frequency, is_shown
):
    frequencies = dict(zip(run.record.selected_features, (1.0, 0.25), strict=True))
    estimate = replace(
        run.record.estimate, selection_frequency=frequencies, noise_frequency=noise_frequency
    )
    monkeypatch.setattr(run, "record", replace(run.record, estimate=estimate))
    write_report(run, tmp_path)
    summary = "".join(format_run_summary(run)).partition("Chosen features")[2]
    for text in (read_section(tmp_path, "features"), summary):
        assert ("100%" in text) is is_shown
        assert "25%" not in text


def test_warning_note_is_shown_once_beside_the_estimate(run, tmp_path, monkeypatch):
    warning = Note("Days alone determines the label.", kind="warning")
    data = replace(run.record.data, notes=[Note("An ordinary note."), warning])
    monkeypatch.setattr(run, "record", replace(run.record, data=data))
    write_report(run, tmp_path)
    assert f"Warning. {warning}" in read_section(tmp_path, "estimate")
    assert (tmp_path / "report.html").read_text("utf-8").count(warning) == 1
    summary = format_run_summary(run)
    assert f"Warning: {warning}" in summary[: summary.index("")]
    assert "An ordinary note." not in "".join(summary)


def test_size_table_lists_the_features_that_refitting_at_each_size_selects(tmp_path):
    data, parameters = make_dataset(names="abcdefghijkl"), {"C": "auto", "strategy": "hybrid"}
    run = fit_run(data, {"folds": 3, "baselines": []}, size="cv", **parameters)
    write_report(run, tmp_path)
    text, summary = read_section(tmp_path, "sizes"), "\n".join(format_run_summary(run))
    assert "size=4" in text
    assert "slightly optimistic" in text
    assert "slightly optimistic" in summary
    for item in run.record.estimate.by_size:
        size, score = item["size"], item["balanced_accuracy"]
        assert f"{size} {score:.3f}" in text
        assert re.search(rf"\n{size} +{score:.3f}", summary)
        refitted = fit_run(data, size=size, **parameters).record.selected_features
        assert run.record.subsets_by_size[str(size)] == refitted
    (first,) = run.record.subsets_by_size["1"]
    assert re.search(rf"\n1 .* {first}\n", summary)


def test_report_and_summary_give_each_block(tmp_path):
    blocks = {"proteins": list("abc"), "lipids": list("def")}
    run = fit_run(make_dataset(blocks=blocks), {"folds": 3, "baselines": [], "blocks": blocks})
    assert run.features.set_index("feature")["block"].to_dict() == {
        name: block for block, names in blocks.items() for name in names
    }
    write_report(run, tmp_path)
    assert "Blocksproteins (3), lipids (3)" in read_section(tmp_path)
    assert "proteins" in read_section(tmp_path, "features")
    assert list(run.record.estimate.by_block) == list(blocks)
    for name, item in run.record.estimate.by_block.items():
        score = f"{item['balanced_accuracy']:.3f}"
        assert f"{name} {score}" in read_section(tmp_path, "blocks")
        assert re.search(f"{name} +{score}", "\n".join(format_run_summary(run)))


def test_regression_report_and_summary_give_r2_and_mae_and_name_no_class(tmp_path):
    data = make_regression_dataset(sites=np.arange(30) % 2, sites_name="scanner")
    run = fit_run(data, {"folds": 3})
    write_report(run, tmp_path)
    errors = run.predictions["label"] - run.predictions["prediction"]
    page, summary = (tmp_path / "report.html").read_text("utf-8"), " ".join(format_run_summary(run))
    for text in (read_section(tmp_path), summary):
        assert re.search(
            rf"R² .*{run.record.estimate.r2:.3f}.*MAE ?{errors.abs().mean():.3g}", text
        )
    assert f"age: mean {data.y.mean():.3g}" in read_section(tmp_path)
    text = re.sub("<style.*</style>|<[^>]*>", "", page, flags=re.DOTALL) + summary
    assert not re.findall(r"\bclass(?:es|ifier)?\b|accuracy|AUC|None|\bnan\b", text)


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
