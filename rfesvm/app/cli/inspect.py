"""`rfesvm inspect`: print how a data file would be read, and run nothing."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.terminal import escape_control_characters, stdout_console
from rfesvm.formatting import MAX_LISTED_ITEMS, format_list, format_quoted_list, quote_text

if TYPE_CHECKING:
    from rfesvm.data import Dataset


def add_arguments(parser: CommandParser) -> None:
    parser.description = (
        "Print how a file would be read: its orientation, label, blocks, groups, missing\n"
        "values, and each column that is set aside. Nothing is run or written."
    )
    parser.add_argument("path", metavar="FILE", help="the data file")
    parser.add_section("data")
    parser.add_section("search", ["task"])


def run_command(arguments: Namespace) -> None:
    from rfesvm.data import load_dataset

    dataset = load_dataset(arguments.path, **arguments.data_settings, **arguments.search_settings)
    first_line, *other_lines = dataset.describe()
    orientation = f"Orientation: each sample is a {'column' if dataset.is_transposed else 'row'}."
    for line in (first_line, orientation, *other_lines, *_describe_details(dataset)):
        stdout_console.print(escape_control_characters(line))


def _describe_details(dataset: "Dataset") -> Iterator[str]:
    """Yield the lines that a run's summary omits."""
    if dataset.groups is None:
        yield "Groups: none, so each row is treated as an independent sample."
    if dataset.ids is not None:
        yield (
            f"Sample ids {quote_text(dataset.conventions.id_column)}: "
            f"{format_quoted_list(dataset.ids.tolist(), limit=3)}."
        )
    features = dataset.X.columns.drop(dataset.confounds).tolist()
    yield f"Features: {format_quoted_list(features)}."
    missing_counts = dataset.X.isna().sum().sort_values(ascending=False, kind="stable")
    listed = [f"{quote_text(name)} ({count:,})" for name, count in missing_counts.items() if count]
    if listed:
        yield f"Missing values by column: {format_list(listed, limit=MAX_LISTED_ITEMS)}."
    else:
        yield "Missing values: none."
