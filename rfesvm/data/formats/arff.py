"""Weka's ARFF, dense or sparse.

liac-arff and SciPy reject parts of the specification: instance weights, values separated by
whitespace, and comments after data.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfesvm.data.limits import check_shape
from rfesvm.data.names import quote_text
from rfesvm.data.parsing.layout import build_typed_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

TokenLines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # "numeric", "nominal", "string" or "date"
    categories: tuple[str, ...] = ()


def read_file(source: Source) -> Table:
    with source.open_text() as stream:
        lines = ((n, tokens) for n, line in enumerate(stream, 1) if (tokens := _split_line(line)))
        attributes = _read_header(lines)
        numbers, texts, has_weights = _read_instances(lines, attributes, source)
    columns = list(np.reshape(numbers, (len(numbers), len(attributes))).T)
    for column, cells in texts.items():
        columns[column] = np.array(cells, dtype=object)
    table = build_typed_table([attribute.name for attribute in attributes], columns, source)
    if has_weights:
        table.notes.append("The instance weights are ignored.")
    if not table.transposed:
        table.categorical = {c for c in texts if attributes[c].kind == "nominal"}
        table.verbatim = set(table.categorical)
        table.date_columns = {c for c in texts if attributes[c].kind == "date"}
        if len(attributes) - 1 in table.categorical:
            table.default_label = len(attributes) - 1
    return table


def _split_line(line: str) -> list[str]:
    """Return the tokens, with their quotes. Commas and whitespace both separate tokens."""
    if not any(character in line for character in "'\"%{"):
        return line.replace(",", " ").split()
    return [token for token in _TOKEN.findall(line) if not token.startswith("%")]


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _make_error(number: int, problem: str) -> InputError:
    return InputError(f"The ARFF file is damaged or truncated: line {number} {problem}.")


def _read_header(lines: TokenLines) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    number = 1
    for number, (keyword, *tokens) in lines:
        if keyword.lower() == "@data":
            return attributes
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(tokens) < 2:
            raise _make_error(number, "is not a declaration")
        name, kind = _unquote_token(tokens[0]), tokens[1].lower()
        if kind == "{":
            categories = tuple(_unquote_token(token) for token in tokens[2:] if token != "}")
            attributes.append(_Attribute(name, "nominal", categories))
        elif kind.startswith(("numeric", "real", "integer")):
            attributes.append(_Attribute(name, "numeric"))
        elif kind in ("string", "date"):
            attributes.append(_Attribute(name, kind))
        elif kind == "relational":
            raise InputError(f"The attribute {quote_text(name)} is relational, not a single value.")
        else:
            raise _make_error(number, f"has the unknown type {quote_text(kind)}")
        check_shape(0, len(attributes), None)
    raise _make_error(number, "is the last, and @data is absent")


def _read_instances(
    lines: TokenLines, attributes: list[_Attribute], source: Source
) -> tuple[list[np.ndarray], dict[int, list[str | None]], bool]:
    """Return the numeric rows, the other columns by index, and whether any row has a weight."""
    texts: dict[int, list[str | None]] = {
        column: [] for column, attribute in enumerate(attributes) if attribute.kind != "numeric"
    }
    # A sparse row omits zeros, and zero is the index of the first category.
    defaults = [
        "0" if item.kind == "numeric" else repr(item.categories[0]) if item.categories else "?"
        for item in attributes
    ]
    numbers, has_weights = [], False
    for number, tokens in lines:
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            tokens, has_weights = tokens[:-3], True
        try:
            if tokens[0] == "{" and tokens[-1] == "}":
                pairs, tokens = zip(tokens[1:-1:2], tokens[2:-1:2], strict=True), defaults.copy()
                for index, token in pairs:
                    tokens[int(index)] = token
            if len(tokens) != len(attributes):
                raise _make_error(number, f"has {len(tokens)} of {len(attributes)} values")
            for column, cells in texts.items():
                value = None if tokens[column] == "?" else _unquote_token(tokens[column])
                categories = attributes[column].categories
                if categories and value is not None and value not in categories:
                    raise _make_error(number, f"has the undeclared value {quote_text(value)}")
                cells.append(value)
                tokens[column] = "?"
            numbers.append(np.array([t.strip("'\"").replace("?", "nan") for t in tokens], float))
        except InputError:
            raise
        except (ValueError, IndexError):
            raise _make_error(number, "has an invalid number or index") from None
        check_shape(len(numbers), len(attributes), source.expected_transpose)
    return numbers, texts, has_weights
