"""The search for the bases that explain the readings best."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import isqrt

import numpy as np
from threadpoolctl import threadpool_limits

from magmapper.fit.bayes.evidence import Prior
from magmapper.fit.bayes.field_priors import FieldScale, field_prior, sources_around, sources_beneath
from magmapper.fit.bayes.flaws import FlawModel
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.solver import Solver
from magmapper.physics.arrays import Array, spread_sample
from magmapper.physics.bases import Basis, CoilModes, Harmonics, PointSources
from magmapper.physics.readings import Context, Readings
from magmapper.physics.volumes import Volume

_MOST_READINGS_TO_CHOOSE_BY = 1000
_MOST_SOURCES, _MOST_IN_PATCH = 800, 250
_SOURCE_DEPTHS = (1.4, 0.7, 0.35, 0.18)
"""In units of the volume's least half size."""
_WORTH_SOURCES = 4.0
"""The log evidence that sources must add, since they make a map slower to evaluate."""


def solve(
    readings: Readings,
    volume: Volume,
    mix: Array,
    currents_A: Sequence[Mapping[str, float]],
    self_calibration: bool = True,
) -> Solver:
    """Fit one field per column of `mix`. `currents_A` gives the coil currents that each field stands for."""
    flaw_model = FlawModel(readings, volume, self_calibration)
    readings = readings.with_probe_calibration(None)
    some = spread_sample(len(readings), _MOST_READINGS_TO_CHOOSE_BY)
    scales = [FieldScale.of(field) for field in _rough_fields(readings, mix)]

    def prior(bases: tuple[Basis, ...]) -> Prior:
        return Prior.joined([field_prior(bases, *pair) for pair in zip(scales, currents_A, strict=True)])

    sample = readings.select(some)

    def start(bases: tuple[Basis, ...], earlier: Solver | None = None) -> Solver:
        return Solver(Problem(sample, mix[some], bases, flaw_model), prior(bases), earlier)

    values = 3 * len(np.unique(sample.positions_mm, axis=0))
    # Some degrees beyond what the points can fix, so that the error bars count what is missed.
    order = int(np.clip(isqrt(values) - 2, 11, 20 if mix.shape[1] == 1 else 15))
    harmonics = Harmonics.around(volume, order, axial=True)
    # Threads cost more than they gain on small matrices.
    with threadpool_limits(1 if values < 1000 else None, user_api="blas"):
        best = start((harmonics,)).settle(4)
        if coils := energised_coils(readings.context, volume, currents_A):
            best = max(best, start((harmonics, *coils), best).settle(4), key=lambda fit: fit.log_evidence)
        most = min(max(values, 200), _MOST_SOURCES // mix.shape[1])
        best = _with_sources(best, volume, most, start).settle()
    if len(some) == len(readings):
        return best
    whole = Problem(readings, mix, best.problem.bases, flaw_model)
    return Solver(whole, prior(whole.bases), best).settle(3)


def _with_sources(plain: Solver, volume: Volume, most: int, start: Callable[..., Solver]) -> Solver:
    """Add ever shallower layers of sources while they pay, each where the one before is strongest."""
    harmonics, *coils = plain.problem.bases
    assert isinstance(harmonics, Harmonics)
    others = (replace(harmonics, order=min(harmonics.order, 11)), *coils)
    # Wild readings that come in a cluster are more likely the field of something near.
    noise = plain.noise.without_clustered_wild(plain.problem.readings.positions_mm)
    best, previous = plain, None
    for share in _SOURCE_DEPTHS:
        depth = share * volume.half_size_mm.min()
        if previous is None:
            layers = [sources_around(volume, depth, most)]
        else:
            deeper = previous.problem.bases[-1]
            assert isinstance(deeper, PointSources)
            widths = previous.problem.coefficients(previous.prior.widths(previous.hypers))[:, -deeper.size :]
            layers = [
                deeper,
                sources_beneath(volume, depth, deeper, widths.max(axis=0), min(most, _MOST_IN_PATCH)),
            ]
        trial = start((*others, *layers), previous or plain)
        trial.noise = noise if previous is None else replace(previous.noise, wild=noise.wild)
        trial.improve(may_flag=False)
        trial.improve(may_flag=False)
        if trial.log_evidence > best.log_evidence + _WORTH_SOURCES:
            best = trial
        elif not (
            plain.noise.is_wild.any() and (previous is None or trial.log_evidence > previous.log_evidence)
        ):
            break
        previous = trial
    return best


def _rough_fields(readings: Readings, mix: Array) -> list[Array]:
    """Readings scaled to each field's unit, which is enough to centre its hyperpriors."""
    return [readings.field_uT[share != 0] / np.abs(share[share != 0]).mean() for share in mix.T]


def energised_coils(
    context: Context, volume: Volume, currents_A: Sequence[Mapping[str, float]]
) -> list[CoilModes]:
    """The described coils that carry current. One whose wire would cross the volume cannot be right."""
    return [
        CoilModes(coil)
        for coil in context.coils
        if any(currents.get(coil.name) for currents in currents_A)
        and not any(volume.contains(winding.wire(), slack=0.05).any() for winding in coil.windings)
    ]
