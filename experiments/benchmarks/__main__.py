"""Time rfesvm beside its peers, and write the tables and the figure of docs/benchmarks.md.

Run nothing else meanwhile. Requires Linux or macOS, and the `test` extra.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter

from threadpoolctl import threadpool_limits

from experiments.benchmarks import breadth, commands, searches, thundersvm
from experiments.benchmarks.inputs import Inputs
from experiments.benchmarks.measure import Row
from experiments.studies.tables import DOCS, format_table, write_table
from rfesvm import RFESVM

# By the name of each table's markers in the page, in order. The last runs only on request.
PARTS: dict[str, Callable[..., Iterator[Row]]] = {
    function.__name__.removeprefix("benchmark_"): function
    for function in (
        searches.benchmark_default_fit,
        searches.benchmark_tall_fit,
        searches.benchmark_classic,
        searches.benchmark_classic_options,
        commands.benchmark_command,
        breadth.benchmark_features,
        breadth.benchmark_readers,
        breadth.benchmark_series_matrix,
        searches.benchmark_baseline,
        thundersvm.benchmark_thundersvm,
    )
}
# These are only printed.
UNPUBLISHED_PARTS = {"classic_options", "readers", "series_matrix", "baseline", "thundersvm"}


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m experiments.benchmarks", description=__doc__)
    parser.add_argument("data_directory", type=Path, help="holds clean, benchmark and regression")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-1])
    parser.add_argument(
        "--baseline", type=Path, metavar="PYTHON", help="the interpreter of another installation"
    )
    parser.add_argument("--miniature", action="store_true", help="test the benchmark on tiny data")
    parser.add_argument("--page", type=Path, help="the output file; default: docs/benchmarks.md")
    arguments = parser.parse_args(argv)
    if arguments.miniature and not arguments.page:
        parser.error("--miniature requires --page, because its timings are meaningless")
    return arguments


def main(argv: list[str] | None = None) -> None:
    arguments = parse_arguments(argv)
    # Resolving the symbolic link would leave the baseline's virtual environment.
    baseline = arguments.baseline and arguments.baseline.absolute()
    inputs = Inputs(arguments.data_directory.absolute(), baseline, arguments.miniature)
    page = (arguments.page or DOCS / "benchmarks.md").absolute()
    figure_path = page.parent / "images" / "benchmark.png"
    parts = PARTS | {"classic": partial(PARTS["classic"], figure_path=figure_path)}
    warm_up_data = inputs.generate_data(20, 4)
    RFESVM().fit(warm_up_data.X, warm_up_data.y)
    for name in arguments.only:
        start = perf_counter()
        with threadpool_limits(1):
            rows = list(parts[name](inputs))
        table = format_table(rows) if rows else "Skipped: it requires --baseline or ThunderSVM.\n"
        print(f"{name}, {perf_counter() - start:.0f} s\n{table}", flush=True)
        if rows and name not in UNPUBLISHED_PARTS:
            write_table(page, name, table)


if __name__ == "__main__":
    main()
