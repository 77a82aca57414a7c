"""Measure how often the nested estimate's intervals cover the final model's true metrics.

python -m experiments.studies.coverage

The constants of the intervals were chosen on seeds below 5000.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import confusion_matrix

from experiments.studies.generate import Population
from experiments.studies.tables import format_coverage, format_table
from rfesvm import RFESVM, nested_estimate
from rfesvm.core.target import list_class_pairs, predict_by_vote
from rfesvm.evaluation import Estimate
from rfesvm.evaluation.task import CLASSIFICATION
from rfesvm.metrics.builtin import compute_auc, compute_mcc

# In each block of five seeds, four sets take each factor's levels in a random order, and the fifth
# is 50 x 400 with a strong signal. So every slice has at least a fifth of the sets.
SHIFTS = [(0, 0), (0.3, 0.7), (0.9, 1.3), (0.9, 2.0)]
SAMPLE_COUNTS = [(30, 45), (45, 59), (60, 119), (120, 200)]
FEATURE_COUNTS = [10, 20, 30, 400]
CLASS_FRACTIONS = [(0.5, 0.5), (0.6, 0.4), (0.8, 0.2), (0.4, 0.3, 0.3)]
ROWS_PER_SUBJECT = [1, 1, 1, 3]
KERNELS = ["linear", "linear", "linear", "rbf"]
MIN_SUBJECTS_PER_CLASS = 4


@dataclass(frozen=True)
class Trial:
    """One generated set: its estimate, and the final model's true metrics."""

    population: Population
    estimate: Estimate
    true_values: dict[str, float]


SLICES: dict[str, Callable[[Trial], bool]] = {
    "all": lambda trial: True,
    "no signal": lambda trial: trial.population.shift == 0,
    "under 60 samples": lambda trial: len(trial.estimate.predictions) < 60,
    "400 features": lambda trial: trial.population.n_features == 400,
    "classes 4 to 1": lambda trial: trial.estimate.baselines["majority"]["accuracy"] > 0.66,
    "three classes": lambda trial: trial.estimate.positive_class is None,
    "groups": lambda trial: trial.population.rows_per_subject > 1,
}


def draw_design(seed: int) -> tuple[Population, tuple[int, ...], str]:
    """Return the population, the subjects per class and the kernel of the set `seed`."""
    (block, index), rng = divmod(seed, 5), np.random.default_rng([seed, 1])
    if index == 4:
        return Population(400, 5, rng.uniform(0.9, 1.6)), (25, 25), "linear"
    block_rng = np.random.default_rng([block, 2])
    shifts, sample_counts, n_features, fractions, rows_per_subject, kernel = (
        levels[block_rng.permutation(4)[index]]
        for levels in (
            SHIFTS,
            SAMPLE_COUNTS,
            FEATURE_COUNTS,
            CLASS_FRACTIONS,
            ROWS_PER_SUBJECT,
            KERNELS,
        )
    )
    correlation = rng.uniform(0.2, 1) if rows_per_subject > 1 else 0.0
    population = Population(n_features, 4, rng.uniform(*shifts), 0, rows_per_subject, correlation)
    counts = np.ceil(np.array(fractions) * rng.uniform(*sample_counts) / rows_per_subject)
    return population, tuple(np.maximum(counts, MIN_SUBJECTS_PER_CLASS).astype(int)), kernel


def run_trial(seed: int) -> Trial:
    """Simulate the set `seed`."""
    population, subjects_per_class, kernel = draw_design(seed)
    rng, selector = np.random.default_rng(seed), RFESVM(kernel)
    X, y, groups = population.draw_samples(subjects_per_class, rng)
    estimate = nested_estimate(selector, X, y, groups, baselines=[])
    X_test, y_test = population.draw_test_set(len(subjects_per_class), rng)
    decisions = selector.fit(X, y, groups).model_.pair_decisions(X_test)
    return Trial(population, estimate, compute_true_values(y_test, decisions, y))


def compute_true_values(y: np.ndarray, decisions: np.ndarray, y_train: np.ndarray) -> dict:
    """Return the metrics of a large test set, reweighted to the prevalence of `y_train`."""
    rates = confusion_matrix(y, predict_by_vote(decisions, y.max() + 1), normalize="true")
    joint = rates * (np.bincount(y_train) / len(y_train))[:, None]
    values = {
        "balanced_accuracy": rates.diagonal().mean(),
        "accuracy": joint.trace(),
        "matthews_corrcoef": float(compute_mcc(joint * len(y))),
        "roc_auc": compute_pairwise_auc(y, decisions),
    }
    if len(rates) == 2:
        values["specificity"], values["sensitivity"] = rates.diagonal()
        for code, name in enumerate(["negative_predictive_value", "positive_predictive_value"]):
            if joint[:, code].any():
                values[name] = joint[code, code] / joint[:, code].sum()
    return values


def compute_pairwise_auc(y: np.ndarray, decisions: np.ndarray) -> float:
    """Return the mean AUC over the pairs of classes."""
    areas = []
    for values, pair in zip(decisions.T, list_class_pairs(y.max() + 1), strict=True):
        in_pair = np.isin(y, pair)
        areas.append(compute_auc(values[in_pair], y[in_pair] == pair[1]))
    return float(np.mean(areas))


def tabulate_coverage(trials: Sequence[Trial]) -> str:
    rows = []
    for name, is_member in SLICES.items():
        if members := list(filter(is_member, trials)):
            rows.append({"Slice": name, "Sets": len(members)})
            for metric, label in CLASSIFICATION.metric_labels.items():
                rows[-1][label] = format_coverage(
                    [
                        (trial.estimate.intervals[metric], trial.true_values[metric])
                        for trial in members
                        if metric in trial.estimate.intervals.keys() & trial.true_values
                    ]
                )
    return format_table(rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--sets", type=int, default=300)
    arguments = parser.parse_args(argv)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.sets)
    print(tabulate_coverage([run_trial(seed) for seed in seeds]))


if __name__ == "__main__":
    main()
