"""Read a file into a `Table`, with its label table and the tables of ``data.join``."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rfesvm.data.formats import read_file
from rfesvm.data.limits import check_sample_count
from rfesvm.data.names import NameIndex
from rfesvm.data.parsing.ids import find_id_match, list_id_vectors
from rfesvm.data.parsing.join import find_stored_block, join_label_table, join_tables
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import PathLike, Source, find_file
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text


def read_table(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    variable: str | None = None,
    transpose: bool = False,
    encoding: str | None = None,
    text_columns: Iterable[str] = (),
    missing: Iterable[str] = (),
    censored: Iterable[str] = (),
) -> pd.DataFrame:
    """Read every column of a file, named as `load_dataset` names it.

    Parameters
    ----------
    path : str or path-like
        A file in any supported format.
    sheet : str or int, default=None
        The name or position of a workbook's sheet.
    variable : str, default=None
        The name of a MATLAB variable.
    transpose : bool, default=False
        Whether the file's columns are the samples.
    encoding : str, default=None
        The encoding of a text file. None detects it.
    text_columns : iterable of str, default=()
        Columns to return as text even if they hold numbers.
    missing : iterable of str, default=()
        Further cell values that mean missing.
    censored : iterable of str, default=()
        Further cell values that mean below the detection limit.

    Returns
    -------
    pandas.DataFrame of shape (n_samples, n_columns)
        Columns with words hold text, and the others floats. No column is set aside.

    Raises
    ------
    InputError
        If the file is invalid or ambiguous.
    """
    codes = [(item,) if isinstance(item, str) else tuple(item) for item in (missing, censored)]
    source = Source(find_file(path), sheet, variable, transpose, encoding, None, codes[0], codes[1])
    with prefix_errors_with_file_name(source.path):
        table = _read_checked(source)
        columns = [c for c in range(len(table.names)) if c not in table.supplementary]
        requested = {table.name_index.find(name) for name in text_columns}
        text = {column for column in columns if column in requested or table.is_text(column)}
        cell_format = table.infer_cell_format([c for c in columns if c not in text])
        return table.to_frame(columns, text, cell_format)


def read_column_names(
    path: PathLike, source: Source, blocks: Mapping[str, Any] | None = None
) -> NameIndex:
    """Return the names that a file's features may have: its header, and its columns of ids.

    In a file with samples in columns, one of the latter names the features. A name that
    several training `blocks` share is qualified by the block that the file is, as in prediction.
    """
    path = source.find_neighbor(path) or find_file(path)
    with prefix_errors_with_file_name(path):
        table = _read_checked(source.make_secondary(path))
    columns = [v.cells for v in list_id_vectors(table) if not v.index or table.is_text(v.index)]
    names = dict.fromkeys(name for cells in (table.names, *columns) for name in cells)
    block, shared = find_stored_block(table.name, set(names), blocks) if blocks else ("", set())
    return NameIndex([f"{name} ({block})" if name in shared else name for name in names])


@contextmanager
def prefix_errors_with_file_name(path: Path) -> Iterator[None]:
    """Start the message of any `InputError` with the name of `path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error.__cause__


def read_source(source: Source) -> Table:
    """Return the table of `source`, with the columns of its joined tables and its label table."""
    if source.labels_from is not None and (path := source.find_neighbor(str(source.labels_from))):
        fields = {"is_label_table": True, "required_columns": source.required_columns}
        with prefix_errors_with_file_name(path):
            labels = _read_checked(source.make_secondary(path, **fields))
        source = replace(source, reference=labels, labels_from=None)
        table = join_label_table(_read_checked(source), labels, path.name, source)
    else:
        table = _read_checked(source)
    blocks = [_read_block(name, source, table) for name in source.join]
    if blocks and not source.reference and not find_id_match(list_id_vectors(table), blocks[0]):
        # The first table may be the one with samples in columns.
        table = _read_checked(replace(source, reference=blocks[0]))
        blocks = [_read_block(name, source, table) for name in source.join]
    table = join_tables([table, *blocks], source)
    check_sample_count(len(table), len(table.names), table.transposed)
    if len(table.names) == 1 and not source.is_prediction:
        raise InputError(
            f"The file was read as one column, {quote_text(table.names[0])}, so it has no feature "
            "beside a label. Separate the columns with commas, semicolons, tabs, bars or spaces."
        )
    return table


def _read_block(name: str, source: Source, reference: Table) -> Table:
    """Read a file of ``data.join``, or else a sheet of the first file."""
    path = source.find_neighbor(name)
    if path is None and not (source.sheet or source.path.suffix.lower().startswith((".xl", ".od"))):
        raise InputError(f"data.join: there is no file {name}.")
    block = source.make_secondary(
        path or source.path,
        sheet=None if path else name,
        cell_format=source.cell_format,
        sample_columns=source.sample_columns,
        reference=reference,
    )
    with prefix_errors_with_file_name(path or Path(name)):
        return _read_checked(block)


def _read_checked(source: Source) -> Table:
    try:
        table = read_file(source)
    except (InputError, ImportError):
        raise
    except PermissionError as error:
        raise InputError("Permission is denied, or another program has locked the file.") from error
    except MemoryError as error:
        raise InputError("There is not enough memory to read the file.") from error
    except Exception as error:
        # On a damaged file, the libraries raise exceptions of every type.
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"The file is damaged or truncated ({detail}).") from error
    if not table.numbers.size:
        raise InputError("The table has no rows of data.")
    return table
