"""Calibrating the sensor itself: a current sweep for its nonlinearity, and a tumble or flip for its iron."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivers.readouts import ANY_FIELD_uT
from magmapper.acquire.calibrate.guide import Guide, origin_now, rig_origin
from magmapper.acquire.calibrate.stepping import (
    USABLE_RANGE,
    coils_off_around,
    in_turn,
    measure_steps,
    spans_A,
)
from magmapper.acquire.rig import Rig
from magmapper.acquire.rigs.coil_response import READING_S, require_coils, rough_per_ampere, set_currents
from magmapper.errors import InputError
from magmapper.files.data import read_vectors
from magmapper.physics.arrays import AXES, Array, rotation_matrix
from magmapper.physics.calibration.current_steps import carried_over, fit_nonlinearity
from magmapper.physics.calibration.flip import FLIPS, fit_flip, with_offset_of
from magmapper.physics.calibration.sensor_calibration import Iron, Nonlinearity, SensorCalibration
from magmapper.physics.calibration.tumble import Reference, coverage_so_far, fit_tumble
from magmapper.remedies import Remedy

STEPS = ("sweep", "tumble", "flip")
SWEPT_SHARE = 0.75
"""Of the sensor's range, by default. Towards its end a low polynomial no longer describes a sensor."""
SWEEP_LEVELS = np.r_[0:1:0.2, 1, 0.9:-1:-0.2, -1, -0.8:0.1:0.2]
"""Shares of the span. Going up and coming down visit different levels, at mirrored times."""
TUMBLE_RATE_HZ = 20
TUMBLE_MIN_S = 60.0
TUMBLE_MAX_S = 600.0
TUMBLE_COVERAGE = 0.9
FLIP_DWELL_S = 5.0
WEAKEST_DIRECTION = 1e-3
"""A direction in which the coils are this much weaker than in their best is one that they cannot null."""
SIMULATED_SLIP_RAD = 0.01
"""How far a simulated hand misses each half turn."""
SIMULATED_TURNS_RAD_S = np.array([0.13, 0.11 * np.e, 0.25 * np.pi])


def calibrate_sensor(
    rig: Rig,
    guide: Guide | None = None,
    *,
    steps: Collection[str] = (),
    reference: Reference | None = None,
    at_mm: ArrayLike = (0, 0, 0),
    up_to_uT: float | None = None,
) -> SensorCalibration:
    """Carry out some of STEPS: by default a sweep, if the rig has coils, and a tumble.

    A sweep goes to `up_to_uT`, by default three quarters of the sensor's range, within the current limits.
    What is not measured anew is kept from the rig's present sensor calibration.
    """
    guide = guide or Guide()
    steps = steps or (["tumble", "sweep"] if rig.coils.names else ["tumble"])
    check_steps(steps, reference)
    rig.setup.require_vector_sensor("a sensor calibration")
    result = replace(
        rig.setup.calibration.sensor or SensorCalibration(rig_origin(rig.setup)),
        origin=rig_origin(rig.setup),
        counts_per_uT=rig.sensor.counts_per_uT,
    )
    swept_uT = _sweep_limit_uT(rig, up_to_uT) if "sweep" in steps else None
    if swept_uT or ("flip" in steps and rig.coils.names):
        rig.require_reachable(at_mm)
    with coils_off_around(rig):
        if swept_uT:
            curve = _sweep(rig, guide, at_mm, swept_uT)
            iron = result.iron and carried_over(result.iron, result.nonlinearity, curve)
            result = replace(result, nonlinearity=curve, iron=iron)
            rig.make_safe()
        if "tumble" in steps:
            result = _with_tumble(result, _tumble(rig, guide), reference, guide)
        if "flip" in steps:
            result = replace(result, iron=with_offset_of(_flip(rig, guide, result, at_mm), result.iron))
    if {"tumble", "flip"} & set(steps):
        guide.note("Put the sensor back in its holder, the way it was.")
    return result


def calibrate_sensor_from(
    table: Path,
    guide: Guide | None = None,
    *,
    flip: bool = False,
    reference: Reference | None = None,
    present: SensorCalibration | None = None,
    **options: Any,
) -> SensorCalibration:
    """From the uncalibrated readings of a tumble or a flip, read with `options`.

    The rest of a `present` calibration is kept.
    """
    guide = guide or Guide()
    check_steps(["flip" if flip else "tumble"], reference)
    vectors = read_vectors(table, **options)
    for text in (vectors.summary, *vectors.notes):
        guide.note(text)
    raw, origin = vectors.field_uT, origin_now(table.name)
    result = SensorCalibration(origin)
    if present is not None:
        result = replace(present, origin=replace(origin, simulated=present.origin.simulated))
    try:
        if flip:
            iron = fit_flip(result.linearised(raw), vectors.sigma_uT)
            return replace(result, iron=with_offset_of(iron, result.iron))
        return _with_tumble(result, raw, reference, guide)
    except InputError as refusal:
        raise InputError(f"{table}: {refusal}") from None


def check_steps(steps: Collection[str], reference: Reference | None) -> None:
    if unknown := set(steps) - set(STEPS):
        raise InputError(f"There is no step {unknown.pop()}. The steps are {', '.join(STEPS)}.")
    if reference is not None and steps and "tumble" not in steps:
        raise InputError("A reference field gives the gain only with a tumble.")


def _with_tumble(
    present: SensorCalibration, raw_uT: Array, reference: Reference | None, guide: Guide
) -> SensorCalibration:
    iron, outliers = fit_tumble(present.linearised(raw_uT), reference)
    if outliers:
        guide.note(f"{outliers} of the {len(raw_uT)} readings lay far off the ellipsoid and were left out.")
    if reference is not None and reference.error_uT is None:
        guide.note(
            f"The reference field's error was not stated, and is taken as {reference.relative_error:.0%}."
        )
    return replace(present, iron=iron)


def _sweep_limit_uT(rig: Rig, up_to_uT: float | None) -> float:
    require_coils(rig.coils, "a sweep")
    if up_to_uT is None:
        if rig.sensor.range_uT >= ANY_FIELD_uT:
            raise InputError(
                "The rig file gives the sensor no range_uT, so a sweep might drive it into saturation.",
                remedies=[Remedy("say how far the sweep may go", up_to_uT=None)],
            )
        up_to_uT = SWEPT_SHARE * rig.sensor.range_uT
    if not 0 < up_to_uT <= (limit := USABLE_RANGE * rig.sensor.range_uT):
        raise InputError(f"A sweep of this sensor can go up to {limit:g} µT, not {up_to_uT:g}.")
    return up_to_uT


def _sweep(rig: Rig, guide: Guide, at_mm: ArrayLike, up_to_uT: float) -> Nonlinearity:
    guide.progress("Trying out the coils", 0.0)
    rig.move_to(at_mm)
    ambient = rig.dwell(READING_S).field_uT
    if np.abs(ambient).max() >= up_to_uT:
        raise InputError(f"The ambient field alone is beyond the {up_to_uT:g} µT that the sweep is to reach.")
    low, high = spans_A(rig, rough_per_ampere(rig), ambient, up_to_uT)
    levels = np.abs(SWEEP_LEVELS[:, None]) * np.where(SWEEP_LEVELS[:, None] > 0, high, low)
    return fit_nonlinearity(measure_steps(rig, in_turn(levels), guide, "Sweeping the currents", raw=True))


def _tumble(rig: Rig, guide: Guide) -> Array:
    guide.ask(
        "Take the sensor from its holder, with whatever is fixed to it, and hold it away from steel. "
        "When you go on, turn it slowly about all three axes, in one place, until the bar is full."
    )
    rig.sensors.discard()
    start, counts = rig.clock.now(), []
    with _simulated_hand(rig):
        if rig.world is not None:
            rig.world.turn_sensor(_tumbling)
        while True:
            for _ in range(TUMBLE_RATE_HZ):
                rig.sleep(1 / TUMBLE_RATE_HZ - rig.sensor.conversion_s)
                counts.append(rig.sample())
            raw, elapsed = rig.setup.calibration.raw_uT(counts), rig.clock.now() - start
            done = min(coverage_so_far(raw) / TUMBLE_COVERAGE, elapsed / TUMBLE_MIN_S, 1.0)
            guide.progress("Turn the sensor", done)
            if done == 1 or elapsed >= TUMBLE_MAX_S:
                return raw


def _flip(rig: Rig, guide: Guide, sensor: SensorCalibration, at_mm: ArrayLike) -> Iron:
    """Where the coils can null the field, inexact turns do not matter. The ambient field proves the turns."""
    nulling: Array | None = None
    if rig.coils.names:
        guide.progress("Nulling the field", 0.0)
        rig.move_to(at_mm)
        ambient = rig.dwell(READING_S).field_uT
        nulling = np.linalg.lstsq(rough_per_ampere(rig), -ambient, rcond=WEAKEST_DIRECTION)[0].astype(float)
    rounds = []
    with _simulated_hand(rig):
        for done, signs in enumerate(FLIPS):
            if done:
                guide.ask(
                    "Starting from the way it is mounted, turn the sensor half a turn about its "
                    f"{AXES[done - 1]} axis, and fix it in the same place."
                )
            if rig.world is not None:
                rig.world.turn_sensor(
                    np.diag(signs) @ rotation_matrix(SIMULATED_SLIP_RAD * np.sin(done * np.arange(1, 4)))
                )
            guide.progress("Flipping the sensor", done / len(FLIPS))
            rounds.append([rig.dwell(FLIP_DWELL_S).raw_uT])
            if nulling is not None:
                set_currents(rig, nulling)
                rounds[-1].append(rig.dwell(FLIP_DWELL_S).raw_uT)
                rig.make_safe()
    guide.progress("Flipping the sensor", 1.0)
    fits = [
        fit_flip(sensor.linearised(readings), rig.setup.stated_noise_uT, turns_proven=bool(nulled))
        for nulled, readings in enumerate(np.stack(rounds, axis=1))
    ]
    return min(fits, key=lambda iron: iron.offset_sigma_uT.max())


@contextmanager
def _simulated_hand(rig: Rig) -> Iterator[None]:
    """A simulated sensor is turned by the routine itself, and must be put back however that ends."""
    try:
        yield
    finally:
        if rig.world is not None:
            rig.world.turn_sensor(None)


def _tumbling(t_s: float) -> Array:
    """Slow turns about three axes, at rates that never repeat."""
    first, second, third = map(rotation_matrix, t_s * np.diag(SIMULATED_TURNS_RAD_S))
    return first @ second @ third
