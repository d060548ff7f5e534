"""Measuring each coil's field per ampere and the ambient field, and checking the wiring."""

import numpy as np
from numpy.typing import ArrayLike

from magmapper.acquire.calibrate.guide import Guide, rig_origin
from magmapper.acquire.calibrate.stepping import (
    USABLE_RANGE,
    coils_off_around,
    in_turn,
    measure_steps,
    spans_A,
)
from magmapper.acquire.rig import Rig
from magmapper.acquire.rigs.coil_response import READING_S, require_coils, rough_per_ampere
from magmapper.errors import MagmapperError
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.calibration import wiring
from magmapper.physics.calibration.calibrations import CoilCalibration
from magmapper.physics.calibration.current_steps import fit_coils
from magmapper.physics.measurement.repairs import axes_matrix

STEP_uT = 120.0
"""Beyond the ambient field. Together they stay where the sensor is linear."""
LEVELS = np.array([0, 1, -1, -1, 1, 1, -1, -1, 1, 0])
"""Symmetric in time, so that drift cancels."""
SECOND_POINT = np.array([0.15, 0.13, 0.11])
"""From the first, as a share of the smallest winding: far enough to see the shape of each coil's field."""
DECISIVE = 2.0


class Miswired(MagmapperError):
    """The coils do not act along the axes that the rig file gives them."""


def calibrate_coils(
    rig: Rig, guide: Guide | None = None, *, at_mm: ArrayLike = (0, 0, 0), accept_wiring: bool = False
) -> CoilCalibration:
    """Step each coil both ways with the probe at `at_mm`. Raises `Miswired` unless `accept_wiring`."""
    guide = guide or Guide()
    require_coils(rig.coils, "a coil calibration")
    rig.setup.require_vector_sensor("a coil calibration")
    rig.require_reachable(at_mm)
    with coils_off_around(rig):
        guide.progress("Trying out the coils", 0.0)
        position = rig.move_to(at_mm)
        ambient, rough = rig.dwell(READING_S).field_uT, rough_per_ampere(rig)
        if not accept_wiring:
            check_wiring(rig, position, rough)
        up_to = min(np.abs(ambient).max() + STEP_uT, USABLE_RANGE * rig.sensor.range_uT)
        low, high = spans_A(rig, rough, ambient, up_to)
        levels = np.select([LEVELS[:, None] > 0, LEVELS[:, None] < 0], [high, low])
        steps = measure_steps(rig, in_turn(levels), guide, "Stepping the coils")
    coils = fit_coils(steps, rig.coils.names, position, rig_origin(rig.setup))
    for text in wiring.strength_notes(coils.names, coils.per_ampere, _nominal(rig, position)):
        guide.note(text)
    return coils


def check_wiring(rig: Rig, position_mm: Array, measured: Array) -> None:
    """Compare (3, coils) fields per ampere with the geometry, or else with names such as x. May move."""
    names, nominal = rig.coils.names, _nominal(rig, position_mm)
    for coil, name in enumerate(names):
        if rig.setup.config.coils[name].geometry is None and name.lower() in tuple(AXES):
            nominal[AXES.index(name.lower()), coil] = 1.0
    if not wiring.misdirected(measured, nominal):
        return
    leads, axes = wiring.lead_change(measured, nominal), wiring.axis_change(measured, nominal)
    if leads is not None and axes is not None:
        leads, axes = _by_shape(rig, position_mm, measured, leads, axes)
    remedies = [] if leads is None else [wiring.leads_remedy(names, leads)]
    if axes is not None:
        remedies.append(wiring.axes_remedy(axes_matrix(rig.setup.config.sensor.axes), axes))
    remedy = "; or, if the coils are wired rightly, ".join(remedies)
    raise Miswired(
        f"The rig is not as its file says: {wiring.directions_text(names, measured, nominal)}. "
        f"Remedy: {remedy or 'check the mounting of the sensor and the geometry of the coils'}."
    )


def _nominal(rig: Rig, position_mm: Array) -> Array:
    """(3, coils) in µT/A, with zeros for a coil that has no geometry or is an opposed pair."""
    aiding = [coil for coil in rig.setup.coils if not rig.setup.config.coils[coil.name].is_opposed]
    fields = {coil.name: coil.field_per_ampere(position_mm[None])[0] for coil in aiding}
    return np.stack([fields.get(name, np.zeros(3)) for name in rig.coils.names], axis=1)


def _by_shape(
    rig: Rig, first_mm: Array, measured: Array, leads: Array, axes: Array
) -> tuple[Array | None, Array | None]:
    """At one point wrong leads and wrong sensor axes look alike. A second one can rule either out."""
    if not _nominal(rig, first_mm).any(axis=0).all():
        return leads, axes
    size = min(min(winding.size_mm) for coil in rig.setup.coils for winding in coil.windings)
    candidates = first_mm + size * np.outer([1, -1, 0.6, -0.6], SECOND_POINT)
    if not (reachable := rig.motion.reachable(candidates)).any():
        return leads, axes
    second = rig.move_to(candidates[reachable][0])
    found = np.array([measured, rough_per_ampere(rig)])
    nominal = np.array([_nominal(rig, first_mm), _nominal(rig, second)])
    by_leads = wiring.shape_misfit(found, nominal @ leads)
    by_axes = wiring.shape_misfit(axes @ found, nominal)
    return (None if by_leads > DECISIVE * by_axes else leads), (
        None if by_axes > DECISIVE * by_leads else axes
    )
