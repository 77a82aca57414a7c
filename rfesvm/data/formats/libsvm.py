"""LIBSVM's sparse text format, through scikit-learn."""

import io

from sklearn.datasets import load_svmlight_file

from rfesvm.data.limits import check_shape
from rfesvm.data.parsing.grid import list_lines
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError


def read_libsvm(text: str, source: Source) -> Table:
    if source.transpose:
        raise InputError("In LIBSVM format each line is a sample. Set data.transpose=false.")
    check_shape(len(list_lines(text)), 0)
    # Keep the indexes as written, so that they mean the same in every file.
    X, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    check_shape(*X.shape)
    first = 0 if (X.indices == 0).any() else 1
    names = ["label", *(f"feature {index}" for index in range(first, X.shape[1]))]
    table = Table.from_columns(names, [y, *X.toarray()[:, first:].T], source.initial_format)
    table.implicit_values = {"feature": 0.0}
    return table
