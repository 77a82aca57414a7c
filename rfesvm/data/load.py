"""Read a data file into a `Dataset`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rfesvm.data.dataset import Dataset, compute_row_checksums
from rfesvm.data.parsing.table import Table
from rfesvm.data.read import prefix_errors_with_file_name, read_source
from rfesvm.data.roles.assignment import ColumnRoles, assign_roles
from rfesvm.data.roles.columns import split_values
from rfesvm.data.roles.covariates import find_covariates
from rfesvm.data.roles.group_candidates import extract_stems, find_stem_pattern
from rfesvm.data.roles.groups import (
    check_confounds_span_groups,
    cluster_unmarked_subjects,
    join_duplicates,
    number_groups,
)
from rfesvm.data.roles.positions import get_column_positions
from rfesvm.data.roles.sites import read_sites
from rfesvm.data.schema import FileConventions
from rfesvm.data.source import Source, find_file
from rfesvm.settings.data import DataSettings, PathLike, Scalar, Scalars
from rfesvm.settings.declaration import validate_settings


def load_dataset(
    path: PathLike | None,
    *,
    label: Scalar | None = None,
    labels_from: PathLike | None = None,
    groups: Scalar | None = None,
    sites: Scalar | None = None,
    exclude: Scalars = (),
    include: Scalars = (),
    keep: Scalars = (),
    confounds: Scalars = (),
    categorical: Scalars = (),
    classes: Scalars = (),
    where: Mapping[str, Scalars] | None = None,
    extract: Mapping[str, str] | None = None,
    missing: Scalars = (),
    censored: Scalars = (),
    group_duplicates: bool = True,
    sheet: str | int | None = None,
    variable: str | None = None,
    transpose: bool = False,
    sample_columns: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read a data file, and find its label, groups and features.

    Ids, row counters, dates, file paths and columns that follow from the label are set aside.
    A column is given by its name or by its position, where 1 is the first and -1 the last.

    Parameters
    ----------
    path : str, path-like or None
        The file. None reads scikit-learn's wine data.
    label : str or int, default=None
        The column of classes. By default it is inferred.
    labels_from : str or path-like, default=None
        The file, sheet or variable that holds the labels.
    groups : str or int, default=None
        The column of subjects, or "none". By default the subjects are inferred.
    sites : str or int, default=None
        The column of sites, scanners or batches. It is not a feature.
    exclude : list of str or int, default=()
        Columns to leave out. Their values appear in no output.
    include : list of str or int, default=()
        Columns that would be set aside, to be ordinary features.
    keep : list of str or int, default=()
        Features that are never eliminated.
    confounds : list of str or int, default=()
        Columns to regress out of the features.
    categorical : list of str or int, default=()
        Numeric columns to treat as categories.
    classes : list, default=()
        The classes to use. Other rows are dropped. By default all are used.
    where : dict, default=None
        For each named column, the value or list of values that a row must have.
    extract : dict of str to str, default=None
        For "label", "groups" or "sites", a regular expression whose first group, matched in the
        sample id, gives that column.
    missing : list, default=()
        Further cell values that mean missing.
    censored : list, default=()
        Further cell values that mean below the detection limit.
    group_duplicates : bool, default=True
        Whether duplicate and near-duplicate rows are joined in `Dataset.groups`.
    sheet : str or int, default=None
        The sheet of a workbook.
    variable : str, default=None
        The variable of a MATLAB file.
    transpose : bool, default=False
        Whether the features are in rows.
    sample_columns : str, default=None
        The text that the names of the sample columns share, where several sets match the labels.
    encoding : str, default=None
        The encoding of a text file. By default it is detected.

    Returns
    -------
    Dataset
        The features, label, groups and sites.

    Raises
    ------
    InputError
        If a setting is invalid, or the file is ambiguous, damaged or too large.
    """
    settings = make_settings(locals())
    if path is None:
        return _build_dataset(assign_roles(_load_example(), settings), "the wine example", settings)
    source = make_source(settings, find_file(path))
    with prefix_errors_with_file_name(source.path):
        roles = assign_roles(read_source(source), settings)
        dataset = _build_dataset(roles, source.path.name, settings)
    # Arrow's allocator would keep the table's buffers for the rest of the run.
    del roles
    pa.default_memory_pool().release_unused()
    return dataset


def make_settings(arguments: Mapping[str, Any]) -> DataSettings:
    """Validate keyword arguments as data settings."""
    # An iterator could be consumed only once.
    lists = {key: [*value] for key, value in arguments.items() if isinstance(value, Iterator)}
    settings = DataSettings(**{**arguments, **lists})
    validate_settings(settings)
    return settings


def make_source(settings: DataSettings, path: Path) -> Source:
    """Return the settings that concern the file format and the cells."""
    names = [settings.label, settings.groups, settings.sites, *(settings.where or ())]
    for name_list in (settings.confounds, settings.keep, settings.include):
        names += split_values(name_list)
    return Source(
        path,
        sheet=settings.sheet,
        variable=settings.variable,
        transpose=settings.transpose,
        encoding=settings.encoding,
        labels_from=None if settings.labels_from is None else str(settings.labels_from),
        missing=tuple(split_values(settings.missing)),
        censored=tuple(split_values(settings.censored)),
        sample_columns=settings.sample_columns,
        required_columns=tuple(
            str(name) for name in names if str(name).lower() not in ("none", "false")
        ),
    )


def get_notes(table: Table, excluded: Collection[int]) -> list[str]:
    """Return the table's notes, without those that quote an excluded column."""
    return [*table.notes, *(note for c, note in table.value_notes.items() if c not in excluded)]


def _load_example() -> Table:
    from sklearn.datasets import load_wine

    wine = load_wine()
    cultivars = np.array([f"cultivar {number + 1}" for number in wine.target], dtype=object)
    return Table.from_columns(["label", *wine.feature_names], [cultivars, *wine.data.T])


def _build_dataset(roles: ColumnRoles, name: str, settings: DataSettings) -> Dataset:
    table, subjects = roles.table, roles.subjects
    numeric_columns = [column for column in roles.columns if column not in roles.text_columns]
    cell_format = table.infer_cell_format(numeric_columns)
    X = table.to_frame(roles.columns, roles.text_columns, cell_format)
    # The dtype declares the categories that an estimator would otherwise parse differently.
    declared = [
        table.names[column]
        for column in roles.text_columns
        if column in table.verbatim
        or column not in table.word_masks
        or not table.is_text(column)
        or table.has_stray_words(column)
    ]
    if declared:
        X = X.astype(dict.fromkeys(declared, "category"))
    confounds = [table.names[column] for column in roles.confounds]
    notes = get_notes(table, roles.private_columns)
    notes += table.describe_special_values(numeric_columns, cell_format) + roles.notes

    groups, groups_name, subject_ids = None, None, None
    extract = dict(settings.extract or {})
    id_column = roles.metadata.find_id_column(table, roles.private_columns)
    features = X.drop(columns=confounds) if confounds else X
    if subjects is not None:
        groups, groups_name = subjects.values, subjects.name
        check_confounds_span_groups(X[confounds], groups, groups_name)
        if subjects.column in roles.private_columns:
            groups = number_groups(groups)
        elif subjects.is_identifier:
            subject_ids = groups
        if subjects.pattern is not None:
            extract["groups"] = subjects.pattern
    elif not roles.is_ungrouped and (clusters := cluster_unmarked_subjects(features, roles.y)):
        groups, groups_name = clusters[0], "similar rows"
        notes.append(clusters[1])
    has_subjects = groups is not None
    has_groups_column = subjects is not None and subjects.is_identifier and "groups" not in extract
    if has_groups_column and subject_ids is None and groups is not None and id_column is not None:
        # The subjects' own column is private, but prediction can recognize the sample ids' stems.
        pattern = find_stem_pattern(table, id_column, groups)
        if pattern is not None:
            extract["groups"] = pattern
            subject_ids = extract_stems(table.get_ids(id_column).tolist(), pattern)
    joins_duplicates = settings.group_duplicates and not roles.is_ungrouped
    if joins_duplicates and (joined := join_duplicates(features, roles.y, groups)):
        groups, groups_name = joined[0], groups_name or "duplicate rows"
        notes.append(joined[1])

    return Dataset(
        X=X,
        y=roles.y,
        name=name,
        label=table.names[roles.label],
        groups=groups,
        groups_name=groups_name,
        sites=None if roles.sites is None else read_sites(table, roles.sites),
        sites_name=None if roles.sites is None else table.names[roles.sites],
        ids=None if id_column is None else np.array(table.get_cells(id_column), dtype=object),
        keep=[table.names[column] for column in roles.keep],
        confounds=confounds,
        set_aside={table.names[column]: reason for column, reason in roles.set_aside.items()},
        notes=notes,
        row_filter=roles.row_filter,
        covariates=find_covariates(table, roles.default_features, roles.metadata.is_integer),
        has_subjects=has_subjects,
        is_transposed=table.transposed,
        cell_format=cell_format,
        conventions=FileConventions(
            positions=get_column_positions(table, roles.label),
            layout=table.layout,
            id_column=None if id_column is None else table.names[id_column],
            groups_column=groups_name if has_groups_column else None,
            extract=extract,
            excluded=[table.names[column] for column in sorted(roles.private_columns)],
            duplicated_names=sorted(table.duplicated_names),
        ),
        subject_ids=subject_ids,
        row_checksums=compute_row_checksums(table.numbers[:, : roles.n_own_columns]),
    )
