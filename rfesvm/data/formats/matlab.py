"""MATLAB files of any version, through mat-io: matrices, tables, cell arrays and structs."""

import math
import re
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import matio
import numpy as np
import pandas as pd
from scipy import sparse

from rfesvm.cells import format_cell
from rfesvm.data.limits import check_byte_count, check_shape
from rfesvm.data.names import NameIndex, get_label_rank, make_name_key
from rfesvm.data.parsing.grid import Grid
from rfesvm.data.parsing.layout import build_table, build_typed_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list, quote_text
from rfesvm.notes import Note, Public

Variables = dict[str, Any]  # each a DataFrame, a 2-D array or a sparse matrix

_PARTITION = re.compile(r"train|test|val")


def read_mat(content: bytes, source: Source) -> Table:
    variables = _load_variables(content, source)
    label_name = None
    if source.labels_from is not None:
        label_name = _find_variable(variables, str(source.labels_from), "labels_from")
    if source.variable is None:
        name = _choose_variable({k: v for k, v in variables.items() if k != label_name})
    else:
        name = _find_variable(variables, source.variable, "variable")
    data = variables.pop(name)
    vectors = _collect_vectors(variables, name, label_name)
    labels = [k for k, v in vectors.items() if k == label_name or 2 * len(set(v)) <= len(v)]

    # A label vector with one value per column means that the columns are the samples.
    lengths, (n_rows, n_columns) = {len(vectors[key]) for key in labels}, data.shape
    has_sample_columns = n_columns in lengths and lengths.isdisjoint({n_rows, n_rows - 1})
    transpose = source.transpose or (has_sample_columns and not isinstance(data, pd.DataFrame))
    table = _build_variable_table(data, replace(source, transpose=transpose), vectors)
    description = Public(quote_text(name) + ", samples in columns" * table.transposed)
    table.notes.insert(0, Note("Variable {description}.", description=description))

    aligned = {key: vector for key, vector in vectors.items() if len(vector) == len(table)}
    for key in [key for key in labels if key not in aligned]:
        if key == label_name or (not aligned and get_label_rank(make_name_key(key)) in (0, 1)):
            raise InputError(
                f"{quote_text(name)} has {len(table):,} samples, but {quote_text(key)} has "
                f"{len(vectors[key]):,} labels."
            )
    metadata = Table.from_columns(list(aligned), list(aligned.values()), source.initial_format)
    metadata.chosen_label = list(aligned).index(label_name) if label_name else None
    return table.attach(metadata) if aligned else table


def _load_variables(content: bytes, source: Source) -> Variables:
    # mat-io needs a path, and warns about the object types that it does not read.
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory, "data.mat")
        path.write_bytes(content)
        # Check the shapes in the headers before decompressing any variable.
        shapes = {name: shape for name, (shape, _) in matio.whosmat(str(path)).items()}
        if (chosen := str(source.variable).split(".")[0]) in shapes:
            shapes = {name: s for name, s in shapes.items() if name == chosen or min(s) == 1}
        check_byte_count(8 * sum(math.prod(map(int, shape)) for shape in shapes.values()))
        variables = matio.load_from_mat(str(path), variable_names=list(shapes))
    return dict(pair for item in variables.items() for pair in _flatten_variable(*item))


def _flatten_variable(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the arrays in a variable. A struct's fields are named as in MATLAB: data.X."""
    if isinstance(value, pd.DataFrame) or sparse.issparse(value):
        yield name, value
    elif isinstance(value, pd.Categorical):
        yield name, np.asarray(value, dtype=object).reshape(-1, 1)
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flatten_variable(f"{name}.{field}", value[field].item())
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biufOUT" and value.ndim in (1, 2):
        yield name, value if value.ndim == 2 else value.reshape(-1, 1)


def _find_variable(variables: Variables, name: str, setting: str) -> str:
    names = list(variables)
    index = NameIndex(names).find(name)
    if index is None:
        raise InputError(
            f"data.{setting}: there is no variable {quote_text(name)}. "
            f"The file has {_format_variables(variables)}."
        )
    return names[index]


def _format_variables(variables: Variables) -> str:
    return ", ".join(
        f"{quote_text(name)} ({value.shape[0]:,} x {value.shape[1]:,})"
        for name, value in list(variables.items())[:30]
    )


def _choose_variable(variables: Variables) -> str:
    names = [name for name, value in variables.items() if min(value.shape) > 1]
    # A file for prediction may hold a single sample.
    names = names or [name for name, value in variables.items() if value.shape[1] > 1]
    if not names:
        raise InputError("The file holds no matrix or table.")
    if len(names) > 1:
        raise InputError(
            f"The data could be in {format_quoted_list(names, 'or')}. Choose one with "
            f"data.variable. The file has {_format_variables(variables)}."
        )
    return names[0]


def _collect_vectors(
    variables: Variables, name: str, label_name: str | None
) -> dict[str, np.ndarray]:
    """Return the vectors that may describe the samples: train_y for train_x, but not test_y."""
    if label_name and min(variables[label_name].shape) > 1:
        raise InputError(f"data.labels_from: {quote_text(label_name)} must be a vector of labels.")
    partition = _PARTITION.findall(name.lower())
    return {
        key: _convert_to_array(value).ravel()
        for key, value in variables.items()
        if min(value.shape) == 1 < max(value.shape) or key == label_name
        if key == label_name or not partition or _PARTITION.findall(key.lower()) in ([], partition)
    }


def _convert_to_array(value: Any) -> np.ndarray:
    """Return numbers or text. A cell array wraps each of its values in an array."""
    array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    if array.dtype.kind in "biuf":
        return array.astype(np.uint8) if array.dtype == bool else array
    cells = [np.ravel(np.asarray(cell, dtype=object)) for cell in array.ravel()]
    text = [" ".join("" if pd.isna(v) is True else format_cell(v) for v in cell) for cell in cells]
    return np.array(text, dtype=object).reshape(array.shape)


def _build_variable_table(data: Any, source: Source, vectors: dict[str, np.ndarray]) -> Table:
    check_shape(*data.shape)
    if isinstance(data, pd.DataFrame):
        if not isinstance(data.index, pd.RangeIndex):
            data = data.reset_index(names="Row names", allow_duplicates=True)
        columns = [_convert_to_array(column) for _, column in data.items()]
        table = build_typed_table([str(name) for name in data.columns], columns, source)
        if not table.transposed:
            table.categorical = {n for n, kind in enumerate(data.dtypes) if kind == "category"}
        return table
    matrix = _convert_to_array(data)
    if matrix.dtype == object:
        return build_table(
            Grid.from_records(enumerate(matrix.tolist(), 1), source.initial_format, False), source
        )
    matrix = matrix.T if source.transpose else matrix
    headers = [v for v in vectors.values() if v.dtype == object and len(v) == matrix.shape[1]]
    has_names = len(headers) == 1 and len(headers[0]) != len(matrix)
    names = headers[0].tolist() if has_names else [""] * matrix.shape[1]
    table = Table.from_columns(names, matrix.T, source.initial_format)
    return replace(table, transposed=source.transpose, margins=None if has_names else (0, 0))
