"""The fit in one set of bases: field, flaws, noise and hyperparameters, improved in turn."""

from copy import copy
from dataclasses import replace

import numpy as np

from magmapper.fit.bayes.evidence import NoiseRange, Optimum, by_cautious_steps, by_newton, negligible_gain
from magmapper.fit.bayes.linearisation import Estimate, Linearisation, Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.bayes.patterns import EXACT, Residuals
from magmapper.fit.bayes.selection import FlawEvidence
from magmapper.fit.bayes.turning import safe_step
from magmapper.fit.flaws.flaw import CERTAIN
from magmapper.physics.arrays import Array, Indices, Mask
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.poles import PoleLayer
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.priors import FieldScale, Prior

EXPECTED_NOISE, _LOW_NOISE, _LEAST_NOISE = 3e-3, 1e-3, 1e-7
"""As shares of the field's variation: the prior's centre, where cautious steps start, and where rounding
takes over."""
MANY_VALUES = 1000
"""With more, poles are costly, and the evidence has one clear peak."""
_NEWTON_STEPS, _CAUTIOUS_STEPS = 40, 6
"""In one round. Cautious steps are many, and the noise's make-up should keep pace with them."""
_SETTLED = 3.0
"""A round that changes the log evidence by less than this many negligible gains, plus one, was the last."""
_SPARE = 2.0
"""Rows per resolved weight above which residuals can show that a model is not enough."""
_LAYERS_TAIL = 4.0
"""Near sources spring surprises with far longer tails than a Gaussian's, by about this factor in variance."""
FAR_FREER = 10.0
"""A factor on the widths of a field's prior, for testing a flaw that could well pass for its detail."""
HOPELESS = 20.0
"""A model whose log evidence is this far behind, with a white noise, is given up."""
_LARGE_SCALING, _GROSS_SCALING = 0.01, 0.3
"""Few fields drift by more than the first during a map. The second is far from small."""


class Solver:
    """Holds the present estimate. Each `improve` makes one round.

    Args:
        problem: What is to be fitted.
        field_prior: Of the problem's field weights.
        estimate: Where to linearise first, in any bases.
        noise: A first guess.
    """

    def __init__(self, problem: Problem, field_prior: Prior, estimate: Estimate, noise: Noise) -> None:
        flaws = problem.flaw_model.flaws
        self.problem, self.field_prior, self.estimate, self.noise = problem, field_prior, estimate, noise
        self.prior = _joined(field_prior, problem)
        self.variation = FieldScale.of(problem.values).variation
        self.hyperparameters = np.zeros(self.prior.loadings.shape[1])
        self.present = np.array([flaw.log_odds >= 0 for flaw in flaws], dtype=bool)
        self.allowed = np.array([flaw.is_visible for flaw in flaws], dtype=bool)
        self.is_certain = np.array([flaw.log_odds >= CERTAIN for flaw in flaws], dtype=bool)
        self.is_unexpected = np.array([flaw.log_odds < 0 and not flaw.family for flaw in flaws], dtype=bool)
        self.has_layers = any(isinstance(basis, PoleLayer) for basis in problem.bases)
        self.is_settled, self.log_evidence = False, -np.inf
        self.near_symmetry = Symmetry()
        """That which its bases take most of the field to have."""
        self.may_shape_noise = False
        """A noise that follows the field can stand in for what a model lacks, so it is white at first."""

    @property
    def is_costly(self) -> bool:
        """Whether it is worth finding the poles and the rounds that can be spared."""
        return self.has_layers and bool(self.problem.is_measured.sum() > MANY_VALUES)

    def affordable(self, rounds: int) -> int:
        """Of so many."""
        return rounds // 2 if self.is_costly else rounds

    def free(self, present: Mask) -> Indices:
        """The weights that are fitted when these flaws are."""
        return np.flatnonzero(
            np.r_[np.isfinite(self.field_prior.base), present[self.problem.flaw_model.owners]]
        )

    def low_noise(self) -> Noise:
        """A white noise from which the field gets the first claim on everything."""
        extra_uT = min(_LOW_NOISE * self.variation, self.noise.variance**0.5)
        return replace(Noise.white(self.problem, extra_uT), wild=self.noise.wild)

    def afresh(self, which: Mask | Indices | None = None) -> "Solver":
        """A copy that has forgotten its hyperparameters, and all the readings but `which`.

        With many values the hyperparameters have one clear peak, so their search may start where it ended.
        """
        fresh = copy(self)
        if which is not None:
            fresh.problem, fresh.noise = self.problem.select(which), self.noise.select(which)
        if self.optimum.posterior.system.count <= MANY_VALUES:
            fresh.hyperparameters = np.zeros_like(self.hyperparameters)
            fresh.noise = fresh.low_noise() if self.has_layers else fresh.noise
        fresh.is_settled, fresh.log_evidence = False, -np.inf
        return fresh

    def restricted(self, bases: tuple[Basis, ...], members: Indices) -> "Solver":
        """The same fit in `bases`, which hold only these `members` of its own."""
        size, fields = sum(basis.size for basis in self.problem.bases), self.problem.mix.shape[1]
        prior = self.field_prior.select((size * np.arange(fields)[:, None] + members).ravel())
        fewer = Solver(replace(self.problem, bases=bases), prior, self.estimate, self.noise)
        fewer.hyperparameters, fewer.present, fewer.allowed = self.hyperparameters, self.present, self.allowed
        return fewer

    def bar(self, flaws: Mask) -> None:
        """Fit without these flaws from now on."""
        self.allowed = self.allowed & ~(flaws & ~self.is_certain)
        self.present, self.is_settled = self.present & self.allowed, False
        kept = self.present[self.problem.flaw_model.owners]
        self.estimate = replace(self.estimate, flaw_weights=self.estimate.flaw_weights * kept)

    def improve(
        self, *, may_flag: bool = True, may_choose: bool = True, most_steps: int | None = None
    ) -> None:
        """Linearise, and set the hyperparameters, then the flaws if it `may_choose`, then the noise."""
        noise, before, covariances = self.noise, self.log_evidence, self.noise.covariances()
        self.linearisation = Linearisation(self.problem, self.estimate, covariances)
        fitted, start = self.present, self.hyperparameters
        self.optimum = self._maximise(most_steps)
        if self.has_layers and most_steps is None and self._drop_false_scaling():
            self.hyperparameters = start
            self.improve(may_flag=may_flag, may_choose=may_choose)
            return
        if may_choose:
            self.flaw_evidence = self.evidence_on_flaws()
            self.present = self.flaw_evidence.best(fitted, self.allowed)
            if not np.array_equal(fitted, self.present):
                self.optimum = self._maximise(most_steps)
        posterior = self.optimum.posterior
        self.left_out = self.linearisation.left_out(posterior, exactly=may_flag)
        self.estimate, is_whole_step = safe_step(
            self.problem, self.estimate, posterior, self.left_out.residuals, covariances
        )
        scaled = noise.scaled(np.exp(posterior.log_noise))
        self.noise = self._revised(scaled, may_flag=may_flag, may_shape=may_flag and self.may_shape_noise)
        self.residuals = Residuals(
            self.problem.readings.positions_mm, self.left_out, self.noise, self.variation
        )
        self.log_evidence = self.optimum.log_evidence + noise.log_prior
        if may_choose:
            self.log_evidence += self.flaw_evidence.log_prior(self.present)
        self.last_gain = gain = self.log_evidence - before
        enough = 1 + _SETTLED * negligible_gain(posterior.system.count)
        # The noise's make-up follows the misses, not the evidence, so it can go to and fro.
        is_steady = abs(gain) < enough and np.array_equal(noise.extra > 0, self.noise.extra > 0)
        self.is_settled = (
            may_flag
            and is_whole_step
            and self.optimum.has_converged
            and (is_steady or (gain < -enough and bool(noise.extra[4:].any())))
            and np.array_equal(fitted, self.present)
            and np.array_equal(noise.is_wild, self.noise.is_wild)
        )

    def _drop_false_scaling(self) -> bool:
        """Do without a flaw's large scaling of the readings, if a far freer field has no need of it.

        Scaling the readings up lets a smaller field do, which the prior favours. The linear model counts that
        gain but not its cost in the determinant. Around a volume Maxwell's equations restrain the scaling,
        so only a gross one is doubted. In a plane it soon runs away.
        """
        model, scalings = self.problem.flaw_model, self.problem.scalings(self.optimum.posterior.mean)
        if scalings.max(initial=0) < (_LARGE_SCALING if model.is_flat else _GROSS_SCALING):
            return False
        weights = model.scaling_weights(index := int(scalings.argmax()))
        # A false gain is at most about one for each value.
        proof = HOPELESS if scalings[index] < _GROSS_SCALING else self.optimum.posterior.system.count
        if self.evidence_on_flaws(FAR_FREER).gain_by(weights, self.present) > proof:
            return False
        self.problem = replace(self.problem, flaw_model=model.without_scaling(index))
        self.prior = _joined(self.field_prior, self.problem)
        self.estimate = replace(self.estimate, flaw_weights=self.estimate.flaw_weights * ~weights)
        return True

    def _revised(self, noise: Noise, *, may_flag: bool, may_shape: bool) -> Noise:
        return noise.revised(
            self.left_out,
            self.linearisation.slopes,
            self.linearisation.strengths,
            may_flag=may_flag,
            may_shape=may_shape,
            tail=_LAYERS_TAIL if self.has_layers else 1.0,
        )

    def weigh_flaws(self) -> None:
        """After rounds that chose no flaws: count what the best choice would add to the log evidence."""
        self.flaw_evidence = evidence = self.evidence_on_flaws()
        best = evidence.best(self.present, self.present)
        self.log_evidence += (
            evidence.log_prior(self.present) + evidence.score(best) - evidence.score(self.present)
        )
        self.present = best | self.is_certain

    def settle(self, most_rounds: int) -> "Solver":
        """Improve until nothing changes."""
        for _ in range(most_rounds):
            if not self.is_settled:
                self.improve()
        return self

    def refined(self, most_rounds: int, to_beat: float = -np.inf) -> "Solver":
        """Settled again, with a noise of any make-up, unless the log evidence `to_beat` is out of reach."""
        self.may_shape_noise = True
        if self.is_settled:  # so a round would change nothing but the noise
            before, self.noise = self.noise, self._revised(self.noise, may_flag=True, may_shape=True)
            self.residuals = replace(self.residuals, noise=self.noise)
            self.is_settled = before.is_like(self.noise)
        else:
            self.improve()
        # The next round is the first to gain by the noise's make-up.
        for count in range(1, self.affordable(most_rounds)):
            if self.is_settled or (count > 1 and self.log_evidence + max(self.last_gain, 0) < to_beat):
                break
            self.improve()
        return self

    def residuals_by_any_noise(self) -> Residuals:
        """Judged by the make-up of noise that suits them best."""
        shaped = self._revised(self.noise, may_flag=True, may_shape=True)
        return replace(self.residuals, noise=replace(shaped, wild=self.noise.wild))

    def flaw_sizes(self) -> Array:
        """(flaws,) the rms of each one's weights, in its expected sizes."""
        owners = self.problem.flaw_model.owners
        return np.sqrt(np.bincount(owners, self.estimate.flaw_weights**2) / np.bincount(owners))

    def has_spare_rows(self, per_weight: float = _SPARE) -> bool:
        """Whether the readings are so many that their residuals would show what the model lacks."""
        posterior = self.optimum.posterior
        return bool(posterior.system.count > per_weight * posterior.resolved.sum())

    def widths(self) -> Array:
        """(weights,) the prior's standard deviations at the present hyperparameters."""
        return self.prior.widths(self.hyperparameters)

    def _maximise(self, most_steps: int | None) -> Optimum:
        def relative(share: float) -> float:
            return float(
                np.log(max((share * self.variation) ** 2, self.noise.stated_variance) / self.noise.variance)
            )

        search, steps = (
            (by_cautious_steps, _CAUTIOUS_STEPS) if self.has_layers else (by_newton, _NEWTON_STEPS)
        )
        noise = NoiseRange(relative(EXPECTED_NOISE), relative(EXACT / 3 if self.has_layers else _LEAST_NOISE))
        free = self.free(self.present)
        optimum = search(
            self.linearisation.system, self.prior, free, self.hyperparameters, noise, most_steps or steps
        )
        self.hyperparameters = optimum.hyperparameters
        return optimum

    def evidence_on_flaws(self, field_freedom: float = 1.0) -> FlawEvidence:
        """At the present hyperparameters, with the widths of the field's prior times `field_freedom`."""
        widths = self.widths()
        widths[: self.problem.field_size] *= field_freedom
        free = self.free(np.ones_like(self.present))
        everything = self.linearisation.system.posterior(widths, free, self.optimum.posterior.log_noise)
        return FlawEvidence(everything, self.problem.flaw_model)


def _joined(field_prior: Prior, problem: Problem) -> Prior:
    return Prior.joined([field_prior, *[flaw.prior for flaw in problem.flaw_model.flaws]])
