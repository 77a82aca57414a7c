"""Each task's figures of held-out performance, for a nested estimate or an external cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from rfesvm.evaluation.results import Performance
from rfesvm.formatting import format_score
from rfesvm.report.plotting import (
    BLUE,
    GRAY,
    HEIGHT,
    MAX_LEGEND_ENTRIES,
    RED,
    TEXT_COLOR,
    Plot,
    add_legend,
    draw_points,
    measure_label,
    truncate_labels,
)

_MAX_CLASSES_WITH_COUNTS, _MAX_CLASSES_WITH_FRACTIONS = 12, 3
_MAX_SITES = 30
_CELL_COLORS = LinearSegmentedColormap.from_list("cells", ["#f3f7fa", BLUE])
_REFERENCE_STYLE: dict[str, Any] = {"color": GRAY, "linewidth": 0.9, "linestyle": "--"}


def plot_roc_curves(scores: Performance, source: str) -> Plot | None:
    curves, auc = scores.roc_curves, scores.scores["roc_auc"]
    if not curves or auc is None:
        return None
    is_single = len(curves) == 1

    def draw(axes: Axes) -> None:
        _set_unit_square(axes, "1 − specificity", "Sensitivity")
        axes.plot([0, 1], [0, 1], **_REFERENCE_STYLE)
        _draw_class_curves(axes, curves, "fpr", "tpr")
        axes.text(0.97, 0.04, f"{'' if is_single else 'Mean '}AUC {format_score(auc)}", ha="right")

    detail = "Each class’s curve is the mean of its curves against each other class."
    if is_single:
        detail = f"The positive class is {curves[0]['name']}."
    return Plot(
        "roc_curves", f"ROC curve{'' if is_single else 's'}", f"From {source}. {detail}", draw
    )


def plot_confusion_matrix(scores: Performance, source: str, classes: Sequence[Any]) -> Plot:
    counts, n_classes = np.array(scores.confusion_matrix), len(classes)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def draw(axes: Axes) -> None:
        axes.pcolormesh(fractions, cmap=_CELL_COLORS, vmin=0, vmax=1, edgecolor="white", lw=0.5)
        labels, centers = truncate_labels(classes, 100), np.arange(n_classes) + 0.5
        is_crowded = max(map(measure_label, labels)) * n_classes > 180
        slant: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(centers, labels, **slant if is_crowded else {})
        axes.set_yticks(centers, labels)
        axes.set(xlabel="Predicted class", ylabel="True class", ylim=(n_classes, 0), box_aspect=0.8)
        axes.tick_params(length=0)
        axes.set_frame_on(False)
        for (row, column), count in np.ndenumerate(counts):
            fraction = fractions[row, column]
            text = f"{count:,}" if count and n_classes <= _MAX_CLASSES_WITH_COUNTS else ""
            if n_classes <= _MAX_CLASSES_WITH_FRACTIONS:
                text = f"{count:,}\n{fraction:.0%}"
            if text:
                color = "white" if fraction > 0.7 else TEXT_COLOR
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=color)

    caption = f"Counts of {source}. The shade is the fraction of the true class."
    height = float(np.clip(1 + 0.2 * n_classes, HEIGHT, 6))
    return Plot("confusion_matrix", "Confusion matrix", caption, draw, height)


def plot_calibration(curves: Sequence[Any], subject: str) -> Plot:
    def draw(axes: Axes) -> None:
        _set_unit_square(axes, "Predicted probability", "Observed fraction")
        axes.plot([0, 1], [0, 1], **_REFERENCE_STYLE)
        if len(curves) == 1:
            low, high = np.transpose(curves[0]["observed_intervals"])
            axes.vlines(curves[0]["mean_predicted"], low, high, BLUE, linewidth=0.7)
        _draw_class_curves(axes, curves, "mean_predicted", "observed_fraction", marker="o")

    caption = (
        f"{subject} Samples are binned by predicted probability; calibrated probabilities lie on "
        f"the diagonal.{' Bars are 95% confidence intervals.' if len(curves) == 1 else ''}"
    )
    return Plot("calibration", "Calibration", caption, draw)


def plot_precision_recall(curves: Sequence[Any], subject: str) -> Plot:
    def draw(axes: Axes) -> None:
        _set_unit_square(axes, "Recall (sensitivity)", "Precision")
        if len(curves) == 1:
            axes.axhline(curves[0]["prevalence"], **_REFERENCE_STYLE)
        # The area under these steps is the average precision.
        _draw_class_curves(axes, curves, "recall", "precision", drawstyle="steps-pre")

    if len(curves) == 1:
        subject += (
            f" The average precision is {format_score(curves[0]['average_precision'])}; the "
            f"dashed line is the prevalence, {format_score(curves[0]['prevalence'])}."
        )
    return Plot("precision_recall", "Precision and recall", subject, draw, is_supplementary=True)


def plot_decision_curve(curves: Sequence[Any], subject: str) -> Plot:
    def draw(axes: Axes) -> None:
        top = 1.08 * max(curve["prevalence"] for curve in curves)
        axes.set(xlabel="Threshold probability", ylabel="Net benefit")
        axes.set(xlim=(0, 1), ylim=(-0.25 * top, top))
        _draw_class_curves(axes, curves, "thresholds", "net_benefit")
        axes.axhline(0, color=TEXT_COLOR, linewidth=0.8, label="Treat none")
        if len(curves) == 1:
            axes.lines[0].set_label("Model")
            benefit = curves[0]["net_benefit_treat_all"]
            axes.plot(curves[0]["thresholds"], benefit, "--", c=RED, lw=1, label="Treat all")
            add_legend(axes)

    caption = (
        f"{subject} The net benefit of treating each sample whose probability exceeds the "
        "threshold. The model is useful where it lies above treating all and treating none."
    )
    return Plot("decision_curve", "Decision curve", caption, draw, is_supplementary=True)


def plot_predicted_observed(predictions: pd.DataFrame, source: str, label: str) -> Plot:
    observed, predicted = predictions["label"], predictions["prediction"]

    def draw(axes: Axes) -> None:
        limits = predictions[["label", "prediction"]].stack().agg(["min", "max"])
        axes.plot(limits, limits, **_REFERENCE_STYLE)
        draw_points(axes, observed, predicted, len(observed), color=BLUE)
        (name,) = truncate_labels([label], 120)
        axes.set(xlabel=f"Observed {name}", ylabel=f"Predicted {name}", box_aspect=1)

    caption = f"From {source}. Perfect predictions lie on the diagonal."
    return Plot("predicted_observed", "Predicted against observed", caption, draw)


def plot_residuals(predictions: pd.DataFrame, source: str, label: str) -> Plot:
    observed, predicted = predictions["label"], predictions["prediction"]

    def draw(axes: Axes) -> None:
        axes.axhline(0, **_REFERENCE_STYLE)
        draw_points(axes, predicted, observed - predicted, len(observed), color=BLUE)
        (name,) = truncate_labels([label], 200)
        axes.set(xlabel=f"Predicted {name}", ylabel="Observed − predicted")

    caption = (
        f"From {source}. A trend means that the predictions are biased in part of their range, and "
        "a changing spread that one prediction interval does not fit all samples."
    )
    return Plot("residuals", "Residuals", caption, draw)


def plot_site_errors(scores: Performance, source: str) -> Plot | None:
    metric = "mean_absolute_error"
    by_error = sorted(scores.by_site.items(), key=lambda item: -item[1][metric])
    sites = dict(by_error[:_MAX_SITES])
    if len(sites) < 2:
        return None

    def draw(axes: Axes) -> None:
        rows = np.arange(len(sites))
        errors = [site[metric] for site in sites.values()]
        intervals = [site["intervals"].get(metric, [np.nan] * 2) for site in sites.values()]
        low, high = np.transpose(intervals)
        axes.axvline(getattr(scores, metric), linestyle="--", color=GRAY, label="All sites")
        axes.hlines(rows, low, high, BLUE, linewidth=1)
        axes.plot(errors, rows, "o", color=BLUE, markersize=5)
        axes.set_yticks(rows, truncate_labels(sites, 140))
        axes.set(xlabel="Mean absolute error", xlim=(0, None), ylim=(len(sites) - 0.5, -0.5))
        add_legend(axes)

    caption = f"From {source}, with 95% confidence intervals."
    if len(by_error) > len(sites):
        caption += f" The {len(sites)} largest of {len(by_error):,} are shown."
    return Plot("site_errors", "Errors by site", caption, draw, max(2, 0.8 + 0.19 * len(sites)))


def _set_unit_square(axes: Axes, x_label: str, y_label: str) -> None:
    limits, ticks = (-0.015, 1.015), np.linspace(0, 1, 6)
    axes.set(xlabel=x_label, ylabel=y_label, xticks=ticks, yticks=ticks)
    axes.set(xlim=limits, ylim=limits, box_aspect=1)


def _draw_class_curves(
    axes: Axes, curves: Sequence[Mapping[str, Any]], x: str, y: str, **style: Any
) -> None:
    """Draw each class's curve, and a legend if there are several and their styles are distinct."""
    lines = [axes.plot(curve[x], curve[y], **style)[0] for curve in curves]
    if 1 < len(curves) <= MAX_LEGEND_ENTRIES:
        labels = truncate_labels((curve["name"] for curve in curves), 100)
        add_legend(axes, is_beside=True, handles=lines, labels=labels)
