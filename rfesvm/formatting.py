"""Format numbers, names and lists for messages, reports and the command's output."""

from collections.abc import Iterable, Sequence
from typing import Any

MAX_LISTED_ITEMS = 10
_MAX_QUOTED_LENGTH = 100


def format_count(count: int, noun: str) -> str:
    """Return "1 sample" or "1,200 samples"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[Any], conjunction: str = "and", limit: int | None = None) -> str:
    """Return "a, b and c", or beyond `limit` items "a, b and 3 more"."""
    texts = [str(item) for item in items]
    if limit is not None and len(texts) > limit:
        texts[limit:] = [f"{len(texts) - limit:,} more"]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"


def format_quoted_list(
    names: Iterable[object], conjunction: str = "and", limit: int | None = MAX_LISTED_ITEMS
) -> str:
    """Return "'a', 'b' and 'c'" for users' text."""
    return format_list(map(quote_text, names), conjunction, limit)


def quote_text(text: object) -> str:
    """Quote users' text for a message, truncated and without control characters."""
    printable = replace_control_characters(str(text)[:_MAX_QUOTED_LENGTH])
    return f"'{printable}...'" if len(str(text)) > _MAX_QUOTED_LENGTH else f"'{printable}'"


def replace_control_characters(text: str) -> str:
    """Replace each character that a terminal would interpret with a space."""
    return "".join(character if character.isprintable() else " " for character in text)


def capitalize_first(text: str) -> str:
    """Capitalize the first character. Unlike `str.capitalize`, this leaves "AUC" unchanged."""
    return text[:1].upper() + text[1:]


def format_parameter(value: float) -> str:
    """Return "1" for 1.0, with up to six significant digits."""
    return f"{value:g}"


def format_measurement(value: float) -> str:
    """Return three significant digits, or all the digits before the decimal point."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:z.3g}"
    return text.replace("-", "−")


def format_score(value: float, sign: str = "", decimals: int = 3) -> str:
    """Return `value` with a true minus sign, and never −0.000. `sign` may be "+"."""
    return f"{value:{sign}z.{decimals}f}".replace("-", "−")


def format_search_score(value: float) -> str:
    """Format a score, or an error in the label's unit, which may be far below 0.001."""
    return format_measurement(value) if 0 < abs(value) < 0.01 else format_score(value)


def format_interval(interval: Sequence[float], sign: str = "") -> str:
    """Return "0.612 to 0.845"."""
    return " to ".join(format_score(limit, sign) for limit in interval)


def format_estimate(value: float, interval: Sequence[float] | None, sign: str = "") -> str:
    """Return "0.731 (95% CI 0.612 to 0.845)", or the value alone if `interval` is None."""
    text = format_score(value, sign)
    return text if interval is None else f"{text} (95% CI {format_interval(interval, sign)})"


def format_p_value(value: float) -> str:
    """Return two significant digits, or "<0.001"."""
    return "<0.001" if value < 0.001 else f"{value:.2g}"


def format_significance(p_value: float) -> str:
    """Return "p = 0.03" or "p < 0.001"."""
    return "p < 0.001" if p_value < 0.001 else f"p = {format_p_value(p_value)}"


def format_class(label: Any) -> str:
    """Return a class's name for a sentence, in which a bare 0 or 1 would be unclear."""
    return label if isinstance(label, str) else f"class {label}"
