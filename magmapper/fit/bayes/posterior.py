"""The Gaussian posterior of the weights of a linear model.

The rows y = A x + noise are whitened up to one variance σ², and x = centre + w ∘ m with m standard normal.
With Z = A diag(w) / σ, m has the covariance Σ = (I + ZᵀZ)⁻¹ = I − Zᵀ K⁻¹ Z, where K = I + Z Zᵀ, and

    −2 log evidence = χ² + |m|² + log det K + n log σ².

Either matrix will do, so the smaller is factorised (Bishop, Pattern Recognition and Machine Learning, 3.5).
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from magmapper.physics.arrays import Array, Indices, mixing
from magmapper.physics.block_diagonal import BlockDiagonal
from magmapper.physics.cores import threads_for
from magmapper.progress import pulse

_ROUNDINGS = (1e-15, 1e-13, 1e-10)
"""Shares of a matrix's diagonal. The least that keeps it positive in spite of rounding is added."""
_MOST_ROW_VARIANCE = 1e12
"""In units of the noise's. With more, rounding would swamp the identity in K."""
_MILD = 1e8
"""A column's χ² up to which the Schur complement may be taken by subtraction."""
_SKETCH, _HIGH_LEVERAGE = 64, 0.3
"""Random draws, which give a leverage h to 18 %; and the h up to which that leaves 1 − h good to 8 %."""


class System(ABC):
    """`count` whitened rows."""

    count: int
    gram: Array
    """AᵀA."""

    @abstractmethod
    def misfit(self, weights: Array) -> tuple[float, Array]:
        """|r|² and Aᵀr, for r = y − A weights."""

    def rough_moment(self, weights: Array) -> Array:
        """Aᵀr, more quickly and with more rounding."""
        return self.misfit(weights)[1]

    def posterior(self, widths: Array, noise: float, centre: Array | None = None) -> "Posterior":
        """Weights of no width stay at their centre. `noise` is σ²."""
        return WeightPosterior(self, widths, noise, centre)


class Rows(System):
    """Held as they are. A row that was not measured is all zero, and is not counted."""

    def __init__(self, design: Array, values: Array, count: int) -> None:
        self.design, self.values, self.count = design, values, count

    @cached_property
    def gram(self) -> Array:  # type: ignore[override]
        with threads_for(self.design.size * self.design.shape[1]):
            return self.design.T @ self.design

    @cached_property
    def _column_squares(self) -> Array:
        return np.einsum("ij,ij->j", self.design, self.design)

    @cached_property
    def _moment(self) -> Array:
        return self.values @ self.design

    def rough_moment(self, weights: Array) -> Array:
        return self._moment - self.gram @ weights

    def misfit(self, weights: Array) -> tuple[float, Array]:
        residuals = self.values - self.design @ weights
        return float(residuals @ residuals), residuals @ self.design

    def posterior(self, widths: Array, noise: float, centre: Array | None = None) -> "Posterior":
        is_mild = self._column_squares @ widths**2 < _MOST_ROW_VARIANCE * noise * self.count
        by_rows = is_mild and 1.5 * len(self.values) < np.count_nonzero(widths)
        return (RowPosterior if by_rows else WeightPosterior)(self, widths, noise, centre)


class Sums(System):
    """Too many to hold. The sums are about an `origin` near the solution, or rounding would swamp them."""

    def __init__(self, origin: Array, count: int) -> None:
        self._origin, self.count, self._square = origin, count, 0.0
        self.gram, self._moment = np.zeros((len(origin), len(origin))), np.zeros(len(origin))

    def add(self, rows: System) -> None:
        square, moment = rows.misfit(self._origin)
        self._square, self._moment = self._square + square, self._moment + moment
        self.gram += rows.gram

    def misfit(self, weights: Array) -> tuple[float, Array]:
        return _after(weights - self._origin, self._square, self._moment, self.gram)


class Posterior(ABC):
    """Attributes:
    free: The weights that have a width. What is standardised has only these.
    standardised: The mean of m.
    mean: Of all the weights.
    misfit: χ² + |m|², which is about the number of rows if the variances are right.
    pulls: Aᵀ r / σ² at that mean, for all the weights.
    """

    def __init__(self, system: System, widths: Array, noise: float, centre: Array | None = None) -> None:
        pulse()
        self.system, self.noise, self.free = system, noise, np.flatnonzero(widths)
        self.widths = widths[self.free]
        self.mean = np.zeros(len(widths)) if centre is None else centre.copy()
        with threads_for(len(self.free) ** 2 * min(len(self.free), system.count)):
            half_log_determinant, self.standardised, square, moment = self._solve()
        self.mean[self.free] += self.widths * self.standardised
        self.chi_square, self.pulls = square / noise, moment / noise
        self.misfit = float(self.chi_square + self.standardised @ self.standardised)
        self.log_evidence = float(-(self.misfit + system.count * np.log(noise)) / 2 - half_log_determinant)

    @abstractmethod
    def _solve(self) -> tuple[float, Array, float, Array]:
        """½ log det K, the mean of m, and the system's `misfit` there."""

    @property
    @abstractmethod
    def resolved(self) -> Array:
        """γ = 1 − diag Σ: how far the rows fix each free weight."""

    @abstractmethod
    def covariance_times(self, columns: Array) -> Array:
        """Σ columns."""

    @abstractmethod
    def resolved_gram(self, columns: BlockDiagonal) -> Array:
        """columnsᵀ (I − Σ) columns."""

    @abstractmethod
    def leverage(self) -> Array:
        """For each of some `Rows`, the variance of the fit there in units of σ²."""

    def variances(self, design: Array) -> Array:
        """The same for any rows."""
        rows = self._standard(design)
        return np.maximum(np.vecdot(rows, self.covariance_times(rows.T).T), 0)

    def _standard(self, design: Array) -> Array:
        """Z."""
        rows = design.take(self.free, 1)
        rows *= self.widths / np.sqrt(self.noise)
        return rows

    @abstractmethod
    def marginal(self, others: Indices) -> Array:
        """The precision that the rows give to `others` that are not free, with the free integrated out."""


class WeightPosterior(Posterior):
    """By the factor L of I + ZᵀZ."""

    def _solve(self) -> tuple[float, Array, float, Array]:
        scaled = self.widths / np.sqrt(self.noise)
        precision = self.system.gram.take(self.free, 0).take(self.free, 1)
        precision *= scaled
        precision *= scaled[:, None]
        factor = cholesky(precision)
        half_log_determinant = float(np.log(factor.diagonal()).sum())
        self.root: Array = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        """L⁻¹."""
        system, weights = self.system, self.mean.copy()
        standardised = self.covariance_times(
            self.widths * system.rough_moment(weights)[self.free] / self.noise
        )
        # A second pass takes out the rounding of the first.
        weights[self.free] += self.widths * standardised
        square, moment = system.misfit(weights)
        more = self.covariance_times(self.widths * moment[self.free] / self.noise - standardised)
        step = np.zeros(len(weights))
        step[self.free] = self.widths * more
        return half_log_determinant, standardised + more, *_after(step, square, moment, system.gram)

    @cached_property
    def resolved(self) -> Array:
        return np.clip(1 - np.einsum("ij,ij->j", self.root, self.root), 0, 1)

    def covariance_times(self, columns: Array) -> Array:
        return self.root.T @ (self.root @ columns)

    def resolved_gram(self, columns: BlockDiagonal) -> Array:
        left = columns.after(self.root)
        return columns.gram() - left.T @ left

    def leverage(self) -> Array:
        """From a few random draws of the error. Only where it is high does its own error matter."""
        assert isinstance(self.system, Rows)
        design, sketch = self.system.design, np.zeros((len(self.mean), min(len(self.free), _SKETCH)))
        sketch[self.free] = self.widths[:, None] * (self.root.T @ mixing(len(self.free), _SKETCH))
        leverage = np.sum((design @ sketch) ** 2, axis=1) / self.noise
        high = np.flatnonzero(leverage > _HIGH_LEVERAGE)
        leverage[high] = self.variances(design[high])
        return leverage

    def variances(self, design: Array) -> Array:
        left = self._rooted(self._standard(design).T)
        return np.einsum("ij,ij->j", left, left)

    def marginal(self, others: Indices) -> Array:
        """Each is fitted by the free ones. Squaring what is left is slow, but loses nothing to rounding."""
        system, across = self.system, self.system.gram[others] / self.noise
        left = self._rooted((across[:, self.free] * self.widths).T)
        sizes = np.sqrt(across[:, others].diagonal()) + 1e-300
        if not isinstance(system, Rows) or np.all(sizes**2 < _MILD):
            values, vectors = np.linalg.eigh((across[:, others] - left.T @ left) / sizes / sizes[:, None])
            root = (
                sizes[:, None] * vectors * np.sqrt(np.maximum(values, 0))
            )  # rounding can leave some below zero
            return root @ root.T
        fitted, weights = self.root.T @ left, np.zeros((len(self.mean), len(others)))
        weights[self.free], weights[others] = -self.widths[:, None] * fitted, np.eye(len(others))
        residuals = system.design @ weights
        return residuals.T @ residuals / self.noise + fitted.T @ fitted

    def _rooted(self, columns: Array) -> Array:
        with threads_for(columns.size * len(columns)):
            return blas.dtrmm(1.0, self.root, columns, lower=1)


class RowPosterior(Posterior):
    """By the factor L of K."""

    system: Rows

    def _solve(self) -> tuple[float, Array, float, Array]:
        rows = self._standard(self.system.design)
        factor = cholesky(rows @ rows.T)
        half_log_determinant = float(np.log(factor.diagonal()).sum())
        self._root: Array = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        self._seen: Array = blas.dtrmm(1.0, self._root, rows.T, side=1, lower=1, trans_a=1, overwrite_b=1)
        """(L⁻¹ Z)ᵀ."""
        residuals = (self.system.values - self.system.design @ self.mean) / np.sqrt(self.noise)
        standardised = self._seen @ (whitened := self._root @ residuals)
        # A second pass takes out the rounding of the first.
        weights = self.mean.copy()
        weights[self.free] += self.widths * standardised
        left = (self.system.values - self.system.design @ weights) / np.sqrt(
            self.noise
        ) - whitened @ self._root
        standardised += self._seen @ (self._root @ left)
        weights[self.free] = self.mean[self.free] + self.widths * standardised
        return half_log_determinant, standardised, *self.system.misfit(weights)

    @cached_property
    def resolved(self) -> Array:
        return np.clip(np.einsum("ij,ij->i", self._seen, self._seen), 0, 1)

    def covariance_times(self, columns: Array) -> Array:
        return columns - self._seen @ (self._seen.T @ columns)

    def resolved_gram(self, columns: BlockDiagonal) -> Array:
        left = columns.after(self._seen.T)
        return left.T @ left

    def leverage(self) -> Array:
        return 1 - np.einsum("ij,ij->j", self._root, self._root)

    def marginal(self, others: Indices) -> Array:
        left = self._root @ self.system.design[:, others]
        return left.T @ left / self.noise


def _after(step: Array, square: float, moment: Array, gram: Array) -> tuple[float, Array]:
    """|r|² and Aᵀr after a step in the weights."""
    left = moment - gram @ step
    return max(square - float(step @ (moment + left)), 0.0), left


def cholesky(gram: Array) -> Array:
    """The lower factor of I + gram."""
    diagonal = gram.diagonal().copy()
    for rounding in _ROUNDINGS:
        gram.flat[:: len(gram) + 1] = diagonal * (1 + rounding) + 1
        factor, failure = lapack.dpotrf(gram.T, lower=1)
        if not failure:
            return factor
    raise np.linalg.LinAlgError("The posterior's precision is not positive.")
