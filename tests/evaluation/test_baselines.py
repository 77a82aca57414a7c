import numpy as np
import pytest
from scipy.stats import zscore
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rfesvm import nested_estimate
from rfesvm.evaluation.baselines import BASELINES, lasso, make_baseline, wrapped
from rfesvm.settings.evaluation import BASELINE_NAMES
from tests.classic import make_classic_selector
from tests.evaluation.support import make_mixed_table
from tests.synthetic import make_classification_data


@pytest.fixture(autouse=True)
def reduce_tree_count(monkeypatch):
    monkeypatch.setattr(wrapped, "N_TREES", 10)


@pytest.mark.parametrize("n_features", [10, 1500])
def test_lasso_matches_liblinear_on_all_columns(n_features, monkeypatch):
    monkeypatch.setattr(lasso, "WORKING_SET_STEP", 20)
    monkeypatch.setattr(lasso, "TOLERANCE", 1e-6)
    X, y = make_classification_data(n_features=n_features, shift=1.5, class_sizes=(36, 24))
    standardized = zscore(X, ddof=1)
    regression = LogisticRegression(
        l1_ratio=1, solver="liblinear", tol=1e-6, class_weight="balanced", random_state=0
    )
    search = GridSearchCV(regression, {"C": lasso.C_GRID}, cv=3, scoring="roc_auc")
    expected = search.fit(standardized, y).decision_function(standardized)
    baseline = make_baseline("lasso").fit(X, y)
    assert search.best_params_["C"] == baseline.C_
    assert baseline.decision_function(X) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", BASELINE_NAMES)
def test_baseline_mixed_table_is_independent_of_column_order(name):
    X, y = make_mixed_table((12, 12, 9, 9))
    groups = np.arange(len(y)) // 3
    forward = make_baseline(name, keep=[0], confounds=[6]).fit(X, y, groups)
    backward = make_baseline(name, keep=[6], confounds=[0]).fit(X.iloc[:, ::-1], y, groups)
    scores = forward.decision_function(X)
    assert scores == pytest.approx(backward.decision_function(X.iloc[:, ::-1]))
    np.testing.assert_array_equal(forward.get_support(), backward.get_support()[::-1])
    assert forward.get_support()[[0, 6]].tolist() == [True, name == "covariates"]
    assert np.mean(forward.predict(X) == y) > 0.45


def test_baselines_use_same_folds_and_report_paired_difference():
    X, y = make_classification_data(shift=0.8, class_sizes=(18, 12))
    selector = make_classic_selector(keep=[2])
    estimate = nested_estimate(selector, X, y, folds=3, baselines=BASELINE_NAMES)
    assert list(estimate.baselines) == ["majority", *BASELINES] == ["majority", *BASELINE_NAMES]
    predicted = {name: np.empty_like(y) for name in ("all_features", "lasso")}
    for train, test in PredefinedSplit(estimate.predictions["fold"]).split():
        # StandardScaler divides by N, not N - 1; this C makes the problem the same.
        svm = make_pipeline(StandardScaler(), SVC(kernel="linear", C=1 - 1 / len(train)))
        for name, model in (("all_features", svm), ("lasso", make_baseline("lasso"))):
            predicted[name][test] = model.fit(X[train], y[train]).predict(X[test])
    for name, labels in predicted.items():
        scores, expected = estimate.baselines[name], metrics.balanced_accuracy_score(y, labels)
        assert scores["balanced_accuracy"] == pytest.approx(expected)
        assert scores["difference"] == pytest.approx(estimate.balanced_accuracy - expected)
    all_features, covariates = estimate.baselines["all_features"], estimate.baselines["covariates"]
    assert (all_features["size"], all_features["overlap"], covariates["size"]) == (6, 1, 1)
    assert covariates["overlap"] == pytest.approx(np.mean(1 / np.array(estimate.subset_sizes)))
    assert estimate.baselines["majority"]["accuracy"] == 0.6


def test_baseline_identical_predictions_have_difference_interval_with_width():
    X, y = make_classification_data()
    estimate = nested_estimate(make_classic_selector(size=6), X, y, baselines=["all_features"])
    scores = estimate.baselines["all_features"]
    assert (scores["difference"], scores["outcome"]) == (0, "inconclusive")
    assert scores["difference_interval"][0] < -0.05 < 0.05 < scores["difference_interval"][1]
