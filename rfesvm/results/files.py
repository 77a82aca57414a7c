"""Atomic file writes, and the format version that stored files carry."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from rfesvm.errors import InputError
from rfesvm.results.file_names import RESULT_FILE


def check_format(content: Any, path: Path, latest: int) -> None:
    """Raise `InputError` unless `content["format"]` is a version from 1 to `latest`."""
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} was not written by rfesvm: it has no format version.")
    if version > latest:
        raise InputError(
            f"{path} has format {version}, and this rfesvm reads formats up to {latest}. "
            "Upgrade rfesvm to open it."
        )


def is_finished(directory: str | Path) -> bool:
    """Whether `directory` holds a result.json, which a run writes last."""
    return (Path(directory) / RESULT_FILE).is_file()


@contextmanager
def open_atomically(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """Open a temporary file that replaces `path` on success; binary if `encoding` is None."""
    temporary_path = path.with_name(f".{uuid4().hex}.tmp")
    mode, newline = ("x", "") if encoding else ("xb", None)
    try:
        with temporary_path.open(mode, encoding=encoding, newline=newline) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Replace `path` with `content`, or leave it unchanged on failure. Text is written as UTF-8."""
    with open_atomically(Path(path), "utf-8" if isinstance(content, str) else None) as file:
        file.write(content)
