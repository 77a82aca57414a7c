import re

import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_dataset
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

SEX = [0, 1] * 12
IDS = [f"P{n:03}" for n in range(24)]


def rename_label(name):
    return make_patients().rename(columns={"label": name})


@pytest.mark.parametrize("name", ["Class", "TARGET", "diagnosis", "class_label", "诊断"])
def test_infer_label_conventional_name_wins_in_any_position(tmp_path, name):
    frame = rename_label(name).assign(sex=SEX, group=SEX)[["sex", "age", name, "volume", "group"]]
    assert load_dataset(write_file(tmp_path, frame)).label == name


@pytest.mark.parametrize("order", [["id", "AHD", "age"], ["age", "AHD", "Remarks"]])
def test_infer_label_only_column_of_classes_at_an_end_is_used(tmp_path, order):
    frame = rename_label("AHD").assign(id=IDS, Remarks="checked")[order]
    assert load_dataset(write_file(tmp_path, frame)).label == "AHD"


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (rename_label("AHD").assign(sex=SEX), "could be 'AHD' or 'sex'"),
        (rename_label("AHD").assign(sex=SEX)[["age", "AHD", "sex", "volume"]], "'AHD' or 'sex'"),
        (rename_label("diagnosis").assign(outcome=SEX, z=0.5), "could be 'diagnosis' or 'outcome'"),
        (rename_label("dx").assign(Label=SEX), "'Label' or 'dx'"),
        (make_patients().assign(label=SEX, arm=["case", "control"] * 6 + ["case"] * 12), "'arm'"),
        (rename_label("grade").assign(Label=SEX, Mask=IDS), "'Label' or 'grade'"),
        (
            rename_label("Bloc").assign(variety=SEX)[["Bloc", "variety", "age"]],
            "'Bloc' or 'variety'",
        ),
        (
            make_patients()[FEATURES].assign(
                outcome=np.arange(24) / 7, response=np.arange(24) ** 0.5
            ),
            "'outcome' or 'response'",
        ),
        (make_patients()[FEATURES].assign(sex=SEX), "could be 'sex'"),
        (make_patients()[FEATURES], "No column looks like a label"),
        (make_patients().assign(label="ill", sex=SEX), "'label' has one class only, 'ill'"),
        (make_patients().assign(label=IDS), "24 classes in 24 rows"),
        (
            make_patients().assign(label=["a", "b", "NA"] * 8),
            "missing in row 4, column 'label' and in 7",
        ),
        (make_patients().assign(label=[0, 1, np.inf] * 8), "row 4, column 'label' is infinite"),
        (make_patients()[["label"]].assign(id=IDS), "No feature is left .* 'id': an id"),
    ],
)
def test_infer_label_ambiguous_or_invalid_raises(tmp_path, frame, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(tmp_path, frame))


@pytest.mark.parametrize(
    "classes", [[-1, 1], [0.5, 1.5], [False, True], ["-", "+"], ["none", "mild"], ["良性", "恶性"]]
)
def test_read_classes_preserves_values_and_types(tmp_path, classes):
    y = load_dataset(write_file(tmp_path, make_patients().assign(label=classes * 12))).y.tolist()
    assert y == classes * 12
    assert type(y[0]) is type(classes[0])


@pytest.mark.parametrize(
    ("label", "expected"),
    [("sex", "sex"), ("SEX ", "sex"), (6, "sex"), ("-2", "sex"), (2024, "2024")],
)
def test_load_dataset_label_by_name_or_position_resolves(tmp_path, label, expected):
    path = write_file(tmp_path, make_patients().assign(sex=SEX, **{"2024": [0, 1, 2] * 8}))
    assert load_dataset(path, label=label).label == expected


@pytest.mark.parametrize("setting", ["keep", "confounds", "exclude"])
def test_infer_label_column_with_another_role_is_no_candidate(tmp_path, setting):
    path = write_file(tmp_path, rename_label("AHD").assign(sex=SEX))
    assert load_dataset(path, **{setting: "sex"}).label == "AHD"


def test_infer_label_column_that_holds_requested_classes_wins(tmp_path):
    path = write_file(tmp_path, rename_label("AHD").assign(sex=SEX))
    assert load_dataset(path, classes=["ill", "healthy"]).label == "AHD"


def test_read_classes_missing_label_suggests_working_setting(tmp_path):
    path = write_file(tmp_path, make_patients().assign(label=["a", "b", ""] * 8))
    with pytest.raises(InputError, match=r"data\.classes=\[a,b\]"):
        load_dataset(path)
    assert len(load_dataset(path, classes=["a", "b"]).y) == 16


def test_read_classes_above_limit_raises(tmp_path):
    path = write_file(tmp_path, make_patients(303).assign(label=np.arange(303) // 3))
    with pytest.raises(InputError, match="101 classes in 303 rows; the limit is 100"):
        load_dataset(path, task="classification")


def test_infer_label_class_in_sample_id_suggests_working_pattern(tmp_path):
    frame = make_patients()
    frame.index = [f"S{row}_{label}" for row, label in enumerate(frame.pop("label"))]
    path = write_file(tmp_path, frame.T, index=True)
    with pytest.raises(InputError, match=r"data\.extract\.label=") as raised:
        load_dataset(path, transpose=True)
    assert "data.transpose" not in str(raised.value)
    pattern = re.search(r"data\.extract\.label=(\S+)'", str(raised.value))[1]
    dataset = load_dataset(path, transpose=True, extract={"label": pattern})
    assert dataset.y.tolist() == make_patients()["label"].tolist()


@pytest.mark.parametrize("source", ["text row", "numeric row", "sample names"])
def test_infer_label_samples_in_columns_suggests_working_transposition(tmp_path, source):
    frame = make_patients().assign(
        **{f"gene {n}": np.arange(24) ** 0.5 % (n + 0.7) for n in range(9)}
    )
    frame.index = IDS
    if source == "numeric row":
        frame["label"] = SEX
    elif source == "sample names":
        frame.index = frame.pop("label") + frame.index.str[1:]
    path = write_file(tmp_path, frame.T, index=True)
    with pytest.raises(InputError, match=r"data\.transpose=true") as raised:
        load_dataset(path)
    patterns = re.findall(r"data\.extract\.(label)=(\S+)'", str(raised.value))
    assert load_dataset(path, transpose=True, extract=dict(patterns)).X.shape == (24, 13)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        (
            {"age": np.arange(24) % 7 + 0.5, "AD": [0] * 12 + [1] * 12},
            {"sex": ["M", "F"] * 12},
            "AD",
        ),
        ({"Type": ["serum", "plasma"] * 12}, {"arm": ["control"] * 12 + ["case"] * 12}, "arm"),
        ({"Type": SEX}, {"Dx_final": ["a"] * 12 + ["b"] * 12}, "Dx_final"),
    ],
)
def test_infer_label_guess_with_plausible_rival_raises(tmp_path, first, last, expected):
    frame = pd.DataFrame(first).join(make_patients()[FEATURES[1:]]).assign(**last)
    with pytest.raises(InputError, match=rf"could be .* as in data\.label={expected}\."):
        load_dataset(write_file(tmp_path, frame))


@pytest.mark.parametrize("classes", [["<50", ">50"], ["0 mg", "10 mg"]])
def test_read_classes_with_limit_or_unit_remain_text(tmp_path, classes):
    path = write_file(tmp_path, make_patients().assign(label=classes * 12))
    assert load_dataset(path).y.tolist() == classes * 12


def test_infer_label_on_baseline_rows_only_reports_missing_labels(tmp_path):
    frame = make_patients()[FEATURES].assign(
        diagnosis=["a", "", "b", ""] * 6, event=["x", "y"] * 12
    )
    with pytest.raises(InputError, match="label is missing in row 3, column 'diagnosis'"):
        load_dataset(write_file(tmp_path, frame))


@pytest.mark.parametrize(
    ("values", "settings", "task"),
    [
        (np.arange(60) / 7, {}, "regression"),
        (np.arange(60) ** 2 // 50, {}, "regression"),
        (np.arange(60) % 12, {}, "classification"),
        (np.arange(60) % 12, {"task": "regression"}, "regression"),
        (np.arange(60) % 25 / 2, {"categorical": "outcome"}, "classification"),
    ],
)
def test_load_dataset_task_follows_label_and_settings(tmp_path, values, settings, task):
    frame = make_patients(60)[FEATURES].assign(outcome=values, sex=np.arange(60) % 7 < 3)
    dataset = load_dataset(write_file(tmp_path, frame), **settings)
    assert (dataset.label, dataset.task) == ("outcome", task)
    np.testing.assert_allclose(dataset.y, values)


@pytest.mark.parametrize(("value", "expected"), [(283_669, "[20,79]"), (-900, "[20,79]")])
def test_read_outcome_gross_outlier_raises_with_working_settings(tmp_path, value, expected):
    ages = np.where(np.arange(60) == 7, value, 20 + np.arange(60))
    path = write_file(tmp_path, make_patients(60).assign(label=ages))
    with pytest.raises(InputError, match=rf"{value} in row 9\.") as raised:
        load_dataset(path)
    without, whole = re.findall(r"data\.label_range=\[(\S+)\]", str(raised.value))
    dataset = load_dataset(path, label_range=without.split(","))
    assert (f"[{without}]", dataset.y.tolist()) == (expected, np.delete(ages, 7).tolist())
    assert dataset.describe()[1].endswith("label is from 20 to 79 were used; rows dropped: 1.")
    assert load_dataset(path, label_range=whole.split(",")).y.tolist() == ages.tolist()


@pytest.mark.parametrize("sigma", [0.5, 1, 2])
@pytest.mark.parametrize("sign", [1, -1])
def test_read_outcome_skewed_label_is_accepted(tmp_path, sigma, sign):
    y = sign * np.random.default_rng(0).lognormal(0, sigma, 100)
    assert len(load_dataset(write_file(tmp_path, make_patients(100).assign(label=y))).y) == 100


@pytest.mark.parametrize(
    ("cell", "message"),
    [("", r"missing in row 5.*label_range=\[0,11.5\]"), ("high", "'high' in row 5")],
)
def test_read_outcome_cell_without_number_raises(tmp_path, cell, message):
    frame = make_patients().assign(label=np.where(np.arange(24) == 3, cell, np.arange(24) / 2))
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(tmp_path, frame))


def test_class_map_renames_and_merges_classes(tmp_path):
    path = write_file(tmp_path, make_patients().assign(label=["AD", "mci", "CN"] * 8))
    assert load_dataset(path, class_map={"ad": 1, "MCI": 1, "CN": 0}).y.tolist() == [1, 1, 0] * 8
    dataset = load_dataset(path, class_map={"AD": "case"}, classes=["case", "CN"])
    assert dataset.y.tolist() == ["case", "CN"] * 8
    with pytest.raises(InputError, match=r"data\.class_map: no row has the value 'HC'"):
        load_dataset(path, class_map={"HC": 0})


@pytest.mark.parametrize("class_map", [{True: 0, False: 1}, {"True": "0", "False": "1"}])
def test_class_map_boolean_keys_give_integer_classes(tmp_path, class_map):
    path = write_file(tmp_path, make_patients().assign(label=["TRUE", "FALSE"] * 12))
    assert load_dataset(path, class_map=class_map).y.tolist() == [0, 1] * 12
