import numpy as np
import pandas as pd
import pytest
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn.feature_selection import RFE
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from rfesvm import RFESVM
from rfesvm.selection.strategy import SearchConstraints, SearchStep
from rfesvm.settings.registry import STRATEGIES
from tests.classic import make_classic_selector
from tests.oracles import make_loo_splits, standardize_columns
from tests.synthetic import make_classification_data


def get_path(selector):
    return {round_.n_features: tuple(round_.features.tolist()) for round_ in selector.rounds_}


@pytest.mark.parametrize(
    ("n_samples", "n_features", "n_classes"), [(40, 12, 2), (30, 60, 2), (45, 15, 3)]
)
def test_weights_ranking_matches_sklearn_rfe(n_samples, n_features, n_classes):
    X, y = make_classification_data(n_samples, n_features, n_classes)
    rfe = RFE(SVC(kernel="linear", tol=1e-7), n_features_to_select=1).fit(standardize_columns(X), y)
    selector = make_classic_selector(strategy="weights", size=1).fit(X, y)
    assert selector.ranking_.tolist() == rfe.ranking_.tolist()


def score_negative_hinge(svc, X, y):
    return -np.maximum(0, 1 - (2 * y - 1) * svc.decision_function(X)).mean()


@pytest.mark.parametrize("strategy", ["backward", "forward"])
@pytest.mark.parametrize("seed", range(8))
def test_hinge_path_matches_mlxtend(strategy, seed):
    X, y = make_classification_data(24, 5, seed=seed)
    kernel, forward = ["linear", "rbf"][seed % 2], strategy == "forward"
    # With folds of one size, mlxtend's mean over folds is the pooled score.
    cv = StratifiedKFold(6) if seed > 1 else make_loo_splits(24)
    reference = SequentialFeatureSelector(
        SVC(kernel=kernel, gamma="auto", tol=1e-6),
        k_features=5 if forward else 1,
        forward=forward,
        scoring=score_negative_hinge,
        cv=cv,
    ).fit(standardize_columns(X), y)
    selector = make_classic_selector(kernel, strategy=strategy, scoring="hinge", cv=cv).fit(X, y)
    expected = {size: best["feature_idx"] for size, best in reference.subsets_.items()}
    assert get_path(selector) == expected


class LookupEvaluator:
    def __init__(self, scores):
        self.scores = scores

    def score_changes(self, features, changes):
        subsets = (tuple(sorted({*features.tolist()} ^ {change})) for change in changes.tolist())
        return np.array([self.scores.get(subset, 0.5) for subset in subsets])


def test_floating_local_optimum_is_escaped():
    # Feature 0 is removed first, but the best subset needs it.
    evaluator = LookupEvaluator({(1, 2, 3, 4): 0.7, (2, 3, 4): 0.7, (3, 4): 0.7, (0, 3, 4): 0.9})
    features = np.arange(5)
    constraints = SearchConstraints(features, features, features[:0], 1, 5)
    start = SearchStep(features, features[:0], False, [-1], [5], np.array([0.6]), 0)

    def find_best_subset(strategy):
        steps = STRATEGIES.load_entry(strategy)().run_search(evaluator, constraints, start)
        best = max(steps, key=lambda step: step.score)
        return best.features.tolist(), best.score

    assert find_best_subset("backward") == ([1, 2, 3, 4], 0.7)
    assert find_best_subset("floating") == ([0, 3, 4], 0.9)


def test_floating_real_scores_exceed_backward():
    X, y = make_classification_data(30, 12, shift=0.5, seed=5)
    floating, backward = (
        make_classic_selector(strategy=name).fit(X, y) for name in ("floating", "backward")
    )
    assert floating.search_score_ > backward.search_score_
    assert (floating.history_.groupby("round")["chosen"].sum() == 1).all()


def test_hybrid_wide_data_switches_to_backward_at_100():
    X, y = make_classification_data(14, 140)
    rounds = make_classic_selector().fit(X, y).rounds_
    assert [round_.n_features for round_ in rounds] == [140, 126, 114, 103, *range(100, 0, -1)]
    assert [len(round_.scores) for round_ in rounds[:7]] == [1, 1, 1, 1, 1, 100, 99]
    hybrid, backward = (
        make_classic_selector(strategy=name).fit(X[:, :100], y) for name in ("hybrid", "backward")
    )
    pd.testing.assert_frame_equal(hybrid.history_, backward.history_)


@pytest.mark.parametrize(
    ("step", "size", "sizes"),
    [
        (0.5, "best", [20, 10, 5, 3, 2, 1]),
        (8, "best", [20, 12, 4, 1]),
        (8, (6, 7), [20, 12, 7, 6, 1]),
    ],
)
def test_weights_step_count_or_fraction_visits_size_range(step, size, sizes):
    X, y = make_classification_data(14, 20)
    selector = make_classic_selector(strategy="weights", step=step, size=size).fit(X, y)
    assert selector.history_["n_features"].tolist() == sizes


@pytest.mark.parametrize("strategy", ["backward", "floating", "forward", "hybrid", "weights"])
def test_strategy_keep_and_size_range_are_respected(strategy):
    X, y = make_classification_data(24, 8)
    selector = make_classic_selector(strategy=strategy, keep=[6, "x7"], size=(3, 5)).fit(X, y)
    assert all({6, 7} <= set(round_.features) for round_ in selector.rounds_)
    allowed = selector.history_.query("chosen and 3 <= n_features <= 5")
    best = allowed[allowed["score"] == allowed["score"].max()]
    assert selector.support_.sum() == best["n_features"].min()
    assert np.array_equal(selector.ranking_ == 1, selector.support_)


def test_size_one_se_chooses_smallest_subset_near_best():
    X, y = make_classification_data(80, 14, shift=0.8)
    best, one_se = (make_classic_selector(size=size).fit(X, y) for size in ("best", "one_se"))
    standard_error = np.sqrt(best.search_score_ * (1 - best.search_score_) / 80)
    within_error = best.history_.query(f"chosen and score >= {best.search_score_ - standard_error}")
    assert one_se.support_.sum() == within_error["n_features"].min() < best.support_.sum()


@pytest.mark.parametrize(("size", "n_backward_rounds"), [(16, 1), (99, 1), (110, 0)])
def test_hybrid_with_ranking_bounds_backward_rounds(size, n_backward_rounds):
    selector = RFESVM(size=size).fit(*make_classification_data(14, 140))
    rounds = selector.rounds_
    assert rounds[selector.chosen_round_].n_features == size
    assert sum(len(round_.scores) > 1 for round_ in rounds) == n_backward_rounds
