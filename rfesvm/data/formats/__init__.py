"""The registry of file formats.

A reader is a function `(content, source) -> Table`, whose `content` is the decompressed bytes of a
binary format or the decoded text of any other. It is imported on first use.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source, decode_text
from rfesvm.errors import InputError
from rfesvm.notes import Note, Public

_HEAD_LENGTH = 1 << 16


@dataclass(frozen=True)
class FileFormat:
    reader: str  # "module:function" in this package
    suffix: str | None = None  # selects the reader for a file too damaged to be recognized
    signatures: tuple[bytes, ...] = ()  # the leading bytes of a binary format
    pattern: str | None = None  # a regular expression found near the start of a text format
    member_setting: str | None = None  # the setting that selects one of a file's tables


FORMATS = (
    FileFormat("excel:read_workbook", ".xlsx", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), None, "sheet"),
    FileFormat("matlab:read_mat", ".mat", (b"MATLAB 5.0 M", b"MATLAB 7.3 M"), None, "variable"),
    FileFormat("typed:read_parquet", ".parquet", (b"PAR1",)),
    FileFormat("typed:read_arff", ".arff", pattern=r"(?im)^[ \t]*@relation\s"),
    FileFormat("expression:read_geo", pattern=r'(?i)\A\s*"?!(Series|Sample)_\w+"?\s'),
    FileFormat("expression:read_gct", pattern=r"\A\s*#1\.[23]\s*\n\s*\d+\s+\d+\s"),
    FileFormat("expression:read_cls", ".cls", pattern=r"\A\s*((\d+\s+){2}1\s*\n\s*#|#numeric\s)"),
    FileFormat("typed:read_libsvm", pattern=r"(?m)^[+-]?[\d.]+([ \t]+(\d+|qid):[^\s:,]+)+\s*(#|$)"),
    FileFormat("delimited:read_delimited", pattern=""),
)


def read_file(source: Source) -> Table:
    """Identify the format by its leading bytes, its suffix or its text, and run its reader."""
    content = source.read_bytes()
    if not content:
        raise InputError("The file is empty.")
    path = Path(re.sub(r"(?i)(?<=.)\.gz$", "", source.path.name))
    matches = [item for item in FORMATS if content.startswith(item.signatures)]
    matches += [item for item in FORMATS if item.suffix == path.suffix.lower()]
    text, encoding = None, "utf-8"
    if not (matches and matches[0].signatures):
        (text, encoding), content = decode_text(content, source.encoding), b""
        head = text[:_HEAD_LENGTH]
        matches += [f for f in FORMATS if f.pattern is not None and re.search(f.pattern, head)]

    for setting, value in (("sheet", source.sheet), ("variable", source.variable)):
        if value is not None and setting != matches[0].member_setting:
            raise InputError(f"data.{setting} is set, but this file format has no {setting}s.")
    if source.labels_from is not None and matches[0].member_setting is None:
        raise InputError(f"data.labels_from: there is no file {source.labels_from}.")
    read_content = resolve_name(f"{__name__}.{matches[0].reader}")
    table = read_content(content if text is None else text, source)
    table.name = table.name or path.stem
    if source.encoding is None and not encoding.lower().startswith(("utf", "ascii")):
        template = "Text read as {encoding}; data.encoding sets another encoding."
        table.notes.append(Note(template, encoding=Public(encoding)))
    return table
