import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rfesvm.core.folds import KFold
from rfesvm.data import load_dataset
from rfesvm.notes import Note
from rfesvm.report.methods import compose_methods, describe_run_methods, list_training_sections
from rfesvm.results import SavedRun, save_results
from tests.results.runs import fit_run, make_dataset, make_regression_dataset


def get_methods_text(run):
    """Return the text with each citation as its first author, after checking their order."""
    methods = describe_run_methods(run)
    text = " ".join(methods.paragraphs.values())
    cited = dict.fromkeys(map(int, re.findall(r"\[(\d+)\]", text)))
    assert list(cited) == list(range(1, len(methods.references) + 1))
    assert "[@" not in text
    authors = [reference.split()[0] for reference in methods.references]
    return re.sub(r"\[(\d+)\]", lambda match: f"[{authors[int(match[1]) - 1]}]", text)


def test_methods_classic_run_names_only_steps_that_ran():
    run = fit_run(make_dataset(), {"baselines": []})
    text = get_methods_text(run)
    for phrase in (
        "24 samples (diagnosis: control, n = 12; patient, n = 12) and 6 features",
        "The positive class was patient",
        "[Cortes] with a linear kernel (C = 1 in the final model), fitted by rfesvm’s exact solver",
        "backward elimination [Kohavi]",
        "accuracy of its pooled held-out predictions under leave-one-out",
        "nested cross-validation",
        "[Benjamini] over all 6 testable features",
    ):
        assert phrase in text
    assert not re.search("gamma|group|imputed|one-hot|ComBat|site|vote|Guyon|Ojala|None", text)
    assert f"{run.record.estimate.balanced_accuracy:.3f}" not in text


@pytest.mark.parametrize(
    ("parameters", "phrase"),
    [
        ({}, "Performance on new samples was not estimated."),
        ({"kernel": "rbf"}, "(C = 1, gamma = 1 / number of columns in the subset"),
        ({"kernel": "poly", "gamma": 0.25}, "(C = 1, gamma = 0.25, degree = 3, coef0 = 1"),
        ({"kernel": "sigmoid", "cv": "kfold"}, "fitted by LIBSVM [Chang]"),
        ({"class_weight": "balanced"}, "inversely to the size"),
        ({"class_weight": {"patient": 2.5}}, "by 2.5 for patient"),
        ({"scaling": "quantile"}, "normal scores of their ranks"),
        ({"scaling": "log"}, "log-transformed"),
        ({"strategy": "weights"}, "recursive feature elimination [Guyon]"),
        ({"strategy": "floating"}, "floating backward elimination [Pudil]"),
        ({"cv": "auto"}, "under leave-one-out cross-validation"),
        ({"cv": KFold(20, 2)}, "stratified 12-fold cross-validation, repeated 2 times"),
        ({"scoring": "f1", "positive": "control"}, "F1 score for control"),
    ],
)
def test_methods_each_parameter_is_stated(parameters, phrase):
    assert phrase in get_methods_text(fit_run(make_dataset(), **parameters))


def test_methods_mixed_table_and_thorough_estimate_are_stated():
    data = make_dataset(tuple("xyz"), groups=np.arange(36) // 3, groups_name="subject")
    X = data.X.assign(sex=["f", "m"] * 18, constant=1.0)
    X.loc[:1, "c"] = np.nan
    data = replace(data, X=X, keep=["d"], confounds=["e", "f"])
    evaluation = {"folds": 4, "repeats": 2, "permutations": 3, "baselines": []}
    text = get_methods_text(fit_run(data, evaluation, scoring="roc_auc"))
    for phrase in (
        "12 groups (subject)",
        "One constant feature was set aside",
        "2 missing values were imputed",
        "One categorical feature was one-hot encoded",
        "adjusted for e and f",
        "one against one",
        "Every subset contained d.",
        "leave-one-group-out",
        "[Ojala] ran the whole nested procedure on 3 permutations of the labels, group by group",
        "Its 12 observations were mean ranks within each group",
    ):
        assert phrase in text


@pytest.mark.parametrize(("group_size", "is_rebalanced"), [(1, True), (6, False)])
def test_methods_outer_loo_claims_rebalancing_only_if_it_ran(group_size, is_rebalanced):
    groups = np.arange(24) % (24 // group_size)
    run = fit_run(
        make_dataset(groups=groups, groups_name="site"), {"folds": "loo", "baselines": []}
    )
    assert bool(re.search("random (group|sample)", get_methods_text(run))) is is_rebalanced


def test_methods_row_filter_sites_and_harmonization_are_stated(tmp_path):
    data = make_dataset(tuple("xyz"))
    data.X.assign(label=data.y, site=["north", "south"] * 18).to_csv(
        tmp_path / "a.csv", index=False
    )
    dataset = load_dataset(tmp_path / "a.csv", label="label", sites="site", classes=["x", "z"])
    run = fit_run(dataset, harmonization="combat")
    row_filter, text = run.result["data"]["row_filter"], get_methods_text(run)
    assert (row_filter["classes"], row_filter["n_dropped"]) == (["x", "z"], 12)
    for phrase in (dataset.row_filter.describe(), "2 sites (site)", "ComBat [Johnson]", "by site"):
        assert phrase in text
    assert "The samples came from 2 sites" in text
    assert "does not adjust samples from a site that is absent from its training set" in text


@pytest.mark.parametrize(
    ("binary_columns", "phrase"),
    [
        ("ab", "Features were adjusted for f by least-squares regression. 2 discrete features"),
        ("abcde", "No feature was adjusted for f"),
    ],
)
def test_methods_confound_removal_is_claimed_only_if_it_ran(binary_columns, phrase):
    data = make_dataset(confounds=["f"])
    rng = np.random.default_rng(0)
    X = data.X.assign(**{name: rng.integers(2, size=24) for name in binary_columns}, constant=1.0)
    text = get_methods_text(fit_run(replace(data, X=X)))
    assert phrase in text
    assert text.count("adjusted for f by least-squares") == (binary_columns == "ab")


def test_methods_state_each_method_note_without_ids(tmp_path):
    notes = [
        Note("{n} samples were dropped: {ids}.", kind="method", n=2, ids="'MRN1' and 'MRN2'"),
        Note("The header is in row {n}.", n=3),
    ]
    save_results(fit_run(make_dataset(notes=notes)), tmp_path)
    text = get_methods_text(SavedRun.load(tmp_path))
    assert "2 samples were dropped. The data held" in text
    assert not re.search("MRN|header|withheld", text)


def test_methods_state_censored_cells_missing_codes_and_dropped_samples(tmp_path):
    data = make_dataset()
    table = data.X.abs().round(2).assign(label=data.y).astype(object)
    table.loc[:2, "a"], table.loc[3:6, "b"], table.loc[19:, "label"] = "<LOD", -999, None
    table.to_csv(tmp_path / "a.csv", index=False)
    text = get_methods_text(
        fit_run(load_dataset(tmp_path / "a.csv", label="label", classes=list(set(data.y))))
    )
    for pattern in ("detection limit", "[-−]999", r"dropped: 5|5 \w+ were dropped"):
        assert re.search(pattern, text)
    assert "withheld" not in text


def test_methods_regression_states_outcome_and_epsilon():
    data = make_regression_dataset()
    text = get_methods_text(fit_run(data, epsilon=0.25))
    for phrase in (f"30 samples (age: mean {data.y.mean():.3g},", "[Smola]", "ε = 0.25 standard"):
        assert phrase in text


def test_list_training_sections_names_the_data_as_given():
    methods = compose_methods(list_training_sections(fit_run(make_dataset()), "training data"))
    assert methods.paragraphs["Data"].startswith("The training data held 24 samples")


def test_methods_format_1_run_is_described_from_its_tables():
    text = get_methods_text(SavedRun.load(Path(__file__).parents[1] / "fixtures/format-1/run"))
    for phrase in ("backward elimination", "4 stratified outer folds, repeated 2 times", "0.1.0"):
        assert phrase in text
    assert not re.search("q-value|probabilit|normal scores", text)
