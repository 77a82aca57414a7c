"""Validation of a backend's options."""

from typing import Any

from rfesvm.settings.declaration import POSITIVE_NUMBER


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
    POSITIVE_NUMBER.validate(name, value)
    return float(value)
