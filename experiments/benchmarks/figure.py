"""The figure of the classic search's time for rfesvm and its peers."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

STYLES = {"rfesvm": ("#0072b2", "o"), "LIBSVM": ("#777777", "D"), "mlxtend": ("#d55e00", "s")}
TICKS = {0.01: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h"}


def draw_search_times(cases: list[tuple[str, float, dict[str, float]]], path: Path) -> None:
    """Plot (description, rfesvm's seconds, each peer's seconds) on a logarithmic axis."""
    times = pd.DataFrame({name: {"rfesvm": seconds} | peers for name, seconds, peers in cases}).T
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(times)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Time of the classic search, one core")
    axes.hlines(times.index, times["rfesvm"], times["mlxtend"], color="#dddddd", zorder=1)
    for tool, (color, marker) in STYLES.items():
        axes.scatter(times[tool], times.index, color=color, marker=marker, label=tool)
    for name, row in times.iterrows():
        label, position = f"{row['mlxtend'] / row['rfesvm']:,.0f}×", (row["mlxtend"], name)
        axes.annotate(label, position, (8, 0), textcoords="offset points", va="center")
    axes.set_xticks(list(TICKS), TICKS.values())
    axes.set_xlim(times.min(axis=None) / 2, times.max(axis=None) * 8)
    axes.invert_yaxis()
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=120)
