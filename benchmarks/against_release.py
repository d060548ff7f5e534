"""The time and the error of the same simulated jobs, by this code and, if given, by an earlier release."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

JOBS = ("98 readings", "5,000 readings", "50,000 readings", "four coil settings", "errors at 10⁶ points")
MILLION = "1,000,000 readings"
"""By this code alone."""


def run(job: str, seed: int) -> tuple[float, float]:
    """Seconds, and the mean error in µT. This runs in either checkout."""
    import magmapper as mm

    try:
        from tests.harness import cases
    except ImportError:
        from magmapper.studies.simulated import cases
    mm.reconstruct(cases.rig(seed, 30).readings)  # so that imports are not timed
    if job == "four coil settings":
        scan = cases.coil_scan(seed, np.r_[np.zeros((1, 3)), np.eye(3)], cases.paper_points(98), flawed=True)
        started, maps = perf_counter(), mm.coil_maps(scan)
        currents = cases.built_rig(seed)[1]
        field_map, seconds = maps.at(dict(zip("xyz", currents, strict=True))), perf_counter() - started
        return seconds, cases.rig(seed).error_uT(field_map.field)
    if job == "errors at 10⁶ points":
        case = cases.near_source(seed)
        field_map, points, started = (
            mm.reconstruct(case.readings),
            case.test_points(1_000_000),
            perf_counter(),
        )
        field_map.field(points), field_map.std(points)
        return perf_counter() - started, case.error_uT(field_map.field)
    count = int(job.split()[0].replace(",", ""))
    points = (
        cases.paper_points(98)
        if count == 98
        else cases.CUBE.random_points(count, np.random.default_rng(seed))
    )
    truth = cases.rig_field(seed)

    def in_pieces(places):
        """Magpylib would take more memory than the fit."""
        return np.concatenate([truth(piece) for piece in np.array_split(places, len(places) // 10_000 + 1)])

    case, started = cases.measure(in_pieces, points, seed, flawed=True), perf_counter()
    field_map = mm.reconstruct(case.readings)
    return perf_counter() - started, case.error_uT(field_map.field)


def in_checkout(root: Path, job: str, seed: int) -> list[float]:
    """What `run` gives in a new process, and then that process's peak memory in MB."""
    figures = f"runpy.run_path({__file__!r})['run']({job!r}, {seed})"
    peak = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024"
    code = f"import json, resource, runpy; print(json.dumps([*{figures}, {peak}]))"
    environment = os.environ | {"PYTHONPATH": str(root)}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=root, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, nargs="?", help="a checkout of an earlier release")
    parser.add_argument("--seed", type=int, default=77)
    parser.add_argument("--only", default="", help="part of a job's name")
    options = parser.parse_args()
    for job in (job for job in JOBS if options.only in job):
        seconds, error_uT, _ = in_checkout(Path(__file__).parents[1], job, options.seed)
        print(f"{job:22}{seconds:6.2f} s; error {error_uT:.3g} µT", flush=True)
        if options.release:
            seconds, error_uT, _ = in_checkout(options.release, job, options.seed)
            print(f"{'  in the release':22}{seconds:6.2f} s; error {error_uT:.3g} µT", flush=True)
    if options.only in MILLION:
        seconds, error_uT, peak_MB = in_checkout(Path(__file__).parents[1], MILLION, options.seed)
        print(f"{MILLION:22}{seconds:6.2f} s and {peak_MB:.0f} MB; error {error_uT:.3g} µT")


if __name__ == "__main__":
    main()
