"""Measure how often the intervals of site folds cover the final model's score at new sites.

python -m experiments.studies.site_coverage
python -m experiments.studies.site_coverage --selector --sets 50

The intervals do not depend on the estimator, so the default is a quick linear one.
"""

import argparse
from itertools import product

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.naive_bayes import GaussianNB

from experiments.studies.tables import format_coverage, format_table
from rfesvm import RFESVM, RFESVR, nested_estimate

N_FEATURES, N_INFORMATIVE = 8, 3
SAMPLES_PER_SITE = {3: 60, 5: 40, 10: 20}


def draw_sites(
    n_sites: int, site_size: int, spread: float, task: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y and the sites, which differ by `spread` in offset and in prevalence or mean."""
    sites = np.repeat(np.arange(n_sites), site_size)
    y = 0.7 * spread * rng.normal(size=n_sites)[sites]
    if task == "classification":
        y = (rng.random(len(sites)) < expit(y)).astype(int)
    else:
        y += rng.normal(size=len(sites))
    X = rng.normal(size=(len(y), N_FEATURES))
    X += spread * rng.normal(size=(n_sites, N_FEATURES))[sites]
    X[:, :N_INFORMATIVE] += y[:, None] * (1.0 if task == "classification" else 0.7)
    return X, y, sites


def measure_site_folds(estimator: object, n_sites: int, spread: float, task: str, seed: int):
    """Return the interval of the primary metric, and its true value over 1,000 new sites."""
    rng = np.random.default_rng([seed, n_sites])
    X, y, sites = draw_sites(n_sites, SAMPLES_PER_SITE[n_sites], spread, task, rng)
    estimate = nested_estimate(estimator, X, y, sites=sites, folds="site", baselines=[])
    X_new, y_new, _ = draw_sites(1000, 4, spread, task, rng)
    score = balanced_accuracy_score if task == "classification" else r2_score
    return estimate.interval, score(y_new, clone(estimator).fit(X, y).predict(X_new))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="sets per cell")
    parser.add_argument("--selector", action="store_true", help="use RFESVM and RFESVR")
    arguments = parser.parse_args(argv)
    linear = GaussianNB(priors=[0.5, 0.5]), Ridge(10)
    estimators = (RFESVM(), RFESVR()) if arguments.selector else linear
    tasks = zip(("classification", "regression"), estimators, strict=True)
    rows = []
    for (task, estimator), spread in product(tasks, (0.0, 1.0)):
        rows.append({"Sites": f"{task}, {'different' if spread else 'alike'}"})
        for n_sites, site_size in SAMPLES_PER_SITE.items():
            seeds = range(arguments.sets)
            pairs = [measure_site_folds(estimator, n_sites, spread, task, seed) for seed in seeds]
            rows[-1][f"{n_sites} × {site_size}"] = format_coverage(pairs)
    print(format_table(rows))


if __name__ == "__main__":
    main()
