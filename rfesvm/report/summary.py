"""The terminal summary of a finished run: the estimate first, then the features."""

from collections.abc import Iterator
from dataclasses import replace

from rfesvm.evaluation.feature_evidence import SIGNIFICANCE_LEVEL
from rfesvm.evaluation.results import Estimate
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import format_score, format_search_score
from rfesvm.report import tables
from rfesvm.report.tables import Cell, ReportTable
from rfesvm.report.tasks import get_presentation
from rfesvm.results import RunResult, SavedRun
from rfesvm.results.saved_run import sort_selected_features
from rfesvm.settings.keys import flatten_settings

MAX_LISTED_FEATURES = 30
_MAX_ENTERING_NAMES = 4
_N_SMALL_SIZES = 4
_METRICS_PER_LINE = 2


def format_headline(result: RunResult) -> str:
    """Format the nested estimate with its interval, or else the optimistic search score."""
    if (estimate := result.estimate) is None:
        return f"search score {format_search_score(result.search_score)} (optimistic)"
    cell = tables.make_score_cell(estimate.score, estimate.interval)
    caveat = f"; {estimate.caveat}" if estimate.caveat else ""
    return f"{get_task(result.task).primary_label} {cell.text} (95% interval {cell.detail}){caveat}"


def format_run_summary(run: SavedRun) -> list[str]:
    """Return the lines of the summary."""
    result, estimate = run.record, run.record.estimate
    lines = ["No nested estimate (evaluation=none): this run gives no accuracy to report."]
    if estimate:
        details = estimate.verdict, *_format_metrics(estimate, result), *_format_subsets(estimate)
        lines = [f"Nested estimate: {format_headline(result)}", *(f"  {item}" for item in details)]
    lines += [f"Warning: {note}" for note in result.list_notes() if note.kind == "warning"]
    if estimate:
        lines += _format_comparisons(result, estimate)
    lines += ["", *_format_features(run), *_format_tuned_values(result)]
    zero_score_note = get_presentation(result).describe_zero_score([result.search_score])
    lines.append(
        f"Search score: {format_search_score(result.search_score)} {result.search.metric}. "
        "Optimistic: the search chose the features by it, so do not report it. "
        f"{zero_score_note}".rstrip()
    )
    if result.positive_class is not None:
        lines.append(f"Positive class: {result.positive_class}")
    # The other notes of the data were printed before the search.
    return lines + [f"Note: {note}" for note in result.list_fit_notes() if note.kind != "warning"]


def _format_metrics(estimate: Estimate, result: RunResult) -> Iterator[str]:
    cells = tables.build_metric_cells(estimate, result.positive_class)
    items = [f"{name} {_format_cell(cell)}" for name, cell in cells.items()]
    for start in range(0, len(items), _METRICS_PER_LINE):
        yield "; ".join(items[start : start + _METRICS_PER_LINE])


def _format_subsets(estimate: Estimate) -> Iterator[str]:
    metric, name = estimate.primary_metric, get_task(estimate.task).primary_label
    if (subjects := estimate.by_subject) and subjects[metric] is not None:
        cell = tables.make_score_cell(subjects[metric], subjects["intervals"].get(metric))
        yield f"By subject ({subjects['n_samples']}): {name} {_format_cell(cell)}"
    by_site = estimate.by_site.items()
    scores = sorted((item[metric], site) for site, item in by_site if item[metric] is not None)
    if len(scores) > 1:
        low, high = (f"{format_score(score)} ({site})" for score, site in (scores[0], scores[-1]))
        yield f"By site ({len(by_site)}): {name} from {low} to {high}"
    for effect in (estimate.site_effect, estimate.confound_effect):
        if effect and effect["predicts_label"] and effect["description"] not in estimate.verdict:
            yield effect["description"]


def _format_comparisons(result: RunResult, estimate: Estimate) -> Iterator[str]:
    """Tabulate the other models on the same folds: the baselines, the blocks and the sizes."""
    header, null_model = "Baseline, same folds", get_task(estimate.task).null_model
    null_cell = Cell(format_score(estimate.baselines[null_model][estimate.primary_metric]))
    if table := tables.build_model_table(estimate, header, estimate.baselines):
        yield from _format_table(replace(table, rows=[*table.rows, (null_model, [null_cell])]), 4)
    if table := tables.build_model_table(estimate, "Block alone", estimate.by_block):
        yield from _format_table(table, 4)
    if table := tables.build_size_table(result, _MAX_ENTERING_NAMES):
        # Of the large sizes, every second one down from the full set, without names.
        small, large = table.rows[:_N_SMALL_SIZES], table.rows[_N_SMALL_SIZES:]
        rows = small + [(size, cells[:-1]) for size, cells in large[::-2][::-1]]
        yield from _format_table(replace(table, rows=rows), 4)
        yield "size=N fits that size. Choosing N from here makes its score slightly optimistic."


def _format_table(table: ReportTable, n_columns: int) -> Iterator[str]:
    rows = [table.headers, *([name, *map(_format_cell, cells)] for name, cells in table.rows)]
    widths = [max(len(row[index]) for row in rows if row[index:]) for index in range(n_columns)]
    yield ""
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _format_cell(cell: Cell) -> str:
    return f"{cell.text} ({cell.detail})" if cell.detail else cell.text


def _format_features(run: SavedRun) -> Iterator[str]:
    result, selected = run.record, sort_selected_features(run.features)
    frequencies = tables.get_supporting_frequencies(run)
    legend = f"; * marks q < {SIGNIFICANCE_LEVEL} on its own" if result.feature_evidence else ""
    yield f"Chosen features ({len(selected)} of {result.n_features:,}){legend}:"
    for row in selected.head(MAX_LISTED_FEATURES).to_dict("records"):
        name, marker = row["feature"], "*" if row.get("q_value", 1) < SIGNIFICANCE_LEVEL else " "
        support = f" (in {frequencies[name]:.0%} of the outer folds)" if name in frequencies else ""
        yield f"  {marker} {name}{support}"
    if len(selected) > MAX_LISTED_FEATURES:
        yield f"  features.csv lists the other {len(selected) - MAX_LISTED_FEATURES:,}."


def _format_tuned_values(result: RunResult) -> list[str]:
    settings = flatten_settings(result.settings)
    tuned = []
    if isinstance(settings["C"], list | str):
        tuned.append(f"C = {result.C:.3g}")
    if isinstance(settings.get("kernel.gamma"), list):
        tuned.append(f"gamma = {result.gamma}")
    return [f"Tuned: {', '.join(tuned)}"] if tuned else []
