"""The plugin of docs/extending.md, extracted from that page and installed with pip."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.classic import CLASSIC_ARGUMENTS, make_classic_selector
from tests.synthetic import make_classification_data

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8").partition("## A backend")[2]
COMMAND = ["-c", "import sys; from rfesvm.app.cli.main import main; sys.exit(main())"]


@pytest.fixture(scope="module")
def package_directory(tmp_path_factory):
    package_directory = tmp_path_factory.mktemp("plugin")
    project, module, tests = re.findall(r"```(?:toml|python)\n(.*?)```", PAGE, re.DOTALL)
    source = package_directory / "source"
    source.mkdir()
    (source / "pyproject.toml").write_text(project)
    (source / "rfesvm_slsqp.py").write_text(module)
    (package_directory / "test_slsqp.py").write_text(tests)
    pip_options = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    process = run_python(
        package_directory, "-m", "pip", "install", *pip_options, "--target=site", "./source"
    )
    assert process.returncode == 0, process.stderr
    return package_directory


def run_python(directory, *arguments):
    environment = os.environ | {"PYTHONPATH": str(directory / "site")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


def test_command_passes_option_to_installed_plugin(package_directory):
    values, y = make_classification_data(20, 3, shift=2)
    X = pd.DataFrame(values).add_prefix("gene")
    X.assign(label=y).to_csv(package_directory / "data.csv", index=False)
    command = [*COMMAND, "data.csv", "backend=slsqp", "tracking=none", "evaluation=none"]
    command += CLASSIC_ARGUMENTS

    process = run_python(package_directory, *command, "backend.max_iter=500", "output_dir=run")
    assert process.returncode == 0, process.stderr
    result = json.loads((package_directory / "run" / "result.json").read_text())
    assert result["settings"]["backend"] == {"name": "slsqp", "max_iter": 500}
    expected = make_classic_selector(backend="sklearn").fit(X, y).history_["score"].tolist()
    assert pd.read_csv(package_directory / "run" / "candidates.csv")["score"].tolist() == expected

    # With one iteration the fit violates the KKT conditions, which RefitBackend detects.
    process = run_python(package_directory, *command, "backend.max_iter=1")
    assert (process.returncode, "could not be solved" in process.stderr) == (2, True)


def test_installed_plugin_passes_contract(package_directory):
    process = run_python(package_directory, "-m", "pytest", "-q", "test_slsqp.py")
    assert process.returncode == 0, process.stdout


def test_bundled_plugins_import_only_documented_modules():
    allowed = set(re.findall(r"`(rfesvm[\w.]+)`", PAGE.partition("A plugin may import")[2]))
    imported = {
        node.module if isinstance(node, ast.ImportFrom) else alias.name
        for file in (ROOT / "plugins" / "rfesvm_plugins").glob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    rfesvm_modules = {name for name in imported if name.startswith("rfesvm")}
    assert "rfesvm.core.refit" in rfesvm_modules
    assert rfesvm_modules <= allowed
