"""Each term of the size rule, on inner curves whose scores are known exactly."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import r2_score

from rfesvm.core.target import ClassTarget, ContinuousTarget
from rfesvm.selection import size_rule
from rfesvm.selection.strategy import CANDIDATE_SIZES, SearchConstraints
from rfesvm.settings.search import SearchSettings

SIZES = np.array(CANDIDATE_SIZES)
DOUBLINGS = np.log2(SIZES)
N_FEATURES = 256
both_tasks = pytest.mark.parametrize("task", ["classification", "regression"])


def make_target(task, n_samples, n_classes=2):
    if task == "classification":
        return ClassTarget.from_labels(np.arange(n_samples) % n_classes)
    return ContinuousTarget.from_labels(np.random.default_rng(0).normal(size=n_samples))


def make_data(target, correlation=0.0):
    noise = np.random.default_rng(1).normal(size=(N_FEATURES + 1, len(target.y)))
    columns = np.sqrt(1 - correlation) * noise[1:] + np.sqrt(correlation) * noise[0]
    return SimpleNamespace(columns=columns, starts=np.arange(N_FEATURES + 1), target=target)


def choose_size(task, curve, n_samples=100, correlation=0, weak_gain=-1, bounds=(1, 256), weak=1):
    """`curve` is the probit of the AUC, or minus the log RMSE, of the strongest regularization."""
    target, features = make_target(task, n_samples), np.arange(N_FEATURES)
    grid = size_rule.build_parameter_grid(SearchSettings(task=task))[: weak + 1 : weak]
    values = np.array([curve, np.add(curve, weak_gain)])[..., None]
    noise = np.resize([1.0, 1.0, -1.0, -1.0], n_samples)
    if task == "classification":
        decisions = noise + np.sqrt(2) * values * target.y
    else:
        decisions = target.y + noise * target.y.std() * np.exp(-values)
    result = size_rule.InnerResult(SIZES, decisions[..., None], np.array([features, features]))
    constraints = SearchConstraints(features, features, features[:0], *bounds)
    return size_rule.choose_size(result, grid, constraints, make_data(target, correlation), None)


def make_plateau(size):
    return 1 + 0.3 * np.minimum(DOUBLINGS - np.log2(size), 0)


@both_tasks
def test_choose_size_follows_clear_curve_up_to_256(task):
    curve = choose_size(task, make_plateau(256)).curve
    assert (curve.chosen_size, curve.chosen_by) == (256, "score")
    assert "This curve chose 256 features" in curve.describe_choice()


@both_tasks
def test_choose_size_negligible_gain_does_not_pay_for_doubling(task):
    assert choose_size(task, 1 + 0.002 * DOUBLINGS).curve.chosen_size <= 8


@both_tasks
def test_choose_size_gain_near_perfect_score_still_counts(task):
    curve = choose_size(task, 2.5 + 0.1 * DOUBLINGS).curve
    assert curve.scores[0] > 0.99
    assert curve.chosen_size == 256


@both_tasks
def test_choose_size_isolated_peak_is_smoothed_away(task):
    peak = {"classification": 0.14, "regression": 0.05}[task]
    assert choose_size(task, 1 + peak * (SIZES == 48)).curve.chosen_size <= 8


@both_tasks
def test_choose_size_flat_curve_is_raised_by_prior_that_fades(task):
    small, large = (choose_size(task, np.ones(len(SIZES)), n).curve for n in (60, 20_000))
    assert large.chosen_size < 4 <= small.chosen_size <= 8
    assert small.chosen_by == "prior"
    assert "a prior against short lists raised the size" in small.describe_choice()


@both_tasks
def test_choose_size_correlated_features_raise_prior_up_to_32(task):
    assert 16 <= choose_size(task, np.ones(len(SIZES)), correlation=0.9).curve.chosen_size <= 32


@pytest.mark.parametrize(
    ("task", "weak"), [("classification", 1), *(("regression", index) for index in (1, 2, 3))]
)
@pytest.mark.parametrize(("weak_gain", "expected"), [(0.01, 0), (0.2, 1)])
def test_choose_size_weak_regularization_needs_clear_gain(task, weak, weak_gain, expected):
    choice = choose_size(task, make_plateau(8), weak_gain=weak_gain, weak=weak)
    assert choice.get_combination(choice.curve.chosen_size) == expected


def test_choose_size_regularization_is_chosen_for_each_size_within_bounds():
    choice = choose_size(
        "classification", make_plateau(8), weak_gain=4 - DOUBLINGS, bounds=(64, 64)
    )
    assert choice.curve.chosen_size == 64
    assert [choice.get_combination(size) for size in (1, 5, 64, 1000)] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("n_classes", "correlation", "expected"),
    [(2, 0, 8), (4, 0, 24), (2, 0.2, 8 * (1 + 31 * 0.2**2)), (2, 0.9, 32), (3, 0.9, 64)],
)
def test_compute_prior_size_matches_closed_form(n_classes, correlation, expected):
    target = make_target("classification", 600, n_classes)
    data = make_data(target, correlation)
    # The classes' differences correlate all features, and must not count as redundancy.
    data.columns += 5 * target.y
    assert size_rule.compute_prior_size(data, np.arange(100)) == pytest.approx(expected, rel=0.1)


def test_compute_prior_size_few_samples_corrects_sampling_error():
    data = make_data(make_target("regression", 30))
    assert size_rule.compute_prior_size(data, np.arange(100)) == pytest.approx(8, rel=0.15)
    assert size_rule.compute_prior_size(data, np.arange(5)) == 5


def test_compute_binormal_auc_standard_error_matches_simulation():
    target = ClassTarget.from_labels(np.repeat([0, 1], [60, 40]))
    decisions = np.random.default_rng(0).normal(size=(2000, 100, 1)) + target.y[:, None]
    areas, errors = size_rule.compute_binormal_auc(decisions, target, target.count_units(None))
    assert areas.mean() == pytest.approx(norm.cdf(1 / np.sqrt(2)), abs=0.005)
    assert errors.mean() == pytest.approx(areas.std(), rel=0.1)


def test_compute_r2_standard_error_matches_simulation():
    rng, results = np.random.default_rng(0), []
    for predictions, noise in rng.normal(size=(500, 2, 100)):
        target = ContinuousTarget(predictions + noise, 0.0, 1.0)
        results.append(size_rule.compute_r2(predictions[:, None], target, np.array([100])))
    scores, errors = np.transpose(results)
    assert scores[-1] == pytest.approx(r2_score(target.y, predictions))
    assert errors.mean() == pytest.approx(scores.std(), rel=0.1)
