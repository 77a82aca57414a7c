from typing import NamedTuple

import pytest
import yaml

from rfesvm.app.cli.main import main
from tests.app.command.support import read_result, write_table


class CommandOutput(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run every test in a directory that holds only data.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    write_table(tmp_path / "data.csv")
    return tmp_path


@pytest.fixture
def disabled_report(monkeypatch):
    """Skip the figures, which take most of a small run's time and have their own tests."""
    monkeypatch.setattr("rfesvm.report.write_report", lambda *_: None)


@pytest.fixture
def run_command(capsys):
    """Run the command in this process."""

    def run_main(*arguments):
        capsys.readouterr()
        status = main(list(arguments))
        return CommandOutput(status, *capsys.readouterr())

    return run_main


@pytest.fixture
def run_untracked(run_command, disabled_report):
    """Run without MLflow, require success, and return the content of result.json and stdout."""

    def run_and_read(*arguments, path="data.csv", output_directory="run"):
        fixed = ["tracking=none", "n_jobs=1", f"output_dir={output_directory}"]
        output = run_command(path, *fixed, *arguments)
        assert output.status == 0, output.stderr
        return read_result(output_directory), output.stdout

    return run_and_read


@pytest.fixture
def resolve_settings(run_command):
    """Return the settings that `--cfg` prints."""

    def run_cfg(*arguments):
        output = run_command("--cfg", *arguments)
        assert output.status == 0, output.stderr
        return yaml.safe_load(output.stdout)

    return run_cfg
