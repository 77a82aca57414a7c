"""The figures of a continuous outcome's held-out predictions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rfesvm.evaluation.results import Performance
from rfesvm.report.plotting import BLUE, GRAY, Plot, add_legend, draw_points, truncate_labels

_MAX_SITES = 30


def plot_predicted_observed(predictions: pd.DataFrame, source: str, label: str) -> Plot:
    observed, predicted = predictions["label"], predictions["prediction"]

    def draw(axes: Axes) -> None:
        limits = predictions[["label", "prediction"]].stack().agg(["min", "max"])
        axes.plot(limits, limits, "--", color=GRAY, linewidth=0.9)
        draw_points(axes, observed, predicted, len(observed), color=BLUE)
        (name,) = truncate_labels([label], 120)
        axes.set(xlabel=f"Observed {name}", ylabel=f"Predicted {name}", box_aspect=1)

    caption = f"From {source}. Perfect predictions lie on the diagonal."
    return Plot("predicted_observed", "Predicted against observed", caption, draw)


def plot_residuals(predictions: pd.DataFrame, source: str, label: str) -> Plot:
    observed, predicted = predictions["label"], predictions["prediction"]

    def draw(axes: Axes) -> None:
        axes.axhline(0, linestyle="--", color=GRAY, linewidth=0.9)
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
