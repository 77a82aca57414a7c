"""size="cv" and C="auto"."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.feature_selection import RFE, f_classif
from sklearn.metrics import hinge_loss, log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from rfesvm import RFESVM
from rfesvm_plugins.sklearn_svc import SklearnBackend
from tests.classic import make_classic_selector
from tests.oracles import (
    compute_blended_scores,
    compute_refit_decisions,
    make_loo_splits,
    standardize_columns,
)
from tests.synthetic import make_classification_data

STRATEGIES = ["hybrid", "backward", "weights", "floating", "forward"]


def compute_expected_curve(Z, y, sizes, get_C, select_features):
    """Return the binormal AUC at each size, from scikit-learn's folds and SVC."""
    decisions = np.empty((len(sizes), len(y)))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(Z, y):
        for index, size in enumerate(sizes):
            features = select_features(Z[train], y[train], size)
            svc = make_svc(get_C(size)).fit(Z[train][:, features], y[train])
            decisions[index, test] = svc.decision_function(Z[test][:, features])
    negative, positive = decisions[:, y == 0], decisions[:, y == 1]
    difference = positive.mean(axis=1) - negative.mean(axis=1)
    return norm.cdf(difference / np.sqrt(positive.var(axis=1) + negative.var(axis=1)))


def make_svc(C):
    return SVC(kernel="linear", C=C, class_weight="balanced", tol=1e-7)


def test_size_curve_weights_strategy_matches_sklearn_rfe_in_each_fold():
    X, y = make_classification_data(n_features=7, class_sizes=(25, 15))
    curve = RFESVM(C=0.3, strategy="weights", scaling="standard").fit(X, y).size_curve_

    def select_by_rfe(Z, labels, size):
        return RFE(make_svc(0.3), n_features_to_select=size).fit(Z, labels).support_

    expected = compute_expected_curve(
        standardize_columns(X), y, curve.sizes, lambda _: 0.3, select_by_rfe
    )
    assert curve.sizes == [1, 2, 3, 4, 6, 7]
    assert curve.scores == pytest.approx(expected, abs=1e-4)


def test_size_curve_default_matches_brute_force_elimination():
    X, y = make_classification_data(n_features=8, class_sizes=(26, 16))
    selector = RFESVM().fit(X, y)
    sizes = selector.size_curve_.sizes
    assert selector.support_.sum() * selector.C_ == pytest.approx(0.5)

    def select_by_weight_and_f(Z, labels, size):
        features, f_scores = np.arange(8), f_classif(Z, labels)[0]
        for next_size in (item for item in sizes[-2::-1] if item >= size):
            weights = make_svc(0.5 / len(features)).fit(Z[:, features], labels).coef_[0]
            features = features[np.argsort(weights**2 * f_scores[features])[-next_size:]]
        return features

    Z = standardize_columns(compute_blended_scores(X))
    expected = compute_expected_curve(Z, y, sizes, lambda size: 0.5 / size, select_by_weight_and_f)
    assert selector.size_curve_.scores == pytest.approx(expected, abs=1e-4)


def test_size_curve_backward_strategy_matches_search_on_each_fold():
    X, y = make_classification_data(30, 5)
    Z = standardize_columns(X)
    curve = (
        RFESVM(C=0.3, strategy="backward", scoring="hinge", scaling="standard")
        .fit(X, y)
        .size_curve_
    )

    def select_backward(Z_train, labels, size):
        features, splits = list(range(5)), make_loo_splits(len(labels))

        def compute_loss_without(feature):
            subset = Z_train[:, [item for item in features if item != feature]]
            return hinge_loss(labels, compute_refit_decisions(subset, labels, splits, C=0.3))

        while len(features) > size:
            features.remove(min(features, key=compute_loss_without))
        return features

    expected = compute_expected_curve(Z, y, [3], lambda _: 0.3, select_backward)
    assert curve.scores[2] == pytest.approx(expected[0], abs=1e-4)


def test_default_search_ends_with_backward_rounds_at_chosen_size():
    X, y = make_classification_data(60, 200, shift=2)
    selector = RFESVM().fit(X, y)
    size, last_round = selector.size_curve_.chosen_size, selector.rounds_[selector.chosen_round_]
    assert selector.support_[:2].all()
    assert last_round.n_features == selector.support_.sum() == size <= 8
    assert len(last_round.scores) == size + 1


def test_auto_c_jointly_informative_features_use_weak_regularization():
    X, y = make_classification_data(120, 20, shift=0)
    nuisance = 2 * np.random.default_rng(1).normal(size=120)
    X[:, :2] = 0.3 * X[:, :2] + nuisance[:, None]
    X[:, 0] += y
    selector = RFESVM().fit(X, y)
    assert selector.support_[:2].all()
    assert selector.support_.sum() * selector.C_ == pytest.approx(8)


@pytest.mark.parametrize(
    "parameters",
    [
        *({"strategy": strategy} for strategy in STRATEGIES),
        *({"kernel": kernel} for kernel in ("rbf", "poly")),
        {"kernel": "sigmoid", "cv": 3},
        {"kernel": "rbf", "C": [0.5, 5], "gamma": ["auto", 0.05]},
        {"strategy": "forward", "cv": "kfold", "ties": "first"},
        {"size": 3},
        {"size": "best"},
    ],
    ids=str,
)
def test_fit_mixed_table_with_groups_keep_and_confounds_is_accurate(parameters):
    X, y = make_classification_data(90, 5, n_classes=3, shift=4)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(X, columns=list("abcde")).mask(rng.random(X.shape) < 0.02)
    frame = frame.assign(color=rng.choice(["red", "green", "blue"], 90), rare=np.arange(90) == 0)
    selector = RFESVM(keep=["c"], confounds=["d"], **parameters)
    selector.fit(frame[:60], y[:60], groups=np.arange(60) // 3)
    assert {"a", "c"} <= set(selector.get_feature_names_out())
    assert selector.score(frame[60:], y[60:]) >= 0.75
    assert log_loss(y[60:], selector.predict_proba(frame[60:])) < 0.7


def test_default_fit_is_identical_for_sklearn_backend():
    X, y = make_classification_data(30, 10)
    native, reference = (RFESVM(backend=name).fit(X, y) for name in ("native", "sklearn"))
    pd.testing.assert_frame_equal(native.history_, reference.history_)
    assert native.size_curve_.scores == pytest.approx(reference.size_curve_.scores, abs=1e-3)


@pytest.mark.parametrize("strategy", ["hybrid", "backward"])
def test_default_fit_is_identical_for_any_column_order_and_n_jobs(strategy):
    X, y = make_classification_data(30, 14)
    frame = pd.DataFrame(X).add_prefix("f")
    expected = RFESVM(strategy=strategy).fit(frame, y)
    actual = RFESVM(strategy=strategy, n_jobs=2).fit(
        frame.sample(frac=1, axis=1, random_state=0), y
    )
    pd.testing.assert_frame_equal(actual.history_, expected.history_, check_exact=True)
    assert actual.size_curve_ == expected.size_curve_


@pytest.mark.parametrize(("strategy", "stride"), [("hybrid", 1), ("backward", 31)])
def test_replay_with_inner_cv_is_identical(strategy, stride):
    X, y = make_classification_data(24, 10)
    selector = RFESVM(strategy=strategy)
    expected = [round_.scores.tolist() for round_ in selector.iter_fit(X, y)]
    expected_curve = selector.size_curve_
    for stop in range(len(expected), -1, -stride):
        resumed = list(selector.iter_fit(X, y, replay=expected[:stop]))
        assert selector.size_curve_ == expected_curve
        assert [round_.scores.tolist() for round_ in resumed] == expected
        assert sum(round_.replayed for round_ in resumed) == stop


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_progress_with_inner_cv_increases_to_about_one(strategy):
    fractions = []
    X, y = make_classification_data(20, 12)
    list(RFESVM(strategy=strategy).iter_fit(X, y, on_progress=fractions.append))
    assert fractions == sorted(fractions)
    assert fractions[0] < 0.1
    assert fractions[-1] > 0.95


@pytest.mark.parametrize("passes_groups", [False, True])
def test_size_curve_repeated_noise_rows_stays_near_chance(passes_groups):
    X, y = make_classification_data(30, 60, shift=0)
    X, y, groups = np.repeat(X, 3, axis=0), np.repeat(y, 3), np.arange(90) // 3
    if passes_groups:
        X = X + 0.6 * np.random.default_rng(1).normal(size=X.shape)
    selector = RFESVM().fit(X, y, groups if passes_groups else None)
    assert max(selector.size_curve_.scores) < 0.7
    assert ("near-duplicate rows" in " ".join(selector.description_.sentences)) != passes_groups
    assert selector.description_.cross_validation.startswith("leave-one-group-out")


@pytest.mark.parametrize("shift", [0, 0.5])
@pytest.mark.parametrize("n_features", [3, 40])
def test_default_weak_signal_is_not_decided_by_intercept(n_features, shift):
    accuracies = []
    for seed in range(6):
        X, y = make_classification_data(30, n_features, shift=shift, seed=seed)
        selector = RFESVM().fit(X, y)
        assert 0.15 < selector.predict(X).mean() < 0.85
        assert selector.notes_ == []
        accuracies.append(np.mean(selector.held_out_["prediction"] == y))
    # An intercept that decides alone has a leave-one-out accuracy of 0.
    assert np.mean(accuracies) > 0.45


@pytest.mark.parametrize("make_selector", [RFESVM, make_classic_selector])
def test_predict_proba_noise_gives_prevalence_and_signal_does_not(make_selector):
    losses = []
    for shift in (0, 2):
        X, y = make_classification_data(660, 30, shift=shift)
        selector = pickle.loads(pickle.dumps(make_selector().fit(X[:60], y[:60])))
        losses.append(log_loss(y[60:], selector.predict_proba(X[60:])))
    assert losses[0] < np.log(2) + 0.05
    assert losses[1] < 0.45


@pytest.mark.parametrize("class_sizes", [(2, 2), (2, 20), (3, 2, 2)])
@pytest.mark.parametrize("strategy", ["hybrid", "backward"])
def test_fit_smallest_classes_gives_finite_probabilities(class_sizes, strategy):
    X, y = make_classification_data(n_features=3, class_sizes=class_sizes)
    probabilities = RFESVM(strategy=strategy, cv="kfold").fit(X, y).predict_proba(X)
    assert probabilities.sum(axis=1) == pytest.approx(1)


def test_auto_c_backend_without_accepts_new_costs_gets_no_stale_warm_start():
    class CheckingBackend(SklearnBackend):
        accepts_new_costs, previous_costs, n_cold_starts = False, None, 0

        def fit(self, problem, features, previous):
            assert previous is None or np.array_equal(problem.costs, self.previous_costs)
            self.previous_costs = problem.costs
            self.n_cold_starts += previous is None
            return super().fit(problem, features, previous)

    backend = CheckingBackend()
    RFESVM(backend=backend).fit(*make_classification_data(20, 3))
    assert backend.n_cold_starts >= 10 * 3
