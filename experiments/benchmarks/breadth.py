"""Timings without a peer: each feature through Python and the command, and each file format."""

import sys
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO, StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from experiments.benchmarks.inputs import Data, Inputs
from experiments.benchmarks.measure import (
    Row,
    format_duration,
    format_ratio,
    run_process,
    time_call,
)
from rfesvm import RFESVM, RFESVR, nested_estimate
from rfesvm.data import load_dataset

SHAPES = {"Small": (60, 30), "Large": (180, 600)}
LOAD_SCRIPT = "import sys; from rfesvm.data import load_dataset; load_dataset(sys.argv[1])"
ALL_BASELINES = ["all_features", "lasso", "anova", "extra_trees"]


@dataclass(frozen=True)
class Case:
    """Keyword arguments of `RFESVM`, `load_dataset`, `nested_estimate` and `generate_data`."""

    name: str
    search: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    evaluation: dict[str, Any] | None = None
    design: dict[str, int] = field(default_factory=dict)


CASES = [
    Case("default search"),
    Case("`kernel=rbf`", {"kernel": "rbf"}),
    Case("`backend=sklearn`", {"backend": "sklearn", "cv": "kfold"}),
    Case("groups", design={"rows_per_subject": 3}),
    Case("six classes", design={"n_classes": 6}),
    Case("regression", design={"n_classes": 0}),
    Case("estimate", evaluation={}),
    Case("estimate, regression", evaluation={}, design={"n_classes": 0}),
    Case("estimate, `data.join`", data={"join": ["assay.csv"]}, evaluation={}),
    Case(
        "estimate, ComBat, confound",
        {"harmonization": "combat"},
        {"sites": "site", "confounds": ["f0"]},
        {"folds": "site"},
    ),
    Case("estimate, four baselines", evaluation={"baselines": ALL_BASELINES, "folds": 3}),
    Case("five permutations", evaluation={"permutations": 5, "folds": 3, "baselines": []}),
]


def _format_arguments(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _format_arguments(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield f"{prefix}{key}=[{','.join(map(str, value))}]"
        else:
            yield f"{prefix}{key}={'null' if value is None else value}"


def _time_command(*arguments: str) -> str:
    """Time the command in this process, so that starting Python and importing do not count."""
    from rfesvm.app.cli.main import main

    def run_command() -> None:
        with redirect_stdout(output := StringIO()), redirect_stderr(output):
            status = main(list(arguments))
        if status:
            raise RuntimeError(output.getvalue())

    return format_duration(time_call(run_command))


def _run_in_python(case: Case, path: str) -> None:
    dataset = load_dataset(path, **case.data)
    selector_class = RFESVR if dataset.task == "regression" else RFESVM
    selector = selector_class(n_jobs=2, confounds=dataset.confounds or None, **case.search)
    arrays = dataset.X, dataset.y, dataset.groups
    selector.fit(*arrays, sites=dataset.sites)
    if case.evaluation is not None:
        nested_estimate(
            selector, *arrays, sites=dataset.sites, blocks=dataset.blocks, **case.evaluation
        )


def _time_case(inputs: Inputs, case: Case, size: str) -> Row:
    table = inputs.generate_data(*SHAPES[size], **case.design).to_frame()
    if "sites" in case.data:
        table["site"] = np.resize(list("ABC"), len(table))
    if "join" in case.data:
        table.insert(0, "id", [f"S{index}" for index in range(len(table))])
        assay_columns = table.columns[3::2].tolist()
        table[["id", *assay_columns]][::-1].to_csv("assay.csv", index=False)
        table = table.drop(columns=assay_columns)
    table.to_csv("data.csv", index=False)
    arguments = [
        *_format_arguments(case.search | {"data": case.data, "evaluation": case.evaluation or {}}),
        *(["evaluation=none"] if case.evaluation is None else []),
    ]
    python_time = format_duration(time_call(partial(_run_in_python, case, "data.csv")))
    command_time = _time_command("data.csv", "tracking=none", "n_jobs=2", *arguments)
    return {size: f"{python_time}, {command_time}"}


def benchmark_features(inputs: Inputs) -> Iterator[Row]:
    sizes = list(SHAPES)[: 1 if inputs.is_miniature else None]
    with TemporaryDirectory() as directory, chdir(directory):
        if not inputs.is_miniature:
            _time_case(inputs, Case("imports", evaluation={}), "Small")
        for case in CASES[: 1 if inputs.is_miniature else None]:
            row: Row = {"Feature": case.name}
            for size in sizes:
                row |= _time_case(inputs, case, size)
            yield row
    yield from _time_subcommands(inputs)


def _time_subcommands(inputs: Inputs) -> Iterator[Row]:
    rows: dict[str, Row] = {}
    for size in list(SHAPES)[: 1 if inputs.is_miniature else None]:
        n_samples, n_features = SHAPES[size]
        table = inputs.generate_data(2 * n_samples, n_features).to_frame()
        with TemporaryDirectory() as directory, chdir(directory):
            table[::2].to_csv("data.csv", index=False)
            table[1::2].to_csv("new.csv", index=False)
            for run, scaling in (("first", "quantile"), ("second", "standard")):
                settings = f"scaling={scaling} output_dir={run} evaluation.baselines=[]"
                _time_command("data.csv", "tracking=none", "evaluation.folds=3", *settings.split())
            for command in (
                "predict first new.csv output_dir=cohort",
                "compare first second",
            ):
                row = rows.setdefault(command, {"Feature": f"`{command.split()[0]}`"})
                row[size] = _time_command(*command.split())
    return iter(rows.values())


def _write_arff(data: Data, path: Path) -> None:
    table = data.to_frame()
    attributes = "".join(f"@attribute {name} numeric\n" for name in table.columns)
    path.write_text(f"@relation r\n{attributes}@data\n{table.to_csv(header=False, index=False)}")


def _write_series_matrix(data: Data, path: Path) -> None:
    table = data.to_frame().drop(columns="label").T.add_prefix("GSM").rename_axis("ID_REF")
    accessions = "\t".join(table.columns)
    labels = "\t".join(f'"label: {label}"' for label in data.y)
    # Ten times as fast as DataFrame.to_csv. Like GEO, it quotes the names.
    options = pyarrow.csv.WriteOptions(delimiter="\t")
    pyarrow.csv.write_csv(pyarrow.table(table.reset_index()), body := BytesIO(), options)
    path.write_text(
        f'!Series_title\t"generated"\n!Sample_geo_accession\t{accessions}\n'
        f"!Sample_characteristics_ch1\t{labels}\n"
        f"!series_matrix_table_begin\n{body.getvalue().decode()}!series_matrix_table_end\n"
    )


def benchmark_readers(inputs: Inputs) -> Iterator[Row]:
    def write_frame(method: Any, **keywords: Any) -> Any:
        return lambda data, path: method(data.to_frame(), path, index=False, **keywords)

    writers = {
        "data.csv": Data.write_csv,
        "data.csv.gz": write_frame(pd.DataFrame.to_csv),
        "data.parquet": write_frame(pd.DataFrame.to_parquet),
        "data.xlsx": write_frame(pd.DataFrame.to_excel),
        "data.mat": lambda data, path: savemat(path, {"data": data.to_frame().to_numpy()}),
        "data.arff": _write_arff,
        "data.libsvm": lambda data, path: dump_svmlight_file(
            data.X, data.y, str(path), zero_based=False
        ),
    }
    data, row = inputs.generate_data(150, 2000), {}
    with TemporaryDirectory() as directory:
        for name, write_file in writers.items():
            write_file(data, path := Path(directory) / name)
            # The first read of a format imports its library.
            durations = [time_call(partial(load_dataset, path)) for _ in range(2)]
            row[path.suffix] = format_duration(min(durations))
    yield row


def benchmark_series_matrix(inputs: Inputs) -> Iterator[Row]:
    data = inputs.generate_data(200, 54_000)
    with TemporaryDirectory() as directory:
        _write_series_matrix(data, path := Path(directory) / "GSE1_series_matrix.txt")
        lines = path.read_text().splitlines(keepends=True)
        table_path = path.with_name("table.tsv")
        table_path.write_text("".join(line for line in lines if not line.startswith("!")))
        readers = partial(load_dataset, path), partial(pd.read_table, table_path, index_col=0)
        durations = [list(map(time_call, readers)) for _ in range(2 * inputs.n_repeats - 1)]
        process = run_process([sys.executable, "-c", LOAD_SCRIPT, path], path.parent)
    seconds, pandas_seconds = np.median(durations, axis=0)
    yield {
        "Samples × probes": data.shape_text,
        "`load_dataset`": format_duration(seconds),
        "pandas": format_duration(pandas_seconds),
        "Ratio": format_ratio(seconds / pandas_seconds),
        "Peak memory": f"{process.megabytes:,.0f} MB",
    }
