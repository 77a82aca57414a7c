"""Turn a grid into a table: decide the orientation, the header and which lines are samples."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from rfesvm.cells.tokens import EMPTY, NUMBER, WORD
from rfesvm.data.names import NameIndex, make_name_key, quote_text
from rfesvm.data.parsing import samples
from rfesvm.data.parsing.grid import Grid
from rfesvm.data.parsing.header import (
    check_field_counts,
    count_title_rows,
    find_header,
    find_header_candidates,
)
from rfesvm.data.parsing.id_matching import find_id_match, list_id_vectors
from rfesvm.data.parsing.id_vectors import NO_AFFIX, Affix, IdMatch, IdVector, remove_affix
from rfesvm.data.parsing.samples import SampleLayout
from rfesvm.data.parsing.table import Table, make_column_names
from rfesvm.data.source import Source
from rfesvm.errors import InputError

_MIN_STACKED_HEADER_ROWS = 3


def build_table(grid: Grid, source: Source, prefers_comma: bool = False) -> Table:
    """Return the table in `grid`. `prefers_comma` reads an unproven "1,234" as 1.234."""
    if not len(grid):
        raise InputError("The file is empty.")
    row_numbers = grid.row_numbers
    grid = grid.crop(slice(count_title_rows(grid), None))
    if (table := _build_from_sample_columns(grid, source, prefers_comma)) is not None:
        return table
    # Labels may be written as a single row.
    transpose = source.transpose or (source.is_label_table and len(grid) == 1)
    if transpose and _match_rows(grid, source) is None:
        check_field_counts(grid, None)
        grid = grid.transpose()
        grid = grid.crop(np.flatnonzero(grid.is_filled.any(axis=1)))
        return _build_from_sample_rows(grid, grid.row_numbers, source, prefers_comma, True)
    return _build_from_sample_rows(grid, row_numbers, source, prefers_comma, False)


def build_typed_table(names: Sequence[str], columns: Sequence[np.ndarray], source: Source) -> Table:
    """Return the table of a format with named, typed columns, in either orientation."""
    table = Table.from_columns(names, columns, source.initial_format)
    if not (source.transpose or source.sample_columns or _get_layout(source, True)):
        if source.labels is None or find_id_match(list_id_vectors(table), source.labels):
            return table
        if find_id_match([IdVector(0, "", names)], source.labels) is None:
            return table
    grid = Grid.from_rows(chain([names], zip(*columns, strict=True)), source)
    transposed = build_table(grid, source)
    return transposed if transposed.transposed else table


def _get_layout(source: Source, is_transposed: bool) -> SampleLayout | None:
    layout = SampleLayout(**source.layout) if source.layout else None
    return layout if layout and layout.is_transposed == is_transposed else None


def _match_rows(grid: Grid, source: Source) -> IdMatch | None:
    """Match the label table to a column of `grid`, below its header."""
    if source.labels is None:
        return None
    header, start = find_header(grid)
    body = grid.crop(slice(start, None))
    names = make_column_names([""] * grid.width if header is None else grid.get_row(header))
    provisional = Table(names, body.tokens, body.get_column, body.row_numbers)
    match = find_id_match(list_id_vectors(provisional), source.labels, source.sample_columns)
    # Row numbers also match the numbered features of a transposed table.
    return None if match and source.transpose and match.labels.integers else match


def _build_from_sample_columns(grid: Grid, source: Source, prefers_comma: bool) -> Table | None:
    """Return the table if the labels, a setting or the training layout identify sample columns."""
    located = None
    if source.labels is not None or source.sample_columns or _get_layout(source, True):
        kind = "row" if source.transpose else None
        rows = [IdVector(row, "", grid.get_row(row), kind) for row in find_header_candidates(grid)]
        located = _locate_by_layout(grid, rows, source) or _locate_by_labels(grid, rows, source)
        located = located or _locate_by_setting(rows, source)
    if located is None and source.transpose:
        located = _locate_by_captions(grid)
    if located is None:
        return None
    header, affix, is_sample, name_column = located
    if name_column is None:
        name_column = samples.find_name_column(grid, header, is_sample)
    table = samples.build_transposed_table(
        grid, header, is_sample, name_column, source.initial_format, affix, prefers_comma
    )
    cells = grid.get_row(header)
    ignored = [cells[c] for c in np.flatnonzero(~is_sample) if c != name_column and cells[c]]
    key_name = "" if name_column is None else cells[name_column]
    table.layout = samples.make_layout(True, key_name, affix, ignored)
    pattern = f", named like {quote_text('*'.join(affix))}" if affix != NO_AFFIX else ""
    table.notes.insert(0, f"The samples are in columns{pattern}.")
    if ignored:
        note, table.value_notes[0] = samples.describe_annotations("column", ignored)
        table.notes.append(note)
    return table


# The header's index, the ids' affix, the mask of sample columns and the column of feature names.
_Location = tuple[int, Affix, np.ndarray, int | None]


def _locate_by_labels(grid: Grid, rows: list[IdVector], source: Source) -> _Location | None:
    if source.labels is None:
        return None
    match = find_id_match(rows, source.labels, source.sample_columns)
    if match is None:
        return None
    body = grid.crop(slice(match.data.index + 1, None))
    if not source.transpose:
        # In a square table, numbered features match numbered samples, or rows and columns both do.
        row_match = _match_rows(grid, source)
        # Feature names may contain ids by chance, as CYP2A1 contains the well A1.
        if row_match and row_match.sample_names and not match.sample_names:
            row_match = None
        if (
            row_match
            and row_match.shared_count >= match.shared_count
            and not row_match.is_positional
        ):
            return None
        if match.labels.integers and len(body) == len(source.labels):
            return None
    is_sample = samples.find_matched_samples(match, body.transpose())
    return match.data.index, match.affix, is_sample, None


def _locate_by_layout(grid: Grid, rows: list[IdVector], source: Source) -> _Location | None:
    layout = _get_layout(source, True)
    if layout is None or source.sample_columns:
        return None
    for row in rows:
        # A new file may have the usual orientation, with the model's features in its header.
        if 2 * len(source.initial_format.ranges.keys() & row.cells) > len(
            source.initial_format.ranges
        ):
            return None
        keys = [make_name_key(cell) for cell in row.cells]
        if make_name_key(layout.key_name) in keys:
            name_column = keys.index(make_name_key(layout.key_name))
            body = grid.crop(slice(row.index + 1, None))
            is_sample = layout.find_samples(row.cells, body.transpose())
            is_sample[name_column] = False
            if is_sample.any():
                return row.index, layout.find_affix(row.cells), is_sample, name_column
    return None


def _locate_by_setting(rows: list[IdVector], source: Source) -> _Location | None:
    if not source.sample_columns:
        return None
    for row in rows:
        for affix in ((source.sample_columns, ""), ("", source.sample_columns)):
            is_sample = np.array([bool(remove_affix(cell, affix)) for cell in row.cells])
            if is_sample.any():
                return row.index, affix, is_sample, None
    if source.labels is not None:
        return None
    raise InputError(
        f"data.sample_columns: no column name starts or ends with "
        f"{quote_text(source.sample_columns)}."
    )


def _locate_by_captions(grid: Grid) -> _Location | None:
    """Locate the samples to the right of the captions, such as "Class", of rows above the header.

    The captions are in the last annotation column, so the cells to their left are empty.
    """
    caption_column = int(np.argmax(grid.kinds[0] != EMPTY))
    if not caption_column:
        return None
    header = int(np.argmax((grid.kinds[:, :caption_column] != EMPTY).any(axis=1)))
    captions, below = np.split(grid.kinds[:, caption_column], [header + 1])
    if not header or (captions != WORD).any() or 2 * (below == NUMBER).sum() >= len(below):
        return None
    # Summary columns, such as class means, follow the samples and have no value in the first row.
    last = np.flatnonzero(np.isin(grid.kinds[0], (NUMBER, WORD)))[-1]
    ids = grid.get_row(header)[caption_column + 1 : last + 1]
    if len(set(ids)) < max(len(ids), 2):
        return None
    columns = np.arange(grid.width)
    return header, NO_AFFIX, (columns > caption_column) & (columns <= last), None


def _build_from_sample_rows(
    grid: Grid, row_numbers: np.ndarray, source: Source, prefers_comma: bool, is_transposed: bool
) -> Table:
    """Return the table whose samples are rows. `row_numbers` includes the title rows."""
    header, start = find_header(grid)
    if start == len(grid):
        raise InputError("The table has a header, but no rows of data.")
    names = [""] * grid.width if header is None else grid.get_row(header)
    body = grid.crop(slice(start, None))
    skipped_count = int((row_numbers < body.row_numbers[0]).sum()) - (header is not None)

    id_column, is_sample = _find_sample_rows(grid, body, names, source)
    ignored, annotation_columns = [], np.zeros(grid.width, dtype=bool)
    if id_column is not None:
        ignored = np.array(body.get_column(id_column), dtype=object)[~is_sample].tolist()
        head = grid.crop(slice(header or 0, start + int(np.argmax(is_sample))))
        names, annotation_columns = _merge_header_rows(grid, head, names, id_column)
        body = body if is_sample.all() else body.crop(np.flatnonzero(is_sample))
    # Names from further header rows may lie beyond the end of the first.
    is_plain_header = header is not None and not annotation_columns.any()
    check_field_counts(body, grid.crop(slice(header, start)) if is_plain_header else None)

    used = np.flatnonzero(body.is_filled.any(axis=0) | np.array([bool(name) for name in names]))
    width = grid.width if body.field_counts is None else int(body.field_counts.max())
    if header is None:
        # Names are positions here, so an empty column between others keeps its index.
        used = np.arange(used[0], used[-1] + 1)
    key_name = "" if id_column is None else names[id_column]
    if len(used) < len(names):
        body, names = body.crop(slice(None), used), [names[column] for column in used]

    table = Table.from_tokens(
        names, body.tokens, body.get_column, body.row_numbers, source.initial_format, prefers_comma
    )
    table.transposed = is_transposed
    table.attached = set(np.flatnonzero(annotation_columns[used]).tolist())
    if header is None:
        table.margins = int(used[0]), width - 1 - int(used[-1])
        table.notes.append("No header: the columns are named by their position.")
    elif not names[0] or (is_transposed and len(set(body.get_column(0))) == len(body)):
        # The header of a transposed file is the first column, under the corner cell's name.
        table.saved_indexes.add(0)
        table.id_column = 0 if is_transposed else None
    if skipped_count:
        table.notes.append(f"Title or unit rows skipped above the data: {skipped_count}.")
    if ignored and id_column is not None:
        column = int(np.searchsorted(used, id_column))
        note, table.value_notes[column] = samples.describe_annotations("row", ignored)
        table.notes.append(note)
    if id_column is not None and (ignored or table.attached):
        table.layout = samples.make_layout(False, key_name, NO_AFFIX, ignored)
    return table


def _find_sample_rows(
    grid: Grid, body: Grid, names: list[str], source: Source
) -> tuple[int | None, np.ndarray]:
    """Return the column of sample ids, if it is known, and the mask of the samples in `body`."""
    if layout := _get_layout(source, False):
        key = make_name_key(layout.key_name)
        keys = NameIndex(names).keys
        if key in keys:
            is_sample = layout.find_samples(body.get_column(keys.index(key)), body)
            if is_sample.any():
                return keys.index(key), is_sample
    if match := _match_rows(grid, replace(source, transpose=False)):
        return match.data.index, samples.find_matched_samples(match, body)
    return None, np.ones(len(body), dtype=bool)


def _merge_header_rows(
    grid: Grid, head: Grid, names: list[str], id_column: int
) -> tuple[list[str], np.ndarray]:
    """Return the names and the mask of sample annotations, given the header rows in `head`.

    Further header rows describe the features, so a column that they omit describes the samples.
    """
    if len(head) < _MIN_STACKED_HEADER_ROWS:
        return names, np.zeros(grid.width, dtype=bool)
    for row in reversed(range(len(head))):
        names = [name or cell for name, cell in zip(names, head.get_row(row), strict=True)]
    is_annotation = head.is_filled.sum(axis=0) <= 1
    is_annotation[id_column] = False
    return names, is_annotation
