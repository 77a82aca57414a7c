"""RFESVR against scikit-learn's SVR, and its handling of unusual and invalid input."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, mean_absolute_error, r2_score
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from rfesvm import InputError
from rfesvm.selector import RFESVM, RFESVR, build_selector
from rfesvm.settings.search import SearchSettings
from tests.oracles import (
    compute_svr_predictions,
    iter_scored_subsets,
    make_loo_splits,
    standardize_columns,
)

CLASSIC_PARAMETERS = {"C": 1.0, "scaling": "standard", "size": "best", "strategy": "backward"}


def make_regression_data(n_samples=40, n_features=6, noise=0.5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    return X, 50 + 10 * (X[:, 0] - X[:, 1] + noise * rng.normal(size=n_samples))


@parametrize_with_checks([RFESVR()])
def test_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("kernel", "epsilon"), [("linear", 0.1), ("linear", 0.4), ("rbf", 0.1)])
def test_classic_history_equals_r2_of_svr_refits(kernel, epsilon):
    X, y = make_regression_data(25, 4)
    selector = RFESVR(kernel, epsilon=epsilon, **CLASSIC_PARAMETERS).fit(X, y)
    Z, z, splits = standardize_columns(X), (y - y.mean()) / y.std(ddof=1), make_loo_splits(25)
    for features, score in iter_scored_subsets(selector):
        expected = compute_svr_predictions(Z[:, features], z, splits, kernel, epsilon=epsilon)
        assert score == pytest.approx(r2_score(z, expected), abs=1e-3)
    held_out = selector.held_out_
    assert held_out["label"].to_numpy() == pytest.approx(y)
    assert r2_score(y, held_out["prediction"]) == pytest.approx(selector.search_score_)


@pytest.mark.parametrize(
    "parameters",
    [
        *({"strategy": name} for name in ("hybrid", "backward", "weights", "floating", "forward")),
        *({"cv": cv} for cv in ("kfold", 3, KFold(4))),
        {"kernel": "rbf", "gamma": ["auto", 0.05]},
        {"size": "one_se", "scoring": "neg_mean_absolute_error"},
        {"C": [0.1, 1], "size": "best"},
        {"scoring": make_scorer(mean_absolute_error, greater_is_better=False)},
        {"keep": [4], "confounds": [3]},
    ],
    ids=str,
)
def test_fit_each_strategy_and_cv_finds_signal(parameters):
    X, y = make_regression_data(240, 5)
    groups = None if isinstance(parameters.get("cv"), KFold) else np.arange(40) // 2
    selector = RFESVR(**parameters).fit(X[:40], y[:40], groups)
    assert selector.support_[:2].all()
    assert selector.score(X[40:], y[40:]) > 0.7
    low, high = selector.predict_interval(X[40:]).T
    assert np.mean((low <= y[40:]) & (y[40:] <= high)) > 0.75


@pytest.mark.parametrize("factor", [1e-12, 1e9])
def test_fit_does_not_depend_on_unit_of_label(factor):
    X, y = make_regression_data(30, 12)
    expected, actual = (
        RFESVR(scoring="neg_mean_absolute_error", size="best").fit(X, labels)
        for labels in (y, factor * y)
    )
    assert actual.history_["chosen"].equals(expected.history_["chosen"])
    assert actual.predict(X) / factor == pytest.approx(expected.predict(X))


def test_default_collinear_spectra_use_weak_regularization():
    rng = np.random.default_rng(0)
    baseline, y = rng.normal(size=(2, 160))
    X = 30 * baseline[:, None] + np.outer(y, np.linspace(-1, 1, 20))
    X += 0.05 * rng.normal(size=X.shape)
    selector = RFESVR().fit(X[:80], y[:80])
    assert selector.C_ * selector.support_.sum() > 10
    assert selector.score(X[80:], y[80:]) > 0.9


def test_predict_gross_outlier_in_feature_stays_plausible():
    X, y = make_regression_data()
    prediction = RFESVR().fit(X, y).predict([[1e6, 0, 0, 0, 0, 0]])[0]
    assert y.mean() < prediction < y.mean() + 4 * y.std()


def test_default_is_identical_for_any_column_order():
    X, y = make_regression_data(30, 14)
    frame = pd.DataFrame(X).add_prefix("f")
    expected, actual = (RFESVR().fit(table, y) for table in (frame, frame.iloc[:, ::-1]))
    pd.testing.assert_frame_equal(actual.history_, expected.history_, check_exact=True)


@pytest.mark.parametrize(
    ("labels", "groups", "parameters", "message"),
    [
        (["low", "high"] * 4, None, {}, "requires numeric labels"),
        ([2.0] * 8, None, {}, "All labels are equal"),
        ([1.0, 2.0, 3.0], None, {}, "got 3 samples"),
        (range(8), [0] * 8, {}, "in one group"),
        (range(8), None, {"epsilon": -1}, "epsilon must be"),
        (range(8), None, {"scoring": "accuracy"}, "r2"),
    ],
)
def test_fit_invalid_input_raises(labels, groups, parameters, message):
    X, _ = make_regression_data(len(labels))
    with pytest.raises(InputError, match=message):
        RFESVR(**parameters).fit(X, list(labels), groups)


def test_classifier_continuous_label_names_regressor():
    with pytest.raises(InputError, match="Use RFESVR"):
        RFESVM().fit(*make_regression_data())
    with pytest.raises(InputError, match=r"only 1 sample.*task=regression"):
        RFESVM().fit(make_regression_data()[0], [39, *np.arange(39) % 5])


def test_build_selector_applies_defaults_of_task():
    assert repr(build_selector(SearchSettings(), "classification")) == "RFESVM()"
    assert repr(build_selector(SearchSettings(epsilon=0.3), "regression")) == "RFESVR(epsilon=0.3)"
    with pytest.raises(InputError, match="apply to classes"):
        build_selector(SearchSettings(positive="ill"), "regression")
