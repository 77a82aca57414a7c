"""Tables of ``data.join``, against `pandas.merge`."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from rfesvm.cells import CellFormat
from rfesvm.data import load_dataset
from rfesvm.data.names import NameIndex
from rfesvm.data.read import read_column_names, read_source
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from tests.data.samples import write_file, write_workbook

IDS = [f"S{n}" for n in range(1, 21)]


def make_block(names, seed, ids=IDS):
    values = np.random.default_rng(seed).normal(size=(len(ids), len(names))).round(3)
    frame = pd.DataFrame(values, index=pd.Index(ids, name="sample"), columns=names)
    return frame.sample(frac=1, random_state=seed)


BLOCKS = {
    "rna": make_block(["IL6", "TP53", "MYC"], 0, IDS[:-1]),
    "protein": make_block(["IL6", "CRP", "ALB"], 1, IDS[1:]),
    "clinic": make_block(["age", "bmi"], 2),
}
MERGED = BLOCKS["rna"].merge(BLOCKS["protein"], on="sample", suffixes=(" (rna)", " (protein)"))
MERGED = MERGED.join(BLOCKS["clinic"])


def write_block(directory, name, frame, is_transposed=False, suffix=".csv"):
    frame, path = (
        frame.T.rename_axis("gene") if is_transposed else frame,
        directory / (name + suffix),
    )
    {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[suffix](path)
    return path


def read_tables(paths, **fields):
    return read_source(Source(paths[0], join=tuple(map(str, paths[1:])), **fields))


def convert_to_frame(table, id_name="sample"):
    frame = pd.DataFrame(table.numbers, table.get_cells(table.names.index(id_name)), table.names)
    return frame.drop(columns=id_name)


def assert_frames_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_like=True, check_names=False)


@pytest.mark.parametrize("order", [*permutations(BLOCKS)])
@pytest.mark.parametrize(
    ("transposed", "suffix"), [("", ".csv"), ("rna", ".xlsx"), ("protein", ".parquet")]
)
def test_join_tables_any_order_and_orientation_equals_merge(tmp_path, order, transposed, suffix):
    paths = [
        write_block(tmp_path, name, BLOCKS[name], name == transposed, suffix) for name in order
    ]
    table = read_tables(paths)
    assert_frames_equal(convert_to_frame(table), MERGED)
    assert [name for name in table.blocks["protein"] if name != "sample"] == [
        "IL6 (protein)",
        "CRP",
        "ALB",
    ]


def test_join_tables_missing_samples_are_counted_and_named(tmp_path):
    table = read_tables([write_block(tmp_path, name, BLOCKS[name]) for name in ("rna", "protein")])
    assert [note for note in table.notes if note.kind == "method"] == [
        "Samples that 'protein' lacks were left out: 1.",
        "Samples that 'rna' lacks were left out: 1.",
    ]
    (note,) = table.value_notes.values()
    assert note == "'protein' has no row for 'S1'. 'rna' has no row for 'S20'."
    assert "S1" not in note.redacted


def test_join_tables_label_table_orients_every_block(tmp_path):
    labels = pd.DataFrame({"code": IDS, "label": ["a", "b"] * 10})
    blocks = (
        BLOCKS["rna"].rename(index="Count {}".format),
        BLOCKS["protein"].rename(index="{}.raw".format),
    )
    paths = [
        write_block(tmp_path, n, b, True) for n, b in zip(("rna", "protein"), blocks, strict=True)
    ]
    table = read_tables(paths, labels_from=write_file(tmp_path, labels, "labels.csv"))
    assert table.names[-2:] == ["code", "label"]
    assert table.attached == {7, 8}
    expected = MERGED.drop(columns=["age", "bmi"])
    assert_frames_equal(convert_to_frame(table)[expected.columns], expected)
    for path, name in zip(paths, ("rna", "protein"), strict=True):
        new = read_tables([path], layout=table.layout, cell_format=CellFormat())
        assert convert_to_frame(new)[f"IL6 ({name})"].equals(BLOCKS[name]["IL6"])


def test_join_tables_sheets_are_blocks(tmp_path):
    path = write_workbook(tmp_path / "study.xlsx", BLOCKS, index=True)
    table = read_source(Source(path, join=("protein", "clinic")))
    assert list(table.blocks) == list(BLOCKS)
    assert_frames_equal(convert_to_frame(table), MERGED)


def test_join_tables_equal_columns_are_kept_once(tmp_path):
    labels = pd.Series(["a", "b"] * 10, IDS)
    paths = [write_block(tmp_path, n, BLOCKS[n].assign(label=labels)) for n in ("rna", "clinic")]
    for table in (read_tables(paths), read_tables(paths[::-1])):
        assert [name for name in table.names if "label" in name] == ["label"]
        assert "label" in table.blocks["clinic"]


def test_join_tables_row_for_each_subject_marks_subjects(tmp_path):
    visits = make_block(["x", "y"], 3, IDS * 2).rename_axis("eid")
    paths = [write_block(tmp_path, "visits", visits), write_block(tmp_path, "c", BLOCKS["clinic"])]
    table = read_tables(paths)
    assert table.names[table.subject_column] == "eid"
    np.testing.assert_array_equal(table.numbers[:, 3], BLOCKS["clinic"]["age"][visits.index])
    with pytest.raises(InputError, match="repeat"):
        read_tables([paths[1], write_block(tmp_path, "visits", visits.rename_axis("sample"))])


@pytest.mark.parametrize("names", [["protein"], ["protein", "rna"], ["clinic", "rna"]])
@pytest.mark.parametrize("n_rows", [1, 5])
def test_join_tables_renamed_subset_gets_training_names(tmp_path, names, n_rows):
    layout = read_tables([write_block(tmp_path, *item) for item in BLOCKS.items()]).layout
    ids = IDS[3 : 3 + n_rows]
    paths = [
        write_block(tmp_path, f"new{n}", BLOCKS[name].loc[ids]) for n, name in enumerate(names)
    ]
    frame = convert_to_frame(read_tables(paths, layout=layout, cell_format=CellFormat()))
    assert frame.shape[1] == sum(BLOCKS[name].shape[1] for name in names)
    assert_frames_equal(frame, MERGED.loc[ids, frame.columns])


def test_join_tables_blocks_with_same_columns_need_their_names(tmp_path):
    paths = [
        write_block(tmp_path, name, make_block(["x", "y"], len(name))) for name in ("pre", "post")
    ]
    source = Source(paths[1].with_stem("post_2"), layout=read_tables(paths).layout)
    paths[1].rename(source.path)
    assert read_source(source).names == ["sample", "x (post)", "y (post)"]
    with pytest.raises(InputError, match="could be the run's table 'pre' or 'post'"):
        read_source(replace(source, path=paths[0].rename(tmp_path / "new.csv")))


@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: frame.reset_index(drop=True),
        lambda frame: frame.set_index(frame.columns[0]),
    ],
    ids=["row numbers", "no ids"],
)
def test_join_tables_without_ids_raises(tmp_path, transform):
    paths = [
        write_block(tmp_path, f"t{n}", transform(make_block([f"x{n}", f"y{n}"], n))) for n in (0, 1)
    ]
    with pytest.raises(InputError, match="never joined by their order"):
        read_tables(paths)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_read_column_names_either_orientation_has_features(tmp_path, is_transposed):
    path = write_block(tmp_path, "cohort", BLOCKS["rna"], is_transposed)
    names = read_column_names(path, Source(path))
    assert [names.find(name) is not None for name in ("IL6", "myc", "CRP")] == [True, True, False]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("IL*", [0, 1, 2]), ("il?", [0]), ("A*", [3]), ("*[mg/l]", [2]), ("B*", []), ("IL", [])],
)
def test_name_index_find_all_prefers_exact_name(pattern, expected):
    assert NameIndex(["IL6", "IL10", "IL2 [mg/l]", "A*", "AB"]).find_all(pattern) == expected


def test_join_tables_one_row_with_other_id_raises(tmp_path):
    texts = {"a.csv": "id,x,sex\nS1,1.5,F\n", "b.csv": "id,y,sex\nS2,2.5,F\n"}
    with pytest.raises(InputError, match="never joined by their order"):
        read_tables([write_file(tmp_path, text, name) for name, text in texts.items()])


def test_load_dataset_sample_missing_from_block_is_named_beside_label_table(tmp_path):
    labels = pd.DataFrame({"code": IDS, "label": ["a", "b"] * 10})
    dataset = load_dataset(
        write_block(tmp_path, "clinic", BLOCKS["clinic"]),
        join=write_block(tmp_path, "rna", BLOCKS["rna"].rename_axis("code")),
        labels_from=write_file(tmp_path, labels, "labels.csv"),
    )
    assert "'rna' has no row for 'S20'." in dataset.notes
    assert dataset.blocks == {"clinic": ["age", "bmi"], "rna": ["IL6", "TP53", "MYC"]}


def test_join_tables_new_blocks_keep_training_names_and_units(tmp_path):
    def write_tables(*rows):
        texts = {"a.csv": "id,x,dose\n", "b.csv": "id,x,dose\n"}
        return [write_file(tmp_path, texts[n] + r, n) for n, r in zip(texts, rows, strict=True)]

    table = read_tables(write_tables("S1,1,5 mg\nS2,2,6 mg\n", "S1,3,7 g\nS2,4,8 g\n"))
    fields = {"layout": table.layout, "cell_format": table.infer_cell_format(range(1, 5))}
    assert read_tables(write_tables("S3,0,5 mg\n", "S3,0,5 g\n"), **fields).names == table.names
    with pytest.raises(InputError, match=r"'dose \(b\)' is in kg"):
        read_tables(write_tables("S3,0,5 mg\n", "S3,0,5 kg\n"), **fields)


def test_join_tables_ids_inside_names_of_second_table_are_matched(tmp_path):
    names = {name: f"[{90 - n}] {name}.raw" for n, name in enumerate(IDS)}
    clinic, rna = BLOCKS["clinic"], BLOCKS["rna"]
    paths = [write_block(tmp_path, "c", clinic), write_block(tmp_path, "r", rna.rename(names))]
    assert_frames_equal(convert_to_frame(read_tables(paths)), clinic.join(rna, how="inner"))


def test_join_tables_three_tables_blames_only_the_table_that_lacks_a_sample(tmp_path):
    frames = {"clinic": BLOCKS["clinic"], "rna": BLOCKS["rna"], "urine": make_block(["pH"], 3)}
    table = read_tables([write_block(tmp_path, *item) for item in frames.items()])
    assert [note for note in table.notes if note.kind == "method"] == [
        "Samples that 'rna' lacks were left out: 1."
    ]


def test_load_dataset_features_from_shared_name_counts_for_its_own_block(tmp_path):
    rna = BLOCKS["rna"].assign(label=np.arange(19) % 2)
    paths = [
        write_block(tmp_path, *item) for item in (("rna", rna), ("protein", BLOCKS["protein"]))
    ]
    cohort = [
        write_block(tmp_path, "new_rna", BLOCKS["rna"]),
        write_block(tmp_path, "new_protein", BLOCKS["protein"].drop(columns="IL6")),
    ]
    dataset = load_dataset(paths[0], join=paths[1:], features_from=cohort)
    assert set(dataset.X) == {"IL6 (rna)", "TP53", "MYC", "CRP", "ALB"}
