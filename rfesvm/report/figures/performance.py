"""Figures of held-out performance, for a nested estimate or an external cohort."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from rfesvm.evaluation.results import PermutationTest, ProbabilityCurves, RocCurve
from rfesvm.report.figures.chart import (
    BLUE,
    CLASS_COLORS,
    GRAY,
    HEIGHT,
    LABEL_SIZE,
    RED,
    Axis,
    Chart,
    Line,
    make_axis,
    truncate_labels,
)
from rfesvm.report.figures.rendering import TEXT_COLOR, WIDTH, Text
from rfesvm.report.formatting import format_score, format_significance

_CURVE_STYLES = list(product((False, True), CLASS_COLORS))
_MAX_CLASSES_WITH_COUNTS = 12
_SQUARE_SIDE = HEIGHT - 45
_LIGHTEST_CELL = "#f3f7fa"


def draw_roc_curves(curves: Sequence[RocCurve], auc: float) -> Chart:
    """Draw the ROC curve of the positive class, or of each class."""
    chart = _make_square_chart("1 − specificity", "Sensitivity", len(curves))
    chart.add_line([0, 1], [0, 1], GRAY, width=0.9, dashed=True)
    if len(curves) == 1:
        chart.add_band(curves[0]["fpr"], 0, curves[0]["tpr"], BLUE, opacity=0.08)
    _add_class_curves(chart, [(curve["name"], curve["fpr"], curve["tpr"]) for curve in curves])
    prefix = "AUC" if len(curves) == 1 else "Mean AUC"
    chart.add_text(0.97, 0.06, f"{prefix} {format_score(auc)}", anchor="end", size=LABEL_SIZE)
    return chart


def draw_calibration(curves: Sequence[ProbabilityCurves]) -> Chart:
    """Draw the observed fraction of a class against its predicted probability."""
    chart = _make_square_chart("Predicted probability", "Observed fraction", len(curves))
    chart.add_line([0, 1], [0, 1], GRAY, width=0.9, dashed=True)
    if len(curves) == 1:
        bins = zip(curves[0]["mean_predicted"], curves[0]["observed_intervals"], strict=True)
        for probability, interval in bins:
            chart.add_line(probability, interval, BLUE, width=0.7)
    series = [(item["name"], item["mean_predicted"], item["observed_fraction"]) for item in curves]
    for line, (_, x, y) in zip(_add_class_curves(chart, series), series, strict=True):
        chart.add_markers(x, y, line.color, diameter=5 if len(curves) == 1 else 3.5)
    return chart


def draw_precision_recall(curves: Sequence[ProbabilityCurves]) -> Chart:
    """Draw precision against recall, as steps whose area is the average precision."""
    chart = _make_square_chart("Recall (sensitivity)", "Precision", len(curves))
    if len(curves) == 1:
        chart.add_line([0, 1], curves[0]["prevalence"], GRAY, width=0.9, dashed=True)
    series = [
        (item["name"], np.repeat([0, *item["recall"]], 2)[1:-1], np.repeat(item["precision"], 2))
        for item in curves
    ]
    _add_class_curves(chart, series)
    return chart


def draw_decision_curve(curves: Sequence[ProbabilityCurves]) -> Chart:
    """Draw net benefit against the threshold probability."""
    high = 1.08 * max(curve["prevalence"] for curve in curves)
    low = -0.25 * high
    chart = Chart(
        make_axis("Threshold probability", 0, 1),
        make_axis("Net benefit", low, high, has_grid=True),
        right=14 if len(curves) == 1 else 130,
    )
    treat_none = chart.add_line([0, 1], 0, TEXT_COLOR, width=0.8)

    def mask_below_axis(values: list[float]) -> np.ndarray:
        return np.where(np.array(values) >= low, values, np.nan)

    series = [
        (curve["name"], curve["thresholds"], mask_below_axis(curve["net_benefit"]))
        for curve in curves
    ]
    lines = _add_class_curves(chart, series)
    if len(curves) == 1:
        benefit = mask_below_axis(curves[0]["net_benefit_treat_all"])
        treat_all = chart.add_line(curves[0]["thresholds"], benefit, RED, width=1, dashed=True)
        chart.add_legend_above(
            {"Model": lines[0], "Treat all": treat_all, "Treat none": treat_none}
        )
    return chart


def draw_confusion_matrix(confusion: list[list[int]], classes: Sequence[Any]) -> Chart:
    """Draw the counts of true against predicted class, shaded by the fraction of the true class."""
    counts = np.array(confusion)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    n_classes = len(counts)
    labels, label_width = truncate_labels(classes, 120)
    available_width = WIDTH - label_width - 44
    grid_height = min(max(_SQUARE_SIDE, 11.5 * n_classes), available_width)
    grid_width = min(1.25 * grid_height, available_width)
    rotation = 40 if n_classes <= _MAX_CLASSES_WITH_COUNTS else 90
    if label_width < grid_width / n_classes - 4:
        rotation = 0
    bottom = 35 + label_width * np.sin(np.radians(rotation))
    left = (WIDTH - grid_width + label_width + 22) / 2
    chart = Chart(
        Axis("Predicted class", 0, n_classes),
        Axis("", n_classes, 0),
        height=grid_height + bottom + 10,
        left=left,
        right=WIDTH - left - grid_width,
        top=10,
        bottom=bottom,
    )
    title_position = left - label_width - 17, bottom + grid_height / 2
    chart.shapes.append(Text(*title_position, "True class", "middle", LABEL_SIZE, rotation=90))
    anchor = "end" if rotation else "middle"
    for index, label in enumerate(labels):
        chart.add_text(0, index + 0.5, label, (-5, 0), anchor="end")
        chart.add_text(index + 0.5, n_classes, label, (0, -8), anchor=anchor, rotation=rotation)
    for (row, column), count in np.ndenumerate(counts):
        _add_confusion_cell(chart, row, column, count, fractions[row, column], n_classes)
    return chart


def draw_permutation_null(test: PermutationTest) -> Chart:
    """Draw the histogram of scores under permuted labels, and the observed score."""
    counts, edges = np.histogram(test["null"], np.linspace(0, 1, 41))
    y_axis = make_axis("Permutations", 0, 1.05 * counts.max(), has_grid=True, is_integer=True)
    chart = Chart(make_axis("Nested balanced accuracy", 0, 1), y_axis)
    null = chart.add_band(np.repeat(edges, 2)[1:-1], 0, np.repeat(counts, 2), GRAY)
    observed = chart.add_line(test["observed"], [0, y_axis.high], RED)
    observed_label = f"True labels ({format_significance(test['p_value'])})"
    chart.add_legend_above({"Permuted labels": null, observed_label: observed})
    return chart


def _make_square_chart(x_label: str, y_label: str, n_curves: int) -> Chart:
    left = 50 if _has_legend(n_curves) else (WIDTH - _SQUARE_SIDE) / 2 + 14
    axes = make_axis(x_label, -0.015, 1.015), make_axis(y_label, -0.015, 1.015)
    return Chart(*axes, left=left, right=WIDTH - left - _SQUARE_SIDE, top=10)


def _has_legend(n_curves: int) -> bool:
    return 1 < n_curves <= len(_CURVE_STYLES)


def _add_class_curves(chart: Chart, series: Sequence[tuple[str, Any, Any]]) -> list[Line]:
    """Add a line for each (class name, x, y), and a legend if their styles are distinct."""
    lines = []
    for index, (_, x, y) in enumerate(series):
        dashed, color = _CURVE_STYLES[index % len(_CURVE_STYLES)]
        lines.append(chart.add_line(x, y, color, dashed=dashed))
    if _has_legend(len(series)):
        labels, _ = truncate_labels((name for name, *_ in series), WIDTH - chart.right - 48)
        chart.add_legend_beside(dict(zip(labels, lines, strict=True)))
    return lines


def _add_confusion_cell(
    chart: Chart, row: int, column: int, count: int, fraction: float, n_classes: int
) -> None:
    shade = (1 - fraction) * np.array(to_rgb(_LIGHTEST_CELL)) + fraction * np.array(to_rgb(BLUE))
    gap = 0.003 * min(n_classes, 20)
    chart.add_band([column + gap, column + 1 - gap], row + gap, row + 1 - gap, to_hex(tuple(shade)))
    color = "#ffffff" if fraction > 0.7 else TEXT_COLOR
    add_text = partial(chart.add_text, column + 0.5, row + 0.5, anchor="middle", color=color)
    if n_classes <= 3:
        add_text(f"{count:,}", (0, 7), size=11)
        add_text(f"{fraction:.0%}", (0, -7), size=11)
    elif count and n_classes <= _MAX_CLASSES_WITH_COUNTS:
        add_text(f"{count:,}", size=9)
