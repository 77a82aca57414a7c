"""Render the HTML templates, and write a page with its figures."""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from rfesvm import formatting
from rfesvm.report.plotting import Plot
from rfesvm.report.tasks import get_presentation
from rfesvm.results import write_atomically
from rfesvm.results.files import FIGURES_DIRECTORY, REPORT_FILE

# A long name may wrap after a separator. A decimal point is none.
_BREAK_POINT = re.compile(r"(?<=[_\-/:|,;=\\])(?=\w)|(?<=\.)(?=[^\W\d])")
_MAX_UNBROKEN_LENGTH = 20


def write_page(
    template: str, output_directory: str | Path, figures: Sequence[Plot] = (), **context: Any
) -> None:
    """Write report.html from `template`, and each figure's SVG and PNG file."""
    directory = Path(output_directory)
    figure_directory = directory / FIGURES_DIRECTORY
    (figure_directory if figures else directory).mkdir(parents=True, exist_ok=True)
    for figure in figures:
        for suffix, content in figure.files.items():
            write_atomically(figure_directory / f"{figure.name}.{suffix}", content)
    write_atomically(directory / REPORT_FILE, render_template(template, figures=figures, **context))


def render_template(template: str, **context: Any) -> str:
    """Return the HTML of `template`. Every value is escaped."""
    return get_environment().get_template(template).render(**context)


@cache
def get_environment() -> Environment:
    """Return the Jinja environment, which caches the compiled templates."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        base64=lambda content: b64encode(content).decode(),
        count_of=formatting.format_count,
        interval=formatting.format_interval,
        name=mark_up_name,
        percent=lambda fraction, decimals=0: f"{fraction:.{decimals}%}",
        score=formatting.format_score,
        search_score=formatting.format_search_score,
    )
    environment.globals.update(get_presentation=get_presentation)
    return environment


def mark_up_name(name: Any) -> Markup:
    """Return a user's name as HTML that wraps at its separators."""
    text = str(name)
    if len(text) <= _MAX_UNBROKEN_LENGTH:
        return Markup("<bdi>{}</bdi>").format(text)
    parts = Markup("<wbr>").join(_BREAK_POINT.split(text))
    return Markup('<bdi title="{}">{}</bdi>').format(text, parts)
