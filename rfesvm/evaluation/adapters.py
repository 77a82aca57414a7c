"""One interface for the estimators that a nested estimate evaluates."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NotRequired, Self, TypedDict

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import _safe_indexing, check_consistent_length, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from rfesvm.calibration import Calibration
from rfesvm.core.arrays import Floats, Indices, Mask
from rfesvm.core.backend import Parallelism, load_backend
from rfesvm.core.target import ClassTarget, Target, TaskName
from rfesvm.errors import InputError
from rfesvm.evaluation.baselines import convert_to_pair_decisions
from rfesvm.evaluation.results import SizeCurve
from rfesvm.evaluation.scoring.performance import encode_labels
from rfesvm.model import Model
from rfesvm.preprocessing.table import convert_data_frame, convert_to_table
from rfesvm.selection.validation import build_training_target, find_columns, find_positive_class
from rfesvm.selector import BaseRFE


class ModelOutcome(TypedDict):
    """One fitted model's predictions for a fold's test samples. It survives JSON exactly."""

    decisions: list[list[float]]  # (samples, outputs); an outcome is in the label's unit
    predicted: NotRequired[list[int]]  # class codes, if they may not follow from `decisions`
    probabilities: NotRequired[list[list[float]]]
    features: NotRequired[list[int]]  # the columns that it uses
    size: NotRequired[int]
    ranking: NotRequired[list[int]]
    size_curve: NotRequired[SizeCurve]
    notes: NotRequired[list[list[Any]]]  # the arguments of `Note.restore`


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
    """Evaluates any scikit-learn classifier or regressor. The constructor validates the input.

    `table` is `X` with its column types inferred once, so that a categorical column is categorical
    in every training set. It is None when `X` is not a table, such as a list of documents.
    """

    parallelism: Parallelism = "processes"
    n_jobs: int | None = None
    harmonize = False
    imbalance_advice = ""

    def __init__(self, estimator: Any, X: Any, y: Any, positive: Any) -> None:
        is_estimator = isinstance(estimator, BaseEstimator)
        if not is_estimator or not (is_classifier(estimator) or is_regressor(estimator)):
            raise InputError(
                f"selector must be a scikit-learn classifier or regressor; got {estimator!r}."
            )
        if get_tags(estimator).input_tags.pairwise:
            raise InputError("selector must take features; a precomputed kernel cannot be nested.")
        check_consistent_length(X, y)
        self.estimator, (self._X,) = clone(estimator), indexable(X)
        task: TaskName = "regression" if is_regressor(estimator) else "classification"
        self.target = _build_target(y, task, positive)
        self.keep: list[int] = []
        self.confounds: list[int] = []
        self.table: Any = None
        self.names: list[str] = []
        self.selectable_mask: Mask = np.empty(0, dtype=bool)
        values = X.toarray() if issparse(X) else _convert_values(X)
        if values.ndim == 2:
            unnamed = (f"x{index}" for index in range(values.shape[1]))
            self.names = [*map(str, getattr(values, "columns", unnamed))]
            self.selectable_mask = np.ones(len(self.names), dtype=bool)
            with suppress(InputError):  # a column type that only the estimator can use
                self.table, self.selectable_mask = _infer_column_types(values, self.names)
        self.columns: Indices = np.arange(len(self.names))  # those that the estimator receives

    @property
    def can_select(self) -> bool:
        """Whether a part of the estimator has a support mask."""
        return any(hasattr(part, "get_support") for part in _list_parts(self.estimator))

    def restrict(self, columns: Indices) -> Self:
        """Return the same procedure on `columns` alone, with the same confounds."""
        restricted = copy(self)
        restricted.columns = np.union1d(columns, self.confounds).astype(np.intp)
        return restricted

    def fit(self, fold: Fold, check_cancelled: Callable[[], None]) -> Any:
        """Return a clone that is fitted on the training rows."""
        estimator, X = clone(self.estimator), self._take_rows(fold.train)
        metadata = {
            name: values
            for name, values in (("groups", fold.groups), ("sites", fold.train_sites))
            if values is not None and _request_metadata(estimator, name)
        }
        with config_context(enable_metadata_routing=bool(metadata) or None):
            return estimator.fit(X, fold.labels, **metadata)

    def predict(self, fitted: Any, fold: Fold) -> ModelOutcome:
        """Return the outcome of `fitted` on the test rows."""
        X, steps = self._take_rows(fold.test), list(_iter_fitted_steps(fitted))

        # A search passes no metadata when it predicts, so its best estimator takes its place.
        pipeline = make_pipeline(*steps)
        has_sites = fold.test_sites is not None and any(
            has_fit_parameter(step, "sites") for step in steps
        )

        def call_method(name: str) -> Any:
            if not has_sites or not get_routing_for_object(pipeline).consumes(name, ["sites"]):
                return getattr(fitted, name)(X)
            with config_context(enable_metadata_routing=True):
                return getattr(pipeline, name)(X, sites=fold.test_sites)

        outcome = ModelOutcome(decisions=[])
        scores = call_method("predict")
        if isinstance(self.target, ClassTarget):
            outcome["predicted"] = np.searchsorted(self.target.classes, scores).tolist()
            scores = np.eye(self.target.n_classes)[outcome["predicted"]]
            if hasattr(fitted, "predict_proba"):
                outcome["probabilities"] = (scores := call_method("predict_proba")).tolist()
            if hasattr(fitted, "decision_function"):
                scores = call_method("decision_function")
        is_pairwise = getattr(steps[-1], "decision_function_shape", None) == "ovo"
        # scikit-learn's pairwise values are positive for the pair's first class.
        decisions = (
            -scores if is_pairwise and scores.ndim == 2 else convert_to_pair_decisions(scores)
        )
        outcome["decisions"] = decisions.tolist()
        if subsets := self.list_subsets(fitted):
            outcome["features"] = subsets[0]
        return outcome

    def predict_by_size(self, fitted: Any, fold: Fold) -> list[ModelOutcome]:
        """Return the outcomes of subsets by ascending size, if `fitted` has them."""
        return []

    def list_subsets(self, fitted: Any) -> list[list[int]]:
        """Return the chosen subset, and then any of other sizes. Empty without a support mask."""
        features = _find_selected_features(fitted, len(self.columns))
        return [] if features is None else [self.columns[features].tolist()]

    def _take_rows(self, rows: Indices) -> Any:
        X = _safe_indexing(self._X, rows)
        return (
            X if len(self.columns) == len(self.names) else _safe_indexing(X, self.columns, axis=1)
        )


class SelectorAdapter(EstimatorAdapter):
    """Evaluates an `RFESVM` or `RFESVR`, which can be cancelled and has a model for each size."""

    def __init__(
        self, selector: BaseRFE, X: Any, y: Any, groups: Any, sites: Any, positive: Any
    ) -> None:
        cv = selector.cv
        if isinstance(cv, PredefinedSplit) or (np.iterable(cv) and not isinstance(cv, str)):
            raise InputError(
                "A cv of fixed splits cannot be nested: its indices refer to the whole table, not "
                "to an outer training set. Use loo, kfold or a splitter."
            )
        positive = getattr(selector, "positive", None) if positive is None else positive
        self.target = _build_target(y, selector.task, positive)
        template = clone(selector).set_params(**{} if positive is None else {"positive": positive})
        # Starting a fit validates the parameters and the data.
        probe = clone(template)
        probe.iter_fit(X, y, groups, sites=sites).close()
        self.names, values = probe.feature_labels_.tolist(), _convert_values(X)
        columns = list(getattr(values, "columns", self.names))
        self.keep = find_columns("keep", selector.keep, columns).tolist()
        self.confounds = find_columns("confounds", selector.confounds, columns).tolist()
        self.estimator = template.set_params(keep=self.keep, confounds=self.confounds, n_jobs=1)
        self.n_jobs, self.harmonize = selector.n_jobs, selector.harmonization != "none"
        # The sigmoid kernel is not convex, so scikit-learn solves it and holds the GIL.
        if selector.kernel != "sigmoid":
            self.parallelism = load_backend(selector.backend, selector.backend_options).parallelism
        if not getattr(selector, "class_weight", None):
            self.imbalance_advice = " class_weight=balanced may help."
        self.table, self.selectable_mask = _infer_column_types(values, self.names)
        self._X, self.columns = self.table, np.arange(len(self.names))
        self.selectable_mask[self.keep + self.confounds] = False

    def restrict(self, columns: Indices) -> Self:
        restricted = super().restrict(columns)
        keep, confounds = (
            np.flatnonzero(np.isin(restricted.columns, indices)).tolist()
            for indices in (self.keep, self.confounds)
        )
        size: Any = self.estimator.size
        if not isinstance(size, str):
            size = np.minimum(size, self.selectable_mask[columns].sum() + len(keep)).tolist()
        parameters = {"keep": keep, "confounds": confounds, "size": size}
        restricted.estimator = clone(self.estimator).set_params(**parameters)
        return restricted

    def fit(self, fold: Fold, check_cancelled: Callable[[], None]) -> BaseRFE:
        selector: BaseRFE = clone(self.estimator)
        X = self._take_rows(fold.train)
        rounds = selector.iter_fit(
            # An array is column-major, so that the fit need not copy it.
            np.asfortranarray(X) if isinstance(X, np.ndarray) else X,
            fold.labels,
            fold.groups,
            on_progress=lambda fraction: check_cancelled(),
            sites=fold.train_sites,
            outer_fold=True,
        )
        with closing(rounds):
            for _ in rounds:
                check_cancelled()
        return selector

    def predict(self, fitted: BaseRFE, fold: Fold) -> ModelOutcome:
        model, X = fitted.model_, self._take_rows(fold.test)
        decisions = compute_decisions(model, X, fold.test_sites)
        notes = [note for note in fitted.notes_ if note.kind != "features"]
        outcome = ModelOutcome(
            decisions=decisions.tolist(),
            features=self.list_subsets(fitted)[0],
            ranking=fitted.ranking_.tolist(),
            notes=[[str(note), note.kind, note.redacted] for note in notes],
        )
        if (probabilities := compute_probabilities(model, decisions)) is not None:
            outcome["probabilities"] = probabilities.tolist()
        if curve := fitted.size_curve_:
            outcome["size_curve"] = SizeCurve(sizes=curve.sizes, scores=curve.scores)
        return outcome

    def predict_by_size(self, fitted: BaseRFE, fold: Fold) -> list[ModelOutcome]:
        full_model, outcomes = fitted.full_model_, []
        standardized = full_model.standardize(self._take_rows(fold.test), fold.test_sites)
        widths = np.diff(full_model.preprocessor.features.starts)
        features = np.repeat(full_model.positions[: len(widths)], widths)  # of each column
        for size, model in fitted.fit_models_by_size().items():
            decisions = model.apply_svm(standardized[:, np.isin(features, model.positions)])
            scaled = scale_decisions(model.target, decisions)
            outcomes.append(ModelOutcome(decisions=scaled.tolist(), size=size))
        # This one is also a baseline. Listing every subset would take much memory on wide data.
        outcomes[-1]["features"] = np.unique(features).tolist()
        return outcomes

    def list_subsets(self, fitted: BaseRFE) -> list[list[int]]:
        *subsets, _ = fitted.support_, *fitted.subsets_by_size_.values()
        return [self.columns[subset].tolist() for subset in subsets]


def compute_decisions(model: Model, X: Any, sites: Any) -> Floats:
    """Return the decision values, with a continuous outcome in the label's unit."""
    return scale_decisions(model.target, model.compute_decisions(X, sites))


def scale_decisions(target: Target, decisions: Floats) -> Floats:
    """Convert the solver's decision values of a continuous outcome to the label's unit."""
    return decisions if isinstance(target, ClassTarget) else target.decode_labels(decisions)


def compute_probabilities(model: Model, decisions: Floats) -> Floats | None:
    """Return the class probabilities, if `model` has them."""
    calibration = model.calibration
    return calibration.predict_proba(decisions) if isinstance(calibration, Calibration) else None


def _build_target(y: Any, task: TaskName, positive: Any) -> Target:
    labels = np.asarray(y).ravel()
    target = build_training_target(labels, None, task)[0]
    if isinstance(target, ClassTarget):
        return replace(target, positive=find_positive_class(positive, target.classes))
    if positive is not None:
        raise InputError(f"positive applies only to classes; got {positive!r} for regression.")
    return encode_labels(labels, task)


def _convert_values(X: Any) -> np.ndarray | pd.DataFrame:
    X = convert_data_frame(X)
    return X if isinstance(X, pd.DataFrame) else np.asarray(X)


def _infer_column_types(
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


def _list_parts(estimator: Any) -> list[Any]:
    """Return the estimator and the values of its parameters at any depth, splitters included."""
    parts = [estimator, *estimator.get_params().values()]
    return [part for part in parts if not isinstance(part, type)]


def _request_metadata(estimator: Any, name: str) -> bool:
    """Request `name` for each `fit` that takes it. Return whether any part will receive it."""
    is_consumed = False
    with config_context(enable_metadata_routing=True):
        for part in _list_parts(estimator):
            if hasattr(part, "set_fit_request") and has_fit_parameter(part, name):
                part.set_fit_request(**{name: True})
                is_consumed = True
            elif hasattr(part, "get_n_splits"):
                is_consumed |= bool(get_routing_for_object(part).consumes("split", [name]))
    return is_consumed


def _iter_fitted_steps(fitted: Any) -> Iterator[Any]:
    """Yield the estimators inside nested pipelines and searches, in the order of the data flow."""
    if isinstance(fitted, Pipeline):
        for _, step in fitted.steps:
            if step is not None and not isinstance(step, str):
                yield from _iter_fitted_steps(step)
    elif hasattr(fitted, "best_estimator_"):
        if np.isnan(getattr(fitted, "best_score_", 0)):
            raise InputError(
                f"Every candidate of {type(fitted).__name__} scored NaN, so it chose the first. A "
                "named scorer cannot pass sites to a harmonized model: use scoring=None."
            )
        yield from _iter_fitted_steps(fitted.best_estimator_)
    else:
        yield fitted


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
