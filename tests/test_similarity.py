import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata, zscore

from rfesvm import similarity
from rfesvm.similarity import (
    find_duplicate_groups,
    merge_groups,
    normalize_ranks,
)

INDEPENDENT_DESIGNS = {
    "two continuous": lambda rng: rng.normal(size=(200, 2)),
    "correlated": lambda rng: rng.normal(size=(80, 1)) + 0.1 * rng.normal(size=(80, 20)),
    "three binary": lambda rng: rng.integers(2, size=(200, 3)),
    "six ordinal": lambda rng: rng.integers(5, size=(150, 6)),
    "two integer": lambda rng: rng.integers(100, size=(150, 2)),
    "binary and continuous": lambda rng: np.c_[rng.integers(2, size=(90, 5)), rng.random(90)],
    "sparse binary": lambda rng: rng.random((120, 30)) < 0.05,
    "narrow with missing": lambda rng: remove_values(rng.normal(size=(150, 5)), 0.2, rng),
    "wide with missing": lambda rng: remove_values(rng.normal(size=(60, 60)), 0.6, rng),
    "binary with missing": lambda rng: remove_values(rng.random((100, 30)) < 0.1, 0.2, rng),
    "questionnaire": lambda rng: np.clip(
        np.round(rng.normal(size=(200, 1)) + 0.5 * rng.normal(size=(200, 10))), -2, 2
    ),
}


def remove_values(X, fraction, rng):
    return np.where(rng.random(X.shape) < fraction, np.nan, X)


@pytest.mark.parametrize(
    ("n_features", "n_copies", "noise"),
    [(3, 2, 0), (6, 20, 0), (6, 2, 0.01), (20, 3, 0.1), (20, 8, 0.05), (900, 2, 0.15)],
)
def test_find_duplicate_groups_copies_recovers_groups(n_features, n_copies, noise):
    rng = np.random.default_rng(0)
    sources = rng.permutation(np.r_[np.repeat(np.arange(20), n_copies), np.arange(20, 40)])
    X = rng.normal(size=(40, n_features))[sources]
    X = np.exp(X + noise * rng.normal(size=X.shape))
    expected = pd.factorize(sources)[0]
    np.testing.assert_array_equal(find_duplicate_groups(X), expected)
    np.testing.assert_array_equal(find_duplicate_groups(X[:, ::-1]), expected)


@pytest.mark.parametrize("design", INDEPENDENT_DESIGNS)
def test_find_duplicate_groups_independent_rows_returns_none(design):
    for seed in range(5):
        X = INDEPENDENT_DESIGNS[design](np.random.default_rng(seed))
        assert find_duplicate_groups(X) is None


def test_find_duplicate_groups_missing_and_categorical_values_match():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 6))).assign(color=rng.choice(["a", "b"], 30))
    frame.loc[4, [0, "color"]] = np.nan
    codes = find_duplicate_groups(frame.iloc[[*range(30), 4]])
    assert codes.tolist() == [*range(30), 4]


def test_find_duplicate_groups_copies_with_other_missing_values_match():
    rng = np.random.default_rng(0)
    sources = np.r_[0:50, 0:5]
    X = remove_values(rng.normal(size=(50, 30))[sources], 0.15, rng)
    np.testing.assert_array_equal(find_duplicate_groups(X), sources)


def test_find_duplicate_groups_many_discrete_features_finds_copies():
    X = np.random.default_rng(0).integers(3, size=(40, 30))
    assert find_duplicate_groups(np.repeat(X, 2, axis=0)).max() == 39


def test_find_duplicate_groups_separated_class_is_not_grouped():
    labels = np.repeat([0, 1], [40, 4])
    X = np.random.default_rng(0).normal(size=(44, 50)) + 30 * labels[:, None]
    assert find_duplicate_groups(X) is not None
    assert find_duplicate_groups(X, labels) is None


@pytest.mark.parametrize("X", [np.ones((5, 3)), np.empty((5, 0)), np.eye(2), np.eye(3)])
def test_find_duplicate_groups_degenerate_input_returns_none(X):
    assert find_duplicate_groups(X) is None


def test_merge_groups_chains_labelings():
    assert merge_groups(list("aabcd"), None, [1, 2, 2, 3, 3]).tolist() == [0, 0, 0, 1, 1]


def test_normalize_ranks_matches_scipy():
    X = np.random.default_rng(0).integers(9, size=(30, 1))
    assert normalize_ranks(X) == pytest.approx(zscore(rankdata(X, axis=0)))


def test_find_k_nearest_in_blocks_matches_scipy(monkeypatch):
    monkeypatch.setattr(similarity, "MAX_BLOCK_VALUES", 200)
    points = np.random.default_rng(0).normal(size=(50, 4))
    expected = cdist(points, points, "sqeuclidean") + np.diag(np.full(50, np.inf))
    indices, squared_distances = similarity._find_k_nearest(points, np.isfinite(points), 3)
    np.testing.assert_array_equal(indices, expected.argsort(axis=1)[:, :3])
    assert squared_distances == pytest.approx(np.sort(expected, axis=1)[:, :3])


def test_find_duplicate_groups_linked_genotypes_with_mixed_classes_returns_none():
    rng = np.random.default_rng(0)
    pairs = np.sort(rng.integers(5, size=(120, 2)))
    X = rng.integers(2, size=(5, 40))[pairs].sum(axis=1)
    assert find_duplicate_groups(X, np.arange(120) % 2) is None
    assert find_duplicate_groups(X, pairs[:, 0] % 2) is not None
