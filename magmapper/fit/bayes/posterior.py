"""The posterior and the marginal likelihood of a linear Gaussian model.

    y = A w + ε,    w ~ N(0, D²),    ε ~ N(0, σ² I),    B = A D / σ

y holds n whitened rows and w the p weights. With the standardised weights m = D⁻¹ w,

    Σ = (I + BᵀB)⁻¹,    m = Σ Bᵀ y / σ,    γ = diag(I − Σ),
    log p(y) = −(χ² + mᵀm) / 2 − log det(I + BᵀB) / 2 − n log σ,

where χ² is the misfit at the mean, and γᵢ says how far the data fixes weight i (MacKay, Neural Computation 4,
415). The same follows from K = I + B Bᵀ, which is cheaper where there are fewer rows than weights (Rasmussen
and Williams, Gaussian Processes for Machine Learning, section 2.1). Both square the condition number, so
they hold to a ratio of signal to noise of about 10⁷.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, qr, solve_triangular
from scipy.linalg.blas import dsyrk, dtrmm
from scipy.linalg.lapack import dlauum, dpotrf, dtrtri

from magmapper.physics.arrays import Array, Indices, random_signs
from magmapper.physics.cores import threads_for

_JITTER = 1e-13
"""Relative to the diagonal. It keeps a factorisation alive when noise-free data meets a redundant basis."""
_LARGEST_KERNEL = 2e12
"""Rounding then disturbs K by about a hundredth of the noise's share."""
_ROWS_PER_WEIGHT = 0.65
"""With fewer, K takes fewer operations than BᵀB."""
_MOST_FOR_EXACT, _MOST_ROWS_FOR_EXACT, _PROBES = 1200, 400, 64
"""Weights and rows up to which γ is exact, and the random draws that estimate it beyond."""


def normal_sums(jacobian: Array, residuals: Array) -> tuple[Array, Array, float]:
    """AᵀA, Aᵀr and rᵀr."""
    with threads_for(jacobian.size * jacobian.shape[1]):
        return jacobian.T @ jacobian, residuals @ jacobian, float(residuals @ residuals)


@dataclass(frozen=True, eq=False)
class System:
    """Whitened rows, linear about the weights `origin` so that small residuals keep their digits.

    Attributes:
        origin: (p,).
        count: Of the rows that hold a value. Others are all zero.
        log_noise_determinant: Of the covariance that the rows were whitened by.
        rows: The (n, p) Jacobian and the (n,) residuals at the origin, if they fit in memory.
        sums: AᵀA, Aᵀr and rᵀr, if they do not.
    """

    origin: Array
    count: int
    log_noise_determinant: float
    rows: tuple[Array, Array] | None = None
    sums: tuple[Array, Array, float] | None = None
    _last_part: dict[tuple, Array] = field(default_factory=dict, init=False)

    @cached_property
    def normals(self) -> tuple[Array, Array, float]:
        """AᵀA, Aᵀr and rᵀr."""
        if self.sums is not None:
            return self.sums
        assert self.rows is not None
        return normal_sums(*self.rows)

    @cached_property
    def values(self) -> Array:
        """(n,) y."""
        assert self.rows is not None
        return self.rows[1] + self.rows[0] @ self.origin

    def columns(self, free: Indices) -> Array:
        """A of these weights."""
        assert self.rows is not None
        return self._kept(self.rows[0], free, (1,))

    def gram(self, free: Indices) -> Array:
        """AᵀA of these weights."""
        return self._kept(self.normals[0], free, (0, 1))

    def _kept(self, matrix: Array, free: Indices, axes: tuple[int, ...]) -> Array:
        """A search asks for the same weights at every step."""
        if (key := (free.tobytes(), axes)) not in self._last_part:
            self._last_part.clear()
            for axis in axes:
                matrix = matrix.take(free, axis=axis)
            self._last_part[key] = matrix
        return self._last_part[key]

    def posterior(self, widths: Array, free: Indices, log_noise: float) -> "Posterior":
        """Of the weights `free`, with the others at zero and the noise variance times exp(`log_noise`)."""
        if self.rows is not None and len(self.rows[1]) < _ROWS_PER_WEIGHT * len(free):
            return RowPosterior(self, widths, free, log_noise)
        return WeightPosterior(self, widths, free, log_noise)


class Posterior(ABC):
    """Attributes:
    mean: (p,) all the weights.
    standardised: (free,) m.
    chi_square: χ².
    log_evidence: The log marginal likelihood, without its constant −n log(2π) / 2.
    """

    mean: Array
    standardised: Array
    chi_square: float
    log_evidence: float

    def __init__(self, system: System, widths: Array, free: Indices, log_noise: float) -> None:
        self.system, self.free, self.widths, self.log_noise = system, free, widths[free], log_noise
        self._scale = self.widths * np.exp(-log_noise / 2)

    def _set_evidence(self, misfit: float, factor: Array) -> None:
        """From χ² + mᵀm, and the Cholesky factor of I + BᵀB or of K."""
        noise_term = self.system.log_noise_determinant + self.system.count * self.log_noise
        self.log_evidence = float(-(misfit + noise_term) / 2 - np.log(np.abs(factor.diagonal())).sum())

    @property
    @abstractmethod
    def resolved(self) -> Array:
        """(free,) γ."""

    @abstractmethod
    def freedom(self, jacobian: Array, start: int) -> Array:
        """(k, c, c) blocks of I − B Σ Bᵀ, for the system's own (k, c, p) rows from the row `start` on."""

    @abstractmethod
    def variances(self, jacobian: Array) -> Array:
        """(k,) posterior variances of any (k, p) combinations of the weights, in units of σ²."""

    @abstractmethod
    def of_last(self, count: int) -> tuple[Array, Array]:
        """The marginal precision of the last `count` standardised weights, and that times their mean."""


class WeightPosterior(Posterior):
    """Through the Cholesky factor of I + BᵀB."""

    def __init__(self, system: System, widths: Array, free: Indices, log_noise: float) -> None:
        super().__init__(system, widths, free, log_noise)
        (gram, projection, misfit_at_origin), noise = system.normals, np.exp(log_noise)
        step = -system.origin
        step[free] = 0
        start = system.origin[free] / self.widths
        precision = system.gram(free) * self._scale
        precision *= self._scale[:, None]
        precision.flat[:: len(free) + 1] = precision.diagonal() * (1 + _JITTER) + 1
        with threads_for(len(free) ** 3 / 3):
            self.cholesky, failed = dpotrf(precision.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the posterior precision is not positive definite")
        pull = self.widths * (projection - gram @ step)[free] / noise - start
        change = cho_solve((self.cholesky, True), pull, check_finite=False)
        self.standardised = start + change
        step[free] = self.widths * change
        self.mean = system.origin + step
        misfit = misfit_at_origin - step @ (2 * projection - gram @ step)
        self.chi_square = max(misfit, 0.1 * _JITTER * misfit_at_origin) / noise
        self._set_evidence(self.chi_square + self.standardised @ self.standardised, self.cholesky)

    @cached_property
    def _inverse_factor(self) -> Array:
        with threads_for(len(self.free) ** 3 / 3):
            return dtrtri(self.cholesky, lower=True)[0]

    @cached_property
    def resolved(self) -> Array:
        """Of many weights only sums matter, so γ is then the mean of z ∘ (z − Σz) over random signs z.

        That is Hutchinson's estimator. Each γ is off by at most √(γ / probes), and its cost is a tenth.
        """
        if len(self.free) <= _MOST_FOR_EXACT:
            return np.clip(1 - np.einsum("ij,ij->j", self._inverse_factor, self._inverse_factor), 0, 1)
        signs = random_signs(len(self.free), _PROBES)
        return np.clip(
            1 - np.mean(signs * cho_solve((self.cholesky, True), signs, check_finite=False), 1), 0, 1
        )

    @cached_property
    def covariance(self) -> Array:
        """(free, free) Σ."""
        lower = dlauum(self._inverse_factor, lower=True)[0]
        full = lower + lower.T
        full.flat[:: len(full) + 1] /= 2
        return full

    def _spread(self, jacobian: Array) -> Array:
        scaled = jacobian.take(self.free, axis=1)
        scaled *= self._scale
        with threads_for(scaled.size * len(self.free)):
            return dtrmm(1.0, self._inverse_factor, scaled.T, lower=True, overwrite_b=True).T

    def freedom(self, jacobian: Array, start: int) -> Array:
        spread = self._spread(jacobian.reshape(-1, jacobian.shape[2])).reshape(*jacobian.shape[:2], -1)
        return np.eye(jacobian.shape[1]) - spread @ spread.transpose(0, 2, 1)

    def variances(self, jacobian: Array) -> Array:
        return np.sum(self._spread(jacobian) ** 2, axis=1)

    def of_last(self, count: int) -> tuple[Array, Array]:
        start = len(self.free) - count
        factor = self.cholesky[start:, start:]
        return factor @ factor.T, factor @ (factor.T @ self.standardised[start:])

    def error_modes(self, mixing: Array) -> Array:
        """(p, m) F @ `mixing`, where F Fᵀ is the covariance of all the weights.

        Column j of F is the error of weight `free[j]`, with what follows from it in the weights before.
        """
        return self._of_all(
            solve_triangular(self.cholesky, mixing, lower=True, trans="T", check_finite=False)
        )

    def response(self, forces: Array) -> Array:
        """(p, m) changes in the weights from (free, m) changes in the pull on the standardised ones."""
        return self._of_all(cho_solve((self.cholesky, True), forces, check_finite=False))

    def _of_all(self, standardised: Array) -> Array:
        changes = np.zeros((len(self.mean), standardised.shape[1]))
        changes[self.free] = self.widths[:, None] * standardised
        return changes


class RowPosterior(Posterior):
    """Through the Cholesky factor L of K."""

    def __init__(self, system: System, widths: Array, free: Indices, log_noise: float) -> None:
        super().__init__(system, widths, free, log_noise)
        self._reach = system.columns(free) * self._scale
        with threads_for(self._reach.size * len(self._reach)):
            failed = np.einsum("ij,ij->i", self._reach, self._reach).max() > _LARGEST_KERNEL
            if not failed:
                kernel = dsyrk(1.0, self._reach.T, trans=True, lower=True)
                kernel.flat[:: len(kernel) + 1] += 1
                factor, failed = dpotrf(kernel, lower=True, overwrite_a=True)
            if failed:
                # K would lose the noise's unit diagonal to rounding. A QR factorisation does not square B.
                stacked = np.r_[self._reach.T, np.eye(len(self._reach))]
                factor = qr(stacked, mode="raw", overwrite_a=True, check_finite=False)[1].T
            self._inverse_factor = dtrtri(factor, lower=True)[0]
        whitened = self._inverse_factor @ (system.values * np.exp(-log_noise / 2))
        residuals = whitened @ self._inverse_factor
        self.chi_square = float(residuals @ residuals)
        self._set_evidence(whitened @ whitened, factor)
        self.standardised = residuals @ self._reach
        self.mean = np.zeros(len(system.origin))
        self.mean[free] = self.widths * self.standardised

    @cached_property
    def _seen(self) -> Array:
        """L⁻¹B, whose columns have the squared lengths γ."""
        with threads_for(self._reach.size * len(self._reach)):
            return dtrmm(1.0, self._inverse_factor, self._reach.T, side=1, lower=True, trans_a=True).T

    @cached_property
    def resolved(self) -> Array:
        """Of many rows, a few sums with random signs give each γ to a fifth. Their total is n − tr K⁻¹."""
        if len(self._reach) <= _MOST_ROWS_FOR_EXACT:
            return np.minimum(np.einsum("ij,ij->j", self._seen, self._seen), 1)
        sums = random_signs(len(self._reach), _PROBES).T @ self._inverse_factor @ self._reach
        squares = np.einsum("ij,ij->j", sums, sums)
        total = len(self._reach) - np.linalg.norm(self._inverse_factor) ** 2
        return np.minimum(squares * total / squares.sum(), 1)

    def freedom(self, jacobian: Array, start: int) -> Array:
        count, channels, _ = jacobian.shape
        columns = self._inverse_factor.T[start : start + count * channels].reshape(count, channels, -1)
        return columns @ columns.transpose(0, 2, 1)

    def variances(self, jacobian: Array) -> Array:
        scaled = jacobian.take(self.free, axis=1) * self._scale
        # |(I − VᵀV) b|² + |L⁻ᵀ V b|² with V = L⁻¹B: a sum of squares, where b² − |V b|² would cancel.
        seen = scaled @ self._seen.T
        return np.sum((scaled - seen @ self._seen) ** 2, axis=1) + np.sum(
            (seen @ self._inverse_factor) ** 2, axis=1
        )

    def of_last(self, count: int) -> tuple[Array, Array]:
        start = len(self.free) - count
        own = self._seen[:, start:]
        root = np.r_[np.eye(len(self.free), count, -start) - self._seen.T @ own, self._inverse_factor.T @ own]
        inverse_root = np.linalg.inv(np.linalg.qr(root, mode="r"))
        precision = inverse_root @ inverse_root.T
        return precision, precision @ self.standardised[start:]
