"""Notes for the user, whose typed values decide what may leave the machine."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

from rfesvm.formatting import format_quoted_list

# "method": a change to the data, which the methods text must state.
# "warning": a doubt about the result, which the summary repeats beside the estimate.
# "features": a list of one fit's features, which the outer folds do not repeat.
NoteKind = Literal["info", "method", "warning", "features"]

WITHHELD = "[withheld]"


@dataclass(frozen=True)
class Public:
    """Text without a value of any sample: a column's name, a class, a setting, or a phrase."""

    text: str

    @classmethod
    def from_names(cls, names: Iterable[object]) -> Self:
        """Quote and list the names of columns or classes."""
        return cls(format_quoted_list(list(names)))

    def __format__(self, specification: str) -> str:
        return self.text


class Note(str):
    """A sentence for the user. It is a `str`, so that it prints and joins as one.

    Parameters
    ----------
    template : str
        A literal for `str.format`. It must not be built from data.
    kind : {"info", "method", "warning", "features"}, default="info"
        Where the note is shown.
    **values
        The template's fields. Numbers and `Public` text may leave the machine, and any other type
        is withheld, so pass an id or a cell as `str` even if it is numeric.

    Attributes
    ----------
    kind : str
        As given.
    redacted : str
        The sentence for a remote tracking server.
    """

    kind: NoteKind
    redacted: str

    def __new__(cls, template: str, /, kind: NoteKind = "info", **values: Any) -> Self:
        public_values = {
            name: value if isinstance(value, Real | Public) else redact_text(value)
            for name, value in values.items()
        }
        return cls.restore(template.format(**values), kind, template.format(**public_values))

    @classmethod
    def restore(cls, text: str, kind: NoteKind, redacted: str) -> Self:
        """Rebuild a stored note."""
        note = str.__new__(cls, text)
        note.kind, note.redacted = kind, redacted
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, (str(self), self.kind, self.redacted)


def redact_text(text: object) -> str:
    """Return what a remote server may see of `text`: nothing, unless it is a `Note`."""
    return text.redacted if isinstance(text, Note) else WITHHELD
