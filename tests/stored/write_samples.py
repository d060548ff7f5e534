"""Write simulated scans, calibrations and maps into a new folder, with what this release reads from them.

    python tests/stored/write_samples.py FOLDER

Run it when a release changes a format, and add the folder beside the others. Never write an old one again.
"""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from observing import observe

import magmapper as mm
from magmapper.cli.main import run

CUBE = "volume: {center_mm: [0, 0, 0], size_mm: [160, 160, 160]}\ndwell_s: 1\n"
PLANS = {
    "calibrated": f"rig: rig.yaml\n{CUBE}points: {{pattern: faces, per_face: 5}}\n"
    "check_points: {pattern: random, count: 3}\nfield: {center_uT: [231, 231, 231]}",
    "coils": f"rig: simulated\n{CUBE}points: {{pattern: faces, per_face: 3}}\n"
    "field: [{name: ambient}, {name: x, currents_A: {x: 1}}]",
    "killed": f"rig: simulated-flawed\n{CUBE}points: {{pattern: faces, per_face: 1}}\n"
    "field: {currents_A: {x: 0.2, z: -0.1}}",
}
KILLED_AFTER_THREE = """
import os, magmapper as mm
from magmapper.acquire.events import Measured
mm.scan("killed.yaml", on_event=lambda e: isinstance(e, Measured) and e.progress.done == 3 and os._exit(9))
"""
MODE_STRIDE = 10


def magmapper(line):
    assert run(line.split()) == 0, line


def write_scans():
    magmapper("init --flawed")
    rig = Path("rig.yaml")
    text = rig.read_text(encoding="utf-8").replace("# sensor: {gain", "sensor: {gain")
    text = text.replace("axes: x,y,z", "axes: y,x,-z", 1)  # the sensor's
    rig.write_text(text.replace("settle_s: 1", "settle_s: 30"), encoding="utf-8")  # time to drift
    for kind in ("sensor", "coils", "probe"):
        magmapper(f"calibrate {kind} rig.yaml -o calibration-{kind}.yaml")
    for name, plan in PLANS.items():
        Path(f"{name}.yaml").write_text(plan + "\n", encoding="utf-8")
    magmapper("scan calibrated.yaml")
    magmapper("scan calibrated.yaml --retake 2")
    magmapper("scan coils.yaml")
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_THREE]).returncode == 9
    for name in ("plan.yaml", "calibration-probe.h5", "killed.h5.journal-reserve", "killed.h5.journal-shm"):
        Path(name).unlink()


def near_a_magnet():
    cylinder = mm.Cylinder((10.0, 0.0, -20.0), 50.0, 120.0, "z")
    points = cylinder.surface_points(60)
    apart = points - (20, -10, 75)
    distance = np.linalg.norm(apart, axis=1, keepdims=True)
    dipole = 1e6 * (3 * apart * apart[:, 2:] / distance**2 - (0, 0, 1)) / distance**3
    noisy = np.random.default_rng(0).normal(dipole + np.array([30, 0, -35]), 0.03)
    readings = mm.Readings(points, noisy, sigma_uT=0.03)
    common = replace(readings.context.common_errors, gain=1e-3, offset_uT=0.02, shift_mm=0.1)
    return readings.with_context(volume=cylinder, simulated=True, common_errors=common)


def with_stage_flaws(readings):
    """Skewed axes, a cubic response and steel on the carriage, each large enough to be fitted."""
    points = mm.Box((0.0, 0.0, 0.0), (160.0, 160.0, 160.0)).surface_points(100)
    skewed = points + 0.004 * points[:, [1, 0, 2]] * (1, 1, 0)
    field = mm.reconstruct(readings).field(skewed, extrapolate=True)
    field += 0.02 * field * (field / 400) ** 2 + np.outer((points[:, 0] / 80) ** 2, (0.3, 1.0, -0.5))
    return mm.Readings(points, np.random.default_rng(1).normal(field, 0.03)).with_context(simulated=True)


def thinned(field_map):
    """The map with only some of its error modes, which are most of a file's size."""

    def some(modes):
        """Counted from the last, since the instrument's modes go with the last of the field's."""
        return None if modes is None else modes[..., ::-MODE_STRIDE][..., ::-1]

    effects = tuple(replace(one, error_modes=some(one.error_modes)) for one in field_map.instrument.effects)
    model = replace(field_map.model, error_modes=some(field_map.model.error_modes))
    return replace(field_map, model=model, instrument=replace(field_map.instrument, effects=effects))


def write_maps():
    calibrated, coils = mm.read("calibrated.h5"), mm.read("coils.h5")
    undescribed = calibrated.with_context(coils=())
    maps = {
        "calibrated-probe": mm.reconstruct(undescribed),
        "coil-modes": thinned(mm.reconstruct(calibrated)),
        "near-sources": thinned(mm.reconstruct(near_a_magnet())),
        "stage-flaws": thinned(mm.reconstruct(with_stage_flaws(calibrated))),
        "half-open": thinned(mm.reconstruct(undescribed.select(undescribed.positions_mm[:, 2] < 50))),
        "combined-coils": thinned(mm.coil_maps(coils).at({"x": 0.4})),
        **{method: mm.reconstruct(calibrated, method) for method in ("multipole", "pinn", "nn")},
    }
    for name, field_map in maps.items():
        field_map.save(f"map-{name}.h5")


def main():
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_scans()
    write_maps()
    samples = [Path("killed.h5"), *sorted(Path().glob("*.h5")), *sorted(Path().glob("calibration-*.yaml"))]
    lines = [f"{json.dumps(path.name)}: {json.dumps(observe(path))}" for path in samples]
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    Path("killed.h5.journal-shm").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
