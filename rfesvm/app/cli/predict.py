"""`rfesvm predict`: apply a finished run's model to a new file."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rfesvm.app.cli.parser import CommandParser
from rfesvm.app.terminal import escape_control_characters, stderr_console
from rfesvm.errors import InputError
from rfesvm.results.file_names import FIGURES_DIRECTORY, PREDICTIONS_FILE, REPORT_FILE, RESULT_FILE

if TYPE_CHECKING:
    import pandas as pd

    from rfesvm.data import Cohort
    from rfesvm.evaluation.results import Performance
    from rfesvm.model import Model
    from rfesvm.results import SavedRun

# The keyword arguments of `load_cohort`.
_DATA_SETTINGS = (
    *("label", "labels_from", "groups", "sites", "exclude", "classes", "where", "extract"),
    *("missing", "censored", "sheet", "variable", "transpose", "sample_columns", "encoding"),
)


def add_arguments(parser: CommandParser) -> None:
    parser.description = (
        "Print a run's predictions for a new file as CSV. Columns are matched by name, and\n"
        "the file is read as the run's was. If it has the label, the metrics follow on stderr."
    )
    parser.add_argument("run", metavar="RUN_DIRECTORY", type=_parse_path, help="a finished run")
    parser.add_argument("data", metavar="DATA", type=_parse_path, help="the new samples")
    parser.add_argument("-o", dest="output", metavar="FILE", type=_parse_path, help="as output=")
    parser.add_key("output", metavar="FILE", type=_parse_path, help="write the CSV to a new file")
    parser.add_key(
        "output_dir",
        metavar="DIRECTORY",
        type=_parse_path,
        help=f"write {PREDICTIONS_FILE} and {REPORT_FILE} there",
    )
    parser.add_section("data", names=_DATA_SETTINGS)


def run_command(arguments: Namespace) -> None:
    output_file, output_directory = arguments.output, arguments.output_dir
    _check_outputs_are_new(output_file, output_directory)

    from rfesvm.results import SavedRun

    run = SavedRun.load(arguments.run)
    cohort = _load_cohort(run, arguments.data, arguments.data_settings)
    # Everything is computed before anything is written, so that an error leaves no partial result.
    predictions = _build_predictions(run.model, cohort)
    performance = _evaluate_cohort(run, cohort)
    notes = [*cohort.notes, *_describe_caveats(run, cohort, arguments.data)]
    messages = [*notes, *_describe_scores(run, cohort, performance)]

    try:
        if output_file is not None or output_directory is None:
            _write_predictions(predictions, output_file)
        if output_directory is not None:
            from rfesvm.report import write_cohort_report

            output_directory.mkdir(parents=True, exist_ok=True)
            _write_predictions(predictions, output_directory / PREDICTIONS_FILE)
            write_cohort_report(
                run,
                predictions,
                performance,
                output_directory,
                name=arguments.data.name,
                notes=notes,
                n_excluded=int(cohort.is_training.sum()),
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
    for message in messages:
        stderr_console.print(escape_control_characters(message))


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


def _load_cohort(run: "SavedRun", path: Path, settings: dict[str, Any]) -> "Cohort":
    from rfesvm.data import load_cohort
    from rfesvm.data.roles.columns import split_values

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


def _build_predictions(model: "Model", cohort: "Cohort") -> "pd.DataFrame":
    import pandas as pd

    from rfesvm.model import get_decision_column_names, get_probability_column_names

    if model.is_harmonized and cohort.sites is None:
        raise InputError(
            f"The model harmonizes sites, and the file has no column {model.site_column!r}. "
            "Add it, or name the column of sites with data.sites."
        )
    columns = {
        "row": cohort.rows,
        "id": cohort.ids,
        "group": cohort.groups,
        "site": cohort.sites,
        "in_training": cohort.is_training if cohort.is_training.any() else None,
        "label": cohort.labels if pd.notna(cohort.labels).any() else None,
        "prediction": model.predict(cohort.X, cohort.sites),
    }
    decisions = model.pair_decisions(cohort.X, cohort.sites)
    columns |= dict(zip(get_decision_column_names(model.classes), decisions.T, strict=True))
    if model.is_calibrated:
        probabilities = model.predict_proba(cohort.X, cohort.sites)
        names = get_probability_column_names(model.classes)
        columns |= dict(zip(names, probabilities.T, strict=True))
    return pd.DataFrame({name: values for name, values in columns.items() if values is not None})


def _evaluate_cohort(run: "SavedRun", cohort: "Cohort") -> "Performance | None":
    if cohort.y is None:
        return None

    from rfesvm.evaluation import evaluate_cohort

    is_scored = cohort.is_scored
    groups, sites = (None if v is None else v[is_scored] for v in (cohort.groups, cohort.sites))
    positive = run.record.positive_class
    return evaluate_cohort(run.model, cohort.X[is_scored], cohort.y, groups, positive, sites)


def _describe_caveats(run: "SavedRun", cohort: "Cohort", path: Path) -> Iterator[str]:
    from rfesvm.data.names import format_quoted_list

    if run.model.is_harmonized and (unseen := run.model.find_unseen_sites(cohort.sites)):
        yield f"Sites that the run never saw, left unharmonized: {format_quoted_list(unseen)}."
    n_training = int(cohort.is_training.sum())
    if n_training:
        yield (
            f"Rows of the run's training samples or subjects: {n_training:,} of "
            f"{len(cohort.X):,}. They are predicted but not scored, because their scores would "
            "be optimistic."
        )
    elif cohort.y is not None and (path.name, len(cohort.X)) == (
        run.record.data.name,
        run.record.n_samples,
    ):
        # A format-1 run has no hashes, and a few discrete features do not identify a row.
        yield (
            "The file has the name and row count of the run's data. If it is that file, the "
            "scores are optimistic: report the run's nested estimate instead."
        )


def _describe_scores(
    run: "SavedRun", cohort: "Cohort", performance: "Performance | None"
) -> Iterator[str]:
    if performance is None:
        return

    from rfesvm.report.formatting import capitalize_first, format_count, get_metric_name

    positive = run.record.positive_class
    rows = format_count(int(cohort.is_scored.sum()), "labelled row")
    yield f"Scores on {rows}, with 95% intervals:"
    scores = {
        capitalize_first(get_metric_name(key, positive)): score
        for key, score in performance.get_scores().items()
    }
    width = max(map(len, scores))
    for name, score in scores.items():
        low, high = score["interval"]
        yield f"  {name:<{width}} {score['value']:6.3f}  ({low:.3f} to {high:.3f})"
    if positive is not None:
        yield f"Positive class: {positive}"


def _write_predictions(predictions: "pd.DataFrame", path: Path | None) -> None:
    """Write the CSV to `path`, or to standard output if it is None."""
    from rfesvm.results import write_csv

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
