"""Parse the settings that hold users' text, and pass it through Hydra unaltered.

Hydra's grammar rejects most real file and column names, and reads `2024` as a number and `${x}` as
an interpolation. Its launchers also pickle the config to disk.
"""

import os
import re
from collections.abc import Mapping
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from rfesvm.errors import InputError
from rfesvm.settings.keys import hide_credentials
from rfesvm.settings.schema import SETTINGS, Setting

_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_ASSIGNMENT = re.compile(r"\+{0,2}([A-Za-z_][\w./-]*)=(.*)", re.ASCII | re.DOTALL)
# The last colon separates, unless it is inside a quoted value.
_MAPPING_ITEM = re.compile(r"""(.+?):\s*('.*'|".*"|[^:]+)""", re.DOTALL)
_ENCODED_PREFIX = "_utf8_"
_URI_KEYS = ("tracking.uri", "cluster")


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
    if not setting.declaration.syntax.startswith("text_list"):
        return None if typed == "null" else remove_quotes(typed)
    if typed == "null":
        return None if setting.default is None else []
    items = split_commas(typed[1:-1] if is_bracketed(typed) else typed)
    return [remove_quotes(item) for item in items]


def parse_mapping(key: str, value: Any) -> dict[str, str] | None:
    """Convert the text `{NAME:VALUE,...}`, or a mapping from YAML, to a dict of text."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {str(name): str(item) for name, item in value.items()}
    items = split_commas(str(value).removeprefix("{").removesuffix("}"))
    matches = [match for item in items if (match := _MAPPING_ITEM.fullmatch(item))]
    mapping = {remove_quotes(match[1].strip()): remove_quotes(match[2]) for match in matches}
    if len(mapping) < len(items):
        raise InputError(f"{key} must be {{NAME:VALUE,...}} with distinct names; got {value!r}.")
    return mapping


def parse_class_weight(value: Any) -> Any:
    """Convert the text `{class:weight,...}` to a dict. Class names may hold any character."""
    if value is None or value in ("none", "None"):
        return None
    if value == "balanced":
        return value
    try:
        weights = parse_mapping("class_weight", value) or {}
        return {name: float(weight) for name, weight in weights.items()}
    except ValueError:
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
        starts_item = typed[:index].rstrip()[-1:] in ("", ",", "[", "{", ":")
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


def quote_value(value: str | list[str] | None) -> str:
    """Format text, or a list of it, so that Hydra and OmegaConf both leave it unchanged."""
    if value is None:
        return "null"
    if isinstance(value, list):
        return f"[{','.join(map(quote_value, value))}]"
    return QuotedString(escape_interpolations(value), Quote.single).with_quotes()


def escape_interpolations(value: Any) -> Any:
    """Escape each `${` in a string, or in nested dicts and lists."""
    if isinstance(value, dict):
        return {key: escape_interpolations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape_interpolations(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def encode_key(key: str) -> str:
    """Encode the entry name in a key such as `data.where.Body site`, unless Hydra accepts it."""
    for setting in SETTINGS.values():
        if setting.declaration.syntax.endswith("_map") and key.startswith(f"{setting.key}."):
            name = key.removeprefix(f"{setting.key}.")
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                return f"{setting.key}.{_ENCODED_PREFIX}{os.fsencode(name).hex()}"
    return key


def decode_key(key: str) -> str:
    """Invert `encode_key`."""
    match = re.fullmatch(rf"(.*\.){_ENCODED_PREFIX}((?:[0-9a-f]{{2}})*)", key)
    return match[1] + os.fsdecode(bytes.fromhex(match[2])) if match else key


def export_credentials(key: str, value: Any) -> str | None:
    """Move a URI with credentials to the environment, and return an interpolation that reads it.

    Jobs inherit the environment, which no launcher writes to disk. Any other value gives None.
    """
    if key not in _URI_KEYS or not isinstance(value, str) or hide_credentials(value) == value:
        return None
    variable = f"RFESVM_{key.replace('.', '_').upper()}"
    os.environ[variable] = value
    return f"${{oc.env:{variable}}}"
