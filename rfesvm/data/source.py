"""An input file and the settings that determine how it is read."""

import gzip
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import filterfalse, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO, cast

import numpy as np

from rfesvm.cells import CellFormat
from rfesvm.data.limits import check_byte_count
from rfesvm.data.names import quote_text
from rfesvm.errors import InputError

if TYPE_CHECKING:
    from rfesvm.data.parsing.table import Table

PathLike = str | os.PathLike[str]

_BUFFER_SIZE = 1 << 18
_CHUNK_SIZE = 1 << 24
_MAX_DETECTION_LINES = 1_000
_UTF8 = "utf-8-sig"  # with or without a byte-order mark


@dataclass(frozen=True)
class Source:
    """The fields up to `sample_columns` are the `data.` settings of the same names."""

    path: Path
    sheet: str | int | None = None
    variable: str | None = None
    transpose: bool = False
    encoding: str | None = None
    labels_from: PathLike | None = None
    missing: tuple[str, ...] = ()
    censored: tuple[str, ...] = ()
    sample_columns: str | None = None
    required_columns: tuple[str, ...] = ()  # looked up on the other sheets if the table lacks them
    # For prediction: the training table's `CellFormat` and `Table.layout`.
    cell_format: CellFormat | None = None
    layout: Mapping[str, Any] | None = None
    # Set while reading: the label table, or the fact that this source is one.
    labels: "Table | None" = None
    is_label_table: bool = False
    may_find_labels: bool = False  # on another sheet

    @property
    def is_prediction(self) -> bool:
        return self.cell_format is not None

    @property
    def expected_transpose(self) -> bool | None:
        """The `transpose` setting, or None if the file's content may still decide."""
        has_labels = self.labels is not None or self.labels_from or self.may_find_labels
        return None if has_labels or self.layout or self.sample_columns else self.transpose

    @cached_property
    def initial_format(self) -> CellFormat:
        """The training format, if any, extended by `missing` and `censored`."""
        base = self.cell_format or CellFormat()
        return replace(
            base,
            missing=tuple(dict.fromkeys([*base.missing, *map(str, self.missing)])),
            censored=tuple(dict.fromkeys([*base.censored, *map(str, self.censored)])),
        )

    def make_label_source(self, path: Path) -> "Source":
        """Return the source of a label table for this file."""
        return Source(
            path,
            encoding=self.encoding,
            missing=self.initial_format.missing,
            censored=self.initial_format.censored,
            required_columns=self.required_columns,
            is_label_table=True,
        )

    @cached_property
    def is_gzipped(self) -> bool:
        with self.path.open("rb") as stream:
            return stream.read(2) == b"\x1f\x8b"

    def open_binary(self) -> BinaryIO:
        if self.is_gzipped:
            return cast(BinaryIO, gzip.open(self.path))
        return self.path.open("rb", buffering=_BUFFER_SIZE)

    @cached_property
    def byte_count(self) -> int:
        """The uncompressed size. Raises `InputError` as soon as it exceeds the limit."""
        check_byte_count(self.path.stat().st_size)
        if not self.is_gzipped:
            return self.path.stat().st_size
        # The size in a gzip trailer wraps at 4 GB, so count the bytes.
        with self.open_binary() as stream:
            while stream.read(_CHUNK_SIZE):
                check_byte_count(stream.tell())
            return stream.tell()

    @cached_property
    def text_encoding(self) -> str:
        if self.encoding is not None:
            return str(self.encoding)
        import chardet

        with self.open_binary() as stream:
            # Testing blocks is faster than testing lines, and most files are ASCII throughout.
            blocks = iter(partial(stream.read, _BUFFER_SIZE), b"")
            if not all(block.isascii() and 0 not in block for block in blocks):
                stream.seek(0)
            # Lines of ASCII fit every encoding, and would dilute the statistics of the others.
            lines = filterfalse(_is_ascii_text, stream)
            content = b"".join(islice(lines, _MAX_DETECTION_LINES))
        encoding = chardet.detect(
            content, max_bytes=len(content) + 1, encoding_era=chardet.EncodingEra.MODERN_WEB
        )["encoding"]
        if encoding is None:
            raise InputError("The file is not a table in a known format, or it is damaged.")
        return encoding

    def open_text(self) -> TextIO:
        try:
            "a".encode(self.text_encoding)
        except LookupError:
            raise InputError(
                f"data.encoding: there is no encoding {quote_text(self.text_encoding)}."
            ) from None
        return io.TextIOWrapper(self.open_binary(), _UTF8 if self.is_utf8 else self.text_encoding)

    @property
    def is_utf8(self) -> bool:
        return self.text_encoding.lower() in ("ascii", "utf-8", "utf8", _UTF8)

    def read_utf8(self) -> memoryview:
        """Return the text as UTF-8, for a parser that takes bytes."""
        # NumPy allocates huge pages, so this is twice as fast as `read`.
        content = np.empty(self.byte_count, np.uint8).data
        with self.open_binary() as stream:
            content = content[: cast(io.BufferedIOBase, stream).readinto(content)]
        return content if self.is_utf8 else memoryview(str(content, self.text_encoding).encode())


def _is_ascii_text(line: bytes) -> bool:
    # UTF-16 differs from ASCII by its null bytes.
    return line.isascii() and not (0 in line and 4 * line.count(0) > len(line))


def expand_user_path(path: PathLike) -> Path:
    # Path.expanduser raises on a name such as "~$book.xlsx".
    return Path(os.path.expanduser(str(path)))  # noqa: PTH111


def find_file(path: PathLike) -> Path:
    """Return the path of an existing regular file, or raise `InputError`."""
    path = expand_user_path(path)
    try:
        if path.is_file():
            return path
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name the data file in it.")
        if path.exists():
            raise InputError(f"{path} is a pipe or a device. Save the data to a file first.")
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from error
    raise InputError(f"There is no file {path}.")
