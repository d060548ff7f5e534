"""Setting up the Bayesian fit of some readings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from magmapper.fit.bayes.layers import Surroundings
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.outside import infer_outside
from magmapper.fit.bayes.outside_result import OutsideFit
from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.bayes.start import infer
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.catalogue import FLAWS, FlawModel
from magmapper.fit.flaws.flaw import FlawMaker, Setup
from magmapper.physics.arrays import Array, Vector, as_triple, unit_vectors
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.fields.bases import Basis, UniformAlong
from magmapper.physics.fields.coil_modes import CoilModes
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import MAGNITUDE, channel_values, measured_channels
from magmapper.physics.priors import FieldScale
from magmapper.physics.readings import Context, Readings

_WIRE_CLEARANCE = 0.05
"""As a share of the volume's size."""


@dataclass(frozen=True)
class BayesOptions:
    """Attributes:
    flaws: Which sorts of flaw to look for.
    bases: Fitted beside the others. The evidence fades out one that is of no use.
    direction: Of the field, roughly, for readings of |B|.
    has_all_modes: Mix no error modes into fewer, as a design needs them.
    sources: The shape that holds the sources, if the readings lie outside them.
    """

    flaws: Sequence[FlawMaker] = FLAWS
    bases: Sequence[Basis] = ()
    direction: Vector | None = None
    has_all_modes: bool = False
    sources: Volume | None = None


def fit_bayes(readings: Readings, volume: Volume, options: BayesOptions | None = None) -> BayesFit:
    """Fit all of `readings`, which are of one coil setting."""
    currents_A = readings.context.currents_A(readings.setting[0])
    return fit_together(readings, volume, np.ones((len(readings), 1)), [currents_A], options)


@one_blas_thread()
def fit_together(
    readings: Readings,
    volume: Volume,
    mix: Array,
    currents_A: Sequence[Mapping[str, float]],
    options: BayesOptions | None = None,
) -> BayesFit:
    """Reading i sees `mix[i, k]` times field k, which is that of the coils at `currents_A[k]`."""
    options, extent, raw = (
        options or BayesOptions(),
        Extent.of(readings),
        readings.with_probe_calibration(None),
    )
    problem = Problem(raw, mix, measured_channels(raw), FlawModel(Setup(readings, volume), options.flaws))
    described = [
        *(() if extent.symmetry else energised_coils(readings.context, volume, currents_A)),
        *options.bases,
    ]
    direction = options.direction if MAGNITUDE in problem.channels else None
    if direction is not None:
        described.append(UniformAlong(as_triple(unit_vectors(np.array([direction]))[0])))
    # Readings scaled to each field's unit are enough to centre its priors.
    scales = [
        replace(
            FieldScale.of(channel_values(raw)[share != 0] / np.abs(share[share != 0]).mean()),
            currents_A=own,
            has_direction=direction is not None,
        )
        for share, own in zip(mix.T, currents_A, strict=True)
    ]
    if shape := options.sources:
        around = Surroundings.of(extent, volume)
        outside = infer_outside(problem, volume, around, described, scales, direction, shape)
        return OutsideFit(readings, volume, extent, outside, options.has_all_modes, shape)
    inference = infer(problem, volume, extent, described, scales, direction)
    return BayesFit(readings, volume, extent, inference, options.has_all_modes)


def energised_coils(
    context: Context, volume: Volume, currents_A: Sequence[Mapping[str, float]]
) -> list[CoilModes]:
    """The described coils that carry current. One whose wire would cross the volume cannot be right."""
    return [
        CoilModes.within(coil, volume)
        for coil in context.coils
        if any(currents.get(coil.name) for currents in currents_A)
        and not any(volume.contains(winding.wire(), slack=_WIRE_CLEARANCE).any() for winding in coil.windings)
    ]
