import numpy as np
import pytest
from scipy.stats import zscore
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rfesvm import nested_estimate
from rfesvm.evaluation import baselines
from rfesvm.selector import RFESVR
from rfesvm.settings.evaluation import BASELINE_NAMES
from tests.classic import make_classic_selector
from tests.evaluation.support import make_mixed_table, make_regression_data
from tests.synthetic import make_classification_data


@pytest.fixture(autouse=True)
def reduce_tree_count(monkeypatch):
    monkeypatch.setattr(baselines, "N_TREES", 10)


@pytest.mark.parametrize("n_features", [10, 1500])
def test_logistic_path_meets_optimality_conditions(n_features):
    X, y = make_classification_data(n_features=n_features, shift=1.5, class_sizes=(36, 24))
    X, balance = zscore(X), 30 / np.bincount(y)[y]
    path = baselines.iter_logistic_path(X, y == 1, baselines.LASSO_C_VALUES)
    for C, weights in zip(baselines.LASSO_C_VALUES, path, strict=True):
        gradient = C * (balance * (y - 1 / (1 + np.exp(-X @ weights)))) @ X
        assert np.abs(gradient).max() < 1.05
        assert gradient[weights != 0] == pytest.approx(np.sign(weights[weights != 0]), abs=0.05)


def test_logistic_path_matches_scikit_learn():
    X, y = make_classification_data(shift=1.5, class_sizes=(36, 24))
    expected = LogisticRegression(
        l1_ratio=1, solver="saga", tol=1e-7, class_weight="balanced", fit_intercept=False
    ).set_params(max_iter=10_000)
    (weights,) = baselines.iter_logistic_path(X, y == 1, [1.0])
    assert weights == pytest.approx(expected.fit(X, y).coef_[0], abs=0.01)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_baselines_mixed_table_are_independent_of_column_order(task):
    X, y = make_mixed_table((15, 15, 12))
    selector = make_classic_selector(keep=["a"], confounds=["age"])
    if task == "regression":
        selector, y = RFESVR(keep=["a"], confounds=["age"]), X[["a", "b"]].sum(axis=1)
    forward, backward = (
        nested_estimate(selector, table, y, np.arange(42) // 3, folds=2, baselines=BASELINE_NAMES)
        for table in (X, X.iloc[:, ::-1])
    )
    assert list(forward.baselines)[1:] == list(BASELINE_NAMES)
    for name in BASELINE_NAMES:
        scores, metric = forward.baselines[name], forward.primary_metric
        assert scores[metric] == pytest.approx(backward.baselines[name][metric]), name
        assert scores[metric] > forward.chance, name
    assert (forward.baselines["covariates"]["size"], forward.baselines["ridge"]["size"]) == (2, 6)


@pytest.mark.parametrize("estimator", [make_classic_selector(keep=[2]), SVC()])
def test_baseline_all_features_uses_same_folds_and_reports_paired_difference(estimator):
    X, y = make_classification_data(shift=0.8, class_sizes=(18, 12))
    estimate = nested_estimate(estimator, X, y, folds=3)
    # StandardScaler divides by N, not N - 1; this C makes the problem the same.
    class_weight = "balanced" if isinstance(estimator, SVC) else None
    svm = make_pipeline(StandardScaler(), SVC(kernel="linear", C=0.95, class_weight=class_weight))
    predicted = cross_val_predict(svm, X, y, cv=PredefinedSplit(estimate.predictions["fold"]))
    scores = estimate.baselines["all_features"]
    expected = metrics.balanced_accuracy_score(y, predicted)
    assert scores["balanced_accuracy"] == pytest.approx(expected)
    assert scores["difference"] == pytest.approx(estimate.balanced_accuracy - expected)
    assert (scores["size"], estimate.baselines["majority"]["accuracy"]) == (6, 0.6)


def test_baseline_overlap_is_fraction_of_subset():
    estimate = nested_estimate(
        make_classic_selector(keep=[2]), *make_classification_data(), folds=3
    )
    assert estimate.baselines["all_features"]["overlap"] == 1
    expected = np.mean(1 / np.array(estimate.subset_sizes))
    assert estimate.baselines["covariates"]["overlap"] == pytest.approx(expected)


def test_baseline_ridge_matches_scikit_learn():
    X, y = make_regression_data()
    estimate = nested_estimate(RFESVR(size=1), X, y, folds=3)
    assert list(estimate.baselines) == ["mean", "all_features", "lasso", "ridge"]
    ridge = make_pipeline(StandardScaler(), RidgeCV(baselines.RIDGE_PENALTIES))
    predicted = cross_val_predict(ridge, X, y, cv=PredefinedSplit(estimate.predictions["fold"]))
    scores = estimate.baselines["ridge"]
    assert scores["r2"] == pytest.approx(metrics.r2_score(y, predicted), abs=0.002)
    assert scores["outcome"] == estimate.baselines["lasso"]["outcome"] == "worse"


def test_baseline_identical_predictions_have_difference_interval_with_width():
    X, y = make_classification_data()
    estimate = nested_estimate(make_classic_selector(size=6), X, y, baselines=["all_features"])
    scores = estimate.baselines["all_features"]
    assert (scores["difference"], scores["outcome"]) == (0, "inconclusive")
    assert scores["difference_interval"][0] < -0.05 < 0.05 < scores["difference_interval"][1]
