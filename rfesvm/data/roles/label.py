"""Find the label column and read the classes from it."""

import re
from collections.abc import Collection

import numpy as np

from rfesvm.cells import make_class_key
from rfesvm.data.names import (
    COVARIATE_WORDS,
    LABEL_NAMES,
    TIME_WORDS,
    format_quoted_list,
    format_setting,
    get_label_rank,
    has_word,
    quote_text,
)
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.data.roles.leakage_detection import find_label_derived_columns
from rfesvm.errors import InputError

MAX_CLASSES = 100
_MAX_INFERRED_CLASSES = 20
_WEAKEST_RANK = len(LABEL_NAMES) - 1
_CONTROL_CLASSES = {"control", "controls", "ctrl", "healthy", "hc"}
_LABEL_WORDS = set().union(*LABEL_NAMES[:_WEAKEST_RANK]) - {"y"}
_N_EDGE_COLUMNS = 100


def infer_label_column(
    table: Table, set_aside: Collection[int], features: Collection[int], classes: Collection[str]
) -> int:
    """Return the column with a conventional name, or else the end column that holds classes.

    `features` are the columns that settings name as features, and `classes` is
    ``data.classes``. Raises `InputError` if there is no candidate, or more than one.
    """
    if table.chosen_label is not None:
        return table.chosen_label
    n_columns, rejected = len(table.names), {*set_aside, *features, *table.supplementary}
    columns = [column for column in range(n_columns) if column not in rejected]
    if (holder := _find_column_with_classes(table, columns, classes)) is not None:
        return holder
    attached = [c for c in columns if c in table.attached and _holds_classes(table, c)]
    ranks = {
        column: rank
        for column in attached or range(n_columns)
        if (rank := get_label_rank(table.name_index.keys[column])) is not None
        and column not in table.supplementary
    }
    named = [
        column
        for column in sorted(ranks, key=ranks.__getitem__)
        if (column not in rejected or ranks[column] == 0) and _holds_classes(table, column)
    ]
    if not named or ranks[named[0]] == _WEAKEST_RANK:
        # A label on each subject's first row only gets the error for missing labels.
        named += [
            column
            for column, rank in ranks.items()
            if rank < _WEAKEST_RANK
            and column not in rejected
            and _holds_classes(table, column, min_filled_fraction=0.1)
        ]
    if named:
        best = named[0]
        # A weak name such as "group" competes only with an equally weak one.
        rivals = [c for c in named[1:] if ranks[c] < _WEAKEST_RANK or ranks[c] == ranks[best]]
        rivals += _find_rivals_of_number(table, best, attached or columns, named)
        if ranks[best] == _WEAKEST_RANK:
            rivals += _find_rivals_of_guess(table, best, attached or columns)
        return _get_single_label(table, list(dict.fromkeys([best, *rivals])))
    if attached:
        return _get_single_label(table, attached)
    # A column that is clearly intended as the label gets the error that describes its values.
    for column, rank in ranks.items():
        if rank <= 1 and table.name_index.keys[column] != "y":
            return column
    if table.default_label is not None:
        return table.default_label
    # Naming the first column as a feature must not make the second a candidate.
    for span in (sorted({*columns, *features}), columns):
        ends = sorted({*span[:1], *span[-1:]} - {*features})
        if candidates := [column for column in ends if _holds_classes(table, column)]:
            candidates += _find_rivals_of_guess(table, candidates[0], columns)
            return _get_single_label(table, list(dict.fromkeys(candidates)))
    # Columns that were set aside as ids are offered too: the classes may be under "Name".
    near_ends = [column for column in range(n_columns) if min(column, n_columns - column) < 500]
    raise _make_no_label_error(table, [c for c in near_ends if _holds_classes(table, c)])


def read_classes(table: Table, column: int) -> np.ndarray:
    """Return the label's values as integers, floats, booleans or text."""
    name = quote_text(table.names[column])
    codes = table.get_codes(column)
    if len(missing_rows := np.flatnonzero(codes < 0)):
        others = f" and in {len(missing_rows) - 1:,} more" if len(missing_rows) > 1 else ""
        levels = sorted(set(table.get_text(column)) - {None})
        remedy = "Give every row a class, including a subject's later visits"
        if 2 <= len(levels) <= _MAX_INFERRED_CLASSES:
            setting = format_setting("classes", f"[{','.join(levels)}]")
            remedy += f", or drop the others with {setting}"
        raise InputError(
            f"The label is missing in {table.describe_cell(missing_rows[0], column)}{others}. "
            f"{remedy}."
        )
    values = _convert_labels(table, column)
    n_classes = codes.max() + 1
    if n_classes == 1:
        raise InputError(
            f"The label {name} has one class only, {quote_text(values[0])}. "
            "At least two are required."
        )
    is_fractional = values.dtype.kind == "f"
    if n_classes > max(2, len(values) / 2) or (is_fractional and n_classes > _MAX_INFERRED_CLASSES):
        kind = "an id" if values.dtype == object else "a continuous measurement"
        raise InputError(
            f"The label {name} has {n_classes:,} different values in {len(values):,} rows, so it "
            f"looks like {kind}, not classes. Group its values into classes, or name another "
            "column with data.label."
        )
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"The label {name} has {n_classes:,} classes, more than the limit of {MAX_CLASSES}. "
            "Select some with data.classes, or name another column with data.label."
        )
    return values


def _holds_classes(table: Table, column: int, min_filled_fraction: float = 0.5) -> bool:
    codes = table.get_codes(column)
    counts = np.bincount(codes[codes >= 0])
    max_classes = min(_MAX_INFERRED_CLASSES, max(2, len(table) / 3))
    if column not in table.word_masks and not has_integer_values(table.numbers[:, column]):
        max_classes = min(max_classes, 5)
    return 2 <= len(counts) <= max_classes and counts.sum() > min_filled_fraction * len(table)


def _find_column_with_classes(
    table: Table, columns: list[int], classes: Collection[str]
) -> int | None:
    """Return the only text column that holds all of `classes`, or None."""
    keys = set(map(make_class_key, classes))
    holders = [
        column
        for column in (columns if keys else ())
        if column in table.word_masks
        and keys <= {make_class_key(value) for value in set(table.get_text(column)) if value}
    ]
    return holders[0] if len(holders) == 1 else None


def _find_rivals_of_number(
    table: Table, label: int, columns: list[int], named: list[int]
) -> list[int]:
    """Find other plausible labels beside a numeric one, which may number masks or regions."""
    if table.is_text(label):
        return []
    if table.name_index.keys[label] == "label" and any(
        key == "mask" or key.startswith("diagnostics") for key in table.name_index.keys
    ):
        ends = [column for column in columns[:1] + columns[-1:] if _holds_classes(table, column)]
        return named + ends
    return [column for column in columns if _has_control_class(table, column)]


def _find_rivals_of_guess(table: Table, label: int, columns: list[int]) -> list[int]:
    """Find the columns that are as plausible as one chosen by its position or a generic name."""
    name = table.names[label]
    if _has_control_class(table, label) or has_word(name, _LABEL_WORDS):
        return []
    design_words = COVARIATE_WORDS | TIME_WORDS

    def is_plausible(column: int) -> bool:
        if has_word(table.names[column], _LABEL_WORDS) or _has_control_class(table, column):
            return True
        return has_word(name, design_words) and not has_word(table.names[column], design_words)

    near_ends = dict.fromkeys(columns[:_N_EDGE_COLUMNS] + columns[-_N_EDGE_COLUMNS:])
    return [c for c in near_ends if is_plausible(c) and _holds_classes(table, c)]


def _has_control_class(table: Table, column: int) -> bool:
    return (
        column in table.word_masks
        and _holds_classes(table, column)
        and any(str(value).lower() in _CONTROL_CLASSES for value in set(table.get_text(column)))
    )


def _get_single_label(table: Table, candidates: list[int]) -> int:
    """Return the first candidate, provided that the others follow from it."""
    first, *others = candidates
    if others:
        derived = find_label_derived_columns(table, table.get_codes(first))
        if any(derived.get(column) != "restates the label" for column in others):
            raise _make_ambiguity_error(table, candidates)
    return first


def _make_ambiguity_error(table: Table, candidates: list[int]) -> InputError:
    names = [table.names[column] for column in candidates]
    example = max(
        candidates,
        key=lambda column: (
            _has_control_class(table, column),
            not has_word(table.names[column], COVARIATE_WORDS),
            table.is_text(column),
        ),
    )
    return InputError(
        f"The label could be {format_quoted_list(names, 'or')}. Name it with data.label, as in "
        f"{format_setting('label', table.names[example])}."
    )


def _make_no_label_error(table: Table, candidates: list[int]) -> InputError:
    """Suggest only the settings that could apply to this table."""
    sentences = ["No column looks like a label with two or more classes."]
    if candidates:
        sentences = [str(_make_ambiguity_error(table, candidates))]
    if not table.attached:
        sentences.append("If the labels are in another file or sheet, set data.labels_from.")
    first_column = table.get_cells(table.id_column or 0)
    if 0 in table.word_masks and (pattern := _find_class_pattern(first_column)):
        setting = format_setting("extract.label", pattern)
        sentences.append(f"If the sample ids contain the class, set {setting}.")
    if table.transposed or table.attached or len(table.names) <= 4:
        return InputError(" ".join(sentences))
    if _has_row_of_classes(table):
        sentences.append("If the samples are columns, set data.transpose=true.")
    elif table.margins is None and (pattern := _find_class_pattern(table.names[1:])):
        sentences.append(
            "If the samples are columns whose names contain the class, set data.transpose=true "
            f"{format_setting('extract.label', pattern)}."
        )
    return InputError(" ".join(sentences))


def _find_class_pattern(ids: list[str]) -> str | None:
    """Return a pattern for the first or last word of the ids, if that takes a few values."""
    for pattern in (r"^([^\W\d_]+)", r"([^\W\d_]+)[\W_\d]*$"):
        words = {(match := re.search(pattern, value[-100:])) and match[1] for value in ids}
        if None not in words and 2 <= len(words) <= min(_MAX_INFERRED_CLASSES, len(ids) / 3):
            return pattern
    return None


def _has_row_of_classes(table: Table) -> bool:
    """Whether the header or some row may hold classes: it has words, or repeats a few values."""
    # A row of words below the header is skipped as a row of units.
    has_words = table.row_numbers[0] > 2 or len(table.word_masks) > len(table.names) / 2
    return bool(has_words or table.duplicated_names) or any(
        len(np.unique(table.numbers[row, 1:])) <= max(2, len(table.names) / 3)
        for row in [*range(len(table))[:3], -1]
    )


def _convert_labels(table: Table, column: int) -> np.ndarray:
    if (booleans := table.get_booleans(column)) is not None:
        return booleans.astype(bool)
    if not table.has_plain_numbers(column):
        return table.get_text(column)
    numbers = table.numbers[:, column]
    if len(infinite_rows := np.flatnonzero(np.isinf(numbers))):
        raise InputError(
            f"The label in {table.describe_cell(infinite_rows[0], column)} is infinite."
        )
    is_integer = has_integer_values(numbers) and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_integer else numbers.copy()
