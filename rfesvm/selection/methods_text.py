"""The methods text of a search, from a record of what ran."""

from typing import Any, NamedTuple

import numpy as np

from rfesvm.core.folds import Folds, KFold
from rfesvm.formatting import format_count, format_list
from rfesvm.selection.description import SearchDescription, SizeCurve
from rfesvm.selection.size_rule import Hyperparameters, build_parameter_grid
from rfesvm.selection.strategy import SearchSummary, Strategy, load_strategy
from rfesvm.settings.declaration import is_integer
from rfesvm.settings.search import SearchSettings, convert_to_list, is_keyword


class InnerSummary(NamedTuple):
    """The facts of the inner cross-validation."""

    n_folds: int
    curve: SizeCurve
    hyperparameters: Hyperparameters
    max_size: int
    is_ranked: bool  # whether the search on all samples followed the aggregated ranking
    has_duplicates: bool


def describe_search(
    settings: SearchSettings,
    *,
    initial_size: int,
    final_size: int,
    keep: list[str],
    metric: str,
    cross_validation: str,
    inner: InnerSummary | None = None,
) -> SearchDescription:
    """Describe a search. The sizes are those of `SearchSummary`."""
    strategy = load_strategy(settings)
    summary = SearchSummary(
        initial_size,
        final_size,
        max_size=inner.max_size if inner else initial_size,
        is_ranked=bool(inner and inner.is_ranked),
        ties=settings.ties,
        weight_criterion=_describe_weights(settings, inner.hyperparameters if inner else None),
    )
    sentences = _describe_inner_cv(settings, inner, strategy) if inner else []
    sentences.append(
        strategy.describe_search(summary)
        if final_size != initial_size
        else "All features were retained."
    )
    if not inner and len(grid := build_parameter_grid(settings)) > 1:
        options = "; ".join(_describe_hyperparameters(settings, item) for item in grid)
        sentences.append(
            f"A separate search was run for each setting ({options}), and the best-scoring one "
            "was kept."
        )
    if keep:
        sentences.append(f"Every subset contained {', '.join(keep)}.")
    sentences.append(
        f"A subset’s score was the {metric} of its pooled held-out predictions under "
        f"{cross_validation}."
    )
    if not is_keyword(settings.size, "cv"):
        sentences.append(f"The final SVM used {_describe_size_rule(settings.size)}.")
    name = settings.strategy if isinstance(settings.strategy, str) else type(strategy).__name__
    inner_facts = (inner.n_folds, inner.curve.metric) if inner else ()
    return SearchDescription(name, metric, cross_validation, sentences, *inner_facts)


def describe_cross_validation(cv: Any, folds: Folds, *, is_grouped: bool) -> str:
    """Return a noun phrase for `folds`, which were made from `cv`."""
    if isinstance(cv, str) and cv == "loo":
        return f"leave-one-{'group-' if is_grouped else ''}out cross-validation"
    if not (isinstance(cv, str | KFold) or cv is None or is_integer(cv)):
        return f"cross-validation with {len(folds)} splits ({type(cv).__name__})"
    n_repeats = int(np.bincount(folds.held).max())
    repeats = f", repeated {n_repeats} times" if n_repeats > 1 else ""
    return f"stratified {len(folds) // n_repeats}-fold cross-validation{repeats}"


def _describe_inner_cv(
    settings: SearchSettings, inner: InnerSummary, strategy: Strategy
) -> list[str]:
    grid, curve = build_parameter_grid(settings), inner.curve
    chooses_size, choices = is_keyword(settings.size, "cv"), []
    if chooses_size:
        size = format_count(curve.chosen_size, "feature")
        choices.append(f"{size} (from {curve.sizes[0]:,} to {curve.sizes[-1]:,})")
    if len(grid) > 1:
        chosen = _describe_hyperparameters(settings, inner.hyperparameters)
        costs = dict.fromkeys(f"{item.regularization.C:g}" for item in grid)
        choices.append(f"{chosen} (from {format_list(costs)})" if len(costs) > 1 else chosen)
    weights = _describe_weights(settings, inner.hyperparameters)
    repeated = (
        f"recursive elimination [@rfe] of the features {weights}"
        if strategy.uses_ranking or not chooses_size
        else "the search described next"
    )
    sentences = [
        f"Stratified {inner.n_folds}-fold inner cross-validation of {repeated} chose "
        f"{' and '.join(choices)}, by the smoothed {curve.metric} with penalties on the size and "
        "on weak regularization."
    ]
    if inner.has_duplicates:
        sentences.append("Duplicate and near-duplicate rows were never split between folds.")
    if inner.is_ranked:
        sentences.append("Features were ranked by their mean log rank in those eliminations.")
    return sentences


def _describe_hyperparameters(settings: SearchSettings, item: Hyperparameters) -> str:
    text = f"C = {item.regularization.C:g}"
    if item.divides_C_by_size:
        text += " / size"
    if settings.kernel != "linear" and len(convert_to_list(settings.gamma)) > 1:
        text += f" with gamma = {item.kernel.gamma or 'auto'}"
    return text


def _describe_weights(settings: SearchSettings, item: Hyperparameters | None) -> str:
    factor = " times F statistic" if item and item.regularization.uses_f_score else ""
    if settings.kernel == "linear":
        return f"of smallest squared weight{factor}"
    return f"with the smallest first-order effect on the weight vector’s squared norm{factor}"


def _describe_size_rule(size: Any) -> str:
    if isinstance(size, str):
        return {
            "best": "the best subset on the search’s path (the smallest among equals)",
            "one_se": "the smallest subset on the search’s path within one bootstrap standard "
            "error of the best",
        }[size]
    bounds = convert_to_list(size)
    if bounds[0] == bounds[-1]:
        return f"the best subset of size {bounds[0]:,} on the search’s path"
    return (
        f"the best subset of size {bounds[0]:,} to {bounds[-1]:,} on the search’s path "
        "(the smallest among equals)"
    )
