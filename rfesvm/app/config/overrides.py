"""From command-line arguments to Hydra's overrides."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from rfesvm.app.config.experiment import Experiment, load_earlier_settings, load_experiment
from rfesvm.app.config.text import (
    encode_key,
    export_credentials,
    is_bracketed,
    parse_text,
    quote_value,
    remove_quotes,
    split_assignment,
    split_commas,
)
from rfesvm.errors import InputError
from rfesvm.settings.keys import CONFIG_GROUPS, is_result_neutral
from rfesvm.settings.schema import Setting, find_setting


@dataclass(frozen=True)
class Command:
    """The parsed arguments of a run or a sweep."""

    values: dict[str, str] = field(default_factory=dict)  # each typed key, in Hydra's grammar
    hydra_overrides: list[str] = field(default_factory=list)
    experiment: Experiment = field(default_factory=Experiment)
    is_sweep: bool = False
    # Of a run of an earlier format in output_dir. They replace the defaults.
    saved_settings: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def sweeps(self) -> dict[str, Override]:
        """The settings that have several values."""
        parser = OverridesParser.create()
        parsed = {key: self._parse_value(parser, key) for key in self.values}
        return {key: override for key, override in parsed.items() if override.is_sweep_override()}

    def get_fixed_overrides(self) -> list[str]:
        """Return the overrides that do not sweep."""
        if self.sweeps and not self.is_sweep:
            key = next(iter(self.sweeps))
            value = self.values[key]
            hint = f", or write {key}=[{value}] to tune it" * (key in ("C", "kernel.gamma"))
            raise InputError(f"{key}={value} has several values. Add -m to run each{hint}.")
        fixed = [item for item in self.values.items() if item[0] not in self.sweeps]
        return [*self.hydra_overrides, *(format_override(*item) for item in fixed)]

    def _parse_value(self, parser: OverridesParser, key: str) -> Override:
        try:
            return parser.parse_overrides([format_override(key, self.values[key])])[0]
        except HydraException as error:
            raise InputError(
                f"Cannot parse {key}={self.values[key]}. Write a number, a name, or a list such "
                "as [0.1,1,10], and put quotes around a setting that contains spaces."
            ) from error


def format_override(key: str, value: str) -> str:
    """Format one override. `++` adds a key of a config group, which only some choices have."""
    is_option = "." in key and key.partition(".")[0] in CONFIG_GROUPS
    return f"{'++' * is_option}{encode_key(key)}={value}"


def parse_command(
    arguments: Sequence[str], is_sweep: bool = False, config_directory: str | None = None
) -> Command:
    """Parse data files and `KEY=VALUE` arguments, and load the experiment that they name."""
    typed: dict[str, str] = {}
    paths, hydra_overrides = [], []
    for argument in arguments:
        assignment = split_assignment(argument)
        if assignment is None or _is_file(argument):
            paths.append(argument)
        elif assignment[0].startswith(("hydra.", "hydra/")):
            hydra_overrides.append(argument)
        else:
            typed[assignment[0]] = assignment[1]
    if config_directory is not None:
        hydra_overrides.append(_format_search_path(config_directory))

    experiment = Experiment()
    if "experiment" in typed:
        experiment = load_experiment(typed.pop("experiment"), config_directory)
        is_sweep |= bool(experiment.sweeps)
        typed = experiment.sweeps | typed
    if "data.path" in typed:
        paths.append(typed.pop("data.path"))
    values = {"data.path": _format_paths(paths, is_sweep)} if paths else {}
    values |= {key: _format_value(key, text, is_sweep) for key, text in typed.items()}
    output_directory = typed.get("output_dir", experiment.settings.get("output_dir"))
    saved = load_earlier_settings(remove_quotes(str(output_directory))) if output_directory else {}
    return Command(values, hydra_overrides, experiment, is_sweep, saved)


def _format_search_path(config_directory: str) -> str:
    directory = Path(config_directory).expanduser().resolve()
    if not directory.is_dir():
        raise InputError(f"--config-dir must be a directory; got {directory}")
    return f"hydra.searchpath={quote_value([f'file://{directory}'])}"


def _format_paths(paths: list[str], is_sweep: bool) -> str:
    if is_sweep:
        paths = [
            item for path in paths for item in ([path] if _is_file(path) else split_commas(path))
        ]
    elif len(paths) > 1:
        raise InputError(
            f"Expected one data file; got {' and '.join(map(repr, paths))}. Put quotes "
            "around a path that contains spaces, and write settings as KEY=VALUE."
        )
    setting = find_setting("data.path")
    parsed = [path if _is_file(path) else parse_text(setting, path) for path in paths]
    return ",".join(map(quote_value, parsed)) or "null"


def _format_value(key: str, typed: str, is_sweep: bool) -> str:
    """Convert a typed value to Hydra's grammar."""
    if key in CONFIG_GROUPS:
        # Quoted, `cv=5` is reported as an unknown choice.
        is_single = is_bracketed(typed) or not set(typed) & set(",(")
        return quote_value(remove_quotes(typed)) if is_single else typed
    setting = find_setting(key)
    if setting.declaration.syntax == "literal":
        return typed
    # output_dir, cluster and tracking apply to a whole sweep, so a comma in them is literal.
    items = _split_sweep(setting, key, typed) if is_sweep and not is_result_neutral(key) else []
    values = [parse_text(setting, item) for item in (items if len(items) > 1 else [typed])]
    return export_credentials(key, values[0]) or ",".join(map(quote_value, values))


def _split_sweep(setting: Setting, key: str, typed: str) -> list[str]:
    """Split the text of a sweep into one item for each job."""
    declaration = setting.declaration
    if declaration.syntax == "text_list":
        # `-m data.exclude=a,b` excludes both from every job. Only bracketed lists are swept.
        items = split_commas(typed)
        return items if all(map(is_bracketed, items)) else [typed]
    items = split_commas(typed, brackets="([{")
    if declaration.syntax == "text_map":
        # A comma is part of a regular expression unless each item is valid by itself.
        entries = ({key.rpartition(".")[2]: remove_quotes(item)} for item in items)
        return items if all(map(declaration.constraint.accepts, entries)) else [typed]
    return items


def _is_file(argument: str) -> bool:
    # Unlike pathlib's, these functions never raise on an invalid path.
    return os.path.isfile(os.path.expanduser(argument))  # noqa: PTH111, PTH113
