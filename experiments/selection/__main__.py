"""Compare the default selection with LASSO and other methods, on stored and generated data.

python -m experiments.selection DIRECTORY
"""

import argparse
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from experiments.selection import summary
from experiments.selection.datasets import DESIGNS, GeneratedDataset, StoredDataset
from experiments.selection.methods import METHODS_BY_TASK, make_variant
from experiments.selection.protocol import score_dataset
from experiments.studies.tables import format_table, write_table


def parse_arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, help="of .npz files with X and y")
    parser.add_argument("--seeds", type=int, default=40, help="per generated design; 0 skips them")
    parser.add_argument("--task", choices=METHODS_BY_TASK, default="binary")
    parser.add_argument(
        "--methods", nargs="*", help="the peers beside the reference; all by default"
    )
    parser.add_argument(
        "--variants", nargs="*", default=[], metavar="KEY=VALUE", help="further settings"
    )
    parser.add_argument("--cache", type=Path, default=Path(".selection_cache"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--page", type=Path, help="a Markdown page whose tables to replace")
    arguments = parser.parse_args(argv)
    if arguments.directory and not any(arguments.directory.glob("*.npz")):
        parser.error(f"{arguments.directory} holds no .npz file")
    return arguments


def collect_scores(
    datasets: list[StoredDataset] | list[GeneratedDataset], arguments: argparse.Namespace
) -> pd.DataFrame:
    factories = METHODS_BY_TASK[arguments.task]
    names = factories if arguments.methods is None else [*list(factories)[:2], *arguments.methods]
    methods = {name: factories[name]() for name in names}
    methods |= {
        f"rfesvm, `{text}`": make_variant(text, arguments.task) for text in arguments.variants
    }
    pairs = [(method, dataset) for method in methods for dataset in datasets]
    tables = Parallel(arguments.jobs)(
        delayed(score_dataset)(methods[method], dataset, arguments.cache)
        for method, dataset in pairs
    )
    keys = [(method, dataset.name) for method, dataset in pairs]
    return pd.concat(tables, keys=keys, names=["method", "dataset", "split"]).reset_index()


def main(argv: list[str] | None = None) -> None:
    arguments, tables = parse_arguments(argv), {}
    if arguments.directory:
        paths = sorted(arguments.directory.glob("*.npz"))
        stored = [StoredDataset(path, arguments.task) for path in paths]
        scores = collect_scores(stored, arguments)
        tables[arguments.task] = summary.summarize_methods(scores)
        print(format_table(summary.summarize_datasets(scores)))
    if arguments.seeds and arguments.task == "binary":
        generated = [GeneratedDataset(*design, arguments.seeds) for design in DESIGNS]
        tables["designs"] = summary.summarize_designs(collect_scores(generated, arguments))
    for name, rows in tables.items():
        print(format_table(rows))
        if arguments.page:
            write_table(arguments.page, name, format_table(rows))


if __name__ == "__main__":
    main()
