"""A small table sorted by class, and helpers that write files and check how they are read."""

import numpy as np
import pandas as pd

FEATURES = ["age", "volume", "glucose", "texture"]


def make_patients(n_rows=24):
    """Return a label column and four noise features, with one missing value."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(20, 15, (n_rows, 4)).round(2), columns=FEATURES)
    frame.loc[3, "glucose"] = np.nan
    frame.insert(0, "label", ["healthy"] * (n_rows // 2) + ["ill"] * (n_rows - n_rows // 2))
    return frame


def write_file(directory, content, name="table.csv", **options):
    path = directory / name
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(**{"index": False, "lineterminator": "\n"} | options)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_equals_patients(dataset, names=FEATURES):
    expected = make_patients()
    np.testing.assert_array_equal(dataset.X.to_numpy(), expected[FEATURES].to_numpy())
    np.testing.assert_array_equal(dataset.y == dataset.y[0], expected["label"] == "healthy")
    if names is not None:
        assert list(dataset.X.columns) == list(names)


def write_workbook(path, sheets, **options):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, **{"index": False} | options)
    return path
