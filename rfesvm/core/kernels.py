"""LIBSVM's four kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rfesvm.core.arrays import Floats

KERNELS = ("linear", "rbf", "poly", "sigmoid")

# The number of kernel values in one block of rows. 1 MiB stays in the processor's cache.
BLOCK_SIZE = 2**17
# With fewer rows in a block, the matrix product is limited by memory bandwidth.
MIN_BLOCK_ROWS = 16


@dataclass(frozen=True)
class Kernel:
    """A kernel function with its parameters, defined as in LIBSVM.

    Attributes
    ----------
    name : {"linear", "rbf", "poly", "sigmoid"}, default="linear"
        The kernel function.
    gamma : float, default=None
        The kernel coefficient. None means 1 / (the number of columns in the subset).
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=0.0
        The constant term of the polynomial and sigmoid kernels.
    """

    name: str = "linear"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_convex(self) -> bool:
        """Whether the kernel is positive semi-definite, so that the dual problem is convex."""
        return self.name in ("linear", "rbf") or (self.name == "poly" and self.coef0 >= 0)

    def for_columns(self, n_columns: int) -> "Kernel":
        """Return this kernel with a numeric `gamma`.

        Parameters
        ----------
        n_columns : int
            The number of columns in the subset.

        Returns
        -------
        Kernel
            A copy whose `gamma` is not None.
        """
        return replace(self, gamma=self._resolve_gamma(n_columns))

    def matrix(self, A: Floats, B: Floats) -> Floats:
        """Compute the kernel matrix.

        Parameters
        ----------
        A : ndarray of shape (n_a, n_columns)
            The first set of samples.
        B : ndarray of shape (n_b, n_columns)
            The second set of samples.

        Returns
        -------
        ndarray of shape (n_a, n_b)
            k(a, b) for each row a of `A` and b of `B`.
        """
        return self._evaluate_products(*self._factorize(A, B))

    def dot(self, A: Floats, B: Floats, coef: Floats) -> Floats:
        """Compute ``matrix(A, B) @ coef.T`` without storing the kernel matrix.

        Parameters
        ----------
        A : ndarray of shape (n_a, n_columns)
            The samples to evaluate.
        B : ndarray of shape (n_b, n_columns)
            The training samples.
        coef : ndarray of shape (n_pairs, n_b)
            Dual coefficients.

        Returns
        -------
        ndarray of shape (n_a, n_pairs)
            Decision values without the intercept.
        """
        if self.name == "linear":
            return A @ (coef @ B).T
        is_support = coef.any(axis=0)
        coef, result = coef[:, is_support].T, np.empty((len(A), len(coef)))
        left, right = self._factorize(A, B[is_support])
        for rows in _split_rows(len(left), len(right)):
            result[rows] = self._evaluate_products(left[rows], right) @ coef
        return result

    def column_weights(self, X: Floats, coef: Floats) -> Floats:
        """Compute each column's contribution to the squared norm of the weight vector.

        The contribution is the derivative of |w|² = βᵀKβ with respect to a factor on that column's
        products. It equals w² for the linear kernel. For other kernels it is the first-order form
        of Guyon's criterion: the change in |w|² when the column is removed and β is held fixed.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_columns)
            The training samples.
        coef : ndarray of shape (n_pairs, n_samples)
            Dual coefficients β.

        Returns
        -------
        ndarray of shape (n_columns,)
            The contributions, summed over class pairs.
        """
        if self.name == "linear":
            return np.square(coef @ X).sum(axis=0)
        is_support = coef.any(axis=0)
        X, coef = X[is_support], coef[:, is_support]
        gamma, weights = self._resolve_gamma(X.shape[1]), np.zeros(X.shape[1])
        factor = gamma * {"rbf": 2, "poly": self.degree, "sigmoid": 1}[self.name]
        kernel = replace(self, degree=self.degree - 1) if self.name == "poly" else self
        left, right = kernel._factorize(X, X)
        row_sums = np.zeros(len(X))
        for rows in _split_rows(len(X), len(X)):
            # The matrix is symmetric, so the entries right of the diagonal block count twice.
            columns = slice(rows.start, None)
            column_coef = coef[:, columns].copy()
            column_coef[:, rows.stop - rows.start :] *= 2
            block = kernel._evaluate_products(left[rows], right[columns])
            if self.name == "sigmoid":
                block = 1 - block**2
            block *= np.dot(coef[:, rows].T, column_coef)
            weights += np.einsum("ij,ij->j", block @ X[columns], X[rows])
            if self.name == "rbf":
                row_sums[rows] += block.sum(axis=1) / 2
                row_sums[columns] += block.sum(axis=0) / 2
        return factor * (weights - np.einsum("i,ij,ij->j", row_sums, X, X))

    def _factorize(self, A: Floats, B: Floats) -> tuple[Floats, Floats]:
        """Return two matrices whose rows' inner products are the kernel function's argument."""
        if self.name == "linear":
            return A, B
        gamma = self._resolve_gamma(A.shape[1])
        ones_a, ones_b = np.ones(len(A)), np.ones(len(B))
        if self.name != "rbf":
            return np.column_stack([gamma * A, self.coef0 * ones_a]), np.column_stack([B, ones_b])
        norms_a, norms_b = (np.einsum("ij,ij->i", matrix, matrix) for matrix in (A, B))
        left = np.column_stack([2 * A, -norms_a, -ones_a])
        return gamma * left, np.column_stack([B, ones_b, norms_b])

    def _evaluate_products(self, left: Floats, right: Floats) -> Floats:
        values = left @ right.T
        if self.name == "rbf":
            return np.exp(np.minimum(values, 0, out=values), out=values)
        if self.name == "poly":
            return values**self.degree
        return np.tanh(values, out=values) if self.name == "sigmoid" else values

    def _resolve_gamma(self, n_columns: int) -> float:
        return 1 / max(n_columns, 1) if self.gamma is None else float(self.gamma)


def _split_rows(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Yield slices that divide a matrix into blocks of about `BLOCK_SIZE` values."""
    row_count = max(BLOCK_SIZE // max(n_columns, 1), MIN_BLOCK_ROWS)
    return (slice(start, start + row_count) for start in range(0, n_rows, row_count))
