"""The features, label, groups and sites of a table, and a record of the other columns."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import CellFormat
from rfesvm.core.target import TaskName
from rfesvm.data.names import format_setting, has_word
from rfesvm.data.roles.dependence import compute_row_checksums
from rfesvm.data.roles.metadata import SITE_WORDS
from rfesvm.data.roles.rows import RowFilter
from rfesvm.data.schema import FileConventions, build_schema
from rfesvm.formatting import format_count, format_parameter, format_quoted_list, quote_text
from rfesvm.notes import Note

_MAX_LISTED_NAMES = 60
_MAX_LISTED_SITES = 20


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data file as `load_dataset` read it.

    Attributes
    ----------
    X : pandas.DataFrame of shape (n_samples, n_columns)
        The features and the confounds. A numeric column holds floats, and a categorical one text.
        Categories that look like numbers have the ``category`` dtype.
    y : ndarray of shape (n_samples,)
        The classes, or the continuous outcome.
    name : str
        The file's name.
    label : str
        The name of the label column.
    task : {"classification", "regression"}
        What `y` holds.
    groups : ndarray of shape (n_samples,) or None
        Equal for rows that no split may divide: one subject's rows, and duplicates.
    groups_name : str or None
        The column of the groups, or a description such as "duplicate rows".
    sites : ndarray of shape (n_samples,) or None
        Each sample's site.
    sites_name : str or None
        The column of the sites.
    ids : ndarray of shape (n_samples,) or None
        The sample ids, as written.
    keep : list of str
        The features that are never eliminated.
    confounds : list of str
        The columns of `X` that are confounds.
    blocks : dict of str to list of str
        The features of each table of ``join``. Empty for one table.
    set_aside : dict of str to str
        The reason for each column that is not in `X`.
    notes : list of str
        What was decided from the data, in sentences.
    row_filter : RowFilter or None
        The conditions of ``classes``, ``label_range`` and ``where``.
    covariates : list of str
        The features that look like covariates, such as age and sex.
    has_subjects : bool
        False if `groups` only joins duplicate rows.
    is_transposed : bool
        Whether the samples are columns of the file.
    cell_format : CellFormat
        How numbers, missing values and censored values were written.
    conventions : FileConventions
        The file's layout, for `load_cohort`.
    subject_ids : ndarray of shape (n_samples,) or None
        The subject ids as written, before duplicates were joined. None if they are excluded.
    row_checksums : ndarray of shape (n_samples,) or None
        A checksum of each row over all of the file's columns.
    """

    X: pd.DataFrame
    y: np.ndarray
    name: str
    label: str
    groups: np.ndarray | None = None
    groups_name: str | None = None
    sites: np.ndarray | None = None
    sites_name: str | None = None
    ids: np.ndarray | None = None
    keep: list[str] = field(default_factory=list)
    confounds: list[str] = field(default_factory=list)
    set_aside: dict[str, Note] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    row_filter: RowFilter | None = None
    covariates: list[str] = field(default_factory=list)
    has_subjects: bool = True
    is_transposed: bool = False
    cell_format: CellFormat = field(default_factory=CellFormat)
    conventions: FileConventions = field(default_factory=FileConventions)
    subject_ids: np.ndarray | None = None
    row_checksums: np.ndarray | None = None
    task: TaskName = "classification"
    blocks: dict[str, list[str]] = field(default_factory=dict)

    @property
    def n_features(self) -> int:
        """The number of columns of `X` that are not confounds."""
        return self.X.shape[1] - len(self.confounds)

    @property
    def covariate_hint(self) -> str | None:
        """One line on the features that look like covariates, or None."""
        if not self.covariates:
            return None
        setting = format_setting("confounds", f"[{','.join(self.covariates)}]")
        sites = [format_setting("sites", c) for c in self.covariates if has_word(c, SITE_WORDS)]
        return (
            f"Features that look like covariates: {format_quoted_list(self.covariates)}. {setting} "
            "regresses them out, data.keep always keeps them, and data.exclude leaves them out"
            + (f"; {sites[0]} gives results by site." if sites else ".")
        )

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the features, labels, groups and sites, whatever the file format."""
        groups = None if self.groups is None else self.groups.tolist()
        content = [self.X.columns.tolist(), self._text_columns, self.y.tolist(), groups]
        if self.sites is not None:
            content.append(self.sites.tolist())
        digest = hashlib.sha256(json.dumps(content).encode())
        for row in self._numbers:
            # One bit pattern for every NaN, and one for both zeros.
            digest.update(np.where(np.isnan(row), np.nan, row + 0.0).astype("<f8").tobytes())
        return digest.hexdigest()

    @cached_property
    def rows_digest(self) -> str:
        """A SHA-256 that is equal for the same rows and labels, whatever the columns' roles."""
        checksums = self.row_checksums
        if checksums is None:
            checksums = compute_row_checksums(self._numbers)
        content = [self.y.tolist(), checksums.tolist()]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @property
    def schema(self) -> dict[str, Any]:
        """The argument of `load_cohort` that describes this dataset, as JSON types."""
        return self.build_schema(self.X.columns.tolist())

    def build_schema(self, columns: Sequence[str]) -> dict[str, Any]:
        """Return `schema` for a model that needs only some of the columns.

        Parameters
        ----------
        columns : sequence of str
            The model's columns.

        Returns
        -------
        dict
            JSON types. It holds hashes of the rows and ids, and no row or id itself.
        """
        return build_schema(self, columns)

    def describe(self) -> list[str]:
        """Summarize how the file was read.

        Returns
        -------
        list of str
            The lines that a run prints before its search.
        """
        size = f"{len(self.y):,} rows, {format_count(self.n_features, 'feature')}"
        lines = [f"Read {self.name}: {size}."]
        if blocks := [f"{quote_text(name)} ({len(c):,})" for name, c in self.blocks.items()]:
            lines.append(f"Features by block: {', '.join(blocks)}.")
        if self.row_filter is not None:
            lines.append(self.row_filter.describe())
        if self.task == "regression":
            low, median, high = map(format_parameter, np.quantile(self.y, [0, 0.5, 1]))
            distribution = f"continuous, from {low} to {high}, with median {median}"
        else:
            distribution = _format_counts(self.y)
        lines += [*self.notes, f"Label {quote_text(self.label)}: {distribution}."]
        if self.groups is not None:
            lines.append(
                f"Groups {quote_text(self.groups_name)}: {len(set(self.groups)):,}, "
                "each kept whole in every split."
            )
        if self.sites is not None:
            n_sites = len(set(self.sites))
            counts = _format_counts(self.sites) if n_sites <= _MAX_LISTED_SITES else f"{n_sites:,}"
            lines.append(f"Sites {quote_text(self.sites_name)}: {counts}.")
        n_missing = np.isnan(self._numbers).sum()
        n_missing += sum(values.count(None) for values in self._text_columns.values())
        if n_missing:
            lines.append(f"Missing values, to be imputed: {n_missing:,}.")
        for heading, names in (
            ("Text columns", list(self._text_columns)),
            ("Always kept", self.keep),
            ("Confounds", self.confounds),
        ):
            if names:
                lines.append(f"{heading}: {format_quoted_list(names)}.")
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.set_aside.items():
            names_by_reason.setdefault(reason, []).append(name)
        lines += [
            f"Set aside ({reason}): {format_quoted_list(names, limit=_MAX_LISTED_NAMES)}."
            for reason, names in names_by_reason.items()
        ]
        return lines if self.covariate_hint is None else [*lines, self.covariate_hint]

    @cached_property
    def _text_columns(self) -> dict[str, list[str | None]]:
        text = self.X.loc[:, [dtype.kind != "f" for dtype in self.X.dtypes]]
        values = text.to_numpy(object, copy=True)
        values[pd.isna(values)] = None
        return dict(zip(text.columns, values.T.tolist(), strict=True))

    @cached_property
    def _numbers(self) -> np.ndarray:
        names = list(self._text_columns)
        return (self.X.drop(columns=names) if names else self.X).to_numpy(float)


def _format_counts(values: np.ndarray) -> str:
    levels, counts = np.unique(values, return_counts=True)
    return ", ".join(f"{level} ({count:,})" for level, count in zip(levels, counts, strict=True))
