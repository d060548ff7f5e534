"""Kill simulated scans outright at random moments, and resume them until they end."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.simulated_scans import reading_errors_uT, write_plan
from magmapper.acquire.scanning import scan
from magmapper.files.scan_file import is_scan, read_record, read_samples, read_scan

POINTS = 27
WRONG_uT = 0.3
# The scan says when it is ready, and then names each point as soon as it counts as finished.
SCAN = """
import sys
from magmapper.acquire import events, scanning
from magmapper.files.scan_file import is_scan

job = scanning.Scan(sys.argv[1], sys.argv[2], resume=is_scan(sys.argv[2]))
print(flush=True)
job.run(lambda event: isinstance(event, events.Measured) and print(event.step.point, flush=True))
print(flush=True)
"""


def killed_run(plan: Path, output: Path, after_s: float | None) -> tuple[set[int], bool, float]:
    """The points that the run finished, whether the kill cut it short, and how long it ran."""
    with subprocess.Popen(
        [sys.executable, "-c", SCAN, plan, output], stdout=subprocess.PIPE, text=True
    ) as child:
        assert child.stdout and child.stdout.readline()
        start = time.perf_counter()
        if after_s is not None:
            time.sleep(after_s)
            child.kill()
        lines = []
        for line in child.stdout:
            lines.append(line.strip())
            end = time.perf_counter()
    if after_s is None and child.returncode:
        raise RuntimeError("The scan failed by itself.")
    return {int(line) for line in lines if line} - {0}, "" not in lines, end - start if lines else 0.0


def kill_trials(folder: Path, kills: int, seed: int = 0) -> Counter[str]:
    """Counts of kills and scans, and of each kind of failure."""
    plan = write_plan(folder, points={"pattern": "grid", "shape": [3, 3, 3]})
    rng, tally = np.random.default_rng(seed), Counter[str]()
    whole_s = killed_run(plan, folder / "timed.h5", None)[2]
    while tally["kills"] < kills:
        output, finished = folder / f"scan{tally['scans']}" / "scan.h5", set[int]()
        output.parent.mkdir()
        while tally["kills"] < kills:
            span_s = whole_s * (1 - 0.7 * len(finished) / POINTS)
            points, cut_short, _ = killed_run(plan, output, rng.uniform(0, span_s))
            finished |= points
            stored = read_record(output).readings().rows.tolist() if is_scan(output) else []
            tally["lost points"] += len(finished - set(stored))
            if not cut_short:
                break
            tally["kills"] += 1
        scan(plan, output, resume=is_scan(output))
        readings, record = read_scan(output), read_record(output)
        tally["scans"] += 1
        exact = sorted(record.dwells["point"][record.dwells["point"] > 0]) == list(range(1, POINTS + 1))
        whole = [len(samples) for samples in read_samples(output)] == record.dwells["samples"].tolist()
        tally["wrong scans"] += not (exact and whole and reading_errors_uT(plan, readings).max() < WRONG_uT)
        tally["stray files"] += len(list(output.parent.iterdir())) - 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    with tempfile.TemporaryDirectory() as folder:
        tally = kill_trials(Path(folder), parser.parse_args().kills)
    print(f"Simulated: {tally['kills']} kills in {tally['scans']} scans of {POINTS} points")
    for failure in ("lost points", "wrong scans", "stray files"):
        print(f"{failure}: {tally[failure]} (target 0)")


if __name__ == "__main__":
    main()
