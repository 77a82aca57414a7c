"""The table that every format is read into: one row per sample, with no roles assigned."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import CellFormat, format_cell, make_id_key, numeric
from rfesvm.cells.categories import normalize_whitespace, unify_spellings
from rfesvm.cells.cell_format import DEFAULT_FORMAT
from rfesvm.cells.tokens import (
    ABOVE,
    CENSORED,
    HAS_UNIT,
    WORD,
    Tokens,
    remove_units,
    tokenize_values,
)
from rfesvm.data.names import NameIndex, make_unique
from rfesvm.formatting import format_quoted_list, quote_text
from rfesvm.notes import Note, Public

# The fields of `Table` that hold column indexes.
_COLUMN_SETS: tuple[str, ...] = ("categorical", "verbatim", "date_columns", "saved_indexes")
_COLUMN_SETS += ("attached", "supplementary")
_COLUMNS = ("id_column", "subject_column", "chosen_label", "default_label")
_SPECIAL_VALUE_NOTES = (
    "Cells with the out-of-range code {codes} were read as missing: {n:,} in {names}.",
    "Cells below the detection limit were read as low values: {n:,} in {names}. Each became "
    "half of its stated limit, or else of the feature's smallest measured value.",
    "Cells above the measuring range were read as high values: {n:,} in {names}. Each became its "
    "stated limit plus 10%, or else the feature's largest value plus 10% of its range.",
)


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
    blocks: dict[str, list[str]] = field(default_factory=dict)  # column names, with data.join
    name: str = ""  # of the file or sheet, as a block
    layout: dict[str, Any] | None = None  # JSON for `Source.layout`, to read another such file
    notes: list[Note] = field(default_factory=list)
    value_notes: dict[int, Note] = field(default_factory=dict)  # notes that quote a column's cells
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
        cell_format = replace(cell_format, decimal_mark=decimal_mark, units=units)
        table = cls(make_unique(names), tokens, get_cells, row_numbers, cell_format)
        table.duplicated_names = {name for name, count in Counter(names).items() if count > 1}
        return table

    @classmethod
    def from_columns(
        cls,
        names: Sequence[str],
        columns: Sequence[np.ndarray] | np.ndarray,
        cell_format: CellFormat = DEFAULT_FORMAT,
    ) -> "Table":
        """Build a table from typed columns. Text is parsed as in a text file."""
        n_samples = len(columns[0]) if len(columns) else 0
        textual = [c for c, values in enumerate(columns) if values.dtype.kind not in "fiu"]
        numbers = [v if v.dtype.kind in "fiu" else np.zeros(n_samples) for v in columns]
        tokens = Tokens.from_numbers(np.array(numbers, float).reshape(len(columns), n_samples))
        if textual:
            values = np.concatenate([columns[column].astype(object) for column in textual])
            tokens[textual] = tokenize_values(values, cell_format).reshape(len(textual), n_samples)
        return cls.from_tokens(
            names,
            tokens.transpose(),
            lambda column: [format_cell(value).strip() for value in columns[column].tolist()],
            np.arange(1, n_samples + 1),
            cell_format,
        )

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def numbers(self) -> np.ndarray:
        """The values, of shape (samples, columns), with NaN for missing cells and words."""
        return self.tokens.numbers

    @property
    def own_columns(self) -> list[int]:
        return [column for column in range(len(self.names)) if column not in self.attached]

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

    def has_non_numeric_cells(self, column: int) -> bool:
        """Return whether a column holds measurements, although some cells are not numbers."""
        if column not in self.word_masks or column in self.categorical:
            return False
        return numeric.has_non_numeric_cells(self.tokens[:, column], self.get_text(column))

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
        tokens = self.tokens[:, np.array(columns, dtype=int)]
        for index, column in enumerate(columns):
            if column in self.word_masks and (booleans := self.get_booleans(column)) is not None:
                tokens[:, index] = Tokens.from_numbers(booleans)
        return tokens

    def infer_cell_format(self, columns: Sequence[int]) -> CellFormat:
        """Return the format of these numeric columns, for `to_frame` and for prediction."""
        names = [self.names[column] for column in columns]
        return numeric.infer_format(self._get_numeric_tokens(columns), names, self.cell_format)

    def describe_special_values(
        self, columns: Sequence[int], cell_format: CellFormat
    ) -> list[Note]:
        """Return the notes on the missing-value codes and censored cells of numeric columns."""
        tokens, names = self._get_numeric_tokens(columns), [self.names[c] for c in columns]
        _, is_sentinel, is_censored = numeric.convert_tokens(tokens, names, cell_format)
        codes = Public(", ".join(map(format_cell, np.unique(tokens.numbers[is_sentinel]))))
        is_above = tokens.has_flag(ABOVE)
        masks = is_sentinel, is_censored & ~is_above, is_above
        notes = []
        for template, mask in zip(_SPECIAL_VALUE_NOTES, masks, strict=True):
            if affected := [names[index] for index in np.flatnonzero(mask.any(axis=0))]:
                listed = Public(format_quoted_list(affected, limit=5))
                notes.append(Note(template, "method", codes=codes, n=mask.sum(), names=listed))
        if declared := self.cell_format.missing_codes:
            template = "Cells with the value {codes} were read as missing."
            notes.append(Note(template, "method", codes=Public(format_quoted_list(declared, "or"))))
        if is_sentinel.any():
            notes.append(Note("data.missing=none reads missing-value codes as numbers."))
        return notes

    def to_frame(
        self, columns: Sequence[int], text_columns: set[int], cell_format: CellFormat
    ) -> pd.DataFrame:
        """Return `columns`: those in `text_columns` as text, and the others as finite floats."""
        current = self.cell_format
        cell_format = replace(cell_format, missing=current.missing, censored=current.censored)
        selected = [column for column in columns if column not in text_columns]
        names = [self.names[column] for column in selected]
        tokens = self._get_numeric_tokens(selected)

        def describe_cell(row: int, index: int) -> tuple[str, str]:
            column = selected[index]
            return quote_text(self.get_cells(column)[row]), self.describe_cell(row, column)

        numeric.check_numbers(tokens, describe_cell)
        numbers = numeric.convert_tokens(tokens, names, cell_format)[0]
        texts = {self.names[c]: self._unify_column(c, current.missing_codes) for c in text_columns}
        parts = pd.DataFrame(numbers, columns=names, copy=False), pd.DataFrame(texts, dtype=object)
        return pd.concat(parts, axis=1)[[self.names[column] for column in columns]]

    def add_value_note(self, column: int, note: Note) -> None:
        """Add a note that quotes the cells of `column`."""
        if previous := self.value_notes.get(column):
            note = Note("{previous} {note}", previous=previous, note=note)
        self.value_notes = self.value_notes | {column: note}

    def select_rows(self, rows: np.ndarray) -> "Table":
        """Return the samples where a mask is true, or at indexes, of which -1 is an empty row."""
        indexes = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows)
        tokens = self.tokens[indexes]
        tokens[indexes < 0] = Tokens.from_numbers(np.array(np.nan))
        return replace(
            self,
            tokens=tokens,
            get_cells=lambda c: np.array([*self.get_cells(c), ""], dtype=object)[indexes].tolist(),
            row_numbers=self.row_numbers[indexes],
            notes=list(self.notes),
        )

    def select_columns(self, columns: Sequence[int]) -> "Table":
        """Return the columns at these indexes."""
        indexes = {column: index for index, column in enumerate(columns)}
        fields: dict[str, Any] = {name: indexes.get(getattr(self, name)) for name in _COLUMNS}
        for name in _COLUMN_SETS:
            fields[name] = {indexes[column] for column in getattr(self, name) & indexes.keys()}
        return replace(
            self,
            names=[self.names[column] for column in columns],
            tokens=self.tokens[:, np.array(columns, dtype=int)],
            get_cells=lambda index: self.get_cells(columns[index]),
            value_notes={indexes[c]: note for c, note in self.value_notes.items() if c in indexes},
            **fields,
        )

    def attach(self, other: "Table", is_metadata: bool = True) -> "Table":
        """Append the columns of `other`, whose rows are the same samples."""
        width = len(self.names)
        fields: dict[str, Any] = {
            name: width + column
            for name in _COLUMNS
            if getattr(self, name) is None and (column := getattr(other, name)) is not None
        }
        for name in _COLUMN_SETS:
            fields[name] = getattr(self, name) | {width + column for column in getattr(other, name)}
        if is_metadata:
            fields["attached"] |= set(range(width, width + len(other.names)))
        units = {**other.cell_format.units, **self.cell_format.units}
        return replace(
            self,
            names=make_unique(self.names + other.names),
            tokens=Tokens.stack_columns([self.tokens, other.tokens]),
            get_cells=lambda c: self.get_cells(c) if c < width else other.get_cells(c - width),
            cell_format=replace(self.cell_format, units=units),
            notes=list(self.notes),
            value_notes=self.value_notes | {width + c: n for c, n in other.value_notes.items()},
            **fields,
        )

    def add_column(self, name: str, cells: Sequence[str]) -> "Table":
        """Attach one column of text."""
        return self.attach(Table.from_columns([name], [np.array(cells, object)], self.cell_format))


def _normalize_header(header: Sequence[str]) -> list[str]:
    return [normalize_whitespace(name) or f"column {n}" for n, name in enumerate(header, start=1)]


def make_column_names(header: Sequence[str]) -> list[str]:
    """Return distinct names. A column without a name is named by its position."""
    return make_unique(_normalize_header(header))


def has_integer_values(numbers: np.ndarray) -> np.ndarray:
    """Return, for each column, whether all its numbers are integers."""
    return ~np.any(np.floor(numbers) < numbers, axis=0)
