"""The default positive class of a binary problem."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

# Words that negate the rest of a name: "non-responder", "no relapse", "HPV negative".
_NEGATIONS = frozenset(
    {"no", "non", "not", "without", "never", "none", "neg", "negative", "absent", "false", "free"}
)
_CONTROL_WORDS = frozenset(
    {"control", "controls", "ctrl", "ctl", "ctr", "con", "cont", "hc", "nc", "cn", "td", "tdc"}
    | {"normal", "norm", "healthy", "health", "well", "unaffected", "typical"}
    | {"neurotypical", "wt", "wild", "wildtype", "sham", "placebo", "vehicle", "mock"}
    | {"untreated", "uninfected", "unexposed", "baseline", "reference"}
    | {"gesund", "kontrolle", "sano", "sain", "témoin", "controle"}
)
# The milder of two conditions: negative beside "malignant", but positive beside "healthy".
_MILD_WORDS = frozenset({"benign", "low", "alive", "live", "living", "survived", "良性"})
_NEGATING_PREFIXES = ("no", "non", "not", "un", "非", "无", "未", "不")
# Chinese and Japanese names have no word separators.
_CONTROL_SUBSTRINGS = ("对照", "對照", "対照", "正常", "健康", "健常", "阴性", "陰性")
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\dA-Z_]*|\d+")


def get_default_positive_class(classes: Sequence[Any]) -> Any:
    """Return the class that is not named like a control, or else the second one.

    Parameters
    ----------
    classes : sequence
        The class labels, sorted.

    Returns
    -------
    label or None
        None unless there are exactly two classes.
    """
    if len(classes) != 2:
        return None
    first, second = classes
    if not (isinstance(first, str) and isinstance(second, str)):
        return second
    return first if _score_control(second, first) > _score_control(first, second) else second


def is_control_class(name: str) -> bool:
    """Whether `name` is that of a control group, such as "HC" or "healthy controls"."""
    return bool(_CONTROL_WORDS.intersection(_split_words(name))) or any(
        substring in name for substring in _CONTROL_SUBSTRINGS
    )


def _score_control(name: str, other_name: str) -> int:
    """Return 2 for a control, 1 for a negation or a mild condition, -1 for a negated control."""
    name, other_name = (unicodedata.normalize("NFKC", text).strip() for text in (name, other_name))
    words, other_words = _split_words(name), _split_words(other_name)
    is_negated = (
        bool(_NEGATIONS.intersection(words))
        or name.endswith(("-", "−", "(-)"))
        or "".join(words) in [prefix + "".join(other_words) for prefix in _NEGATING_PREFIXES]
    )
    if is_control_class(name):
        # "negative control" is a control; "not healthy" is the opposite of one.
        return -1 if name.startswith(("非", "不")) or words[:1] in (["non"], ["not"]) else 2
    return 1 if is_negated or _MILD_WORDS.intersection(words) else 0


def _split_words(name: str) -> list[str]:
    """Split at separators, digits and camelCase boundaries."""
    return [word.casefold() for word in _WORD.findall(name)]
