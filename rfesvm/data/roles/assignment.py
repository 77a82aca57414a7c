"""Select a table's rows, and assign every column its role."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from rfesvm.core.arrays import Indices
from rfesvm.data.limits import check_feature_count
from rfesvm.data.names import format_quoted_list, format_setting, quote_text
from rfesvm.data.parsing.table import Table
from rfesvm.data.roles.columns import find_column, find_columns, find_copies, split_values
from rfesvm.data.roles.covariates import is_categorical_confound
from rfesvm.data.roles.groups import (
    Subjects,
    find_groups_column,
    find_subject_id_columns,
    find_ungrouped_ids,
    infer_subjects,
    is_disabled,
    read_subjects,
)
from rfesvm.data.roles.label import infer_label_column, read_classes
from rfesvm.data.roles.leakage_detection import (
    ID_KINDS,
    MAX_CATEGORIES,
    REASONS,
    MetadataColumns,
    check_numeric_ids,
    check_trends,
    describe_perfect_predictors,
    find_finer_labels,
    find_ids_within_classes,
    find_label_derived_columns,
    find_metadata_columns,
)
from rfesvm.data.roles.non_samples import check_not_long_format, drop_footer
from rfesvm.data.roles.rows import RowFilter, extract_columns, match_conditions, match_rows
from rfesvm.errors import InputError
from rfesvm.settings.data import DataSettings

MAX_INDICATOR_VALUES = 25_000_000

_LIST_SETTINGS = ("exclude", "include", "keep", "confounds", "categorical")
# The pairs of roles that one column may have.
_COMPATIBLE_ROLES = {
    frozenset(pair)
    for pair in (
        *(("groups", role) for role in (*_LIST_SETTINGS, "sites")),
        *(("sites", role) for role in ("include", "keep", "confounds", "categorical")),
        *(("categorical", role) for role in (*_LIST_SETTINGS, "label")),
        ("include", "keep"),
        ("include", "confounds"),
    )
}


@dataclass(frozen=True, eq=False)
class ColumnRoles:
    """The selected rows of a table, and its columns by role. Columns are indices."""

    table: Table
    metadata: MetadataColumns
    n_own_columns: int  # the columns from other tables and from data.extract follow these
    label: int
    y: np.ndarray
    subjects: Subjects | None
    is_ungrouped: bool  # by data.groups=none
    sites: int | None
    columns: list[int]  # the features and the confounds
    default_features: list[int]  # the features that no setting names
    text_columns: set[int]
    keep: list[int]
    confounds: list[int]
    private_columns: set[int]  # whose values no output may hold
    set_aside: dict[int, str]
    row_filter: RowFilter | None
    notes: list[str]


def assign_roles(table: Table, settings: DataSettings) -> ColumnRoles:
    """Apply `settings`, and infer from the data what they leave open."""
    table = drop_footer(table)
    n_own_columns = min(table.attached, default=len(table.names))
    # Ids are classified before any row is dropped, because counters would have gaps afterwards.
    metadata = find_metadata_columns(table)
    named = {role: find_columns(table, getattr(settings, role), role) for role in _LIST_SETTINGS}
    is_ungrouped = is_disabled(table, settings.groups)
    single = {
        role: find_column(table, name, role)
        for role in ("label", "groups", "sites")
        if (name := getattr(settings, role)) is not None and not (role == "groups" and is_ungrouped)
    }
    is_selected, conditions = match_conditions(table, settings.where)
    private_columns = find_copies(table, named["exclude"], metadata.kinds)
    for role in settings.extract or ():
        if getattr(settings, role) is not None:
            raise InputError(f"Set data.{role} or data.extract.{role}, not both.")
    table, extracted = extract_columns(table, metadata.list_ids(table), settings.extract or {})
    metadata = metadata.extend(len(extracted))
    for role, (column, source) in extracted.items():
        single[role] = column
        if role == "groups" and source in private_columns:
            private_columns.add(column)

    requested = {*named["include"], *named["keep"], *named["confounds"]}
    if "label" not in single:
        rejected = {*metadata.kinds, *named["exclude"], *single.values()}
        single["label"] = infer_label_column(
            table if is_selected.all() else table.select_rows(is_selected),
            rejected,
            requested - metadata.kinds.keys(),
            split_values(settings.classes),
        )
    label = single["label"]
    _check_roles_are_compatible(table, {role: [c] for role, c in single.items()} | named)

    # A column may follow from the label only through the classes that are dropped.
    derived = _find_derived_columns(table, label)
    table, row_filter = _select_rows(table, settings, label, is_selected, conditions)
    y, classes = read_classes(table, label), table.get_codes(label)
    if row_filter is not None:
        derived = {c: reason for c, reason in derived.items() if table.get_codes(c).max() < 1}
        derived |= _find_derived_columns(table, label)
        derived |= {c: "selects the rows" for c in conditions if table.get_codes(c).max() < 1}

    reasons = dict.fromkeys(table.attached, "stored with the labels") | derived
    reasons |= {column: REASONS[kind] for column, kind in metadata.kinds.items()}
    reasons |= dict.fromkeys(named["exclude"], "excluded")
    if "sites" in single:
        reasons[single["sites"]] = "the sites"
    decided = {*requested, *named["categorical"], *single.values()}

    features = [c for c in range(len(table.names)) if c not in reasons and c != label]
    not_names = {*decided, *named["exclude"], *metadata.get_columns("date", "path")}
    check_not_long_format(table, classes, features, metadata.get_columns(*ID_KINDS), not_names)

    subjects, skipped = None, decided | derived.keys()
    if "groups" in single:
        subjects = read_subjects(table, single["groups"])
    elif is_ungrouped:
        ids = find_ungrouped_ids(table, metadata, classes, features, skipped)
        reasons = dict.fromkeys(ids, "an id") | reasons
    else:
        named_column = find_groups_column(table, metadata, skipped=single.values())
        subjects = infer_subjects(table, metadata, classes, features, skipped, named_column)
    if subjects is not None:
        reasons = dict.fromkeys(find_subject_id_columns(table, subjects), "an id") | reasons
    if subjects is not None and subjects.is_identifier and subjects.pattern is None:
        is_sites = subjects.column == single.get("sites")
        reasons[subjects.column] = "the groups and the sites" if is_sites else "the groups"
        decided.add(subjects.column)
    groups = None if subjects is None else subjects.values
    hidden_ids = set(find_ids_within_classes(table, metadata, classes, groups)) - decided
    reasons = dict.fromkeys(hidden_ids, "an id") | reasons
    other_columns = reasons.keys() - set(metadata.get_columns("serial"))
    check_numeric_ids(table, metadata, classes, {*decided, *named["exclude"], *other_columns})
    not_trends = {*decided, *reasons, *table.word_masks}
    check_trends(table, classes, [column for column in features if column not in not_trends])

    set_aside = {c: reasons[c] for c in sorted(reasons) if c not in requested and c != label}
    columns = [c for c in range(len(table.names)) if c not in set_aside and c != label]
    _check_features_remain(table, len(columns) - len(named["confounds"]), set_aside)
    text_columns, notes = _find_text_columns(table, metadata, columns, named)
    _check_category_count(table, text_columns)
    if subjects is not None and subjects.note is not None:
        notes.append(subjects.note)
    notes += describe_perfect_predictors(table, sorted(text_columns - requested), classes)
    return ColumnRoles(
        table=table,
        metadata=metadata,
        n_own_columns=n_own_columns,
        label=label,
        y=y,
        subjects=subjects,
        is_ungrouped=is_ungrouped,
        sites=single.get("sites"),
        columns=columns,
        default_features=[column for column in columns if column not in requested],
        text_columns=text_columns,
        keep=named["keep"],
        confounds=named["confounds"],
        private_columns=private_columns,
        set_aside=set_aside,
        row_filter=row_filter,
        notes=notes,
    )


def _check_roles_are_compatible(table: Table, columns_by_role: dict[str, list[int]]) -> None:
    def describe_role(role: str) -> str:
        return f"in data.{role}" if role in _LIST_SETTINGS else f"the {role}"

    for first, second in combinations(columns_by_role, 2):
        shared = set(columns_by_role[first]) & set(columns_by_role[second])
        if shared and {first, second} not in _COMPATIBLE_ROLES:
            raise InputError(
                f"{quote_text(table.names[min(shared)])} cannot be {describe_role(first)} and "
                f"{describe_role(second)}."
            )


def _find_derived_columns(table: Table, label: int) -> dict[int, str]:
    classes: Indices = table.get_codes(label)
    if not 1 <= classes.max() < len(table) / 2 + 1:
        return {}
    finer_labels = dict.fromkeys(find_finer_labels(table, classes), "another label")
    return finer_labels | find_label_derived_columns(table, classes)


def _select_rows(
    table: Table,
    settings: DataSettings,
    label: int,
    is_selected: np.ndarray,
    conditions: dict[int, list[str]],
) -> tuple[Table, RowFilter | None]:
    classes: list[str] = []
    if split_values(settings.classes):
        is_in_classes, classes = match_rows(table, label, settings.classes, "classes")
        is_selected = is_selected & is_in_classes
        if absent := set(classes) - set(table.get_text(label)[is_selected]):
            raise InputError(
                f"data.classes: data.where leaves no row of {format_quoted_list(sorted(absent))}."
            )
    if not classes and not conditions:
        return table, None
    where = {table.names[column]: values for column, values in conditions.items()}
    return table.select_rows(is_selected), RowFilter(classes, where, int((~is_selected).sum()))


def _find_text_columns(
    table: Table, metadata: MetadataColumns, columns: Collection[int], named: dict[str, list[int]]
) -> tuple[set[int], list[str]]:
    """Return the columns to read as categories, and a note on the integer confounds among them."""
    included = set(named["include"])
    text_columns = {
        column
        for column in {*table.word_masks, *table.categorical}.intersection(columns)
        if table.is_text(column) and (column in included or not table.has_stray_words(column))
    }
    text_columns |= set(named["categorical"]).intersection(columns)
    coded = [
        column
        for column in named["confounds"]
        if column not in text_columns
        and metadata.is_integer[column]
        and is_categorical_confound(table, column)
    ]
    names = format_quoted_list([table.names[column] for column in coded])
    notes = [f"Integer confounds with few levels, read as categories: {names}."] if coded else []
    return text_columns | set(coded), notes


def _check_features_remain(table: Table, n_features: int, set_aside: dict[int, str]) -> None:
    if not n_features:
        reasons = "".join(
            f" {quote_text(table.names[column])}: {reason}."
            for column, reason in list(set_aside.items())[:10]
        )
        remedy = " data.include makes a column a feature again." if set_aside else ""
        raise InputError(f"No feature is left beside the label.{reasons}{remedy}")
    check_feature_count(n_features)


def _check_category_count(table: Table, text_columns: set[int]) -> None:
    """Refuse categories whose indicator columns would exhaust the memory."""
    n_levels = {column: int(table.get_codes(column).max()) + 1 for column in text_columns}
    n_indicators = sum(n_levels.values())
    if n_indicators * len(table) > MAX_INDICATOR_VALUES:
        name = table.names[max(n_levels, key=n_levels.__getitem__)]
        has_many = max(n_levels.values()) > MAX_CATEGORIES
        remedy = f", starting with {format_setting('exclude', name)}" if has_many else ""
        raise InputError(
            f"The categorical columns have {n_indicators:,} levels in {len(table):,} rows, more "
            f"than the limit of {MAX_INDICATOR_VALUES:,} indicator values. Code them as numbers, "
            f"or leave some out{remedy}."
        )
