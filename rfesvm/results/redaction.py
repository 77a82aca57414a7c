"""What a remote tracking server may see of a run.

Each list is an allowlist, so a new field or setting is withheld until it is added here. The names
of files, columns and classes are public. Ids, site names and the cells of other columns are not.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from rfesvm.notes import WITHHELD, Note, redact_text
from rfesvm.results.run_result import DataSummary, RunResult

_PUBLIC_RESULT_FIELDS = (
    *("selected_features", "search_score", "chosen_round", "task", "n_samples", "n_features"),
    *("label", "classes", "class_counts", "positive_class", "label_summary", "groups", "sites"),
    *("selector", "C", "gamma", "search", "size_curve", "feature_evidence", "feature_test_method"),
    *("versions", "seconds", "mlflow_run_id", "in_sweep", "subsets_by_size"),
)
_PUBLIC_DATA_FIELDS = (
    *("name", "digest", "rows_digest", "constant_features", "unadjusted_features"),
    *("missing_values", "block_sizes", "explained_variance"),
)
_PUBLIC_SCHEMA_KEYS = {
    *("label", "classes", "groups", "sites", "cell_format", "positions"),
    *("id_column", "groups_column", "excluded", "duplicated_names"),
    *("task", "blocks", "class_map", "statistics"),
}
_PUBLIC_DATA_SETTINGS = {
    *("path", "labels_from", "join", "features_from", "sheet", "variable", "encoding"),
    *("label", "groups", "sites", "exclude", "include", "keep", "confounds", "categorical"),
    *("classes", "class_map", "label_range", "missing", "censored"),
    *("group_duplicates", "transpose"),
}


def redact_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested `settings` without the values that can name a sample, such as `data.where`."""
    data = {
        key: value if key in _PUBLIC_DATA_SETTINGS else _withhold_value(value)
        for key, value in settings["data"].items()
    }
    # The directory of a sweep's job is named after its settings.
    directory = {} if data == settings["data"] else {"output_dir": WITHHELD}
    return {**settings, "data": data, **directory}


def redact_result(record: RunResult, model_columns: Collection[str]) -> RunResult:
    """Return the public part of `record`. Only `model_columns` keep their categories."""
    data, row_filter = record.data, record.data.row_filter
    categories: dict[str, list[str]] = {
        name: levels if name in model_columns else []
        for name, levels in data.schema["categories"].items()
    }
    schema = {key: value for key, value in data.schema.items() if key in _PUBLIC_SCHEMA_KEYS}
    if row_filter:
        where, description = _withhold_value(row_filter.where), _redact_note(row_filter.description)
        row_filter = replace(row_filter, where=where, description=description)
    if estimate := record.estimate:
        estimate = replace(estimate.redact(), notes=list(map(_redact_note, estimate.notes)))
    return RunResult(
        **{name: getattr(record, name) for name in _PUBLIC_RESULT_FIELDS},
        estimate=estimate,
        data=DataSummary(
            **{name: getattr(data, name) for name in _PUBLIC_DATA_FIELDS},
            set_aside={name: _redact_note(reason) for name, reason in data.set_aside.items()},
            schema=schema | {"categories": categories},
            notes=list(map(_redact_note, data.notes)),
            row_filter=row_filter,
        ),
        notes=list(map(_redact_note, record.notes)),
        settings=redact_settings(record.settings),
    )


def _redact_note(note: str) -> Note:
    text = redact_text(note)
    return Note.restore(text, getattr(note, "kind", "info"), text)


def _withhold_value(value: Any) -> Any:
    """Keep only the shape of `value`. The keys of a mapping are columns or roles."""
    if isinstance(value, Mapping):
        return {key: _withhold_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [WITHHELD] if value else value
    return None if value is None else WITHHELD
