"""Parquet, through Arrow."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rfesvm.data import limits
from rfesvm.data.parsing.layout import build_typed_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import quote_text


def read_parquet(content: bytes, source: Source) -> Table:
    file = pq.ParquetFile(pa.BufferReader(content))
    metadata, schema = file.metadata, file.schema_arrow
    limits.check_shape(metadata.num_rows, metadata.num_columns, source.expected_transpose)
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
