"""The sizes, C and gamma that a fit compares, and the rule that chooses among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, ndtr
from scipy.stats import false_discovery_control

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.kernels import Kernel
from rfesvm.core.one_vs_one import list_class_pairs
from rfesvm.metrics.metric import TIE_TOLERANCE
from rfesvm.selection.description import SizeCurve
from rfesvm.selection.strategy import CANDIDATE_SIZES, SearchConstraints
from rfesvm.selection.training_data import PreprocessedData
from rfesvm.settings.search import SearchSettings, convert_to_list, is_keyword


class Regularization(NamedTuple):
    C: float  # with C="auto" and the linear kernel, it is divided by the number of features
    uses_f_score: bool = False  # whether each squared weight is multiplied by the F statistic
    penalty: float = 0.0  # a term of the prior on the inner score


AUTO_REGULARIZATIONS = {
    "classification": (
        # Best on most real data, where many correlated features each carry a little signal.
        Regularization(0.5, uses_f_score=True),
        # Finds features that are informative only jointly, which the F score would discard.
        Regularization(8.0, penalty=0.04),
    ),
    "regression": (
        Regularization(0.1, uses_f_score=True),
        Regularization(1.0, uses_f_score=True),
        Regularization(10.0),
        Regularization(100.0),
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
        regularizations: Sequence[Regularization] = AUTO_REGULARIZATIONS[settings.task]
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
        return int(self.best_combinations[max(index, 0)])


def list_candidate_sizes(constraints: SearchConstraints) -> Indices:
    """Return the sizes to compare, in ascending order."""
    sizes = np.add(CANDIDATE_SIZES, len(constraints.kept))
    return np.unique(np.clip(sizes, constraints.min_size, constraints.max_size))


def choose_size(
    result: InnerResult,
    grid: Sequence[Hyperparameters],
    constraints: SearchConstraints,
    data: PreprocessedData,
    groups: Indices | None,
) -> InnerChoice:
    """Maximize the smoothed inner score plus the prior. Among ties, the smallest size wins."""
    if data.target.task == "regression":
        return _choose_by_error(result, data)
    sizes, n_kept, y = result.sizes, len(constraints.kept), data.target.strata
    unit_counts, free_sizes = data.target.count_units(groups), np.maximum(sizes - n_kept, 1)
    n_classes = len(unit_counts)
    scores, standard_errors = compute_binormal_auc(result.decisions, y, unit_counts)
    distances = np.log2(np.divide.outer(free_sizes, free_sizes)) / 0.75
    kernel = np.exp(-(distances**2) / 2)
    smoothed = scores @ kernel / kernel.sum(axis=0)

    preferred_size = ceil((len(data.f_scores) - n_kept) / 2)
    preferred_size = max(min(max(preferred_size, 4 * (n_classes - 1) * (n_classes > 2)), 32), 1)
    n_units = len(y) if groups is None else len(np.unique(groups))
    p_values = fdtrc(n_classes - 1, max(n_units - n_classes, 1), data.f_scores * n_units / len(y))
    n_true = 0.6 * np.count_nonzero(false_discovery_control(p_values) <= 0.4)
    expected_size = min(max(n_true, 4 * (n_classes - 1)), preferred_size)
    n_top = max(size for size in CANDIDATE_SIZES if size <= preferred_size)
    priors = []
    for hyperparameters, ranking in zip(grid, result.rankings, strict=True):
        top_features = np.roll(ranking[::-1], -n_kept)[:n_top]
        # A categorical feature is represented by its first column.
        prior = _compute_size_prior(
            free_sizes, data.columns[data.starts[top_features]], y, expected_size
        )
        priors.append(prior - hyperparameters.regularization.penalty)
    objective = smoothed + np.sqrt(50 * np.mean(1 / unit_counts)) * np.array(priors)
    size_index, index = np.argwhere(objective.max() - TIE_TOLERANCE <= objective.T)[0]
    curve = SizeCurve(
        sizes.tolist(),
        scores[index].tolist(),
        standard_errors[index].tolist(),
        smoothed[index].tolist(),
        int(sizes[size_index]),
        "binormal AUC" if n_classes == 2 else "mean pairwise binormal AUC",
        "prior",
    )
    is_best = objective >= objective.max(axis=0) - TIE_TOLERANCE
    return InnerChoice(result, curve, is_best.argmax(axis=0))


def _choose_by_error(result: InnerResult, data: PreprocessedData) -> InnerChoice:
    errors = (result.decisions[..., 0] - data.target.y) ** 2
    scores = 1 - errors.mean(axis=-1)
    size_index, index = np.argwhere(scores.max() - TIE_TOLERANCE <= scores.T)[0]
    standard_errors = errors[index].std(axis=-1) / np.sqrt(errors.shape[-1])
    curves = scores[index].tolist(), standard_errors.tolist(), scores[index].tolist()
    curve = SizeCurve(result.sizes.tolist(), *curves, int(result.sizes[size_index]), "R²", "score")
    return InnerChoice(result, curve, scores.argmax(axis=0))


def compute_binormal_auc(
    decisions: Floats, y: Indices, unit_counts: Indices
) -> tuple[Floats, Floats]:
    """Return the AUC of (..., samples, pairs) decision values, and its delta-method standard error.

    It treats each class's values as normal, so it is smoother than the empirical AUC and does not
    saturate. Both are means over the pairs of classes.
    """
    areas, errors = [], []
    for pair, codes in enumerate(list_class_pairs(len(unit_counts))):
        first, second = (decisions[..., y == code, pair] for code in codes)
        variances = np.stack([first.var(axis=-1), second.var(axis=-1)], axis=-1)
        total = variances.sum(axis=-1) + 1e-9
        z = (second.mean(axis=-1) - first.mean(axis=-1)) / np.sqrt(total)
        fractions = variances / total[..., None]
        z_variance = (fractions + (z[..., None] * fractions) ** 2 / 2) @ (1 / unit_counts[[*codes]])
        areas.append(ndtr(z))
        errors.append(np.exp(-(z**2) / 2) * np.sqrt(z_variance / (2 * np.pi)))
    return np.mean(areas, axis=0), np.mean(errors, axis=0)


def _compute_size_prior(
    sizes: Indices, columns: Floats, y: Indices, expected_size: float
) -> Floats:
    """Favor correlated features, and as many independent ones as the F test discovers."""
    residuals, n_classes = columns.copy(), y.max() + 1
    for code in range(n_classes):
        residuals[:, y == code] -= columns[:, y == code].mean(axis=1, keepdims=True)
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-9
    capped = np.minimum(sizes, len(columns))
    sums = np.square(residuals @ residuals.T).cumsum(axis=0).cumsum(axis=1).diagonal()[capped - 1]
    effective = capped**2 / np.maximum(sums - capped * (capped - 1) / (len(y) - n_classes), capped)
    return (
        0.05 * np.log2(capped / effective)
        - 0.02 * np.log2(effective / expected_size) ** 2
        - 0.015 * np.log2(sizes / capped)
    )
