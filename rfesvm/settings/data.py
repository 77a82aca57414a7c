"""The ``data.`` settings: which file to read, and the role of each column."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rfesvm.settings.declaration import BOOLEAN, NONE, Constraint, declare_setting

Scalar = str | int | float
Scalars = Scalar | Collection[Scalar] | None
PathLike = str | os.PathLike[str]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | Real | os.PathLike) or getattr(value, "ndim", None) == 0


def _is_scalar_or_list(value: Any) -> bool:
    if isinstance(value, Collection) and not isinstance(value, str | Mapping):
        return all(map(_is_scalar, value))
    return _is_scalar(value)


def _is_pattern_with_group(value: Any) -> bool:
    try:
        return isinstance(value, str) and re.compile(value).groups >= 1
    except (re.error, OverflowError):
        return False


def _is_range(value: Any) -> bool:
    try:
        limits = [float(limit) for limit in (value.split(",") if isinstance(value, str) else value)]
    except (TypeError, ValueError):
        return False
    return not limits or (len(limits) == 2 and limits[0] <= limits[1])


PATTERN = Constraint(_is_pattern_with_group, "a regular expression with a group in parentheses")
_PATH = Constraint(lambda value: isinstance(value, str | os.PathLike), "a path") | NONE
_NAME = Constraint(_is_scalar, "a name or a position") | NONE
_LIST = Constraint(_is_scalar_or_list, "a value or a list of values") | NONE
_RANGE = Constraint(_is_range, "two numbers in ascending order") | NONE
_CLASS_MAP = (
    Constraint(
        lambda value: isinstance(value, Mapping) and all(map(_is_scalar, value.values())),
        "a mapping from the label's values to class names",
    )
    | NONE
)
_CONDITIONS = (
    Constraint(
        lambda value: isinstance(value, Mapping) and all(map(_LIST.accepts, value.values())),
        "a mapping from columns to values",
    )
    | NONE
)
_PATTERNS = (
    Constraint(
        lambda value: (
            isinstance(value, Mapping)
            and set(value) <= {"label", "groups", "sites"}
            and all(map(_is_pattern_with_group, value.values()))
        ),
        "a mapping from label, groups or sites to a regular expression with a group in parentheses",
    )
    | NONE
)


def _declare_name(help: str) -> Any:
    return declare_setting(None, _NAME, help, syntax="text")


def _declare_list(help: str) -> Any:
    return declare_setting((), _LIST, help, syntax="text_list")


@dataclass(frozen=True)
class DataSettings:
    """The arguments of `rfesvm.data.load_dataset`, which documents them."""

    path: PathLike | None = declare_setting(
        None, _PATH, "The data file. By default the bundled example.", syntax="text"
    )
    label: Scalar | None = _declare_name(
        "The column of classes or of the outcome, by name or position."
    )
    labels_from: PathLike | None = declare_setting(
        None, _PATH | _NAME, "The sheet, variable or file that holds the labels.", syntax="text"
    )
    join: Scalars = _declare_list("Further files or sheets of features, matched by sample id.")
    features_from: Scalars = _declare_list("Files; only the features that they have are used.")
    groups: Scalar | None = _declare_name("The column of subjects, which no split divides.")
    sites: Scalar | None = _declare_name("The column of sites, scanners or batches.")
    exclude: Scalars = _declare_list("Columns to leave out.")
    include: Scalars = _declare_list("Columns that were set aside, to be ordinary features.")
    keep: Scalars = _declare_list("Features that are never eliminated.")
    confounds: Scalars = _declare_list("Columns to regress out of the features.")
    categorical: Scalars = _declare_list("Numeric columns to treat as categories.")
    classes: Scalars = _declare_list("The classes to use; other rows are dropped.")
    class_map: Mapping[Any, Scalar] | None = declare_setting(
        None, _CLASS_MAP, "New names for classes, such as {True:0,False:1}.", syntax="mapping"
    )
    label_range: Scalars = declare_setting(
        (), _RANGE, "[LOW,HIGH] of a continuous label; other rows are dropped.", syntax="text_list"
    )
    where: Mapping[str, Scalars] | None = declare_setting(
        None, _CONDITIONS, "The values that a row must have in a column.", syntax="text_list_map"
    )
    extract: Mapping[str, str] | None = declare_setting(
        None,
        _PATTERNS,
        "For label, groups or sites: a regular expression that finds it in the sample id.",
        syntax="text_map",
    )
    missing: Scalars = _declare_list("Cell values that mean missing.")
    censored: Scalars = _declare_list("Cell values that mean below the detection limit.")
    group_duplicates: bool = declare_setting(
        True, BOOLEAN, "Whether the search's splits keep duplicate rows together."
    )
    sheet: str | int | None = _declare_name("The sheet of a workbook.")
    variable: str | None = _declare_name("The variable of a .mat file.")
    transpose: bool = declare_setting(False, BOOLEAN, "True if the features are in rows.")
    sample_columns: str | None = _declare_name(
        "The text that the sample columns' names share, such as 'LFQ intensity'."
    )
    encoding: str | None = _declare_name("The encoding of a text file. By default it is detected.")
