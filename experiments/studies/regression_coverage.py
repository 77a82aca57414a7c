"""Measure the coverage of regression's confidence intervals and prediction intervals.

python -m experiments.studies.regression_coverage
"""

import argparse
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from experiments.studies.generate import N_TEST_SAMPLES
from experiments.studies.tables import format_coverage, format_table
from rfesvm import RFESVR, nested_estimate
from rfesvm.evaluation.task import REGRESSION


@dataclass(frozen=True)
class Design:
    """Standard normal features, of which four explain the fraction `r2` of the label's variance.

    A subject's rows share their label and have features with a correlation of 0.7.
    """

    n_subjects: int
    n_features: int
    r2: float
    rows_per_subject: int = 1
    is_skewed: bool = False  # the residuals are exponential

    def draw_samples(
        self, n_subjects: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Return X, y and the groups, which are None with one row per subject."""
        X = rng.normal(size=(n_subjects, self.n_features))
        noise = rng.exponential(size=n_subjects) if self.is_skewed else rng.normal(size=n_subjects)
        y = self.r2**0.5 * X[:, :4].sum(axis=1) / 2 + (1 - self.r2) ** 0.5 * noise
        if self.rows_per_subject == 1:
            return X, y, None
        groups = np.repeat(np.arange(n_subjects), self.rows_per_subject)
        return 0.7**0.5 * X[groups] + 0.3**0.5 * rng.normal(size=X[groups].shape), y[groups], groups


DESIGNS = {
    "noise, 40 × 20": Design(40, 20, 0),
    "noise, 20 subjects × 3 × 20": Design(20, 20, 0, rows_per_subject=3),
    "60 × 10": Design(60, 10, 0.5),
    "60 × 10, skewed": Design(60, 10, 0.5, is_skewed=True),
    "30 subjects × 2 × 10": Design(30, 10, 0.7, rows_per_subject=2),
    "50 × 300": Design(50, 300, 0.8),
}


def run_trial(design: Design, seed: int) -> dict:
    """Return the estimate, and the final model's metrics and coverage on new samples."""
    rng = np.random.default_rng(seed)
    X, y, groups = design.draw_samples(design.n_subjects, rng)
    estimate = nested_estimate(RFESVR(), X, y, groups, baselines=[])
    model = RFESVR().fit(X, y, groups).model_.with_held_out_calibration(estimate.predictions)
    X_new, y_new, _ = design.draw_samples(N_TEST_SAMPLES // design.rows_per_subject, rng)
    predicted, (low, high) = model.predict(X_new), model.predict_interval(X_new).T
    return {
        "estimate": estimate,
        "r2": r2_score(y_new, predicted),
        "mean_absolute_error": mean_absolute_error(y_new, predicted),
        "root_mean_squared_error": root_mean_squared_error(y_new, predicted),
        "pearson_r": np.corrcoef(y_new, predicted)[0, 1] if np.ptp(predicted) else 0.0,
        "covered": np.mean((low <= y_new) & (y_new <= high)),
    }


def summarize_trials(trials: list[dict]) -> dict[str, str]:
    row = {
        label: format_coverage(
            [(trial["estimate"].intervals[metric], trial[metric]) for trial in trials]
        )
        for metric, label in REGRESSION.metric_labels.items()
    }
    row["R² above 0"] = f"{np.mean([trial['estimate'].interval[0] > 0 for trial in trials]):.0%}"
    return row | {"Prediction interval": f"{np.mean([item['covered'] for item in trials]):.1%}"}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=60, help="sets per row")
    seeds = range(1000, 1000 + parser.parse_args(argv).sets)
    rows = [
        {"Design": name, **summarize_trials([run_trial(design, seed) for seed in seeds])}
        for name, design in DESIGNS.items()
    ]
    print(format_table(rows))


if __name__ == "__main__":
    main()
