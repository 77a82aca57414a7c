"""Quick, seeded versions of the noise and coverage studies in experiments/studies."""

import numpy as np
import pytest

from experiments.studies import coverage
from experiments.studies.generate import Population
from rfesvm import RFESVM, nested_estimate
from tests.classic import make_classic_selector


def simulate_estimates(selector, population, subjects_per_class, n_sets, **options):
    samples = (
        population.draw_samples(subjects_per_class, np.random.default_rng(seed))
        for seed in range(n_sets)
    )
    return [nested_estimate(selector, *data, baselines=[], **options) for data in samples]


def compute_mean_score(estimates):
    return np.mean([estimate.balanced_accuracy for estimate in estimates])


@pytest.mark.parametrize(
    ("population", "subjects_per_class"),
    [
        (Population(6), (30, 30)),
        (Population(6), (56, 14)),
        (Population(6, rows_per_subject=2, correlation=0.9), (20, 20)),
    ],
)
def test_default_selector_noise_scores_at_chance(population, subjects_per_class):
    estimates = simulate_estimates(RFESVM(), population, subjects_per_class, 10, folds=3)
    assert compute_mean_score(estimates) == pytest.approx(0.5, abs=0.06)


def test_leave_one_out_weak_model_scores_at_chance():
    selector = make_classic_selector(C=0.01)
    estimates = simulate_estimates(selector, Population(3), (10, 10), 10, folds="loo")
    assert compute_mean_score(estimates) == pytest.approx(0.5, abs=0.1)


def test_tiny_c_scores_at_chance_and_adds_note():
    selector = make_classic_selector(C=1e-8, class_weight="balanced")
    estimates = simulate_estimates(selector, Population(5), (20, 59), 5)
    assert compute_mean_score(estimates) == pytest.approx(0.5, abs=0.05)
    assert "C = 1e-08 is too small" in " ".join(estimates[0].notes)


def test_permutation_test_grouped_noise_gives_uniform_p_values():
    population = Population(2, rows_per_subject=3, correlation=0.99)
    estimates = simulate_estimates(
        make_classic_selector(), population, (6, 7), 25, folds=3, permutations=4
    )
    p_values = np.array([estimate.permutation["p_value"] for estimate in estimates])
    assert 0.04 <= np.mean(p_values <= 0.2) <= 0.36
    assert p_values.mean() == pytest.approx(0.6, abs=0.15)


def test_interval_wide_data_with_strong_signal_covers_true_score():
    for trial in map(coverage.run_trial, (44, 134)):
        low, high = trial.estimate.interval
        assert low < trial.true_values["balanced_accuracy"] < high < low + 0.45
