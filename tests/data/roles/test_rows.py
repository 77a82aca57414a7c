import numpy as np
import pytest

from rfesvm.data import load_dataset
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, make_patients, write_file

ROWS = np.arange(24)


@pytest.fixture
def path(tmp_path):
    frame = make_patients().assign(site=["A", "B", "C"] * 8, visit=ROWS % 2 + 1)
    frame["id"] = [f"m{row // 2}_{label}_{row % 2}" for row, label in enumerate(frame["label"])]
    return write_file(tmp_path, frame)


def test_where_keeps_rows_that_satisfy_all_conditions(path):
    dataset = load_dataset(path, where={"Site": ["a", "B"], "visit": 1.0})
    expected = make_patients()[(ROWS % 3 < 2) & (ROWS % 2 == 0)]
    np.testing.assert_array_equal(dataset.X[FEATURES], expected[FEATURES])
    assert dataset.set_aside == {"visit": "selects the rows", "id": "an id"}
    assert dataset.row_filter.to_dict() == {
        "classes": [],
        "where": {"site": ["A", "B"], "visit": ["1"]},
        "n_dropped": 16,
    }
    assert dataset.describe()[1] == (
        "Only rows where 'site' is 'A' or 'B' and 'visit' is '1' were used; rows dropped: 16."
    )


@pytest.mark.parametrize("classes", [["case", "control"], "Case, control"])
def test_classes_drops_other_rows_and_column_that_marks_them(tmp_path, classes):
    frame = make_patients().assign(
        label=["case", "control", "QC"] * 8,
        SampleType=["Sample", "Sample", "QC"] * 8,
        order=ROWS + 1,
        glucose=["1.5", "2.5", "failed"] * 7 + ["2", "1", "failed"],
    )
    dataset = load_dataset(write_file(tmp_path, frame), classes=classes)
    assert dataset.y.tolist() == ["case", "control"] * 8
    assert list(dataset.X.columns) == FEATURES
    assert (dataset.X.dtypes == "float64").all()


def test_extract_gives_label_groups_and_sites(path):
    patterns = {"label": r"_(\w+)_", "groups": "^([^_]+)", "sites": r"(\d)$"}
    dataset = load_dataset(path, extract=patterns)
    assert dataset.y.tolist() == make_patients()["label"].tolist()
    assert dataset.groups.tolist() == [f"m{row // 2}" for row in ROWS]
    assert dataset.sites.tolist() == ["0", "1"] * 12
    assert list(dataset.X.columns) == [*FEATURES, "site", "visit"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": {"site": "D"}}, "no row has the value 'D' in 'site'. It has 'A', 'B' and 'C'"),
        ({"where": {"sight": "A"}}, "Did you mean 'site'"),
        ({"where": {"visit": 1, "id": "m0_healthy_1"}}, "No row satisfies all"),
        ({"where": "site=A"}, "where must be a mapping"),
        ({"classes": ["ill", "well"]}, "no row has the value 'well' in 'label'"),
        ({"classes": "ill"}, "one class only"),
        ({"extract": {"groups": "(.+)_ill"}}, "does not match the id 'm0_healthy_0' in row 2"),
        ({"extract": {"label": "ill"}}, "a regular expression with a group"),
        ({"extract": {"label": "(ill"}}, "a regular expression with a group"),
        ({"extract": {"subject": "(.)"}}, "from label, groups or sites"),
        ({"extract": {"label": "(.)"}, "label": "label"}, "not both"),
    ],
)
def test_invalid_row_setting_raises(path, settings, message):
    with pytest.raises(InputError, match=message):
        load_dataset(path, **settings)


def test_where_selects_by_extracted_columns(path):
    patterns = {"groups": "^([^_]+)", "sites": r"(\d)$"}
    dataset = load_dataset(
        path, extract=patterns, where={"sites": 1, "groups": ["m0", "m5", "m6", "m7"]}
    )
    assert dataset.groups.tolist() == ["m0", "m5", "m6", "m7"]
    assert dataset.sites.tolist() == ["1"] * 4
    note = dataset.row_filter.describe()
    assert ("m5" in note, "m5" in note.redacted, note.kind) == (True, False, "method")
