"""Figures of the features: their values, principal components, weights and selection frequency."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from rfesvm.report.plotting import (
    BLUE,
    GRAY,
    MAX_LEGEND_ENTRIES,
    RED,
    SERIES_COLORS,
    TEXT_COLOR,
    Plot,
    add_legend,
    draw_points,
    truncate_labels,
)
from rfesvm.results import SavedRun

MAX_BARS = 15


def plot_feature_values(
    samples: pd.DataFrame,
    draw_values: Callable[[Axes, pd.Series, pd.Series], None],
    caption: str,
    panel_height: float,
) -> Plot | None:
    """Plot the leading features in a panel each. `draw_values` gets the values and the labels."""
    columns = samples.filter(regex="^value ").columns
    if columns.empty:
        return None

    def draw(panels: Any) -> None:
        titles = truncate_labels(columns.str.removeprefix("value "), 125)
        for axes, column, title in zip(np.ravel(panels), columns, titles, strict=False):
            draw_values(axes, samples[column], samples["label"])
            axes.set_xlabel(title, fontsize="medium")
            axes.locator_params("x", nbins=4)
        for axes in np.ravel(panels)[len(columns) :]:
            axes.remove()

    grid = (len(columns) + 1) // 2, min(len(columns), 2)
    caption += " These samples chose the features, so the figure overstates the association."
    return Plot(
        "feature_values", "The leading features", caption, draw, panel_height * grid[0], grid
    )


def draw_values_by_class(
    axes: Axes, values: pd.Series, labels: pd.Series, classes: Sequence[Any]
) -> None:
    """Draw one feature's values along x, in a row for each class, with the class's median."""
    jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(values))
    for row, label in enumerate(classes):
        in_class, color = labels == label, SERIES_COLORS[row % len(SERIES_COLORS)]
        draw_points(axes, values[in_class], row + jitter[in_class], len(values), color=color)
    rows = np.arange(len(classes))
    axes.vlines(values.groupby(labels).median()[list(classes)], rows - 0.4, rows + 0.4, TEXT_COLOR)
    is_labeled = axes.get_subplotspec().is_first_col()  # type: ignore[union-attr]
    axes.set_yticks(*(rows, truncate_labels(classes, 70)) if is_labeled else ([],))
    axes.set_ylim(len(classes) - 0.5, -0.5)


def plot_components(run: SavedRun, name: str, title: str, categories: pd.Series) -> Plot | None:
    """Plot the first two principal components, colored by each sample's entry in `categories`."""
    samples, fractions = run.samples, run.record.data.explained_variance
    if samples is None or not fractions:
        return None

    def draw(axes: Axes) -> None:
        groups = samples.groupby(categories, observed=True)
        labels = truncate_labels((category for category, _ in groups), 100)
        for index, (_, rows) in enumerate(groups):
            cycle, color = divmod(index, len(SERIES_COLORS))
            style = {"color": SERIES_COLORS[color], "marker": "o^sv"[cycle % 4]}
            draw_points(axes, rows["component 1"], rows["component 2"], len(samples), **style)
        axes.set_xlabel(f"Component 1 ({fractions[0]:.0%} of the variance)")
        axes.set_ylabel(f"Component 2 ({fractions[1]:.0%})")
        if len(labels) <= MAX_LEGEND_ENTRIES:
            scale = 5 / axes.lines[0].get_markersize()
            add_legend(axes, is_beside=True, handles=axes.lines, labels=labels, markerscale=scale)

    caption = (
        "All numeric features, standardized, before any adjustment for sites or confounds. The "
        "components use neither the label nor the selection."
    )
    return Plot(name, f"Principal components by {title}", caption, draw)


def plot_selection_frequency(run: SavedRun) -> Plot | None:
    if not (estimate := run.record.estimate):
        return None
    features, noise_frequency = run.features.set_index("feature"), estimate.noise_frequency
    top = features[features["selection_frequency"] > 0].nlargest(MAX_BARS, "selection_frequency")

    def draw(axes: Axes) -> None:
        _draw_bars(axes, top["selection_frequency"], np.where(top["selected"], BLUE, GRAY).tolist())
        axes.set(xlabel="Outer folds that selected it", xlim=(0, 1.02))
        axes.xaxis.set_major_formatter("{x:.0%}")
        if noise_frequency is not None:
            axes.axvline(noise_frequency, color=RED, linestyle="--", label="Noise")
        handles = [Patch(color=BLUE, label="Final subset"), Patch(color=GRAY, label="Not in it")]
        add_legend(axes, handles=[*handles, *axes.lines])

    limit = "every fold" if noise_frequency is None else f"{noise_frequency:.0%} of them"
    caption = (
        f"The search was repeated on {len(estimate.subset_sizes):,} training sets. They overlap, "
        f"so pure noise can be selected in {limit}, and a frequency up to that is no support for a "
        "feature. One that few selected is unlikely to be selected again on new data."
    ) + _describe_truncation(len(estimate.selection_frequency), "most often selected")
    title, height = "How often each feature was selected", _get_bar_height(len(top))
    return Plot("selection_frequency", title, caption, draw, height, is_supplementary=True)


def plot_weights(run: SavedRun, directions: Sequence[str]) -> Plot | None:
    """Plot the largest weights. `directions` names what a negative and a positive one favor."""
    if (weights := run.weights) is None:
        return None
    is_signed = weights.shape[1] == 1
    values = weights.iloc[:, 0] if is_signed else np.sqrt((weights**2).mean(axis=1))
    top = values.sort_values(key=abs, ascending=False, kind="stable")[:MAX_BARS]

    def draw(axes: Axes) -> None:
        _draw_bars(axes, top, np.where(top > 0, BLUE, RED).tolist())
        axes.set_xlabel("Weight" if is_signed else "Root mean square weight")
        axes.locator_params("x", nbins=5)
        if is_signed:
            axes.axvline(0, color=TEXT_COLOR, linewidth=0.6)
            labels = [f"Towards {label}" for label in truncate_labels(directions, 80)]
            add_legend(axes, handles=[Patch(color=RED), Patch(color=BLUE)], labels=labels)

    caption = (
        f"The linear SVM’s weights on the scaled features{'' if is_signed else ', over all pairs'}"
        ". Correlated features share their weight. The values are in weights.csv."
    ) + _describe_truncation(len(weights), "largest")
    height = _get_bar_height(len(top))
    return Plot("weights", "Weights of the final model", caption, draw, height, (1, 1), True)


def _draw_bars(axes: Axes, values: pd.Series, colors: list[str]) -> None:
    axes.barh(range(len(values)), values, 0.7, color=colors)
    axes.set_yticks(range(len(values)), truncate_labels(values.index, 180))
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")


def _get_bar_height(n_bars: int) -> float:
    return 0.8 + min(0.28 * n_bars, 2.5)


def _describe_truncation(n_bars: int, criterion: str) -> str:
    return f" The {MAX_BARS} {criterion} of {n_bars:,} are shown." if n_bars > MAX_BARS else ""
