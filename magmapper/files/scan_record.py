"""A scan in memory: its header, a row for each dwell, and any legs. Journal and scan file both hold this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.files.calibration_file import with_files
from magmapper.files.scan_legs import Leg, delays_s
from magmapper.files.scan_sensors import from_header, sensor_readings
from magmapper.physics.arrays import Array, Indices, Mask, as_triple
from magmapper.physics.fields.coils import Coil
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.readings import ROLES, Context, Readings, Setting
from magmapper.progress import each

FORMAT_VERSION = 2
REFERENCE_POINT = 0
"""Planned points are numbered from 1."""

_MOTION = ("velocity_mm_s", "acceleration_mm_s2", "approach")

LogEntry = tuple[float, str]
"""Seconds from the start of the scan, and what happened."""


def sample_dtype(sensor_count: int) -> np.dtype:
    """One sample of every sensor. `magmapper.files.scan_sensors` describes the columns of counts."""
    return np.dtype([("t_s", "<f8"), ("counts", "<f8", (3 * sensor_count,)), ("spike", "?")])


def dwell_dtype(header: Mapping[str, Any]) -> np.dtype:
    """A row of the scan with this header. docs/scan-files.md describes the fields."""
    coil_count, sensor_count = len(header["coil_names"]), len(header["sensors"])
    return np.dtype(
        [
            ("point", "<i4"),
            ("role", "u1"),
            ("setting", "<i4"),
            ("segment", "<i4"),
            ("bad", "?"),
            ("t_s", "<f8"),
            ("commanded_mm", "<f8", (3,)),
            ("reported_mm", "<f8", (3,)),
            ("set_A", "<f8", (coil_count,)),
            ("measured_A", "<f8", (coil_count,)),
            ("mean_counts", "<f8", (3 * sensor_count,)),
            ("sigma_counts", "<f8", (3 * sensor_count,)),
            ("samples", "<i4"),
            ("spikes", "<i4"),
            ("failed", "<i4"),
            ("T_C", "<f8", (sensor_count,)),
        ]
    )


def moving_bed_note(axes: str) -> str:
    """What it means for a map that these machine axes move the magnet."""
    return (
        f"The bed carries the magnet along {' and '.join(axes)}, and the room stays behind. Where the field "
        "of the room and the printer is not uniform, it is mapped in the wrong place: to take it out, scan "
        "again without the magnet and compare the two."
    )


@dataclass(frozen=True, eq=False)
class ScanRecord:
    """All that a scan stores but its raw samples."""

    header: Mapping[str, Any]
    """JSON values, listed in docs/scan-files.md."""
    dwells: np.ndarray
    """Of `dwell_dtype`, in the order taken."""
    log: tuple[LogEntry, ...] = ()
    losses: tuple[str, ...] = ()
    """What was found damaged, or was passed over, when this was read."""
    passed_over_journal: bool = False
    """This is from the scan file, although a journal lies beside that."""
    legs: tuple[Leg, ...] = ()
    """Of a sweep, in the order taken. Each run of a sweep begins with a dwell."""

    @property
    def elapsed_s(self) -> float:
        """The time of the last sample or log entry."""
        return max(self.measured_s, self.log[-1][0] if self.log else 0.0)

    @property
    def measured_s(self) -> float:
        """The time of the last dwell, or of a sweep's last sample."""
        return max(float(self.dwells["t_s"].max(initial=0.0)), self.legs[-1].last_s if self.legs else 0.0)

    def continues(self, earlier: "ScanRecord") -> bool:
        """Whether this is the same scan, and has all of the other's dwells and legs."""
        if not len(earlier.dwells):
            return True
        same_start = self.header["started"] == earlier.header["started"]
        if [leg.to_bytes() for leg in self.legs[: len(earlier.legs)]] != [
            leg.to_bytes() for leg in earlier.legs
        ]:
            return False
        return same_start and self.dwells[: len(earlier.dwells)].tobytes() == earlier.dwells.tobytes()

    def standing(self) -> Indices:
        """The dwells that are not bad, withdrawn, or superseded by a retake."""
        good = np.flatnonzero(~self.dwells["bad"] & ~self._is_withdrawn(self.dwells["t_s"]))
        point, setting = self.dwells["point"][good].astype(np.int64), self.dwells["setting"][good]
        keys = np.where(point == REFERENCE_POINT, -1 - good, point * len(self.header["settings"]) + setting)
        return np.sort(good[::-1][np.unique(keys[::-1], return_index=True)[1]])

    def standing_legs(self) -> list[Leg]:
        """Those that are not withdrawn."""
        return list(compress(self.legs, ~self._is_withdrawn(np.array([leg.row["t_s"] for leg in self.legs]))))

    def _is_withdrawn(self, t_s: Array) -> Mask:
        start_s, end_s = np.reshape(self.header.get("withdrawn_s", []), (-1, 2, 1)).transpose(1, 0, 2)
        return np.asarray(((start_s <= t_s) & (t_s <= end_s)).any(axis=0))

    def points_measured(self) -> int:
        """How many planned points have a reading under every coil setting, and a sweep's readings besides."""
        readings_by_point = np.bincount(self.dwells["point"][self.standing()])[1:]
        return int(np.sum(readings_by_point == len(self.header["settings"]))) + self._swept_readings

    def origins(self) -> list[tuple[Leg | None, int]]:
        """For each moment of `readings`: None and the number of its dwell, or its leg and stretch."""
        dwells = [(None, int(number)) for number in self.standing()]
        unordered = [
            *dwells,
            *((leg, number) for leg in self.standing_legs() for number in range(len(leg.stretches))),
        ]
        return [unordered[index] for index in np.argsort(self._columns()["t_s"], kind="stable")]

    def readings(self, calibration: Iterable[Path | str] = (), **source: Any) -> Readings:
        """With the calibration files given in place of the stored ones of their kinds."""
        header, columns = self.header, self._columns()
        provenance = {key: header[key] for key in ("name", "started", "plan", "rig", "instruments", "status")}
        bed = header.get("moves_magnet")
        context = Context(
            volume=header["volume"] and Volume.from_dict(header["volume"]),
            simulated=header["simulated"],
            settings=tuple(Setting(one["name"], one["currents_A"] or {}) for one in header["settings"]),
            coils=tuple(Coil.from_dict(coil) for coil in header["coils"]),
            tolerances=Tolerances(**header["tolerances"]),
            notes=(
                *self.losses,
                *self._notes(),
                *self._frozen_notes(),
                *([moving_bed_note(bed)] if bed else []),
            ),
            source={"kind": "scan", **provenance, "notes": header.get("notes", ""), **source},
        )
        main, *others = from_header(header)
        main = replace(main, calibration=with_files(main.calibration, calibration))
        main.check_calibration(alone=all(sensor.is_reference for sensor in others))
        sensors = [main, *others]
        if self.standing_legs():
            order = np.argsort(columns["t_s"], kind="stable")
            columns = {name: values[order] for name, values in columns.items()}
            delays = zip(sensors, delays_s(self.legs), strict=True)
            sensors = [replace(sensor, delays_s=as_triple(own)) for sensor, own in delays]
        logged = {name: columns.pop(name) for name in _MOTION if name in columns}
        return sensor_readings(sensors, **columns, logged=logged, context=context)

    @property
    def _swept_readings(self) -> int:
        return sum(len(leg.stretches) for leg in each(self.standing_legs(), "Reading the sweep"))

    def _columns(self) -> dict[str, Array]:
        """Of the dwells that stand, and then of the legs' stretches."""
        dwells = self.dwells[self.standing()]
        columns = {name: dwells[name] for name in ("sigma_counts", "T_C", "t_s", "setting", "segment")} | {
            "counts": dwells["mean_counts"],
            "positions_mm": dwells["reported_mm"],
            "roles": np.array(ROLES)[dwells["role"]],
            "rows": dwells["point"],
        }
        if not self.standing_legs():
            return columns
        of_legs = [leg.readings for leg in each(self.standing_legs(), "Reading the sweep")]
        sweep, count = self.header["sweep"], self._swept_readings
        columns |= dict.fromkeys(_MOTION, np.zeros((len(dwells), 3)))
        columns["approach"] = columns["approach"] + np.array(sweep["turn"]) @ sweep["dwell_approach"]
        swept = {name: np.concatenate([own[name] for own in of_legs]) for name in of_legs[0]}
        first_number = len(self.header["layout"]["points_mm"]) + 1
        swept |= {"roles": np.full(count, "map"), "rows": first_number + np.arange(count)}
        return {name: np.concatenate([values, swept[name]]) for name, values in columns.items()}

    def _frozen_notes(self) -> list[str]:
        """On each moving sensor that has given one and the same mean at every point of a run."""
        dwells, same = self.dwells[self.standing()], np.zeros(len(self.header["sensors"]), bool)
        for segment in np.unique(dwells["segment"]):
            own = dwells[dwells["segment"] == segment]
            if len(np.unique(own["commanded_mm"], axis=0)) > 1:
                means = own["mean_counts"]
                is_alike = np.isclose(means, means[0], rtol=1e-12, atol=0, equal_nan=True)
                same |= is_alike.all(axis=0).reshape(-1, 3).all(axis=1)
        return [
            f"In a run, every reading of {sensor['name']} is exactly the same, wherever the probe was. "
            "Unless it is that coarse, it has hung or is not connected, and these readings are wrong."
            for sensor, is_frozen in zip(self.header["sensors"], same, strict=True)
            if is_frozen and not sensor["is_reference"]
        ]

    def _notes(self) -> tuple[str, ...]:
        if self.header["status"] == "complete":
            target = self.header["target"]
            return (target["message"],) if target and not target["met"] else ()
        planned = self.header["points_planned"]
        count = f"{self.points_measured()} of {planned}" if planned else self.points_measured()
        return (f"This scan is unfinished: {count} points have been measured.",)
