"""Read a cohort's labels in the spelling of the training data, or say why they are unusable."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import format_cell, parse_categorical_column
from rfesvm.data.names import format_setting, get_label_rank
from rfesvm.data.parsing.table import Table
from rfesvm.data.roles.label import read_outcome
from rfesvm.data.roles.rows import map_classes
from rfesvm.data.schema import Schema
from rfesvm.errors import InputError
from rfesvm.formatting import MAX_LISTED_ITEMS, format_list, format_quoted_list, quote_text
from rfesvm.notes import Note, Public
from rfesvm.settings.data import DataSettings
from rfesvm.settings.keys import quote_list_item


@dataclass(frozen=True)
class Labels:
    """Each row's label, or None. `class_map` maps the values as written to the run's classes."""

    values: np.ndarray
    class_map: dict[str, Any] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


def read_labels(table: Table, column: int | None, schema: Schema, settings: DataSettings) -> Labels:
    """Read the label `column`. Unusable labels are an error if a setting asked for them."""
    requests = settings.label, settings.labels_from, (settings.extract or {}).get("label")
    is_requested = bool(settings.class_map) or any(value is not None for value in requests)
    no_labels = np.full(len(table), None)
    if column is None:
        if is_requested:
            raise InputError(_describe_absent_label(table, schema))
        return Labels(no_labels)
    cells, values = table.get_text(column), _parse_labels(table, column, schema, settings)
    is_known, name = pd.notna(values), Public(quote_text(table.names[column]))
    unknown = sorted(set(cells[~is_known]) - {None})
    # Against a run on 0 and 1, a cohort's 1 and 2 are another coding, not one known class.
    if not is_known.any() or (unknown and set(schema.classes) - set(values)):
        problem = _describe_mismatch(table, column, schema)
        if is_requested:
            raise InputError(problem)
        return Labels(no_labels, notes=[problem] if unknown else [])

    if not schema.classes and len(set(values[is_known])) > 1:
        read_outcome(table.select_rows(is_known), column, settings)  # It asks about outliers.
    class_map = dict(zip(cells[is_known], values[is_known], strict=True)) if schema.classes else {}
    notes = []
    if class_map and (settings.class_map or schema.conventions.class_map):
        pairs = format_list(f"{quote_text(k)} as {quote_text(v)}" for k, v in class_map.items())
        notes.append(
            Note(
                "The label {name} was read with {pairs}.", "method", name=name, pairs=Public(pairs)
            )
        )
    if unknown:
        template, listed = (
            "The label {name} holds {values}, but {expected}.",
            format_quoted_list(unknown),
        )
        notes.append(Note(template, name=name, values=listed, expected=_describe_expected(schema)))
    if n_unlabeled := int((~is_known).sum()):
        template = "Rows without a usable label were predicted but not scored: {n:,}."
        notes.append(Note(template, "method", n=n_unlabeled))
    return Labels(values, class_map, notes)


def find_attached_label(table: Table, schema: Schema, settings: DataSettings) -> int | None:
    """Find the label among the columns from another variable, sheet or file."""
    if table.chosen_label is not None:
        return table.chosen_label
    # Any number could be a continuous outcome, so only the file of data.labels_from counts.
    candidates = table.attached if schema.classes or settings.labels_from else set()
    columns = [
        column
        for column in sorted(candidates - {table.id_column, table.subject_column})
        if _compute_known_fraction(table, column, schema, settings) > 0.5
    ]
    if len(columns) > 1:
        columns = [c for c in columns if get_label_rank(table.name_index.keys[c]) is not None]
    return columns[0] if len(columns) == 1 else None


def suggest_label(
    table: Table, schema: Schema, settings: DataSettings, skipped: Collection[int | None]
) -> list[Note]:
    """Return a note on a column that holds the run's label under another name."""
    is_text = any(isinstance(label, str) for label in schema.classes)
    for column, key in enumerate(table.name_index.keys):
        is_candidate = (is_text and column in table.word_masks) or get_label_rank(key) is not None
        if not is_candidate or column in skipped:
            continue
        if _compute_known_fraction(table, column, schema, settings) > 0.9:
            setting = Public(format_setting("label", table.names[column]))
            template = "The file lacks the run's label; {setting} scores against that column."
            return [Note(template, setting=setting)]
    return []


def format_class_map(class_map: Mapping[str, Any]) -> str:
    """Format ``data.class_map`` as one shell word."""
    pairs = (":".join(map(quote_list_item, pair)) for pair in class_map.items())
    return format_setting("class_map", f"{{{','.join(pairs)}}}")


def _parse_labels(table: Table, column: int, schema: Schema, settings: DataSettings) -> np.ndarray:
    if not schema.classes:
        values = np.full(len(table), None)
        if (is_number := np.isfinite(table.numbers[:, column])).any():
            numeric = table.select_rows(is_number)
            frame = numeric.to_frame([column], set(), numeric.infer_cell_format([column]))
            values[is_number] = frame.to_numpy(object, na_value=None)[:, 0]
        return values
    class_by_text = {format_cell(value): value for value in schema.classes}
    if isinstance(schema.classes[0], bool):
        class_by_text |= {"0": False, "1": True}
    class_map = settings.class_map or schema.conventions.class_map
    renamed = map_classes(table, column, class_map, is_required=False)
    cells = parse_categorical_column(renamed, list(class_by_text))
    return np.array([class_by_text.get(cell) for cell in cells], dtype=object)


def _compute_known_fraction(
    table: Table, column: int, schema: Schema, settings: DataSettings
) -> float:
    n_known = pd.notna(_parse_labels(table, column, schema, settings)).sum()
    return float(n_known / max(pd.notna(table.get_text(column)).sum(), 1))


def _list_values(table: Table, column: int) -> list[str]:
    return sorted(set(table.get_text(column)) - {None})


def _describe_expected(schema: Schema) -> Public:
    if not schema.classes:
        return Public(f"the run's label {quote_text(schema.label)} is a number")
    return Public(f"the run's classes are {format_quoted_list(schema.classes)}")


def _describe_mismatch(table: Table, column: int, schema: Schema) -> Note:
    values, remedy = _list_values(table, column), ""
    if values and schema.classes:
        example = format_class_map(dict.fromkeys(values[: len(schema.classes)], "CLASS"))
        remedy = f" Rename them with {example}, or select rows with data.classes."
    return Note(
        "The label {name} cannot be scored: it holds {values}, but {expected}.{remedy}",
        "warning",
        name=Public(quote_text(table.names[column])),
        values=format_quoted_list(values) or "no value",
        expected=_describe_expected(schema),
        remedy=remedy,
    )


def _describe_absent_label(table: Table, schema: Schema) -> str:
    columns = sorted(table.attached - {table.id_column, table.subject_column})
    if len(columns) == 1:
        return _describe_mismatch(table, columns[0], schema)
    found = (
        f"{quote_text(table.names[c])} holds {format_quoted_list(_list_values(table, c), limit=4)}"
        for c in columns[:MAX_LISTED_ITEMS]
    )
    facts = "; ".join([_describe_expected(schema).text, *found])
    remedy = ", and rename its values with data.class_map" if schema.classes else ""
    return f"The label was not found: {facts}. Name its column with data.label{remedy}."
