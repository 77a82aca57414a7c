"""One interface for the estimators that a nested estimate evaluates."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_consistent_length, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.backend import Parallelism, load_backend
from rfesvm.core.one_vs_one import list_class_pairs, predict_by_vote
from rfesvm.errors import InputError
from rfesvm.evaluation.baselines import BASELINES
from rfesvm.evaluation.outcomes import ModelOutcome
from rfesvm.evaluation.results import SizeCurve
from rfesvm.model import Model
from rfesvm.preprocessing import get_default_positive_class
from rfesvm.preprocessing.table import convert_to_table
from rfesvm.selection.diagnostics import describe_constant_columns, describe_unadjusted_features
from rfesvm.selection.validation import encode_labels, find_class, find_columns
from rfesvm.selector import RFESVM

# The openings of notes that list features. The final fit gives these, with the real column names.
FEATURE_LIST_NOTES = tuple(
    describe(["x0"])[0].partition(":")[0]
    for describe in (describe_constant_columns, describe_unadjusted_features)
)


@dataclass(frozen=True)
class Fold:
    """The rows of one outer fold. The test rows' labels are not part of it."""

    train: Indices
    test: Indices
    labels: np.ndarray
    groups: Indices | None
    train_sites: np.ndarray | None
    test_sites: np.ndarray | None


class EstimatorAdapter:
    """Evaluates any scikit-learn classifier. The constructor validates the input.

    `table` is `X` with its column types settled once, so that a categorical column is categorical
    in every training set. It is None when `X` is not a table, such as a list of documents.
    """

    parallelism: Parallelism = "processes"
    subject = "The model"
    all_features_description = BASELINES["all_features"].description
    imbalance_advice = ""

    def __init__(self, estimator: Any, X: Any, y: np.ndarray, positive: Any) -> None:
        if not isinstance(estimator, BaseEstimator) or not is_classifier(estimator):
            raise InputError(f"selector must be a scikit-learn classifier; got {estimator!r}.")
        if get_tags(estimator).input_tags.pairwise:
            raise InputError("selector must take features; a precomputed kernel cannot be nested.")
        check_consistent_length(X, y)
        self.estimator, (self._X,) = clone(estimator), indexable(X)
        self.n_jobs: int | None = None
        self.keep: list[int] = []
        self.confounds: list[int] = []
        self.harmonize = False
        self.positive_code = _find_positive_code(positive, encode_labels(y, None)[0])
        self.table: np.ndarray | pd.DataFrame | None = None
        self.names: list[str] = []
        self.selectable_mask: Mask = np.empty(0, dtype=bool)
        values = X if isinstance(X, pd.DataFrame) else X.toarray() if issparse(X) else np.asarray(X)
        if values.ndim == 2:
            unnamed = (f"x{index}" for index in range(values.shape[1]))
            self.names = [*map(str, getattr(values, "columns", unnamed))]
            self.selectable_mask = np.ones(len(self.names), dtype=bool)
            with suppress(InputError):  # a column type that only the estimator can use
                self.table, self.selectable_mask = _settle_column_types(values, self.names)

    def evaluate_fold(
        self, fold: Fold, check_cancelled: Callable[[], None]
    ) -> tuple[ModelOutcome, ModelOutcome | None]:
        """Return the outcome of a fresh fit and, if that fit provides it, of `all_features`."""
        metadata = {
            key: values
            for name, values in (("groups", fold.groups), ("sites", fold.train_sites))
            if values is not None
            for key in _list_fit_keys(self.estimator, name)
        }
        X_train, X_test = (_safe_indexing(self._X, rows) for rows in (fold.train, fold.test))
        fitted = clone(self.estimator).fit(X_train, fold.labels, **metadata)
        classes = np.unique(fold.labels)
        predicted = np.searchsorted(classes, fitted.predict(X_test))
        probabilities = fitted.predict_proba(X_test) if hasattr(fitted, "predict_proba") else None
        if hasattr(fitted, "decision_function"):
            scores = fitted.decision_function(X_test)
        else:
            scores = np.eye(len(classes))[predicted] if probabilities is None else probabilities
        if scores.ndim == 2 and _has_pairwise_decisions(fitted):
            decisions = -scores  # scikit-learn's are positive for the pair's first class
        else:
            decisions = convert_to_pair_decisions(scores)
        features = _find_selected_features(fitted, len(self.names))
        outcome = ModelOutcome(
            predicted.tolist(),
            decisions.tolist(),
            None if features is None else features.tolist(),
            None if probabilities is None else probabilities.tolist(),
        )
        return outcome, None


class SelectorAdapter(EstimatorAdapter):
    """Evaluates an `RFESVM`, which can be cancelled within a fit and has its own baseline."""

    subject = "Selection"
    all_features_description = "the same SVM and preprocessing, without selection"
    table: np.ndarray | pd.DataFrame

    def __init__(
        self, selector: RFESVM, X: Any, y: np.ndarray, groups: Any, sites: Any, positive: Any
    ) -> None:
        cv = selector.cv
        if isinstance(cv, PredefinedSplit) or (np.iterable(cv) and not isinstance(cv, str)):
            raise InputError(
                "A cv of fixed splits cannot be nested: its indices refer to the whole table, not "
                "to an outer training set. Use loo, kfold or a splitter."
            )
        template = clone(selector)
        if positive is not None:
            template.set_params(positive=positive)
        # Starting a fit validates the parameters and the data.
        probe = clone(template)
        probe.iter_fit(X, y, groups, sites=sites).close()
        self.names = probe.feature_labels_.tolist()
        self.positive_code = _find_positive_code(probe.positive_, probe.classes_)
        columns = X.columns.tolist() if isinstance(X, pd.DataFrame) else self.names
        self.keep = find_columns("keep", selector.keep, columns).tolist()
        self.confounds = find_columns("confounds", selector.confounds, columns).tolist()
        self.estimator = template.set_params(keep=self.keep, confounds=self.confounds, n_jobs=1)
        self.n_jobs, self.harmonize = selector.n_jobs, selector.harmonization != "none"
        # The sigmoid kernel is not convex, so scikit-learn solves it and holds the GIL.
        if selector.kernel != "sigmoid":
            self.parallelism = load_backend(selector.backend, selector.backend_options).parallelism
        self.imbalance_advice = "" if selector.class_weight else " class_weight=balanced may help."
        values = X if isinstance(X, pd.DataFrame) else np.asarray(X)
        self.table, self.selectable_mask = _settle_column_types(values, self.names)
        self.selectable_mask[self.keep + self.confounds] = False

    def evaluate_fold(
        self, fold: Fold, check_cancelled: Callable[[], None]
    ) -> tuple[ModelOutcome, ModelOutcome]:
        """Return the outcomes of the selected subset and of all features."""
        selector: RFESVM = clone(self.estimator)
        rounds = selector.iter_fit(
            take_rows(self.table, fold.train),
            fold.labels,
            fold.groups,
            on_progress=lambda fraction: check_cancelled(),
            sites=fold.train_sites,
        )
        with closing(rounds):
            for _ in rounds:
                check_cancelled()
        X_test = take_rows(self.table, fold.test)
        curve = selector.size_curve_
        outcome = self._predict_fold(
            selector.model_,
            X_test,
            fold,
            ranking=selector.ranking_.tolist(),
            size_curve=curve and SizeCurve(sizes=curve.sizes, scores=curve.scores),
            notes=[note for note in selector.notes_ if not note.startswith(FEATURE_LIST_NOTES)],
        )
        return outcome, self._predict_fold(selector.full_model_, X_test, fold)

    def _predict_fold(self, model: Model, X_test: Any, fold: Fold, **details: Any) -> ModelOutcome:
        decisions, calibration = model.pair_decisions(X_test, fold.test_sites), model.calibration
        return ModelOutcome(
            predict_by_vote(decisions, len(model.classes)).tolist(),
            decisions.tolist(),
            np.setdiff1d(model.positions, self.confounds).tolist(),
            None if calibration is None else calibration.predict_proba(decisions).tolist(),
            **details,
        )


def take_rows(table: np.ndarray | pd.DataFrame, rows: Indices) -> np.ndarray | pd.DataFrame:
    """Return `rows` of `table`. An array is column-major, so that a fit need not copy it."""
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else np.asfortranarray(table[rows])


def convert_to_pair_decisions(scores: Floats) -> Floats:
    """Return (samples, class pairs) decision values for one score per sample or per class."""
    if scores.ndim == 1:
        return scores[:, None]
    first, second = np.transpose(list_class_pairs(scores.shape[1]))
    return scores[:, second] - scores[:, first]


def _settle_column_types(
    X: np.ndarray | pd.DataFrame, names: list[str]
) -> tuple[np.ndarray | pd.DataFrame, Mask]:
    """Return `X` as floats and categoricals, and which of its columns vary."""
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else {X.dtype}
    is_float = dtypes == {np.dtype(float)}
    table = convert_to_table(np.asarray(X) if is_float else X, names)
    varies = np.fmax.reduce(table.numbers, axis=1) > np.fmin.reduce(table.numbers, axis=1)
    if not table.texts:
        # `table.numbers` is a copy of a row-major X, which would stay in memory beside it.
        return np.asarray(X) if is_float else table.numbers.T, varies
    frame = pd.DataFrame(table.numbers.T, columns=names)
    for name, cells in table.texts.items():
        frame[name] = pd.Categorical(cells)
        varies[names.index(name)] = frame[name].nunique() > 1
    return frame, varies


def _find_positive_code(positive: Any, classes: np.ndarray) -> int | None:
    if len(classes) == 2:
        label = get_default_positive_class(classes.tolist()) if positive is None else positive
        return find_class("positive", label, classes)
    if positive is not None:
        raise InputError(f"positive needs 2 classes; got {len(classes)}.")
    return None


def _list_fit_keys(estimator: Any, name: str) -> list[str]:
    """Return the `fit` keywords that deliver the metadata `name` to every part that takes it."""
    if isinstance(estimator, Pipeline):
        return [
            f"{step_name}__{key}"
            for step_name, step in estimator.steps
            for key in _list_fit_keys(step, name)
        ]
    splitter_needs_it = get_routing_for_object(getattr(estimator, "cv", None)).consumes(
        "split", [name]
    )
    return [name] if has_fit_parameter(estimator, name) or splitter_needs_it else []


def _iter_fitted_steps(fitted: Any) -> Iterator[Any]:
    """Yield the estimators inside nested pipelines and searches, in the order of the data flow."""
    if isinstance(fitted, Pipeline):
        for _, step in fitted.steps:
            if step is not None and not isinstance(step, str):
                yield from _iter_fitted_steps(step)
    elif hasattr(fitted, "best_estimator_"):
        yield from _iter_fitted_steps(fitted.best_estimator_)
    else:
        yield fitted


def _has_pairwise_decisions(fitted: Any) -> bool:
    *_, classifier = _iter_fitted_steps(fitted)
    return getattr(classifier, "decision_function_shape", None) == "ovo"


def _find_selected_features(fitted: Any, n_features: int) -> Indices | None:
    """Return the input columns that pass every support mask, or None if there is no such mask.

    A step that derives new features, such as PCA, ends the trace.
    """
    columns, selected = np.arange(n_features), None
    for step in _iter_fitted_steps(fitted):
        if hasattr(step, "get_support"):
            if len(mask := step.get_support()) != len(columns):
                break
            selected = columns = columns[mask]
        elif hasattr(step, "get_feature_names_out"):
            unnamed = [f"x{index}" for index in range(len(columns))]
            inputs = pd.Index(getattr(step, "feature_names_in_", unnamed))
            sources = inputs.get_indexer(step.get_feature_names_out())
            if (sources < 0).any():
                break
            columns = columns[sources]
    return selected
