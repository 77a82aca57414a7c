import gzip

import numpy as np
import pandas as pd
import pytest

from rfesvm.data import load_dataset, read_table
from rfesvm.errors import InputError
from tests.data.samples import FEATURES, assert_equals_patients, make_patients, write_file

CSV = make_patients().to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CSV.splitlines()
BODY = "\n".join(LINES) + "\n"
SPACED = make_patients().to_csv(index=False, sep=" ", na_rep="NA", lineterminator="\n")

TEXT_VARIANTS = {
    "tabs": CSV.replace(",", "\t"),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "quoted decimal commas": make_patients().to_csv(index=False, decimal=","),
    "spaces": SPACED,
    "spaces and decimal commas": SPACED.replace(".", ","),
    "aligned": make_patients().to_string(index=False),
    "numpy's header": "# " + SPACED,
    "R's write.table": SPACED.split("\n")[0]
    + "\n"
    + "".join(f'"{n}" {line}\n' for n, line in enumerate(SPACED.splitlines()[1:], 1)),
    "space after commas": CSV.replace(",", ", "),
    "windows lines": CSV.replace("\n", "\r\n"),
    "old mac lines": CSV.replace("\n", "\r"),
    "no last newline": CSV.rstrip(),
    "title": "Study of 2024\n\n" + CSV,
    "padded title": "Study of 2024,,,,\n,,,,\n" + CSV,
    "title above spaces": "The patients that we saw in the study of 2024\n" + SPACED,
    "export details": "Exported by,lab\nRows,24\n\n" + CSV,
    "separator line": "sep=;\n" + CSV.replace(",", ";"),
    "group names": ",clinical,clinical,imaging,imaging\n" + CSV,
    "units": f"{HEADER}\n,years,ml,mg/dl,-\n{BODY}",
    "dashes as units": f"{HEADER}\n,-,-,-,-\n{BODY}",
    "empty rows": CSV.replace("\nill", "\n,,,,\n  \nill") + ",,,,\n" * 50,
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},\n" for line in CSV.splitlines()),
    "trailing commas in the data only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "quoted lines": "".join(f'"{line}"\n' for line in CSV.splitlines()),
    "markdown fence": f"Here is the table:\n```csv\n{CSV}```\nIt has 24 rows.\n",
    "markdown table": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in [HEADER, "---,---:,:---,---,---", *LINES]
    ),
    "comments above": '# Program: x; Command: "a", b, c, d, e, f, g\n# 2\n' + CSV,
    "commented rows": f"{HEADER}\n# ill,1,2,3,4\n{BODY}#ill,5,6,7,8\n# it's 5\" long\n",
    "commented first row below numpy's header": f"# {HEADER}\n# ill,1,2,3,4\n{BODY}",
    "null byte": CSV.replace("ill", "ill\0", 1),
    "complex numbers": CSV.replace(",21.89,", ",(21.89+0j),"),
    "class spellings": CSV.replace("\nill", "\n ILL ", 2).replace("healthy", "Heal thy", 1),
    **{f"missing as {m}": CSV.replace(",,", f",{m},") for m in ("NA", "n/a", "?", "-", "#DIV/0!")},
}


@pytest.mark.parametrize("text", TEXT_VARIANTS.values(), ids=TEXT_VARIANTS)
def test_load_dataset_text_variant_gives_same_dataset(tmp_path, text):
    dataset = load_dataset(write_file(tmp_path, text))
    assert_equals_patients(dataset)
    assert dataset.digest == load_dataset(write_file(tmp_path, CSV)).digest


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("encoding", "name"),
    [(e, "体积 (毫升)") for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk")]
    + [("cp1252", name) for name in ("durée", "Größe", "dose µg/l")]
    + [("cp1251", "возраст"), ("euc-kr", "나이 진단 혈압"), ("big5", "年齡診斷體積")],
)
def test_load_dataset_encoding_is_detected(tmp_path, encoding, name, compress):
    path = write_file(tmp_path, compress(CSV.replace("volume", name).encode(encoding)))
    assert_equals_patients(load_dataset(path), ["age", name, "glucose", "texture"])


def test_load_dataset_explicit_encoding_is_used_and_validated(tmp_path):
    path = write_file(tmp_path, CSV.replace("age", "Größe").encode("cp1252"))
    assert load_dataset(path, encoding="cp1252").X.columns[0] == "Größe"
    with pytest.raises(InputError, match="cannot be decoded"):
        load_dataset(path, encoding="utf-8")
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        load_dataset(path, encoding="klingon")


@pytest.mark.parametrize("title", ["", "My study\n"])
def test_load_dataset_no_header_names_columns_by_position(tmp_path, title):
    dataset = load_dataset(write_file(tmp_path, title + BODY))
    assert_equals_patients(dataset, [f"column {n}" for n in (2, 3, 4, 5)])


def test_load_dataset_sparse_first_row_is_sample(tmp_path):
    assert len(load_dataset(write_file(tmp_path, "ill,1.5,,,\n" + BODY)).y) == 25


@pytest.mark.parametrize("header", ["0,1,2,3,4", "label,400.5,402,404,406", "AHD,7157,19,672,80"])
def test_load_dataset_numeric_header_gives_names(tmp_path, header):
    assert_equals_patients(
        load_dataset(write_file(tmp_path, f"{header}\n{BODY}")), header.split(",")[1:]
    )


def test_load_dataset_only_categorical_columns_finds_header(tmp_path):
    rows = "red,big,yes\nblue,big,no\nred,small,no\nblue,small,yes\n" * 3
    assert load_dataset(write_file(tmp_path, "color,size,class\n" + rows)).X.shape == (12, 2)
    assert load_dataset(write_file(tmp_path, rows), label=-1).X.shape == (12, 2)


@pytest.mark.parametrize("samples", [[f"S{n}" for n in range(24)], range(9000, 9240, 10)])
def test_load_dataset_transpose_reads_header_as_ids(tmp_path, samples):
    text = make_patients().set_axis(samples).T.to_csv(index_label="gene")
    dataset = load_dataset(write_file(tmp_path, "Expression\n" + text), transpose=True)
    assert_equals_patients(dataset)
    assert dataset.ids.tolist() == [str(sample) for sample in samples]


def test_load_dataset_floats_round_trip(tmp_path):
    rng = np.random.default_rng(1)
    frame = make_patients().assign(age=rng.normal(size=24) * 10.0 ** rng.integers(-30, 30, 24))
    assert load_dataset(write_file(tmp_path, frame)).X["age"].tolist() == frame["age"].tolist()


def test_load_dataset_percentages_and_booleans_are_numeric(tmp_path):
    frame = make_patients().assign(
        fraction=["12.5%", "50 %", "NA"] * 8, smokes=["TRUE", "false", ""] * 8
    )
    X = load_dataset(write_file(tmp_path, frame)).X
    np.testing.assert_array_equal(
        X[["fraction", "smokes"]][:3], [[0.125, 1], [0.5, 0], [np.nan] * 2]
    )


def test_load_dataset_categories_merge_insignificant_case(tmp_path):
    frame = make_patients().assign(
        drug=["None", "Aspirin", "aspirin ", "NA", "Aspirin", "None"] * 4,
        snp=["AA", "Aa", "aa"] * 8,
    )
    X = load_dataset(write_file(tmp_path, frame)).X
    assert X["drug"][:4].tolist() == ["None", "Aspirin", "Aspirin", None]
    assert X["snp"][:3].tolist() == ["AA", "Aa", "aa"]


def test_load_dataset_special_characters_in_names_are_kept(tmp_path):
    names = ["<b>x</b>", "=A1+1", r"$\frac{a$", "${x}", "[/red]", "体积 (mm³)", "Na", "Na"]
    frame = make_patients()[["label", *FEATURES, *FEATURES]].set_axis(["label", *names], axis=1)
    dataset = load_dataset(write_file(tmp_path, frame), keep="[/red]")
    assert list(dataset.X.columns) == [*names[:-1], "Na (2)"]
    assert dataset.keep == ["[/red]"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("high", "'high' in row 7, column 'volume' is not a number"),
        ("12%", "'12%' in row 7, column 'volume'"),
        ("-Inf", "row 7, column 'volume' is infinite"),
        ("1e999", "row 7, column 'volume' is infinite"),
    ],
)
def test_load_dataset_invalid_cell_error_names_location(tmp_path, value, message):
    frame = make_patients().astype(object)
    frame.loc[4, "volume"] = value
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(tmp_path, "Title\n" + frame.to_csv(index=False)))


def test_load_dataset_mixed_units_raise(tmp_path):
    frame = make_patients().assign(dose=[f"{n}.5 {'g' if n % 2 else 'mg'}" for n in range(24)])
    with pytest.raises(InputError, match=r"'0.5 mg' in row 2, column 'dose'"):
        load_dataset(write_file(tmp_path, frame))


def test_load_dataset_included_mixed_column_is_categorical(tmp_path):
    path = write_file(tmp_path, make_patients().assign(stage=["1", "2", "2a"] * 8))
    assert load_dataset(path, include="stage").X["stage"][:3].tolist() == ["1", "2", "2a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv: The file is empty"),
        ("\n , \n", "is empty"),
        (HEADER, "no rows of data"),
        (CSV + "ill,1.5,2", "Row 26 has 3 of the table's 5 fields. The file may be truncated"),
        (BODY + "ill,1.5,2", "Row 25 has 3 of the table's 5 fields"),
        (CSV + "ill,1.5,2,3,", "Row 26 ends before its last value"),
        (CSV + 'ill,1.5,2,3,"4', "Row 26 has a quote that does not close"),
        (CSV + "ill,1,5,2,3,4\n", "Row 26 has 6 fields, but the table has 5"),
        (gzip.compress(CSV.encode())[:-20], "damaged or truncated"),
        (np.random.default_rng(0).bytes(3000), "table.csv: "),
    ],
    ids=lambda value: str(len(value)),
)
def test_load_dataset_damaged_text_raises(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(tmp_path, content))


def test_load_dataset_special_path_is_resolved(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    write_file(tmp_path, CSV, "数据 [a=b] (1).CSV")
    assert_equals_patients(load_dataset("~/数据 [a=b] (1).CSV"))
    with pytest.raises(InputError, match="There is no file"):
        load_dataset("~$absent.csv")
    with pytest.raises(InputError, match="is a directory"):
        load_dataset(tmp_path)


def test_read_table_sets_nothing_aside(tmp_path):
    frame = read_table(write_file(tmp_path, "id,stage,age\nP1,2,50\n"), text_columns=["Stage"])
    assert frame.to_dict("records") == [{"id": "P1", "stage": "2", "age": 50.0}]


def test_load_dataset_hash_in_name_or_id_is_kept(tmp_path):
    frame = make_patients()[[*FEATURES, "label"]].rename(columns={"age": "# of visits"})
    assert_equals_patients(load_dataset(write_file(tmp_path, frame)), frame.columns[:-1])
    frame.insert(0, "sample", [f"#{n}" for n in range(24)])
    assert load_dataset(write_file(tmp_path, frame)).ids[0] == "#0"


def test_read_table_quoted_field_keeps_separator_and_line_break(tmp_path):
    text = 'id,remark,x\n"a,1","two\nlines, ""quoted""",1.5\n"b,2",plain,2.5\n'
    assert read_table(write_file(tmp_path, text)).to_numpy().tolist() == [
        ["a,1", 'two lines, "quoted"', 1.5],
        ["b,2", "plain", 2.5],
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("other_remarks", ["", "ok"])
def test_read_table_comma_in_one_cell_leaves_other_columns(tmp_path, separator, other_remarks):
    frame = pd.DataFrame({"x": [7.123, 8.456] * 6, "remark": ["1,2"] + [other_remarks] * 11})
    assert read_table(write_file(tmp_path, frame, sep=separator))["x"].equals(frame["x"])


def test_read_table_decimal_commas_make_points_group_thousands(tmp_path):
    frame = read_table(write_file(tmp_path, "x;count\n1,5;1.234\n2,25;987\n3,5;12.000\n"))
    assert frame["count"].tolist() == [1234, 987, 12000]


def test_load_dataset_missing_setting_controls_codes(tmp_path):
    frame = make_patients().assign(label=[0, 1] * 12)
    frame.loc[:1, "age"] = [-999, 0]
    path = write_file(tmp_path, frame)
    for missing, expected in [((), [np.nan, 0]), ("none", [-999, 0]), ("0", [np.nan] * 2)]:
        np.testing.assert_array_equal(load_dataset(path, missing=missing).X["age"][:2], expected)
    assert any("code -999" in line for line in load_dataset(path).describe())


@pytest.mark.parametrize("header", ["label,arm,week\n", "a,b,week\n"])
@pytest.mark.parametrize("template", ["y,{arm},{week}\n", "P{n},{name},{week}\n"])
def test_read_table_invalid_cell_in_first_row_keeps_header(tmp_path, header, template):
    rows = [
        template.format(n=n, arm="ap"[n % 2], name="abcdefghijkl"[n] * 3, week=n or "about 0")
        for n in range(12)
    ]
    frame = read_table(write_file(tmp_path, header + "".join(rows)))
    assert (list(frame), frame["week"][0]) == (header.strip().split(","), "about 0")
    assert len(read_table(write_file(tmp_path, "".join(rows)))) == 12
