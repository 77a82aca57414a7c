"""The scikit-learn estimators: parameters, input validation and fitted attributes."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from rfesvm.core.arrays import Floats, Mask
from rfesvm.core.folds import KFold, draw_seed
from rfesvm.core.target import ClassTarget, ContinuousTarget, Target, TaskName
from rfesvm.errors import InputError
from rfesvm.model import Model
from rfesvm.preprocessing.table import convert_data_frame, convert_to_table
from rfesvm.selection import validation
from rfesvm.selection.history import Round, build_history_table, rank_features
from rfesvm.selection.procedure import SelectionProcedure
from rfesvm.selection.training_data import TrainingData
from rfesvm.settings.declaration import validate_settings
from rfesvm.settings.search import SearchSettings

_DEFAULTS = SearchSettings()


@dataclass(eq=False, repr=False)
class BaseRFE(SelectorMixin, BaseEstimator):
    """The implementation of `RFESVM` and `RFESVR`.

    Attributes
    ----------
    task : {"classification", "regression"}
        The kind of label that the subclass takes.
    """

    task: ClassVar[TaskName]
    # Under scikit-learn's metadata routing, these arrive without a call to set_fit_request.
    __metadata_request__fit: ClassVar = {"groups": True, "sites": True}
    __metadata_request__predict: ClassVar = {"sites": True}
    __metadata_request__score: ClassVar = {"sites": True}

    kernel: str = _DEFAULTS.kernel
    _: KW_ONLY
    C: Any = _DEFAULTS.C
    gamma: Any = _DEFAULTS.gamma
    degree: int = _DEFAULTS.degree
    coef0: float | None = _DEFAULTS.coef0
    scaling: str = _DEFAULTS.scaling
    harmonization: str = _DEFAULTS.harmonization
    strategy: Any = _DEFAULTS.strategy
    step: float | None = _DEFAULTS.step
    strategy_options: Any = _DEFAULTS.strategy_options
    size: Any = _DEFAULTS.size
    cv: Any = _DEFAULTS.cv
    ties: str = _DEFAULTS.ties
    keep: Any = None
    confounds: Any = None
    backend: Any = _DEFAULTS.backend
    backend_options: Any = _DEFAULTS.backend_options
    random_state: Any = _DEFAULTS.random_state
    n_jobs: int | None = _DEFAULTS.n_jobs

    @classmethod
    def from_settings(
        cls, settings: SearchSettings, keep: Any = None, confounds: Any = None
    ) -> Self:
        """Build the selector that the command runs.

        Parameters
        ----------
        settings : SearchSettings
            The values of the parameters.
        keep, confounds : list of names or indices, default=None
            The parameters that name columns.

        Returns
        -------
        self
            An unfitted selector.
        """
        settings = settings.resolve_task(cls.task)
        if settings.cv == "kfold":
            settings = replace(settings, cv=KFold(settings.cv_folds, settings.cv_repeats))
        values = {name: getattr(settings, name) for name in cls._list_setting_names()}
        return cls(**values, keep=keep, confounds=confounds)

    def fit(self, X: Any, y: Any, groups: Any = None, sites: Any = None) -> Self:
        """Search for a subset, and fit the final SVM on it.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Numeric or categorical columns, which may have missing values.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            The rows of one group stay on one side of every split.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        self
            The fitted selector.
        """
        for _ in self.iter_fit(X, y, groups, sites=sites):
            pass
        return self

    def iter_fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        replay: Iterable[Floats] = (),
        on_progress: Callable[[float], None] | None = None,
        *,
        sites: Any = None,
        outer_fold: bool = False,
    ) -> Generator[Round, None, None]:
        """Validate the input immediately, and return `fit` as a generator of its rounds.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            As for `fit`.
        y : array-like of shape (n_samples,)
            As for `fit`.
        groups : array-like of shape (n_samples,), default=None
            As for `fit`.
        replay : iterable of ndarray, default=()
            The `scores` of the rounds that an interrupted call yielded. Those rounds are yielded
            again without being scored.
        on_progress : callable, default=None
            Receives the completed fraction of the fit, also within a round.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.
        outer_fold : bool, default=False
            If True, the same subset is selected, but rounds that decide nothing have the score
            NaN, `held_out_` is None, and the data is retained for `fit_models_by_size`.
            `groups` must already join any duplicate rows.

        Returns
        -------
        generator of Round
            The rounds. Those marked as `tuning` come first and are not part of the result: they
            belong to an inner fold, or to the search for one of several values of C and gamma.
        """
        parameters = {name: getattr(self, name) for name in self._list_setting_names()}
        validate_settings(settings := SearchSettings(**parameters))
        self.__dict__.pop("model_", None)
        data = self._validate_training_data(X, y, groups, sites)
        seed = draw_seed(self.random_state)
        procedure = SelectionProcedure(settings.resolve_task(self.task), data, seed, outer_fold)
        return self._iter_and_store(procedure, procedure.iter_rounds(replay, on_progress))

    def fit_models_by_size(self) -> dict[int, Model]:
        """Fit a model on each of `subsets_by_size_`, after ``iter_fit(outer_fold=True)``.

        Returns
        -------
        dict of int to Model
            By ascending size, each with the C that suits its size. None is calibrated.
        """
        check_is_fitted(self)
        if self._procedure is None:
            raise ValueError("fit_models_by_size requires a fit with outer_fold=True.")
        return self._procedure.fit_models_by_size()

    def transform(self, X: Any) -> Any:
        """Return the selected columns as they were given, without preprocessing.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.

        Returns
        -------
        array-like of shape (n_samples, n_selected)
            The selected columns.
        """
        check_is_fitted(self)
        return super().transform(self._align_columns(X))

    def predict(self, X: Any, sites: Any = None) -> np.ndarray:
        """Predict the labels.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predicted labels.
        """
        X = self._validate_new_data(X)
        return self.model_.predict(X, sites)

    def get_calibrated_model(self) -> Model:
        """Return `model_` with a calibration fitted on inner held-out decision values.

        With ``size="cv"`` this is `model_` itself. Otherwise the first call runs the inner folds.

        Returns
        -------
        Model
            The pipeline on the selected features, with `predict_proba` or `predict_interval`.
        """
        check_is_fitted(self)
        return self._lazy_calibration.calibrated_model if self._lazy_calibration else self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def _validate_training_data(self, X: Any, y: Any, groups: Any, sites: Any) -> TrainingData:
        X = _validate_table(X)
        validate_data(self, X, y, skip_check_array=True)
        y = np.asarray(y)
        y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(y, warn=True)
        if X.shape[0] != len(y):
            check_consistent_length(X, y)
        names = self._store_column_names(X)
        target, groups = validation.build_training_target(y, groups, self.task)
        self.target_ = self._apply_label_parameters(target)
        keep = validation.find_columns("keep", self.keep, names)
        confounds = validation.find_columns("confounds", self.confounds, names)
        if overlap := set(keep) & set(confounds):
            raise InputError(f"{names[min(overlap)]!r} is in both keep and confounds.")
        table = convert_to_table(X, self.feature_labels_.tolist())
        sites = validation.validate_sites(self.harmonization, sites, len(y))
        return TrainingData(table, self.target_, groups, sites, keep, confounds)

    def _store_column_names(self, X: Any) -> list[Any]:
        """Set `feature_labels_`, and return the names that `keep` and `confounds` may use."""
        # scikit-learn records and checks only names that are strings.
        has_other_names = isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_")
        self._non_string_names = X.columns if has_other_names else None
        is_frame = isinstance(X, pd.DataFrame)
        names = X.columns.tolist() if is_frame else [f"x{index}" for index in range(X.shape[1])]
        self.feature_labels_ = np.array([str(name) for name in names], dtype=object)
        return names

    def _align_columns(self, X: Any) -> Any:
        """Reorder a DataFrame's columns to the training order, if their names are not strings."""
        expected = self._non_string_names
        if expected is None or not isinstance(X, pd.DataFrame) or X.columns.equals(expected):
            return X
        if len(missing := expected.difference(X.columns, sort=False)):
            raise InputError(f"X lacks the column {missing.tolist()[0]!r}, which fit received.")
        return X[expected]

    def _validate_new_data(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._align_columns(_validate_table(X))
        validate_data(self, X, reset=False, skip_check_array=True)
        return X if hasattr(self, "feature_names_in_") else np.asarray(X)

    @classmethod
    def _list_setting_names(cls) -> set[str]:
        return {field.name for field in fields(cls)} - {"keep", "confounds"}

    @abstractmethod
    def _apply_label_parameters(self, target: Any) -> Target:
        """Return `target` with the parameters that concern the labels."""

    def _iter_and_store(
        self, procedure: SelectionProcedure, rounds: Iterable[Round]
    ) -> Generator[Round, None, None]:
        yield from rounds
        chosen, preprocessed = procedure.chosen, procedure.preprocessed
        self.support_ = np.isin(np.arange(self.n_features_in_), chosen.features)
        self.rounds_, self.chosen_round_ = procedure.rounds, chosen.number
        self.search_score_, self.size_curve_ = chosen.score, procedure.size_curve
        self.ranking_ = rank_features(self.rounds_, self.support_)
        self.history_ = build_history_table(self.rounds_, self.feature_labels_.tolist())
        self.subsets_by_size_ = {
            size: np.sort(preprocessed.table_indices[features])
            for size, (features, _) in procedure.subsets_by_size.items()
        }
        self.held_out_ = None if procedure.is_outer_fold else procedure.tabulate_held_out()
        self.C_, self.gamma_, self.full_model_ = procedure.C, procedure.gamma, procedure.full_model
        self.constant_features_ = preprocessed.constant_features
        self.notes_ = procedure.list_notes()
        self.description_ = procedure.describe_search(getattr(self, "positive_", None))
        self._procedure = procedure if procedure.is_outer_fold else None
        self.model_, self._lazy_calibration = procedure.build_final_model()


@dataclass(eq=False, repr=False, kw_only=True)
class RFESVM(ClassifierMixin, BaseRFE):
    """Select the features that an SVM needs, and classify with them.

    Imputation, one-hot encoding, confound removal and scaling are fitted inside `fit`, so
    resampling this estimator leaks nothing. `search_score_` is optimistic; report
    `nested_estimate` instead.

    Parameters
    ----------
    kernel : {"linear", "rbf", "poly", "sigmoid"}, default="linear"
        The SVM's kernel.
    C : "auto", float or list of float, default="auto"
        The SVM's cost. "auto" lets inner cross-validation choose between a strong and a weak
        regularization; with the linear kernel, C is inversely proportional to the subset's size.
        A list is tuned: by inner cross-validation with ``size="cv"``, and otherwise by the score of
        one search for each value.
    gamma : "auto", float or list, default="auto"
        The kernel's scale. "auto" is 1 / (columns in the subset being scored). A list is tuned.
    degree : int, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=None
        The kernel's constant. None is 1 for "poly" and 0 for "sigmoid".
    scaling : {"blended", "quantile", "log", "standard"}, default="blended"
        The transform before standardization. "quantile" is the normal scores of the training
        ranks, "blended" adds to them the z-scores clipped to ±3, and "standard" is none.
    harmonization : {"none", "combat"}, default="none"
        "combat" removes the effects of `sites`, without using the labels.
    strategy : str or Strategy, default="hybrid"
        "hybrid", "backward", "weights", "floating", "forward", an installed strategy's name, or
        an instance.
    step : int or float, default=None
        The number of features, or the fraction of those remaining, that a round removes by
        weight. None is the strategy's default: 1 for "weights" and 0.1 for "hybrid".
    strategy_options : dict, default=None
        Other keyword arguments for the named strategy.
    size : {"cv", "best", "one_se"}, int or (int, int), default="cv"
        The subset's size. "cv" chooses it by inner cross-validation that repeats the selection.
        The others use the search's score: the best subset, the smallest within one standard error
        of the best, the one of a given size, or the best in a range of sizes.
    cv : {"auto", "loo", "kfold"}, int, splitter or iterable, default="auto"
        The cross-validation that scores each subset. "auto" is leave-one-out up to 1,000 samples,
        and five folds above. Also takes `rfesvm.core.folds.KFold`.
    scoring : str, callable or Metric, default="balanced_accuracy"
        The score to maximize, computed on the pooled held-out predictions: "accuracy",
        "average_precision", "balanced_accuracy", "f1", "hinge", "matthews_corrcoef", "precision",
        "recall", "roc_auc" or "specificity". A callable is ``f(y_true, y_pred)`` of class labels,
        ``f(y_true, y_score)`` of decision values, or a scorer ``f(estimator, X, y)`` such as
        `sklearn.metrics.make_scorer` returns.
    positive : label, default=None
        The positive one of two classes. None is the one that is not named like a control, or
        else the second in sorted order.
    class_weight : "balanced", dict or None, default="balanced"
        A factor on C for each class. "balanced" is inversely proportional to the class's size.
    ties : {"anova", "first"}, default="anova"
        Among tied candidates, remove the feature of lowest ANOVA F, or the leftmost.
    keep : list of names or indices, or boolean mask, default=None
        Columns that are never removed. If `X` has integer column names, an integer is a name.
    confounds : list of names or indices, or boolean mask, default=None
        Columns to regress out of the features. They are not features themselves.
    backend : str or Backend, default="native"
        The SVM solver: an installed backend's name, or an instance.
    backend_options : dict, default=None
        Keyword arguments for the named backend.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, and the bootstrap of ``size="one_se"``.
    n_jobs : int, default=None
        The number of cores that score candidates. The result does not depend on it.

    Attributes
    ----------
    support_ : ndarray of shape (n_features_in_,)
        The mask of the selected columns.
    ranking_ : ndarray of shape (n_features_in_,)
        1 for the selected columns. The others rank by the smallest subset that contained them.
    search_score_ : float
        The selected subset's score, which is optimistic.
    history_ : DataFrame
        One row for each subset scored.
    rounds_ : list of Round
        The rounds of the search.
    chosen_round_ : int
        The number of the round whose subset was selected.
    subsets_by_size_ : dict of int to ndarray
        The indices of the leading 1, 2, 4, ... columns beside those in `keep`, and of all.
    held_out_ : DataFrame
        The selected subset's held-out predictions, which are optimistic.
    model_, full_model_ : Model
        The pipeline on the selected features, and on all features.
    description_ : SearchDescription
        The procedure that ran, with its methods text.
    size_curve_ : SizeCurve or None
        With ``size="cv"``, the inner held-out score at each size.
    target_ : Target
        The encoded labels.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    positive_ : label or None
        The positive class, or None with more than two classes.
    C_ : float
        The cost of the final SVM.
    gamma_ : float or "auto"
        The gamma of the final SVM.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Defined only if all are strings.
    feature_labels_ : ndarray of shape (n_features_in_,)
        Their names as strings, or "x0", "x1", ... if they have none.
    constant_features_ : list of str
        The columns that were ignored because they are constant.
    notes_ : list of Note
        Warnings and remarks on the fit.
    """

    task = "classification"
    __metadata_request__decision_function: ClassVar = {"sites": True}
    __metadata_request__predict_proba: ClassVar = {"sites": True}

    scoring: Any = "balanced_accuracy"
    positive: Any = _DEFAULTS.positive
    class_weight: Any = _DEFAULTS.class_weight

    def decision_function(self, X: Any, sites: Any = None) -> Floats:
        """Compute decision values.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for the second in sorted order. With more, each class's
            votes plus a confidence within ±1/3.
        """
        X = self._validate_new_data(X)
        return self.model_.decision_function(X, sites)

    def predict_proba(self, X: Any, sites: Any = None) -> Floats:
        """Compute class probabilities, calibrated for the training prevalence.

        With class weights, `predict` can return a rare class whose probability is below 0.5.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        X = self._validate_new_data(X)
        return self.get_calibrated_model().predict_proba(X, sites)

    def score(self, X: Any, y: Any, sample_weight: Any = None, sites: Any = None) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        float
            The accuracy.
        """
        return float(accuracy_score(y, self.predict(X, sites), sample_weight=sample_weight))

    def _apply_label_parameters(self, target: ClassTarget) -> Target:
        self.classes_ = target.classes
        positive = validation.find_positive_class(self.positive, self.classes_)
        self.positive_ = None if positive is None else self.classes_.tolist()[positive]
        return replace(target, positive=positive)


@dataclass(eq=False, repr=False, kw_only=True)
class RFESVR(RegressorMixin, BaseRFE):
    """Select the features that an ε-SVR needs, and predict a continuous outcome with them.

    The labels are standardized inside `fit`, so `C` and `epsilon` do not depend on their unit.
    The attributes are those of `RFESVM`, except `classes_` and `positive_`.

    Parameters
    ----------
    kernel, C, gamma, degree, coef0, scaling, harmonization : object
        As for `RFESVM`.
    epsilon : float, default=0.1
        The half-width of the tube in which an error costs nothing, in standard deviations of `y`.
    scoring : str, callable or Metric, default="r2"
        The score to maximize, computed on the pooled held-out predictions: "r2",
        "neg_mean_absolute_error" or "neg_root_mean_squared_error". A callable is
        ``f(y_true, y_pred)`` or a scorer ``f(estimator, X, y)``.
    strategy, step, strategy_options, size, cv, ties, keep, confounds : object
        As for `RFESVM`.
    backend, backend_options, random_state, n_jobs : object
        As for `RFESVM`.
    """

    task = "regression"

    epsilon: float = _DEFAULTS.epsilon
    scoring: Any = "r2"

    def predict_interval(self, X: Any, sites: Any = None) -> Floats:
        """Compute 90% prediction intervals from the inner held-out residuals.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper limits.
        """
        X = self._validate_new_data(X)
        return self.get_calibrated_model().predict_interval(X, sites)

    def score(self, X: Any, y: Any, sample_weight: Any = None, sites: Any = None) -> float:
        """Compute the R² of `predict`.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The columns that `fit` received.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each sample's weight.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site. Required with ``harmonization="combat"``, and otherwise ignored.

        Returns
        -------
        float
            The R².
        """
        return float(r2_score(y, self.predict(X, sites), sample_weight=sample_weight))

    def _apply_label_parameters(self, target: ContinuousTarget) -> Target:
        return replace(target, epsilon=float(self.epsilon))


def build_selector(settings: SearchSettings, task: TaskName, **parameters: Any) -> BaseRFE:
    """Return the unfitted selector for `task`. `parameters` are `keep` and `confounds`."""
    selector_class = RFESVM if task == RFESVM.task else RFESVR
    return selector_class.from_settings(settings, **parameters)


def _validate_table(X: Any) -> np.ndarray | pd.DataFrame:
    X = convert_data_frame(X)
    if isinstance(X, pd.DataFrame) and X.size:
        if not X.columns.is_unique:
            raise InputError(f"Two columns are named {X.columns[X.columns.duplicated()][0]!r}.")
        return X
    array: np.ndarray = check_array(X, dtype=None, ensure_all_finite=False)
    return array
