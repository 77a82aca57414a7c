"""CSV files that are safe to open in a spreadsheet, and that read back exactly."""

import csv
import re
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import pandas as pd

from rfesvm.results.files import open_atomically

# A spreadsheet evaluates such a cell as a formula. Leading apostrophes match too, so that the
# escaping is reversible.
_FORMULA = re.compile(r"'*\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# pandas 3.1 parses floats exactly, and deprecates the option.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOAT_OPTIONS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def write_csv(frame: pd.DataFrame, target: str | Path | IO[str]) -> None:
    """Write `frame` without its index, escaping text that a spreadsheet would evaluate.

    Parameters
    ----------
    frame : DataFrame
        The table.
    target : str, Path or text stream
        A file, which is replaced atomically, or an open stream.
    """
    escaped, text = frame.rename(columns=_escape_formula), "".join(map(str, frame.columns))
    for index, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            values = column.dropna().unique()
            text += "".join(map(str, values))
            if any(_escape_formula(value) != value for value in values):
                escaped.isetitem(index, column.map(_escape_formula))
    # Before Python 3.13, minimal quoting leaves a carriage return unquoted, which splits the row.
    quoting = csv.QUOTE_ALL if "\r" in text else csv.QUOTE_MINIMAL
    options = {"index": False, "lineterminator": "\n", "quoting": quoting}
    if not isinstance(target, str | Path):
        escaped.to_csv(target, **options)
        return
    # Excel needs a byte-order mark to read UTF-8; other programs fail on it, so ASCII has none.
    with open_atomically(Path(target), "utf-8" if text.isascii() else "utf-8-sig") as file:
        escaped.to_csv(file, **options)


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


def _escape_formula(value: Any) -> Any:
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
