"""Refuse columns of new data that would mislead a model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rfesvm.errors import InputError

# In fewer rows, a column may be empty or extreme by chance.
MIN_ROWS = 3
_MIN_SCALE_FACTOR = 10
_MAX_LISTED_NAMES = 10


def check_new_columns(
    columns: Mapping[str, np.ndarray], ranges: Mapping[str, tuple[float, float]], source: str
) -> None:
    """Raise `InputError` for a column that is empty, or orders of magnitude outside its range.

    `columns` are parsed, `ranges` are those of the training data, and `source` names the input.
    """
    empty = [
        repr(name)
        for name, values in columns.items()
        if len(values) >= MIN_ROWS and pd.isna(values).all()
    ]
    if empty:
        n_unlisted = len(empty) - _MAX_LISTED_NAMES
        listed = ", ".join(empty[:_MAX_LISTED_NAMES])
        listed += f" and {n_unlisted:,} more" if n_unlisted > 0 else ""
        raise InputError(f"The model needs {listed}, for which {source} has no values.")
    for name, values in columns.items():
        if name in ranges:
            _check_unit(name, values, *ranges[name])


def _check_unit(name: str, values: np.ndarray, low: float, high: float) -> None:
    factor = _MIN_SCALE_FACTOR if len(values) >= MIN_ROWS else _MIN_SCALE_FACTOR**2
    values = values[~pd.isna(values)]
    if not len(values) or ((values >= low) & (values <= high)).any():
        return
    magnitude = np.median(np.abs(values))
    is_larger = magnitude > factor * max(abs(low), abs(high)) > 0
    is_smaller = low * high > 0 and 0 < factor * magnitude < min(abs(low), abs(high))
    if is_larger or is_smaller:
        raise InputError(
            f"{name!r} ranges from {values.min():.3g} to {values.max():.3g}, but from {low:.3g} "
            f"to {high:.3g} in the run's data. Convert it to the run's unit."
        )
