"""Measure the calibration of the default selector's probabilities on new samples.

python -m experiments.studies.probabilities
"""

import argparse

import numpy as np
from scipy.special import entr, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from experiments.studies.generate import Population
from experiments.studies.tables import format_mean_and_error, format_table
from rfesvm import RFESVM

N_NEW_SAMPLES = 2000
# The population, and the training subjects per class.
CASES = [
    (Population(30), (15, 15)),
    (Population(500), (30, 30)),
    (Population(200), (48, 12)),
    (Population(100), (25, 15, 10)),
    (Population(30, rows_per_subject=3, correlation=0.7), (15, 15)),
    (Population(30, 6, 1.0), (100, 100)),
    (Population(30, 6, 0.5), (100, 100)),
    (Population(500, 6, 1.0), (100, 100)),
    (Population(500, 6, 0.5), (100, 100)),
    (Population(30, 6, 1.0), (160, 40)),
    (Population(50, 9, 1.0), (100, 60, 40)),
]


def measure_calibration(
    population: Population, class_sizes: tuple[int, ...], seed: int
) -> tuple[float, float]:
    """Return the log loss minus the prevalence's own, and the last class's calibration slope."""
    rng = np.random.default_rng(seed)
    selector = RFESVM().fit(*population.draw_samples(class_sizes, rng))
    factor = N_NEW_SAMPLES // (sum(class_sizes) * population.rows_per_subject)
    X, y, _ = population.draw_samples(tuple(factor * size for size in class_sizes), rng)
    probabilities = selector.predict_proba(X)
    excess_loss = log_loss(y, probabilities) - entr(np.bincount(y) / len(y)).sum()
    regression = LogisticRegression(C=1e6).fit(logit(probabilities[:, -1:]), y == y.max())
    return excess_loss, regression.coef_.item()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=40, help="sets per row")
    seeds = range(1000, 1000 + parser.parse_args(argv).sets)
    rows = []
    for population, class_sizes in CASES:
        losses, slopes = np.transpose(
            [measure_calibration(population, class_sizes, seed) for seed in seeds]
        )
        repeats = f", {population.rows_per_subject} rows each" * (population.rows_per_subject > 1)
        signal = f"{population.n_informative} shifted by {population.shift:g}"
        rows.append(
            {
                "Subjects per class": " / ".join(map(str, class_sizes)) + repeats,
                "Features": population.n_features,
                "Signal": signal if population.shift else "none",
                "Log loss minus the prevalence's": format_mean_and_error(losses, "+"),
                "Calibration slope": format_mean_and_error(slopes) if population.shift else "",
            }
        )
    print(format_table(rows))


if __name__ == "__main__":
    main()
