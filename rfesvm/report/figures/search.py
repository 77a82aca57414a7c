"""Figures of scores: by subset size, of every candidate, and under permuted labels."""

from itertools import pairwise
from statistics import median

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rfesvm.evaluation.results import Estimate
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import capitalize_first, format_count, format_significance
from rfesvm.report.plotting import (
    BLUE,
    GRAY,
    RED,
    SERIES_COLORS,
    TEXT_COLOR,
    Plot,
    add_legend,
    set_size_axis,
)
from rfesvm.results import RunResult, SavedRun

_SHADES = ("#93bfe0", "#559ccb", "#1f74b0", "#0a3a63")
_MAX_ROUND_BINS, _MAX_SCORE_BINS = 110, 60
_MAX_MARKED_SIZES = 40
_MIN_SCORE_RANGE = 0.05


def plot_estimate_by_size(estimate: Estimate | None) -> Plot | None:
    if not (estimate and estimate.by_size):
        return None
    curve, metric = pd.DataFrame(estimate.by_size), estimate.primary_metric
    task, size = get_task(estimate.task), median(estimate.subset_sizes)

    def draw(axes: Axes) -> None:
        axes.fill_between(curve["size"], *np.stack(curve["interval"]).T, fc=BLUE, alpha=0.12)
        axes.plot(curve["size"], curve[metric], "o-", color=BLUE, label="At each size")
        axes.vlines(size, *estimate.interval, color=RED, linewidth=1)
        axes.plot(size, estimate.score, "D", color=RED, markersize=6, label="This run")
        baselines = [item for item in estimate.baselines.values() if "interval" in item]
        for item, color in zip(baselines, SERIES_COLORS[2:] * len(baselines), strict=False):
            label = capitalize_first(item["label"].removeprefix("the "))
            axes.axhline(item[metric], color=color, linewidth=1, linestyle="--", label=label)
        axes.axhline(estimate.chance, color=GRAY, linewidth=1, label="Chance")
        set_size_axis(axes, curve["size"].tolist())
        _set_score_axis(axes, f"nested {task.primary_label}")
        add_legend(axes, ncols=3)

    caption = (
        "The outer folds’ score with the size fixed, and its 95% confidence interval. This run is "
        "drawn at the median size that those folds chose."
    )
    return Plot("estimate_by_size", "Nested estimate against subset size", caption, draw)


def plot_held_out_score_by_size(record: RunResult) -> Plot | None:
    if not (curve := record.size_curve):
        return None

    def draw(axes: Axes) -> None:
        scores, errors = np.array(curve.scores), np.array(curve.standard_errors)
        low, high = scores - errors, scores + errors
        axes.fill_between(curve.sizes, low, high, fc=BLUE, alpha=0.12, label="± 1 standard error")
        axes.plot(curve.sizes, scores, "o", color=BLUE, label="Held-out score")
        axes.plot(curve.sizes, curve.smoothed_scores, color=BLUE, label="Smoothed")
        axes.axvline(curve.chosen_size, c=RED, ls="--", label=f"Chosen: {curve.chosen_size:,}")
        set_size_axis(axes, curve.sizes)
        _set_score_axis(axes, curve.metric)
        add_legend(axes)

    caption = (
        f"The {curve.metric} in an inner cross-validation that repeated the selection without its "
        f"test samples. {curve.describe_choice()} Its peak is no estimate of performance."
    )
    title, has_estimate = "What chose the size", record.estimate is not None
    return Plot("held_out_score_by_size", title, caption, draw, is_supplementary=has_estimate)


def plot_score_by_size(run: SavedRun, zero_score_note: str) -> Plot:
    record, winners = run.record, run.candidates[run.candidates["chosen"]]
    metric, estimate, scoring = record.search.metric, record.estimate, record.selector["scoring"]
    nested_score = estimate.scores.get(str(scoring)) if estimate else None

    def draw(axes: Axes) -> None:
        path = winners.groupby("n_features")["score"].max()
        marked = path if len(path) <= _MAX_MARKED_SIZES else path.iloc[-1:]
        axes.plot(marked, "o", color=BLUE, markersize=3.5)
        # A search that adds features may stop early: no line joins it to the full set of round 0.
        if len(winners) > 2 and winners["n_features"].iloc[1:].is_monotonic_increasing:
            path = path.reindex(range(path.index[0], path.index[-1] + 1))
        axes.plot(path, color=BLUE, label="Search (optimistic)")
        size = len(record.selected_features)
        axes.plot(size, record.search_score, "o", c=RED, markersize=7.5, label=f"Chosen: {size:,}")
        if nested_score is not None:
            axes.axhline(nested_score, c=TEXT_COLOR, lw=1, ls="--", label="Nested estimate")
        set_size_axis(axes, marked.index.union(path.index[:1]).tolist())
        _set_score_axis(axes, metric)
        add_legend(axes)

    caption = (
        f"The best cross-validated {metric} that the search found at each size. The same samples "
        f"chose these subsets, so the curve overstates their performance. {zero_score_note}"
    )
    has_better_curve = bool(record.size_curve or (estimate and estimate.by_size))
    title = "Search score against subset size"
    return Plot("score_by_size", title, caption, draw, is_supplementary=has_better_curve)


def plot_candidates_by_round(run: SavedRun, zero_score_note: str) -> Plot:
    def draw(axes: Axes) -> None:
        rounds, scores, counts = count_candidates(run.candidates)
        max_diameter = np.clip(300 / max(len(set(rounds)), len(set(scores))), 3.6, 7)
        edges = np.unique(np.geomspace(1, counts.max() + 1, len(_SHADES) + 1).round().astype(int))
        first_shade = (len(_SHADES) - len(edges) + 2) // 2  # few levels take the middle shades
        for shade, (low, stop) in enumerate(pairwise(edges), first_shade):
            in_level = (low <= counts) & (counts < stop)
            label = f"{low:,}" if stop == low + 1 else f"{low:,}–{stop - 1:,}"
            style = {"c": _SHADES[shade], "ms": max_diameter * (0.55 + 0.15 * shade), "mew": 0}
            axes.plot(rounds[in_level], scores[in_level], "o", label=label, **style)
        winners = run.candidates[run.candidates["chosen"]]
        axes.plot(winners["round"], winners["score"], c=RED, lw=1, label="Winner", zorder=1)
        chosen = run.record.chosen_round, run.record.search_score
        axes.plot(*chosen, "o", color=RED, markersize=9, fillstyle="none", label="Chosen")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.set_xlabel("Round")
        _set_score_axis(axes, f"{run.record.search.metric} (optimistic)")
        add_legend(axes, is_beside=True, title="Candidates")

    caption = (
        f"{format_count(len(run.candidates), 'subset')} scored, by round. Candidates with equal or "
        "nearly equal scores share a marker. The line follows each round’s winner. "
        f"{zero_score_note}"
    )
    title = "Every candidate’s score"
    return Plot("candidates_by_round", title, caption, draw, is_supplementary=True)


def plot_permutation_null(estimate: Estimate | None) -> Plot | None:
    if not (estimate and (test := estimate.permutation)):
        return None

    def draw(axes: Axes) -> None:
        edges = np.linspace(min(0, *test["null"]), 1, 41)
        axes.hist(test["null"], edges.tolist(), histtype="stepfilled", color=GRAY, label="Permuted")
        label = f"True labels ({format_significance(test['p_value'])})"
        axes.axvline(test["observed"], color=RED, label=label)
        axes.set(xlabel=f"Nested {get_task(estimate.task).primary_label}", ylabel="Permutations")
        axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        add_legend(axes)

    caption = (
        "The nested estimate with the true labels, against "
        f"{format_count(len(test['null']), 'run')} of the whole procedure with permuted labels."
    )
    return Plot("permutation_null", "Permutation test", caption, draw, is_supplementary=True)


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


def _set_score_axis(axes: Axes, metric: str) -> None:
    """Span a minimum range, so that equal scores get round ticks and none above 1."""
    low, high = axes.dataLim.intervaly
    low = min(low, high - _MIN_SCORE_RANGE)
    margin = 0.06 * (high - low)
    axes.set(ylabel=capitalize_first(metric), ylim=(low - margin, high + margin))
    axes.locator_params("y", nbins=6, steps=[1, 2, 5, 10])
    axes.grid(axis="y")
