"""Read a new file for prediction, as a run's training file was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Mask
from rfesvm.core.target import Target, build_target
from rfesvm.data import cohort_labels, model_columns
from rfesvm.data.load import get_notes, make_settings, make_source
from rfesvm.data.parsing.table import Table
from rfesvm.data.read import prefix_errors_with_file_name, read_source
from rfesvm.data.rescaling import describe_shifts, measure_shifts, rescale_features
from rfesvm.data.roles import metadata, rows
from rfesvm.data.roles.columns import find_column, find_columns, find_copies
from rfesvm.data.roles.grouping import find_groups
from rfesvm.data.roles.subjects import extract_stems, read_ids
from rfesvm.data.schema import Schema, name_columns_by_position
from rfesvm.data.source import find_file
from rfesvm.formatting import quote_text
from rfesvm.notes import Note, Public
from rfesvm.settings.data import DataSettings, PathLike

COHORT_SETTINGS = (
    *("label", "labels_from", "class_map", "join", "groups", "sites", "exclude", "classes"),
    *("label_range", "where", "extract", "missing", "censored", "sheet", "variable", "transpose"),
    *("sample_columns", "encoding"),
)


@dataclass(frozen=True, eq=False)
class Cohort:
    """A file of new samples as `load_cohort` read it.

    Attributes
    ----------
    X : pandas.DataFrame of shape (n_samples, n_columns)
        The requested columns, rescaled if that was requested.
    original_X : pandas.DataFrame or None
        The columns before rescaling, or None without it.
    shifts : pandas.DataFrame
        For each numeric feature, its ``offset`` from the training data in standard deviations,
        its ``scale_ratio``, and whether it clearly ``is_shifted``.
    rows : ndarray of shape (n_samples,)
        Each sample's index in the file's data, from 0.
    ids : ndarray of shape (n_samples,) or None
        The sample ids, as written.
    labels : ndarray of shape (n_samples,)
        Each sample's outcome, or its class as the training data spelled it; None if it is absent
        or unknown.
    class_map : dict
        The class that each of the label's values was read as.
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
    original_X: pd.DataFrame | None
    shifts: pd.DataFrame
    rows: np.ndarray
    ids: np.ndarray | None
    labels: np.ndarray
    class_map: dict[str, Any]
    groups: np.ndarray | None
    sites: np.ndarray | None
    is_training: Mask
    notes: list[Note]

    @property
    def is_scored(self) -> Mask:
        """Whether each sample has a known label and is independent of the training data."""
        return pd.notna(self.labels) & ~self.is_training

    @property
    def y(self) -> np.ndarray | None:
        """The labels of the samples in `is_scored`, or None if there are none."""
        labels = self.labels[self.is_scored].tolist()
        if not labels:
            return None
        return np.array(labels, dtype=object if isinstance(labels[0], str) else None)


def load_cohort(
    path: PathLike,
    schema: Mapping[str, Any],
    columns: Sequence[str],
    *,
    rescale: bool = False,
    **settings: Any,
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
    rescale : bool, default=False
        Whether to move each numeric feature to the training data's location and scale. That
        assumes a similar distribution of the label.
    **settings
        As in `load_dataset`: ``label``, ``labels_from``, ``class_map``, ``join``, ``groups``,
        ``sites``, ``exclude``, ``classes``, ``label_range``, ``where``, ``extract``, ``missing``,
        ``censored``, ``sheet``, ``variable``, ``transpose``, ``sample_columns`` and ``encoding``.
        By default the training data's column names, ``class_map`` and ``extract`` apply. Its
        ``exclude``, ``missing`` and ``censored`` always do.

    Returns
    -------
    Cohort
        The samples, with those of the training data marked.

    Raises
    ------
    InputError
        If one of `columns` is absent, duplicated, empty, or in other units than in training, or
        if a setting asks for labels that cannot be used.
    """
    if unknown := settings.keys() - set(COHORT_SETTINGS):
        raise TypeError(f"load_cohort() got unexpected keyword arguments {sorted(unknown)}.")
    data_settings, training = make_settings({"path": path, **settings}), Schema.from_dict(schema)
    source = replace(
        make_source(data_settings, find_file(path)),
        cell_format=training.cell_format,
        layout=training.conventions.layout,
    )
    training = replace(training, cell_format=source.initial_format)
    with prefix_errors_with_file_name(source.path):
        table = rows.drop_footer(read_source(source))
        if table.margins is not None:
            table = name_columns_by_position(
                table, training.conventions.positions, training.classes
            )
    model_columns.require_columns(table, training, columns, source.path.name)
    with prefix_errors_with_file_name(source.path):
        return _build_cohort(table, training, columns, data_settings, rescale)


def _build_cohort(
    table: Table, schema: Schema, columns: Sequence[str], settings: DataSettings, rescale: bool
) -> Cohort:
    conventions, kinds = schema.conventions, metadata.classify_columns(table)
    excluded = [table.name_index.find(name) for name in conventions.excluded]
    excluded += find_columns(table, settings.exclude, "exclude")
    private_columns = find_copies(table, [c for c in excluded if c is not None], kinds)
    # In a small file, a feature's values can look like ids by chance.
    needed = {table.name_index.find(name) for name in columns}
    kinds = {column: kind for column, kind in kinds.items() if column not in needed}
    table, roles = _find_role_columns(table, kinds, schema, settings, private_columns)

    notes = get_notes(table, private_columns)
    label_settings = replace(settings, class_map=settings.class_map or conventions.class_map)
    table, is_selected, row_filter = rows.select_rows(table, label_settings, roles, False)
    notes += [row_filter.describe()] if row_filter else []
    X = model_columns.read_model_columns(table, schema, columns, notes)
    labels = cohort_labels.read_labels(table, roles.get("label"), schema, settings)
    notes += labels.notes
    if "label" not in roles:
        notes += cohort_labels.suggest_label(table, schema, settings, {*needed, *private_columns})

    target = _build_target(labels.values, schema)
    not_features = {*kinds, *roles.values(), *private_columns, *table.attached}
    features = [column for column in range(len(table.names)) if column not in not_features]
    groups = find_groups(
        *(table, kinds, target, features, settings, roles.get("groups"), private_columns),
        skipped={*roles.values()},
        may_ask=False,
    )
    notes += groups.notes
    if target is not None and {schema.groups} & {
        prefix + name for name in conventions.excluded for prefix in ("", "stem of ")
    }:
        template = (
            "The run stored nothing of its subject column {name}, so a training subject under a "
            "new sample id is not recognized. The scores hold only if the file has none."
        )
        notes.append(Note(template, "warning", name=Public(quote_text(schema.groups))))

    id_column = table.name_index.find(conventions.id_column) if conventions.id_column else None
    if id_column is None or id_column in private_columns:
        id_column = metadata.find_id_column(table, kinds, private_columns)
    id_columns = {id_column, *metadata.get_columns(kinds, "subject", "row")} - private_columns
    id_values = [read_ids(table, column) for column in id_columns if column is not None]
    if (pattern := conventions.extract.get("groups")) is not None:
        id_values += [extract_stems(ids.tolist(), pattern) for ids in id_values]
    id_values += [] if groups.subject_ids is None else [groups.subject_ids]
    is_training = _find_training_rows(table, schema, id_values, groups.values, target)

    # Training samples are on the training scale already.
    shifts, original_X = measure_shifts(X[~is_training], schema.statistics), None
    if rescale:
        original_X, X = X, X.copy()
        X.loc[~is_training] = rescale_features(X[~is_training], shifts)
    notes += describe_shifts(shifts, rescale)
    unshifted = X.drop(columns=shifts.index[shifts["is_shifted"]])
    notes += model_columns.describe_extrapolation(unshifted, table, schema)
    model_columns.check_units(X, table, schema, None if rescale else shifts)
    return Cohort(
        X=X,
        original_X=original_X,
        shifts=shifts,
        rows=np.flatnonzero(is_selected),
        ids=None if id_column is None else np.array(table.get_cells(id_column), dtype=object),
        labels=labels.values,
        class_map=labels.class_map,
        groups=groups.values,
        sites=table.get_text(roles["sites"]) if "sites" in roles else None,
        is_training=is_training,
        notes=notes,
    )


def _find_role_columns(
    table: Table,
    kinds: metadata.Kinds,
    schema: Schema,
    settings: DataSettings,
    private_columns: set[int],
) -> tuple[Table, dict[str, int]]:
    """Find the label, groups and sites. Adds groups from a private id to `private_columns`."""
    conventions, roles = schema.conventions, {}
    names = {"label": schema.label, "groups": conventions.groups_column, "sites": schema.sites}
    for role, training_name in names.items():
        typed = getattr(settings, role)
        name = training_name if typed is None else typed
        if typed is not None and role != "groups":  # `find_groups` reads data.groups.
            roles[role] = find_column(table, typed, role)
        elif name and (column := table.name_index.find(name)) is not None:
            roles[role] = column
    if "label" not in roles:
        column = cohort_labels.find_attached_label(table, schema, settings)
        roles |= {} if column is None else {"label": column}

    requested = settings.extract or {}
    inherited = {
        role: pattern
        for role, pattern in conventions.extract.items()
        if role not in roles and role not in requested and getattr(settings, role) is None
    }
    id_columns = metadata.list_id_columns(table, kinds)
    for patterns in (requested, inherited):
        table, extracted = rows.extract_columns(table, id_columns, patterns, patterns is requested)
        for role, (column, source) in extracted.items():
            roles[role] = column
            if role == "groups" and source in private_columns:
                private_columns.add(column)
    return table, roles


def _build_target(labels: np.ndarray, schema: Schema) -> Target | None:
    """Encode the labels for the test for subjects, with one value for all the missing ones."""
    is_known = pd.notna(labels)
    if is_known.sum() < 2:
        return None
    values = pd.factorize(labels)[0] if schema.classes else labels.astype(float)
    return build_target(np.nan_to_num(values, nan=np.nanmean(values)), schema.task)


def _find_training_rows(
    table: Table,
    schema: Schema,
    id_values: list[np.ndarray],
    groups: np.ndarray | None,
    target: Target | None,
) -> Mask:
    """Match rows by content and by id, then extend each match to its subject's other rows."""
    if (samples := schema.training_samples) is None:
        return np.zeros(len(table), dtype=bool)
    X = model_columns.read_present_columns(table, schema, samples.columns)
    strata = np.zeros(len(table)) if target is None else target.strata
    is_training = samples.match_contents(X)
    for ids in id_values:
        is_training |= samples.match_ids(ids, X, strata)
    if groups is not None:
        is_training |= pd.Series(groups).isin(set(groups[is_training]) - {None}).to_numpy()
    return is_training
