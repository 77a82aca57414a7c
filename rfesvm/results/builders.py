"""Build a run's stored result and tables from a fitted selector and its estimate."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rfesvm import __version__
from rfesvm.core.folds import KFold
from rfesvm.evaluation.feature_evidence import EvidenceSummary, compute_feature_evidence
from rfesvm.model import Model, get_decision_column_names, get_probability_column_names
from rfesvm.results.file_names import RESULT_FILE
from rfesvm.results.migrations import KFOLD_NAME
from rfesvm.results.run_result import ColumnLevels, DataSummary, RowFilterSummary, RunResult

if TYPE_CHECKING:
    from rfesvm.data import Dataset
    from rfesvm.evaluation import Estimate
    from rfesvm.selector import RFESVM

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "skops")


def build_run_result(
    dataset: "Dataset", selector: "RFESVM", estimate: "Estimate | None", **other_fields: Any
) -> RunResult:
    """Return the `RunResult`. `other_fields` are those that the arguments do not determine."""
    selected = np.flatnonzero(selector.support_)
    result = RunResult(
        estimate=estimate,
        selected_features=selector.feature_labels_[selected].tolist(),
        search_score=selector.search_score_,
        chosen_round=next(
            search_round.number
            for search_round in selector.rounds_
            if search_round.n_features == len(selected)
            and np.array_equal(search_round.features, selected)
        ),
        n_samples=len(dataset.y),
        n_features=dataset.n_features,
        label=dataset.label,
        classes=selector.classes_.tolist(),
        class_counts=[int(np.sum(dataset.y == label)) for label in selector.classes_],
        positive_class=selector.positive_,
        groups=_count_levels(dataset.groups_name, dataset.groups),
        sites=_count_levels(dataset.sites_name, dataset.sites),
        data=DataSummary(
            name=dataset.name,
            digest=dataset.digest,
            rows_digest=dataset.rows_digest,
            set_aside=dataset.set_aside,
            constant_features=selector.constant_features_,
            unadjusted_features=selector.full_model_.preprocessor.unadjusted_features,
            missing_values=int(dataset.X.isna().to_numpy().sum()),
            schema=dataset.build_schema(selector.model_.columns),
            notes=dataset.notes,
            row_filter=_summarize_row_filter(dataset),
        ),
        selector={
            name: json.loads(json.dumps(value, default=_convert_to_json))
            for name, value in selector.get_params(deep=False).items()
        },
        C=selector.C_,
        gamma=selector.gamma_,
        search=selector.description_,
        size_curve=selector.size_curve_,
        notes=selector.notes_,
        versions={
            "python": platform.python_version(),
            "rfesvm": __version__,
            **{name: version(name) for name in _LIBRARIES},
        },
        **other_fields,
    )
    # After a JSON round trip, a new run holds exactly the values that a loaded one will.
    content = json.loads(json.dumps(result.to_dict(), default=_convert_to_json))
    return RunResult.from_dict(content, Path(RESULT_FILE))


def build_feature_table(
    dataset: "Dataset", selector: "RFESVM", estimate: "Estimate | None"
) -> tuple[pd.DataFrame, EvidenceSummary]:
    """Return the content of features.csv, sorted by rank, and the summary of its tests."""
    table = pd.DataFrame(
        {
            "feature": selector.feature_labels_,
            "rank": selector.ranking_,
            "selected": selector.support_,
        }
    )
    table = table[~table["feature"].isin(dataset.confounds)]
    if estimate is not None:
        frequencies = estimate.selection_frequency
        table["selection_frequency"] = [frequencies.get(name, 0.0) for name in table["feature"]]
        if estimate.mean_ranks is not None:
            table["mean_rank"] = table["feature"].map(estimate.mean_ranks)
    evidence, summary = compute_feature_evidence(
        dataset.X,
        dataset.y,
        selector.feature_labels_[selector.support_].tolist(),
        groups=dataset.groups,
        sites=dataset.sites,
        confounds=dataset.confounds,
        positive=selector.positive_,
    )
    table = table.join(evidence, on="feature")
    table["replacements"] = [
        "; ".join(item.feature for item in summary.replacements.get(name, ()))
        for name in table["feature"]
    ]
    return table.sort_values("rank", kind="stable", ignore_index=True), summary


def build_final_model(dataset: "Dataset", selector: "RFESVM", estimate: "Estimate | None") -> Model:
    """Return the model to save. One without inner folds is calibrated on the outer folds."""
    model = selector.model_.with_schema(
        cell_format=dataset.cell_format, site_column=dataset.sites_name
    )
    if estimate is not None and not model.is_calibrated:
        rows = estimate.predictions["row"].to_numpy()
        # A sample's repeats depend on each other, as a group's samples do.
        units = rows if dataset.groups is None else np.asarray(dataset.groups)[rows]
        model = model.with_calibration(*estimate.get_calibration_data(), units)
    return model


def add_probability_columns(predictions: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return `predictions` with the probabilities of its decision values, if `model` has any."""
    if model.calibration is None:
        return predictions
    decisions = predictions[get_decision_column_names(model.classes)].to_numpy()
    probabilities = model.calibration.predict_proba(decisions).T
    names = get_probability_column_names(model.classes)
    return predictions.assign(**dict(zip(names, probabilities, strict=True)))


def add_sample_columns(
    predictions: pd.DataFrame, dataset: "Dataset", optimistic: bool
) -> pd.DataFrame:
    """Return `predictions` with each sample's id, group and site, and the column `optimistic`."""
    table = predictions.assign(optimistic=optimistic)
    rows = table["row"].to_numpy()
    for name, values in (("site", dataset.sites), ("group", dataset.groups), ("id", dataset.ids)):
        if values is not None:
            table.insert(1, name, [str(value) for value in np.asarray(values)[rows]])
    return table


def _summarize_row_filter(dataset: "Dataset") -> RowFilterSummary | None:
    if (row_filter := dataset.row_filter) is None:
        return None
    return RowFilterSummary(**row_filter.to_dict(), description=row_filter.describe())


def _count_levels(column: str | None, values: np.ndarray | None) -> ColumnLevels | None:
    return None if values is None else ColumnLevels(column, len(pd.unique(values)))


def _convert_to_json(value: Any) -> Any:
    """Convert an array, or an object such as a splitter or a function, for `json.dumps`."""
    if hasattr(value, "tolist"):
        return value.tolist()
    named = value if hasattr(value, "__qualname__") else type(value)
    name = KFOLD_NAME if isinstance(value, KFold) else f"{named.__module__}.{named.__qualname__}"
    return {"name": name} | {
        key: item
        for key, item in getattr(value, "__dict__", {}).items()
        if not key.startswith("_") and isinstance(item, str | int | float | None)
    }
