"""Bar charts of the features: selection frequency and weight."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.report.figures.chart import BLUE, GRAY, RED, Axis, Chart, make_axis, truncate_labels
from rfesvm.report.figures.rendering import TEXT_COLOR, Polygon
from rfesvm.report.formatting import format_class

MAX_BARS = 15


def draw_selection_frequency(features: pd.DataFrame) -> Chart:
    """Draw the features that the outer folds selected most often."""
    top = features[features["selection_frequency"] > 0].nlargest(MAX_BARS, "selection_frequency")
    ticks = {step / 5: f"{step / 5:.0%}" for step in range(6)}
    chart = _draw_bars(
        top.set_index("feature")["selection_frequency"],
        [BLUE if selected else GRAY for selected in top["selected"]],
        Axis("Outer folds that selected it", 0, 1, ticks, has_grid=True),
    )
    _add_color_legend(chart, {"In the final subset": BLUE, "Not in it": GRAY})
    return chart


def draw_weights(weights: pd.DataFrame, classes: Sequence[Any]) -> Chart:
    """Draw the largest weights; `weights` has a column for each pair of classes."""
    if len(classes) > 2:
        top = np.sqrt((weights**2).mean(axis=1)).nlargest(MAX_BARS)
        x_axis = make_axis("Root mean square weight", 0, 1.05 * top.max() or 1, has_grid=True)
        return _draw_bars(top, [BLUE] * len(top), x_axis)
    top = weights.iloc[:, 0].sort_values(key=abs, ascending=False, kind="stable")[:MAX_BARS]
    limit = 1.08 * top.abs().max() or 1
    colors = [BLUE if weight > 0 else RED for weight in top]
    chart = _draw_bars(top, colors, make_axis("Weight", -limit, limit, has_grid=True))
    chart.add_line(0, [chart.y_axis.low, chart.y_axis.high], TEXT_COLOR, width=0.6)
    (first, second), _ = truncate_labels(map(format_class, classes), 110)
    _add_color_legend(chart, {f"Towards {first}": RED, f"Towards {second}": BLUE})
    return chart


def _draw_bars(values: pd.Series, colors: Sequence[str], x_axis: Axis) -> Chart:
    labels, label_width = truncate_labels(values.index, 210)
    chart = Chart(
        x_axis,
        Axis("", len(values) - 0.35, -0.5),
        height=59 + min(20 * len(values), 179),
        left=max(label_width + 13, 45),
        right=17,
    )
    for row, (label, value, color) in enumerate(zip(labels, values, colors, strict=True)):
        chart.add_band([0, value], row - 0.35, row + 0.35, color)
        chart.add_text(x_axis.low, row, label, (-6, 0), anchor="end")
    return chart


def _add_color_legend(chart: Chart, colors: dict[str, str]) -> None:
    no_points = np.empty((0, 2))
    chart.add_legend_above({label: Polygon(no_points, color) for label, color in colors.items()})
