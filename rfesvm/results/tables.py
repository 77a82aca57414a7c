"""CSV files that are safe to open in a spreadsheet, and that read back exactly."""

import csv
import re
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rfesvm.results.files import open_atomically

# A spreadsheet evaluates such a cell as a formula. Leading apostrophes match too, so that the
# escaping is reversible.
_FORMULA = re.compile(r"'*\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
# pandas 3.1 parses floats exactly, and deprecates the option.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOAT_OPTIONS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}

# The distinct cells of a column, and each row's index into them.
_EncodedColumn = tuple[list[str], np.ndarray]


def write_csv(frame: pd.DataFrame, target: str | Path | IO[str]) -> None:
    """Write `frame` without its index, escaping text that a spreadsheet would evaluate.

    Parameters
    ----------
    frame : DataFrame
        The table.
    target : str, Path or text stream
        A file, which is replaced atomically, or an open stream.
    """
    header = [_format_cell(name) for name in frame.columns]
    columns = [_encode_column(column) for _, column in frame.items()]
    text = "".join(chain(header, *(cells for cells, _ in columns)))
    if not isinstance(target, str | Path):
        _write_with_quoting(target, header, columns, text)
        return
    # Excel needs a byte-order mark to read UTF-8; other programs fail on it, so ASCII has none.
    with open_atomically(Path(target), "utf-8" if text.isascii() else "utf-8-sig") as file:
        # An empty cell needs quotes if it is alone in its row.
        if len(columns) == 1 or _NEEDS_QUOTES.search(text):
            _write_with_quoting(file, header, columns, text)
        else:
            _write_without_quoting(file, header, columns)


def _encode_column(column: pd.Series) -> _EncodedColumn:
    """Format each distinct value once: millions of candidates share a few thousand of them."""
    codes, values = pd.factorize(column)
    return ["", *map(_format_cell, values.tolist())], codes + 1  # code -1 is a missing value


def _write_with_quoting(
    file: IO[str], header: list[str], columns: list[_EncodedColumn], text: str
) -> None:
    # Before Python 3.13, minimal quoting leaves a carriage return unquoted, which splits the row.
    quoting: Any = csv.QUOTE_ALL if "\r" in text else csv.QUOTE_MINIMAL
    writer = csv.writer(file, lineterminator="\n", quoting=quoting)
    writer.writerow(header)
    cells_by_column = (np.array(cells, dtype=object)[codes] for cells, codes in columns)
    writer.writerows(zip(*cells_by_column, strict=True))


def _write_without_quoting(file: Any, header: list[str], columns: list[_EncodedColumn]) -> None:
    """Write with Arrow, which is several times faster but can only quote all text or none."""
    print(*header, sep=",", file=file, flush=True)
    arrays = [pa.DictionaryArray.from_arrays(codes, cells) for cells, codes in columns]
    options = arrow_csv.WriteOptions(include_header=False, quoting_style="none")
    arrow_csv.write_csv(pa.table(arrays, names=header), file.buffer, options)


def read_csv(path: Path, text_pattern: str, required: Collection[str] = ()) -> pd.DataFrame:
    """Invert `write_csv`. Columns whose names match `text_pattern` hold text, never NaN."""
    header = pd.read_csv(path, nrows=0).columns
    if missing := [name for name in required if name not in header]:
        raise ValueError(f"it has no column {missing[0]!r}")
    text_columns = [name for name in header if re.fullmatch(text_pattern, name, re.DOTALL)]
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values={name: [""] for name in header.difference(text_columns)},
        **_EXACT_FLOAT_OPTIONS,
    )
    for name in text_columns:
        is_escaped = frame[name].str.startswith("'")
        frame.loc[is_escaped, name] = frame.loc[is_escaped, name].map(_unescape_formula)
    return frame.rename(columns=_unescape_formula)


def _format_cell(value: Any) -> str:
    text = str(value)
    is_formula = isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
