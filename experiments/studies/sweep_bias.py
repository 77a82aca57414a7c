"""Check that the bootstrap correction removes the bias of a sweep's best nested estimate.

python -m experiments.studies.sweep_bias
"""

import argparse
from itertools import product

import numpy as np

from experiments.selection.methods import CLASSIC_PARAMETERS
from experiments.studies.generate import Population, compute_true_score
from experiments.studies.tables import format_mean_and_error, format_table
from rfesvm import RFESVM, nested_estimate
from rfesvm.evaluation.comparison import estimate_corrected_best

GRID = list(product(("linear", "rbf", "poly"), (0.3, 1, 3, 10)))
CASES = {"noise": Population(10), "4 informative features": Population(10, 4, shift=0.8)}


def run_sweep(population: Population, seed: int) -> tuple[float, float, float]:
    """Return the best run's estimate, its corrected estimate, and its true score."""
    rng = np.random.default_rng(seed)
    X, y, _ = population.draw_samples((25, 25), rng)
    selectors = [RFESVM(kernel, **CLASSIC_PARAMETERS | {"C": C}) for kernel, C in GRID]
    estimates = [nested_estimate(selector, X, y, baselines=[]) for selector in selectors]
    scores = [estimate.balanced_accuracy for estimate in estimates]
    corrected, _ = estimate_corrected_best([estimate.predictions for estimate in estimates])
    best = selectors[np.argmax(scores)].fit(X, y)
    return max(scores), corrected, compute_true_score(best, population.draw_test_set(2, rng))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=40)
    n_sets, rows = parser.parse_args(argv).sets, []
    for name, population in CASES.items():
        best, corrected, true = np.transpose(
            [run_sweep(population, seed) for seed in range(n_sets)]
        )
        rows.append(
            {
                f"50 × 10, {n_sets} sets": name,
                f"Best of {len(GRID)}": format_mean_and_error(best),
                "Corrected": format_mean_and_error(corrected),
                "Best run's true score": format_mean_and_error(true),
            }
        )
    print(format_table(rows))


if __name__ == "__main__":
    main()
