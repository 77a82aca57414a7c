"""Interpret column names, and match the names and patterns that users type."""

import difflib
import fnmatch
import re
import shlex
import unicodedata
from collections.abc import Sequence
from typing import Literal

from rfesvm.formatting import format_quoted_list, replace_control_characters

IdKind = Literal["subject", "row", "index", "counter", "other"]

# In order of decreasing confidence: a column "label" takes precedence over a column "group".
LABEL_NAMES = (
    {"label", "labels"},
    {"class", "classes", "classlabel", "classlabels", "classid", "labelid", "classification"}
    | {"target", "targets", "y", "gnd", "groundtruth", "标签", "类别", "分类"},
    {"diagnosis", "dx", "outcome", "response", "phenotype", "disease", "species", "诊断", "结局"},
    {"group", "status", "condition", "category", "type", "result", "分组", "组别"},
)

_LABEL_RANKS = {key: rank for rank, keys in enumerate(LABEL_NAMES) for key in keys}

_SUFFIX = r"(id|idx|index|no|nr|nbr|num|number|code|names?|identifier|#|编号|号|姓名)"
_SUBJECT = re.compile(
    rf"(subjects?|subj|patients?|participant|person|individual|donor|volunteer|animal|mouse|case"
    rf"|proband|患者|病人|受试者|病例){_SUFFIX}?|(pt|pat|sub|usubj|rat){_SUFFIX}"
    rf"|(fam|family|household|hh|twin|pair|child|mother){_SUFFIX}"
    r"|pid|rid|mrn|姓名|住院号|病历号"
)
_ROW_ID = re.compile(
    rf"id|uid|uuid|identifier|names?|编号|(sample|specimen|样本)(code)?{_SUFFIX}?|record{_SUFFIX}"
)
_SAVED_INDEX = re.compile(
    r"(?i)unnamed: \d+(\.\d+)?|__index_level_\d+__|level_0|index|\.\.\.\d+|row[ ._]?names?|序号"
)
_COUNTER = re.compile(
    rf"(idx|index|row|obs|observation|record|serial|order|seq){_SUFFIX}?|(s|sl|sr){_SUFFIX}"
    r"|no|nr|num|number|#"
)
_ENDS_IN_NUMBER_SIGN = re.compile(r"(?i)([\W_](no|nr|code|key)\.?|#)$")
_ENDS_IN_ID = re.compile(r"([\W_](?i:id)|[a-z]I[Dd])$|^(?i:id)[ _]")
_SUBJECT_WORD = re.compile(r"subj|patient|participant|donor")
_MAX_NAME_WORDS = 3


def make_name_key(name: str) -> str:
    """Normalize a name by removing its case, whitespace and separators."""
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", name).casefold())


def has_word(name: str, words: set[str]) -> bool:
    """Whether a short name, such as ``AGE_AT_SCAN`` or ``scanDate``, contains one of `words`."""
    tokens = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold())
    return len(tokens) <= _MAX_NAME_WORDS and not words.isdisjoint(tokens)


def get_label_rank(key: str) -> int | None:
    """Return the index in `LABEL_NAMES` of the set that contains a name's key, or None."""
    return _LABEL_RANKS.get(key)


def get_id_kind(name: str) -> IdKind | None:
    """Return the kind of id that a name suggests, or None."""
    key = make_name_key(name)
    if _SUBJECT.fullmatch(key):
        return "subject"
    if _ROW_ID.fullmatch(key):
        return "row"
    if _SAVED_INDEX.fullmatch(name):
        return "index"
    if _COUNTER.fullmatch(key) or _ENDS_IN_NUMBER_SIGN.search(name):
        return "counter"
    if _ENDS_IN_ID.search(name) and get_label_rank(key) is None:
        return "subject" if _SUBJECT_WORD.search(key) else "other"
    return None


def make_unique(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name: gene, gene (2), gene (3)."""
    used_names, counts, unique_names = set(names), dict[str, int](), []
    for name in names:
        unique_name = name
        while name in counts and unique_name in used_names:
            counts[name] += 1
            unique_name = f"{name} ({counts[name]})"
        counts.setdefault(name, 1)
        used_names.add(unique_name)
        unique_names.append(unique_name)
    return unique_names


class NameIndex:
    """Look up a name exactly or, if the match is unique, by its normalized key."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.keys = [make_name_key(name) for name in names]
        self._index_by_name = {name: index for index, name in enumerate(names)}
        self._index_by_key: dict[str, int | None] = {}
        for index, key in enumerate(self.keys):
            self._index_by_key[key] = None if key in self._index_by_key else index

    def find(self, name: object) -> int | None:
        """Return the index of `name`, or None."""
        index = self._index_by_name.get(str(name))
        return self._index_by_key.get(make_name_key(str(name))) if index is None else index

    def find_all(self, name: object) -> list[int]:
        """Return the index of `name` or else, if it has ``*`` or ``?``, those of its matches."""
        if (index := self.find(name)) is not None:
            return [index]
        # Brackets are literal, because names hold units such as [mg/l].
        pattern = re.compile(fnmatch.translate(str(name).replace("[", "[[]")), re.IGNORECASE)
        indexes = [index for index, text in enumerate(self.names) if pattern.match(text)]
        return indexes if re.search("[*?]", str(name)) else []

    def suggest(self, name: object) -> str:
        """Return a sentence that lists the closest names, or else the first ones."""
        name_by_key = dict(zip(self.keys, self.names, strict=True))
        close_keys = difflib.get_close_matches(make_name_key(str(name)), name_by_key)
        if not close_keys:
            return f"It has {format_quoted_list(self.names)}."
        return f"Did you mean {format_quoted_list([name_by_key[k] for k in close_keys], 'or')}?"


def format_setting(key: str, value: object) -> str:
    """Format ``data.KEY=VALUE`` as one shell word."""
    return shlex.quote(f"data.{key}={replace_control_characters(str(value))}")
