"""Find the label column, and read classes or a continuous outcome from it."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from rfesvm.cells import format_cell, make_class_key
from rfesvm.core.arrays import Floats, Mask
from rfesvm.core.target import TaskName, build_target
from rfesvm.data.names import LABEL_NAMES, format_setting, get_label_rank, has_word
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.data.roles.columns import find_columns, split_values
from rfesvm.data.roles.dependence import REGULAR_FRACTION, count_levels
from rfesvm.data.roles.leakage import FOLLOWS_LABEL, RESTATES_LABEL, find_derived_columns
from rfesvm.data.roles.metadata import COVARIATE_WORDS, MAX_ID_LENGTH, TIME_WORDS
from rfesvm.data.roles.rows import map_classes
from rfesvm.errors import InputError
from rfesvm.formatting import MAX_LISTED_ITEMS, format_list, format_quoted_list, quote_text
from rfesvm.preprocessing import is_control_class
from rfesvm.settings.data import DataSettings

MAX_CLASSES = 100  # one-vs-one fits a model for each pair
MAX_INFERRED_CLASSES = 20  # a column with more values is not offered as classes
MIN_ROWS_PER_CLASS = 3  # on average, for a column to be offered as classes
_MIN_OUTLIER_RATIO = 3  # an outlier lies this many times the others' range from their far end
_GENERIC_RANK = len(LABEL_NAMES) - 1
_LABEL_WORDS = set().union(*LABEL_NAMES[:_GENERIC_RANK]) - {"y"}


def infer_label_column(
    table: Table, rejected: Collection[int], settings: DataSettings, task: str
) -> int:
    """Return the one column that is named like a label, or else the only one that holds classes.

    Raises `InputError` if there is none, or if another is as plausible.
    """
    if table.chosen_label is not None:
        return table.chosen_label
    keys = table.name_index.keys
    usable = [c for c in range(len(keys)) if c not in rejected or get_label_rank(keys[c]) == 0]
    columns = [column for column in usable if column not in table.supplementary]
    with_classes = _find_class_columns(table, columns)
    class_keys = set(map(make_class_key, split_values(settings.classes)))
    holders = [
        column
        for column in (table.word_masks.keys() & columns if class_keys else ())
        if class_keys <= {make_class_key(value) for value in set(table.get_text(column)) if value}
    ]
    if len(holders) == 1:
        return holders[0]

    attached = [c for c in columns if c in table.attached]
    if task == "regression":
        candidates = [c for c in attached or columns if not table.is_text(c)]
    else:
        candidates = [c for c in with_classes if c in attached] or attached or with_classes
    ranks = {
        column: rank
        for column in attached or columns
        if (rank := get_label_rank(keys[column])) is not None
        # A clear name counts whatever the values, which then give a regression or a precise error.
        and (column in candidates or rank < _GENERIC_RANK)
        and (column in with_classes or keys[column] != "y" or "x" not in keys)
    }
    if ranks:
        best = min(ranks, key=lambda column: (ranks[column], column not in candidates))
        if best not in with_classes:
            return _choose_label(table, best, [c for c in ranks if ranks[c] < _GENERIC_RANK])
        return _choose_label(table, best, _find_alternative_labels(table, best, ranks, candidates))
    if table.default_label is not None and not attached:
        return table.default_label
    if len(candidates) > 1 and (task != "regression" or attached):
        return _choose_label(table, candidates[0], candidates[1:])
    is_at_end = bool(attached) or bool({*columns[:1], *columns[-1:]} & {*candidates})
    is_covariate = any(has_word(table.names[c], COVARIATE_WORDS | TIME_WORDS) for c in candidates)
    if len(candidates) == 1 and is_at_end and (len(attached) == 1 or not is_covariate):
        return candidates[0]
    # Ids are offered too, because the classes may be under "Name".
    raise _make_no_label_error(table, _find_class_columns(table, range(len(keys))))


def _find_class_columns(table: Table, columns: Collection[int]) -> list[int]:
    """Return the columns with a few values that repeat."""
    max_classes = min(MAX_INFERRED_CLASSES, max(2, len(table) / MIN_ROWS_PER_CLASS))
    n_levels = count_levels(table.numbers)
    is_discrete = has_integer_values(table.numbers) | (n_levels == 2)
    return [
        column
        for column in columns
        if (column in table.word_masks or (is_discrete[column] and n_levels[column] <= max_classes))
        and 2 <= (codes := table.get_codes(column)).max() + 1 <= max_classes
        and np.mean(codes >= 0) > 0.5
    ]


def _find_alternative_labels(
    table: Table, best: int, ranks: dict[int, int], candidates: list[int]
) -> list[int]:
    """Return the columns that are as plausible as `best`, which was chosen by its name."""
    keys, is_generic = table.name_index.keys, ranks[best] == _GENERIC_RANK
    # PyRadiomics writes the mask's value as "Label".
    is_mask = keys[best] == "label" and any(re.match("mask$|diagnostics", key) for key in keys)
    is_number = not table.is_text(best)
    return [
        column
        for column in candidates
        if ranks.get(column, _GENERIC_RANK + 1) < _GENERIC_RANK + is_generic
        or (is_mask and is_number)
        or (is_generic and has_word(table.names[column], _LABEL_WORDS))
        or ((is_generic or is_number) and _has_control(table, column) > _has_control(table, best))
    ]


def _has_control(table: Table, column: int) -> bool:
    levels = set(table.get_text(column)) - {None} if column in table.word_masks else ()
    return any(map(is_control_class, levels))


def _choose_label(table: Table, best: int, others: list[int]) -> int:
    """Return `best`, provided that the `others` restate it, or are factors of a column "label"."""
    if others := [column for column in others if column != best]:
        derived = find_derived_columns(table, build_target(table.get_codes(best), "classification"))
        if table.name_index.keys[best] not in LABEL_NAMES[0]:
            derived = {c: reason for c, reason in derived.items() if reason == RESTATES_LABEL}
        is_derived = all(derived.get(c) in (RESTATES_LABEL, FOLLOWS_LABEL) for c in others)
        if not is_derived or not _find_class_columns(table, [best]):
            others += _find_class_columns(table, sorted(table.supplementary))
            raise InputError(_describe_candidates(table, [best, *others]))
    return best


def _describe_candidates(table: Table, columns: list[int]) -> str:
    def get_priority(column: int) -> tuple[bool, ...]:
        name = table.names[column]
        is_likely, is_binary = has_word(name, _LABEL_WORDS), table.get_codes(column).max() == 1
        return (
            is_likely,
            not has_word(name, COVARIATE_WORDS),
            is_binary,
            _has_control(table, column),
        )

    # On a tie the last column is the better example, and a long list must show it.
    example = table.names[max(reversed(columns), key=get_priority)]
    return (
        f"The label could be {format_quoted_list([table.names[c] for c in columns], 'or')}. "
        f"Name it with data.label, as in {format_setting('label', example)}."
    )


def _make_no_label_error(table: Table, candidates: list[int]) -> InputError:
    sentences = ["No column looks like a label. Name a continuous outcome with data.label."]
    if candidates:
        sentences = [_describe_candidates(table, candidates)]
    if not table.attached:
        sentences.append("If the labels are in another file or sheet, set data.labels_from.")
    if 0 in table.word_masks and (
        setting := _suggest_extract(table.get_cells(table.id_column or 0))
    ):
        sentences.append(f"If the sample ids contain the class, set {setting}.")
    if not table.transposed and not table.attached:
        setting = _suggest_extract(table.names[1:]) if table.margins is None else ""
        sentences.append(
            f"If the samples are columns, set data.transpose=true {setting}".strip() + "."
        )
    return InputError(" ".join(sentences))


def _suggest_extract(ids: list[str]) -> str:
    """Return the setting that takes the ids' first or last word, if that has a few values."""
    for pattern in (r"^([^\W\d_]+)", r"([^\W\d_]+)[\W_\d]*$"):
        words = {(match := re.search(pattern, id_[:MAX_ID_LENGTH])) and match[1] for id_ in ids}
        max_classes = min(MAX_INFERRED_CLASSES, len(ids) / MIN_ROWS_PER_CLASS)
        if None not in words and 2 <= len(words) <= max_classes:
            return format_setting("extract.label", pattern)
    return ""


def infer_task(table: Table, column: int, settings: DataSettings) -> TaskName:
    """Return "regression" for a numeric label that has too many values to be classes."""
    declared = find_columns(table, settings.categorical, "categorical")
    if column in declared or settings.class_map or split_values(settings.classes):
        return "classification"
    if split_values(settings.label_range):
        return "regression"
    n_levels = table.get_codes(column).max() + 1
    is_text = table.is_text(column) and not table.has_non_numeric_cells(column)
    max_classes = (
        MAX_CLASSES if has_integer_values(table.numbers[:, column]) else MAX_INFERRED_CLASSES
    )
    is_continuous = not is_text and n_levels > min(max_classes, max(2, len(table) / 2))
    return "regression" if is_continuous else "classification"


def read_classes(table: Table, column: int, settings: DataSettings) -> np.ndarray:
    """Return the classes as integers, floats, booleans or text."""
    name, cells = quote_text(table.names[column]), map_classes(table, column, settings.class_map)
    levels = sorted(set(cells) - {None})
    remedy = "Give every row a class, including a subject's later visits"
    if 2 <= len(levels) <= MAX_INFERRED_CLASSES:
        remedy += f", or drop the others with {format_setting('classes', _format_list(levels))}"
    _check_labels_present(table, column, pd.isna(cells), remedy)
    if len(levels) == 1:
        raise InputError(
            f"The label {name} has one class only, {quote_text(levels[0])}. "
            "At least two are required."
        )
    if len(levels) > min(MAX_CLASSES, max(2, len(cells) / 2)):
        raise InputError(
            f"The label {name} has {len(levels):,} classes in {len(cells):,} rows; the limit is "
            f"{MAX_CLASSES}, with two rows for each. Select some with data.classes, set "
            "task=regression for a measurement, or name another column with data.label."
        )
    if len(infinite_rows := np.flatnonzero(np.isinf(table.numbers[:, column]))):
        raise InputError(
            f"The label in {table.describe_cell(infinite_rows[0], column)} is infinite."
        )
    if settings.class_map:
        table, column = Table.from_columns([name], [cells]), 0
    if (booleans := table.get_booleans(column)) is not None:
        return booleans.astype(bool)
    if not table.has_plain_numbers(column):
        return cells
    numbers = table.numbers[:, column]
    is_integer = has_integer_values(numbers) and np.abs(numbers).max() < 2**53
    return numbers.astype(np.int64) if is_integer else numbers.copy()


def read_outcome(table: Table, column: int, settings: DataSettings) -> Floats:
    """Return a continuous label. Asks about gross outliers, unless ``data.label_range`` is set."""
    name = quote_text(table.names[column])
    if settings.class_map:
        raise InputError(f"data.class_map is set, but the label {name} is continuous.")
    y = table.to_frame([column], set(), table.infer_cell_format([column])).to_numpy(float)[:, 0]

    def format_range(values: Floats) -> str:
        limits = [format_cell(float(limit(values))) for limit in (np.nanmin, np.nanmax)]
        return format_setting("label_range", _format_list(limits))

    if len(np.unique(y[~np.isnan(y)])) < 2:
        raise InputError(f"The label {name} has fewer than two different values.")
    is_outlier = _find_outliers(y) | _find_outliers(-y)
    if is_outlier.any() and not split_values(settings.label_range):
        axis = "column" if table.transposed else "row"
        cells = [
            f"{format_cell(y[i])} in {axis} {table.row_numbers[i]}"
            for i in np.flatnonzero(is_outlier)
        ]
        listed = format_list(cells, limit=MAX_LISTED_ITEMS)
        raise InputError(
            f"The label {name} has values far from all others: {listed}. If they are errors, "
            f"correct them or drop those samples with {format_range(y[~is_outlier])}; if they are "
            f"real, set {format_range(y)}."
        )
    _check_labels_present(table, column, np.isnan(y), f"Drop those samples with {format_range(y)}")
    return y


def _find_outliers(y: Floats) -> Mask:
    """Return the values above a gap that the skew of the values below it does not explain."""
    levels = np.unique(y[~np.isnan(y)])
    heights = levels - levels[0]
    bulk = np.searchsorted(levels, np.nanquantile(y, REGULAR_FRACTION, method="lower"))
    for last in range(max(int(bulk), 2), len(levels) - 1):
        # The range is twice the median's height without skew. Each further doubling widens the gap.
        n_doublings = max(1, np.log2(heights[last] / heights[(last + 1) // 2]))
        if heights[last + 1] > _MIN_OUTLIER_RATIO**n_doublings * heights[last]:
            return y > levels[last]
    return np.zeros(len(y), dtype=bool)


def _check_labels_present(table: Table, column: int, is_missing: Mask, remedy: str) -> None:
    if len(rows := np.flatnonzero(is_missing)):
        others = f" and in {len(rows) - 1:,} more" if len(rows) > 1 else ""
        cell = table.describe_cell(rows[0], column)
        raise InputError(f"The label is missing in {cell}{others}. {remedy}.")


def _format_list(values: list[str]) -> str:
    return f"[{','.join(values)}]"
