"""A sheet or a text file as a rectangle of cells, before its header is known."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfesvm.cells import CellFormat, format_cell
from rfesvm.cells.tokens import EMPTY, Tokens, tokenize_cells
from rfesvm.data.limits import check_shape
from rfesvm.errors import InputError

_BLANKS = " \t\r\n\0\xa0\u3000\u200b\ufeff"

Line = tuple[int, str]  # with its number in the file, from 1
Record = tuple[int, list[Any]]  # the number of its first line, and its fields


@dataclass(frozen=True)
class Grid:
    """Cell (i, j) is text[row_offsets[i] + column_offsets[j]], so cropping copies no text."""

    text: pa.Array
    tokens: Tokens
    row_offsets: np.ndarray
    column_offsets: np.ndarray
    row_numbers: np.ndarray  # in the file, from 1
    column_numbers: np.ndarray
    field_counts: np.ndarray | None = None  # of each line of a text file

    @classmethod
    def from_records(
        cls, records: Iterable[Record], cell_format: CellFormat, is_text: bool
    ) -> "Grid":
        """Build a grid from rows of text or of typed values. Empty rows are omitted."""
        rows, typed_masks, row_numbers, field_counts, width = [], [], [], [], 0
        for number, values in records:
            cells = values[:] if is_text else [format_cell(value) for value in values]
            while cells and not cells[-1].strip(_BLANKS):
                cells.pop()
            if cells:
                rows.append(pc.utf8_trim(pa.array(cells, pa.string()), _BLANKS))
                typed_masks.append([] if is_text else [not isinstance(v, str) for v in values])
                row_numbers.append(number)
                field_counts.append(len(values))
                width = max(width, len(cells))
                check_shape(len(rows), width)
        padding = pa.array([""] * width, pa.string())
        is_typed = np.zeros((len(rows), width), dtype=bool)
        text = pa.concat_arrays([p for r in rows for p in (r, padding[len(r) :])] or [padding])
        rows.clear()
        for row, mask in enumerate(typed_masks):
            is_typed[row, : len(mask)] = mask[:width]
        return cls(
            text,
            tokenize_cells(text, cell_format, is_typed.ravel()).reshape(*is_typed.shape),
            row_offsets=np.arange(len(is_typed)) * width,
            column_offsets=np.arange(width),
            row_numbers=np.array(row_numbers, dtype=int),
            column_numbers=np.arange(1, width + 1),
            field_counts=np.array(field_counts, dtype=int) if is_text else None,
        )

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def width(self) -> int:
        return len(self.column_numbers)

    @property
    def kinds(self) -> np.ndarray:
        return self.tokens.kinds

    @property
    def is_filled(self) -> np.ndarray:
        return self.kinds != EMPTY

    def get_row(self, row: int) -> list[str]:
        return self.text.take(self.row_offsets[row] + self.column_offsets).to_pylist()

    def get_column(self, column: int) -> list[str]:
        return self.text.take(self.row_offsets + self.column_offsets[column]).to_pylist()

    def crop(self, rows: slice | np.ndarray, columns: slice | np.ndarray = slice(None)) -> "Grid":
        offsets = self.row_offsets[rows], self.column_offsets[columns]
        numbers = self.row_numbers[rows], self.column_numbers[columns]
        counts = None if self.field_counts is None else self.field_counts[rows]
        return Grid(self.text, self.tokens[rows][:, columns], *offsets, *numbers, counts)

    def transpose(self) -> "Grid":
        offsets = self.column_offsets, self.row_offsets
        return Grid(
            self.text, self.tokens.transpose(), *offsets, self.column_numbers, self.row_numbers
        )


def list_lines(text: str, start: int = 1) -> list[Line]:
    """Return the numbered lines that are not blank."""
    return [item for item in enumerate(text.split("\n"), start) if item[1].strip()]


def split_records(lines: Sequence[Line], separator: str) -> Iterator[Record]:
    """Yield the fields of each record. A space as `separator` means any whitespace."""
    texts = ((" ".join(line.split()) if separator == " " else line) + "\n" for _, line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        while reader.line_num < len(lines):
            number = lines[reader.line_num][0]
            yield number, next(reader)
    except csv.Error as error:
        raise InputError(
            f"Row {number} has a quote that does not close its field ({error}). "
            "Correct the quotes, or check whether the file is truncated."
        ) from None
