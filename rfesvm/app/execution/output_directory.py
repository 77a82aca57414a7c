"""An output directory: its lock, its checkpoint state, and whether it belongs to this run."""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from time import strftime
from typing import Any

from filelock import FileLock, Timeout

import rfesvm
from rfesvm.app.config.experiment import load_earlier_settings
from rfesvm.app.config.formatting import format_yaml, get_data_stem, sanitize_file_name
from rfesvm.app.execution.checkpoint import CheckpointLog, CheckpointState, RunIdentity
from rfesvm.app.terminal import print_lines, stderr_console
from rfesvm.errors import InputError, is_disk_full
from rfesvm.results import SavedRun, is_finished, write_atomically
from rfesvm.results.files import CONFIG_FILE, FIGURES_DIRECTORY, RUN_FILES, SWEEP_FILES
from rfesvm.settings.migration import FORMAT
from rfesvm.settings.run_config import RunConfig
from rfesvm.settings.search import SearchSettings, convert_to_list

DEFAULT_PARENT = Path("rfesvm-runs")
# The last one is written by Hydra's Optuna sweeper.
_OUTPUT_NAMES = sorted({*RUN_FILES, *SWEEP_FILES, FIGURES_DIRECTORY, "optimization_results.yaml"})
_CHANGED_DATA = "the data has changed"
_CHANGED_READING = f"{_CHANGED_DATA}, or this release reads it differently"


class OutputDirectory:
    """The directory of a run or a sweep. Nothing is written before `acquire_lock`."""

    def __init__(self, config: RunConfig, identity: RunIdentity) -> None:
        self._identity, self._search_settings = identity, config.search
        self._state = CheckpointState(identity.to_dict())
        requested_path = config.execution.output_dir
        self._is_requested = requested_path is not None
        if requested_path is not None:
            self.path = Path(requested_path).expanduser().absolute()
            self._check_content()
        else:
            stem = sanitize_file_name(get_data_stem(config))
            suffix = "" if identity.sweeps is None else "-sweep"
            self.path = DEFAULT_PARENT.absolute() / f"{strftime('%Y-%m-%d_%H%M%S')}-{stem}{suffix}"
        self._check_writable()

    @property
    def checkpoint_log_path(self) -> Path:
        return self._checkpoint_directory / "journal.jsonl"

    @property
    def is_complete(self) -> bool:
        """Whether the results are saved, and logged to MLflow too."""
        return self._is_requested and is_finished(self.path) and not self._state_path.exists()

    @property
    def display_path(self) -> Path:
        """The path relative to the working directory, if it is inside it."""
        is_inside = self.path.is_relative_to(Path.cwd())
        return self.path.relative_to(Path.cwd()) if is_inside else self.path

    @property
    def resume_instruction(self) -> str:
        return f"run the same command with {shlex.quote(f'output_dir={self.display_path}')}"

    @contextmanager
    def acquire_lock(self, is_sweep_job: bool = False) -> Iterator[None]:
        """Create the directory and hold its lock, which the OS releases if the process dies.

        The sweep's own lock excludes other commands from a job's directory. Only a worker that
        outlived a killed sweep can hold it, and is finishing the same job, so a job waits.
        """
        lock = self._create_lock(timeout=-1 if is_sweep_job else 0)
        try:
            if self._is_requested:
                self._check_content()  # Another process may have written since the first check.
            if not is_finished(self.path) and not self._state_path.exists():
                self.checkpoint_log_path.unlink(missing_ok=True)  # Its owner is unknown.
                self._save_state()
            elif not is_finished(self.path) and self._state.format < FORMAT:
                self._migrate_checkpoint()
            yield
        except (KeyboardInterrupt, OSError, InputError) as error:
            if not is_sweep_job and (isinstance(error, KeyboardInterrupt) or is_disk_full(error)):
                error.add_note(f"To resume, {self.resume_instruction}")
            raise
        finally:
            lock.release()
            if not self._state_path.exists():
                with suppress(OSError):
                    Path(lock.lock_file).unlink(missing_ok=True)
                    self._checkpoint_directory.rmdir()

    def write_config(self, settings: dict[str, Any]) -> None:
        """Write config.yaml. One of an earlier format stays, since it replaces the defaults."""
        if not load_earlier_settings(self.path):
            write_atomically(self.path / CONFIG_FILE, format_yaml(settings))

    def get_run_id(self, store_uri: str) -> str | None:
        """Return the id of this directory's MLflow run in a store, or else its latest one.

        A moved store has the run under another URI. A store that lacks it creates a new run.
        """
        run_ids = self._state.run_ids
        return run_ids.get(_hash_uri(store_uri), next(reversed(run_ids.values()), None))

    def save_run_id(self, store_uri: str, run_id: str) -> None:
        self._state.run_ids[_hash_uri(store_uri)] = run_id
        self._save_state()

    def remove_checkpoint(self) -> None:
        """Remove the checkpoint, and the temporary files of interrupted writes."""
        for directory in (self.path, self.path / FIGURES_DIRECTORY, self._checkpoint_directory):
            for temporary_path in directory.glob(f".{'[0-9a-f]' * 32}.tmp"):
                temporary_path.unlink()
        self.checkpoint_log_path.unlink(missing_ok=True)
        self._state_path.unlink(missing_ok=True)

    @property
    def _checkpoint_directory(self) -> Path:
        return self.path / ".checkpoint"

    @property
    def _state_path(self) -> Path:
        return self._checkpoint_directory / "state.json"

    def _save_state(self) -> None:
        write_atomically(self._state_path, json.dumps(vars(self._state)))

    def _create_lock(self, timeout: float) -> FileLock:
        try:
            if not self._is_requested:
                self._create_unique_directory()
            self._checkpoint_directory.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._checkpoint_directory / "lock")
            lock.acquire(timeout=timeout)
        except Timeout:
            raise InputError(
                f"Another rfesvm process is writing to {self.display_path}. "
                "Wait for it, or choose another output_dir."
            ) from None
        except OSError as error:
            if is_disk_full(error):
                raise
            raise InputError(f"Cannot write to {self.display_path}: {error.strerror}.") from error
        return lock

    def _create_unique_directory(self) -> None:
        name = self.path.name
        for number in count(2):
            try:
                self.path.mkdir(parents=True)
                return
            except FileExistsError:
                self.path = self.path.with_name(f"{name}-{number}")

    def _check_writable(self) -> None:
        if self.is_complete:
            return
        ancestor = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
            raise InputError(
                f"Cannot write the results to {self.display_path}: {ancestor} is not a writable "
                "directory. Choose another output_dir."
            )

    def _check_content(self) -> None:
        if self._state_path.is_file():
            self._state = self._read_state()
        if is_finished(self.path):
            result = SavedRun.load(self.path).record
            difference = self._identity.describe_changed_setting(
                RunIdentity(result.data.digest, result.settings).to_dict()
            )
            if not difference and result.data.digest != self._identity.digest:
                is_same_release = result.versions.get("rfesvm") == rfesvm.__version__
                difference = _CHANGED_DATA if is_same_release else _CHANGED_READING
            self._require_no_difference(difference, "a finished run, which is never overwritten")
        elif self._state_path.is_file():
            difference = self._identity.describe_changed_setting(self._state.owner)
            if not difference and self._has_changed_data and self._state.format == FORMAT:
                difference = _CHANGED_DATA
            self._require_no_difference(difference, "earlier work that this command cannot resume")
        elif existing_names := [name for name in _OUTPUT_NAMES if (self.path / name).exists()]:
            raise InputError(
                f"{self.display_path} already holds {', '.join(existing_names)}, which a run "
                "would overwrite. Choose another output_dir."
            )

    @property
    def _has_changed_data(self) -> bool:
        return bool(self._state.owner["data"] != self._identity.digest)

    def _read_state(self) -> CheckpointState:
        try:
            return CheckpointState.load(self._state_path)
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            raise InputError(
                f"The checkpoint in {self.display_path} is damaged, or from a later release of "
                "rfesvm. Choose another output_dir."
            ) from None

    def _require_no_difference(self, difference: str | None, content: str) -> None:
        if difference:
            raise InputError(
                f"{self.display_path} holds {content}: {difference}. Choose another output_dir."
            )

    def _migrate_checkpoint(self) -> None:
        """Keep the part of an earlier format's checkpoint that this release would compute too."""
        run_ids = self._state.run_ids
        if self._identity.sweeps is not None:
            action = "Its finished jobs keep their results, and the others use its saved settings"
        elif self._has_changed_data or not _has_same_rounds(self._search_settings):
            reason = _CHANGED_READING if self._has_changed_data else "the method has changed"
            action = f"It starts again with its saved settings, because {reason}"
            self.checkpoint_log_path.unlink(missing_ok=True)
            run_ids = {}  # Its MLflow run holds the discarded rounds.
        else:
            action = "It continues with its saved settings and rounds, and repeats its outer folds"
            CheckpointLog(self.checkpoint_log_path).remove_outcomes()
        self._state = CheckpointState(self._identity.to_dict(), run_ids)
        self._save_state()
        print_lines(stderr_console, f"An earlier release started {self.display_path}. {action}.")


def _has_same_rounds(search: SearchSettings) -> bool:
    """Whether the rounds of this search in formats 1 and 2 are the first of today's rounds."""
    # A search used to end at a requested size, so the next value's rounds began earlier.
    is_tuned = any(len(convert_to_list(values)) > 1 for values in (search.C, search.gamma))
    has_longer_searches = is_tuned and not isinstance(search.size, str)
    return not (search.uses_inner_cv or has_longer_searches or search.harmonization != "none")


def _hash_uri(uri: str) -> str:
    # The URI itself may contain a password.
    return hashlib.sha256(uri.encode()).hexdigest()
