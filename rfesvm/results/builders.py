"""Build a run's stored result and tables from a fitted selector and its estimate."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from rfesvm import __version__
from rfesvm.core.folds import KFold
from rfesvm.evaluation.feature_evidence import EvidenceSummary, compute_feature_evidence
from rfesvm.model import Model, tabulate_decisions
from rfesvm.results.files import RESULT_FILE
from rfesvm.results.migrations import KFOLD_NAME
from rfesvm.results.run_result import (
    ColumnLevels,
    DataSummary,
    LabelSummary,
    RowFilterSummary,
    RunResult,
)

if TYPE_CHECKING:
    from rfesvm.data import Dataset
    from rfesvm.evaluation import Estimate
    from rfesvm.selector import BaseRFE

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "skops")
_FEATURE_TEST_METHOD = (
    "a rank test or, if categorical, a chi-squared test, with a variance that allows for missing "
    "values and for the number of samples per subject"
)
_MAX_LEADING_FEATURES = 4
_MAX_STORED_SUBSET_SIZE = 256
_MAX_Z_SCORE = 4  # so that one outlying cell does not become a principal component


def build_run_result(
    dataset: "Dataset",
    selector: "BaseRFE",
    estimate: "Estimate | None",
    explained_variance: list[float],
    **other_fields: Any,
) -> RunResult:
    """Return the `RunResult`. `other_fields` are those that the arguments do not determine."""
    classes, y, row_filter = selector.model_.classes.tolist(), dataset.y, None
    if conditions := dataset.row_filter:
        row_filter = RowFilterSummary(**conditions.to_dict(), description=conditions.describe())
    result = RunResult(
        estimate=estimate,
        selected_features=selector.feature_labels_[selector.support_].tolist(),
        search_score=selector.search_score_,
        chosen_round=selector.chosen_round_,
        task=selector.model_.task,
        n_samples=len(y),
        n_features=dataset.n_features,
        label=dataset.label,
        classes=classes,
        class_counts=[int(np.sum(y == label)) for label in classes],
        positive_class=getattr(selector, "positive_", None),
        label_summary=None if classes else LabelSummary(y.mean(), y.std(ddof=1), y.min(), y.max()),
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
            block_sizes={name: len(features) for name, features in dataset.blocks.items()},
            explained_variance=explained_variance,
            schema=dataset.build_schema(selector.model_.columns),
            notes=dataset.notes,
            row_filter=row_filter,
        ),
        selector={
            name: json.loads(json.dumps(value, default=_convert_to_json))
            for name, value in selector.get_params(deep=False).items()
        },
        C=selector.C_,
        gamma=selector.gamma_,
        search=selector.description_,
        size_curve=selector.size_curve_,
        subsets_by_size={
            str(size): selector.feature_labels_[indices].tolist()
            for size, indices in selector.subsets_by_size_.items()
            if size <= _MAX_STORED_SUBSET_SIZE
        },
        feature_test_method=_FEATURE_TEST_METHOD,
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
    dataset: "Dataset", selector: "BaseRFE", estimate: "Estimate | None"
) -> tuple[pd.DataFrame, EvidenceSummary]:
    """Return the content of features.csv, sorted by rank, and the summary of its tests."""
    names = pd.Series(selector.feature_labels_)
    table = pd.DataFrame(
        {"feature": names, "rank": selector.ranking_, "selected": selector.support_}
    )
    if estimate is not None:
        table["selection_frequency"] = names.map(estimate.selection_frequency).fillna(0.0)
        if estimate.mean_ranks is not None:
            table["mean_rank"] = names.map(estimate.mean_ranks)
    evidence, summary = compute_feature_evidence(
        dataset.X,
        dataset.y,
        names[selector.support_].tolist(),
        task=selector.model_.task,
        groups=dataset.groups,
        sites=dataset.sites,
        confounds=dataset.confounds,
        positive=getattr(selector, "positive_", None),
    )
    table = table.join(evidence, on="feature")
    table["replacements"] = [
        "; ".join(item.feature for item in summary.replacements.get(name, ())) for name in names
    ]
    table["entry_size"] = dataset.n_features  # a constant feature is in no subset
    for size, indices in sorted(selector.subsets_by_size_.items(), reverse=True):
        table.loc[indices, "entry_size"] = size
    if dataset.blocks:
        blocks = {name: block for block, members in dataset.blocks.items() for name in members}
        table["block"] = names.map(blocks)
    table = table[~names.isin(dataset.confounds)]
    return table.sort_values("rank", kind="stable", ignore_index=True), summary


def build_sample_table(dataset: "Dataset", features: list[str]) -> tuple[pd.DataFrame, list[float]]:
    """Return samples.csv with the first numeric `features`, and the components' variance ratios."""
    numeric = dataset.X.drop(columns=dataset.confounds).select_dtypes("number")
    table = pd.DataFrame({"row": range(len(numeric)), "label": dataset.y})
    for name in [name for name in features if name in numeric][:_MAX_LEADING_FEATURES]:
        table[f"value {name}"] = numeric[name].to_numpy()
    # Sorted by name, so that the randomized solver does not depend on the file's column order.
    numeric = numeric.loc[:, numeric.std() > 0].sort_index(axis=1)
    explained_variance = []
    if numeric.shape[1] > 1:
        z_scores = ((numeric - numeric.mean()) / numeric.std()).to_numpy(np.float32, na_value=0)
        pca = PCA(2, random_state=0)
        components = pca.fit_transform(z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE))
        table[["component 1", "component 2"]] = components.astype(float).round(4)
        explained_variance = pca.explained_variance_ratio_.astype(float).round(4).tolist()
    return add_sample_columns(table, dataset), explained_variance


def build_final_model(
    dataset: "Dataset", selector: "BaseRFE", estimate: "Estimate | None"
) -> Model:
    """Return the model to save. One without inner folds is calibrated on the outer folds."""
    model = selector.model_.with_schema(
        cell_format=dataset.cell_format, site_column=dataset.sites_name
    )
    if estimate is not None and not model.is_calibrated:
        rows = estimate.predictions["row"].to_numpy()
        # A sample's repeats depend on each other, as a group's samples do.
        units = rows if dataset.groups is None else np.asarray(dataset.groups)[rows]
        model = model.with_held_out_calibration(estimate.predictions, units)
    return model


def add_probability_columns(predictions: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return `predictions` with the probabilities of its decision values, if it has any."""
    decisions = predictions.filter(regex="^decision").to_numpy()
    if not decisions.size:
        return predictions
    return predictions.assign(**tabulate_decisions(model.target, decisions, model.calibration))


def add_sample_columns(table: pd.DataFrame, dataset: "Dataset", **columns: Any) -> pd.DataFrame:
    """Return `table` with the id, group and site of each `row`, and with `columns` last."""
    table = table.assign(**columns)
    rows = table["row"].to_numpy()
    for name, values in (("site", dataset.sites), ("group", dataset.groups), ("id", dataset.ids)):
        if values is not None:
            table.insert(1, name, [str(value) for value in np.asarray(values)[rows]])
    return table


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
