"""Run the Python blocks and the `rfesvm` commands of every page of the manual."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rfesvm.app.cli.main import main
from tests.synthetic import make_classification_data

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(<!-- not run: [^\n]*-->\n+)?^```(python|sh)\n(.*?)^```", re.M | re.S)


def find_examples(page):
    """Return (language, code) for each Python block and each `rfesvm` command of `page`."""
    examples = []
    for skip_marker, language, code in BLOCK.findall(page.read_text("utf-8")):
        if skip_marker:
            continue
        if language == "python":
            examples.append((language, code))
        else:
            lines = code.replace("\\\n", " ").splitlines()
            examples += [(language, line) for line in lines if line.split()[:1] == ["rfesvm"]]
    return examples


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if find_examples(page)
]


def make_patient_table(n_samples, seed, first_id):
    X, y = make_classification_data(n_samples, 6, shift=2.0, seed=seed)
    rng = np.random.default_rng(seed + 100)
    numbers = first_id + np.arange(n_samples)
    metadata = {
        "id": [f"S{number:03}" for number in numbers],
        "diagnosis": np.array(["healthy", "ill"])[y],
        "age": rng.integers(40, 80, n_samples),
        "site": rng.permutation(np.resize(["north", "south", "west"], n_samples)),
        "subject": [f"P{number:03}" for number in numbers],
    }
    features = pd.DataFrame(X.round(3), columns=[f"f{index}" for index in range(1, 7)])
    return pd.DataFrame(metadata).join(features)


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    with chdir(directory):
        training = make_patient_table(36, seed=0, first_id=1)
        training.to_csv("data.csv", index=False)
        training.to_excel("patients.xlsx", index=False)
        make_patient_table(20, seed=1, first_id=101).to_csv("new.csv", index=False)
        assert main(["data.csv", "output_dir=rfesvm-runs/my-run", "tracking=none"]) == 0
    return directory


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples_succeed(page, example_files, tmp_path, monkeypatch, blank_figures):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # starting workers takes longer than the examples
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "examples"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    namespace = {"__name__": "example"}
    for language, code in find_examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            assert main(shlex.split(code, comments=True)[1:]) == 0, code
