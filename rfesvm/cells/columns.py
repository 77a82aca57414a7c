"""Parse the columns of an array or DataFrame as the cells of a file are parsed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import numeric
from rfesvm.cells.categories import format_cell, parse_categorical_column
from rfesvm.cells.cell_format import DEFAULT_FORMAT, CellFormat
from rfesvm.cells.tokens import NUMBER, WORD, Tokens, remove_units, tokenize_values
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list

MIN_ROWS = 3  # in fewer rows, a column may be empty or extreme by chance
_MIN_SCALE_FACTOR = 10  # between the magnitudes of one measurement in two units


def _tokenize_column(
    values: np.ndarray, name: str, cell_format: CellFormat
) -> tuple[Tokens, dict[str, str]]:
    """Return the tokens, of shape (samples, 1), and the column's unit by `name`, if it has one."""
    tokens = tokenize_values(values, cell_format).reshape(-1, 1)
    units = remove_units(tokens, [name], lambda _: [*map(format_cell, values)], cell_format)
    numeric.resolve_notation(tokens, cell_format.decimal_mark)
    if (tokens.kinds == WORD).any():
        texts = parse_categorical_column(values, cell_format=cell_format)
        if (booleans := numeric.parse_booleans(texts.tolist())) is not None:
            return Tokens.from_numbers(booleans[:, None]), units
    return tokens, units


def is_numeric_column(values: Any) -> bool:
    """Return whether `values` are measurements, even if some are not valid numbers."""
    values = np.asarray(values)
    column = _tokenize_column(values, "", DEFAULT_FORMAT)[0][:, 0]
    if not (column.kinds == WORD).any():
        return bool((column.kinds == NUMBER).any()) or len(set(map(format_cell, values))) < 2
    return numeric.has_non_numeric_cells(
        column, np.array([*map(format_cell, values)], dtype=object)
    )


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


def check_new_columns(
    columns: Mapping[str, np.ndarray], ranges: Mapping[str, tuple[float, float]], source: str
) -> None:
    """Raise `InputError` for a column that is empty, or orders of magnitude outside its range.

    `columns` are parsed, `ranges` are those of the training data, and `source` names the input.
    """
    empty = [name for name, v in columns.items() if len(v) >= MIN_ROWS and pd.isna(v).all()]
    if empty:
        listed = format_quoted_list(empty)
        raise InputError(f"The model needs {listed}, for which {source} has no values.")
    for name, values in columns.items():
        if name in ranges:
            _check_unit(name, values, *ranges[name])


def _check_unit(name: str, values: np.ndarray, low: float, high: float) -> None:
    factor = _MIN_SCALE_FACTOR if len(values) >= MIN_ROWS else _MIN_SCALE_FACTOR**2
    values = values[~pd.isna(values)]
    if not len(values) or ((values >= low) & (values <= high)).any():
        return
    magnitude = np.median(np.abs(values))
    is_larger = magnitude > factor * max(abs(low), abs(high)) > 0
    is_smaller = low * high > 0 and 0 < factor * magnitude < min(abs(low), abs(high))
    if is_larger or is_smaller:
        raise InputError(
            f"{name!r} ranges from {values.min():.3g} to {values.max():.3g}, but from {low:.3g} "
            f"to {high:.3g} in the run's data. Convert it to the run's unit."
        )
