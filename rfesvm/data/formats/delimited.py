"""CSV, TSV and whitespace-separated text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from rfesvm.cells.cell_format import MISSING_CODES
from rfesvm.data.names import format_quoted_list
from rfesvm.data.parsing.grid import FIELD_SEPARATOR, Grid
from rfesvm.data.parsing.layout import build_table
from rfesvm.data.parsing.records import NumberedLines, split_records
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError

_HEAD_LINES = 60
_MARKDOWN_RULE = re.compile(r"\|? ?:?---[-:| ]*\s*")
_QUOTED_LINE = re.compile(r'"((?:[^"]++|"")*+)"\s*')


def read_file(source: Source) -> Table:
    comment_rows: list[int] = []
    with source.open_text() as stream:
        lines = _skip_comments(_skip_markdown(enumerate(stream, start=1)), comment_rows)
        head = list(islice((item for item in lines if item[1].strip()), _HEAD_LINES))
        lines = chain(head, lines)
        if _has_quoted_lines([line for _, line in head]):
            head = list(_unquote_lines(head))
            lines = _unquote_lines(lines)
        separator = _find_separator([line for _, line in head])
        records = split_records(_check_last_line(lines, separator), separator)
        grid = Grid.from_records(_complete_header(records, separator), source)
    table = build_table(grid, source, prefers_comma=separator == ";")
    if comment_rows:
        rows = format_quoted_list(comment_rows).replace("'", "")
        table.notes.append(f"Rows commented out with #, and skipped: {rows}.")
    return table


def _skip_markdown(lines: NumberedLines) -> NumberedLines:
    """Drop code fences, the text after the closing one, and the rule below a table's header."""
    fence_count = 0
    for number, line in lines:
        if line.startswith(("```", "~~~")):
            fence_count += 1
            if fence_count == 2:
                return
        elif not _MARKDOWN_RULE.fullmatch(line) or "|" not in line:
            yield number, line


def _skip_comments(lines: NumberedLines, comment_rows: list[int]) -> NumberedLines:
    """Drop lines that start with #, unless they can be the header or # starts most ids."""
    head = list(islice(lines, 10 * _HEAD_LINES))
    tail = [line for _, line in head[len(head) // 2 :] if line.strip()]
    has_hash_ids = 2 * sum(bool(re.match(r"#\w", line)) for line in tail) > len(tail)
    is_above_table, is_first = True, True
    for number, line in chain(head, lines):
        if not line.startswith("#"):
            is_above_table = is_above_table and not line.strip()
            yield number, line
            continue
        fields = re.split(r"[\s,;|]+", line.strip(), maxsplit=100)
        is_numeric = 2 * sum(bool(re.fullmatch(r"[-+.\de]+", f)) for f in fields) > len(fields) - 2
        if (has_hash_ids and line[1:2] != " ") or fields[0].lower() in MISSING_CODES:
            yield number, line
        elif is_above_table and (is_first or not is_numeric):
            yield number, line if line.count('"') % 2 == 0 else line.replace('"', "")
        else:
            comment_rows.append(number)
        is_first = False


def _has_quoted_lines(lines: list[str]) -> bool:
    """Return whether each line is one quoted field, as after a spreadsheet's wrong import."""
    return all(_QUOTED_LINE.fullmatch(line) and re.search("[,;\t|]", line) for line in lines)


def _unquote_lines(lines: Iterable[tuple[int, str]]) -> NumberedLines:
    for number, line in lines:
        quoted = _QUOTED_LINE.fullmatch(line)
        yield number, quoted[1].replace('""', '"') + "\n" if quoted else line


def _find_separator(head: list[str]) -> str:
    """Return the character that most lines hold equally often. A space means any whitespace."""
    lines = [re.sub(r'"[^"]*"', "x", line[:100_000_000]) for line in head[len(head) // 2 :]]

    def get_modal_count(counts: Iterable[int]) -> int:
        count, frequency = max(Counter(counts).items(), key=lambda c: c[::-1], default=(0, 0))
        return count if 2 * frequency >= len(lines) else 0

    comma_count = get_modal_count(line.count(",") for line in lines)
    for separator in "\t;|":
        count = get_modal_count(line.count(separator) for line in lines)
        # A field has at most one decimal comma. With many more, the comma is the separator.
        if count and comma_count <= 2 * count + 1:
            return separator
    space_count = get_modal_count(len(line.split(None, 200_000)) - 1 for line in lines)
    if space_count and not comma_count:
        return " "
    if space_count + 1 >= comma_count and any(
        re.search(r"\d,\d+ +[+-]?\d+,\d", line) for line in lines
    ):
        return " "  # with decimal commas
    return max(",\t;", key=lambda separator: sum(line.count(separator) for line in lines))


def _check_last_line(lines: NumberedLines, separator: str) -> NumberedLines:
    """Refuse a file that ends just after a separator, if no other line does."""
    has_empty_end = separator == " "
    for number, line in lines:
        if line.endswith(separator) and line.strip(separator) and number > 10 and not has_empty_end:
            raise InputError(
                f"Row {number} ends before its last value. The file may be truncated. "
                "If the value is missing, write NA."
            )
        has_empty_end = has_empty_end or line.endswith(separator + "\n")
        yield number, line


def _complete_header(records: NumberedLines, separator: str) -> Iterator[tuple[int, str]]:
    """Remove the "# " that NumPy writes before a header, and add the name that R omits."""
    head = []
    for number, record in islice(records, _HEAD_LINES):
        # In "# of visits", or beside another "# ...", the sign is part of a name.
        is_name = separator != " " and (record.startswith("# of ") or record.count("#") > 1)
        prefix = "#" + FIELD_SEPARATOR if separator == " " else "# "
        head.append((number, record if is_name else record.removeprefix(prefix)))
    header, *body = [record.split(FIELD_SEPARATOR) for _, record in head[:6] if record] or [[]]
    if (
        body
        and len(header) > 1
        and all(len(row) == len(header) + 1 for row in body)
        and any(row[-1] for row in body)
        and len({row[0] for row in body}) == len(body)
        and any(re.search(r"\d", cell) for cell in body[0][1:])
    ):
        head[0] = head[0][0], FIELD_SEPARATOR + head[0][1]
    return chain(head, records)
