"""Score a method on a data set, with a cache on disk."""

import hashlib
import warnings
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.metrics import balanced_accuracy_score, get_scorer

import rfesvm
from experiments.selection.datasets import N_FOLDS, GeneratedDataset, Split, StoredDataset
from experiments.selection.methods import get_support_mask
from rfesvm.selector import BaseRFE

# The parts of rfesvm that can change a fit.
FIT_SOURCES = ("selector.py", "selection/**/*.py", "preprocessing/*.py", "metrics/**/*.py")


@cache
def compute_source_digest() -> str:
    root = Path(rfesvm.__file__).parent
    paths = sorted(path for pattern in FIT_SOURCES for path in root.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def score_split(estimator: BaseEstimator, split: Split) -> dict[str, float]:
    # The peers warn of constant features, and of a k above the number of features.
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(estimator).fit(split.X_train, split.y_train)
    support, informative = get_support_mask(fitted), split.informative_mask
    is_defined = informative is not None and support.any()
    y, predicted = split.y_test, fitted.predict(split.X_test)
    scores = {
        "size": support.sum(),
        "informative_fraction": informative[support].mean() if is_defined else np.nan,
    }
    if is_regressor(fitted):
        errors = {"error": y - predicted, "null_error": y - split.y_train.mean(dtype=float)}
        return scores | {name: np.square(values).sum() for name, values in errors.items()}
    if len(fitted.classes_) == 2:
        scores["auc"] = get_scorer("roc_auc")(fitted, split.X_test, y)
    return scores | {"balanced_accuracy": balanced_accuracy_score(y, predicted)}


def add_pooled_r2(scores: pd.DataFrame) -> pd.DataFrame:
    """Give each split the R² of its repeat's pooled predictions, floored at 0."""
    sums = scores.groupby(scores.index // N_FOLDS).transform("sum")
    return scores.assign(r2=(1 - sums["error"] / sums["null_error"]).clip(lower=0))


def score_dataset(
    estimator: BaseEstimator, dataset: StoredDataset | GeneratedDataset, cache_directory: Path
) -> pd.DataFrame:
    """Return one row of scores per split.

    The cache key covers the data, the parameters and, for rfesvm, the source code.
    """
    source = compute_source_digest() if isinstance(estimator, BaseRFE) else None
    key = joblib.hash((estimator, source, next(dataset.iter_splits()), repr(dataset)))
    path = cache_directory / f"{key}.parquet"
    if not path.exists():
        scores = pd.DataFrame(score_split(estimator, split) for split in dataset.iter_splits())
        cache_directory.mkdir(parents=True, exist_ok=True)
        scores.to_parquet(path.with_suffix(".tmp"))
        path.with_suffix(".tmp").replace(path)
    scores = pd.read_parquet(path)
    return add_pooled_r2(scores) if is_regressor(estimator) else scores
