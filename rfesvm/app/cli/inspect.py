"""`rfesvm inspect`: print how a data file would be read, and run nothing."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.terminal import escape_control_characters, stdout_console

if TYPE_CHECKING:
    from rfesvm.data import Dataset

_MAX_LISTED_COLUMNS = 10


def add_arguments(parser: CommandParser) -> None:
    parser.description = (
        "Print how a file would be read: its orientation, label, classes, groups, missing\n"
        "values, and each column that is set aside. Nothing is run or written."
    )
    parser.add_argument("path", metavar="FILE", help="the data file")
    parser.add_section("data")


def run_command(arguments: Namespace) -> None:
    from rfesvm.data import load_dataset

    dataset = load_dataset(arguments.path, **arguments.data_settings)
    first_line, *other_lines = dataset.describe()
    orientation = f"Orientation: each sample is a {'column' if dataset.is_transposed else 'row'}."
    for line in (first_line, orientation, *other_lines, *_describe_details(dataset)):
        stdout_console.print(escape_control_characters(line))


def _describe_details(dataset: "Dataset") -> Iterator[str]:
    """Yield the lines that a run's summary omits."""
    from rfesvm.data.names import format_quoted_list, quote_text

    if dataset.groups is None:
        yield "Groups: none, so each row is treated as an independent sample."
    if dataset.ids is not None:
        yield (
            f"Sample ids {quote_text(dataset.conventions.id_column)}: "
            f"{format_quoted_list(dataset.ids.tolist(), limit=3)}."
        )
    features = dataset.X.columns.drop(dataset.confounds).tolist()
    yield f"Features: {format_quoted_list(features, limit=_MAX_LISTED_COLUMNS)}."
    missing_counts = dataset.X.isna().sum().sort_values(ascending=False, kind="stable")
    missing_counts = missing_counts[missing_counts > 0]
    if missing_counts.empty:
        yield "Missing values: none."
        return
    listed = ", ".join(
        f"{quote_text(name)} ({count:,})"
        for name, count in missing_counts.head(_MAX_LISTED_COLUMNS).items()
    )
    n_others = len(missing_counts) - _MAX_LISTED_COLUMNS
    yield f"Missing values by column: {listed}{f' and {n_others:,} more' if n_others > 0 else ''}."
