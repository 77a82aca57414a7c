"""The registry of file formats. A format is one module with `read_file(source) -> Table`."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source

_HEAD_LENGTH = 1 << 16


@dataclass(frozen=True)
class FileFormat:
    module: str  # in this package; imported on first use
    signatures: tuple[bytes, ...] = ()  # the leading bytes of a binary format
    pattern: str | None = None  # a regular expression found near the start of a text format
    suffix: str | None = None  # selects the reader for a file too damaged to be recognized
    member_setting: str | None = None  # the setting that selects one of a file's tables

    def import_reader(self) -> Callable[[Source], Table]:
        return importlib.import_module(f"{__name__}.{self.module}").read_file


FORMATS = (
    FileFormat("excel", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), None, ".xlsx", "sheet"),
    FileFormat("matlab", (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"), None, ".mat", "variable"),
    FileFormat("parquet", (b"PAR1",), suffix=".parquet"),
    FileFormat("arff", pattern=r"(?im)^[ \t]*@relation\s", suffix=".arff"),
    FileFormat("geo", pattern=r'(?i)\A\s*"?!(Series|Sample)_\w+"?\s'),
    FileFormat("gct", pattern=r"\A\s*#1\.[23]\s*\n\s*\d+\s+\d+\s"),
    FileFormat("cls", pattern=r"\A\s*(\d+[ \t]+\d+[ \t]+1\s*\n\s*#|#numeric\s*\n)", suffix=".cls"),
    FileFormat(
        "libsvm", pattern=r"(?m)^[+-]?[\d.]+([ \t]+qid:\d+)?([ \t]+\d+:[^\s:,]+)+[ \t]*(#|$)"
    ),
)
DEFAULT_FORMAT = FileFormat("delimited")


def detect_format(source: Source) -> FileFormat:
    """Identify the format by the leading bytes, then by the suffix, then by the decoded text."""
    with source.open_binary() as stream:
        start = stream.read(64)
    suffix = Path(source.path.name.lower().removesuffix(".gz")).suffix
    matches = [item for item in FORMATS if start.startswith(item.signatures)]
    if matches := matches or [item for item in FORMATS if item.suffix == suffix]:
        return matches[0]
    with source.open_text() as text:
        head = text.read(_HEAD_LENGTH)
    matches = [item for item in FORMATS if item.pattern and re.search(item.pattern, head)]
    return matches[0] if matches else DEFAULT_FORMAT
