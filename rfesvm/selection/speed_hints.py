"""Suggest settings that would shorten a search."""

from rfesvm.selection.strategy import follows_ranking, load_strategy
from rfesvm.settings.search import SearchSettings, convert_to_list


def list_speed_hints(settings: SearchSettings, n_features: int) -> list[str]:
    """Return lines of the form "SETTINGS: reason", the most effective first."""
    hints = []
    if settings.backend != "native":
        hints.append("backend=native: the same scores, without a refit for every fold")
    if settings.kernel == "sigmoid":
        hints.append("kernel=rbf: the sigmoid kernel needs a refit for every fold")
    refits_every_fold = bool(hints)
    strategy = load_strategy(settings)
    if not follows_ranking(settings, strategy):
        if strategy.uses_ranking:
            hints.append("size=cv: scores every candidate only in the last rounds")
        hints += strategy.list_speed_hints(n_features)
    if refits_every_fold and settings.cv == "loo":
        hints.append("cv=kfold: five refits instead of one for each sample")
    if any(len(convert_to_list(values)) > 1 for values in (settings.C, settings.gamma)):
        hints.append("one value of C and of kernel.gamma: each search runs once for every value")
    return hints
