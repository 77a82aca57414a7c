"""Classify each cell from its own text, independently of every other cell.

A whole table is classified as one flat Arrow array, so a wide table costs no more than a tall one.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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
QUANTITY = (
    rf"(?i)^(?P<sign>[<>≤≥=+−-]*)\s?(?P<currency>{_CURRENCY}?)\s?(?P<number>[+-]?\d[\d.,]*)"
    rf"\s?(?P<unit>{_CURRENCY}|{_UNIT}(/[\wµμ.²³]+)*)?$"
)
# Such as "101L", which may be an id, and "1.2.3".
_NOT_QUANTITY = r"\d[a-z]\d?$|^[<>≤≥=+-]*[\d.,\s+-]+$"
_NOT_DETECTED = r"^n[./]? ?d\.?$"
_BLOCK_SIZE = 1 << 18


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
        kinds = (numbers == numbers).view(np.uint8) * np.uint8(NUMBER)  # EMPTY is 0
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
        return (self.flags & flag) != 0 if self.flags.any() else np.zeros(self.flags.shape, bool)


def tokenize_cells(
    cells: pa.Array, cell_format: CellFormat = DEFAULT_FORMAT, is_typed: np.ndarray | None = None
) -> Tokens:
    """Classify trimmed cells. `is_typed` marks those that the file stores as numbers."""
    size = len(cells)
    tokens = Tokens(np.full(size, np.nan), np.full(size, WORD, np.uint8), np.zeros(size, np.uint8))
    blocks = [slice(start, start + _BLOCK_SIZE) for start in range(0, size, _BLOCK_SIZE)]
    for block in blocks:
        _parse_plain_numbers(cells[block], tokens[block])
    is_plain = tokens.kinds == NUMBER
    for block in blocks:
        is_word = tokens.kinds[block] == WORD
        if is_word.any():
            # Codes such as NA repeat, so parse each distinct text once.
            words = cells[block].filter(is_word).dictionary_encode()
            tokens[block][is_word] = _parse_words(words.dictionary, cell_format)[
                words.indices.to_numpy()
            ]
    # The marks of plain numbers matter only where a decimal comma is possible.
    if cell_format.decimal_mark == "," or tokens.has_flag(COMMA).any():
        is_text = is_plain if is_typed is None else is_plain & ~is_typed
        for block in blocks:
            flags, mask = tokens.flags[block], is_text[block]
            plain = cells[block].filter(mask)
            has_point = pc.match_substring(plain, ".").to_numpy(zero_copy_only=False)
            is_ambiguous = _match_pattern(plain, rf"{_LEADING_GROUP}\.[0-9]{{3}}$")
            flags[mask] = has_point * POINT + is_ambiguous * AMBIGUOUS
    return tokens


def _match_pattern(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _cast_to_floats(cells: pa.Array) -> np.ndarray:
    return pc.cast(cells, pa.float64()).to_numpy()


def _parse_plain_numbers(cells: pa.Array, tokens: Tokens) -> None:
    """Fill `tokens` in for empty cells and for numbers in the notation of `float`."""
    _, offset_buffer, byte_buffer = cells.buffers()
    offset_type = np.int64 if pa.types.is_large_string(cells.type) else np.int32
    offsets: np.ndarray = np.frombuffer(offset_buffer, offset_type, cells.offset + len(cells) + 1)
    starts, ends = offsets[cells.offset : -1], offsets[cells.offset + 1 :]
    tokens.kinds[starts == ends] = EMPTY
    if starts[0] == ends[-1]:
        return
    # Casting is several times faster than the regular expression, so first try it on the cells
    # whose outer bytes are those of a number. One cell such as "1-2" fails the whole cast.
    content = np.frombuffer(byte_buffer, np.uint8, ends[-1])
    first, last = content.take(starts, mode="clip"), content.take(ends - 1, mode="clip")
    is_plain = (starts < ends) & (first <= ord("9")) & (last - ord("0") <= 9)
    numbers = None
    if not (content[starts[0] :] == ord(",")).any():
        with suppress(pa.ArrowInvalid):
            numbers = _cast_to_floats(cells.filter(is_plain))
    if numbers is None or np.isinf(numbers).any():
        is_plain = _match_pattern(cells, _PLAIN)
        numbers = _cast_to_floats(cells.filter(is_plain))
    tokens.numbers[is_plain] = numbers
    tokens.kinds[is_plain] = NUMBER


def _parse_words(words: pa.Array, cell_format: CellFormat) -> Tokens:
    """Classify the cells that are not plain numbers."""
    if not pc.all(pc.string_is_ascii(words)).as_py():
        # Full-width digits, no-break spaces and typographic minus signs become ASCII.
        words = pc.replace_substring(pc.utf8_normalize(words, "NFKC"), "−", "-")
    words = pc.utf8_lower(words)
    tokens = _parse_styled_numbers(words)
    is_word = tokens.kinds == WORD
    if is_word.any():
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
    for mask, separators in ((is_point, ", '’"), (is_comma, ". '’")):
        digits = words.filter(mask)
        for separator in separators:
            digits = pc.replace_substring(digits, separator, "")
        numbers[mask] = _cast_to_floats(pc.replace_substring(digits, ",", "."))
    flags = (is_point * POINT + is_comma * COMMA) * (has_point | has_comma)
    flags += is_ambiguous * AMBIGUOUS
    kinds = np.where(is_point | is_comma, NUMBER, WORD)
    return Tokens(numbers, kinds.astype(np.uint8), flags.astype(np.uint8))


def _parse_codes(words: pa.Array) -> Tokens:
    """Parse percentages, limits, complex numbers, infinities and missing-value codes."""
    size = len(words)
    tokens = Tokens(np.full(size, np.nan), np.full(size, WORD, np.uint8), np.zeros(size, np.uint8))
    for pattern, replacement, flags in (
        (_REAL_COMPLEX, r"\1", 0),
        (r" ?%$", "", PERCENT),
        (_LESS_THAN, "", CENSORED),
        (rf"{_LESS_THAN}(.*?) ?%$", r"\2", CENSORED | PERCENT),
        (_GREATER_THAN, "", CENSORED | ABOVE),
        (rf"{_GREATER_THAN}(.*?) ?%$", r"\2", CENSORED | ABOVE | PERCENT),
    ):
        mask = _match_pattern(words, pattern)
        if mask.any():
            inner = pc.replace_substring_regex(words.filter(mask), pattern, replacement)
            parsed = _parse_styled_numbers(inner)
            parsed.flags[parsed.kinds == NUMBER] |= flags
            tokens[mask] = parsed

    is_infinite = _match_pattern(words, r"^[+-]?(inf|infinity|∞)$")
    tokens.numbers[is_infinite], tokens.kinds[is_infinite] = np.inf, NUMBER
    missing_codes = pa.array(sorted(NUMERIC_MISSING_CODES), words.type)
    tokens.kinds[pc.is_in(words, missing_codes).to_numpy(zero_copy_only=False)] = MISSING
    has_unit = _match_pattern(words, QUANTITY) & ~_match_pattern(words, _NOT_QUANTITY)
    tokens.flags[has_unit & (tokens.kinds == WORD)] = HAS_UNIT
    for pattern, flags in (
        (_BELOW_LIMIT, CENSORED),
        (_ABOVE_LIMIT, CENSORED | ABOVE),
        (_NOT_DETECTED, NOT_DETECTED),
    ):
        mask = _match_pattern(words, pattern)
        tokens.kinds[mask], tokens.flags[mask] = MISSING, flags
    return tokens
