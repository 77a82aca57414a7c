"""Decide which spellings denote the same class, category or id."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from rfesvm.cells.cell_format import DEFAULT_FORMAT, MISSING_CODES, CellFormat

_DECIMAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?")
_INTEGER = re.compile(r"0*([0-9]+?)(\.0+)?")
# Pairs of alleles (Aa, A/a, AaBb) or of haplotypes (AB/ab), in which case denotes dominance.
_GENOTYPE = re.compile(r"(?i)(([a-z])[/|]?\2[ ,;_-]?)+|([a-z]{1,4})[/|]\3")
_MAX_SYMBOL_LENGTH = 2


def format_cell(value: object) -> str:
    """Return a typed value as a text file would store it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)


def normalize_whitespace(text: str) -> str:
    """Return `text` on one line, with single spaces and composed accents."""
    if text.isascii() and text.isprintable() and " " not in text:
        return text
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def _make_case_sensitive_key(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).split()).rstrip(".")


def make_class_key(text: str) -> str:
    """Return a key that ignores case, whitespace and the notation of a number."""
    key = _make_case_sensitive_key(text).casefold()
    return format(Decimal(key).normalize(), "f") if _DECIMAL.fullmatch(key) else key


def make_id_key(text: str) -> str:
    """Return a key under which 007, 7 and 7.0 are equal, but 1.1 and 1.10 differ."""
    key = _make_case_sensitive_key(text).casefold()
    return integer[1] if (integer := _INTEGER.fullmatch(key)) else key


def _make_category_key(text: str) -> str:
    return _make_case_sensitive_key(text) if _GENOTYPE.fullmatch(text) else make_class_key(text)


def _choose_key_function(spellings: Collection[str]) -> Callable[[str], str]:
    """Case is significant in genotypes, and in short symbols that differ in nothing else."""
    keys = {make_class_key(spelling) for spelling in spellings}
    is_one_symbol = len(keys) == 1 and len(key := min(keys)) <= _MAX_SYMBOL_LENGTH and key.isalpha()
    return _make_case_sensitive_key if is_one_symbol else _make_category_key


def unify_spellings(
    cells: Sequence[str],
    missing: Iterable[str] = (),
    make_key: Callable[[str], str] | None = None,
    categories: Sequence[str] = (),
) -> np.ndarray:
    """Return each cell in one spelling per value, and None where it is missing.

    The spelling is the one in `categories`, or else the most frequent one.
    """
    missing_keys = {make_class_key(code) for code in missing}
    known = set(categories)
    counts = Counter(cells)
    texts = {cell: normalize_whitespace(cell) for cell in counts}
    texts = {
        cell: text
        for cell, text in texts.items()
        if text in known
        or not (
            text.lower() in MISSING_CODES or (missing_keys and make_class_key(text) in missing_keys)
        )
    }
    make_key = make_key or _choose_key_function(known if len(known) > 1 else {*texts.values()})
    by_key = {make_key(category): category for category in reversed(categories)}
    spellings = {}
    for cell in sorted(texts, key=lambda cell: (-counts[cell], cell)):
        text = texts[cell]
        spellings[cell] = text if text in known else by_key.setdefault(make_key(text), text)
    return np.array([spellings.get(cell) for cell in cells], dtype=object)


def parse_categorical_column(
    values: Iterable[Any],
    categories: Sequence[str] | None = None,
    cell_format: CellFormat = DEFAULT_FORMAT,
) -> np.ndarray:
    """Return `values` as text, with one spelling per category and None where missing.

    A value that matches one of the training `categories` gets that category's spelling.
    """
    cells = [format_cell(value) for value in values]
    return unify_spellings(cells, cell_format.missing_codes, categories=categories or ())
