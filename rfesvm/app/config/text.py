"""Parse the settings that hold users' text, without altering it. This needs no Hydra."""

import re
from typing import Any

from rfesvm.errors import InputError
from rfesvm.settings.declaration import Syntax
from rfesvm.settings.schema import SETTINGS, Setting

_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_ASSIGNMENT = re.compile(r"\+{0,2}([A-Za-z_][\w./-]*)=(.*)", re.ASCII | re.DOTALL)


def split_assignment(argument: str) -> tuple[str, str] | None:
    """Return the key and the value of `KEY=VALUE`, or None for any other argument.

    The name of an entry, such as COLUMN in `data.where.COLUMN`, may be any text without `=`.
    """
    key, separator, value = argument.lstrip("+").partition("=")
    prefixes = [item.entry_prefix for item in SETTINGS.values() if item.entry_prefix]
    if separator and key.startswith(tuple(prefixes)) and not key.endswith("."):
        return key, value
    match = _ASSIGNMENT.fullmatch(argument)
    return (match[1], match[2]) if match else None


def parse_text(setting: Setting, typed: str) -> str | list[str] | None:
    """Parse the value of a setting whose syntax is not `literal`."""
    if not is_list_syntax(setting.declaration.syntax):
        return None if typed == "null" else remove_quotes(typed)
    if typed == "null":
        return None if setting.default is None else []
    items = split_commas(typed[1:-1] if is_bracketed(typed) else typed)
    return [remove_quotes(item) for item in items]


def parse_class_weight(value: Any) -> Any:
    """Convert the text `{class:weight,...}` to a dict. Class names may hold any character."""
    if value is None or value in ("none", "None"):
        return None
    if value == "balanced":
        return value
    try:
        if isinstance(value, dict):
            pairs = list(value.items())
        else:
            items = split_commas(str(value).removeprefix("{").removesuffix("}"))
            pairs = [tuple(item.rsplit(":", 1)) for item in items]
        return {remove_quotes(str(name).strip()): float(weight) for name, weight in pairs}
    except (TypeError, ValueError):
        raise InputError(
            f"class_weight must be balanced, null or {{class:weight,...}}; got {value!r}."
        ) from None


def split_commas(typed: str, brackets: str = "([") -> list[str]:
    """Split at the commas that are outside quoted items and outside pairs of `brackets`."""
    items, start, index = [], 0, 0
    expected_brackets: list[str] = []
    while index < len(typed):
        character = typed[index]
        # A quote counts only at the start of an item: Crohn's is an unquoted name.
        starts_item = typed[:index].rstrip()[-1:] in ("", ",", "[", "{")
        if character in "'\"" and starts_item and character in typed[index + 1 :]:
            index = typed.index(character, index + 1)
        elif character in brackets and _CLOSING_BRACKETS[character] in typed[index:]:
            expected_brackets.append(_CLOSING_BRACKETS[character])
        elif expected_brackets and character == expected_brackets[-1]:
            expected_brackets.pop()
        elif character == "," and not expected_brackets:
            items.append(typed[start:index])
            start = index + 1
        index += 1
    return [item.strip() for item in [*items, typed[start:]] if item.strip()]


def remove_quotes(typed: str) -> str:
    """Remove one pair of enclosing quotes, which the shell passed through."""
    is_quoted = len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\""
    return typed[1:-1] if is_quoted else typed


def is_bracketed(typed: str) -> bool:
    return typed.startswith("[") and typed.endswith("]")


def is_list_syntax(syntax: Syntax) -> bool:
    return syntax in ("text_list", "text_list_map")
