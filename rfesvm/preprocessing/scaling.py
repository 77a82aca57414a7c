"""The monotonic transforms that precede standardization: one for each value of `scaling`.

Arrays are (columns, samples), and are transformed in place. A column with two values, such as a
one-hot column, is the same under each transform once it is standardized.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtri

from rfesvm.core.arrays import Floats, Indices

# The temporary arrays of this many values fit in the processor's cache.
_BLOCK_SIZE = 1 << 16
MAX_Z_SCORE = 3.0
# Of the z-scores, relative to the normal scores. Equal weights predict worse on narrow data.
Z_SCORE_WEIGHT = 3.0
# A gross outlier lies this many widths beyond the central 90% of its column.
OUTLIER_DISTANCE = 5.0


@dataclass(frozen=True)
class Scaler:
    """The identity. Each field of a subclass has an entry for each column."""

    name: ClassVar[str] = "standard"

    @classmethod
    def fit_transform(cls, columns: Floats) -> Self:
        """Fit on `columns`, and transform them in place."""
        return cls()

    def transform(self, columns: Floats) -> None:
        """Transform new samples in place."""

    def select(self, columns: Indices) -> Self:
        """Return the scaler of these columns alone."""
        return type(self)(*(values[columns] for values in vars(self).values()))


@dataclass(frozen=True)
class LogScaler(Scaler):
    """log(max(x, floor)), where floor is half the column's smallest positive training value.

    A column with a negative training value is already on a signed scale and is not transformed.
    """

    name: ClassVar[str] = "log"
    floors: Floats  # NaN for a column that is not transformed

    @classmethod
    def fit_transform(cls, columns: Floats) -> Self:
        smallest = columns.min(axis=1, where=columns > 0, initial=np.inf)
        is_logged = (columns.min(axis=1) >= 0) & np.isfinite(smallest)
        floors = np.maximum(smallest / 2, np.finfo(float).smallest_subnormal)
        scaler = cls(np.where(is_logged, floors, np.nan))
        scaler.transform(columns)
        return scaler

    def transform(self, columns: Floats) -> None:
        floors = self.floors[:, None]
        np.fmax(columns, floors, out=columns)
        np.log(columns, out=columns, where=~np.isnan(floors))


@dataclass(frozen=True)
class QuantileScaler(Scaler):
    """Normal scores, Φ⁻¹((rank − 0.5) / n), where tied values share their average rank.

    A new value is interpolated linearly between the scores of the training values around it, and
    gets the extreme score outside their range.
    """

    name: ClassVar[str] = "quantile"
    knots: Floats  # (columns, samples); each column is sorted separately, so no row is kept

    @classmethod
    def fit_transform(cls, columns: Floats) -> Self:
        knots = np.empty_like(columns)
        for block in iter_column_blocks(columns):
            flat_order = columns[block].argsort(axis=1)
            flat_order += np.arange(len(flat_order))[:, None] * columns.shape[1]
            values = columns[block].reshape(-1)  # a view: Encoding.transform returns C order
            knots[block] = sorted_values = values[flat_order]
            knot_scores = _compute_normal_scores(sorted_values)
            values[flat_order] = cls._adjust_scores(
                sorted_values, knot_scores, sorted_values, knot_scores
            )
        return cls(knots)

    def transform(self, columns: Floats) -> None:
        for block in iter_column_blocks(self.knots):
            values, knots = columns[block], self.knots[block]
            knot_scores = _compute_normal_scores(knots)
            scores = np.array(list(map(np.interp, values, knots, knot_scores)))
            columns[block] = self._adjust_scores(values, scores, knots, knot_scores)

    @staticmethod
    def _adjust_scores(
        values: Floats, scores: Floats, knots: Floats, knot_scores: Floats
    ) -> Floats:
        """Return the output for `values`, whose normal scores are `scores`."""
        return scores


@dataclass(frozen=True)
class BlendedScaler(QuantileScaler):
    """A weighted sum of the normal scores and the clipped z-scores, each with unit variance.

    The normal scores resist outliers, and the z-scores keep the distances between values.
    """

    name: ClassVar[str] = "blended"

    @staticmethod
    def _adjust_scores(
        values: Floats, scores: Floats, knots: Floats, knot_scores: Floats
    ) -> Floats:
        means = knots.mean(axis=1, keepdims=True)
        centered_knots = knots - means
        bounds = MAX_Z_SCORE * _compute_scales(centered_knots)
        clipped_knots = centered_knots.clip(-bounds, bounds, out=centered_knots)
        clipped = clipped_knots if values is knots else (values - means).clip(-bounds, bounds)
        z_score_factors = Z_SCORE_WEIGHT / _compute_scales(clipped_knots)
        return scores / _compute_scales(knot_scores) + clipped * z_score_factors


SCALERS = {scaler.name: scaler for scaler in (Scaler, QuantileScaler, BlendedScaler, LogScaler)}


def cap_gross_outliers(columns: Floats) -> None:
    """Cap in place the values that would inflate a standard deviation, as a lost decimal does."""
    n_outside = -(-columns.shape[1] // 20)
    for block in iter_column_blocks(columns):
        low, high = np.sort(columns[block], axis=1)[:, [n_outside, -1 - n_outside]].T[:, :, None]
        margin = np.where(high > low, OUTLIER_DISTANCE * (high - low), np.inf)
        columns[block] = columns[block].clip(low - margin, high + margin)


def iter_column_blocks(columns: Floats) -> Iterator[slice]:
    """Yield slices of the first axis, so that no temporary array is as large as `columns`."""
    length = max(1, _BLOCK_SIZE // max(columns.shape[1], 1))
    return (slice(start, start + length) for start in range(0, len(columns), length))


def _compute_scales(columns: Floats) -> Floats:
    """Return the standard deviations, shaped (columns, 1), of nearly centered columns; 1 for 0."""
    n_samples = columns.shape[1]
    squares = np.einsum("cs,cs->c", columns, columns) - columns.sum(axis=1) ** 2 / n_samples
    return np.sqrt(np.where(squares > 0, squares / (n_samples - 1), 1.0))[:, None]


def _compute_normal_scores(sorted_values: Floats) -> Floats:
    """Return the normal score of each value, given columns that are sorted."""
    n_samples = sorted_values.shape[1]
    # Indexed by the sum of the first and the last sorted position of a run of tied values.
    table = ndtri((np.arange(2 * n_samples - 1) + 1) / (2 * n_samples))
    scores = np.tile(table[::2], (len(sorted_values), 1))
    is_run_start = np.ones(sorted_values.shape, dtype=bool)
    np.not_equal(sorted_values[:, 1:], sorted_values[:, :-1], out=is_run_start[:, 1:])
    has_ties = ~is_run_start.all(axis=1)
    if has_ties.any():
        run_starts = np.flatnonzero(is_run_start[has_ties])
        run_lengths = np.diff(run_starts, append=has_ties.sum() * n_samples)
        run_scores = table[2 * (run_starts % n_samples) + run_lengths - 1]
        scores[has_ties] = np.repeat(run_scores, run_lengths).reshape(-1, n_samples)
    return scores
