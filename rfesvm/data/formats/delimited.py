"""CSV, TSV and whitespace-separated text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rfesvm.cells.cell_format import MISSING_CODES
from rfesvm.data.parsing.grid import Grid, Line, Record, list_lines, split_records
from rfesvm.data.parsing.layout import build_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import MAX_LISTED_ITEMS, format_list
from rfesvm.notes import Note, Public

_HEAD_LINES = 60
_MARKDOWN_RULE = r"(?=[^|]*\|)\|? ?:?---[-:| ]*\s*"
_QUOTED_LINE = r'"((?=[^\n]*[,;\t|])(?:[^"]++|"")*+)"\s*'


def read_delimited(text: str, source: Source) -> Table:
    lines = [item for item in list_lines(text) if not re.fullmatch(_MARKDOWN_RULE, item[1])]
    fences = [index for index, (_, line) in enumerate(lines) if line.startswith(("```", "~~~"))]
    if fences:
        lines = lines[fences[0] + 1 : [*fences, len(lines)][1]]
    lines, comments = _remove_comments(lines)
    # After a wrong import, a spreadsheet saves each line as one quoted field.
    if all(re.fullmatch(_QUOTED_LINE, line) for _, line in lines):
        lines = [(number, line.strip()[1:-1].replace('""', '"')) for number, line in lines]
    separator = _find_separator([line for _, line in lines[:_HEAD_LINES]])
    # A short file may lack its last value by chance.
    is_open = [line.endswith(separator) for _, line in lines]
    if separator != " " and text.endswith(separator) and len(lines) > 10 and sum(is_open) == 1:
        raise InputError(
            f"Row {lines[-1][0]} ends before its last value. The file may be truncated. "
            "If the value is missing, write NA."
        )
    records = _complete_header(split_records(lines, separator))
    grid = Grid.from_records(records, source.initial_format, is_text=True)
    table = build_table(grid, source, prefers_comma=separator == ";")
    if comments:
        rows = Public(format_list(comments, limit=MAX_LISTED_ITEMS))
        table.notes.append(Note("Rows commented out with #, and skipped: {rows}.", rows=rows))
    return table


def _remove_comments(lines: list[Line]) -> tuple[list[Line], list[int]]:
    """Drop the lines that start with #, unless they can be the header or # starts most ids."""
    lower = lines[len(lines) // 2 :]
    has_hash_ids = 2 * sum(bool(re.match(r"#\w", line)) for _, line in lower) > len(lower)
    n_leading = next((n for n, (_, line) in enumerate(lines) if line[0] != "#"), len(lines))
    kept, comments = [], []
    for index, (number, line) in enumerate(lines):
        fields = re.split(r"[\s,;|]+", line, maxsplit=100) if line[0] == "#" else [""]
        n_numbers = sum(bool(re.fullmatch(r"[-+.\de]+", field)) for field in fields)
        if fields[0].lower() in MISSING_CODES or (has_hash_ids and fields[0] != "#"):
            kept.append((number, line))
        elif index < n_leading and (not index or 2 * n_numbers <= len(fields) - 2):
            # NumPy writes "# " before a header. In "# of visits", the sign is part of a name.
            is_name = line.startswith("# of ") or line.count("#") > 1
            text = line if is_name else re.sub(r"^#[ ]+", "", line)
            kept.append((number, text.replace('"', "") if line.count('"') % 2 else text))
        else:
            comments.append(number)
    return kept, comments


def _find_separator(head: list[str]) -> str:
    """Return the character that most lines hold equally often. A space means any whitespace."""
    lines = [re.sub(r'"[^"]*"', "x", line) for line in head[len(head) // 2 :]]

    def get_modal_count(counts: Iterable[int]) -> int:
        count, frequency = max(Counter(counts).items(), key=lambda c: c[::-1], default=(0, 0))
        return count if 2 * frequency >= len(lines) else 0

    n_commas = get_modal_count(line.count(",") for line in lines)
    for separator in "\t;|":
        count = get_modal_count(line.count(separator) for line in lines)
        # A field has at most one decimal comma. With many more, the comma is the separator.
        if count and n_commas <= 2 * count + 1:
            return separator
    n_spaces = get_modal_count(len(line.split()) - 1 for line in lines)
    has_decimal_commas = (re.search(r"\d,\d+ +[+-]?\d+,\d", line) for line in lines)
    if n_spaces and (not n_commas or (n_commas <= n_spaces + 1 and any(has_decimal_commas))):
        return " "
    return max(",\t;", key=lambda separator: sum(line.count(separator) for line in lines))


def _complete_header(records: Iterator[Record]) -> Iterator[Record]:
    """Add the name that R omits above its row names."""
    head = list(islice(records, 6))
    header, *body = [fields for _, fields in head] or [[]]
    if (
        len(header) > 1
        and {len(row) for row in body} == {len(header) + 1}
        and any(row[-1] for row in body)
        and len({row[0] for row in body}) == len(body)
        and any(re.search(r"\d", cell) for cell in body[0][1:])
    ):
        header.insert(0, "")
    return chain(head, records)
