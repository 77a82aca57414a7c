"""Classify the columns that describe rows and measure nothing, without the label or row order."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats
from rfesvm.data.names import IdKind, get_id_kind, has_word
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.data.roles.dependence import ALPHA, MIN_LEVELS, compute_gaps, count_levels

Kind = IdKind | Literal["family", "unique", "path", "notes", "date", "diagnostics", "empty"]
Kinds = Mapping[int, Kind]

ID_REASONS: dict[Kind, str] = {  # in order of preference as the sample id
    "row": "an id",
    "subject": "an id",
    "index": "a saved index",
    "unique": "an id or free text",
    "other": "an id",
    "family": "an id",
    "path": "file paths",
    "counter": "a row counter",
}
REASONS: dict[Kind, str] = ID_REASONS | {
    "notes": "remarks",
    "date": "dates",
    "diagnostics": "PyRadiomics diagnostics",
    "empty": "no values",
}

MIN_DISTINCT_FRACTION = 0.9  # an id may repeat by a typing error or for a second sample
MAX_ID_COLUMNS = 3  # a pattern that more columns share belongs to the measurements, as ranks do
MAX_INTEGER_COLUMNS = 100  # among more, some measurement looks like an id by chance
MAX_CATEGORIES = 100  # text with more values is free text
_YEARS = range(1900, 2100)  # a number outside it is no calendar year

DATE_WORDS = {"date", "datum", "dob", "timestamp", "datetime", "日期"}
YEAR_WORDS = {"year", "yr", "jahr", "年份"}
TIME_WORDS = DATE_WORDS | YEAR_WORDS | {"time", "timepoint", "month", "visit", "session", "event"}
SITE_WORDS = {"site", "center", "centre", "hospital", "institution", "scanner", "batch", "plate"}
NUMERIC_COVARIATE_WORDS = {"age", "education", "bmi", "height", "icv", "tiv", "etiv", "年龄"}
COVARIATE_WORDS = (
    NUMERIC_COVARIATE_WORDS
    | SITE_WORDS
    | {"sex", "gender", "male", "female", "race", "ethnicity", "handedness", "smoker", "smoking"}
    | {"性别"}
)

_NOTES_KEY = re.compile(r"notes?|remarks?|comments?|备注")
_FAMILY_KEY = re.compile(r"family|(f|fam|family|household|hh|twin|pair|mother)(id|no|nr|code)")
_FREESURFER_ID = re.compile(r"Measure:\w+|[lr]h\.aparc\.[\w.]+")
_UNAMBIGUOUS_ID_KEY = re.compile(r"(subject|patient|sample|participant)id|subject")
_DATE = re.compile(
    r"^(\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?([-/.])(\d\d?|[A-Za-z]{3})\2\d\d"
    r"|(19|20)\d\d[-/](0\d|1[012])$|(\d\d? )?[A-Z][a-z]{2,8}( \d\d?,)? (19|20)\d\d$"
    r"|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[-/ ']?(19|20)?\d\d$"
    r"|(0?[1-9]|1[012])/(19|20)\d\d$|(19|20)\d\d[- ]?Q[1-4]$)"
)
_PATH = re.compile(
    r"(?i)^([a-z]:[\\/]|\w+://|[.~]*[\\/]\w)"  # absolute, or relative to . or ~
    r"|\w\w[\\/].*\w\.[a-z]\w{1,4}$"  # a directory and an extension
    r"|[a-z]{3}[\\/][^\\/\s]+[\\/]\w"  # two directories
    r"|\w\.(nii|nrrd|mha|mgz|dcm|png|jpe?g|tiff?|svs|wav|edf|mat|csv|txt|cel|raw|mzx?ml|fastq|bam)"
    r"(\.gz)?$"
)
MAX_ID_LENGTH = 300  # patterns see no more of a cell, which bounds their run time


def classify_columns(table: Table) -> dict[int, Kind]:
    """Return the kind of each id, counter, date, path and remark."""
    is_integer = has_integer_values(table.numbers)
    is_empty, minima = np.isnan(table.numbers).all(axis=0), np.fmin.reduce(table.numbers)
    counters = find_counters(table.numbers, np.flatnonzero(is_integer))

    def classify_column(column: int, name: str) -> Kind | None:
        if column == table.subject_column:
            return "subject"
        if name.lower().startswith(("diagnostics_", "general_info_")):
            return "diagnostics"
        if is_empty[column] and column not in table.word_masks:
            return "empty"
        if column in table.date_columns:
            return "date"
        # A name needs support from the values: glcm_Id is a texture feature, and NO is a gas.
        may_be_id = is_integer[column] or _UNAMBIGUOUS_ID_KEY.fullmatch(
            table.name_index.keys[column]
        )
        if may_be_id and (kind := _classify_by_name(table, column)):
            return kind
        if column == table.id_column:
            return "row"
        if table.is_text(column):
            return _classify_text(table, column)
        if column in counters:
            return "counter"
        if minima[column] >= _YEARS.start and _is_date(name, table.numbers[:, column]):
            return "date"
        return None

    kinds = {c: kind for c, name in enumerate(table.names) if (kind := classify_column(c, name))}
    integer_ids = find_distinct_integers(table.numbers, set(range(len(is_integer))) - {*kinds})
    for column in integer_ids if len(integer_ids) <= MAX_ID_COLUMNS else ():
        # Nobody pads a measurement with zeros, as in 007.
        if any(re.fullmatch(r"0\d+", cell) for cell in table.get_cells(column)):
            kinds[column] = "other"
    return kinds


def get_columns(kinds: Kinds, *selected: Kind) -> list[int]:
    """Return the columns of the `selected` kinds, in that order."""
    return [column for kind in selected for column in kinds if kinds[column] == kind]


def list_id_columns(table: Table, kinds: Kinds) -> list[int]:
    """Return the id columns, in order of preference as the sample id."""
    matched = [] if table.id_column is None else [table.id_column]
    return list(dict.fromkeys(matched + get_columns(kinds, *ID_REASONS)))


def find_id_column(table: Table, kinds: Kinds, excluded: Collection[int] = ()) -> int | None:
    """Return the preferred id column that distinguishes all rows, or None."""
    columns = (column for column in list_id_columns(table, kinds) if column not in excluded)
    return next((c for c in columns if len(set(table.get_cells(c)) - {""}) == len(table)), None)


def find_counters(numbers: Floats, integer_columns: np.ndarray) -> list[int]:
    """Return the columns whose integers are too dense to be distinct by chance."""
    gaps = compute_gaps(numbers[:, integer_columns])
    n_unit_gaps = (gaps == 1).sum(axis=0)
    # Two independent draws differ by one twice as often as they tie.
    is_dense = (2 / 3) ** n_unit_gaps * len(integer_columns) < ALPHA
    is_complete = n_unit_gaps >= max(len(gaps), MIN_LEVELS)
    counters = integer_columns[(is_dense | is_complete) & ~(gaps == 0).any(axis=0)].tolist()
    return counters if len(counters) <= MAX_ID_COLUMNS else []


def find_distinct_integers(numbers: Floats, columns: Collection[int]) -> list[int]:
    """Return those of `columns` that hold integers, and nearly always different ones."""
    indices = np.array(sorted(columns), dtype=int)
    indices = indices[has_integer_values(numbers[:, indices])]
    n_levels = count_levels(numbers[:, indices])
    return indices[n_levels >= max(MIN_DISTINCT_FRACTION * len(numbers), MIN_LEVELS)].tolist()


def _classify_by_name(table: Table, column: int) -> Kind | None:
    name, is_saved = table.names[column], column in table.saved_indexes
    kind: Kind | None = "index" if is_saved else get_id_kind(name)
    if _FREESURFER_ID.fullmatch(name):
        kind = "row"
    if _FAMILY_KEY.fullmatch(table.name_index.keys[column]):
        kind = "family"
    if kind is None:
        return None
    codes = pd.factorize(table.get_ids(column))[0]  # long ids lose digits as floats
    n_levels = codes.max() + 1
    if n_levels >= MIN_DISTINCT_FRACTION * (codes >= 0).sum():
        return kind
    if kind in ("subject", "row"):
        return kind if n_levels > 2 else None  # "case" and "patient" also name indicators
    is_explicit = is_saved or kind in ("other", "family") or name.startswith("Unnamed")
    return kind if is_explicit and n_levels >= MIN_LEVELS else None


def _classify_text(table: Table, column: int) -> Kind | None:
    if _NOTES_KEY.fullmatch(table.name_index.keys[column]):
        return "notes"
    counts = Counter(value for value in table.get_text(column) if value is not None)
    patterns: dict[Kind, re.Pattern[str]] = {"date": _DATE, "path": _PATH}
    for kind, pattern in patterns.items():
        n_matches = sum(n for value, n in counts.items() if pattern.search(value[-MAX_ID_LENGTH:]))
        if n_matches > counts.total() / 2:
            return kind
    max_levels = min(max(MIN_LEVELS, counts.total() / 2), MAX_CATEGORIES, len(table) - 1)
    is_unique = len(counts) > max_levels and not table.has_non_numeric_cells(column)
    return "unique" if is_unique else None


def _is_date(name: str, values: Floats) -> bool:
    """Whether numbers are years or serial dates under such a name, or are written as 20240131."""
    levels = np.unique(values[np.isfinite(values)])
    if has_word(name, DATE_WORDS) or not len(levels):
        return bool(len(levels))
    if levels[-1] < _YEARS.stop:
        # A year of birth measures age, whereas other years date the acquisition.
        return has_word(name, YEAR_WORDS) and not has_word(name, {"birth", "born"})
    if not has_integer_values(levels) or len(f"{levels[0]:.0f}") != len(f"{levels[-1]:.0f}"[:14]):
        return False
    cells = [f"{value:.0f}"[:8] for value in levels]
    dates = pd.to_datetime(cells, format="%Y%m%d", errors="coerce")
    return len(cells[0]) == len("YYYYMMDD") and bool(dates.year.isin(_YEARS).all())
