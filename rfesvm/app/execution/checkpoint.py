"""What a stopped run resumes from: its identity, and a log of its finished work."""

import base64
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from rfesvm.app.config.text import parse_class_weight
from rfesvm.results import write_atomically
from rfesvm.settings.keys import (
    format_setting_value,
    get_result_settings,
    hide_credentials,
    is_result_neutral,
)
from rfesvm.settings.migration import FORMAT, SECOND_CLASS, upgrade_flat_settings

# These formats stored a release instead of their number.
_FORMATS_BY_RELEASE = {"0.1.0": 1, "0.2.0": 2}


@dataclass(frozen=True)
class RunIdentity:
    """What two commands must share to be the same run, or with `sweeps` the same sweep."""

    digest: str  # of the data
    settings: Mapping[str, Any]  # nested
    sweeps: Mapping[str, str] | None = None
    second_class: str | None = None  # what `positive=SECOND_CLASS` resolves to

    def to_dict(self) -> dict[str, Any]:
        """Return the flat form that a checkpoint stores."""
        entries = {"data": self.digest, **get_result_settings(self.settings)}
        if self.sweeps is not None:
            entries["sweep"] = dict(self.sweeps)
        normalized: dict[str, Any] = json.loads(json.dumps(hide_credentials(entries)))
        return normalized

    def describe_changed_setting(self, stored: Mapping[str, Any]) -> str | None:
        """Describe the first setting that differs from a stored `to_dict`."""
        current = self.to_dict()
        if stored.get("positive") == SECOND_CLASS:
            stored = {**stored, "positive": self.second_class}
        for key in ("sweep", *stored, *current):
            if key != "data" and stored.get(key) != current.get(key):
                old, new = (format_setting_value(item.get(key)) for item in (stored, current))
                return f"{key} was {old} and is now {new}"
        return None


@dataclass
class CheckpointState:
    """The content of .checkpoint/state.json."""

    owner: dict[str, Any]  # a `RunIdentity`
    run_ids: dict[str, str] = field(default_factory=dict)  # by the hash of the store's URI
    format: int = FORMAT  # of the log

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a state of any released format, and upgrade the settings in its `owner`."""
        content = json.loads(path.read_bytes())
        number = content.get("format") or _FORMATS_BY_RELEASE[content["release"]]
        owner = content["owner"]
        if number > FORMAT:
            raise ValueError(f"Unknown checkpoint format {number}.")
        if number < FORMAT:
            upgraded = upgrade_flat_settings(owner, number)
            owner = {key: item for key, item in upgraded.items() if not is_result_neutral(key)}
            owner["class_weight"] = parse_class_weight(owner["class_weight"])
        return cls(owner, content["run_ids"], number)


class CheckpointLog:
    """The finished rounds, outer folds and permutations, as one line of JSON each.

    A kill can truncate only the last line, which is dropped when the log is opened.
    """

    def __init__(self, path: Path) -> None:
        self.rounds: list[np.ndarray] = []
        self.outcomes: list[dict[str, Any]] = []
        self._path = path
        self._previous_seconds = 0.0
        self._start_time = time.monotonic()
        with self._path.open("a+b") as file:
            file.seek(0)
            valid_length = 0
            for line in file:
                if not self._parse_line(line):
                    break
                valid_length += len(line)
            file.truncate(valid_length)

    @property
    def elapsed_seconds(self) -> float:
        """The duration of the run, summed over all its starts."""
        return self._previous_seconds + time.monotonic() - self._start_time

    def add_round(self, scores: np.ndarray) -> None:
        self.rounds.append(scores)
        self._append_entry(scores=base64.b64encode(np.asarray(scores, "<f8").tobytes()).decode())

    def add_outcome(self, outcome: dict[str, Any]) -> None:
        self.outcomes.append(outcome)
        self._append_entry(outcome=outcome)

    def remove_outcomes(self) -> None:
        """Keep only the rounds, which precede every outcome."""
        lines = self._path.read_text().splitlines(keepends=True)
        write_atomically(self._path, "".join(lines[: len(self.rounds)]))
        self.outcomes.clear()

    def _append_entry(self, **entry: Any) -> None:
        with self._path.open("ab") as file:
            file.write(json.dumps(entry | {"seconds": self.elapsed_seconds}).encode() + b"\n")

    def _parse_line(self, line: bytes) -> bool:
        """Load one entry, and return whether the line was complete."""
        try:
            entry = json.loads(line) if line.endswith(b"\n") else None
        except ValueError:
            entry = None
        if entry is None:
            return False
        self._previous_seconds = entry["seconds"]
        if "scores" in entry:
            self.rounds.append(np.frombuffer(base64.b64decode(entry["scores"]), "<f8").copy())
        else:
            self.outcomes.append(entry["outcome"])
        return True
