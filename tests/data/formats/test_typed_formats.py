import gzip
import zipfile

import matio
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file

from rfesvm.data import load_dataset, read_table
from rfesvm.data.read import read_source
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from tests.data.samples import (
    FEATURES,
    assert_equals_patients,
    make_patients,
    write_file,
    write_workbook,
)

X = make_patients()[FEATURES].to_numpy()
Y = np.repeat([1.0, 2.0], 12)[:, None]


def write_arff(path):
    numeric = "".join(f"@attribute '{name}' integer\n" for name in FEATURES)
    rows = make_patients()[[*FEATURES, "label"]].to_csv(index=False, header=False, na_rep="?")
    path.write_text(
        f"% A study\n@RELATION p\n{numeric}@attribute label {{healthy,ill}}\n@data\n{rows}"
    )


WRITERS = {
    "a.xlsx": lambda path: write_workbook(path, {"Data": make_patients()}),
    "offset.xlsx": lambda path: write_workbook(
        path, {"Data": make_patients()}, startrow=3, startcol=2
    ),
    "indexed.xlsx": lambda path: write_workbook(path, {"Data": make_patients()}, index=True),
    "a.parquet": lambda path: make_patients().to_parquet(path),
    "indexed.parquet": lambda path: make_patients().set_axis(np.arange(24) ** 2).to_parquet(path),
    "a.arff": write_arff,
    "table.mat": lambda path: matio.save_to_mat(str(path), {"t": make_patients()}, version="v7"),
    "table73.mat": lambda path: matio.save_to_mat(
        str(path), {"t": make_patients()}, version="v7.3"
    ),
    "cells.mat": lambda path: io.savemat(
        path,
        {"raw": np.vstack([np.array(make_patients().columns, object), make_patients().to_numpy()])},
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_load_dataset_each_format_gives_same_dataset(tmp_path, name):
    WRITERS[name](tmp_path / name)
    compressed = write_file(tmp_path, gzip.compress((tmp_path / name).read_bytes()), "no-extension")
    for path in (tmp_path / name, compressed):
        dataset = load_dataset(path)
        assert_equals_patients(dataset)
        assert dataset.digest == load_dataset(write_file(tmp_path, make_patients())).digest


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fraction", [0.02, 0.5, 0.97])
def test_load_dataset_truncated_file_raises(tmp_path, name, fraction):
    WRITERS[name](tmp_path / name)
    content = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match=r"damaged or truncated"):
        load_dataset(write_file(tmp_path, content[: int(fraction * len(content))], name))


def test_load_dataset_workbook_selects_data_sheet(tmp_path):
    notes = pd.DataFrame({"About": ["Collected in", "by the lab"], "": [2024, None]})
    path = write_workbook(tmp_path / "a.xlsx", {"Notes": notes, "Data": make_patients()})
    assert_equals_patients(load_dataset(path))

    path = write_workbook(path, {"2023": make_patients(30), "2024": make_patients()})
    with pytest.raises(InputError, match="could be in the sheet '2023' or '2024'"):
        load_dataset(path)
    assert_equals_patients(load_dataset(path, sheet=2024))
    assert_equals_patients(load_dataset(path, sheet=2))
    with pytest.raises(InputError, match=r"no sheet 'x'. The sheets are '2023' and '2024'"):
        load_dataset(path, sheet="x")


def test_load_dataset_workbook_error_names_sheet_row(tmp_path):
    frame = make_patients().astype(object)
    frame.loc[0, "age"] = "old"
    with pytest.raises(InputError, match="'old' in row 5, column 'age'"):
        load_dataset(write_workbook(tmp_path / "a.xlsx", {"Data": frame}, startrow=3, startcol=2))


def test_load_dataset_label_sheet_is_joined(tmp_path):
    data, labels = make_patients()[FEATURES], make_patients()[["label"]]
    path = tmp_path / "a.xlsx"
    assert_equals_patients(load_dataset(write_workbook(path, {"Labels": labels, "Data": data})))
    write_workbook(path, {"Clinic": labels, "Data": data})
    assert_equals_patients(load_dataset(path, labels_from="clinic"))


def test_load_dataset_zip_archive_raises(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", make_patients().to_csv())
    with pytest.raises(InputError, match="Extract it first"):
        load_dataset(tmp_path / "a.zip")


def test_load_dataset_transposed_parquet_gives_same_dataset(tmp_path):
    transposed = make_patients().assign(label=Y).set_axis([f"S{n}" for n in range(24)]).T
    transposed.to_parquet(tmp_path / "a.parquet")
    assert_equals_patients(load_dataset(tmp_path / "a.parquet", transpose=True))


@pytest.mark.parametrize(
    "variables",
    [
        {"data": np.hstack([Y, X])},
        {"data": np.hstack([X, Y]), "n": 24},
        {"X": X, "Y": Y},
        {"X": X.T, "Y": Y.T},
        {"X": sparse.csc_matrix(X), "truth": Y == 1},
        {"meas": X, "species": make_patients()[["label"]].to_numpy()},
        {"meas": X, "species": make_patients()["label"].to_numpy(str)},
        {"study": {"X": X, "y": Y}},
        {"X": X, "y": Y, "sex": np.arange(24) % 2, "id": np.arange(24)},
    ],
)
def test_load_dataset_matlab_variable_layouts_give_same_dataset(tmp_path, variables):
    io.savemat(tmp_path / "a.mat", variables)
    assert_equals_patients(load_dataset(tmp_path / "a.mat"), names=None)


def test_load_dataset_matlab_vectors_give_names_and_groups(tmp_path):
    names = np.array(FEATURES, dtype=object)
    io.savemat(tmp_path / "a.mat", {"X": X, "y": Y, "names": names, "subject": np.arange(24) // 2})
    dataset = load_dataset(tmp_path / "a.mat")
    assert_equals_patients(dataset)
    assert len(set(dataset.groups)) == 12


def test_load_dataset_ambiguous_matlab_variables_raise(tmp_path):
    path = tmp_path / "a.mat"
    io.savemat(path, {"train_x": X, "train_y": Y, "test_x": X + 1, "test_y": Y[::-1] * X[:, :1]})
    with pytest.raises(InputError, match=r"'train_x' or 'test_x'.*'train_y' \(24 x 1\)"):
        load_dataset(path)
    assert_equals_patients(load_dataset(path, variable="train_x"), names=None)

    io.savemat(path, {"X": X, "a": np.arange(24) % 2, "b": Y})
    with pytest.raises(InputError, match="could be 'a' or 'b'"):
        load_dataset(path)
    assert_equals_patients(load_dataset(path, labels_from="b"), names=None)
    assert_equals_patients(load_dataset(path, label="b"), names=None)


def test_load_dataset_matlab_label_length_mismatch_raises(tmp_path):
    io.savemat(tmp_path / "a.mat", {"X": np.hstack([X, Y]), "Y": Y[:20]})
    with pytest.raises(InputError, match="'X' has 24 samples, but 'Y' has 20 labels"):
        load_dataset(tmp_path / "a.mat")


def test_load_dataset_arff_attribute_types_and_sparse_rows(tmp_path):
    header = (
        "@relation r\n@attribute grade {1,2,3}\n@attribute seen date 'yyyy-MM-dd'\n"
        "@attribute '体积 a' real\n@attribute sick {no,yes}\n@data\n"
    )
    rows = "1,2024-01-05,1.5,no\n{0 2, 1 2024-02-05, 3 yes}\n3,?,?,yes\n2,2024-03-01,4,no\n"
    dataset = load_dataset(write_file(tmp_path, header + rows * 3, "a.arff"))
    assert (dataset.label, dataset.set_aside) == ("sick", {"seen": "dates"})
    assert dataset.X["grade"][:4].tolist() == ["1", "2", "3", "2"]
    np.testing.assert_array_equal(dataset.X["体积 a"][:4], [1.5, 0, np.nan, 4])


@pytest.mark.parametrize("zero_based", [False, True])
def test_load_dataset_libsvm_matches_written_matrix(tmp_path, zero_based):
    path = tmp_path / "scaled"
    dump_svmlight_file(np.nan_to_num(X), Y.ravel(), str(path), zero_based=zero_based, comment="x")
    dataset = load_dataset(path)
    np.testing.assert_allclose(dataset.X, np.nan_to_num(X))
    assert dataset.y.tolist() == [1] * 12 + [2] * 12
    resaved = path.read_text().replace("\n", "\r").encode("utf-16")
    assert load_dataset(write_file(tmp_path, resaved)).digest == dataset.digest
    with pytest.raises(InputError, match="damaged or truncated"):
        load_dataset(write_file(tmp_path, path.read_bytes() + b"1 1:0.5 2:"))


def test_read_source_arff_weights_tabs_comments_and_escapes(tmp_path):
    text = (
        "@relation r\n@attribute\tx\treal % cm\n@attribute blood{Male,male,'a\\'s, %'}\n"
        "@attribute seen DATE yyyyMMdd\n@data % three rows\n"
        "1.5\tMale\t20240105 % first\n2.5, 'a\\'s, %', 20240106, {5}\n{1 male, 2 20240107}, {0.5}\n"
    )
    table = read_source(Source(write_file(tmp_path, text, "a.arff")))
    assert table.to_frame([0, 1], {1}, table.cell_format).to_numpy().tolist() == [
        [1.5, "Male"],
        [2.5, "a's, %"],
        [0, "male"],
    ]
    assert (table.date_columns, table.notes) == ({2}, ["The instance weights were ignored."])


def test_read_source_parquet_marks_categoricals_and_index(tmp_path):
    frame = make_patients().assign(grade=pd.Categorical([1, 2, 3] * 8), arm=["a", "b"] * 12)
    frame.set_axis(pd.Index(np.arange(24) ** 2, name="accession")).to_parquet(tmp_path / "a")
    table = read_source(Source(tmp_path / "a"))
    assert [table.names[column] for column in table.saved_indexes] == ["accession"]
    assert [table.names[column] for column in table.categorical] == ["grade"]


def test_read_table_typed_cells_ignore_decimal_commas_in_text(tmp_path):
    frame = pd.DataFrame({"x": [7.123, 8.456] * 3, "y": ["1,2", "3,4"] * 3})
    result = read_table(write_workbook(tmp_path / "a.xlsx", {"Data": frame}))
    assert result.iloc[0].tolist() == [7.123, 1.2]


def test_read_table_merged_cells_repeat_their_value(tmp_path):
    frame = make_patients().assign(subject=[f"P{n // 3}" for n in range(24)])
    path = write_workbook(tmp_path / "a.xlsx", {"Data": frame}, startrow=1)
    workbook = openpyxl.load_workbook(path)
    workbook.active["A1"] = "A merged title"
    for cells in ["A1:F1", *(f"F{row}:F{row + 2}" for row in range(3, 27, 3))]:
        workbook.active.merge_cells(cells)
    workbook.save(path)
    assert read_table(path)["subject"].tolist() == frame["subject"].tolist()


def test_load_dataset_required_columns_are_found_on_other_sheets(tmp_path):
    patients = make_patients().assign(id=[f"S{n}" for n in range(24)])
    sheets = {
        "Data": patients[["id", *FEATURES]],
        "Clinic": patients[["id", "label"]][::-1],
        "People": pd.DataFrame({"family": np.arange(24) // 2, "height": 1.7}),
    }
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    dataset = load_dataset(path, sheet="Data", label="label", groups="family")
    assert_equals_patients(dataset)
    assert dataset.groups.tolist() == [str(n // 2) for n in range(24)]


def test_load_dataset_subjects_on_unnamed_sheet_become_groups(tmp_path):
    sheets = {
        "Data": make_patients()[FEATURES],
        "Clinic": make_patients()[["label"]].set_axis(["relapse"], axis=1),
        "People": pd.DataFrame({"subject": np.arange(24) // 2, "sex": ["F", "F", "M", "M"] * 6}),
        "Other study": pd.DataFrame({"subject": range(5), "sex": "F"}),
    }
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    dataset = load_dataset(path, sheet="Data", labels_from="Clinic")
    assert_equals_patients(dataset)
    assert (dataset.label, dataset.groups_name) == ("relapse", "subject")


def test_read_source_sheet_that_describes_every_sample_is_attached(tmp_path):
    sheets = {
        "Data": make_patients(),
        "People": pd.DataFrame({"subject": np.arange(24) // 2, "relapse": ["no", "yes"] * 12}),
        "Copy": make_patients(),
    }
    table = read_source(Source(write_workbook(tmp_path / "a.xlsx", sheets), sheet="Data"))
    assert table.names == ["label", *FEATURES, "subject", "relapse"]
    assert table.supplementary == table.attached == {5, 6}
