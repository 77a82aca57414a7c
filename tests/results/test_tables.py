import csv
import io

import numpy as np
import pandas as pd
import pytest

from rfesvm.results import write_atomically, write_csv
from rfesvm.results.files import open_atomically
from rfesvm.results.tables import read_csv

FORMULAS = ["=A1+1", "+ve", "-2+3", "@SUM(A1)", "\t=1", " =1", "-1e3x"]
ORDINARY = ["mean radius", "-1", "+1", "-0.5", "-1e-3", "-", "'quoted", "a,b", 'a"b', "a\nb"]
ORDINARY += ["<b>x</b>", r"$\frac{a$", "${x}", "[/red]", "体积 (mm³)"]


def test_write_csv_formulas_in_cells_and_header_are_escaped():
    stream = io.StringIO()
    write_csv(pd.DataFrame({"=name": FORMULAS}), stream)
    cells = [cell for (cell,) in csv.reader(io.StringIO(stream.getvalue()))]
    assert cells == [f"'{text}" for text in ["=name", *FORMULAS]]


def test_write_csv_ordinary_text_and_numbers_are_unchanged(tmp_path):
    n_rows = len(ORDINARY)
    frame = pd.DataFrame(
        {
            "name": ORDINARY,
            "label": [-1] * n_rows,
            "x": np.linspace(-1, 1, n_rows),
            "chosen": [True] * n_rows,
        }
    )
    write_csv(frame, tmp_path / "t.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), frame)


def test_read_csv_any_written_text_round_trips(tmp_path):
    names = [*FORMULAS, *ORDINARY, "'=A1", "''=A1", "'-1", "NA", "None", "nan", "007", "a\rb"]
    scores = np.random.default_rng(0).normal(size=len(names) + 1)
    write_csv(pd.DataFrame({"feature": [None, *names], "=score": scores}), tmp_path / "t.csv")
    table = read_csv(tmp_path / "t.csv", "feature")
    assert table["feature"].tolist() == ["", *names]
    assert table["=score"].tolist() == scores.tolist()


@pytest.mark.parametrize("name", ["plain", " padded ", "a,b", 'a"b', "a\nb", None])
def test_write_csv_table_equals_pandas_output(tmp_path, name):
    rows = np.arange(1000)
    frame = pd.DataFrame({"round": rows, "score": rows % 7 / 7, "chosen": rows % 3 == 0})
    frame["feature"] = [name, "other"] * 500
    write_csv(frame, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == frame.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize(("name", "has_mark"), [("volume", False), ("体积", True)])
def test_write_csv_non_ascii_text_adds_byte_order_mark(tmp_path, name, has_mark):
    write_csv(pd.DataFrame({"feature": [name]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf") is has_mark


def test_open_atomically_interrupted_keeps_old_file_only(tmp_path):
    def write_partial_file(path):
        with open_atomically(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    write_atomically(tmp_path / "a.txt", "旧")
    with pytest.raises(KeyboardInterrupt):
        write_partial_file(tmp_path / "a.txt")
    assert {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()} == {"a.txt": "旧"}
