"""Read a data file into a `Dataset`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from rfesvm.core.target import TaskName
from rfesvm.data.dataset import Dataset
from rfesvm.data.names import format_setting, has_word
from rfesvm.data.parsing.table import Table
from rfesvm.data.read import prefix_errors_with_file_name, read_column_names, read_source
from rfesvm.data.roles.assignment import ColumnRoles
from rfesvm.data.roles.columns import split_values
from rfesvm.data.roles.dependence import MIN_LEVELS, compute_row_checksums
from rfesvm.data.roles.grouping import Groups
from rfesvm.data.roles.metadata import COVARIATE_WORDS, find_id_column
from rfesvm.data.schema import FileConventions, get_column_positions
from rfesvm.data.source import Source, find_file
from rfesvm.errors import InputError
from rfesvm.formatting import MAX_LISTED_ITEMS, quote_text
from rfesvm.notes import Note
from rfesvm.settings.data import DataSettings, PathLike, Scalar, Scalars
from rfesvm.settings.declaration import validate_settings


def load_dataset(
    path: PathLike | None,
    *,
    label: Scalar | None = None,
    task: TaskName | Literal["auto"] = "auto",
    labels_from: PathLike | None = None,
    join: PathLike | Collection[PathLike] | None = (),
    features_from: PathLike | Collection[PathLike] | None = (),
    groups: Scalar | None = None,
    sites: Scalar | None = None,
    exclude: Scalars = (),
    include: Scalars = (),
    keep: Scalars = (),
    confounds: Scalars = (),
    categorical: Scalars = (),
    classes: Scalars = (),
    class_map: Mapping[Any, Scalar] | None = None,
    label_range: Scalars = (),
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
    A list of columns may also hold patterns, such as ``IL*``.

    Parameters
    ----------
    path : str, path-like or None
        The file. None reads scikit-learn's wine data.
    label : str or int, default=None
        The column of classes, or of a continuous outcome. By default it is inferred.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" is regression for a numeric label with too many values to be classes.
    labels_from : str or path-like, default=None
        The file, sheet or variable that holds the labels.
    join : list of str or path-like, default=()
        Further files or sheets of features, matched by sample id. Each table is a block.
    features_from : list of str or path-like, default=()
        Files, such as a cohort's. Only the features that one of them has are used.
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
    class_map : dict, default=None
        New names for the label's values. Values with one name become one class.
    label_range : pair of float, default=()
        The smallest and largest continuous label to use. Other rows are dropped.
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
    settings = make_settings({key: value for key, value in locals().items() if key != "task"})
    if task not in ("auto", "classification", "regression"):
        raise InputError(f"task must be auto, classification or regression; got {task!r}.")
    source = make_source(settings, Path() if path is None else find_file(path))
    if path is None:
        return _build_dataset(_load_example(), "the wine example", source, settings, task)
    with prefix_errors_with_file_name(source.path):
        return _build_dataset(read_source(source), source.path.name, source, settings, task)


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
        join=_list_paths(settings.join),
        required_columns=tuple(
            str(name) for name in names if str(name).lower() not in ("none", "false")
        ),
    )


def _list_paths(paths: Scalars) -> tuple[str, ...]:
    """Convert a list setting to paths. A string is one path, because it may hold a comma."""
    return (paths,) if paths and isinstance(paths, str) else tuple(split_values(paths))


def get_notes(table: Table, excluded: Collection[int]) -> list[Note]:
    """Return the table's notes, without those that quote an excluded column."""
    return [*table.notes, *(note for c, note in table.value_notes.items() if c not in excluded)]


def _load_example() -> Table:
    from sklearn.datasets import load_wine

    wine = load_wine()
    cultivars = np.array([f"cultivar {number + 1}" for number in wine.target], dtype=object)
    return Table.from_columns(["label", *wine.feature_names], [cultivars, *wine.data.T])


def _build_dataset(
    table: Table,
    name: str,
    source: Source,
    settings: DataSettings,
    task: TaskName | Literal["auto"],
) -> Dataset:
    stored_blocks, paths = (table.layout or {}).get("blocks"), _list_paths(settings.features_from)
    headers = [read_column_names(find_file(path), source, stored_blocks) for path in paths]
    unavailable = [
        column
        for column, column_name in enumerate(table.names if headers else ())
        if all(header.find(column_name) is None for header in headers)
    ]
    roles = ColumnRoles(table, settings, task, unavailable)
    table, groups = roles.table, roles.groups
    label, sites = roles.roles["label"], roles.roles.get("sites")
    id_column = find_id_column(table, roles.kinds, roles.private_columns)
    numeric_columns = [column for column in roles.columns if column not in roles.text_columns]
    cell_format = table.infer_cell_format(numeric_columns)
    X = table.to_frame(roles.columns, roles.text_columns, cell_format)
    # The dtype declares the categories that an estimator would otherwise parse differently.
    if declared := [
        table.names[column]
        for column in roles.text_columns
        if column in table.verbatim
        or column not in table.word_masks
        or not table.is_text(column)
        or table.has_non_numeric_cells(column)
    ]:
        X = X.astype(dict.fromkeys(declared, "category"))
    names = {role: [table.names[c] for c in columns] for role, columns in roles.named.items()}
    if groups.has_subjects:
        _check_confounds_span_groups(X[names["confounds"]], groups)
    features = {*X.columns} - {*names["confounds"]}
    blocks = {
        block: [c for c in columns if c in features] for block, columns in table.blocks.items()
    }
    undecided = features - {*names["keep"], *names["include"]}
    has_groups_column = groups.column is not None and "groups" not in (settings.extract or ())
    notes = get_notes(table, roles.private_columns)
    notes += table.describe_special_values(numeric_columns, cell_format) + roles.notes
    return Dataset(
        X=X,
        y=roles.y,
        name=name,
        label=table.names[label],
        task=roles.target.task,
        groups=groups.values,
        groups_name=groups.name,
        sites=None if sites is None else _read_sites(table, sites),
        sites_name=None if sites is None else table.names[sites],
        ids=None if id_column is None else np.array(table.get_cells(id_column), object),
        keep=names["keep"],
        confounds=names["confounds"],
        blocks={block: columns for block, columns in blocks.items() if columns},
        set_aside={table.names[column]: Note(text) for column, text in roles.set_aside.items()},
        notes=notes,
        row_filter=roles.row_filter,
        covariates=_find_covariates([name for name in X.columns if name in undecided]),
        has_subjects=groups.has_subjects,
        is_transposed=table.transposed,
        cell_format=cell_format,
        conventions=FileConventions(
            positions=get_column_positions(table, label),
            layout=table.layout,
            id_column=None if id_column is None else table.names[id_column],
            groups_column=groups.name if has_groups_column else None,
            extract={
                **({"groups": groups.pattern} if groups.pattern else {}),
                **(settings.extract or {}),
            },
            excluded=[table.names[column] for column in sorted(roles.private_columns)],
            class_map={str(key): str(name) for key, name in (settings.class_map or {}).items()},
            duplicated_names=sorted(table.duplicated_names),
        ),
        subject_ids=groups.subject_ids,
        row_checksums=compute_row_checksums(table.numbers[:, table.own_columns]),
    )


def _read_sites(table: Table, column: int) -> np.ndarray:
    """Return each row's site as text. Raises `InputError` if one is missing, or few repeat."""
    sites = table.get_text(column)
    if len(missing_rows := np.flatnonzero(pd.isna(sites))):
        raise InputError(
            f"The site is missing in {table.describe_cell(missing_rows[0], column)}. Fill it in, "
            "or select the rows that have one with data.where."
        )
    if len(set(sites)) > len(sites) / 2:
        raise InputError(
            f"data.sites: {quote_text(table.names[column])} has {len(set(sites)):,} different "
            f"values in {len(sites):,} rows, so it looks like an id or a measurement."
        )
    return sites


def _check_confounds_span_groups(confounds: pd.DataFrame, groups: Groups) -> None:
    """Refuse a categorical confound whose levels a held-out group would not share with training."""
    for confound, values in confounds.items():
        n_groups = pd.Series(groups.values).groupby(values.to_numpy(object)).transform("nunique")
        if (values.dtype != float or confound == groups.name) and (n_groups == 1).mean() > 0.5:
            raise InputError(
                f"The confound {quote_text(confound)} cannot be removed with the groups "
                f"{quote_text(groups.name)}: its levels each lie in one group, so no training set "
                "could estimate the effect of a held-out level. Either remove it from "
                "data.confounds, or group by subject instead (data.groups=none if each has one "
                f"row). {format_setting('sites', confound)} gives results by site."
            )


def _find_covariates(names: list[str]) -> list[str]:
    """Return the features that are named like covariates, if they are few among many."""
    covariates = [name for name in names if has_word(name, COVARIATE_WORDS)]
    is_few = len(covariates) <= MAX_LISTED_ITEMS and len(names) >= len(covariates) + MIN_LEVELS
    return covariates if is_few else []
