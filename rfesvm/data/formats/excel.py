"""Workbooks, .xlsx and .xls, through calamine."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import python_calamine as calamine

from rfesvm.cells.tokens import NUMBER
from rfesvm.data import limits
from rfesvm.data.names import NameIndex, get_label_rank, make_name_key
from rfesvm.data.parsing.grid import Grid, Record
from rfesvm.data.parsing.join import join_label_table
from rfesvm.data.parsing.layout import build_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list, quote_text
from rfesvm.notes import Note, Public

_MAX_METADATA_COLUMNS = 50
_MAX_LABEL_SHEET_COLUMNS = 3
_CELL_REFERENCE = re.compile(rb' r="([A-Z]{1,3})(\d+)"')


class _Workbook:
    def __init__(self, content: bytes, source: Source) -> None:
        self.source, self.archive = source, None
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            limits.check_byte_count(sum(member.file_size for member in archive.infolist()))
            if not any(name.startswith(("xl/", "content.xml")) for name in archive.namelist()):
                raise InputError("This is a zip archive, not a workbook. Extract it first.")
            self.archive = archive if "xl/workbook.xml" in archive.namelist() else None
        try:
            self.book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        except calamine.PasswordError:
            raise InputError("The workbook has a password. Save a copy without one.") from None
        visible = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
        self.names = [s.name for s in self.book.sheets_metadata if (s.typ, s.visible) == visible]

    def find_sheet(self, name: object, kind: str = "file or sheet") -> str:
        names = self.book.sheet_names
        index = NameIndex(names).find(name)
        if index is None and str(name).isdecimal() and 1 <= int(str(name)) <= len(names):
            index = int(str(name)) - 1
        if index is None:
            listed = format_quoted_list(names)
            raise InputError(f"There is no {kind} {quote_text(name)}. The sheets are {listed}.")
        return names[index]

    def read_grid(self, name: str) -> Grid:
        try:
            if self.archive is not None:
                _check_sheet_size(self.archive, name)
            try:
                sheet = self.book.get_sheet_by_name(name, load_merged_cells=True)
            except calamine.MergedCellsNotSupported:  # in .ods
                sheet = self.book.get_sheet_by_name(name, load_merged_cells=False)
            return Grid.from_records(_iterate_rows(sheet), self.source.initial_format, False)
        except InputError as error:
            raise InputError(f"Sheet {quote_text(name)}: {error}") from None

    def read_metadata(self, name: str, grid: Grid | None) -> Table:
        source = self.source.make_secondary(self.source.path, is_label_table=True)
        return build_table(grid or self.read_grid(name), source)


def read_workbook(content: bytes, source: Source) -> Table:
    book = _Workbook(content, source)
    joined = [book.find_sheet(name) for name in source.join if not source.find_neighbor(name)]
    label_sheet = None if source.labels_from is None else book.find_sheet(source.labels_from)
    free = [name for name in book.names if name not in (label_sheet, *joined)]
    names = free if source.sheet is None else [book.find_sheet(source.sheet, "sheet")]
    grids = {name: book.read_grid(name) for name in names}
    if label_sheet is None and source.reference is None and not source.is_secondary:
        label_sheet = _find_label_sheet(grids)
    name = _choose_sheet({key: grid for key, grid in grids.items() if key != label_sheet}, source)

    metadata = (
        {label_sheet: book.read_metadata(label_sheet, grids.get(label_sheet))}
        if label_sheet
        else {}
    )
    others = {}
    for origin in [n for n in free if n not in (name, label_sheet) and not source.is_secondary]:
        with suppress(InputError):  # a sheet of notes need not be a table
            others[origin] = book.read_metadata(origin, grids.get(origin))
    reference = next(iter(metadata.values()), source.reference)
    table = build_table(grids[name], replace(source, reference=reference))
    metadata |= _find_required_sheets(source, [table, reference or table], others)
    if reference is None and metadata:
        reference = next(iter(metadata.values()))
        table = build_table(grids[name], replace(source, reference=reference))
    if len(book.names) > 1:
        table.notes.insert(0, Note("Sheet {name}.", name=Public(quote_text(name))))
        table.name = name if joined or source.sheet is not None else ""

    for origin, other in (metadata | others).items():
        if origin != label_sheet:
            other.supplementary = set(range(len(other.names)))
        if origin in metadata:
            table = join_label_table(table, other, origin, source)
        elif _is_metadata(other, table):
            # A sheet that describes every sample may hold their subjects, or the label.
            with suppress(InputError):
                extended = join_label_table(table, other, origin, source)
                table = extended if len(extended) == len(table) else table
    return table


def _is_metadata(other: Table, table: Table) -> bool:
    """Return whether a sheet is narrow, has a header, and is no other version of `table`."""
    is_narrow = other.margins is None and len(other.names) <= _MAX_METADATA_COLUMNS
    return is_narrow and len({*other.names} & {*table.names}) <= 2


def _find_required_sheets(
    source: Source, tables: list[Table], sheets: dict[str, Table]
) -> dict[str, Table]:
    """Return the `sheets` with a column that a setting names and that `tables` lack."""
    required: dict[str, Table] = {}
    for name in source.required_columns:
        is_found = any(t.name_index.find(name) is not None for t in [*tables, *required.values()])
        holders = {key: t for key, t in sheets.items() if t.name_index.find(name) is not None}
        if is_found or re.fullmatch(r"-?\d+", name):
            continue
        if len(holders) > 1:
            raise InputError(
                f"Column {quote_text(name)} is on the sheets {format_quoted_list(holders)}. "
                "Name one of them in data.labels_from."
            )
        required |= holders
    return required


def _iterate_rows(sheet: calamine.CalamineSheet) -> Iterator[Record]:
    """Yield the rows, with the value of a merged range in each of its cells."""
    rows = sheet.to_python(skip_empty_area=False)
    is_used = [any(cell != "" for cell in row) for row in rows]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if top < len(rows) and left < len(rows[top]):
            # A range that starts its row is a title, and stays one cell wide.
            stop = left + 1 if sheet.start and left == sheet.start[1] else right + 1
            for row in rows[top : bottom + 1]:
                row[left:stop] = [rows[top][left]] * len(row[left:stop])
    return ((index + 1, row) for index, row in enumerate(rows) if is_used[index])


def _check_sheet_size(archive: zipfile.ZipFile, name: str) -> None:
    """Scan the XML of an .xlsx sheet, because calamine allocates its whole bounding rectangle."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    # The reference before a row's last value is that of its last filled cell.
    ends = ((row, max(row.rfind(b"v>"), row.rfind(b"is>"), 0)) for row in xml.split(b"row>"))
    found = (_CELL_REFERENCE.match(row, max(row.rfind(b' r="', 0, end), 0)) for row, end in ends)
    cells = [(match[1], int(match[2])) for match in found if match] or [(b"A", 0)]
    column, last_row = max((c for c, _ in cells), key=lambda c: (len(c), c)), cells[-1][1]
    width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(column)))
    if last_row * width > max(limits.MAX_SHEET_CELLS, len(xml)):
        raise InputError(
            f"The cells extend to column {column.decode()} and row {last_row}, over the limit of "
            f"{limits.MAX_SHEET_CELLS:,} cells for a mostly empty sheet. Delete the stray cells."
        )
    limits.check_shape(len(cells), min(width, 2))


def _find_label_sheet(grids: dict[str, Grid]) -> str | None:
    """Return the one narrow sheet with a name such as "labels", if there is a wider sheet."""
    widths = {name: grid.is_filled.any(axis=0).sum() for name, grid in grids.items()}
    limit = min(_MAX_LABEL_SHEET_COLUMNS, max(widths.values(), default=0) - 1)
    names = [name for name in grids if get_label_rank(make_name_key(name)) in (0, 1)]
    names = [name for name in names if 0 < widths[name] <= limit]
    return names[0] if len(names) == 1 else None


def _choose_sheet(grids: dict[str, Grid], source: Source) -> str:
    names = [name for name, grid in grids.items() if len(grid)]
    if not names:
        raise InputError("The workbook is empty.")
    if source.is_label_table:
        required = set(map(make_name_key, source.required_columns))
        names = [name for name in names if required & _get_head_keys(grids[name])] or names
    names = [name for name in names if _has_data(grids[name], source.is_label_table)] or names
    if len(names) == 1:
        return names[0]
    remedy = "Choose one with data.sheet. Other settings can name a column of another sheet."
    if source.is_secondary:
        remedy = "Save that sheet as a file, or name a column that only it has in data.label."
    raise InputError(
        f"The data could be in the sheet {format_quoted_list(names, 'or', 30)}. {remedy}"
    )


def _get_head_keys(grid: Grid) -> set[str]:
    return {make_name_key(cell) for row in range(min(len(grid), 10)) for cell in grid.get_row(row)}


def _has_data(grid: Grid, allows_text: bool) -> bool:
    """Return whether a sheet is a well-filled block with numbers, as opposed to ragged prose."""
    is_filled = grid.is_filled[:, grid.is_filled.any(axis=0)]
    is_record = is_filled.sum(axis=1) >= max(2, is_filled.shape[1] / 2)
    is_record &= allows_text | (grid.kinds == NUMBER).any(axis=1)
    return bool(is_record.sum() >= 4 and np.mean(is_record) > 0.5)
