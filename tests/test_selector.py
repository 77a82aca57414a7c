"""RFESVM as a scikit-learn estimator, and its handling of unusual and invalid input."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from sklearn import config_context
from sklearn.feature_selection import f_classif
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from rfesvm import RFESVM, InputError
from rfesvm.selector import RFESVR
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data


@parametrize_with_checks([RFESVM()])
def test_estimator_checks_pass(estimator, check):
    check(estimator)


def test_selector_in_pipeline_and_grid_search_is_accurate():
    X, y = make_classification_data(40, 6, shift=3)
    pipeline = make_pipeline(RFESVM(size=2), SVC())
    grid = GridSearchCV(pipeline, {"rfesvm__kernel": ["linear", "rbf"]}, cv=3, error_score="raise")
    assert grid.fit(X, y).best_score_ > 0.9
    assert grid.best_estimator_[0].transform(X).shape == (40, 2)


def test_fit_dataframe_keeps_column_names():
    X, y = make_classification_data(30, 4, shift=5)
    frame = pd.DataFrame(X, columns=["体积", "b", "c", "d"]).assign(b=X[:, 2] ** 2, constant=7)
    selector = make_classic_selector().set_output(transform="pandas").fit(frame, y)
    selector = pickle.loads(pickle.dumps(selector))
    assert selector.transform(frame).columns.tolist() == ["体积"]
    assert list(selector.history_) == ["round", "feature", "n_features", "score", "chosen"]
    assert selector.history_.iloc[0].tolist() == [0, "", 4, 1.0, True]
    assert selector.history_.groupby("round")["chosen"].sum().tolist() == [1, 1, 1, 1]
    assert selector.notes_ == ["Set aside as constant: constant."]
    assert selector.ranking_[[0, 4]].tolist() == [1, 5]


def test_fit_imports_neither_hydra_nor_mlflow():
    script = (
        "import sys, rfesvm; rfesvm.RFESVM().fit([[0, 1], [1, 1], [2, 0], [3, 2]], [0, 0, 1, 1]);"
        "print({'hydra', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_ties_remove_lowest_f_or_leftmost():
    X, y = make_classification_data(20, 4, shift=0)
    X += y[:, None] * np.array([30, 10, 40, 20])

    def list_removed(ties):
        history = make_classic_selector(ties=ties).fit(X, y).history_
        assert (history["score"] == 1).all()
        return history["feature"][history["chosen"]].tolist()[1:]

    assert list_removed("anova") == [f"x{column}" for column in f_classif(X, y)[0].argsort()[:3]]
    assert list_removed("first") == ["x0", "x1", "x2"]


def test_fit_rbf_on_xor_selects_both_columns():
    rng = np.random.default_rng(0)
    corners = rng.choice([-1, 1], size=(80, 2))
    X = np.c_[corners + rng.normal(scale=0.2, size=(80, 2)), rng.normal(size=(80, 6))]
    y = corners.prod(axis=1)
    assert make_classic_selector("rbf").fit(X, y).get_support(indices=True).tolist() == [0, 1]
    pair = make_classic_selector("rbf").fit(X[:, :2], y)
    assert (pair.support_.all(), pair.search_score_) == (True, 1.0)


def test_notes_tiny_c_report_intercept_dominance():
    X, y = np.random.default_rng(0).normal(size=(79, 6)), np.repeat([0, 1], [20, 59])
    selector = make_classic_selector(C=1e-8, class_weight="balanced").fit(X, y)
    assert (selector.history_["score"] == 0).all()
    assert "intercept alone" in selector.notes_[0]
    assert "C = 1e-08 is too small" in selector.notes_[0]


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", "matthews_corrcoef", "balanced_accuracy"])
def test_search_score_separable_data_is_one(scoring):
    X, y = make_classification_data(20, 3, shift=9)
    assert make_classic_selector(scoring=scoring).fit(X, y).search_score_ == 1


@pytest.mark.parametrize("labels", [(-1, 1), (1, 2), (False, True), (0.5, 2.5), ("well", "ill")])
def test_fit_any_label_type_selects_same_subset(labels):
    X, y = make_classification_data(30, 8)
    coded, named = (RFESVM().fit(X, target) for target in (y, np.array(labels)[y]))
    assert np.array_equal(named.support_, coded.support_)
    assert np.array_equal(named.predict(X), np.array(labels)[coded.predict(X)])
    assert np.array_equal(named.decision_function(X) > 0, named.predict(X) == max(labels))


def test_fit_ill_conditioned_polynomial_raises():
    with pytest.raises(InputError, match="Lower C, or the kernel's gamma or degree"):
        make_classic_selector("poly", degree=7, gamma=4000).fit(*make_classification_data(56, 30))


def test_fit_lists_of_c_and_gamma_keep_best_search():
    X, y = make_classification_data(30, 5, shift=0.8)
    fits = {
        (C, gamma): make_classic_selector("rbf", C=C, gamma=gamma).fit(X, y)
        for C in (0.1, 10)
        for gamma in (0.05, 2)
    }
    best = max(fits, key=lambda key: (fits[key].search_score_, -fits[key].support_.sum()))
    tuned = make_classic_selector("rbf", C=[10, 0.1], gamma=[2, 0.05]).fit(X, y)
    assert (tuned.C_, tuned.gamma_) == best
    pd.testing.assert_frame_equal(tuned.history_, fits[best].history_)


@pytest.mark.parametrize(
    "settings", [{}, {"strategy": "floating"}, {"strategy": "weights"}, {"C": [0.1, 1]}]
)
def test_iter_fit_replay_from_any_round_is_identical(settings):
    X, y = make_classification_data(24, 7)
    selector = make_classic_selector(scoring="hinge", **settings)
    expected = [round_.scores.tolist() for round_ in selector.iter_fit(X, y)]
    for stop in range(len(expected) + 1):
        resumed = list(selector.iter_fit(X, y, replay=expected[:stop]))
        assert [round_.replayed for round_ in resumed] == [i < stop for i in range(len(expected))]
        assert [round_.scores.tolist() for round_ in resumed] == expected


@pytest.mark.parametrize("strategy", ["hybrid", "backward", "weights", "forward"])
def test_iter_fit_progress_increases_to_one(strategy):
    fractions, selector = [], make_classic_selector(strategy=strategy)
    list(selector.iter_fit(*make_classification_data(12, 110), on_progress=fractions.append))
    assert fractions == sorted(fractions)
    assert fractions[-2] < fractions[-1] == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"C": 0}, "C must be .*a finite number > 0"),
        ({"C": [1, float("inf")]}, "C must be"),
        ({"C": []}, "non-empty list"),
        ({"gamma": "big"}, "gamma must be"),
        ({"kernel": "gauss"}, "kernel must be one of linear, .*; got 'gauss'"),
        ({"degree": 2.5}, "degree must be"),
        ({"strategy": "best"}, "strategy must be one of backward, "),
        ({"scoring": "auc"}, "roc_auc"),
        ({"backend": "gpu"}, "Installed: native"),
        ({"backend_options": {"speed": 1}}, "speed"),
        ({"size": 9}, "9 features, but there are only 4"),
        ({"size": (3, 2)}, "size must be"),
        ({"size": 1, "keep": [0, 1]}, "allows 1 features, but keep names 2"),
        ({"step": 1.5}, "step must be"),
        ({"cv": "lou"}, "cv must be auto, loo, kfold"),
        ({"cv": [(np.arange(20), np.arange(2))]}, "tests on a row that it trains on"),
        ({"class_weight": {0: 0}}, "weight of class 0"),
        ({"class_weight": {5: 1}}, "classes are 0, 1"),
        ({"positive": "ill"}, "class 'ill'"),
        ({"keep": ["x11"]}, "Did you mean 'x1'"),
        ({"keep": [0], "confounds": [0]}, "both keep and confounds"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "a"}, "random_state must be an int .*; got 'a'"),
        ({"strategy_options": {"depth": 2}}, "no parameter 'depth'"),
        ({"strategy_options": {"step": -1}}, "step must be"),
        ({"keep": [True, False]}, "one bool for each of the 4 columns; got 2"),
        ({"harmonization": "combat"}, "requires each sample's site"),
    ],
)
def test_iter_fit_invalid_parameter_raises_immediately(settings, message):
    with pytest.raises(InputError, match=message):
        make_classic_selector(**settings).iter_fit(*make_classification_data(20, 4))


def test_fit_invalid_data_raises():
    X, y = make_classification_data(20, 3)
    labels = np.array(["a", "b"], dtype=object)[y]
    infinite = np.where(np.arange(60).reshape(20, 3) == 7, np.inf, X)
    for data, message in [
        ((X, np.r_[labels[1:], ["rare"]]), "class 'rare' has only 1 sample"),
        ((X, np.r_[labels[1:], [None]]), "labels are missing"),
        ((X, ["a"] * 20), "only one class, 'a'"),
        ((X, labels, np.where(y == 1, 99, np.arange(20))), "class 'b' are in one group"),
        ((infinite, y), "'x1' has an infinite value in row 3"),
        ((X * 1e200, y), "too large"),
        ((X * 0, y), "Every feature is constant"),
    ]:
        with pytest.raises(InputError, match=message):
            make_classic_selector().fit(*data)


def test_fit_with_groups_never_splits_a_group():
    X, y = make_classification_data(40, 3)
    groups = np.arange(40) // 4
    by_count, named = (
        make_classic_selector(cv=cv).fit(X, y, groups).history_ for cv in (5, "kfold")
    )
    pd.testing.assert_frame_equal(by_count, named)
    expected_warning = pytest.warns(UserWarning, match="groups parameter is ignored")
    with pytest.raises(InputError, match="one group on both sides"), expected_warning:
        make_classic_selector(cv=StratifiedKFold(3)).fit(X, y, groups)


@pytest.mark.parametrize("parameter", ["keep", "confounds"])
def test_boolean_mask_is_equivalent_to_names(parameter):
    X, y = make_classification_data(24, 5)
    frame, mask = pd.DataFrame(X, columns=list("abcde")), [False, False, False, True, False]
    expected = RFESVM(**{parameter: ["d"]}).fit(frame, y).history_
    for value in (mask, np.array(mask), pd.Series(mask, index=frame.columns)[::-1]):
        actual = RFESVM(**{parameter: value}).fit(frame, y).history_
        pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [30, 3, 10, 0]])
def test_integer_column_names_are_matched_by_name(names):
    X, y = make_classification_data(24, 4)
    frame = pd.DataFrame(X, columns=names)
    selector = RFESVM(keep=[3], size=2).fit(frame, y)
    assert selector.support_[names.index(3)]
    for method in (selector.decision_function, selector.model_.predict, selector.transform):
        assert np.array_equal(method(frame[names[::-1]]), method(frame))
    with pytest.raises(InputError, match="lacks the column 3"):
        selector.predict(frame.rename(columns={3: 99}))


@pytest.mark.parametrize(
    ("labels", "expected"), [(("case", "control"), "case"), (("a", "b"), "b"), ((0, 1), 1)]
)
def test_positive_default_is_not_the_control_class(labels, expected):
    X, y = make_classification_data(20, 3)
    selector = RFESVM(scoring="recall").fit(X, np.array(labels)[y])
    assert selector.positive_ == expected
    assert selector.description_.metric == f"sensitivity for {expected}"


def test_harmonization_removes_site_shift_in_fit_and_predict():
    X, y = make_classification_data(60, 4, shift=3)
    sites = np.arange(60) % 3
    shifted = X + 20 * sites[:, None]
    selector = RFESVM(harmonization="combat").fit(shifted[:40], y[:40], sites=sites[:40])
    assert np.mean(selector.predict(shifted[40:], sites=sites[40:]) == y[40:]) >= 0.9
    with pytest.raises(InputError, match="site"):
        selector.predict(shifted)


def test_fit_neither_modifies_nor_retains_input_array():
    X, y = make_classification_data(30, 4, shift=2)
    X[0, 0] = np.nan
    shared = np.asfortranarray(X)
    selector = make_classic_selector().fit(shared, y)
    np.testing.assert_array_equal(shared, X)
    shared[:] = 0
    expected = make_classic_selector().fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(selector.predict_proba(X), expected)


@pytest.mark.parametrize("make_frame", [pyarrow.table, polars.DataFrame])
def test_fit_other_data_frames_match_columns_by_name(make_frame):
    X, y = make_classification_data(30, 4, shift=3)
    columns = dict(zip("abcd", X.T, strict=True)) | {"color": ["red", "blue", "red"] * 10}
    expected = RFESVM(keep=["color"], size=3).fit(pd.DataFrame(columns), y)
    actual = RFESVM(keep=["color"], size=3).fit(make_frame(columns), y)
    pd.testing.assert_frame_equal(actual.history_, expected.history_)
    assert np.array_equal(
        actual.predict(make_frame(columns)), expected.predict(pd.DataFrame(columns))
    )
    assert np.shape(actual.transform(make_frame(columns))) == (30, 3)
    reversed_frame = make_frame(dict(reversed(columns.items())))
    assert np.array_equal(
        actual.model_.predict(reversed_frame), actual.predict(make_frame(columns))
    )
    for method in (actual.predict, actual.transform):
        with pytest.raises(ValueError, match="same order"):
            method(reversed_frame)


@pytest.mark.parametrize("selector_class", [RFESVM, RFESVR])
def test_metadata_routing_delivers_groups_and_sites(selector_class):
    X, y = make_classification_data(60, 4, shift=4)
    metadata = {"groups": np.arange(60) // 2, "sites": np.arange(60) % 3}
    X += 20 * metadata["sites"][:, None]
    pipeline = make_pipeline(FunctionTransformer(), selector_class(harmonization="combat"))
    grid = {f"{selector_class.__name__.lower()}__size": [1, 2]}
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), error_score="raise")
        search.fit(X, y, **metadata)
    assert search.best_score_ > 0.5
    assert "leave-one-group-out" in search.best_estimator_[-1].description_.cross_validation


@pytest.mark.parametrize(("n_samples", "expected"), [(1000, "leave-one-out"), (1001, "5-fold")])
def test_cv_auto_switches_to_kfold_above_1000_samples(n_samples, expected):
    selector = make_classic_selector().fit(*make_classification_data(n_samples, 2, shift=4))
    assert expected in selector.description_.cross_validation
    assert expected in " ".join(selector.description_.sentences)
