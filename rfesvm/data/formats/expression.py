"""Formats of expression data: GEO's series matrix, and the GCT and CLS files of GSEA."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import csv

from rfesvm.cells import make_class_key
from rfesvm.data.limits import check_shape
from rfesvm.data.parsing.grid import Grid, Line, list_lines, split_records
from rfesvm.data.parsing.layout import SampleColumns, build_transposed_table
from rfesvm.data.parsing.table import Table
from rfesvm.data.source import Source
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list

# The other attributes concern the submission: its dates, contacts, files and protocols.
_DESCRIPTIVE_ATTRIBUTE = r"title|description|platform_id|(source_name|organism)_ch\d"
# A tag has a letter, unlike the hour of 10:30, and is not the scheme of a URL.
_TAG = r"\s*((?=[^:;]*[^\W\d])[^:;]+?)\s*:(?!//)\s*"
_GCT_NULL = "-666"


def read_geo(text: str, source: Source) -> Table:
    begin = re.search(r"(?i)!series_matrix_table_begin.*\n+(.*)\n", text)
    end = text.rfind("!series_matrix_table_end")
    if begin is None or end < 0:
        raise InputError("The file does not end in !series_matrix_table_end. It may be truncated.")
    # Only a "!" starts a line, because GEO leaves line breaks in the values that it was sent.
    head = re.split(r'\n(?="?!)', text[: begin.start()])
    attributes = [_split_fields(line) for line in head if re.match(r'(?i)"?!sample_', line)]
    accessions = next((row[1:] for row in attributes if row[0].endswith("_geo_accession")), [])
    ids = _split_fields(begin[1])[1:] or accessions
    if not set(ids) <= set(accessions or ids):
        raise InputError("The table's columns are not the samples in !Sample_geo_accession.")
    columns = {"sample": accessions or ids} | _collect_metadata(attributes, len(accessions or ids))
    order = np.array([columns["sample"].index(name) for name in ids])
    samples = _build_text_table(columns, source).select_rows(order)
    if source.is_label_table:
        return samples
    body = text[begin.end() : end].removesuffix('"')
    if not body.strip():
        raise InputError(
            "The series matrix has no values, as is usual for sequencing studies. Read the "
            "series' supplementary table instead, and name this file in data.labels_from."
        )
    check_shape(body.count("\n"), len(ids))
    metadata = samples.select_columns(range(1, len(columns)))
    with suppress(pa.ArrowInvalid):
        matrix = _parse_plain_matrix(body, ids, source)
        first = replace(samples.select_columns([0]), cell_format=matrix.cell_format, id_column=0)
        return replace(first, transposed=True).attach(matrix, is_metadata=False).attach(metadata)
    # The general parser accepts other notations, and reports the location of an error.
    lines = list_lines(f"{begin[1]}\n{body}", text.count("\n", 0, begin.end()))
    return _build_matrix_table(_split_grid(lines, source), 0, source).attach(metadata)


def _split_fields(line: str) -> list[str]:
    # GEO does not escape quotes inside a value, so its lines are not always valid CSV.
    return [re.sub(r'^"|"$', "", cell.strip()).strip() for cell in line.rstrip().split("\t")]


def _parse_plain_matrix(text: str, ids: list[str], source: Source) -> Table:
    """Parse a table of plain numbers with Arrow, which is several times as fast as `Grid`."""
    types = {"probe": pa.string()} | {str(index): pa.float64() for index in range(len(ids))}
    probes, *samples = csv.read_csv(
        pa.BufferReader(text.encode()),
        csv.ReadOptions(column_names=list(types)),
        csv.ParseOptions(delimiter="\t"),
        csv.ConvertOptions(column_types=types),
    ).columns
    matrix = np.array([values.to_numpy() for values in samples])
    return Table.from_columns(probes.to_pylist(), matrix.T, source.initial_format)


def _collect_metadata(attributes: list[list[str]], n_samples: int) -> dict[str, list[str]]:
    """Return one column per characteristic's tag and per descriptive attribute that varies."""
    columns: dict[str, list[str]] = {}
    for key, *cells in attributes:
        attribute = key.lower().removeprefix("!sample_")
        has_tags = attribute.startswith("characteristics")
        if not has_tags and not (
            re.fullmatch(_DESCRIPTIVE_ATTRIBUTE, attribute) and len(set(cells)) > 1
        ):
            continue
        # A sample that lacks a tag has its later tags shifted up, so go by each cell's own tag.
        for sample, cell in enumerate(cells[:n_samples]):
            for part in re.split(r";(?=[^;:]+:(?!//))", cell) if has_tags else [cell]:
                tag = re.match(_TAG, part) if has_tags else None
                name, value = (tag[1], part[tag.end() :]) if tag else (attribute, part)
                name += " (ch2)" if tag and attribute.endswith("_ch2") else ""
                name = next((known for known in columns if known.lower() == name.lower()), name)
                if value:
                    column = columns.setdefault(name, [""] * n_samples)
                    column[sample] = f"{column[sample]}; {value}" if column[sample] else value
    return columns


def read_gct(text: str, source: Source) -> Table:
    (_, version), (_, dimensions), *lines = list_lines(text)
    # Version 1.2 has one annotation column, the description, and no sample metadata.
    counts = [*map(int, dimensions.split()), 1, 0] if "1.2" in version else dimensions.split()
    n_features, n_samples, n_annotations, n_metadata = map(int, counts[:4])
    check_shape(n_features, n_samples)
    grid = _split_grid(lines, source)
    shape = len(grid) - 1 - n_metadata, grid.width - 1 - n_annotations
    if shape != (n_features, n_samples):
        raise InputError(
            f"The second line declares {n_features:,} features and {n_samples:,} samples, "
            f"but the table has {shape[0]:,} and {shape[1]:,}. The file was edited or truncated."
        )
    table = _build_matrix_table(
        grid.crop(np.r_[0, 1 + n_metadata : len(grid)]), n_annotations, source
    )
    rows = [grid.get_row(1 + row) for row in range(n_metadata)]
    metadata = {row[0]: ["" if c == _GCT_NULL else c for c in row[-n_samples:]] for row in rows}
    return table.attach(_build_text_table(metadata, source)) if metadata else table


def _split_grid(lines: list[Line], source: Source) -> Grid:
    return Grid.from_records(split_records(lines, "\t"), source.initial_format, is_text=True)


def _build_matrix_table(grid: Grid, n_annotations: int, source: Source) -> Table:
    columns = SampleColumns(0, np.arange(grid.width) > n_annotations, name_column=0)
    # The format states its layout, so there is none to report or to store.
    table = build_transposed_table(grid, columns, source)
    return replace(table, layout=None, value_notes={}, notes=[])


def _build_text_table(columns: dict[str, list[str]], source: Source) -> Table:
    values = [np.array(cells, dtype=object) for cells in columns.values()]
    return Table.from_columns(list(columns), values, source.initial_format)


def read_cls(text: str, source: Source) -> Table:
    first, *lines = (line.strip() for _, line in list_lines(text))
    if first.lower() == "#numeric":
        profiles = [part.split("\n", 1) for part in "\n".join(lines).split("#")[1:]]
        table = _build_text_table({name: values.split() for name, values in profiles}, source)
        return replace(table, chosen_label=0 if len(profiles) == 1 else None)
    n_samples, n_classes = map(int, first.split()[:2])
    names = lines.pop(0)[1:].split() if lines[0].startswith("#") else []
    labels = " ".join(lines).split()
    n_values = len(set(map(make_class_key, labels)))
    if len(labels) != n_samples or n_values > n_classes or len(names) not in (0, n_classes):
        raise InputError(
            f"The first line declares {n_samples:,} samples in {n_classes} classes, but there "
            f"are {len(labels):,} labels with {n_values} values, and {len(names)} class names."
        )
    labels = _name_classes(labels, names) if names and not {*labels} <= {*names} else labels
    return replace(_build_text_table({"label": labels}, source), chosen_label=0)


def _name_classes(labels: list[str], names: list[str]) -> list[str]:
    """Name the labels by their spelling, or else in order of appearance, as GSEA does."""
    keys, name_keys = [*map(make_class_key, labels)], [*map(make_class_key, names)]
    distinct = list(dict.fromkeys(keys))
    if set(distinct) <= set(name_keys):
        order = name_keys
    elif set(distinct) <= set(numbers := [*map(str, range(len(names)))]):
        order = numbers
    else:
        order = distinct
    # GenePattern names the classes by number, and a reader would take "T" for "tumor".
    is_unsorted = all(map(str.isdecimal, distinct)) and distinct != sorted(distinct, key=int)
    is_crossed = any(
        name[0] == key[0] != name_keys[order.index(key)][0]
        for key in distinct
        for name in name_keys
    )
    if order is not name_keys and (is_unsorted or is_crossed):
        raise InputError(
            f"The labels first appear in the order {format_quoted_list(distinct)}, so GSEA and "
            f"GenePattern, or a reader, would assign the names {format_quoted_list(names)} "
            "differently. Write each sample's class name on the third line, or delete the second."
        )
    return [names[order.index(key)] for key in keys]
