"""Measure how far a cohort's features lie from the training data's, and move them there."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list
from rfesvm.notes import Note, Public

# With fewer rows, the error of the cohort's own mean nears a quarter of a standard deviation.
MIN_RESCALED_ROWS = 20
# Each tail is clipped, so that a few outliers or limits of detection do not set the scale.
WINSORIZED_FRACTION = 0.05
# A clear shift exceeds one of these limits by `_N_STANDARD_ERRORS`.
_MAX_OFFSET = 0.25  # in standard deviations of the training data
_MAX_SCALE_RATIO = 1.5
_N_STANDARD_ERRORS = 3

# For each feature: its location, its scale, and the number of values.
Statistics = Mapping[str, Sequence[float]]


def compute_statistics(X: pd.DataFrame) -> dict[str, list[float]]:
    """Return the `Statistics` of the numeric columns. Two values are categories, not a scale."""
    numeric = X.select_dtypes("floating")
    numeric = numeric.loc[:, ((numeric > numeric.min()) & (numeric < numeric.max())).any()]
    moments = _compute_moments(numeric)
    moments = moments[moments["scale"] > 0]
    return dict(zip(moments.index, moments.to_numpy().tolist(), strict=True))


def measure_shifts(X: pd.DataFrame, training: Statistics) -> pd.DataFrame:
    """Compare each feature of `X` that has training statistics with those statistics.

    The result has a row for each feature. Its ``offset`` is in training standard deviations.
    """
    names = [name for name in X.columns if name in training]
    shifts = _compute_moments(X[names])
    location, scale, n_values = np.reshape([training[name] for name in names], (-1, 3)).T
    offset = (shifts["location"] - location) / scale
    # A constant column has no scale to correct.
    ratio = (shifts["scale"] / scale).where(shifts["scale"] > 0, 1.0)
    margin = _N_STANDARD_ERRORS * np.sqrt(1 / shifts["n_values"] + 1 / n_values)
    is_shifted = (offset.abs() > _MAX_OFFSET + margin * ratio.clip(lower=1)) | (
        np.abs(np.log(ratio)) > np.log(_MAX_SCALE_RATIO) + margin
    )
    return shifts.assign(
        training_location=location,
        offset=offset,
        scale_ratio=ratio,
        is_shifted=is_shifted & (shifts["n_values"] >= MIN_RESCALED_ROWS),
    )


def rescale_features(X: pd.DataFrame, shifts: pd.DataFrame) -> pd.DataFrame:
    """Give each feature in `shifts` the location and the scale of the training data."""
    if shifts.empty:
        raise InputError(
            "rescale=true needs the training location and scale of a numeric feature, and the run "
            "has none. If an earlier release saved it, repeat it with its config.yaml."
        )
    is_sparse = shifts["n_values"].between(1, MIN_RESCALED_ROWS - 1)
    if len(X) < MIN_RESCALED_ROWS or is_sparse.any():
        names = format_quoted_list(shifts.index[is_sparse])
        detail = f"got {len(X)}" if len(X) < MIN_RESCALED_ROWS else f"too few in {names}"
        raise InputError(
            f"rescale=true needs at least {MIN_RESCALED_ROWS} values of each feature, from new "
            f"samples; {detail}."
        )
    standardized = (X[shifts.index] - shifts["location"]) / shifts["scale_ratio"]
    rescaled = X.copy()
    rescaled[shifts.index] = standardized + shifts["training_location"]
    return rescaled


def describe_shifts(shifts: pd.DataFrame, is_rescaled: bool) -> list[Note]:
    """Return the note that states the rescaling, or else offers it for a clear shift."""
    if is_rescaled:
        template = (
            "Each numeric feature ({n:,} in all) was moved linearly, without labels, from the "
            "cohort's mean and standard deviation to the training data's, both winsorized at "
            "{fraction:.0%}. This assumes that the label is distributed alike in both."
        )
        return [Note(template, "method", n=len(shifts), fraction=WINSORIZED_FRACTION)]
    if not len(shifted := shifts.index[shifts["is_shifted"]]):
        return []
    template = (
        "The location or the scale clearly differs from the training data's in {n:,} of "
        "{n_features:,} numeric features: {names}. If the assay or the unit differs, and the label "
        "is distributed as in training, rescale=true corrects that."
    )
    names = Public.from_names(shifted)
    return [Note(template, "warning", n=len(shifted), n_features=len(shifts), names=names)]


def _compute_moments(X: pd.DataFrame) -> pd.DataFrame:
    low, high = X.quantile([WINSORIZED_FRACTION, 1 - WINSORIZED_FRACTION]).to_numpy()
    clipped = pd.DataFrame(np.clip(X.to_numpy(float), low, high), columns=X.columns)
    return pd.DataFrame({"location": clipped.mean(), "scale": clipped.std(), "n_values": X.count()})
