from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from rfesvm import InputError
from rfesvm.core.target import ClassTarget, ContinuousTarget, predict_by_vote
from rfesvm.metrics.builtin import compute_auc
from rfesvm.metrics.callables import resolve_metric
from rfesvm.metrics.metric import Metric, Scorer
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data


def compute_class_specificities(y_true, y_pred):
    return np.array([np.mean(y_pred[y_true != code] != code) for code in np.unique(y_true)])


CLASS_ORACLES = {
    "f1": partial(metrics.f1_score, average=None),
    "recall": partial(metrics.recall_score, average=None),
    "precision": partial(metrics.precision_score, average=None, zero_division=0),
    "specificity": compute_class_specificities,
}


def make_decisions(n_classes):
    rng = np.random.default_rng(n_classes)
    # Rounding creates ties. The last subset predicts one class for every row.
    decisions = rng.normal(size=(6, 25, n_classes * (n_classes - 1) // 2)).round(1)
    decisions[-1] = -1
    return np.arange(25) % n_classes, decisions


def compute_scores(name, y, decisions, positive=None):
    targets = ClassTarget(y, np.unique(y), positive)
    return Scorer(resolve_metric(name), targets)(decisions)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("accuracy", metrics.accuracy_score),
        ("balanced_accuracy", metrics.balanced_accuracy_score),
        ("matthews_corrcoef", metrics.matthews_corrcoef),
    ],
)
def test_symmetric_label_metrics_match_sklearn(name, oracle, n_classes):
    y, decisions = make_decisions(n_classes)
    expected = [oracle(y, y_pred) for y_pred in predict_by_vote(decisions, n_classes)]
    assert compute_scores(name, y, decisions) == pytest.approx(expected)


@pytest.mark.parametrize(("n_classes", "positive"), [(2, 0), (2, 1), (4, None)])
@pytest.mark.parametrize("name", CLASS_ORACLES)
def test_class_metrics_use_positive_class_or_macro_average(name, n_classes, positive):
    y, decisions = make_decisions(n_classes)
    by_class = np.array([CLASS_ORACLES[name](y, p) for p in predict_by_vote(decisions, n_classes)])
    expected = by_class.mean(axis=1) if positive is None else by_class[:, positive]
    assert compute_scores(name, y, decisions, positive) == pytest.approx(expected)


@pytest.mark.parametrize("positive", [0, 1])
def test_decision_value_metrics_match_sklearn(positive):
    y, decisions = make_decisions(2)
    is_positive, oriented = y == positive, decisions[:, :, 0] * (2 * positive - 1)
    for name, oracle, sign in [
        ("roc_auc", metrics.roc_auc_score, 1),
        ("average_precision", metrics.average_precision_score, 1),
        ("hinge", metrics.hinge_loss, -1),
    ]:
        expected = [sign * oracle(is_positive, values) for values in oriented]
        assert compute_scores(name, y, decisions, positive) == pytest.approx(expected)


def test_compute_auc_without_decimals_resolves_tiny_differences():
    values, is_positive = np.array([0.0, 1e-9, 1e-9, 2e-9]), np.array([0, 0, 1, 1], dtype=bool)
    assert compute_auc(values, is_positive) == 3.5 / 4
    assert compute_auc(values, is_positive, decimals=6) == 0.5


def test_multiclass_metrics_match_hand_computation():
    # The pairs are 0-1, 0-2 and 1-2. The last row's votes are tied.
    y, decisions = np.arange(3), np.array([[[-2, -0.5, 9], [0.5, 9, 1], [1, -1, 0.5]]])
    assert predict_by_vote(decisions, 3).tolist() == [[0, 2, 0]]
    assert compute_scores("hinge", y, decisions) == pytest.approx([-(0.5 * 3 + 2 * 2) / 6])
    assert compute_scores("roc_auc", y, decisions) == pytest.approx([1 / 3])
    assert compute_scores("average_precision", y, decisions) == pytest.approx([2 / 3])


def test_metric_unknown_needs_raises():
    with pytest.raises(InputError, match="needs must be one of labels, decision_values"):
        Metric(np.mean, "signs", "mean")


@pytest.mark.parametrize(
    ("scoring", "name"),
    [
        (metrics.balanced_accuracy_score, "balanced_accuracy"),
        (partial(metrics.f1_score, pos_label="ill"), "f1"),
        (metrics.roc_auc_score, "roc_auc"),
        (metrics.get_scorer("roc_auc"), "roc_auc"),
        (metrics.make_scorer(metrics.recall_score, pos_label="ill"), "recall"),
        (lambda estimator, X, y: estimator.score(X, y), "accuracy"),
        (resolve_metric("hinge"), "hinge"),
    ],
)
def test_scoring_callable_matches_named_metric(scoring, name):
    X, codes = make_classification_data(24, 4)
    y = np.array(["healthy", "ill"])[codes]
    actual, expected = (make_classic_selector(scoring=s).fit(X, y) for s in (scoring, name))
    pd.testing.assert_frame_equal(actual.history_, expected.history_)


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        (metrics.get_scorer("neg_log_loss"), "needs predict_proba"),
        (metrics.zero_one_loss, "zero_one_loss is a loss"),
        (lambda y_true: 0, "must have the signature"),
        (lambda y_true, y_pred: np.nan, "other than NaN"),
    ],
)
def test_scoring_unusable_callable_raises(scoring, message):
    with pytest.raises(InputError, match=message):
        make_classic_selector(scoring=scoring).fit(*make_classification_data(12, 2))


@pytest.mark.parametrize(
    ("scoring", "oracle", "sign"),
    [
        ("r2", metrics.r2_score, 1),
        ("neg_mean_absolute_error", metrics.mean_absolute_error, -1),
        ("neg_root_mean_squared_error", metrics.root_mean_squared_error, -1),
        (metrics.explained_variance_score, metrics.explained_variance_score, 1),
        (metrics.get_scorer("neg_median_absolute_error"), metrics.median_absolute_error, -1),
        (lambda estimator, X, y: estimator.score(X, y), metrics.r2_score, 1),
    ],
)
def test_regression_metrics_match_sklearn_in_label_unit(scoring, oracle, sign):
    rng = np.random.default_rng(0)
    labels, decisions = rng.normal(50, 9, size=30), rng.normal(size=(4, 20, 1))
    target = ContinuousTarget.from_labels(labels)
    scorer = Scorer(resolve_metric(scoring, "regression"), target).select_rows(np.arange(20))
    predictions = labels.mean() + labels.std(ddof=1) * decisions[..., 0]
    assert scorer(decisions) == pytest.approx([sign * oracle(labels[:20], p) for p in predictions])
    assert not scorer.signs_only


def test_tie_tolerance_of_an_error_scales_with_label_unit():
    target = ContinuousTarget.from_labels(np.array([0, 1e-9, 2e-9]))
    r2, error = (resolve_metric(name, "regression") for name in ("r2", "neg_mean_absolute_error"))
    assert Scorer(error, target).tie_tolerance / Scorer(r2, target).tie_tolerance == pytest.approx(
        1e-9
    )


@pytest.mark.parametrize(("name", "task"), [("r2", "classification"), ("f1", "regression")])
def test_resolve_metric_of_other_task_raises(name, task):
    with pytest.raises(InputError, match=f"for {task}; got '{name}'"):
        resolve_metric(name, task)
