"""The two consoles. They print text verbatim: no markup, emoji codes or highlighting."""

import re

from rich.console import Console

# Soft wrapping keeps a long path or message on one line, so that it can be copied or searched for.
stdout_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr_console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def escape_control_characters(text: str) -> str:
    """Replace control characters, which a terminal would execute, with escape sequences."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def print_lines(console: Console, *lines: str) -> None:
    """Print lines that may contain users' text."""
    console.print(*map(escape_control_characters, lines), sep="\n")
