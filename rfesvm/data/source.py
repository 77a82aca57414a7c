"""An input file and the settings that determine how it is read."""

import gzip
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfesvm.cells import CellFormat
from rfesvm.data import limits
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text

if TYPE_CHECKING:
    from rfesvm.data.parsing.table import Table

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    """The fields up to `join` are the `data.` settings of the same names."""

    path: Path
    sheet: str | int | None = None
    variable: str | None = None
    transpose: bool = False
    encoding: str | None = None
    labels_from: PathLike | None = None
    missing: tuple[str, ...] = ()
    censored: tuple[str, ...] = ()
    sample_columns: str | None = None
    join: tuple[str, ...] = ()
    required_columns: tuple[str, ...] = ()  # looked up on the other sheets if the table lacks them
    # For prediction: the training table's `CellFormat` and `Table.layout`.
    cell_format: CellFormat | None = None
    layout: Mapping[str, Any] | None = None
    # Set while reading.
    reference: "Table | None" = None  # the table whose ids identify this one's samples
    is_label_table: bool = False
    is_secondary: bool = False  # read only to complete another table

    @property
    def is_prediction(self) -> bool:
        return self.cell_format is not None

    @cached_property
    def initial_format(self) -> CellFormat:
        """The training format, if any, extended by `missing` and `censored`."""
        base = self.cell_format or CellFormat()
        return replace(
            base,
            missing=tuple(dict.fromkeys([*base.missing, *map(str, self.missing)])),
            censored=tuple(dict.fromkeys([*base.censored, *map(str, self.censored)])),
        )

    def make_secondary(self, path: Path, **fields: Any) -> "Source":
        """Return the source of another table, with this one's encoding and cell codes."""
        codes = self.initial_format
        source = Source(
            path, encoding=self.encoding, missing=codes.missing, censored=codes.censored
        )
        return replace(source, is_secondary=True, **fields)

    def find_neighbor(self, name: PathLike) -> Path | None:
        """Return the file `name`, relative to the working directory or to this file's."""
        paths = expand_user_path(name), self.path.parent / name
        return next((path for path in paths if path.is_file()), None)

    def read_bytes(self) -> bytes:
        """Return the content, decompressed."""
        limits.check_byte_count(self.path.stat().st_size)
        content = self.path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(self.path) as stream:
                content = stream.read(limits.MAX_BYTES + 1)
            limits.check_byte_count(len(content))
        return content


def decode_text(content: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text, with line feeds as line breaks, and its encoding."""
    if encoding is None:
        import chardet

        # Lines of ASCII fit every encoding, and would dilute the statistics of the others.
        sample = b"".join(line for line in content.splitlines(True) if not line.isascii())
        sample, era = sample or content[:1000], chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(sample, max_bytes=len(sample), encoding_era=era)["encoding"]
    if encoding is None:
        raise InputError("The file is not a table in a known format, or it is damaged.")
    try:
        text = content.decode(str(encoding))
    except LookupError:
        raise InputError(f"data.encoding: there is no encoding {quote_text(encoding)}.") from None
    except UnicodeError as error:
        raise InputError(f"The text cannot be decoded ({error}). Set data.encoding.") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), encoding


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
