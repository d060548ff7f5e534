"""The one inference: field, flaws, noise and hyperparameters, improved in turn.

Each round linearises the readings, climbs the evidence, may weigh the flaws, and learns the noise from the
misses. While that gains, the meshes of the poles adapt. Many readings start with a sample, which then grows.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np

from magmapper.fit.bayes.evidence import Objective, Point
from magmapper.fit.bayes.field_model import FieldModel
from magmapper.fit.bayes.flaw_sizes import Belief, Likelihood, Weighing
from magmapper.fit.bayes.linearisation import SETTLED, Comparison, Estimate, Linearisation, Problem
from magmapper.fit.bayes.noise import Noise, correlation_length
from magmapper.fit.bayes.posterior import Rows, System
from magmapper.fit.bayes.solution import SHOWN, SLACK, Solution, best_of
from magmapper.fit.flaws.catalogue import ByFlaw
from magmapper.fit.flaws.flaw import EXPECTED, Flaw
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
_STEPS, _FINDING_ROUNDS, _MOST_ROUNDS, _ROUNDS_TO_GROW = 3, 11, 13, 3
_FREE_ROUNDS = 2
"""Before symmetric layers may join."""
WORTH_WEIGHING, _WORTH_A_ROUND = 0.15, 0.04
"""In log evidence per value, which is the share by which the noise falls."""
_CORRECTIONS = 4
_CLEARANCE = 1.5
"""Of the poles' depth, in the farthest that a sensing element lies from its logged place."""
_PATCH_ROUNDS, _WORTH_SHAPING, _WORTH_A_PATCH_ROUND = 5, 1.0, 0.3
_FINE_POLES, _LEAN_POLES, _POLES_PER_DETAIL = 1200, 450, 2.3
"""A mesh may have so many poles, or so many for each degree of freedom. Large jobs have the fewer."""
_LEAN_GROWTH = 1.6
"""In one round. A coarse mesh spends degrees of freedom on its own ripple, and so asks for too many poles."""
MOST_DETAILS = 800
"""With more degrees of freedom, patches are quicker."""
_DEAR = 4e10
"""The operations of a round that takes seconds. It is not repeated, and a quarter of it counts double."""
_LEAST_POLES = 300
_SATURATED, _CRAMPED = 0.55, 0.62
"""The mean γ of poles that are too few to follow the field."""
FREER = 6.0
"""A flaw must still show when the field's prior is so many times wider."""


def affordable_poles(values: int) -> float:
    """In one piece. A round costs their square."""
    return float(np.clip(28 * np.sqrt(values) - 300, 2400, 4000))


class Inference(Solution):
    """Holds the present estimate, from the last round.

    Attributes:
        point: The hyperparameters and the posterior that it ended with.
        gain: In log evidence per value, by that round.
        is_weighed: The flaws have had their say, so what is left is of no known kind.
        redundancy: From then on, how many successive readings count as one, for flaws and error bars.
    """

    point: Point

    def __init__(
        self, whole: Problem, model: FieldModel, start: Estimate, noise_uT: float | None = None
    ) -> None:
        self._whole, self.model, self.estimate = whole, model, start
        scale = FieldScale.of(whole.values)
        self.variation, self._least_noise_uT = scale.variation, _LEAST_NOISE * scale.strength
        self.problem = whole.select(whole.sample(FIRST_VALUES))
        self.noise = Noise.white(self.problem, noise_uT or _FIRST_NOISE * self.variation)
        self.beliefs = self.first_beliefs()
        self._suspect: dict[Flaw, Belief] = {}
        self.log_evidence, self.gain = -np.inf, np.inf
        self._slopes: dict[Flaw, Array] = {}
        """Of ½ log det K, for each degree of freedom of the field."""
        self._freedom, self._rounds = 0.0, 0
        self._held: ByFlaw = {}
        self.is_weighed, self.redundancy = False, 1.0
        self._is_large = whole.values.size > FIRST_VALUES

    def knowing(self, other: "Inference") -> "Inference":
        """Going on from a fit of far sources."""
        self.beliefs = other.beliefs
        if len(other.problem.readings) == len(self.problem.readings):
            self.noise, self.log_evidence, self.gain = other.noise, other.log_evidence, other.gain
        return self

    def flaw_widths(self, *, upper: bool = False) -> Array:
        """A prior that is narrower by √r has the same pull as a likelihood to the power 1 / r."""
        return super().flaw_widths(upper=upper) / (1 if upper else self.redundancy**0.5)

    @property
    def is_saturated(self) -> bool:
        count = self.point.posterior.system.count
        return self.details > _SATURATED * affordable_poles(count) and count > affordable_poles(count)

    @property
    def tuning_cost(self) -> float:
        """By Laplace's method."""
        values = self.point.hyperparameters
        return float(values @ values + np.linalg.slogdet(self.point.curvatures()[0])[1]) / 2

    def _shown_from(self, flaw: Flaw) -> float:
        return SHOWN + SLACK * self.details * (flaw.log_odds < EXPECTED and self.model.poles > 0)

    @property
    def is_cramped(self) -> bool:
        """Whether the present mesh is too coarse for the detail that it shows."""
        if self.model.poles and self.details > _CRAMPED * self.problem.field_size:
            return True
        # Detail that is much finer than the mesh passes for noise, and only loads the shallowest poles.
        return not self.is_quiet and self.model.shallowest_load(self._resolved) > _CRAMPED / 2

    @property
    def _resolved(self) -> Array:
        """(basis size, fields) γ."""
        posterior = self.point.posterior
        resolved = np.zeros(len(posterior.mean))
        resolved[posterior.free] = posterior.resolved
        return self.problem.by_field(resolved)

    @property
    def details(self) -> float:
        """The degrees of freedom that the readings fix."""
        return float(self.point.posterior.resolved.sum())

    def trusting(self) -> "Inference":
        """After first rounds that take no reading for an outlier, since it may be that of a near source."""
        factors = self.noise.factors
        while self._rounds < _FREE_ROUNDS:
            self._round()
            self.noise = replace(self.noise, factors=factors)
        return self

    def find(self, most_details: float = np.inf) -> "Inference":
        """The rounds until the field gains little. It has the first claim, so they weigh no flaws."""
        with stage("Finding the sources"):
            while self._rounds < _FINDING_ROUNDS and not self._is_ready:
                symmetry = self.model.symmetry
                self._round()
                # Symmetric layers need a second round to take the detail off the free ones.
                if self.details > most_details and self.model.symmetry == symmetry:
                    break
        return self

    def run(self) -> "Inference":
        """All the rounds that are left.

        One may lose what the last had gained. So the best weighing is kept, of those with no flaw that is
        refuted in the end. One suspect flaw gets rounds in which the field can give it up.
        """
        every, is_new, best = list(self.find().beliefs), False, dict[frozenset[Flaw], Inference]()
        may_try = True
        with stage("Weighing the flaws"):
            while self._rounds < _MOST_ROUNDS + is_new and not (
                self._rounds and self.has_more and self.is_saturated
            ):
                before = frozenset(self.present)
                weigh = self._rounds >= _FINDING_ROUNDS or (self._is_ready and not is_new)
                self._round(weigh=weigh)
                is_new = not (flaws := frozenset(self.present)) <= before
                if weigh:
                    (own := copy(self))._settle(allowed=1.0)  # or a long step would count against it
                    best[flaws] = best_of([own, *([best[flaws]] if flaws in best else [])])
                    if self._suspect and may_try and not is_new and self._rounds < _FINDING_ROUNDS:
                        self.beliefs, is_new, may_try = self.beliefs | self._suspect, True, False
                        self._round()
                    elif not is_new and -WORTH_WEIGHING < self.gain < _WORTH_A_ROUND:
                        break
        kept = [fit for flaws, fit in best.items() if flaws <= set(self.present)]
        return best_of(kept or [self]).finish(every)

    @property
    def _cost(self) -> float:
        """Of a round, roughly, in floating-point operations."""
        return float(self.problem.values.size * self.problem.field_size**2)

    @property
    def has_more(self) -> bool:
        """Readings beyond the present sample."""
        return len(self.problem.readings) < len(self._whole.readings)

    @property
    def _is_ready(self) -> bool:
        """For flaws to be weighed. What too few poles leave over must not pass for one."""
        is_cramped = self._rounds and self.is_cramped and not self.is_saturated
        return abs(self.gain) < WORTH_WEIGHING and not is_cramped

    def _round(self, *, weigh: bool = False) -> None:
        if 0 < self._rounds <= _FINDING_ROUNDS:
            self._remesh()
        if self._rounds == _FREE_ROUNDS:
            self.model = self.model.with_symmetric_layers(self._first_field)
        self.advance(list(self.beliefs) if weigh else self.present, weigh=weigh, may_shape=weigh)
        self._rounds += 1 + (self._rounds > _FREE_ROUNDS and self._cost > _DEAR / 4)

    def follow(self, noise_uT: float = 0.0) -> "Inference":
        """The rounds of a patch, which weighs no flaws. They end early at the `noise_uT` of others."""
        self._is_large = True
        if not np.isfinite(self.log_evidence):
            self.advance([])  # what a flaw does depends on the field
        for _ in range(_PATCH_ROUNDS):
            self._remesh()
            self.advance(self.open, may_shape=self.gain < _WORTH_SHAPING and not self.is_cramped)
            is_as_quiet = self.noise.variance**0.5 < noise_uT * np.exp(WORTH_WEIGHING)
            if self.is_saturated or (
                not self.is_cramped and (is_as_quiet or self.gain < _WORTH_A_PATCH_ROUND)
            ):
                break
        return self

    def finish(self, flaws: Sequence[Flaw] = ()) -> "Inference":
        """Take in the readings beyond the sample, and weigh these flaws with them."""
        self._extend(list(flaws))
        self._settle()
        return self

    def hold(self, flaws: ByFlaw, watched: Sequence[Flaw]) -> None:
        """From now on the flaws stay at these weights. Those `watched` get columns all the same."""
        self._held, self.estimate, self.is_weighed = flaws, replace(self.estimate, flaws=flaws), True
        self.beliefs = {
            flaw: Belief(np.zeros(len(flaw.modes)), np.full(len(flaw.modes), flaw in watched), 0.0)
            for flaw in self.beliefs
        }

    def response(self, flaws: Sequence[Flaw]) -> tuple[Likelihood, Array]:
        """Of flaws that are held: their likelihood, and the slopes of the field's weights by theirs."""
        widths, point = self.model.prior.widths(self.model.hyperparameters), self.point
        if self.problem.flaws != tuple(flaws):
            self.problem = replace(self.problem, flaws=tuple(flaws))
            linear = Linearisation(
                self.problem, self.estimate, self.noise.sigmas, np.r_[widths, self.flaw_widths()]
            )
            self.point = point = self._objective(linear.system).at(point.hyperparameters, 1.0)
        problem, field = self.problem, point.posterior
        response = np.zeros((problem.size, problem.size - problem.field_size))
        across = field.widths[:, None] * field.system.gram[field.free, problem.field_size :] / field.noise
        response[field.free] = -field.widths[:, None] * field.covariance_times(across)
        widths = np.r_[widths, self.flaw_widths()]
        return self._freed(problem, field.system, widths, field.noise, field.mean, FREER), response

    def likelihoods(self, flaws: Sequence[Flaw]) -> Callable[[float], Likelihood]:
        """Of any flaws, by how much wider the field's prior is."""
        problem = replace(self.problem, flaws=tuple(flaws))
        widths = np.r_[self.model.prior.widths(self.model.hyperparameters), 0 * problem.joined({})]
        some = problem.sample(FIRST_VALUES)
        system = Linearisation(problem.select(some), self.estimate, self.noise.sigmas[some], widths).system
        centre = np.r_[self.weights[: problem.field_size], problem.joined(self.estimate.flaws)]
        return partial(self._freed, problem, system, widths, 1.0, centre)

    def _settle(self, allowed: float = SETTLED) -> None:
        """Make the estimate truly leave the promised residuals, if it misses by this share of the noise.

        A step that turns the field by α raises |B| by the share α² / 2, and one that tilts the probe errs as
        much. The readings may hardly restrain such steps, so further rounds would only take new ones. Instead
        the least change takes the error out (the second-order correction: Nocedal and Wright, section 15.6).
        """
        if self.nonlinear_uT < allowed * self.noise.variance**0.5:
            return
        some = self.problem.sample(FIRST_VALUES)
        promised, sigmas = self.problem.select(some).less(self.seen.residuals[some]), self.noise.sigmas
        widths = np.r_[self.model.prior.widths(self.model.hyperparameters), self.flaw_widths()]
        for _ in range(_CORRECTIONS):
            system = Linearisation(promised, self.estimate, sigmas[some], widths).system
            self.weights = system.posterior(widths, 1.0, self.weights).mean
            self.estimate = self.problem.estimate(self.weights, self._held)
            if self.nonlinear_uT < SETTLED * self.noise.variance**0.5:
                break
        objective = self._objective(Linearisation(self.problem, self.estimate, sigmas, widths).system)
        self.point = objective.at(self.model.hyperparameters, 1.0)

    def _extend(self, flaws: list[Flaw]) -> None:
        values = FIRST_VALUES
        while self.has_more:
            self._settle()  # or its misses would pass for noise in the new readings
            values *= _GROWTH
            is_last = 2 * values > self._whole.values.size
            more = self._whole if is_last else self._whole.select(self._whole.sample(values))
            self.problem = replace(more, bases=self.problem.bases, flaws=self.problem.flaws)
            seen = self.problem.compare(self.estimate)
            doubt = self.problem.doubt(
                self.point.posterior, self.estimate, seen.residuals / self.noise.variance**0.5
            )
            self._learn(self.noise, seen._replace(doubt=doubt), may_shape=False)
            with stage("Fitting more readings"):
                for _ in range(_ROUNDS_TO_GROW):
                    # What too few poles leave over must not pass for a flaw.
                    is_roomy = not self.is_cramped
                    weighs_all = is_roomy and bool(flaws)
                    # One that a sample left in doubt is weighed again all the same.
                    weigh = weighs_all or bool(flaws and set(self.present) - set(self.shown))
                    self._remesh()
                    self.advance(flaws if weighs_all else self.open, weigh=weigh, may_shape=is_roomy)
                    if weighs_all and not self.is_cramped:
                        flaws = []  # a sample this large shows any flaw that matters
                    if not (self.is_cramped or flaws) or self.is_saturated or self._cost > _DEAR:
                        break

    def advance(self, flaws: Sequence[Flaw], *, weigh: bool = False, may_shape: bool = False) -> None:
        """One round, with columns for these flaws."""
        model, noise = self.model, self.noise
        self.problem = problem = replace(self.problem, bases=model.bases, flaws=tuple(flaws))
        widths = np.r_[model.prior.widths(model.hyperparameters), self.flaw_widths()]
        linearisation = Linearisation(problem, self.estimate, sigmas := noise.sigmas, widths)
        objective = self._objective(linearisation.system)
        point = objective.at(model.hyperparameters, max(objective.least_noise, 1.0))
        # The first mesh is small, and a prior that is still too wide would make the next one too large.
        steps = _STEPS * (2 if self._is_large and np.isinf(self.log_evidence) else 1)
        point = objective.climb(point, steps, bold=self._is_large)
        if weigh and flaws:
            self.point = point
            self._weigh(linearisation.system, point)
            objective = self._objective(linearisation.system)
            point = objective.at(point.hyperparameters, point.posterior.noise)
        self.weights, self.is_weighed = point.posterior.mean, self.is_weighed or weigh
        self.point, self.model = point, model.with_hyperparameters(point.hyperparameters)
        self.estimate = problem.estimate(self.weights, self._held)
        shift = self.flaw_widths() * self._freedom * problem.joined(self._slopes)
        seen = linearisation.compare(point.posterior, self.estimate)
        self._learn(noise.scaled(point.posterior.noise), seen, may_shape=may_shape)
        log_evidence = (
            point.posterior.log_evidence + shift @ shift / 2 - np.log(sigmas[problem.is_measured]).sum()
        )
        of_field = point.posterior.standardised[point.posterior.free < problem.field_size]
        self._freedom = min(float(of_field @ of_field), linearisation.system.count)  # no field has more
        leverage = seen.doubt / (seen.doubt + point.posterior.noise * sigmas**2)
        if isinstance(linearisation.system, Rows) and leverage.any():
            self._slopes = {
                flaw: problem.scaling_slopes(flaw, leverage / leverage.sum()) for flaw in self.beliefs
            }
        self.gain = (log_evidence - self.log_evidence) / linearisation.system.count
        self.log_evidence = log_evidence

    def _learn(self, noise: Noise, seen: Comparison, *, may_shape: bool) -> None:
        self.seen, self.noise = seen, noise.revised(self.problem, seen, may_shape=may_shape)
        if self.is_weighed:
            self.redundancy = correlation_length(seen.residuals / self.noise.sigmas)

    def centre(self, flaw_widths: Array) -> Array:
        """The prior mean. A constant slope of the log likelihood shifts it by that times the variance."""
        problem = self.problem
        shift = flaw_widths**2 * self._freedom * problem.joined(self._slopes)
        return np.r_[np.zeros(problem.field_size), problem.joined(self._held) - shift]

    def _objective(self, system: System) -> Objective:
        least = max(self._least_noise_uT**2, self.noise.stated_variance) / self.noise.variance
        widths = self.flaw_widths()
        return Objective(system, self.model.prior, widths, self.centre(widths), least)

    def _weigh(self, system: System, point: Point) -> None:
        problem, posterior = self.problem, point.posterior
        widths = np.r_[self.model.prior.widths(point.hyperparameters), 0 * self.flaw_widths()]
        freed = partial(self._freed, problem, system, widths, posterior.noise, posterior.mean)
        slack = SLACK * self.details
        weighing = Weighing(
            problem.flaws,
            cache(partial(freed, 1)),
            freed(FREER),
            lambda flaw: slack * self._is_unchecked(flaw),
        )
        self.beliefs = weighing.beliefs(self.beliefs)
        self._suspect = weighing.suspect(self.beliefs, list(filter(self._is_unchecked, problem.flaws)))

    def _freed(
        self, problem: Problem, system: System, widths: Array, noise: float, weights: Array, freedom: float
    ) -> Likelihood:
        """Of the flaws, about their `weights`, with the `widths` of the field's prior times `freedom`."""
        # The uniform field's prior says nothing, so it is centred where rounding cannot make it pull.
        is_uniform = np.arange(problem.field_size) % (problem.field_size // problem.mix.shape[1]) < 3
        centre = weights * np.pad(is_uniform, (0, problem.size - problem.field_size), constant_values=1)
        # The evidence may have shrunk the low harmonics to nothing, once a flaw had taken their place.
        least = np.pad(self.model.smooth_widths, (0, problem.size - problem.field_size)) * (freedom > 1)
        field = system.posterior(np.maximum(freedom * widths, least), noise, centre)
        flaws, last = np.arange(problem.field_size, problem.size), self.point.posterior
        misfit = max(last.misfit / last.system.count, 1) * self.redundancy
        return Likelihood.of(
            field,
            flaws,
            np.flatnonzero(is_uniform),
            problem.joined(self._slopes),
            self._freedom / freedom**2,
            misfit,
        )

    def _first_field(self, points: Array) -> Array:
        """Its components that were measured, since the rest are guesses."""
        is_known = np.isin(COMPONENTS, self.problem.channels) | (MAGNITUDE in self.problem.channels)
        return combined(self.estimate.bases, points, self.estimate.coefficients)[..., 0] * is_known

    def _remesh(self) -> None:
        count, resolved = self.point.posterior.system.count, self._resolved
        is_lean = self._is_large and (self.is_quiet or not self.is_cramped)
        wanted = _POLES_PER_DETAIL * self.details
        if is_lean:
            wanted = min(wanted, _LEAN_GROWTH * self.model.poles * resolved.shape[1])
        affordable = affordable_poles(int(self.problem.is_measured.sum()))
        most = max(_LEAN_POLES if is_lean else _FINE_POLES, min(wanted, affordable))
        most = max(most / resolved.shape[1], _LEAST_POLES)
        elements_mm = self.problem.flaw_model.instrument(self.estimate.flaws).probe.offsets_mm
        clear_mm = _CLEARANCE * float(np.linalg.norm(elements_mm, axis=-1).max())
        self.model = self.model.adapted(self.estimate.coefficients, resolved, count, int(most), clear_mm)
