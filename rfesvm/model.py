"""A fitted pipeline from raw columns to the user's labels, in plain arrays."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rfesvm.calibration import Calibration, ResidualQuantiles, fit_calibration
from rfesvm.cells import CellFormat, check_new_columns
from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.kernels import Kernel
from rfesvm.core.target import (
    ClassTarget,
    Target,
    TaskName,
    compute_class_decisions,
    list_class_pairs,
)
from rfesvm.errors import InputError
from rfesvm.formatting import format_quoted_list
from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.table import convert_data_frame, convert_to_sites, parse_new_samples

INTERVAL_COLUMNS = ("prediction_low", "prediction_high")


@dataclass(frozen=True, eq=False)
class Model:
    """An SVM with the preprocessing that was fitted for it.

    A selector's `model_` is one, and `rfesvm.results.load_model` returns one. The columns of a data
    frame are matched by name, and those of an array by their position in the training data. A
    loaded model raises `InputError` for a needed column that is empty or in another unit, as
    `rfesvm predict` does. A harmonized model warns of a site that it has no estimate for.

    Attributes
    ----------
    site_column : str or None
        The column of a DataFrame in which a harmonized model finds each sample's site.
    """

    preprocessor: Preprocessor
    positions: Indices  # of `columns` in the training table
    kernel: Kernel
    support_vectors: Floats | None  # None for a linear model that was saved
    coef: Floats  # (pairs, support vectors), or without support vectors (pairs, encoded columns)
    intercept: Floats
    target: Target  # the label's encoding, without samples
    calibration: Calibration | ResidualQuantiles | None = None
    site_column: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", self.target.take_rows(np.arange(0)))

    @property
    def task(self) -> TaskName:
        """``"classification"`` or ``"regression"``."""
        return self.target.task

    @property
    def classes(self) -> np.ndarray:
        """The class labels, sorted. Empty for regression."""
        return self.target.classes if isinstance(self.target, ClassTarget) else np.empty(0)

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs: the features, then the confounds."""
        return self.preprocessor.features.names + self.preprocessor.confounds.names

    @property
    def is_calibrated(self) -> bool:
        """Whether `predict_proba`, or for regression `predict_interval`, is available."""
        return self.calibration is not None

    @property
    def is_harmonized(self) -> bool:
        """Whether a prediction needs each sample's site."""
        return self.preprocessor.combat is not None

    @property
    def has_training_rows(self) -> bool:
        """Whether the saved model holds support vectors. A linear model is saved as weights."""
        return self.kernel.name != "linear"

    def pair_decisions(self, X: Any, sites: Any = None) -> Floats:
        """Compute the decision value of each one-vs-one pair of classes.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_pairs)
            A positive value means the pair's second class. For regression, the one column holds
            the standardized predictions.
        """
        X = convert_data_frame(X)
        decisions = self.compute_decisions(X, sites)
        if unseen := self.find_unseen_sites(self._get_sites(X, sites)):
            warnings.warn(
                f"Harmonization has no estimate for the site {format_quoted_list(unseen, 'or')}, "
                "so its samples are predicted without adjustment.",
                stacklevel=3,
            )
        return decisions

    def compute_decisions(self, X: Any, sites: Any = None) -> Floats:
        """Compute `pair_decisions` without the warning, for a caller that expects new sites.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_pairs)
            The decision values.
        """
        return self.apply_svm(self.standardize(X, sites))

    def standardize(self, X: Any, sites: Any = None) -> Floats:
        """Apply the preprocessing.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_encoded_columns)
            The input of the SVM.
        """
        X, steps = convert_data_frame(X), self.preprocessor
        sites = self._get_sites(X, sites)
        categories = steps.features.categories | steps.confounds.categories
        table = parse_new_samples(
            self._select_columns(X), self.columns, categories, steps.cell_format
        )
        if steps.cell_format.is_saved:
            columns = dict(zip(table.names, table.numbers, strict=True)) | table.texts
            check_new_columns(columns, steps.cell_format.ranges, "X")
        parts = np.split(np.arange(len(self.positions)), [len(steps.features.names)])
        return steps.transform(table.select(parts[0]), table.select(parts[1]), sites).T

    def apply_svm(self, standardized: Floats) -> Floats:
        """Compute the decision values of preprocessed samples.

        Parameters
        ----------
        standardized : ndarray of shape (n_samples, n_encoded_columns)
            The result of `standardize`.

        Returns
        -------
        ndarray of shape (n_samples, n_pairs)
            The decision values.
        """
        if self.support_vectors is None:
            return standardized @ self.coef.T + self.intercept
        return self.kernel.dot(standardized, self.support_vectors, self.coef) + self.intercept

    def predict(self, X: Any, sites: Any = None) -> np.ndarray:
        """Predict each sample's class by the sign of the decision values, or its outcome.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self.target.decode_labels(
            self.target.decode_decisions(self.pair_decisions(X, sites))
        )

    def predict_interval(self, X: Any, sites: Any = None) -> Floats:
        """Compute 90% prediction intervals of a continuous outcome, from held-out residuals.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper limits.
        """
        self._check_task("regression", "predict_interval")
        if not isinstance(self.calibration, ResidualQuantiles):
            raise InputError(
                "This model has no held-out residuals, so it has no prediction intervals. Use the "
                "selector's get_calibrated_model(), or run rfesvm with evaluation=nested."
            )
        return self.calibration.predict_interval(self.predict(X, sites))

    def decision_function(self, X: Any, sites: Any = None) -> Floats:
        """Compute decision values in scikit-learn's shapes.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, positive for the second. Otherwise each class's votes plus a
            confidence within ±1/3, which only orders classes with equal votes.
        """
        self._check_task("classification", "decision_function")
        return compute_class_decisions(self.pair_decisions(X, sites), len(self.classes))

    def predict_proba(self, X: Any, sites: Any = None) -> Floats:
        """Compute class probabilities, calibrated for the training prevalence.

        With class weights, `predict` can return a rare class whose probability is below 0.5.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_columns)
            The samples.
        sites : array-like of shape (n_samples,), default=None
            Each sample's site, for a harmonized model. By default, `site_column` of `X`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes`.
        """
        self._check_task("classification", "predict_proba")
        if not isinstance(self.calibration, Calibration):
            raise InputError(
                "This model has no probabilities: it is not calibrated, like every model saved by "
                "rfesvm 0.1 (format 1). Run rfesvm on the training data again, or use "
                "decision_function."
            )
        return self.calibration.predict_proba(self.pair_decisions(X, sites))

    def weights(self) -> pd.DataFrame | None:
        """Compute a linear model's weights on the standardized columns.

        Returns
        -------
        DataFrame or None
            A row for each encoded column and a column for each pair of classes. For regression,
            the column ``weight`` is in standard deviations of the label. None unless the kernel is
            linear.
        """
        if self.kernel.name != "linear":
            return None
        return pd.DataFrame(
            (self.coef if self.support_vectors is None else self.coef @ self.support_vectors).T,
            index=self.preprocessor.features.get_column_names(),
            columns=get_pair_names(self.classes) or ["weight"],
        )

    def with_calibration(
        self, decisions: Floats, codes: np.ndarray, groups: Any = None, *, is_balanced: bool = False
    ) -> Self:
        """Return a copy that is calibrated on held-out decision values.

        Parameters
        ----------
        decisions : ndarray of shape (n_samples, n_pairs)
            Decision values from models that saw these samples in neither selection nor fitting.
        codes : ndarray of shape (n_samples,)
            Each sample's index into `classes`, or for regression its standardized label.
        groups : array-like of shape (n_samples,), default=None
            Equal for dependent samples.
        is_balanced : bool, default=False
            Whether the SVM gave each class the same total weight. With equally frequent classes,
            the calibration then keeps the SVM's decision boundary.

        Returns
        -------
        Model
            The same SVM, with `predict_proba` or `predict_interval`.
        """
        target = replace(self.target, y=np.asarray(codes))
        return replace(self, calibration=fit_calibration(target, decisions, groups, is_balanced))

    def with_held_out_calibration(self, predictions: pd.DataFrame, groups: Any = None) -> Self:
        """Return a copy that is calibrated on a nested estimate's predictions.

        Parameters
        ----------
        predictions : DataFrame of shape (n_predictions, n_columns)
            The columns of `predictions.csv`.
        groups : array-like of shape (n_predictions,), default=None
            Equal for dependent predictions.

        Returns
        -------
        Model
            The same SVM, with `predict_proba` or `predict_interval`.
        """
        labels = predictions["label"].to_numpy()
        if not isinstance(self.target, ClassTarget):
            residuals = labels - predictions["prediction"].to_numpy()
            return replace(self, calibration=ResidualQuantiles.fit(residuals))
        decisions = predictions[get_decision_column_names(self.classes)].to_numpy(dtype=float)
        return self.with_calibration(decisions, np.searchsorted(self.classes, labels), groups)

    def with_schema(
        self, *, cell_format: CellFormat | None = None, site_column: str | None = None
    ) -> Self:
        """Return a copy that reads new data as the training file was read.

        Parameters
        ----------
        cell_format : CellFormat, default=None
            The file's decimal mark, percent columns, and missing and censored codes.
        site_column : str, default=None
            The column of sites. It is kept only if the model is harmonized.

        Returns
        -------
        Model
            The same SVM.
        """
        steps = replace(self.preprocessor, cell_format=cell_format or self.preprocessor.cell_format)
        site_column = site_column if self.is_harmonized else None
        return replace(self, preprocessor=steps, site_column=site_column)

    def find_unseen_sites(self, sites: Any) -> list[str]:
        """List the sites that harmonization has no estimate for, and leaves unadjusted.

        Parameters
        ----------
        sites : array-like of shape (n_samples,)
            Each sample's site.

        Returns
        -------
        list of str
            Sorted; empty if the model is not harmonized.
        """
        if (combat := self.preprocessor.combat) is None:
            return []
        return sorted(
            set(convert_to_sites(sites, len(sites), combat.sites)) - {None, *combat.sites}
        )

    def _check_task(self, task: TaskName, method: str) -> None:
        if self.task != task:
            raise InputError(f"{method} needs a model for {task}; this one is for {self.task}.")

    def _get_sites(self, X: Any, sites: Any) -> Any:
        if sites is not None or not self.is_harmonized:
            return sites
        if self.site_column is None:
            raise InputError("The model is harmonized, so it needs each sample's site: pass sites.")
        if not isinstance(X, pd.DataFrame) or self.site_column not in X.columns:
            raise InputError(
                "The model is harmonized, so it needs each sample's site: pass sites, or a "
                f"DataFrame with the column {self.site_column!r}."
            )
        return X[self.site_column]

    def _select_columns(self, X: Any) -> np.ndarray | pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            labels = X.columns.tolist()
            # Integer labels are names, unless the model's own names cannot be such labels.
            if any(isinstance(label, str) for label in labels) or any(
                name.isdecimal() for name in self.columns
            ):
                return X.iloc[:, self._find_positions([str(label) for label in labels])]
        else:
            X = np.asarray(X)
        if X.ndim != 2 or X.shape[1] <= self.positions.max(initial=-1):
            raise InputError(
                "X must be a DataFrame with the model's column names, or have all columns of the "
                f"training data in their order; got shape {X.shape}."
            )
        return X.iloc[:, self.positions] if isinstance(X, pd.DataFrame) else X[:, self.positions]

    def _find_positions(self, names: list[str]) -> list[int]:
        positions = {name: position for position, name in enumerate(names)}
        if missing := [name for name in self.columns if name not in positions]:
            raise InputError(
                f"The model needs the columns {format_quoted_list(missing, limit=None)}."
            )
        if len(positions) < len(names):
            for name in self.columns:
                if names.index(name) != positions[name]:
                    raise InputError(f"Two columns are named {name!r}, which the model needs.")
        return [positions[name] for name in self.columns]


def tabulate_decisions(
    target: Target, decisions: Floats, calibration: Calibration | ResidualQuantiles | None = None
) -> dict[str, np.ndarray]:
    """Return the columns of a table of predictions that follow from the decision values."""
    columns = {"prediction": target.decode_labels(target.decode_decisions(decisions))}
    if isinstance(target, ClassTarget):
        columns.update(zip(get_decision_column_names(target.classes), decisions.T, strict=True))
        if isinstance(calibration, Calibration):
            names = get_probability_column_names(target.classes)
            columns.update(zip(names, calibration.predict_proba(decisions).T, strict=True))
    elif isinstance(calibration, ResidualQuantiles):
        limits = calibration.predict_interval(columns["prediction"])
        columns.update(zip(INTERVAL_COLUMNS, limits.T, strict=True))
    return columns


def get_pair_names(classes: np.ndarray) -> list[str]:
    return [
        f"{classes[first]} vs {classes[second]}" for first, second in list_class_pairs(len(classes))
    ]


def get_decision_column_names(classes: np.ndarray) -> list[str]:
    """Return the column names of the decision values in a table of predictions."""
    if len(classes) == 2:
        return ["decision"]
    return [f"decision {name}" for name in get_pair_names(classes)]


def get_probability_column_names(classes: np.ndarray) -> list[str]:
    """Return the column names of the probabilities in a table of predictions."""
    return [f"probability {label}" for label in classes]
