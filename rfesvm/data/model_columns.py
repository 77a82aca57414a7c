"""Read a model's columns from a new table, and refuse those that would mislead the model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from rfesvm.cells import MIN_ROWS, check_new_columns, parse_categorical_column
from rfesvm.data.names import format_setting
from rfesvm.data.parsing.table import Table
from rfesvm.data.schema import Schema
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list, quote_text
from rfesvm.notes import Note, Public
from rfesvm.settings.keys import quote_list_item


class AbsentColumnsError(InputError):
    """A file lacks some of a model's columns."""


def require_columns(table: Table, schema: Schema, names: Sequence[str], file_name: str) -> None:
    """Raise `AbsentColumnsError` with every one of `names` that the table lacks."""
    absent = [name for name, value in _find_absent_columns(table, names).items() if value is None]
    if not absent:
        return
    hint = f" {table.name_index.suggest(absent[0])}" if len(absent) == 1 else ""
    if blocks := [block for block, own in schema.blocks.items() if {*own} & {*absent}]:
        hint += f" The run read them from {format_quoted_list(blocks)}; data.join adds tables."
    listed = format_quoted_list(absent, limit=None)
    raise AbsentColumnsError(f"The model needs {listed}, which {file_name} lacks.{hint}")


def read_model_columns(
    table: Table, schema: Schema, names: Sequence[str], notes: list[Note]
) -> pd.DataFrame:
    """Return the columns `names` in that order, and add what is unusual about them to `notes`."""
    present = _find_present_columns(table, names)
    if len(set(present.values())) < len(present):
        raise InputError("Some of the model's columns differ only in case. Name each exactly.")
    _check_not_duplicated(table, schema, present)
    X = _read_columns(table, schema, present)
    numeric = [column for name, column in present.items() if name not in schema.categories]
    notes += table.describe_special_values(numeric, schema.cell_format)
    for name in [name for name in present if name in schema.categories]:
        if unseen := sorted(set(X[name]) - {None, *schema.categories[name]}):
            template = "{name} has values that the run never saw: {values}."
            values = format_quoted_list(unseen)
            notes.append(Note(template, name=Public(quote_text(name)), values=values))
    if implicit := _find_absent_columns(table, names):
        X = X.reindex(columns=list(names), fill_value=next(iter(implicit.values())))
    if empty := X.columns[X.isna().all().to_numpy()].tolist():
        if len(X) >= MIN_ROWS:
            excluded = ",".join(map(quote_list_item, [*schema.conventions.excluded, *empty]))
            raise InputError(
                f"The model needs {format_quoted_list(empty)}, for which the file has no values. "
                f"To train without them, repeat the run with {format_setting('exclude', excluded)}."
            )
        template = "No value, so the training data's is imputed: {names}."
        notes.append(Note(template, names=Public.from_names(empty)))
    return X


def check_units(X: pd.DataFrame, table: Table, schema: Schema, shifts: pd.DataFrame | None) -> None:
    """Refuse a column in another unit, and offer to rescale if `shifts` has a clear one."""
    columns = {name: X[name].to_numpy() for name in _find_present_columns(table, X.columns)}
    try:
        check_new_columns(columns, schema.cell_format.ranges, "the file")
    except InputError as error:
        if shifts is None or not shifts["is_shifted"].any():
            raise
        raise InputError(
            f"{error} If the label is distributed as in training, rescale=true converts it."
        ) from None


def describe_extrapolation(X: pd.DataFrame, table: Table, schema: Schema) -> list[Note]:
    """Return a note on the columns whose values mostly lie outside their training range."""
    ranges, outside = schema.cell_format.ranges, []
    for name in [name for name in _find_present_columns(table, X.columns) if name in ranges]:
        n_outside = X[name].count() - X[name].between(*ranges[name]).sum()
        if n_outside >= MIN_ROWS and 2 * n_outside > X[name].count():
            outside.append(name)
    template = (
        "Most values lie outside the range of the run's data in {names}. Check the unit, because "
        "the predictions extrapolate."
    )
    return [Note(template, "warning", names=Public.from_names(outside))] if outside else []


def read_present_columns(table: Table, schema: Schema, names: Sequence[str]) -> pd.DataFrame:
    """Return those of the columns `names` that the table has and that are valid."""
    frames = [pd.DataFrame(index=range(len(table)))]
    for name, column in _find_present_columns(table, names).items():
        with suppress(InputError):
            frames.append(_read_columns(table, schema, {name: column}))
    return pd.concat(frames, axis=1)


def _find_present_columns(table: Table, names: Sequence[str]) -> dict[str, int]:
    return {name: column for name in names if (column := table.name_index.find(name)) is not None}


def _find_absent_columns(table: Table, names: Sequence[str]) -> dict[str, float | None]:
    """Map each absent column to the value that the file's format implies for it, if any."""
    absent = (name for name in names if table.name_index.find(name) is None)
    return {name: table.implicit_values.get(name.rstrip("0123456789 ")) for name in absent}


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
