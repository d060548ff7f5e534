"""Simulated scans that run until they meet a target: their rig time, their true error, and their thinking."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.acquire import events
from magmapper.acquire.calibrate.probe import calibrate_probe
from magmapper.acquire.rig import open_rig
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.scanning import Scan
from magmapper.files.calibration_file import write_calibration
from magmapper.fit.reconstruction import reconstruct
from tests.harness.cases import CUBE
from tests.harness.scans import write_plan

PAPER: dict[str, Any] = {"field": {"center_uT": [231, 231, 231]}, "dwell_s": 10, "steady_limit_s": None}
TARGETS_uT = {"ideal": 0.05, "flawed": 0.2}


def rig_time_s(job: Scan) -> float:
    """From connecting until the coils are off again."""
    return job.record.log[-1][0]


def scan_to_target(folder: Path, seed: int, probe: str) -> dict[str, float]:
    rig: dict[str, Any] = {"simulation": {"seed": seed}}
    if probe == "flawed":
        rig = {"simulation": {"seed": seed, "probe": {}}, "tolerances": None}
        write_plan(folder, rig)
        with open_rig(folder / "rig.yaml") as opened:
            write_calibration(folder / "probe.yaml", calibrate_probe(opened, folder / "probe.h5"))
        rig["calibration"] = ["probe.yaml"]
    job, marks = Scan(write_plan(folder, rig, points=None, target_uT=TARGETS_uT[probe], **PAPER)), []

    def mark(event: events.Event) -> None:
        if isinstance(event, events.Measured | events.Heading):
            marks.append(time.process_time())

    readings = job.run(mark)
    points, currents = CUBE.even_points(2000), list(readings.context.settings[0].currents_A.values())
    miss = reconstruct(readings).field(points) - true_rig(job.prepared.setup)[0].field(points, currents)
    return {
        "points": job.record.points_measured(),
        "rig_s": rig_time_s(job),
        "error_uT": float(np.linalg.norm(miss, axis=1).mean()),
        "claimed": job.record.header["target"]["met"],
        "choosing_s": float(np.diff(marks)[1::2].max()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--probe", choices=TARGETS_uT, nargs="*", default=list(TARGETS_uT))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        dense = Scan(write_plan(Path(folder), points={"pattern": "grid", "shape": [5, 5, 5]}, **PAPER))
        dense.run()
    for probe in arguments.probe:
        runs = []
        for seed in range(arguments.seeds):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(scan_to_target(Path(folder), seed, probe))
        each = {key: np.array([run[key] for run in runs]) for key in runs[0]}
        calibrated = " with a stored calibration" * (probe == "flawed")
        print(f"Simulated, {probe} probe{calibrated}, nominal coils, target {TARGETS_uT[probe]} µT")
        print(f"  points: {each['points']}; said to be met in {each['claimed'].sum()} of {len(runs)}")
        print(
            f"  rig time / the 5×5×5 scan's (target ≤ 0.333): {(each['rig_s'] / rig_time_s(dense)).round(3)}"
        )
        print(f"  true error in µT: {each['error_uT'].round(3)}")
        print(
            f"  truly met in {np.sum(each['error_uT'] <= TARGETS_uT[probe])} of {len(runs)} (target 9 of 10)"
        )
        print(f"  slowest choice of a point: {each['choosing_s'].max():.2f} s of CPU (target under 1 s)")


if __name__ == "__main__":
    main()
