"""The style that all figures share, and their SVG and PNG files."""

import io
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.rcsetup import cycler
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

from rfesvm.formatting import replace_control_characters

# Okabe and Ito's palette, whose colors readers with color blindness can distinguish.
BLUE, RED, GRAY, TEXT_COLOR = "#0072b2", "#d55e00", "#a4aeb8", "#1d2730"
SERIES_COLORS = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", TEXT_COLOR)
MAX_LEGEND_ENTRIES = 2 * len(SERIES_COLORS)
# In inches. The width is 140 mm, or 1.5 journal columns.
WIDTH, HEIGHT = 5.5, 3.3

_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")
_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC"),
    *("Microsoft YaHei", "PingFang SC", "Hiragino Sans GB", "Arial Unicode MS"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback", "SimHei"),
)
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.labelsize": 9.5,
    "axes.linewidth": 0.6,
    "axes.prop_cycle": cycler(linestyle=["-", "--"]) * cycler(color=SERIES_COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,  # a fixed position, which Matplotlib need not measure on each draw
    "figure.dpi": 300,
    "font.sans-serif": _FONTS,
    "font.size": 8.5,
    "grid.color": "#e6eaee",
    "legend.columnspacing": 1.2,
    "legend.frameon": False,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # editable text
    "svg.hashsalt": "rfesvm",  # equal figures give equal files
    "text.color": TEXT_COLOR,
    "text.parse_math": False,  # users' names may contain $
}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}, "dpi": 150},
    "png": {"pil_kwargs": {"compress_type": zlib.Z_RLE}},  # the quickest, and small for line art
}
_MAX_LABEL_LENGTH = 100
_MAX_SIZE_TICKS = 10
_MAX_VECTOR_POINTS = 300


@dataclass(frozen=True)
class Plot:
    """A figure of a report. A supplementary one is shown after the methods.

    `draw` receives what `Figure.subplots(*grid)` returns: one `Axes`, or an array of them.
    """

    name: str  # of its files, which are documented
    title: str
    caption: str
    draw: Callable[[Any], None]
    height: float = HEIGHT
    grid: tuple[int, int] = (1, 1)
    is_supplementary: bool = False

    def build_figure(self) -> Figure:
        """Return the Matplotlib figure, with its final layout."""
        with _use_style():
            figure = Figure(figsize=(WIDTH, self.height), layout="constrained")
            self.draw(figure.subplots(*self.grid))
            # With the engine attached, each saved format would compute the layout again.
            figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
            figure.set_layout_engine(None)
        return figure

    @cached_property
    def files(self) -> dict[str, bytes]:
        """The content of the figure's files, by suffix."""
        figure, files = self.build_figure(), {}
        with _use_style():
            for suffix, options in _SAVE_OPTIONS.items():
                figure.savefig(file := io.BytesIO(), format=suffix, **options)
                files[suffix] = file.getvalue()
        return files


def add_legend(axes: Axes, *, is_beside: bool = False, **options: Any) -> None:
    """Add a legend outside `axes`, where it hides no data: one column beside, or rows above."""
    if is_beside:
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), borderaxespad=0, **options)
    else:
        options = {"ncols": 4, "borderaxespad": 0.1} | options
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), **options)


def draw_points(
    axes: Axes, x: ArrayLike, y: ArrayLike, n_samples: int, color: str, marker: str = "o"
) -> None:
    """Draw a point per sample, in a figure of `n_samples`. Many are an image even in the SVG."""
    size, is_image = np.clip(45 / n_samples**0.5, 1.5, 4.5), n_samples > _MAX_VECTOR_POINTS
    axes.plot(x, y, marker, color=color, markersize=size, mew=0, alpha=0.7, rasterized=is_image)


def set_size_axis(axes: Axes, sizes: Sequence[int]) -> None:
    """Make the x axis logarithmic in the number of features, with ticks at powers of two."""
    low, high = min(sizes), max(sizes)
    n_powers = int(high).bit_length()
    powers = 2 ** np.arange(0, n_powers, n_powers // _MAX_SIZE_TICKS + 1)
    gap = (high / low) ** 0.09  # so that no label crowds the first or the last
    ticks = sorted({low, *powers[(low * gap < powers) & (powers * gap < high)].tolist(), high})
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.minorticks_off()
    axes.set_xlabel("Number of features")


def truncate_labels(names: Iterable[Any], max_width: float) -> list[str]:
    """Return distinct one-line labels, cut in the middle to `max_width` points.

    Call it inside `Plot.draw`, where the figures' font applies.
    """
    labels, counts = [], Counter[str]()
    for name in names:
        label = text = " ".join(replace_control_characters(str(name)).split()) or " "
        length = min(len(text), _MAX_LABEL_LENGTH)
        while (width := measure_label(label[:_MAX_LABEL_LENGTH])) > max_width and length > 2:
            length = int(np.clip(length * max_width / width, 2, length - 1))
            label = f"{text[: length - length // 2]}…{text[-(length // 2) :]}"
        counts[label] += 1
        # Two names may differ only in the part that was cut.
        labels.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
    return labels


def measure_label(label: str) -> float:
    """Return the width of `label` in points."""
    return text_to_path.get_text_width_height_descent(label, FontProperties(), ismath=False)[0]


@contextmanager
def _use_style() -> Iterator[None]:
    """Apply rfesvm's style, whatever the user's matplotlibrc says."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        mpl.rcParams["font.family"] = ["sans-serif", *_find_cjk_fonts()]
        # Only the PNG depends on this machine's fonts, and Matplotlib warns once per character.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@cache
def _find_cjk_fonts() -> list[str]:
    installed = set(fontManager.get_font_names())
    return [name for name in _CJK_FONTS if name in installed][:1]
