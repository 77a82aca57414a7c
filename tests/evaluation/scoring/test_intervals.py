import numpy as np
import pytest
from scipy.stats import binomtest

from rfesvm.evaluation.scoring.intervals import (
    compute_design_effect,
    compute_wilson_interval,
    estimate_mcc,
    estimate_mean_recall,
)


def compute_scipy_wilson(n_successes, n_trials):
    return tuple(binomtest(n_successes, n_trials).proportion_ci(method="wilson"))


@pytest.mark.parametrize(("n_successes", "n_trials"), [(0, 5), (7, 20), (30, 30)])
def test_wilson_interval_matches_scipy(n_successes, n_trials):
    interval = compute_wilson_interval(n_successes / n_trials, n_trials)
    assert interval == pytest.approx(compute_scipy_wilson(n_successes, n_trials))


def test_mean_recall_two_classes_combines_in_quadrature():
    codes = np.repeat([0, 1], [40, 10])
    correct = np.repeat([1.0, 0, 1, 0], [36, 4, 5, 5])
    (low_0, high_0), (low_1, high_1) = compute_scipy_wilson(36, 40), compute_scipy_wilson(5, 10)
    value, (low, high) = estimate_mean_recall(correct, codes, np.arange(50))
    assert value == pytest.approx(0.7)
    assert low == pytest.approx(0.7 - np.hypot(0.9 - low_0, 0.5 - low_1) / 2)
    assert high == pytest.approx(0.7 + np.hypot(high_0 - 0.9, high_1 - 0.5) / 2)


def test_mean_recall_inflation_divides_trial_count():
    correct, codes = np.repeat([1.0, 0], [30, 10]), np.zeros(40, dtype=int)
    _, interval = estimate_mean_recall(correct, codes, np.arange(40), inflation=2)
    assert interval == pytest.approx(compute_scipy_wilson(15, 20))


@pytest.mark.parametrize("accuracy", [0.7, 1.0])
def test_mean_recall_copied_samples_keep_interval(accuracy):
    correct = (np.random.default_rng(0).random(20) < accuracy).astype(float)
    original = correct, np.arange(20) % 2, np.arange(20)
    copied = (np.repeat(values, 3) for values in original)
    assert estimate_mean_recall(*copied)[1] == pytest.approx(estimate_mean_recall(*original)[1])


def test_design_effect_independent_samples_is_near_one():
    units = np.repeat(np.arange(200), 5)
    correct = (np.random.default_rng(0).random(1000) < 0.7).astype(float)
    assert 1 <= compute_design_effect(correct, units % 2, units) < 1.3


def test_design_effect_identical_outcomes_across_classes_equals_unit_size():
    units, codes = np.repeat(np.arange(20), 2), np.tile([0, 1], 20)
    assert compute_design_effect((units < 14).astype(float), codes, units) == pytest.approx(2)


def test_mcc_constant_prediction_has_interval_around_zero():
    value, (low, high) = estimate_mcc(np.array([[7.0, 0], [3, 0]]), variance_factor=1)
    assert low < value == 0 < high
