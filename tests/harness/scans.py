"""Plans and simulated rig files with a few keys changed, and the truth behind their readings."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire.plans.plan_file import load_plan
from magmapper.acquire.presets import built_in_rig
from magmapper.acquire.rigs.rig_file import RigSetup
from magmapper.acquire.rigs.simulation import true_probe, true_rig
from magmapper.files.yaml_file import Document
from magmapper.physics.arrays import Array, transformed
from magmapper.physics.readings import Readings

SHORT_PLAN = {
    "rig": "rig.yaml",
    "volume": {"size_mm": [160, 160, 160]},
    "points": {"pattern": "faces", "per_face": 1},
    "field": {"currents_A": {"x": 0.2, "z": -0.1}},
    "dwell_s": 0.5,
    "steady_limit_s": 0,
}


def write_plan(folder: Path, rig_changes: dict[str, Any] | None = None, **changes: Any) -> Path:
    """plan.yaml and rig.yaml: a six-point scan on the ideal rig.

    A value of None removes a key, and an instrument with another driver keeps none of the old one's options.
    """
    rig = _merged(Document.parse(built_in_rig("simulated"), "rig").data, rig_changes or {})
    plan = {key: value for key, value in (SHORT_PLAN | changes).items() if value is not None}
    for name, content in {"rig.yaml": rig, "plan.yaml": plan}.items():
        lines = [f"{key}: {json.dumps(value)}\n" for key, value in content.items()]
        (folder / name).write_text("".join(lines), encoding="utf-8")
    return folder / "plan.yaml"


def reading_errors_uT(plan_or_rig: Path | RigSetup, readings: Readings) -> Array:
    """How far each reading is from what the true probe gives at its stated position and currents."""
    setup = plan_or_rig if isinstance(plan_or_rig, RigSetup) else load_plan(plan_or_rig).load_rig()
    built, main_probe = true_rig(setup)
    errors, places = np.zeros(len(readings)), _true_places_mm(setup, readings)
    for index, sensor in np.unique(np.c_[readings.setting, readings.probe], axis=0).tolist():
        rows = (readings.setting == index) & (readings.probe == sensor)
        currents = [readings.context.settings[index].currents_A[coil.name] for coil in built.coils]
        probe = true_probe(setup, sensor) if sensor else main_probe
        field = partial(built.field, currents_A=currents)
        truth = np.stack([probe.read(field, at[rows])[:, axis] for axis, at in enumerate(places)], axis=1)
        own = readings.select(rows)
        seen = truth if own.orientation is None else transformed(own.orientation.transpose(0, 2, 1), truth)
        misses = [np.abs(own.values_uT - seen)]
        if own.magnitude_uT is not None:
            misses.append(np.abs(own.magnitude_uT - np.linalg.norm(truth, axis=1))[:, None])
        errors[rows] = np.nanmax(np.hstack(misses), axis=1)
    return errors


def _true_places_mm(setup: RigSetup, readings: Readings) -> list[Array]:
    """Where each axis of the probe was read. In a sweep, the twins' latency and backlash displace it."""
    logged, simulation = readings.logged, setup.config.simulation
    if "velocity_mm_s" not in logged or simulation is None:
        return [readings.positions_mm] * 3
    loose = readings.positions_mm - logged["approach"] * simulation.backlash_mm / 2
    # A stage hears a request late, by the jitter on average, and so reports a later position.
    lags = np.subtract(readings.context.probes[0].delays_s, simulation.latency_s + simulation.jitter_s)
    return [loose + lag * logged["velocity_mm_s"] + lag**2 / 2 * logged["acceleration_mm_s2"] for lag in lags]


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    if changes.get("driver", base.get("driver")) != base.get("driver"):
        merged["options"] = {}
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both else value
    return {key: value for key, value in merged.items() if value is not None}
