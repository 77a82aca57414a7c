"""The params, metrics and tags of a run, under the same keys for every run."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple, Self

from rfesvm.app.comparison import RunComparison, describe_tables
from rfesvm.app.tracking.mlflow_internals import build_table_tag
from rfesvm.evaluation.results import Estimate
from rfesvm.evaluation.task import get_task
from rfesvm.formatting import (
    capitalize_first,
    format_count,
    format_estimate,
    replace_control_characters,
)
from rfesvm.report.findings import describe_zero_score
from rfesvm.report.summary import format_headline
from rfesvm.results import RunResult, SavedRun
from rfesvm.selection.history import Round
from rfesvm.settings.keys import flatten_settings, format_setting_value

# MLflow's limits. It cuts a longer value without a marker.
MAX_KEY_LENGTH, MAX_PARAM_LENGTH, MAX_TAG_LENGTH = 250, 6000, 8000
DESCRIPTION_TAG = "mlflow.note.content"
ROUNDS_FILE = "rounds.json"
# Listing every subset of a wide search would take space quadratic in the number of features.
MAX_LISTED_FEATURES = 200


class Point(NamedTuple):
    """One value of a metric. A summary metric has only the step 0."""

    key: str
    value: float | None
    step: int = 0


class RoundRow(NamedTuple):
    """A row of rounds.json, which has the names that no metric can hold."""

    round: int
    score: float
    n_features: int
    score_std: float
    removed: list[str]
    added: list[str]
    left: list[str] | None

    @classmethod
    def from_round(cls, round: Round, labels: Sequence[str]) -> Self:
        changed = [str(labels[index]) for index in round.changed]
        removed, added = ([], changed) if round.added else (changed, [])
        size, deviation = int(round.n_features), float(round.scores.std())
        is_listed = size <= MAX_LISTED_FEATURES
        left = [str(labels[index]) for index in round.features] if is_listed else None
        return cls(int(round.number), round.score, size, deviation, removed, added, left)

    def list_points(self) -> list[Point]:
        names = ("score", "n_features", "score_std")
        return [Point(f"round_{name}", getattr(self, name), self.round) for name in names]

    def build_tags(self) -> dict[str, str]:
        """Return the tags of the latest round: JSON lists, or null for one that is too long."""
        texts = {"round_removed": format_json(self.removed), "round_left": format_json(self.left)}
        tags = {key: "null" if len(text) > MAX_TAG_LENGTH else text for key, text in texts.items()}
        return tags | build_table_tag(ROUNDS_FILE)


def build_params(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the settings under their command-line keys: `kernel`, `kernel.gamma`, `C`."""
    return {
        _encode_key(key): _cut_text(format_setting_value(value), MAX_PARAM_LENGTH, "config.yaml")
        for key, value in flatten_settings(settings).items()
    }


def iter_result_points(run: SavedRun) -> Iterator[Point]:
    """Yield the summary metrics, and the curves whose step is the subset's size."""
    record, estimate = run.record, run.record.estimate
    yield Point("search_score", record.search_score)
    yield Point("n_selected", len(record.selected_features))
    yield Point("seconds", record.seconds)
    # The floating search reaches a size several times.
    search_scores = run.candidates.query("chosen").groupby("n_features")["score"].max()
    curve = [Point("search_score_by_size", score, size) for size, score in search_scores.items()]
    if estimate:
        yield from _iter_estimate_points(estimate)
        metric = estimate.primary_metric
        curve += [
            Point("estimate_by_size", item[metric], item["size"]) for item in estimate.by_size
        ]
    yield from curve
    # MLflow orders charts by key, except that a key with a slash opens a section above the others.
    yield from (point._replace(key=f"curves/{point.key}") for point in curve)


def build_result_tags(run: SavedRun) -> dict[str, str]:
    """Return the description, the subset, and what qualifies the estimate."""
    record, names = run.record, run.record.selected_features
    n_listed = bisect_right(
        range(1, len(names) + 1), MAX_TAG_LENGTH, key=lambda n: len(format_json(names[:n]))
    )
    tags = {
        DESCRIPTION_TAG: _describe_result(record, describe_zero_score(run)),
        "selected_features": format_json(names[:n_listed]),
        "selected_features_omitted": len(names) - n_listed or None,
        "positive_class": record.positive_class,
    }
    if estimate := record.estimate:
        tags["estimate"] = _format_estimate_tag(estimate.score, estimate.interval)
        tags["caveat"] = estimate.caveat
    return {key: str(value) for key, value in tags.items() if value is not None}


def build_sweep_summary(comparisons: Sequence[RunComparison]) -> tuple[list[Point], dict[str, str]]:
    """Return a sweep's metrics and tags. Jobs in several tables have no common estimate."""
    first, *others = comparisons
    if others or not first.headline:
        return [], {DESCRIPTION_TAG: _format_description(describe_tables(comparisons))}
    title, score, text = first.headline
    description = _format_description([f"{title}: {format_estimate(*score)}.", text])
    tags = {"estimate": _format_estimate_tag(*score), DESCRIPTION_TAG: description}
    return _list_headline_points(first.task.primary_metric, *score), tags


def _format_description(paragraphs: Sequence[str]) -> str:
    """Return Markdown in which users' names stay text."""
    lines = (replace_control_characters(text) for text in paragraphs if text)
    escaped = (re.sub(r"[\\`*_{}\[\]#+!|~<>&$@:]", _escape_character, line) for line in lines)
    return _cut_text("\n\n".join(escaped), MAX_TAG_LENGTH, "report.html")


def _format_estimate_tag(value: float, interval: Sequence[float]) -> str:
    """Return the headline as text for the runs table, which does not round metrics."""
    return f"{value:z.3f} ({interval[0]:z.2f} to {interval[1]:z.2f})"


def format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _escape_character(match: re.Match[str]) -> str:
    """Escape with a backslash, which Markdown does not define for every character."""
    return f"\\{match[0]}" if match[0] not in "<>&$@:|~" else f"&#{ord(match[0])};"


def _describe_result(record: RunResult, zero_score_note: str) -> str:
    """The UI shows two paragraphs until it is expanded: the estimate, then the subset."""
    names, headline = record.selected_features, capitalize_first(format_headline(record))
    scope = ", not corrected for the sweep" if record.in_sweep else ""
    summary = f"{headline}{scope}. The search's own scores are optimistic. {zero_score_note}"
    subset = f"{format_count(len(names), 'selected feature')}: {', '.join(names)}"
    return _format_description(
        [summary, subset, record.estimate.verdict if record.estimate else ""]
    )


def _cut_text(text: str, max_length: int, file_name: str) -> str:
    marker = f"… (cut; see {file_name})"
    return text if len(text) <= max_length else text[: max_length - len(marker)] + marker


def _encode_key(key: str) -> str:
    """Return a key that MLflow accepts. A changed one ends with a hash, so that keys stay distinct.

    One invalid key makes MLflow reject the whole batch, and users and plugins name some keys.
    """
    valid = re.sub(r"[^\w. -]", "_", key)
    if valid == key and len(key) <= MAX_KEY_LENGTH:
        return key
    suffix = f"-{sha256(key.encode()).hexdigest()[:8]}"
    return valid[: MAX_KEY_LENGTH - len(suffix)] + suffix


def _list_headline_points(metric: str, value: float, interval: Sequence[float]) -> list[Point]:
    return [Point(f"estimate_{metric}", value), *_list_limits("estimate_interval", interval)]


def _list_limits(prefix: str, interval: Sequence[float] | None) -> list[Point]:
    low, high = interval or (None, None)
    return [Point(f"{prefix}_low", low), Point(f"{prefix}_high", high)]


def _iter_estimate_points(estimate: Estimate) -> Iterator[Point]:
    primary, secondary = estimate.primary_metric, get_task(estimate.task).secondary_metric
    yield from _list_headline_points(primary, estimate.score, estimate.interval)
    for name in sorted(estimate.scores.keys() - {primary}):
        yield Point(f"estimate_{name}", estimate.scores[name])
        yield from _list_limits(f"estimate_{name}", estimate.intervals.get(name))
    for kind, models in (("baseline", estimate.baselines), ("block", estimate.by_block)):
        for name, model in models.items():
            prefix = _encode_key(f"{kind}_{name}"[: MAX_KEY_LENGTH // 2])
            yield Point(prefix, model[primary])
            yield from _list_limits(prefix, model.get("interval"))
            yield from _list_limits(f"{prefix}_difference", model.get("difference_interval"))
            for key in (secondary, "difference", "size", "overlap"):
                yield Point(f"{prefix}_{key}", model.get(key))
    sections: list[tuple[str, Any, Sequence[str]]] = [
        ("estimate_", estimate.probabilities, ("brier_score", "log_loss", "calibration_slope")),
        ("subject_", estimate.by_subject, [primary]),
        ("", estimate.site_effect, [f"site_only_{primary}", f"within_site_{primary}"]),
        ("", estimate.confound_effect, [f"matched_{primary}"]),
        ("permutation_", estimate.permutation, ["p_value"]),
    ]
    for prefix, section, names in sections:
        yield from (Point(prefix + name, section.get(name)) for name in names if section)
    yield Point("stability", estimate.stability)
