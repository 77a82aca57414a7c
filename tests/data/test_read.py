"""Each setting that a reading error suggests must lead to a dataset."""

import re

import numpy as np
import pandas as pd
import pytest

from rfesvm.data import limits, load_cohort, load_dataset
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

PATIENTS = make_patients()
IDS = [f"S{n}" for n in range(24)]
LABELS = PATIENTS[["label"]].assign(sample=IDS)
GENES_IN_ROWS = PATIENTS[FEATURES].set_axis(IDS).T.rename_axis("gene")
WIDE = pd.concat([PATIENTS, *[PATIENTS[FEATURES].add_suffix(str(n)) for n in range(10)]], axis=1)


def replace_cell(value):
    return PATIENTS.assign(volume=[value, *PATIENTS["volume"][1:]])


CASES = {
    "not detected": (replace_cell("n.d."), None, {}),
    "word among numbers": (replace_cell("lost tube"), None, {}),
    "mostly one word": (PATIENTS.assign(volume=["failed"] * 21 + [1.5, 2.5, 4.25]), None, {}),
    "infinity": (replace_cell("inf"), None, {}),
    "labels fit the columns": (GENES_IN_ROWS.reset_index(), LABELS[["label"]], {}),
    "labels fit the rows": (
        PATIENTS[FEATURES].set_axis(IDS).reset_index(),
        LABELS[["label"]],
        {"transpose": True},
    ),
    "two quantities": (
        GENES_IN_ROWS.add_prefix("Intensity ")
        .join(GENES_IN_ROWS.add_prefix("LFQ intensity "))
        .reset_index(),
        LABELS,
        {},
    ),
    "too many rows": (WIDE.set_axis(IDS).T.reset_index(), None, {}),
    "too many columns": (WIDE, None, {"transpose": True}),
}


@pytest.mark.parametrize(("data", "labels", "settings"), CASES.values(), ids=CASES)
def test_load_dataset_suggested_setting_resolves_error(
    tmp_path, monkeypatch, data, labels, settings
):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 30)
    path = write_file(tmp_path, data)
    if labels is not None:
        settings = settings | {"labels_from": write_file(tmp_path, labels, "labels.csv")}
    with pytest.raises(InputError) as error:
        load_dataset(path, **settings)
    suggestions = re.findall(r"data\.(\w+)=(?:'([^']*)'|(true|false))", str(error.value))
    assert suggestions
    for key, text, boolean in suggestions:
        assert len(load_dataset(path, **settings | {key: text or boolean == "true"}).y) == 24


@pytest.mark.parametrize(("template", "other"), [("{} mg", "{} g"), ("${:,.2f}", "€{:,.2f}")])
def test_load_dataset_column_with_one_unit_is_numeric(tmp_path, template, other):
    doses = np.arange(24) * 7 % 24 * 150.5
    data = PATIENTS.assign(dose=[*map(template.format, doses)])
    dataset = load_dataset(write_file(tmp_path, data))
    np.testing.assert_array_equal(dataset.X["dose"], doses)
    cohort = load_cohort(write_file(tmp_path, data), dataset.schema, ["dose"])
    np.testing.assert_array_equal(cohort.X["dose"], doses)
    path = write_file(tmp_path, data.assign(dose=[*map(other.format, doses)]))
    with pytest.raises(InputError, match="training data lack that unit"):
        load_cohort(path, dataset.schema, ["dose"])


def test_load_dataset_stated_limit_depends_on_no_other_sample(tmp_path):
    for measured in (0.1, 40):
        data = PATIENTS.assign(level=["<0.5", ">100", *(measured + np.arange(22) * 7 % 22 / 4)])
        dataset = load_dataset(write_file(tmp_path, data))
        assert dataset.X["level"][:2].tolist() == [0.25, 110]
        assert "read as high values: 1 in 'level'" in " ".join(dataset.describe())


def test_load_dataset_unknown_separator_reports_one_column(tmp_path):
    with pytest.raises(InputError, match="read as one column, 'label~age~volume"):
        load_dataset(write_file(tmp_path, PATIENTS, sep="~"))
