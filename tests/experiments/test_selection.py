"""The selection benchmark, in miniature."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import (
    KFold,
    RepeatedStratifiedKFold,
    cross_val_predict,
    cross_validate,
)

from experiments.selection import __main__ as command
from experiments.selection import methods, protocol, summary
from experiments.selection.datasets import DESIGNS, GeneratedDataset, StoredDataset
from tests.synthetic import make_classification_data


@pytest.fixture
def stored_dataset(tmp_path):
    X, y = make_classification_data(40, 8)
    np.savez(tmp_path / "generated.npz", X=X, y=y)
    return StoredDataset(tmp_path / "generated.npz"), X, y


def test_score_dataset_equals_cross_validate(stored_dataset, tmp_path):
    dataset, X, y = stored_dataset
    estimator = methods.METHODS["SVM on all features"]()
    splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    expected = cross_validate(
        estimator, X, y, cv=splitter, scoring=["roc_auc", "balanced_accuracy"]
    )
    scores = protocol.score_dataset(estimator, dataset, tmp_path)
    np.testing.assert_allclose(scores["auc"], expected["test_roc_auc"])
    np.testing.assert_allclose(scores["balanced_accuracy"], expected["test_balanced_accuracy"])


def test_score_dataset_recomputes_only_for_other_parameters(tmp_path, monkeypatch):
    dataset, calls = GeneratedDataset("Separate", 20, 8, 1), []
    monkeypatch.setattr(protocol, "score_split", lambda *_: calls.append(1) or {"auc": 0.5})
    for settings in ("size=2", "size=2", "size=3"):
        protocol.score_dataset(methods.make_variant(settings), dataset, tmp_path)
    assert len(calls) == 2


@pytest.mark.parametrize("design", sorted({design for design, *_ in DESIGNS}))
def test_generated_dataset_shifts_only_informative_features(design):
    split = next(GeneratedDataset(design, 20_000, 60, 1).iter_splits())
    X, y = split.X_train, split.y_train
    is_shifted = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0) > 0.2
    expected = np.flatnonzero(split.informative_mask)[:: 2 if design == "Paired" else 1]
    np.testing.assert_array_equal(np.flatnonzero(is_shifted), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", methods.METHODS)
def test_each_method_selects_informative_features(name):
    split = next(GeneratedDataset("Separate", 60, 8, 1).iter_splits())
    scores = protocol.score_split(methods.METHODS[name](), split)
    assert scores["auc"] > 0.75
    assert scores["informative_fraction"] >= 0.75


def test_score_dataset_regression_pools_r2_against_training_mean(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 4))
    y = X[:, 0] + X[:, 3]
    np.savez(tmp_path / "continuous.npz", X=X[:, :3], y=y)
    estimator = methods.METHODS_BY_TASK["regression"]["LASSO"]()
    dataset = StoredDataset(tmp_path / "continuous.npz", "regression")
    folds = KFold(5, shuffle=True, random_state=0)
    error, null_error = (
        np.square(cross_val_predict(model, X[:, :3], y, cv=folds) - y).sum()
        for model in (estimator, DummyRegressor())
    )
    scores = protocol.score_dataset(estimator, dataset, tmp_path)
    assert scores["r2"][0] == pytest.approx(1 - error / null_error)


def test_summarize_methods_pairs_by_dataset():
    rows = [("rfesvm", "a", 0.8), ("rfesvm", "b", 0.6), ("LASSO", "a", 0.7), ("LASSO", "b", 0.3)]
    scores = pd.DataFrame(rows, columns=["method", "dataset", "auc"])
    default, _ = summary.summarize_methods(scores.assign(balanced_accuracy=0.5, size=3))
    assert (default["AUC"], default["Difference"]) == ("0.700", "+0.200 ± 0.100")


@pytest.mark.filterwarnings("ignore")
def test_main_writes_tables_to_page(stored_dataset, tmp_path):
    page = tmp_path / "results.md"
    options = ["--seeds", "0", "--methods", "--variants", "size=2", "--cache", str(tmp_path)]
    command.main([str(tmp_path), *options, "--page", str(page)])
    rows = [
        line for line in page.read_text("utf-8").splitlines() if "| rfesvm, `size=2` | 0." in line
    ]
    assert [row.split("|")[-2].strip() for row in rows] == ["2"]
