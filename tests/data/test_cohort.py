import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import io

from rfesvm.data import load_cohort, load_dataset
from rfesvm.errors import InputError
from rfesvm.notes import Note
from tests.data.samples import FEATURES, make_patients, write_file


def make_reader(path, **training_settings):
    """Return `load_cohort` for a training file, whose schema has passed through JSON."""
    dataset = load_dataset(path, **training_settings)
    schema = json.loads(json.dumps(dataset.schema))
    return lambda new, **settings: load_cohort(new, schema, list(dataset.X.columns), **settings)


def test_load_cohort_matches_columns_categories_and_classes(tmp_path):
    read = make_reader(write_file(tmp_path, make_patients().assign(grade=["Low", "high", "2"] * 8)))
    cohort = read(
        write_file(
            tmp_path,
            "texture,GRADE,extra,Label,subject,glucose,volume,Age \n"
            "4,low ,x,ILL,s1,3,2,1\n8,2.0,y,,s1,,6,5\n1,new,z,Healthy,s2,1,1,1\n2,,,odd,s3,2,2,2\n",
        )
    )
    assert list(cohort.X.columns) == [*FEATURES, "grade"]
    assert cohort.X.iloc[0].tolist() == [1, 2, 3, 4, "Low"]
    assert cohort.X["grade"].tolist() == ["Low", "2", "new", None]
    assert cohort.is_scored.tolist() == [True, False, True, False]
    assert cohort.y.tolist() == ["ill", "healthy"]
    assert cohort.groups.tolist() == ["s1", "s1", "s2", "s3"]
    assert "'new'" in cohort.notes[0]
    assert "'odd'" in cohort.notes[1]


@pytest.mark.parametrize("classes", [[0, 1], [False, True], [0.5, 1.5]])
def test_load_cohort_preserves_class_types(tmp_path, classes):
    path = write_file(tmp_path, make_patients().assign(label=classes * 12))
    read = make_reader(path)
    y = read(write_file(tmp_path, make_patients().assign(label=classes * 12, age=9), "new.csv")).y
    assert (y.tolist(), y.dtype) == (classes * 12, load_dataset(path).y.dtype)


@pytest.mark.parametrize("row", ["007,1,,3,4", "007,NA,NA,NA,NA"])
def test_load_cohort_single_unlabeled_row_is_read(tmp_path, row):
    cohort = make_reader(write_file(tmp_path, make_patients()))(
        write_file(tmp_path, f"id,age,volume,glucose,texture\n{row}")
    )
    expected = [1, np.nan, 3, 4] if "1" in row else [np.nan] * 4
    np.testing.assert_array_equal(cohort.X, [expected])
    assert (cohort.ids.tolist(), cohort.y) == (["007"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,volume\n1,2\n", "needs 'glucose' and 'texture'"),
        ("age,volume,glucoze,texture\n1,2,3,4\n", "Did you mean 'glucoze'"),
        ("age,volume,glucose,texture\n1,2,high,4\n", "'high' in row 2, column 'glucose'"),
        ("age,volume,glucose,texture,age\n1,2,3,4,5\n", "more than one column"),
        ("age,volume,glucose,texture\n" + "1,,3,4\n" * 3, "'volume', for which the file has no"),
        ("age,volume,glucose,texture\n" + "1,2e4,3,4\n" * 3, "'volume' ranges from 2e.04"),
        ("1,2,3,4\n", "no header, but the run's data had one"),
    ],
)
def test_load_cohort_incompatible_file_raises(tmp_path, text, message):
    read = make_reader(write_file(tmp_path, make_patients()))
    with pytest.raises(InputError, match=message):
        read(write_file(tmp_path, text))


@pytest.mark.parametrize("order", [["label", *FEATURES], [*FEATURES, "label"]])
def test_load_cohort_headerless_columns_never_shift(tmp_path, order):
    frame = make_patients().assign(label=[0, 1] * 12)[order]
    read = make_reader(write_file(tmp_path, frame, header=False))
    incomplete_rows = [frame[:1].assign(**{name: np.nan}) for name in FEATURES]
    for rows in (frame, frame[:1], *incomplete_rows):
        for new in (rows, rows.drop(columns="label")):
            cohort = read(write_file(tmp_path, new, header=False))
            np.testing.assert_array_equal(cohort.X, rows[FEATURES])
            assert (cohort.labels[0] is not None) == ("label" in new)
    for mismatched in (
        frame.drop(columns="volume"),
        frame[FEATURES].assign(extra=0.5),
        frame[FEATURES[:2]],
    ):
        with pytest.raises(InputError, match="must match the run's data: 5 columns"):
            read(write_file(tmp_path, mismatched, header=False))


def test_load_cohort_matrix_is_read_with_or_without_labels(tmp_path):
    X, path = make_patients()[FEATURES].to_numpy(), tmp_path / "a.mat"
    io.savemat(path, {"X": X, "Y": [1, 2] * 12})
    read = make_reader(path)
    io.savemat(path, {"new": X, "truth": [2, 1] * 12})
    assert read(path).labels.tolist() == [2, 1] * 12
    io.savemat(path, {"new": X[:1]})
    np.testing.assert_array_equal(read(path).X, X[:1])


def test_load_cohort_omitted_libsvm_features_are_zero(tmp_path):
    read = make_reader(write_file(tmp_path, "1 1:0.5 3:2\n-1 2:1.5\n1 1:0.7\n-1 3:4\n"))
    assert read(write_file(tmp_path, "1 2:7\n")).X.to_numpy().tolist() == [[0, 7, 0]]


def test_load_cohort_smaller_unit_raises_and_shifted_values_do_not(tmp_path):
    frame = make_patients().assign(volume=np.linspace(900.5, 1500, 24)[np.arange(24) * 7 % 24])
    read = make_reader(write_file(tmp_path, frame))
    with pytest.raises(InputError, match=r"'volume' ranges from 0\.9"):
        read(write_file(tmp_path, frame.assign(volume=frame["volume"] / 1000)))
    assert len(read(write_file(tmp_path, frame.assign(volume=frame["volume"] * 3))).X) == 24


def test_load_cohort_ambiguous_cells_follow_training_conventions(tmp_path):
    rows = [f"{'ab'[row % 2]};{row % 7},25;{10 + row * 7 % 24}%" for row in range(24)]
    read = make_reader(write_file(tmp_path, "\n".join(["label;dose;purity", *rows])))
    cohort = read(write_file(tmp_path, 'dose,purity\n"1,234",12\n"2,500",30\n'))
    np.testing.assert_allclose(cohort.X, [[1.234, 0.12], [2.5, 0.3]])


def test_load_cohort_format_1_schema_is_read(tmp_path):
    schema = {"label": "label", "classes": ["healthy", "ill"], "groups": "visit"}
    path = write_file(tmp_path, make_patients().assign(visit=np.arange(24) // 2))
    cohort = load_cohort(path, schema | {"categories": {}, "positions": None}, ["age"])
    assert (cohort.is_scored.sum(), len(set(cohort.groups))) == (24, 12)


def test_load_cohort_inherits_patterns_and_exclusions(tmp_path):
    frame = make_patients()
    frame["file"] = [
        f"s{row // 2}_{row % 2}_{label}" for row, label in enumerate(frame.pop("label"))
    ]
    extract = {"label": "_([a-z]+)$", "groups": "^([^_]+)"}
    cohort = make_reader(path := write_file(tmp_path, frame), extract=extract, exclude="file")(path)
    assert cohort.labels.tolist() == make_patients()["label"].tolist()
    assert (cohort.ids, cohort.groups[:3].tolist()) == (None, ["group 1", "group 1", "group 2"])


def test_load_cohort_where_keeps_file_row_indices(tmp_path):
    read = make_reader(write_file(tmp_path, make_patients()))
    path = write_file(tmp_path, make_patients().assign(site=["A", "B", "C"] * 8))
    assert read(path, where={"site": "b"}, classes="ill").rows.tolist() == [13, 16, 19, 22]


def make_visits(first_subject, first_visit=1, seed=0):
    """Two similar rows for each of 24 subjects, with a private name and a sample id."""
    rng, rows = np.random.default_rng(seed), np.arange(48)
    subjects = first_subject + rows // 2
    frame = make_patients(48)
    frame[FEATURES] = (rng.normal(size=(24, 4))[rows // 2] + rng.normal(0, 0.4, (48, 4))).round(3)
    return frame.assign(
        Name=[f"Zelda{chr(97 + subject % 26)} Quux" for subject in subjects],
        sample_id=[f"M{700 + 13 * s}_{first_visit + row % 2}" for row, s in enumerate(subjects)],
    )


@pytest.mark.parametrize("id_format", ["/d/{name}/t{row}.nii", "{name}_{row}", "x{upper}{row}"])
def test_excluded_value_inside_id_reaches_no_output(tmp_path, id_format):
    frame = make_visits(0)
    frame["sample_id"] = [
        id_format.format(name=name.replace(" ", ""), upper=name[:6].upper(), row=row)
        for row, name in enumerate(frame["Name"])
    ]
    path = write_file(tmp_path, frame)
    for data in (load_dataset(path, exclude="Name"), make_reader(path, exclude="Name")(path)):
        assert data.ids is None
        assert "zelda" not in str([data.groups, data.notes]).lower()


def test_load_cohort_excluded_subject_column_uses_id_stems(tmp_path):
    read = make_reader(write_file(tmp_path, make_visits(0)), exclude="Name")
    new = make_visits(20, first_visit=3, seed=1)
    for frame in (new, new.drop(columns="Name")):
        cohort = read(write_file(tmp_path, frame, "new.csv"))
        assert np.flatnonzero(cohort.is_training).tolist() == list(range(8))
        assert len(set(cohort.groups)) == 24
        assert "stored nothing of its subject column 'Name'" in cohort.notes[-1]


def test_load_cohort_subjects_under_another_name_are_inferred(tmp_path):
    read = make_reader(write_file(tmp_path, make_visits(0)[["label", *FEATURES]][::2]))
    new = make_visits(0, seed=1)[["label", *FEATURES]].assign(eid=np.arange(48) // 2 * 17)
    path = write_file(tmp_path, new, "new.csv")
    assert read(path).groups.tolist() == new["eid"].astype(str).tolist()
    assert read(path, groups="none").groups is None


def test_load_cohort_shifted_column_and_renamed_label_get_notes(tmp_path):
    frame = make_patients().assign(volume=np.arange(24) * 7 % 24 + 40.5)
    read = make_reader(write_file(tmp_path, frame))
    new = frame.assign(volume=frame["volume"] / 5).rename(columns={"label": "final"})
    notes = read(write_file(tmp_path, new, "new.csv")).notes
    assert "data.label=final" in notes[0]
    assert re.search("1 of 4 numeric features: 'volume'.*rescale=true", notes[1])
    notes = read(write_file(tmp_path, new[:5], "new.csv")).notes
    assert "outside the range of the run's data in 'volume'" in notes[1]
    assert all(isinstance(note, Note) for note in notes)


def test_load_cohort_rescale_converts_unit_of_new_rows_only(tmp_path):
    frame = make_patients().assign(volume=np.arange(24) * 7 % 24 + 40.5)
    dataset = load_dataset(write_file(tmp_path, frame), confounds="age")
    new = frame.assign(volume=frame["volume"] * 1000, age=frame["age"] + 1)
    path, columns = write_file(tmp_path, new, "new.csv"), ["volume", "age"]
    with pytest.raises(InputError, match=r"'volume' ranges from.*rescale=true"):
        load_cohort(path, dataset.schema, columns)
    write_file(tmp_path, pd.concat([new, frame[:3]]), "new.csv")
    cohort = load_cohort(path, dataset.schema, columns, rescale=True)
    np.testing.assert_allclose(cohort.X["volume"], [*frame["volume"], *frame["volume"][:3]])
    np.testing.assert_allclose(cohort.X["age"][:24], new["age"])
    np.testing.assert_allclose(cohort.original_X["volume"][:24], new["volume"])


def write_cohort(tmp_path, labels):
    """Write new samples, and their labels in a second file. Return both paths."""
    ids = [f"N{7 * row}x" for row in range(24)]
    frame = (make_patients()[FEATURES] + 0.123).assign(id=ids)
    labels = pd.DataFrame({"id": ids, **labels})
    return write_file(tmp_path, frame, "new.csv"), write_file(tmp_path, labels, "y.csv")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"label": [True, False] * 12}, "holds 'False' and 'True', but .* '0' and '1'"),
        ({"dead": [True, False] * 12}, "holds 'False' and 'True', but .* '0' and '1'"),
        ({"label": [1, 2] * 12}, "holds '1' and '2', but .* '0' and '1'"),
        ({"a": ["x", "y"] * 12, "b": [3, 4] * 12}, "'0' and '1'; 'a' holds 'x' and 'y'; 'b'"),
    ],
)
def test_load_cohort_requested_labels_that_do_not_match_raise(tmp_path, labels, message):
    read = make_reader(write_file(tmp_path, make_patients().assign(label=[0, 1] * 12)))
    path, label_path = write_cohort(tmp_path, labels)
    with pytest.raises(InputError, match=message):
        read(path, labels_from=label_path)


def test_load_cohort_other_coding_under_the_run_name_is_not_scored(tmp_path):
    read = make_reader(write_file(tmp_path, make_patients().assign(label=[0, 1] * 12)))
    path = write_file(tmp_path, (make_patients()[FEATURES] + 0.123).assign(label=[1, 2] * 12))
    cohort = read(path)
    assert (cohort.y, cohort.notes[0].kind) == (None, "warning")
    assert read(path, class_map={1: 0, 2: 1}).y.tolist() == [0, 1] * 12
    assert read(path, classes=[1]).y.tolist() == [1] * 12


def test_load_cohort_class_map_is_inherited_unless_given(tmp_path):
    path = write_file(tmp_path, make_patients().assign(label=[0, 1] * 12))
    read = make_reader(path, class_map={0: "well", 1: "ill"})
    path, label_path = write_cohort(tmp_path, {"truth": [0, 1] * 12})
    assert read(path, labels_from=label_path).y.tolist() == ["well", "ill"] * 12
    cohort = read(path, labels_from=label_path, class_map={1: "well", 0: "ill"})
    assert cohort.y.tolist() == ["ill", "well"] * 12


@pytest.mark.parametrize("has_header", [True, False])
def test_load_cohort_continuous_label_skips_missing_and_text(tmp_path, has_header):
    frame = make_patients()[FEATURES].assign(label=np.arange(24) * 7 % 24 + 0.5)
    path = write_file(tmp_path, frame, header=has_header)
    read = make_reader(path, label=-1, task="regression")
    new = (frame + 0.125).astype({"label": object})
    new.loc[[3, 4], "label"] = [None, "pending"]
    cohort = read(write_file(tmp_path, new, "new.csv", header=has_header))
    assert cohort.y.tolist() == new["label"].drop([3, 4]).tolist()
    assert read(write_file(tmp_path, new[FEATURES], "new.csv", header=has_header)).y is None


def test_load_cohort_continuous_label_has_codes_and_outliers_as_in_training(tmp_path):
    frame = make_patients()[FEATURES].assign(label=np.arange(24) * 7 % 24 + 0.5)
    read, new = make_reader(write_file(tmp_path, frame), task="regression"), frame + 0.125
    new.loc[3, "label"] = -999
    cohort = read(write_file(tmp_path, new, "new.csv"), missing=[-999])
    assert cohort.y.tolist() == new["label"].drop(3).tolist()
    new.loc[3, "label"] = 283669
    with pytest.raises(InputError, match=r"283669 in row 5.*data\.label_range"):
        read(write_file(tmp_path, new, "new.csv"))


def test_load_cohort_equal_value_in_one_feature_is_not_training(tmp_path):
    frame = make_patients(200).assign(volume=np.random.default_rng(0).lognormal(size=200) * 1e3)
    schema = load_dataset(write_file(tmp_path, frame)).build_schema(["volume"])
    path = write_file(tmp_path, frame[["label", "volume"]], "new.csv")
    assert not load_cohort(path, schema, ["volume"]).is_training.any()
