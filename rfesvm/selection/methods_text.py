"""The methods text of a search, from a record of what ran."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rfesvm.core.folds import Folds, KFold
from rfesvm.formatting import format_count
from rfesvm.metrics.callables import resolve_metric
from rfesvm.selection.description import SearchDescription, SizeCurve
from rfesvm.selection.size_rule import Hyperparameters, build_parameter_grid
from rfesvm.selection.strategy import SearchSummary, Strategy, load_strategy
from rfesvm.settings.constraints import is_integer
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
    positive_class: Any = None,
    metric: str = "",
    cross_validation: str,
    inner: InnerSummary | None = None,
) -> SearchDescription:
    """Describe a search. The sizes are those of its first and its last round."""
    strategy = load_strategy(settings)
    metric = metric or resolve_metric(settings.scoring, "classification").format_name(
        positive_class
    )
    summary = SearchSummary(
        initial_size,
        final_size,
        max_size=inner.max_size if inner else initial_size,
        is_ranked=bool(inner and inner.is_ranked),
        ties=settings.ties,
        weight_criterion=_describe_weights(settings, inner.hyperparameters if inner else None),
    )
    sentences = list(_describe_inner_cv(settings, inner, strategy)) if inner else []
    sentences.append(
        strategy.describe_search(summary)
        if final_size != initial_size
        else "The full set was the only subset allowed, so no feature was removed."
    )
    if not inner and len(grid := build_parameter_grid(settings)) > 1:
        options = "; ".join(_describe_hyperparameters(settings, item) for item in grid)
        sentences.append(
            f"A separate search was run for each setting ({options}), and the best-scoring one "
            "was kept."
        )
    if keep:
        sentences.append(f"Every subset contained {', '.join(keep)}.")
    sentences += [
        f"A subset’s score was the {metric} of its pooled held-out predictions under "
        f"{cross_validation}.",
        f"The final SVM was fitted on all samples to {_describe_size_rule(settings.size)}.",
    ]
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
) -> Iterator[str]:
    grid, sizes = build_parameter_grid(settings), inner.curve.sizes
    chooses_size = is_keyword(settings.size, "cv")
    tuned = ["the number of features"] * chooses_size + ["the regularization"] * (len(grid) > 1)
    eliminates_by_weight = strategy.uses_ranking or not chooses_size
    repeated = (
        "recursive feature elimination [@rfe]"
        if eliminates_by_weight
        else "the search described next"
    )
    size_range = f"{sizes[0]:,} to " * (len(sizes) > 1) + format_count(sizes[-1], "feature")
    yield (
        f"Stratified {inner.n_folds}-fold inner cross-validation chose {' and '.join(tuned)}. "
        f"Each inner training set ranked the features by {repeated}, and SVMs on the top "
        f"{size_range} predicted the held-out samples."
    )
    if len(grid) > 1 or eliminates_by_weight:
        options = [
            f"{_describe_hyperparameters(settings, item)}"
            + f", removing the features {_describe_weights(settings, item)}" * eliminates_by_weight
            for item in grid
        ]
        yield f"The SVMs had {'; or '.join(options)}."
    outcome = [format_count(inner.curve.chosen_size, "feature")] * chooses_size
    outcome += [_describe_hyperparameters(settings, inner.hyperparameters)] * (len(grid) > 1)
    criterion = f"the {inner.curve.metric} of those predictions"
    if len(sizes) > 1:
        criterion += ", smoothed over the logarithm of the size"
    yield (
        f"The criterion was {criterion}, plus a prior term that decays with the sample size. "
        f"It chose {' and '.join(outcome)}."
    )
    if inner.has_duplicates:
        yield "Duplicate and near-duplicate rows were treated as groups, which no split divided."
    if inner.is_ranked:
        yield (
            "The rankings on the inner training sets and on all samples were aggregated by their "
            "mean log rank."
        )


def _describe_hyperparameters(settings: SearchSettings, item: Hyperparameters) -> str:
    text = f"C = {item.regularization.C:g}{' / (number of features)' * item.divides_C_by_size}"
    if settings.kernel != "linear" and len(convert_to_list(settings.gamma)) > 1:
        text += f" with gamma = {item.kernel.gamma or 'auto'}"
    return text


def _describe_weights(settings: SearchSettings, item: Hyperparameters | None) -> str:
    factor = " times ANOVA F" if item and item.regularization.uses_f_score else ""
    if settings.kernel == "linear":
        return f"of smallest squared weight{factor}"
    return f"with the smallest first-order effect on the weight vector’s squared norm{factor}"


def _describe_size_rule(size: Any) -> str:
    if isinstance(size, str):
        return {
            "cv": "the subset of the chosen size on the search’s path",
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
