"""Inputs and oracles for the tests of preprocessing and of the model."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.table import convert_to_table
from tests.synthetic import make_classification_data


def make_clinical_table():
    """Return 30 samples with missing values, a categorical feature and two confounds."""
    X, y = make_classification_data(30, 4)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(X, columns=["a", "b", "c", "age"])
    frame["stage"] = rng.choice(["I", "II", "III"], 30, p=[0.6, 0.2, 0.2])
    frame["site"] = rng.choice(["north", "south"], 30)
    frame.loc[[2, 5], "a"], frame.loc[3, "stage"], frame.loc[4, "age"] = np.nan, None, np.nan
    return frame, y


def preprocess_with_pandas(frame):
    """Preprocess the clinical table. `stage` is independent of the confounds, so not adjusted."""
    filled = frame.fillna({"a": frame["a"].median(), "age": frame["age"].median(), "stage": "I"})
    features = pd.get_dummies(filled[["a", "b", "c", "stage"]], prefix_sep=" = ", dtype=float)
    confounds = pd.get_dummies(filled[["age", "site"]], dtype=float)
    numeric = features[["a", "b", "c"]]
    features[numeric.columns] -= LinearRegression().fit(confounds, numeric).predict(confounds)
    return (features - features.mean()) / features.std()


def split_table(frame, confounds=()):
    parts = frame.drop(columns=list(confounds)), frame[list(confounds)]
    return [convert_to_table(part, part.columns.tolist()) for part in parts]


def fit_preprocessor(frame, confounds=(), **options):
    """Return the fitted preprocessor, and its output with a row for each sample."""
    preprocessor, columns = Preprocessor.fit(*split_table(frame, confounds), **options)
    return preprocessor, pd.DataFrame(columns.T, columns=preprocessor.features.get_column_names())
