"""An input error exits with status 2 and one message, and writes nothing."""

import json
import socket
from pathlib import Path

import pytest

from tests.app.command.support import MINIMAL_WORK, read_tree, write_table


@pytest.fixture
def get_error_message(run_command):
    def run_invalid_command(*arguments):
        tree = read_tree()
        output = run_command(*arguments)
        assert output.status == 2
        assert output.stderr.startswith("rfesvm: ")
        assert output.stderr.count("\n") == 1
        assert read_tree() == tree
        return output.stderr

    return run_invalid_command


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("data.label=lable", "'lable'"),
        ("data.exclude=[a,zz]", "'zz'"),
        ("kernal=rbf", "Did you mean kernel?"),
        ("gamma=1", "Did you mean kernel.gamma?"),
        ("+foo=1", "no setting 'foo'"),
        ("kernel=gaussian", "linear, poly, rbf, sigmoid"),
        ("kernel=null", "kernel"),
        ("cv=5", "kfold, loo"),
        ("kernel.gamma=1", "kernel=linear has no setting kernel.gamma"),
        ("strategy=backward strategy.step=2", "strategy=backward has no setting strategy.step"),
        ("strategy=sideways", "floating, forward, hybrid"),
        ("evaluation=none evaluation.folds=3", "evaluation=none has no setting evaluation.folds"),
        ("backend=sklearn backend.color=red", "backend.tol"),
        ("backend=libsvm", "native, sklearn, thundersvm"),
        ("backend.name=sklearn", "backend=sklearn"),
        ("C=0", "C must be"),
        ("C=inf", "C must be"),
        ("C=one", "C must be"),
        ("C=[]", "C must be"),
        ("C=1,10", "Add -m"),
        ("C=[1,", "Cannot parse C="),
        ("C=${nothing}", "nothing"),
        ("task=regression", "label"),
        ("data.class_map={a}", "data.class_map must be"),
        ("seed=-1", "seed must be"),
        ("n_jobs=0", "n_jobs must be"),
        ("size=9", "9"),
        ("scoring=auc", "roc_auc"),
        ("positive=sick", "'sick'"),
        ("class_weight=balnced", "class_weight must be"),
        ("class_weight={sick:2}", "'sick'"),
        ("cv=kfold cv.folds=1", "cv.folds must be"),
        ("evaluation.folds=all", "evaluation.folds must be"),
        ("evaluation.baselines=[boosting]", "lasso"),
        ("experiment=kernal", "kernels"),
        ("experiment=absent.yaml", "absent.yaml"),
        ("output_dir=data.csv/run", "not a writable directory"),
        ("other.csv", "one data file"),
        ("--kernel rbf", "KEY=VALUE"),
        ("hydra/launcher=ray", "joblib"),
        ("-m kernel=linear,rfb", "'rfb'"),
        ("-m C=0,-1", "C must be"),
        ("-m n_jobs=1,2", "cannot be swept"),
        ("-m C=interval(1,2)", "hydra/sweeper=optuna"),
        ("-m C=1,2 data.label=lable", "'lable'"),
        ("-m C=1,2 hydra/sweeper=optuna evaluation=none", "nested estimate"),
    ],
)
def test_invalid_setting_is_named(get_error_message, arguments, expected):
    assert expected in get_error_message("data.csv", *arguments.split())


def test_invalid_file_is_described(get_error_message):
    Path("empty.csv").touch()
    write_table("one.csv", classes=("same", "same"))
    table = write_table("infinite.csv")
    table.loc[3, "c"] = float("inf")
    table.to_csv("infinite.csv", index=False)
    assert "absent.csv" in get_error_message("absent.csv")
    assert "is empty" in get_error_message("empty.csv")
    assert "class" in get_error_message("one.csv")
    assert "'c'" in get_error_message("infinite.csv")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("- a list", "custom.yaml must hold settings as KEY: VALUE"),
        ("hydra: 3", "custom.yaml must hold settings as KEY: VALUE"),
        ("C: [1", "Cannot read the experiment custom.yaml"),
        ("format: 4", "have format 4, and this release reads formats 1 to 3"),
        ("color: red", "no setting 'color'"),
        ("data: {color: 1}", "no setting 'data.color'"),
    ],
)
def test_invalid_experiment_file_is_described(get_error_message, content, expected):
    Path("custom.yaml").write_text(content)
    assert expected in get_error_message("data.csv", "experiment=custom.yaml")


@pytest.mark.parametrize("setting", ["tracking.uri=http", "cluster=tcp"])
def test_unreachable_server_is_named(get_error_message, monkeypatch, setting):
    monkeypatch.setattr("rfesvm.app.execution.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed_port:  # Bound but not listening, so connections are refused.
        closed_port.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_port.getsockname()[1]}"
        assert address in get_error_message("data.csv", f"{setting}://{address}")


def test_existing_user_file_is_not_overwritten(get_error_message):
    Path("predictions.csv").write_text("user data")
    assert "predictions.csv" in get_error_message("data.csv", "output_dir=.")


def test_result_without_a_key_is_described(get_error_message, run_untracked):
    result, _ = run_untracked(*MINIMAL_WORK)
    del result["selected_features"]
    Path("run/result.json").write_text(json.dumps(result))
    message = get_error_message("data.csv", *MINIMAL_WORK, "output_dir=run")
    assert "selected_features is missing" in message
    assert "output_dir" in message
