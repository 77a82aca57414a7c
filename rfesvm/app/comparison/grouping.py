"""Group runs into tables that can be paired, pool replicates, and rank the configurations."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rfesvm.evaluation.comparison import compute_paired_difference, estimate_corrected_best
from rfesvm.evaluation.results import Estimate
from rfesvm.evaluation.task import Task, get_task
from rfesvm.formatting import capitalize_first, format_list, format_score
from rfesvm.results import RunResult, SavedRun
from rfesvm.settings.keys import flatten_settings, format_setting_value, is_result_neutral

# Continuous predictions within this many standard deviations are identical: a solver's tolerance.
IDENTITY_TOLERANCE = 1e-3
_MAX_LIST_ITEMS = 3


@dataclass(frozen=True)
class NamedRun:
    """A run, and the name of its directory or of its MLflow run."""

    name: str
    run: SavedRun
    has_predictions: bool = True  # a remote tracking server has none without tracking.log_samples
    # Set by `compare_runs`: the settings that differ among all the runs, in any table.
    settings: tuple[tuple[str, Any], ...] = ()


class Score(NamedTuple):
    """A primary metric, or a difference of two, with its 95% confidence interval."""

    value: float
    interval: Sequence[float]


class Headline(NamedTuple):
    """The estimate to report for a table, and a sentence on why."""

    title: str
    score: Score
    text: str


@dataclass(frozen=True)
class Row:
    """One configuration: a run, or replicates that differ only in their seed."""

    runs: list[NamedRun]
    label: str = ""
    difference: Score | None = None  # from the first row
    is_identical: bool = False  # in its predictions, to the first row

    @property
    def records(self) -> list[RunResult]:
        return [item.run.record for item in self.runs]

    @property
    def estimates(self) -> list[Estimate]:
        return [record.estimate for record in self.records if record.estimate]

    @property
    def score(self) -> Score:
        """The mean estimate. Replicates add no samples, so their limits are averaged too."""
        value, *limits = np.mean([[item.score, *item.interval] for item in self.estimates], axis=0)
        return Score(float(value), [float(limit) for limit in limits])

    @property
    def size(self) -> float:
        return float(np.mean([len(record.selected_features) for record in self.records]))

    @property
    def seconds(self) -> float:
        return float(np.mean([record.seconds for record in self.records]))

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The outer predictions, with the replicates as further repeats."""
        return pd.concat([item.run.predictions for item in self.runs], ignore_index=True)

    def split_replicates(self) -> list["Row"]:
        """Return a row for each run."""
        if len(self.runs) == 1:
            return [self]
        seeds = [dict(item.settings).get("seed") for item in self.runs]
        labels = [f"{self.label} seed={seed}".strip() for seed in seeds]
        return [Row([item], label) for item, label in zip(self.runs, labels, strict=True)]


@dataclass(frozen=True)
class RunComparison:
    """Configurations on the same samples and outer folds, the best first if they have estimates."""

    title: str
    shared_settings: dict[str, Any]  # common to these runs, and different in another table
    rows: list[Row]
    corrected: Score | None
    # Whether another table has estimates on the same samples, which no correction can include.
    is_partial: bool

    @property
    def record(self) -> RunResult:
        """The first run's result."""
        return self.rows[0].records[0]

    @property
    def task(self) -> Task:
        return get_task(self.record.task)

    @property
    def run_rows(self) -> list[Row]:
        return [run_row for row in self.rows for run_row in row.split_replicates()]

    @property
    def headline(self) -> Headline | None:
        """None without nested estimates, or if choosing among the rows cannot be corrected."""
        best, *others = self.rows
        if not best.estimates or (others and not best.runs[0].has_predictions):
            return None
        metric, score = self.task.primary_label, best.score
        if self.corrected:
            n_worse = sum(row.difference.interval[1] < 0 for row in others if row.difference)
            text = (
                f"{best.label} is the best of {len(self.rows)} configurations, and clearly ahead "
                f"of {n_worse or 'none'} of the others. Its own estimate, "
                f"{format_score(score.value)}, may be inflated by that choice: report the "
                "corrected one."
            )
            return Headline(f"Corrected {metric} of the best settings", self.corrected, text)
        title, text = f"{capitalize_first(metric)} to expect on new samples", ""
        if others:
            fastest = min(self.rows, key=lambda row: row.seconds)
            text = (
                f"The {len(self.rows)} configurations make identical predictions, so there is "
                f"nothing to correct. {fastest.label} is the fastest, at {fastest.seconds:,.1f} s."
            )
        elif len(values := [estimate.score for estimate in best.estimates]) > 1:
            title = f"Mean {metric} of {len(values)} replicates"
            text = (
                "The runs differ only in their seed, so they are replicates, and their estimates "
                f"range from {format_score(min(values))} to {format_score(max(values))}. Report "
                "the mean, not the highest."
            )
        return Headline(title, score, text)


def compare_runs(runs: Sequence[NamedRun]) -> list[RunComparison]:
    """Return a table for each set of configurations that ran on the same samples and folds.

    Sets of folds on which exactly the same configurations ran are replicates, and share a table.
    """
    # Format 1 has no rows_digest. A later run on the same data supplies it.
    summaries = [item.run.record.data for item in runs]
    rows_digests = {data.digest: data.rows_digest for data in summaries if data.rows_digest}
    by_folds: dict[tuple[Any, ...], dict[Any, list[NamedRun]]] = defaultdict(dict)
    occurrences = Counter[Any]()
    for item in _add_differing_settings(runs):
        record, settings = item.run.record, dict(item.settings)
        samples = rows_digests.get(record.data.digest, record.data.digest), record.task
        folds = record.estimate and record.estimate.folds_digest
        seed = settings.pop("seed", None) if folds else None
        configuration = format_settings(settings), record.data.digest, record.versions["rfesvm"]
        # A run that was repeated with the same seed is no replicate.
        occurrences[folds, configuration, seed] += 1
        key = configuration, occurrences[folds, configuration, seed]
        by_folds[samples, folds, item.has_predictions].setdefault(key, []).append(item)
    tables: dict[tuple[Any, ...], dict[Any, list[NamedRun]]] = defaultdict(dict)
    for (samples, folds, has_predictions), members in by_folds.items():
        table = tables[(samples, bool(folds)), has_predictions, frozenset(members)]
        for key, replicates in members.items():
            table.setdefault(key, []).extend(replicates)
    n_tables = Counter(key[0] for key in tables)
    return [
        _rank_rows(table.values(), f"{number}. " * (len(tables) > 1), n_tables[key[0]] > 1)
        for number, (key, table) in enumerate(tables.items(), 1)
    ]


def format_settings(settings: Mapping[str, Any], *, abbreviates: bool = False) -> str:
    """Return `KEY=VALUE` for each setting. An abbreviated list is `[a, b and 9 more]`."""
    parts = []
    for key, value in settings.items():
        if abbreviates and isinstance(value, list) and len(value) > _MAX_LIST_ITEMS:
            value = f"[{format_list(value, limit=_MAX_LIST_ITEMS - 1)}]"
        parts.append(f"{key}={format_setting_value(value)}")
    return " ".join(parts)


def _add_differing_settings(runs: Sequence[NamedRun]) -> list[NamedRun]:
    """Give each run its settings whose value differs in another run that has the key.

    `kernel.gamma=auto` adds nothing to `kernel=rbf`, unless two runs differ in their gamma. A
    `data.` key that other runs lack, such as `data.where.site`, does differ.
    """
    flattened = [flatten_settings(item.run.record.settings) for item in runs]

    def is_differing(key: str) -> bool:
        having = flattened if key.startswith("data.") else [s for s in flattened if key in s]
        n_values = len({format_setting_value(settings.get(key)) for settings in having})
        return n_values > 1 and (key == "data.path" or not is_result_neutral(key))

    differing = set(filter(is_differing, set().union(*flattened)))
    return [
        replace(item, settings=tuple(pair for pair in settings.items() if pair[0] in differing))
        for item, settings in zip(runs, flattened, strict=True)
    ]


def _rank_rows(members: Iterable[list[NamedRun]], prefix: str, is_partial: bool) -> RunComparison:
    rows = [Row(replicates) for replicates in members]
    runs = [item for row in rows for item in row.runs]
    shared = dict(pair for pair in runs[0].settings if all(pair in item.settings for item in runs))
    corrected = None
    if estimates := rows[0].estimates:  # Search scores are never ranked.
        rows.sort(key=lambda row: (-round(row.score.value, 12), row.size, row.seconds))
    if estimates and runs[0].has_predictions and len(rows) > 1:
        best = rows[0]
        if all(_are_identical(row, best) for row in rows):
            rows.sort(key=lambda row: (row.size, row.seconds))
            rows[1:] = [Row(row.runs, "", Score(0, [0, 0]), True) for row in rows[1:]]
        else:
            options = _get_resampling_units(best.predictions, estimates[0])
            tables = [row.predictions for row in rows]
            value, (low, high) = estimate_corrected_best(tables, **options)
            # Choosing the best cannot bias it downwards, so any excess is the bootstrap's noise.
            excess = max(value - best.score.value, 0)
            corrected = Score(value - excess, [low - excess, high])
            for index, row in enumerate(rows[1:], 1):
                difference = Score(*compute_paired_difference(tables[index], tables[0], **options))
                rows[index] = Row(row.runs, "", difference, _are_identical(row, best))
    title = prefix + _make_title(rows, shared)
    return RunComparison(title, shared, _add_labels(rows, shared), corrected, is_partial)


def _are_identical(first: Row, second: Row) -> bool:
    values, others = (row.predictions["prediction"].to_numpy() for row in (first, second))
    if values.dtype.kind != "f" or values.shape != others.shape:
        return np.array_equal(values, others)
    return np.allclose(values, others, 0, IDENTITY_TOLERANCE * first.predictions["label"].std())


def _get_resampling_units(predictions: pd.DataFrame, estimate: Estimate) -> dict[str, Any]:
    """Return the keywords with which intervals count groups or held-out sites, and not rows."""
    samples = predictions.groupby("row").first()
    sites = samples.get("site") if estimate.scheme == "site" else None
    return {"groups": samples.get("group"), "sites": sites, "task": estimate.task}


def _add_labels(rows: list[Row], shared: Mapping[str, Any]) -> list[Row]:
    """Label each row by its own settings; where those are equal, add the run's name."""
    texts = []
    for row in rows:
        omitted = {*shared, "seed"} if len(row.runs) > 1 else shared
        own = {key: value for key, value in row.runs[0].settings if key not in omitted}
        texts.append(format_settings(own, abbreviates=True))
    labeled, occurrences = [], Counter[str]()
    for row, label in zip(rows, texts, strict=True):
        if texts.count(label) > 1 or not (label or len(row.runs) > 1):
            # A run's name and a job's directory repeat some of the settings.
            known = {*label.split(), *re.split("[ =]", label)}
            words = re.split(r"[ ,]|(?<=^job\d\d)-", row.runs[0].name)
            label = " ".join([label, *(word for word in words if word not in known)]).strip()
        occurrences[label] += 1
        suffix = f" ({occurrences[label]})" if occurrences[label] > 1 else ""
        labeled.append(replace(row, label=label + suffix))
    return labeled


def _make_title(rows: Sequence[Row], shared: Mapping[str, Any]) -> str:
    records = [record for row in rows for record in row.records]
    first, estimate = records[0], records[0].estimate
    has_equal_columns = all(record.n_features == first.n_features for record in records)
    repeats = f" × {estimate.n_repeats}" if estimate and estimate.n_repeats > 1 else ""
    parts = [
        format_list(dict.fromkeys(record.data.name for record in records), limit=_MAX_LIST_ITEMS),
        f"{first.n_samples} {f'× {first.n_features}' if has_equal_columns else 'samples'}",
        f"{estimate.n_folds} outer folds{repeats}" if estimate else "no nested estimate",
        format_settings({k: v for k, v in shared.items() if k != "data.path"}, abbreviates=True),
    ]
    return ", ".join(filter(None, parts))
