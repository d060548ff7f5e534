"""The doctor's look at a rig's instruments and calibrations."""

from collections.abc import Iterator
from datetime import date
from os import PathLike
from threading import Event

import numpy as np

from drivers.errors import DriverError
from drivers.protocols import MAGNITUDE, Instrument, Magnetometer, SensorSheet, Supply, sheet_of
from drivers.readouts import labels_of
from magmapper.acquire.rigs.driver_set import Instruments
from magmapper.acquire.rigs.instruments import build_instruments
from magmapper.acquire.rigs.left_on import aliases_of, forget, left_behind
from magmapper.acquire.rigs.locks import rig_lock
from magmapper.acquire.rigs.motion import Motion
from magmapper.acquire.rigs.rig_file import RigSetup, load_rig
from magmapper.acquire.rigs.verdict import Diagnosis
from magmapper.acquire.running.dwelling import SensorBank
from magmapper.acquire.wording import triple_text
from magmapper.errors import InputError
from magmapper.files.scan_record import moving_bed_note
from magmapper.physics.calibration.tumble import EARTH_SPAN_uT

NOISY = 5.0
"""Times the rig file's noise_uT."""
TRIAL_S = 1.0
TRIAL_RATE_HZ = 30.0
OLD_DAYS = 365


def diagnose(source: str | PathLike[str]) -> Iterator[Diagnosis]:
    setup = load_rig(source, calibrated=False)
    instruments, name = build_instruments(setup), setup.config.name
    yield Diagnosis("ok", "rig file", f"{name} (SIMULATED: no port is opened)" if setup.simulated else name)
    yield from diagnose_instruments(setup, instruments)
    try:
        yield from _calibrations(load_rig(source), sheet_of(instruments.sensor))
    except InputError as error:
        yield Diagnosis("problem", "calibration", str(error))


def diagnose_instruments(
    setup: RigSetup, instruments: Instruments, only: str | None = None
) -> list[Diagnosis]:
    """Try each instrument, or `only` the one of this name. No other is then opened."""
    # Nothing is moved or energised, so whatever would be asked of an operator can be taken as done.
    instruments.operator.on_ask = lambda question, abort: ""
    chosen = [instrument for instrument in instruments.all if only in (None, instrument.name)]
    with rig_lock(setup):
        return [one for instrument in chosen for one in _examine(instrument, instruments, setup)]


def _examine(instrument: Instrument, instruments: Instruments, setup: RigSetup) -> Iterator[Diagnosis]:
    try:
        yield Diagnosis("ok", instrument.name, instrument.connect())
        if isinstance(instrument, Magnetometer):
            mounted = setup.sensors[instruments.sensors.index(instrument)]
            yield from _sensor(SensorBank([instrument], [mounted], instruments.clock), setup)
        elif instrument is instruments.stage:
            yield from _stage(instruments, setup)
        elif isinstance(instrument, Supply):
            yield from _supply(
                next(key for key, one in instruments.supplies.items() if one is instrument), instrument, setup
            )
    except DriverError as fault:
        yield Diagnosis("problem", instrument.name, fault.problem, f"{fault.remedy}.")
    finally:
        instrument.close()


def _supply(key: str, supply: Supply, setup: RigSetup) -> Iterator[Diagnosis]:
    if setup.config.supplies[key].driver == "manual":  # nobody has been asked, so it has not been read
        for mark in left_behind(aliases_of(setup, key)):
            yield Diagnosis("problem", supply.name, mark.message, f"Switch it off, and delete {mark.path}.")
        return
    if was_on := supply.is_energised():
        supply.make_safe()
        yield Diagnosis("note", supply.name, "had been left on, and has been ramped down")
    if forget(aliases_of(setup, key)) and not was_on:
        yield Diagnosis("note", supply.name, "may have been left on, but has now been read, and is off")


def _sensor(bank: SensorBank, setup: RigSetup) -> Iterator[Diagnosis]:
    sensor, mounted = bank.drivers[0], bank.mounted[0]
    sensor.self_test()
    if bank.by_hand:
        return
    dwell, _ = bank.dwell(TRIAL_S, TRIAL_RATE_HZ, Event())
    dwell.check_held()
    bad, values, error = dwell.failed + dwell.spikes.sum(), dwell.measured_uT, dwell.measured_sigma_uT.max()
    if mounted.is_vector:
        reading = f"{triple_text(values)} µT"
    else:
        labels = labels_of(mounted.components)
        reading = ", ".join(f"{label} = {value:.7g} µT" for label, value in zip(labels, values, strict=True))
    warmth = "" if np.isnan(dwell.T_C[0]) else f", at {dwell.T_C[0]:.1f} °C"
    text = f"passes its self-test, and reads {reading} uncalibrated{warmth}"
    if setup.stated_noise_uT is None:
        text += f". For the rig file's noise_uT: a mean over {TRIAL_S:g} s is uncertain by {error:.2g} µT"
    yield Diagnosis("ok", sensor.name, text)
    strength, whole = np.linalg.norm(values), mounted.is_vector or mounted.components == MAGNITUDE
    is_odd = strength > EARTH_SPAN_uT[1] or (whole and strength < EARTH_SPAN_uT[0])
    if is_odd and not sheet_of(sensor).calibrated:
        remedy = (
            "Unless a magnet or a shield explains that, check the sensor's unit and zero, and look for "
            "magnetised parts near it."
        )
        yield Diagnosis("note", sensor.name, f"{strength:.3g} µT is far from the Earth's field", remedy)
    if dwell.is_frozen:
        remedy = "Unless it is that coarse, it has hung or is not connected: see whether a magnet changes it."
        yield Diagnosis("note", sensor.name, "every sample is exactly the same", remedy)
    expected_uT = setup.stated_noise_uT or np.inf
    if error > NOISY * expected_uT or bad:
        text = f"a mean over 1 s is uncertain by {error:.2g} µT, and {bad} samples were spikes or failed"
        yield Diagnosis(
            "note", sensor.name, text, "Check its cable, and keep it from motors and mains wiring."
        )


def _stage(instruments: Instruments, setup: RigSetup) -> Iterator[Diagnosis]:
    stage = instruments.stage
    motion = Motion(setup.config.stage, stage, instruments.clock)
    stated = motion.travel_mm
    motion.adopt_controller_limits()
    if stage.travel_mm is not None and not np.allclose(stated, motion.travel_mm):
        low, high = map(triple_text, stage.travel_mm)
        yield Diagnosis(
            "problem" if (motion.travel_mm[0] > motion.travel_mm[1]).any() else "note",
            stage.name,
            f"its controller allows only {low} to {high} mm, which is less than the rig file's travel",
            "Correct the travel in the rig file, or the controller's own limits.",
        )
    if axes := setup.config.stage.moves_magnet:
        yield Diagnosis("note", stage.name, moving_bed_note(axes))
        if setup.config.reference_sensor:
            text = "will see the magnet move with the bed, and the fit would take that for drift"
            remedy = "Fix it to the bed, or keep it where the magnet's field is below its noise."
            yield Diagnosis("note", "reference sensor", text, remedy)
    if cause := motion.unreachable(np.zeros(3)):
        remedy = "Check origin_mm. If that is right, say with at_mm where fields are to be set."
        yield Diagnosis("note", stage.name, f"the origin {cause}", remedy)


def _calibrations(setup: RigSetup, sheet: SensorSheet) -> Iterator[Diagnosis]:
    chain = setup.calibration
    lacks = {
        "sensor": "none: the offset and gain are unknown",
        "coils": "none: the wiring is unchecked, and setting a field takes longer",
        "probe": "none: each fit must find the probe's tilt and element positions itself",
    }
    if not setup.sensors[0].is_vector:
        return  # each of the routines needs three components
    wanted: dict[str, object] = {"sensor": chain.sensor or not sheet.calibrated, "coils": setup.config.coils}
    wanted["probe"] = setup.config.coils and not setup.config.other_sensors
    for kind in filter(wanted.get, lacks):
        subject, remedy = f"{kind} calibration", f"Calibrate the {kind}."
        if (part := getattr(chain, kind)) is None:
            yield Diagnosis("note", subject, lacks[kind], remedy, kind)
        elif (date.today() - date.fromisoformat(part.origin.date[:10])).days > OLD_DAYS:
            yield Diagnosis("note", subject, f"of {part.origin.date[:10]}, over a year old", remedy, kind)
        else:
            yield Diagnosis("ok", subject, f"of {part.origin.date[:10]}")
    if chain.coils and (missing := [name for name in setup.config.coils if name not in chain.coils.names]):
        remedy = "Calibrate the coils."
        yield Diagnosis("note", "coils calibration", f"does not cover {', '.join(missing)}", remedy, "coils")
