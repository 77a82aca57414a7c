"""Format the results of studies as Markdown."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

DOCS = Path(__file__).parents[2] / "docs"


def format_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Return a Markdown table whose headings are the keys of the first row."""
    headings = list(rows[0])
    lines = [headings, ["---"] * len(headings), *([row[key] for key in headings] for row in rows)]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)


def write_table(page: Path, name: str, table: str) -> None:
    """Replace the text between the two markers called `name`, or append both to `page`."""
    start, end = f"<!-- {name}: start -->\n", f"\n<!-- {name}: end -->\n"
    before, _, rest = (page.read_text("utf-8") if page.exists() else "").partition(start)
    page.write_text(before + start + table + end + rest.partition(end)[2], "utf-8")


def format_mean_and_error(values: ArrayLike, sign: str = "") -> str:
    """Return "mean ± standard error". `sign` is the sign option of a format specification."""
    values = np.asarray(values, dtype=float)
    return f"{values.mean():{sign}.3f} ± {values.std(ddof=1) / len(values) ** 0.5:.3f}"


def format_coverage(pairs: Sequence[tuple[Sequence[float], float]]) -> str:
    """Return "coverage (median width)" for pairs of an interval and a true value."""
    if not pairs:
        return ""
    low, high, true = np.transpose([(*interval, value) for interval, value in pairs])
    return f"{np.mean((low <= true) & (true <= high)):.1%} ({np.median(high - low):.2f})"
