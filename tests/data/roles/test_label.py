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


@pytest.mark.parametrize(
    "order", [["id", "AHD", "sex", "age"], ["id", "age", "sex", "AHD"], ["age", "AHD", "Remarks"]]
)
def test_infer_label_unconventional_name_uses_end_column(tmp_path, order):
    frame = rename_label("AHD").assign(sex=SEX, id=IDS, Remarks="checked")[order]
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
        (rename_label("Name"), "could be 'Name'"),
        (make_patients()[FEATURES], "No column looks like a label"),
        (make_patients().assign(label="ill", sex=SEX), "'label' has one class only, 'ill'"),
        (make_patients().assign(label=np.arange(24) / 7), "24 different values .* continuous"),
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


@pytest.mark.parametrize("setting", ["keep", "confounds"])
def test_infer_label_ignores_naming_of_first_feature(tmp_path, setting):
    rng = np.random.default_rng(0)
    columns = {"age": rng.normal(size=20), "sex": rng.integers(2, size=20)}
    columns |= {"x": rng.normal(size=20), "ahd": ["yes", "no"] * 10}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    assert load_dataset(tmp_path / "a.csv", **{setting: ["age"]}).label == "ahd"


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
    with pytest.raises(InputError, match="101 classes, more than the limit of 100"):
        load_dataset(path)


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
