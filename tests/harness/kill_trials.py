"""Simulated scans that are killed outright at random moments, and resumed until they end."""

import multiprocessing
import sys
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

from magmapper.acquire import events
from magmapper.acquire.scanning import Scan, scan
from magmapper.files.scan_file import is_scan, read_record, read_samples, read_scan
from tests.harness.scans import reading_errors_uT, write_plan

POINTS = 27
WRONG_uT = 0.3
# A fork server saves each of the many processes from importing everything again.
PROCESSES = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
PROCESSES.set_forkserver_preload(
    ["magmapper.acquire.scanning", "magmapper.acquire.rigs.simulation", "magpylib"]
)


def reporting_scan(plan: Path, output: Path, pipe: Connection) -> None:
    """Says when it is ready, names each point as soon as it counts as finished, and says when it is done."""
    job = Scan(plan, output, resume=is_scan(output))
    pipe.send("ready")
    job.run(lambda event: pipe.send(event.step.point) if isinstance(event, events.Measured) else None)
    pipe.send("done")


def killed_run(plan: Path, output: Path, after_s: float | None) -> tuple[set[int], bool, float]:
    """The points that the run finished, whether the kill cut it short, and how long it ran."""
    receiver, sender = PROCESSES.Pipe(duplex=False)
    child = PROCESSES.Process(target=reporting_scan, args=(plan, output, sender))  # type: ignore[attr-defined]
    with sender:
        child.start()
    with receiver, suppress(EOFError):
        said, start = [receiver.recv()], time.perf_counter()
        if after_s is not None:
            time.sleep(after_s)
            child.kill()
        while True:
            said.append(receiver.recv())
    child.join()
    if child.exitcode == 1:
        raise RuntimeError("The scan failed by itself.")
    return set(said) - {"ready", "done", 0}, "done" not in said, time.perf_counter() - start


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
            tally["before the first point"] += not points
            tally["after the last"] += bool(points) and len(finished) == POINTS
        scan(plan, output, resume=is_scan(output))
        readings, record = read_scan(output), read_record(output)
        tally["scans"] += 1
        exact = sorted(record.dwells["point"][record.dwells["point"] > 0]) == list(range(1, POINTS + 1))
        whole = [len(samples) for samples in read_samples(output)] == record.dwells["samples"].tolist()
        tally["wrong scans"] += not (exact and whole and reading_errors_uT(plan, readings).max() < WRONG_uT)
        tally["stray files"] += len(list(output.parent.iterdir())) - 1
    return tally
