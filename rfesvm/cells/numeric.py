"""Convert the tokens of numeric columns, shaped (samples, columns), to their final values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress, product

import numpy as np
from scipy.special import pdtrc

from rfesvm.cells.cell_format import CellFormat
from rfesvm.cells.tokens import (
    ABOVE,
    AMBIGUOUS,
    CENSORED,
    COMMA,
    HAS_UNIT,
    MISSING,
    NOT_DETECTED,
    NUMBER,
    PERCENT,
    POINT,
    WORD,
    Tokens,
)
from rfesvm.errors import InputError

# Short codes are plausible measurements too, so they count only beside another code in a column.
_LONG_SENTINELS = {-999999, -99999, -9999, -999.9, -999, -888, -777, 999, 9999, 99999, 999999}
_SHORT_SENTINELS = {-99.9, -99, -88, -77, -9, 77, 88, 99, 777, 888}
# Codebooks number further reasons, such as "refused", by repeating a digit or counting down.
_COMPANION_SENTINELS = {
    sign * int(digit * length + last)
    for sign, length, last in product((1, -1), range(1, 6), "6789")
    for digit in (last, "9")
}
_SENTINELS = sorted({*_LONG_SENTINELS, *_SHORT_SENTINELS, *_COMPANION_SENTINELS, -8, -7})
_SENTINEL_GAP = 3  # the distance from the measured values, in multiples of their range

_MAX_NUMERIC_CATEGORIES = 10  # a categorical column may hold numbers, such as stages 1, 2, 2a
_MAX_CODE_WORDS = 2
_QUANTITY = r"[<>≤≥~$€£¥]?\s*[+-]?\d+([.,]\d+)?(\s*[^\W\d_][\w/^]*|\s*[°%].*)?|\(?[\d.e+-]+[ij]\)?"
_BOOLEANS = {"true": 1.0, "false": 0.0, None: np.nan}


def _find_column_marks(tokens: Tokens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return masks of the columns that prove a point, prove a comma, or are like "7.123"."""
    marks = tokens.flags & (POINT | COMMA | AMBIGUOUS)
    points, commas, ambiguous = (
        (marks == mark).sum(axis=0) for mark in (POINT, COMMA, POINT | AMBIGUOUS)
    )
    uses_comma = (commas > points) & (commas >= ambiguous)
    return points > commas, uses_comma, (ambiguous > 0) & ~uses_comma


def infer_decimal_mark(
    tokens: Tokens, default: str | None = None, prefers_comma: bool = False
) -> str | None:
    """Return the decimal mark that most numeric columns prove, or else `default`."""
    if not tokens.has_flag(POINT | COMMA).any():
        # Points are flagged only beside commas. A fraction proves one all the same.
        return default or ("." if (np.floor(tokens.numbers) < tokens.numbers).any() else None)
    uses_point, uses_comma, is_undecided = _find_column_marks(tokens)
    # Only numeric columns with repeated evidence vote, so one cell cannot affect other columns.
    is_numeric = (tokens.kinds == NUMBER).sum(axis=0) > (tokens.kinds == WORD).sum(axis=0)
    proof_counts = (tokens.has_flag(POINT | COMMA) & ~tokens.has_flag(AMBIGUOUS)).sum(axis=0)
    votes = is_numeric & (proof_counts >= min(len(tokens.kinds), 2))
    point_votes, comma_votes = (uses_point & votes).sum(), (uses_comma & votes).sum()
    if comma_votes > point_votes and (prefers_comma or comma_votes >= is_undecided.sum()):
        return ","
    if point_votes > comma_votes:
        return "."
    return default or ("," if prefers_comma and not is_undecided.any() else None)


def resolve_notation(tokens: Tokens, decimal_mark: str | None) -> None:
    """Resolve ambiguous marks, percentages and limits in place.

    `decimal_mark` applies to the columns whose own cells prove none.
    """
    if not tokens.flags.any():
        return
    uses_point, uses_comma, _ = _find_column_marks(tokens)
    uses_point |= ~uses_comma & (decimal_mark == ".")
    uses_comma |= ~uses_point & (decimal_mark == ",")
    marks = tokens.flags & (POINT | COMMA | AMBIGUOUS)
    is_ambiguous_point, is_ambiguous_comma = marks == POINT | AMBIGUOUS, marks == COMMA | AMBIGUOUS
    is_grouped = (is_ambiguous_point & uses_comma) | (is_ambiguous_comma & uses_point)
    tokens.numbers[is_grouped] = np.round(tokens.numbers[is_grouped] * 1000)
    is_invalid = is_ambiguous_comma & ~(uses_point | uses_comma)

    # 12% among plain numbers could mean 12 or 0.12: the minority notation is invalid.
    is_percent = tokens.has_flag(PERCENT)
    is_plain = (tokens.kinds == NUMBER) & ~is_percent
    is_invalid |= np.where(is_percent.sum(axis=0) > is_plain.sum(axis=0), is_plain, is_percent)
    tokens.numbers[is_percent] /= 100
    tokens.numbers[is_invalid], tokens.kinds[is_invalid] = np.nan, WORD
    is_limit = tokens.has_flag(CENSORED) & (tokens.kinds == NUMBER)
    limits = tokens.numbers[is_limit]
    magnitudes = np.where(limits == 0, 1, np.abs(limits))
    is_above = tokens.has_flag(ABOVE)[is_limit]
    tokens.numbers[is_limit] = np.where(is_above, limits + magnitudes / 10, limits - magnitudes / 2)


def _find_unstated_limits(tokens: Tokens) -> np.ndarray:
    """Return the mask of censored cells that state no limit, such as "<LOD"."""
    return tokens.has_flag(CENSORED) & (tokens.kinds == MISSING)


def parse_booleans(texts: Sequence[str | None]) -> np.ndarray | None:
    """Return true, false and None as 1, 0 and NaN, or None if there is any other value."""
    values = [_BOOLEANS.get(text and text.lower()) for text in texts]
    return None if None in values else np.array(values)


def has_non_numeric_cells(column: Tokens, texts: np.ndarray) -> bool:
    """Return whether a column with words holds measurements rather than categories."""
    is_word = column.kinds == WORD
    measured = column.numbers[(column.kinds == NUMBER) & ~column.has_flag(CENSORED)]
    censored_count = _find_unstated_limits(column).sum() if len(measured) else 0
    if len(measured) + censored_count >= is_word.sum():
        return True
    distinct_count = len(np.unique(measured))
    if distinct_count > _MAX_NUMERIC_CATEGORIES:
        return True
    words = set(texts[is_word]) - {None}
    # Categories repeat and are seldom fractions, so beside such numbers a word is a code.
    has_fractions = distinct_count > 0 and bool((np.round(measured) != measured).any())
    is_continuous = distinct_count == len(measured) and (has_fractions or distinct_count > 2)
    if is_continuous and len(words) <= _MAX_CODE_WORDS:
        return True
    return len(words) > _MAX_NUMERIC_CATEGORIES and all(re.fullmatch(_QUANTITY, w) for w in words)


def parse_numeric_codes(codes: Sequence[str]) -> list[float]:
    """Return the values of those `codes` that are numbers."""
    return [float(code) for code in codes if re.fullmatch(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?", code)]


def _split_censored(tokens: Tokens, cell_format: CellFormat) -> tuple[np.ndarray, np.ndarray]:
    """Return the measured values, NaN elsewhere, and the mask of censored cells."""
    censored, missing = map(parse_numeric_codes, (cell_format.censored, cell_format.missing))
    is_censored = tokens.has_flag(CENSORED) | np.isin(tokens.numbers, censored)
    is_excluded = is_censored | np.isin(tokens.numbers, missing)
    return np.where(is_excluded, np.nan, tokens.numbers), is_censored


def _compute_ranges(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(numbers, axis=0), np.fmax.reduce(numbers, axis=0)


def _is_out_of_range(code: float | np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    gap = np.maximum(low - code, code - high)
    return (low < high) & ((gap > _SENTINEL_GAP * (high - low)) | ((code < 0) & (low >= 0)))


def infer_format(tokens: Tokens, names: Sequence[str], cell_format: CellFormat) -> CellFormat:
    """Add the ranges, sentinels and percent columns of training data to `cell_format`."""
    measured, _ = _split_censored(tokens, cell_format)
    minima, maxima = _compute_ranges(measured)
    lows, highs = minima.copy(), maxima.copy()
    sentinels = {*_LONG_SENTINELS} if cell_format.detects_sentinels else set()
    has_candidate = np.isin(lows, _SENTINELS) | np.isin(highs, _SENTINELS)

    @cache
    def is_isolated(code: float) -> bool:
        """Among thousands of integer columns, some hold the code by chance, as they do code ± 1."""
        others = [code + step * sign for step in range(1, 7) for sign in (1, -1)]
        neighbors = [number for number in others if number not in _SENTINELS][:4]
        return bool((measured == code).sum() > np.isin(measured, neighbors).sum() / 2)

    @cache
    def has_heavy_tails() -> bool:
        """Whether values that are not codes are often as extreme as a code, as in sparse counts."""
        second_highs = np.fmax.reduce(np.where(measured < maxima, measured, np.nan), axis=0)
        is_extreme = _is_out_of_range(maxima, minima, second_highs) & ~np.isin(maxima, _SENTINELS)
        return bool(is_extreme.sum() >= max(3, 0.01 * len(names)))

    @cache
    def is_chance_count(code: float) -> bool:
        """Whether a heavy-tailed table holds the code about as often as integers of its size."""
        if code < 0 or not has_heavy_tails():
            return False
        similar = measured[np.abs(measured - code) <= code / 4]
        rate = np.sum((similar % 1 == 0) & ~np.isin(similar, _SENTINELS)) / (code / 2)
        return bool(pdtrc(np.sum(similar == code) - 1, rate) > 1e-4)

    for column in np.flatnonzero(has_candidate & cell_format.detects_sentinels):
        values = measured[~np.isnan(measured[:, column]), column]
        is_code = np.isin(values, _SENTINELS)
        if is_code.all():
            continue
        low, high = values[~is_code].min(), values[~is_code].max()
        outliers = [code for code in values[is_code] if _is_out_of_range(code, low, high)]
        # A confirmed code confirms the column's other outlying codes.
        supported = [
            code
            for code in {*outliers} & (_LONG_SENTINELS | _SHORT_SENTINELS)
            if (support := (len(outliers) > 1) + (code in _LONG_SENTINELS))
            and (support == 2 or is_isolated(code))
        ]
        if all(map(is_chance_count, supported)):
            continue
        values = values[~np.isin(values, outliers)]
        lows[column], highs[column] = values.min(), values.max()
        sentinels.update(outliers)
    bounds = zip(names, zip(lows.tolist(), highs.tolist(), strict=True), strict=True)
    is_finite = (np.isfinite(lows) & np.isfinite(highs)).tolist()
    return replace(
        cell_format.select(names),
        sentinels=tuple(sorted(map(float, sentinels))),
        percent_columns=tuple(compress(names, np.asarray(tokens.has_flag(PERCENT).any(axis=0)))),
        ranges=dict(compress(bounds, is_finite)),
    )


def _substitute_censored(lows: np.ndarray, highs: np.ndarray, is_above: np.ndarray) -> np.ndarray:
    """Return a tenth of the range beyond its end or, below a positive minimum, half of that."""
    margins = np.where(highs > lows, highs - lows, 10) / 10
    return np.where(is_above, highs + margins, np.where(lows > 0, lows / 2, lows - margins))


def fill_censored(tokens: Tokens) -> None:
    """Give censored cells a provisional value in place. `convert_tokens` gives the final one."""
    if (mask := _find_unstated_limits(tokens)).any():
        values = _substitute_censored(*_compute_ranges(tokens.numbers), tokens.has_flag(ABOVE))
        tokens.numbers[mask] = values[mask]


def convert_tokens(
    tokens: Tokens, names: Sequence[str], cell_format: CellFormat
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the final values, the mask of sentinels and the mask of censored cells.

    The result for a column with a range in `cell_format` depends on no label and no other sample.
    """
    numbers, is_censored = _split_censored(tokens, cell_format)
    observed = _compute_ranges(numbers)
    bounds = [cell_format.ranges.get(name, (np.nan, np.nan)) for name in names]
    lows, highs = np.reshape(bounds, (-1, 2)).T

    is_sentinel = np.zeros(numbers.shape, bool)
    exceeding = np.flatnonzero((observed[0] < lows) | (observed[1] > highs))
    for code in cell_format.sentinels:
        columns = exceeding[_is_out_of_range(code, lows[exceeding], highs[exceeding])]
        is_sentinel[:, columns] |= numbers[:, columns] == code
    numbers[is_sentinel] = np.nan

    scales = np.ones(len(names))
    was_percent = np.isin(names, cell_format.percent_columns)
    is_percent = np.asarray(tokens.has_flag(PERCENT).any(axis=0))
    for column in np.flatnonzero((is_percent != was_percent) & ~np.isnan(lows)):
        magnitude = max(abs(lows[column]), abs(highs[column]))
        scales[column] = _choose_percent_scale(numbers[:, column], magnitude, is_percent[column])
    numbers *= scales

    lows, highs = np.where(np.isnan(lows), observed, (lows, highs))
    rows, columns = np.nonzero(is_censored)
    cells = tokens[rows, columns]
    numbers[rows, columns] = np.where(
        cells.has_flag(CENSORED) & (cells.kinds == NUMBER),
        cells.numbers * scales[columns],
        _substitute_censored(lows[columns], highs[columns], cells.has_flag(ABOVE)),
    )
    return numbers, is_sentinel, is_censored


def _choose_percent_scale(values: np.ndarray, magnitude: float, is_percent: bool) -> float:
    """Return the factor for a column that has percent signs in only one of two files."""
    values = np.abs(values[~np.isnan(values) & (values != 0)])
    typical = np.median(values) if len(values) else 0
    if is_percent:
        return 100 if 20 * typical < magnitude or magnitude > 2 else 1
    return 0.01 if typical > 2 * magnitude else 1


def check_numbers(tokens: Tokens, describe_cell: Callable[[int, int], tuple[str, str]]) -> None:
    """Raise `InputError` for the first cell that is neither a finite number nor missing.

    `describe_cell(row, column)` returns the cell's quoted text and its location.
    """
    is_invalid = (tokens.kinds == WORD) | np.isinf(tokens.numbers) | tokens.has_flag(NOT_DETECTED)
    if not is_invalid.any():
        return
    row, column = np.argwhere(is_invalid)[0]
    (text, location), token = describe_cell(row, column), tokens[row, column]
    set_missing = f"set data.missing={text} to read it as missing."
    if token.has_flag(NOT_DETECTED):
        raise InputError(
            f"{text} in {location} can mean not detected or not determined. Set "
            f"data.censored={text} if it is below the detection limit, or {set_missing}"
        )
    if token.kinds != WORD:
        raise InputError(f"The value in {location} is infinite. Correct it, or {set_missing}")
    if token.has_flag(COMMA) and token.has_flag(AMBIGUOUS):
        remedy = "Its comma may mark decimals or thousands: save the file with decimal points."
    elif token.has_flag(HAS_UNIT):
        remedy = "The other cells or the training data lack that unit. Write it all in one unit."
    elif re.search(r"\d", text):
        remedy = f"Correct it, or {set_missing}"
    else:
        remedy = (
            f"Set data.missing={text} if it was not measured, or data.censored={text} if it is "
            "below every measured value. If it is above them, write the limit, as in >40."
        )
    raise InputError(
        f"{text} in {location} is not a number. {remedy} "
        "data.categorical reads a column as categories, and data.exclude omits it."
    )
