import numpy as np
import pandas as pd
import pytest

from rfesvm import InputError
from rfesvm.preprocessing.table import convert_to_table


def convert_column(values, dtype=object):
    return convert_to_table(pd.DataFrame({"a": pd.Series(values, dtype=dtype)}), ["a"])


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1, None, 3], "Int64", [1, np.nan, 3]),
        ([1.5, None, 3], object, [1.5, np.nan, 3]),
        ([True, False, None], "boolean", [1, 0, np.nan]),
        ([0.8, "<0.5", 2.0], object, [0.8, 0.25, 2.0]),
        (["0.8", "<LOD", "NA", "2"], "string", [0.8, 0.4, np.nan, 2.0]),
        (["1,5", "2,25", "3"], object, [1.5, 2.25, 3]),
        (["12%", "50%", None], object, [0.12, 0.5, np.nan]),
    ],
)
def test_convert_to_table_numeric_column_is_not_encoded(values, dtype, expected):
    table = convert_column(values, dtype)
    assert not table.texts
    np.testing.assert_allclose(table.numbers[0], expected)


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        (["Male", "male ", "Male", "F", None], object, ["Male", "Male", "Male", "F", None]),
        (["low", "Low", None], "category", ["low", "Low", None]),
        ([1.0, 2.0, np.nan], "category", ["1", "2", None]),
    ],
)
def test_convert_to_table_categorical_column_is_text(values, dtype, expected):
    assert convert_column(values, dtype).texts["a"].tolist() == expected


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        ([*np.linspace(0, 1, 30), "high"], object, "'high' in row 31, column 'a' is not a number"),
        ([1.0, np.inf], float, "'a' has an infinite value in row 2"),
        (["2020-01-01"], "datetime64[s]", "'a' must be numeric or text; got dtype datetime64"),
    ],
)
def test_convert_to_table_invalid_column_raises(values, dtype, message):
    with pytest.raises(InputError, match=message):
        convert_column(values, dtype)
