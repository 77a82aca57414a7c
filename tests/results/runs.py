"""Small runs on generated data, for the tests of results and reports."""

import numpy as np
import pandas as pd

from rfesvm import RFESVM, RFESVR, nested_estimate
from rfesvm.data import Dataset
from rfesvm.results import SavedRun
from tests.classic import CLASSIC_PARAMETERS
from tests.synthetic import make_classification_data

SPECIAL_NAMES = ["<b>x</b>", "=A1+1", r"$\frac{a$", "${x}", "[/red]", "体积 (mm³)", "NA", "_a$b$"]


def make_dataset(classes=("control", "patient"), names="abcdef", class_size=12, seed=0, **fields):
    """Return classes of equal size, in consecutive rows, that the first two features separate."""
    X, codes = make_classification_data(
        n_features=max(len(names), 2), shift=1.5, seed=seed, class_sizes=[class_size] * len(classes)
    )
    y = np.array(classes, dtype=object if isinstance(classes[0], str) else None)[codes]
    frame = pd.DataFrame(X[:, : len(names)], columns=list(names))
    return Dataset(X=frame, y=y, name="study.csv", label="diagnosis", **fields)


def make_regression_dataset(names="abcdef", n_samples=30, seed=0, **fields):
    """Return an age that the first two features predict."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_samples, len(names))), columns=list(names))
    y = (50 + 10 * X.iloc[:, 0] - 5 * X.iloc[:, 1] + rng.normal(0, 3, n_samples)).to_numpy()
    return Dataset(X=X, y=y, name="study.csv", label="age", task="regression", **fields)


def fit_run(dataset, evaluation=None, *, settings=None, in_sweep=False, **parameters):
    """Return a run of the classic recipe. `evaluation` holds `nested_estimate`'s keywords."""
    data = dataset.X, dataset.y, dataset.groups
    columns = {"keep": dataset.keep or None, "confounds": dataset.confounds or None}
    selector = RFESVM(**CLASSIC_PARAMETERS)
    if dataset.task == "regression":
        selector = RFESVR(C=1.0, scaling="standard", size="best")
    selector.set_params(**columns | parameters).fit(*data, sites=dataset.sites)
    estimate = None
    if evaluation is not None:
        estimate = nested_estimate(selector, *data, sites=dataset.sites, **evaluation)
    return SavedRun.from_fit(
        dataset=dataset,
        selector=selector,
        estimate=estimate,
        settings=settings or {"data": {"transpose": False}, "C": selector.C},
        seconds=1.0,
        in_sweep=in_sweep,
    )
