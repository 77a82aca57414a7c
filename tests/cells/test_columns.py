import json

import numpy as np
import pandas as pd
import pytest

from rfesvm.cells import (
    CellFormat,
    infer_cell_format,
    is_numeric_column,
    make_id_key,
    parse_categorical_column,
    parse_numeric_column,
)
from rfesvm.errors import InputError

NAN = np.nan


def parse_values(values, cell_format=None):
    values = np.array(values, dtype=object)
    return parse_numeric_column(values, "x", cell_format or infer_cell_format({"x": values}))


def infer_format(values):
    cell_format = infer_cell_format({"x": np.array(values, dtype=object)})
    return CellFormat.from_dict(json.loads(json.dumps(cell_format.to_dict())))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", "-.5", "2.", "1E-3", "１２.５", "−3"], [1, -0.5, 2, 0.001, 12.5, -3]),
        (["1,234", "2.5", "1,234,567.5"], [1234, 2.5, 1234567.5]),
        (["1,234", "2,5", "1.065", "1\u00a0234,5", "1,5e3"], [1.234, 2.5, 1065, 1234.5, 1500]),
        (["1.065", "2.5", "3,5"], [1.065, 2.5, 3.5]),
        (["7.123", "8.456", "1,2"], [7.123, 8.456, 1.2]),
        ([7.123, "1,2", "3,4"], [7.123, 1.2, 3.4]),
        (["12.5%", "50 %", "NA", "<1%"], [0.125, 0.5, NAN, 0.005]),
        (["TRUE", "false", None, True], [1, 0, NAN, 1]),
        (["(1.5+0j)", "2-0i", "(3+1e-17j)", 4 + 0j], [1.5, 2, 3, 4]),
        (["1", "-", "", pd.NA, NAN], [1, NAN, NAN, NAN, NAN]),
        (["4", "6", "<LOD", "< loq", "BDL", "not detected"], [4, 6, 2, 2, 2, 2]),
        (["4", "6", "<0,5", "<100"], [4, 6, 0.25, 50]),
        (["0.1", "6", "<0.5", "<-2", "<0"], [0.1, 6, 0.25, -3, -0.5]),
        (["4", "6", ">1000", "≥ 20", ">0"], [4, 6, 1100, 22, 0.1]),
        (["4", "14", "OOR <", "OOR >", ">ULOQ"], [4, 14, 2, 15, 15]),
        (["4.5", "Filtered"], [4.5, NAN]),
        (["7 mg", "2.5mg", "0", "NA", "<1 MG"], [7, 2.5, 0, NAN, 0.5]),
        (["1 year", "12 years"], [1, 12]),
        (["1,5 µg/mL", "2 μg/ml"], [1.5, 2]),
        (["$4,100.00", "-$2.50", "$1,200"], [4100, -2.5, 1200]),
        (["4.100,50 €", "7 €"], [4100.5, 7]),
        ([20, 50, 77, 999, 999, 888], [20, 50, 77, NAN, NAN, NAN]),
        ([1, 5, 77, 88, 99, 99], [1, 5, NAN, NAN, NAN, NAN]),
        ([1, 5, 97, 98, 98, 99], [1, 5, NAN, NAN, NAN, NAN]),
        ([0, 5, -7, -8, -9], [0, 5, NAN, NAN, NAN]),
        ([1, 5, 9998, 9999], [1, 5, NAN, NAN]),
        ([1, 5, 97, 98], [1, 5, 97, 98]),
        ([60, 77, 88, 99, 99, 91], [60, 77, 88, 99, 99, 91]),
        (["-2", "8", "<LOD"], [-2, 8, -3]),
        ([10, 5000, -999], [10, 5000, NAN]),
        ([-1.5, 2, -999, 9999], [-1.5, 2, NAN, NAN]),
        ([1, 2, 99, 99, -9, -9], [1, 2, NAN, NAN, NAN, NAN]),
        ([1, 2, 99], [1, 2, 99]),
        ([-800, 500, -999, 999], [-800, 500, -999, 999]),
    ],
)
def test_parse_numeric_column_notation_gives_value(cells, expected):
    np.testing.assert_array_equal(parse_values(cells), expected)


def test_parse_numeric_column_random_floats_round_trip():
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500)
    cells = [repr(value) for value in values.tolist()]
    np.testing.assert_array_equal(parse_values(cells), values)
    np.testing.assert_array_equal(parse_values([cell.replace(".", ",") for cell in cells]), values)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("high", "'high' in row 3, column 'x' is not a number"),
        ("Undetermined", "data.missing='Undetermined' .* data.censored='Undetermined' .* >40"),
        ("9 mg", "in one unit"),
        ("1-2", "not a number"),
        ("12%", "not a number"),
        ("(1+2j)", "not a number"),
        ("1,234", "decimals or thousands"),
        ("-Inf", "infinite"),
        ("n.d.", "data.censored='n.d.' .* data.missing='n.d.'"),
        ("ND", "data.censored='ND' .* data.missing='ND'"),
    ],
)
def test_parse_numeric_column_invalid_cell_raises(cell, message):
    with pytest.raises(InputError, match=message):
        parse_values(["7", "8", cell])


def test_parse_numeric_column_declared_codes_apply():
    cell_format = CellFormat(missing=("N.D.", "-1"), censored=("trace", "0"))
    values = parse_values(["4", "n.d.", "-1.0", "Trace", 0], cell_format)
    np.testing.assert_array_equal(values, [4, NAN, NAN, 2, 2])


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["4", "6"], ["<LOD"], [2]),
        (["4", "6"], ["<20"], [10]),
        (["4 mg", "6 mg"], ["5 mg"], [5]),
        (["4 mg", "6 mg"], ["5"], [5]),
        (["4", "6"], [-999], [NAN]),
        (["4,5", "6,5"], ["1.234"], [1234]),
        (["4,5", "6,5"], ["1,234"], [1.234]),
        (["4.5", "6.75"], ["1,234"], [1234]),
        (["10%", "60%"], [25, 50], [0.25, 0.5]),
        (["10%", "60%"], [0.25, 0.5], [0.25, 0.5]),
        ([10, 60], ["25%"], [25]),
        ([0.1, 0.6], ["25%"], [0.25]),
    ],
)
def test_parse_numeric_column_new_data_follows_training_format(training, new, expected):
    cell_format = infer_format(training)
    values = parse_values(new, cell_format)
    np.testing.assert_array_equal(values, expected)
    np.testing.assert_array_equal(parse_numeric_column(values, "x", cell_format), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "<0.5", "2"], True),
        (["<LOD", "<LOD", "<LOD", "2"], True),
        (["1.5", "high", "2"], True),
        (["<50", "50-60", ">60"], False),
        (["7 mg", "2 mg"], True),
        (["101L", "102L", "12 rat"], False),
        (["1 day", "1 week"], False),
        (["failed"] * 9 + ["1.5", "2.25"], True),
        (["other"] * 9 + ["1", "1", "2"], False),
        (["none", "mild", "severe", "1"], False),
    ],
)
def test_is_numeric_column_mixed_cells(cells, expected):
    assert is_numeric_column(np.array(cells, dtype=object)) is expected


@pytest.mark.parametrize(
    ("cells", "category_count"),
    [
        (["Male", "male", "MALE ", "Female"], 2),
        (["M", "m", "F", "f"], 2),
        (["1", "1.0", "2a"], 2),
        (["AA", "Aa", "aa"], 3),
        (["A/A", "A/a", "a/a"], 3),
        (["AaBb", "AABB", "aabb", "Aabb"], 4),
        (["AB/ab", "Ab/aB", "ab/ab"], 3),
        (["A", "a"], 2),
        (["AB", "Ab", "aB", "ab"], 4),
    ],
)
def test_parse_categorical_column_merges_only_insignificant_case(cells, category_count):
    assert len(set(parse_categorical_column(cells))) == category_count


def test_parse_categorical_column_new_data_gets_training_spelling():
    values = parse_categorical_column(["male", 1.0, "aa", "NA", NAN], ["Male", "1", "AA", "Aa"])
    assert values.tolist() == ["Male", "1", "aa", None, None]


def test_parse_numeric_column_other_unit_than_training_raises():
    with pytest.raises(InputError, match=r"'5 g' .* training data lack that unit"):
        parse_values(["5 g"], infer_format(["4 mg", "6 mg"]))


def test_make_id_key_keeps_trailing_zeros_of_fraction():
    assert make_id_key("1.1") != make_id_key("1.10")
    assert make_id_key("007") == make_id_key("7.0") == make_id_key("7") != make_id_key("70")


def test_infer_cell_format_chance_code_in_counts_stays_number():
    columns = {"x": [1, 2, 3, -9, -9], "y": [-11, -10, -6, -5, -9], "z": [-10, -6, -11, -5, 0]}
    assert infer_cell_format(columns).ranges["x"] == (-9, 3)
    assert infer_cell_format({"x": columns["x"]}).ranges["x"] == (1, 3)


def test_infer_cell_format_heavy_tailed_counts_keep_chance_codes():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-2, 3, (500, 150))) * (rng.random((500, 150)) < 0.2)
    counts[:, :4] = rng.integers(4, size=(500, 4))
    counts[:2, 0], counts[:2, 1] = (77, 98), (777, 999)
    counts[:20, 2], counts[0, 3] = 9999, -999
    ranges = infer_cell_format({f"otu{i}": column for i, column in enumerate(counts.T)}).ranges
    assert [ranges[f"otu{i}"] for i in range(4)] == [(0, 98), (0, 999), (0, 3), (0, 3)]
