"""`rfesvm predict`: apply a finished run's model to a new file."""

import io
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.terminal import escape_control_characters, print_lines, stderr_console
from rfesvm.cells import CellFormat
from rfesvm.data.cohort import COHORT_SETTINGS, Cohort, load_cohort
from rfesvm.data.cohort_labels import format_class_map
from rfesvm.data.model_columns import AbsentColumnsError
from rfesvm.data.roles.columns import split_values
from rfesvm.errors import InputError
from rfesvm.evaluation import evaluate_cohort
from rfesvm.evaluation.results import Performance
from rfesvm.formatting import format_count, format_quoted_list
from rfesvm.model import Model, tabulate_decisions
from rfesvm.notes import Note
from rfesvm.report import cohort_report
from rfesvm.results import SavedRun, write_csv
from rfesvm.results.files import (
    CONFIG_FILE,
    FIGURES_DIRECTORY,
    PREDICTIONS_FILE,
    REPORT_FILE,
    RESULT_FILE,
)
from rfesvm.settings.keys import quote_list_item


def add_arguments(parser: CommandParser) -> None:
    parser.description = (
        "Print a run's predictions for a new file as CSV. Columns are matched by name, and\n"
        "the file is read as the run's was. If it has the label, the metrics follow on stderr."
    )
    parser.add_argument("run", metavar="RUN_DIRECTORY", type=_parse_path, help="a finished run")
    parser.add_argument("data", metavar="DATA", type=_parse_path, help="the new samples")
    parser.add_argument("-o", dest="output", metavar="FILE", type=_parse_path, help="as output=")
    parser.add_key("output", metavar="FILE", type=_parse_path, help="write the CSV to a new file")
    directory_help = f"write {PREDICTIONS_FILE} and {REPORT_FILE} there"
    parser.add_key("output_dir", metavar="DIRECTORY", type=_parse_path, help=directory_help)
    rescale_help = "move each feature to the training data's location and scale; false by default"
    parser.add_key("rescale", type=str.lower, choices=("true", "false"), help=rescale_help)
    parser.add_section("data", names=COHORT_SETTINGS)


def run_command(arguments: Namespace) -> None:
    output_file, output_directory = arguments.output, arguments.output_dir
    _check_outputs_are_new(output_file, output_directory)
    run = SavedRun.load(arguments.run)
    settings = arguments.data_settings | {"rescale": arguments.rescale == "true"}
    try:
        cohort = _load_cohort(run, arguments.data, settings)
    except AbsentColumnsError as error:
        command = _format_retraining_command(run, [arguments.data, *settings.get("join", ())])
        raise InputError(f"{error} To train on the features that it has: {command}") from None
    # Everything is computed before anything is written, so that an error leaves no partial result.
    predictions = _build_predictions(run.model, cohort)
    scores = _evaluate_cohort(run, cohort, cohort.X)
    original_scores = _evaluate_cohort(run, cohort, cohort.original_X)
    notes = [*cohort.notes, *_describe_caveats(run, cohort, scores, arguments.data)]
    messages = [*notes, *_describe_scores(run, predictions, scores, original_scores)]

    try:
        if output_file is not None or output_directory is None:
            _write_predictions(predictions, output_file)
        if output_directory is not None:
            output_directory.mkdir(parents=True, exist_ok=True)
            _write_predictions(predictions, output_directory / PREDICTIONS_FILE)
            cohort_report.write_cohort_report(
                *(run, predictions, scores, output_directory),
                name=arguments.data.name,
                notes=notes,
                n_excluded=int(cohort.is_training.sum()),
                shifts=cohort.shifts,
                is_rescaled=settings["rescale"],
                original_scores=original_scores,
            )
    except BrokenPipeError:
        raise
    except OSError as error:
        target = output_directory or output_file or "the predictions"
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error
    if output_file is not None:
        messages.append(f"Saved the predictions in {output_file}")
    if output_directory is not None:
        messages.append(f"Saved {PREDICTIONS_FILE} and {REPORT_FILE} in {output_directory}")
    if messages:
        print_lines(stderr_console, *messages)


def _parse_path(argument: str) -> Path:
    return Path(os.path.expanduser(argument))  # noqa: PTH111 (pathlib raises on "~$book.xlsx")


def _check_outputs_are_new(output_file: Path | None, output_directory: Path | None) -> None:
    paths = [] if output_file is None else [output_file]
    if output_directory is not None:
        if (output_directory / RESULT_FILE).exists():
            raise InputError(f"{output_directory} is a run directory. Name a new output_dir.")
        names = (PREDICTIONS_FILE, REPORT_FILE, FIGURES_DIRECTORY)
        paths += [output_directory / name for name in names]
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} already exists, and predict overwrites nothing.")


def _load_cohort(run: SavedRun, path: Path, settings: dict[str, Any]) -> Cohort:
    training_settings = run.record.settings.get("data", {})
    # A format-1 schema does not list the excluded columns.
    schema = {"excluded": split_values(training_settings.get("exclude"))} | run.record.data.schema
    inherits_transpose = "transpose" not in settings and training_settings.get("transpose", False)
    inherited: dict[str, Any] = {"transpose": True} if inherits_transpose else {}
    try:
        return load_cohort(path, schema, run.model.columns, **inherited, **settings)
    except InputError as error:
        # A workbook like the run's has the data in the same sheet, but another file need not.
        members = {k: v for k in ("sheet", "variable") if (v := training_settings.get(k))}
        if members.keys() - settings.keys():
            with suppress(InputError):
                return _load_cohort(run, path, members | settings)
        if not inherits_transpose:
            raise
        # The orientation is suggested only if the file can be read that way.
        try:
            load_cohort(path, schema, run.model.columns, **settings)
        except InputError:
            raise error from None
        raise InputError(
            f"{error} It was read transposed, as the run's data were; data.transpose=false "
            "reads samples in rows."
        ) from error


def _format_retraining_command(run: SavedRun, paths: list[Path | str]) -> str:
    files = ",".join(map(quote_list_item, paths))
    experiment = f"experiment={run.directory / CONFIG_FILE}"
    return shlex.join(["rfesvm", experiment, f"data.features_from={files}", "output_dir=null"])


def _build_predictions(model: Model, cohort: Cohort) -> pd.DataFrame:
    if model.is_harmonized and cohort.sites is None:
        raise InputError(
            f"The model harmonizes sites, and the file has no column {model.site_column!r}. "
            "Add it, or name the column of sites with data.sites."
        )
    decisions = model.compute_decisions(cohort.X, cohort.sites)
    columns = {
        "row": cohort.rows,
        "id": cohort.ids,
        "group": cohort.groups,
        "site": cohort.sites,
        "in_training": cohort.is_training if cohort.is_training.any() else None,
        "label": cohort.labels if pd.notna(cohort.labels).any() else None,
        **tabulate_decisions(model.target, decisions, model.calibration),
    }
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def _evaluate_cohort(run: SavedRun, cohort: Cohort, X: pd.DataFrame | None) -> Performance | None:
    if X is None or cohort.y is None:
        return None
    is_scored = cohort.is_scored
    groups, sites = (None if v is None else v[is_scored] for v in (cohort.groups, cohort.sites))
    # The cells are parsed already, and before rescaling they may be in another unit.
    model = run.model.with_schema(cell_format=CellFormat())
    positive = run.record.positive_class
    scores = evaluate_cohort(model, X[is_scored], cohort.y, groups, positive, sites)
    return scores if scores.intervals else None


def _describe_caveats(
    run: SavedRun, cohort: Cohort, scores: Performance | None, path: Path
) -> Iterator[Note]:
    record = run.record
    if run.model.is_harmonized and (unseen := run.model.find_unseen_sites(cohort.sites)):
        yield Note("Sites that the run never saw: {sites}.", sites=format_quoted_list(unseen))
        yield Note("The samples of sites without training data were not harmonized.", "method")
    if cohort.y is not None and scores is None:
        yield Note("There are too few labelled samples or subjects for any score.")
    if n_training := int(cohort.is_training.sum()):
        template = (
            "Rows of the run's training samples or subjects were predicted but not scored, because "
            "their scores would be optimistic: {n_training:,} of {n_rows:,}."
        )
        yield Note(template, "method", n_training=n_training, n_rows=len(cohort.X))
    elif scores and (path.name, len(cohort.X)) == (record.data.name, record.n_samples):
        # A format-1 run has no hashes, and a few discrete features do not identify a row.
        yield Note(
            "The file has the name and row count of the run's data. If it is that file, the "
            "scores are optimistic: report the run's nested estimate instead.",
            "warning",
        )
    if scores and len(record.classes) == 2 and scores.intervals.get("roc_auc", [0, 1])[1] < 0.5:
        opposite = dict(zip(record.classes, record.classes[::-1], strict=True))
        reversed_map = {value: opposite[label] for value, label in cohort.class_map.items()}
        template = (
            "The AUC is clearly below 0.5, so the labels may be reversed. Check what they mean in "
            "this cohort; {setting} reads them the other way."
        )
        yield Note(template, "warning", setting=format_class_map(reversed_map))


def _describe_scores(
    run: SavedRun,
    predictions: pd.DataFrame,
    scores: Performance | None,
    original_scores: Performance | None,
) -> Iterator[str]:
    if scores is None:
        return
    scored = cohort_report.select_scored_rows(predictions)
    table = cohort_report.build_score_table(run, scores, original_scores)
    rows = [table.headers] if table.headers else []
    for name, cells in table.rows:
        rows.append([name, *(f"{c.text:>6}  ({c.detail})".removesuffix("()") for c in cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"Scores on {format_count(len(scored), 'labelled row')}, with 95% intervals:"
    yield from (f"  {'  '.join(map(str.ljust, row, widths)).rstrip()}" for row in rows)
    if coverage := cohort_report.describe_coverage(scored):
        yield coverage
    if (positive := run.record.positive_class) is not None:
        yield f"Positive class: {positive}"


def _write_predictions(predictions: pd.DataFrame, path: Path | None) -> None:
    """Write the CSV to `path`, or to standard output if it is None."""
    if path is not None:
        write_csv(predictions, path)
        return
    if sys.stdout.isatty():
        predictions = predictions.map(_escape_text).rename(columns=_escape_text)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows has a local code page
    write_csv(predictions, sys.stdout)
    sys.stdout.flush()


def _escape_text(value: Any) -> Any:
    return escape_control_characters(value) if isinstance(value, str) else value
