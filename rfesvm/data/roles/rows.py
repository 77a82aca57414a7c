"""Select the rows that are samples and that the settings ask for, and derive columns from ids."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import permutations
from typing import Any

import numpy as np

from rfesvm.cells import format_cell, make_class_key
from rfesvm.core.arrays import Mask
from rfesvm.data.names import format_setting, make_name_key
from rfesvm.data.parsing.table import Table
from rfesvm.data.roles.columns import find_column, split_values
from rfesvm.data.roles.dependence import MIN_LEVELS, REGULAR_FRACTION
from rfesvm.errors import InputError
from rfesvm.formatting import format_list, format_quoted_list, quote_text
from rfesvm.notes import Note, Public
from rfesvm.settings.data import DataSettings, Scalar, Scalars

_STATISTIC = re.compile(
    r"(grand)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count|range|iqr|variance"
    r"|sd|sem?|%?(cv|rsd)%?|std(ev|dev)?|standard(deviation|error)|p(value)?|ttest|平均值?|标准差|合计"
)
_MIN_FEATURE_NAMES = 5  # fewer values of a long table's name column are more likely to be visits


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
    label_range : list of float or None
        The smallest and largest label that was kept.
    """

    classes: list[str]
    where: dict[str, list[str]]
    n_dropped: int
    label_range: list[float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that are set, as JSON types."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def describe(self) -> Note:
        """Return one sentence for the summary and the methods text."""
        conditions = [
            Note(
                "{name} is {cells}",
                name=Public(quote_text(name)),
                cells=format_quoted_list(values, "or"),
            )
            for name, values in self.where.items()
        ]
        if self.classes:
            conditions.append(
                Note("the class is {names}", names=Public(format_quoted_list(self.classes, "or")))
            )
        if self.label_range:
            low, high = self.label_range
            conditions.append(Note("the label is from {low:g} to {high:g}", low=low, high=high))
        joined = Note.restore(
            " and ".join(conditions), "info", " and ".join(c.redacted for c in conditions)
        )
        template = "Only rows where {conditions} were used; rows dropped: {n_dropped:,}."
        return Note(template, "method", conditions=joined, n_dropped=self.n_dropped)


def select_rows(
    table: Table, settings: DataSettings, roles: Mapping[str, int], is_training: bool = True
) -> tuple[Table, Mask, RowFilter | None]:
    """Apply ``data.where``, ``data.classes`` and ``data.label_range``.

    `roles` maps "label", "groups" and "sites" to their columns. Returns the selected rows, their
    mask, and the conditions if there are any.
    """
    is_selected, conditions = _match_conditions(table, settings.where, roles)
    classes, limits = split_values(settings.classes), split_values(settings.label_range)
    if (classes or limits) and "label" not in roles:
        key = "classes" if classes else "label_range"
        raise InputError(f"data.{key} is set, but the file has no label. Set data.label.")
    if classes:
        cells = map_classes(table, roles["label"], settings.class_map, is_training)
        is_match, classes = _match_cells(
            cells, settings.classes, "classes", table.names[roles["label"]]
        )
        is_selected &= is_match
        if absent := sorted(set(classes) - set(cells[is_selected])):
            raise InputError(
                f"data.classes: data.where leaves no row of {format_quoted_list(absent)}."
            )
    label_range = [float(limit) for limit in limits] or None
    if label_range:
        y = table.numbers[:, roles["label"]]
        is_selected &= (label_range[0] <= y) & (y <= label_range[1])
        if not is_selected.any():
            raise InputError(f"data.label_range: no label is from {format_list(limits, 'to')}.")
    if not (classes or conditions or label_range):
        return table, is_selected, None
    where = {table.names[column]: values for column, values in conditions.items()}
    row_filter = RowFilter(classes, where, int((~is_selected).sum()), label_range)
    return table.select_rows(is_selected), is_selected, row_filter


def _match_conditions(
    table: Table, where: Mapping[str, Scalars] | None, roles: Mapping[str, int]
) -> tuple[Mask, dict[int, list[str]]]:
    """Return the rows that satisfy all of ``data.where``, and the values by column."""
    mask, values_by_column = np.ones(len(table), dtype=bool), {}
    for name, values in (where or {}).items():
        if split_values(values):
            column = roles.get(name) if table.name_index.find(name) is None else None
            column = find_column(table, name, "where") if column is None else column
            cells, setting = table.get_text(column), f"where.{name}"
            is_match, values_by_column[column] = _match_cells(
                cells, values, setting, table.names[column]
            )
            mask &= is_match
    if not mask.any():
        raise InputError("No row satisfies all the conditions of data.where.")
    return mask, values_by_column


def map_classes(
    table: Table, column: int, class_map: Mapping[Any, Scalar] | None, is_required: bool = True
) -> np.ndarray:
    """Return a column's text with the values of ``data.class_map`` renamed, and None if missing.

    If `is_required`, a key that no row has is an error.
    """
    cells = table.get_text(column)
    renamed = cells.copy()
    for key, name in (class_map or {}).items():
        is_match, _ = _match_cells(
            cells, [key], "class_map" if is_required else None, table.names[column]
        )
        renamed[is_match] = format_cell(name)
    return renamed


def _match_cells(
    cells: np.ndarray, values: Scalars, setting: str | None, name: str
) -> tuple[Mask, list[str]]:
    """Return the cells that have one of `values`, and their spellings. A `setting` needs each."""
    levels = sorted(set(cells) - {None})
    matched: dict[str, None] = {}
    for value in split_values(values, levels):
        key = make_class_key(value)
        matches = [value] if value in levels else [v for v in levels if make_class_key(v) == key]
        if setting and not matches:
            raise InputError(
                f"data.{setting}: no row has the value {quote_text(value)} in {quote_text(name)}. "
                f"It has {format_quoted_list(levels)}."
            )
        matched |= dict.fromkeys(matches)
    return np.array([cell in matched for cell in cells], dtype=bool), list(matched)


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


def drop_footer(table: Table) -> Table:
    """Drop the trailing rows that hold a footnote or a statistic, and add a note."""
    n_rows = len(table)
    while n_rows > len(table) / 2 + 1 and _is_footer_row(table, n_rows - 1):
        n_rows -= 1
    if n_rows == len(table):
        return table
    samples = table.select_rows(np.arange(n_rows))
    template = "Summary statistics or footnotes were left out ({axis} {number} and after)."
    axis = Public("column" if table.transposed else "row")
    samples.notes.append(Note(template, "method", axis=axis, number=table.row_numbers[n_rows]))
    return samples


def _is_footer_row(table: Table, row: int) -> bool:
    word_columns = [column for column, is_word in table.word_masks.items() if is_word[row]]
    if len(word_columns) != 1:
        return False
    cells = table.get_cells(word_columns[0])
    # A value that other rows have too is a class or a category.
    if cells.count(cells[row]) > 1:
        return False
    if np.isnan(table.numbers[row]).all():
        # An id alone is a sample without values, whereas a footnote has several words.
        return len(table.names) > 2 and " " in cells[row] and len(cells[row]) > len(cells[0]) + 2
    return _STATISTIC.fullmatch(make_name_key(cells[row]).rstrip(":")) is not None


def check_not_long_format(
    table: Table, label: int, features: Sequence[int], keys: Collection[int]
) -> None:
    """Raise `InputError` if each row holds one feature of one sample. `keys` may name either."""
    codes = {column: table.get_codes(column) for column in {*keys, label}}

    def count_pairs(first: int, second: int) -> int:
        return len(set(zip(codes[first], table.get_codes(second), strict=True)))

    n_levels = {column: len(set(values)) for column, values in codes.items()}
    for sample, name in permutations([c for c in keys if n_levels[c] >= _MIN_FEATURE_NAMES], 2):
        is_crossed = (
            table.is_text(name)
            and REGULAR_FRACTION * n_levels[sample] * n_levels[name] <= len(table)
            and count_pairs(sample, name) == len(table)
            and count_pairs(sample, label) == n_levels[sample]
        )
        values = [
            table.names[column]
            for column in (features if is_crossed else ())
            if (not table.is_text(column) or table.has_non_numeric_cells(column))
            and all(count_pairs(key, column) > n_levels[key] for key in (sample, name))
        ]
        # With several measurements in each row, a few names are more likely to be visits.
        if 1 <= len(values) <= max(1, n_levels[name] / MIN_LEVELS):
            raise InputError(
                f"The table is in long format: it has one row for each "
                f"{quote_text(table.names[sample])} and each of {n_levels[name]:,} values of "
                f"{quote_text(table.names[name])}. Pivot it to one row per sample, with "
                f"{quote_text(values[0])} in one column per feature. If each row is a sample, set "
                f"{format_setting('exclude', table.names[name])} or "
                f"{format_setting('include', table.names[name])}."
            )
