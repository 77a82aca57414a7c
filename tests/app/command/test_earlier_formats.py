"""Runs that an earlier release started keep their settings, and their scores where valid."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import yaml

from rfesvm.app.execution.checkpoint import CheckpointLog
from rfesvm.settings.migration import upgrade_settings
from tests.app.command.support import read_result, read_tree

FIXTURES = Path(__file__).with_name("release_0_1")
ARGUMENTS = ["data.csv", "tracking=none", "n_jobs=1", "evaluation.folds=3"]


@pytest.fixture(autouse=True)
def _copy_fixtures(working_directory, disabled_report):
    shutil.copytree(FIXTURES, working_directory, dirs_exist_ok=True)


@pytest.fixture
def format_2():
    shutil.copytree(FIXTURES.with_name("release_0_2"), ".", dirs_exist_ok=True)


def assert_release_candidates(directory, name):
    expected = pd.read_csv(f"expected/{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(Path(directory, "candidates.csv")), expected)


def test_matlab_experiment_gives_release_candidates(run_command):
    assert run_command(*ARGUMENTS, "experiment=matlab", "output_dir=run").status == 0
    assert_release_candidates("run", "matlab")


def test_stopped_run_resumes_with_its_own_defaults(run_command):
    arguments = [*ARGUMENTS, "scoring=f1", "output_dir=stopped-run"]
    assert "C was 1 and is now 2" in run_command(*arguments, "C=2").stderr
    output = run_command(*arguments)
    assert (output.status, "Resuming after 5 rounds" in output.stderr) == (0, True)
    assert_release_candidates("stopped-run", "run")
    result = read_result("stopped-run")
    # Today's default positive class would be cancer.
    assert result["positive_class"] == "normal"
    assert result["estimate"]["balanced_accuracy"] == pytest.approx(0.55)
    assert "already finished" in run_command(*arguments).stderr


def test_stopped_sweep_resumes_with_its_own_defaults(run_command):
    output = run_command(
        *ARGUMENTS, "-m", "class_weight={cancer:2},null", "output_dir=stopped-sweep"
    )
    assert (output.status, "Resuming after 2 rounds" in output.stderr) == (0, True)
    directories = sorted(Path("stopped-sweep").glob("job*"))
    for directory, name in zip(directories, ["job00", "job01"], strict=True):
        assert_release_candidates(directory, name)


def test_config_file_repeats_its_run(run_command):
    assert run_command("experiment=stopped-run/config.yaml", "output_dir=repeated").status == 0
    assert_release_candidates("repeated", "run")
    # The new config.yaml states every setting that the old one implied.
    assert run_command("experiment=repeated/config.yaml", "output_dir=again").status == 0
    assert_release_candidates("again", "run")


def test_finished_run_reopens_unchanged(run_command, pytestconfig):
    shutil.copytree(pytestconfig.rootpath / "tests/fixtures/format-1", ".", dirs_exist_ok=True)
    tree = read_tree("run")
    settings = "data.keep=site data.confounds=age evaluation=thorough evaluation.folds=4"
    settings += " evaluation.repeats=2 evaluation.permutations=9"
    output = run_command("data.csv", "output_dir=run", *settings.split())
    assert (output.status, "already finished" in output.stderr) == (0, True), output.stderr
    assert f"{read_result('run')['estimate']['balanced_accuracy']:.3f}" in output.stdout
    assert read_tree("run") == tree


@pytest.mark.usefixtures("format_2")
def test_format_2_run_without_inner_cv_replays_its_rounds(run_command, monkeypatch):
    arguments = [*ARGUMENTS, "C=1", "size=best", "scoring=f1", "output_dir=stopped-run"]
    with monkeypatch.context() as patch:
        patch.setattr(CheckpointLog, "add_outcome", Mock(side_effect=KeyboardInterrupt))
        assert "It continues with its saved settings" in run_command(*arguments).stderr
    assert json.loads(Path("stopped-run/.checkpoint/state.json").read_bytes())["format"] == 3
    output = run_command(*arguments)
    assert (output.status, "Resuming after 5 rounds and 0 outer" in output.stderr) == (0, True)
    assert_release_candidates("stopped-run", "run")


@pytest.mark.usefixtures("format_2")
def test_format_2_run_with_inner_cv_restarts_with_its_settings(run_command):
    tree = read_tree("stopped-default")
    assert "seed was 0" in run_command(*ARGUMENTS, "seed=1", "output_dir=stopped-default").stderr
    assert read_tree("stopped-default") == tree
    output = run_command(*ARGUMENTS, "output_dir=stopped-default")
    assert output.status == 0
    assert "It starts again with its saved settings" in output.stderr
    assert "Resuming" not in output.stderr
    assert run_command(*ARGUMENTS, "cv=loo", "output_dir=new").status == 0
    restarted, new = read_result("stopped-default"), read_result("new")
    assert restarted["settings"]["cv"] == {"name": "loo"}
    assert restarted["estimate"] == new["estimate"]
    assert "already finished" in run_command(*ARGUMENTS, "output_dir=stopped-default").stderr


@pytest.mark.usefixtures("format_2")
def test_format_2_tuned_run_with_fixed_size_restarts(run_command):
    arguments = [*ARGUMENTS, "C=[0.1,10]", "size=3"]
    assert "It starts again" in run_command(*arguments, "output_dir=stopped-tuned").stderr
    assert run_command(*arguments, "output_dir=new").status == 0
    tables = [Path(name, "candidates.csv").read_bytes() for name in ("stopped-tuned", "new")]
    assert tables[0] == tables[1]


def test_earlier_run_with_another_reading_restarts(run_command):
    pd.read_csv("data.csv")[:-1].to_csv("data.csv", index=False)
    output = run_command(*ARGUMENTS, "scoring=f1", "output_dir=stopped-run")
    assert (output.status, "Resuming" in output.stderr) == (0, False)
    assert "starts again with its saved settings, because the data" in output.stderr


def test_checkpoint_of_later_format_is_refused(run_command):
    path = Path("stopped-run/.checkpoint/state.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format": 4}))
    assert "later release" in run_command(*ARGUMENTS, "output_dir=stopped-run").stderr


@pytest.mark.parametrize("release", ["release_0_1", "release_0_2"])
def test_upgrade_settings_equals_what_the_command_resolves(resolve_settings, release):
    path = FIXTURES.with_name(release) / "stopped-run/config.yaml"
    upgraded = upgrade_settings(yaml.safe_load(path.read_bytes()))
    assert {"format": 3, **upgraded} == resolve_settings(f"experiment={path}")
