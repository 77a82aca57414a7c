"""Convert the result.json of an earlier release to the current format, once, at load."""

from copy import deepcopy
from typing import Any

from rfesvm.settings.migration import upgrade_settings

RESULT_FORMAT = 3

# The stored name of rfesvm's own k-fold splitter. Format 1 stored the class's import path.
KFOLD_NAME = "kfold"
_FORMAT_1_STRATEGIES = {
    "backward": "backward elimination [@wrapper]",
    "floating": "floating backward elimination [@floating]",
    "forward": "forward selection [@wrapper]",
    "weights": "recursive feature elimination [@rfe]",
    "hybrid": "backward elimination [@wrapper], after recursive feature elimination [@rfe] had "
    "reduced any set of more than 100 features to that number",
}
_FORMAT_1_SIZE_RULES = {
    "best": "the best subset",
    "one_se": "the smallest subset within one bootstrap standard error of the best",
}


def migrate_result(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a result.json in the format `RESULT_FORMAT`, leaving it unchanged."""
    if content["format"] == RESULT_FORMAT:
        return content
    migrated = deepcopy(content)
    for upgrade in (_upgrade_format_1, _upgrade_format_2)[content["format"] - 1 :]:
        upgrade(migrated)
    return migrated | {"format": RESULT_FORMAT, "settings": upgrade_settings(content["settings"])}


def _upgrade_format_1(content: dict[str, Any]) -> None:
    parameters = content["selector"]
    parameters |= {"scaling": "standard", "harmonization": "none"}
    if isinstance(cv := parameters["cv"], dict) and cv["name"] == "rfesvm.core.folds.KFold":
        cv["name"] = KFOLD_NAME
    content["search"] = _describe_format_1_search(parameters, content["groups"] is not None)
    if estimate := content["estimate"]:
        estimate["baselines"]["majority"]["label"] = "the majority class"
        estimate["baselines"]["all_features"]["label"] = "the SVM on all features"
        estimate["auc_method"] = "computed within stratified outer folds, and averaged"


def _upgrade_format_2(content: dict[str, Any]) -> None:
    content["task"] = "classification"
    content["feature_test_method"] = (
        "a Kruskal–Wallis rank test or, if categorical, a chi-squared test, whose p-value was "
        "raised to the fraction of all features’ p-values as small under 500 permutations"
    )
    if estimate := content["estimate"]:
        estimate["stability_method"] = (
            "measured as Nogueira’s index [@stability] of the outer folds’ subsets, which the "
            "overlap of their training sets inflates"
        )


def _describe_format_1_search(parameters: dict[str, Any], has_groups: bool) -> dict[str, Any]:
    """Return the `SearchDescription`, which format 1 did not store."""
    cv, size, scoring = parameters["cv"], parameters["size"], parameters["scoring"]
    if cv == KFOLD_NAME:
        cv = {"name": KFOLD_NAME, "n_splits": 5, "n_repeats": 1}
    if cv == "loo":
        folds = f"leave-one-{'group-' if has_groups else ''}out cross-validation"
    elif isinstance(cv, dict) and cv["name"] == KFOLD_NAME:
        # The smallest class limited the number of folds.
        folds = f"stratified cross-validation with {cv['n_repeats']} × up to {cv['n_splits']} folds"
    else:
        folds = f"scikit-learn’s cross-validation with cv = {cv}"
    metric = scoring.replace("_", " ") if isinstance(scoring, str) else scoring["name"]
    subset = _FORMAT_1_SIZE_RULES.get(str(size), f"the best subset of size {size}")
    return {
        "strategy": parameters["strategy"],
        "metric": metric,
        "cross_validation": folds,
        "sentences": [
            f"Features were selected by {_FORMAT_1_STRATEGIES[parameters['strategy']]}.",
            f"A subset’s score was the {metric} of its pooled held-out predictions under {folds}.",
            f"The final SVM was fitted on all samples to {subset} on the search’s path.",
        ],
    }
