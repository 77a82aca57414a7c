"""The verdict credits the features only with what the site and the confounds cannot explain."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import f_oneway
from sklearn.linear_model import Ridge

from rfesvm import InputError, nested_estimate
from rfesvm.evaluation.estimate import describe_verdict
from rfesvm.evaluation.results import compare_with_chance
from rfesvm.evaluation.scoring.confounding import assess_confound_effect, assess_site_effect
from tests.classic import make_classic_selector
from tests.evaluation.support import make_continuous_predictions, make_predictions


@pytest.mark.parametrize(
    ("score", "causes", "expected"),
    [
        (0.9, "", "It beat guessing the mean, beat A and B, and did worse than C."),
        (0.56, "", "It did not clearly beat guessing the mean."),
        (0.5, "the site", "It did not beat guessing the mean."),
        (
            0.9,
            "the site",
            "This score is no evidence of a signal in the features: the site can explain it.",
        ),
    ],
)
def test_verdict_names_each_outcome_in_one_sentence(score, causes, expected):
    outcomes = {"the mean": None, "A": "better", "C": "worse", "B": "better"}
    baselines = {name: {"label": name, "outcome": value} for name, value in outcomes.items()}
    outcome = compare_with_chance(score, [score - 0.1, 1], 0.5, bool(causes))
    assert describe_verdict("It", outcome, causes, baselines) == expected


def draw_sites(signal):
    rng = np.random.default_rng(0)
    sites = np.repeat(["A", "B"], 50)
    y = np.repeat([0, 1, 0, 1], [41, 9, 9, 41])
    X = rng.normal(size=(100, 4))
    X[:, :2] += 3 * (sites == "B")[:, None]
    X[:, 2] += signal * y
    return X, y, sites


@pytest.mark.parametrize("signal", [0, 4])
def test_verdict_site_effect_credits_only_within_site_signal(signal):
    X, y, sites = draw_sites(signal)
    estimate = nested_estimate(make_classic_selector(), X, y, sites=sites, folds=3, baselines=[])
    assert estimate.interval[0] > 0.5
    assert estimate.site_effect["predicts_label"]
    assert estimate.site_effect["site_only_balanced_accuracy"] == pytest.approx(0.82)
    assert estimate.features_beat_chance == ("beat guessing" in estimate.verdict) == bool(signal)
    assert ("the site can explain it" in repr(estimate)) == (not signal)


def test_site_effect_prediction_from_site_alone_scores_exactly_chance():
    _, y, sites = draw_sites(0)
    predictions = make_predictions(y, np.where(sites == "B", 1, -1))
    effect = assess_site_effect(predictions, (sites == "B").astype(int))
    assert effect["within_site_balanced_accuracy"] == pytest.approx(0.5)
    assert assess_site_effect(predictions, y)["within_site_interval"] is None


@pytest.mark.parametrize("shape", [lambda age: 4 * age, lambda age: 4 * (age**2 - 0.6)])
def test_confound_effect_prediction_from_confound_alone_includes_chance(shape):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        confounds = rng.normal(size=(200, 2))
        y = (rng.random(200) < expit(shape(confounds[:, 0]))).astype(int)
        predictions = make_predictions(y, shape(confounds[:, 0]), training_fraction=0.9)
        effect = assess_confound_effect(predictions, confounds)
        assert effect["predicts_label"]
        assert effect["matched_interval"][0] < effect["matched_chance"] == pytest.approx(0.5)


@pytest.mark.parametrize(("association", "signal"), [(0, 0), (1, 0), (1, 4)])
def test_verdict_confound_removal_credits_only_real_signal(association, signal):
    rng = np.random.default_rng(0)
    age = rng.normal(size=150)
    y = (age + 0.6 * rng.normal(size=150) > 0).astype(int)
    # Removing age from a sparse binary feature writes age into its zeros.
    X = (rng.random((150, 8)) < expit(-3 + association * age)[:, None]).astype(float)
    frame = pd.DataFrame(X).add_prefix("f").assign(age=age)
    if signal:
        frame["marker"] = rng.normal(size=150) + signal * y
    selector = make_classic_selector("rbf", confounds=["age"], C=10.0, cv="kfold")
    estimate = nested_estimate(selector, frame, y, folds=3, baselines=[])
    assert estimate.confound_effect["predicts_label"]
    assert "x0" not in " ".join(estimate.notes)
    assert estimate.baselines["covariates"]["balanced_accuracy"] > 0.75
    assert estimate.features_beat_chance == ("features beat" in estimate.verdict) == bool(signal)
    assert (estimate.caveat is not None) == (association > signal)


@pytest.mark.parametrize("names", [list("ABCD"), [1, 2, 3, 4]])
@pytest.mark.parametrize("argument", ["groups", "sites"])
def test_nested_estimate_confound_unseen_in_every_fold_raises(argument, names):
    rng = np.random.default_rng(0)
    sites = np.repeat(names, 8)
    frame = pd.DataFrame({"marker": rng.normal(size=32), "site": sites})
    folds = "site" if argument == "sites" else 4
    selector = make_classic_selector(confounds=["site"])
    with pytest.raises(InputError, match="confound 'site' cannot be removed"):
        nested_estimate(selector, frame, np.arange(32) % 2, folds=folds, **{argument: sites})


@pytest.mark.parametrize("signal", [0, 2])
def test_verdict_regression_site_effect_credits_only_within_site_signal(signal):
    rng, sites = np.random.default_rng(0), np.repeat([0, 1, 2], 30)
    X = rng.normal(size=(90, 3)) + [3, 3, 0] * sites[:, None]
    y = 3 * sites + signal * X[:, 2] + rng.normal(size=90)
    estimate = nested_estimate(Ridge(), X, y, sites=sites, baselines=[])
    assert estimate.interval[0] > 0
    assert estimate.site_effect["p_value"] == pytest.approx(f_oneway(*y.reshape(3, 30)).pvalue)
    assert estimate.outcome == ("better" if signal else "confounded")


def test_confound_effect_regression_prediction_from_confound_alone_includes_zero():
    for seed in range(10):
        age, noise = np.random.default_rng(seed).normal(size=(2, 200))
        predictions = make_continuous_predictions(age**2 + noise, age**2, training_fraction=0.9)
        assert predictions.estimate_metrics()["r2"][1][0] > 0
        assert assess_confound_effect(predictions, age[:, None])["explains_score"]


def test_verdict_site_folds_signal_at_one_site_is_inconclusive():
    y, sites = np.tile([0, 1], 90), np.repeat([0, 1, 2], 60)
    decisions = np.where(sites == 0, 2 * y - 1, np.random.default_rng(0).normal(size=180))
    by_sample, by_site = (
        make_predictions(y, decisions, training_fraction=2 / 3, held_out_sites=units)
        for units in (None, sites)
    )
    assert by_sample.estimate_metrics()["balanced_accuracy"][1][0] > 0.5
    assert by_site.estimate_metrics()["balanced_accuracy"][1][0] < 0.5
