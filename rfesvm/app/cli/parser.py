"""The argument parser of every subcommand. It accepts settings as `KEY=VALUE`, and lists them."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Sequence
from textwrap import fill
from typing import Any, NoReturn

import yaml

from rfesvm.app.config.text import parse_mapping, parse_text, split_assignment
from rfesvm.errors import InputError
from rfesvm.settings.keys import hide_credentials
from rfesvm.settings.schema import Setting, iter_section_settings

_LINE_WIDTH = 120
_KEY_WIDTH = 36


class CommandParser(ArgumentParser):
    """Raises `InputError` for a usage error, and takes options before or after positionals."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **options)
        self._option_keys: list[str] = []
        self._settings: list[Setting] = []

    def add_key(self, key: str, **options: Any) -> None:
        """Add an option that is written `KEY=VALUE` or `--KEY VALUE`."""
        self._option_keys.append(key)
        self.add_argument(f"--{key}", **{"dest": key.replace(".", "_"), **options})

    def add_section(self, section: str, names: Iterable[str] | None = None) -> None:
        """Add the declared settings `names` of a section; by default all but `path`.

        The parsed namespace gets `SECTION_settings`, a dict of the fields that were typed.
        """
        declared = {setting.field: setting for setting in iter_section_settings(section)}
        names = [name for name in declared if name != "path"] if names is None else names
        self._settings += [declared[name] for name in names]

    def parse_command_line(self, arguments: Sequence[str]) -> Namespace:
        """Parse the arguments that follow the subcommand's name."""
        sections: dict[str, dict[str, Any]] = {item.section: {} for item in self._settings}
        remaining = []
        for argument in arguments:
            key, typed = split_assignment(argument) or ("", "")
            if setting := self._find_setting(key):
                _store_value(sections[setting.section], setting, key, typed)
            elif key.partition(".")[0] in sections and "." in key:
                self.error(f"unrecognized setting {key}")
            else:
                remaining.append(f"--{argument}" if key in self._option_keys else argument)
        namespace = Namespace(**{f"{name}_settings": item for name, item in sections.items()})
        return self.parse_intermixed_args(remaining, namespace)

    def format_help(self) -> str:
        if not self._settings:
            return super().format_help()
        settings_help = format_settings_help(self._settings)
        return f"{super().format_help()}\nsettings, as KEY=VALUE:\n{settings_help}\n"

    def error(self, message: str) -> NoReturn:
        keys = [*(setting.key for setting in self._settings), *self._option_keys]
        hint = f"Its keys are {', '.join(keys)}." if keys else "Settings are written KEY=VALUE."
        raise InputError(f"{hide_credentials(message)}. See {self.prog} --help. {hint}")

    def _find_setting(self, key: str) -> Setting | None:
        for setting in self._settings:
            prefix = setting.entry_prefix
            if key.startswith(prefix) if prefix else key == setting.key:
                return setting
        return None


def format_settings_help(settings: Iterable[Setting]) -> str:
    """Return a line for each setting: its key, its default and its help text."""
    return "\n".join(
        fill(
            setting.declaration.help,
            _LINE_WIDTH,
            initial_indent=f"  {_format_usage(setting)} ".ljust(_KEY_WIDTH),
            subsequent_indent=" " * _KEY_WIDTH,
        )
        for setting in settings
    )


def _format_usage(setting: Setting) -> str:
    default = setting.default
    if setting.entry_prefix:
        return f"{setting.entry_prefix}NAME"
    if default is None or default == ():
        return setting.key
    if isinstance(default, tuple):
        default = f"[{','.join(map(str, default))}]"
    return f"{setting.key}={str(default).lower() if isinstance(default, bool) else default}"


def _store_value(fields: dict[str, Any], setting: Setting, key: str, typed: str) -> None:
    is_literal = setting.declaration.syntax == "literal"
    value = _parse_literal(typed) if is_literal else parse_text(setting, typed)
    if setting.declaration.syntax == "mapping":
        value = parse_mapping(key, value)
    if prefix := setting.entry_prefix:
        value = {**fields.get(setting.field, {}), key.removeprefix(prefix): value}
    setting.declaration.constraint.validate(setting.key, value)
    fields[setting.field] = value


def _parse_literal(typed: str) -> Any:
    try:
        return yaml.safe_load(typed)
    except yaml.YAMLError:
        return typed
