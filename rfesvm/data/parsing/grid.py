"""A sheet or a text file as a rectangle of cells, before its header is known."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfesvm.cells import format_cell
from rfesvm.cells.tokens import EMPTY, Tokens, tokenize_cells
from rfesvm.data.limits import check_byte_count, check_shape

if TYPE_CHECKING:
    from rfesvm.data.source import Source

FIELD_SEPARATOR = "\x1f"  # ASCII's unit separator

_BLANKS = " \t\r\n\0\xa0\u3000\u200b\ufeff"
_BLOCK_SIZE = 1 << 18

Selection = slice | np.ndarray


@dataclass(frozen=True)
class Grid:
    """Cell (i, j) is text[row_offsets[i] + column_offsets[j]], so cropping copies no text."""

    text: pa.Array
    row_offsets: np.ndarray
    column_offsets: np.ndarray
    tokens: Tokens
    row_numbers: np.ndarray  # in the file, from 1
    column_numbers: np.ndarray
    field_counts: np.ndarray | None = None  # of each line of a text file

    @classmethod
    def from_records(
        cls,
        records: Iterable[tuple[int, str]],
        source: "Source",
        typed_masks: Mapping[int, np.ndarray] | None = None,
    ) -> "Grid":
        """Build a grid from numbered rows whose fields are joined by `FIELD_SEPARATOR`.

        Empty rows are omitted. `typed_masks` marks, by row number, the cells stored as numbers.
        """
        lines, row_numbers, field_counts = [], [], []
        width = character_count = 0
        transpose = source.expected_transpose
        for number, record in records:
            if line := record.rstrip(_BLANKS + FIELD_SEPARATOR):
                used_count = line.count(FIELD_SEPARATOR) + 1
                lines.append((line, used_count))
                row_numbers.append(number)
                field_counts.append(used_count + record.count(FIELD_SEPARATOR, len(line)))
                width = max(width, used_count)
                character_count += len(line)
                check_shape(len(lines), width, transpose)
                check_byte_count(character_count)
        shape = len(lines), width
        text = _split_fields(lines, width)
        is_typed: np.ndarray | None = None
        if typed_masks is not None:
            is_typed = np.zeros(shape, dtype=bool)
            for mask, number in zip(is_typed, row_numbers, strict=True):
                mask[: len(typed_masks[number])] = typed_masks[number][:width]
            is_typed = is_typed.ravel()
        return cls(
            text=text,
            row_offsets=np.arange(shape[0]) * width,
            column_offsets=np.arange(width),
            tokens=tokenize_cells(text, source.initial_format, is_typed).reshape(*shape),
            row_numbers=np.array(row_numbers, dtype=int),
            column_numbers=np.arange(1, width + 1),
            field_counts=np.array(field_counts, dtype=int),
        )

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any]], source: "Source") -> "Grid":
        """Build a grid from rows of typed values."""
        typed_masks: dict[int, np.ndarray] = {}

        def format_row(number: int, row: Sequence[Any]) -> tuple[int, str]:
            typed_masks[number] = np.array([type(value) is not str for value in row], dtype=bool)
            cells = [format_cell(value).replace(FIELD_SEPARATOR, " ") for value in row]
            return number, FIELD_SEPARATOR.join(cells)

        records = (format_row(number, row) for number, row in enumerate(rows, 1) if len(row))
        return cls.from_records(records, source, typed_masks)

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

    def crop(self, rows: Selection, columns: Selection = slice(None)) -> "Grid":
        return replace(
            self,
            row_offsets=self.row_offsets[rows],
            column_offsets=self.column_offsets[columns],
            tokens=self.tokens[rows][:, columns],
            row_numbers=self.row_numbers[rows],
            column_numbers=self.column_numbers[columns],
            field_counts=None if self.field_counts is None else self.field_counts[rows],
        )

    def transpose(self) -> "Grid":
        return Grid(
            text=self.text,
            row_offsets=self.column_offsets,
            column_offsets=self.row_offsets,
            tokens=self.tokens.transpose(),
            row_numbers=self.column_numbers,
            column_numbers=self.row_numbers,
        )


def _split_fields(lines: list[tuple[str, int]], width: int) -> pa.Array:
    """Return the trimmed cells in row-major order. Empties `lines` to limit the peak memory."""
    blocks = [pa.array([], pa.string())]
    step = max(1, _BLOCK_SIZE // max(width, 1))
    while lines:
        text = FIELD_SEPARATOR.join(
            line + FIELD_SEPARATOR * (width - used_count) for line, used_count in lines[:step]
        )
        del lines[:step]
        cells = pc.split_pattern(pa.array([text]), FIELD_SEPARATOR).flatten()
        has_blanks = any(blank in text for blank in _BLANKS)
        blocks.append(pc.utf8_trim(cells, _BLANKS) if has_blanks else cells)
    return pa.concat_arrays(blocks)
