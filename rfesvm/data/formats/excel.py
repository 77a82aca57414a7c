"""Workbooks, .xlsx and .xls, through calamine."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from rfesvm.cells.tokens import NUMBER
from rfesvm.data import limits
from rfesvm.data.names import (
    NameIndex,
    format_quoted_list,
    get_label_rank,
    make_name_key,
    quote_text,
)
from rfesvm.data.parsing.grid import Grid
from rfesvm.data.parsing.label_table import join_label_table
from rfesvm.data.parsing.layout import build_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError

_CHUNK_SIZE = 1 << 24
_MAX_METADATA_COLUMNS = 50
_CELL_REFERENCE = re.compile(rb' r="([A-Z]{1,3})(\d+)"')


def read_file(source: Source) -> Table:
    workbook = _open_workbook(source)
    visible_names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(visible_names) > 1 and (
        source.required_columns or any(map(_is_label_name, visible_names))
    ):
        source = replace(source, may_find_labels=True)
    label_name = None
    if source.labels_from is not None:
        label_name = _find_sheet(workbook, str(source.labels_from), "labels_from")
    names = (
        visible_names if source.sheet is None else [_find_sheet(workbook, source.sheet, "sheet")]
    )
    grids = {name: _read_grid(workbook, name, source) for name in names if name != label_name}
    if label_name is None and source.labels is None and not source.is_label_table:
        label_name = _find_label_sheet(grids)
    name = _choose_sheet({key: grid for key, grid in grids.items() if key != label_name}, source)

    metadata = {label_name: _read_metadata(workbook, label_name, source)} if label_name else {}
    labels = metadata[label_name] if label_name else source.labels
    table = build_table(grids[name], replace(source, labels=labels))
    absent = _find_absent_columns(source, [table] if labels is None else [table, labels])
    others = {}
    for other_name in visible_names if absent or label_name else ():
        if other_name not in (name, label_name):
            with suppress(InputError):  # a sheet of notes need not be a table
                others[other_name] = _read_metadata(workbook, other_name, source)
    metadata |= _select_sheets(absent, others)
    if labels is None and metadata:
        # The ids on that sheet may settle the orientation.
        # Read the grid again, because building a table resolves its numbers in place.
        labeled_source = replace(source, labels=next(iter(metadata.values())))
        table = build_table(_read_grid(workbook, name, source), labeled_source)
    if len(workbook.sheet_names) > 1:
        table.notes.insert(0, f"Sheet {quote_text(name)}.")
    for origin, other in metadata.items():
        table = join_label_table(table, other, origin, source, has_label=origin == label_name)
    for origin in sorted(others.keys() - metadata.keys()):
        table = _attach_if_metadata(table, others[origin], origin, source)
    return table


def _read_metadata(workbook: CalamineWorkbook, name: str, source: Source) -> Table:
    label_source = source.make_label_source(source.path)
    return build_table(_read_grid(workbook, name, label_source), label_source)


def _attach_if_metadata(table: Table, other: Table, origin: str, source: Source) -> Table:
    """Attach a sheet that no setting names, if it describes every sample: it may hold subjects."""
    shared_count = len({*other.names} & {*table.names})
    if other.margins is not None or len(other.names) > _MAX_METADATA_COLUMNS or shared_count > 2:
        return table
    try:
        joined = join_label_table(table, other, origin, source, has_label=False)
    except InputError:
        return table
    return joined if len(joined) == len(table) else table


def _open_workbook(source: Source) -> CalamineWorkbook:
    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            limits.check_byte_count(sum(member.file_size for member in archive.infolist()))
            if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
                raise InputError("This is a zip archive, not a workbook. Extract it first.")
    try:
        # Given a stream, calamine detects the format from the content instead of the suffix.
        with source.open_binary() as stream:
            return CalamineWorkbook.from_filelike(stream)
    except PasswordError:
        raise InputError("The workbook has a password. Save a copy without one.") from None


def _find_absent_columns(source: Source, tables: list[Table]) -> list[str]:
    """Return the required column names, other than positions, that none of `tables` has."""
    return [
        name
        for name in ([] if source.is_label_table else map(str, source.required_columns))
        if not re.fullmatch(r"-?\d+", name)
        and all(table.name_index.find(name) is None for table in tables)
    ]


def _select_sheets(column_names: list[str], tables: dict[str, Table]) -> dict[str, Table]:
    """Return the sheets that hold `column_names`."""
    selected: dict[str, Table] = {}
    for name in column_names:
        sheets = [key for key, table in tables.items() if table.name_index.find(name) is not None]
        if selected.keys().isdisjoint(sheets):
            if len(sheets) > 1:
                raise InputError(
                    f"Column {quote_text(name)} is on the sheets {format_quoted_list(sheets)}. "
                    "Name one of them in data.labels_from."
                )
            selected |= {key: tables[key] for key in sheets}
    return selected


def _find_sheet(workbook: CalamineWorkbook, name: str | int, setting: str) -> str:
    names = workbook.sheet_names
    index = NameIndex(names).find(name)
    if index is None and str(name).isdecimal() and 1 <= int(name) <= len(names):
        index = int(name) - 1
    if index is None:
        kind = "sheet" if setting == "sheet" else "file or sheet"
        raise InputError(
            f"data.{setting}: there is no {kind} {quote_text(name)}. "
            f"The sheets are {format_quoted_list(names)}."
        )
    return names[index]


def _read_grid(workbook: CalamineWorkbook, name: str, source: Source) -> Grid:
    try:
        _check_sheet_size(source, name)
        try:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:  # in .ods
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        return Grid.from_rows(_iterate_rows(sheet), source)
    except InputError as error:
        raise InputError(f"Sheet {quote_text(name)}: {error}") from None


def _iterate_rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Yield the rows from the first, with the value of a merged range in each of its cells."""
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]  # calamine starts at the first used column
    ranges_by_row: dict[int, list[tuple[int, int, int]]] = {}
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        ranges_by_row.setdefault(top, []).append((bottom, left, right))
    active: list[tuple[int, int, int, Any]] = []
    for index, cells in enumerate(sheet.iter_rows()):
        row = margin + cells
        for bottom, left, right in ranges_by_row.get(index, ()):
            if left < len(row):
                # A range that starts its row is a title, and stays a single cell.
                is_title = all(cell == "" for cell in row[:left]) and left == len(margin)
                active.append((bottom, left, left if is_title else right, row[left]))
        active = [item for item in active if item[0] >= index]
        is_empty = row.count("") == len(row)
        for _, left, right, value in active:
            row[left : right + 1] = [value] * len(row[left : right + 1])
        yield [] if is_empty else row


def _check_sheet_size(source: Source, name: str) -> None:
    """Scan the XML of an .xlsx sheet, because calamine allocates its whole bounding rectangle."""
    if not zipfile.is_zipfile(source.path):
        return
    with zipfile.ZipFile(source.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        member = archive.getinfo(_find_sheet_member(archive, name))
        row_count, last_row, last_column = 0, 0, b"A"
        with archive.open(member) as stream:
            while chunk := stream.read(_CHUNK_SIZE):
                for row in chunk.split(b"row>"):
                    # The reference before the last value is that of the row's last filled cell.
                    end = max(row.rfind(b"v>"), row.rfind(b"is>"), 0)
                    if reference := _CELL_REFERENCE.match(row, max(row.rfind(b' r="', 0, end), 0)):
                        row_count += 1
                        last_row = max(last_row, int(reference[2]))
                        last_column = max(last_column, reference[1], key=lambda x: (len(x), x))
                width = sum((c - 64) * 26**i for i, c in enumerate(reversed(last_column)))
                if last_row * width > max(limits.MAX_SHEET_CELLS, member.file_size):
                    raise InputError(
                        f"The cells extend to column {last_column.decode()} and row {last_row}, "
                        f"over the limit of {limits.MAX_SHEET_CELLS:,} cells for a mostly empty "
                        "sheet. Delete the rows and columns outside the table."
                    )
                limits.check_shape(row_count, min(width, 2), source.expected_transpose)


def _find_sheet_member(archive: zipfile.ZipFile, name: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _is_label_name(name: str) -> bool:
    return get_label_rank(make_name_key(name)) in (0, 1)


def _find_label_sheet(grids: dict[str, Grid]) -> str | None:
    """Return the one narrow sheet with a name such as "labels", if there is a wider sheet."""
    widths = {name: int(grid.is_filled.any(axis=0).sum()) for name, grid in grids.items()}
    names = [
        name
        for name, width in widths.items()
        if _is_label_name(name) and 0 < width < min(4, max(widths.values()))
    ]
    return names[0] if len(names) == 1 else None


def _choose_sheet(grids: dict[str, Grid], source: Source) -> str:
    names = [name for name, grid in grids.items() if len(grid)]
    if not names:
        raise InputError("The workbook is empty.")
    if source.is_label_table:
        required = {make_name_key(str(name)) for name in source.required_columns}
        names = [name for name in names if required & _get_head_keys(grids[name])] or names
    names = [name for name in names if _has_data(grids[name], source.is_label_table)] or names
    if len(names) == 1:
        return names[0]
    sheets = format_quoted_list(names, "or", 30)
    if source.is_label_table:
        raise InputError(
            f"The labels could be in the sheet {sheets}. Name a column that only one of them has "
            "in data.label, or save that sheet as a file."
        )
    raise InputError(
        f"The data could be in the sheet {sheets}. Choose one with data.sheet. data.label and "
        "data.groups can name a column of another sheet."
    )


def _get_head_keys(grid: Grid) -> set[str]:
    return {make_name_key(cell) for row in range(min(len(grid), 10)) for cell in grid.get_row(row)}


def _has_data(grid: Grid, allows_text: bool) -> bool:
    """Return whether a sheet is a well-filled block with numbers, as opposed to ragged prose."""
    is_filled = grid.is_filled[:, grid.is_filled.any(axis=0)]
    is_record = is_filled.sum(axis=1) >= max(2, is_filled.shape[1] / 2)
    is_record &= allows_text | (grid.kinds == NUMBER).any(axis=1)
    return bool(is_record.sum() >= 4 and np.mean(is_record) > 0.5)
