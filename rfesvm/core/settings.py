"""Validation of a backend's options."""

from math import isfinite
from numbers import Real
from typing import Any

from rfesvm.errors import InputError


def positive(name: str, value: Any) -> float:
    """Validate a parameter that must be finite and greater than 0.

    Parameters
    ----------
    name : str
        The parameter's name, for the error message.
    value : object
        The value to check.

    Returns
    -------
    float
        `value` as a float.

    Raises
    ------
    InputError
        If `value` is not a finite number greater than 0.
    """
    if isinstance(value, bool) or not isinstance(value, Real) or not isfinite(value) or value <= 0:
        raise InputError(f"{name} must be a finite number above 0; got {value!r}.")
    return float(value)
