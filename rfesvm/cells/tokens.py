"""Classify each cell from its own text, independently of every other cell.

A whole table is classified as one flat Arrow array, so a wide table costs no more than a tall one.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfesvm.cells.categories import format_cell
from rfesvm.cells.cell_format import DEFAULT_FORMAT, NUMERIC_MISSING_CODES, CellFormat

# Kinds of cell.
EMPTY, MISSING, NUMBER, WORD = range(4)

# Flags of a cell.
POINT = 1  # consistent with a decimal point
COMMA = 2  # consistent with a decimal comma
AMBIGUOUS = 4  # "1.234" or "1,234": the mark may separate thousands. The value is 1.234
PERCENT = 8
CENSORED = 16  # beyond a limit. The kind is NUMBER if the cell states it, as "<0.5" does
ABOVE = 32  # censored above its limit, as in ">1000"
NOT_DETECTED = 64  # "n.d.", which abbreviates both "not detected" and "not determined"
HAS_UNIT = 128  # a word such as "7 mg", which is a number if its whole column has that unit

_EXPONENT = r"([eE][+-]?[0-9]{1,3})?"
_UNSIGNED = rf"([0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}"
_PLAIN = rf"^[+-]?{_UNSIGNED}$"
_LEADING_GROUP = r"^[+-]?[1-9][0-9]{0,2}"
_POINT_STYLE = rf"{_PLAIN}|{_LEADING_GROUP}([, '’][0-9]{{3}})+(\.[0-9]+)?$"
_COMMA_STYLE = (
    rf"^[+-]?([0-9]+|[0-9]*,[0-9]+){_EXPONENT}$|{_LEADING_GROUP}([. '’][0-9]{{3}})+(,[0-9]+)?$"
)
# A complex number whose imaginary part is zero or rounding error.
_REAL_COMPLEX = rf"^\(?([+-]?{_UNSIGNED}) ?[+-] ?(0(\.0*)?(e[+-]0+)?|[0-9.]+e-[1-9][0-9]+)[ij]\)?$"
_LESS_THAN = r"^(<=?|≤) ?"
_GREATER_THAN = r"^(>=?|≥) ?"
_LIMIT_NAME = r"(l?lo[dq]|l?ld|[mi]?dl|ql)"
_BELOW_LIMIT = (
    rf"^(({_LESS_THAN}|below |under ){_LIMIT_NAME}|b(dl|ld|lq|ql|lo[dq])|(oor ?)?<|未检出"
    r"|below (the )?(detection( limit)?|limit of (detection|quanti[a-z]+))"
    r"|not detect(ed|able)|undetect(ed|able))$"
)
_ABOVE_LIMIT = rf"^(({_GREATER_THAN}|above )(u?lo[dql]|ul)|alq|aql|(oor ?)?>)$"
# Only known units count, so that ids and categories such as "12 rat" and "2a" stay words.
_UNIT = (
    r"([kdcmµμunpf]?(g|l|m|mol|eq|iu|u|s|hz|pa|v|gy|bq|da|cal|j|w)|mmhg|cc|bpm|ppm|ppb|lbs?|oz|ft"
    r"|[hdy]|(sec|min|hr|hour|day|week|month|yr|year)s?|°[cf]?|cells|copies|usd|eur|gbp)[23²³]?"
)
_CURRENCY = "[$€£¥₹]"
# The groups: a comparison or sign, a currency, the number and the unit.
_QUANTITY = (
    rf"(?i)^(?P<sign>[<>≤≥=+−-]*)\s?(?P<currency>{_CURRENCY}?)\s?(?P<number>[+-]?\d[\d.,]*)"
    rf"\s?(?P<unit>{_CURRENCY}|{_UNIT}(/[\wµμ.²³]+)*)?$"
)
# Such as "101L", which may be an id, and "1.2.3".
_NOT_QUANTITY = r"\d[a-z]\d?$|^[<>≤≥=+-]*[\d.,\s+-]+$"
_NOT_DETECTED = r"^n[./]? ?d\.?$"
_PLURAL = r"(?<=[a-z]{3})s$|(?<=hr|yr|lb)s$"


@dataclass(frozen=True)
class Tokens:
    """Three arrays of one shape: the value of each cell (NaN if none), its kind and its flags."""

    numbers: np.ndarray
    kinds: np.ndarray
    flags: np.ndarray

    @classmethod
    def from_numbers(cls, numbers: np.ndarray) -> "Tokens":
        """Return the tokens of typed numbers."""
        numbers = np.asarray(numbers, dtype=float)
        kinds = np.where(np.isnan(numbers), np.uint8(EMPTY), np.uint8(NUMBER))
        return cls(numbers, kinds, np.zeros(numbers.shape, np.uint8))

    @classmethod
    def stack_columns(cls, parts: Iterable["Tokens"]) -> "Tokens":
        """Concatenate two-dimensional tokens side by side."""
        return cls(*map(np.hstack, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, index: Any) -> "Tokens":
        return Tokens(self.numbers[index], self.kinds[index], self.flags[index])

    def __setitem__(self, index: Any, other: "Tokens") -> None:
        self.numbers[index], self.kinds[index], self.flags[index] = vars(other).values()

    def reshape(self, *shape: int) -> "Tokens":
        """Return the tokens with another shape."""
        return Tokens(*(array.reshape(shape) for array in vars(self).values()))

    def transpose(self) -> "Tokens":
        """Return a view with rows and columns swapped."""
        return Tokens(self.numbers.T, self.kinds.T, self.flags.T)

    def has_flag(self, flag: int) -> np.ndarray:
        """Return a mask of the cells that have any bit of `flag`."""
        return (self.flags & flag) != 0


def tokenize_cells(
    cells: pa.Array, cell_format: CellFormat = DEFAULT_FORMAT, is_typed: np.ndarray | bool = False
) -> Tokens:
    """Classify trimmed cells. `is_typed` marks those that the file stores as numbers."""
    is_plain = _match_pattern(cells, _PLAIN)
    numbers = np.full(len(cells), np.nan)
    numbers[is_plain] = _cast_to_floats(cells.filter(is_plain))
    tokens = Tokens.from_numbers(numbers)
    is_word = ~is_plain & (pc.binary_length(cells).to_numpy() > 0)
    if is_word.any():
        # Codes such as NA repeat, so parse each distinct text once.
        words = cells.filter(is_word).dictionary_encode()
        tokens[is_word] = _parse_words(words.dictionary, cell_format)[words.indices.to_numpy()]
    # The marks of plain numbers matter only where a decimal comma is possible.
    if cell_format.decimal_mark == "," or tokens.has_flag(COMMA).any():
        is_text = is_plain & np.logical_not(is_typed)
        tokens.flags[is_text & _match_pattern(cells, r"\.")] = POINT
        tokens.flags[is_text & _match_pattern(cells, rf"{_LEADING_GROUP}\.\d{{3}}$")] |= AMBIGUOUS
    return tokens


def tokenize_values(values: np.ndarray, cell_format: CellFormat) -> Tokens:
    """Classify a one-dimensional array of numbers, text or both."""
    if values.dtype.kind in "biuf":
        return Tokens.from_numbers(values)
    items = values.tolist()
    cells = pa.array([format_cell(item).strip() for item in items], pa.large_string())
    return tokenize_cells(cells, cell_format, np.array([not isinstance(i, str) for i in items]))


def remove_units(
    tokens: Tokens,
    names: Sequence[str],
    get_cells: Callable[[int], Sequence[str]],
    cell_format: CellFormat,
) -> dict[str, str]:
    """Convert the columns whose cells all have one unit to numbers in place; return the units.

    A column stays words if its unit differs from that in `cell_format`.
    """
    units: dict[str, str] = {}
    if tokens.has_flag(COMMA).any():
        # This makes `tokenize_cells` flag the decimal marks, as it did in the other columns.
        cell_format = replace(cell_format, decimal_mark=",")
    for column in np.flatnonzero(tokens.has_flag(HAS_UNIT).any(axis=0)).tolist():
        cells, texts = tokens[:, column], get_cells(column)
        rows = np.flatnonzero(cells.kinds == WORD).tolist()
        # Only zero needs no unit.
        if not cells.has_flag(HAS_UNIT)[rows].all() or cells.numbers[cells.kinds == NUMBER].any():
            continue
        numbers, found = zip(*(_split_quantity(texts[row]) for row in rows), strict=True)
        if found[0] and set(found) == {cell_format.units.get(names[column], found[0])}:
            cells[rows] = tokenize_cells(pa.array(numbers), cell_format)
            cells.flags[rows] |= HAS_UNIT
            units[names[column]] = found[0]
    return units


def _split_quantity(cell: str) -> tuple[str, str]:
    """Return the number and the normalized unit, which is empty if `cell` is no quantity."""
    match = re.match(_QUANTITY, unicodedata.normalize("NFKC", cell).strip())
    if match is None:
        return cell, ""
    unit = match["currency"] + (match["unit"] or "")
    return match["sign"] + match["number"], re.sub(_PLURAL, "", unit.lower())


def _match_pattern(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _cast_to_floats(cells: pa.Array) -> np.ndarray:
    return pc.cast(cells, pa.float64()).to_numpy()


def _parse_words(words: pa.Array, cell_format: CellFormat) -> Tokens:
    """Classify the cells that are not plain numbers."""
    # Full-width digits, no-break spaces and typographic minus signs become ASCII.
    words = pc.utf8_lower(pc.replace_substring(pc.utf8_normalize(words, "NFKC"), "−", "-"))
    tokens = _parse_styled_numbers(words)
    is_word = tokens.kinds == WORD
    tokens[is_word] = _parse_codes(words.filter(is_word))
    for codes, flags in ((cell_format.missing, 0), (cell_format.censored, CENSORED)):
        if codes:
            spellings = pa.array([code.strip().lower() for code in codes], words.type)
            is_code = pc.is_in(words, spellings).to_numpy(zero_copy_only=False)
            is_code &= ~tokens.has_flag(flags)  # "<0.5" keeps its limit
            tokens[is_code] = Tokens(np.array(np.nan), np.array(MISSING), np.array(flags))
    return tokens


def _parse_styled_numbers(words: pa.Array) -> Tokens:
    """Parse numbers with a decimal comma or thousands separators."""
    is_point, is_comma = _match_pattern(words, _POINT_STYLE), _match_pattern(words, _COMMA_STYLE)
    has_point, has_comma = _match_pattern(words, r"\."), _match_pattern(words, ",")
    is_ambiguous = is_point & is_comma & (has_point | has_comma)
    is_comma &= ~(is_point & ~has_comma)
    is_point &= ~is_comma

    numbers = np.full(len(words), np.nan)
    for mask, separators in ((is_point, "[, '’]"), (is_comma, "[. '’]")):
        digits = pc.replace_substring_regex(words.filter(mask), separators, "")
        numbers[mask] = _cast_to_floats(pc.replace_substring(digits, ",", "."))
    flags = (is_point * POINT + is_comma * COMMA) * (has_point | has_comma)
    flags += is_ambiguous * AMBIGUOUS
    kinds = np.where(is_point | is_comma, NUMBER, WORD)
    return Tokens(numbers, kinds.astype(np.uint8), flags.astype(np.uint8))


def _parse_codes(words: pa.Array) -> Tokens:
    """Parse percentages, limits, complex numbers, infinities and missing-value codes."""
    tokens = Tokens.from_numbers(np.full(len(words), np.nan))
    tokens.kinds[:] = WORD
    for pattern, replacement, flags in (
        (_REAL_COMPLEX, r"\1", 0),
        (r" ?%$", "", PERCENT),
        (_LESS_THAN, "", CENSORED),
        (rf"{_LESS_THAN}(.*?) ?%$", r"\2", CENSORED | PERCENT),
        (_GREATER_THAN, "", CENSORED | ABOVE),
        (rf"{_GREATER_THAN}(.*?) ?%$", r"\2", CENSORED | ABOVE | PERCENT),
    ):
        if (mask := _match_pattern(words, pattern)).any():
            inner = pc.replace_substring_regex(words.filter(mask), pattern, replacement)
            parsed = _parse_styled_numbers(inner)
            parsed.flags[parsed.kinds == NUMBER] |= flags
            tokens[mask] = parsed

    is_infinite = _match_pattern(words, r"^[+-]?(inf|infinity|∞)$")
    tokens.numbers[is_infinite], tokens.kinds[is_infinite] = np.inf, NUMBER
    missing_codes = pa.array(sorted(NUMERIC_MISSING_CODES), words.type)
    tokens.kinds[pc.is_in(words, missing_codes).to_numpy(zero_copy_only=False)] = MISSING
    has_unit = _match_pattern(words, _QUANTITY) & ~_match_pattern(words, _NOT_QUANTITY)
    tokens.flags[has_unit & (tokens.kinds == WORD)] = HAS_UNIT
    for pattern, flags in (
        (_BELOW_LIMIT, CENSORED),
        (_ABOVE_LIMIT, CENSORED | ABOVE),
        (_NOT_DETECTED, NOT_DETECTED),
    ):
        mask = _match_pattern(words, pattern)
        tokens.kinds[mask], tokens.flags[mask] = MISSING, flags
    return tokens
