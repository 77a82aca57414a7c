"""Select rows by ``data.where`` and ``data.classes``, and derive columns by ``data.extract``."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rfesvm.cells import make_class_key
from rfesvm.core.arrays import Mask
from rfesvm.data.names import format_quoted_list, quote_text
from rfesvm.data.parsing.table import Table
from rfesvm.data.roles.columns import find_column, split_values
from rfesvm.errors import InputError
from rfesvm.settings.data import Scalars


@dataclass(frozen=True)
class RowFilter:
    """The conditions that selected a dataset's rows.

    Attributes
    ----------
    classes : list of str
        The classes that were kept. Empty if all were.
    where : dict of str to list of str
        The values that each column had to have.
    n_dropped : int
        The number of rows that failed a condition.
    """

    classes: list[str]
    where: dict[str, list[str]]
    n_dropped: int

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON types."""
        return asdict(self)

    def describe(self) -> str:
        """Return one sentence for the summary and the methods text."""
        conditions = [
            f"{quote_text(name)} is {format_quoted_list(values, 'or')}"
            for name, values in self.where.items()
        ]
        if self.classes:
            conditions.append(f"the class is {format_quoted_list(self.classes, 'or')}")
        return (
            f"Only rows where {' and '.join(conditions)} were used; rows dropped: "
            f"{self.n_dropped:,}."
        )


def match_rows(table: Table, column: int, values: Scalars, setting: str) -> tuple[Mask, list[str]]:
    """Return the rows in which `column` has one of `values`, and their spelling in the file."""
    cells = table.get_text(column)
    levels = sorted(set(cells) - {None})
    matched: list[str] = []
    for value in split_values(values, levels):
        key = make_class_key(value)
        matches = [value] if value in levels else [v for v in levels if make_class_key(v) == key]
        if not matches:
            raise InputError(
                f"data.{setting}: no row has the value {quote_text(value)} in "
                f"{quote_text(table.names[column])}. It has {format_quoted_list(levels)}."
            )
        matched += matches
    selected = dict.fromkeys(matched)
    return np.array([cell in selected for cell in cells], dtype=bool), list(selected)


def match_conditions(
    table: Table, where: Mapping[str, Scalars] | None
) -> tuple[Mask, dict[int, list[str]]]:
    """Return the rows that satisfy all of ``data.where``, and the values by column."""
    mask, values_by_column = np.ones(len(table), dtype=bool), {}
    for name, values in (where or {}).items():
        if split_values(values):
            column = find_column(table, name, "where")
            is_match, values_by_column[column] = match_rows(table, column, values, f"where.{name}")
            mask &= is_match
    if not mask.any():
        raise InputError("No row satisfies all the conditions of data.where.")
    return mask, values_by_column


def extract_columns(
    table: Table, id_columns: list[int], patterns: Mapping[str, str], is_required: bool = True
) -> tuple[Table, dict[str, tuple[int, int]]]:
    """Attach one column for each of ``data.extract``'s patterns.

    Each pattern applies to the first of `id_columns` in which it matches the most ids. Returns the
    table and, for each role, the new column and its source. If `is_required`, groups and sites
    must match in every id, and the label in at least one; otherwise a role may be left out.
    """
    extracted = {}
    for role, pattern in patterns.items():
        search = re.compile(pattern).search
        values_by_column = {
            column: [(match := search(cell)) and match[1] for cell in table.get_cells(column)]
            for column in id_columns
        }
        n_matches = {column: sum(map(bool, values)) for column, values in values_by_column.items()}
        source = max(n_matches, key=n_matches.__getitem__, default=None)
        n_required = 1 if role == "label" else len(table)
        if source is None or n_matches[source] < n_required:
            if not is_required:
                continue
            if source is None:
                raise InputError(f"data.extract.{role}: the table has no column of sample ids.")
            row = list(map(bool, values_by_column[source])).index(False)
            raise InputError(
                f"data.extract.{role}: the pattern {quote_text(pattern)} does not match the id "
                f"{quote_text(table.get_cells(source)[row])} in {table.describe_cell(row, source)}."
            )
        cells = [value or "" for value in values_by_column[source]]
        table = table.add_column(f"{role} from id", cells)
        extracted[role] = len(table.names) - 1, source
    return table, extracted
