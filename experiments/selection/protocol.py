"""Score a method on a data set, with a cache on disk."""

import hashlib
import warnings
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import balanced_accuracy_score, get_scorer

import rfesvm
from experiments.selection.datasets import GeneratedDataset, Split, StoredDataset
from experiments.selection.methods import get_support_mask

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
    return {
        "auc": get_scorer("roc_auc")(fitted, split.X_test, split.y_test),
        "balanced_accuracy": balanced_accuracy_score(split.y_test, fitted.predict(split.X_test)),
        "size": support.sum(),
        "informative_fraction": informative[support].mean() if is_defined else np.nan,
    }


def score_dataset(
    estimator: BaseEstimator, dataset: StoredDataset | GeneratedDataset, cache_directory: Path
) -> pd.DataFrame:
    """Return one row of scores per split.

    The cache key covers the data, the parameters and, for `RFESVM`, the source code.
    """
    source = compute_source_digest() if isinstance(estimator, rfesvm.RFESVM) else None
    key = joblib.hash((estimator, source, next(dataset.iter_splits()), repr(dataset)))
    path = cache_directory / f"{key}.parquet"
    if not path.exists():
        scores = pd.DataFrame(score_split(estimator, split) for split in dataset.iter_splits())
        cache_directory.mkdir(parents=True, exist_ok=True)
        scores.to_parquet(path.with_suffix(".tmp"))
        path.with_suffix(".tmp").replace(path)
    return pd.read_parquet(path)
