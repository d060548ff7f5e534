"""Setting up the Bayesian fit of some readings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from magmapper.fit.bayes.inner_sources import inner_source_odds
from magmapper.fit.bayes.layers import Surroundings
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.bayes.search import search
from magmapper.fit.bayes.task import Task
from magmapper.fit.bayes.validation import validate
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.catalogue import FLAWS, FlawModel
from magmapper.fit.flaws.flaw import FlawMaker, Setup
from magmapper.physics.arrays import Array, Vector
from magmapper.physics.cores import one_blas_thread
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.coil_modes import CoilModes
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.model import channel_values, measured_channels
from magmapper.physics.priors import FieldScale
from magmapper.physics.readings import Context, Readings

_WIRE_CLEARANCE = 0.05
"""As a share of the volume's size."""


@dataclass(frozen=True)
class BayesOptions:
    """Attributes:
    flaws: Which sorts of flaw to look for.
    bases: Tried beside the harmonics, and kept if the evidence favours them.
    direction: Of the field, roughly, for readings of |B|.
    is_quick: Skip the fit's test of itself, and keep all the error modes, as a design needs them.
    """

    flaws: Sequence[FlawMaker] = FLAWS
    bases: Sequence[Basis] = ()
    direction: Vector | None = None
    is_quick: bool = False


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
    flaw_model = FlawModel(Setup(readings, volume, len(extent.across)), options.flaws)
    problem, values = Problem(raw, mix, measured_channels(raw), flaw_model, ()), channel_values(raw)
    # Readings scaled to each field's unit are enough to centre its priors.
    scales = [
        replace(FieldScale.of(values[share != 0] / np.abs(share[share != 0]).mean()), currents_A=own)
        for share, own in zip(mix.T, currents_A, strict=True)
    ]
    surroundings = [Surroundings(body, extent.spacing_mm, extent.symmetry) for body in extent.bodies(volume)]
    coils = [] if extent.symmetry else energised_coils(readings.context, volume, currents_A)
    described = (*coils, *options.bases)
    task = Task(problem, scales, volume, extent.symmetry, described, options.direction, options.is_quick)
    found = search(task, surroundings)
    validation, inner = None, -np.inf
    if not options.is_quick:
        validation = validate(found.on_sample)
        inner = inner_source_odds(task, found.on_sample, surroundings[-1].body)
    is_hull_only = found.surroundings not in (None, surroundings[0])
    return BayesFit(readings, volume, extent, found.fits, validation, inner, is_hull_only, options.is_quick)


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
