"""Setting the prior's hyperparameters θ and the noise's level by the evidence.

With the loadings ℓ of `Prior`, and m, γ, Σ and χ² as in `posterior`, the log evidence has the slopes

    ∂/∂θ = ℓᵀ (m² − γ) / 2,    ∂/∂ log σ² = (χ² − n + Σᵢ γᵢ) / 2.

Steps are Newton's with the average information, (m ∘ ℓ)ᵀ (I − Σ) (m ∘ ℓ) / 2 (Gilmour, Thompson and Cullis,
Biometrics 51, 1440). They are damped towards MacKay's update, whose curvature ℓᵀ diag(m² + γ) ℓ / 4 is
larger.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from magmapper.fit.bayes.posterior import Posterior, System
from magmapper.physics.arrays import Array
from magmapper.physics.block_diagonal import BlockDiagonal
from magmapper.physics.priors import Prior

_NOISE_LEAN = 2.0
"""The noise's prior density in log σ² rises as (σ²)^lean. Where the field could pass through every reading,
the evidence cannot rule out a noise of zero, and this takes the largest that it allows instead."""
_LONGEST_STEP, _LONGEST_BOLD_STEP = 3.0, 5.0
"""In any log variance. Longer steps give up a whole layer before it has found its sources."""
_FAR_OFF = 20.0
"""A χ² per value. From a greater one, the noise takes the excess at once."""
_UNSETTLED, _MORE_STEPS = 3.0, 3
"""A misfit per value that says nothing yet of noise or outliers, and so is worth so many times the steps."""
_DAMPING, _TRIALS = 0.1, 3


@dataclass(frozen=True, eq=False)
class Objective:
    """The log posterior of θ and log σ².

    Attributes:
        system: The rows.
        prior: Of the first weights.
        other_widths: Of the rest, which have no hyperparameters.
        centre: The prior mean of all.
        least_noise: The least σ².
    """

    system: System
    prior: Prior
    other_widths: Array
    centre: Array
    least_noise: float

    def at(self, hyperparameters: Array, noise: float) -> "Point":
        """The posterior of the weights there."""
        widths = np.r_[self.prior.widths(hyperparameters), self.other_widths]
        return Point(self.prior, hyperparameters, self.system.posterior(widths, noise, self.centre))

    def climb(self, point: "Point", steps: int, *, bold: bool = False) -> "Point":
        """Take about so many steps from `point`. `bold` ones suit rows that are plentiful."""
        longest = _LONGEST_BOLD_STEP if bold else _LONGEST_STEP
        damping, floor = _DAMPING, np.r_[self.prior.floor, np.log(self.least_noise)]
        if (excess := point.posterior.chi_square / self.system.count) > _FAR_OFF:
            point = self.at(point.hyperparameters, point.posterior.noise * excess / _FAR_OFF)
        for taken in range(_MORE_STEPS * steps):
            if taken >= steps and point.posterior.misfit < _UNSETTLED * self.system.count:
                break
            values = np.r_[point.hyperparameters, np.log(point.posterior.noise)]
            slope, (average, mackay) = point.slope(), point.curvatures()
            is_moving, step = (values > floor + 1e-9) | (slope > 0), np.zeros(len(values))
            for _ in range(_TRIALS):
                curvature = average + damping * (mackay - average)
                step[is_moving] = np.linalg.solve(curvature[np.ix_(is_moving, is_moving)], slope[is_moving])
                if step @ slope < negligible_gain(self.system.count):
                    return point
                if bold and damping <= _DAMPING:
                    step[is_moving] += np.linalg.solve(
                        mackay[np.ix_(is_moving, is_moving)], point.bend(step)[is_moving]
                    )
                step /= max(1, np.abs(np.r_[self.prior.loadings @ step[:-1], step[-1]]).max() / longest)
                trial = np.maximum(values + step, floor)
                if (new := self.at(trial[:-1], np.exp(trial[-1]))).score > point.score:
                    break
                damping = max(4 * damping, 0.5)
            else:
                return point
            point, damping = new, damping / 2
        return point


def negligible_gain(count: int) -> float:
    """A change in the log evidence of `count` rows that is too small to matter."""
    return 0.5 + 1e-3 * count


@dataclass(frozen=True, eq=False)
class Point:
    """Some hyperparameters, and the posterior there."""

    prior: Prior
    hyperparameters: Array
    posterior: Posterior

    @property
    def score(self) -> float:
        """The objective."""
        lean = _NOISE_LEAN * np.log(self.posterior.noise)
        return float(self.posterior.log_evidence - self.hyperparameters @ self.hyperparameters / 2 + lean)

    @cached_property
    def loadings(self) -> BlockDiagonal:
        """Of the free weights."""
        free, blocks = self.posterior.free, self.prior.blocks or (self.prior.loadings,)
        ends = np.cumsum([len(block) for block in blocks])
        *each, others = np.split(free, np.searchsorted(free, ends))
        own = [block[rows - (end - len(block))] for block, rows, end in zip(blocks, each, ends, strict=True)]
        return BlockDiagonal([*own, np.empty((len(others), 0))])

    @property
    def _spare(self) -> float:
        return max(self.posterior.system.count - float(self.posterior.resolved.sum()), 0.0)

    def slope(self) -> Array:
        """By θ and then by log σ²."""
        fit = self.posterior
        by_weights = self.loadings.after(fit.standardised**2 - fit.resolved) / 2 - self.hyperparameters
        return np.r_[by_weights, (fit.chi_square - self._spare) / 2 + _NOISE_LEAN]

    def bend(self, step: Array) -> Array:
        """The force that turns each Newton's step δ in a log variance into MacKay's, −log(1 − δ)."""
        fit, changes = self.posterior, np.r_[self.loadings.times(step[:-1]), step[-1]]
        more = -np.log1p(-np.minimum(changes, 1 - np.exp(-_LONGEST_STEP))) - changes
        of_weights = self.loadings.after(more[:-1] * (fit.standardised**2 + fit.resolved))
        return np.r_[of_weights, more[-1] * (fit.chi_square + self._spare)] / 4

    def curvatures(self) -> tuple[Array, Array]:
        """The average information and MacKay's, each with the prior's."""
        fit, loadings = self.posterior, self.loadings
        working, shrunk = loadings.scaled(fit.standardised), fit.covariance_times(fit.standardised)
        across, of_noise = working.after(shrunk), max(fit.chi_square - fit.standardised @ shrunk, 0)
        average = np.block([[fit.resolved_gram(working), across[:, None]], [across, of_noise]]) / 2
        scaled = loadings.scaled(np.sqrt(fit.standardised**2 + fit.resolved))
        mackay = block_diag(scaled.gram(), fit.chi_square + self._spare) / 4
        return average + np.eye(len(average)), mackay + np.eye(len(average))
