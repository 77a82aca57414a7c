import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_cohort, load_dataset
from rfesvm.data.read import read_source
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, assert_equals_patients, make_patients, write_file

PATIENTS = make_patients()
IDS = [f"S{n}" for n in range(1, 25)]


def write_labels(directory, ids=IDS, name="code", **options):
    labels = pd.DataFrame({name: ids, "diagnosis": PATIENTS["label"]})
    shuffled = labels.sample(frac=1, random_state=0, ignore_index=True)
    return write_file(directory, shuffled, "labels.csv", **options)


def make_export(template, ids=IDS):
    """Return the features in rows, between annotation columns."""
    export = PATIENTS[FEATURES].set_axis([template.format(name) for name in ids]).T
    export.insert(0, "Length", [120, 340, 560, 780])
    return export.assign(Chr="chr1").rename_axis("Geneid").reset_index()


def make_stacked_export():
    """Return samples in rows, with three header rows, two annotation columns and a footer."""
    body = PATIENTS[FEATURES].set_axis(IDS).assign(plate="one", warning="Pass")
    return (
        "Project X,2.0\nAssay,age,volume,glucose,texture,Plate,QC\n"
        "Uniprot ID,P1,P2,P3,P4,,\nVendor ID,O1,O2,O3,O4,,\n\n"
        + body.to_csv(header=False, lineterminator="\n")
        + "\nLOD,1.5,1.5,1.5,1.5,,\nExported by the lab\n"
    )


@pytest.mark.parametrize(
    "labels",
    ["label\n" + "a\n" * 12 + "b\n" * 12, "a\n" * 12 + "b\n" * 12, "1 " * 12 + "2 " * 12],
    ids=["header", "no header", "one row"],
)
def test_join_without_ids_uses_row_order(tmp_path, labels):
    write_file(tmp_path, labels, "labels.txt")
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(id=IDS), index=True)
    assert_equals_patients(load_dataset(path, labels_from="labels.txt"))


@pytest.mark.parametrize(
    ("data_ids", "label_ids"),
    [
        (IDS, IDS),
        (IDS, [name.lower() for name in IDS]),
        (range(1, 25), range(1, 25)),
        (range(70001, 70241, 10), range(70001, 70241, 10)),
        ([f"{n:04}" for n in range(5, 29)], range(5, 29)),
        ([f"1.{n}" for n in range(1, 25)], [f"1.{n}" for n in range(1, 25)]),
        ([f"scans/{name}_T1.nii" for name in IDS], IDS),
        (IDS, [f"{name}.raw" for name in IDS]),
    ],
)
@pytest.mark.parametrize("has_index", [False, True])
def test_join_matches_ids_by_value_under_any_name(tmp_path, data_ids, label_ids, has_index):
    data = pd.concat([pd.DataFrame({"Measure:volume": data_ids}), PATIENTS[FEATURES]], axis=1)
    labels = write_labels(tmp_path, label_ids, index=has_index)
    dataset = load_dataset(write_file(tmp_path, data, index=has_index), labels_from=labels)
    assert_equals_patients(dataset)


def test_join_label_table_without_header_keeps_first_row(tmp_path):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(id=IDS))
    assert_equals_patients(load_dataset(path, labels_from=write_labels(tmp_path, header=False)))


def test_join_integer_sample_names_match_in_header(tmp_path):
    path = write_file(tmp_path, make_export("{}", range(101, 125)))
    dataset = load_dataset(path, labels_from=write_labels(tmp_path, [*range(101, 124), 125]))
    assert dataset.ids.tolist() == [*map(str, range(101, 124))]


def test_join_subject_label_applies_to_each_sample(tmp_path):
    labels = pd.DataFrame({"eid": [*range(12)], "label": ["a"] * 6 + ["b"] * 6})[::-1]
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(eid=np.arange(24) // 2))
    labels_path = write_file(tmp_path, labels, "labels.csv")
    assert_equals_patients(load_dataset(path, labels_from=labels_path, groups="eid"))


def test_join_small_integer_feature_is_not_id(tmp_path):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(score=np.arange(24) * 7 % 20 + 1))
    labels = PATIENTS[["label"]].assign(id=range(1, 25), grade=np.arange(24) % 20 + 1)
    labels = write_file(tmp_path, labels, "labels.csv")
    assert load_dataset(path, labels_from=labels).y.tolist() == PATIENTS["label"].tolist()


@pytest.mark.parametrize("is_transposed", [False, True])
def test_join_unlabeled_sample_is_named_and_predicted(tmp_path, is_transposed):
    data = make_export("{}") if is_transposed else PATIENTS[FEATURES].assign(sample=IDS)
    path = write_file(tmp_path, data)
    labels = write_labels(tmp_path, [*IDS[:-1], "S99"])
    dataset = load_dataset(path, labels_from=labels)
    summary = " ".join(dataset.describe())
    assert dataset.ids.tolist() == IDS[:-1]
    assert "No label for 'S24'" in summary
    assert "without a sample in the data: 1." in summary
    for settings in ({}, {"labels_from": labels}):
        assert load_cohort(path, dataset.schema, FEATURES, **settings).ids.tolist() == IDS


@pytest.mark.parametrize(
    ("data_ids", "labels", "message"),
    [
        (IDS, {"id": [f"T{n}x" for n in range(24)]}, "no label for most samples"),
        (IDS, {"id": [IDS[1], *IDS[1:]]}, "ids in column 'id' of 'labels.csv' repeat"),
        (IDS, {"x": [0.5] * 20}, "24 samples, but 20 labels"),
        (range(24), {"id": range(1, 25)}, "counts from 0, but .* from 1"),
        (IDS, {"a": IDS, "b": IDS[::-1]}, "with different results"),
    ],
)
def test_join_ambiguous_ids_raise(tmp_path, data_ids, labels, message):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(id=data_ids))
    labels = pd.DataFrame(labels).assign(label=lambda frame: frame.index % 2)
    with pytest.raises(InputError, match=message):
        load_dataset(path, labels_from=write_file(tmp_path, labels, "labels.csv"))


@pytest.mark.parametrize("template", ["{}", "LFQ intensity {}", "{}.mzML Area", "/run/2/{}.bam"])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_label_table_selects_sample_columns(tmp_path, template, suffix):
    def write_export(name, ids):
        path, export = tmp_path / (name + suffix), make_export(template, ids)
        write = {".csv": export.to_csv, ".xlsx": export.to_excel, ".parquet": export.to_parquet}
        write[suffix](path, index=False)
        return path

    dataset = load_dataset(write_export("first", IDS), labels_from=write_labels(tmp_path))
    assert_equals_patients(dataset)
    new_ids = [f"new{n}" for n in range(24)]
    cohort = load_cohort(write_export("second", new_ids), dataset.schema, FEATURES)
    assert cohort.X.equals(dataset.X)
    assert cohort.ids.tolist() == new_ids


def test_label_table_flagged_rows_are_not_features(tmp_path):
    export = make_export("Intensity {}")
    export = export.assign(**{"Reverse": ["+", "", "", ""], "Potential contaminant": [*"   +"]})
    dataset = load_dataset(write_file(tmp_path, export), labels_from=write_labels(tmp_path))
    assert list(dataset.X.columns) == ["volume", "glucose"]


def test_label_table_total_row_is_not_feature(tmp_path):
    export = make_export("{}")
    export.loc[4] = ["Total", None, *export[IDS].sum(), None]
    path = write_file(tmp_path, export)
    assert_equals_patients(load_dataset(path, labels_from=write_labels(tmp_path)))


def test_label_table_rows_above_sample_names_are_metadata(tmp_path):
    batches = ",".join(["", "Batch", *"AB" * 12, ""])
    text = batches + "\n" + make_export("{}").to_csv(index=False, lineterminator="\n")
    labels = write_labels(tmp_path)
    dataset = load_dataset(write_file(tmp_path, text), labels_from=labels, confounds="Batch")
    assert list(dataset.X.columns) == [*FEATURES, "Batch"]
    assert dataset.X["Batch"].tolist() == [*"AB" * 12]


def test_label_table_extra_header_and_footer_rows_are_not_samples(tmp_path):
    path = write_file(tmp_path, make_stacked_export())
    dataset = load_dataset(path, labels_from=write_labels(tmp_path))
    assert_equals_patients(dataset)
    assert load_cohort(path, dataset.schema, FEATURES).X.equals(dataset.X)


def test_label_table_numbered_features_are_not_samples(tmp_path):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 24)), columns=range(1, 25))
    labels = write_file(tmp_path, PATIENTS[["label"]].assign(id=range(1, 25)), "labels.csv")
    dataset = load_dataset(write_file(tmp_path, features.add_prefix("f")), labels_from=labels)
    np.testing.assert_array_equal(dataset.X, features)


@pytest.mark.parametrize(
    "data_ids",
    [
        {"code": [f"Q{n}z" for n in range(24)]},
        {"code": [f"Q{n // 2}z" for n in range(24)]},
        {"code": 100_000 + np.arange(24) * 7 % 24 * 9173},
        {"code": range(5001, 5025)},
        {"id": range(1, 25)},
    ],
)
def test_join_unmatched_ids_raise_instead_of_using_row_order(tmp_path, data_ids):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(**data_ids))
    labels = write_labels(tmp_path, [f"T{n}x" for n in range(101, 125)], name="tube")
    with pytest.raises(InputError, match=r"no label for most samples.*delete the label table's"):
        load_dataset(path, labels_from=labels)


def test_join_unmatched_header_is_quoted(tmp_path):
    path = write_file(tmp_path, make_export("{}.raw", [f"run{n}" for n in range(24)]))
    with pytest.raises(InputError, match=r"header holds .*'run23.raw'"):
        load_dataset(path, labels_from=write_labels(tmp_path))


@pytest.mark.parametrize(
    ("data_ids", "label_ids"),
    [
        (IDS, [f"S{n:02}" for n in range(1, 25)]),
        ([f"S{n:03}_1" for n in range(1, 25)], [f"S{n}_01" for n in range(1, 25)]),
        (["S01", *IDS[:-1]], ["S01", *IDS[:-1]]),
    ],
)
def test_join_matches_ids_in_other_notation(tmp_path, data_ids, label_ids):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(id=data_ids))
    assert_equals_patients(load_dataset(path, labels_from=write_labels(tmp_path, label_ids)))


def format_names(template, ids=IDS):
    return [template.format(id=name, run=24 - n, plate="ABC"[n % 3]) for n, name in enumerate(ids)]


@pytest.mark.parametrize(
    "template",
    [
        "[{run}] {id}.raw.PG.Quantity",
        "/d/{id}/{id}.sorted.bam",
        "D:\\raw\\2024_{id}_Slot1-{plate}{run}_1_40{run}.d",
        "Abundance: F{run}: Sample, {id}",
        "{plate}_{id}",
        "Area{id}",
    ],
)
def test_label_table_matches_ids_inside_varying_text(tmp_path, template):
    labels = write_labels(tmp_path)
    rows = write_file(tmp_path, PATIENTS[FEATURES].assign(run=format_names(template)))
    assert_equals_patients(load_dataset(rows, labels_from=labels))
    columns = write_file(tmp_path, make_export("{}", format_names(template)))
    dataset = load_dataset(columns, labels_from=labels)
    assert_equals_patients(dataset)
    template = template.replace("/d/", "/e/")
    new = make_export("{}", format_names(template, [f"N{n}" for n in range(24)]))
    assert load_cohort(write_file(tmp_path, new), dataset.schema, FEATURES).X.equals(dataset.X)


def test_label_table_unlabeled_sample_inside_varying_text_is_named(tmp_path):
    path = write_file(tmp_path, make_export("{}", format_names("[{run}] {id}.raw")))
    dataset = load_dataset(path, labels_from=write_labels(tmp_path, [*IDS[:-1], "S99"]))
    assert "No label for '[1] S24'" in " ".join(dataset.describe())


def test_label_table_several_quantities_raise_with_working_setting(tmp_path):
    counts = make_export("{}", format_names("[{run}] {id}.PG.Count")).iloc[:, 2:-1] * 2
    export = make_export("{}", format_names("[{run}] {id}.PG.Quantity")).join(counts)
    path, labels = write_file(tmp_path, export), write_labels(tmp_path)
    with pytest.raises(InputError, match=r"data.sample_columns='.PG.Quantity'"):
        load_dataset(path, labels_from=labels)
    for text in (".PG.Quantity", "Quantity"):
        assert_equals_patients(load_dataset(path, labels_from=labels, sample_columns=text))


@pytest.mark.parametrize("template", ["[{run}] {id}.raw", "[{run}] S{id}_1.raw"])
def test_label_table_two_ids_in_one_name_raise(tmp_path, template):
    path = write_file(tmp_path, make_export("{}", format_names(template, range(1, 25))))
    with pytest.raises(InputError, match="holds two ids"):
        load_dataset(path, labels_from=write_labels(tmp_path, range(1, 25), name="sample"))


@pytest.mark.parametrize("suffixes", [("_1", "_2"), ("-rep1", "-rep2"), ("a", "b")])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_label_table_replicates_get_subject_label_and_group(tmp_path, suffixes, is_transposed):
    subjects = [f"P{n}" for n in range(1, 13)]
    ids = [subject + suffix for subject in subjects for suffix in suffixes]
    data = make_export("{}", ids) if is_transposed else PATIENTS[FEATURES].assign(run=ids)
    labels = pd.DataFrame({"patient": subjects, "label": ["a"] * 6 + ["b"] * 6})[::-1]
    labels_path = write_file(tmp_path, labels, "labels.csv")
    dataset = load_dataset(write_file(tmp_path, data), labels_from=labels_path)
    assert_equals_patients(dataset)
    assert dataset.ids.tolist() == ids
    assert dataset.groups.tolist() == np.repeat(subjects, 2).tolist()


def test_label_table_ids_inside_feature_names_are_ignored(tmp_path):
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 24)), columns=IDS)
    path = write_file(tmp_path, genes.assign(gene=format_names("CYP{run}{id}")))
    dataset = load_dataset(path, labels_from=write_labels(tmp_path))
    np.testing.assert_array_equal(dataset.X, genes.T)


def test_transpose_captioned_rows_are_metadata(tmp_path):
    export = make_export("{}").drop(columns="Chr").assign(mean=1.5)
    export.insert(2, "Spectrum", "10:1 20:3")
    head = [["Class", *PATIENTS["label"], "NA"], ["Batch", *"12" * 12, "Average"]]
    text = "".join(",," + ",".join(row) + "\n" for row in head) + export.to_csv(index=False)
    path = write_file(tmp_path, text)
    dataset = load_dataset(path, transpose=True, label="Class")
    assert_equals_patients(dataset)
    assert load_cohort(path, dataset.schema, FEATURES).X.equals(dataset.X)


def test_load_dataset_several_description_rows_are_skipped(tmp_path):
    header, body = PATIENTS.to_csv(index=False).split("\n", 1)
    rows = [",".join(f"{word} {name}" for name in PATIENTS) for word in ("Question", "Import")]
    assert_equals_patients(load_dataset(write_file(tmp_path, "\n".join([header, *rows, body]))))


def test_read_source_label_key_with_same_name_is_not_duplicated(tmp_path):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(sampleID=IDS))
    labels = write_labels(tmp_path, [*IDS[:-1], "S99"], name="sampleID")
    table = read_source(Source(path, labels_from=labels))
    assert table.names == [*FEATURES, "sampleID", "diagnosis"]
    methods = [note.redacted for note in table.notes if note.kind == "method"]
    assert methods == ["Samples that 'labels.csv' lacks were left out: 1."]
    assert [note.redacted for note in table.value_notes.values()] == ["No label for [withheld]."]


def test_read_source_only_column_of_label_table_is_never_ids(tmp_path):
    days = np.arange(24) * 7 % 24 + 2
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(id=range(3, 27)))
    labels = write_file(tmp_path, pd.DataFrame({"days": days}), "labels.csv")
    np.testing.assert_array_equal(
        read_source(Source(path, labels_from=labels)).numbers[:, -1], days
    )


def test_read_source_covariate_equal_to_first_row_is_not_ids(tmp_path):
    labels = pd.DataFrame({"code": IDS, "age": PATIENTS["age"], "label": PATIENTS["label"]})
    path = write_file(tmp_path, make_export("{}.raw"))
    table = read_source(Source(path, labels_from=write_file(tmp_path, labels, "labels.csv")))
    assert table.get_cells(0) == IDS


def test_read_source_number_in_common_text_is_not_id_of_unlabeled_sample(tmp_path):
    path = write_file(tmp_path, make_export("/run2/{}.bam", range(1, 25)))
    labels = write_labels(tmp_path, [*range(1, 24), 99], name="sample")
    assert read_source(Source(path, labels_from=labels)).get_cells(0) == [*map(str, range(1, 24))]


def test_load_dataset_saved_index_of_label_table_is_not_matched_to_ids(tmp_path):
    path = write_file(tmp_path, PATIENTS[FEATURES].assign(id=np.arange(24) * 7 % 24 + 1))
    labels = write_file(tmp_path, PATIENTS[["label"]], "labels.csv", index=True)
    assert_equals_patients(load_dataset(path, labels_from=labels))


def test_read_source_sample_columns_select_samples_without_label_table(tmp_path):
    path = write_file(tmp_path, make_export("iBAQ {}"))
    assert read_source(Source(path, sample_columns="iBAQ")).get_cells(0) == IDS
    with pytest.raises(InputError, match="no name starts or ends with 'LFQ'"):
        read_source(Source(path, sample_columns="LFQ"))
