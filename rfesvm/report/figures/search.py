"""Figures of the search: scores by subset size, and every candidate's score."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rfesvm.report.figures.chart import BLUE, RED, Axis, Chart, LegendHandle, make_axis
from rfesvm.report.figures.rendering import TEXT_COLOR, Markers
from rfesvm.report.formatting import capitalize_first

if TYPE_CHECKING:
    from rfesvm.selection.description import SizeCurve

_SHADES = ("#93bfe0", "#559ccb", "#1f74b0", "#0a3a63")
_MAX_ROUND_BINS, _MAX_SCORE_BINS = 110, 60
_MAX_MARKED_SIZES = 40


def draw_held_out_score_by_size(curve: "SizeCurve") -> Chart:
    """Draw the inner cross-validation's score at each subset size, and the chosen size."""
    order = np.argsort(curve.sizes)
    sizes, scores, errors, smoothed = (
        np.array(values)[order]
        for values in (curve.sizes, curve.scores, curve.standard_errors, curve.smoothed_scores)
    )
    y_axis = _make_score_axis(curve.metric, [scores - errors, scores + errors, smoothed])
    chart = Chart(_make_size_axis(sizes[0], sizes[-1], max_linear_size=16), y_axis)
    legend: dict[str, LegendHandle] = {
        "± 1 standard error": chart.add_band(sizes, scores - errors, scores + errors, BLUE, 0.12),
        "Held-out score": chart.add_markers(sizes, scores, BLUE),
        "Smoothed": chart.add_line(sizes, smoothed, BLUE),
        f"Chosen: {curve.chosen_size:,}": chart.add_line(
            curve.chosen_size, [y_axis.low, y_axis.high], RED, dashed=True
        ),
    }
    chart.add_legend_above(legend)
    return chart


def draw_score_by_size(
    candidates: pd.DataFrame, chosen_round: int, metric: str, nested_score: float | None
) -> Chart:
    """Draw the best search score at each subset size, and the nested estimate of that metric."""
    winners = candidates[candidates["chosen"]]
    best = winners.groupby("n_features")["score"].max()
    limits = best.tolist() if nested_score is None else [*best, nested_score]
    x_axis = _make_size_axis(best.index[0], best.index[-1], max_linear_size=100)
    chart = Chart(x_axis, _make_score_axis(metric, limits))
    chart.add_markers(*_select_marked(best), BLUE, diameter=3.5)
    # A search that adds features may stop early: no line joins it to the full set of round 0.
    is_forward = len(winners) > 1 and winners["n_features"].iloc[1:].is_monotonic_increasing
    path = best.reindex(range(best.index[0], best.index[-1] + 1)) if is_forward else best
    chosen = winners[winners["round"] == chosen_round].iloc[0]
    legend: dict[str, LegendHandle] = {
        "Search (optimistic)": chart.add_line(path.index, path, BLUE),
        f"Chosen: {chosen['n_features']:,}": chart.add_markers(
            chosen["n_features"], chosen["score"], RED, diameter=7.5
        ),
    }
    if nested_score is not None:
        legend["Nested estimate"] = chart.add_line(
            [x_axis.low, x_axis.high], nested_score, TEXT_COLOR, width=1, dashed=True
        )
    chart.add_legend_above(legend)
    return chart


def draw_candidates_by_round(candidates: pd.DataFrame, chosen_round: int, metric: str) -> Chart:
    """Draw every candidate's score. Candidates in the same bin share a marker."""
    rounds, scores, counts = count_candidates(candidates)
    margin = max(0.03 * rounds.max(), 0.3)
    chart = Chart(
        make_axis("Round", -margin, rounds.max() + margin, is_integer=True),
        _make_score_axis(f"{metric} (optimistic)", scores),
        right=80,
    )
    winners = candidates[candidates["chosen"]]
    winner_line = chart.add_line(winners["round"], winners["score"], RED, width=1)
    max_diameter = np.clip(300 / max(len(np.unique(rounds)), len(np.unique(scores))), 3.6, 7)
    edges = np.unique(np.geomspace(1, counts.max() + 1, len(_SHADES) + 1).round().astype(int))
    first_shade = (len(_SHADES) - len(edges) + 2) // 2  # few levels take the middle shades
    legend: dict[str, LegendHandle] = {}
    for shade, (low, stop) in enumerate(pairwise(edges), first_shade):
        in_level = (low <= counts) & (counts < stop)
        diameter = max_diameter * (0.55 + 0.15 * shade)
        chart.add_markers(rounds[in_level], scores[in_level], _SHADES[shade], diameter=diameter)
        label = f"{low:,}" if stop == low + 1 else f"{low:,}–{stop - 1:,}"
        legend = {label: Markers(np.empty((0, 2)), _SHADES[shade], 3.9 + shade)} | legend
    chosen = winners[winners["round"] == chosen_round]
    ring = chart.add_markers(chosen["round"], chosen["score"], RED, diameter=9, filled=False)
    chart.add_legend_beside(legend | {"Winner": winner_line, "Chosen": ring}, "Candidates")
    return chart


def count_candidates(candidates: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the round, score and candidate count of each occupied bin; a few thousand at most."""
    columns, rounds = _assign_bins(candidates["round"].to_numpy(), _MAX_ROUND_BINS)
    rows, scores = _assign_bins(candidates["score"].to_numpy(), _MAX_SCORE_BINS)
    counts = np.bincount(columns * len(scores) + rows)
    cells = np.flatnonzero(counts)
    return rounds[cells // len(scores)], scores[cells % len(scores)], counts[cells]


def _assign_bins(values: np.ndarray, max_bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's bin index and the bins' centers: the distinct values, if few enough."""
    indices, centers = pd.factorize(values)
    if len(centers) <= max_bins:
        return indices, centers
    centers, step = np.linspace(centers.min(), centers.max(), max_bins, retstep=True)
    return np.rint((values - centers[0]) / step).astype(int), centers


def _select_marked(scores: pd.Series) -> tuple[pd.Index, pd.Series]:
    marked = scores if len(scores) <= _MAX_MARKED_SIZES else scores.iloc[-1:]
    return marked.index, marked


def _make_score_axis(metric: str, scores: ArrayLike) -> Axis:
    """Span at least 0.05, so that equal scores get round ticks and none above 1."""
    high = float(np.max(scores))
    low = min(float(np.min(scores)), high - 0.05)
    margin = 0.07 * (high - low)
    return make_axis(capitalize_first(metric), low - margin, high + margin, has_grid=True)


def _make_size_axis(low: int, high: int, max_linear_size: int) -> Axis:
    label = "Number of features"
    if high <= max_linear_size or high <= 10 * low:
        margin = max(0.03 * (high - low), 0.3)
        return make_axis(label, low - margin, high + margin, is_integer=True)
    factors = (1, 2, 5) if high <= 200 * low else (1, 3)
    sizes = (factor * 10**power for power in range(6) for factor in factors)
    ticks = {float(size): f"{size:,}" for size in sizes if low <= size <= high}
    margin = (high / low) ** 0.03
    return Axis(label, low / margin, high * margin, ticks, is_logarithmic=True)
