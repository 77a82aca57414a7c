"""Every candidate's score, down to one feature, against brute-force SVC and SVR refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, ShuffleSplit, StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils.class_weight import compute_class_weight

from rfesvm import RFESVM, RFESVR
from rfesvm.core.folds import KFold
from rfesvm.selection import candidate_scorer
from tests.classic import make_classic_selector
from tests.oracles import (
    assert_scores_match_refits,
    compute_blended_scores,
    compute_normal_scores,
    compute_svr_predictions,
    iter_scored_subsets,
    make_loo_splits,
    standardize_columns,
)
from tests.synthetic import make_classification_data

KERNELS = ["linear", "rbf", "poly", "sigmoid"]


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("cv", ["loo", "kfold"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_scores_each_kernel_cv_and_cost_match_refits(kernel, cv, C):
    X, y = make_classification_data(26, 5)
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    selector = make_classic_selector(kernel, C=C, cv=cv).fit(X, y)
    assert selector.history_["n_features"].iloc[-1] == 1
    assert_scores_match_refits(selector, X, y, splits if cv == "kfold" else None, C=C)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
@pytest.mark.parametrize("kernel", KERNELS)
def test_scores_class_weights_and_multiclass_match_refits(kernel, class_weight, n_classes):
    X, y = make_classification_data(36, 4, n_classes)
    rows = (y > 0) | (np.arange(36) % 2 == 0)
    X, y = X[rows], y[rows]
    weights = compute_class_weight(class_weight, classes=np.unique(y), y=y)
    selector = make_classic_selector(kernel, class_weight=class_weight).fit(X, y)
    assert_scores_match_refits(selector, X, y, class_weight=dict(enumerate(weights)))


@pytest.mark.parametrize("strategy", ["forward", "floating"])
def test_scores_additions_and_fixed_gamma_match_refits(strategy):
    X, y = make_classification_data(24, 6)
    selector = make_classic_selector("poly", gamma=0.3, degree=2, coef0=0.5, strategy=strategy).fit(
        X, y
    )
    assert_scores_match_refits(selector, X, y, gamma=0.3, degree=2, coef0=0.5)


@pytest.mark.parametrize("cv", ["loo", "groups", "partial"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_regression_scores_each_kernel_and_cv_match_refits(kernel, cv):
    X, _ = make_classification_data(24, 4)
    y = 70 + 9 * (X[:, 0] + np.random.default_rng(1).normal(size=24))
    groups = np.arange(24) // 3 if cv == "groups" else None
    splits = {
        "loo": make_loo_splits(24),
        "groups": list(LeaveOneGroupOut().split(X, y, np.arange(24) // 3)),
        "partial": list(ShuffleSplit(4, train_size=13, test_size=6, random_state=0).split(X)),
    }[cv]
    selector = RFESVR(kernel, C=1.0, epsilon=0.1, scaling="standard", scoring="r2", size="best")
    selector.set_params(strategy="backward", cv=splits if cv == "partial" else "loo")
    Z, z = standardize_columns(X), standardize_columns(y)
    observed = z[np.concatenate([test for _, test in splits])]
    for subset, score in iter_scored_subsets(selector.fit(X, y, groups)):
        predictions = compute_svr_predictions(Z[:, subset], z, splits, kernel, epsilon=0.1)
        assert score == pytest.approx(r2_score(observed, predictions), rel=1e-4, abs=1e-4)


def test_scores_with_groups_match_leave_one_group_out():
    X, y = make_classification_data(36, 4)
    groups = np.arange(36) // 3
    splits = list(LeaveOneGroupOut().split(X, y, groups))
    assert_scores_match_refits(make_classic_selector().fit(X, y, groups), X, y, splits)


def test_scores_partial_splits_match_refits():
    X, y = make_classification_data(40, 4)
    splits = list(ShuffleSplit(4, train_size=20, test_size=8, random_state=0).split(X))
    assert_scores_match_refits(make_classic_selector(cv=splits).fit(X, y), X, y, splits)


def test_scores_repeated_folds_are_pooled():
    X, y = make_classification_data(30, 3)
    repeats = (StratifiedKFold(3, shuffle=True, random_state=seed) for seed in (0, 1))
    splits = [split for repeat in repeats for split in repeat.split(X, y)]
    assert_scores_match_refits(make_classic_selector(cv=KFold(3, 2)).fit(X, y), X, y, splits)


def test_held_out_class_absent_from_training_is_never_predicted():
    X, y = make_classification_data(30, 3, n_classes=3)
    splits = [(np.flatnonzero(y != 1), np.flatnonzero(y == 1))]
    assert set(make_classic_selector(cv=splits).fit(X, y).held_out_["prediction"]) <= {0, 2}


@pytest.mark.parametrize(
    ("parallelism", "scoring"),
    [("threads", "accuracy"), ("threads", "hinge"), ("processes", "hinge")],
)
def test_history_any_n_jobs_is_identical(parallelism, scoring, monkeypatch):
    monkeypatch.setitem(candidate_scorer.MIN_PARALLEL_SECONDS, parallelism, 0)
    monkeypatch.setattr("rfesvm.native.backend.NativeBackend.parallelism", parallelism)
    X, y = make_classification_data(30, 9)
    serial, parallel = (
        make_classic_selector(scoring=scoring, n_jobs=n).fit(X, y).history_ for n in (1, 2)
    )
    pd.testing.assert_frame_equal(serial, parallel, check_exact=True)


@pytest.mark.parametrize("strategy", ["backward", "weights", "forward", "floating"])
@pytest.mark.parametrize("seed", range(3))
def test_history_any_column_order_is_identical(strategy, seed):
    X, y = make_classification_data(24, 10, seed=seed)
    # Binary columns with the same counts in each class have equal F.
    for column in range(6, 10):
        for code in (0, 1):
            X[y == code, column] = np.random.default_rng(column).permutation(12) < 4 + code
    frame = pd.DataFrame(X, columns=list("abcdefghij"))
    shuffled = frame.sample(frac=1, axis=1, random_state=seed)
    first, second = (
        make_classic_selector(strategy=strategy).fit(table, y).history_
        for table in (frame, shuffled)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_final_model_matches_svc_on_selected_columns(kernel, n_classes):
    X, y = make_classification_data(40, 4, n_classes)
    X_new = make_classification_data(50, 4, n_classes, seed=1)[0]
    selector = make_classic_selector(kernel, size=3).fit(X, y)
    svc = SVC(kernel=kernel, gamma=1 / 3, coef0=float(kernel == "poly"), tol=1e-7)
    svc.fit(standardize_columns(X)[:, selector.support_], y)
    scaled = ((X_new - X.mean(axis=0)) / X.std(axis=0, ddof=1))[:, selector.support_]
    assert np.array_equal(selector.predict(X_new), svc.predict(scaled))
    np.testing.assert_allclose(
        selector.decision_function(X_new), svc.decision_function(scaled), atol=1e-3
    )


SCALING_ORACLES = {
    "standard": np.asarray,
    "log": np.log,
    "quantile": compute_normal_scores,
    "blended": compute_blended_scores,
}


@pytest.mark.parametrize(
    ("kernel", "strategy", "scaling", "class_sizes"),
    [
        *(("linear", "backward", scaling, (17, 9)) for scaling in SCALING_ORACLES),
        *(("linear", name, "blended", (16, 10)) for name in ("hybrid", "floating", "forward")),
        ("linear", "weights", "blended", (12, 8, 6)),
        ("rbf", "backward", "quantile", (17, 9)),
    ],
)
def test_scores_auto_c_scaling_and_balanced_weights_match_refits(
    kernel, strategy, scaling, class_sizes
):
    X, y = make_classification_data(n_features=5, class_sizes=class_sizes)
    X, size = np.exp(X), "cv" if strategy == "hybrid" else "best"
    selector = RFESVM(kernel, strategy=strategy, scaling=scaling, size=size, scoring="accuracy")
    selector.fit(X, y)
    exponent = 1 if kernel == "linear" else 0
    strength = selector.C_ * selector.support_.sum() ** exponent
    weights = compute_class_weight("balanced", classes=np.unique(y), y=y)
    assert_scores_match_refits(
        selector,
        SCALING_ORACLES[scaling](X),
        y,
        get_C=lambda size: strength / size**exponent,
        class_weight=dict(enumerate(weights)),
    )
