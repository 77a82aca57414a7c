"""Match the sample ids of two tables by their values."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from rfesvm.cells import make_id_key
from rfesvm.cells.cell_format import MISSING_CODES
from rfesvm.data.names import get_id_kind, make_name_key
from rfesvm.data.parsing.table import Table, has_integer_values
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text

MIN_ID_DIGITS = 5  # shorter numbers also occur as counts and scores
MIN_DISTINCT_IDS = 8  # fewer distinct values that repeat are classes
_MIN_NUMBER_OVERLAP = 0.8  # the Jaccard index of two sets of short numbers that are ids
_MAX_CANDIDATES = 20  # columns of each type that are tried as ids
_MAX_UNNAMED_INTEGERS = 10  # a table of counts has hundreds
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_PUNCTUATION = str.maketrans("-.", "__")  # R replaces it with dots in column names
# Not inside a number or a word, which may end at a capital.
_BOUNDARY = r"(?!(?<=\d)\d)(?:(?!(?<=[^\W\d_])[^\W\d_])|(?-i:(?<=[a-z])(?=[A-Z])))"
# A single letter at the end numbers a replicate, as digits do.
_WORD = r"[^\W\d_]{2,}|[^\W\d_](?!$)|[%#]"

Affix = tuple[str, str]  # a prefix and a suffix
NO_AFFIX: Affix = ("", "")
_Parts = dict[int, tuple[str, str, str]]  # by a cell's index: the text before the id, it, the rest


def make_match_key(cell: str, keeps_zeros: bool = False) -> str:
    """Return the key by which two tables' ids are compared; empty for a missing id."""
    key = "" if cell.lower() in MISSING_CODES else make_id_key(cell).translate(_PUNCTUATION)
    return key if keeps_zeros else _LEADING_ZEROS.sub("", key)


def remove_affix(cell: str, affix: Affix) -> str:
    """Return the text between the prefix and the suffix, or "" if `cell` lacks either."""
    has_affix = cell.startswith(affix[0]) and cell.endswith(affix[1])
    return cell[len(affix[0]) : len(cell) - len(affix[1])].strip() if has_affix else ""


@dataclass(frozen=True)
class IdVector:
    """A column, or a header row, whose cells may be sample ids."""

    index: int
    name: str  # empty for a header row
    cells: Sequence[str]
    kind: str | None = None  # as `get_id_kind` returns it; "index" for any other first column

    @cached_property
    def keys(self) -> list[str]:
        """The match keys. Zero padding is significant only if both S1 and S01 are present."""
        padded = {cell: make_match_key(cell, keeps_zeros=True) for cell in set(self.cells)}
        unpadded = {key: _LEADING_ZEROS.sub("", key) for key in padded.values()}
        counts = Counter(unpadded.values())
        keys = {key: short if counts[short] == 1 else f"+{key}" for key, short in unpadded.items()}
        return [keys[padded[cell]] for cell in self.cells]

    @cached_property
    def key_set(self) -> set[str]:
        return set(self.keys) - {""}

    @cached_property
    def numbers(self) -> set[str]:
        return {key for key in self.key_set if re.fullmatch(r"[_+,\d]+(e[_+\d]+)?", key)}

    @property
    def is_numeric(self) -> bool:
        return self.numbers == self.key_set

    @property
    def is_unique(self) -> bool:
        return len(self.key_set) == len(self.keys) - self.keys.count("")

    @cached_property
    def is_counter(self) -> bool:
        """Whether the values are 0, 1, 2, ... or 1, 2, 3, ..., which match in any sample order."""
        return any(self.keys == [*map(str, range(n, n + len(self.keys)))] for n in (0, 1))

    @property
    def is_named_id(self) -> bool:
        """Whether the name means an id, as opposed to a row number."""
        return self.kind in ("subject", "row", "other")

    def unwrap(self, affix: Affix) -> "IdVector":
        return replace(self, cells=[remove_affix(cell, affix) for cell in self.cells])


@dataclass(frozen=True)
class IdMatch:
    data: IdVector  # the ids, without any text around them
    reference: IdVector
    affix: Affix = NO_AFFIX
    sample_names: IdVector | None = None  # the data's cells without `affix`, if ids are inside them
    ambiguous_name: str | None = None  # one that contains two ids

    @cached_property
    def shared_keys(self) -> set[str]:
        return self.data.key_set & self.reference.key_set

    @cached_property
    def rows(self) -> np.ndarray:
        """For each cell of the data, the reference's row with that id, or -1."""
        if self.data.keys == self.reference.keys:
            return np.arange(len(self.data.keys))
        rows = {key: row for row, key in enumerate(self.reference.keys) if key}
        return np.array([rows.get(key, -1) for key in self.data.keys])

    @property
    def is_positional(self) -> bool:
        """Whether both sides only number their rows."""
        return self.data.is_counter and self.reference.is_counter

    @property
    def quality(self) -> tuple[bool, bool, bool]:
        """Ids take precedence over row numbers, and a sample's ids over a subject's."""
        numbers_rows = any(v.is_counter and not v.is_named_id for v in (self.data, self.reference))
        return not self.is_positional, self.reference.is_unique, not numbers_rows

    @property
    def has_same_name(self) -> bool:
        return make_name_key(self.data.name) == make_name_key(self.reference.name)

    @property
    def rank(self) -> tuple[tuple[bool, ...], int, bool]:
        return self.quality, len(self.shared_keys), self.has_same_name

    def is_significant(self) -> bool:
        """Return whether the shared values are too many to be a coincidence."""
        data, reference, n_shared = self.data, self.reference, len(self.shared_keys)
        if not n_shared or 2 * n_shared < min(len(data.key_set), len(reference.key_set)):
            return False
        # A few values, in columns that neither a name nor a position marks, are equal by chance.
        if n_shared < MIN_DISTINCT_IDS and not (data.kind or reference.kind):
            return False
        # A row of measurements may equal a covariate of the reference.
        if not data.name and reference.is_numeric and not reference.kind:
            return False
        if not (reference.is_unique or reference.is_named_id or self.has_same_name):
            return False
        # Row numbers from 0 overlap ids from 1 almost wholly.
        if reference.is_counter and not reference.is_named_id and data.key_set - reference.key_set:
            return False
        if data.is_named_id and (reference.is_named_id or not data.is_counter):
            return True
        if not self.shared_keys <= reference.numbers or data.numbers == reference.numbers:
            return True
        # Numbers also occur as counts, scores and numbered feature names.
        if min(map(len, self.shared_keys)) >= MIN_ID_DIGITS:
            return True
        is_similar = n_shared >= _MIN_NUMBER_OVERLAP * len(data.numbers | reference.numbers)
        return data.is_unique and not data.is_counter and (is_similar or data.kind is not None)


def list_id_vectors(table: Table) -> list[IdVector]:
    """Return the columns of `table` that may hold ids: text, integers, or named as ids."""
    tail = table.numbers[-50:]
    integers = np.flatnonzero(has_integer_values(tail) & ~np.isnan(tail).all(axis=0)).tolist()
    named = [column for column, name in enumerate(table.names[:1000]) if get_id_kind(name)]
    columns = {0, 1, *integers[:_MAX_UNNAMED_INTEGERS], *integers[-2:]}
    for group in (named, [*table.word_masks], sorted(table.attached)):
        columns.update(group[:_MAX_CANDIDATES])
    vectors = []
    # The only column of a table holds its data.
    for column in sorted(columns) if len(table.names) > 1 else ():
        kind = "row" if column == table.id_column else get_id_kind(table.names[column])
        kind = kind or ("index" if column in {0, *table.saved_indexes} else None)
        vectors.append(IdVector(column, table.names[column], table.get_cells(column), kind))
    return [
        vector
        for vector in vectors
        if vector.is_unique
        or len(vector.key_set) >= (3 if vector.is_named_id else MIN_DISTINCT_IDS)
    ]


def find_id_match(
    candidates: Sequence[IdVector], reference: Table, affix_text: str | None = None
) -> IdMatch | None:
    """Return the best match of `candidates` to a column of `reference`; the first of equal ones.

    `affix_text` is ``data.sample_columns``. Raises `InputError` if two matches conflict.
    """
    pairs = [*product(candidates, list_id_vectors(reference))]
    matches = [match for pair in pairs if (match := IdMatch(*pair)).is_significant()]
    if affix_text or not any(all(match.quality) for match in matches):
        matches += [m for pair in pairs for m in _match_embedded(*pair) if m.is_significant()]
    key = make_name_key(affix_text or "")
    if key and any(key in make_name_key(cell) for data in candidates for cell in data.cells):
        keyed = [(make_name_key("".join(match.affix)), match) for match in matches]
        matches = [m for text, m in keyed if text == key] or [m for text, m in keyed if key in text]
    if not matches:
        return None
    best = max(matches, key=lambda match: match.rank)
    _check_unambiguous(best, [m for m in matches if bool(m.data.name) == bool(best.data.name)])
    return best


def _check_unambiguous(best: IdMatch, matches: Sequence[IdMatch]) -> None:
    if best.ambiguous_name:
        raise InputError(
            f"The sample name {quote_text(best.ambiguous_name)} holds two ids. Write the samples' "
            f"full names in the other table's column {quote_text(best.reference.name)}."
        )
    others = [m for m in matches if m.quality == best.quality and (m.rows != best.rows).any()]
    column_sets = [
        "".join(match.affix).strip()
        for match in (best, *others)
        if match is best or not (match.data.name or ((match.rows >= 0) & (best.rows >= 0)).any())
    ]
    if len(texts := dict.fromkeys(column_sets)) > 1:
        settings = " or ".join(f"data.sample_columns={quote_text(text)}" for text in texts)
        raise InputError(f"The ids occur in {len(texts)} sets of names. Choose one: {settings}.")
    for match in others:
        if match.rank == best.rank:
            raise InputError(
                f"The samples can be matched by {quote_text(best.data.name)} and "
                f"{quote_text(best.reference.name)}, or by {quote_text(match.data.name)} and "
                f"{quote_text(match.reference.name)}, with different results. Give the two id "
                "columns the same name."
            )


def _match_embedded(data: IdVector, reference: IdVector) -> Iterator[IdMatch]:
    """Yield the matches in which either side has text around its ids."""
    if not reference.is_unique or len(reference.key_set) < 2:
        return
    cells = [cell for cell in reference.cells if cell]
    unwrapped = reference.unwrap(_find_common_affix(cells, cells))
    if unwrapped.keys != reference.keys:
        yield IdMatch(data, unwrapped)
    # Run and replicate numbers would match any column of integers, and "case_1" "control_1".
    is_first_column = reference.kind == "index" and not reference.is_counter
    is_id = not reference.is_numeric or reference.is_named_id or is_first_column
    variants = [reference] if is_id else []
    if unwrapped.keys != reference.keys and not unwrapped.is_numeric:
        variants.append(unwrapped)
    for variant in variants:
        parts, ambiguous = _split_cells(data, variant)
        for members in [[*parts]] if data.name else _split_column_sets(parts):
            affix = _find_common_affix(*([parts[index][n] for index in members] for n in (0, 2)))
            # Among thousands of feature names, some contain an id by chance.
            if affix != NO_AFFIX or 4 * len(members) >= len(data.cells):
                names = data.unwrap(affix)
                ids = dict.fromkeys(parts, "") | {index: parts[index][1] for index in members}
                cells = [ids.get(index, name) for index, name in enumerate(names.cells)]
                # Only an id column's name makes the number inside "f1" or "visit 2" an id.
                kind = data.kind if data.is_named_id and data.name else None
                name = next((data.cells[index] for index in ambiguous if index in members), None)
                yield IdMatch(replace(data, cells=cells, kind=kind), variant, affix, names, name)


def _find_common_affix(heads: Sequence[str], tails: Sequence[str]) -> Affix:
    """Return the prefix of `heads` and the suffix of `tails`, cut at punctuation if they vary."""
    affix = []
    for texts, step in ((heads, 1), (tails, -1)):
        common = os.path.commonprefix([text[::step] for text in texts])  # noqa: RUF071
        if len(set(texts)) > 1:
            common = re.sub(r"^[\[(]$|[^\W_]+$", "", common)
        affix.append(common[::step] if len(texts) > 1 else "")
    return affix[0], affix[1]


def _split_cells(data: IdVector, reference: IdVector) -> tuple[_Parts, list[int]]:
    """Split each cell that contains an id of `reference`, and list those that contain two."""
    patterns = [
        " ?".join(
            f"0*{token}" if token.isdecimal() else "[-_.]" if token == "_" else re.escape(token)
            for token in re.findall(r"\d+|.", key)
        )
        for key in sorted(reference.key_set, key=len, reverse=True)
    ]
    pattern = re.compile(f"(?i){_BOUNDARY}(?:{'|'.join(patterns)}){_BOUNDARY}")
    options = {
        index: [(cell[: m.start()], m[0], cell[m.end() :]) for m in pattern.finditer(cell)]
        for index, cell in enumerate(data.cells)
        if not re.fullmatch(r"[-+.,\de]*", cell)
    }
    # Of several ids in a name, the sample's is the one with the same text around it in most names.
    contexts = Counter(part[::2] for found in options.values() for part in found)
    n_ids = len({make_match_key(part[1]) for found in options.values() for part in found})
    affixes = [
        affix for affix, count in contexts.items() if 2 * count >= max(n_ids, 3) and any(affix)
    ]
    parts, ambiguous = {}, []
    for index, found in options.items():
        if any(remove_affix(data.cells[index], affix) for affix in affixes):
            found = [part for part in found if part[::2] in affixes]
        if found:
            parts[index] = found[0]
        if len({make_match_key(part[1]) for part in found}) > 1:
            ambiguous.append(index)
    return parts, ambiguous


def _split_column_sets(parts: _Parts) -> list[list[int]]:
    """Group a header's cells by quantity: the words that occur with nearly every id."""
    words = {index: re.findall(_WORD, f"{head} {tail}") for index, (head, _, tail) in parts.items()}
    ids_by_word, column_sets = defaultdict(set), defaultdict(list)
    for index, part in parts.items():
        for word in ("", *words[index]):
            ids_by_word[word].add(make_match_key(part[1]))
    for index in parts:
        quantity = [w for w in words[index] if len(ids_by_word[w]) > 0.9 * len(ids_by_word[""])]
        column_sets[*quantity].append(index)
    return [*column_sets.values()]
