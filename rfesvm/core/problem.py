"""The data, labels, costs, kernel and folds that the candidates of one search share."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.dual import Dual
from rfesvm.core.folds import NO_FOLDS, Folds
from rfesvm.core.kernels import Kernel
from rfesvm.core.target import ClassTarget, Target


@dataclass(frozen=True, eq=False)
class Problem:
    """An SVM training problem whose feature subset is left open.

    A feature is one column, or several if it is one-hot encoded. A subset is a sorted array of
    feature indices.

    Attributes
    ----------
    columns : ndarray of shape (n_columns, n_samples)
        The preprocessed data, transposed so that each column is contiguous.
    starts : ndarray of shape (n_features + 1,)
        Feature ``f`` consists of ``columns[starts[f]:starts[f + 1]]``.
    target : Target
        The labels: classes, or a standardized continuous outcome.
    costs : ndarray of shape (n_samples,)
        The upper bound of each |β|: C times the sample's class weight.
    kernel : Kernel
        The kernel and its parameters.
    folds : Folds
        The cross-validation splits. By default there are none, which suffices for `Backend.fit`.
    """

    columns: Floats
    starts: Indices
    target: Target
    costs: Floats
    kernel: Kernel
    folds: Folds = NO_FOLDS

    @property
    def n_features(self) -> int:
        """The number of features."""
        return len(self.starts) - 1

    @property
    def y(self) -> np.ndarray:
        """Class codes from 0 to ``n_classes - 1``, or the standardized continuous outcome."""
        return self.target.y

    @property
    def n_classes(self) -> int:
        """The number of classes. Only for classification."""
        return cast(ClassTarget, self.target).n_classes

    @property
    def signs(self) -> Floats:
        """Classes of shape (n_pairs, n_samples): ±1 within each class pair, and 0 outside it."""
        return cast(ClassTarget, self.target).pair_signs

    @property
    def dual(self) -> Dual:
        """The dual problem of either task: `targets`, `min_beta`, `max_beta` and `epsilon`."""
        return self.target.build_dual(self.costs)

    def with_costs(self, costs: Floats) -> "Problem":
        """Return a problem that shares everything with this one except the costs.

        Parameters
        ----------
        costs : ndarray of shape (n_samples,)
            The new upper bound of each α.

        Returns
        -------
        Problem
            A shallow copy.
        """
        return Problem(self.columns, self.starts, self.target, costs, self.kernel, self.folds)

    def columns_of(self, features: Indices) -> Indices:
        """Return the column indices of a subset.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            Feature indices.

        Returns
        -------
        ndarray of shape (n_selected_columns,)
            Indices into `columns`.
        """
        return expand_feature_indices(self.starts, features)

    def matrix(self, features: Indices) -> Floats:
        """Return the data matrix of a subset.

        Parameters
        ----------
        features : ndarray of shape (n_selected,)
            Feature indices.

        Returns
        -------
        ndarray of shape (n_samples, n_selected_columns)
            A copy of the subset's columns.
        """
        return self.columns.take(self.columns_of(features), axis=0).T


def expand_feature_indices(starts: Indices, features: Indices) -> Indices:
    """Return the column indices of `features`, where feature f spans `starts[f]:starts[f + 1]`."""
    if starts[-1] == len(starts) - 1:
        return features
    widths = starts[features + 1] - starts[features]
    offsets = starts[features] - (np.cumsum(widths) - widths)
    return np.repeat(offsets, widths) + np.arange(widths.sum())
