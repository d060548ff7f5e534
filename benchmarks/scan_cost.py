"""What the scanning software costs: its share of a scan in real time, and its growth over 10,000 points."""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil

from drivers.clock import RealClock
from drivers.motion import USUAL_ACCELERATION_MM_S2, travel_time_s
from magmapper.acquire import events
from magmapper.acquire.plans.plan_file import load_plan
from magmapper.acquire.rig import Rig
from magmapper.acquire.rigs.simulation import twin_instruments
from magmapper.acquire.scanning import Scan
from tests.harness.scans import write_plan

SPEED_MM_S = 20.0
BLOCK = 1000


def overhead(folder: Path) -> None:
    """The twins run on the wall clock here, and their own computing counts against the software."""
    near_home = {"stage": {"travel": {"min_mm": [-60] * 3}, "origin_mm": [-30] * 3}}
    corners = [[20, 20, 20], [-20, 20, 20], [-20, -20, 20], [20, -20, 20]]
    plan = load_plan(write_plan(folder, near_home, points=corners, dwell_s=10, reference={"every": 0}))
    setup, ends = plan.load_rig(), list[float]()
    with Rig(setup, twin_instruments(setup, RealClock())).opened() as rig:
        job = Scan(plan, folder / "real-time.h5", rig=rig)
        job.run(
            lambda event: ends.append(time.perf_counter()) if isinstance(event, events.Measured) else None
        )
    ideal_s = 0.0
    for before, step in pairwise(job.prepared.steps):
        ideal_s += plan.plan.dwell_s + setup.config.stage.settle_s
        for start, end in pairwise(
            [before.position_mm, *rig.motion.route(before.position_mm, step.position_mm)]
        ):
            length = float(np.linalg.norm(end - start))
            ideal_s += travel_time_s(
                length, SPEED_MM_S, USUAL_ACCELERATION_MM_S2 * length / np.abs(end - start).max()
            )
    share = 100 * ((ends[-1] - ends[0]) / ideal_s - 1)
    print(f"Real time: the software adds {share:.2f} % to dwell, settling and motion (target under 2 %)")


def growth(folder: Path) -> None:
    plan = write_plan(folder, points={"pattern": "grid", "shape": [25, 20, 20]}, dwell_s=10)
    process, marks = psutil.Process(), list[tuple[float, float]]()

    def mark(event: events.Event) -> None:
        is_point = isinstance(event, events.Measured) and event.step.role != "reference"
        if is_point and event.progress.done % BLOCK in (0, 1):  # type: ignore[union-attr]
            marks.append((time.process_time(), process.memory_info().rss / 1e6))

    start = time.process_time()
    job = Scan(plan, folder / "long.h5")
    planned = time.process_time()
    job.run(mark)
    ending_s, (seconds, megabytes) = time.process_time() - marks[-1][0], np.array(marks).T
    per_point_ms = 1000 * (seconds[1::2] - seconds[::2]) / (BLOCK - 1)
    print(
        f"10,000 simulated points: planned in {planned - start:.1f} s, published in {ending_s:.1f} s of CPU"
    )
    print(f"CPU per point in each thousand, twins included (target: constant): {per_point_ms.round(1)} ms")
    print(f"Memory after each thousand (target: flat): {megabytes[1::2].round()} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        overhead(Path(folder))
        growth(Path(folder))


if __name__ == "__main__":
    main()
