"""The built-in metrics. Each function scores many subsets at once, along the first axis."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.target import ClassTarget, ContinuousTarget
from rfesvm.metrics.metric import Metric


def compute_mcc(confusion: Indices | Floats) -> Floats:
    """Return Matthews' correlation of each matrix (..., k, k); 0 where it is undefined."""
    true, predicted = confusion.sum(axis=-1, dtype=float), confusion.sum(axis=-2, dtype=float)
    total = true.sum(axis=-1)
    covariance = np.trace(confusion, axis1=-2, axis2=-1) * total - (true * predicted).sum(axis=-1)
    variances = (total**2 - (true**2).sum(axis=-1)) * (total**2 - (predicted**2).sum(axis=-1))
    return covariance / np.sqrt(np.where(variances > 0, variances, np.inf))


def compute_auc(values: Floats, is_positive: Mask, decimals: int | None = None) -> Floats:
    """Return the Mann-Whitney AUC of `values` (..., n). A tie counts one half.

    With `decimals`, values are tied when they round to the same number.
    """
    keys = _make_sort_keys(values, decimals)
    ties_last, ties_first = np.sort(keys + is_positive) & 1, 1 - (np.sort(keys + ~is_positive) & 1)
    rank_sum = (ties_last + ties_first) @ np.arange(len(is_positive)) / 2
    n_positive = np.count_nonzero(is_positive)
    n_concordant = rank_sum - n_positive * (n_positive - 1) / 2
    return n_concordant / (n_positive * (len(is_positive) - n_positive))


def compute_average_precision(
    values: Floats, is_positive: Mask, decimals: int | None = None
) -> Floats:
    """Return the mean, over positives, of the precision at their threshold in `values` (..., n)."""
    ascending = np.sort(_make_sort_keys(values, decimals) + is_positive)
    labels, positions = ascending & 1, np.arange(len(is_positive))
    starts_tie = np.diff(ascending >> 1, prepend=ascending[..., :1] >> 1) > 0
    threshold_positions = np.maximum.accumulate(np.where(starts_tie, positions, 0), axis=-1)
    n_positive = np.count_nonzero(is_positive)
    n_positive_from = n_positive - labels.cumsum(axis=-1) + labels
    true_positives = np.take_along_axis(n_positive_from, threshold_positions, axis=-1)
    precisions = true_positives / (len(positions) - threshold_positions)
    return (labels * precisions).sum(axis=-1) / n_positive


def _make_sort_keys(values: Floats, decimals: int | None) -> NDArray[np.int64]:
    """Return even integers in the order of `values`, leaving the lowest bit for the label."""
    if decimals is None:
        return 2 * np.unique(values, return_inverse=True)[1].reshape(values.shape).astype(np.int64)
    return 2 * np.rint(np.clip(values, -1e12, 1e12) * 10**decimals).astype(np.int64)


# Decision values that agree to this many decimals are tied: the rest is the solver's error.
RANK_DECIMALS = 6


def _score_accuracy(target: ClassTarget, predicted: Indices) -> Floats:
    return (predicted == target.y).sum(axis=1) / len(target.y)


def _score_balanced_accuracy(target: ClassTarget, predicted: Indices) -> Floats:
    true_positives = target.compute_confusion_matrices(predicted).diagonal(axis1=1, axis2=2)
    is_present = target.class_counts > 0
    return (true_positives[:, is_present] / target.class_counts[is_present]).mean(axis=1)


def _score_mcc(target: ClassTarget, predicted: Indices) -> Floats:
    return compute_mcc(target.compute_confusion_matrices(predicted))


def _score_class_rate(name: str, target: ClassTarget, predicted: Indices) -> Floats:
    """Return the positive class's rate, or with more classes the macro average. 0 / 0 is 0."""
    confusion, n_true = target.compute_confusion_matrices(predicted), target.class_counts
    true_positives, n_predicted = confusion.diagonal(axis1=1, axis2=2), confusion.sum(axis=1)
    n_negatives = len(target.y) - n_true
    numerator, denominator = {
        "f1": (2 * true_positives, n_predicted + n_true),
        "precision": (true_positives, n_predicted),
        "recall": (true_positives, n_true),
        "specificity": (n_negatives - n_predicted + true_positives, n_negatives),
    }[name]
    rates = numerator / np.maximum(denominator, 1)
    return rates.mean(axis=1) if target.positive is None else rates[:, target.positive]


def _iter_class_pairs(target: ClassTarget, decisions: Floats) -> Iterator[tuple[Floats, Mask]]:
    """Yield the decision values and the second class's mask, for each pair with both classes."""
    for pair, signs in enumerate(target.pair_signs):
        if signs.min() < 0 < signs.max():
            yield decisions[:, signs != 0, pair], signs[signs != 0] > 0


def _score_roc_auc(target: ClassTarget, decisions: Floats) -> Floats:
    areas = [compute_auc(*pair, RANK_DECIMALS) for pair in _iter_class_pairs(target, decisions)]
    return np.mean(areas, axis=0) if areas else np.full(len(decisions), 0.5)


def _score_average_precision(target: ClassTarget, decisions: Floats) -> Floats:
    precisions = []
    for values, is_second in _iter_class_pairs(target, decisions):
        if target.positive != 0:
            precisions.append(compute_average_precision(values, is_second, RANK_DECIMALS))
        if target.positive != 1:
            precisions.append(compute_average_precision(-values, ~is_second, RANK_DECIMALS))
    return np.mean(precisions, axis=0) if precisions else np.zeros(len(decisions))


def _score_hinge(target: ClassTarget, decisions: Floats) -> Floats:
    signs = target.pair_signs.T
    losses = np.maximum(np.abs(signs) - decisions * signs, 0)
    return -losses.reshape(len(decisions), -1).sum(axis=1) / np.count_nonzero(signs)


def _score_r2(target: ContinuousTarget, predicted: Floats) -> Floats:
    # Constant held-out labels have no variance; that of the training set, 1, keeps scores finite.
    variance = target.y.var() if np.ptp(target.y) else 1.0
    return 1 - np.square(predicted - target.y).mean(axis=1) / variance


def _score_absolute_error(target: ContinuousTarget, predicted: Floats) -> Floats:
    return -target.scale * np.abs(predicted - target.y).mean(axis=1)


def _score_squared_error(target: ContinuousTarget, predicted: Floats) -> Floats:
    return -target.scale * np.sqrt(np.square(predicted - target.y).mean(axis=1))


def _define_class_rate(name: str, display_name: str) -> Metric:
    names = f"{display_name} for {{positive}}", f"macro-averaged {display_name}"
    return Metric(partial(_score_class_rate, name), "labels", *names)


_define_error = partial(Metric, task="regression", has_label_unit=True)

METRICS = {
    "accuracy": Metric(_score_accuracy, "labels", "accuracy"),
    "average_precision": Metric(
        _score_average_precision,
        "decision_values",
        "average precision for {positive}",
        "mean pairwise average precision",
    ),
    "balanced_accuracy": Metric(_score_balanced_accuracy, "labels", "balanced accuracy"),
    "f1": _define_class_rate("f1", "F1 score"),
    "hinge": Metric(_score_hinge, "decision_values", "negative hinge loss"),
    "matthews_corrcoef": Metric(_score_mcc, "labels", "Matthews correlation"),
    "precision": _define_class_rate("precision", "precision"),
    "recall": _define_class_rate("recall", "sensitivity"),
    "roc_auc": Metric(_score_roc_auc, "decision_values", "AUC", "mean pairwise AUC"),
    "specificity": _define_class_rate("specificity", "specificity"),
    "r2": Metric(_score_r2, "labels", "R²", task="regression"),
    "neg_mean_absolute_error": _define_error(_score_absolute_error, "labels", "negative MAE"),
    "neg_root_mean_squared_error": _define_error(_score_squared_error, "labels", "negative RMSE"),
}
