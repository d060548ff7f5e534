"""The search for the bases that explain the readings best."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isqrt

import numpy as np
from threadpoolctl import threadpool_limits

from magmapper.fit.bayes.evidence import Prior
from magmapper.fit.bayes.field_priors import FieldScale, field_prior, sources_around
from magmapper.fit.bayes.flaws import FlawModel
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.solver import Solver
from magmapper.physics.arrays import Array, spread_sample
from magmapper.physics.bases import Basis, CoilModes, Harmonics
from magmapper.physics.readings import Context, Readings
from magmapper.physics.volumes import Volume

_MOST_READINGS_TO_CHOOSE_BY = 1000
_MOST_SOURCES = 1200
_SOURCE_DEPTHS = (1.4, 0.7, 0.35)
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
        best = start((harmonics,)).settle()
        if coils := energised_coils(readings.context, volume, currents_A):
            best = max(best, start((harmonics, *coils), best).settle(), key=lambda fit: fit.log_evidence)
        others = (replace(harmonics, order=min(order, 11)), *best.problem.bases[1:])
        most = min(max(values, 200), _MOST_SOURCES // mix.shape[1])
        leader = None
        for depth in _SOURCE_DEPTHS:
            sources = sources_around(volume, depth * volume.half_size_mm.min(), most)
            trial = start((*others, sources), leader or best).settle(2)
            if trial.log_evidence < (leader or best).log_evidence + _WORTH_SOURCES:
                break
            leader = trial
        best = (leader or best).settle()
    if len(some) == len(readings):
        return best
    whole = Problem(readings, mix, best.problem.bases, flaw_model)
    return Solver(whole, prior(whole.bases), best).settle(3)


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
