"""Find the title, the header and the first row of data in a grid."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from rfesvm.cells import make_class_key
from rfesvm.cells.tokens import NUMBER, WORD
from rfesvm.data.names import get_id_kind, get_label_rank, make_name_key
from rfesvm.data.parsing.grid import Grid
from rfesvm.errors import InputError

MIN_STACKED_ROWS = 3  # an export's header, with a row each for names, accessions and so on
_MAX_HEAD_ROWS = 100  # above the data
_MAX_TEXT_COLUMNS = 20  # inspected to distinguish a header from data
_MIN_NUMERIC_NAMES = 8  # fewer measurements may be sorted, or integers, by chance


@dataclass(frozen=True)
class Header:
    row: int | None
    names: list[str]  # empty without a header
    start: int  # the first row of data
    candidates: list[int]  # the rows that may hold the ids of samples in columns


def count_title_rows(grid: Grid) -> int:
    """A title has far fewer cells than a row of the table, and starts with a unique word."""
    filled_counts = grid.is_filled.sum(axis=1)
    median_count = np.median(filled_counts[len(grid) // 2 :])
    limit = min(len(grid) - 1, _MAX_HEAD_ROWS)
    for row in range(limit):
        first = int(np.argmax(grid.is_filled[row]))
        if 2 * filled_counts[row] > median_count:
            return row
        is_text = grid.kinds[row, first] == WORD and not _find_recurring(grid, first)[row]
        if not (is_text or filled_counts[row] == 1):
            return row
    return limit


def _find_recurring(grid: Grid, column: int) -> np.ndarray:
    """Return the mask of the words that recur below, apart from their digits, as P1 does in P2."""
    cells = grid.get_column(column)[: 10 * _MAX_HEAD_ROWS]
    forms = [re.sub(r"\d+", "0", make_class_key(cell)) for cell in cells]
    last_rows = {form: row for row, form in enumerate(forms)}
    is_recurring = np.array([last_rows[form] > row for row, form in enumerate(forms)])
    return (is_recurring & (grid.kinds[: len(cells), column] == WORD))[:_MAX_HEAD_ROWS]


def find_header(grid: Grid) -> Header:
    """Find the rows of names: more of their cells differ in type from their column than fit it."""
    lower, head = grid.kinds[len(grid) // 2 :], grid.kinds[:_MAX_HEAD_ROWS]
    number_counts, word_counts = (lower == NUMBER).sum(axis=0), (lower == WORD).sum(axis=0)
    is_numeric = (number_counts > 0) & (number_counts >= word_counts)
    fits, misfits = (head == NUMBER) & is_numeric, (head == WORD) & is_numeric
    for column in np.flatnonzero(word_counts > number_counts)[:_MAX_TEXT_COLUMNS]:
        fits[:, column] = _find_recurring(grid, column)
    has_names = misfits.sum(axis=1) > fits.sum(axis=1)

    filled_counts = grid.is_filled[:_MAX_HEAD_ROWS].sum(axis=1)
    is_data = ~has_names & fits.any(axis=1) & (filled_counts >= np.median(filled_counts[-3:]))
    first_data_row = int(np.argmax(is_data)) if is_data.any() else len(head)
    rows = np.flatnonzero(has_names[:first_data_row]).tolist()
    candidates = sorted(row for row in {0, 1, first_data_row, *rows} if row < len(grid) - 1)
    if not rows:
        if _has_unusual_first_row(grid, fits, is_numeric):
            return Header(0, grid.get_row(0), 1, candidates)
        return Header(None, [""] * grid.width, 0, candidates)

    # One word among the numbers is an invalid cell. It takes two to make a further row of names.
    is_further_header = misfits.sum(axis=1) > 1
    is_stacked = len(rows) >= MIN_STACKED_ROWS

    def score_header(row: int) -> tuple[bool, int, bool, int]:
        cells = grid.get_row(row)
        names = set(cells) - {""}
        # Split at its spaces, a title can have more fields than the table.
        is_narrow = grid.field_counts is None or len(names) <= np.median(grid.field_counts[-3:])
        # In a stack, the first cell is the row's caption, such as "UniProt ID", and the names
        # precede the accession numbers.
        has_known_name = any(map(_is_known_name, names - {cells[0]} if is_stacked else names))
        position = row if is_further_header[row] and not is_stacked else -row
        return is_narrow, len(names), has_known_name, position

    header = max(rows, key=score_header) if len(rows) > 1 else rows[0]
    # Units or descriptions are words or dashes above the numbers.
    start = header + 1
    while start < min(first_data_row, len(grid) - 1) and not fits[start].any():
        is_dash = np.array(grid.get_row(start), dtype=object) == "-"
        if (misfits[start] | (is_dash & is_numeric)).sum() < 2:
            break
        start += 1
    return Header(header, grid.get_row(header), start, candidates)


def _is_known_name(cell: str) -> bool:
    return get_label_rank(make_name_key(cell)) is not None or get_id_kind(cell) is not None


def _has_unusual_first_row(grid: Grid, fits: np.ndarray, is_numeric: np.ndarray) -> bool:
    """Return whether the first row is a header above text, or one of numbers such as gene ids."""
    cells, is_word = grid.get_row(0), grid.kinds[0] == WORD
    words = np.flatnonzero(is_word & ~fits[0])[:_MAX_TEXT_COLUMNS]
    if not is_numeric.any():
        return not fits[0].any() or any(_is_known_name(cells[column]) for column in words)
    if len(grid) < 2 or any(_is_known_name(cells[column]) for column in words):
        return len(grid) > 1
    numbers = grid.tokens.numbers[:20, np.isfinite(grid.tokens.numbers[0])]
    with np.errstate(invalid="ignore"):
        steps = np.diff(numbers, axis=1)
    width, is_integer = numbers.shape[1], numbers == np.round(numbers)
    if width >= 3 and numbers[0, 0] in (0, 1) and (steps[0] == 1).all():
        return width > 5 or not is_integer[1:].all()  # numbered columns, as pandas writes them
    # A word that fits neither the numbers nor the classes below it is partial evidence.
    if width < (2 if (is_numeric | fits[1])[words].any() else _MIN_NUMERIC_NAMES):
        return False
    is_sorted = np.abs(np.sign(steps).sum(axis=1)) == width - 1
    are_ids = is_integer[0].all() and len(set(numbers[0])) == width and is_integer[1:].mean() < 0.2
    return bool(are_ids or (is_sorted[0] and width > 4 and not is_sorted[1:].any()))


def check_field_counts(body: Grid, header: Grid | None) -> None:
    """Refuse a line of text with too few or too many fields, which would shift or lose values."""
    counts = body.field_counts
    if counts is None or not len(body):
        return
    used_counts = body.width - np.argmax(body.is_filled[:, ::-1], axis=1)
    if header is None or header.field_counts is None:
        modal_count = Counter(counts.tolist()).most_common(1)[0][0]
        minimum = maximum = int(used_counts[counts == modal_count].max())
    else:
        minimum, maximum = np.flatnonzero(header.is_filled[0])[-1] + 1, header.field_counts[0]
    for row in np.flatnonzero((counts < minimum) | (used_counts > maximum)):
        if used_counts[row] > maximum:
            raise InputError(
                f"Row {body.row_numbers[row]} has {used_counts[row]} fields, but the table has "
                f"{maximum}. Put quotes around any value that contains the separator."
            )
        raise InputError(
            f"Row {body.row_numbers[row]} has {counts[row]} of the table's {minimum} fields. The "
            "file may be truncated. Write NA for a missing value, or # before a row to skip it."
        )
