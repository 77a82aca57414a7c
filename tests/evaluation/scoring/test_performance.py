import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from rfesvm.evaluation.scoring.performance import compute_performance
from rfesvm.evaluation.scoring.probabilities import fit_calibration_slope
from rfesvm.evaluation.task import CLASSIFICATION
from tests.evaluation.support import make_predictions

CODES = (np.arange(90) % 3 == 0).astype(int)
DECISIONS = (np.random.default_rng(0).normal(size=90) + 1.5 * CODES - 0.8).round(1)
PROBABILITIES = expit(DECISIONS + np.random.default_rng(1).normal(scale=0.01, size=90))


@pytest.mark.parametrize("positive", [0, 1])
def test_metrics_two_classes_match_scikit_learn(positive):
    performance = compute_performance(make_predictions(CODES, DECISIONS, positive))
    pair = CODES, (DECISIONS > 0).astype(int)
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair),
        "accuracy": metrics.accuracy_score(*pair),
        "sensitivity": metrics.recall_score(*pair, pos_label=positive),
        "specificity": metrics.recall_score(*pair, pos_label=1 - positive),
        "positive_predictive_value": metrics.precision_score(*pair, pos_label=positive),
        "negative_predictive_value": metrics.precision_score(*pair, pos_label=1 - positive),
        "matthews_corrcoef": metrics.matthews_corrcoef(*pair),
        "roc_auc": metrics.roc_auc_score(CODES, DECISIONS),
    }
    scores = performance.get_scores()
    assert list(scores) == list(CLASSIFICATION.metric_labels)
    assert {name: score["value"] for name, score in scores.items()} == pytest.approx(expected)
    assert all(low < expected[name] < high for name, (low, high) in performance.intervals.items())
    predicted_positive = CODES[pair[1] == positive]
    wilson = binomtest(int(np.sum(predicted_positive == positive)), len(predicted_positive))
    assert performance.intervals["positive_predictive_value"] == pytest.approx(
        list(wilson.proportion_ci(method="wilson"))
    )
    (curve,) = performance.roc_curves
    assert curve["name"] == performance.positive_class == str(positive)
    assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(expected["roc_auc"], abs=0.005)


def test_intervals_identical_repeats_do_not_narrow():
    rows = np.tile(np.arange(90), 3)
    repeated = make_predictions(
        CODES[rows], DECISIONS[rows], rows=rows, units=rows, repeats=np.repeat([0, 1, 2], 90)
    )
    intervals = compute_performance(repeated).intervals
    for name, expected in compute_performance(make_predictions(CODES, DECISIONS)).intervals.items():
        assert intervals[name] == pytest.approx(expected), name


def test_intervals_smaller_training_sets_raise_only_upper_limits():
    full, reduced = (
        compute_performance(
            make_predictions(CODES, DECISIONS, training_fraction=fraction)
        ).intervals
        for fraction in (1.0, 0.9)
    )
    for name, (low, high) in full.items():
        assert reduced[name][0] == low
        assert high < reduced[name][1] < high + 0.1
    assert logit(reduced["roc_auc"][1]) == pytest.approx(logit(full["roc_auc"][1]) / 0.9)


def test_auc_one_positive_per_fold_is_pooled():
    # Each fold alone has an AUC of 1.
    folds = np.array([0, 0, 1, 1])
    predictions = make_predictions([0, 1, 0, 1], [-2, -1, 1, 2], folds=folds, training_fraction=0.5)
    assert compute_performance(predictions).roc_auc == 0.75


def test_auc_three_classes_averages_pairs():
    # The pair (0, 1) is correct, (0, 2) is tied and (1, 2) is reversed. 9 is outside a pair.
    predictions = make_predictions([0, 1, 2], [[-1, 0, 9], [1, 9, 1], [9, 0, -1]])
    performance = compute_performance(predictions)
    assert performance.roc_auc == pytest.approx(0.5)
    assert [curve["tpr"][51] for curve in performance.roc_curves] == [0.75, 0.5, 0.25]


def test_probability_scores_match_independent_implementations():
    probabilities = np.column_stack([1 - PROBABILITIES, PROBABILITIES])
    predictions = make_predictions(CODES, DECISIONS, probabilities=probabilities)
    scores = compute_performance(predictions).probabilities
    slope = sm.Logit(CODES, sm.add_constant(logit(PROBABILITIES))).fit(disp=0).params[1]
    assert scores["brier_score"] == pytest.approx(metrics.brier_score_loss(CODES, PROBABILITIES))
    assert scores["reference_brier_score"] == pytest.approx(2 / 9)
    assert scores["calibration_slope"] == pytest.approx(slope, rel=1e-4)

    (curves,) = scores["curves"]
    observed, predicted = calibration_curve(CODES, PROBABILITIES, n_bins=6, strategy="quantile")
    assert curves["observed_fraction"] == pytest.approx(observed, abs=1e-4)
    assert curves["mean_predicted"] == pytest.approx(predicted, abs=1e-4)
    assert np.mean(curves["precision"]) == pytest.approx(curves["average_precision"], abs=0.01)
    (_, false_positives), (_, true_positives) = metrics.confusion_matrix(
        CODES, PROBABILITIES >= 0.2
    )
    index = curves["thresholds"].index(0.2)
    expected = (true_positives - false_positives / 4) / 90
    assert curves["net_benefit"][index] == pytest.approx(expected, abs=1e-4)
    assert curves["net_benefit_treat_all"][index] == pytest.approx(1 / 3 - 2 / 3 / 4, abs=1e-4)


def test_calibration_slope_nearly_constant_probabilities_is_none():
    assert fit_calibration_slope(CODES == 1, 0.3 + PROBABILITIES / 100) is None


def test_by_site_scores_each_site_and_omits_undefined_metrics():
    sites = np.where(np.arange(90) < 45, "north", np.where(CODES, "ward", "south"))
    by_site = compute_performance(make_predictions(CODES, DECISIONS), sites=sites).by_site
    assert by_site["north"]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(CODES[:45], DECISIONS[:45])
    )
    assert by_site["ward"]["class_counts"] == {"0": 0, "1": 15}
    assert list(by_site["ward"]["intervals"]) == ["accuracy", "sensitivity"]
    assert by_site["south"]["sensitivity"] is None


def test_by_subject_averages_decision_values():
    subjects, codes = np.array([0, 0, 0, 1, 1, 2]), np.array([1, 1, 1, 0, 0, 0])
    predictions = make_predictions(codes, [3, -1, -1, 1, -2, 1], units=subjects)
    by_subject = compute_performance(predictions, subjects=subjects).by_subject
    assert by_subject["n_samples"] == 3
    assert (by_subject["sensitivity"], by_subject["specificity"]) == (1, 0.5)
    for other in (np.array([0, 0, 1, 1, 2, 2]), np.arange(6)):
        assert compute_performance(predictions, subjects=other).by_subject is None
