"""Common methods, to compare on the same outer folds.

Each is a function of a `BaselineInput` that returns the test samples' decision values in the
solver's unit, and the indices of the columns that it used.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import (
    LassoCV,
    LogisticRegression,
    Ridge,
    RidgeClassifierCV,
    RidgeCV,
    lasso_path,
)
from sklearn.model_selection import PredefinedSplit

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.backend import load_backend
from rfesvm.core.folds import assign_stratified_folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem
from rfesvm.core.target import ClassTarget, Target, list_class_pairs
from rfesvm.metrics.callables import resolve_metric
from rfesvm.metrics.metric import Scorer
from rfesvm.selection.training_data import compute_f_scores
from rfesvm.selection.validation import compute_sample_weights

N_INNER_FOLDS = 3
ANOVA_SIZES = (2, 5, 10, 20, 50, 100)
N_TREES = 300
RIDGE_PENALTIES = np.logspace(-3, 5, 17)
LASSO_C_VALUES = np.logspace(-1.75, 0.75, 6)
# Newton's method for the logistic LASSO stops when no log odds move by more than the tolerance.
LOG_ODDS_TOLERANCE, MAX_NEWTON_STEPS = 0.02, 50
# The number of unused columns that may enter in one step. It makes wide tables fast.
WORKING_SET_STEP = 100

BaselineFit = tuple[Floats, Indices]


@dataclass(frozen=True)
class BaselineInput:
    """One outer fold's standardized (samples, columns). Their order does not depend on X's."""

    X: Floats
    target: Target
    groups: Indices | None
    X_test: Floats
    seed: int

    @property
    def has_classes(self) -> bool:
        return isinstance(self.target, ClassTarget)

    @cached_property
    def splits(self) -> list[tuple[Indices, Indices]]:
        """The inner (train, test) rows. A split that lacks a class on one side is omitted."""
        target = self.target
        n_folds = min(N_INNER_FOLDS, target.count_units(self.groups).min())
        folds = assign_stratified_folds(target.strata, self.groups, n_folds, None)
        return [
            split
            for split in PredefinedSplit(folds).split()
            if all(target.take_rows(rows).count_units(None).all() for rows in split)
        ]

    def choose_best(self, predict: Callable[[Indices, Indices], Any]) -> int | None:
        """Return the index of the best decision values from `predict(train, test)`, if any."""
        metric = "roc_auc" if self.has_classes else "neg_root_mean_squared_error"
        scoring, scores = resolve_metric(metric, self.target.task), []
        for train, test in self.splits:
            scorer = Scorer(scoring, self.target.take_rows(test))
            scores.append(scorer(np.array(predict(train, test))))
        return int(np.sum(scores, axis=0).round(12).argmax()) if scores else None


def ignore_convergence_warnings() -> None:
    """Silence the LASSO's solver, which stops early at penalties too weak to be chosen."""
    warnings.filterwarnings("ignore", "Objective did not converge", ConvergenceWarning)


def convert_to_pair_decisions(scores: Floats) -> Floats:
    """Return (samples, outputs) decision values for one score per sample or per class."""
    if scores.ndim == 1 or scores.shape[1] == 1:
        return scores.reshape(-1, 1)
    first, second = np.transpose(list_class_pairs(scores.shape[1]))
    return scores[:, second] - scores[:, first]


def _fit_estimator(estimator: Any, data: BaselineInput) -> BaselineFit:
    if data.has_classes:
        estimator.set_params(class_weight="balanced")
    estimator.fit(data.X, data.target.y)
    if not data.has_classes:
        scores = estimator.predict(data.X_test)
    elif hasattr(estimator, "decision_function"):
        scores = estimator.decision_function(data.X_test)
    else:
        scores = estimator.predict_proba(data.X_test)
    weights = np.atleast_2d(getattr(estimator, "coef_", np.ones(data.X.shape[1])))
    return convert_to_pair_decisions(scores), np.flatnonzero(weights.any(axis=0))


def _fit_ridge(data: BaselineInput) -> BaselineFit:
    ridge = RidgeClassifierCV() if data.has_classes else RidgeCV(scoring="neg_mean_squared_error")
    # The default, leave-one-out, would favor weak penalties if samples share a group.
    splits = data.groups is not None and data.splits
    return _fit_estimator(ridge.set_params(alphas=RIDGE_PENALTIES, cv=splits or None), data)


def _fit_trees(data: BaselineInput) -> BaselineFit:
    forest = ExtraTreesClassifier if data.has_classes else ExtraTreesRegressor
    return _fit_estimator(forest(N_TREES, max_features="sqrt", random_state=data.seed), data)


def _fit_covariates(data: BaselineInput) -> BaselineFit:
    return _fit_estimator(LogisticRegression(max_iter=1000) if data.has_classes else Ridge(), data)


def _fit_lasso(data: BaselineInput) -> BaselineFit:
    if data.has_classes:
        return _fit_logistic_lasso(data)
    # As in glmnet, the path is shorter on a wide table, where it would end by interpolating.
    smallest_ratio = 0.01 if data.X.shape[1] > len(data.X) else 0.001
    return _fit_estimator(LassoCV(eps=smallest_ratio, alphas=20, tol=1e-3, cv=data.splits), data)


def _fit_logistic_lasso(data: BaselineInput) -> BaselineFit:
    X, X_test = (np.column_stack([rows, np.ones(len(rows))]) for rows in (data.X, data.X_test))
    is_class = data.target.design.T > 0

    def fit_paths(rows: Indices | slice, C_values: Floats) -> Floats:
        """Return the (C values, columns, problems) weights: one problem, or each class's."""
        problems = is_class[1:, rows] if len(is_class) == 2 else is_class[:, rows]
        paths = [list(iter_logistic_path(X[rows], labels, C_values)) for labels in problems]
        return np.stack(paths, axis=2)

    def predict_path(train: Indices, test: Indices) -> list[Floats]:
        return [*map(convert_to_pair_decisions, X[test] @ fit_paths(train, LASSO_C_VALUES))]

    best = data.choose_best(predict_path)
    count = len(LASSO_C_VALUES) // 2 if best is None else best
    weights = fit_paths(slice(None), LASSO_C_VALUES[: count + 1])[-1]
    return convert_to_pair_decisions(X_test @ weights), np.flatnonzero(weights[:-1].any(axis=1))


def iter_logistic_path(X: Floats, is_positive: Mask, C_values: Floats) -> Iterator[Floats]:
    """Yield the weights of a class-balanced, L1-penalized logistic regression for each C.

    As in glmnet, each Newton step is a weighted LASSO, which scikit-learn solves. Its own
    logistic solver for this penalty, SAGA, is several times slower and stops before it is sparse.
    """
    balance = 0.5 / np.where(is_positive, is_positive.mean(), 1 - is_positive.mean())
    weights, log_odds = np.zeros(X.shape[1]), np.zeros(len(X))
    for C in C_values:
        for _ in range(MAX_NEWTON_STEPS):
            residuals = is_positive - (probabilities := expit(log_odds))
            priorities = np.where(weights == 0, np.abs((balance * residuals) @ X), np.inf)
            working = np.argsort(-priorities)[: np.count_nonzero(weights) + WORKING_SET_STEP]
            curvatures = np.maximum(probabilities * (1 - probabilities), 1e-4)
            roots, subset = np.sqrt(balance * curvatures), X[:, working]
            scaled, responses = roots[:, None] * subset, roots * (log_odds + residuals / curvatures)
            weights[working] = lasso_path(
                scaled,
                responses,
                alphas=[1 / (C * len(X))],
                precompute=scaled.T @ scaled,
                Xy=responses @ scaled,
                coef_init=weights[working],
                check_input=False,
            )[1][:, 0]
            previous, log_odds = log_odds, subset @ weights[working]
            if np.abs(log_odds - previous).max() < LOG_ODDS_TOLERANCE:
                break
        yield weights.copy()


def _predict_by_svm(X: Floats, target: Target, X_test: Floats) -> Floats:
    """Return the decision values of a linear SVM with C = 1 and any classes weighted equally."""
    features = np.arange(X.shape[1])
    costs = compute_sample_weights("balanced" if isinstance(target, ClassTarget) else None, target)
    starts = np.append(features, len(features))
    problem = Problem(np.ascontiguousarray(X.T), starts, target, costs, Kernel())
    fit = load_backend("native").fit(problem, features, None)
    return X_test @ (fit.coef @ X).T + fit.intercept


def _fit_svm(data: BaselineInput) -> BaselineFit:
    return _predict_by_svm(data.X, data.target, data.X_test), np.arange(data.X.shape[1])


def _fit_anova(data: BaselineInput) -> BaselineFit:
    n_columns = data.X.shape[1]
    sizes = np.unique(np.minimum(ANOVA_SIZES, n_columns))

    def iter_fits(rows: Indices, X_test: Floats, sizes: Indices) -> Iterator[BaselineFit]:
        X, target = data.X[rows], data.target.take_rows(rows)
        f_scores = compute_f_scores((X - X.mean(axis=0)).T, np.arange(n_columns + 1), target)
        for size in sizes:
            chosen = np.argsort(-f_scores, kind="stable")[:size]
            yield _predict_by_svm(X[:, chosen], target, X_test[:, chosen]), chosen

    best = data.choose_best(
        lambda train, test: [fit[0] for fit in iter_fits(train, data.X[test], sizes)]
    )
    return next(iter_fits(np.arange(len(data.X)), data.X_test, sizes[best or 0 :]))


class Baseline(NamedTuple):
    """`description` has the fields of `DESCRIPTION_TERMS`."""

    fit: Callable[[BaselineInput], BaselineFit]
    label: str  # a noun phrase for the middle of a sentence
    description: str


DESCRIPTION_TERMS = {
    "classification": {
        "regression": "logistic regression with balanced class weights",
        "multiclass": " (one-vs-rest beyond two classes)",
        "weights": " with balanced class weights",
        "tuning": f"chosen by the AUC in {N_INNER_FOLDS} inner folds",
    },
    "regression": {
        "regression": "linear regression",
        "multiclass": "",
        "weights": "",
        "tuning": f"chosen by the squared error in {N_INNER_FOLDS} inner folds",
    },
}
BASELINES = {
    "all_features": Baseline(_fit_svm, "the SVM on all features", "a linear SVM (C = 1){weights}"),
    "lasso": Baseline(
        _fit_lasso, "LASSO", "L1-penalized {regression}{multiclass}, with the penalty {tuning}"
    ),
    "ridge": Baseline(
        _fit_ridge, "ridge regression", "least squares{weights}, with a cross-validated L2 penalty"
    ),
    "anova": Baseline(
        _fit_anova,
        "the ANOVA filter",
        "a linear SVM (C = 1){weights} on the features of highest F, with their number {tuning}",
    ),
    "extra_trees": Baseline(
        _fit_trees, "extra trees", f"{N_TREES} extremely randomized trees{{weights}}"
    ),
    "covariates": Baseline(
        _fit_covariates,
        "the model on the covariates alone",
        "L2-penalized {regression} on the kept features and the confounds",
    ),
}
