"""What a file holds: a scan, a map, a calibration or a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from magmapper.acquire.rigs.locks import is_running
from magmapper.acquire.wording import duration_text, triple_text
from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.scan_file import is_scan, read_record, scan_path
from magmapper.files.scan_record import REFERENCE_POINT
from magmapper.files.sources import summary_of
from magmapper.physics.readings import Readings

if TYPE_CHECKING:
    from magmapper.files.map_file import StoredMap

LOG_LINES_SHOWN = 10
_UNFINISHED = ("killed", "stopped", "failed", "incomplete")


class NoCalibration(InputError):
    """A YAML file of another kind, such as a plan or a rig file."""


@dataclass(frozen=True)
class FileInfo:
    facts: dict[str, Any]
    """JSON values. `kind` is scan, map, calibration, table or joined."""
    lines: list[str]
    can_resume: bool = False
    """It is a scan that lacks points, and is not running."""


def file_info(path: Path, **options: Any) -> FileInfo:
    """`options` are those of `magmapper.read`, for a table."""
    if is_scan(path):
        info = _scan(path)
    elif path.is_dir():
        raise InputError(f"{path} is a folder, not a file.")
    elif not path.is_file():
        raise InputError(f"{path}: no such file.")
    elif hdf5.format_of(path) == hdf5.MAP_FORMAT:
        from magmapper.files.map_file import read_map

        info = read_map(path, _map)
    elif path.suffix.casefold() in (".yaml", ".yml"):
        info = _calibration(path)
    else:
        from magmapper.files.data import read

        info = _table(read(path, **options))
    kind = f"SIMULATED {info.facts['kind']}" if info.facts["simulated"] else info.facts["kind"]
    return replace(info, lines=[f"{path}: a {kind}", *info.lines])


def joined_info(paths: Sequence[Path], **options: Any) -> FileInfo:
    """Of several scans or tables, as `magmapper.read` joins them with these `options`."""
    from magmapper.files.data import read

    readings = read(paths, **options)
    context, whole = readings.context, _table(readings)
    runs = [{"name": name, "readings": int(np.sum(readings.run == n))} for n, name in enumerate(context.runs)]
    probes = [one.name for one in context.probes]
    settings = [{"name": one.name, "currents_A": dict(one.currents_A)} for one in context.settings]
    lines = [
        f"{len(paths)} files: one {'SIMULATED ' if context.simulated else ''}measurement",
        *["Run {}: {name}, {readings} readings".format(n, **run) for n, run in enumerate(runs, 1)],
        *([f"Probes: {', '.join(name or 'unnamed' for name in probes)}"] if len(probes) > 1 else []),
        *_setting_lines(settings),
        *whole.lines,
    ]
    return FileInfo(
        whole.facts | {"kind": "joined", "runs": runs, "probes": probes, "settings": settings}, lines
    )


def _scan(path: Path) -> FileInfo:
    record, killed = read_record(path), False
    if record.header["status"] == "running" and not is_running(scan_path(path)):
        record = read_record(path)  # it may have ended just now
        killed = record.header["status"] == "running"
    header, dwells, readings = record.header, record.dwells, record.readings()
    facts = {
        "kind": "scan",
        **{
            key: header[key]
            for key in ("name", "simulated", "started", "points_planned", "settings", "target")
        },
        "notes": header.get("notes", ""),
        "status": "killed" if killed else header["status"],
        "points": record.points_measured(),
        "check_points": len(set(readings.rows[readings.roles == "check"].tolist())),
        "reference_readings": int(np.sum(readings.rows == REFERENCE_POINT)),
        "dwells": len(dwells),
        "bad_dwells": int(dwells["bad"].sum()),
        "superseded_dwells": int(np.sum(~dwells["bad"])) - len(record.standing()),
        "spikes": int(dwells["spikes"].sum()),
        "segments": len(set(dwells["segment"].tolist())),
        "duration_s": record.measured_s,
        "legs": len(record.legs),
        "leg_samples": sum(len(leg.samples) for leg in record.legs),
        **{key: header[key] for key in ("volume", "instruments", "software_version")},
        "calibrations": {part["kind"]: part["date"] for part in header["calibration"]["records"]},
        "losses": list(record.losses),
        "log": [{"t_s": t_s, "message": message} for t_s, message in record.log],
        **_extent(readings),
    }
    planned = f" of {facts['points_planned']}" if facts["points_planned"] else ""
    counts = (
        "{dwells} in {segments} segment(s): {reference_readings} at the reference point, {bad_dwells} bad, "
    )
    lines = [
        *[f"Warning: {loss}" for loss in record.losses],
        f"Name: {facts['name']}",
        *([f"Notes: {facts['notes']}"] if facts["notes"] else []),
        f"Status: {facts['status']}",
        f"Started: {facts['started']}, last dwell {duration_text(facts['duration_s'])} later",
        f"Points: {facts['points']}{planned}, of which {facts['check_points']} are check points",
        f"Dwells: {counts}{{superseded_dwells}} superseded; {{spikes}} spikes left out".format(**facts),
        *(["Sweep: {legs} legs, with {leg_samples} samples".format(**facts)] if record.legs else []),
        *[f"Volume: {volume.describe()}" for volume in [readings.context.volume] if volume],
        *_extent_lines(facts),
        *_setting_lines(facts["settings"]),
        *[f"Target: {target['message']}" for target in [facts["target"]] if target],
        "Calibration: "
        + (", ".join(f"{kind} of {date[:10]}" for kind, date in facts["calibrations"].items()) or "none"),
        *[f"Instrument {name}: {identity}" for name, identity in facts["instruments"].items()],
        *[f"Log at {t_s:.0f} s: {message}" for t_s, message in record.log[-LOG_LINES_SHOWN:]],
    ]
    return FileInfo(facts, lines, can_resume=facts["status"] in _UNFINISHED)


def _setting_lines(settings: list[dict[str, Any]]) -> list[str]:
    return [f"Setting {one['name']}: {_currents_text(one['currents_A'])}" for one in settings]


def _currents_text(currents_A: dict[str, float] | None) -> str:
    if currents_A is None:
        return "not reached yet"
    return ", ".join(f"{name} {value:g} A" for name, value in currents_A.items()) or "no coils"


def _map(stored: "StoredMap") -> FileInfo:
    from magmapper.analysis.summary_text import summary_lines

    description, readings = stored.description, stored.readings
    facts = {
        "kind": "map",
        "simulated": readings.context.simulated,
        "points": int(np.sum(readings.roles != "reference")),
        "source": readings.context.source.get("path"),
        **{key: description[key] for key in ("method", "volume", "summary")},
        **_extent(readings),
    }
    lines = [
        *summary_lines(description["summary"], verbose=True),
        f"Points: {facts['points']}" + (f", from {facts['source']}" if facts["source"] else ""),
        *_extent_lines(facts),
    ]
    return FileInfo(facts, lines)


def _calibration(path: Path) -> FileInfo:
    from magmapper.files.calibration_file import is_calibration, read_calibration, to_record
    from magmapper.physics.calibration.calibration_summary import describe

    if not is_calibration(path):
        raise NoCalibration(f"{path} is not a calibration file.")
    calibration = read_calibration(path)
    facts = {"kind": "calibration", "simulated": calibration.origin.simulated}
    return FileInfo(facts | {"calibration": to_record(calibration)}, describe(calibration))


def _table(readings: Readings) -> FileInfo:
    context = readings.context
    facts = {
        "kind": "table",
        "simulated": context.simulated,
        "points": context.source.get("rows", len(readings)),
        "readings": len(readings),
        "has_errors": readings.sigma_uT is not None,
        "has_times": readings.t_s is not None,
        "notes": list(context.notes),
        **_extent(readings),
    }
    lines = [
        f"Points: {facts['points']}"
        + (f", of which {len(readings)} are used" if len(readings) != facts["points"] else ""),
        *_extent_lines(facts),
        summary_of(readings),
        f"Errors: {'stated' if facts['has_errors'] else 'none'}",
        f"Times: {'stated' if facts['has_times'] else 'none'}",
        *[f"Note: {note}" for note in context.notes],
    ]
    return FileInfo(facts, lines)


def _extent(readings: Readings) -> dict[str, Any]:
    if not len(readings):
        return {"bounds_mm": None, "magnitude_uT": None}
    positions, magnitude = readings.positions_mm, np.linalg.norm(readings.values_uT, axis=1)
    if readings.magnitude_uT is not None:
        magnitude = np.fmax(magnitude, readings.magnitude_uT)
    magnitude = magnitude[~np.isnan(magnitude)]
    return {
        "bounds_mm": [positions.min(axis=0).tolist(), positions.max(axis=0).tolist()],
        "magnitude_uT": [float(magnitude.min()), float(magnitude.max())] if magnitude.size else None,
    }


def _extent_lines(facts: dict[str, Any]) -> list[str]:
    if facts["bounds_mm"] is None:
        return []
    lines = ["Positions: {} to {} mm".format(*map(triple_text, facts["bounds_mm"]))]
    if facts["magnitude_uT"]:
        lines.append("|B|: {:.7g} to {:.7g} µT".format(*facts["magnitude_uT"]))
    return lines
