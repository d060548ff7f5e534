"""Tracks, undulators and saturation on simulated magnets: python -m benchmarks.beam [--seeds N] [--only NAME]

Each seed has its own magnet and noise. Only By is read, with 20 µT of noise, and the fit has its defaults.
The seeds are shared between the two dipoles; the other cases get a tenth as many. Errors are the median and
the largest over the seeds. Cover is the share of the values within 1.96 standard errors.
"""

import sys
import tempfile
import time
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np

import magmapper as mm
from benchmarks.seeds import over_seeds, parse_options
from tests.harness import beam_magnets as magnets

NOISE_uT, RADIUS_MM, MIDPLANE = 20.0, 12.0, "normal:y=0"
CURRENTS_A = np.arange(100.0, 601, 100)


def logged(
    rng: np.random.Generator, points: np.ndarray, by_uT: np.ndarray, **more: np.ndarray
) -> mm.Readings:
    """By way of a table, as a Hall bench gives it."""
    columns = np.column_stack([points, by_uT + rng.normal(0, NOISE_uT, len(by_uT)), *more.values()])
    with tempfile.TemporaryDirectory() as folder:
        header = ",".join(["x_mm,y_mm,z_mm,By_uT", *more])
        np.savetxt(path := Path(folder, "bench.csv"), columns, delimiter=",", header=header, comments="")
        return mm.read(path)


def track(seed: int, radius_mm: float) -> tuple[float, ...]:
    """A midplane of 9 × 81 points, 6 and 10 mm apart, about a path of 20° or, if straight, of 5°."""
    is_curved = radius_mm < 1e6
    rng = np.random.default_rng([seed, is_curved])
    field, momentum = magnets.dipole(rng, radius_mm), 450 if is_curved else 1800
    points = magnets.on_arc(*np.meshgrid(np.arange(-24, 25, 6), np.arange(-400, 401, 10)), radius_mm)
    field_map = mm.reconstruct(logged(rng, points, field(points)[:, 1]), symmetry=[MIDPLANE])
    angle = 0.165 if is_curved else 0.042
    start, heading = (
        np.array([-44 if is_curved else -6, 0, -380.0]),
        np.array([np.sin(angle), 0, np.cos(angle)]),
    )
    found = mm.track(field_map, momentum, start_mm=start, heading=heading, radius_mm=RADIUS_MM, order=6)
    length_mm = found.along_axis.at_mm[-1]
    path = magnets.flown(field, found.start_mm, heading, momentum, length_mm)
    bend_deg, normal_Tm = magnets.true_track(field, path, length_mm, RADIUS_MM)
    misses = np.abs(found.normal_units - 1e4 * normal_Tm / normal_Tm[0])[1:]
    return (
        abs(found.bend_deg / bend_deg - 1),
        misses[:3].max(),
        misses[3:].max(),
        found.std_normal_units[4:].max(),
        abs(found.bend_deg - bend_deg) < 1.96 * found.std_bend_deg,
        np.mean(misses < 1.96 * found.std_normal_units[1:]),
    )


def undulator(seed: int) -> tuple[float, ...]:
    """62 periods of 32 mm, read every 0.5 mm on the axis. The time is from the table to the numbers."""
    rng = np.random.default_rng(seed)
    field, points = magnets.undulator(rng, 62), np.outer(np.arange(-1080, 1080.1, 0.5), [0, 0, 1])
    by_uT, started = field(points)[:, 1], time.process_time()
    found = mm.undulator(mm.reconstruct(logged(rng, points, by_uT)))
    seconds = time.process_time() - started
    k, phases = magnets.true_undulator(field, found.poles_mm, -1080)
    cover = np.mean(np.abs(found.phase_errors_deg - phases) < 1.96 * found.std_phase_errors_deg)
    return 100 * abs(found.K / k - 1), abs(found.phase_error_deg - phases.std()), seconds, cover


def saturation(seed: int) -> tuple[float, ...]:
    """Six currents, up to 60 % of the linear field or less, on 5 × 25 points over one end of a dipole."""
    rng = np.random.default_rng(seed)
    at = partial(magnets.excited, magnets.dipole(rng, 1e9), knee_A=rng.uniform(220, 400))
    points = magnets.on_arc(*np.meshgrid(np.arange(-20, 21, 10), np.arange(80, 321, 10)), 1e9).round(3)
    by_uT = np.concatenate([at(current)(points)[:, 1] for current in CURRENTS_A])
    readings = logged(rng, np.tile(points, (6, 1)), by_uT, I_main_A=np.repeat(CURRENTS_A, len(points)))
    maps, tests = (
        mm.coil_maps(readings, symmetry=[MIDPLANE]),
        rng.uniform([-15, 0, 90], [15, 0, 310], (100, 3)),
    )
    errors, covers = [], []
    for currents in (CURRENTS_A, CURRENTS_A[:-1] + 50):
        each = [(maps.at({"main": current}), at(current)(tests)[:, 1]) for current in currents]
        misses = np.array([np.abs(own.field(tests)[:, 1] - truth) for own, truth in each])
        errors.append(100 * np.max(np.sqrt(np.mean(misses**2, axis=1)) / [truth.max() for _, truth in each]))
        covers.append(np.mean(misses < 1.96 * np.array([own.std(tests)[:, 1] for own, _ in each])))
    return *errors, *covers


TRACK = (
    1 / 2,
    ("bend, relative", "b2 to b4 (units)", "b5 and b6", "their stated error"),
    ("bend", "multipoles"),
)
CASES = {
    "curved dipole": (partial(track, radius_mm=magnets.ARC_RADIUS_MM), *TRACK),
    "straight dipole": (partial(track, radius_mm=1e9), *TRACK),
    "undulator": (undulator, 0.1, ("K (%)", "rms phase error (°)", "CPU (s)"), ("phase errors",)),
    "saturation": (saturation, 0.1, ("rms at a current (%)", "rms between (%)"), ("at a current", "between")),
}


def attempt(name: str, seed: int) -> tuple[float, ...]:
    """NaN where the fit or the analysis refuses."""
    measure, _, errors, covers = CASES[name]
    try:
        return measure(seed)
    except mm.MagmapperError as error:
        print(f"{name}, seed {seed}: {error}", file=sys.stderr)
        return (np.nan,) * len(errors + covers)


def main() -> None:
    options = parse_options(__doc__, 50)
    print("| Case | Answered | Median and largest | Cover |\n|---|---|---|---|")
    for name, (_, share, errors, covers) in CASES.items():
        if options.only in name:
            tried = over_seeds(partial(attempt, name), ceil(share * options.seeds))
            rows = tried[~np.isnan(tried[:, 0])].T
            sizes = zip(errors, rows if rows.size else (), strict=False)
            shares = zip(covers, rows[len(errors) :] if rows.size else (), strict=False)
            cells = (
                name,
                f"{rows.shape[1]} of {len(tried)}",
                "; ".join(f"{label} {np.median(own):.2g}, {own.max():.2g}" for label, own in sizes),
                ", ".join(f"{label} {own.mean():.0%}" for label, own in shares),
            )
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
