"""The finished rounds, outer folds and permutations of a run, for resuming it.

Each is one appended line of JSON. A kill can truncate only the last line, which is then dropped.
"""

import base64
import json
import time
from pathlib import Path
from typing import Any

import numpy as np


class CheckpointLog:
    """Reads the log at `path`, creating it if necessary, and appends to it."""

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
