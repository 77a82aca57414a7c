"""Match the columns of two files without a header by position, and refuse any shift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rfesvm.cells import format_cell, make_class_key
from rfesvm.data.parsing.table import Table, make_column_names
from rfesvm.errors import InputError


@dataclass(frozen=True)
class ColumnPositions:
    """The layout of a file without a header. The field names are keys of ``result.json``."""

    width: int
    label: int | None  # None if the label came from another table
    label_stands_out: bool  # whether the adjacent column holds values other than the classes


def get_column_positions(table: Table, label: int) -> ColumnPositions | None:
    """Return the layout of a table without a header, and None for a table with one."""
    if table.margins is None:
        return None
    width = len(table.names) - len(table.attached)
    if label >= width:
        return ColumnPositions(width, None, False)
    # In a file without the label, the adjacent column takes its position.
    neighbor = label + 1 if label + 1 < width else label - 1
    class_fraction = compute_class_fraction(table, neighbor, list(set(table.get_text(label))))
    return ColumnPositions(width, label, class_fraction < 0.5)


def compute_class_fraction(table: Table, column: int, classes: Sequence[Any]) -> float:
    """Return the fraction of a column's non-missing values that are in `classes`, or NaN."""
    class_keys = {make_class_key(format_cell(value)) for value in classes}
    is_class = [make_class_key(v) in class_keys for v in table.get_text(column) if v is not None]
    return sum(is_class) / len(is_class) if is_class and class_keys else float("nan")


def name_columns_by_position(
    table: Table, positions: ColumnPositions | None, classes: Sequence[Any]
) -> Table:
    """Give a table without a header the training table's names, with or without the label."""
    if positions is None or table.margins is None:
        raise InputError("The file has no header, but the run's data had one. Add the names.")
    width, label = positions.width, positions.label
    n_columns = len(table.names) - len(table.attached)
    left_margin, right_margin = table.margins
    training_names = make_column_names([""] * width)

    def matches_with_label(offset: int) -> bool:
        if label is None or not 0 <= label - offset < n_columns:
            return True
        return not compute_class_fraction(table, label - offset, classes) <= 0.5

    def matches_without_label(label: int, offset: int) -> bool:
        # If the label is still present, the absent column is a feature.
        column = min(max(label - offset, 0), n_columns - 1)
        has_label = compute_class_fraction(table, column, classes) == 1
        return not (positions.label_stands_out and has_label)

    # Empty columns at the edges are margins or missing values: the column count decides.
    padded_width = left_margin + n_columns + right_margin
    for actual_width, offset in ((n_columns, 0), (padded_width, left_margin)):
        if actual_width == width and matches_with_label(offset):
            names = training_names
        elif actual_width == width - 1 and label is not None:
            if not matches_without_label(label, offset):
                continue
            names = training_names[:label] + training_names[label + 1 :]
        else:
            continue
        names = [*names[offset : offset + n_columns], *table.names[n_columns:]]
        return replace(table, names=names, implicit_values={"column": float("nan")})
    expected = f"{width} columns"
    if label is not None:
        expected += f" with the label in column {label + 1}, or {width - 1} without the label"
    raise InputError(
        f"The file has no header, so its columns must match the run's data: {expected}. "
        f"Its {n_columns} columns do not."
    )
