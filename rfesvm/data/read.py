"""Read a file into a `Table`, joined to its label table."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rfesvm.data.formats import FileFormat, detect_format
from rfesvm.data.limits import check_sample_count
from rfesvm.data.names import quote_text
from rfesvm.data.parsing.label_table import join_label_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import PathLike, Source, expand_user_path, find_file
from rfesvm.errors import InputError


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
    source = Source(find_file(path), sheet, variable, transpose, encoding)
    source = replace(source, missing=_make_tuple(missing), censored=_make_tuple(censored))
    with prefix_errors_with_file_name(source.path):
        table = _read_file(source)
        columns = range(len(table.names))
        requested = {table.name_index.find(name) for name in text_columns}
        text = {column for column in columns if column in requested or table.is_text(column)}
        cell_format = table.infer_cell_format([c for c in columns if c not in text])
        return table.to_frame(columns, text, cell_format)


def _make_tuple(values: Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


@contextmanager
def prefix_errors_with_file_name(path: Path) -> Iterator[None]:
    """Start the message of any `InputError` with the name of `path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error.__cause__


def read_source(source: Source) -> Table:
    """Return the table of `source`, with the columns of its label file, sheet or variable."""
    if label_path := _find_label_file(source):
        with prefix_errors_with_file_name(label_path):
            labels = _read_file(source.make_label_source(label_path))
        source = replace(source, labels=labels, labels_from=None)
        return join_label_table(_read_file(source), labels, label_path.name, source)
    table = _read_file(source)
    if len(table.names) == 1 and not source.is_prediction:
        raise InputError(
            f"The file was read as one column, {quote_text(table.names[0])}, so it has no feature "
            "beside a label. Separate the columns with commas, semicolons, tabs, bars or spaces."
        )
    return table


def _find_label_file(source: Source) -> Path | None:
    if source.labels_from is None:
        return None
    paths = expand_user_path(source.labels_from), source.path.parent / str(source.labels_from)
    return next((path for path in paths if path.is_file()), None)


def _read_file(source: Source) -> Table:
    try:
        if not source.byte_count:
            raise InputError("The file is empty.")
        table = _run_reader(source, detect_format(source))
    except (InputError, ImportError):
        raise
    except UnicodeError as error:
        raise InputError(
            f"The text cannot be decoded ({error}). Set data.encoding to its encoding."
        ) from error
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
    check_sample_count(len(table), len(table.names), table.transposed)
    return table


def _run_reader(source: Source, file_format: FileFormat) -> Table:
    for setting, value in (("sheet", source.sheet), ("variable", source.variable)):
        if value is not None and setting != file_format.member_setting:
            raise InputError(f"data.{setting} is set, but this file format has no {setting}s.")
    if source.labels_from is not None and file_format.member_setting is None:
        raise InputError(f"data.labels_from: there is no file {source.labels_from}.")
    read_file = file_format.import_reader()
    if not file_format.signatures:
        table = read_file(source)
        encoding = source.text_encoding
        if source.encoding is None and not encoding.lower().startswith(("utf", "ascii")):
            table.notes.append(f"Text read as {encoding}; data.encoding sets another encoding.")
        return table
    if not source.is_gzipped:
        return read_file(source)
    # The libraries for binary formats need a seekable file with a path.
    with tempfile.TemporaryDirectory() as directory, source.open_binary() as compressed:
        path = Path(directory, source.path.stem)
        with path.open("wb") as stream:
            shutil.copyfileobj(compressed, stream)
        return read_file(replace(source, path=path))
