"""The path below the chosen size, the models at each size, and the outer folds' shorter search."""

import numpy as np
import pytest
from sklearn.svm import SVC

from rfesvm.selector import RFESVM, RFESVR
from tests.classic import CLASSIC_PARAMETERS, make_classic_selector
from tests.oracles import standardize_columns
from tests.synthetic import make_classification_data

STRATEGIES = ["hybrid", "backward", "weights", "floating", "forward"]


def fit_as_outer_fold(selector, X, y):
    list(selector.iter_fit(X, y, outer_fold=True))
    return selector


@pytest.mark.parametrize("size", ["cv", 5, (4, 6)])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_path_reaches_one_feature_without_choosing_outside_size(strategy, size):
    selector = RFESVM(strategy=strategy, size=size).fit(*make_classification_data(24, 10))
    assert selector.history_["n_features"].min() == 1
    chosen = selector.rounds_[selector.chosen_round_]
    assert np.array_equal(chosen.features, selector.get_support(indices=True))
    bounds = np.atleast_1d(selector.size_curve_.chosen_size if size == "cv" else size)
    assert bounds[0] <= chosen.n_features <= bounds[-1]


@pytest.mark.parametrize(
    "selector",
    [
        RFESVM(),
        RFESVR(),
        RFESVM("rbf", size=(3, 9), keep=[7]),
        RFESVM(strategy="weights", step=0.3),
        make_classic_selector(C=[0.1, 1], strategy="weights", size=4),
        make_classic_selector(strategy="floating", size=36),
    ],
    ids=str,
)
def test_outer_fold_selects_same_model_as_fit(selector):
    X, y = make_classification_data(40, 40)
    expected = selector.fit(X, y).model_.pair_decisions(X), selector.full_model_.pair_decisions(X)
    support, score = selector.support_, selector.search_score_
    fit_as_outer_fold(selector, X, y)
    assert np.array_equal(selector.support_, support)
    assert selector.search_score_ == pytest.approx(score)
    actual = selector.model_.pair_decisions(X), selector.full_model_.pair_decisions(X)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_outer_fold_scores_only_backward_rounds():
    selector = fit_as_outer_fold(RFESVM(size=16), *make_classification_data(30, 200))
    assert set(selector.history_.dropna()["n_features"]) == {16}


@pytest.mark.parametrize("strategy", ["backward", "weights"])
def test_models_by_size_equal_svc_on_subset_of_fixed_size(strategy):
    X, y = make_classification_data(30, 11)
    selector = fit_as_outer_fold(make_classic_selector(strategy=strategy, size=5), X, y)
    models = selector.fit_models_by_size()
    assert list(models) == list(selector.subsets_by_size_) == [1, 2, 4, 8, 11]
    for size, model in models.items():
        fixed = RFESVM(**CLASSIC_PARAMETERS | {"size": size}, strategy=strategy).fit(X, y)
        assert np.array_equal(selector.subsets_by_size_[size], fixed.get_support(indices=True))
        Z = standardize_columns(X)[:, fixed.support_]
        expected = SVC(kernel="linear", tol=1e-7).fit(Z, y).decision_function(Z)
        assert model.decision_function(X) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("selector_class", [RFESVM, RFESVR])
def test_models_by_size_default_hold_kept_and_informative_features(selector_class):
    X, y = make_classification_data(60, 21, shift=2.5)
    selector = fit_as_outer_fold(selector_class(keep=[9], confounds=[20]), X, y)
    models = selector.fit_models_by_size()
    assert list(models) == [2, 3, 5, 9, 17, 20]
    assert models[3].columns == ["x0", "x1", "x9", "x20"]


def test_models_by_size_all_features_equal_refit_despite_other_c():
    X, y = make_classification_data(120, 6, shift=0)
    X[:, :2] = 0.3 * X[:, :2] + 2 * np.random.default_rng(1).normal(size=(120, 1))
    X[:, 0] += y
    selector = fit_as_outer_fold(RFESVM(size=1), X, y)
    refit = RFESVM(size=6).fit(X, y)
    assert pytest.approx((0.5, 8)) == (selector.C_, 6 * refit.C_)
    actual = selector.fit_models_by_size()[6].decision_function(X)
    assert actual == pytest.approx(refit.decision_function(X), abs=1e-6)


def test_subsets_by_size_off_the_path_follow_order_of_removal():
    X, y = make_classification_data(30, 20)
    selector = make_classic_selector(strategy="weights", step=15).fit(X, y)
    Z = standardize_columns(X)
    weights = SVC(kernel="linear", tol=1e-7).fit(Z, y).coef_[0] ** 2
    assert set(selector.subsets_by_size_[8]) == set(weights.argsort()[-8:])


def test_fit_models_by_size_after_plain_fit_raises():
    with pytest.raises(ValueError, match="outer_fold=True"):
        RFESVM().fit(*make_classification_data()).fit_models_by_size()


def test_default_informative_block_survives_beside_10000_noise_features():
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    X = rng.normal(size=(120, 10_010))
    X[:, :10] += y[:, None]
    support = RFESVM().fit(X, y).support_
    assert support[:10].sum() >= 7
    assert support[10:].sum() <= 8


@pytest.mark.parametrize("selector_class", [RFESVM, RFESVR])
def test_subsets_by_size_default_equal_refit_up_to_eight_features(selector_class):
    X, y = make_classification_data(40, 40)
    for size, subset in selector_class().fit(X, y).subsets_by_size_.items():
        refit = selector_class(size=size).fit(X, y).get_support(indices=True)
        assert len(np.setdiff1d(subset, refit)) <= (size > 8)
