"""The one inference: field, flaws, noise and hyperparameters, improved in turn.

Each round linearises the readings, climbs the evidence, may weigh the flaws, and learns the noise from the
misses. While that gains, the meshes of the poles adapt. Many readings start with a sample, which then grows.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from magmapper.fit.bayes.evidence import Objective, Point
from magmapper.fit.bayes.field_model import FieldModel
from magmapper.fit.bayes.flaw_sizes import Belief, Likelihood, Weighing
from magmapper.fit.bayes.linearisation import Comparison, Estimate, Linearisation, Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.flaws.flaw import Flaw
from magmapper.physics.arrays import Array
from magmapper.physics.fields.sums import combined
from magmapper.physics.measurement.model import COMPONENTS, MAGNITUDE
from magmapper.physics.priors import FieldScale
from magmapper.progress import stage

FIRST_VALUES, _GROWTH = 4500, 4
"""In the first sample, and by how many times the next is larger."""
_FIRST_NOISE, _LEAST_NOISE = 1e-3, 3e-8
"""Shares of the field's variation and strength: low, so that the field has the first claim, and where
rounding sets in."""
_STEPS, _MOST_ROUNDS, _LAST_ROUNDS, _ROUNDS_TO_GROW = 3, 13, 2, 3
WORTH_WEIGHING, _WORTH_A_ROUND = 0.15, 0.04
"""In log evidence per value, which is the share by which the noise falls."""
_SETTLED, _VALUES_TO_VERIFY, _CORRECTIONS = 0.1, 600, 4
"""The share of the noise by which the last linear model may err."""
QUIET = 0.005
"""A noise above this share of the field's variation may be detail that the model has missed."""
_SATURATED = 0.65
"""The mean γ of poles that are too few to follow the field."""
_FREER = 6.0
"""A flaw must still show when the field's prior is so many times wider."""


def most_poles(values: int, fields: int) -> int:
    """In each of some fields. The cost of a round grows as the square of all together."""
    return max(int(np.clip(28 * np.sqrt(values) - 300, 1200, 4000)) // fields, 300)


class Inference:
    """Holds the present estimate.

    Attributes:
        problem: The readings of the last round, its bases, and the flaws that had columns in it.
        point: The hyperparameters and the posterior that it ended with.
        weights: Of the estimate.
        seen: How the readings compare with that.
        gain: In log evidence per value, by that round.
    """

    point: Point
    weights: Array
    seen: Comparison

    def __init__(
        self, whole: Problem, model: FieldModel, start: Estimate, noise_uT: float | None = None
    ) -> None:
        self._whole, self.model, self.estimate = whole, model, start
        scale = FieldScale.of(whole.values)
        self.variation, self._least_noise_uT = scale.variation, _LEAST_NOISE * scale.strength
        self.problem = whole.select(whole.sample(FIRST_VALUES))
        self.noise = Noise.white(self.problem, noise_uT or _FIRST_NOISE * self.variation)
        self.beliefs = {flaw: Belief.beforehand(flaw) for flaw in whole.flaw_model.flaws}
        self.log_evidence, self.gain = -np.inf, np.inf
        self._slopes: dict[Flaw, Array] = {}
        """Of ½ log det K, for each degree of freedom of the field."""
        self._freedom = 0.0

    def knowing(self, other: "Inference") -> "Inference":
        """Going on from a fit of far sources."""
        self.beliefs = other.beliefs
        if len(other.problem.readings) == len(self.problem.readings):
            self.noise, self.log_evidence, self.gain = other.noise, other.log_evidence, other.gain
        return self

    @property
    def present(self) -> list[Flaw]:
        """The flaws that are fitted."""
        return [flaw for flaw, belief in self.beliefs.items() if belief.widths.any()]

    @property
    def is_quiet(self) -> bool:
        """Whether the noise is small against the field, or about as stated."""
        return self.noise.variance < max((QUIET * self.variation) ** 2, 4 * self.noise.stated_variance)

    @property
    def is_saturated(self) -> bool:
        """Whether the poles are at their limit, and the readings could fix more."""
        posterior, poles = self.point.posterior, self.model.poles * len(self.model.scales)
        limit = most_poles(posterior.system.count, 1)
        return bool(poles > 0.8 * limit and posterior.resolved.sum() > _SATURATED * poles)

    @property
    def open(self) -> list[Flaw]:
        """Those that are in the error bars."""
        return [flaw for flaw, belief in self.beliefs.items() if belief.upper_widths.any()]

    def run(self) -> "Inference":
        """All the rounds. The field has the first claim, so flaws are weighed only once it gains little."""
        every, is_new = list(self.beliefs), False
        with stage("Finding the sources"):
            for index in range(_MOST_ROUNDS):
                before = self.present
                is_late = index >= _MOST_ROUNDS - _LAST_ROUNDS
                weigh = is_late or (self.gain < WORTH_WEIGHING and not is_new)
                self.advance(every if weigh else before, weigh=weigh, may_shape=weigh)
                is_new = bool(set(self.present) - set(before))
                if weigh and not is_new and -WORTH_WEIGHING < self.gain < _WORTH_A_ROUND:
                    break
                if index > 1 and self.is_saturated and len(self.problem.readings) < len(self._whole.readings):
                    break
                if not is_late:
                    self._remesh()
                if index == 1:
                    self.model = self.model.with_symmetric_layers(self._first_field)
        self._extend(every)
        self._settle()
        return self

    def _settle(self) -> None:
        """Make the estimate truly leave the residuals that the linear model promised.

        A step that turns the field by α raises |B| by the share α² / 2, and one that tilts the probe errs as
        much. The readings may hardly restrain such steps, so further rounds would only take new ones. Instead
        the least change takes the error out (the second-order correction: Nocedal and Wright, section 15.6).
        """
        if self.nonlinear_uT < _SETTLED * self.noise.variance**0.5:
            return
        some = self.problem.sample(FIRST_VALUES)
        promised, sigmas = self.problem.select(some).less(self.seen.residuals[some]), self.noise.sigmas
        widths = np.r_[self.model.prior.widths(self.model.hyperparameters), self._flaw_widths()]
        for _ in range(_CORRECTIONS):
            system = Linearisation(promised, self.estimate, sigmas[some], widths).system
            self.weights = system.posterior(widths, 1.0, self.weights).mean
            self.estimate = self.problem.estimate(self.weights)
            if self.nonlinear_uT < _SETTLED * self.noise.variance**0.5:
                break
        objective = self._objective(Linearisation(self.problem, self.estimate, sigmas, widths))
        self.point = objective.at(self.model.hyperparameters, 1.0)

    @property
    def nonlinear_uT(self) -> float:
        """The rms by which the estimate misses what the linear model promised."""
        some = self.problem.sample(_VALUES_TO_VERIFY)
        errors = (
            self.problem.select(some).compare(self.estimate, self.seen.slopes[some]).residuals
            - self.seen.residuals[some]
        )
        return float(np.sqrt(np.mean(errors**2 / self.noise.factors[some])))

    def _extend(self, flaws: list[Flaw]) -> None:
        values = FIRST_VALUES
        while len(self.problem.readings) < len(self._whole.readings):
            values *= _GROWTH
            is_last = 2 * values > self._whole.values.size
            self.problem = self._whole if is_last else self._whole.select(self._whole.sample(values))
            self.noise = self.noise.revised(
                self.problem, self.problem.compare(self.estimate), may_shape=False
            )
            with stage("Fitting more readings"):
                for _ in range(_ROUNDS_TO_GROW):
                    # What too few poles leave over must not pass for a flaw.
                    weigh = not self.is_saturated
                    self._remesh()
                    self.advance(flaws if weigh else self.open, weigh=weigh, may_shape=weigh)
                    if weigh and not self.is_saturated:
                        flaws = self.open  # a sample this large shows any flaw that matters
                        break
                    if not is_last and self.is_saturated:
                        break

    def advance(self, flaws: Sequence[Flaw], *, weigh: bool = False, may_shape: bool = False) -> None:
        """One round, with columns for these flaws."""
        model, noise = self.model, self.noise
        self.problem = problem = replace(self.problem, bases=model.bases, flaws=tuple(flaws))
        widths = np.r_[model.prior.widths(model.hyperparameters), self._flaw_widths()]
        linearisation = Linearisation(problem, self.estimate, sigmas := noise.sigmas, widths)
        objective = self._objective(linearisation)
        point = objective.climb(objective.at(model.hyperparameters, max(objective.least_noise, 1.0)), _STEPS)
        if weigh and flaws:
            self._weigh(linearisation, point)
            objective = self._objective(linearisation)
            point = objective.at(point.hyperparameters, point.posterior.noise)
        self.weights = point.posterior.mean
        self.point, self.model = point, model.with_hyperparameters(point.hyperparameters)
        self.estimate, self.seen = (
            problem.estimate(point.posterior.mean),
            linearisation.compare(point.posterior),
        )
        self.noise = noise.scaled(point.posterior.noise).revised(problem, self.seen, may_shape=may_shape)
        shift = self._flaw_widths() * self._freedom * problem.joined(self._slopes)
        log_evidence = (
            point.posterior.log_evidence + shift @ shift / 2 - np.log(sigmas[problem.is_measured]).sum()
        )
        of_field = point.posterior.standardised[point.posterior.free < problem.field_size]
        self._freedom = min(float(of_field @ of_field), linearisation.system.count)  # no field has more
        if (leverage := self.seen.doubt / (self.seen.doubt + point.posterior.noise * sigmas**2)).any():
            self._slopes = {
                flaw: problem.scaling_slopes(flaw, leverage / leverage.sum()) for flaw in self.beliefs
            }
        self.gain = (log_evidence - self.log_evidence) / linearisation.system.count
        self.log_evidence = log_evidence

    def centre(self, flaw_widths: Array) -> Array:
        """The prior mean. A constant slope of the log likelihood shifts it by that times the variance."""
        problem = self.problem
        return np.r_[
            np.zeros(problem.field_size), -(flaw_widths**2) * self._freedom * problem.joined(self._slopes)
        ]

    def _flaw_widths(self) -> Array:
        return self.problem.joined({flaw: belief.widths for flaw, belief in self.beliefs.items()})

    def _objective(self, linearisation: Linearisation) -> Objective:
        least = max(self._least_noise_uT**2, self.noise.stated_variance) / self.noise.variance
        widths = self._flaw_widths()
        return Objective(linearisation.system, self.model.prior, widths, self.centre(widths), least)

    def _weigh(self, linearisation: Linearisation, point: Point) -> None:
        problem, system = self.problem, linearisation.system
        flaws, others = problem.flaws, np.arange(problem.field_size, problem.size)
        widths = np.r_[self.model.prior.widths(point.hyperparameters), np.zeros(len(others))]
        slopes, misfit = problem.joined(self._slopes), max(point.posterior.misfit / system.count, 1)

        # The uniform field's prior says nothing, so it is centred where rounding cannot make it pull.
        is_uniform = np.arange(problem.field_size) % (problem.field_size // problem.mix.shape[1]) < 3
        centre = point.posterior.mean * np.r_[is_uniform, np.ones(len(others))]

        def likelihood(freedom: float) -> Likelihood:
            field = system.posterior(freedom * widths, point.posterior.noise, centre)
            return Likelihood.of(field, others, slopes, self._freedom / freedom**2, misfit)

        self.beliefs = Weighing(flaws, cache(lambda: likelihood(1)), likelihood(_FREER)).beliefs(self.beliefs)

    def _first_field(self, points: Array) -> Array:
        """Its components that were measured, since the rest are guesses."""
        is_known = np.isin(COMPONENTS, self.problem.channels) | (MAGNITUDE in self.problem.channels)
        return combined(self.estimate.bases, points, self.estimate.coefficients)[..., 0] * is_known

    def _remesh(self) -> None:
        posterior, coefficients = self.point.posterior, self.estimate.coefficients
        resolved = np.zeros(len(posterior.mean))
        resolved[posterior.free] = posterior.resolved
        by_field = resolved[: coefficients.size].reshape(coefficients.T.shape).T
        most = most_poles(int(self.problem.is_measured.sum()), coefficients.shape[1])
        self.model = self.model.adapted(coefficients, by_field, posterior.system.count, most)
