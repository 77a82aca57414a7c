"""Declare a setting as a dataclass field with a constraint, and validate such dataclasses."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from math import isfinite
from numbers import Integral, Real
from typing import Any, Literal

from rfesvm.errors import InputError

# How the command line parses a value: by Hydra's grammar, verbatim, or as a list of verbatim items.
# A "mapping" is typed whole, as {NAME:VALUE,...}.
# A "_map" setting is a dict that is typed one entry at a time, as KEY.NAME=VALUE.
Syntax = Literal["literal", "text", "text_list", "mapping", "text_map", "text_list_map"]


@dataclass(frozen=True)
class Constraint:
    """A predicate on a value. `description` completes the sentence "NAME must be ..."."""

    accepts: Callable[[Any], bool]
    description: str

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            lambda value: self.accepts(value) or other.accepts(value),
            f"{self.description}, or {other.description}",
        )

    def validate(self, name: str, value: Any) -> None:
        """Raise `InputError` unless `value` satisfies the constraint."""
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.description}; got {value!r}.")


@dataclass(frozen=True)
class Declaration:
    """The metadata of one setting."""

    constraint: Constraint
    help: str
    key: str | None = None  # the command-line key, where it differs from the field's name
    syntax: Syntax = "literal"
    # For a key of a config group, such as kernel.gamma: the choices that have it. None is all.
    applies_to: tuple[str, ...] | None = None


def declare_setting(default: Any, constraint: Constraint, help: str, **options: Any) -> Any:
    """Return a dataclass field. `options` are the optional fields of `Declaration`."""
    metadata = {"declaration": Declaration(constraint, help, **options)}
    return field(default=default, metadata=metadata)


def get_declarations(section: Any) -> dict[str, Declaration]:
    """Map each declared field of a settings dataclass, or instance, to its declaration."""
    return {item.name: item.metadata["declaration"] for item in fields(section) if item.metadata}


def validate_settings(section: Any) -> None:
    """Raise `InputError` for the first field of `section` that violates its constraint."""
    for name, declaration in get_declarations(section).items():
        declaration.constraint.validate(name, getattr(section, name))


def is_number(value: Any) -> bool:
    """Whether `value` is a finite real number other than a bool."""
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def is_integer(value: Any) -> bool:
    """Whether `value` is an integer other than a bool."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def require_integer(minimum: int) -> Constraint:
    """Accept an integer of at least `minimum`."""
    return Constraint(lambda value: is_integer(value) and value >= minimum, f"an int >= {minimum}")


def require_choice(*choices: str) -> Constraint:
    """Accept one of the strings `choices`."""
    description = choices[0] if len(choices) == 1 else f"one of {', '.join(choices)}"
    return Constraint(lambda value: isinstance(value, str) and value in choices, description)


NONE = Constraint(lambda value: value is None, "None")
BOOLEAN = Constraint(lambda value: isinstance(value, bool), "true or false")
NUMBER = Constraint(is_number, "a finite number")
POSITIVE_NUMBER = Constraint(lambda value: is_number(value) and value > 0, "a finite number > 0")
TEXT = Constraint(lambda value: isinstance(value, str) and value != "", "a non-empty string")
