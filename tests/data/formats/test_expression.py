"""GEO series matrices, and GCT files with CLS labels."""

import gzip

import numpy as np
import pytest

from rfesvm.data import load_cohort, load_dataset, read_table
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, assert_equals_patients, make_patients, write_file

PATIENTS = make_patients()
IDS = [f"GSM{n}" for n in range(100, 124)]
MATRIX = PATIENTS[FEATURES].set_axis(IDS).T
AGES = [str(40 + n) for n in range(24)]
CLS = "24 2 1\n# healthy ill\n" + "0 " * 12 + "1 " * 12 + "\n"

ENCODERS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "trailing lines": lambda text: (text + "\n\n\n").encode(),
    "decimal commas": lambda text: text.replace("21.89", "21,89").encode(),
}


def format_line(name, cells):
    return "\t".join([name, *(f'"{cell}"' for cell in cells)]) + "\n"


def make_series_matrix(matrix=MATRIX):
    # The first sample has no age, so its tags are shifted up by one line.
    ages = ["disease state: healthy", *(f"age: {age}" for age in AGES[1:])]
    states = ["", *(f"disease state: {label}" for label in PATIENTS["label"][1:])]
    return (
        '!Series_title\t"A 5" study"\n\n'
        + format_line("!Sample_title", [f"biopsy {n}" for n in range(24)])
        + format_line("!Sample_geo_accession", IDS)
        + format_line("!Sample_characteristics_ch1", ages)
        + format_line("!Sample_characteristics_ch1", states)
        + "!series_matrix_table_begin\n"
        + format_line('"ID_REF"', IDS)
        + matrix.to_csv(sep="\t", header=False, na_rep="null", lineterminator="\n")
        + "!series_matrix_table_end\n"
    )


def make_gct(version="1.2"):
    matrix = MATRIX.copy()
    matrix.insert(0, "Description", "na")
    header, body = matrix.to_csv(sep="\t", index_label="Name", lineterminator="\n").split("\n", 1)
    if version == "1.2":
        return f"#1.2\n4\t24\n{header}\n{body}"
    rows = [["label", "na", *PATIENTS["label"]], ["years", "na", "-666", *AGES[1:]]]
    return f"#1.3\n4\t24\t1\t2\n{header}\n" + "".join("\t".join(row) + "\n" for row in rows) + body


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
@pytest.mark.parametrize("file_format", ["geo", "gct 1.2", "gct 1.3"])
def test_load_dataset_saved_variant_gives_same_dataset(tmp_path, file_format, encode):
    text, settings = {
        "geo": (make_series_matrix(), {"label": "disease state"}),
        "gct 1.2": (make_gct(), {"labels_from": write_file(tmp_path, encode(CLS), "classes")}),
        "gct 1.3": (make_gct("1.3"), {}),
    }[file_format]
    path = write_file(tmp_path, encode(text), "matrix")
    dataset = load_dataset(path, **settings)
    assert_equals_patients(dataset)
    assert (dataset.y.tolist(), dataset.ids.tolist()) == (PATIENTS["label"].tolist(), IDS)
    assert load_cohort(path, dataset.schema, FEATURES).X.equals(dataset.X)


def test_load_dataset_sample_metadata_can_be_confound(tmp_path):
    expected = [np.nan, *map(float, AGES[1:])]
    path = write_file(tmp_path, make_series_matrix(MATRIX[1:]))
    dataset = load_dataset(path, label="disease state", confounds="age")
    np.testing.assert_array_equal(dataset.X["age"], expected)
    dataset = load_dataset(write_file(tmp_path, make_gct("1.3")), confounds="years")
    np.testing.assert_array_equal(dataset.X["years"], expected)


def test_load_dataset_series_matrix_without_values_serves_as_label_table(tmp_path):
    series = write_file(tmp_path, make_series_matrix(MATRIX[:0]), "series.txt")
    with pytest.raises(InputError, match=r"no values.* data\.labels_from"):
        load_dataset(series)
    counts = write_file(tmp_path, MATRIX, index=True)
    assert_equals_patients(load_dataset(counts, labels_from=series, label="disease state"))


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        (make_series_matrix()[:-40], None, "truncated"),
        (make_series_matrix().replace("21.89", "high"), None, "'high' in column 2, row 'age'"),
        (make_series_matrix().replace("\t21.89", ""), None, "Row 9 has 24 of the table's 25"),
        (make_gct().replace("4\t24", "5\t24"), CLS, "declares 5 features .* has 4"),
        (make_gct(), CLS.replace("24", "25"), "declares 25 samples .* 24 labels"),
        (make_gct(), CLS.replace("\n0", "\n1"), "GSEA and GenePattern"),
        (make_gct(), "24 2 1\n# healthy ill\n" + "i h " * 12, "or a reader"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_load_dataset_invalid_expression_file_raises(tmp_path, text, labels, message):
    settings = {"label": "disease state"}
    if labels:
        settings = {"labels_from": write_file(tmp_path, labels, "a.cls")}
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(tmp_path, text), **settings)


@pytest.mark.parametrize("line_break", ["\r", "\n", "\r\n"])
def test_read_table_geo_line_break_in_value_keeps_later_values(tmp_path, line_break):
    text = make_series_matrix(MATRIX[1:]).replace('"age: 43"', f'"age: 43{line_break}"')
    assert read_table(write_file(tmp_path, text))["age"][1:].tolist()[:4] == [41, 42, 43, 44]


def test_read_table_geo_tag_without_space_is_split(tmp_path):
    line = format_line("!Sample_characteristics_ch1", [f"stage:{n};her2:1" for n in range(24)])
    line += format_line("!Sample_characteristics_ch2", ["10:30", "http://a/b"] * 12)
    text = make_series_matrix().replace("!series_matrix_table_b", line + "!series_matrix_table_b")
    frame = read_table(write_file(tmp_path, text))
    assert (frame["stage"].tolist(), frame["her2"].tolist()) == ([*range(24)], [1] * 24)
    assert frame["characteristics_ch2"][:2].tolist() == ["10:30", "http://a/b"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("all all aml", ["ALL", "ALL", "AML"]),
        ("aml All ALL", ["AML", "ALL", "ALL"]),
        ("0 1 1", ["AML", "ALL", "ALL"]),
        ("1 2 2", ["AML", "ALL", "ALL"]),
        ("x y x", ["AML", "ALL", "AML"]),
    ],
)
def test_read_table_cls_labels_get_their_names(tmp_path, labels, expected):
    path = write_file(tmp_path, f"3 2 1\n# AML ALL\n{labels}\n", "a.cls")
    assert read_table(path)["label"].tolist() == expected


def test_read_table_continuous_cls_gives_profiles(tmp_path):
    path = write_file(tmp_path, "#numeric\n#dose\n1.5 2.5\n#age\n30\t40\n", "a.cls")
    assert read_table(path).to_dict("list") == {"dose": [1.5, 2.5], "age": [30, 40]}
