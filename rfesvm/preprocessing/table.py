"""An array or data frame as parsed columns, and their imputation and one-hot encoding."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from rfesvm.cells import (
    CellFormat,
    format_cell,
    infer_cell_format,
    is_numeric_column,
    parse_categorical_column,
    parse_numeric_column,
)
from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.problem import expand_feature_indices
from rfesvm.errors import InputError

_NUMERIC_KINDS = "biuf"


@dataclass(frozen=True)
class ParsedColumns:
    """Missing values are NaN in `numbers` and None in `texts`."""

    names: list[str]
    numbers: Floats  # (columns, samples); a categorical column's entries are 0
    texts: dict[str, np.ndarray]
    cell_format: CellFormat

    def select(self, columns: Indices) -> "ParsedColumns":
        names = [self.names[column] for column in columns.tolist()]
        texts = {name: self.texts[name] for name in names if name in self.texts}
        return ParsedColumns(names, self.numbers[columns], texts, self.cell_format)

    def get_categories(self) -> dict[str, list[str]]:
        """Return the sorted categories of each categorical column."""
        return {name: sorted(set(cells) - {None}) for name, cells in self.texts.items()}

    def take_rows(self, rows: Indices) -> "ParsedColumns":
        texts = {name: cells[rows] for name, cells in self.texts.items()}
        return ParsedColumns(self.names, self.numbers.take(rows, axis=1), texts, self.cell_format)


def convert_data_frame(X: Any) -> Any:
    """Return a data frame of any library as a pandas DataFrame, and anything else unchanged."""
    if isinstance(X, pd.DataFrame) or not nw.dependencies.is_into_dataframe(X):
        return X
    return nw.from_native(X, eager_only=True).to_pandas()


def convert_to_table(X: np.ndarray | pd.DataFrame, names: Sequence[str]) -> ParsedColumns:
    """Parse training data, and infer each column's type and the format of its cells."""
    names = list(names)
    numbers, other_columns = _split_numeric_columns(X, names, set())
    texts, unparsed = {}, {}
    for index, column in other_columns.items():
        cells = column.to_numpy(dtype=object, na_value=None)
        if column.dtype == "category":
            texts[names[index]] = _format_cells(cells)
            continue
        try:
            numbers[index] = cells.astype(float)
        except (TypeError, ValueError):
            if is_numeric_column(cells):
                unparsed[index] = cells
            else:
                texts[names[index]] = parse_categorical_column(cells)
    cell_format = infer_cell_format({names[index]: cells for index, cells in unparsed.items()})
    for index, cells in unparsed.items():
        numbers[index] = parse_numeric_column(cells, names[index], cell_format)
    _check_finite(numbers, names)
    if isinstance(X, pd.DataFrame) or other_columns:
        # New data may have a censored cell in any column, and its value follows from the range.
        ranges = _compute_ranges(numbers, names, texts) | dict(cell_format.ranges)
        cell_format = replace(cell_format, ranges=ranges)
    return ParsedColumns(names, numbers, texts, cell_format)


def parse_new_samples(
    X: np.ndarray | pd.DataFrame,
    names: list[str],
    categories: Mapping[str, list[str]],
    cell_format: CellFormat,
) -> ParsedColumns:
    """Parse new data with the column types, spellings and cell format of the training data."""
    has_codes = cell_format.sentinels or cell_format.missing or cell_format.censored
    parsed_names = {*names} if has_codes else {*categories, *cell_format.percent_columns}
    numbers, other_columns = _split_numeric_columns(X, names, parsed_names)
    texts = {}
    for index, column in other_columns.items():
        name, cells = names[index], column.to_numpy(dtype=object, na_value=None)
        if name in categories:
            texts[name] = parse_categorical_column(cells, categories[name], cell_format)
        elif name in parsed_names or any(isinstance(cell, str) for cell in cells):
            numbers[index] = parse_numeric_column(cells, name, cell_format)
        else:
            numbers[index] = _cast_to_floats(cells, name)
    _check_finite(numbers, names)
    return ParsedColumns(names, numbers, texts, cell_format)


def convert_to_sites(
    sites: Any, n_samples: int, training_sites: list[str] | None = None
) -> np.ndarray:
    """Return each sample's site as text, in its training spelling, or None where it is missing."""
    if sites is None or np.shape(sites) != (n_samples,):
        found = "None" if sites is None else f"shape {np.shape(sites)}"
        raise InputError(f"sites must give the site of each of {n_samples} samples; got {found}.")
    cells = pd.Series(np.asarray(sites, dtype=object)).to_numpy(dtype=object, na_value=None)
    if training_sites is None:
        return _format_cells(cells)
    return parse_categorical_column(cells, training_sites)


def _split_numeric_columns(
    X: np.ndarray | pd.DataFrame, names: list[str], parsed_names: set[str]
) -> tuple[Floats, dict[int, pd.Series]]:
    """Return the columns of a numeric dtype as an array, and the others and `parsed_names`."""
    if isinstance(X, np.ndarray) and X.dtype.kind in _NUMERIC_KINDS and not parsed_names:
        return np.ascontiguousarray(X.T, dtype=float), {}  # may be a view, which nothing modifies
    frame = pd.DataFrame(X)
    kinds = [dtype.kind for dtype in frame.dtypes]
    is_numeric = np.array(
        [
            kind in _NUMERIC_KINDS and name not in parsed_names
            for name, kind in zip(names, kinds, strict=True)
        ],
        dtype=bool,
    )
    if is_numeric.all():
        return np.ascontiguousarray(frame.to_numpy(dtype=float, na_value=np.nan).T), {}
    numbers = np.zeros(frame.shape[::-1])
    numbers[is_numeric] = frame.iloc[:, is_numeric].to_numpy(dtype=float, na_value=np.nan).T
    other_columns = {index: frame.iloc[:, index] for index in np.flatnonzero(~is_numeric).tolist()}
    for index, column in other_columns.items():
        if kinds[index] in "mMc":
            raise InputError(
                f"Column {names[index]!r} must be numeric or text; got dtype {column.dtype}."
            )
    return numbers, other_columns


def _format_cells(cells: np.ndarray) -> np.ndarray:
    """Return declared categories as text, without merging spellings."""
    return np.array([format_cell(cell) or None for cell in cells], dtype=object)


def _cast_to_floats(cells: np.ndarray, name: str) -> Floats:
    try:
        return cells.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} must be numeric: {error}.") from None


def _check_finite(numbers: Floats, names: list[str]) -> None:
    if np.isinf(numbers).any():
        column, row = np.argwhere(np.isinf(numbers))[0]
        raise InputError(f"Column {names[column]!r} has an infinite value in row {row + 1}.")


def _compute_ranges(
    numbers: Floats, names: list[str], texts: Mapping[str, Any]
) -> dict[str, tuple[float, float]]:
    lows, highs = np.fmin.reduce(numbers, axis=1).tolist(), np.fmax.reduce(numbers, axis=1).tolist()
    return {
        name: (low, high)
        for name, low, high in zip(names, lows, highs, strict=True)
        if low <= high and name not in texts
    }


@dataclass(frozen=True)
class Encoding:
    """Imputes the median or the most frequent category, and one-hot encodes categories."""

    names: list[str]
    categories: dict[str, list[str]]
    fill_values: Floats  # (encoded columns,)

    @classmethod
    def fit(cls, table: ParsedColumns) -> Self:
        categories = {name: values or [""] for name, values in table.get_categories().items()}
        modes = {}
        for name, values in categories.items():
            counts = Counter(table.texts[name])
            modes[name] = np.argmax([counts[value] for value in values])
        starts = _compute_starts(table.names, categories)
        fill_values = np.repeat(_compute_medians(table.numbers), np.diff(starts))
        for index, name in enumerate(table.names if modes else ()):
            if name in modes:
                fill_values[starts[index] + modes[name]] = 1.0
        return cls(table.names, categories, fill_values)

    @cached_property
    def starts(self) -> Indices:
        """Feature f has the encoded columns `starts[f]:starts[f + 1]`."""
        return _compute_starts(self.names, self.categories)

    def transform(self, table: ParsedColumns) -> Floats:
        """Return a new (encoded columns, samples) array. An unseen category is all zeros."""
        encoded = np.repeat(table.numbers, np.diff(self.starts), axis=0)
        for index, name in enumerate(self.names if self.categories else ()):
            if name in self.categories:
                cells = table.texts[name]
                block = encoded[self.starts[index] : self.starts[index + 1]]
                block[:] = cells == np.array(self.categories[name], dtype=object)[:, None]
                block[:, [cell is None for cell in cells]] = np.nan
        np.copyto(encoded, self.fill_values[:, None], where=np.isnan(encoded))
        return encoded

    def select(self, features: Indices) -> "Encoding":
        names = [self.names[feature] for feature in features.tolist()]
        categories = {name: self.categories[name] for name in names if name in self.categories}
        columns = expand_feature_indices(self.starts, features)
        return Encoding(names, categories, self.fill_values[columns])

    def get_column_names(self) -> list[str]:
        return [
            name if category is None else f"{name} = {category}"
            for name in self.names
            for category in self.categories.get(name, [None])
        ]


def _compute_starts(names: list[str], categories: dict[str, list[str]]) -> Indices:
    if not categories:
        return np.arange(len(names) + 1)
    widths = [len(categories[name]) if name in categories else 1 for name in names]
    return np.cumsum([0, *widths])


def _compute_medians(columns: Floats) -> Floats:
    """Return the median of each column's observed values, or 0 if it has none."""
    # Sorting puts NaN last, and is many times faster than nanmedian on a wide table.
    sorted_values = np.sort(columns, axis=1)
    counts = np.full(len(columns), columns.shape[1])
    incomplete = np.flatnonzero(np.isnan(sorted_values[:, -1]))
    counts[incomplete] -= np.isnan(sorted_values[incomplete]).sum(axis=1)
    indices = np.arange(len(columns))
    lower, upper = sorted_values[indices, (counts - 1) // 2], sorted_values[indices, counts // 2]
    return np.where(counts > 0, lower / 2 + upper / 2, 0.0)
