"""Join a label table, or further tables of features, to the samples."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from rfesvm.data.parsing.ids import (
    MIN_DISTINCT_IDS,
    MIN_ID_DIGITS,
    IdMatch,
    IdVector,
    find_id_match,
    list_id_vectors,
)
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list, quote_text
from rfesvm.notes import Note, Public

_MAX_LISTED_SAMPLES = 50
_N_SIGNATURE_NAMES = 50  # stored for each block, to recognize it under another file name


def join_label_table(table: Table, labels: Table, origin: str, source: Source) -> Table:
    """Attach `labels` by the ids that both tables hold or, if either has none, by their order.

    In training, samples without a label are dropped and named.
    """
    if labels.margins is not None:
        names = [f"{origin}, {name}" for name in labels.names]
        labels = replace(labels, names=["label"] if len(names) == 1 else names)
    vectors, quoted = list_id_vectors(table), Public(quote_text(origin))
    match = find_id_match(vectors, labels, None if table.transposed else source.sample_columns)
    if match is None or match.is_positional:
        _check_order_is_safe(table, vectors, labels, quoted.text, match)
    method = Public("their order" if match is None else quote_text(match.data.name))
    template = "Columns of {origin} matched to the samples by {method}."
    table = replace(table, notes=[*table.notes, Note(template, origin=quoted, method=method)])
    if match is None:
        return table.attach(labels)

    # An id may repeat in identical rows, or in the data's order.
    if not match.reference.is_unique and match.data.keys != match.reference.keys:
        columns = [c for c in range(len(labels.names)) if c not in labels.saved_indexes]
        rows = zip(match.reference.keys, *map(labels.get_cells, columns), strict=True)
        _check_unique_ids([row[0] for row in set(rows)], match, quoted.text)
    if n_unused := len(labels) - len(set(match.rows.tolist()) - {-1}):
        template = "Rows of {origin} without a sample in the data: {n:,}."
        table.notes.append(Note(template, origin=quoted, n=n_unused))
    joined = table.attach(_align_rows(table, labels, match))
    if source.is_prediction:
        return joined
    unlabeled = np.array(table.get_cells(match.data.index))[match.rows < 0]
    _note_dropped(joined, match, unlabeled, quoted.text, "No label for")
    return joined.select_rows(match.rows >= 0)


def _align_rows(table: Table, other: Table, match: IdMatch) -> Table:
    """Mark the ids in `table`, and return `other` in its row order, without a copy of the ids."""
    names, key = match.sample_names or match.data, match.reference.index
    if table.id_column is None and names.is_unique and not names.is_counter:
        table.id_column = match.data.index
    other = replace(other.select_rows(match.rows), id_column=None)
    other.attached = other.attached | {key}
    is_copy = other.names[key] in table.names
    if match.sample_names and not match.data.is_unique:
        other.subject_column = key  # of several replicates
        other.names = [*other.names]
        other.names[key] += " id" if is_copy else ""
    elif is_copy:
        return other.select_columns([c for c in range(len(other.names)) if c != key])
    return other


def _note_dropped(table: Table, match: IdMatch, ids: np.ndarray, origin: str, phrase: str) -> None:
    """Count and name the samples that are left out because `origin` lacks them."""
    if len(ids):
        template = "Samples that {origin} lacks were left out: {n:,}."
        table.notes.append(Note(template, "method", origin=Public(origin), n=len(ids)))
        listed = format_quoted_list(ids, limit=_MAX_LISTED_SAMPLES)
        note = Note("{phrase} {ids}.", phrase=Public(phrase), ids=listed)
        table.add_value_note(match.data.index, note)


def _check_unique_ids(keys: Sequence[str], match: IdMatch, origin: str) -> None:
    if any(count > 1 and key in match.data.key_set for key, count in Counter(keys).items()):
        raise InputError(
            f"The ids in column {quote_text(match.reference.name)} of {origin} repeat, so they do "
            "not identify a sample's row. Give both tables a column of unique sample ids."
        )


def _check_order_is_safe(
    table: Table, vectors: list[IdVector], labels: Table, origin: str, match: IdMatch | None
) -> None:
    """Refuse to match by position if both tables have ids, or if their lengths differ."""
    label_ids = [v for v in list_id_vectors(labels) if _holds_ids(v) and not v.is_counter]
    has_ids = any(_holds_ids(v) and (v.is_named_id or not v.is_counter) for v in vectors)
    is_matched_by_name = match and match.data.is_named_id and match.reference.is_named_id
    if label_ids and (has_ids or len(labels) != len(table)) and not is_matched_by_name:
        raise InputError(
            f"{origin} has no label for most samples: its {_describe_ids(labels)}, but the data's "
            f"{_describe_ids(table)}. Write the ids as in the data or, if the rows are in the same "
            "order, delete the label table's ids."
        )
    if match is not None and match.data.keys[0] != match.reference.keys[0]:
        raise InputError(
            f"Column {quote_text(match.data.name)} counts from {match.data.keys[0]}, but column "
            f"{quote_text(match.reference.name)} of {origin} from {match.reference.keys[0]}. "
            "Number both alike, or remove one to match the rows by their order."
        )
    if match is None and len(labels) != len(table):
        message = f"There are {len(table):,} samples, but {len(labels):,} labels in {origin}, "
        message += "and no id to match them by."
        if len(labels) in (len(table.names), len(table.names) - len(table.word_masks)):
            value = "false" if table.transposed else "true"
            message += f" The other orientation fits: set data.transpose={value}."
        raise InputError(message)


def _holds_ids(vector: IdVector) -> bool:
    """Return whether a column's name or values identify samples or subjects."""
    if vector.is_named_id or not vector.is_numeric:
        n_words = len(vector.key_set - vector.numbers)
        return vector.is_named_id or 2 * n_words > len(vector.key_set) > len(vector.cells) / 4
    numbers = [int(key) for key in vector.keys if re.fullmatch(r"\d{1,20}", key)]
    if len(set(numbers)) < max(len(vector.cells), MIN_DISTINCT_IDS):
        return False
    # Distinct integers are also counts, unless sorted, dense, of fixed width or named as such.
    is_dense = max(numbers) - min(numbers) < 2 * len(numbers)
    has_fixed_width = len(str(max(numbers))) == len(str(min(numbers))) >= MIN_ID_DIGITS
    return vector.kind == "counter" or is_dense or has_fixed_width or numbers == sorted(numbers)


def _describe_ids(table: Table) -> str:
    """Quote what a table holds in place of ids that match."""
    vectors = sorted(filter(_holds_ids, list_id_vectors(table)), key=lambda v: v.is_counter)[:1]
    parts = [
        f"column {quote_text(v.name)} holds {format_quoted_list(v.cells[:3])}" for v in vectors
    ]
    names = [name for c, name in enumerate(table.names[:1000]) if c not in table.word_masks]
    header = f"header holds {format_quoted_list(names[-3:] or table.names[-3:])}"
    return " and its ".join([*parts, header])


def join_tables(tables: Sequence[Table], source: Source) -> Table:
    """Return the samples that all `tables` have, with each table's columns as a block.

    A name that occurs in two blocks becomes "name (block)" in both. For prediction, `tables` may be
    any of the training blocks, and their columns get the training names.
    """
    stored = (source.layout or {}).get("blocks", {})
    if len(tables) == 1 and not stored:
        return tables[0]
    first = tables[0]
    origin = quote_text(first.name) + (" or the label table" if source.reference else "")
    aligned = [_align_block(first, other, origin) for other in tables[1:]]
    is_complete = np.all([np.ones(len(first), dtype=bool), *(mask for _, mask in aligned)], axis=0)
    blocks = [block.select_rows(is_complete) for block in (first, *(item for item, _ in aligned))]
    features = [block.select_columns(block.own_columns) for block in blocks]
    for block in features if stored else ():
        block.name, shared = find_stored_block(block.name, set(block.names), stored)
        _qualify_names(block, shared, source)
    if (repeated := Counter(block.name for block in features).most_common(1)[0])[1] > 1:
        raise InputError(f"data.join: two tables are named {quote_text(repeated[0])}. Rename one.")
    features = _drop_copies(features)
    counts = Counter(name for block in features for name in block.names)
    layouts = {}
    for block in features:
        shared = {name for name in block.names if counts[name] > 1}
        own = [name for name in block.names if name not in shared][-_N_SIGNATURE_NAMES:]
        layouts[block.name] = {"layout": block.layout, "shared": sorted(shared), "own": own}
        _qualify_names(block, shared, source)
    joined = reduce(lambda left, right: left.attach(right, is_metadata=False), features)
    for block in blocks:
        joined = joined.attach(block.select_columns(sorted(block.attached)))
    joined.duplicated_names = {name for block in blocks for name in block.duplicated_names}
    return replace(joined, blocks={b.name: b.names for b in features}, layout={"blocks": layouts})


def _align_block(first: Table, other: Table, first_origin: str) -> tuple[Table, np.ndarray]:
    """Return `other` in the row order of `first`, and the mask of the samples that it has."""
    match = _match_block(first, other)
    is_matched = match.rows >= 0
    first.notes += [
        Note("{name}: {note}", n.kind, name=Public(other.name), note=n) for n in other.notes
    ]
    for origin, ids in (
        (quote_text(other.name), np.array(first.get_cells(match.data.index))[~is_matched]),
        (first_origin, np.delete(other.get_cells(match.reference.index), match.rows[is_matched])),
    ):
        _note_dropped(first, match, ids, origin, f"{origin} has no row for")
    if not match.data.is_unique and not match.sample_names:
        first.subject_column = match.data.index  # a subject's rows share the values of `other`
    return _align_rows(first, other, match), is_matched


def _match_block(table: Table, other: Table) -> IdMatch:
    origin = f"data.join: {quote_text(other.name)}"
    match = find_id_match(list_id_vectors(table), other)
    if match is None and (reverse := find_id_match(list_id_vectors(other), table)):
        match = IdMatch(reverse.reference, reverse.data)  # its names contain the first table's ids
    # Row numbers would match the samples by their order.
    if match is None or not match.quality[2] or table.margins or other.margins:
        raise InputError(
            f"{origin} needs a header and a column that is named as ids, because rows are never "
            f"joined by their order: its {_describe_ids(other)}, but the first table's "
            f"{_describe_ids(table)}."
        )
    _check_unique_ids(match.reference.keys, match, quote_text(other.name))
    return match


def _drop_copies(blocks: list[Table]) -> list[Table]:
    """Keep a column that several blocks hold with equal values, such as the label, only once."""
    seen: dict[str, tuple[Table, int]] = {}

    def is_copy(block: Table, column: int) -> bool:
        first, index = seen.setdefault(block.names[column], (block, column))
        numbers = first.numbers[:, index], block.numbers[:, column]
        if first is block or not np.array_equal(*numbers, equal_nan=True):
            return False
        return not block.is_text(column) or (first.get_text(index) == block.get_text(column)).all()

    # By name, so that the order of the tables does not decide which block has the column.
    kept = {
        block.name: [column for column in range(len(block.names)) if not is_copy(block, column)]
        for block in sorted(blocks, key=lambda block: block.name)
    }
    return [block.select_columns(kept[block.name]) for block in blocks]


def find_stored_block(
    table_name: str, names: set[str], stored: Mapping[str, Any]
) -> tuple[str, set[str]]:
    """Return the training block that a table is, by its name or columns, and its shared names."""
    scores = {}
    for name, item in stored.items():
        n_own, n_shared = (len(names.intersection(item[key])) for key in ("own", "shared"))
        is_in_name = re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", table_name) is not None
        # Beside many shared names, a few others may be just the ids and the label.
        is_decisive = n_own > min(n_shared, _N_SIGNATURE_NAMES / 2)
        scores[name] = name == table_name, is_in_name, n_own * is_decisive
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) == 1:
        return best[0], set(stored[best[0]]["shared"])
    if any(names.intersection(stored[name]["shared"]) for name in best):
        raise InputError(
            f"{quote_text(table_name)} could be the run's table {format_quoted_list(best, 'or')}. "
            "Put that name in the name of its file or sheet."
        )
    return table_name, set()


def _qualify_names(block: Table, shared: set[str], source: Source) -> None:
    renamed = {name: f"{name} ({block.name})" if name in shared else name for name in block.names}
    units = {renamed.get(name, name): unit for name, unit in block.cell_format.units.items()}
    block.names, block.cell_format = [*renamed.values()], replace(block.cell_format, units=units)
    for name, unit in units.items():
        if source.initial_format.units.get(name, unit) != unit:
            raise InputError(f"{quote_text(name)} is in {unit}, unlike the training data.")
