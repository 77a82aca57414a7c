"""Formats whose columns have declared types: Parquet, LIBSVM and ARFF."""

import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rfesvm.data import limits
from rfesvm.data.parsing.grid import list_lines
from rfesvm.data.parsing.layout import build_typed_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text
from rfesvm.notes import Note

# Commas and whitespace both separate tokens.
_ARFF_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\s,{}%]+""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC_TYPES = ("numeric", "real", "integer")


def read_parquet(content: bytes, source: Source) -> Table:
    file = pq.ParquetFile(pa.BufferReader(content))
    metadata, schema = file.metadata, file.schema_arrow
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    limits.check_byte_count(sum(group.total_byte_size for group in groups))
    for field in schema:
        if pa.types.is_nested(field.type):
            raise InputError(f"Column {quote_text(field.name)} holds lists or records.")
    # As dictionaries, repeated strings take no memory before their size is checked.
    file = pq.ParquetFile(pa.BufferReader(content), read_dictionary=range(len(schema)))
    columns = file.read(use_threads=False).columns
    if sum(map(_count_text_bytes, columns)) > limits.MAX_TEXT_BYTES:
        raise InputError(f"The text cells exceed the limit of {limits.MAX_TEXT_BYTES / 1e6:g} MB.")

    pandas_metadata = schema.pandas_metadata or {}
    index_names = pandas_metadata.get("index_columns", [])
    # pandas stores its index last. Move it first, as in a text file.
    order = sorted(range(len(schema)), key=lambda index: schema[index].name not in index_names)
    fields, values = [schema[i] for i in order], [_convert_column(columns[i]) for i in order]
    table = build_typed_table([field.name for field in fields], values, source)
    # Arrow restores a dictionary type for strings only, so integer categories need the metadata.
    types = {c["field_name"]: c["pandas_type"] for c in pandas_metadata.get("columns", [])}
    for column, field in enumerate([] if table.transposed else fields):
        if field.name in index_names:
            table.saved_indexes.add(column)
        if types.get(field.name) == "categorical" or pa.types.is_dictionary(field.type):
            table.categorical.add(column)
        if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type):
            table.date_columns.add(column)
    return table


def _count_text_bytes(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(length).as_py() or 0 for length in lengths)


def _convert_column(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column.to_numpy()
    return np.array(column.cast(pa.large_string()).to_pylist(), dtype=object)


def read_libsvm(text: str, source: Source) -> Table:
    from sklearn.datasets import load_svmlight_file

    if source.transpose:
        raise InputError("In LIBSVM format each line is a sample. Set data.transpose=false.")
    limits.check_shape(len(list_lines(text)), 0)
    # Keep the indexes as written, so that they mean the same in every file.
    X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    limits.check_shape(*X.shape)
    first = 0 if (X.indices == 0).any() else 1
    names = ["label", *(f"feature {index}" for index in range(first, X.shape[1]))]
    table = Table.from_columns(names, [y, *X.toarray()[:, first:].T], source.initial_format)
    table.implicit_values = {"feature": 0.0}
    return table


def read_arff(text: str, source: Source) -> Table:
    """Read Weka's ARFF, dense or sparse.

    liac-arff and SciPy reject instance weights, whitespace as a separator and comments after data.
    """
    names, types, categories, rows, has_weights = list[str](), [], {}, [], False
    for number, line in list_lines(text):
        tokens = [token for token in _ARFF_TOKEN.findall(line) if token[0] != "%"]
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
        limits.check_shape(len(rows), len(names))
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
