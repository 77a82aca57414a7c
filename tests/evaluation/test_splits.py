import numpy as np
import pytest
from sklearn.model_selection import KFold, RepeatedStratifiedKFold

from rfesvm import InputError
from rfesvm.core.target import ClassTarget, ContinuousTarget
from rfesvm.evaluation.resampling import OuterResampling
from rfesvm.evaluation.splits import (
    SampleMetadata,
    apply_splitter,
    make_disjoint_halves,
    make_leave_one_out_splits,
    make_site_splits,
    make_stratified_splits,
)
from rfesvm.settings.evaluation import EvaluationSettings


def make_metadata(y, *arguments, **options):
    return SampleMetadata.from_arrays(ClassTarget.from_labels(y), *arguments, **options)


def draw_metadata(seed):
    """Return groups of 1 to 8 samples, of which about a third have several classes."""
    rng = np.random.default_rng(seed)
    n_classes = 2 + seed % 2
    n_groups = rng.integers(3 * n_classes, 25)
    groups = np.repeat(np.arange(n_groups), rng.integers(1, 9, n_groups))
    y = groups % n_classes
    is_not_first = np.diff(groups, prepend=-1) == 0
    is_relabeled = is_not_first & (rng.random(n_groups) < 0.3)[groups]
    y[is_relabeled] = rng.integers(n_classes, size=is_relabeled.sum())
    return make_metadata(y, groups)


@pytest.mark.parametrize("seed", range(20))
def test_splits_random_groups_test_each_sample_once_and_keep_groups_whole(seed):
    metadata = draw_metadata(seed)
    n_samples, units = len(metadata.codes), metadata.units
    for splits in (
        make_stratified_splits(metadata, 10, [seed]),
        make_leave_one_out_splits(metadata, [seed]),
    ):
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(n_samples))
        for split in splits:
            train = split.get_training_rows(n_samples)
            assert not set(units[train]) & set(units[split.test])
            for code in range(metadata.target.n_classes):
                assert len(set(units[train][metadata.codes[train] == code])) >= 2


def test_stratified_splits_small_class_reduces_fold_count():
    y = np.repeat([0, 1], [30, 4])
    splits = make_stratified_splits(make_metadata(y), 10, [0])
    assert [y[split.test].sum() for split in splits] == [1] * 4


def test_leave_one_out_training_class_counts_are_constant():
    y = np.repeat([0, 1, 2], [9, 5, 3])
    for split in make_leave_one_out_splits(make_metadata(y), [0]):
        assert len(split.test) == 1
        assert np.bincount(y[split.get_training_rows(len(y))]).tolist() == [8, 4, 2]


@pytest.mark.parametrize(("groups", "n_rebalanced"), [(np.arange(24) // 6, 0), (None, 24)])
def test_resampling_record_leave_one_out_describes_only_what_ran(groups, n_rebalanced):
    metadata = make_metadata(np.arange(24) % 2, groups)
    record = OuterResampling(metadata, EvaluationSettings(folds="loo"), 0, None).build_record()
    assert record["n_rebalanced_folds"] == n_rebalanced
    assert ("one random" in record["description"]) == bool(n_rebalanced)


def test_site_splits_subject_at_two_sites_is_removed_from_training():
    groups, sites = np.r_[0:23, 0], np.repeat(list("ABC"), 8)
    splits = make_site_splits(make_metadata(np.arange(24) % 2, groups, sites=sites))
    assert [split.test.tolist() for split in splits] == np.arange(24).reshape(3, 8).tolist()
    assert [np.setdiff1d(split.excluded, split.test).tolist() for split in splits] == [
        [23],
        [],
        [0],
    ]


def test_site_splits_class_at_one_site_raises():
    sites = np.repeat(list("ABC"), 8)
    with pytest.raises(InputError, match=r"Without the site 'C'.* class True; it has 0"):
        make_site_splits(make_metadata(sites == "C", sites=sites))


def test_apply_splitter_detects_repeats_and_separates_duplicates():
    duplicates = np.arange(24) % 12
    metadata = make_metadata(duplicates % 2, duplicates=duplicates)
    splitter = RepeatedStratifiedKFold(n_splits=4, n_repeats=2, random_state=0)
    repeats = apply_splitter(metadata, splitter, np.zeros((24, 1)))
    assert [len(splits) for splits in repeats] == [4, 4]
    for split in repeats[0] + repeats[1]:
        assert not set(duplicates[split.test]) & set(duplicates[split.get_training_rows(24)])


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_apply_splitter_group_on_both_sides_raises():
    metadata = make_metadata(np.arange(24) % 2, np.arange(24) % 12)
    with pytest.raises(InputError, match="group on both sides"):
        apply_splitter(metadata, KFold(3), np.zeros((24, 1)))


def test_metadata_small_class_raises_with_its_name():
    y = np.repeat(["common", "rare"], [10, 2])
    with pytest.raises(InputError, match=r"at least 3 samples of the class 'rare'.* only 2"):
        make_metadata(y)
    with pytest.raises(InputError, match="groups of the class 'rare'; there are only 2"):
        make_metadata(np.repeat(y, 3), np.repeat(np.arange(12), 3))
    with pytest.raises(InputError, match=r"2 outer folds.*'rare'"):
        make_stratified_splits(make_metadata(np.append(y, "rare")), 2, [0])


@pytest.mark.parametrize("seed", range(10))
def test_permute_labels_moves_whole_groups(seed):
    def summarize_groups(metadata):
        counts = np.zeros((metadata.units.max() + 1, metadata.target.n_classes), dtype=int)
        np.add.at(counts, (metadata.units, metadata.codes), 1)
        has_one_class = np.count_nonzero(counts, axis=1) == 1
        return sorted(counts[has_one_class].argmax(axis=1)), sorted(counts[~has_one_class].tolist())

    metadata = draw_metadata(seed)
    permuted = metadata.permute_labels([seed])
    assert summarize_groups(permuted) == summarize_groups(metadata)
    assert not np.array_equal(permuted.codes, metadata.codes)


def test_permute_labels_paired_samples_are_shuffled_within_groups():
    metadata = make_metadata(np.tile([0, 1], 100), np.repeat(np.arange(100), 2))
    pairs = metadata.permute_labels([0]).codes.reshape(100, 2)
    assert np.all(pairs.sum(axis=1) == 1)
    assert 35 < pairs[:, 0].sum() < 65


def test_permute_labels_keeps_prevalence_of_each_site():
    y, sites = np.repeat([0, 1, 0, 1], [16, 4, 4, 16]), np.repeat(["A", "B"], 20)
    codes = make_metadata(y, sites=sites).permute_labels([0]).codes
    assert codes.reshape(2, 20).sum(axis=1).tolist() == [4, 16]
    assert not np.array_equal(codes, y)


def test_disjoint_halves_share_no_group_and_need_two_units_per_class():
    metadata = make_metadata(np.arange(48) // 24, np.arange(48) // 3)
    first, second = (half.get_training_rows(48) for half in make_disjoint_halves(metadata, [0]))
    assert sorted([*first, *second]) == list(range(48))
    assert not set(first // 3) & set(second // 3)
    assert make_disjoint_halves(make_metadata(np.repeat([0, 1], [20, 3])), [0]) == []


def test_splits_continuous_outcome_are_stratified_by_quantile():
    y = np.random.default_rng(0).lognormal(size=50)
    metadata = SampleMetadata.from_arrays(ContinuousTarget(y, 0.0, 1.0))
    for split in make_stratified_splits(metadata, 10, [0]):
        assert sorted(y.argsort().argsort()[split.test] // 10) == list(range(5))
    assert len(make_stratified_splits(metadata, 25, [0])) == 25
    assert all(len(split.excluded) == 1 for split in make_leave_one_out_splits(metadata, [0]))
    permuted = metadata.permute_labels([0]).target.y
    assert sorted(permuted) == sorted(y)
    assert abs(np.corrcoef(permuted, y)[0, 1]) < 0.4
