"""From raw columns to the standardized matrix that the SVM sees."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfesvm.cells import CellFormat
from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.problem import expand_feature_indices
from rfesvm.errors import InputError
from rfesvm.preprocessing.combat import ComBat
from rfesvm.preprocessing.regression import (
    COLLINEARITY_TOLERANCE,
    ROUNDING_TOLERANCE,
    compute_effects,
    find_adjustable_columns,
    fit_slopes,
)
from rfesvm.preprocessing.scaling import SCALERS, Scaler, cap_gross_outliers, iter_column_blocks
from rfesvm.preprocessing.table import Encoding, ParsedColumns, convert_to_sites

# With `clip`, a new standardized value may reach this, or the training range if that is wider.
MAX_NEW_Z_SCORE = 4.0


@dataclass(frozen=True)
class Preprocessor:
    """Imputes, encodes, transforms, harmonizes, removes confounds and standardizes, in that order.

    The rank transform comes before confound removal, because the ranks of a sparse feature's
    residuals would be the ranks of the confound.
    """

    features: Encoding
    confounds: Encoding
    scaler: Scaler
    combat: ComBat | None
    slopes: Floats  # (feature columns, confound columns)
    mean: Floats
    scale: Floats  # infinite for a constant column
    cell_format: CellFormat  # how to parse new samples
    limits: Floats | None = None  # (feature columns, 2); new samples are clipped to them

    @classmethod
    def fit(
        cls,
        features: ParsedColumns,
        confounds: ParsedColumns,
        scaling: str = "standard",
        sites: Any = None,
        clip: bool = False,
    ) -> "tuple[Preprocessor, Floats]":
        """Return the fitted steps and their (columns, samples) output.

        `sites` turns ComBat on. `clip` bounds new values, whose effect on a continuous prediction
        would otherwise have no limit, and under blended scaling gross training values too.
        """
        feature_encoding, confound_encoding = Encoding.fit(features), Encoding.fit(confounds)
        columns = feature_encoding.transform(features)
        covariates = confound_encoding.transform(confounds)
        scale = _compute_standard_deviations(columns, feature_encoding)
        magnitudes = np.maximum(columns.max(axis=1), -columns.min(axis=1))
        varies = scale > ROUNDING_TOLERANCE * magnitudes

        if clip and scaling == "blended":
            cap_gross_outliers(columns)
        scaler = SCALERS[scaling].fit_transform(columns)
        if scaling != "standard":
            scale = _compute_standard_deviations(columns, feature_encoding)
            varies &= scale > 0

        combat, slopes = None, np.zeros((len(columns), 0))
        if sites is not None:
            sample_sites = convert_to_sites(sites, columns.shape[1])
            combat = ComBat.fit(columns, covariates, sample_sites)
            combat.transform(columns, covariates, sample_sites)
            # A sample that ComBat left unadjusted would make a site's indicator look variable.
            if combat.sites:
                harmonized = columns[:, np.isin(sample_sites.astype(str), combat.sites)]
                varies &= harmonized.std(axis=1, ddof=1) > COLLINEARITY_TOLERANCE * scale
        if len(covariates):
            slopes = fit_slopes(columns, covariates)
            slopes[~find_adjustable_columns(columns, covariates)] = 0
            columns -= compute_effects(slopes, covariates)
        if combat or len(covariates):
            total_scale, scale = scale, columns.std(axis=1, ddof=1)
            varies &= scale > COLLINEARITY_TOLERANCE * total_scale

        mean, scale = columns.mean(axis=1), np.where(varies, scale, np.inf)
        encodings = feature_encoding, confound_encoding
        fitted = cls(*encodings, scaler, combat, slopes, mean, scale, features.cell_format)
        fitted._standardize(columns)
        if clip:
            lows = columns.min(axis=1, initial=-MAX_NEW_Z_SCORE)
            highs = columns.max(axis=1, initial=MAX_NEW_Z_SCORE)
            fitted = replace(fitted, limits=np.column_stack([lows, highs]))
        return fitted, columns

    @property
    def unadjusted_features(self) -> list[str]:
        """The discrete features that confound removal left unchanged."""
        if not self.confounds.names:
            return []
        is_adjusted = np.logical_or.reduceat(self.slopes.any(axis=1), self.features.starts[:-1])
        indices = np.flatnonzero(self.get_varying_mask() & ~is_adjusted)
        return [self.features.names[index] for index in indices]

    def transform(
        self, features: ParsedColumns, confounds: ParsedColumns, sites: Any = None
    ) -> Floats:
        """Return the standardized (columns, samples) of new samples."""
        columns = self.features.transform(features)
        covariates = self.confounds.transform(confounds)
        self.scaler.transform(columns)
        if self.combat:
            sample_sites = convert_to_sites(sites, columns.shape[1], self.combat.sites)
            self.combat.transform(columns, covariates, sample_sites)
        if len(covariates):
            columns -= compute_effects(self.slopes, covariates)
        self._standardize(columns)
        return columns if self.limits is None else columns.clip(*self.limits.T[:, :, None])

    def get_varying_mask(self) -> Mask:
        """Return which features are not constant."""
        return np.logical_or.reduceat(np.isfinite(self.scale), self.features.starts[:-1])

    def select(self, features: Indices) -> "Preprocessor":
        """Return the steps for these features alone, in this order."""
        columns = expand_feature_indices(self.features.starts, features)
        return Preprocessor(
            self.features.select(features),
            self.confounds,
            self.scaler.select(columns),
            self.combat.select(columns) if self.combat else None,
            self.slopes[columns],
            self.mean[columns],
            self.scale[columns],
            self.cell_format,
            None if self.limits is None else self.limits[columns],
        )

    def _standardize(self, columns: Floats) -> None:
        columns -= self.mean[:, None]
        columns /= self.scale[:, None]


def _compute_standard_deviations(columns: Floats, encoding: Encoding) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        blocks = iter_column_blocks(columns)
        deviations = np.concatenate([columns[block].std(axis=1, ddof=1) for block in blocks])
    if not np.isfinite(deviations).all():
        name = encoding.get_column_names()[np.isfinite(deviations).argmin()]
        raise InputError(f"Column {name!r} has values too large to standardize.")
    return deviations
