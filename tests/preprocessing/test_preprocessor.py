"""Missing values, categories and confounds, against the same steps in pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVC

from rfesvm import InputError
from tests.classic import make_classic_selector
from tests.preprocessing.tables import (
    fit_preprocessor,
    make_clinical_table,
    preprocess_with_pandas,
    split_table,
)


def test_fit_mixed_table_matches_pandas():
    frame, _ = make_clinical_table()
    _, output = fit_preprocessor(frame, confounds=["age", "site"])
    np.testing.assert_allclose(output, preprocess_with_pandas(frame), atol=1e-10)


@pytest.mark.parametrize("scaling", ["standard", "quantile", "blended", "log"])
def test_fit_permuted_columns_gives_identical_values(scaling):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(40, 30)).round(1)).add_prefix("f")
    options = {"confounds": ["f0"], "scaling": scaling, "sites": np.arange(40) % 3}
    _, expected = fit_preprocessor(frame, **options)
    _, permuted = fit_preprocessor(frame.sample(frac=1, axis=1, random_state=0), **options)
    pd.testing.assert_frame_equal(permuted[expected.columns], expected, check_exact=True)


@pytest.mark.parametrize("scaling", ["standard", "quantile", "blended", "log"])
def test_fit_uninformative_columns_are_constant(scaling):
    frame, y = make_clinical_table()
    frame = frame.fillna({"age": 0}).assign(
        empty=np.nan,
        word="x",
        rounding=np.where(y, 0.1 + 0.2, 0.3),
        is_north=frame["site"] == "north",
    )
    preprocessor, _ = fit_preprocessor(frame, confounds=["age", "site"], scaling=scaling)
    names = np.array(preprocessor.features.names)
    assert list(names[~preprocessor.get_varying_mask()]) == [
        "empty",
        "word",
        "rounding",
        "is_north",
    ]


def test_fit_overflowing_column_raises():
    with pytest.raises(InputError, match="'a' has values too large"):
        fit_preprocessor(pd.DataFrame({"a": [1e300, -1e300, 0.0]}))


def test_search_categorical_feature_weight_sums_its_columns():
    frame, y = make_clinical_table()
    expected = preprocess_with_pandas(frame)
    squares = pd.Series(SVC(kernel="linear").fit(expected, y).coef_[0] ** 2, expected.columns)
    lightest = squares.groupby(lambda name: name.split(" = ")[0]).sum().idxmin()
    selector = make_classic_selector(strategy="weights", confounds=["age", "site"])
    assert selector.fit(frame, y).history_["feature"][1] == lightest


def make_sparse_table(n_features, effect, seed=0, n_samples=150):
    """Return binary features whose liability has the correlation `effect` with age."""
    rng = np.random.default_rng(seed)
    age = rng.normal(size=n_samples)
    liability = effect * age[:, None] + rng.normal(size=(n_samples, n_features))
    return pd.DataFrame((liability > 1.2).astype(float)).add_prefix("f").assign(age=age)


NOISE_GENERATORS = {
    "sparse": lambda rng, shape: rng.random(shape) < 0.05,
    "binary": lambda rng, shape: rng.random(shape) < 0.5,
    "counts": lambda rng, shape: rng.poisson(1, shape),
    "heavy_tailed": lambda rng, shape: rng.lognormal(sigma=4, size=shape),
}


@pytest.mark.parametrize("kind", NOISE_GENERATORS)
def test_confound_removal_discrete_noise_is_unchanged(kind):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        noise = pd.DataFrame(NOISE_GENERATORS[kind](rng, (150, 30))).add_prefix("f")
        frame = noise.assign(income=rng.lognormal(size=150))
        preprocessor, output = fit_preprocessor(frame, confounds=["income"])
        pd.testing.assert_frame_equal(output, fit_preprocessor(noise)[1])
        assert preprocessor.unadjusted_features == noise.columns.tolist()


def test_confound_removal_sparse_noise_gives_rbf_no_signal():
    frame = make_sparse_table(10, effect=0, n_samples=600)
    y = frame["age"] > 0
    selector = make_classic_selector("rbf", confounds=["age"], size=3).fit(frame[:80], y[:80])
    assert selector.score(frame[80:], y[80:]) < 0.58


def test_confound_removal_associated_binary_feature_alone_is_adjusted():
    frame = make_sparse_table(20, effect=0)
    frame["retired"] = frame["age"] > 0.8
    preprocessor, output = fit_preprocessor(frame, confounds=["age"])
    assert set(output) - set(preprocessor.unadjusted_features) == {"retired"}
    assert output["retired"].corr(frame["age"]) == pytest.approx(0, abs=1e-12)


def test_confound_removal_many_weak_associations_are_all_adjusted():
    frame = make_sparse_table(200, effect=0.1)
    _, output = fit_preprocessor(frame, confounds=["age"])
    assert output.corrwith(frame["age"]).abs().max() < 1e-12


def test_confound_removal_continuous_noise_is_always_adjusted():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 5)), columns=list("abcde"))
    _, output = fit_preprocessor(frame, confounds=["e"])
    features, confound = frame[list("abcd")], frame[["e"]]
    residuals = features - LinearRegression().fit(confound, features).predict(confound)
    np.testing.assert_allclose(output, residuals / residuals.std(), atol=1e-10)


@pytest.mark.parametrize("counts", [(15, 14, 1), (29, 1)])
def test_fit_site_indicator_beside_single_sample_site_is_constant(counts):
    sites = np.repeat(np.arange(len(counts)), counts)
    frame = pd.DataFrame({"indicator": sites == 0, "code": sites, "x": np.arange(30) % 7}) * 1.0
    preprocessor, _ = fit_preprocessor(frame, sites=sites, scaling="blended")
    assert preprocessor.get_varying_mask().tolist() == [False, False, True]


def test_transform_clip_bounds_new_values_by_training_range_or_four():
    frame = pd.DataFrame({"even": np.arange(50.0), "spike": np.eye(50)[0]})
    preprocessor, output = fit_preprocessor(frame, clip=True)
    new = pd.DataFrame({"even": [1e6, -1e6, 3.0], "spike": [1e6, -1e6, 0.0]})
    expected = [[4, -4, output["even"][3]], [output["spike"][0], -4, output["spike"][1]]]
    np.testing.assert_allclose(preprocessor.transform(*split_table(new)), expected)


def test_fit_clip_gross_training_outlier_keeps_the_other_values_apart():
    clean = np.random.default_rng(0).normal(size=150)
    frame = pd.DataFrame({"x": np.r_[1e6, clean[1:]], "sparse": np.eye(150)[0]})
    _, output = fit_preprocessor(frame, scaling="blended", clip=True)
    assert np.corrcoef(output["x"][1:], clean[1:])[0, 1] > 0.99
    assert output["x"][1:].std() > 0.85
    assert output["sparse"].std() == pytest.approx(1)
