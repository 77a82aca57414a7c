"""The sizes, C and gamma that a fit compares, and the rule that chooses among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.kernels import Kernel
from rfesvm.core.target import ClassTarget, Target, list_class_pairs
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.selection.description import SizeCurve
from rfesvm.selection.strategy import CANDIDATE_SIZES, SearchConstraints
from rfesvm.selection.training_data import PreprocessedData
from rfesvm.settings.search import SearchSettings, convert_to_list, is_keyword

# The standard deviation, in log2(size), of the Gaussian kernel that smooths the inner scores.
SMOOTHING_BANDWIDTH = 0.6
# With few samples the inner score favors too short a list. So the prior expects, for each
# dimension of the target, this many independent features, but no more than MAX_PRIOR_SIZE in all.
PRIOR_INDEPENDENT_FEATURES = 8
MAX_PRIOR_SIZE = 32
# The prior has weight 1 with this many samples per class, and decays as their inverse square root.
PRIOR_SAMPLE_SIZE = 50
# Bounds the scores away from 0 and 1, where their transforms are infinite.
_MIN_SCORE_GAP = 1e-12


class Regularization(NamedTuple):
    C: float  # with C="auto" and the linear kernel, it is divided by the number of features
    uses_f_score: bool = False  # whether each squared weight is multiplied by the F statistic
    penalty: float = 0.0  # a term of the prior


class SizeRule(NamedTuple):
    """One task's inner score, and the terms of the objective on the scale of `transform`."""

    metric: str
    # Returns the scores and standard errors of (..., samples, outputs) decision values.
    compute_scores: Callable[[Floats, Any, Indices], tuple[Floats, Floats]]
    # Maps the score to a scale on which it does not saturate near 1, and back.
    transform: Callable[[Floats], Floats]
    inverse_transform: Callable[[Floats], Floats]
    regularizations: tuple[Regularization, ...]  # of C="auto"
    doubling_cost: float
    shortfall_penalty: float  # per squared halving below the prior's size


def compute_binormal_auc(
    decisions: Floats, target: ClassTarget, unit_counts: Indices
) -> tuple[Floats, Floats]:
    """Return the AUC and its delta-method standard error, averaged over the pairs of classes.

    It treats each class's values as normal, so it is smoother than the empirical AUC.
    """
    areas, errors = [], []
    for pair, codes in enumerate(list_class_pairs(target.n_classes)):
        first, second = (decisions[..., target.y == code, pair] for code in codes)
        variances = np.stack([first.var(axis=-1), second.var(axis=-1)], axis=-1)
        total = variances.sum(axis=-1) + 1e-9
        z = (second.mean(axis=-1) - first.mean(axis=-1)) / np.sqrt(total)
        fractions = variances / total[..., None]
        z_variance = (fractions + (z[..., None] * fractions) ** 2 / 2) @ (1 / unit_counts[[*codes]])
        areas.append(ndtr(z))
        errors.append(np.exp(-(z**2) / 2) * np.sqrt(z_variance / (2 * np.pi)))
    return np.mean(areas, axis=0).clip(min=_MIN_SCORE_GAP), np.mean(errors, axis=0)


def compute_r2(decisions: Floats, target: Target, unit_counts: Indices) -> tuple[Floats, Floats]:
    """Return R² and its delta-method standard error."""
    errors, totals = (decisions[..., 0] - target.y) ** 2, (target.y - target.y.mean()) ** 2
    ratios = errors.mean(axis=-1, keepdims=True) / totals.mean()
    deviations = (errors - ratios * totals).std(axis=-1) / totals.mean()
    return 1 - ratios[..., 0], deviations / np.sqrt(unit_counts.sum())


SIZE_RULES = {
    "classification": SizeRule(
        "binormal AUC",
        compute_binormal_auc,
        ndtri,
        ndtr,
        (
            # Best on most real data, where many correlated features each carry a little signal.
            Regularization(0.5, uses_f_score=True),
            # Finds features that are informative only jointly, which the F score would discard.
            Regularization(8.0, penalty=0.1),
        ),
        doubling_cost=0.03,
        shortfall_penalty=0.07,
    ),
    "regression": SizeRule(
        "R²",
        compute_r2,
        lambda r2: -np.log(1 - r2) / 2,  # minus the logarithm of the relative RMSE
        lambda value: 1 - np.exp(-2 * value),
        (
            Regularization(0.1, uses_f_score=True),
            Regularization(0.5, penalty=0.05),
            # Spectra, whose signal is a small difference of correlated features, need these.
            Regularization(32.0, penalty=0.15),
            Regularization(2048.0, penalty=0.25),
        ),
        doubling_cost=0.015,
        shortfall_penalty=0.02,
    ),
}


@dataclass(frozen=True)
class Hyperparameters:
    kernel: Kernel
    regularization: Regularization
    divides_C_by_size: bool = False

    def get_C(self, size: int) -> float:
        """Return the cost of an SVM on `size` features."""
        C = self.regularization.C
        return C / max(size, 1) if self.divides_C_by_size else C


def build_parameter_grid(settings: SearchSettings) -> list[Hyperparameters]:
    """Return each C with each gamma. The first of tied ones wins, so the smoothest is first."""
    is_linear, is_auto = settings.kernel == "linear", is_keyword(settings.C, "auto")
    gammas = {0.0 if isinstance(g, str) else float(g) for g in convert_to_list(settings.gamma)}
    coef0 = float(settings.kernel == "poly" if settings.coef0 is None else settings.coef0)
    kernels = [
        Kernel(settings.kernel, gamma or None, int(settings.degree), coef0)
        for gamma in ([0.0] if is_linear else sorted(gammas))
    ]
    if is_auto:
        regularizations: Sequence[Regularization] = SIZE_RULES[settings.task].regularizations
    else:
        costs = {float(C) for C in convert_to_list(settings.C)}
        regularizations = [Regularization(C) for C in sorted(costs)]
    # The linear kernel grows with the number of features. In the others, gamma cancels that.
    return [
        Hyperparameters(kernel, regularization, divides_C_by_size=is_auto and is_linear)
        for regularization in regularizations
        for kernel in kernels
    ]


class InnerResult(NamedTuple):
    sizes: Indices
    decisions: Floats  # (combinations, sizes, samples, outputs), all held out
    rankings: Indices  # (combinations, features): by mean log rank, the best feature last


@dataclass(frozen=True)
class InnerChoice:
    """The chosen size, and the best combination of C and gamma at each size."""

    result: InnerResult
    curve: SizeCurve
    best_combinations: Indices

    def get_combination(self, size: int) -> int:
        """Return the index of the best combination at the largest compared size up to `size`."""
        index = self.result.sizes.searchsorted(size, side="right") - 1
        return int(self.best_combinations[max(int(index), 0)])


def list_candidate_sizes(constraints: SearchConstraints) -> Indices:
    """Return the ascending sizes of the inner curve, at least one of which may be chosen."""
    sizes = np.minimum(np.add(CANDIDATE_SIZES, len(constraints.kept)), constraints.n_features)
    return np.union1d(sizes, sizes.clip(constraints.min_size, constraints.max_size))


def choose_size(
    result: InnerResult,
    grid: Sequence[Hyperparameters],
    constraints: SearchConstraints,
    data: PreprocessedData,
    groups: Indices | None,
) -> InnerChoice:
    """Maximize the smoothed score, less the size's cost and the prior. The smallest wins ties."""
    rule, sizes, n_kept = SIZE_RULES[data.target.task], result.sizes, len(constraints.kept)
    unit_counts = data.target.count_units(groups)
    scores, standard_errors = rule.compute_scores(result.decisions, data.target, unit_counts)
    doublings = np.log2(np.maximum(sizes - n_kept, 1))
    kernel = np.exp(-((np.subtract.outer(doublings, doublings) / SMOOTHING_BANDWIDTH) ** 2) / 2)
    smoothed = rule.transform(scores.clip(max=1 - _MIN_SCORE_GAP)) @ kernel / kernel.sum(axis=0)

    prior_size = compute_prior_size(data, result.rankings[0, ::-1][n_kept:])
    shortfalls = np.maximum(np.log2(prior_size) - doublings, 0)
    prior_weight = np.sqrt(PRIOR_SAMPLE_SIZE * np.mean(1 / unit_counts))
    penalties = np.array([[item.regularization.penalty] for item in grid])
    net_scores = smoothed - rule.doubling_cost * doublings - prior_weight * penalties
    objective = net_scores - prior_weight * rule.shortfall_penalty * shortfalls**2

    is_allowed = (constraints.min_size <= sizes) & (sizes <= constraints.max_size)
    size_index, index_without_prior = (
        _find_first_maximum(np.where(is_allowed, values.max(axis=0), -np.inf))
        for values in (objective, net_scores)
    )
    best_combinations = _find_first_maximum(objective)
    index = best_combinations[size_index]
    curve = SizeCurve(
        sizes.tolist(),
        scores[index].tolist(),
        standard_errors[index].tolist(),
        rule.inverse_transform(smoothed[index]).tolist(),
        int(sizes[size_index]),
        f"mean pairwise {rule.metric}" if data.target.n_outputs > 1 else rule.metric,
        "score" if size_index == index_without_prior else "prior",
    )
    return InnerChoice(result, curve, best_combinations)


def compute_prior_size(data: PreprocessedData, best_features: Indices) -> float:
    """Return how many of `best_features` hold the number of independent ones that is expected."""
    design = data.target.design
    n_samples, n_terms = design.shape
    # A categorical feature is represented by its first column.
    columns = data.columns[data.starts[best_features[:MAX_PRIOR_SIZE]]]
    residuals = columns - columns @ design / np.square(design).sum(axis=0) @ design.T
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-9
    # The mean sum of a feature's squared correlations, less those that sampling error gives, is
    # the number of features that count as one.
    n_top = max(len(columns), 1)
    redundancy = np.square(residuals @ residuals.T).sum() / n_top
    redundancy = max(redundancy - (n_top - 1) / (n_samples - n_terms), 1)
    size = (n_terms - 1) * min(PRIOR_INDEPENDENT_FEATURES * redundancy, MAX_PRIOR_SIZE)
    return float(np.clip(size, 1, max(len(best_features), 1)))


def _find_first_maximum(values: Floats) -> Any:
    return (values >= values.max(axis=0) - TIE_TOLERANCE).argmax(axis=0)
