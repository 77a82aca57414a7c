import copy
import pickle

import pytest

from rfesvm.formatting import format_list
from rfesvm.notes import Note, Public, redact_text


def make_note():
    return Note(
        "{count:,} rows of {column} lack a label: {ids}.",
        kind="method",
        count=1200,
        column=Public.from_names(["dx"]),
        ids="MRN{7}",
    )


def test_note_withholds_untyped_text():
    note = make_note()
    assert note == "1,200 rows of 'dx' lack a label: MRN{7}."
    assert note.redacted == "1,200 rows of 'dx' lack a label: [withheld]."


def test_note_nested_note_keeps_its_redaction():
    assert Note("Fold 1: {note}", note=make_note()).redacted == f"Fold 1: {make_note().redacted}"


def test_redact_text_plain_string_is_withheld():
    assert redact_text(f"Fold 1: {make_note()}") == "[withheld]"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_note_copy_keeps_fields(duplicate):
    note = duplicate(make_note())
    assert (note, note.kind, note.redacted) == (make_note(), "method", make_note().redacted)


@pytest.mark.parametrize(
    ("items", "expected"),
    [("", ""), ("a", "a"), ("abc", "a, b and c"), ("abcde", "a, b, c and 2 more")],
)
def test_format_list_beyond_limit_counts_the_rest(items, expected):
    assert format_list(items, limit=3) == expected
