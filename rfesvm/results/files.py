"""The names of the stored files, which are part of the format, and their atomic writing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from rfesvm.errors import InputError

RESULT_FILE = "result.json"
MODEL_FILE = "model.skops"
CONFIG_FILE = "config.yaml"
REPORT_FILE = "report.html"
CANDIDATES_FILE = "candidates.csv"
FEATURES_FILE = "features.csv"
PREDICTIONS_FILE = "predictions.csv"
OPTIMISTIC_PREDICTIONS_FILE = "optimistic_predictions.csv"
SAMPLES_FILE = "samples.csv"
WEIGHTS_FILE = "weights.csv"
FIGURES_DIRECTORY = "figures"

COMPARISON_NAME = "comparison"
COMPARISON_TABLE_FILE = f"{COMPARISON_NAME}.csv"

# The tables with one row per sample.
PER_SAMPLE_FILES = (PREDICTIONS_FILE, OPTIMISTIC_PREDICTIONS_FILE, SAMPLES_FILE)
RUN_FILES = (
    RESULT_FILE,
    REPORT_FILE,
    CONFIG_FILE,
    CANDIDATES_FILE,
    FEATURES_FILE,
    WEIGHTS_FILE,
    MODEL_FILE,
    *PER_SAMPLE_FILES,
)
SWEEP_FILES = (
    CONFIG_FILE,
    REPORT_FILE,
    COMPARISON_TABLE_FILE,
    f"{COMPARISON_NAME}.png",
    f"{COMPARISON_NAME}.svg",
)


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
