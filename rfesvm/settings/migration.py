"""The settings of release 0.1, whose defaults were the classic recipe."""

from collections.abc import Mapping
from typing import Any

from rfesvm.settings.keys import CONFIG_GROUPS, flatten_settings, nest_settings
from rfesvm.settings.schema import SETTINGS

LEGACY_RELEASE = "0.1.0"
# The defaults of release 0.1, and the values that it implied for the keys that it lacked.
LEGACY_DEFAULTS: dict[str, Any] = {
    "strategy": "hybrid",
    "cv": "loo",
    "C": 1.0,
    "class_weight": None,
    "scoring": "accuracy",
    "size": "best",
    "ties": "anova",
    "scaling": "standard",
    "data.group_duplicates": False,
    "evaluation.baselines": ["all_features"],
}
_LEGACY_TOP_LEVEL_KEYS = {
    *CONFIG_GROUPS,
    *("C", "class_weight", "scoring", "positive", "size", "ties", "seed"),
    *("n_jobs", "cluster", "output_dir"),
}


def is_legacy_settings(settings: Any) -> bool:
    """Whether `settings` is a complete config.yaml as release 0.1 wrote it."""
    return isinstance(settings, Mapping) and set(settings) == _LEGACY_TOP_LEVEL_KEYS


def upgrade_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Add the keys that release 0.1 lacked, with the values that it implied.

    Settings of a later release are returned unchanged.
    """
    if not is_legacy_settings(settings):
        return dict(settings)
    return nest_settings(add_implied_settings(flatten_settings(settings)))


def add_implied_settings(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Complete flattened settings of release 0.1. The options of a choice are already complete."""
    completed = dict(flat)
    for key, setting in SETTINGS.items():
        is_choice_option = setting.section == "search" and "." in key
        is_unused = setting.section == "evaluation" and flat["evaluation"] == "none"
        if not is_choice_option and not is_unused:
            value = LEGACY_DEFAULTS.get(key, setting.default)
            completed.setdefault(key, list(value) if isinstance(value, tuple) else value)
    return completed
