import numpy as np
import pandas as pd
import pytest
from scipy.stats.mstats import winsorize

from experiments.studies import rescaling
from rfesvm.data.rescaling import compute_statistics, measure_shifts, rescale_features
from rfesvm.errors import InputError


def make_features(seed, n_rows=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "normal": rng.normal(50, 5, n_rows),
            "skewed": rng.lognormal(size=n_rows),
            "binary": rng.integers(2, size=n_rows).astype(float),
            "text": rng.choice(["a", "b", "c"], n_rows),
        }
    )


def test_compute_statistics_equals_winsorized_moments_of_numeric_scales():
    X = make_features(0, n_rows=2000)
    statistics = compute_statistics(X)
    assert list(statistics) == ["normal", "skewed"]
    for name, actual in statistics.items():
        values = np.asarray(winsorize(X[name].to_numpy(), 0.05))
        assert actual == pytest.approx([values.mean(), values.std(ddof=1), 2000], rel=0.002)


def test_rescale_features_inverts_an_affine_shift():
    X = make_features(0)
    X.loc[:9, "skewed"] = np.nan
    shifted = X.assign(normal=1000 * X["normal"], skewed=X["skewed"] / 2 + 3)
    shifts = measure_shifts(shifted, compute_statistics(X))
    assert shifts["is_shifted"].all()
    assert shifts["scale_ratio"].tolist() == pytest.approx([1000, 0.5])
    pd.testing.assert_frame_equal(rescale_features(shifted, shifts), X)


def test_measure_shifts_same_population_is_rarely_shifted():
    n_shifted = 0
    for seed in range(100):
        statistics = compute_statistics(make_features(seed, n_rows=60))
        n_shifted += measure_shifts(make_features(100 + seed, 40), statistics)["is_shifted"].any()
    assert n_shifted <= 2


def test_rescale_features_constant_column_moves_to_training_location():
    statistics, X = compute_statistics(make_features(0)), make_features(1).assign(normal=7.0)
    rescaled = rescale_features(X, measure_shifts(X, statistics))
    assert rescaled["normal"].tolist() == pytest.approx([statistics["normal"][0]] * len(X))


@pytest.mark.parametrize(
    ("n_rows", "n_values", "message"), [(19, 19, "got 19"), (40, 5, "too few in 'normal'")]
)
def test_rescale_features_few_values_raises(n_rows, n_values, message):
    X = make_features(1, n_rows)
    X.loc[n_values:, "normal"] = np.nan
    with pytest.raises(InputError, match=message):
        rescale_features(X, measure_shifts(X, compute_statistics(make_features(0))))


def test_rescale_features_without_training_statistics_raises():
    X = make_features(0)
    assert compute_statistics(X[["binary", "text"]]) == {}
    with pytest.raises(InputError, match="earlier release"):
        rescale_features(X, measure_shifts(X, {}))


def test_rescaling_study_prints_a_row_for_each_case(monkeypatch, capsys):
    monkeypatch.setattr(rescaling, "N_FEATURES", 12)
    monkeypatch.setattr(rescaling, "N_COHORTS", 1)
    rescaling.main(["--sets", "2"])
    assert capsys.readouterr().out.count("±") == sum(map(len, rescaling.CASES.values()))
