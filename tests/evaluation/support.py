"""Builders that the evaluation tests share."""

import numpy as np
import pandas as pd

from rfesvm.core.one_vs_one import predict_by_vote
from rfesvm.evaluation.scoring.predictions import Predictions
from tests.synthetic import make_classification_data


def make_predictions(codes, decisions, **fields):
    """Return one prediction per sample, by vote on `decisions`."""
    n_classes, rows = int(max(codes)) + 1, np.arange(len(codes))
    decisions = np.asarray(decisions, dtype=float).reshape(len(codes), -1)
    defaults = {
        "classes": np.arange(n_classes),
        "rows": rows,
        "units": rows,
        "codes": np.asarray(codes),
        "predicted": predict_by_vote(decisions, n_classes),
        "decisions": decisions,
        "folds": np.zeros_like(rows),
        "repeats": np.zeros_like(rows),
    }
    return Predictions(**defaults | fields)


def make_mixed_table(class_sizes=(18, 12)):
    """Return a table with missing values, a categorical feature and `age`, and text labels."""
    X, y = make_classification_data(n_features=5, shift=1.5, class_sizes=class_sizes)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.1, np.nan, X), columns=list("abcde"))
    frame["color"] = rng.choice(["red", "green", "blue"], len(y))
    frame["age"] = rng.normal(50, 10, len(y))
    return frame, np.array(["ill", "well", "worse", "worst"])[y]
