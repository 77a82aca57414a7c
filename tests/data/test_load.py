import json

import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_dataset
from rfesvm.data.roles import assignment
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

ROWS = np.arange(24)


def test_load_dataset_without_path_reads_example():
    assert load_dataset(None).describe() == [
        "Read the wine example: 178 rows, 13 features.",
        "Label 'label': cultivar 1 (59), cultivar 2 (71), cultivar 3 (48).",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "lable"}, "data.label: .* no column 'lable'. Did you mean 'label'"),
        ({"exclude": ["age", "zzz"]}, "data.exclude: .* It has 'label', 'age'"),
        ({"exclude": "IL*"}, r"data.exclude: .* no column 'IL\*'"),
        ({"task": "survival"}, "task must be auto"),
        ({"label_range": [3, 1]}, "two numbers in ascending order"),
        ({"groups": "age:^("}, "regular expression"),
        ({"label": 0}, "positions run from 1 to 5"),
        ({"label": 6}, "positions run from 1 to 5"),
        ({"keep": "age", "exclude": "age"}, "'age' cannot be in data.exclude and in data.keep"),
        ({"label": "label", "include": 1}, "cannot be the label and in data.include"),
        ({"sites": "age", "exclude": "age"}, "cannot be the sites and in data.exclude"),
        ({"sites": "age"}, "24 different values in 24 rows"),
        ({"transpose": "yes"}, "transpose must be true or false; got 'yes'"),
        ({"sheet": "Data"}, "has no sheets"),
    ],
)
def test_load_dataset_invalid_setting_raises(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(tmp_path, make_patients()), **settings)


def test_load_dataset_settings_assign_roles(tmp_path):
    path = write_file(tmp_path, make_patients().assign(site=["A", "B", "C"] * 8, flat=1.5))
    dataset = load_dataset(path, exclude="volume, texture", keep="glucose", confounds=["Site", 2])
    assert list(dataset.X.columns) == ["age", "glucose", "site", "flat"]
    assert dataset.describe() == [
        "Read table.csv: 24 rows, 2 features.",
        "Label 'label': healthy (12), ill (12).",
        "Missing values, to be imputed: 1.",
        "Text columns: 'site'.",
        "Always kept: 'glucose'.",
        "Confounds: 'site' and 'age'.",
        "Set aside (excluded): 'volume' and 'texture'.",
    ]


def test_digest_changes_with_content(tmp_path):
    frames = [
        make_patients(),
        make_patients().assign(age=make_patients()["age"] + 1e-9),
        make_patients().assign(label=["healthy", "ill"] * 12),
        make_patients().assign(subject=np.arange(24) // 2),
        make_patients().rename(columns={"age": "years"}),
        make_patients().assign(site=["A", "B"] * 12),
        make_patients().assign(site=["B", "A"] * 12),
    ]
    assert len({load_dataset(write_file(tmp_path, frame)).digest for frame in frames}) == len(
        frames
    )


def test_rows_digest_depends_on_rows_and_not_on_roles(tmp_path):
    frame = make_patients().assign(name=[f"n{row}" for row in ROWS], site=["A", "B"] * 12)
    path = write_file(tmp_path, frame)
    expected = load_dataset(path).rows_digest
    for settings in ({"exclude": ["age", "name"]}, {"confounds": "site"}, {"groups": "site"}):
        assert load_dataset(path, **settings).rows_digest == expected
    assert load_dataset(path, where={"site": "A"}).rows_digest != expected
    assert load_dataset(write_file(tmp_path, frame.assign(age=1.5))).rows_digest != expected


@pytest.mark.parametrize(
    ("name", "values", "is_categorical"),
    [
        ("center", ROWS % 3 + 1, True),
        ("code", ROWS % 6 * 10, True),
        ("code", ROWS % 3 / 2, False),
        ("code", ROWS % 11, False),
        ("age (years)", ROWS % 4 + 8, False),
    ],
)
def test_load_dataset_integer_confound_with_few_levels_is_categorical(
    tmp_path, name, values, is_categorical
):
    path = write_file(tmp_path, make_patients().assign(**{name: values}))
    assert (name in load_dataset(path, confounds=name).schema["categories"]) == is_categorical


def test_load_dataset_categorical_setting_reads_numbers_as_categories(tmp_path):
    path = write_file(tmp_path, make_patients().assign(stage=["1", "2", "", "2.0"] * 6))
    values = load_dataset(path, categorical="stage").X["stage"]
    assert values.cat.categories.tolist() == ["1", "2"]
    assert values.cat.codes[:4].tolist() == [0, 1, -1, 1]


@pytest.mark.parametrize(
    "names",
    [
        [f"Smith{row}" for row in ROWS],
        [f"Smith{row // 2}" for row in ROWS],
        [f"Smith{row // 2}_{row % 2}" for row in ROWS],
    ],
)
def test_load_dataset_excluded_values_appear_nowhere(tmp_path, names):
    frame = make_patients().assign(name=names, name_again=names)
    extract = {"groups": "^(.+)_"} if "_" in names[0] else None
    dataset = load_dataset(write_file(tmp_path, frame), exclude="name", extract=extract)
    outputs = [dataset.ids, dataset.groups, dataset.describe(), json.dumps(dataset.schema)]
    assert "Smith" not in str([*outputs, dataset.X.to_csv()])
    assert dataset.schema["training_samples"]["ids"] == []
    assert dataset.groups is None if names[1] == "Smith1" else len(set(dataset.groups)) == 12


def test_load_dataset_text_with_many_levels_is_set_aside_or_refused(tmp_path, monkeypatch):
    codes = np.random.default_rng(0).integers(120, size=600)
    path = write_file(tmp_path, make_patients(600).assign(town=[f"town {n}" for n in codes]))
    assert load_dataset(path).set_aside == {"town": "an id or free text"}
    monkeypatch.setattr(assignment, "MAX_INDICATOR_VALUES", 50_000)
    with pytest.raises(InputError, match=r"limit of 50,000 .* data\.exclude=town"):
        load_dataset(path, include="town")


def test_describe_points_out_covariates_among_many_features(tmp_path):
    rng = np.random.default_rng(0)
    volumes = {f"average volume {index}": rng.normal(size=24) for index in range(60)}
    frame = make_patients()[["label"]].assign(
        AGE_AT_SCAN=rng.uniform(20, 80, 24), Sex=["F", "M"] * 12, **volumes
    )
    path = write_file(tmp_path, frame)
    assert "'data.confounds=[AGE_AT_SCAN,Sex]'" in load_dataset(path).describe()[-1]
    assert load_dataset(path, confounds="AGE_AT_SCAN", keep="Sex").covariate_hint is None


def test_load_dataset_patterns_expand_unless_a_column_has_that_name(tmp_path):
    path = write_file(
        tmp_path, make_patients().set_axis(["label", "IL6", "il8", "TNF*", "TNFa"], axis=1)
    )
    dataset = load_dataset(path, keep="IL*", exclude=["TNF*"])
    assert (dataset.keep, list(dataset.set_aside)) == (["IL6", "il8"], ["TNF*"])


def test_load_dataset_join_equals_merge_and_gives_blocks(tmp_path):
    frame = make_patients().assign(id=[f"P{row}" for row in ROWS])
    first = write_file(tmp_path, frame[["id", "label", *FEATURES[:2]]], "clinic.csv")
    second = write_file(tmp_path, frame[["id", *FEATURES[2:]]][::-1], "assay, v2.csv")
    dataset = load_dataset(first, join=second, confounds="age")
    assert dataset.digest == load_dataset(write_file(tmp_path, frame)).digest
    assert dataset.blocks == {"clinic": ["volume"], "assay, v2": ["glucose", "texture"]}
    assert "Features by block: 'clinic' (1), 'assay, v2' (2)." in dataset.describe()


def test_load_dataset_features_from_keeps_shared_features(tmp_path):
    cohort = write_file(
        tmp_path, make_patients()[["texture", "age"]].rename(columns=str.upper), "new.csv"
    )
    dataset = load_dataset(write_file(tmp_path, make_patients()), features_from=cohort)
    assert list(dataset.X.columns) == ["age", "texture"]
    assert set(dataset.set_aside.values()) == {"not in the file of data.features_from"}


def test_load_dataset_constant_of_repeated_subjects_gets_no_warning(tmp_path):
    rng, subjects = np.random.default_rng(0), np.arange(300) // 10
    frame = pd.DataFrame({"subject": subjects, "label": subjects % 2, "x": rng.normal(size=300)})
    frame["age"] = rng.uniform(40, 80, 30).round(2)[subjects]
    frame["follow_up"] = rng.uniform(0, 1, 300) + 5 * frame["label"]
    notes = load_dataset(write_file(tmp_path, frame)).notes
    (warning,) = (note for note in notes if note.kind == "warning")
    assert "cells: 'follow_up'." in warning
