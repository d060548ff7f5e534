"""Simulated sweeps that are killed outright at random moments, and resumed until they end."""

from collections import Counter
from multiprocessing.synchronize import Event
from pathlib import Path
from time import sleep
from typing import Any

import numpy as np

from drivers.protocols import Counts
from magmapper.acquire import events
from magmapper.acquire.plans.plan_file import load_plan
from magmapper.acquire.rig import open_rig
from magmapper.acquire.running.leg_taking import SAMPLE_RATE_HZ
from magmapper.acquire.scanning import Scan, scan
from magmapper.files.scan_file import is_scan, read_record, read_scan
from tests.harness.kill_trials import PROCESSES, WRONG_uT
from tests.harness.scans import reading_errors_uT, write_plan

DURATION_S = 180
REMEMBERED_SAMPLES = 1000
LONGEST_RUN_S = 0.5
"""Of real time, in which the twins sweep for a few legs."""


def witnessed_sweep(plan: Path, output: Path, sampled_s: Any, sweeping: Event) -> None:
    """Notes the time of each sample in the shared ring `sampled_s`, which outlives a kill."""
    resume = is_scan(output)
    with open_rig(load_plan(plan).load_rig(), start_s=read_record(output).elapsed_s if resume else 0) as rig:
        read_counts, zero_s, count = rig.sensor.read_counts, 0.0, 0

        def witnessed() -> Counts:
            nonlocal count
            sampled_s[count % REMEMBERED_SAMPLES], count = rig.clock.now() - zero_s, count + 1
            return read_counts()

        def listen(event: events.Event) -> None:
            nonlocal zero_s
            if isinstance(event, events.Started):
                zero_s = rig.clock.now() - event.progress.elapsed_s
            elif isinstance(event, events.Swept | events.Finished) and not sweeping.is_set():
                sweeping.set()

        rig.sensor.read_counts = witnessed  # type: ignore[method-assign]
        Scan(plan, output, rig=rig, resume=resume).run(listen)


def killed_sweep(plan: Path, output: Path, after_s: float) -> tuple[float, float] | None:
    """The seconds of samples that were not stored, and that have no place. None if the sweep ended first."""
    sampled_s, sweeping = PROCESSES.RawArray("d", REMEMBERED_SAMPLES), PROCESSES.Event()
    child = PROCESSES.Process(target=witnessed_sweep, args=(plan, output, sampled_s, sweeping))  # type: ignore[attr-defined]
    child.start()
    while not sweeping.wait(1):
        if not child.is_alive():
            raise RuntimeError("The sweep failed by itself.")
    sleep(after_s)
    child.kill()
    child.join()
    record = read_record(output)
    if (
        sum(leg.row["ended"] for leg in record.legs)
        == len(record.header["sweep"]["path"]["waypoints_mm"]) - 1
    ):
        return None
    used = [leg.samples["t_s"][leg.stretches[-1].samples].max() for leg in record.legs if leg.stretches]
    lost, unused = (
        np.sum(np.array(sampled_s) > last_s + 1e-6)
        for last_s in (record.measured_s, used[-1] if used else record.legs[0].row["t_s"])
    )
    return lost / SAMPLE_RATE_HZ, unused / SAMPLE_RATE_HZ


def sweep_kill_trials(folder: Path, kills: int, seed: int = 0) -> tuple[Counter[str], np.ndarray]:
    """Counts of scans and of each kind of failure, and (kills, 2) results of `killed_sweep`."""
    plan = write_plan(folder, points={"pattern": "sweep", "duration_s": DURATION_S})
    rng, tally, losses = np.random.default_rng(seed), Counter[str](), list[tuple[float, float]]()
    while len(losses) < kills:
        output = folder / f"sweep{tally['scans']}" / "scan.h5"
        output.parent.mkdir()
        while len(losses) < kills and (loss := killed_sweep(plan, output, rng.uniform(0, LONGEST_RUN_S))):
            losses.append(loss)
        scan(plan, output, resume=True)
        record = read_record(output)
        ended = [int(leg.row["leg"]) for leg in record.legs if leg.row["ended"]]
        is_whole = ended == list(range(len(record.header["sweep"]["path"]["waypoints_mm"]) - 1))
        tally["scans"] += 1
        tally["wrong scans"] += not (is_whole and reading_errors_uT(plan, read_scan(output)).max() < WRONG_uT)
        tally["stray files"] += len(list(output.parent.iterdir())) - 1
    return tally, np.array(losses)
