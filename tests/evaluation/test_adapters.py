"""`nested_estimate` on estimators other than a bare `RFESVM`."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rfesvm import InputError, nested_estimate
from tests.classic import make_classic_selector
from tests.synthetic import make_classification_data


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        SVC(),
        SVC(decision_function_shape="ovo"),
        KNeighborsClassifier(),
        make_pipeline(PCA(3), SelectKBest(k=2), LogisticRegression()),
    ],
)
def test_classifier_predictions_match_cross_val_predict(classifier, n_classes):
    X, y = make_classification_data(45, n_classes=n_classes, shift=2.5)
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    estimate = nested_estimate(classifier, X, y, folds=splitter, baselines=[])
    expected = cross_val_predict(classifier, X, y, cv=splitter)
    np.testing.assert_array_equal(estimate.predictions["prediction"], expected)
    assert estimate.roc_auc > 0.85
    assert (estimate.selection_frequency, estimate.stability) == ({}, None)
    assert estimate.verdict == "The model beat guessing the majority class."
    if hasattr(classifier, "predict_proba"):
        expected = cross_val_predict(classifier, X, y, cv=splitter, method="predict_proba")
        assert estimate.predictions.filter(like="probability").to_numpy() == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_pipeline_selection_frequency_names_input_columns():
    X, y = make_classification_data(40, 4, shift=3)
    frame = pd.DataFrame(np.c_[np.full(40, np.nan), np.ones(40), X], columns=list("uvabcd"))
    steps = SimpleImputer(), VarianceThreshold(), StandardScaler(), SelectKBest(k=2), SVC()
    estimate = nested_estimate(make_pipeline(*steps), frame, y, folds=3)
    assert estimate.selection_frequency == {"a": 1, "b": 1}
    assert (estimate.stability, estimate.subset_sizes) == (1, [2, 2, 2])
    assert estimate.baselines["all_features"]["size"] == 4


def test_pipeline_groups_reach_the_steps_that_take_them():
    X, y = make_classification_data(36)
    groups, selector = np.arange(36) // 3, make_classic_selector()
    options = {"folds": 3, "baselines": []}
    expected = nested_estimate(selector, X, y, groups, **options)
    actual = nested_estimate(make_pipeline("passthrough", clone(selector)), X, y, groups, **options)
    assert actual.selection_frequency == expected.selection_frequency
    # GroupKFold raises without groups.
    search = GridSearchCV(
        make_pipeline(SelectKBest(), SVC()), {"selectkbest__k": [1, 2]}, cv=GroupKFold(2)
    )
    assert max(nested_estimate(search, X, y, groups, **options).subset_sizes) <= 2


def test_splitter_that_leaves_samples_untested_scores_tested_samples():
    X, y = make_classification_data(40)
    splitter = StratifiedShuffleSplit(3, test_size=10, random_state=0)
    estimate = nested_estimate(SVC(), csr_matrix(X), y, folds=splitter, permutations=1)
    json.dumps(estimate.to_dict(), allow_nan=False)
    tested = np.concatenate([test for _, test in splitter.split(X, y)])
    assert sorted(estimate.predictions["row"]) == sorted(tested)
    assert "StratifiedShuffleSplit with 3 splits" in estimate.resampling["description"]


def test_documents_are_evaluated_without_baselines():
    documents, y = ["fever cough", "no complaint"] * 8, ["case", "control"] * 8
    estimate = nested_estimate(make_pipeline(CountVectorizer(), SVC()), documents, y, folds=2)
    assert (estimate.balanced_accuracy, estimate.positive_class) == (1, "case")
    assert list(estimate.baselines) == ["majority"]


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda selector: make_pipeline("passthrough", selector),
        lambda selector: GridSearchCV(
            selector, {"C": [1.0]}, cv=GroupKFold(2), error_score="raise"
        ),
    ],
)
def test_wrapped_selector_receives_groups_and_sites(wrap, is_routing_enabled):
    X, y = make_classification_data(48)
    groups, sites = np.arange(48) // 4, np.tile(["A", "A", "B", "B"], 12)
    X[sites == "B"] += 3
    selector = make_classic_selector(harmonization="combat")
    options = {"sites": sites, "folds": 3, "baselines": []}
    expected = nested_estimate(selector, X, y, groups, **options).predictions["decision"]
    with config_context(enable_metadata_routing=is_routing_enabled):
        actual = nested_estimate(wrap(selector), X, y, groups, **options).predictions["decision"]
    assert actual.to_numpy() == pytest.approx(expected.to_numpy())


class GroupedSVC(SVC):
    """A third party's estimator, which takes groups without requesting them."""

    def fit(self, X, y, groups=None):
        assert len(groups) == len(y)
        return super().fit(X, y)


@pytest.mark.parametrize("is_routing_enabled", [False, True])
def test_pipeline_step_without_request_receives_groups(is_routing_enabled):
    X, y = make_classification_data(36, shift=3)
    pipeline = make_pipeline(StandardScaler(), GroupedSVC())
    with config_context(enable_metadata_routing=is_routing_enabled):
        estimate = nested_estimate(pipeline, X, y, np.arange(36) // 3, folds=3, baselines=[])
    assert estimate.features_beat_chance


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize(
    "estimator", [make_classic_selector(keep="f"), make_pipeline(SelectKBest(k=2), SVC())]
)
def test_nested_estimate_any_data_frame_equals_pandas(estimator, convert):
    X, y = make_classification_data()
    frame = pd.DataFrame(X, columns=list("abcdef"))
    expected, actual = (
        nested_estimate(estimator, table, y, folds=3, blocks={"first": ["a", "b", "c"]})
        for table in (frame, convert(frame))
    )
    assert actual.to_dict() == expected.to_dict()
    assert "a" in actual.selection_frequency


@pytest.mark.parametrize("harmonization", ["none", "combat"])
def test_pipeline_selector_before_classifier_accepts_sites(harmonization):
    X, y = make_classification_data(36, shift=3)
    selector = make_classic_selector(harmonization=harmonization)
    pipeline, sites = make_pipeline(selector, LogisticRegression()), np.arange(36) // 18
    assert nested_estimate(pipeline, X, y, sites=sites, folds=3, baselines=[]).features_beat_chance


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_search_with_nan_scores_raises():
    selector = make_classic_selector(harmonization="combat")
    search = GridSearchCV(selector, {"C": [0.1, 1.0]}, cv=2, scoring="accuracy")
    with pytest.raises(InputError, match="scoring=None"):
        nested_estimate(search, *make_classification_data(36), sites=np.arange(36) % 2, folds=3)
