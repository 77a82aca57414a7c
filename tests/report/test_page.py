import shutil
from html import escape
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from rfesvm.report import write_report
from rfesvm.report.page import mark_up_name
from tests.results.runs import SPECIAL_NAMES, fit_run, make_dataset

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
FIGURES = [
    *("estimate_by_size", "roc_curves", "confusion_matrix", "calibration"),
    *("feature_values", "components", "precision_recall", "decision_curve", "score_by_size"),
    *("selection_frequency", "weights", "candidates_by_round", "permutation_null"),
]
CLASSES = ("<i>a</i>", "良性" + "W" * 70)


@pytest.fixture(scope="module")
def run():
    """A run that selects every special name."""
    notes = ["Rows that share <s>visit</s> are alike."]
    data = make_dataset(CLASSES, SPECIAL_NAMES, set_aside={"<u>id</u>": "an id"}, notes=notes)
    return fit_run(data, {"folds": 3, "permutations": 4}, size=len(SPECIAL_NAMES))


@pytest.fixture(scope="module")
def directory(run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    write_report(run, directory)
    return directory


def test_write_report_saves_each_figure_as_svg_with_text_and_png(directory):
    assert {path.name for path in (directory / "figures").iterdir()} == {
        f"{name}.{suffix}" for name in FIGURES for suffix in ("svg", "png")
    }
    for name in ("selection_frequency", "weights"):
        texts = ElementTree.parse(directory / "figures" / f"{name}.svg").findall(".//{*}text")
        assert {text.text for text in texts} >= set(SPECIAL_NAMES)


@pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on PATH")
def test_report_in_browser_fits_each_width_and_shows_names_as_text(run, directory):
    address, problems, requests = (directory / "report.html").as_uri(), [], []
    estimate = run.record.estimate
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda event: problems.append(event))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)

        for media, width in (("screen", 1400), ("screen", 530), ("print", 672)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            displayed = page.locator("figure img").evaluate_all(
                "images => images.filter(i => i.naturalWidth && i.width > 400)"
                ".map(i => i.parentElement.id)"
            )
            assert displayed == FIGURES

        assert page.inner_text(".figure strong") == f"{estimate.balanced_accuracy:.3f}"
        assert estimate.verdict in page.inner_text("#estimate")
        assert f"Sensitivity for {run.record.positive_class}" in page.inner_text("#estimate")
        assert sorted(page.locator("#features tbody th > bdi").all_inner_texts()) == sorted(
            SPECIAL_NAMES
        )
        assert CLASSES[0] in page.inner_text("#methods")
        assert "Set aside (an id): <u>id</u>" in page.inner_text("#reading")
        assert run.record.data.notes[0] in page.inner_text("#reading")
    assert problems == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_write_report_without_estimate_claims_none(tmp_path):
    run = fit_run(make_dataset(names="a"), kernel="rbf", C=1e-8)
    write_report(run, tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "No estimate of performance" in page
    assert "optimistic" in page
    assert "95%" not in page
    assert escape(run.record.notes[0], quote=False) in page
    figures = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert figures == {"feature_values", "score_by_size", "candidates_by_round"}


def test_mark_up_name_long_name_breaks_only_at_separators():
    markup = mark_up_name("log-sigma-0.5_glszm.LargeArea<b>")
    assert markup.striptags() == "log-sigma-0.5_glszm.LargeArea<b>"
    parts = str(markup).partition(">")[2].removesuffix("</bdi>").split("<wbr>")
    assert parts == ["log-", "sigma-", "0.5_", "glszm.", "LargeArea&lt;b&gt;"]
