import numpy as np
import pytest

from rfesvm.evaluation.estimate import permutation_test, score_folds
from rfesvm.evaluation.splits import SampleMetadata

Y = np.arange(100) % 2
DESIGN = SampleMetadata.of(Y, None)


def fold(n_right, n_right_with_all=0, repeat=0):
    rows = np.arange(100)
    return {
        "rows": rows,
        "repeat": repeat,
        "prediction": np.where(rows < n_right, Y, 1 - Y),
        "all_features": np.where(rows < n_right_with_all, Y, 1 - Y),
    }


@pytest.mark.parametrize(
    ("selected", "everything", "against_chance", "against_everything"),
    [
        (90, 60, "beat", "beat"),
        (90, 88, "beat", "did not clearly beat"),
        (56, 56, "did not clearly beat", "did not beat"),
        (50, 80, "did not beat", "did worse than"),
    ],
)
def test_the_verdict_is_plain(selected, everything, against_chance, against_everything):
    verdict = score_folds(DESIGN, [fold(selected, everything)], positive=1)["verdict"]
    assert f"features {against_chance} guessing the majority class" in verdict
    assert f"Selection {against_everything} the SVM on all features" in verdict
    assert f"a difference of {(selected - everything) / 100:+.3f}" in verdict


def test_the_p_value_counts_ties_and_uses_one_pass():
    result = permutation_test(DESIGN, [fold(70), fold(90, repeat=1)], [0.5, 0.7, 0.75, 0.6])
    assert (result["observed"], result["p_value"]) == pytest.approx((0.7, 3 / 5))
