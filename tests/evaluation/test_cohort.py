import json

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn import metrics

from experiments.studies.generate import Population
from rfesvm import InputError
from rfesvm.evaluation import evaluate_cohort
from rfesvm.selector import RFESVR
from tests.classic import make_classic_selector
from tests.evaluation.support import make_predictions, make_regression_data

POPULATION = Population(3, n_informative=3, shift=1.0)
CLASSES = np.array(["ill", "well", "worse"])


def draw_cohort(class_sizes, seed):
    X, y, _ = POPULATION.draw_samples(class_sizes, np.random.default_rng(seed))
    return X, CLASSES[y]


@pytest.fixture(scope="module")
def model():
    return make_classic_selector(size=3).fit(*draw_cohort((20, 20), 0)).model_


def test_evaluate_cohort_matches_scikit_learn(model):
    X, y = draw_cohort((15, 35), 1)
    predicted = model.predict(X)
    performance = evaluate_cohort(model, X, y, positive="ill")
    saved = json.loads(json.dumps(performance.to_dict(), allow_nan=False))
    assert saved["sensitivity"] == pytest.approx(
        metrics.recall_score(y, predicted, pos_label="ill")
    )
    assert saved["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, model.decision_function(X)))
    wilson = binomtest(int(np.sum(predicted == y)), 50).proportion_ci(method="wilson")
    assert saved["intervals"]["accuracy"] == pytest.approx(list(wilson))
    assert saved["probabilities"] is None


def test_evaluate_cohort_calibrated_model_scores_probabilities(model):
    X, y = draw_cohort((15, 35), 1)
    calibrated = model.with_calibration(model.pair_decisions(X), (y == "well").astype(int))
    expected = metrics.brier_score_loss(y == "well", calibrated.predict_proba(X)[:, 1])
    assert evaluate_cohort(calibrated, X, y).probabilities["brier_score"] == pytest.approx(expected)


def test_cohort_intervals_cover_true_values():
    recall, codes = norm.cdf(0.75), np.repeat([0, 1], [15, 30])
    ppv, npv = 2 * recall / (1 + recall), recall / (2 - recall)
    true_values = {
        "balanced_accuracy": recall,
        "negative_predictive_value": npv,
        "matthews_corrcoef": np.sqrt((2 * recall - 1) * (ppv + npv - 1)),
        "roc_auc": norm.cdf(1.5 / 2**0.5),
    }
    decisions = np.random.default_rng(0).normal(size=(200, 45)) + 1.5 * codes - 0.75
    cohorts = [make_predictions(codes, values).estimate_metrics() for values in decisions]
    for name, true_value in true_values.items():
        low, high = np.transpose([estimates[name][1] for estimates in cohorts])
        assert 0.92 <= np.mean((low <= true_value) & (true_value <= high)) < 1, name


def test_evaluate_cohort_without_errors_has_intervals_with_width(model):
    X, _ = draw_cohort((6, 6), 1)
    for score in evaluate_cohort(model, X, model.predict(X)).get_scores().values():
        assert score["value"] == pytest.approx(1)
        assert score["interval"][0] < 0.85


@pytest.mark.parametrize("has_groups", [True, False])
def test_evaluate_cohort_copied_samples_keep_intervals(model, has_groups):
    X, y = draw_cohort((15, 15), 1)
    rows = np.repeat(np.arange(30), 3)
    copied = evaluate_cohort(model, X[rows], y[rows], rows if has_groups else None)
    for name, interval in evaluate_cohort(model, X, y).intervals.items():
        assert copied.intervals[name] == pytest.approx(interval, abs=0.01), name
    assert (copied.by_subject is not None) == has_groups


def test_evaluate_cohort_one_class_omits_undefined_metrics(model):
    performance = evaluate_cohort(model, *draw_cohort((0, 9), 1), positive="well")
    assert list(performance.intervals) == ["accuracy", "sensitivity"]
    assert (performance.roc_auc, performance.roc_curves) == (None, [])


def test_evaluate_cohort_two_of_three_classes_scores_that_pair():
    model = make_classic_selector(size=3).fit(*draw_cohort((12, 12, 12), 0)).model_
    X, y = draw_cohort((10, 0, 10), 1)
    performance = evaluate_cohort(model, X, y)
    assert performance.sensitivity is None
    assert performance.balanced_accuracy == pytest.approx(np.mean(model.predict(X) == y))
    expected = metrics.roc_auc_score(y, model.pair_decisions(X)[:, 1])
    assert performance.roc_auc == pytest.approx(expected)


def test_evaluate_cohort_unknown_label_raises(model):
    with pytest.raises(InputError, match=r"'worse'.*'ill' and 'well'"):
        evaluate_cohort(model, *draw_cohort((3, 3, 3), 1))


def test_evaluate_cohort_regression_matches_scikit_learn():
    model = RFESVR(size=2).fit(*make_regression_data()).model_
    X, y = make_regression_data(40, seed=1)
    sites = np.repeat(["large", "small"], [38, 2])
    performance = evaluate_cohort(model, X, y, sites=sites)
    saved = json.loads(json.dumps(performance.to_dict(), allow_nan=False))
    assert saved["r2"] == pytest.approx(metrics.r2_score(y, model.predict(X)))
    assert saved["mean_absolute_error"] == pytest.approx(np.abs(y - model.predict(X)).mean())
    assert saved["interval"][0] < saved["r2"] < saved["interval"][1]
    assert saved["by_site"]["small"]["r2"] is None
    with pytest.raises(InputError, match="finite number"):
        evaluate_cohort(model, X, ["high"] * 40)
