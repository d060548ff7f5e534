"""What is to be fitted, and the steps that every model takes with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from magmapper.fit.bayes.challenge import MOST_ROUNDS
from magmapper.fit.bayes.linearisation import Estimate, Problem
from magmapper.fit.bayes.noise import Noise
from magmapper.fit.bayes.patterns import Residuals
from magmapper.fit.bayes.solver import Solver
from magmapper.physics.arrays import Vector, as_triple, spread_sample
from magmapper.physics.fields.bases import Basis, Harmonics, UniformAlong
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.priors import FieldScale, Prior
from magmapper.progress import stage

LOWEST_ORDER = 11
"""Of the harmonics alone, and their order beside layers."""
_QUIET = 1e-2
"""A noise above this share of the field's variation may be detail too fine for the readings' spacing."""
_FEW_OVERTURNED, _NOISE_CHANGE = 1e-3, 0.3
"""In a last round: the share of readings that turn wild or tame, and the change in log noise variance."""


@dataclass(frozen=True, eq=False)
class Task:
    """The readings, and what is known of the field.

    Attributes:
        problem: All the readings, with no bases yet.
        scales: Of each field.
        volume: Which the harmonics must reach.
        symmetry: As stated.
        described: Bases that describe known sources, such as coils.
        direction: Of the field, roughly, where readings of |B| need it.
        is_quick: The fit only serves a decision, so it does without the last refinements.
    """

    problem: Problem
    scales: Sequence[FieldScale]
    volume: Volume
    symmetry: Symmetry
    described: tuple[Basis, ...] = ()
    direction: Vector | None = None
    is_quick: bool = False

    def sample(self, most: int) -> Problem:
        """Up to `most` of the readings."""
        count = len(self.problem.readings)
        return self.problem if count <= most else self.problem.select(spread_sample(count, most))

    def harmonics(self, order: int = LOWEST_ORDER) -> Harmonics:
        """Around the volume, with the stated symmetry."""
        return Harmonics.around(self.volume, order, axial=True, symmetry=self.symmetry)

    def solver(self, problem: Problem, bases: tuple[Basis, ...], estimate: Estimate, noise: Noise) -> Solver:
        """A fit of `problem` in `bases` that starts from `estimate`."""
        others = tuple(basis for basis in bases[1:] if not isinstance(basis, UniformAlong))
        scales = [replace(scale, is_shared=bool(others)) for scale in self.scales]
        if self.direction is not None and MAGNITUDE in problem.channels:
            bases = (
                bases[0],
                UniformAlong(as_triple(np.array(self.direction) / np.linalg.norm(self.direction))),
                *others,
            )
            scales = [replace(scale, has_direction=True) for scale in scales]
        prior = Prior.joined([basis.prior(scale) for scale in scales for basis in bases])
        return Solver(replace(problem, bases=bases), prior, estimate, noise)


def is_quiet(fit: Solver) -> bool:
    """Whether the noise is small against the field, or about as stated."""
    return fit.noise.variance < max((_QUIET * fit.variation) ** 2, 2 * fit.noise.stated_variance)


def leaves_only_noise(fit: Solver) -> bool:
    """Whether the residuals are plainly noise."""
    has_cluster = (fit.noise.isolated_wild(fit.problem.readings.positions_mm) != fit.noise.wild).any()
    return (
        is_quiet(fit)
        and not has_cluster
        and fit.has_spare_rows()
        and not judged_residuals(fit).have_pattern()
    )


def judged_residuals(fit: Solver) -> Residuals:
    """Among many readings, a stage's scatter makes large misses at steep places. No layer mends those."""
    return fit.residuals_by_any_noise() if fit.is_costly else fit.residuals


@stage("Fitting all the readings")
def extended_to(fit: Solver, problem: Problem) -> Solver:
    """The same model on the readings of `problem`, which may be more.

    The sample has settled the flaws and the noise, so a round is repeated only if the rest overturn
    something.
    """
    if len(problem.readings) == len(fit.problem.readings):
        return fit
    problem = replace(problem, bases=fit.problem.bases, flaw_model=fit.problem.flaw_model)
    left_out, slopes, strengths = problem.compare(fit.estimate)
    noise = replace(Noise.white(problem, 0.0), extra=fit.noise.extra, slopes=slopes, strengths=strengths)
    extended = Solver(problem, fit.field_prior, fit.estimate, noise.with_gross_misses(left_out.misses))
    extended.hyperparameters, extended.present = fit.hyperparameters, fit.present
    # Flaws that the sample was too small to show go unchallenged, so they stay in the error bars alone.
    extended.allowed, extended.may_shape_noise = (
        fit.allowed & (fit.present | ~fit.is_unexpected),
        fit.may_shape_noise,
    )
    for _ in range(MOST_ROUNDS):
        before = extended.noise
        extended.improve()
        overturned = np.sum(extended.noise.is_wild != before.is_wild) > _FEW_OVERTURNED * len(
            problem.readings
        )
        if not overturned and abs(np.log(extended.noise.variance / before.variance)) < _NOISE_CHANGE:
            break
    return extended
