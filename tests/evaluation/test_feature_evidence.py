import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests

from experiments.studies import false_discoveries
from rfesvm.evaluation import feature_evidence
from rfesvm.evaluation.feature_evidence import compute_feature_evidence
from tests.synthetic import make_classification_data


def make_frame(values):
    return pd.DataFrame(values).add_prefix("f")


@pytest.mark.parametrize("n_classes", [2, 5])
def test_evidence_independent_samples_matches_kruskal_and_statsmodels(n_classes):
    X, y = make_classification_data(50, 8, n_classes)
    X[:, 2] = stats.rankdata(X[:, 2]).astype(int) % 5  # symmetric ties
    table, summary = compute_feature_evidence(make_frame(X), y)
    expected = stats.kruskal(*(X[y == code] for code in range(n_classes)))
    np.testing.assert_allclose(table["p_value"], expected.pvalue)
    np.testing.assert_allclose(table["q_value"], multipletests(expected.pvalue, method="fdr_bh")[1])
    np.testing.assert_allclose(table["effect_size"] ** 2, expected.statistic / 49)
    assert (summary.n_tested, summary.n_units, summary.n_paired_subjects) == (8, 50, 0)


@pytest.mark.parametrize(("positive", "sign"), [(1, 1), (0, -1)])
def test_effect_size_two_classes_is_spearman_correlation_with_positive_class(positive, sign):
    X, y = make_classification_data()
    table, _ = compute_feature_evidence(make_frame(X), y, positive=positive)
    expected = [sign * stats.spearmanr(column, y).statistic for column in X.T]
    np.testing.assert_allclose(table["effect_size"], expected)


def test_evidence_categorical_feature_matches_pearson_test():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    color = np.where(rng.random(60) < 0.4, np.array(list("abc"))[y], rng.choice(list("abcd"), 60))
    X = pd.DataFrame({"color": color.astype(object), "x": rng.normal(size=60)})
    table, _ = compute_feature_evidence(X, y)
    counts = pd.crosstab(color, y)
    pearson = stats.chi2_contingency(counts)
    row = table.loc["color"]
    assert table.index.tolist() == ["color", "x"]
    assert row["p_value"] == pytest.approx(
        stats.chi2.sf(pearson.statistic * 59 / 60, pearson.dof),
        rel=0.3,  # corrected for skewness
    )
    assert row["effect_size"] == pytest.approx(stats.contingency.association(counts))
    assert (row["mode 1"], row["mode_fraction 1"]) == (counts[1].idxmax(), counts[1].max() / 20)


def test_evidence_equal_subjects_tests_their_mean_ranks():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(20), 3))
    X = make_frame(2 * rng.normal(size=(20, 4))[groups] + rng.normal(size=(60, 4)))
    table, summary = compute_feature_evidence(X, groups % 2, groups=groups)
    correlations = X.rank().groupby(groups).mean().corrwith(pd.Series(np.arange(20) % 2))
    np.testing.assert_allclose(table["p_value"], stats.chi2.sf(19 * correlations**2, 1))
    assert summary.n_units == 20


def test_evidence_missing_values_equals_test_of_present_samples():
    X, y = make_classification_data(60, 3)
    X[np.flatnonzero(y == 1)[:20], 0] = np.nan
    table, _ = compute_feature_evidence(make_frame(X), y)
    expected = stats.kruskal(X[y == 0], X[y == 1], nan_policy="omit").pvalue
    np.testing.assert_allclose(table["p_value"], expected)


def test_evidence_continuous_label_is_spearman_correlation():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 4))
    y = np.exp(X[:, 0] - X[:, 1] + rng.normal(size=50))
    table, _ = compute_feature_evidence(make_frame(X), y, task="regression")
    expected = np.array([stats.spearmanr(column, y).statistic for column in X.T])
    np.testing.assert_allclose(table["effect_size"], expected)
    np.testing.assert_allclose(table["p_value"], stats.chi2.sf(49 * expected**2, 1))
    np.testing.assert_allclose(table["median"], np.median(X, axis=0))


def test_evidence_subjects_in_both_classes_are_compared_with_themselves():
    rng = np.random.default_rng(0)
    groups, y = np.arange(40) // 2, np.arange(40) % 2
    values = 5 * rng.normal(size=20)[groups] + 0.5 * rng.normal(size=40) + y
    table, summary = compute_feature_evidence(make_frame(values), y, groups=groups)
    differences = np.diff(stats.rankdata(values).reshape(20, 2))
    expected = stats.chi2.sf(differences.sum() ** 2 / (differences**2).sum(), 1)
    assert table["p_value"].item() == pytest.approx(expected)
    assert expected < 0.001 < 0.3 < stats.kruskal(values[::2], values[1::2]).pvalue
    assert summary.n_paired_subjects == 20


@pytest.mark.parametrize("role", ["sites", "confounds"])
def test_evidence_binary_feature_in_strata_matches_mantel_haenszel(role):
    rng = np.random.default_rng(0)
    sites = np.arange(90) % 3
    y = rng.random(90) < 0.25 + 0.25 * sites
    values = rng.random(90) < 0.2 + 0.15 * sites + 0.2 * y
    X, options = make_frame(values.astype(float)), {"sites": sites}
    if role == "confounds":
        X, options = X.assign(site=pd.Categorical(sites)), {"confounds": ["site"]}
    table, _ = compute_feature_evidence(X, y, **options)
    strata = [pd.crosstab(y[sites == site], values[sites == site]).to_numpy() for site in range(3)]
    expected = sm.stats.StratifiedTable(strata).test_null_odds().pvalue
    assert table["p_value"].item() == pytest.approx(expected, rel=0.02)


def test_effect_size_categorical_confound_is_partial_correlation_of_ranks():
    X, y = make_classification_data(60, 3)
    sex = np.where(np.arange(60) % 3 == y, "f", "m").astype(object)
    table, _ = compute_feature_evidence(make_frame(X).assign(sex=sex), y, confounds=["sex"])
    for name, column in zip(table.index, X.T, strict=True):
        fit = sm.OLS(stats.rankdata(column), np.column_stack([np.ones(60), sex == "f", y])).fit()
        partial_r2 = fit.tvalues[2] ** 2 / (fit.tvalues[2] ** 2 + fit.df_resid)
        assert table.loc[name, "effect_size"] ** 2 == pytest.approx(partial_r2)


def test_p_value_sparse_features_unbalanced_classes_approaches_fisher_test():
    rng = np.random.default_rng(0)
    y = np.arange(60) < 12
    X = rng.permuted(np.tile(np.arange(60) < 3, (200, 1)), axis=1).T.astype(float)
    X[:, 0] = np.arange(60) < 3
    table, _ = compute_feature_evidence(make_frame(X), y)
    exact = stats.fisher_exact([[3, 9], [0, 48]]).pvalue
    assert stats.kruskal(X[y, 0], X[~y, 0]).pvalue < exact / 10
    assert exact / 2 < table["p_value"].iloc[0] < 2 * exact


@pytest.mark.parametrize("distribution", false_discoveries.DISTRIBUTIONS)
@pytest.mark.parametrize("design", false_discoveries.DESIGNS)
def test_p_values_noise_are_not_too_small(design, distribution, monkeypatch):
    monkeypatch.setattr(false_discoveries, "N_FEATURES", 1000)
    noise = false_discoveries.DESIGNS[design](np.random.default_rng(1))
    p_values = false_discoveries.compute_evidence(noise, distribution)["p_value"].dropna()
    assert len(p_values) > 800
    for level in (0.05, 0.002):
        assert (p_values < level).sum() <= stats.binom.ppf(0.9995, 1000, level)


def test_evidence_missing_and_constant_values_summarized_like_numpy():
    X, y = make_classification_data()
    X[:7, 0], X[:, 2], X[:, 3] = np.nan, 1.0, np.nan
    table, summary = compute_feature_evidence(make_frame(X), y)
    expected = np.nanquantile(X[y == 1, :3], [0.5, 0.25, 0.75], axis=0).T
    np.testing.assert_allclose(table[["median 1", "q1 1", "q3 1"]][:3], expected)
    assert table["q_value"].isna().tolist() == [False, False, True, True, False, False]
    assert summary.n_tested == 4


def test_evidence_site_determines_class_tests_nothing():
    X, y = make_classification_data()
    table, summary = compute_feature_evidence(make_frame(X), y, sites=y)
    assert table[["effect_size", "q_value"]].isna().all(axis=None)
    assert summary.n_tested == 0


def test_evidence_subjects_change_site_with_class_is_adjusted_for_site():
    rng = np.random.default_rng(0)
    groups, y = np.arange(80) // 2, np.arange(80) % 2
    sites = np.where(groups < 30, y, 1 - y)
    X = make_frame(3 * sites + rng.normal(size=80))
    assert compute_feature_evidence(X, y, groups=groups)[0]["q_value"].item() < 0.01
    assert compute_feature_evidence(X, y, groups=groups, sites=sites)[0]["q_value"].item() > 0.05


def test_evidence_column_order_and_chunking_do_not_matter(monkeypatch):
    X, y = make_classification_data(40, 12)
    frame = make_frame(X)
    expected, _ = compute_feature_evidence(frame, y)
    monkeypatch.setattr(feature_evidence, "_MAX_CHUNK_VALUES", 200)
    table, _ = compute_feature_evidence(frame.iloc[:, ::-1], y)
    pd.testing.assert_frame_equal(table.iloc[::-1], expected)


def test_replacements_are_unselected_features_with_high_rank_correlation():
    X, y = make_classification_data(60)
    frame = make_frame(X).assign(inverse=-np.exp(X[:, 0]), noisy=X[:, 0] + 0.3 * X[:, 4])
    frame = frame.assign(selected_copy=X[:, 1])
    _, summary = compute_feature_evidence(frame, y, ["f0", "f1", "selected_copy"])
    assert list(summary.replacements) == ["f0"]
    expected = stats.spearmanr(frame["f0"], frame["noisy"]).statistic
    assert [(item.feature, item.correlation) for item in summary.replacements["f0"]] == [
        ("inverse", -1),
        ("noisy", pytest.approx(expected, abs=1e-4)),
    ]
