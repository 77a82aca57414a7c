"""Every declared setting, under its command-line key."""

from collections.abc import Iterator
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, NamedTuple

from rfesvm.errors import InputError
from rfesvm.settings.data import DataSettings
from rfesvm.settings.declaration import Declaration, get_declarations
from rfesvm.settings.evaluation import EvaluationSettings
from rfesvm.settings.execution import ExecutionSettings, TrackingSettings
from rfesvm.settings.search import SearchSettings

# Each field of `RunConfig`: its class, and the prefix of its keys.
SECTIONS: dict[str, tuple[type, str]] = {
    "data": (DataSettings, "data."),
    "search": (SearchSettings, ""),
    "evaluation": (EvaluationSettings, "evaluation."),
    "tracking": (TrackingSettings, "tracking."),
    "execution": (ExecutionSettings, ""),
}


class Setting(NamedTuple):
    """One field of one section. The key of a plugin's options ends in `.*`."""

    key: str
    section: str
    field: str
    default: Any
    declaration: Declaration

    @property
    def entry_prefix(self) -> str | None:
        """For a dict that is set one entry at a time, the prefix of the entries' keys."""
        if self.key.endswith(".*"):
            return self.key.removesuffix("*")
        return f"{self.key}." if self.declaration.syntax.endswith("_map") else None


def iter_section_settings(section: str) -> Iterator[Setting]:
    """Yield the settings of one of `SECTIONS`, in the order of their declaration."""
    section_class, prefix = SECTIONS[section]
    defaults = {item.name: item.default for item in fields(section_class)}
    for name, declaration in get_declarations(section_class).items():
        yield Setting(declaration.key or prefix + name, section, name, defaults[name], declaration)


SETTINGS = {item.key: item for section in SECTIONS for item in iter_section_settings(section)}


def find_setting(key: str) -> Setting:
    """Return the setting that `key` sets, or sets an entry of. Raise `InputError` if none does."""
    if key in SETTINGS and not SETTINGS[key].entry_prefix:
        return SETTINGS[key]
    for setting in SETTINGS.values():
        prefix = setting.entry_prefix
        if prefix and key.startswith(prefix) and key != prefix:
            return setting
        if prefix and key == setting.key:
            raise InputError(f"{key} is set one entry at a time: write {prefix}NAME=VALUE.")
    raise InputError(f"There is no setting {key!r}. {_suggest_keys(key)}")


def _suggest_keys(key: str) -> str:
    known = [*(name for name in SETTINGS if not name.endswith("*")), "experiment"]
    suffix = key.rpartition(".")[2].lower()
    matches = [name for name in known if name.rpartition(".")[2].lower() == suffix]
    matches = matches or get_close_matches(key, known, n=1)
    return f"Did you mean {' or '.join(matches)}?" if matches else "rfesvm --help lists them."
