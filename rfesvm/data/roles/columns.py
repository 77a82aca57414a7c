"""Resolve the column names and positions that settings give."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence

from rfesvm.cells import make_id_key
from rfesvm.data.parsing.table import Table
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text
from rfesvm.settings.data import Scalar, Scalars

_MIN_UNIQUE_WORD_LENGTH = 6  # a word this long does not occur in another cell by chance
# Three letters or digits, or two CJK characters.
_WORD = re.compile(r"[^\W\d_]{3,}|\d{3,}|[^\W\x00-\u2e7f]{2,}")


def find_column(table: Table, name: Scalar, setting: str) -> int:
    """Return the index of a column given by name or else by position (1 first, -1 last)."""
    n_columns = len(table.names)
    if re.fullmatch(r"-\d+", str(name)):
        # The normalized key of "-1" would match a column named "1".
        column = table.names.index(str(name)) if str(name) in table.names else None
    else:
        column = table.name_index.find(name)
    if column is not None:
        return column
    if not re.fullmatch(r"-?\d+", str(name)):
        raise InputError(
            f"data.{setting}: the table has no column {quote_text(name)}. "
            f"{table.name_index.suggest(name)}"
        )
    position = int(name)
    if not 1 <= abs(position) <= n_columns:
        raise InputError(
            f"data.{setting}: the table has no column named {position}, and positions run from "
            f"1 to {n_columns}, or from -1 for the last."
        )
    return position - 1 if position > 0 else n_columns + position


def find_columns(table: Table, names: Scalars, setting: str) -> list[int]:
    """Return the columns of names, positions and patterns such as ``IL*``, in one or a list."""
    if isinstance(names, str) and names and table.name_index.find(names) is not None:
        names = [names]
    columns = []
    for name in split_values(names):
        matches = table.name_index.find_all(name) if re.search("[*?]", name) else []
        columns += matches or [find_column(table, name, setting)]
    return list(dict.fromkeys(columns))


def find_copies(table: Table, columns: Sequence[int], ids: Iterable[int]) -> set[int]:
    """Return `columns`, and the `ids`, text and attached columns that repeat their values.

    A value may be embedded in another, as a name is in a file path.
    """

    def get_keys(column: int) -> tuple[str, ...]:
        return tuple(map(make_id_key, table.get_cells(column)))

    contents = {get_keys(column) for column in columns}
    candidates = {*ids, *table.word_masks, *table.attached} if contents else ()
    words = [_split_distinctive_words(table.get_cells(column)) for column in columns]
    return {*columns} | {
        column
        for column in candidates
        if (keys := get_keys(column)) in contents or any(_embeds_words(keys, w) for w in words)
    }


def split_values(values: Scalars, unsplit_values: Container[str] = ()) -> list[str]:
    """Convert a list setting to strings, splitting a string that is not in `unsplit_values`."""
    if values is None or (isinstance(values, str) and not values):
        return []
    if isinstance(values, str):
        return [values] if values in unsplit_values else [v.strip() for v in values.split(",")]
    return [str(value) for value in values] if isinstance(values, Iterable) else [str(values)]


def _split_distinctive_words(cells: Sequence[str]) -> list[set[str]]:
    """Return each cell's words and numbers, without short ones and those that most cells have."""
    words = [set(_WORD.findall(make_id_key(cell.replace(" ", "_")))) for cell in cells]
    counts = Counter(word for row_words in words for word in row_words)
    return [{w for w in row if counts[w] <= max(1, len(cells) / 3)} for row in words]


def _embeds_words(cells: Sequence[str], words: Sequence[set[str]]) -> bool:
    """Whether most cells contain one of their row's `words`, or any contains a long one."""
    matches = [[w for w in row if w in cell] for cell, row in zip(cells, words, strict=True) if row]
    has_long_match = any(len(word) >= _MIN_UNIQUE_WORD_LENGTH for row in matches for word in row)
    return has_long_match or 2 * sum(map(bool, matches)) > len(matches)
