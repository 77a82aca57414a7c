"""Recognize a run's training samples and subjects in a new file, from hashes alone."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells import make_id_key
from rfesvm.core.arrays import Floats, Mask

_MAX_CONTENT_COLUMNS = 16
_MAX_SIGNATURE_COLUMNS = 32
_MAX_SCREENED_COLUMNS = 200
_RELATIVE_BIN_WIDTH = 1e-4
# Of a value that was stored in single precision, or with seven significant digits.
_RELATIVE_ERROR = 5e-7
_MAX_CHANCE_MATCHES = 0.005
_MIN_COMPARED_IDS = 8
_SERIAL_ID = re.compile(r"(\D*)(\d{1,9})(\D*)")


@dataclass(frozen=True)
class ContentHashes:
    """The hashes of the training rows that these columns identify."""

    columns: list[str]
    hashes: list[str]


@dataclass(frozen=True)
class IdHashes:
    """The hashes of one column of training ids.

    Serial ids (1, 2, ... or P01, P02, ...) recur in unrelated cohorts, so each also has a
    similarity hash: one bit for each of the `medians`, set if the id's rows exceed it.
    """

    hashes: list[str]
    signatures: list[int] | None = None
    medians: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class TrainingSamples:
    """Hashes of a run's rows and ids. The field names are keys of ``result.json``."""

    contents: list[ContentHashes]
    ids: list[IdHashes]

    @classmethod
    def from_rows(
        cls, X: pd.DataFrame, model_columns: Sequence[str], id_columns: Iterable[np.ndarray]
    ) -> "TrainingSamples":
        """Hash the rows of `X` twice, because a new file may have the `model_columns` only."""
        names = X.columns[:: max(1, X.shape[1] // _MAX_SCREENED_COLUMNS)].tolist()
        general = _sort_by_cardinality(X, names)
        needed = _sort_by_cardinality(X, list(model_columns)[:_MAX_SCREENED_COLUMNS])
        column_sets = dict.fromkeys(tuple(c[:_MAX_CONTENT_COLUMNS]) for c in (general, needed))
        numeric = [name for name in dict.fromkeys(needed + general) if X[name].dtype == float]
        signature_columns = X[numeric[:_MAX_SIGNATURE_COLUMNS]].dropna(axis=1, how="all")
        return cls(
            [_hash_identifiable_rows(X[list(columns)]) for columns in column_sets if columns],
            [_hash_ids(ids, signature_columns) for ids in id_columns],
        )

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "TrainingSamples":
        """Invert `dataclasses.asdict`."""
        return cls(
            [ContentHashes(**item) for item in fields["contents"]],
            [IdHashes(**item) for item in fields["ids"]],
        )

    @property
    def columns(self) -> list[str]:
        """The columns that `match_contents` and `match_ids` use where a file has them."""
        names = [name for item in self.contents for name in item.columns]
        return list(dict.fromkeys(names + [name for item in self.ids for name in item.medians]))

    def match_contents(self, X: pd.DataFrame) -> Mask:
        """Return the rows of `X` that equal a training row."""
        for item in self.contents:
            # Independent samples often share the value of a single column.
            if item.hashes and len(item.columns) > 1 and set(item.columns) <= set(X.columns):
                # Rounding may have moved a value across the edge of its bin.
                shifts = (0, -_RELATIVE_ERROR, _RELATIVE_ERROR)
                hashes = [_hash_rows(_quantize(X[item.columns], shift)) for shift in shifts]
                return np.logical_or.reduce(np.isin(hashes, item.hashes))
        return np.zeros(len(X), dtype=bool)

    def match_ids(self, ids: np.ndarray, X: pd.DataFrame, labels: np.ndarray) -> Mask:
        """Return the rows whose id is that of a training sample or subject.

        `labels` has an integer for each row, equal within a class.
        """
        hashes = np.array([_hash_id(value) for value in ids], dtype=object)
        is_known = np.zeros(len(ids), dtype=bool)
        for item in self.ids:
            indices = pd.Index(item.hashes).get_indexer(hashes)
            is_shared = indices >= 0
            if is_shared.any() and item.signatures is not None and _is_serial(ids):
                z_score = _compare_signatures(item, indices, X, labels)
                if z_score is None:
                    # Without evidence, P01 is more likely to be one patient than row 1 is.
                    is_shared &= not all(str(value).isdigit() for value in ids if value)
                else:
                    is_shared &= z_score >= 3
            is_known |= is_shared
        return is_known


def _hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _hash_id(value: object) -> str:
    return "" if value is None else _hash_text(make_id_key(str(value)))


def _hash_rows(cells: pd.DataFrame) -> list[str]:
    return [_hash_text("\0".join(map(str, row))) for row in cells.to_numpy(object).tolist()]


def _sort_by_cardinality(X: pd.DataFrame, names: list[str]) -> list[str]:
    return X[names].nunique().sort_values(ascending=False, kind="stable").index.tolist()


def _quantize(X: pd.DataFrame, shift: float = 0) -> pd.DataFrame:
    """Replace each number by its logarithmic bin, whose edges are not round numbers."""

    def quantize_column(values: pd.Series) -> pd.Series:
        if values.dtype != float:
            return values.astype(object).fillna("")
        with np.errstate(divide="ignore"):
            bins = np.floor((np.log(values.abs()) + shift) / _RELATIVE_BIN_WIDTH + 0.5)
        return (2 * bins + (values < 0)).map(str).fillna("")

    return pd.DataFrame({name: quantize_column(values) for name, values in X.items()})


def _hash_identifiable_rows(X: pd.DataFrame) -> ContentHashes:
    """Hash the rows that an independent sample is unlikely to equal."""
    cells, n_rows = _quantize(X), len(X)
    hashes = pd.Series(_hash_rows(cells))
    n_expected_matches = np.full(n_rows, float(n_rows))
    for _, values in cells.items():
        n_others = values.map(values.value_counts()).to_numpy() - 1
        n_expected_matches *= np.maximum(n_others, n_others.mean() + 0.2 / n_rows) / n_rows
    # Many equal training rows show that the columns are too dependent for that product.
    is_discrete = hashes.duplicated().mean() > 0.05
    is_identifiable = n_expected_matches < _MAX_CHANCE_MATCHES ** (3 if is_discrete else 1)
    return ContentHashes(X.columns.tolist(), sorted(set(hashes[is_identifiable])))


def _hash_ids(ids: np.ndarray, X: pd.DataFrame) -> IdHashes:
    hashes = np.array([_hash_id(value) for value in ids])
    if not _is_serial(ids):
        return IdHashes(np.unique(hashes).tolist())
    medians = X.median()
    means = X.groupby(hashes).mean()
    signatures = (means > medians).to_numpy(int) @ (1 << np.arange(len(medians)))
    return IdHashes(means.index.tolist(), signatures.tolist(), medians.to_dict())


def _is_serial(ids: np.ndarray) -> bool:
    """Whether the ids count from about 1, 101 or 1001, with one prefix and few gaps."""
    matches = [_SERIAL_ID.fullmatch(str(value)) for value in set(ids) - {None}]
    parts = [match.groups() for match in matches if match]
    if len(parts) < len(matches) or len({(prefix, suffix) for prefix, _, suffix in parts}) != 1:
        return False
    numbers = [int(digits) for _, digits, _ in parts]
    is_dense = len(numbers) >= 0.7 * (max(numbers) - min(numbers) + 1)
    return is_dense and min(numbers) % 100 <= 3


def _compare_signatures(
    item: IdHashes, indices: np.ndarray, X: pd.DataFrame, labels: np.ndarray
) -> float | None:
    """Return the z-score by which rows resemble their own id more than others of their class.

    None if there are too few shared ids or columns to tell.
    """
    is_present = np.array([name in X.columns for name in item.medians], dtype=bool)
    is_shared = indices >= 0
    medians = pd.Series(item.medians, dtype=float)[is_present]
    means = X.loc[is_shared, medians.index].groupby(indices[is_shared]).mean()[:500]
    if len(means) < _MIN_COMPARED_IDS or not len(medians):
        return None
    signatures = np.array(item.signatures)[means.index.to_numpy()]
    training_signs = 2.0 * (signatures[:, None] >> np.flatnonzero(is_present) & 1) - 1
    agreements: Floats = np.sign(means - medians).fillna(0).to_numpy() @ training_signs.T
    classes = pd.Series(labels[is_shared]).groupby(indices[is_shared]).first().to_numpy()[:500]
    is_peer = (classes[:, None] == classes) & ~np.eye(len(means), dtype=bool)
    if not is_peer.any():
        return None
    excess = np.diag(agreements).mean() - agreements[is_peer].mean()
    return float(excess * np.sqrt(len(means)) / max(agreements[is_peer].std(), 1e-9))
