"""Read a model's columns from a new table, and refuse those that would mislead the model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from rfesvm.cells import parse_categorical_column
from rfesvm.cells.validation import MIN_ROWS, check_new_columns
from rfesvm.data.names import format_quoted_list, quote_text
from rfesvm.data.parsing.table import Table
from rfesvm.data.schema import Schema
from rfesvm.errors import InputError


def read_model_columns(
    table: Table, schema: Schema, names: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """Return the columns `names` in that order, and add unseen categories to `notes`."""
    present = _find_present_columns(table, names)
    absent = [name for name in names if name not in present]
    implicit = {name: table.implicit_values.get(name.rstrip("0123456789 ")) for name in absent}
    if missing := [name for name, value in implicit.items() if value is None]:
        hint = f" {table.name_index.suggest(missing[0])}" if len(missing) == 1 else ""
        raise InputError(
            f"The model needs {format_quoted_list(missing, limit=50)}, which the file lacks.{hint}"
        )
    if len(set(present.values())) < len(present):
        raise InputError("Some of the model's columns differ only in case. Name each exactly.")
    _check_not_duplicated(table, schema, present)

    X = _read_columns(table, schema, present)
    for name in [name for name in present if name in schema.categories]:
        if unseen := sorted(set(X[name]) - {None, *schema.categories[name]}):
            notes.append(
                f"{quote_text(name)} has values that the run never saw: "
                f"{format_quoted_list(unseen)}."
            )
    if absent:
        X = X.reindex(columns=list(names), fill_value=implicit[absent[0]])
    ranges = {} if absent else schema.cell_format.ranges
    check_new_columns({name: X[name].to_numpy() for name in X.columns}, ranges, "the file")
    if empty := X.columns[X.isna().all().to_numpy()].tolist():
        notes.append(f"No value, so the training data's is imputed: {format_quoted_list(empty)}.")
    notes += _describe_shifted_columns(X, ranges)
    return X


def read_present_columns(table: Table, schema: Schema, names: Sequence[str]) -> pd.DataFrame:
    """Return those of the columns `names` that the table has and that are valid."""
    frames = [pd.DataFrame(index=range(len(table)))]
    for name, column in _find_present_columns(table, names).items():
        with suppress(InputError):
            frames.append(_read_columns(table, schema, {name: column}))
    return pd.concat(frames, axis=1)


def _find_present_columns(table: Table, names: Sequence[str]) -> dict[str, int]:
    return {name: column for name in names if (column := table.name_index.find(name)) is not None}


def _read_columns(table: Table, schema: Schema, columns: Mapping[str, int]) -> pd.DataFrame:
    # The cell format refers to columns by their training names.
    names = list(table.names)
    for name, column in columns.items():
        names[column] = name
    renamed = table if names == table.names else replace(table, names=names)
    text = {name: column for name, column in columns.items() if name in schema.categories}
    X = renamed.to_frame(list(columns.values()), set(text.values()), schema.cell_format)
    for name, column in text.items():
        cells = table.get_cells(column)
        values = parse_categorical_column(cells, schema.categories[name], schema.cell_format)
        X[name] = pd.Series(values, dtype=object)
    return X


def _check_not_duplicated(table: Table, schema: Schema, columns: Mapping[str, int]) -> None:
    """Refuse a repeated name, unless the training file repeated it too."""
    for name, column in columns.items():
        header_name = table.names[column]
        is_expected = name in schema.conventions.duplicated_names
        if header_name in table.duplicated_names and not is_expected:
            raise InputError(
                f"The model needs {quote_text(name)}, and the file has more than one column of "
                "that name. Rename or remove the others."
            )


def _describe_shifted_columns(
    X: pd.DataFrame, ranges: Mapping[str, tuple[float, float]]
) -> list[str]:
    """Return a note on the columns whose values mostly lie outside their training range."""
    shifted = []
    for name in [name for name in X.columns if name in ranges]:
        values, (low, high) = X[name].dropna().to_numpy(), ranges[name]
        n_outside = np.count_nonzero((values < low) | (values > high))
        if n_outside >= MIN_ROWS and 2 * n_outside > len(values):
            shifted.append(name)
    if not shifted:
        return []
    return [
        f"Most values lie outside the range of the run's data in {format_quoted_list(shifted)}. "
        "Check the unit, because the predictions extrapolate."
    ]
