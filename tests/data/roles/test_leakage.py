import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_dataset
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

ROWS = np.arange(24)
IS_ILL = ROWS >= 12
SHUFFLED = np.random.default_rng(0).permutation(24)
RISING = np.cumsum(np.random.default_rng(1).integers(2, 40, 24))
DAYS = pd.Timestamp("2019-11-20") + pd.to_timedelta(SHUFFLED // 2 * 37, "D")


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", ROWS + 1001, "a row counter"),
        ("n", 24 - ROWS, "a row counter"),
        ("n", SHUFFLED, "a row counter"),
        ("n", ROWS + 100 * IS_ILL, "a row counter"),
        ("n", (ROWS + 100 * IS_ILL)[SHUFFLED], "a row counter"),
        ("No.", ROWS**2, "a row counter"),
        ("Hospital No", SHUFFLED**2, "a row counter"),
        ("Unnamed: 0", ROWS**2, "a saved index"),
        ("PatientID", ROWS**2 + 7, "an id"),
        ("Case #", ROWS + 1, "an id"),
        ("SEQN", [f"{n:04}" for n in SHUFFLED**2], "an id"),
        ("key", [f"{n:x}q" for n in SHUFFLED], "an id or free text"),
        ("Image", [f"/scans/{n}.nii" for n in ROWS], "file paths"),
        ("atlas", [f"atlases\\v{n % 3}.nrrd" for n in ROWS], "file paths"),
        ("seen", [f"2024-0{1 + n // 8}-05" for n in ROWS], "dates"),
        ("seen", DAYS.strftime("%Y%m%d"), "dates"),
        ("seen", DAYS.strftime("%d %b %Y"), "dates"),
        ("source", [f"data/batch{n % 3}/raw" for n in ROWS], "file paths"),
        ("ScanDate", 43_000.25 + SHUFFLED // 2 * 37, "dates"),
        ("year", 2018 + SHUFFLED // 4, "dates"),
        ("month", DAYS.strftime("%b-%y"), "dates"),
        ("cigarettes", np.where(IS_ILL, ROWS % 5, np.nan), "recorded for some classes only"),
        ("Notes", np.where(ROWS > 20, "relapsed", ""), "remarks"),
        ("diagnostics_Image-original_Mean", ROWS / 7, "PyRadiomics diagnostics"),
        ("blank", np.nan, "no values"),
        ("code", IS_ILL * 2.5, "restates the label"),
        ("code", np.where(IS_ILL, "case", "control"), "restates the label"),
        ("code", np.where(ROWS == 0, np.nan, IS_ILL), "restates the label"),
        ("grade", np.where(IS_ILL, ["I", "II"] * 12, ""), "recorded for some classes only"),
        ("type", np.repeat(["none", "low", "high"], [12, 6, 6]), "another label"),
    ],
)
def test_load_dataset_metadata_column_is_set_aside(tmp_path, name, values, reason):
    path = write_file(tmp_path, make_patients().assign(**{name: values}))
    dataset = load_dataset(path)
    assert dataset.set_aside == {name: reason}
    assert list(dataset.X.columns) == FEATURES
    assert dataset.groups is None
    assert f"Set aside ({reason}): '{name}'." in dataset.describe()
    assert list(load_dataset(path, include=name).X.columns) == [*FEATURES, name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("marker", IS_ILL * 100 + SHUFFLED / 7),
        ("marker", np.sort(np.random.default_rng(0).normal(size=24))),
        ("volume_mm3", 2000 + SHUFFLED * 3.5),
        ("mutated", (ROWS >= 11).astype(int)),
        ("snp", np.where(IS_ILL, "A/A", ["A/a", "a/a"] * 12)),
        ("original_glcm_Id", SHUFFLED / 31),
        ("NO", SHUFFLED / 31),
        ("ID1", SHUFFLED * 13),
        ("IDS", SHUFFLED // 2 * 13),
        ("Level 1", SHUFFLED * 13),
        ("eTIV", 1_200_000 + SHUFFLED * 21_347),
        ("patient", ROWS % 2),
        ("subtype", np.repeat(["a", "b", "c", "d"], 6)),
        ("Index", SHUFFLED % 9 + 3),
        ("SEQN", RISING[SHUFFLED]),
        ("constant", 1),
    ],
)
def test_load_dataset_measurement_remains_feature(tmp_path, name, values):
    dataset = load_dataset(write_file(tmp_path, make_patients().assign(**{name: values})))
    assert list(dataset.X.columns) == [*FEATURES, name]
    assert dataset.groups is None


def get_warnings(dataset):
    return " ".join(note.redacted for note in dataset.notes if note.kind == "warning")


@pytest.mark.parametrize("name", ["drug", "follow-up", "zero-filled", "unrecorded"])
def test_load_dataset_feature_that_nearly_determines_label_gets_warning(tmp_path, name):
    rng, classes = np.random.default_rng(0), np.arange(90) // 30
    noise = rng.normal(size=90)
    values = {
        "drug": np.where(classes, np.where(classes == 1, ["A", "B"] * 45, "C"), "none"),
        "follow-up": classes * 6 + noise,
        "zero-filled": np.where(classes == 2, 0, noise),
        "unrecorded": np.where(np.arange(90) > 60, np.nan, noise),
    }[name]
    frame = make_patients(90).assign(label=classes, marker=classes + noise[::-1], **{name: values})
    assert f"missing cells: '{name}'." in get_warnings(load_dataset(write_file(tmp_path, frame)))


def test_load_dataset_wide_noise_gets_no_warning(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2000))).add_prefix("f")
    assert not get_warnings(load_dataset(write_file(tmp_path, frame.assign(label=ROWS[:12] % 2))))


def test_load_dataset_continuous_label_sets_copies_aside_and_warns_of_proxy(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.uniform(20, 80, 60).round(2)
    frame = make_patients(60).assign(
        label=y, days=y * 365.25, whole=y.round(), inverse=1 / y, proxy=y + rng.normal(size=60)
    )
    dataset = load_dataset(write_file(tmp_path, frame.assign(marker=y + rng.normal(0, 20, 60))))
    assert dataset.set_aside == dict.fromkeys(["days", "whole", "inverse"], "restates the label")
    assert "missing cells: 'proxy'." in get_warnings(dataset)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ({"SEQN": RISING}, ROWS),
        ({"SEQN": RISING}, ROWS[::-1]),
        ({"SEQN": 500_000 + RISING}, SHUFFLED),
        ({"SEQN": np.where(ROWS == 5, np.nan, RISING)}, ROWS),
        ({"SEQN": RISING + 4000 * IS_ILL}, ROWS // 2 + ROWS % 2 * 12),
        ({"SEQN": RISING[ROWS // 2], "subject": SHUFFLED[ROWS // 2]}, ROWS),
        ({"SEQN": RISING, "label": ROWS + SHUFFLED / 2.5}, ROWS),
    ],
)
def test_load_dataset_id_or_marker_raises_with_both_settings(tmp_path, columns, rows):
    path = write_file(tmp_path, make_patients().assign(**columns).iloc[rows])
    with pytest.raises(InputError, match=r"'SEQN'.*data\.exclude=SEQN.*data\.include=SEQN"):
        load_dataset(path)
    assert load_dataset(path, exclude="SEQN").n_features == 4
    assert load_dataset(path, include="SEQN").n_features == 5


def test_load_dataset_ranks_are_not_counters(tmp_path):
    ranks = make_patients().fillna(0).set_index("label").rank().reset_index()
    assert load_dataset(write_file(tmp_path, ranks)).set_aside == {}


@pytest.mark.parametrize("has_header", [True, False])
def test_load_dataset_saved_index_is_set_aside(tmp_path, has_header):
    dataset = load_dataset(write_file(tmp_path, make_patients(), index=True, header=has_header))
    assert (dataset.n_features, list(dataset.set_aside)) == (4, ["column 1"])


@pytest.mark.parametrize("levels", [("wt", "ko"), (0, 1)])
def test_load_dataset_factors_of_label_are_set_aside(tmp_path, levels):
    first, second = np.take(levels, ROWS // 12), np.take(levels, ROWS // 6 % 2)
    frame = make_patients().assign(label=ROWS // 6, first=first, second=second)
    dataset = load_dataset(write_file(tmp_path, frame))
    assert dataset.set_aside == dict.fromkeys(["first", "second"], "follows from the label")


def test_load_dataset_ids_keep_their_spelling(tmp_path):
    ids = [f"{n:03}" for n in SHUFFLED]
    path = write_file(tmp_path, make_patients().assign(id=ids), index=True)
    assert load_dataset(path).ids.tolist() == ids


@pytest.mark.parametrize(("index", "mean", "sd"), [(0, 1.5e6, 1.4e5), (3, 1.15e6, 1.5e4)])
def test_load_dataset_large_bell_shaped_integers_remain_features(tmp_path, index, mean, sd):
    frame = make_patients(60)
    frame.insert(index, "size", np.random.default_rng(0).normal(mean, sd, 60).astype(int))
    assert "size" in load_dataset(write_file(tmp_path, frame)).X


@pytest.mark.parametrize("name", ["year_of_birth", "BirthYear", "YOB"])
def test_load_dataset_year_of_birth_remains_feature(tmp_path, name):
    frame = make_patients().assign(**{name: 1940 + SHUFFLED // 2 * 3})
    assert name in load_dataset(write_file(tmp_path, frame)).X
