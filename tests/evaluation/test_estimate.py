"""The results by size and by block, the stability, and what may leave the machine."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from rfesvm import RFESVM, nested_estimate
from rfesvm.evaluation.splits import Split
from rfesvm.evaluation.stability import compute_stability, estimate_noise_frequency
from rfesvm.notes import Note
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data


def test_by_size_equals_selector_of_that_size_on_same_folds():
    X, y = make_classification_data(40, 6)
    estimate = nested_estimate(make_classic_selector(), X, y, folds=3)
    assert [entry["size"] for entry in estimate.by_size] == [1, 2, 4, 6]
    splitter = PredefinedSplit(estimate.predictions["fold"])
    for entry in estimate.by_size:
        predicted = cross_val_predict(make_classic_selector(size=entry["size"]), X, y, cv=splitter)
        expected = balanced_accuracy_score(y, predicted)
        assert entry["balanced_accuracy"] == pytest.approx(expected)
        assert entry["difference"] == pytest.approx(estimate.score - expected)
        assert entry["interval"][0] < expected <= entry["interval"][1]


def test_by_size_feature_constant_in_one_fold_ends_at_all_features():
    X, y = make_classification_data(30, 5)
    X[:, 4] = np.arange(30) == 0
    estimate = nested_estimate(RFESVM(), X, y, folds=3)
    assert [entry["size"] for entry in estimate.by_size] == [1, 2, 4, 5]
    assert estimate.by_size[-1]["interval"] == estimate.baselines["all_features"]["interval"]


def test_by_block_equals_nested_estimate_of_that_block():
    X, y = make_classification_data(60, 7, shift=2)
    frame = pd.DataFrame(X, columns=[*"abcdef", "age"])
    blocks = {"signal": ["a", "b"], "noise": list("cdef"), "confounds": ["age"]}
    selector = RFESVM(size=3, keep=["f"], confounds=["age"])
    estimate = nested_estimate(selector, frame, y, folds=3, baselines=[], blocks=blocks)
    assert list(estimate.by_block) == ["signal", "noise"]
    for name, options in (("signal", {"size": 2}), ("noise", {"size": 3, "keep": ["f"]})):
        selector = RFESVM(confounds=["age"], **options)
        alone = nested_estimate(selector, frame[[*blocks[name], "age"]], y, folds=3, baselines=[])
        assert estimate.by_block[name]["roc_auc"] == pytest.approx(alone.roc_auc)
        assert estimate.by_block[name]["difference"] == pytest.approx(estimate.score - alone.score)
    assert [block["outcome"] for block in estimate.by_block.values()] == ["inconclusive", "better"]


def test_stability_matches_cohens_kappa_of_nearest_sizes():
    is_selectable = np.arange(11) < 10
    halves = [[[0, 1, 2, 10], [0]], [[5], [0, 1, 3, 4]]]
    expected = cohen_kappa_score(*(np.isin(range(10), s) for s in ([0, 1, 2], [0, 1, 3, 4])))
    assert compute_stability(halves, is_selectable, 3) == pytest.approx(expected)
    assert compute_stability(halves, is_selectable, 10) is None
    assert compute_stability([halves[0], []], is_selectable, 3) is None


@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (3, 1)])
def test_stability_is_zero_on_noise_and_one_on_clear_signal(shift, expected):
    pipeline, values = make_pipeline(SelectKBest(k=2), GaussianNB()), []
    for seed in range(8):
        X, y = make_classification_data(60, 200, shift=shift, seed=seed)
        values.append(nested_estimate(pipeline, X, y, folds=2, baselines=[]).stability)
    assert np.mean(values) == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize(("n_folds", "n_repeats"), [(10, 1), (2, 15)])
def test_noise_frequency_matches_simulated_filter(n_folds, n_repeats):
    rng = np.random.default_rng(0)
    tests = [test for _ in range(n_repeats) for test in rng.permutation(60).reshape(n_folds, -1)]
    is_trained = np.array([~np.isin(range(60), test) for test in tests])
    statistics = np.abs(is_trained @ rng.normal(size=(400, 60, 200)))
    is_selected = statistics >= np.sort(statistics)[..., -4, None]
    expected = np.quantile(is_selected.mean(axis=1).max(axis=1), 0.95)
    actual = estimate_noise_frequency([Split(test, test) for test in tests], 60, 200, 4)
    assert actual == pytest.approx(expected, abs=0.07)


def test_redact_removes_site_and_subject_names():
    X, y = make_classification_data(36)
    subjects, sites = (np.char.add("MARKER", (np.arange(36) // n).astype(str)) for n in (2, 12))
    selector = make_classic_selector(C=1e-8, harmonization="combat")
    estimate = nested_estimate(selector, X, y, subjects, sites=sites, folds="site", repeats=2)
    assert len(estimate.notes) >= 3
    assert all(isinstance(note, Note) for note in estimate.notes)
    assert "MARKER" in json.dumps(estimate.to_dict())
    redacted = estimate.redact()
    assert "MARKER" not in json.dumps(redacted.to_dict())
    assert list(redacted.by_site.values()) == list(estimate.by_site.values())
    assert redacted.notes == estimate.notes
