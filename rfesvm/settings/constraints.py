"""Constraints that several settings share."""

from math import isfinite
from numbers import Integral, Real
from typing import Any

from rfesvm.settings.declaration import Constraint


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
