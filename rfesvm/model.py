"""A fitted pipeline from raw columns to the user's labels, in plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rfesvm.calibration import Calibration
from rfesvm.cells import CellFormat
from rfesvm.cells.validation import check_new_columns
from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.kernels import Kernel
from rfesvm.core.one_vs_one import compute_class_decisions, list_class_pairs, predict_by_vote
from rfesvm.errors import InputError
from rfesvm.preprocessing.preprocessor import Preprocessor
from rfesvm.preprocessing.table import convert_to_sites, parse_new_samples


@dataclass(frozen=True, eq=False)
class Model:
    """An SVM with the preprocessing that was fitted for it.

    `RFESVM.fit` and `rfesvm.results.load_model` return one. The columns of a DataFrame are matched
    by name, and those of an array by their position in the training data. A loaded model raises
    `InputError` for a needed column that is empty or in another unit, as `rfesvm predict` does.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The class labels, sorted.
    site_column : str or None
        The column of a DataFrame in which a harmonized model finds each sample's site.
    """

    preprocessor: Preprocessor
    positions: Indices  # of `columns` in the training table
    kernel: Kernel
    support_vectors: Floats | None  # None for a linear model that was saved
    coef: Floats  # (pairs, support vectors), or without support vectors (pairs, encoded columns)
    intercept: Floats
    classes: np.ndarray
    calibration: Calibration | None = None
    site_column: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs: the features, then the confounds."""
        return self.preprocessor.features.names + self.preprocessor.confounds.names

    @property
    def is_calibrated(self) -> bool:
        """Whether `predict_proba` is available."""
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
            A positive value means the pair's second class.
        """
        steps = self.preprocessor
        if sites is None and self.is_harmonized:
            sites = self._get_sites(X)
        categories = steps.features.categories | steps.confounds.categories
        table = parse_new_samples(
            self._select_columns(X), self.columns, categories, steps.cell_format
        )
        if steps.cell_format.is_saved:
            columns = dict(zip(table.names, table.numbers, strict=True)) | table.texts
            check_new_columns(columns, steps.cell_format.ranges, "X")
        parts = np.split(np.arange(len(self.positions)), [len(steps.features.names)])
        standardized = steps.transform(table.select(parts[0]), table.select(parts[1]), sites).T
        if self.support_vectors is None:
            return standardized @ self.coef.T + self.intercept
        return self.kernel.dot(standardized, self.support_vectors, self.coef) + self.intercept

    def predict(self, X: Any, sites: Any = None) -> np.ndarray:
        """Predict each sample's class by the sign of the decision values.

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
        return self.classes[predict_by_vote(self.pair_decisions(X, sites), len(self.classes))]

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
        if self.calibration is None:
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
            A row for each encoded column and a column for each pair of classes. None unless the
            kernel is linear.
        """
        if self.kernel.name != "linear":
            return None
        return pd.DataFrame(
            (self.coef if self.support_vectors is None else self.coef @ self.support_vectors).T,
            index=self.preprocessor.features.get_column_names(),
            columns=get_pair_names(self.classes),
        )

    def with_calibration(
        self, decisions: Floats, codes: Indices, groups: Any = None, *, is_balanced: bool = False
    ) -> Self:
        """Return a copy that is calibrated on held-out decision values.

        Parameters
        ----------
        decisions : ndarray of shape (n_samples, n_pairs)
            Decision values from models that saw these samples in neither selection nor fitting.
        codes : ndarray of shape (n_samples,)
            Each sample's index into `classes`.
        groups : array-like of shape (n_samples,), default=None
            Equal for dependent samples.
        is_balanced : bool, default=False
            Whether the SVM gave each class the same total weight. With equally frequent classes,
            the calibration then keeps the SVM's decision boundary.

        Returns
        -------
        Model
            The same SVM, with `predict_proba`.
        """
        calibration = Calibration.fit(decisions, codes, len(self.classes), groups, is_balanced)
        return replace(self, calibration=calibration)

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

    def _get_sites(self, X: Any) -> Any:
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
            raise InputError(f"The model needs the columns {', '.join(map(repr, missing))}.")
        if len(positions) < len(names):
            for name in self.columns:
                if names.index(name) != positions[name]:
                    raise InputError(f"Two columns are named {name!r}, which the model needs.")
        return [positions[name] for name in self.columns]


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
