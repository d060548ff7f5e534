"""A linear Gaussian model whose prior variances and noise level are set by maximising the evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, cho_solve
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dlauum, dpotrf, dtrtri

from magmapper.physics.arrays import Array, Indices

_NOISE_SPREAD, _NOISE_LEAN = 6.0, 0.3
"""The prior of the log noise variance is wide, and leans upwards: few
points cannot rule out a noise of zero, and would otherwise settle on it."""
_MOST_STEPS = 40
_LONGEST_STEP = 12.0
"""In any log variance."""


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent zero-mean weights, of log variance `base` + `loadings` @ hypers.

    Each hyperparameter is standard normal, cut off below its `floor`. A base of −∞ fixes a weight at zero.
    """

    base: Array
    loadings: Array
    floor: Array

    @classmethod
    def of(cls, base: Array, *loadings: Array, floor: float = -np.inf) -> "Prior":
        columns = np.column_stack([np.empty((len(base), 0)), *loadings])
        return cls(base, columns, np.full(columns.shape[1], floor))

    @classmethod
    def joined(cls, priors: list["Prior"]) -> "Prior":
        return cls(
            np.concatenate([prior.base for prior in priors]),
            block_diag(*[prior.loadings for prior in priors]),
            np.concatenate([prior.floor for prior in priors]),
        )

    def widths(self, hypers: Array) -> Array:
        return np.exp((self.base + self.loadings @ hypers) / 2)


@dataclass(frozen=True, eq=False)
class Normals:
    """Normal equations of whitened data, about the weights `origin` so that small residuals keep their
    digits."""

    origin: Array
    gram: Array
    projection: Array
    """Aᵀ r, for the residuals r at the origin."""
    misfit: float
    count: int
    log_noise_determinant: float


class Posterior:
    """The weights `free`, with the others at zero and the noise variance scaled by exp(`log_noise`)."""

    def __init__(self, normals: Normals, widths: Array, free: Indices, log_noise: float) -> None:
        self.free, self.widths, self.log_noise = free, widths[free], log_noise
        self._count, noise = normals.count, np.exp(log_noise)
        step = -normals.origin
        step[free] = 0
        start = normals.origin[free] / self.widths
        scale = self.widths / np.sqrt(noise)
        precision = normals.gram.take(free, axis=0).take(free, axis=1)
        precision *= scale
        precision *= scale[:, None]
        # The relative term keeps the factorisation alive when noise-free data meets a redundant basis.
        precision.flat[:: len(free) + 1] = precision.diagonal() * (1 + 1e-13) + 1
        self.cholesky, failed = dpotrf(precision.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the posterior precision is not positive definite")
        pull = self.widths * (normals.projection - normals.gram @ step)[free] / noise - start
        change = cho_solve((self.cholesky, True), pull, check_finite=False)
        self.standardised = start + change
        """The mean of the free weights, in prior standard deviations."""
        step[free] = self.widths * change
        self.mean = normals.origin + step
        misfit = normals.misfit - step @ (2 * normals.projection - normals.gram @ step)
        self.chi_square = max(misfit, 1e-14 * normals.misfit) / noise
        self.log_evidence = float(
            -(self.chi_square + self.standardised @ self.standardised) / 2
            - np.log(self.cholesky.diagonal()).sum()
            - (normals.log_noise_determinant + normals.count * log_noise) / 2
        )

    @cached_property
    def _inverse_cholesky(self) -> Array:
        return dtrtri(self.cholesky, lower=True)[0]

    @cached_property
    def standardised_covariance(self) -> Array:
        lower = dlauum(self._inverse_cholesky, lower=True)[0]
        full = lower + lower.T
        full.flat[:: len(full) + 1] /= 2
        return full

    def spread_of(self, rows: Array) -> Array:
        """`rows` @ `error_modes()`, in half the time."""
        scaled = rows.take(self.free, axis=1) * self.widths
        return dtrmm(1.0, self._inverse_cholesky, scaled.T, lower=True, overwrite_b=True).T

    def error_modes(self) -> Array:
        """F, with F Fᵀ the covariance of all weights. Column j is what weight `free[j]` adds to those
        before."""
        modes = np.zeros((len(self.mean), len(self.free)))
        modes[self.free] = self.widths[:, None] * self._inverse_cholesky.T
        return modes

    def slope_and_curvature(self, loadings: Array) -> tuple[Array, Array]:
        """Of the log evidence, in the hyperparameters and then the log noise.

        The curvature is the mean of the expected and the observed information. Either alone crawls or
        overshoots when a variance is far off; their mean gives steps of the right size.
        """
        mean, covariance = self.standardised, self.standardised_covariance
        resolved = 1 - covariance.diagonal()
        squared = covariance * covariance
        squared.flat[:: len(mean) + 1] = resolved**2
        totals, shrunk, weighted = squared.sum(axis=1), covariance @ mean, mean[:, None] * loadings
        slope = np.append((mean**2 - resolved) @ loadings, self.chi_square - self._count + resolved.sum()) / 2
        among = loadings.T @ (squared @ loadings) + weighted.T @ (weighted - covariance @ weighted)
        across = (resolved - totals + mean * shrunk) @ loadings
        noise = self._count - 2 * resolved.sum() + totals.sum() + self.chi_square - mean @ shrunk
        return slope, np.block([[among, across[:, None]], [across, max(noise, 0)]]) / 4


@dataclass(frozen=True, eq=False)
class Optimum:
    posterior: Posterior
    hypers: Array
    hyper_modes: Array
    """Error modes of the hyperparameters and the log noise."""
    log_evidence: float
    """With the hyperparameters integrated out, by Laplace's method."""

    def tuning_modes(self, prior: Prior) -> Array:
        """Error modes of the weights that come from not knowing the hyperparameters."""
        posterior = self.posterior
        loadings = np.c_[prior.loadings[posterior.free], -np.ones(len(posterior.free))] @ self.hyper_modes
        response = posterior.standardised_covariance @ (posterior.standardised[:, None] * loadings)
        modes = np.zeros((len(posterior.mean), response.shape[1]))
        modes[posterior.free] = posterior.widths[:, None] * response
        return modes


def maximise_evidence(
    normals: Normals,
    prior: Prior,
    free: Indices,
    hypers: Array,
    expected_log_noise: float,
    least_log_noise: float,
) -> Optimum:
    """Newton's method from `hypers` and the noise as whitened. Hyperparameters of no free weight stay put."""
    used = np.append(prior.loadings[free].any(axis=0), True)
    loadings = prior.loadings[free][:, used[:-1]]
    floor = np.append(prior.floor, least_log_noise)[used]
    center = np.append(np.zeros(loadings.shape[1]), expected_log_noise + _NOISE_LEAN * _NOISE_SPREAD**2)
    stiffness = np.append(np.ones(loadings.shape[1]), _NOISE_SPREAD**-2)
    everything = np.append(hypers, 0.0)

    def assess(values: Array) -> tuple[Posterior, float]:
        everything[used] = values
        posterior = Posterior(normals, prior.widths(everything[:-1]), free, values[-1])
        return posterior, posterior.log_evidence - stiffness @ (values - center) ** 2 / 2

    values, enough = np.maximum(everything[used], floor), 0.05 + 5e-4 * normals.count
    posterior, score = assess(values)
    for _ in range(_MOST_STEPS):
        slope, curvature = posterior.slope_and_curvature(loadings)
        slope -= stiffness * (values - center)
        curvature += np.diag(stiffness)
        moving = (values > floor) | (slope > 0)
        step = np.zeros_like(values)
        step[moving] = np.linalg.solve(curvature[np.ix_(moving, moving)], slope[moving])
        if abs(step @ slope) / 2 < enough:
            break
        step /= max(1.0, np.abs(np.append(loadings @ step[:-1], step[-1])).max() / _LONGEST_STEP)
        for length in (1.0, 0.3, 0.05):
            trial = np.maximum(values + length * step, floor)
            try:
                candidate, candidate_score = assess(trial)
            except np.linalg.LinAlgError:
                continue
            if candidate_score > score:
                break
        else:
            break
        gain, values, posterior, score = candidate_score - score, trial, candidate, candidate_score
        if gain < enough:
            break
    everything[used] = values
    strengths, directions = np.linalg.eigh(curvature / np.sqrt(np.outer(stiffness, stiffness)))
    strengths = np.maximum(strengths, 1)
    modes = np.zeros((len(used), len(strengths)))
    modes[used] = directions / np.sqrt(np.outer(stiffness, strengths))
    return Optimum(posterior, everything[:-1], modes, score - np.log(strengths).sum() / 2)
