"""Upgrade the settings that earlier releases stored."""

from collections.abc import Mapping
from typing import Any

from rfesvm.errors import InputError
from rfesvm.settings.keys import CONFIG_GROUPS, flatten_settings, nest_settings
from rfesvm.settings.schema import SETTINGS

# Of config.yaml and of the checkpoint.
FORMAT = 3
# The value of `positive` that stands for the default of format 1, which depends on the data.
SECOND_CLASS = "(the second of two sorted classes)"

# For each format, the absent keys whose meaning was not today's default.
_IMPLIED_VALUES: dict[int, dict[str, Any]] = {
    1: {
        "task": "classification",
        "scaling": "standard",
        "data.group_duplicates": False,
        "evaluation.baselines": ("all_features",),
    },
    2: {"task": "classification"},
}
_FORMAT_1_KEYS = frozenset(
    (
        *CONFIG_GROUPS,
        *("C", "class_weight", "scoring", "positive", "size", "ties", "seed"),
        *("n_jobs", "cluster", "output_dir"),
    )
)
# These formats stored no number, but always every key.
_FORMATS_BY_KEYS = {_FORMAT_1_KEYS: 1, _FORMAT_1_KEYS | {"scaling", "harmonization"}: 2}


def detect_format(settings: Mapping[str, Any]) -> int:
    """Return the format of nested settings. A user's own experiment has the current one."""
    number = settings.get("format", _FORMATS_BY_KEYS.get(frozenset(settings), FORMAT))
    if number not in range(1, FORMAT + 1):
        raise InputError(
            f"The settings have format {number!r}, and this release reads formats 1 to {FORMAT}. "
            "Upgrade rfesvm."
        )
    return int(number)


def upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested settings of any format with their meaning in the current one."""
    number = detect_format(settings)
    settings = {key: value for key, value in settings.items() if key != "format"}
    if number == FORMAT:
        return settings
    return nest_settings(upgrade_flat_settings(flatten_settings(settings), number))


def upgrade_flat_settings(flat: Mapping[str, Any], format_number: int) -> dict[str, Any]:
    """Add the keys that an earlier format lacked, with the values that it implied."""
    upgraded = dict(flat)
    if format_number == 1 and flat.get("positive") is None:
        upgraded["positive"] = SECOND_CLASS
    for key, setting in SETTINGS.items():
        is_choice_option = setting.section == "search" and "." in key
        is_unused = setting.section == "evaluation" and flat.get("evaluation") == "none"
        has_entries = any(name.startswith(f"{key}.") for name in flat)
        if not (is_choice_option or is_unused or has_entries):
            value = _IMPLIED_VALUES[format_number].get(key, setting.default)
            upgraded.setdefault(key, list(value) if isinstance(value, tuple) else value)
    return upgraded
