import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, rankdata

from rfesvm.preprocessing import scaling
from rfesvm.preprocessing.scaling import BlendedScaler, LogScaler, QuantileScaler
from tests.oracles import compute_blended_scores
from tests.preprocessing.tables import fit_preprocessor, make_clinical_table, split_table


@pytest.mark.parametrize("seed", range(5))
def test_quantile_training_values_match_scipy(seed, monkeypatch):
    monkeypatch.setattr(scaling, "_BLOCK_SIZE", 100)
    rng = np.random.default_rng(seed)
    n_samples = rng.integers(2, 40)
    decimals = rng.integers(-1, 4, size=23)
    original = np.array([rng.lognormal(size=n_samples).round(digits) for digits in decimals])
    expected = norm.ppf((rankdata(original, axis=1) - 0.5) / n_samples)
    fitted, transformed = original.copy(), original.copy()
    QuantileScaler.fit_transform(fitted).transform(transformed)
    np.testing.assert_allclose(fitted, expected, atol=1e-12)
    np.testing.assert_array_equal(transformed, fitted)


def test_quantile_new_values_are_interpolated_and_clipped():
    scaler = QuantileScaler.fit_transform(np.array([[10.0, 2, 2, 0]]))
    new = np.array([[-5.0, 1, 2, 8, 1e9]])
    scaler.transform(new)
    extreme = norm.ppf(3.5 / 4)
    assert new[0] == pytest.approx([-extreme, -extreme / 2, 0, 0.75 * extreme, extreme])


def test_blended_training_and_new_values_match_definition(monkeypatch):
    monkeypatch.setattr(scaling, "_BLOCK_SIZE", 100)
    original = np.random.default_rng(0).lognormal(sigma=2, size=(7, 40)).round(1)
    fitted, transformed, extremes = original.copy(), original.copy(), np.tile([1e6, 1e300], (7, 1))
    scaler = BlendedScaler.fit_transform(fitted)
    scaler.transform(transformed)
    scaler.transform(extremes)
    expected = compute_blended_scores(original.T)
    np.testing.assert_allclose(fitted.T - fitted.mean(axis=1), expected, atol=1e-12)
    np.testing.assert_array_equal(transformed, fitted)
    np.testing.assert_array_equal(extremes[:, 0], extremes[:, 1])


def test_log_floors_zeros_and_skips_signed_columns():
    columns = np.array([[1.0, 4, 8], [0, 4, 8], [-1, 4, 8], [0, 0, 0]])
    scaler = LogScaler.fit_transform(columns)
    np.testing.assert_allclose(columns, [*np.log([[1, 4, 8], [2, 4, 8]]), [-1, 4, 8], [0, 0, 0]])
    new = np.tile([-3.0, 100.0], (4, 1))
    scaler.transform(new)
    np.testing.assert_allclose(new, [*np.log([[0.5, 100], [2, 100]]), [-3, 100], [-3, 100]])


@pytest.mark.parametrize("name", ["quantile", "blended", "log"])
def test_scaling_binary_and_one_hot_columns_equal_z_scores(name):
    frame, y = make_clinical_table()
    frame = frame[["stage", "site"]].assign(binary=y)
    pd.testing.assert_frame_equal(
        fit_preprocessor(frame, scaling=name)[1], fit_preprocessor(frame)[1]
    )


@pytest.mark.parametrize("name", ["standard", "quantile", "log"])
def test_transform_selected_features_of_one_sample_equals_training_output(name):
    frame, _ = make_clinical_table()
    frame["b"] = np.exp(frame["b"])
    sites, selected = frame.pop("site").to_numpy(), np.array([3, 1, 0])
    preprocessor, expected = fit_preprocessor(frame, ["age"], scaling=name, sites=sites)
    subset = preprocessor.select(selected)
    features, confounds = split_table(frame, ["age"])
    for rows in np.arange(6)[:, None]:
        tables = features.select(selected).take_rows(rows), confounds.take_rows(rows)
        output = subset.transform(*tables, sites[rows]).T
        np.testing.assert_allclose(output, expected.loc[rows, subset.features.get_column_names()])
