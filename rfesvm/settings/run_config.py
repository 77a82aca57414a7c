"""The typed settings of one run, and their stored form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from rfesvm.settings.data import DataSettings
from rfesvm.settings.declaration import is_number
from rfesvm.settings.evaluation import EvaluationSettings
from rfesvm.settings.execution import ExecutionSettings, TrackingSettings
from rfesvm.settings.keys import flatten_settings, nest_settings
from rfesvm.settings.schema import SECTIONS, SETTINGS, Setting, find_setting
from rfesvm.settings.search import SearchSettings


@dataclass(frozen=True)
class RunConfig:
    """Every setting of one run. `evaluation` is None when no estimate is computed."""

    data: DataSettings
    search: SearchSettings
    evaluation: EvaluationSettings | None
    tracking: TrackingSettings
    execution: ExecutionSettings

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. An absent key takes its default, and an unknown one is refused.

        `validate_values` is a separate step, so that a sweep can name a job that it refuses.
        """
        flat = flatten_settings(settings)
        arguments: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
        for key, value in flat.items():
            if key in SETTINGS and SETTINGS[key].entry_prefix and value is None:
                continue
            setting = find_setting(key)
            if value is None and setting.declaration.syntax.endswith("_map"):
                continue  # null removes an entry, such as one that an experiment sets
            section = arguments[setting.section]
            if prefix := setting.entry_prefix:
                section.setdefault(setting.field, {})[key.removeprefix(prefix)] = value
            elif _is_applicable(setting, flat):
                section[setting.field] = _convert_value(setting, value)
        sections = {name: SECTIONS[name][0](**values) for name, values in arguments.items()}
        sections["search"] = sections["search"].resolve_defaults()
        if sections["execution"].evaluation == "none":
            sections["evaluation"] = None
        return cls(**sections)

    def validate_values(self) -> None:
        """Raise `InputError`, naming the command-line key, for the first invalid value."""
        for key, value in self._get_values().items():
            SETTINGS[key].declaration.constraint.validate(key, value)

    def to_dict(self) -> dict[str, Any]:
        """Return the nested settings of config.yaml, with the keys that the choices have."""
        flat: dict[str, Any] = {}
        for key, value in self._get_values().items():
            if key.endswith(".*"):
                flat |= {key.replace("*", name): item for name, item in (value or {}).items()}
            elif value is not None or not key.startswith("strategy."):
                flat[key] = value
        return nest_settings(flat)

    def _get_values(self) -> dict[str, Any]:
        values = {
            key: getattr(section, setting.field)
            for key, setting in SETTINGS.items()
            if (section := getattr(self, setting.section)) is not None
        }
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in values.items()
            if _is_applicable(SETTINGS[key], values)
        }


def _is_applicable(setting: Setting, flat: Mapping[str, Any]) -> bool:
    """Whether the choice of the setting's config group has it, as rbf has kernel.gamma."""
    choices, group = setting.declaration.applies_to, setting.key.partition(".")[0]
    return choices is None or flat.get(group, SETTINGS[group].default) in choices


def _convert_value(setting: Setting, value: Any) -> Any:
    """Freeze a list, and restore text that YAML read as a number, as in `output_dir: 2024`."""
    declaration = setting.declaration
    if declaration.syntax == "text" and is_number(value):
        return value if declaration.constraint.accepts(value) else str(value)
    return tuple(value) if isinstance(value, list) else value
