"""Parse cells as numbers, categories or missing values, identically in training and prediction."""

from rfesvm.cells.categories import (
    format_cell,
    make_class_key,
    make_id_key,
    parse_categorical_column,
)
from rfesvm.cells.cell_format import CellFormat
from rfesvm.cells.columns import (
    MIN_ROWS,
    check_new_columns,
    infer_cell_format,
    is_numeric_column,
    parse_numeric_column,
)

__all__ = [
    "MIN_ROWS",
    "CellFormat",
    "check_new_columns",
    "format_cell",
    "infer_cell_format",
    "is_numeric_column",
    "make_class_key",
    "make_id_key",
    "parse_categorical_column",
    "parse_numeric_column",
]
