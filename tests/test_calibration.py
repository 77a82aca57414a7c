from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from rfesvm.calibration import Calibration
from rfesvm.core.target import predict_by_vote


def make_decisions(n_samples, prevalence, separation, seed):
    """Return pairwise differences of class scores, in which the true class leads."""
    rng = np.random.default_rng(seed)
    n_classes = len(prevalence)
    codes = np.repeat(
        np.arange(n_classes), np.round(np.multiply(prevalence, n_samples)).astype(int)
    )
    scores = rng.normal(size=(len(codes), n_classes)) + separation * np.eye(n_classes)[codes]
    pairs = combinations(range(n_classes), 2)
    return np.column_stack([scores[:, second] - scores[:, first] for first, second in pairs]), codes


def test_calibration_large_binary_sample_matches_logistic_regression():
    decisions, codes = make_decisions(5000, [0.8, 0.2], separation=1, seed=0)
    expected = LogisticRegression(C=1e9).fit(decisions, codes).predict_proba(decisions)
    probabilities = Calibration.fit(decisions, codes, 2).predict_proba(decisions)
    np.testing.assert_allclose(probabilities, expected, atol=0.003)


@pytest.mark.parametrize("prevalence", [[0.8, 0.2], [0.5, 0.3, 0.2]])
def test_calibration_mean_probability_is_the_prevalence(prevalence):
    decisions, codes = make_decisions(50, prevalence, separation=1.5, seed=0)
    probabilities = Calibration.fit(decisions, codes, len(prevalence)).predict_proba(decisions)
    assert probabilities.mean(axis=0) == pytest.approx(prevalence, abs=1e-5)


@pytest.mark.parametrize("prevalence", [[0.5, 0.5], [0.5, 0.25, 0.25]])
def test_calibration_noise_has_the_log_loss_of_the_prevalence(prevalence):
    new_decisions, new_codes = make_decisions(1000, prevalence, separation=0, seed=100)
    losses = []
    for seed in range(20):
        calibration = Calibration.fit(*make_decisions(32, prevalence, 0, seed), len(prevalence))
        losses.append(log_loss(new_codes, calibration.predict_proba(new_decisions)))
    assert np.mean(losses) < -np.dot(prevalence, np.log(prevalence)) + 0.02


def test_calibration_multiclass_is_near_the_bayes_log_loss():
    prevalence, separation = [0.25] * 4, 1.5
    calibration = Calibration.fit(*make_decisions(200, prevalence, separation, seed=0), 4)
    decisions, codes = make_decisions(4000, prevalence, separation, seed=1)
    likelihoods = np.exp(separation * np.column_stack([np.zeros(4000), decisions[:, :3]]))
    bayes_loss = log_loss(codes, likelihoods / likelihoods.sum(axis=1, keepdims=True))
    assert log_loss(codes, calibration.predict_proba(decisions)) < bayes_loss + 0.03


@pytest.mark.parametrize("factor", [0, -1])
def test_calibration_constant_or_reversed_decisions_give_the_prevalence(factor):
    decisions, codes = make_decisions(40, [0.75, 0.25], separation=3, seed=0)
    probabilities = Calibration.fit(factor * decisions, codes, 2).predict_proba(decisions)
    np.testing.assert_allclose(probabilities[:, 1], 0.25, atol=1e-5)


@pytest.mark.parametrize("separation", [0, 2])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration_balanced_equal_classes_keep_the_decision_boundary(n_classes, separation):
    decisions, codes = make_decisions(60, [1 / n_classes] * n_classes, separation, seed=0)
    calibration = Calibration.fit(decisions, codes, n_classes, is_balanced=True)
    most_probable = calibration.predict_proba(decisions).argmax(axis=1)
    np.testing.assert_array_equal(most_probable, predict_by_vote(decisions, n_classes))


def test_calibration_separable_classes_give_no_certainty():
    codes = np.repeat([0, 1], 10)
    decisions = 2.0 * codes[:, None] - 1
    assert 0.9 < Calibration.fit(decisions, codes, 2).predict_proba(decisions).max() < 0.96


def test_calibration_copies_within_groups_add_no_evidence():
    decisions, codes = make_decisions(30, [0.5, 0.5], separation=0.8, seed=1)
    copies = np.repeat(decisions, 5, axis=0), np.repeat(codes, 5), 2
    single = Calibration.fit(decisions, codes, 2).slope
    grouped = Calibration.fit(*copies, groups=np.repeat(np.arange(30), 5)).slope
    assert grouped == pytest.approx(single, rel=0.25)
    assert Calibration.fit(*copies).slope > 1.2 * grouped > 0.01
