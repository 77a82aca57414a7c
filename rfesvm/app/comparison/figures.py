"""The figures of a comparison: the nested estimates, and their curves by size."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from rfesvm.app.comparison.grouping import RunComparison
from rfesvm.app.comparison.tables import format_row_label, list_table_rows
from rfesvm.formatting import format_list
from rfesvm.report import plotting
from rfesvm.report.plotting import BLUE, GRAY, RED, TEXT_COLOR, Plot, truncate_labels
from rfesvm.results.files import COMPARISON_NAME

# Beyond these limits the figure is unreadable. comparison.csv has every run.
MAX_ROWS, MAX_TABLES = 30, 8
_ROW_HEIGHT, _LABEL_WIDTH, _TITLE_WIDTH = 0.21, 150, 380  # inches, points, points


def plot_estimates(comparisons: Sequence[RunComparison]) -> Plot:
    """Plot each row's nested estimate, under its table's title and beside its chance line."""
    tables = [(item, list_table_rows(item)[:MAX_ROWS]) for item in comparisons[-MAX_TABLES:]]
    n_lines = sum(1 + len(rows) + bool(item.corrected) for item, rows in tables)

    def draw(axes: Axes) -> None:
        ticks: dict[int, tuple[str, str]] = {}
        line = 0
        for item, rows in tables:
            (title,) = truncate_labels([item.title], _TITLE_WIDTH)
            xycoords = "figure fraction", "data"
            heading = axes.annotate(title, (0.01, line), xycoords=xycoords, weight="bold")
            heading.set(in_layout=False, verticalalignment="center", backgroundcolor="white")
            entries = [("The best, corrected", item.corrected, RED, "")] if item.corrected else []
            for row in filter(lambda row: row.estimates, rows):
                is_leading = row is item.rows[0] and len(rows) > 1
                color = BLUE if is_leading else TEXT_COLOR
                entries.append((format_row_label(row), row.score, color, f"{row.size:,.0f}"))
            if estimate := item.record.estimate:
                axes.vlines(
                    estimate.chance, line + 0.5, line + len(entries) + 0.5, GRAY, "--", lw=1
                )
            labels = truncate_labels([entry[0] for entry in entries], _LABEL_WIDTH)
            for label, (_, score, color, size) in zip(labels, entries, strict=True):
                ticks[line := line + 1] = label, size
                axes.hlines(line, score.interval[0], score.interval[1], color, lw=1)
                axes.plot(score.value, line, "o", color=color)
            line += 1
        metrics = format_list(dict.fromkeys(item.task.primary_label for item, _ in tables), "or")
        axes.set(ylim=(line - 0.4, -0.6), xlabel=f"Nested {metrics}, with its 95% interval")
        sizes = axes.secondary_yaxis("right", ylabel="Features")
        for column, side in enumerate((axes, sizes)):
            side.set_yticks(list(ticks), [texts[column] for texts in ticks.values()])
            side.tick_params(axis="y", length=0)
            side.spines[["left", "right"]].set_visible(False)

    caption = "The dashed line is chance. The numbers are in comparison.csv."
    return Plot(COMPARISON_NAME, "Nested estimates", caption, draw, 0.6 + _ROW_HEIGHT * n_lines)


def plot_size_curves(comparison: RunComparison, name: str) -> Plot | None:
    """Overlay the nested estimates by size: of the configurations, or of a single one's runs."""
    rows = comparison.rows if len(comparison.rows) > 1 else comparison.run_rows
    rows = [row for row in rows if any(item.by_size for item in row.estimates)]
    rows, task = rows[: plotting.MAX_LEGEND_ENTRIES], comparison.task
    if len(rows) < 2:
        return None

    def draw(axes: Axes) -> None:
        sizes: list[int] = []
        for row, label in zip(rows, truncate_labels([row.label for row in rows], 120), strict=True):
            points = pd.DataFrame([point for item in row.estimates for point in item.by_size])
            curve = points.groupby("size")[task.primary_metric].mean()
            axes.plot(curve.index, curve.to_numpy(), marker=".", label=label)
            sizes += curve.index.tolist()
        axes.axhline(rows[0].estimates[0].chance, color=GRAY, linestyle="--", linewidth=1)
        axes.set_ylabel(f"Nested {task.primary_label}")
        plotting.set_size_axis(axes, sizes)
        plotting.add_legend(axes, is_beside=True)

    caption = "The dashed line is chance. The highest point is inflated by being picked."
    return Plot(name, "Nested estimate by size", caption, draw)
