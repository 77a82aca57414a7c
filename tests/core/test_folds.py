import numpy as np
import pytest
from sklearn.model_selection import KFold as UnstratifiedKFold
from sklearn.model_selection import StratifiedGroupKFold

from rfesvm import InputError
from rfesvm.core.folds import KFold, assign_stratified_folds, draw_seed, make_folds
from rfesvm.core.target import ContinuousTarget


@pytest.mark.parametrize("seed", range(40))
def test_assign_stratified_folds_with_groups_equals_sklearn(seed):
    rng = np.random.default_rng(seed)
    n_classes, n_splits = rng.choice([2, 3, 9]), int(rng.choice([2, 5, 10]))
    groups = rng.integers(rng.choice([15, 40, 500]), size=100)
    y = np.arange(100) % n_classes
    groups = groups * n_classes + y if seed % 2 else groups
    state = seed or None
    splitter = StratifiedGroupKFold(n_splits, shuffle=bool(seed), random_state=state)
    folds = assign_stratified_folds(y, groups, n_splits, state)
    for fold, (_, test) in enumerate(splitter.split(y, y, groups)):
        np.testing.assert_array_equal(np.flatnonzero(folds == fold), test)


def list_test_sets(cv, labels, groups=None, seed=0):
    target = ContinuousTarget.from_labels(labels)
    return [test for test, _ in make_folds(cv, labels[:, None], target, groups, seed)]


def test_make_folds_continuous_target_keeps_quantiles_in_proportion():
    labels = np.random.default_rng(0).permutation(100)
    for test in list_test_sets(KFold(5, 2), labels, seed=2**32 - 1):
        assert np.bincount(labels[test] // 20).tolist() == [4] * 5


def test_make_folds_continuous_target_is_limited_only_by_unit_count():
    labels = np.arange(60.0)
    assert len(list_test_sets(KFold(30), labels)) == 30
    test_sets = list_test_sets(KFold(5), labels // 15, groups=np.arange(60) // 15)
    assert sorted(test.tolist() for test in test_sets) == np.arange(60).reshape(4, 15).tolist()


def test_make_folds_int_with_integer_labels_is_unstratified():
    labels = np.arange(20) // 4
    expected = [test for _, test in UnstratifiedKFold(4).split(labels)]
    np.testing.assert_array_equal(list_test_sets(4, labels), expected)


def test_draw_seed_accepts_ints_and_random_states_only():
    assert draw_seed(np.uint32(2**32 - 1)) == 2**32 - 1
    assert draw_seed(np.random.RandomState(3)) == np.random.RandomState(3).randint(2**31)
    with pytest.raises(InputError, match="random_state must be an int"):
        draw_seed(True)
