"""Random simulated scans, sound and with a probe that stops moving at a random moment."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import magmapper as mm
from magmapper.acquire.faults import RigFault
from magmapper.files.scan_file import read_record
from tests.acquire.test_stalls import HALL, SCALAR, slip_coupling
from tests.harness.scans import reading_errors_uT, write_plan

SEEDS = range(200, 260)
WRONG_uT = 1.0


def random_plan(folder: Path, rng: np.random.Generator) -> Path:
    """Any sensor, with a magnet, coils, both or neither, in a volume of 10 to 160 mm."""
    magnets = [{"at_mm": [0, 0, 280], "moment_Am2": rng.normal(0, 20, 3).tolist()}] * rng.integers(2)
    rig = {"simulation": {"seed": int(rng.integers(1000)), "magnets": magnets}}
    rig |= [{}, {"sensor": HALL}, {"sensor": SCALAR}][rng.integers(3)]
    return write_plan(
        folder,
        rig,
        volume={"size_mm": [float(rng.choice([10, 60, 160, 160]))] * 3},
        points=[{"pattern": "grid", "shape": [3, 3, 2]}, {"pattern": "random", "count": 16}][rng.integers(2)],
        field=[{"currents_A": rng.uniform(-1.5, 1.5, 3).round(2).tolist()} for _ in range(rng.integers(3))],
        reference={"every": int(rng.choice([0, 8]))},
    )


def outcome(plan: Path, output: Path) -> str:
    try:
        mm.scan(plan, output, on_event=(events := []).append)
        ending = "completed with a warning" if "did not move" in events[-1].text else "completed"
    except RigFault:
        ending = "stopped"
    wrong = np.sum(reading_errors_uT(plan, read_record(output).readings()) > WRONG_uT)
    return f"{ending}, readings kept that are over {WRONG_uT:g} µT off: {wrong if wrong < 3 else 'more'}"


def main() -> None:
    counts = Counter[str]()
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
            rng, folder = np.random.default_rng(seed), Path(name)
            plan = random_plan(folder, rng)
            counts[f"sound: {outcome(plan, folder / 'sound.h5')}"] += 1
            slip_coupling(patch, rng.uniform(0, read_record(folder / "sound.h5").measured_s))
            counts[f"stalled: {outcome(plan, folder / 'stalled.h5')}"] += 1
    for what, count in sorted(counts.items()):
        print(f"{count:3} {what}")


if __name__ == "__main__":
    main()
