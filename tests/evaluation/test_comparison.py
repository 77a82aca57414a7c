import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

from rfesvm import InputError
from rfesvm.evaluation.comparison import (
    compute_jaccard_index,
    compute_paired_difference,
    estimate_corrected_best,
)

Y = np.repeat([0, 1], [40, 20])


def make_table(is_correct, y=Y):
    names = np.array(["well", "ill"])
    predicted = np.where(is_correct, y, 1 - y)
    return pd.DataFrame({"row": range(len(y)), "label": names[y], "prediction": names[predicted]})


def draw_outcomes(rng, accuracy=0.5):
    return rng.random(len(Y)) < accuracy


def test_paired_difference_shuffled_lines_equals_balanced_accuracy_difference():
    rng = np.random.default_rng(0)
    a, b = make_table(draw_outcomes(rng, 0.95)), make_table(draw_outcomes(rng, 0.5))
    scores = [balanced_accuracy_score(run["label"], run["prediction"]) for run in (a, b)]
    difference, (low, high) = compute_paired_difference(a, b.sample(frac=1, random_state=0))
    assert difference == pytest.approx(scores[0] - scores[1])
    assert 0 < low < difference < high


def test_paired_difference_identical_runs_has_interval_with_width():
    difference, (low, high) = compute_paired_difference(make_table(Y >= 0), make_table(Y >= 0))
    assert difference == 0
    assert 0.05 < high == -low < 0.1


def test_paired_difference_three_discordant_samples_includes_zero():
    y = np.repeat([0, 1], [20, 3])
    difference, (low, _) = compute_paired_difference(make_table(y >= 0, y), make_table(y == 0, y))
    assert difference == pytest.approx(0.5)
    assert low < 0


@pytest.mark.parametrize("kind", ["repeats", "groups", "duplicates"])
def test_comparison_copied_samples_keep_intervals(kind):
    rng = np.random.default_rng(1)
    outcomes = [draw_outcomes(rng, 0.7) for _ in range(2)]
    original = [make_table(is_correct) for is_correct in outcomes]
    rows = np.repeat(np.arange(len(Y)), 3)
    copied = [make_table(is_correct[rows], Y[rows]) for is_correct in outcomes]
    if kind == "repeats":
        copied = [pd.concat([run] * 3) for run in original]
    if kind == "duplicates":
        copied[0]["duplicate_group"] = rows
    groups = rows if kind == "groups" else None
    expected = compute_paired_difference(*original)[1]
    assert compute_paired_difference(*copied, groups)[1] == pytest.approx(expected)
    expected = estimate_corrected_best(original)[1]
    assert estimate_corrected_best(copied, groups)[1] == pytest.approx(expected)


def test_corrected_best_random_runs_is_at_chance():
    rng, best, corrected = np.random.default_rng(2), [], []
    for _ in range(30):
        runs = [draw_outcomes(rng) for _ in range(12)]
        best.append(max(run[Y == 0].mean() + run[Y == 1].mean() for run in runs) / 2)
        corrected.append(estimate_corrected_best([make_table(run) for run in runs])[0])
    assert np.mean(best) > 0.59
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.025)


def test_corrected_best_dominant_run_keeps_score_in_any_order():
    rng = np.random.default_rng(3)
    runs = [make_table(np.arange(60) % 10 > 0), *(make_table(draw_outcomes(rng)) for _ in range(5))]
    value, (low, high) = estimate_corrected_best(runs)
    assert value == pytest.approx(0.9, abs=0.01)
    assert low < 0.9 < high
    assert estimate_corrected_best(runs[::-1])[0] == pytest.approx(value)


def test_corrected_best_perfect_run_with_mixed_group_has_interval_with_width():
    groups = np.concatenate([np.arange(40), np.arange(39, 59)])
    value, (low, high) = estimate_corrected_best([make_table(Y >= 0)], groups)
    assert low < 0.9
    assert value == high == 1


def test_paired_difference_other_rows_or_labels_raises():
    run = make_table(Y >= 0)
    for other in (run[1:], make_table(Y >= 0, 1 - Y)):
        with pytest.raises(InputError, match="cannot be paired"):
            compute_paired_difference(run, other)


def test_jaccard_index_matches_hand_computed_values():
    assert compute_jaccard_index(["a", "b", "c"], ["c", "b", "d"]) == 0.5
    assert compute_jaccard_index(["a"], ["b"]) == 0


def test_comparison_regression_uses_r2():
    rng = np.random.default_rng(0)
    y = rng.normal(50, 10, 200)
    good, poor = (
        pd.DataFrame({"row": range(200), "label": y, "prediction": y + rng.normal(0, noise, 200)})
        for noise in (3, 8)
    )
    scores = [r2_score(y, run["prediction"]) for run in (good, poor)]
    difference, (low, high) = compute_paired_difference(good, poor, task="regression")
    assert difference == pytest.approx(scores[0] - scores[1])
    assert 0 < low < difference < high
    value, (low, high) = estimate_corrected_best([poor, good], task="regression")
    assert value == pytest.approx(scores[0], abs=0.005)
    assert low < value < high < 1


def test_paired_difference_advantage_at_one_site_includes_zero():
    y, sites = np.tile([0, 1], 90), np.repeat(list("ABC"), 60)
    a, b = make_table(y >= 0, y), make_table(sites != "A", y)
    assert compute_paired_difference(a, b)[1][0] > 0
    assert compute_paired_difference(a, b, sites=sites)[1][0] < 0
