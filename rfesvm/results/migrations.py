"""Convert what earlier releases stored to the current format."""

from copy import deepcopy
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from rfesvm.selection.description import SearchDescription
from rfesvm.settings.migration import upgrade_settings

if TYPE_CHECKING:
    import pandas as pd

    from rfesvm.results.run_result import RunResult

RESULT_FORMAT = 2

# The stored name of rfesvm's own k-fold splitter. Format 1 stored the class's import path.
KFOLD_NAME = "kfold"
_FORMAT_1_KFOLD_NAME = "rfesvm.core.folds.KFold"
_FORMAT_1_BASELINE_LABELS = {
    "majority": "the majority class",
    "all_features": "the SVM on all features",
}


def migrate_result(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a result.json in the format `RESULT_FORMAT`, leaving it unchanged."""
    if content["format"] == RESULT_FORMAT:
        return content
    migrated: dict[str, Any] = deepcopy(content) | {"format": RESULT_FORMAT}
    migrated["settings"] = upgrade_settings(migrated["settings"])
    parameters = migrated["selector"]
    parameters |= {"scaling": "standard", "harmonization": "none"}
    if isinstance(cv := parameters["cv"], dict) and cv["name"] == _FORMAT_1_KFOLD_NAME:
        cv["name"] = KFOLD_NAME
    if estimate := migrated["estimate"]:
        for name, label in _FORMAT_1_BASELINE_LABELS.items():
            estimate["baselines"][name]["label"] = label
        estimate["auc_method"] = "computed within stratified outer folds, and averaged"
    return migrated


def reconstruct_search_description(
    record: "RunResult", candidates: "pd.DataFrame", held_out: "pd.DataFrame"
) -> SearchDescription:
    """Describe the search of a run in format 1, which stored no description, from its tables."""
    from rfesvm.selection.methods_text import describe_search
    from rfesvm.settings.search import SearchSettings

    names = {item.name for item in fields(SearchSettings)} - {"cv", "backend"}
    parameters = {name: value for name, value in record.selector.items() if name in names}
    sizes = candidates.loc[candidates["chosen"], "n_features"].tolist()
    return describe_search(
        SearchSettings(**parameters),
        initial_size=sizes[0],
        final_size=sizes[-1],
        keep=record.selector["keep"] or [],
        positive_class=record.positive_class,
        cross_validation=_describe_format_1_folds(record.selector["cv"], held_out),
    )


def _describe_format_1_folds(cv: Any, held_out: "pd.DataFrame") -> str:
    unit = "group" if "group" in held_out else "row"
    if cv == "loo":
        return f"leave-one-{'group-' if unit == 'group' else ''}out cross-validation"
    if cv == KFOLD_NAME:
        cv = {"name": KFOLD_NAME, "n_splits": 5, "n_repeats": 1}
    if not isinstance(cv, dict) or cv["name"] != KFOLD_NAME:
        return f"scikit-learn’s cross-validation with cv = {cv}"
    # Every fold held every class, so the smallest class limited the number of folds.
    n_folds = min(cv["n_splits"], held_out.groupby("label")[unit].nunique().min())
    repeats = f", repeated {cv['n_repeats']} times" if cv["n_repeats"] > 1 else ""
    return f"stratified {n_folds}-fold cross-validation{repeats}"
