"""Setting the field at the sensor in a closed loop, holding it, and waiting for it to steady."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from magmapper.acquire.rig import Rig
from magmapper.acquire.rigs.coil_bank import CoilBank
from magmapper.acquire.rigs.coil_response import (
    READING_S,
    limits_A,
    require_coils,
    rough_per_ampere,
    set_currents,
    setpoints_A,
)
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.running.dwelling import Dwell
from magmapper.acquire.wording import triple_text
from magmapper.errors import InputError, MagmapperError
from magmapper.physics.arrays import Array, as_vectors

STEADY_READINGS = 5
STEADY_MIN_S = STEADY_READINGS * READING_S
STEADY_LIMIT_S = 120.0
STEADY_SHARE = 1e-4
"""Of the field: a change that is smaller over STEADY_MIN_S counts as none."""
REACH_FIELD_S = STEADY_MIN_S + 22.0
MAX_CORRECTIONS = 12
UNKNOWN_AMBIENT_uT = 70.0
MODEL_ERROR = 0.05
"""The share of a change of field by which a prediction may miss before it is doubted."""
STALE_CALIBRATION = 0.3
DISTURBANCE_uT = 5.0
NOISE_SIGMAS = 10.0
"""A change of fewer standard errors than this says too little about the coils."""


@dataclass(frozen=True, eq=False)
class FieldState:
    """Vectors are (3,), at the sensor, in the experiment frame."""

    currents_A: dict[str, float]
    field_uT: Array
    noise_uT: Array
    """The scatter from one reading to the next."""
    tolerance_uT: Array
    """Three times the noise or one current step, whichever is larger."""
    steady: bool
    target_uT: Array
    per_ampere: Array
    """(3, coils), as the loop found it."""
    at_mm: Array | None
    """Where the probe had been sent."""

    @property
    def on_target(self) -> bool:
        """Whether every component is within its tolerance of the target."""
        return bool((np.abs(self.field_uT - self.target_uT) <= self.tolerance_uT).all())


def estimate_currents(
    setup: RigSetup, coils: CoilBank, center_uT: ArrayLike, at_mm: Array
) -> dict[str, float] | None:
    """Roughly the currents for a field at `at_mm`, with no connection. None if nothing is known of the coils.

    Refuses a field that they cannot make. One that is in doubt is left for the loop to try.
    """
    target = as_vectors(center_uT, "center_uT")[0]
    require_coils(coils, "center_uT")
    setup.require_vector_sensor("center_uT")
    if (known := _calibrated(setup, coils)) is not None:
        per_ampere, ambient, doubt = *known, 2.0
    elif len(setup.coils) == len(coils.names):
        per_ampere = np.stack([coil.field_per_ampere(at_mm[None])[0] for coil in setup.coils], axis=1)
        if not np.isfinite(per_ampere).all():  # on a winding
            return None
        ambient, doubt = np.zeros(3), UNKNOWN_AMBIENT_uT
    else:
        return None
    per_ampere = np.where([setup.config.coils[name].is_opposed for name in coils.names], 0.0, per_ampere)
    doubt += MODEL_ERROR * float(np.linalg.norm(target - ambient))
    currents = _currents(coils, per_ampere, np.zeros(len(coils.names)), ambient, target, doubt)
    return dict(zip(coils.names, currents.tolist(), strict=True))


def reach_field(rig: Rig, center_uT: ArrayLike, on_note: Callable[[str], None] | None = None) -> FieldState:
    """Adjust the currents until the sensor, where it now is, steadily reads `center_uT`.

    Each coil is first tried with a small step, calibrated or not: a lead that has since been reversed would
    make the loop run away.
    """
    note, target = on_note or rig.on_note, as_vectors(center_uT, "center_uT")[0]
    require_coils(rig.coils, "setting a field")
    _require_readable(rig, target)
    per_ampere = rough_per_ampere(rig)
    if (known := _calibrated(rig.setup, rig.coils)) is not None:
        strength = np.linalg.norm(per_ampere, axis=0)
        stale = (np.linalg.norm(per_ampere - known[0], axis=0) > STALE_CALIBRATION * strength) & (
            strength > 0
        )
        for name in np.array(rig.coils.names)[stale]:
            note(f"Coil {name} does not act as its calibration says. Calibrate the coils again.")
    per_ampere = _approach(rig, target, per_ampere)
    steady, readings = _settle(rig, STEADY_LIMIT_S, least=STEADY_READINGS)  # the noise is found from them
    noise = _noise(rig, readings)
    step = np.abs(per_ampere * [rig.coils.step_A(name) for name in rig.coils.names]).max(axis=1)
    field = np.mean([reading.field_uT for reading in (readings if steady else readings[-1:])], axis=0)
    state = FieldState(
        {}, field, noise, np.maximum(3 * noise, step), steady, target, per_ampere, rig.motion.target_mm
    )
    for _ in range(MAX_CORRECTIONS):
        state = _corrected(rig, state, 1.0)
        if state.on_target:
            return state
    _currents(rig.coils, per_ampere, setpoints_A(rig), state.field_uT, target, state.tolerance_uT.max())
    raise MagmapperError(
        f"The field does not stay within {state.tolerance_uT.max():.2g} µT of {triple_text(target)} µT: the "
        f"sensor last read {triple_text(state.field_uT)}. Look for a source nearby that moves or changes."
    )


def set_field(rig: Rig, center_uT: ArrayLike, at_mm: ArrayLike = (0, 0, 0)) -> FieldState:
    """Move the probe to `at_mm` and reach the field there. One that is out of reach is refused first."""
    estimate_currents(rig.setup, rig.coils, center_uT, rig.require_reachable(at_mm))
    _require_readable(rig, center_uT)
    rig.move_to(at_mm)
    state = reach_field(rig, center_uT)
    if not state.steady:
        rig.on_note(f"The field was still changing after {STEADY_LIMIT_S:g} s.")
    if (sensor := rig.setup.calibration.sensor) is None or sensor.iron is None:
        rig.on_note(
            "The sensor's offset is unknown, and the true field is off by it. A sensor calibration finds it."
        )
    return state


def hold_field(
    rig: Rig, state: FieldState, seconds: float | None = None, *, regulate: bool = True
) -> Iterator[FieldState]:
    """Yield each new reading, for `seconds` or without end, and trim the currents against drift.

    Neither a jump nor a probe that has been moved is followed: they say nothing of the field to be held.
    """
    start = rig.clock.now()
    while seconds is None or rig.clock.now() - start < seconds:
        disturbed = np.abs(state.field_uT - state.target_uT).max() > DISTURBANCE_uT + state.tolerance_uT.max()
        in_place = np.array_equal(rig.motion.target_mm, state.at_mm)  # type: ignore[arg-type]
        state = _corrected(rig, state, 0.5 if regulate and in_place and not disturbed else 0.0)
        yield state


def hold_currents(rig: Rig, currents_A: Mapping[str, float], seconds: float) -> None:
    """Ramp to these currents and keep them, for `seconds`, which may be infinite."""
    rig.set_currents(currents_A)
    end = rig.clock.now() + seconds
    while (left := end - rig.clock.now()) > 0:
        rig.sleep(min(left, READING_S))
        rig.patiently(rig.coils.measure)  # a supply that has dropped out is a fault


def wait_until_steady(rig: Rig, limit_s: float = STEADY_LIMIT_S) -> bool:
    """Read until the field at the sensor has stopped changing. False if it has not within `limit_s`."""
    return rig.sensors.by_hand or _settle(rig, limit_s)[0]  # a person waits for a steady display


def _require_readable(rig: Rig, field_uT: ArrayLike) -> None:
    if np.abs(np.asarray(field_uT) @ rig.setup.mounting).max() >= (range_uT := rig.sensor.range_uT):
        raise InputError(
            f"A field of {triple_text(field_uT)} µT is beyond the sensor, "
            f"which reads ±{range_uT:g} µT on each axis."
        )


def _calibrated(setup: RigSetup, coils: CoilBank) -> tuple[Array, Array] | None:
    """The field per ampere and the ambient field, if a calibration covers all these coils."""
    known = setup.calibration.coils
    if known is None or not set(coils.names) <= set(known.names):
        return None
    return known.per_ampere[:, [known.names.index(name) for name in coils.names]], known.ambient_uT


def _approach(rig: Rig, target: Array, per_ampere: Array) -> Array:
    """Come close to the target by Broyden's method, and return the improved field per ampere."""
    currents, first = setpoints_A(rig), rig.dwell(READING_S / 2)
    field, noise_uT = first.field_uT, NOISE_SIGMAS * float(np.linalg.norm(first.sigma_uT))
    for _ in range(MAX_CORRECTIONS):
        doubt = max(1.0, noise_uT) + MODEL_ERROR * float(np.linalg.norm(target - field))
        wanted = _currents(rig.coils, per_ampere, currents, field, target, doubt)
        change = set_currents(rig, wanted) - currents
        currents, before, field = currents + change, field, rig.dwell(READING_S / 2).field_uT
        expected = per_ampere @ change
        if np.linalg.norm(expected) < max(DISTURBANCE_uT, noise_uT):
            return per_ampere
        surprise = field - before - expected
        if np.linalg.norm(surprise) > 0.5 * np.linalg.norm(expected):
            break
        per_ampere = per_ampere + np.outer(surprise, change) / (change @ change)
    raise MagmapperError(
        "The field at the sensor does not follow the coil currents. Look for steel near the coils, or a "
        "source that moves or changes."
    )


def _corrected(rig: Rig, state: FieldState, share: float) -> FieldState:
    """Take out `share` of the error, and read again."""
    if share:
        aim = state.field_uT + share * (state.target_uT - state.field_uT)
        set_currents(
            rig, _currents(rig.coils, state.per_ampere, setpoints_A(rig), state.field_uT, aim, np.inf)
        )
    field = rig.dwell(READING_S).field_uT
    return replace(state, currents_A=dict(rig.coils.setpoints_A), field_uT=field)


def _currents(
    coils: CoilBank, per_ampere: Array, now_A: Array, field_uT: Array, target_uT: Array, doubt_uT: float
) -> Array:
    """The allowed currents that come nearest the target. Refuses if they miss it by more than `doubt_uT`."""
    low, high = limits_A(coils)
    free = now_A + np.linalg.lstsq(per_ampere, target_uT - field_uT, rcond=1e-3)[0]
    allowed = free
    if ((free < low) | (free > high)).any():
        from scipy.optimize import lsq_linear

        # The faint pull towards the present currents keeps a coil that does nothing here as it is.
        pull = 1e-6 * np.abs(per_ampere).max() * np.eye(len(now_A))
        wanted = np.r_[target_uT - field_uT, np.zeros(len(now_A))]
        allowed = now_A + lsq_linear(np.r_[per_ampere, pull], wanted, (low - now_A, high - now_A), "bvls").x
    nearest = field_uT + per_ampere @ (allowed - now_A)
    if np.abs(nearest - target_uT).max() <= doubt_uT:
        return np.clip(allowed, low, high)
    try:
        coils.check(dict(zip(coils.names, free.round(4).tolist(), strict=True)))
        cause = "They make no field along one direction."
    except InputError as refusal:
        cause = str(refusal)
    raise InputError(
        f"The coils cannot make {triple_text(target_uT)} µT: the nearest is about "
        f"{triple_text(nearest.round(1))}. {cause}"
    )


def _settle(rig: Rig, limit_s: float, least: int = 1) -> tuple[bool, list[Dwell]]:
    """Takes `least` readings however long they last, as typed ones may."""
    end = rig.clock.now() + limit_s
    readings: deque[Dwell] = deque(maxlen=STEADY_READINGS)
    while True:
        readings.append(rig.dwell(READING_S))
        fields = np.array([reading.measured_uT for reading in readings])
        sigma = np.median([reading.measured_sigma_uT for reading in readings], axis=0)
        floor = max(3 * rig.setup.noise_uT, STEADY_SHARE * float(np.linalg.norm(fields[-1])))
        allowed = np.maximum(5 * sigma, floor)
        steady = len(readings) == STEADY_READINGS and bool((np.ptp(fields, axis=0) <= allowed).all())
        if steady or (rig.clock.now() >= end and len(readings) >= least):
            return steady, list(readings)


def _noise(rig: Rig, readings: list[Dwell]) -> Array:
    """From second differences, which a steady drift does not inflate. Never less than the rig file says."""
    scatter = np.sqrt(
        np.mean(np.diff([reading.field_uT for reading in readings], 2, axis=0) ** 2, axis=0) / 6
    )
    sigma = np.median([reading.sigma_uT for reading in readings], axis=0)
    return np.maximum(np.maximum(scatter, sigma), rig.setup.noise_uT)
