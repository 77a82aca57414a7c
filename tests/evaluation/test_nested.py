import json
import threading
from concurrent.futures import CancelledError
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.model_selection import KFold, PredefinedSplit

from experiments.studies.generate import Population
from rfesvm import RFESVM, InputError, nested_estimate
from rfesvm.calibration import Calibration
from rfesvm.core.backend import load_backend
from rfesvm.evaluation import Estimate, NestedCrossValidation, parse_outcomes
from rfesvm.evaluation.estimate import run_permutation_test
from rfesvm.evaluation.jobs import JobRunner
from rfesvm.settings.evaluation import BASELINE_NAMES, EvaluationSettings
from tests.classic import make_classic_selector
from tests.evaluation.support import make_mixed_table, make_predictions
from tests.synthetic import make_classification_data


class RecordingBackend:
    """The native backend, with a record of every problem that it fits."""

    parallelism = "threads"

    def __init__(self):
        self.native, self.problems = load_backend("native"), []
        self.held_out = self.native.held_out

    def __deepcopy__(self, memo):
        return self

    def fit(self, problem, features, previous):
        self.problems.append((problem.columns, problem.y, problem.costs, features))
        return self.native.fit(problem, features, previous)


def test_nested_estimate_equals_refitting_each_fold():
    X, y = make_mixed_table()
    selector = RFESVM(confounds=["age"], keep=["e"], positive="ill")
    estimate = nested_estimate(selector, X, y, folds=3, repeats=2)
    table, subsets, rankings = estimate.predictions, [], []
    for _, fold in table.groupby(["repeat", "fold"]):
        test = fold["row"].to_numpy()
        fitted = clone(selector).fit(X.drop(index=test), np.delete(y, test))
        assert fold["prediction"].tolist() == fitted.predict(X.iloc[test]).tolist()
        assert fold["decision"].to_numpy() == pytest.approx(fitted.decision_function(X.iloc[test]))
        subsets.append(fitted.support_)
        rankings.append(fitted.ranking_)

    pair = table["label"], table["prediction"]
    assert table["label"].tolist() == 2 * y.tolist()
    assert estimate.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert estimate.sensitivity == pytest.approx(metrics.recall_score(*pair, pos_label="ill"))
    assert estimate.positive_predictive_value == pytest.approx(
        metrics.precision_score(*pair, pos_label="ill")
    )
    assert estimate.matthews_corrcoef == pytest.approx(metrics.matthews_corrcoef(*pair))
    assert estimate.confusion_matrix == metrics.confusion_matrix(*pair).tolist()
    assert [curve["name"] for curve in estimate.roc_curves] == [estimate.positive_class] == ["ill"]

    subsets = pd.DataFrame(subsets, columns=X.columns)
    assert estimate.subset_sizes == subsets.sum(axis=1).tolist()
    assert estimate.selection_frequency == subsets.mean()[subsets.any()].to_dict()
    assert estimate.mean_ranks[X.columns].tolist() == np.mean(rankings, axis=0).tolist()
    assert not hasattr(selector, "classes_")


def test_probabilities_without_inner_folds_are_calibrated_on_other_folds():
    X, y = make_classification_data(60)
    estimate = nested_estimate(make_classic_selector(), X, y, folds=3, baselines=[])
    decisions, codes = estimate.get_calibration_data()
    for train, test in PredefinedSplit(estimate.predictions["fold"]).split():
        expected = Calibration.fit(decisions[train], codes[train], 2).predict_proba(decisions[test])
        actual = estimate.predictions[["probability 0", "probability 1"]].to_numpy()[test]
        assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("folds", [4, "loo"])
@pytest.mark.parametrize("changed", ["row", "label"])
def test_fold_changed_test_sample_does_not_change_fit(changed, folds):
    def run_first_fold(X, is_relabeled):
        backend = RecordingBackend()
        selector = RFESVM(C=[0.1, 1], class_weight="balanced", confounds="age", backend=backend)
        settings = EvaluationSettings(folds=folds)
        cross_validation = NestedCrossValidation(selector, X, y, settings=settings)
        # Stratified folds depend on the labels, so the label changes after they are drawn.
        job = cross_validation._jobs[0]
        job.metadata.target.y[job.splits[0].test[0]] ^= is_relabeled
        return next(cross_validation.iter_outcomes(1)), backend.problems, job.splits[0].test[0]

    X, y = make_mixed_table()
    before, problems_before, row = run_first_fold(X, False)
    if changed == "row":
        X.loc[row] = [1e3, np.nan, -1e3, 7.0, 0.0, "an unseen color", 500.0]
    after, problems_after, _ = run_first_fold(X, changed == "label")
    assert problems_before
    np.testing.assert_equal(problems_after, problems_before)
    for name, old in {"model": before.model, **before.baselines}.items():
        new = after.baselines.get(name, after.model)
        assert new.get("features") == old.get("features"), name
        assert new["decisions"][1:] == old["decisions"][1:], name
    assert (after.model["decisions"][0] == before.model["decisions"][0]) == (changed == "label")
    for old, new in zip(before.by_size, after.by_size, strict=True):
        assert new["decisions"][1:] == old["decisions"][1:]


def test_nested_estimate_groups_reach_inner_search():
    population = Population(6, rows_per_subject=3, correlation=0.9)
    X, y, groups = population.draw_samples((6, 6), np.random.default_rng(0))
    selector = make_classic_selector(cv="kfold")
    estimate = nested_estimate(selector, X, y, np.array(list("zyxwvutsrqpo"))[groups], folds=3)
    for train, test in PredefinedSplit(estimate.predictions["fold"]).split():
        assert not set(groups[train]) & set(groups[test])
        fitted = clone(selector).fit(X[train], y[train], -groups[train])
        decisions = estimate.predictions["decision"].to_numpy()[test]
        assert decisions == pytest.approx(fitted.decision_function(X[test]))
    assert estimate.by_subject["n_samples"] == 12


def test_nested_estimate_duplicate_rows_stay_in_one_fold():
    X, y = make_classification_data(20, 20, shift=0)
    estimate = nested_estimate(make_classic_selector(), np.tile(X, (2, 1)), np.tile(y, 2), folds=4)
    folds = estimate.predictions["fold"].to_numpy()
    np.testing.assert_array_equal(folds[:20], folds[20:])
    assert estimate.predictions["duplicate_group"].tolist() == 2 * list(range(20))
    assert estimate.resampling["n_duplicate_samples"] == 40
    assert (estimate.features_beat_chance, estimate.by_subject) == (False, None)


def test_nested_estimate_site_folds_test_each_site_with_harmonization():
    X, y = make_classification_data(36)
    sites = np.repeat(["A", "B", "C"], 12)
    selector = make_classic_selector(harmonization="combat")
    estimate = nested_estimate(selector, X, y, sites=sites, folds="site")
    assert estimate.predictions["fold"].tolist() == np.repeat([0, 1, 2], 12).tolist()
    fitted = clone(selector).fit(X[12:], y[12:], sites=sites[12:])
    with pytest.warns(UserWarning, match="site 'A'"):
        expected = np.mean(fitted.predict(X[:12], sites=sites[:12]) == y[:12])
    assert estimate.by_site["A"]["accuracy"] == pytest.approx(expected)
    assert "were not harmonized" in " ".join(estimate.notes)


def test_estimate_is_independent_of_n_jobs_and_resuming():
    X, y = make_classification_data(24, n_classes=3)
    selector, options = make_classic_selector(), {"folds": 3, "repeats": 2, "permutations": 3}
    expected = nested_estimate(selector, X, y, **options, random_state=5)
    settings = EvaluationSettings(**options)
    cross_validation = NestedCrossValidation(selector, X, y, settings=settings, random_state=5)
    outcomes = list(cross_validation.iter_outcomes(2))
    assert (len(outcomes), sum(outcome.n_searches for outcome in outcomes)) == (13, 19)
    assert cross_validation.n_searches == 19
    records = json.loads(json.dumps([outcome.to_dict() for outcome in outcomes[::2]]))
    completed = parse_outcomes(records)
    with pytest.raises(ValueError, match="6 jobs"):
        cross_validation.build_estimate(completed)
    remaining = list(cross_validation.iter_outcomes(1, completed))
    resumed = cross_validation.build_estimate(remaining + completed)
    assert len(remaining) == 6
    saved = json.loads(json.dumps(resumed.to_dict(), allow_nan=False))
    assert saved == expected.to_dict() == Estimate.from_dict(saved).to_dict()
    pd.testing.assert_frame_equal(resumed.predictions, expected.predictions, check_exact=True)
    assert list(expected.predictions)[5:] == [
        *(f"decision {first} vs {second}" for first, second in ("01", "02", "12")),
        *(f"probability {label}" for label in range(3)),
    ]
    assert (expected.sensitivity, len(expected.roc_curves)) == (None, 3)


def test_nested_estimate_process_backend_matches_threads():
    X, y = make_classification_data(12, 3)
    backend = load_backend("sklearn")
    backend.parallelism = "processes"
    actual, expected = (
        nested_estimate(make_classic_selector(backend=item), X, y, folds=3, n_jobs=2).predictions
        for item in (backend, "native")
    )
    pd.testing.assert_frame_equal(actual, expected, atol=0.005)


def test_folds_digest_depends_only_on_labels_groups_and_seed():
    X, y = make_classification_data()
    digest = NestedCrossValidation(RFESVM(), X, y).folds_digest
    other_selector = RFESVM("rbf", C=9, random_state=1)
    assert NestedCrossValidation(other_selector, -X[:, :2], y).folds_digest == digest
    for options in (
        {"random_state": 1},
        {"random_state": None},
        {"random_state": np.random.RandomState(0)},
        {"settings": EvaluationSettings(repeats=2)},
        {"groups": np.arange(30) // 2},
    ):
        assert NestedCrossValidation(RFESVM(), X, y, **options).folds_digest != digest


@pytest.mark.filterwarnings("ignore:.*tasks")
def test_iter_outcomes_closed_early_cancels_running_thread(monkeypatch):
    backend, thread_ids = RecordingBackend(), []
    blocked, released, cancelled = (threading.Event() for _ in range(3))
    run_job = JobRunner.run_job

    def block_second_thread(*arguments):
        thread_ids.append(threading.get_ident())
        if threading.get_ident() == thread_ids[0]:
            assert blocked.wait(timeout=60)
        else:
            blocked.set()
            assert released.wait(timeout=60)
        return backend.native.held_out(*arguments)

    def record_cancellation(runner, job):
        try:
            return run_job(runner, job)
        except CancelledError:
            if threading.get_ident() != thread_ids[0]:
                cancelled.set()
            raise

    backend.held_out = block_second_thread
    monkeypatch.setattr(JobRunner, "run_job", record_cancellation)
    selector = make_classic_selector(backend=backend)
    outcomes = NestedCrossValidation(selector, *make_classification_data(30, 40)).iter_outcomes(2)
    next(outcomes)
    outcomes.close()
    released.set()
    assert cancelled.wait(timeout=60)
    # The second thread was blocked in its first round, and started no other.
    assert len(thread_ids) - thread_ids.count(thread_ids[0]) == 1


def test_nested_estimate_leave_one_out_is_not_repeated():
    X, y = make_classification_data(20)
    estimate = nested_estimate(make_classic_selector(), X, y, folds="loo", repeats=3, baselines=[])
    assert (estimate.scheme, estimate.n_folds, estimate.n_repeats) == ("loo", 20, 1)
    assert len(estimate.subset_sizes) == estimate.predictions["fold"].nunique() == 20
    assert "repeats=3 was ignored" in " ".join(estimate.notes)


def test_permutation_test_strong_signal_gives_smallest_p_value():
    X, y = make_classification_data(shift=3)
    estimate = nested_estimate(make_classic_selector(), X, y, folds=3, permutations=9)
    assert estimate.permutation["observed"] == pytest.approx(estimate.balanced_accuracy)
    assert estimate.permutation["p_value"] == 0.1
    assert len(set(estimate.permutation["null"])) > 3


def test_permutation_test_counts_ties_and_uses_first_repeat():
    codes = np.arange(40) % 2
    signs = np.where(np.arange(40) < 6, -1, 1) * (2 * codes - 1)
    predictions = replace(make_predictions(codes, signs), repeats=np.arange(40) // 20)
    result = run_permutation_test(predictions, [0.5, 0.7, 0.75, 0.6])
    assert (result["observed"], result["p_value"]) == pytest.approx((0.7, 3 / 5))


@pytest.mark.parametrize("parameters", [{}, {"cv": "kfold", "scoring": "roc_auc"}])
@pytest.mark.parametrize("folds", [10, "loo"])
def test_nested_estimate_class_of_three_gives_finite_values(parameters, folds):
    X, y = make_classification_data(n_features=3, class_sizes=(9, 3))
    baselines = [name for name in BASELINE_NAMES if name != "extra_trees"]
    estimate = nested_estimate(
        RFESVM(**parameters), X, y, folds=folds, permutations=1, baselines=baselines
    )
    saved = json.loads(json.dumps(estimate.to_dict(), allow_nan=False))
    assert 0 <= saved["interval"][0] < saved["balanced_accuracy"] <= saved["interval"][1] <= 1
    assert 0 <= saved["roc_auc"] <= 1
    assert ("only 3 samples of the class 1" in " ".join(saved["notes"])) == (folds == 10)


def test_nested_estimate_category_in_one_sample_is_tested_as_unseen():
    X, y = make_classification_data()
    frame = pd.DataFrame({"dose": ["1", "2"] * 14 + ["1", "high"], "size": X[:, 0]})
    frame["dose"] = frame["dose"].astype("category")
    estimate = nested_estimate(make_classic_selector(keep="dose"), frame, y, folds=3)
    assert estimate.selection_frequency["dose"] == 1


@pytest.mark.parametrize(
    ("selector", "options", "message"),
    [
        (RFESVM(cv=list(KFold(3).split(range(30)))), {}, "fixed splits cannot be nested"),
        (RFESVM(cv=KFold(3).split(range(30))), {}, "fixed splits cannot be nested"),
        (RFESVM(cv=PredefinedSplit(np.arange(30) % 3)), {}, "fixed splits cannot be nested"),
        (RFESVM(C=0), {}, "C must be"),
        (KMeans(), {}, "must be a scikit-learn classifier"),
        (RFESVM(), {"folds": 1}, "folds must be"),
        (RFESVM(), {"folds": "all"}, "folds must be"),
        (RFESVM(), {"folds": "site"}, "needs data.sites"),
        (RFESVM(), {"sites": ["A"]}, "sites must have a value for each"),
        (RFESVM(), {"repeats": 0}, "repeats must be"),
        (RFESVM(), {"permutations": 1.5}, "permutations must be"),
        (RFESVM(), {"baselines": ["boosting"]}, "baselines must be"),
        (RFESVM(), {"blocks": {"a": ["x99"]}}, "block 'a' names the unknown column"),
        (RFESVM(), {"random_state": "a"}, "random_state must be"),
    ],
)
def test_nested_estimate_invalid_input_raises(selector, options, message):
    with pytest.raises(InputError, match=message):
        nested_estimate(selector, *make_classification_data(), **options)
