import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from experiments.studies.column_roles import excludes_chance, load_with_first_setting
from experiments.studies.hidden_structure import (
    STRUCTURES,
    SUBJECT_LAYOUTS,
    make_noise,
    make_oversampled,
    make_subjects,
)
from rfesvm.data import load_dataset
from rfesvm.data.roles.dependence import measure_dependence
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

ROWS = np.arange(24)


def assert_same_partition(actual, expected):
    np.testing.assert_array_equal(pd.factorize(actual)[0], pd.factorize(np.asarray(expected))[0])


def make_clusters(clusters, classes, effect=1.0, n_features=10, seed=0):
    """Noise plus a random offset for each cluster, with the classes in `label`."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(len(clusters), n_features))
    X += effect * rng.normal(size=(clusters.max() + 1, n_features))[clusters]
    return pd.DataFrame(X.round(4)).add_prefix("f").assign(label=np.asarray(classes, dtype=int))


def test_measure_dependence_matches_brute_force_pairs():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(40), 3)
    values = rng.normal(size=(40, 30))[codes] + rng.normal(size=(120, 30))
    distances = np.square(values[:, None] - values).sum(axis=2)
    is_other = ~np.eye(120, dtype=bool)
    ratio = distances[(codes[:, None] == codes) & is_other].mean() / distances[is_other].mean()
    assert measure_dependence(values, codes).correlation == pytest.approx(1 - ratio)
    assert ratio == pytest.approx(0.5, abs=0.05)


def test_measure_dependence_independent_rows_give_standard_normal_z():
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(20), [2, 5] * 10))
    results = [measure_dependence(rng.normal(size=(70, 8)), codes) for _ in range(200)]
    for z in np.transpose([(result.z_score, result.excess_z_score) for result in results]):
        assert abs(z.mean()) < 0.2
        assert 0.6 < z.std() < 1.1


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("subject", [f"S{n // 3}" for n in ROWS]),
        ("subject", np.where(ROWS % 3, None, ROWS * 7)),
        ("subject", [f"1.{'1' + '0' * (n // 3)}" for n in ROWS]),
        ("Patient ID", ROWS // 3 * 17),
        ("id", ROWS // 3),
        ("sample", ROWS // 3),
        ("患者编号", ROWS // 3),
        ("MRN", [f"11010119900307123{n // 3}" for n in ROWS]),  # too long for a float
        ("speaker", [f"R01_S{n // 3}" for n in ROWS]),
        ("eid", ROWS // 3 * 17),
    ],
)
def test_load_dataset_repeated_id_becomes_groups(tmp_path, name, values):
    dataset = load_dataset(write_file(tmp_path, make_patients().assign(**{name: values})))
    assert (dataset.groups_name, list(dataset.X.columns)) == (name, FEATURES)
    assert_same_partition(dataset.groups, ROWS // 3)


@pytest.mark.parametrize("layout", SUBJECT_LAYOUTS)
def test_load_dataset_random_layout_recovers_subjects_and_asks_only_on_row_order(tmp_path, layout):
    frame, subjects = make_subjects(np.random.default_rng(SUBJECT_LAYOUTS.index(layout)), layout)
    dataset, is_asked = load_with_first_setting(write_file(tmp_path, frame))
    assert is_asked == (layout in ("first row", "visit counter"))
    assert_same_partition(dataset.groups, subjects)
    assert dataset.n_features == 12 + (layout == "visit counter")
    assert load_dataset(write_file(tmp_path, frame), groups="none").groups is None


@pytest.mark.parametrize("layout", ["number", "word", "{number}_{visit}", "{number}.{visit}"])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_load_dataset_continuous_label_recovers_subjects(tmp_path, layout, noise):
    rng = np.random.default_rng(0)
    frame, subjects = make_subjects(rng, layout, n_subjects=30)
    frame["label"] = rng.normal(size=30)[subjects] + noise * rng.normal(size=len(frame))
    dataset = load_dataset(write_file(tmp_path, frame))
    assert (dataset.task, dataset.n_features) == ("regression", 12)
    assert_same_partition(dataset.groups, subjects)


def test_load_dataset_partly_shared_label_raises_with_working_setting(tmp_path):
    rng = np.random.default_rng(0)
    frame, subjects = make_subjects(rng, "word", n_subjects=40)
    frame["label"] = rng.normal(size=40)[subjects] + 0.8 * rng.normal(size=len(frame))
    dataset, is_asked = load_with_first_setting(write_file(tmp_path, frame))
    assert is_asked
    assert_same_partition(dataset.groups, subjects)


@pytest.mark.parametrize("key", [None, "label", "f0", "tree"])
def test_load_dataset_subjects_numbered_by_class_are_found_in_any_row_order(tmp_path, key):
    trees = np.arange(100) // 5
    frame = make_clusters(trees, trees >= 12, effect=0, n_features=2).assign(tree=trees + 1)
    frame = frame.sample(frac=1, random_state=0)
    frame = frame.sort_values(key) if key else frame
    assert_same_partition(load_dataset(write_file(tmp_path, frame)).groups, frame["tree"])


def test_load_dataset_site_prefix_of_ids_is_not_subject(tmp_path):
    rng, sites = np.random.default_rng(0), np.arange(200) // 20
    frame = make_clusters(sites, rng.integers(2, size=200))
    frame["file"] = [f"U{'ABCDEFGHIJ'[site]}_1_{50_000 + row:07}" for row, site in enumerate(sites)]
    assert load_dataset(write_file(tmp_path, frame)).groups is None


def test_estimate_on_noise_with_hidden_structure_includes_chance(tmp_path):
    rng, n_loaded, n_unprotected = np.random.default_rng(0), 0, 0
    for structure in (*STRUCTURES[:4], *STRUCTURES[-3:]):
        frame = make_noise(rng, structure)
        dataset, _ = load_with_first_setting(write_file(tmp_path, frame))
        n_loaded += excludes_chance(dataset.X, dataset.y, dataset.groups)
        n_unprotected += excludes_chance(frame.select_dtypes("number"), frame["label"])
    assert n_loaded == 0
    assert n_unprotected >= 6


@pytest.mark.parametrize(("n_features", "decimals"), [(3, 4), (12, 2), (300, 15)])
def test_load_dataset_smote_rows_are_left_out(tmp_path, n_features, decimals):
    frame = make_oversampled(np.random.default_rng(1), n_features=n_features, decimals=decimals)
    dataset = load_dataset(write_file(tmp_path, frame))
    np.testing.assert_allclose(dataset.X, frame[frame.index < 64].drop(columns="label"))
    assert "SMOTE do, were left out (36 rows)" in dataset.notes[0]
    assert dataset.notes[0].kind == "method"


@pytest.mark.parametrize("kind", ["coarse", "proportional", "sparse"])
def test_load_dataset_collinear_measurements_are_kept(tmp_path, kind):
    rng = np.random.default_rng(0)
    X = {
        "coarse": rng.normal(80, 10, (400, 3)).round(),
        "proportional": (rng.uniform(1, 9, (400, 1)) * [1, 2.5, 7, 11]).round(3),
        "sparse": rng.exponential(size=(400, 5)).round(3) * (rng.random((400, 5)) < 0.25),
    }[kind]
    frame = pd.DataFrame(X).add_prefix("f").assign(label=rng.integers(2, size=400))
    assert len(load_dataset(write_file(tmp_path, frame)).y) == 400


def test_load_dataset_nested_replicates_are_grouped_by_subject(tmp_path):
    rows = np.arange(120)
    frame = make_clusters(rows // 6, rows >= 60)
    frame.iloc[:, :10] += make_clusters(rows // 2, rows >= 60, 3, seed=1).iloc[:, :10] / 3
    frame["file"] = [f"m{row // 6}_day{row // 2 % 3}_r{row % 2}" for row in rows]
    assert_same_partition(load_dataset(write_file(tmp_path, frame)).groups, rows // 6)


def test_load_dataset_family_with_mixed_classes_and_blanks_becomes_groups(tmp_path):
    families = np.where(np.arange(60) < 40, np.arange(60) // 2, np.nan)
    frame = make_patients(60).assign(label=np.arange(60) % 2, subject=np.arange(60), famid=families)
    groups = load_dataset(write_file(tmp_path, frame)).groups
    assert_same_partition(groups, np.r_[np.arange(40) // 2, 20:40])


def test_load_dataset_inferred_id_with_blanks_is_not_refused(tmp_path):
    frame = make_visits().assign(eid=np.where(SUBJECTS < 2, np.nan, SUBJECTS * 7))
    groups = load_dataset(write_file(tmp_path, frame)).groups
    assert_same_partition(groups, np.where(SUBJECTS < 2, -1 - np.arange(72), SUBJECTS))


def test_load_dataset_subject_level_covariates_remain_features(tmp_path):
    rng, subjects = np.random.default_rng(0), np.arange(90) // 3
    frame = make_clusters(subjects, subjects % 2).assign(
        age=rng.integers(20, 80, 30)[subjects], mass=rng.normal(70, 9, 30).round(2)[subjects]
    )
    with_id = load_dataset(write_file(tmp_path, frame.assign(eid=rng.permutation(900)[subjects])))
    assert (with_id.groups_name, with_id.n_features) == ("eid", 12)


@pytest.mark.parametrize(("name", "n_sites"), [("where", 3), ("where", 9), ("scanner", 15)])
def test_load_dataset_sites_are_not_subjects(tmp_path, name, n_sites):
    rows = np.arange(120)
    sites = rows * 2 % n_sites
    frame = make_clusters(sites, rows >= 60).assign(**{name: sites})
    dataset = load_dataset(write_file(tmp_path, frame))
    assert (dataset.groups, dataset.n_features) == (None, 11)


@pytest.mark.parametrize("id_format", ["m{subject}", "m{subject}_cell{row}"])
def test_load_dataset_few_single_class_groups_raises_with_working_settings(tmp_path, id_format):
    rows = np.arange(60)
    ids = [id_format.format(subject=row // 10, row=row) for row in rows]
    path = write_file(tmp_path, make_clusters(rows // 10, rows >= 30).assign(source=ids))
    with pytest.raises(InputError, match=r"'source'.*data\.groups=none"):
        load_dataset(path)
    assert_same_partition(load_with_first_setting(path)[0].groups, rows // 10)
    assert load_dataset(path, groups="none").groups is None


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_load_dataset_public_data_has_no_subjects(tmp_path, name):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame[:600]
    dataset = load_dataset(write_file(tmp_path, frame))
    assert (dataset.has_subjects, dataset.set_aside) == (False, {})


def test_load_dataset_strong_ordinal_marker_is_not_subject(tmp_path):
    rng = np.random.default_rng(0)
    severity = rng.normal(size=150)
    frame = pd.DataFrame(severity[:, None] + 0.3 * rng.normal(size=(150, 6))).add_prefix("f")
    frame = frame.assign(score=(15 + 6 * severity).round(), label=severity > 0)
    for rows in (frame, frame.sort_values("score")):
        dataset = load_dataset(write_file(tmp_path, rows))
        assert (dataset.groups, dataset.n_features) == (None, 7)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_load_dataset_duplicate_rows_are_grouped_and_keep_integer_features(tmp_path, jitter):
    rng = np.random.default_rng(0)
    originals = rng.permutation(np.r_[0:40, 0:25])
    frame = make_clusters(np.arange(40), np.arange(40) % 2).assign(count=rng.integers(0, 30, 40))
    frame = frame.iloc[originals].copy()
    frame.iloc[:, :10] += jitter * rng.normal(size=(65, 10))
    path = write_file(tmp_path, frame)
    dataset = load_dataset(path)
    assert (dataset.groups_name, dataset.n_features) == ("duplicate rows", 11)
    assert_same_partition(dataset.groups, originals)
    assert load_dataset(path, group_duplicates=False).groups is None


def test_load_dataset_duplicate_under_two_subject_ids_joins_them(tmp_path):
    rows = np.arange(40)
    frame = make_clusters(rows, rows >= 20).assign(subject=rows // 2)
    frame.iloc[2, :10] = frame.iloc[0, :10]
    assert load_dataset(write_file(tmp_path, frame)).groups[:5].tolist() == ["0"] * 4 + ["2"]


def test_load_dataset_equal_rows_of_discrete_features_are_independent(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (200, 4))).add_prefix("f")
    dataset = load_dataset(write_file(tmp_path, frame.assign(label=np.arange(200) % 2)))
    assert (dataset.groups, dataset.n_features) == (None, 4)


def test_load_dataset_groups_setting_overrides_inference(tmp_path):
    frame = make_patients().assign(subject=ROWS // 2, site=["a", "b", "c"] * 8)
    path = write_file(tmp_path, frame)
    assert load_dataset(path, exclude="subject").groups_name == "subject"
    by_site = load_dataset(path, groups="site")
    assert (by_site.groups_name, list(by_site.X.columns)) == ("site", FEATURES)
    ungrouped = load_dataset(path, groups="none")
    assert ungrouped.groups is None
    assert "subject" in ungrouped.set_aside


def test_load_dataset_missing_group_raises(tmp_path):
    frame = make_patients().assign(subject=np.where(ROWS == 5, np.nan, ROWS // 2))
    with pytest.raises(InputError, match="group is missing in row 7, column 'subject'"):
        load_dataset(write_file(tmp_path, frame))


def test_load_dataset_sites_combine_with_subjects(tmp_path):
    path = write_file(tmp_path, make_patients().assign(subject=ROWS // 2, center=ROWS // 2 % 3))
    dataset = load_dataset(path, sites="center")
    assert (dataset.groups_name, dataset.sites_name) == ("subject", "center")
    assert (list(dataset.X.columns), dataset.sites[:3].tolist()) == (FEATURES, ["0", "0", "1"])
    assert "Sites 'center': 0 (8), 1 (8), 2 (8)." in dataset.describe()
    assert load_dataset(path, sites="center", confounds="center").confounds == ["center"]


@pytest.mark.parametrize("confound", ["site", "site name", "scanner"])
def test_load_dataset_confound_nested_in_groups_raises(tmp_path, confound):
    columns = {"site": ROWS % 2, "site name": ["A", "B"] * 12, "scanner": ROWS % 4}
    path = write_file(tmp_path, make_patients().assign(**columns))
    with pytest.raises(InputError, match=f"confound '{confound}' cannot be removed"):
        load_dataset(path, groups="site", confounds=confound)
    assert load_dataset(path, confounds=confound).confounds == [confound]


SUBJECTS, VISITS = np.divmod(np.arange(72), 3)
SHUFFLED_ROWS = np.random.default_rng(0).permutation(72)


def make_visits(effect=1.0, n_features=10):
    """Three rows for each of 24 subjects, with a random class for each subject."""
    classes = np.random.default_rng(1).permutation(24) % 2
    return make_clusters(SUBJECTS, classes[SUBJECTS], effect, n_features)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ({"tube": [f"{['pre', 'mid', 'post'][n % 3]}{n // 3}" for n in range(72)]}, SHUFFLED_ROWS),
        ({"wave": VISITS}, np.delete(np.arange(72), [3, 10, 17, 30, 45])),
        ({"days": VISITS * (180 + SHUFFLED_ROWS)}, np.arange(72)),
        ({"elapsed": VISITS * (1 + SHUFFLED_ROWS / 500)}, np.arange(72)),
        ({"who": np.where(VISITS, '"', [f"K{s}" for s in SUBJECTS])}, np.arange(72)),
        ({"who": np.where(VISITS, "ditto", (SUBJECTS * 7 + 11).astype(str))}, np.arange(72)),
        ({"patient": np.where(VISITS, "-", [f"K{s}" for s in SUBJECTS])}, np.arange(72)),
        ({"patient": [f"P{['', '0', '-0'][n % 3]}{n // 3}" for n in range(72)]}, SHUFFLED_ROWS),
    ],
)
def test_load_dataset_indirect_key_recovers_subjects(tmp_path, columns, rows):
    dataset, _ = load_with_first_setting(
        write_file(tmp_path, make_visits().assign(**columns).iloc[rows])
    )
    assert_same_partition(dataset.groups, SUBJECTS[rows])
    assert dataset.groups_name != "similar rows"
    assert "who" not in dataset.X


def test_load_dataset_unmarked_subjects_are_clustered(tmp_path):
    path = write_file(tmp_path, make_visits(n_features=100).iloc[SHUFFLED_ROWS])
    dataset = load_dataset(path)
    assert (dataset.groups_name, dataset.has_subjects) == ("similar rows", True)
    assert_same_partition(dataset.groups, SUBJECTS[SHUFFLED_ROWS])
    assert load_dataset(path, groups="none").groups is None


@pytest.mark.parametrize("change", ["scaled", "missing cells"])
def test_load_dataset_altered_copies_are_grouped(tmp_path, change):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(5, 1, (40, 20)).round(3)).add_prefix("f")
    copies = X * 1.3 if change == "scaled" else X.mask(rng.random(X.shape) < 0.15)
    frame = pd.concat([X, copies]).assign(label=np.tile(rng.permutation(40) % 2, 2))
    dataset = load_dataset(write_file(tmp_path, frame.reset_index(drop=True)))
    np.testing.assert_array_equal(dataset.groups[:40], dataset.groups[40:])
    # Clustering may merge a few unrelated rows, which leaks nothing.
    assert len(set(dataset.groups)) >= 30


@pytest.mark.parametrize(("n_subtypes", "n_classes"), [(2, 2), (6, 2), (9, 9), (12, 6)])
def test_load_dataset_compact_classes_are_not_subjects(tmp_path, n_subtypes, n_classes):
    subtypes = SHUFFLED_ROWS % n_subtypes
    frame = make_clusters(subtypes, subtypes % n_classes, effect=2, n_features=50)
    assert load_dataset(write_file(tmp_path, frame)).groups is None


def test_load_dataset_groups_none_sets_subject_id_aside(tmp_path):
    ids = np.where(np.arange(72) % 17, [f"X{subject}" for subject in SUBJECTS], "")
    dataset = load_dataset(write_file(tmp_path, make_visits().assign(chart=ids)), groups="none")
    assert (dataset.groups, dataset.set_aside) == (None, {"chart": "an id"})


def make_minority(subject_count, repeat_count, singleton_count):
    """Return shuffled rows of a few repeated subjects among singletons, and their ids."""
    rng = np.random.default_rng(0)
    sizes = [repeat_count] * subject_count + [1] * singleton_count
    subjects = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    ids = (1000 + rng.permutation(9000))[subjects]
    return make_clusters(subjects, subjects % 2, effect=2, n_features=20), ids


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("design", [(7, 8, 30), (9, 4, 60)])
def test_load_dataset_few_repeated_subjects_among_singletons_are_grouped(tmp_path, design, is_text):
    frame, ids = make_minority(*design)
    frame["eid"] = [f"{number:x}q" for number in ids] if is_text else ids
    dataset, _ = load_with_first_setting(write_file(tmp_path, frame))
    assert_same_partition(dataset.groups, ids)
    assert "eid" not in dataset.X


def test_load_dataset_few_subjects_and_few_singletons_raises_with_both_settings(tmp_path):
    frame, ids = make_minority(7, 10, 3)
    with pytest.raises(InputError, match=r"data\.groups=eid.*data\.groups=none"):
        load_dataset(write_file(tmp_path, frame.assign(eid=ids)))


def test_load_dataset_named_id_on_first_row_is_filled_down_with_note(tmp_path):
    ids = pd.Series([f"K{subject}" for subject in SUBJECTS])
    dataset = load_dataset(write_file(tmp_path, make_visits().assign(patient=ids.mask(VISITS > 0))))
    assert dataset.groups.tolist() == ids.tolist()
    assert "took the id above them" in dataset.notes[0]


def test_load_dataset_strong_effect_in_rare_class_gives_no_clusters(tmp_path):
    rng, is_case = np.random.default_rng(0), np.arange(200) < 40
    effects = 3 * rng.normal(size=300) * (rng.random(300) < 0.1)
    means = np.exp(rng.normal(2, 1.5, 300) + np.outer(is_case, effects))
    frame = pd.DataFrame(rng.negative_binomial(5, 5 / (5 + means))).add_prefix("gene ")
    dataset = load_dataset(write_file(tmp_path, frame.assign(label=is_case)))
    assert (dataset.groups, dataset.n_features) == (None, 300)


def test_load_dataset_date_of_timestamp_recovers_subjects(tmp_path):
    minutes = SUBJECTS * 11 * 24 * 60 + VISITS * 7 + SUBJECTS
    times = pd.Timestamp("2020-01-01 09:00") + pd.to_timedelta(minutes, "min")
    frame = make_visits().assign(acquired=times).iloc[SHUFFLED_ROWS]
    dataset = load_dataset(write_file(tmp_path, frame))
    assert_same_partition(dataset.groups, SUBJECTS[SHUFFLED_ROWS])
    assert (dataset.groups_name, dataset.set_aside) == ("stem of acquired", {"acquired": "dates"})


def test_load_dataset_large_unmarked_clusters_raises_with_both_settings(tmp_path):
    subtypes = np.random.default_rng(0).permutation(120) % 10
    path = write_file(tmp_path, make_clusters(subtypes, subtypes % 2, n_features=100))
    with pytest.raises(InputError, match=r"clusters.*in data\.groups.*data\.groups=none"):
        load_dataset(path)
    assert load_dataset(path, groups="none").groups is None


def make_evenly_counted_score(lowest):
    """Return noise and a score that separates the classes, with 2 to 4 rows at most levels."""
    score = np.repeat(lowest + np.arange(11), [1, 3, 3, 4, 2, 3, 3, 3, 2, 3, 3])
    frame = make_clusters(np.arange(30), score > lowest + 5, effect=0).assign(score=score)
    return frame.sample(frac=1, random_state=0)


def test_load_dataset_strong_score_with_even_counts_remains_feature(tmp_path):
    dataset = load_dataset(write_file(tmp_path, make_evenly_counted_score(20)))
    assert (dataset.groups, dataset.n_features) == (None, 11)


def test_load_dataset_score_or_subject_number_raises_with_both_settings(tmp_path):
    with pytest.raises(InputError, match=r"data\.groups=score.*data\.groups=none"):
        load_dataset(write_file(tmp_path, make_evenly_counted_score(1)))


@pytest.mark.parametrize(
    ("row_count", "seed", "has_total"), [(60, 8, False), (100, 0, True), (500, 0, True)]
)
def test_load_dataset_questionnaire_has_no_groups(tmp_path, row_count, seed, has_total):
    rng, classes = np.random.default_rng(seed), np.arange(row_count) >= row_count / 2
    severity = rng.normal(size=row_count) + 1.5 * classes
    answers = (severity[:, None] + 0.6 * rng.normal(size=(row_count, 9))).round().clip(0, 3)
    frame = pd.DataFrame(answers.astype(int)).add_prefix("q")
    if has_total:
        frame["total"] = frame.sum(axis=1)
    dataset = load_dataset(write_file(tmp_path, frame.assign(label=classes)))
    assert (dataset.groups, dataset.set_aside) == (None, {})
