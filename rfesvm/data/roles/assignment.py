"""Select a table's rows, and assign every column its role."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from rfesvm.core.target import Target, TaskName, build_target
from rfesvm.data.limits import check_feature_count
from rfesvm.data.names import format_setting, has_word
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.data.roles import label as labels
from rfesvm.data.roles import leakage, metadata, rows
from rfesvm.data.roles.columns import find_column, find_columns, find_copies
from rfesvm.data.roles.dependence import get_classes, get_values
from rfesvm.data.roles.grouping import Groups, find_groups, read_groups_setting
from rfesvm.data.roles.similar_rows import find_interpolated_rows
from rfesvm.errors import InputError
from rfesvm.formatting import MAX_LISTED_ITEMS, quote_text
from rfesvm.notes import Note, Public
from rfesvm.settings.data import DataSettings

MAX_INDICATOR_VALUES = 25_000_000  # 200 MB for each copy of the encoded categories
_MAX_CODE_LEVELS = 10  # a label or confound with more integers is likely a measurement

_LIST_SETTINGS = ("exclude", "include", "keep", "confounds", "categorical")
# The pairs of roles that one column may have.
_COMPATIBLE_ROLES = [
    *({"groups", role} for role in (*_LIST_SETTINGS, "sites")),
    *({"sites", role} for role in ("include", "keep", "confounds", "categorical")),
    *({"categorical", role} for role in (*_LIST_SETTINGS, "label")),
    *({"include", role} for role in ("keep", "confounds")),
]


@dataclass(frozen=True, eq=False)
class ColumnRoles:
    """The selected rows of a table, and its columns by role. Columns are indices."""

    table: Table
    task: TaskName
    label: int
    y: np.ndarray
    groups: Groups
    sites: int | None
    id_column: int | None
    columns: list[int]  # the features and the confounds
    text_columns: set[int]
    named: dict[str, list[int]]  # by list setting
    private_columns: set[int]  # whose values no output may hold
    set_aside: dict[int, str]
    row_filter: rows.RowFilter | None
    notes: list[Note]


def assign_roles(
    table: Table,
    settings: DataSettings,
    task: TaskName | Literal["auto"],
    unavailable: Collection[int] = (),
) -> ColumnRoles:
    """Apply `settings`, and infer from the data what they leave open.

    The `unavailable` columns are those that the file of ``data.features_from`` lacks.
    """
    table = rows.drop_footer(table)
    # Ids are classified before any row is dropped, because counters would have gaps afterwards.
    kinds = metadata.classify_columns(table)
    named = {role: find_columns(table, getattr(settings, role), role) for role in _LIST_SETTINGS}
    private_columns = find_copies(table, named["exclude"], kinds)
    requested = {*named["include"], *named["keep"], *named["confounds"]}
    table, roles = _find_role_columns(table, kinds, settings, private_columns)
    if "label" not in roles:
        rejected = {*kinds, *named["exclude"], *requested, *roles.values()}
        roles["label"] = labels.infer_label_column(table, rejected, settings, task)
    label = roles["label"]
    _check_roles_are_compatible(table, {role: [c] for role, c in roles.items()} | named)

    all_rows, (table, _, row_filter) = table, rows.select_rows(table, settings, roles)
    task_name = labels.infer_task(table, label, settings) if task == "auto" else task
    read_label = labels.read_outcome if task_name == "regression" else labels.read_classes
    y = read_label(table, label, settings)
    target = build_target(y, task_name)

    derived = leakage.find_derived_columns(table, target)
    if row_filter is not None:
        derived |= _find_selecting_columns(all_rows, table, label, row_filter)
    reasons = dict.fromkeys(unavailable, "not in the file of data.features_from")
    reasons |= dict.fromkeys(table.attached, "stored with the labels") | derived
    reasons |= {column: metadata.REASONS[kind] for column, kind in kinds.items()}
    reasons |= dict.fromkeys(named["exclude"], "excluded")
    reasons |= {roles["sites"]: "the sites"} if "sites" in roles else {}

    def list_columns(excluded: Collection[int] = ()) -> list[int]:
        aside = reasons.keys() - requested | {label, *excluded}
        return [column for column in range(len(table.names)) if column not in aside]

    features, decided = list_columns(named["confounds"]), {*requested, *named["categorical"]}
    keys = {*metadata.list_id_columns(table, kinds), *table.word_masks.keys() & features}
    rows.check_not_long_format(table, label, features, keys - decided - {*named["exclude"]})
    notes = []
    is_interpolated = find_interpolated_rows(get_values(table, features), get_classes(target))
    if is_interpolated.any():
        table, y = table.select_rows(~is_interpolated), y[~is_interpolated]
        target = build_target(y, target.task)
        template = (
            "Rows that lie between two others, as those made by SMOTE do, were left out ({n:,} "
            "rows), because they would carry test samples into training."
        )
        notes.append(Note(template, "method", n=is_interpolated.sum()))

    skipped = {*derived, *roles.values()}
    groups = find_groups(
        table, kinds, target, features, settings, roles.get("groups"), private_columns, skipped
    )
    reasons = dict.fromkeys(groups.id_columns, "an id") | reasons
    if groups.column is not None:
        is_sites = groups.column == roles.get("sites")
        reasons[groups.column] = "the groups and the sites" if is_sites else "the groups"
    _check_integer_ids(table, target, list_columns(decided), groups)

    columns = list_columns()
    set_aside = {c: reasons[c] for c in sorted(reasons) if c not in requested and c != label}
    _check_features_remain(table, len(columns) - len(named["confounds"]), set_aside)
    text_columns = _find_text_columns(table, columns, named, notes)
    notes += groups.notes
    notes += leakage.describe_strong_predictors(table, target, list_columns(named["confounds"]))
    if y.dtype.kind in "if" and get_classes(target).max() >= _MAX_CODE_LEVELS:
        notes.append(Note("The label is read as classes; task=regression makes it a measurement."))
    return ColumnRoles(
        table=table,
        task=target.task,
        label=label,
        y=y,
        groups=groups,
        sites=roles.get("sites"),
        id_column=metadata.find_id_column(table, kinds, private_columns),
        columns=columns,
        text_columns=text_columns,
        named=named,
        private_columns=private_columns,
        set_aside=set_aside,
        row_filter=row_filter,
        notes=notes,
    )


def _find_role_columns(
    table: Table, kinds: metadata.Kinds, settings: DataSettings, private_columns: set[int]
) -> tuple[Table, dict[str, int]]:
    """Resolve the label, groups and sites of the settings. Extends `private_columns`."""
    roles = {
        role: find_column(table, name, role)
        for role in ("label", "sites")
        if (name := getattr(settings, role)) is not None
    }
    if (partition := read_groups_setting(table, settings)) is not None:
        roles["groups"] = partition.column
    id_columns = metadata.list_id_columns(table, kinds)
    table, extracted = rows.extract_columns(table, id_columns, settings.extract or {})
    for role, (column, source) in extracted.items():
        if getattr(settings, role) is not None:
            raise InputError(f"Set data.{role} or data.extract.{role}, not both.")
        roles[role] = column
        if role == "groups" and source in private_columns:
            private_columns.add(column)
    return table, roles


def _check_roles_are_compatible(table: Table, columns_by_role: dict[str, list[int]]) -> None:
    for pair in combinations(columns_by_role, 2):
        shared = set(columns_by_role[pair[0]]) & set(columns_by_role[pair[1]])
        if shared and set(pair) not in _COMPATIBLE_ROLES:
            first, second = (f"in data.{r}" if r in _LIST_SETTINGS else f"the {r}" for r in pair)
            name = quote_text(table.names[min(shared)])
            raise InputError(f"{name} cannot be {first} and {second}.")


def _find_selecting_columns(
    all_rows: Table, table: Table, label: int, row_filter: rows.RowFilter
) -> dict[int, str]:
    """Return the columns that the row selection made constant, as the mark of a QC class is."""
    reasons = {all_rows.names.index(name): "selects the rows" for name in row_filter.where}
    if row_filter.classes:
        target = build_target(all_rows.get_codes(label), "classification")
        reasons = leakage.find_derived_columns(all_rows, target) | reasons
    return {
        column: reason for column, reason in reasons.items() if table.get_codes(column).max() < 1
    }


def _check_integer_ids(
    table: Table, target: Target, columns: Sequence[int], groups: Groups
) -> None:
    """Ask about integers that may number the rows, or else the subjects."""
    leakage.check_integer_ids(table, target, columns)
    if groups.values is not None:
        _, first_rows, codes = np.unique(groups.values, return_index=True, return_inverse=True)
        is_constant = (table.numbers == table.numbers[first_rows[codes]]).all(axis=0)
        subjects, constant = np.sort(first_rows), [c for c in columns if is_constant[c]]
        leakage.check_integer_ids(table.select_rows(subjects), target.take_rows(subjects), constant)


def _find_text_columns(
    table: Table, columns: Collection[int], named: dict[str, list[int]], notes: list[Note]
) -> set[int]:
    """Return the columns to read as categories. Notes the integer confounds among them."""
    text_columns = set(named["categorical"]).intersection(columns) | {
        column
        for column in {*table.word_masks, *table.categorical}.intersection(columns)
        if table.is_text(column)
        and (column in named["include"] or not table.has_non_numeric_cells(column))
    }
    if coded := [c for c in named["confounds"] if c not in text_columns and _has_codes(table, c)]:
        template = "Integer confounds with few levels were read as categories ({names})."
        names = Public.from_names(table.names[column] for column in coded)
        notes.append(Note(template, "method", names=names))
    n_levels = {column: int(table.get_codes(column).max()) + 1 for column in text_columns}
    if sum(n_levels.values()) * len(table) > MAX_INDICATOR_VALUES:
        name = table.names[max(n_levels, key=n_levels.__getitem__)]
        raise InputError(
            f"The categorical columns have {sum(n_levels.values()):,} levels in {len(table):,} "
            f"rows, more than the limit of {MAX_INDICATOR_VALUES:,} indicator values. Code them as "
            f"numbers, or leave some out, starting with {format_setting('exclude', name)}."
        )
    return text_columns | set(coded)


def _has_codes(table: Table, column: int) -> bool:
    """Whether a confound holds the integer codes of categories, such as sites 1, 2 and 3."""
    name, n_levels = table.names[column], table.get_codes(column).max() + 1
    is_few = n_levels <= _MAX_CODE_LEVELS or has_word(name, metadata.SITE_WORDS)
    is_integer = column not in table.word_masks and has_integer_values(table.numbers[:, column])
    is_measurement = has_word(name, metadata.NUMERIC_COVARIATE_WORDS) or not is_integer
    is_repeated = n_levels <= len(table) / labels.MIN_ROWS_PER_CLASS
    # For two levels, a linear term is the same adjustment.
    return bool(is_few and is_repeated and n_levels > 2 and not is_measurement)


def _check_features_remain(table: Table, n_features: int, set_aside: dict[int, str]) -> None:
    if not n_features:
        reasons = [f" {quote_text(table.names[c])}: {reason}." for c, reason in set_aside.items()]
        remedy = " data.include makes a column a feature again." if set_aside else ""
        listed = "".join(reasons[:MAX_LISTED_ITEMS])
        raise InputError(f"No feature is left beside the label.{listed}{remedy}")
    check_feature_count(n_features)
