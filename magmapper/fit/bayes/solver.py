"""The fit in one set of bases: field, flaws, noise and hyperparameters, improved in turn until they
settle."""

from dataclasses import replace

import numpy as np

from magmapper.fit.bayes.evidence import Posterior, Prior, maximise_evidence
from magmapper.fit.bayes.field_priors import FieldScale
from magmapper.fit.bayes.linearisation import Linearisation, Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.bayes.selection import FlawEvidence
from magmapper.physics.arrays import Array, Indices, Mask

_EXPECTED_NOISE, _LEAST_NOISE = 3e-3, 1e-7
"""As shares of the field's variation. Below the least, rounding takes over."""


class Solver:
    """Holds the present estimate. Each `improve` makes one round."""

    def __init__(self, problem: Problem, field_prior: Prior, earlier: "Solver | None" = None) -> None:
        """`earlier` is a fit with the same flaw model, in other bases or to fewer readings, to start from."""
        flaws, readings = problem.flaw_model.flaws, problem.readings
        self.problem, self.prior = problem, Prior.joined([field_prior, *[flaw.prior for flaw in flaws]])
        self._variation = FieldScale.of(readings.field_uT).variation
        self.hypers = np.zeros(self.prior.loadings.shape[1])
        self.weights = np.zeros(len(self.prior.base))
        self.present = np.array([flaw.log_odds >= 0 for flaw in flaws], dtype=bool)
        self.noise = Noise.first_guess(readings, _EXPECTED_NOISE * self._variation)
        self.is_settled = False
        self.log_evidence = -np.inf
        self._start(earlier)

    def free(self, present: Mask) -> Indices:
        problem = self.problem
        in_use = np.r_[np.isfinite(self.prior.base[: problem.field_size]), present[problem.flaw_model.owners]]
        return np.flatnonzero(in_use)

    def _start(self, earlier: "Solver | None") -> None:
        """The flaws' effects depend on the field, so a rough field comes first."""
        size = self.problem.field_size
        if earlier is not None:
            self.present = earlier.present
            self.weights[size:] = earlier.weights[earlier.problem.field_size :]
            if flaw_hypers := sum(flaw.prior.loadings.shape[1] for flaw in self.problem.flaw_model.flaws):
                self.hypers[-flaw_hypers:] = earlier.hypers[-flaw_hypers:]
            if earlier.problem.readings is self.problem.readings:
                self.noise = earlier.noise
            else:
                self.noise = Noise.first_guess(self.problem.readings, earlier.noise.extra_variance**0.5)
            if earlier.problem.bases is self.problem.bases:
                self.weights, self.hypers = earlier.weights, earlier.hypers
                return
        flaw_weights = self.weights[size:].copy()
        normals = Linearisation(self.problem, self.weights, self.noise.covariances()).normals
        normals = replace(normals, origin=np.zeros_like(self.weights))
        rough = Posterior(normals, self.prior.widths(self.hypers), self.free(self.present & False), 0.0)
        self.weights = np.r_[rough.mean[:size], flaw_weights]

    def improve(self, may_flag: bool = True) -> None:
        noise, before = self.noise, self.log_evidence
        self.linearisation = Linearisation(self.problem, self.weights, noise.covariances())
        normals = self.linearisation.normals
        expected = np.log(
            max((_EXPECTED_NOISE * self._variation) ** 2, noise.stated_variance) / noise.variance
        )
        least = np.log(max((_LEAST_NOISE * self._variation) ** 2, noise.stated_variance) / noise.variance)
        for _ in range(3):
            self.optimum = maximise_evidence(
                normals, self.prior, self.free(self.present), self.hypers, expected, least
            )
            self.hypers = self.optimum.hypers
            self.flaw_evidence = FlawEvidence(
                self.posterior_with(np.ones_like(self.present)), self.problem.flaw_model
            )
            fitted, self.present = self.present, self.flaw_evidence.best(self.present)
            if np.array_equal(fitted, self.present):
                break
        posterior = self.optimum.posterior
        self.weights = posterior.mean
        self.residuals, self.misses, doubt = self.linearisation.left_out(posterior)
        self.noise = noise.scaled(np.exp(posterior.log_noise)).revised(
            self.misses, doubt, self.linearisation.by_position, may_flag
        )
        self.log_evidence = self.optimum.log_evidence + noise.log_prior + self.flaw_evidence.log_prior(fitted)
        self.is_settled = may_flag and (
            abs(self.log_evidence - before) < 1 + 1e-3 * normals.count
            and np.array_equal(fitted, self.present)
            and np.array_equal(noise.is_wild, self.noise.is_wild)
        )

    def posterior_with(self, present: Mask, widening: Array | float = 1.0, noisier: float = 1.0) -> Posterior:
        """At the present hyperparameters, with the prior widths and the noise variance scaled as given."""
        widths, log_noise = widening * self.prior.widths(self.hypers), self.optimum.posterior.log_noise
        return Posterior(self.linearisation.normals, widths, self.free(present), log_noise + np.log(noisier))

    def settle(self, most_rounds: int = 10) -> "Solver":
        for _ in range(most_rounds):
            if not self.is_settled:
                self.improve()
        return self
