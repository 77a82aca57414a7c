"""The verdict credits the features only with what the site and the confounds cannot explain."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from rfesvm import InputError, nested_estimate
from rfesvm.evaluation.scoring.confounding import assess_confound_effect, assess_site_effect
from rfesvm.evaluation.verdict import build_verdict
from tests.classic import make_classic_selector
from tests.evaluation.support import make_predictions


@pytest.mark.parametrize(
    ("score", "difference", "outcome", "against_chance", "against_baseline"),
    [
        (0.9, 0.3, "better", "beat", "beat"),
        (0.9, 0.02, "inconclusive", "beat", "did not clearly beat"),
        (0.56, 0.0, "inconclusive", "did not clearly beat", "did not beat"),
        (0.5, -0.3, "worse", "did not beat", "did worse than"),
    ],
)
def test_verdict_names_each_outcome(score, difference, outcome, against_chance, against_baseline):
    lasso = {
        "label": "LASSO",
        "outcome": outcome,
        "difference": difference,
        "difference_interval": [difference - 0.1, difference + 0.1],
    }
    baselines = {"majority": {"balanced_accuracy": 0.5}, "lasso": lasso}
    verdict = build_verdict(score, [score - 0.1, 1], baselines, None, None, "Selection", True)
    assert f"features {against_chance} guessing the majority class" in verdict.text
    assert f"Selection {against_baseline} LASSO: a difference of {difference:+.3f}" in verdict.text
    assert verdict.features_beat_chance == (against_chance == "beat")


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
    samples = make_predictions(y, np.where(sites == "B", 1, -1)).samples
    effect = assess_site_effect(samples, sites, 1.0)
    assert effect["within_site_balanced_accuracy"] == pytest.approx(0.5)
    assert assess_site_effect(samples, y, 1.0)["within_site_interval"] is None


@pytest.mark.parametrize("shape", [lambda age: 4 * age, lambda age: 4 * (age**2 - 0.6)])
def test_confound_effect_prediction_from_confound_alone_includes_chance(shape):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        confounds = rng.normal(size=(200, 2))
        y = (rng.random(200) < expit(shape(confounds[:, 0]))).astype(int)
        samples = make_predictions(y, shape(confounds[:, 0])).samples
        effect = assess_confound_effect(samples, confounds, 1.8)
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
