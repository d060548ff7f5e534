"""Finding dipoles in the difference of two simulated maps: python -m benchmarks.dipole_search [--seeds N]

Both maps are of the rig's coils at 400 µT, read at 98 points with 30 nT of noise. One has up to three dipoles
more, each 30 to 80 mm outside the volume, with 3 to 30 µT at the nearest point of it. Odd seeds have a probe
whose axes are off by 0.5 % and whose elements lie 3 mm apart. Clean pairs get five times the seeds.

The Cramér–Rao bound is that of the difference of the raw readings, with the true model. The noise allows a
dipole if the bound's rms errors are at most half of 1 mm and of 3 %.
"""

import time
from functools import partial

import numpy as np

import magmapper as mm
from benchmarks.seeds import over_seeds, parse_options
from tests.harness import cases

POINTS, NOISE_uT = mm.Box((0, 0, 0), (160, 160, 160)).surface_points(98), 0.03
PROBE_SIZES = np.r_[[0.005] * 9, [3.0] * 9]
"""Of the errors of its matrix, and of its elements' places in mm."""


def dipoles_field(dipoles: np.ndarray, points: np.ndarray) -> np.ndarray:
    """From (k, 6) places and moments."""
    away, moments = points - dipoles[:, None, :3], dipoles[:, None, 3:]
    squares = np.vecdot(away, away)[..., None]
    return 1e8 * np.sum(
        (3 * away * np.vecdot(away, moments)[..., None] / squares - moments) / squares**1.5, 0
    )


def read(field, probe: np.ndarray) -> np.ndarray:
    axes, elements = probe.reshape(2, 3, 3)
    each = zip(elements - elements.mean(axis=0), np.eye(3) + axes, strict=True)
    return np.column_stack([field(POINTS + at) @ along for at, along in each])


def bound(dipoles: np.ndarray, probe: np.ndarray) -> np.ndarray:
    """(k, 6) standard errors. A flawed probe is known only to its tolerances."""

    def difference(flat: np.ndarray) -> np.ndarray:
        own = partial(dipoles_field, flat[: dipoles.size].reshape(-1, 6))
        return read(own, probe + probe.any() * PROBE_SIZES * flat[dipoles.size :]).ravel() / NOISE_uT / 2**0.5

    true = np.r_[dipoles.ravel(), 0 * probe]
    slopes = (
        np.array([difference(true + step) - difference(true) for step in 1e-6 * np.eye(len(true))]) / 1e-6
    )
    information = slopes @ slopes.T + np.diag(np.arange(len(true)) >= dipoles.size)
    return np.sqrt(np.linalg.inv(information).diagonal()[: dipoles.size]).reshape(-1, 6)


def pair(seed: int, count: int) -> tuple[np.ndarray, np.ndarray, list[mm.FieldMap]]:
    """The dipoles, the probe, and the maps with and without them."""
    rng, coils = np.random.default_rng([seed, count]), cases.rig(seed).truth
    ways, moments, gaps = *rng.normal(size=(2, count, 3)), rng.uniform(30, 80, (count, 1))
    places = ways / np.abs(ways).max(axis=1, keepdims=True) * (80 + gaps)
    sizes = 3 * 10 ** rng.random((count, 1)) * gaps**3 / 1.5e8
    dipoles = np.c_[places, sizes * moments / np.linalg.norm(moments, axis=1, keepdims=True)]
    probe = seed % 2 * rng.normal(0, PROBE_SIZES)
    clean = read(coils, probe)
    both = clean + read(partial(dipoles_field, dipoles), probe), clean
    return dipoles, probe, [mm.reconstruct(mm.Readings(POINTS, rng.normal(own, NOISE_uT))) for own in both]


def judged(dipoles: np.ndarray, probe: np.ndarray, maps: list[mm.FieldMap]) -> tuple[float, ...]:
    """Whether the count is right; of the dipoles, how many are allowed, found of those, and found in all;
    the median error over the bound; the share within 1.96σ; and the CPU time."""
    started = time.process_time()
    found = mm.find_dipoles(*maps).dipoles
    seconds, is_right = time.process_time() - started, len(found) == len(dipoles)
    if not len(dipoles):
        return is_right, 0, 0, 0, np.nan, np.nan, seconds

    def in_targets(errors: np.ndarray) -> np.ndarray:
        mm_, moment = np.linalg.norm(errors.reshape(-1, 2, 3), axis=2).T
        return np.maximum(mm_, moment / np.linalg.norm(dipoles[:, 3:], axis=1) / 0.03)

    table = np.reshape(
        [np.r_[one.position_mm, one.moment_Am2, one.std_position_mm, one.std_moment_Am2] for one in found]
        or np.zeros(12),
        (-1, 12),
    )
    nearest = table[np.linalg.norm(table[:, :3] - dipoles[:, None, :3], axis=2).argmin(axis=1)]
    misses, least = nearest[:, :6] - dipoles, in_targets(bound(dipoles, probe))
    is_allowed, is_found = least < 0.5, in_targets(misses) < 1
    ratio, cover = np.median(in_targets(misses) / least), np.mean(np.abs(misses) < 1.96 * nearest[:, 6:])
    return is_right, is_allowed.sum(), np.sum(is_allowed & is_found), is_found.sum(), ratio, cover, seconds


def trial(seed: int, count: int) -> tuple[float, ...]:
    return judged(*pair(seed, count))


def row(count: int, rows: np.ndarray) -> str:
    right, allowed, of_those, found = rows[:, :4].sum(axis=0).astype(int)
    cells = [f"{of_those} of {allowed}", f"{found} of {count * len(rows)}"]
    cells += [f"{np.median(rows[:, 4]):.1f}", f"{rows[:, 5].mean():.0%}"]
    cells = [count, f"{right} of {len(rows)}", *(cells if count else [""] * 4), f"{rows[:, 6].mean():.1f}"]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    options = parse_options(__doc__, 20)
    print("| Dipoles | Count right | Found, if allowed | Found in all | Error / bound | Cover | CPU (s) |")
    print("|---" * 7 + "|")
    for count in range(4):
        if options.only in f"{count} dipoles":
            seeds = options.seeds * (1 if count else 5)
            print(row(count, over_seeds(partial(trial, count=count), seeds)), flush=True)


if __name__ == "__main__":
    main()
