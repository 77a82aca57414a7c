"""Decide the groups: from a setting, a column's name, the test for subjects, and equal rows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Indices
from rfesvm.core.target import Target
from rfesvm.data.names import has_word
from rfesvm.data.parsing.table import Table
from rfesvm.data.roles.columns import find_column, find_columns
from rfesvm.data.roles.dependence import MIN_LEVELS, get_classes, get_values
from rfesvm.data.roles.metadata import (
    NUMERIC_COVARIATE_WORDS,
    SITE_WORDS,
    TIME_WORDS,
    Kind,
    Kinds,
    find_id_column,
    get_columns,
)
from rfesvm.data.roles.similar_rows import find_subject_clusters
from rfesvm.data.roles.subjects import (
    MIN_GROUPS,
    Partition,
    SubjectTest,
    extract_stems,
    list_stems,
    read_ids,
    split_at_restarts,
)
from rfesvm.errors import InputError
from rfesvm.notes import Note, Public
from rfesvm.settings.data import PATTERN, DataSettings
from rfesvm.similarity import find_duplicate_groups, merge_groups


@dataclass(eq=False)
class Groups:
    """The rows that no split may divide."""

    values: np.ndarray | None = None
    name: str | None = None
    column: int | None = None  # whose values are the subject ids
    pattern: str | None = None  # that finds the subject id in the sample id
    subject_ids: np.ndarray | None = None  # as written, unless they are private
    has_subjects: bool = False  # False if `values` only joins duplicate rows
    id_columns: list[int] = field(default_factory=list)  # that identify subjects, so no features
    notes: list[Note] = field(default_factory=list)


def find_groups(
    table: Table,
    kinds: Kinds,
    target: Target | None,
    features: Sequence[int],
    settings: DataSettings,
    column: int | None = None,
    private_columns: Collection[int] = (),
    skipped: Collection[int] = (),
    may_ask: bool = True,
) -> Groups:
    """Find the subjects and the duplicate rows.

    `column` holds the subjects unless ``data.groups`` is set, and the `skipped` columns do not.
    Without a `target`, only settings and names count. A doubt raises `InputError`, or unless
    `may_ask` gives the cautious reading.
    """
    partition = read_groups_setting(table, settings)
    is_disabled = partition is None and settings.groups is not None
    if partition is None and column is not None:
        partition = Partition(column, read_ids(table, column))
    notes: list[Note] = []
    is_named = partition is not None
    if partition is None:
        for role in ("include", "keep", "confounds", "categorical"):
            skipped = {*skipped, *find_columns(table, getattr(settings, role), role)}
        partition = _find_named_partition(table, kinds, skipped, "family", "subject", "row")
        is_named = partition is not None and kinds[partition.column] != "family"
        if target is not None:
            test = SubjectTest(table, kinds, target, features)
            ask = may_ask and not is_disabled
            inferred = _infer_partition(test, partition, skipped, ask, is_disabled, notes)
            partition, is_named = (inferred, False) if inferred else (partition, is_named)
        partition = partition or _find_named_partition(table, kinds, skipped, "other")
    if partition is not None and is_named and target is not None and not is_disabled:
        notes += _check_subject_ids(table, partition)
    groups = Groups()
    if partition is not None:
        groups = _build_groups(table, kinds, partition, private_columns, is_named)
    if is_disabled:
        return Groups(id_columns=groups.id_columns)
    groups.notes = notes
    if target is not None:
        X = get_values(table, [c for c in features if c not in groups.id_columns])
        duplicates = find_duplicate_groups(X, target.strata)
        clusters = None if groups.has_subjects else find_subject_clusters(X, target)
        if clusters is not None and not _is_refinement(clusters, duplicates):
            _add_clusters(groups, clusters, target, may_ask)
        if duplicates is not None and settings.group_duplicates:
            _add_duplicates(groups, duplicates)
    return groups


def read_groups_setting(table: Table, settings: DataSettings) -> Partition | None:
    """Return the partition of ``data.groups``, or None if that is unset or "none"."""
    name = str(settings.groups)
    if settings.groups is None or table.name_index.find(name) is None:
        if name.lower() in ("none", "false"):
            return None
        if match := re.fullmatch(r"(.+?):(restarts|\^.*)", name):
            column, option = find_column(table, match[1], "groups"), match[2]
            if option == "restarts":
                return split_at_restarts(table, column)
            PATTERN.validate("The pattern in data.groups", option)
            return Partition(column, extract_stems(table.get_ids(column).tolist(), option), option)
    column = find_column(table, name, "groups")
    return Partition(column, read_ids(table, column))


def _find_named_partition(
    table: Table, kinds: Kinds, skipped: Collection[int], *selected: Kind
) -> Partition | None:
    """Return the coarsest column that repeats, of the first of the `selected` kinds with one."""
    for kind in selected:
        partitions = [
            Partition(column, read_ids(table, column, fill=kind in ("subject", "row")))
            for column in get_columns(kinds, kind)
            if column not in skipped
        ]
        partitions = [
            item
            for item in partitions
            if 1 < len(item.sizes) < item.sizes.sum()
            and (kind != "other" or item.has_small_groups)
            and (kind != "other" or not has_word(table.names[item.column], SITE_WORDS | TIME_WORDS))
        ]
        if partitions:
            best = min(partitions, key=lambda item: len(item.sizes))
            # A subject without a family stays whole.
            finer = kind == "family" and _find_named_partition(table, kinds, skipped, "subject")
            if finer:
                return Partition(best.column, np.where(best.codes < 0, finer.values, best.values))
            return best
    return None


def _infer_partition(
    test: SubjectTest,
    named: Partition | None,
    skipped: Collection[int],
    may_ask: bool,
    needs_certainty: bool,
    notes: list[Note],
) -> Partition | None:
    """Run the test for subjects, unless a `named` column already groups most of the rows."""
    if named is not None and named.is_mostly_repeated:
        return None
    table = test.table
    partition, is_certain = test.find_partition(skipped)
    if partition is None or (needs_certainty and not is_certain):
        return None
    if named is not None and (
        _is_refinement(partition.values, named.values)
        or not _is_refinement(named.values, partition.values)
    ):
        return None  # only a coarser partition replaces the named one
    finding = f"{partition.describe(table)} share their label"
    if may_ask and not is_certain:
        setting = partition.format_setting(table, test.kinds)
        raise InputError(
            f"In {len(partition.sizes):,} groups, {finding}, which could inflate the estimate. If "
            f"each group is one subject or batch, set {setting}; if the rows are "
            "independent samples, set data.groups=none."
        )
    template = "Subjects were inferred from the data, because {finding}."
    notes.append(Note(template, "method", finding=Public(finding)))
    notes.append(Note("data.groups=none treats the rows as independent."))
    return partition


def _check_subject_ids(table: Table, partition: Partition) -> list[Note]:
    """Refuse a missing id, and return a note on the cells that were not read as written."""
    column = partition.column
    if len(missing_rows := np.flatnonzero(partition.codes < 0)):
        raise InputError(
            f"The group is missing in {table.describe_cell(missing_rows[0], column)}, so that "
            "sample could fall on both sides of a split. Fill it in, or set data.groups=none."
        )
    n_changed = np.count_nonzero(partition.values != table.get_ids(column))
    if partition.layout or partition.pattern or not n_changed:
        return []
    template = (
        "In {name}, empty cells and ditto marks took the id above them, and other spellings of an "
        "id were unified ({n_changed:,} cells)."
    )
    name = Public.from_names([table.names[column]])
    return [Note(template, "method", name=name, n_changed=n_changed)]


def _build_groups(
    table: Table,
    kinds: Kinds,
    partition: Partition,
    private_columns: Collection[int],
    is_named: bool,
) -> Groups:
    column, name = partition.column, table.names[partition.column]
    numbered = _number_groups(partition.values)
    groups = Groups(numbered, name, has_subjects=True)
    if partition.layout is not None or (not is_named and has_word(name, NUMERIC_COVARIATE_WORDS)):
        return groups  # the column only implies the subjects, and remains a feature
    codes = pd.factorize(numbered)[0]
    synonyms = [c for c in table.word_masks if np.array_equal(table.get_codes(c), codes)]
    groups.id_columns = [column, *(synonyms if codes.max() + 1 >= MIN_LEVELS else [])]
    if partition.pattern is None:
        groups.column = column
    else:
        groups.name, groups.pattern = f"stem of {name}", partition.pattern
    if column not in private_columns:
        is_numeric = partition.values.dtype != object
        groups.subject_ids = table.get_ids(column) if is_numeric else partition.values
        groups.values = np.where(partition.codes < 0, numbered, groups.subject_ids)
    elif (id_column := find_id_column(table, kinds, private_columns)) is not None:
        # The subjects' own column is private, but prediction can recognize the sample ids' stems.
        for stem in list_stems(table, id_column):
            if np.array_equal(pd.factorize(stem.values)[0], codes):
                groups.pattern, groups.subject_ids = stem.pattern, stem.values
    return groups


def _add_clusters(groups: Groups, codes: Indices, target: Target, may_ask: bool) -> None:
    """Make clusters of similar rows the subjects, or ask if they could be subtypes as well."""
    sizes, classes = np.bincount(codes)[codes], get_classes(target)
    clusters_per_class = 1 / np.mean(sizes / np.bincount(classes)[classes])
    if may_ask and np.median(sizes) > MIN_GROUPS and clusters_per_class < MIN_LEVELS:
        raise InputError(
            f"The rows form {codes.max() + 1:,} clusters of up to {sizes.max():,} similar rows "
            "with one label, which no column marks. If they are subjects or batches, add a column "
            "of their ids and name it in data.groups; if they are subtypes of independent "
            "samples, set data.groups=none."
        )
    groups.values, groups.name, groups.has_subjects = _number_groups(codes), "similar rows", True
    groups.notes.append(Note("Subjects were inferred as small clusters of similar rows.", "method"))
    groups.notes.append(Note("Clusters are approximate: a column in data.groups is safer."))


def _add_duplicates(groups: Groups, duplicates: Indices) -> None:
    codes = merge_groups(duplicates, groups.values)
    if groups.values is None:
        groups.values, groups.name = _number_groups(codes), "duplicate rows"
    elif codes.max() + 1 < len(set(groups.values)):
        groups.values = groups.values[np.unique(codes, return_index=True)[1][codes]]
    else:
        return
    template = "Duplicate or nearly identical rows were kept on one side of every split ({n:,})."
    groups.notes.append(Note(template, "method", n=np.sum(np.bincount(duplicates)[duplicates] > 1)))


def _is_refinement(fine: np.ndarray, coarse: np.ndarray | None) -> bool:
    """Whether each group of `fine` lies within a group of `coarse`."""
    if coarse is None:
        return False
    groups = _number_groups(coarse)
    return bool(merge_groups(_number_groups(fine), groups).max() + 1 == len(set(groups)))


def _number_groups(values: np.ndarray) -> np.ndarray:
    """Return "group 1", "group 2", ... by first appearance. A missing value is its own group."""
    codes = pd.factorize(values)[0]
    codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
    return np.array([f"group {code + 1}" for code in codes], dtype=object)
