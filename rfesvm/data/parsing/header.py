"""Find the title, the header and the first row of data in a grid."""

from collections import Counter

import numpy as np

from rfesvm.cells import make_class_key
from rfesvm.cells.tokens import EMPTY, NUMBER, WORD
from rfesvm.data.names import get_id_kind, get_label_rank, make_name_key
from rfesvm.data.parsing.grid import Grid
from rfesvm.errors import InputError

MAX_HEAD_ROWS = 100  # rows above the data
_MAX_TEXT_COLUMNS = 20  # inspected to distinguish a header from data


def count_title_rows(grid: Grid) -> int:
    """A title has far fewer cells than a row of the table, and starts with a unique word."""
    filled_counts = grid.is_filled.sum(axis=1)
    median_count = np.median(filled_counts[len(grid) // 2 :])
    limit = min(len(grid) - 1, MAX_HEAD_ROWS)
    for row in range(limit):
        if 2 * filled_counts[row] > median_count:
            return row
        first = int(np.argmax(grid.kinds[row] != EMPTY))
        is_text = grid.kinds[row, first] == WORD and not _is_repeated_below(grid, row, first)
        if not (is_text or filled_counts[row] == 1):
            return row
    return limit


def _is_repeated_below(grid: Grid, row: int, column: int) -> bool:
    cells = grid.get_column(column)
    return make_class_key(cells[row]) in {make_class_key(cell) for cell in set(cells[row + 1 :])}


def _classify_columns(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of numeric columns and the indexes of the first text columns."""
    kinds = grid.kinds[len(grid) // 2 :]
    number_counts, word_counts = (kinds == NUMBER).sum(axis=0), (kinds == WORD).sum(axis=0)
    is_numeric = (number_counts > 0) & (number_counts >= word_counts)
    return is_numeric, np.flatnonzero(word_counts > number_counts)[:_MAX_TEXT_COLUMNS]


def _find_name_rows(grid: Grid, is_numeric: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the rows of words that precede the first full row of numbers, and that row."""
    head = grid.kinds[:MAX_HEAD_ROWS]
    is_number, is_word = head[:, is_numeric] == NUMBER, head[:, is_numeric] == WORD
    has_names = is_word.sum(axis=1) > is_number.sum(axis=1)
    filled_counts = (head != EMPTY).sum(axis=1)
    is_data = ~has_names & is_number.any(axis=1) & (filled_counts >= np.median(filled_counts[-3:]))
    first_data_row = int(np.argmax(is_data)) if is_data.any() else len(head)
    return np.flatnonzero(has_names[:first_data_row]), first_data_row


def find_header_candidates(grid: Grid) -> list[int]:
    """Return the rows that may hold column names, including names that are numbers."""
    is_numeric, _ = _classify_columns(grid)
    name_rows, first_data_row = _find_name_rows(grid, is_numeric)
    rows = {*name_rows.tolist(), 0, 1, first_data_row}
    return sorted(row for row in rows if row < len(grid) - 1)


def find_header(grid: Grid) -> tuple[int | None, int]:
    """Return the index of the header, if there is one, and of the first row of data."""
    is_numeric, text_columns = _classify_columns(grid)
    if not is_numeric.any():
        repeated_count = sum(_is_repeated_below(grid, 0, column) for column in text_columns)
        # An id never repeats, so beside ids one repeated class suffices.
        has_names = any(map(_is_known_name, grid.get_row(0)[:_MAX_TEXT_COLUMNS]))
        is_data = 2 * repeated_count > len(text_columns) or (repeated_count and not has_names)
        return (None, 0) if is_data else (0, 1)
    candidates, first_data_row = _find_name_rows(grid, is_numeric)
    if not len(candidates):
        return (0, 1) if _has_numeric_header(grid, is_numeric) else (None, 0)

    def score_header(row: int) -> tuple[bool, int, bool, int]:
        cells = grid.get_row(row)
        names = set(cells) - {""}
        # Split at its spaces, a title can have more fields than the table.
        fits = grid.field_counts is None or len(names) <= np.median(grid.field_counts[-3:])
        # In a stack of header rows, the first cell is the row's caption, such as "UniProt ID",
        # and the names precede the accession numbers.
        has_known_name = any(map(_is_known_name, names - {cells[0]} if is_stacked else names))
        return fits, len(names), has_known_name, -row if is_stacked else row

    is_stacked = len(candidates) > 2
    header = max(candidates.tolist(), key=score_header) if len(candidates) > 1 else candidates[0]
    start = int(header) + 1
    while start < min(first_data_row, len(grid) - 1) and _is_unit_row(
        grid, start, is_numeric, text_columns
    ):
        start += 1
    return int(header), start


def _is_known_name(cell: str) -> bool:
    return get_label_rank(make_name_key(cell)) is not None or get_id_kind(cell) is not None


def _is_unit_row(grid: Grid, row: int, is_numeric: np.ndarray, text_columns: np.ndarray) -> bool:
    """Units or descriptions are words or dashes above the numbers, and repeat no category."""
    kinds = grid.kinds[row]
    is_unit = (kinds == WORD) | (np.array(grid.get_row(row), dtype=object) == "-")
    return (
        is_unit[is_numeric].sum() > 1
        and not (kinds == NUMBER).any()
        and not any(_is_repeated_below(grid, row, c) for c in text_columns if kinds[c] == WORD)
    )


def _has_numeric_header(grid: Grid, is_numeric: np.ndarray) -> bool:
    """Return whether a first row of mostly numbers is a header: 0, 1, 2, wavelengths, gene ids."""
    if len(grid) < 2:
        return False
    cells = grid.get_row(0)
    words = np.flatnonzero(grid.kinds[0] == WORD)[:_MAX_TEXT_COLUMNS]
    unique_words = [column for column in words if not _is_repeated_below(grid, 0, column)]
    if any(_is_known_name(cells[column]) for column in unique_words):
        return True
    # A word that matches neither the numbers nor the classes below it is partial evidence.
    has_name = any(is_numeric[c] or _is_repeated_below(grid, 1, c) for c in unique_words)
    numbers = grid.tokens.numbers[:20]
    numbers = numbers[:, (grid.kinds[0] == NUMBER) & np.isfinite(numbers[0])]
    width = numbers.shape[1]
    with np.errstate(invalid="ignore"):
        steps = np.diff(numbers, axis=1)
    is_monotonic = np.abs(np.sign(steps).sum(axis=1)) == width - 1
    is_integer = numbers == np.round(numbers)
    if width >= 3 and numbers[0, 0] in (0, 1) and (steps[0] == 1).all():
        return width > 5 or not is_integer[1:].all()
    if width < (2 if has_name else 8):
        return False
    are_ids = is_integer[0].all() and len(set(numbers[0])) == width and is_integer[1:].mean() < 0.2
    return bool(are_ids or (is_monotonic[0] and width > 4 and not is_monotonic[1:].any()))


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
        minimum = int(np.flatnonzero(header.is_filled[0])[-1]) + 1
        maximum = int(header.field_counts[0])
    for row in np.flatnonzero((counts < minimum) | (used_counts > maximum)):
        number = body.row_numbers[row]
        if used_counts[row] > maximum:
            raise InputError(
                f"Row {number} has {used_counts[row]} fields, but the table has {maximum}. "
                "Put quotes around any value that contains the separator."
            )
        if row < len(body) - 1:
            remedy = "Write NA for a missing value, or start the row with # to skip it"
        elif counts[row] == 1:
            remedy = "Start a footer with # to skip it; otherwise the file may be truncated"
        else:
            remedy = "The file may be truncated"
        raise InputError(
            f"Row {number} has {counts[row]} of the table's {minimum} fields. {remedy}."
        )
