"""The table that every format is read into: one row per sample, with no roles assigned."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import CellFormat, format_cell, make_id_key, normalize_whitespace, numeric
from rfesvm.cells.categories import unify_spellings
from rfesvm.cells.cell_format import DEFAULT_FORMAT
from rfesvm.cells.columns import tokenize_values
from rfesvm.cells.tokens import ABOVE, CENSORED, HAS_UNIT, WORD, Tokens
from rfesvm.cells.units import remove_units
from rfesvm.data.names import NameIndex, format_quoted_list, make_unique, quote_text

_COLUMN_SETS = ("categorical", "verbatim", "date_columns", "saved_indexes", "attached")


@dataclass
class Table:
    """The numbers are one matrix. The text of a column is fetched on demand."""

    names: list[str]
    tokens: Tokens  # (samples, columns)
    get_cells: Callable[[int], list[str]]  # the text of a column, as written
    row_numbers: np.ndarray  # of each sample in the file, from 1
    cell_format: CellFormat = DEFAULT_FORMAT  # the decimal mark and the declared codes
    transposed: bool = False
    # Sets of column indexes.
    categorical: set[int] = field(default_factory=set)  # declared by the format
    verbatim: set[int] = field(default_factory=set)  # declared categories: spellings never merge
    date_columns: set[int] = field(default_factory=set)  # declared by the format
    saved_indexes: set[int] = field(default_factory=set)
    attached: set[int] = field(default_factory=set)  # sample metadata, or from another table
    supplementary: set[int] = field(default_factory=set)  # attached, but never the guessed label
    id_column: int | None = None  # the sample ids, if the format or the label table proves it
    subject_column: int | None = None  # the label table's ids, if several samples share one
    chosen_label: int | None = None  # by data.labels_from
    default_label: int | None = None  # by the format's convention
    # Without a header, names are positions. These count the empty columns cut off on each side.
    margins: tuple[int, int] | None = None
    # The value of a numbered column that the file omits, by the word in its name.
    implicit_values: dict[str, float] = field(default_factory=dict)
    duplicated_names: set[str] = field(default_factory=set)
    layout: dict[str, Any] | None = None  # a `SampleLayout`, to read a file without a label table
    notes: list[str] = field(default_factory=list)
    value_notes: dict[int, str] = field(default_factory=dict)  # notes that quote a column's cells
    _texts: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_tokens(
        cls,
        header: Sequence[str],
        tokens: Tokens,
        get_cells: Callable[[int], list[str]],
        row_numbers: np.ndarray,
        cell_format: CellFormat,
        prefers_comma: bool = False,
    ) -> "Table":
        """Build a table, and resolve the notation of `tokens` in place."""
        names = _normalize_header(header)
        units = remove_units(tokens, names, get_cells, cell_format)
        decimal_mark = numeric.infer_decimal_mark(tokens, cell_format.decimal_mark, prefers_comma)
        numeric.resolve_notation(tokens, decimal_mark)
        numeric.fill_censored(tokens)
        counts = Counter(names if len(set(names)) < len(names) else ())
        duplicated = {name for name, count in counts.items() if count > 1}
        return cls(
            make_unique(names) if duplicated else names,
            tokens,
            get_cells,
            row_numbers,
            replace(cell_format, decimal_mark=decimal_mark, units=units),
            duplicated_names=duplicated,
        )

    @classmethod
    def from_matrix(
        cls,
        matrix: np.ndarray,
        names: Sequence[str] | None = None,
        cell_format: CellFormat = DEFAULT_FORMAT,
    ) -> "Table":
        """Build a table from a numeric matrix of shape (samples, columns)."""
        table = cls.from_tokens(
            names or [""] * matrix.shape[1],
            Tokens.from_numbers(matrix),
            lambda column: [format_cell(value) for value in matrix[:, column].tolist()],
            np.arange(1, len(matrix) + 1),
            cell_format,
        )
        table.margins = None if names else (0, 0)
        return table

    @classmethod
    def from_columns(
        cls,
        names: Sequence[str],
        columns: Sequence[np.ndarray],
        cell_format: CellFormat = DEFAULT_FORMAT,
    ) -> "Table":
        """Build a table from typed columns. Text is parsed as in a text file."""
        sample_count = len(columns[0]) if columns else 0
        is_numeric = np.array([values.dtype.kind in "fiu" for values in columns], dtype=bool)
        numbers = np.empty((sample_count, len(columns)), order="F")
        for column in np.flatnonzero(is_numeric).tolist():
            numbers[:, column] = columns[column]
        tokens = Tokens.from_numbers(numbers)
        if textual := np.flatnonzero(~is_numeric).tolist():
            values = np.concatenate([columns[column].astype(object) for column in textual])
            parsed = tokenize_values(values, cell_format).reshape(len(textual), sample_count)
            tokens[:, textual] = parsed.transpose()
        return cls.from_tokens(
            names,
            tokens,
            lambda column: [format_cell(value).strip() for value in columns[column].tolist()],
            np.arange(1, sample_count + 1),
            cell_format,
        )

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def numbers(self) -> np.ndarray:
        """The values, of shape (samples, columns), with NaN for missing cells and words."""
        return self.tokens.numbers

    @cached_property
    def word_masks(self) -> dict[int, np.ndarray]:
        """For each column that has words, the mask of those cells."""
        is_word = self.tokens.kinds == WORD
        return {int(column): is_word[:, column] for column in np.flatnonzero(is_word.any(axis=0))}

    @cached_property
    def name_index(self) -> NameIndex:
        return NameIndex(self.names)

    def describe_cell(self, sample: int, column: int) -> str:
        """Return the location of a cell in the file."""
        sample_axis, name_axis = ("column", "row") if self.transposed else ("row", "column")
        name = quote_text(self.names[column])
        return f"{sample_axis} {self.row_numbers[sample]}, {name_axis} {name}"

    def is_text(self, column: int) -> bool:
        """Return whether a column is declared categorical, or has words that are not booleans."""
        if column in self.word_masks:
            return self.get_booleans(column) is None
        return column in self.categorical

    def has_plain_numbers(self, column: int) -> bool:
        """Return whether a column has no word, unit or limit, so that its numbers name classes."""
        has_notation = self.tokens[:, column].has_flag(HAS_UNIT | CENSORED).any()
        return column not in self.word_masks and not has_notation

    def has_stray_words(self, column: int) -> bool:
        """Return whether a column holds measurements, although some cells are not numbers."""
        if column not in self.word_masks or column in self.categorical:
            return False
        return numeric.has_stray_words(self.tokens[:, column], self.get_text(column))

    def get_text(self, column: int) -> np.ndarray:
        """Return a column as classes: one spelling per value, and None where it is missing."""
        if column not in self._texts:
            # data.missing=0 is meant for intensities, and not for the class 0.
            codes = [code for code in self.cell_format.missing_codes if code != "0"]
            self._texts[column] = self._mask_missing(column, self._unify_column(column, codes))
        return self._texts[column]

    def get_ids(self, column: int) -> np.ndarray:
        """Return a column as `get_text` does, except that 1.1 and 1.10 differ."""
        ids = unify_spellings(self.get_cells(column), make_key=make_id_key)
        return self._mask_missing(column, ids)

    def get_codes(self, column: int) -> np.ndarray:
        """Return the values of `get_text` numbered from 0, with -1 where they are missing."""
        if column in self.word_masks:
            return pd.factorize(self.get_text(column))[0]
        values = self.numbers[:, column]
        if codes := list(filter(None, numeric.parse_numeric_codes(self.cell_format.missing))):
            values = np.where(np.isin(values, codes), np.nan, values)
        return pd.factorize(values)[0]

    def get_id_codes(self, column: int) -> np.ndarray:
        """Return the values of `get_ids` numbered from 0, with -1 where they are missing."""
        return pd.factorize(self.get_ids(column))[0]

    def get_booleans(self, column: int) -> np.ndarray | None:
        """Return a column of true and false as 1, 0 and NaN, or None for any other column."""
        if column not in self.word_masks:
            return None
        return numeric.parse_booleans(self.get_text(column).tolist())

    def _unify_column(self, column: int, missing: Sequence[str]) -> np.ndarray:
        cells = self.get_cells(column)
        declared = {*map(normalize_whitespace, cells)} - {""} if column in self.verbatim else ()
        return unify_spellings(cells, missing, categories=sorted(declared))

    def _mask_missing(self, column: int, values: np.ndarray) -> np.ndarray:
        if column not in self.word_masks and column not in self.verbatim:
            values[np.isnan(self.numbers[:, column])] = None
        return values

    def _get_numeric_tokens(self, columns: Sequence[int]) -> Tokens:
        """Return the tokens of `columns`, with booleans as numbers."""
        is_range = len(columns) and list(columns) == list(range(columns[0], columns[-1] + 1))
        if is_range and self.word_masks.keys().isdisjoint(columns):
            return self.tokens[:, columns[0] : columns[-1] + 1]
        tokens = self.tokens[:, np.array(columns, dtype=int)]
        for index, column in enumerate(columns):
            if column in self.word_masks and (booleans := self.get_booleans(column)) is not None:
                tokens[:, index] = Tokens.from_numbers(booleans)
        return tokens

    def infer_cell_format(self, columns: Sequence[int]) -> CellFormat:
        """Return the format of these numeric columns, for `to_frame` and for prediction."""
        names = [self.names[column] for column in columns]
        return numeric.infer_format(self._get_numeric_tokens(columns), names, self.cell_format)

    def describe_special_values(self, columns: Sequence[int], cell_format: CellFormat) -> list[str]:
        """Return summary lines on the sentinels and censored cells of these numeric columns."""
        tokens = self._get_numeric_tokens(columns)
        special = numeric.find_special_columns(tokens, cell_format)
        tokens, names = tokens[:, special], [self.names[columns[index]] for index in special]
        _, is_sentinel, is_censored = numeric.convert_tokens(tokens, names, cell_format)

        def describe_mask(mask: np.ndarray) -> str:
            affected = [names[index] for index in np.flatnonzero(mask.any(axis=0))]
            return f"{mask.sum():,} in {format_quoted_list(affected, limit=5)}"

        lines = []
        if is_sentinel.any():
            codes = ", ".join(map(format_cell, np.unique(tokens.numbers[is_sentinel])))
            lines.append(
                f"Cells with the code {codes}, read as missing: {describe_mask(is_sentinel)}. "
                "data.missing=none reads them as numbers."
            )
        is_above = tokens.has_flag(ABOVE)
        for mask, description in (
            (is_censored & ~is_above, "below the detection limit, read as low values"),
            (is_above, "above the measuring range, read as high values"),
        ):
            if mask.any():
                lines.append(f"Cells {description}: {describe_mask(mask)}.")
        return lines

    def to_frame(
        self, columns: Sequence[int], text_columns: set[int], cell_format: CellFormat | None = None
    ) -> pd.DataFrame:
        """Return `columns`: those in `text_columns` as text, and the others as finite floats.

        Missing-value codes that are numbers are replaced only if `cell_format` is given.
        """
        if cell_format is None:
            cell_format = DEFAULT_FORMAT
        else:
            current = self.cell_format
            cell_format = replace(cell_format, missing=current.missing, censored=current.censored)
        selected = [column for column in columns if column not in text_columns]
        names = [self.names[column] for column in selected]
        tokens = self._get_numeric_tokens(selected)
        numeric.check_numbers(
            tokens,
            lambda sample, index: (
                quote_text(self.get_cells(selected[index])[sample]),
                self.describe_cell(sample, selected[index]),
            ),
        )
        numbers = numeric.convert_tokens(tokens, names, cell_format)[0]
        frame = pd.DataFrame(numbers, columns=names, copy=False)
        if len(selected) == len(columns):
            return frame
        selected = [column for column in columns if column in text_columns]
        text = np.array([self._unify_column(c, cell_format.missing_codes) for c in selected])
        names = [self.names[column] for column in selected]
        frame = pd.concat([frame, pd.DataFrame(text.T, columns=names, dtype=object)], axis=1)
        return frame[[self.names[column] for column in columns]]

    def select_rows(self, rows: np.ndarray) -> "Table":
        """Return the samples at these indexes, or where this mask is true."""
        indexes = np.arange(len(self))[rows]

        def get_cells(column: int) -> list[str]:
            return np.array(self.get_cells(column), dtype=object)[indexes].tolist()

        return replace(
            self,
            tokens=self.tokens[indexes],
            get_cells=get_cells,
            row_numbers=self.row_numbers[indexes],
            notes=list(self.notes),
        )

    def attach(self, other: "Table", order: np.ndarray) -> "Table":
        """Append the columns of `other`. Its row order[i] belongs to sample i; -1 means none."""
        width = len(self.names)
        tokens = other.tokens[order]
        tokens[order < 0] = Tokens.from_numbers(np.array(np.nan))

        def get_cells(column: int) -> list[str]:
            if column < width:
                return self.get_cells(column)
            return np.array([*other.get_cells(column - width), ""], dtype=object)[order].tolist()

        column_sets: dict[str, Any] = {
            name: getattr(self, name) | {width + column for column in getattr(other, name)}
            for name in _COLUMN_SETS
        }
        column_sets["attached"] |= set(range(width, width + len(other.names)))
        return replace(
            self,
            names=make_unique(self.names + other.names),
            tokens=Tokens.stack_columns([self.tokens, tokens]),
            get_cells=get_cells,
            notes=list(self.notes),
            **column_sets,
        )

    def add_column(self, name: str, cells: Sequence[str]) -> "Table":
        """Attach one column of text."""
        other = Table.from_columns([name], [np.array(cells, dtype=object)], self.cell_format)
        return self.attach(other, np.arange(len(self)))


def _normalize_header(header: Sequence[str]) -> list[str]:
    return [normalize_whitespace(name) or f"column {n}" for n, name in enumerate(header, start=1)]


def make_column_names(header: Sequence[str]) -> list[str]:
    """Return distinct names. A column without a name is named by its position."""
    return make_unique(_normalize_header(header))


def has_integer_values(numbers: np.ndarray) -> np.ndarray:
    """Return, for each column, whether all its numbers are integers."""
    if numbers.ndim == 1:
        return has_integer_values(numbers[:, None])[0]
    # The first rows rule out most columns of measurements.
    is_integer = ~np.any(np.floor(numbers[:5]) < numbers[:5], axis=0)
    candidates = numbers[:, is_integer]
    is_integer[is_integer] = ~np.any(np.floor(candidates) < candidates, axis=0)
    return is_integer
