"""Measure what `rescale=true` gains on a shifted cohort, and costs if its labels differ.

python -m experiments.studies.rescaling
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, r2_score

from experiments.studies.tables import format_mean_and_error, format_table
from rfesvm import RFESVM, RFESVR
from rfesvm.data.rescaling import compute_statistics, measure_shifts, rescale_features

N_TRAINING_SAMPLES, N_FEATURES, N_INFORMATIVE = 200, 100, 10
N_COHORTS = 5  # for each training set and case
# The cohort's size, and its fraction of the second class or its mean outcome in training SDs.
CASES = {
    RFESVM: [(200, 0.5), (50, 0.5), (20, 0.5), (200, 0.3), (200, 0.1)],
    RFESVR: [(200, 0.0), (50, 0.0), (20, 0.0), (200, 0.5), (200, 1.0)],
}


def draw_samples(
    estimator: type, n_samples: int, label_mean: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return standard normal features, of which `N_INFORMATIVE` move with the label."""
    if estimator is RFESVM:
        y, effect = (np.arange(n_samples) < label_mean * n_samples).astype(int), 0.7
    else:
        y, effect = rng.normal(label_mean, size=n_samples), 0.45
    X = rng.normal(size=(n_samples, N_FEATURES))
    X[:, :N_INFORMATIVE] += effect * y[:, None]
    return pd.DataFrame(X).add_prefix("x"), y


def measure_cases(estimator: type, seed: int) -> list[dict[str, float]]:
    """Train once, and score each case's cohorts unshifted, shifted and rescaled."""
    rng = np.random.default_rng(seed)
    X, y = draw_samples(estimator, N_TRAINING_SAMPLES, CASES[estimator][0][1], rng)
    model = estimator().fit(X, y).model_
    statistics = compute_statistics(X[model.columns])
    metric = balanced_accuracy_score if estimator is RFESVM else r2_score
    records = []
    for case, _ in np.ndindex(len(CASES[estimator]), N_COHORTS):
        X, y = draw_samples(estimator, *CASES[estimator][case], rng)
        shifted = X * rng.lognormal(0, 0.3, N_FEATURES) + rng.normal(1, 0.5, N_FEATURES)
        shifts = measure_shifts(shifted, statistics)
        cohorts = {
            "unshifted": X,
            "shifted": shifted,
            "rescaled": rescale_features(shifted, shifts),
        }
        record = {name: metric(y, model.predict(cohort)) for name, cohort in cohorts.items()}
        record["offered"] = shifts["is_shifted"].any()
        record["needlessly_offered"] = measure_shifts(X, statistics)["is_shifted"].any()
        records.append(record | {"case": case, "seed": seed})
    return records


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=30, help="training sets per task")
    seeds = range(parser.parse_args(argv).sets)
    rows = []
    for estimator, cases in CASES.items():
        records = pd.DataFrame([item for seed in seeds for item in measure_cases(estimator, seed)])
        means = records.groupby(["case", "seed"]).mean()
        for case, (n_samples, label_mean) in enumerate(cases):
            scores = means.loc[case]
            labels = (
                f"{label_mean:.0%} cases" if estimator is RFESVM else f"mean +{label_mean:g} SD"
            )
            rows.append(
                {
                    "Cohort": f"{n_samples}, {labels}",
                    **{
                        n.title(): f"{scores[n].mean():.3f}"
                        for n in ("unshifted", "shifted", "rescaled")
                    },
                    "Cost": format_mean_and_error(scores["unshifted"] - scores["rescaled"]),
                    "Offered": f"{scores['offered'].mean():.0%}",
                    "Offered if unshifted": f"{scores['needlessly_offered'].mean():.0%}",
                }
            )
    print(format_table(rows))


if __name__ == "__main__":
    main()
