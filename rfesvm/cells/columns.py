"""Parse the columns of an array or DataFrame as the cells of a file are parsed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rfesvm.cells import numeric
from rfesvm.cells.categories import format_cell, unify_spellings
from rfesvm.cells.cell_format import DEFAULT_FORMAT, CellFormat
from rfesvm.cells.tokens import NUMBER, WORD, Tokens, tokenize_cells
from rfesvm.cells.units import remove_units


def tokenize_values(values: np.ndarray, cell_format: CellFormat) -> Tokens:
    """Classify a one-dimensional array of numbers, text or both."""
    if values.dtype.kind in "biuf":
        return Tokens.from_numbers(values)
    items = values.tolist()
    cells = pa.array([format_cell(item).strip() for item in items], pa.large_string())
    is_typed = np.array([not isinstance(item, str) for item in items], dtype=bool)
    return tokenize_cells(cells, cell_format, is_typed)


def _tokenize_column(
    values: np.ndarray, name: str, cell_format: CellFormat
) -> tuple[Tokens, dict[str, str]]:
    """Return the tokens, of shape (samples, 1), and the column's unit by `name`, if it has one."""
    tokens = tokenize_values(values, cell_format).reshape(-1, 1)
    units = remove_units(tokens, [name], lambda _: [*map(format_cell, values)], cell_format)
    numeric.resolve_notation(tokens, cell_format.decimal_mark)
    if (tokens.kinds == WORD).any():
        texts = unify_spellings([format_cell(value) for value in values], cell_format.missing_codes)
        if (booleans := numeric.parse_booleans(texts.tolist())) is not None:
            return Tokens.from_numbers(booleans[:, None]), units
    return tokens, units


def is_numeric_column(values: Any) -> bool:
    """Return whether `values` are measurements, even if some are not valid numbers."""
    values = np.asarray(values)
    column = _tokenize_column(values, "", DEFAULT_FORMAT)[0][:, 0]
    if not (column.kinds == WORD).any():
        return bool((column.kinds == NUMBER).any()) or len(set(map(format_cell, values))) < 2
    return numeric.has_stray_words(column, np.array([*map(format_cell, values)], dtype=object))


def infer_cell_format(columns: Mapping[str, Any]) -> CellFormat:
    """Return the format of numeric training columns, given as a mapping from name to values."""
    if not columns:
        return DEFAULT_FORMAT
    parsed = [_tokenize_column(np.asarray(v), name, DEFAULT_FORMAT) for name, v in columns.items()]
    stacked = Tokens.stack_columns(tokens for tokens, _ in parsed)
    units = {name: unit for _, found in parsed for name, unit in found.items()}
    cell_format = numeric.infer_format(stacked, list(columns), CellFormat(units=units))
    return replace(cell_format, decimal_mark=numeric.infer_decimal_mark(stacked))


def parse_numeric_column(
    values: Any, name: str, cell_format: CellFormat = DEFAULT_FORMAT
) -> np.ndarray:
    """Return `values` as floats, with NaN where missing. Raise `InputError` for any other text."""
    values = np.asarray(values)
    if not len(values):
        return np.zeros(0)
    tokens, _ = _tokenize_column(values, name, cell_format)
    numeric.check_numbers(
        tokens, lambda row, _: (repr(format_cell(values[row])), f"row {row + 1}, column {name!r}")
    )
    return numeric.convert_tokens(tokens, [name], cell_format)[0].flatten()
