"""The test for subjects: does a column, or a part of an id, predict the label by lookup?"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.target import Target
from rfesvm.data.names import format_setting, get_id_kind, has_word
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.data.roles.dependence import (
    HIGH_CORRELATION,
    MIN_LEVELS,
    REGULAR_FRACTION,
    Dependence,
    build_design,
    compute_gaps,
    get_classes,
    get_critical_z,
    get_values,
    measure_dependence,
    score_predictors,
)
from rfesvm.data.roles.metadata import (
    ID_REASONS,
    MAX_ID_LENGTH,
    MAX_INTEGER_COLUMNS,
    MIN_DISTINCT_FRACTION,
    NUMERIC_COVARIATE_WORDS,
    Kinds,
    list_id_columns,
)
from rfesvm.formatting import quote_text
from rfesvm.similarity import normalize_ranks

Verdict = Literal["subjects", "ambiguous", "independent"]

MIN_GROUPS = 4  # two for each of two classes: with fewer, no split could keep them whole
_MODERATE_CORRELATION = 0.3  # below it, dependent rows hardly inflate an estimate

# The layouts that only the row order reveals.
Layout = Literal["filled", "restarts"]
_DESCRIPTIONS = {
    "filled": "the rows from one value of {} to the next",
    "restarts": "the rows from one restart of {} to the next",
}
_DITTO = re.compile(r"(?i)[\"'\u2018-\u201e\u2033\u3003]+|,,|ditto|idem|same( as above)?|同上")
_PREFIXED_NUMBER = re.compile(r"([^\W\d_]+)[\s_.#-]*0*(\d+)")
_FIELD, _SEPARATOR = r"[^\W_]++", r"[\W_]++"
_STEM_PATTERNS = (
    r"^([^_]+)_",
    *(rf"^([\W_]*+(?:{_FIELD}{_SEPARATOR}){{{count}}}{_FIELD})" for count in range(7)),
    *(rf"^[\W_]*+(?:{_FIELD}{_SEPARATOR}){{{count}}}({_FIELD})" for count in range(1, 7)),
    rf"^(.+){_SEPARATOR}{_FIELD}$",
    r"^(\D*+\d++)",
    r"^(.*\D)\d+$",
    r"^\D++(\d++)$",
)
_WITHOUT_LAST_DIGIT = r"^(.+)\d$"


@dataclass(frozen=True, eq=False)
class Partition:
    """Each row's group, and the column that gives it."""

    column: int
    values: np.ndarray  # None or NaN where it is missing
    pattern: str | None = None  # if the values are stems of the column's ids
    layout: Layout | None = None

    @cached_property
    def codes(self) -> Indices:
        """The groups numbered in the order of their values, with -1 where they are missing."""
        return pd.factorize(self.values, sort=self.layout is None)[0]

    @cached_property
    def sizes(self) -> Indices:
        return np.bincount(self.codes[self.codes >= 0])

    @property
    def has_many_groups(self) -> bool:
        return bool(np.sum(self.sizes > 1) >= MIN_LEVELS)

    @property
    def has_small_groups(self) -> bool:
        """Whether the groups are many and small, as subjects are and sites are not."""
        return self.has_many_groups and bool(self.sizes.mean() <= len(self.sizes))

    @property
    def is_mostly_repeated(self) -> bool:
        return bool(self.sizes[self.sizes > 1].sum() > len(self.codes) / 2)

    def describe(self, table: Table) -> str:
        template = "rows whose {} has the same stem" if self.pattern else "rows with the same {}"
        return _DESCRIPTIONS.get(self.layout or "", template).format(
            quote_text(table.names[self.column])
        )

    def format_setting(self, table: Table, kinds: Kinds) -> str:
        """Return the setting that makes this partition the groups."""
        if self.pattern is not None and list_id_columns(table, kinds) == [self.column]:
            return format_setting("extract.groups", self.pattern)
        option = self.pattern or self.layout
        suffix = "" if option in (None, "filled") else f":{option}"
        return format_setting("groups", table.names[self.column] + suffix)


class SubjectTest:
    """Test partitions of the rows against the label, and on a doubt against the `features`."""

    def __init__(self, table: Table, kinds: Kinds, target: Target, features: Sequence[int]) -> None:
        self.table, self.kinds, self.features = table, kinds, features
        self.classes, self.design = get_classes(target), build_design(target)

    def find_partition(self, skipped: Collection[int]) -> tuple[Partition | None, bool]:
        """Return the best partition by a column outside `skipped`, and whether it is certain."""
        unusable = {c for c, kind in self.kinds.items() if kind in ("notes", "diagnostics")}
        columns = sorted({*range(len(self.table.names))} - unusable - {*skipped})
        verdicts: dict[Verdict, list[Partition]] = defaultdict(list)
        partitions, n_integer_columns = self._list_partitions(columns)
        for partition in partitions:
            n_tests = n_integer_columns if self._is_number(partition) else len(partitions)
            verdicts[self._classify_partition(partition, n_tests)].append(partition)
        candidates = verdicts["subjects"] or verdicts["ambiguous"]
        best = max(candidates, key=self._get_priority, default=None)
        return best, bool(verdicts["subjects"])

    @cached_property
    def _ranks(self) -> Floats:
        return normalize_ranks(get_values(self.table, self.features))

    @cached_property
    def _residuals(self) -> Floats:
        """The features without the label's effect, so that a real marker is not dependence."""
        return self._ranks - self.design @ np.linalg.lstsq(self.design, self._ranks, rcond=None)[0]

    def _is_number(self, partition: Partition) -> bool:
        """Whether the partition is the values of a column that may be a measurement."""
        column = partition.column
        is_direct = partition.pattern is None and partition.layout is None
        is_text = self.table.is_text(column) and not self.table.has_non_numeric_cells(column)
        return is_direct and self.kinds.get(column) not in ID_REASONS and not is_text

    def _list_partitions(self, columns: list[int]) -> tuple[list[Partition], int]:
        """Return the candidates, and the number of integer columns that were screened."""
        table, partitions = self.table, []
        text = [c for c in columns if c in table.word_masks or c in self.kinds]
        numeric = np.setdiff1d(columns, text).astype(int)
        integers = numeric[has_integer_values(table.numbers[:, numeric])]
        _, z_scores = score_predictors(table.numbers[:, integers], self.design, ties_only=True)
        for column in integers[z_scores > get_critical_z(1)].tolist():
            partitions.append(Partition(column, table.numbers[:, column]))
        for column in text:
            if column in self.kinds or table.get_codes(column).max() + 1 >= MIN_GROUPS:
                partitions += [Partition(column, read_ids(table, column, fill=False))]
                partitions += list_stems(table, column)
        for column in numeric[_find_replicate_digits(table.numbers[:, numeric])].tolist():
            partitions += list_stems(table, column)
        partitions += _list_layouts(table, sorted([*text, *numeric.tolist()]))
        return [item for item in partitions if np.sum(item.sizes > 1) >= MIN_GROUPS], len(integers)

    def _classify_partition(self, partition: Partition, n_tests: int) -> Verdict:
        codes, critical_z = partition.codes, get_critical_z(n_tests)
        label = measure_dependence(self.design, codes)
        is_high = label.correlation >= HIGH_CORRELATION
        is_subject_like = partition.has_small_groups and partition.is_mostly_repeated
        is_relevant = is_high or (is_subject_like and label.correlation >= _MODERATE_CORRELATION)
        if not is_relevant or label.z_score < critical_z:
            return "independent"
        # If a class were one group, no training set would have it when that group is held out.
        if pd.Series(codes).groupby(self.classes).nunique().min() == 1:
            return "independent"
        if partition.layout is not None or self._is_number(partition):
            verdict = self._compare_with_adjacent(partition, label, n_tests)
            if verdict == "independent" or (is_high and verdict == "ambiguous"):
                return verdict
        is_named = self.kinds.get(partition.column) == "other" and partition.layout is None
        if (is_high or is_named) and partition.has_many_groups:
            return "subjects"
        # A column that the partition determines is no evidence.
        first_rows = np.unique(codes, return_index=True)[1][codes - codes.min()]
        is_varying = (self._ranks != self._ranks[first_rows]).any(axis=0)
        features = measure_dependence(self._residuals[:, is_varying], codes)
        is_alike = features.correlation >= _MODERATE_CORRELATION and features.z_score > critical_z
        return "ambiguous" if is_alike else "independent"

    def _compare_with_adjacent(
        self, partition: Partition, label: Dependence, n_tests: int
    ) -> Verdict:
        """Tell an id, which predicts by equality, from a measurement, which does by proximity."""
        own_ranks = normalize_ranks(get_values(self.table, [partition.column])).sum(axis=1)
        is_other = ~np.isclose(self._ranks.T, own_ranks).all(axis=1)
        features = measure_dependence(self._residuals[:, is_other], partition.codes)
        is_by_equality = label.exceeds_adjacent(n_tests) or features.exceeds_adjacent(n_tests)
        is_pure, is_even = math.isclose(label.correlation, 1), _has_even_sizes(partition, n_tests)
        if partition.layout is not None:
            # A counter's blocks are even in any factorial design, but a sparse column's are not.
            has_evidence = is_by_equality or (is_even and partition.layout == "filled")
            return "ambiguous" if has_evidence and partition.has_small_groups else "independent"
        if self._repeats_by_duplicates(partition):
            return "independent"
        if sum([is_by_equality, is_pure, is_even]) >= 2:
            return "subjects"
        # Subjects that were numbered class by class look like a perfect score.
        is_numbered = features.excess_z_score > get_critical_z(n_tests) or _is_numbering(partition)
        is_ambiguous = label.exceeds_adjacent(n_tests) or (
            is_pure and is_numbered and partition.has_many_groups
        )
        return "ambiguous" if is_ambiguous and n_tests <= MAX_INTEGER_COLUMNS else "independent"

    def _repeats_by_duplicates(self, partition: Partition) -> bool:
        """Whether most of a column's repeats are copies of whole rows."""
        n_copies = pd.DataFrame(np.c_[partition.codes, self._ranks]).duplicated().sum()
        return bool(n_copies > np.sum(partition.sizes - 1) / 2)

    def _get_priority(self, partition: Partition) -> tuple[bool, bool, bool, float, int]:
        """Prefer an id to a subject's own measurement, then the purest, then the coarsest."""
        name = self.table.names[partition.column]
        return (
            partition.layout is None,
            not self._is_number(partition) or get_id_kind(name) is not None,
            not has_word(name, NUMERIC_COVARIATE_WORDS),
            round(measure_dependence(self.design, partition.codes).correlation, 2),
            -len(partition.sizes),
        )


def read_ids(table: Table, column: int, fill: bool = True) -> np.ndarray:
    """Return a column of ids, with ditto marks resolved and one spelling for P1, P01 and P-01.

    With `fill`, ids that are on each subject's first row only are filled down.
    """
    ids = table.get_ids(column)
    spellings: dict[object, str] = {}
    for row, value in enumerate(ids.tolist() if column in table.word_masks else ()):
        if row and _DITTO.fullmatch(value or ""):
            ids[row] = ids[row - 1]
        elif not any(map(str.isalnum, value or "")):
            ids[row] = None
        elif match := _PREFIXED_NUMBER.fullmatch(value):
            ids[row] = spellings.setdefault((match[1].casefold(), match[2]), value)
    is_filled = pd.notna(ids)
    n_ids = is_filled.sum()
    # An id that repeats, or a few blanks, mean missing ids and not this layout.
    is_sparse = is_filled[0] and len(set(ids[is_filled])) == n_ids < MIN_DISTINCT_FRACTION * len(
        ids
    )
    return ids[is_filled][np.cumsum(is_filled) - 1] if fill and is_sparse else ids


def split_at_restarts(table: Table, column: int) -> Partition:
    """Return the blocks of consecutive rows in which a visit counter or an elapsed time rises."""
    # Visits that are words are in the order of their first appearance.
    values = table.get_codes(column) if table.is_text(column) else table.numbers[:, column]
    return Partition(column, np.cumsum(np.r_[True, ~(np.diff(values) > 0)]), layout="restarts")


def extract_stems(ids: Sequence[str | None], pattern: str) -> np.ndarray:
    """Return the first group of `pattern` in each id, or the whole id where it does not match."""
    matches = [(value, re.search(pattern, (value or "")[:MAX_ID_LENGTH])) for value in ids]
    return np.array([match[1] if match else value for value, match in matches], dtype=object)


def list_stems(table: Table, column: int) -> Iterator[Partition]:
    """Yield the distinct partitions by a prefix or a field of ids that mostly differ."""
    ids = table.get_ids(column)
    if len(set(ids)) <= len(ids) / 2:
        return
    patterns = list(_STEM_PATTERNS) if column in table.word_masks else []
    stems = extract_stems(ids.tolist(), _WITHOUT_LAST_DIGIT)
    digits = pd.to_numeric(pd.Series(ids).str[-1], errors="coerce")
    # The last digit numbers replicates if it counts from 1 in each stem, as in 4101 and 410.1.
    if np.mean(digits == digits.groupby(stems).rank()) >= REGULAR_FRACTION:
        patterns.append(_WITHOUT_LAST_DIGIT)
    seen_partitions = {pd.factorize(ids)[0].tobytes()}
    for pattern in patterns:
        stems = extract_stems(ids.tolist(), pattern)
        if (key := pd.factorize(stems)[0].tobytes()) not in seen_partitions:
            seen_partitions.add(key)
            yield Partition(column, stems, pattern)


def _find_replicate_digits(numbers: Floats) -> np.ndarray:
    """Return a mask of the columns of distinct numbers that mostly step by their last digit."""
    gaps = compute_gaps(numbers)
    is_step = (gaps == 1) | (np.abs(gaps - 0.1) < 1e-9)
    return (gaps > 0).all(axis=0) & (is_step.sum(axis=0) >= MIN_LEVELS)


def _list_layouts(table: Table, columns: list[int]) -> Iterator[Partition]:
    """Yield the blocks of rows that a sparse id or a visit counter would mark."""
    values = get_values(table, columns)
    for index, column in enumerate(columns):
        if column in table.word_masks:
            codes = table.get_codes(column)
            values[:, index] = np.where(codes < 0, np.nan, codes)
    is_missing, is_rising = np.isnan(values), np.diff(values, axis=0) > 0
    is_sparse = ~is_missing[0] & (is_missing.sum(axis=0) >= MIN_LEVELS) & has_integer_values(values)
    is_sparse &= ~(compute_gaps(values) == 0).any(axis=0)
    for column in np.compress(is_sparse, columns).tolist():
        yield Partition(column, read_ids(table, column), layout="filled")
    # A visit counter restarts at its smallest value, and rises from there.
    n_baselines = (is_rising & (values[:-1] == np.fmin.reduce(values))).sum(axis=0)
    is_counter = n_baselines >= REGULAR_FRACTION * (1 + (~is_rising).sum(axis=0))
    yield from (split_at_restarts(table, c) for c in np.compress(is_counter, columns).tolist())


def _has_even_sizes(partition: Partition, n_tests: int) -> bool:
    """Whether the group sizes vary less than Poisson counts, which takes a study's design."""
    sizes = partition.sizes
    dispersion, variance = sizes.var(ddof=1) / (sizes.mean() - 1), 2 / (9 * (len(sizes) - 1))
    # The Wilson-Hilferty approximation of the chi-squared distribution.
    return bool((1 - variance - np.cbrt(dispersion)) / np.sqrt(variance) > get_critical_z(n_tests))


def _is_numbering(partition: Partition) -> bool:
    """Whether the values are in order down the file, or are all the integers from 1."""
    numbers = pd.to_numeric(pd.Series(partition.values), errors="coerce").dropna()
    is_complete = numbers.min() == 1 and numbers.max() == numbers.nunique()
    return bool(is_complete or numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing)
