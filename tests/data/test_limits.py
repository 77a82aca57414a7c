import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import io, sparse

from rfesvm.data import limits, load_dataset
from rfesvm.data.formats import excel
from rfesvm.errors import InputError
from tests.data.samples import make_patients, write_file


def test_load_dataset_sample_limit_is_exact(tmp_path):
    text = "Title\nlabel,x\n" + "a,1.5\nb,2.5\na,3\nb,1\n" * 2500 + ",\n" * 5000
    assert len(load_dataset(write_file(tmp_path, text)).y) == 10_000
    with pytest.raises(InputError, match="limit of 10,000 samples"):
        load_dataset(write_file(tmp_path, text + "a,1\n"))


def test_load_dataset_feature_limit_is_exact(tmp_path):
    path = tmp_path / "a.mat"
    io.savemat(path, {"X": np.full((4, 100_001), 0.5), "y": [0, 0, 1, 1]})
    assert load_dataset(path, exclude=1).n_features == 100_000
    with pytest.raises(InputError, match="limit of 100,000 features"):
        load_dataset(path)


def test_load_dataset_transposed_rows_count_as_features(tmp_path):
    text = "gene,s1,s2,s3,s4\nlabel,a,a,b,b\n" + "".join(f"g{n},1,3,2,5\n" for n in range(12_000))
    path = write_file(tmp_path, text)
    assert load_dataset(path, transpose=True).X.shape == (4, 12_000)
    with pytest.raises(InputError, match=r"data\.transpose=true"):
        load_dataset(path)


def test_load_dataset_small_file_with_large_shape_raises(tmp_path):
    with pytest.raises(InputError, match="100,000 features"):
        load_dataset(write_file(tmp_path, "1 2000000000:1\n-1 1:1\n"))
    with pytest.raises(InputError, match="1 GB"):
        load_dataset(write_file(tmp_path, "1 90000:1\n-1 1:1\n" * 4000))
    io.savemat(tmp_path / "a.mat", {"X": sparse.csc_matrix((9000, 90_000))})
    with pytest.raises(InputError, match="1 GB"):
        load_dataset(tmp_path / "a.mat")
    pd.DataFrame({"label": np.zeros(50_000)}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="10,000 samples"):
        load_dataset(tmp_path / "a.parquet")


def test_load_dataset_byte_limit_applies_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    make_patients().to_excel(tmp_path / "a.xlsx", engine="openpyxl")
    for path in (tmp_path / "a.xlsx", write_file(tmp_path, gzip.compress(b"\n" * 20_000))):
        assert path.stat().st_size < limits.MAX_BYTES
        with pytest.raises(InputError, match="uncompressed"):
            load_dataset(path)


def test_load_dataset_long_sheet_raises_before_loading(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SAMPLES", 30)
    monkeypatch.setattr(limits, "MAX_FEATURES", 30)
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as writer:
        make_patients().to_excel(writer, sheet_name="short")
        make_patients(1100).to_excel(writer, sheet_name="long")
    assert len(load_dataset(tmp_path / "a.xlsx", sheet="short").y) == 24
    monkeypatch.delattr(excel.Grid, "from_records")
    with pytest.raises(InputError, match=r"Sheet 'long'.* limit of 30"):
        load_dataset(tmp_path / "a.xlsx", sheet="long")


def test_load_dataset_distant_cell_raises_before_loading(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["label", "x"])
    workbook.active["XFD5000"] = " "
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="column XFD and row 5000, over the limit"):
        load_dataset(tmp_path / "a.xlsx")


def test_load_dataset_long_dictionary_value_raises_before_expansion(tmp_path):
    text = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["a" * 110_000])
    pq.write_table(pa.table({"label": [0, 1] * 5000, "text": text}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="text cells exceed the limit of 200 MB"):
        load_dataset(tmp_path / "a.parquet")


@pytest.mark.parametrize(
    "template",
    [
        "#1.2\n{count}\t2\nName\tDescription\ta\tb\n",
        "!Series_title\tx\n!series_matrix_table_begin\nID_REF\ta\tb\n{rows}!series_matrix_table_end",
    ],
    ids=["gct", "geo"],
)
def test_load_dataset_expression_matrix_over_feature_limit_raises(tmp_path, template):
    path = write_file(tmp_path, template.format(count=102_000, rows="p\t1\t2\n" * 102_000))
    with pytest.raises(InputError, match="limit of 100,000 features"):
        load_dataset(path)
