"""Stored settings (config.yaml, `settings` in result.json) under their command-line keys."""

import json
import re
from collections.abc import Mapping
from typing import Any

# A config group is a nested mapping; its `name` entry is the choice, as in `kernel=rbf`.
CONFIG_GROUPS = ("data", "backend", "kernel", "cv", "strategy", "evaluation", "tracking")

# These keys, and the keys under them, cannot change a result.
_RESULT_NEUTRAL_KEYS = ("data.path", "n_jobs", "cluster", "output_dir", "tracking")
# Each entry of these mappings has its own key.
_KEYS_WITH_ENTRIES = ("data.where", "data.extract")

_USER_INFO = re.compile(r"(?<=://)[^\s/]\S*@")
_SECRET_QUERY = re.compile(r"([?&;](?:\w*(?:password|token|secret)|pwd)=)[^&;\s]*", re.IGNORECASE)


def flatten_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Map each command-line key (`kernel`, `kernel.gamma`, `data.where.site`) to its value."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if key not in CONFIG_GROUPS:
            flat[key] = value
            continue
        for name, option in value.items():
            if f"{key}.{name}" in _KEYS_WITH_ENTRIES and isinstance(option, Mapping):
                flat |= {f"{key}.{name}.{entry}": item for entry, item in option.items()}
            else:
                flat[key if name == "name" else f"{key}.{name}"] = option
    return flat


def nest_settings(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Invert `flatten_settings`. The config groups come first, each starting with its choice."""
    nested: dict[str, Any] = {}
    for group in CONFIG_GROUPS:
        if any(key.partition(".")[0] == group for key in flat):
            nested[group] = {"name": flat[group]} if group in flat else {}
    for key, value in flat.items():
        group, _, name = key.partition(".")
        if group not in CONFIG_GROUPS:
            nested[key] = value
        elif group == "data" and "." in name:
            name, _, entry = name.partition(".")
            nested[group][name] = {**(nested[group].get(name) or {}), entry: value}
        elif name:
            nested[group][name] = value
    return nested


def is_result_neutral(key: str) -> bool:
    """Whether `key` only says where or on what hardware a run executes."""
    return key in _RESULT_NEUTRAL_KEYS or key.partition(".")[0] in _RESULT_NEUTRAL_KEYS


def get_result_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flattened settings that can change the result."""
    flat = flatten_settings(settings)
    return {key: value for key, value in flat.items() if not is_result_neutral(key)}


def format_setting_value(value: Any) -> str:
    """Format a value as the command line takes it: a string verbatim, anything else as JSON."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False, default=str)
    # C=1 and C=1.0 are the same setting.
    return text.removesuffix(".0") if isinstance(value, float) else text


def hide_credentials(value: Any) -> Any:
    """Mask the user and password of any URI in a string, or in nested dicts and lists."""
    if isinstance(value, dict):
        return {key: hide_credentials(item) for key, item in value.items()}
    if isinstance(value, list):
        return [hide_credentials(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return _SECRET_QUERY.sub(r"\1***", _USER_INFO.sub("***@", value))
    return value


def quote_list_item(value: object) -> str:
    """Format an item of a list or a mapping on the command line, in quotes if it needs them."""
    text = str(value)
    quote = "'" if '"' in text else '"'
    return f"{quote}{text}{quote}" if re.search(r"[][(){},:]", text) else text
