"""Measure how often the nested estimate's intervals cover the final model's true metrics.

python -m experiments.studies.coverage --first-seed 0 --sets 400   # the seeds used for tuning
python -m experiments.studies.coverage                             # the validation seeds
python -m experiments.studies.coverage --first-seed 2004 --step 5 --sets 200   # 50 x 400 only

With --cache DIRECTORY, each set's outer predictions and true metrics are computed only once, so
interval methods and AUC estimators can be compared without refitting.
"""

import argparse
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from experiments.selection.methods import CLASSIC_PARAMETERS
from experiments.studies.generate import Population
from experiments.studies.tables import format_table
from rfesvm import RFESVM, nested_estimate
from rfesvm.core.one_vs_one import list_class_pairs, predict_by_vote
from rfesvm.evaluation.results import METRIC_LABELS
from rfesvm.evaluation.scoring.intervals import Interval, encode_units
from rfesvm.evaluation.scoring.performance import estimate_metrics
from rfesvm.evaluation.scoring.predictions import Predictions
from rfesvm.metrics.statistics import compute_auc, compute_mcc

# In each block of five seeds, four sets take each factor's levels in a random order, and the fifth
# is 50 x 400 with a strong signal. So 1,000 sets put at least 200 in every slice.
SHIFTS = [(0, 0), (0.3, 0.7), (0.9, 1.3), (0.9, 2.0)]
SAMPLE_COUNTS = [(30, 45), (45, 59), (60, 119), (120, 200)]
FEATURE_COUNTS = [10, 20, 30, 400]
CLASS_FRACTIONS = [(0.5, 0.5), (0.6, 0.4), (0.8, 0.2), (0.4, 0.3, 0.3)]
ROWS_PER_SUBJECT = [1, 1, 1, 3]
KERNELS = ["linear", "linear", "linear", "rbf"]
MIN_SUBJECTS_PER_CLASS = 4


@dataclass(frozen=True)
class Trial:
    """One generated set: its outer predictions, and the final model's true metrics."""

    population: Population
    kernel: str
    groups: np.ndarray | None
    table: pd.DataFrame
    true_values: dict[str, float]

    @cached_property
    def predictions(self) -> Predictions:
        table = self.table
        return Predictions(
            classes=np.unique(table["label"]),
            rows=table["row"].to_numpy(),
            units=encode_units(self.groups, len(table)),
            codes=table["label"].to_numpy(),
            predicted=table["prediction"].to_numpy(),
            decisions=table.filter(like="decision").to_numpy(),
            folds=table["fold"].to_numpy(),
            repeats=table["repeat"].to_numpy(),
            probabilities=table.filter(like="probability").to_numpy(),
            training_fraction=1 - 1 / table["fold"].nunique(),
        )

    @cached_property
    def estimates(self) -> dict[str, tuple[float, Interval]]:
        return estimate_metrics(self.predictions, 1 if self.predictions.n_classes == 2 else None)


SLICES: dict[str, Callable[[Trial], bool]] = {
    "all": lambda trial: True,
    "no signal": lambda trial: trial.population.shift == 0,
    "weak signal": lambda trial: 0 < trial.population.shift < 0.9,
    "strong signal": lambda trial: trial.population.shift >= 0.9,
    "under 60 samples": lambda trial: len(trial.table) < 60,
    "120 samples or more": lambda trial: len(trial.table) >= 120,
    "400 features": lambda trial: trial.population.n_features == 400,
    "50 × 400, strong signal": lambda trial: trial.population.n_informative == 5,
    "classes 4 to 1": lambda trial: np.mean(trial.table["label"] == 0) > 0.66,
    "three classes": lambda trial: trial.predictions.n_classes == 3,
    "groups": lambda trial: trial.groups is not None,
    "RBF kernel": lambda trial: trial.kernel == "rbf",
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


def run_trial(seed: int, parameters: dict[str, object] | None = None) -> Trial:
    """Simulate the set `seed`. `parameters` are those of `RFESVM`."""
    population, subjects_per_class, kernel = draw_design(seed)
    rng, selector = np.random.default_rng(seed), RFESVM(kernel, **parameters or {})
    X, y, groups = population.draw_samples(subjects_per_class, rng)
    table = nested_estimate(selector, X, y, groups, baselines=[]).predictions
    X_test, y_test = population.draw_test_set(len(subjects_per_class), rng)
    decisions = selector.fit(X, y, groups).model_.pair_decisions(X_test)
    return Trial(population, kernel, groups, table, compute_true_values(y_test, decisions, y))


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
    """Return the mean AUC over the pairs of classes, or NaN if `y` lacks a class."""
    n_classes = int(np.ceil(np.sqrt(2 * decisions.shape[1])))
    if len(np.unique(y)) < n_classes:
        return np.nan
    areas = []
    for values, pair in zip(decisions.T, list_class_pairs(n_classes), strict=True):
        in_pair = np.isin(y, pair)
        areas.append(compute_auc(values[in_pair], y[in_pair] == pair[1]))
    return float(np.mean(areas))


def load_trial(seed: int, cache: Path | None, parameters: dict[str, object] | None) -> Trial:
    """Return the set `seed` from `cache`, and simulate it if it is not there."""
    if cache is None:
        return run_trial(seed, parameters)
    path = cache / f"{seed}.pickle"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(vars(run_trial(seed, parameters))))
    return Trial(**pickle.loads(path.read_bytes()))


def measure_coverage(trials: Sequence[Trial], metric: str) -> tuple[float, float, int]:
    """Return the coverage, the mean width, and the number of sets that define `metric`."""
    defined = [trial for trial in trials if metric in trial.estimates.keys() & trial.true_values]
    if not defined:
        return np.nan, np.nan, 0
    low, high = np.transpose([trial.estimates[metric][1] for trial in defined])
    true = np.array([trial.true_values[metric] for trial in defined])
    return np.mean((low <= true) & (true <= high)), np.mean(high - low), len(defined)


def tabulate_coverage(trials: Sequence[Trial]) -> str:
    rows = []
    for name, is_member in SLICES.items():
        if members := list(filter(is_member, trials)):
            rows.append({"Slice": name, "Sets": len(members)})
            for metric, label in METRIC_LABELS.items():
                coverage, width, count = measure_coverage(members, metric)
                rows[-1][label] = f"{coverage:.1%} ({width:.2f})" if count else ""
    return format_table(rows)


def estimate_aucs(predictions: Predictions) -> dict[str, float]:
    """Return the AUC by each candidate estimator."""
    codes, decisions, folds = predictions.codes, predictions.decisions, predictions.folds
    first, second = np.transpose(list_class_pairs(predictions.n_classes))
    log_probabilities = np.log(np.maximum(predictions.probabilities, np.finfo(float).tiny))
    fold_means = pd.DataFrame(decisions).groupby(folds).transform("mean").to_numpy()
    by_fold = [compute_pairwise_auc(codes[folds == k], decisions[folds == k]) for k in set(folds)]
    return {
        "**Pooled decision values**": compute_pairwise_auc(codes, decisions),
        "Mean over folds": np.nanmean(by_fold),
        "Pooled, centered by fold": compute_pairwise_auc(codes, decisions - fold_means),
        "Pooled probabilities": compute_pairwise_auc(
            codes, log_probabilities[:, second] - log_probabilities[:, first]
        ),
    }


def tabulate_auc_errors(trials: Sequence[Trial]) -> str:
    estimates = pd.DataFrame([estimate_aucs(trial.predictions) for trial in trials])
    errors, rows = estimates.sub([trial.true_values["roc_auc"] for trial in trials], axis=0), []
    for name, is_member in SLICES.items():
        if len(members := errors[list(map(is_member, trials))]):
            cells = {
                estimator: f"{np.sqrt(np.mean(values**2)):.3f} ({values.mean():+.3f})"
                for estimator, values in members.items()
            }
            rows.append({"Slice": name, **cells})
    return format_table(rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--sets", type=int, default=1000)
    parser.add_argument("--step", type=int, default=1, help="the increment between seeds")
    parser.add_argument("--classic", action="store_true", help="use the classic recipe")
    parser.add_argument("--cache", type=Path, help="one directory for each recipe")
    arguments = parser.parse_args(argv)
    seeds = arguments.first_seed + arguments.step * np.arange(arguments.sets)
    parameters = CLASSIC_PARAMETERS if arguments.classic else None
    trials = [load_trial(seed, arguments.cache, parameters) for seed in seeds.tolist()]
    print(tabulate_coverage(trials))
    print(tabulate_auc_errors(trials))


if __name__ == "__main__":
    main()
