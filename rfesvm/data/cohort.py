"""Read a new file for prediction, as a run's training file was read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import format_cell, parse_categorical_column
from rfesvm.core.arrays import Mask
from rfesvm.data.load import get_notes, make_settings, make_source
from rfesvm.data.model_columns import read_model_columns, read_present_columns
from rfesvm.data.names import format_quoted_list, format_setting, get_label_rank, quote_text
from rfesvm.data.parsing.table import Table
from rfesvm.data.read import prefix_errors_with_file_name, read_source
from rfesvm.data.roles.columns import find_column, find_columns, find_copies, split_values
from rfesvm.data.roles.group_candidates import extract_stems
from rfesvm.data.roles.groups import (
    cluster_unmarked_subjects,
    find_groups_column,
    get_filled_ids,
    infer_subjects,
    is_disabled,
    join_duplicates,
    number_groups,
    read_subjects,
)
from rfesvm.data.roles.leakage_detection import MetadataColumns, find_metadata_columns
from rfesvm.data.roles.non_samples import drop_footer
from rfesvm.data.roles.positions import compute_class_fraction, name_columns_by_position
from rfesvm.data.roles.rows import RowFilter, extract_columns, match_conditions, match_rows
from rfesvm.data.schema import Schema
from rfesvm.data.source import find_file
from rfesvm.errors import InputError
from rfesvm.settings.data import DataSettings, PathLike, Scalar, Scalars


@dataclass(frozen=True, eq=False)
class Cohort:
    """A file of new samples as `load_cohort` read it.

    Attributes
    ----------
    X : pandas.DataFrame of shape (n_samples, n_columns)
        The requested columns.
    rows : ndarray of shape (n_samples,)
        Each sample's index in the file's data, from 0.
    ids : ndarray of shape (n_samples,) or None
        The sample ids, as written.
    labels : ndarray of shape (n_samples,)
        Each sample's class as the training data spelled it, or None if it is absent or unknown.
    groups : ndarray of shape (n_samples,) or None
        The subjects.
    sites : ndarray of shape (n_samples,) or None
        The sites.
    is_training : ndarray of bool, shape (n_samples,)
        Whether the sample, or its subject, was in the training data.
    notes : list of str
        What was decided or left out, in sentences.
    """

    X: pd.DataFrame
    rows: np.ndarray
    ids: np.ndarray | None
    labels: np.ndarray
    groups: np.ndarray | None
    sites: np.ndarray | None
    is_training: Mask
    notes: list[str]

    @property
    def is_scored(self) -> Mask:
        """Whether each sample has a known label and is independent of the training data."""
        return pd.notna(self.labels) & ~self.is_training

    @property
    def y(self) -> np.ndarray | None:
        """The classes of the samples in `is_scored`, or None if there are none."""
        labels = self.labels[self.is_scored].tolist()
        if not labels:
            return None
        return np.array(labels, dtype=object if isinstance(labels[0], str) else None)


def load_cohort(
    path: PathLike,
    schema: Mapping[str, Any],
    columns: Sequence[str],
    *,
    label: Scalar | None = None,
    labels_from: PathLike | None = None,
    groups: Scalar | None = None,
    sites: Scalar | None = None,
    exclude: Scalars = (),
    classes: Scalars = (),
    where: Mapping[str, Scalars] | None = None,
    extract: Mapping[str, str] | None = None,
    missing: Scalars = (),
    censored: Scalars = (),
    sheet: str | int | None = None,
    variable: str | None = None,
    transpose: bool = False,
    sample_columns: str | None = None,
    encoding: str | None = None,
) -> Cohort:
    """Read the columns that a model needs, and the label if the file has it.

    Cells are parsed with the training file's conventions, and categories and classes get their
    training spelling.

    Parameters
    ----------
    path : str or path-like
        The file.
    schema : mapping
        The training data's `Dataset.schema`.
    columns : sequence of str
        The columns to read.
    label : str or int, default=None
        The column of classes, if it is not named as in the training data.
    labels_from : str or path-like, default=None
        The file, sheet or variable that holds the labels.
    groups : str or int, default=None
        The column of subjects, if it is not named as in the training data, or "none".
    sites : str or int, default=None
        The column of sites, if it is not named as in the training data.
    exclude : list of str or int, default=()
        Columns whose values are not used as ids, beside those that training excluded.
    classes : list, default=()
        The classes to read. Other rows are dropped.
    where : dict, default=None
        For each named column, the value or list of values that a row must have.
    extract : dict of str to str, default=None
        As in `load_dataset`. By default the training data's patterns apply where they match.
    missing : list, default=()
        Cell values that mean missing, beside those of the training data.
    censored : list, default=()
        Cell values that mean below the detection limit, beside those of the training data.
    sheet : str or int, default=None
        The sheet of a workbook.
    variable : str, default=None
        The variable of a MATLAB file.
    transpose : bool, default=False
        Whether the features are in rows.
    sample_columns : str, default=None
        The text that the names of the sample columns share.
    encoding : str, default=None
        The encoding of a text file. By default it is detected.

    Returns
    -------
    Cohort
        The samples, with those of the training data marked.

    Raises
    ------
    InputError
        If one of `columns` is absent, duplicated, empty, or in other units than in training.
    """
    settings = make_settings({k: v for k, v in locals().items() if k not in ("schema", "columns")})
    training = Schema.from_dict(schema)
    source = make_source(settings, find_file(path))
    cell_format = replace(
        training.cell_format,
        missing=training.cell_format.missing + source.missing,
        censored=training.cell_format.censored + source.censored,
    )
    source = replace(
        source,
        missing=cell_format.missing,
        censored=cell_format.censored,
        cell_format=cell_format,
        layout=training.conventions.layout,
    )
    with prefix_errors_with_file_name(source.path):
        table = drop_footer(read_source(source))
        return _build_cohort(table, replace(training, cell_format=cell_format), columns, settings)


def _build_cohort(
    table: Table, schema: Schema, columns: Sequence[str], settings: DataSettings
) -> Cohort:
    if table.margins is not None:
        table = name_columns_by_position(table, schema.conventions.positions, schema.classes)
    metadata = find_metadata_columns(table)
    excluded = [table.name_index.find(name) for name in schema.conventions.excluded]
    excluded += find_columns(table, settings.exclude, "exclude")
    private_columns = find_copies(table, [c for c in excluded if c is not None], metadata.kinds)
    # In a small file, a feature's values can look like ids by chance.
    not_ids = {table.name_index.find(name) for name in columns}
    metadata = replace(
        metadata, kinds={c: k for c, k in metadata.kinds.items() if c not in not_ids}
    )
    table, roles = _find_role_columns(table, metadata, schema, settings, private_columns)
    metadata = metadata.extend(len(table.names) - len(metadata.is_integer))

    notes = get_notes(table, private_columns)
    is_selected, conditions = match_conditions(table, settings.where)
    classes: list[str] = []
    if split_values(settings.classes):
        if "label" not in roles:
            raise InputError("data.classes is set, but the file has no label. Set data.label.")
        is_in_classes, classes = match_rows(table, roles["label"], settings.classes, "classes")
        if not (is_selected := is_selected & is_in_classes).any():
            raise InputError("No row satisfies both data.classes and data.where.")
    if classes or conditions:
        where = {table.names[column]: values for column, values in conditions.items()}
        notes.append(RowFilter(classes, where, int((~is_selected).sum())).describe())
        table = table.select_rows(is_selected)

    X = read_model_columns(table, schema, columns, notes)
    labels = _read_labels(table, roles.get("label"), schema.classes, notes)
    if "label" not in roles:
        notes += _suggest_label(table, schema.classes, {*not_ids, *private_columns})
    groups, has_labels = None, pd.notna(labels).any()
    if "groups" in roles:
        # The intervals need every subject, whereas predictions alone do not.
        if has_labels:
            read_subjects(table, roles["groups"])
        groups = get_filled_ids(table, roles["groups"])
    has_private_groups = roles.get("groups") in private_columns

    id_column = table.name_index.find(schema.conventions.id_column or "")
    if id_column is None or id_column in private_columns or not schema.conventions.id_column:
        id_column = metadata.find_id_column(table, private_columns)
    id_columns = {id_column, *metadata.get_columns("subject", "row")} - private_columns
    id_values = [get_filled_ids(table, column) for column in id_columns if column is not None]
    if (pattern := schema.conventions.extract.get("groups")) is not None:
        id_values += [extract_stems(ids.tolist(), pattern) for ids in id_values]
    if groups is None and has_labels and not is_disabled(table, settings.groups):
        groups = _infer_groups(table, metadata, labels, roles.values(), private_columns, notes)
    if groups is not None and not has_private_groups:
        id_values.append(groups)
    for name in schema.conventions.excluded:
        if has_labels and schema.groups in (name, f"stem of {name}"):
            notes.append(
                f"The run stored nothing of its subject column {quote_text(name)}, so a training "
                "subject under a new sample id is not recognized. The scores hold only if this "
                "file has no such subject."
            )
    return Cohort(
        X=X,
        rows=np.flatnonzero(is_selected),
        ids=None if id_column is None else np.array(table.get_cells(id_column), dtype=object),
        labels=labels,
        groups=number_groups(groups) if groups is not None and has_private_groups else groups,
        sites=table.get_text(roles["sites"]) if "sites" in roles else None,
        is_training=_find_training_rows(table, schema, id_values, groups, labels),
        notes=notes,
    )


def _find_role_columns(
    table: Table,
    metadata: MetadataColumns,
    schema: Schema,
    settings: DataSettings,
    private_columns: set[int],
) -> tuple[Table, dict[str, int]]:
    """Find the label, groups and sites. Adds groups from a private id to `private_columns`."""
    is_ungrouped = is_disabled(table, settings.groups)
    training_names = {
        "label": schema.label,
        "groups": schema.conventions.groups_column,
        "sites": schema.sites,
    }
    if is_ungrouped:
        del training_names["groups"]
    roles = {}
    for role, training_name in training_names.items():
        if (name := getattr(settings, role)) is not None:
            roles[role] = find_column(table, name, role)
        elif training_name and (column := table.name_index.find(training_name)) is not None:
            roles[role] = column
    if "label" not in roles and (column := _find_attached_label(table, schema.classes)) is not None:
        roles["label"] = column

    requested = settings.extract or {}
    inherited = {
        role: pattern
        for role, pattern in schema.conventions.extract.items()
        if role in training_names and role not in roles and role not in requested
    }
    for patterns in (requested, inherited):
        is_required = patterns is requested
        table, extracted = extract_columns(table, metadata.list_ids(table), patterns, is_required)
        for role, (column, source) in extracted.items():
            roles[role] = column
            if role == "groups" and source in private_columns:
                private_columns.add(column)
    if "groups" not in roles and not is_ungrouped:
        column = find_groups_column(table, metadata, skipped=roles.values())
        if column is not None:
            roles["groups"] = column
    return table, roles


def _infer_groups(
    table: Table,
    metadata: MetadataColumns,
    labels: np.ndarray,
    skipped: Collection[int],
    private_columns: set[int],
    notes: list[str],
) -> np.ndarray | None:
    """Infer subjects and duplicates as for training data, so that the intervals allow for them."""
    classes = pd.factorize(labels, use_na_sentinel=False)[0]
    not_features = {*metadata.kinds, *skipped, *private_columns, *table.attached}
    features = [column for column in range(len(table.names)) if column not in not_features]
    if subjects := infer_subjects(table, metadata, classes, features, skipped, None):
        notes += [subjects.note] if subjects.note else []
        is_private = subjects.column in private_columns
        return number_groups(subjects.values) if is_private else subjects.values
    numbers = table.numbers[:, [c for c in features if c not in table.word_masks]]
    X = pd.DataFrame(np.where(np.isinf(numbers), np.nan, numbers))
    if found := cluster_unmarked_subjects(X, classes) or join_duplicates(X, classes, None):
        notes.append(found[1])
        return found[0]
    return None


def _suggest_label(table: Table, classes: Sequence[Any], skipped: set[int | None]) -> list[str]:
    """Return a note on a column that holds the run's classes under another name."""
    is_text = isinstance(classes[0], str)
    names = [
        table.names[column]
        for column, key in enumerate(table.name_index.keys)
        if column not in skipped
        and ((is_text and column in table.word_masks) or get_label_rank(key) is not None)
        and compute_class_fraction(table, column, classes) > 0.9
    ]
    return [
        f"The file lacks the run's label, but {quote_text(name)} holds its classes. "
        f"{format_setting('label', name)} scores the predictions against it."
        for name in names[:1]
    ]


def _find_attached_label(table: Table, classes: Sequence[Any]) -> int | None:
    """Find the label among the columns from another variable, sheet or file, by its values."""
    if table.chosen_label is not None:
        return table.chosen_label
    columns = [c for c in sorted(table.attached) if compute_class_fraction(table, c, classes) > 0.5]
    if len(columns) > 1:
        columns = [c for c in columns if get_label_rank(table.name_index.keys[c]) is not None]
    return columns[0] if len(columns) == 1 else None


def _read_labels(
    table: Table, column: int | None, classes: list[Any], notes: list[str]
) -> np.ndarray:
    """Return each row's class as the training data spelled it, or None."""
    if column is None:
        return np.full(len(table), None)
    class_by_text = {format_cell(value): value for value in classes}
    if isinstance(classes[0], bool):
        class_by_text |= {"0": False, "1": True}
    is_text = column in table.word_masks or isinstance(classes[0], str)
    values = table.get_text(column) if is_text else table.numbers[:, column]
    cells = parse_categorical_column(values, list(class_by_text))
    labels = np.array([class_by_text.get(cell) for cell in cells], dtype=object)
    if unknown := sorted(set(cells) - {None, *class_by_text}):
        notes.append(
            f"The label {quote_text(table.names[column])} holds {format_quoted_list(unknown)}, "
            f"but the run's classes are {format_quoted_list(classes)}."
        )
    if 0 < (n_unlabeled := pd.isna(labels).sum()) < len(labels):
        notes.append(f"Rows without a known label, predicted but not scored: {n_unlabeled:,}.")
    return labels


def _find_training_rows(
    table: Table,
    schema: Schema,
    id_values: list[np.ndarray],
    groups: np.ndarray | None,
    labels: np.ndarray,
) -> Mask:
    """Match rows by content and by id, then extend each match to its subject's other rows."""
    is_training = np.zeros(len(table), dtype=bool)
    if (samples := schema.training_samples) is None:
        return is_training
    X = read_present_columns(table, schema, samples.columns)
    is_training |= samples.match_contents(X)
    for ids in id_values:
        is_training |= samples.match_ids(ids, X, pd.factorize(labels)[0])
    if groups is not None:
        is_training |= pd.Series(groups).isin(set(groups[is_training]) - {None}).to_numpy()
    return is_training
