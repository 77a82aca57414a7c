"""Find the columns that predict the label without measuring anything."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Mask
from rfesvm.core.target import ClassTarget, Target
from rfesvm.data.names import format_setting, get_label_rank
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.data.roles.dependence import (
    ALPHA,
    HIGH_CORRELATION,
    MIN_LEVELS,
    REGULAR_FRACTION,
    build_design,
    compute_gaps,
    get_critical_z,
    get_values,
    measure_dependence,
    score_predictors,
)
from rfesvm.data.roles.metadata import MAX_ID_COLUMNS, MAX_INTEGER_COLUMNS, find_distinct_integers
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text
from rfesvm.notes import Note, Public

RESTATES_LABEL, FOLLOWS_LABEL = "restates the label", "follows from the label"


def find_derived_columns(table: Table, target: Target) -> dict[int, str]:
    """Map each column that follows from the label, and the label itself, to the reason."""
    values = get_values(table, range(len(table.names)))
    is_mostly_filled = np.isnan(values).mean(axis=0) < 0.5
    if not isinstance(target, ClassTarget):
        copies = [c for c in _find_monotonic_columns(values, target.y) if is_mostly_filled[c]]
        return dict.fromkeys(copies, RESTATES_LABEL)
    members = [values[target.y == code] for code in range(len(target.classes))]
    minima, maxima = (np.array([f.reduce(rows) for rows in members]) for f in (np.fmin, np.fmax))
    is_function = (minima == maxima).all(axis=0) & is_mostly_filled
    is_rising = compute_gaps(minima) > 0

    # The probability that a whole class is missing by chance, corrected for the columns with gaps.
    filled_fractions = np.array([1 - np.isnan(rows).mean(axis=0) for rows in members])
    missing_fractions = np.isnan(values).mean(axis=0)
    p_values = missing_fractions ** (np.bincount(target.y) @ (filled_fractions == 0))
    is_absent = p_values < ALPHA / (np.count_nonzero(missing_fractions) or 1)
    # Numbers that are only mostly recorded may be a marker, and get the general warning instead.
    is_text = [table.is_text(column) for column in range(len(table.names))]
    is_absent &= (filled_fractions >= np.where(is_text, REGULAR_FRACTION, 1)).any(axis=0)

    reasons = {
        column: "another label"
        for column, key in enumerate(table.name_index.keys)
        if get_label_rank(key) is not None and _determines_label(table, column, target)
    }
    for mask, reason in (
        (is_absent, "recorded for some classes only"),
        (is_function & is_rising.any(axis=0), FOLLOWS_LABEL),
        (is_function & is_rising.all(axis=0), RESTATES_LABEL),
    ):
        reasons |= dict.fromkeys(np.flatnonzero(mask).tolist(), reason)
    return reasons


def _determines_label(table: Table, column: int, target: Target) -> bool:
    codes = table.get_codes(column) + 1
    dependence = measure_dependence(build_design(target), codes - codes.min())
    return bool(np.isclose(dependence.correlation, 1)) and codes.max() < len(codes) / 2


def _find_monotonic_columns(values: Floats, y: Floats) -> list[int]:
    """Return the columns that only rise or only fall with `y`: a copy in any unit or rounding."""
    by_label = pd.DataFrame(values).groupby(y)
    minima, maxima = by_label.min().ffill().to_numpy(), by_label.max().ffill().to_numpy()
    is_filled = by_label.count().to_numpy()[1:] > 0
    rises, falls = minima[1:] - maxima[:-1], minima[:-1] - maxima[1:]
    masks = [
        ~((steps < 0) & is_filled).any(axis=0) & ((steps > 0).sum(axis=0) >= MIN_LEVELS)
        for steps in (rises, falls)
    ]
    return np.flatnonzero(masks[0] | masks[1]).tolist()


def check_integer_ids(table: Table, target: Target, columns: Sequence[int]) -> None:
    """Ask about distinct integers that predict the label, if they could be ids.

    They could if they are sorted, in the file or within the classes, or separate the classes
    exactly. Only the user can tell such ids from a marker.
    """
    candidates, design = find_distinct_integers(table.numbers, columns), build_design(target)
    values = table.numbers[:, candidates]
    is_sorted = _are_sorted(values) | _are_sorted(values[np.argsort(target.strata, kind="stable")])
    n_integers = has_integer_values(table.numbers[:, columns]).sum()
    is_unusual = len(candidates) <= MAX_ID_COLUMNS and n_integers <= MAX_INTEGER_COLUMNS
    for index in np.flatnonzero(is_sorted | is_unusual):
        ranks = pd.Series(values[:, index]).rank()
        strata = target.strata[ranks.dropna().sort_values().index]
        is_separating = np.count_nonzero(np.diff(strata)) < len(set(strata))
        # Linear in the ranks, so that a weak drift counts too.
        scores = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
        coefficients, _, n_degrees, _ = np.linalg.lstsq(design, scores, rcond=None)
        is_predictor = np.square(design @ coefficients).sum() > n_degrees * get_critical_z(2) ** 2
        if is_predictor and (is_sorted[index] or is_separating):
            name = table.names[candidates[index]]
            raise InputError(
                f"The column {quote_text(name)} predicts the label, but its integers are distinct "
                f"and {'sorted' if is_sorted[index] else 'separate the classes exactly'}, as ids "
                f"or dates would be. If they are, set {format_setting('exclude', name)}; if it is "
                f"a measurement, set {format_setting('include', name)}."
            )


def _are_sorted(values: Floats) -> Mask:
    """Whether nearly all of a column's steps have one sign, which allows for a few restarts."""
    signs = np.sign(np.nan_to_num(np.diff(values, axis=0)))
    return np.abs(signs.sum(axis=0)) >= REGULAR_FRACTION * np.abs(signs).sum(axis=0)


def describe_strong_predictors(table: Table, target: Target, columns: Sequence[int]) -> list[Note]:
    """Warn of the features whose values, zeros or missing cells alone nearly determine the label.

    The data cannot show whether they are markers or were recorded after the outcome.
    """
    values, design = get_values(table, columns), build_design(target)
    scores, z_scores = score_predictors(values, design)
    is_strong = (scores >= HIGH_CORRELATION) & (z_scores > get_critical_z(len(columns)))
    # A class that is filled with zeros or left empty stands out even among several classes.
    standardized = design / np.maximum(design.std(axis=0), 1e-12)
    for mask in (np.isnan(values), values == 0):
        correlations = standardized.T @ mask / len(design) / np.maximum(mask.std(axis=0), 1e-12)
        min_square = max(HIGH_CORRELATION, get_critical_z(len(columns)) ** 2 / len(design))
        is_strong |= np.square(correlations).max(axis=0) >= min_square
    names = [table.names[columns[i]] for i in np.argsort(-scores, kind="stable") if is_strong[i]]
    template = (
        "Features that alone nearly determine the label, by their values or their missing cells: "
        "{names}. If one follows from the label, as a follow-up time or a treatment does, leave it "
        "out with data.exclude."
    )
    return [Note(template, "warning", names=Public.from_names(names))] if names else []
