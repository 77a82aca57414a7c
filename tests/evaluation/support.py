"""Builders that the evaluation tests share."""

import numpy as np
import pandas as pd

from rfesvm.core.target import ClassTarget
from rfesvm.evaluation.scoring.performance import build_predictions, encode_labels
from tests.synthetic import make_classification_data


def make_predictions(codes, decisions, positive=1, **fields):
    """Return one prediction per sample, by vote on `decisions`."""
    classes = np.arange(max(codes) + 1)
    target = ClassTarget(np.asarray(codes), classes, positive if len(classes) == 2 else None)
    decisions = np.asarray(decisions, dtype=float).reshape(len(codes), -1)
    return build_predictions(target, decisions=decisions, **fields)


def make_continuous_predictions(y, predicted, **fields):
    """Return one prediction per sample of a continuous outcome."""
    decisions = np.asarray(predicted, dtype=float)[:, None]
    return build_predictions(encode_labels(y, "regression"), decisions=decisions, **fields)


def make_regression_data(n_samples=60, n_features=6, noise=0.5, seed=0):
    """Return X, and a label around 50 that depends on the first two columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    return X, 50 + 10 * (X[:, 0] - X[:, 1] + noise * rng.normal(size=n_samples))


def make_mixed_table(class_sizes=(18, 12)):
    """Return a table with missing values, a categorical feature and `age`, and text labels."""
    X, y = make_classification_data(n_features=5, shift=1.5, class_sizes=class_sizes)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.1, np.nan, X), columns=list("abcde"))
    frame["color"] = rng.choice(["red", "green", "blue"], len(y))
    frame["age"] = rng.normal(50, 10, len(y))
    return frame, np.array(["ill", "well", "worse", "worst"])[y]
