from dataclasses import fields, replace

import numpy as np
import pytest

from rfesvm.data import load_dataset
from rfesvm.notes import WITHHELD, Note, Public
from rfesvm.report import write_redacted_run
from rfesvm.report.plotting import Plot
from rfesvm.results import SavedRun, load_model, save_results
from rfesvm.results.redaction import redact_settings
from tests.results.runs import fit_run, make_dataset, make_regression_dataset
from tests.results.test_earlier_formats import FIXTURES

MARKER = "MRN73"


@pytest.fixture(autouse=True)
def render_figure_text_only(monkeypatch):
    def list_texts(plot):
        artists = plot.build_figure().findobj(lambda artist: hasattr(artist, "get_text"))
        return {"svg": " ".join(artist.get_text() for artist in artists).encode()}

    monkeypatch.setattr(Plot, "files", property(list_texts))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("make", [make_dataset, make_regression_dataset])
def test_write_redacted_run_marker_in_ids_sites_notes_and_settings_is_in_no_file(make, tmp_path):
    data, path = make(), tmp_path / "study.csv"
    rows = np.arange(len(data.y))
    data.X.assign(
        label=data.y,
        id=[f"{MARKER}-{row}" for row in rows],
        site=[f"{MARKER}-site-{row % 2}" for row in rows],
        ward=[f"{MARKER}-ward" if row else "other" for row in rows],
        doctor=[f"{MARKER}-doctor-{row % 3}" for row in rows],
    ).to_csv(path, index=False)
    settings = {"label": "label", "sites": "site", "where": {"ward": [f"{MARKER}-ward"]}}
    dataset = load_dataset(path, **settings)
    notes = [Note("No {what} for {ids}.", what=Public("label"), ids=MARKER), f"Untyped {MARKER}."]
    dataset = replace(dataset, notes=notes, set_aside=dataset.set_aside | {"x": f"as {MARKER}"})
    settings = {"data": settings | {"extract": {"groups": MARKER}}, "output_dir": f"ward={MARKER}"}
    run = fit_run(
        dataset, {"folds": 3, "baselines": []}, settings=settings, size=1, harmonization="combat"
    )
    save_results(run, tmp_path / "run")
    assert (tmp_path / "run" / "result.json").read_text("utf-8").count(MARKER) > 8

    write_redacted_run(SavedRun.load(tmp_path / "run"), tmp_path / "remote")
    files = read_files(tmp_path / "remote")
    assert [name for name, content in files.items() if MARKER.encode() in content] == []
    assert f"No label for {WITHHELD}.".encode() in files["report.html"]
    tables = {name for name in files if not name.endswith(".svg")}
    assert tables == {"result.json", "report.html", "candidates.csv", "features.csv", "weights.csv"}
    per_sample = {
        "feature_values",
        "components",
        "site_components",
        "predicted_observed",
        "residuals",
    }
    assert not {f"{name}.svg" for name in per_sample} & files.keys()
    remote = SavedRun.load(tmp_path / "remote").record
    assert remote.estimate.scores == run.record.estimate.scores
    assert "training_samples" not in remote.data.schema


def test_redact_keeps_every_field_without_text_of_samples():
    record = fit_run(make_dataset()).record
    redacted = fit_run(make_dataset()).redact().record
    names = [item.name for item in fields(record)]
    assert [name for name in names if getattr(record, name) != getattr(redacted, name)] == ["data"]
    assert replace(redacted.data, schema=record.data.schema) == record.data


@pytest.mark.parametrize(
    ("kernel", "keep", "expected"),
    [
        ("linear", "sex", {"model.skops", "weights.csv"}),
        ("linear", "site", set()),
        ("rbf", "sex", set()),
    ],
)
def test_save_results_redacted_run_has_model_only_without_samples_or_sites(
    kernel, keep, expected, tmp_path
):
    sites = np.array(["north", "south"] * 12)
    data = make_dataset(sites=sites, sites_name="site", keep=[keep])
    data.X[keep] = sites
    run = fit_run(data, kernel=kernel)
    save_results(run.redact(), tmp_path)
    assert {"model.skops", "weights.csv"} & read_files(tmp_path).keys() == expected
    if expected:
        predictions = load_model(tmp_path / "model.skops").predict(data.X)
        assert predictions.tolist() == run.model.predict(data.X).tolist()


def test_redact_earlier_format_withholds_untyped_sentences():
    run = SavedRun.load(FIXTURES / "format-2" / "run")
    redacted = run.redact().record
    assert len(run.record.list_notes()) == 4
    assert {*redacted.list_notes(), *redacted.data.set_aside.values()} == {WITHHELD}


def test_redact_settings_unknown_data_key_is_withheld():
    data = {"label": "y", "where": None, "sample_columns": None, "exclude": ["name"]}
    settings = {"data": data, "C": 1, "output_dir": "run"}
    assert redact_settings(settings) == settings
    private = {"where": {"id": ["a", "b"]}, "new_key": "c"}
    assert redact_settings(settings | {"data": data | private}) == {
        "data": data | {"where": {"id": [WITHHELD]}, "new_key": WITHHELD},
        "C": 1,
        "output_dir": WITHHELD,
    }
