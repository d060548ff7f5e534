"""The sensors of a rig as a scan stores them, and how their counts become readings.

Every sensor has three columns of counts, one for each of its axes, with NaN where it has no such axis.
A sensor that reads |B| alone uses the first. The rig's main sensor comes first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drivers.protocols import MAGNITUDE
from magmapper.errors import InputError
from magmapper.files.calibration_file import from_stored, to_stored
from magmapper.physics.arrays import AXES, Array, Vector, as_triple, rotation_matrix, transformed
from magmapper.physics.calibration.calibrations import Calibrations
from magmapper.physics.measurement.probe import ProbeSheet, Tolerances
from magmapper.physics.readings import PER_ROW, Readings

REPEATS = 5
"""A sensor with any noise does not give so many equal means with equal errors."""


@dataclass(frozen=True, eq=False)
class MountedSensor:
    """One sensor, with all that is needed to make sense of its counts."""

    name: str
    calibration: Calibrations
    tolerances: Tolerances
    components: str = AXES
    """Those of its own axes that it reads, or `MAGNITUDE`."""
    rotation_deg: Vector = (0.0, 0.0, 0.0)
    """The part of the calibration's mounting that is no mere renaming of axes."""
    offset_mm: Vector = (0.0, 0.0, 0.0)
    """From the stage's reported position, in the experiment frame."""
    elements_mm: tuple[Vector, Vector, Vector] | None = None
    """Of its x, y and z elements, from its centre and along its own axes."""
    is_reference: bool = False
    """It stays in one place while the others move."""
    delays_s: Vector = (0.0, 0.0, 0.0)
    """In a sweep, how long after a reading's stamp each of its own axes is read."""

    @property
    def is_vector(self) -> bool:
        """Whether it reads all three components."""
        return self.components == AXES

    @property
    def columns(self) -> list[int]:
        """Which of its three columns it fills."""
        return [0] if self.components == MAGNITUDE else [AXES.index(axis) for axis in self.components]

    @property
    def orientation(self) -> Array | None:
        """Its frame, where values along the experiment's axes would lose or misplace what it reads."""
        if not any(self.rotation_deg) or self.components == MAGNITUDE:
            return None
        if self.is_vector and self.elements_mm is None:
            return None
        return rotation_matrix(np.radians(self.rotation_deg))

    @property
    def sheet(self) -> ProbeSheet:
        """For a fit."""
        renaming = rotation_matrix(np.radians(self.rotation_deg)).T @ self.calibration.mounting
        renaming = renaming.round()
        delays_s = as_triple(np.abs(renaming) @ self.delays_s)
        if self.elements_mm is None:
            return ProbeSheet(self.name, None, self.tolerances, delays_s)
        x, y, z = map(as_triple, np.abs(renaming) @ self.elements_mm @ renaming.T)
        return ProbeSheet(self.name, (x, y, z), self.tolerances, delays_s)

    def check_calibration(self, *, alone: bool) -> None:
        """Refuse calibrations that cannot hold for it. `alone`: no other sensor moves with it."""
        if self.calibration.parts and not self.is_vector:
            raise InputError(f"Calibration files are for three-axis sensors, and {self.name} is not one.")
        if self.calibration.probe and not alone:
            raise InputError(
                "A probe calibration holds for a rig with one moving sensor. "
                "With several, each fit finds their tilts and element positions."
            )

    def field_uT(self, counts: Array) -> Array:
        """(..., 3) in the experiment frame, with NaN for what these (..., 3) counts do not give."""
        if self.components == MAGNITUDE:
            return np.full(np.shape(counts), np.nan)
        return self.calibration.field_uT(counts)

    def sigma_uT(self, sigma_counts: Array) -> Array:
        """The standard errors of `field_uT`."""
        if self.components == MAGNITUDE:
            return np.full(np.shape(sigma_counts), np.nan)
        return self.calibration.sigma_uT(sigma_counts)

    def measured_uT(self, counts: Array) -> Array:
        """(..., k) with no NaN: the field of a three-axis sensor, or else the k values that it reads."""
        return self.field_uT(counts) if self.is_vector else self.calibration.raw_uT(counts)[..., self.columns]

    def measured_sigma_uT(self, sigma_counts: Array) -> Array:
        """The standard errors of `measured_uT`."""
        return self.sigma_uT(sigma_counts) if self.is_vector else self.measured_uT(sigma_counts)

    def calibrated(self, raw: Readings) -> Readings:
        """Of readings at the stage's reported positions, whose values and errors still hold counts."""
        raw = replace(raw, positions_mm=raw.positions_mm + self.offset_mm)
        if self.components == MAGNITUDE:
            assert raw.sigma_uT is not None
            return replace(
                raw,
                values_uT=np.full((len(raw), 3), np.nan),
                sigma_uT=np.full((len(raw), 3), np.nan),
                magnitude_uT=self.measured_uT(raw.values_uT)[:, 0],
                sigma_magnitude_uT=self.measured_uT(raw.sigma_uT)[:, 0],
            )
        if (frame := self.orientation) is None:
            return self.calibration.apply(raw)
        if not self.is_vector:
            unturned = replace(self.calibration, mounting=(frame.T @ self.calibration.mounting).round())
            return replace(unturned.apply(raw), orientation=frame)
        readings = self.calibration.apply(raw)
        return replace(readings, values_uT=transformed(frame.T, readings.values_uT), orientation=frame)


def to_header(sensors: Sequence[MountedSensor]) -> dict[str, Any]:
    """The keys of a scan's header that describe its sensors."""
    entries = [
        vars(sensor) | {"calibration": to_stored(sensor.calibration), "tolerances": asdict(sensor.tolerances)}
        for sensor in sensors
    ]
    return {key: entries[0].pop(key) for key in ("calibration", "tolerances")} | {"sensors": entries}


def from_header(header: Mapping[str, Any]) -> list[MountedSensor]:
    """The inverse of `to_header`."""
    entries = [{key: header[key] for key in ("calibration", "tolerances")} | one for one in header["sensors"]]
    return [
        MountedSensor(
            **entry
            | {
                "calibration": from_stored(entry["calibration"]),
                "tolerances": Tolerances(**entry["tolerances"]),
            }
        )
        for entry in entries
    ]


def columns_of(index: int) -> slice:
    """Where the counts of the sensor with this index are."""
    return slice(3 * index, 3 * index + 3)


def sensor_readings(
    sensors: Sequence[MountedSensor], counts: Array, sigma_counts: Array, T_C: Array, **per_row: Any
) -> Readings:
    """One reading for each moving sensor at each of n moments, moment after moment.

    Args:
        counts, sigma_counts: (n, 3 × sensors).
        T_C: (n, sensors), NaN where a sensor has no thermometer.
        per_row: The other arguments of `Readings`, for the n moments.
    """
    logged = dict(per_row.pop("logged", {}))
    for index, sensor in enumerate(sensors):
        if sensor.is_reference and _repeats(
            np.hstack([counts[:, columns_of(index)], sigma_counts[:, columns_of(index)]])
        ):
            note = f"{sensor.name} is left out: it repeats one reading, so it has hung or is too coarse."
            per_row["context"] = replace(per_row["context"], notes=(*per_row["context"].notes, note))
        elif sensor.is_reference:
            logged["reference_uT"] = sensor.measured_uT(counts[:, columns_of(index)])
    thermometers = np.flatnonzero(np.isfinite(T_C).any(axis=0))
    moving = {index: sensor for index, sensor in enumerate(sensors) if not sensor.is_reference}
    parts = []
    for index, sensor in moving.items():
        if len(thermometers):  # a sensor without one of its own goes by the first
            logged["T_C"] = T_C[:, index if index in thermometers else thermometers[0]]
        own = columns_of(index)
        raw = Readings(values_uT=counts[:, own], sigma_uT=sigma_counts[:, own], logged=logged, **per_row)
        parts.append(sensor.calibrated(raw))
    return _interleaved(parts).with_context(probes=probe_sheets(sensors))


def _repeats(rows: Array) -> bool:
    """Whether `REPEATS` rows in turn, or all of several, are the very same."""
    is_same = np.asarray(np.isclose(rows[1:], rows[:-1], rtol=1e-12, atol=0, equal_nan=True).all(axis=1))
    length = min(REPEATS - 1, len(is_same))
    return length > 0 and bool(sliding_window_view(is_same, length).all(axis=1).any())


def probe_sheets(sensors: Sequence[MountedSensor]) -> tuple[ProbeSheet, ...]:
    """For `Context.probes`. A lone sensor's tolerances are the context's own, which a user may override."""
    sheets = tuple(sensor.sheet for sensor in sensors if not sensor.is_reference)
    return sheets if len(sheets) > 1 else (replace(sheets[0], tolerances=None),)


def _interleaved(parts: list[Readings]) -> Readings:
    first, count = parts[0], len(parts[0])
    if len(parts) == 1:
        return first

    def woven(arrays: list[Any], absent: Any = np.nan) -> Array | None:
        present = next((array for array in arrays if array is not None), None)
        if present is None:
            return None
        filled = [np.broadcast_to(absent, present.shape) if array is None else array for array in arrays]
        return np.stack(filled, axis=1).reshape(count * len(parts), *present.shape[1:])

    columns: dict[str, Any] = {
        name: woven([getattr(part, name) for part in parts], np.eye(3) if name == "orientation" else np.nan)
        for name in PER_ROW
    }
    columns["probe"] = np.tile(np.arange(len(parts)), count)
    columns["logged"] = {name: woven([part.logged[name] for part in parts]) for name in first.logged}
    notes = dict.fromkeys(note for part in parts for note in part.context.notes)
    return replace(first, **columns).with_context(notes=tuple(notes))
