"""The methods that the selection benchmark compares."""

from collections.abc import Callable

import numpy as np
import yaml
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import RFECV, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rfesvm import RFESVM, RFESVR

DEFAULT, CLASSIC, LASSO = "rfesvm", "rfesvm, classic settings", "LASSO"
ALL_FEATURES = "SVM on all features"
CLASSIC_PARAMETERS = {
    "C": 1.0,
    "scaling": "standard",
    "class_weight": None,
    "scoring": "accuracy",
    "size": "best",
}


class RangeClipper(TransformerMixin, BaseEstimator):
    """Clips standardized values to the training range or ±4, whichever is wider, as RFESVR does."""

    def fit(self, X: np.ndarray, y: object = None) -> "RangeClipper":
        self.bounds_ = np.minimum(X.min(axis=0), -4), np.maximum(X.max(axis=0), 4)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X.clip(*self.bounds_)


def make_standardized(*steps: BaseEstimator) -> Pipeline:
    """Put median imputation and standardization before `steps`."""
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    return make_pipeline(imputer, StandardScaler(), *steps)


def make_lasso() -> Pipeline:
    return make_standardized(
        LogisticRegressionCV(
            Cs=np.logspace(-1.75, 0.75, 6),
            l1_ratios=[1.0],
            cv=3,
            solver="liblinear",
            class_weight="balanced",
            scoring="roc_auc",
            tol=1e-3,
            random_state=0,
        )
    )


def make_anova_filter() -> Pipeline:
    filtered_svm = make_pipeline(SelectKBest(), SVC(kernel="linear", class_weight="balanced"))
    sizes = {"selectkbest__k": [2, 4, 8, 16, 32, 64]}
    return make_standardized(GridSearchCV(filtered_svm, sizes, cv=5, scoring="roc_auc"))


def make_rfecv() -> Pipeline:
    return make_standardized(RFECV(SVC(kernel="linear"), step=0.02, cv=5, scoring="roc_auc"))


def make_extra_trees() -> Pipeline:
    return make_standardized(ExtraTreesClassifier(300, class_weight="balanced", random_state=0))


def make_variant(settings: str, task: str = "binary") -> BaseEstimator:
    """Return the default selector with space-separated overrides, such as "C=1 size=8"."""
    pairs = (item.split("=", 1) for item in settings.split())
    parameters = {name: yaml.safe_load(value) for name, value in pairs}
    return METHODS_BY_TASK[task][DEFAULT]().set_params(**parameters)


METHODS: dict[str, Callable[[], BaseEstimator]] = {
    DEFAULT: RFESVM,
    LASSO: make_lasso,
    "extra trees": make_extra_trees,
    "ANOVA filter": make_anova_filter,
    "RFECV": make_rfecv,
    ALL_FEATURES: lambda: make_standardized(SVC(kernel="linear")),
    CLASSIC: lambda: RFESVM(**CLASSIC_PARAMETERS),
}
# The second method of each task is the reference of the paired differences.
METHODS_BY_TASK: dict[str, dict[str, Callable[[], BaseEstimator]]] = {
    "binary": METHODS,
    "multiclass": {name: METHODS[name] for name in (DEFAULT, ALL_FEATURES)},
    "regression": {
        DEFAULT: RFESVR,
        LASSO: lambda: make_standardized(RangeClipper(), LassoCV(alphas=30, cv=5)),
        "ridge": lambda: make_standardized(RangeClipper(), RidgeCV(np.logspace(-3, 5, 30))),
    },
}


def get_support_mask(fitted: BaseEstimator) -> np.ndarray:
    """Return the mask of the features that a fitted method uses."""
    step = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    if isinstance(step, GridSearchCV):
        return step.best_estimator_[0].get_support()
    if isinstance(step, LogisticRegressionCV | LassoCV):
        return np.atleast_2d(step.coef_).any(axis=0)
    if hasattr(step, "get_support"):
        return step.get_support()
    return np.ones(step.n_features_in_, dtype=bool)
