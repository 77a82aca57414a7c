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


def draw_independent(rng: np.random.Generator, class_sizes: list[int], kind: str = "") -> Noise:
    y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    if kind == "categorical":
        return rng.choice(list("abcd"), (len(y), 30), p=[0.7, 0.2, 0.06, 0.04]), y, {}
    X = rng.normal(size=(len(y), N_FEATURES))
    return (X > 1.55).astype(float) if kind == "sparse" else X, y, {}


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


DESIGNS: dict[str, Callable[[np.random.Generator], Noise]] = {
    "60 × 200, balanced": partial(draw_independent, class_sizes=[30, 30]),
    "60 × 200, classes 4 to 1": partial(draw_independent, class_sizes=[48, 12]),
    "the same, binary features with 6% ones": partial(
        draw_independent, class_sizes=[48, 12], kind="sparse"
    ),
    "the same, 30 categorical features with rare levels": partial(
        draw_independent, class_sizes=[48, 12], kind="categorical"
    ),
    "60 × 200, five classes": partial(draw_independent, class_sizes=[12] * 5),
    "30 subjects with 1 to 5 samples each": draw_subjects,
    "30 subjects × 2 visits × 2 samples; half change class": draw_changing_subjects,
    "120 × 200, three sites that differ in mean, variance and prevalence": draw_sites,
    "120 × 200, features and class follow a confound": draw_confounded,
}


def has_discovery(noise: Noise) -> bool:
    X, y, design = noise
    table, _ = compute_feature_evidence(pd.DataFrame(X).add_prefix("f"), y, **design)
    return bool((table["q_value"] < SIGNIFICANCE_LEVEL).any())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=500, help="data sets per design")
    n_sets = parser.parse_args(argv).sets
    rows = []
    for name, draw_noise in DESIGNS.items():
        rng = np.random.default_rng(0)
        rate = np.mean([has_discovery(draw_noise(rng)) for _ in range(n_sets)])
        rows.append({f"Noise, {n_sets} sets each": name, "Any q < 0.05": f"{rate:.1%}"})
    print(format_table(rows))


if __name__ == "__main__":
    main()
