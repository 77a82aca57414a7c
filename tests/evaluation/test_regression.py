"""The nested estimate of a continuous outcome."""

import json

import numpy as np
import pytest
from scipy.stats import t
from sklearn import metrics
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from rfesvm import InputError, nested_estimate
from rfesvm.evaluation import Estimate
from rfesvm.selector import RFESVR
from tests.evaluation.support import make_continuous_predictions, make_regression_data


@pytest.mark.parametrize("estimator", [Ridge(), RFESVR()])
def test_nested_estimate_regressor_matches_cross_val_predict(estimator):
    X, y = make_regression_data()
    estimate = nested_estimate(estimator, X, y, folds=3, baselines=[])
    assert list(estimate.predictions) == ["row", "repeat", "fold", "label", "prediction"]
    splitter = PredefinedSplit(estimate.predictions["fold"])
    predicted = cross_val_predict(clone(estimator), X, y, cv=splitter)
    assert estimate.predictions["prediction"].to_numpy() == pytest.approx(predicted)
    expected = {
        "r2": metrics.r2_score(y, predicted),
        "mean_absolute_error": metrics.mean_absolute_error(y, predicted),
        "root_mean_squared_error": metrics.root_mean_squared_error(y, predicted),
        "pearson_r": np.corrcoef(y, predicted)[0, 1],
    }
    assert estimate.scores == pytest.approx(expected)
    assert all(low < expected[name] < high for name, (low, high) in estimate.intervals.items())
    null_score = metrics.r2_score(y, cross_val_predict(DummyRegressor(), X, y, cv=splitter))
    assert estimate.baselines["mean"]["r2"] == pytest.approx(null_score)
    assert estimate.verdict.endswith("beat guessing the training mean.")
    saved = json.loads(json.dumps(estimate.to_dict(), allow_nan=False))
    assert Estimate.from_dict(saved).to_dict() == saved
    assert (saved["r2"], saved["interval"]) == (estimate.r2, estimate.intervals["r2"])
    assert not hasattr(estimate, "balanced_accuracy")


def test_mean_absolute_error_interval_matches_explicit_jackknife():
    y, errors = np.random.default_rng(0).normal(size=(2, 30))
    units = np.arange(30) // 3
    replicates = [np.log(np.abs(errors[units != unit]).mean()) for unit in range(10)]
    half_width = t.ppf(0.975, 9) * np.sqrt(9 * np.var(replicates) + 0.01)
    estimates = make_continuous_predictions(y, y + errors, units=units).estimate_metrics()
    value, interval = estimates["mean_absolute_error"]
    assert interval == pytest.approx(value * np.exp([-half_width, half_width]))


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_intervals_regression_do_not_depend_on_unit_or_repeats(factor):
    y, errors = np.random.default_rng(0).normal(size=(2, 30))
    expected = make_continuous_predictions(y, y + errors).estimate_metrics()
    rows = np.tile(np.arange(30), 2)
    actual = make_continuous_predictions(
        factor * (y[rows] + 1e4), factor * (y + errors + 1e4)[rows], rows=rows, units=rows
    ).estimate_metrics()
    for name, (_, interval) in expected.items():
        unit = factor if name.endswith("error") else 1
        assert np.divide(actual[name][1], unit) == pytest.approx(interval), name


@pytest.mark.parametrize(
    ("y", "predicted", "undefined"),
    [
        (np.arange(6.0), np.arange(6.0), set()),
        (np.arange(6.0), np.ones(6), {"pearson_r"}),
        (np.ones(6), np.arange(6.0), {"r2", "pearson_r"}),
        (np.eye(6)[0], np.arange(6.0), set()),
    ],
)
def test_metrics_regression_degenerate_values_are_finite_or_omitted(y, predicted, undefined):
    predictions = make_continuous_predictions(y, predicted)
    estimates = predictions.estimate_metrics()
    assert set(predictions.task.metric_labels) - set(estimates) == undefined
    assert all(np.isfinite([value, *interval]).all() for value, interval in estimates.values())


def test_nested_estimate_regression_with_every_option_gives_finite_values():
    X, y = make_regression_data(72)
    groups, sites = np.arange(72) // 2, np.arange(72) // 24
    selector = RFESVR(harmonization="combat", confounds=[5])
    estimate = nested_estimate(selector, X, y, groups, sites=sites, folds=3, permutations=4)
    json.dumps(estimate.to_dict(), allow_nan=False)
    assert estimate.permutation["observed"] == pytest.approx(estimate.r2)
    assert max(estimate.permutation["null"]) < 0.2 < estimate.interval[0]
    assert not estimate.confound_effect["explains_score"]
    assert list(estimate.by_site) == ["0", "1", "2"]


def test_nested_estimate_noise_with_repeated_subjects_includes_zero():
    rng, groups, lower_limits = np.random.default_rng(0), np.arange(90) // 3, []
    for _ in range(20):
        X = rng.normal(size=(30, 10))[groups] + 0.5 * rng.normal(size=(90, 10))
        estimate = nested_estimate(Ridge(30), X, rng.normal(size=30)[groups], groups, baselines=[])
        lower_limits.append(estimate.interval[0])
    assert estimate.by_subject["n_samples"] == 30
    assert np.sum(np.array(lower_limits) > 0) <= 1


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [(["a", "b"] * 30, {}, "numeric labels"), (range(60), {"positive": 1}, "only to classes")],
)
def test_nested_estimate_regression_invalid_input_raises(labels, options, message):
    with pytest.raises(InputError, match=message):
        nested_estimate(Ridge(), make_regression_data()[0], list(labels), **options)


def test_interval_wide_table_raises_only_upper_limit_of_r2():
    y, errors = np.random.default_rng(0).normal(size=(2, 50))
    narrow, wide = (
        make_continuous_predictions(
            y, y + errors / 2, training_fraction=0.9, features_per_sample=ratio
        ).estimate_metrics()["r2"][1]
        for ratio in (0.1, 10)
    )
    assert narrow[0] == wide[0] < narrow[1] < wide[1]
