"""Select a table's rows, and assign every column its role."""

from collections.abc import Collection
from itertools import combinations
from typing import Literal

import numpy as np

from rfesvm.core.target import TaskName, build_target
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


class ColumnRoles:
    """Apply `settings` to a table, and infer from the data what they leave open.

    Columns are indices. The `unavailable` ones are those that ``data.features_from`` lacks.

    Attributes
    ----------
    table : Table
        The selected rows.
    roles : dict of str to int
        The column of the "label", and those of the "groups" and "sites" if a setting gives them.
    named : dict of str to list of int
        The columns of each list setting.
    columns : list of int
        The features and the confounds.
    set_aside : dict of int to str
        The reason for each other column but the label.
    private_columns : set of int
        The columns whose values no output may hold.
    """

    def __init__(
        self,
        table: Table,
        settings: DataSettings,
        task: TaskName | Literal["auto"],
        unavailable: Collection[int] = (),
    ) -> None:
        self.table, self.settings, self.notes = rows.drop_footer(table), settings, list[Note]()
        # Ids are classified before any row is dropped, because counters would have gaps afterwards.
        self.kinds = metadata.classify_columns(self.table)
        self.named = {
            key: find_columns(table, getattr(settings, key), key) for key in _LIST_SETTINGS
        }
        self.private_columns = find_copies(self.table, self.named["exclude"], self.kinds)
        self._requested = {*self.named["include"], *self.named["keep"], *self.named["confounds"]}
        self._decided = {*self._requested, *self.named["categorical"], *self.named["exclude"]}
        self.roles = self._find_role_columns(task)
        derived = self._read_label(task)

        self._reasons = dict.fromkeys(unavailable, "not in the file of data.features_from")
        self._reasons |= dict.fromkeys(self.table.attached, "stored with the labels") | derived
        self._reasons |= {column: metadata.REASONS[kind] for column, kind in self.kinds.items()}
        self._reasons |= dict.fromkeys(self.named["exclude"], "excluded")
        self._reasons |= {self.roles["sites"]: "the sites"} if "sites" in self.roles else {}
        self._drop_interpolated_rows()
        self.groups = self._find_groups(skipped={*derived, *self.roles.values()})
        self._check_integer_ids()

        self.columns = self._list_columns()
        used = {*self.columns, self.roles["label"]}
        self.set_aside = {c: self._reasons[c] for c in sorted(self._reasons.keys() - used)}
        self._check_feature_count()
        self.text_columns = self._find_text_columns()
        self._describe_strong_predictors()

    def _list_columns(self, excluded: Collection[int] = ()) -> list[int]:
        unused = self._reasons.keys() - self._requested | {self.roles["label"], *excluded}
        return [column for column in range(len(self.table.names)) if column not in unused]

    def _find_role_columns(self, task: str) -> dict[str, int]:
        settings = self.settings
        roles = {
            role: find_column(self.table, name, role)
            for role in ("label", "sites")
            if (name := getattr(settings, role)) is not None
        }
        if (partition := read_groups_setting(self.table, settings)) is not None:
            roles["groups"] = partition.column
        id_columns = metadata.list_id_columns(self.table, self.kinds)
        self.table, extracted = rows.extract_columns(self.table, id_columns, settings.extract or {})
        for role, (column, source) in extracted.items():
            if getattr(settings, role) is not None:
                raise InputError(f"Set data.{role} or data.extract.{role}, not both.")
            roles[role] = column
            if role == "groups" and source in self.private_columns:
                self.private_columns.add(column)
        if "label" not in roles:
            rejected = {*self.kinds, *self.named["exclude"], *self._requested, *roles.values()}
            roles["label"] = labels.infer_label_column(self.table, rejected, settings, task)
        _check_roles_are_compatible(self.table, {key: [c] for key, c in roles.items()} | self.named)
        return roles

    def _read_label(self, task: TaskName | Literal["auto"]) -> dict[int, str]:
        """Select the rows and read their label. Returns the columns that follow from either."""
        all_rows, settings, label = self.table, self.settings, self.roles["label"]
        self.table, _, self.row_filter = rows.select_rows(all_rows, settings, self.roles)
        name = labels.infer_task(self.table, label, settings) if task == "auto" else task
        read_label = labels.read_outcome if name == "regression" else labels.read_classes
        self.y = read_label(self.table, label, settings)
        self.target = build_target(self.y, name)
        if self.y.dtype.kind in "if" and get_classes(self.target).max() >= _MAX_CODE_LEVELS:
            self.notes.append(Note("The label's values are classes, unless task=regression."))
        derived = leakage.find_derived_columns(self.table, self.target)
        if self.row_filter is None:
            return derived
        # A column may follow from the label only through a class that was dropped, such as QC.
        selecting = {all_rows.names.index(key): "selects the rows" for key in self.row_filter.where}
        if self.row_filter.classes:
            target = build_target(all_rows.get_codes(label), name)
            selecting = leakage.find_derived_columns(all_rows, target) | selecting
        return derived | {
            c: text for c, text in selecting.items() if self.table.get_codes(c).max() < 1
        }

    def _drop_interpolated_rows(self) -> None:
        values = get_values(self.table, self._list_columns(self.named["confounds"]))
        is_dropped = find_interpolated_rows(values, get_classes(self.target))
        if is_dropped.any():
            self.table, self.y = self.table.select_rows(~is_dropped), self.y[~is_dropped]
            self.target = build_target(self.y, self.target.task)
            template = (
                "Rows that lie between two others, as those made by SMOTE do, were left out "
                "({n:,} rows), because they would carry test samples into training."
            )
            self.notes.append(Note(template, "method", n=is_dropped.sum()))

    def _find_groups(self, skipped: set[int]) -> Groups:
        table, features = self.table, self._list_columns(self.named["confounds"])
        keys = {*metadata.list_id_columns(table, self.kinds), *table.word_masks.keys() & features}
        rows.check_not_long_format(table, self.roles["label"], features, keys - self._decided)
        column, private = self.roles.get("groups"), self.private_columns
        groups = find_groups(
            table, self.kinds, self.target, features, self.settings, column, private, skipped
        )
        self._reasons = dict.fromkeys(groups.id_columns, "an id") | self._reasons
        if groups.column is not None:
            is_sites = groups.column == self.roles.get("sites")
            self._reasons[groups.column] = "the groups and the sites" if is_sites else "the groups"
        self.notes += groups.notes
        return groups

    def _check_integer_ids(self) -> None:
        """Ask about integers that may number the rows, or else the subjects."""
        table, columns = self.table, self._list_columns(self._decided)
        leakage.check_integer_ids(table, self.target, columns)
        if self.groups.values is not None:
            _, first, codes = np.unique(self.groups.values, return_index=True, return_inverse=True)
            is_constant = (table.numbers == table.numbers[first[codes]]).all(axis=0)
            first, columns = np.sort(first), [c for c in columns if is_constant[c]]
            leakage.check_integer_ids(
                table.select_rows(first), self.target.take_rows(first), columns
            )

    def _describe_strong_predictors(self) -> None:
        table, target = self.table, self.target
        if self.groups.values is not None:
            # Any constant of a subject, such as age, would predict the subject's other rows.
            codes = np.unique(self.groups.values, return_inverse=True)[1]
            first = np.unique(np.c_[codes, target.strata], axis=0, return_index=True)[1]
            table, target = table.select_rows(first), target.take_rows(first)
        features = self._list_columns(self.named["confounds"])
        self.notes += leakage.describe_strong_predictors(table, target, features)

    def _check_feature_count(self) -> None:
        n_features, names = len(self.columns) - len(self.named["confounds"]), self.table.names
        if not n_features:
            reasons = [f" {quote_text(names[c])}: {text}." for c, text in self.set_aside.items()]
            remedy = " data.include makes a column a feature again." if reasons else ""
            listed = "".join(reasons[:MAX_LISTED_ITEMS])
            raise InputError(f"No feature is left beside the label.{listed}{remedy}")
        check_feature_count(n_features)

    def _find_text_columns(self) -> set[int]:
        """Return the columns to read as categories."""
        table, named = self.table, self.named
        columns = set(named["categorical"]).intersection(self.columns) | {
            column
            for column in self.columns
            if table.is_text(column)
            and (column in named["include"] or not table.has_non_numeric_cells(column))
        }
        if coded := [c for c in named["confounds"] if c not in columns and _has_codes(table, c)]:
            template = "Integer confounds with few levels were read as categories ({names})."
            names = Public.from_names(table.names[column] for column in coded)
            self.notes.append(Note(template, "method", names=names))
        n_levels = {column: int(table.get_codes(column).max()) + 1 for column in columns}
        if sum(n_levels.values()) * len(table) > MAX_INDICATOR_VALUES:
            name = table.names[max(n_levels, key=n_levels.__getitem__)]
            raise InputError(
                f"The categorical columns have {sum(n_levels.values()):,} levels in {len(table):,} "
                f"rows, more than the limit of {MAX_INDICATOR_VALUES:,} indicator values. Code "
                f"them as numbers, or leave some out, as with {format_setting('exclude', name)}."
            )
        return columns | set(coded)


def _check_roles_are_compatible(table: Table, columns_by_role: dict[str, list[int]]) -> None:
    for pair in combinations(columns_by_role, 2):
        shared = set(columns_by_role[pair[0]]) & set(columns_by_role[pair[1]])
        if shared and set(pair) not in _COMPATIBLE_ROLES:
            first, second = (f"in data.{r}" if r in _LIST_SETTINGS else f"the {r}" for r in pair)
            name = quote_text(table.names[min(shared)])
            raise InputError(f"{name} cannot be {first} and {second}.")


def _has_codes(table: Table, column: int) -> bool:
    """Whether a confound holds the integer codes of categories, such as sites 1, 2 and 3."""
    name, n_levels = table.names[column], table.get_codes(column).max() + 1
    is_few = n_levels <= _MAX_CODE_LEVELS or has_word(name, metadata.SITE_WORDS)
    is_integer = column not in table.word_masks and has_integer_values(table.numbers[:, column])
    is_measurement = has_word(name, metadata.NUMERIC_COVARIATE_WORDS) or not is_integer
    is_repeated = n_levels <= len(table) / labels.MIN_ROWS_PER_CLASS
    # For two levels, a linear term is the same adjustment.
    return bool(is_few and is_repeated and n_levels > 2 and not is_measurement)
