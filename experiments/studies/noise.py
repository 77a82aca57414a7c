"""On pure noise, check that the nested estimate is at chance and that its tests keep their level.

python -m experiments.studies.noise
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from experiments.selection.methods import CLASSIC_PARAMETERS
from experiments.studies.generate import Population
from experiments.studies.tables import format_mean_and_error, format_table
from rfesvm import RFESVM, nested_estimate

# The population, the subjects per class, and whether the groups are passed on.
CASES = {
    "56 × 30": (Population(30), (28, 28), False),
    "60 × 30, classes 4 to 1": (Population(30), (48, 12), False),
    "30 subjects × 3 rows with correlation 0.7, groups given": (
        Population(30, rows_per_subject=3, correlation=0.7),
        (15, 15),
        True,
    ),
    "30 subjects × 3 near-duplicate rows, groups not given": (
        Population(30, rows_per_subject=3, correlation=0.99),
        (15, 15),
        False,
    ),
}


def tabulate_chance(n_seeds: int) -> str:
    rows = []
    for name, (population, subjects_per_class, has_groups) in CASES.items():
        results = []
        for seed in range(n_seeds):
            X, y, groups = population.draw_samples(subjects_per_class, np.random.default_rng(seed))
            data = X, y, groups if has_groups else None
            estimate = nested_estimate(RFESVM(), *data, baselines=[])
            search_score = RFESVM().fit(*data).search_score_
            scores = estimate.balanced_accuracy, estimate.roc_auc
            results.append((search_score, *scores, estimate.features_beat_chance))
        search_scores, accuracies, areas, claims = np.transpose(results)
        rows.append(
            {
                "Noise": name,
                "Search score": f"{search_scores.mean():.3f}",
                "Nested balanced accuracy": format_mean_and_error(accuracies),
                "Nested AUC": format_mean_and_error(areas),
                "Said to beat chance": f"{claims.sum():.0f} of {n_seeds}",
            }
        )
    return format_table(rows)


def draw_confounded_noise(kind: str, rng: np.random.Generator) -> tuple[RFESVM, dict]:
    """Return a selector, and data in which only the site or the age predicts the label."""
    if kind == "age":
        age = rng.normal(size=120)
        y = (age + 0.6 * rng.normal(size=120) > 0).astype(int)
        X = pd.DataFrame(rng.random((120, 10)) < expit(age - 3)[:, None], dtype=float)
        selector = RFESVM("rbf", confounds=["age"])
        return selector, {"X": X.add_prefix("f").assign(age=age), "y": y}
    sites = np.repeat(np.arange(3), 30)
    y = (np.arange(90) % 30 < np.array([6, 15, 24])[sites]).astype(int)
    X = rng.normal(size=(90, 20)) + rng.normal(size=(3, 20))[sites]
    return RFESVM(harmonization=kind), {"X": X, "y": y, "sites": sites}


def tabulate_confounding(n_seeds: int) -> str:
    rows = []
    for name, kind in {
        "90 × 20, three sites with prevalence 0.2, 0.5 and 0.8": "none",
        "the same, with ComBat": "combat",
        "120 × 10 sparse binary features that follow age, age removed, RBF": "age",
    }.items():
        results = []
        for seed in range(n_seeds):
            selector, data = draw_confounded_noise(kind, np.random.default_rng(seed))
            estimate = nested_estimate(selector, **data, folds=5, baselines=[])
            is_above_chance = estimate.interval[0] > 0.5
            results.append(
                (estimate.balanced_accuracy, is_above_chance, estimate.features_beat_chance)
            )
        accuracies, above_chance, claims = np.transpose(results)
        rows.append(
            {
                "No signal beyond the site or age": name,
                "Nested balanced accuracy": format_mean_and_error(accuracies),
                "Interval above chance": f"{above_chance.sum():.0f} of {n_seeds}",
                "Credited to the features": f"{claims.sum():.0f} of {n_seeds}",
            }
        )
    return format_table(rows)


def tabulate_leave_one_out(n_seeds: int) -> str:
    rows = []
    for C in (1.0, 0.01):
        selector, results = RFESVM(**CLASSIC_PARAMETERS | {"C": C}), []
        for seed in range(n_seeds):
            X, y, _ = Population(10).draw_samples((15, 15), np.random.default_rng(seed))
            plain = balanced_accuracy_score(y, cross_val_predict(selector, X, y, cv=LeaveOneOut()))
            estimate = nested_estimate(selector, X, y, folds="loo", baselines=[])
            results.append((plain, estimate.balanced_accuracy))
        headings = "Plain outer leave-one-out", "Rebalanced"
        cells = dict(zip(headings, map(format_mean_and_error, np.transpose(results)), strict=True))
        rows.append({"Noise, 30 × 10": f"C = {C:g}", **cells})
    return format_table(rows)


def tabulate_permutation_test(n_sets: int) -> str:
    rows, selector = [], RFESVM(**CLASSIC_PARAMETERS)
    for name, population, subjects_per_class in (
        ("31 × 5", Population(5), (15, 16)),
        ("17 subjects × 2 rows × 5", Population(5, rows_per_subject=2, correlation=0.99), (8, 9)),
    ):
        p_values = np.empty(n_sets)
        for seed in range(n_sets):
            data = population.draw_samples(subjects_per_class, np.random.default_rng(seed))
            estimate = nested_estimate(
                selector, *data, folds=4, permutations=19, baselines=[], random_state=seed
            )
            p_values[seed] = estimate.permutation["p_value"]
        rates = {f"p ≤ {level}": f"{np.mean(p_values <= level):.1%}" for level in (0.05, 0.1, 0.2)}
        rows.append({f"Noise, {n_sets} sets": name, **rates})
    return format_table(rows)


TABLES = {
    "chance": (tabulate_chance, 40),
    "confounding": (tabulate_confounding, 40),
    "loo": (tabulate_leave_one_out, 40),
    "permutation": (tabulate_permutation_test, 200),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--sets", type=int, help="sets per row, instead of each table's default")
    arguments = parser.parse_args(argv)
    for name in arguments.tables:
        tabulate, n_sets = TABLES[name]
        print(tabulate(arguments.sets or n_sets), flush=True)


if __name__ == "__main__":
    main()
