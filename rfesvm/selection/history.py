"""The rounds of a search, and the tables and statistics derived from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.backend import NO_CHANGE
from rfesvm.metrics.metric import Scorer

N_BOOTSTRAP_SAMPLES = 200


class Round(NamedTuple):
    """One finished round. Features are indices into the columns of the training table.

    Parameters
    ----------
    number : int
        The round's index. Round 0 scores the full set.
    n_features : int
        The size of the subset after the round.
    packed_features : ndarray of uint8
        That subset as a bit mask, since a search may have 20,000 rounds. See `features`.
    changed : ndarray of shape (n_changed,)
        The features that were removed or added.
    added : bool
        Whether they were added.
    candidates : ndarray of shape (n_candidates,)
        For each subset scored, the feature that was left out or put in.
    sizes, scores : ndarray of shape (n_candidates,)
        Each candidate's size and score.
    winner : int
        The index of the chosen candidate.
    tuning : bool, default=False
        Whether the round belongs to an inner fold, or to one of several values of C and gamma.
    replayed : bool, default=False
        Whether its scores came from `replay`.
    """

    number: int
    n_features: int
    packed_features: NDArray[np.uint8]
    changed: Indices
    added: bool
    candidates: Indices
    sizes: Indices
    scores: Floats
    winner: int
    tuning: bool = False
    replayed: bool = False

    @property
    def score(self) -> float:
        """The chosen candidate's score."""
        return float(self.scores[self.winner])

    @property
    def features(self) -> Indices:
        """The subset after the round."""
        return np.flatnonzero(np.unpackbits(self.packed_features))


def build_history_table(rounds: Sequence[Round], names: Sequence[str]) -> pd.DataFrame:
    """Return one row for each subset scored, as in candidates.csv."""
    counts = np.array([len(round_.scores) for round_ in rounds])
    is_chosen = np.zeros(counts.sum(), dtype=bool)
    is_chosen[np.cumsum(counts) - counts + [round_.winner for round_ in rounds]] = True
    candidates = np.concatenate([round_.candidates for round_ in rounds])
    labels = pd.Series([*names, ""]).array
    return pd.DataFrame(
        {
            "round": np.repeat(np.arange(len(rounds)), counts),
            "feature": labels.take(np.where(candidates == NO_CHANGE, len(names), candidates)),
            "n_features": np.concatenate([round_.sizes for round_ in rounds]),
            "score": np.concatenate([round_.scores for round_ in rounds]),
            "chosen": is_chosen,
        },
        copy=False,
    )


def rank_features(rounds: Sequence[Round], support: Mask) -> Indices:
    """Rank the chosen features 1, and the others by the smallest subset that contained them."""
    ascending = sorted(rounds, key=lambda round_: round_.n_features)
    # The last size, larger than all others, is for the constant columns and the confounds.
    sizes = np.array([*(round_.n_features for round_ in ascending), len(support) + 1])
    masks = [round_.packed_features for round_ in ascending]
    # The cumulative union sets each feature's bit once, in the first subset that contains it.
    unions = np.bitwise_or.accumulate([np.zeros_like(masks[0]), *masks], dtype=np.uint8)
    new_bits = np.bitwise_xor(unions[1:], unions[:-1])
    subsets, byte_indices = np.divmod(np.flatnonzero(new_bits != 0), new_bits.shape[1])
    entries, bits = np.unpackbits(new_bits[subsets, byte_indices][:, None], axis=1).nonzero()
    min_sizes = np.full(len(support), sizes[-1])
    min_sizes[8 * byte_indices[entries] + bits] = sizes[subsets[entries]]
    min_sizes[support] = 0
    return np.unique(min_sizes, return_inverse=True)[1] + 1


def order_by_path(rounds: Sequence[Round], table_indices: Indices) -> Indices:
    """Return the indices into `table_indices` from the first feature removed to the last left."""
    no_support = np.zeros(table_indices.max() + 1, dtype=bool)
    removal_indices = np.zeros(len(no_support), dtype=np.intp)
    for round_ in rounds:
        removal_indices[round_.changed] = np.arange(len(round_.changed))
    ranks = rank_features(rounds, no_support)
    return np.lexsort((removal_indices[table_indices], -ranks[table_indices]))


def estimate_standard_error(scorer: Scorer, decisions: Floats, units: Indices, seed: int) -> float:
    """Bootstrap the standard error of a pooled score. The rows of one unit are drawn together."""
    units = np.unique(units, return_inverse=True)[1]
    n_units, rng, scores = units.max() + 1, np.random.default_rng(seed), []
    for _ in range(N_BOOTSTRAP_SAMPLES):
        draw_counts = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
        rows = np.repeat(np.arange(len(units)), draw_counts[units])
        scores.append(scorer.select_rows(rows)(decisions[None, rows])[0])
    return float(np.std(scores, ddof=1))
