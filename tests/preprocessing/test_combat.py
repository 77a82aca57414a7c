import numpy as np
import pandas as pd
import pytest
from neuroCombat import neuroCombat

from rfesvm.preprocessing.combat import ComBat
from tests.preprocessing.tables import fit_preprocessor


def make_site_data(seed=0, n_features=25):
    """Return (features, samples) with effects of the site and of age, which differs by site."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat([0, 1, 2], [8, 20, 32]))
    age = rng.normal(size=(1, 60)) + codes
    shifts, scales = rng.normal(size=(n_features, 3)), rng.uniform(0.5, 2, (n_features, 3))
    noise = rng.normal(size=(n_features, 60)) * scales[:, codes]
    columns = 10 + rng.normal(size=(n_features, 1)) * age + shifts[:, codes] + noise
    return columns, age, np.array(["A", "B", "C"], dtype=object)[codes]


def harmonize_columns(columns, covariates, sites, new_sites=None):
    output = columns.copy()
    combat = ComBat.fit(columns, covariates, sites)
    combat.transform(output, covariates, sites if new_sites is None else new_sites)
    return output


@pytest.mark.parametrize("covariate_names", [[], ["age"]])
@pytest.mark.parametrize("seed", range(3))
def test_combat_matches_neurocombat(seed, covariate_names):
    columns, age, sites = make_site_data(seed)
    metadata = pd.DataFrame({"site": pd.factorize(sites)[0], "age": age[0]})
    expected = neuroCombat(columns, metadata, "site", continuous_cols=covariate_names)["data"]
    output = harmonize_columns(columns, age[: len(covariate_names)], sites)
    np.testing.assert_allclose(output, expected, atol=1e-4)


def test_combat_unseen_missing_and_single_sample_sites_are_not_adjusted():
    columns, age, sites = make_site_data()
    sites[:2] = "single", None
    new_sites = sites.copy()
    new_sites[2] = "unseen"
    output = harmonize_columns(columns, age, sites, new_sites)
    np.testing.assert_array_equal(output[:, :3], columns[:, :3])
    expected = harmonize_columns(columns[:, 2:], age[:, 2:], sites[2:])
    np.testing.assert_allclose(output[:, 3:], expected[:, 1:])


def test_combat_one_site_changes_nothing():
    columns, age, _ = make_site_data()
    sites = np.full(60, "A", dtype=object)
    np.testing.assert_array_equal(harmonize_columns(columns, age, sites), columns)


def test_combat_one_feature_equalizes_site_means_and_variances():
    columns, age, sites = make_site_data(n_features=1)
    by_site = pd.Series(harmonize_columns(columns, age[:0], sites)[0]).groupby(sites)
    assert np.ptp(by_site.mean()) == pytest.approx(0, abs=1e-12)
    assert np.ptp(by_site.std()) == pytest.approx(0, abs=1e-12)


def test_preprocessor_degenerate_features_carry_no_site():
    columns, _, sites = make_site_data()
    frame = pd.DataFrame(columns.T).add_prefix("f")
    frame = frame.assign(constant=0.1, voltage=(sites == "A") * 1.5, sparse=np.arange(60) % 9 == 0)
    preprocessor, output = fit_preprocessor(frame, sites=sites)
    assert frame.columns[~preprocessor.get_varying_mask()].tolist() == ["constant", "voltage"]
    assert output["sparse"].round(10).nunique() == 2


def test_preprocessor_site_as_confound_too_removes_site_means():
    columns, _, sites = make_site_data()
    frame = pd.DataFrame(columns.T).add_prefix("f").assign(site=sites)
    _, output = fit_preprocessor(frame, confounds=["site"], sites=sites)
    np.testing.assert_allclose(output.groupby(sites).mean(), 0, atol=1e-10)
    np.testing.assert_allclose(output.std(), 1)
