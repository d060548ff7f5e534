"""The default fit against the pole-layer baseline, on simulated fields and volumes of many kinds."""

import argparse
import json
import re
from functools import partial
from itertools import groupby
from pathlib import Path
from time import process_time

import numpy as np

import magmapper as mm
from benchmarks.families import FAMILIES, blind, reference, second_blind
from benchmarks.pole_layer import fit_poles
from benchmarks.seeds import on_all_cores
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import rotation_matrix
from magmapper.physics.measurement.probe import Probe, Tolerances

RIG_SIDE_MM = 160
"""A flawed probe's lengths are the rig's, in proportion to the volume's least side."""
BLAME = {
    "tilt",
    "element-offset",
    "offset",
    "drift",
    "motion",
    "outlier",
    "not-source-free",
    "beyond-tolerance",
}
POINTS_FOR_COVER = 400
ASKEW_RAD = 0.012
SETS = {
    "reference": reference.FAMILIES,
    "families": FAMILIES,
    "blind": blind.FAMILIES,
    "second-blind": second_blind.FAMILIES,
}


def turned_askew(case, seed: int):
    """With its sources turned and shifted against the points, as a real magnet is."""
    rng, middle = np.random.default_rng([seed, 7]), (case.points.min(axis=0) + case.points.max(axis=0)) / 2
    turn = rotation_matrix(rng.normal(0, ASKEW_RAD, 3))
    shift = rng.normal(0, ASKEW_RAD * np.ptp(case.points, axis=0).min() / 2, 3)
    return case._replace(field=lambda points: case.field((points - middle - shift) @ turn + middle) @ turn.T)


def readings_of(make, seed: int, flawed: bool, askew: bool = False):
    case = make(rng := np.random.default_rng(seed))
    case = turned_askew(case, seed) if askew else case
    noise = rng.normal(0, case.noise_uT, case.points.shape)
    if not flawed:
        return case, case.field(case.points) + noise
    axes = np.linalg.svd(case.points - case.points.mean(axis=0), full_matrices=False)[2]
    scale = min(np.ptp(case.points, axis=0).min(), np.ptp(case.points @ axes.T, axis=0).min()) / RIG_SIDE_MM
    usual, rng = Tolerances(), np.random.default_rng([seed, 2])
    probe = Probe.random(Tolerances(element_offset_mm=usual.element_offset_mm * scale), rng)
    return case, probe.read(case.field, rng.normal(case.points, usual.position_mm * scale)) + noise


def kept_or_measured(options: argparse.Namespace, job: tuple[str, int, int]) -> dict:
    """A kept file may hold the baseline's error alone, or everything."""
    name, index, seed = job
    make = SETS[name][index]
    kept = options.keep and options.keep / f"{make.__name__}-{seed}-{options.flawed + 2 * options.askew}.json"
    figures = json.loads(kept.read_text()) if kept and kept.exists() else {}
    if "error" not in figures:
        figures = measure(*readings_of(make, seed, options.flawed, options.askew), figures)
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            kept.write_text(json.dumps(figures))
    return figures


def measure(case, values, known: dict) -> dict:
    truth, started = case.field(case.inside), process_time()
    try:
        field_map, is_refused = mm.reconstruct(mm.Readings(case.points, values)), False
    except mm.DataFaultError:
        kinds = ("axes", "lag", "units", "not-source-free", "unresolved")
        field_map, is_refused = mm.reconstruct(mm.Readings(case.points, values), accept=kinds), True
    seconds, errors = process_time() - started, field_map.field(case.inside, extrapolate=True) - truth
    sigma = field_map.std(case.inside[:POINTS_FOR_COVER], extrapolate=True)
    if "baseline" not in known:
        theirs = fit_poles(case.points, values).field(case.inside)
        known = {"baseline": rms_length(theirs - truth)}
    return known | {
        "error": rms_length(errors),
        "sigma": rms_length(sigma),
        "cover": float(np.mean(np.abs(errors[:POINTS_FOR_COVER]) < 1.96 * sigma)),
        "blamed": any(finding["kind"] in BLAME for finding in field_map.summary["findings"]),
        "refused": is_refused,
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=list(SETS))
    parser.add_argument("--flawed", action="store_true", help="read with a flawed probe")
    parser.add_argument("--askew", action="store_true", help="turn and shift the sources a little")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--seeds", type=int, help="by default 10 for the reference cases and 3 for the rest")
    parser.add_argument("--keep", type=Path, help="a folder in which each run's figures are kept, to resume")
    options = parser.parse_args()
    jobs = [
        (name, index, seed)
        for name in options.sets
        for index, make in enumerate(SETS[name])
        if re.search(options.only, make.__name__)
        for seed in range(options.seeds or (10 if name == "reference" else 3))
    ]
    print(
        f"{'Simulated; rms µT':22}{'error':>10}{'stated':>10}{'baseline':>10}  ratio  cover  blamed  "
        "refused  seconds"
    )
    table = []
    done = zip(jobs, on_all_cores(partial(kept_or_measured, options), jobs), strict=True)
    for (name, index), own in groupby(done, lambda pair: pair[0][:2]):
        make, runs = SETS[name][index], [figures for _, figures in own]
        mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
        blamed, refused = (sum(run[key] for run in runs) for key in ("blamed", "refused"))
        table.append((mean["error"] / mean["baseline"], mean["cover"], blamed, refused, len(runs)))
        print(
            f"{make.__name__:22}{mean['error']:10.3g}{mean['sigma']:10.3g}{mean['baseline']:10.3g}"
            f"{table[-1][0]:7.3f}{100 * mean['cover']:7.0f}{blamed:8}{refused:9}{mean['seconds']:9.1f}",
            flush=True,
        )
    ratios, covers, blamed, refused, counts = np.transpose(table)
    print(
        f"Ratio: geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {ratios.max():.2f}. "
        f"Cover: {100 * covers.mean():.1f} %, least {100 * covers.min():.0f} %. "
        f"Of {counts.sum():.0f} runs, {blamed.sum():.0f} blamed the instrument and {refused.sum():.0f} "
        "were refused."
    )


if __name__ == "__main__":
    main()
