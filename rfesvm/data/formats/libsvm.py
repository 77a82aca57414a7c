"""LIBSVM's sparse text format, through scikit-learn."""

import io

import numpy as np
from sklearn.datasets import load_svmlight_file

from rfesvm.data.limits import check_shape
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError


def read_file(source: Source) -> Table:
    if source.transpose:
        raise InputError("In LIBSVM format each line is a sample. Set data.transpose=false.")
    content = io.BytesIO()
    with source.open_text() as stream:
        lines = (line for line in stream if line.strip() and not line.startswith("#"))
        for row_count, line in enumerate(lines, start=1):
            check_shape(row_count, 0)
            content.write(line.encode())
    content.seek(0)
    # Keep the indexes as written, so that they mean the same in every file.
    X, y = load_svmlight_file(content, zero_based=True)
    check_shape(*X.shape)
    first = 0 if (X.indices == 0).any() else 1
    names = ["label", *(f"feature {index}" for index in range(first, X.shape[1]))]
    matrix = np.column_stack([y, X.toarray()[:, first:]])
    table = Table.from_matrix(matrix, names, source.initial_format)
    table.implicit_values = {"feature": 0.0}
    return table
