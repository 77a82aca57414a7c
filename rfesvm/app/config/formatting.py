"""Format a run's settings: as YAML, and as the names of runs and directories."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from rfesvm.app.config.overrides import Command
from rfesvm.settings.keys import CONFIG_GROUPS, get_result_settings, hide_credentials
from rfesvm.settings.migration import FORMAT
from rfesvm.settings.run_config import RunConfig
from rfesvm.settings.schema import find_setting

MAX_RUN_NAME_LENGTH = 40
MAX_FILE_NAME_LENGTH = 60
MAX_NAME_LIST_LENGTH = 20


def format_yaml(settings: Mapping[str, Any]) -> str:
    """Format nested settings as config.yaml, without credentials."""
    content = {"format": FORMAT, **hide_credentials(settings)}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def get_data_file_name(config: RunConfig) -> str:
    return "example" if config.data.path is None else Path(config.data.path).name


def get_data_stem(config: RunConfig) -> str:
    return get_data_file_name(config).partition(".")[0]


def format_assignments(config: RunConfig, keys: list[str]) -> list[str]:
    """Return `KEY=VALUE` for each of `keys` that affects the result. A path is its file name."""
    values = _select_values(config, keys)
    file_names = [get_data_file_name(config)] if "data.path" in keys else []
    return [*file_names, *(f"{key}={_format_compactly(value)}" for key, value in values.items())]


def format_run_name(config: RunConfig, command: Command) -> str:
    """Name a run by what was typed. MLflow truncates names, so what usually differs comes first.

    The settings that say how to read the file are the same in most runs, and follow its name.
    """
    leading = [command.experiment.name] if command.experiment.name else []
    trailing: list[str] = []
    for key, value in _select_values(config, command.values).items():
        setting = find_setting(key)
        is_reading = setting.section == "data" and "list" not in setting.declaration.syntax
        (trailing if is_reading else leading).append(_abbreviate_assignment(key, value))
    parts = [*leading, get_data_stem(config), *trailing]
    while len(parts) > max(len(leading), 1) and len(" ".join(parts)) > MAX_RUN_NAME_LENGTH:
        parts.pop()
    return " ".join(parts)


def format_job_name(config: RunConfig, swept_keys: list[str]) -> str:
    """Name a sweep's job by its swept values."""
    values = _select_values(config, swept_keys)
    parts = [get_data_file_name(config)] if "data.path" in swept_keys or not values else []
    return " ".join([*parts, *(_abbreviate_assignment(*item) for item in values.items())])


def format_sweep_name(config: RunConfig, swept_keys: list[str]) -> str:
    """Name a sweep by its swept keys."""
    keys = ",".join(key.rpartition(".")[2] for key in swept_keys)
    stem = "" if "data.path" in swept_keys else get_data_stem(config)
    return " ".join(filter(None, ["sweep", keys, stem]))


def sanitize_file_name(text: str) -> str:
    """Convert `text` to a short name that is valid on any file system."""
    return re.sub(r"[^\w.=,+-]+", "_", text)[:MAX_FILE_NAME_LENGTH].strip("_.")


def _select_values(config: RunConfig, keys: Iterable[str]) -> dict[str, Any]:
    values = get_result_settings(config.to_dict())
    return {key: values[key] for key in keys if key in values}


def _abbreviate_assignment(key: str, value: Any) -> str:
    """Shorten `kernel=rbf` to `rbf`, `kernel.gamma=1` to `gamma=1`, and a list of many names."""
    text = _format_compactly(value)
    if key in CONFIG_GROUPS and text != "none":
        return text
    if isinstance(value, list) and value and isinstance(value[0], str):
        if len(value) == 1:
            text = value[0]
        elif len(text) > MAX_NAME_LIST_LENGTH:
            text = f"[{value[0]},+{len(value) - 1}]"
    key = key.removeprefix(find_setting(key).entry_prefix or f"{key.partition('.')[0]}.")
    return f"{key}={text}"


def _format_compactly(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_format_compactly, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_format_compactly(item)}' for key, item in value.items())}}}"
    if isinstance(value, float):
        return f"{value:g}"
    return "null" if value is None else str(value)
