"""Turn a grid into a table: decide the orientation, the header and which lines are samples."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any

import numpy as np

from rfesvm.cells.tokens import EMPTY, NUMBER, WORD
from rfesvm.data.limits import MAX_SAMPLES
from rfesvm.data.names import NameIndex, make_name_key
from rfesvm.data.parsing.grid import Grid
from rfesvm.data.parsing.header import (
    MIN_STACKED_ROWS,
    Header,
    check_field_counts,
    count_title_rows,
    find_header,
)
from rfesvm.data.parsing.ids import (
    NO_AFFIX,
    Affix,
    IdMatch,
    IdVector,
    find_id_match,
    list_id_vectors,
    make_match_key,
    remove_affix,
)
from rfesvm.data.parsing.table import Table, make_column_names
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list, quote_text
from rfesvm.notes import Note, Public

# MaxQuant marks a row that is not a reliable identification with "+" in one of these columns.
_FLAG_NAMES = {"reverse", "decoy", "contaminant", "potentialcontaminant", "onlyidentifiedbysite"}
# HTSeq ends its table with counts such as __no_feature.
_FOOTER_NAME = re.compile(r"(?i)(grand )?totals?:?|sum|mean|average|__\w+")


@dataclass(frozen=True)
class SampleColumns:
    """The location of samples that are a grid's columns."""

    header: int  # the row of their ids
    is_sample: np.ndarray
    affix: Affix = NO_AFFIX
    name_column: int | None = None  # of the features' names; by default it is inferred


def build_table(grid: Grid, source: Source, prefers_comma: bool = False) -> Table:
    """Return the table in `grid`. `prefers_comma` reads an unproven "1,234" as 1.234."""
    if not len(grid):
        raise InputError("The file is empty.")
    n_titles = count_title_rows(grid)
    grid = grid.crop(slice(n_titles, None))
    header = find_header(grid)
    match = _match_reference(grid, header, source)
    if columns := _locate_sample_columns(grid, header, match, source):
        return build_transposed_table(grid, columns, source, prefers_comma)
    # Labels may be written as a single row.
    if match or not (source.transpose or (source.is_label_table and len(grid) == 1)):
        return _build_from_sample_rows(grid, header, match, source, prefers_comma, n_titles)
    check_field_counts(grid, None)
    grid = grid.crop(slice(None), np.flatnonzero(grid.is_filled.any(axis=0))).transpose()
    table = _build_from_sample_rows(grid, find_header(grid), None, source, prefers_comma)
    table.transposed = True
    # The header of a transposed file is the first column, under the corner cell's name.
    if table.margins is None and len(set(table.get_cells(0))) == len(table):
        table.saved_indexes, table.id_column = {0}, 0
    return table


def build_typed_table(names: Sequence[str], columns: Sequence[np.ndarray], source: Source) -> Table:
    """Return the table of a format with named, typed columns, in either orientation."""
    table = Table.from_columns(names, columns, source.initial_format)
    may_transpose = bool(source.transpose or source.sample_columns or _list_layouts(source, True))
    if source.reference and not may_transpose:
        match = find_id_match([*list_id_vectors(table), IdVector(0, "", names)], source.reference)
        may_transpose = bool(match and not match.data.name)
    if not may_transpose:
        return table
    rows = enumerate(map(list, chain([names], zip(*columns, strict=True))), 1)
    transposed = build_table(Grid.from_records(rows, source.initial_format, is_text=False), source)
    return transposed if transposed.transposed else table


def _match_reference(grid: Grid, header: Header, source: Source) -> IdMatch | None:
    """Match the reference table's ids to a column or a header row."""
    if source.reference is None:
        return None
    body, columns = grid.crop(slice(header.start, None)), []
    if 0 < len(body) < 2 * MAX_SAMPLES:
        names = make_column_names(header.names)
        columns = list_id_vectors(Table(names, body.tokens, body.get_column, body.row_numbers))
    kind = "row" if source.transpose else None
    rows = [IdVector(row, "", grid.get_row(row), kind) for row in header.candidates]
    # Numbered features match numbered samples: the setting decides, or else the number of rows.
    if source.transpose:
        candidates = rows + [vector for vector in columns if not vector.is_numeric]
        return find_id_match(candidates, source.reference, source.sample_columns)
    match = find_id_match(columns + rows, source.reference, source.sample_columns)
    if match and match.reference.is_numeric and len(body) == len(source.reference):
        return find_id_match(columns, source.reference, source.sample_columns)
    return match


def _locate_sample_columns(
    grid: Grid, header: Header, match: IdMatch | None, source: Source
) -> SampleColumns | None:
    """Locate the samples by the training layout, the reference's ids, a setting, or captions."""
    layouts = [] if source.sample_columns else _list_layouts(source, True)
    features = source.initial_format.ranges.keys()
    for layout, row in ((layout, row) for layout in layouts for row in header.candidates):
        cells = grid.get_row(row)
        column = _find_key_column(layout, cells)
        # A new file may have the usual orientation, with the model's features in its header.
        if column is not None and len(features & grid.get_column(column)) >= len(features & cells):
            lines = grid.crop(slice(row + 1, None)).transpose()
            is_sample, affix = _apply_layout(layout, cells, lines)
            is_sample[column] = False
            if is_sample.any():
                return SampleColumns(row, is_sample, affix, column)
    if match is not None:
        if match.data.name:
            return None
        lines = grid.crop(slice(match.data.index + 1, None)).transpose()
        return SampleColumns(match.data.index, _find_matched_samples(match, lines), match.affix)
    if text := source.sample_columns:
        for row, affix in ((r, a) for r in header.candidates for a in ((text, ""), ("", text))):
            is_sample = np.array([bool(remove_affix(cell, affix)) for cell in grid.get_row(row)])
            if is_sample.any():
                return SampleColumns(row, is_sample, affix)
        if source.reference is None:
            raise InputError(
                f"data.sample_columns: no name starts or ends with {quote_text(text)}."
            )
    return _locate_by_captions(grid) if source.transpose else None


def _locate_by_captions(grid: Grid) -> SampleColumns | None:
    """Locate the samples to the right of the captions, such as "Class", of rows above the header.

    The captions are in the last annotation column, so the cells to their left are empty.
    """
    caption_column = int(np.argmax(grid.is_filled[0]))
    header = int(np.argmax(grid.is_filled[:, :caption_column].any(axis=1)))
    captions, below = np.split(grid.kinds[:, caption_column], [header + 1])
    if not header or (captions != WORD).any() or 2 * (below == NUMBER).sum() >= len(below):
        return None
    # Summary columns, such as class means, follow the samples and have no value in the first row.
    columns = np.arange(grid.width)
    is_sample = (columns > caption_column) & (columns <= columns[grid.kinds[0] >= NUMBER][-1])
    n_ids = len(set(np.array(grid.get_row(header))[is_sample]))
    return SampleColumns(header, is_sample) if n_ids == is_sample.sum() > 1 else None


def _find_matched_samples(match: IdMatch, lines: Grid) -> np.ndarray:
    """Return the mask of the rows of `lines` that are samples, with or without a match."""
    is_matched = match.rows >= 0
    # An unmatched row is a sample if it has the affix, lies among the matched ones, or if its id
    # has their form.
    forms = np.array([re.sub(r"\d+", "0", key) for key in (match.sample_names or match.data).keys])
    is_similar = np.isin(forms, forms[is_matched]) | (match.affix != NO_AFFIX)
    is_similar[slice(*np.flatnonzero(is_matched)[[0, -1]])] = True
    has_id = np.array(match.data.keys) != ""
    return is_matched | (is_similar & has_id & _has_measurements(lines, is_matched))


def _has_measurements(lines: Grid, is_reference: np.ndarray) -> np.ndarray:
    """Return whether each row has numbers or missing values where the reference rows do."""
    is_word = lines.kinds == WORD
    is_numeric = 2 * is_word[is_reference].sum(axis=0) < is_reference.sum()
    if is_numeric.sum() < 2:
        return lines.is_filled.sum(axis=1) > 1
    return is_word[:, is_numeric].sum(axis=1) < (lines.kinds[:, is_numeric] == NUMBER).sum(axis=1)


def build_transposed_table(
    grid: Grid, columns: SampleColumns, source: Source, prefers_comma: bool = False
) -> Table:
    """Return the table whose samples are `columns`, with their ids first.

    Rows above the header that describe the samples become metadata.
    """
    header, samples = columns.header, np.flatnonzero(columns.is_sample)
    body, header_cells = grid.crop(slice(header + 1, None)), grid.get_row(header)
    check_field_counts(body, grid.crop(slice(header, header + 1)))
    annotations = np.flatnonzero(~columns.is_sample).tolist()
    name_column = columns.name_column
    if name_column is None:
        name_column = _find_name_column(body, annotations)
    names = [""] * len(body) if name_column is None else body.get_column(name_column)

    is_feature = np.ones(len(body), dtype=bool)
    for column in annotations:
        if make_name_key(header_cells[column]) in _FLAG_NAMES:
            is_feature &= np.array(body.get_column(column)) != "+"
    n_flagged, footer = (~is_feature).sum(), [*takewhile(_FOOTER_NAME.fullmatch, names[::-1])]
    features = np.flatnonzero(is_feature[: len(body) - len(footer)])
    metadata = np.flatnonzero(2 * grid.is_filled[:header, samples].sum(axis=1) > len(samples))
    captions = [next(filter(None, grid.get_row(int(r))[: samples[0]][::-1]), "") for r in metadata]

    cells = grid.crop(np.r_[header, header + 1 + features, metadata], samples).transpose()
    ids = [remove_affix(header_cells[column], columns.affix) for column in samples]
    table = Table.from_tokens(
        ["sample", *(names[row] for row in features), *captions],
        cells.tokens,
        lambda column: cells.get_column(column) if column else ids,
        cells.row_numbers,
        source.initial_format,
        prefers_comma,
    )
    table.transposed, table.id_column = True, 0
    table.attached = set(range(1 + len(features), len(table.names)))
    pattern = f", named like {quote_text('*'.join(columns.affix))}" if any(columns.affix) else ""
    table.notes.append(Note("The samples are in columns{pattern}.", pattern=pattern or Public("")))
    if footer:
        table.notes.append(Note("Summary rows left out: {rows}.", rows=format_quoted_list(footer)))
    if n_flagged:
        template = "Features flagged as decoy, contaminant or site-only were left out: {n:,}."
        table.notes.append(Note(template, "method", n=n_flagged))
    ignored = [header_cells[c] for c in annotations if c != name_column and header_cells[c]]
    key_name = "" if name_column is None else header_cells[name_column]
    _record_layout(table, 0, key_name, columns.affix, ignored)
    return table


def _find_name_column(body: Grid, annotations: list[int]) -> int | None:
    """Return the annotation column that best identifies the rows: the most distinct, text first."""

    def score_column(column: int) -> tuple[bool, bool]:
        is_distinct = len(set(body.get_column(column)) - {""}) > 0.9 * len(body)
        return is_distinct, 2 * (body.kinds[:, column] == WORD).sum() > len(body)

    used = [column for column in annotations if (body.kinds[:, column] != EMPTY).any()]
    return max(used[:5], key=score_column, default=None)


def _build_from_sample_rows(
    grid: Grid,
    header: Header,
    match: IdMatch | None,
    source: Source,
    prefers_comma: bool,
    n_titles: int = 0,
) -> Table:
    if header.start == len(grid):
        raise InputError("The table has a header, but no rows of data.")
    names, body = header.names, grid.crop(slice(header.start, None))
    id_column, is_sample = _find_sample_rows(body, names, match, source)
    head = grid.crop(slice(header.row or 0, header.start + int(np.argmax(is_sample))))
    is_annotation = np.zeros(grid.width, dtype=bool)
    if id_column is not None and len(head) >= MIN_STACKED_ROWS:
        # Further header rows describe the features, so a column that they omit describes samples.
        stack = zip(names, *map(head.get_row, reversed(range(len(head)))), strict=True)
        names = [next(filter(None, cells), "") for cells in stack]
        is_annotation = (head.is_filled.sum(axis=0) <= 1) & (np.arange(grid.width) != id_column)
    ignored = np.array(body.get_column(id_column or 0), dtype=object)[~is_sample].tolist()
    body = body.crop(is_sample)
    # Names from further header rows may lie beyond the end of the first.
    check_field_counts(body, None if header.row is None or is_annotation.any() else head)

    used = np.flatnonzero(body.is_filled.any(axis=0) | (np.array(names, dtype=object) != ""))
    if header.row is None:
        # Names are positions here, so an empty column between others keeps its index.
        used = np.arange(used[0], used[-1] + 1)
    cells, used_names = body.crop(slice(None), used), [names[column] for column in used]
    table = Table.from_tokens(
        used_names,
        cells.tokens,
        cells.get_column,
        body.row_numbers,
        source.initial_format,
        prefers_comma,
    )
    table.attached = set(np.flatnonzero(is_annotation[used]).tolist())
    if header.row is None:
        width = grid.width if body.field_counts is None else int(body.field_counts.max())
        table.margins = int(used[0]), width - 1 - int(used[-1])
        table.notes.append(Note("No header: the columns are named by their position."))
    elif not used_names[0]:
        table.saved_indexes.add(0)
    if n_skipped := n_titles + header.start - (header.row is not None):
        table.notes.append(Note("Title or unit rows skipped above the data: {n}.", n=n_skipped))
    if id_column is not None and (ignored or table.attached):
        _record_layout(table, used.tolist().index(id_column), names[id_column], NO_AFFIX, ignored)
    return table


def _find_sample_rows(
    body: Grid, names: list[str], match: IdMatch | None, source: Source
) -> tuple[int | None, np.ndarray]:
    """Return the column of sample ids, if it is known, and the mask of the samples in `body`."""
    for layout in _list_layouts(source, False):
        if (column := _find_key_column(layout, names)) is not None:
            is_sample, _ = _apply_layout(layout, body.get_column(column), body)
            if is_sample.any():
                return column, is_sample
    if match is None:
        return None, np.ones(len(body), dtype=bool)
    return match.data.index, _find_matched_samples(match, body)


def _record_layout(
    table: Table, id_column: int, key_name: str, affix: Affix, ignored: list[str]
) -> None:
    """Note the annotations, and store what reads another such export without a label table.

    `key_name` names the column of sample ids or, in a transposed table, of feature names.
    """
    # Digests, because a sample that is mistaken for an annotation must not be stored by name.
    digests = [_compute_digest(name) for name in ignored if remove_affix(name, affix)]
    table.layout = {"is_transposed": table.transposed, "key_name": key_name, "affix": [*affix]}
    table.layout["annotation_digests"] = digests
    if ignored:
        axis = Public("column" if table.transposed else "row")
        table.notes.append(Note("Annotation {axis}s left out: {n:,}.", axis=axis, n=len(ignored)))
        names = format_quoted_list([name or "(unnamed)" for name in ignored], limit=20)
        table.add_value_note(id_column, Note("Not samples: {names}.", names=names))


def _compute_digest(name: str) -> str:
    return hashlib.sha256(make_match_key(name).encode()).hexdigest()[:12]


def _list_layouts(source: Source, is_transposed: bool) -> list[dict[str, Any]]:
    """Return the layouts of the training tables that have this orientation."""
    layout = dict(source.layout or {})
    layouts = [layout, *(block["layout"] or {} for block in layout.get("blocks", {}).values())]
    return [item for item in layouts if item.get("is_transposed") is is_transposed]


def _find_key_column(layout: dict[str, Any], names: list[str]) -> int | None:
    keys, key = NameIndex(names).keys, make_name_key(layout["key_name"])
    return keys.index(key) if key in keys else None


def _apply_layout(
    layout: dict[str, Any], names: list[str], lines: Grid
) -> tuple[np.ndarray, Affix]:
    """Return the mask of the rows of `lines`, named `names`, that are samples, and their affix."""
    prefix, suffix = layout["affix"]
    # Another cohort's raw files are in another directory.
    if suffix and re.search(r"[/\\]", prefix) and not any(n.startswith(prefix) for n in names):
        prefix = ""
    is_sample = np.array([bool(remove_affix(name, (prefix, suffix))) for name in names])
    is_sample &= ~np.isin([*map(_compute_digest, names)], layout["annotation_digests"])
    return is_sample & _has_measurements(lines, is_sample), (prefix, suffix)
