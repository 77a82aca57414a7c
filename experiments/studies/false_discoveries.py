"""On noise, count the data sets in which any feature has a q-value below 0.05.

python -m experiments.studies.false_discoveries
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from experiments.studies.tables import format_table
from rfesvm.evaluation.feature_evidence import SIGNIFICANCE_LEVEL, compute_feature_evidence

N_FEATURES = 200

# The features, the classes, and the keyword arguments that describe the design.
Noise = tuple[np.ndarray, np.ndarray, dict[str, Any]]


def draw_independent(rng: np.random.Generator, class_sizes: list[int]) -> Noise:
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    return rng.normal(size=(len(y), N_FEATURES)), y, {}


def draw_subjects(rng: np.random.Generator) -> Noise:
    groups = np.repeat(np.arange(30), rng.integers(1, 6, 30))
    X = rng.normal(size=(30, N_FEATURES))[groups] + rng.normal(0, 0.4, (len(groups), N_FEATURES))
    return X, groups % 2, {"groups": groups}


def draw_changing_subjects(rng: np.random.Generator) -> Noise:
    visits = np.arange(120) // 2
    groups = visits // 2
    X = rng.normal(size=(30, N_FEATURES))[groups] + rng.normal(size=(60, N_FEATURES))[visits]
    y = np.where(groups < 15, visits % 2, groups % 2)
    return X + rng.normal(0, 0.3, X.shape), y, {"groups": groups}


def draw_sites(rng: np.random.Generator) -> Noise:
    sites = np.arange(120) % 3
    X = rng.normal(size=(120, N_FEATURES)) * np.array([0.5, 3, 1])[sites, None]
    y = rng.random(120) < np.array([0.1, 0.5, 0.85])[sites]
    return X + rng.normal(0, 2, (3, N_FEATURES))[sites], y, {"sites": sites}


def draw_confounded(rng: np.random.Generator) -> Noise:
    age = rng.normal(size=(120, 1))
    X = rng.normal(size=(120, N_FEATURES)) + age * rng.normal(0, 1.5, N_FEATURES)
    return np.hstack([age, X]), rng.random(120) < expit(3 * age[:, 0]), {"confounds": ["f0"]}


def draw_visits(
    rng: np.random.Generator,
    class_sizes: tuple[int, int] = (30, 30),
    n_visits: tuple[int, int] = (1, 4),
    correlation: float = 0.3,
    missing_fraction: float = 0.0,
) -> Noise:
    """Subjects whose number of samples, and whose missing values, depend on their class."""
    classes = np.repeat([0, 1], class_sizes)
    groups = np.repeat(np.arange(len(classes)), np.take(n_visits, classes))
    X = np.sqrt(correlation) * rng.normal(size=(len(classes), N_FEATURES))[groups]
    X += np.sqrt(1 - correlation) * rng.normal(size=X.shape)
    X[(rng.random(X.shape) < missing_fraction) & (classes[groups, None] == 1)] = np.nan
    return X, classes[groups], {"groups": groups}


def draw_needless_groups(rng: np.random.Generator) -> Noise:
    groups = np.repeat(np.arange(40), rng.geometric(0.25, 40))
    X = rng.normal(size=(len(groups), N_FEATURES))
    return X, rng.permutation(len(groups)) % 4 == 0, {"groups": groups}


def draw_continuous(rng: np.random.Generator) -> Noise:
    X, y, design = draw_visits(rng)
    outcomes = np.exp(rng.normal(size=60))[design["groups"]] * (1 + 3 * y)
    return X, outcomes, design | {"task": "regression"}


# Monotonic maps of a standard normal feature, which keep NaN.
DISTRIBUTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "skewed": lambda X: np.exp(1.5 * X),
    "counts": lambda X: np.floor(np.exp(X - 0.3)),
    "binary, 6% ones": lambda X: np.heaviside(X - 1.55, 0),
}

DESIGNS: dict[str, Callable[[np.random.Generator], Noise]] = {
    "60 samples, balanced": partial(draw_independent, class_sizes=[30, 30]),
    "60 samples, classes 4 to 1": partial(draw_independent, class_sizes=[48, 12]),
    "60 samples, five classes": partial(draw_independent, class_sizes=[12] * 5),
    "30 subjects with 1 to 5 samples": draw_subjects,
    "30 subjects; half change class": draw_changing_subjects,
    "30 controls once, 30 cases four times": draw_visits,
    "12 controls once, 48 cases four times": partial(draw_visits, class_sizes=(12, 48)),
    "40 needless groups of mixed classes": draw_needless_groups,
    "one class 60% missing": partial(
        draw_visits, class_sizes=(20, 40), n_visits=(1, 1), missing_fraction=0.6
    ),
    "the same, four samples per subject": partial(
        draw_visits, class_sizes=(20, 40), n_visits=(4, 4), missing_fraction=0.6
    ),
    "three unequal sites": draw_sites,
    "features and class follow a confound": draw_confounded,
    "a skewed outcome, one or four samples": draw_continuous,
}


def compute_evidence(noise: Noise, distribution: str | None = None) -> pd.DataFrame:
    X, y, design = noise
    frame = pd.DataFrame(X if distribution is None else DISTRIBUTIONS[distribution](X))
    frame = frame.add_prefix("f")
    if "confounds" in design:
        frame["f0"] = X[:, 0]
    return compute_feature_evidence(frame, y, **design)[0]


def has_discovery(noise: Noise, distribution: str | None = None) -> bool:
    return bool((compute_evidence(noise, distribution)["q_value"] < SIGNIFICANCE_LEVEL).any())


def draw_categories(rng: np.random.Generator) -> Noise:
    X = rng.choice(list("abcd"), (60, 30), p=[0.7, 0.2, 0.06, 0.04])
    return X, np.arange(60) < 12, {}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=200, help="data sets per cell")
    n_sets = parser.parse_args(argv).sets
    rng, rows = np.random.default_rng(0), []

    def measure_rate(draw_noise: Callable[..., Noise], distribution: str | None = None) -> str:
        discoveries = [has_discovery(draw_noise(rng), distribution) for _ in range(n_sets)]
        return f"{np.mean(discoveries):.1%}"

    for name, draw_noise in DESIGNS.items():
        rates = {kind: measure_rate(draw_noise, kind) for kind in DISTRIBUTIONS}
        rows.append({f"Noise, {n_sets} sets each": name} | rates)
    print(format_table(rows))
    print(
        "30 categorical features with rare levels, classes 4 to 1:", measure_rate(draw_categories)
    )


if __name__ == "__main__":
    main()
