"""The interface between a search strategy and the search loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.errors import InputError
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.settings.declaration import validate_settings
from rfesvm.settings.registry import STRATEGIES
from rfesvm.settings.search import SearchSettings, convert_to_list, get_strategy_defaults

# The subset size and the number of candidates of each expected round.
Schedule = Iterator[tuple[int, int]]

# The sizes that inner cross-validation compares, not counting the kept features.
CANDIDATE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)


class SubsetEvaluator(Protocol):
    """A strategy's only access to the data. A subset is a sorted array of feature indices."""

    def score_changes(self, features: Indices, changes: Indices) -> Floats:
        """Score each subset that differs from `features` by one of `changes`.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            The current subset.
        changes : ndarray of shape (n_candidates,)
            The features to remove, or the features to add, one at a time.

        Returns
        -------
        ndarray of shape (n_candidates,)
            The cross-validated scores.
        """

    def score_subset(self, features: Indices) -> Floats:
        """Score one subset.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            The subset.

        Returns
        -------
        ndarray of shape (1,)
            The cross-validated score.
        """

    def compute_weights(self, features: Indices) -> Floats:
        """Fit an SVM on a subset, and return each feature's importance.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            The subset.

        Returns
        -------
        ndarray of shape (n_selected,)
            A new array of weights. The feature with the lowest is the first to remove.
        """


@dataclass(frozen=True)
class SearchConstraints:
    """The bounds of a search, and the order that breaks ties.

    Parameters
    ----------
    removal_order, addition_order : ndarray of shape (n_features - n_kept,)
        The features that may be removed or added. Among tied ones, the first is.
    kept : ndarray of shape (n_kept,)
        The features that every subset must contain.
    min_size, max_size : int
        The sizes that may be chosen. The search must visit at least one of them.
    ranking : ndarray of shape (n_features,), default=None
        For a strategy with `uses_ranking`, the features from worst to best over the inner folds.
    completes_path : bool, default=False
        Whether an elimination should continue below `min_size`, to show the whole curve.
    """

    removal_order: Indices
    addition_order: Indices
    kept: Indices
    min_size: int
    max_size: int
    ranking: Indices | None = None
    completes_path: bool = False

    @property
    def n_features(self) -> int:
        """The size of the full set."""
        return len(self.removal_order) + len(self.kept)

    @property
    def final_size(self) -> int:
        """The size at which an elimination ends."""
        return max(len(self.kept), 1) if self.completes_path else self.min_size

    def allows_size(self, size: int) -> bool:
        """Return whether a subset of this size may be chosen.

        Parameters
        ----------
        size : int
            The number of features.
        """
        return self.min_size <= size <= self.max_size

    def list_removable(self, features: Indices) -> Indices:
        """Return the members of a subset that may be removed.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            The subset.

        Returns
        -------
        ndarray
            The features, in `removal_order`.
        """
        return self.removal_order[self._make_mask(features)[self.removal_order]]

    def list_addable(self, features: Indices) -> Indices:
        """Return the features outside a subset.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            The subset.

        Returns
        -------
        ndarray
            The features, in `addition_order`.
        """
        return self.addition_order[~self._make_mask(features)[self.addition_order]]

    def _make_mask(self, features: Indices) -> Mask:
        mask = np.zeros(self.n_features, dtype=bool)
        mask[features] = True
        return mask


class SearchStep(NamedTuple):
    """One round: the candidates that were scored, and the subset that the search continues with.

    Attributes
    ----------
    features : ndarray of shape (n_selected,)
        The subset after the round.
    changed : ndarray of shape (n_changed,)
        The features that were removed or added.
    added : bool
        Whether they were added.
    candidates : ndarray of shape (n_candidates,)
        For each subset scored, the feature that identifies it.
    sizes, scores : ndarray of shape (n_candidates,)
        Each candidate's size and score. `scores` holds every score that the evaluator returned
        since the previous round, in order: a resumed run replays them.
    winner : int
        The index of the chosen candidate.
    """

    features: Indices
    changed: Indices
    added: bool
    candidates: Indices
    sizes: Indices
    scores: Floats
    winner: int

    @property
    def score(self) -> float:
        """The chosen candidate's score."""
        return float(self.scores[self.winner])


@dataclass(frozen=True)
class SearchSummary:
    """The facts of a finished search that its description may state.

    Parameters
    ----------
    initial_size, final_size : int
        The subset sizes of the first round, and of the last that was not below `min_size`.
    max_size : int
        The largest size that could be chosen.
    is_ranked : bool
        Whether the search had `SearchConstraints.ranking`.
    ties : {"anova", "first"}
        The rule that broke ties.
    weight_criterion : str
        A phrase that completes "the features ...", such as "of smallest squared weight".
    """

    initial_size: int
    final_size: int
    max_size: int
    is_ranked: bool
    ties: str
    weight_criterion: str


class Strategy(ABC):
    """A rule that proposes subsets, and chooses among their scores.

    The constructor's keyword arguments are the strategy's parameters, and each needs a default.
    The command sets them as ``strategy.KEY``.

    Attributes
    ----------
    uses_ranking : bool, default=False
        Whether the search follows `SearchConstraints.ranking`. If so, `rank_features` must
        return a ranking.
    uses_subset_scores : bool, default=True
        Whether the path depends on the values of `score_subset` or on the score of round 0. If
        not, the outer folds compute them only for the sizes that may be chosen.
    """

    uses_ranking: ClassVar[bool] = False
    uses_subset_scores: ClassVar[bool] = True

    @abstractmethod
    def run_search(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints, start: SearchStep
    ) -> Iterator[SearchStep]:
        """Yield the rounds that follow `start`, deterministically.

        Parameters
        ----------
        evaluator : SubsetEvaluator
            Scores subsets and computes weights.
        constraints : SearchConstraints
            The kept features, the allowed sizes and the order that breaks ties.
        start : SearchStep
            Round 0, which scored the full set.

        Yields
        ------
        SearchStep
            Each round.
        """

    @abstractmethod
    def describe_search(self, summary: SearchSummary) -> str:
        """Describe a finished search for the report's methods.

        Parameters
        ----------
        summary : SearchSummary
            The facts of the search.

        Returns
        -------
        str
            One or more sentences in the past tense.
        """

    def rank_features(
        self, evaluator: SubsetEvaluator, constraints: SearchConstraints
    ) -> Indices | None:
        """Rank the features in one inner fold of ``size="cv"``, from their weights alone.

        The default returns None: the fold then runs the whole search, and ranks each feature by
        the smallest subset that contains it.

        Parameters
        ----------
        evaluator : SubsetEvaluator
            Computes weights on the fold's training rows.
        constraints : SearchConstraints
            As for `run_search`.

        Returns
        -------
        ndarray of shape (n_features,) or None
            All features from worst to best, with the kept features last.
        """
        return None

    def plan_rounds(self, constraints: SearchConstraints, size: int) -> Schedule:
        """Predict the rounds, for the progress estimate. The default is backward elimination's.

        Parameters
        ----------
        constraints : SearchConstraints
            As for `run_search`.
        size : int
            The size of the subset that the search starts from.

        Yields
        ------
        tuple of int
            Each round's subset size and number of candidates.
        """
        for current_size in range(size, constraints.final_size, -1):
            yield current_size, current_size - len(constraints.kept)

    def plan_ranking(self, constraints: SearchConstraints) -> Schedule:
        """Predict the rounds of `rank_features`. The default is those of the search.

        Parameters
        ----------
        constraints : SearchConstraints
            As for `run_search`.

        Returns
        -------
        iterator of tuple of int
            Each round's subset size and number of candidates.
        """
        return self.plan_rounds(constraints, constraints.n_features)

    def list_speed_hints(self, n_features: int) -> list[str]:
        """Suggest faster settings, which the command prints before a long run.

        Parameters
        ----------
        n_features : int
            The size of the full set.

        Returns
        -------
        list of str
            Lines of the form "SETTINGS: reason", the most effective first.
        """
        return []


def choose_best_change(
    evaluator: SubsetEvaluator, features: Indices, changes: Indices, *, adding: bool
) -> SearchStep:
    """Score each of `changes`, and apply the best. Among tied ones, the first wins.

    Parameters
    ----------
    evaluator : SubsetEvaluator
        Scores the candidates.
    features : ndarray of shape (n_selected,)
        The current subset.
    changes : ndarray of shape (n_candidates,)
        The features to try, one at a time.
    adding : bool
        Whether they are added rather than removed.

    Returns
    -------
    SearchStep
        The round.
    """
    scores = evaluator.score_changes(features, changes)
    winner = int((scores >= scores.max() - get_tie_tolerance(evaluator)).argmax())
    changed = changes[winner : winner + 1]
    features = np.union1d(features, changed) if adding else features[features != changed[0]]
    sizes = np.broadcast_to(np.intp(len(features)), len(changes))
    return SearchStep(features, changed, adding, changes, sizes, scores, winner)


def score_removal(evaluator: SubsetEvaluator, features: Indices, removed: Indices) -> SearchStep:
    """Score the subset that remains after a removal, as a round with one candidate.

    Parameters
    ----------
    evaluator : SubsetEvaluator
        Scores the subset.
    features : ndarray of shape (n_selected,)
        The subset after the removal.
    removed : ndarray of shape (n_removed,)
        The removed features. The first identifies the round in the history.

    Returns
    -------
    SearchStep
        The round.
    """
    scores = evaluator.score_subset(features)
    return SearchStep(features, removed, False, removed[:1], np.array([len(features)]), scores, 0)


def get_tie_tolerance(evaluator: SubsetEvaluator) -> float:
    """Return the difference below which scores tie. For an error, it follows the label's unit."""
    return getattr(evaluator, "tie_tolerance", TIE_TOLERANCE)


def follows_ranking(settings: SearchSettings, strategy: Strategy) -> bool:
    """Whether the search gets `SearchConstraints.ranking`, which needs a bound on the size."""
    has_size_bound = settings.size == "cv" if isinstance(settings.size, str) else True
    return strategy.uses_ranking and settings.uses_inner_cv and has_size_bound


def load_strategy(settings: SearchSettings) -> Strategy:
    """Instantiate `settings.strategy` with its options. An instance is returned as it is."""
    options = dict(settings.strategy_options or {})
    if not isinstance(settings.strategy, str):
        if options:
            raise InputError("strategy_options must be None when strategy is an instance.")
        return settings.strategy
    defaults = get_strategy_defaults(settings.strategy)
    if unknown := options.keys() - defaults.keys():
        raise InputError(
            f"strategy={settings.strategy} has no parameter {min(unknown)!r}; "
            f"its parameters are {list(defaults)}."
        )
    if settings.step is not None and "step" in defaults:
        options["step"] = settings.step
    strategy: Strategy = STRATEGIES.load_entry(settings.strategy)(**options)
    if is_dataclass(strategy):
        validate_settings(strategy)
    return strategy


def list_speed_hints(settings: SearchSettings, n_features: int) -> list[str]:
    """Return faster settings as lines of the form "SETTINGS: reason", the most effective first."""
    hints = []
    if settings.backend != "native":
        hints.append("backend=native: the same scores, without a refit for every fold")
    if settings.kernel == "sigmoid":
        hints.append("kernel=rbf: the sigmoid kernel needs a refit for every fold")
    refits_every_fold = bool(hints)
    strategy = load_strategy(settings)
    if not follows_ranking(settings, strategy):
        if strategy.uses_ranking:
            hints.append("size=cv: scores every candidate in only one round")
        hints += strategy.list_speed_hints(n_features)
    if settings.cv in ("auto", "loo") and refits_every_fold:
        hints.append("cv=kfold: five refits instead of one for each sample")
    if any(len(convert_to_list(values)) > 1 for values in (settings.C, settings.gamma)):
        hints.append("one value of C and of kernel.gamma: each search runs once for every value")
    return hints
