"""Each study runs in miniature, and prints its tables."""

import re

import numpy as np
import pandas as pd
import pytest

from experiments.studies import (
    coverage,
    noise,
    probabilities,
    public_data,
    regression_coverage,
    selection_bias,
    site_coverage,
    strategies,
    subsets,
    sweep_bias,
)
from experiments.studies.generate import Population
from experiments.studies.regression_coverage import Design
from rfesvm import nested_estimate


@pytest.fixture(autouse=True)
def shrink_studies(monkeypatch):
    def estimate_with_few_folds(*arguments, **options):
        reduced = {"folds": 2, "permutations": min(options.get("permutations", 0), 1)}
        return nested_estimate(*arguments, **options | reduced)

    for study in (coverage, noise, public_data, regression_coverage, subsets, sweep_bias):
        monkeypatch.setattr(study, "nested_estimate", estimate_with_few_folds)
    monkeypatch.setattr(noise, "LeaveOneOut", lambda: 2)
    monkeypatch.setattr(probabilities, "CASES", probabilities.CASES[::10])
    monkeypatch.setattr(regression_coverage, "DESIGNS", {"small": Design(20, 5, 0.5, 2)})
    monkeypatch.setattr(site_coverage, "SAMPLES_PER_SITE", {3: 30})
    monkeypatch.setattr(subsets, "N_WIDE_NOISE_FEATURES", 20)
    monkeypatch.setattr(sweep_bias, "GRID", sweep_bias.GRID[::6])


@pytest.fixture
def data_file(tmp_path):
    X, y, _ = Population(20, 2, 1.5).draw_samples((12, 12), np.random.default_rng(0))
    path = tmp_path / "generated.csv"
    pd.DataFrame(X).add_prefix("gene").assign(label=y).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    ("study", "arguments", "last_row"),
    [
        (noise, "--sets 2", "17 subjects"),
        (coverage, "--sets 1 --first-seed 4", "under 60 samples"),
        (regression_coverage, "--sets 1", "small"),
        (site_coverage, "--sets 1", "regression, different"),
        (subsets, "--sets 2", "signal"),
        (probabilities, "--sets 2", "100 / 60 / 40"),
        (sweep_bias, "--sets 2", "4 informative features"),
        (strategies, "--features 20 --seeds 2", "no selection"),
    ],
)
def test_study_on_generated_data_prints_table(study, arguments, last_row, capsys):
    study.main(arguments.split())
    printed = capsys.readouterr().out
    assert re.search(rf"\| {last_row}.* \| [\d.]+", printed)
    assert "nan" not in printed


def test_selection_bias_shuffled_labels_bias_only_search_score(data_file, capsys):
    selection_bias.main([str(data_file), "--real", "2", "--shuffles", "5"])
    cells = capsys.readouterr().out.strip().splitlines()[-1].split(" | ")
    assert float(cells[1]) < 0.25
    assert float(cells[2].split()[0]) > 0.35


def test_public_data_existing_page_replaces_only_its_table(data_file):
    table = pd.read_csv(data_file)
    table.iloc[::2].to_csv(data_file, index=False)
    table.iloc[1::2].to_csv(data_file.with_name("other.csv"), index=False)
    page = data_file.with_name("results.md")
    page.write_text("Above\n<!-- public data: start -->\nstale\n<!-- public data: end -->\nBelow\n")
    public_data.main([str(data_file.parent), "--seeds", "2", "--page", str(page)])
    lines = page.read_text("utf-8").splitlines()
    assert (lines[0], lines[-1], len(lines)) == ("Above", "Below", 10)
    assert re.match(r"\| generated \| 12 × 20 \| [\d.]+ \|", lines[4])
    assert lines[6].startswith("| mean |")
    assert "nan" not in lines[6]
