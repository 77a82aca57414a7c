"""The methods that the selection benchmark compares."""

from collections.abc import Callable

import numpy as np
import yaml
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import RFECV, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rfesvm import RFESVM

DEFAULT, CLASSIC, LASSO = "rfesvm", "rfesvm, classic settings", "LASSO"
CLASSIC_PARAMETERS = {
    "C": 1.0,
    "scaling": "standard",
    "class_weight": None,
    "scoring": "accuracy",
    "size": "best",
}


def make_standardized(classifier: BaseEstimator) -> Pipeline:
    """Put median imputation and standardization before `classifier`."""
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    return make_pipeline(imputer, StandardScaler(), classifier)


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


def make_variant(settings: str) -> RFESVM:
    """Return the default selector with space-separated overrides, such as "C=1 size=8"."""
    pairs = (item.split("=", 1) for item in settings.split())
    return RFESVM(**{name: yaml.safe_load(value) for name, value in pairs})


METHODS: dict[str, Callable[[], BaseEstimator]] = {
    DEFAULT: RFESVM,
    LASSO: make_lasso,
    "extra trees": make_extra_trees,
    "ANOVA filter": make_anova_filter,
    "RFECV": make_rfecv,
    "SVM on all features": lambda: make_standardized(SVC(kernel="linear")),
    CLASSIC: lambda: RFESVM(**CLASSIC_PARAMETERS),
}


def get_support_mask(fitted: BaseEstimator) -> np.ndarray:
    """Return the mask of the features that a fitted method uses."""
    step = fitted[-1] if isinstance(fitted, Pipeline) else fitted
    if isinstance(step, GridSearchCV):
        return step.best_estimator_[0].get_support()
    if isinstance(step, LogisticRegressionCV):
        return step.coef_.any(axis=0)
    if hasattr(step, "get_support"):
        return step.get_support()
    return np.ones(step.n_features_in_, dtype=bool)
