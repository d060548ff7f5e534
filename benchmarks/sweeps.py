"""Sweeps against dwell scans, through the real drivers on the twins, with an unknown latency of 40 ms."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np

import magmapper as mm
from benchmarks.families import reference
from benchmarks.seeds import over_seeds, parse_options
from magmapper.acquire import events
from magmapper.acquire.rigs.simulation import true_rig
from magmapper.acquire.scanning import Scan
from magmapper.fit.live_map import live_map
from magmapper.physics.arrays import Array, FieldFunction
from magmapper.physics.fields.paper_rig import BuiltRig
from tests.harness import cases
from tests.harness.scans import write_plan

TENTH_S = 220
"""Of the 2217 s that the 5×5×5 scan takes."""
AT_400 = {"center_uT": [231] * 3}
FLAWED = {"probe": {}, "drift": {}, "backlash_mm": 0.1}
GRID = {"points": {"pattern": "grid", "shape": [5, 5, 5]}, "check_points": "interior"}
SURFACE = {"points": {"pattern": "surface", "shape": [5, 5, 5]}}
HARD = ("cable", "quadrupole_end", "halbach")
"""Of the reference cases."""
LIVE = ("flawed, sweep 220 s", "halbach, sweep 180 s")
LIVE_EVERY_S = 25


def sweep(seconds: float, **more: float) -> dict[str, Any]:
    return {"points": {"pattern": "sweep", "duration_s": seconds, **more}}


@dataclass(frozen=True)
class Trial:
    points: dict[str, Any]
    simulation: dict[str, Any] = field(default_factory=dict)
    hard: str = ""
    """The name of a field that takes the place of the coils and the room."""
    target: str = ""


TRIALS = {
    "ideal, 5×5×5": Trial(GRID),
    "ideal, sweep 220 s": Trial(sweep(TENTH_S), target="mean 0.04"),
    "flawed, 5×5×5": Trial(GRID, FLAWED),
    "flawed, sweep 220 s": Trial(sweep(TENTH_S), FLAWED, target="mean of 5×5×5"),
    "flawed, sweep at 20 mm/s": Trial(sweep(TENTH_S, speed_mm_s=20), FLAWED),
    "motors, sweep 220 s": Trial(
        sweep(TENTH_S), {"motor_field_uT": [[0.2, -0.1, 0.2], [0, 0.3, 0], [-0.2, 0.2, 0.1]]}, target="90 %"
    ),
    **{
        f"{name}, {kind}": Trial(points, hard=name, target=target)
        for name in HARD
        for kind, points, target in (("98 dwells", SURFACE, ""), ("sweep 180 s", sweep(180), "rms of dwells"))
    },
}


@contextmanager
def staged(trial: Trial, seed: int) -> Iterator[tuple[Scan, FieldFunction | None, Array]]:
    """A scan that is ready to run, the hard field if there is one, and the points that score its map."""
    rig: dict[str, Any] = {"simulation": {"seed": seed, **trial.simulation}}
    room, points = None, cases.CUBE.random_points(1000, np.random.default_rng(20240))
    if "probe" in trial.simulation:
        rig["tolerances"] = None
    if trial.hard:
        rig |= {"coils": None, "supplies": None}
        room, _, points, _ = getattr(reference, trial.hard)(np.random.default_rng(seed))
    in_room = patch.object(BuiltRig, "ambient", staticmethod(room)) if room else nullcontext()
    with TemporaryDirectory() as folder, in_room:
        plan = {"field": None if room else AT_400, "dwell_s": 10, "steady_limit_s": None}
        yield Scan(write_plan(Path(folder), rig, **plan, **trial.points)), room, points


def measure(name: str, seed: int) -> tuple[float, ...]:
    """The truth is the field at the start, before homing."""
    with staged(TRIALS[name], seed) as (scan, room, points):
        readings = scan.run()
    currents = list(readings.context.currents_A(0).values())
    truth = room or partial(true_rig(scan.prepared.setup)[0].field, currents_A=currents)
    began_s = process_time()
    field_map = mm.reconstruct(readings, accept=["not-source-free"])
    fit_s = process_time() - began_s
    misses = field_map.field(points, extrapolate=True) - truth(points)
    sizes, uniform = np.linalg.norm(misses, axis=1), np.linalg.norm(misses.mean(axis=0))
    covered = np.abs(misses) < 1.96 * field_map.std(points, extrapolate=True)
    objects = any(finding["severity"] != "info" for finding in field_map.summary["findings"])
    rms = np.sqrt(np.mean(sizes**2))
    return sizes.mean(), rms, uniform, covered.mean(), objects, scan.record.elapsed_s, fit_s


def live_refreshes(name: str, seed: int) -> Array:
    """(refreshes, 3): the seconds swept, and the CPU seconds to gather the readings and to make their map.

    The window begins each refresh when the last has ended, so its map is at most two refreshes old.
    """
    refreshes: list[tuple[float, float, float]] = []

    def refresh(event: events.Event) -> None:
        if isinstance(event, events.Swept) and event.progress.done >= LIVE_EVERY_S * (len(refreshes) + 1):
            began_s = process_time()
            readings, gathered_s = scan.readings(), process_time()
            is_mapped = live_map(readings) is not None
            fit_s = process_time() - gathered_s if is_mapped else np.inf
            refreshes.append((event.progress.done, gathered_s - began_s, fit_s))

    with staged(TRIALS[name], seed) as (scan, _, _):
        scan.run(refresh)
    return np.array(refreshes)


def main() -> None:
    options = parse_options(__doc__, seeds=10)
    print(f"Simulated. Vector errors in µT over the volume, as means over {options.seeds} seeds.")
    print(f"{'':30}   mean     rms  uniform  95 % covers  warned  rig s  fit CPU s (most)  target")
    for name, trial in TRIALS.items():
        if options.only in name:
            figures = over_seeds(partial(measure, name), options.seeds)
            mean, rms, uniform, covered, warned, rig_s, fit_s = figures.mean(axis=0)
            print(
                f"{name:30}{mean:7.4f}{rms:8.4f}{uniform:9.4f}{100 * covered:13.1f}"
                f"{warned * options.seeds:8.0f}{rig_s:7.0f}{fit_s:11.1f}{figures[:, -1].max():7.1f}  "
                f"{trial.target}",
                flush=True,
            )
    for name in LIVE:
        if options.only in f"live map, {name}":
            swept_s, gather_s, fit_s = live_refreshes(name, 0).T
            each = ", ".join(f"{own:.1f}" for own in gather_s + fit_s)
            print(
                f"live map, {name}: a refresh takes {each} CPU s after {swept_s[0]:.0f} to "
                f"{swept_s[-1]:.0f} s of path. The rig's process has {gather_s.max():.2f} s of it at most.",
                flush=True,
            )


if __name__ == "__main__":
    main()
