"""Weka's ARFF, dense or sparse.

liac-arff and SciPy reject parts of the specification: instance weights, values separated by
whitespace, and comments after data.
"""

import re

import numpy as np

from rfesvm.data.limits import check_shape
from rfesvm.data.parsing.grid import list_lines
from rfesvm.data.parsing.layout import build_typed_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text
from rfesvm.notes import Note

# Commas and whitespace both separate tokens.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")


def read_arff(text: str, source: Source) -> Table:
    names, types, categories, rows, has_weights = list[str](), [], {}, [], False
    for number, line in list_lines(text):
        tokens = [token for token in _TOKEN.findall(line) if token[0] != "%"]
        if not tokens or tokens[0].lower() in ("@relation", "@data"):
            continue
        if tokens[0].lower() == "@attribute" and len(tokens) > 2:
            if tokens[2] == "{":
                categories[len(names)] = [_unquote_token(token) for token in tokens[3:-1]]
            elif not tokens[2].lower().startswith((*_NUMERIC_TYPES, "string", "date")):
                raise InputError(f"Line {number}: {quote_text(tokens[2])} is not a supported type.")
            names.append(_unquote_token(tokens[1]))
            types.append(tokens[2].lower())
            continue
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            tokens, has_weights = tokens[:-3], True
        rows.append(_parse_instance(tokens, len(names), categories, number))
        check_shape(len(rows), len(names), source.expected_transpose)
    if not rows:
        raise InputError("The ARFF file has no instances. It may be damaged or truncated.")

    columns = [
        cells.astype(float) if kind.startswith(_NUMERIC_TYPES) else cells
        for cells, kind in zip(np.array(rows, dtype=object).T, types, strict=True)
    ]
    table = build_typed_table(names, columns, source)
    if has_weights:
        table.notes.append(Note("The instance weights were ignored.", "method"))
    if not table.transposed:
        table.categorical, table.verbatim = set(categories), set(categories)
        table.date_columns = {column for column, kind in enumerate(types) if kind == "date"}
        table.default_label = len(names) - 1 if types[-1] == "{" else None
    return table


def _unquote_token(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _parse_instance(
    tokens: list[str], width: int, categories: dict[int, list[str]], number: int
) -> list[str | None]:
    """Return a row's values. `read_source` reports a ValueError as a damaged file."""
    values = [None if token == "?" else _unquote_token(token) for token in tokens]
    if tokens[0] == "{" and tokens[-1] == "}":
        # A sparse row omits zeros, and zero is the index of the first category.
        given = dict(zip(map(int, tokens[1:-1:2]), values[2:-1:2], strict=True))
        columns = range(max([width - 1, *given]) + 1)[: width + 1]
        values = [given.get(column, categories.get(column, ["0"])[0]) for column in columns]
    if len(values) != width:
        raise ValueError(f"line {number} has {len(values)} of {width} values")
    for column, declared in categories.items():
        if values[column] is not None and values[column] not in declared:
            raise ValueError(f"line {number} has the undeclared value {quote_text(values[column])}")
    return values
