"""Finding dipoles in the difference of two simulated maps: python -m benchmarks.dipole_search [--seeds N]

Both maps are of the rig's coils at 400 µT, read at 98 points with 30 nT of noise. One has up to three dipoles
more, each 30 to 80 mm outside the volume, with 3 to 30 µT at the nearest point of it. Place and moment are
the median over the seeds of the worst dipole's error.
"""

import time
from functools import partial

import numpy as np

import magmapper as mm
from benchmarks.seeds import over_seeds, parse_options
from magmapper.physics.fields.coils import dipole_field
from tests.harness import cases


def trial(seed: int, count: int, is_flawed: bool) -> tuple[float, ...]:
    """Whether the count is right, the worst errors in mm and %, the share within 1.96σ, and the CPU time."""
    rng, case = np.random.default_rng([seed, count]), cases.rig(seed)
    ways = rng.normal(size=(count, 3))
    gaps = rng.uniform(30, 80, (count, 1))
    places = ways / np.abs(ways).max(axis=1, keepdims=True) * (80 + gaps)
    moments = rng.normal(size=(count, 3))
    moments *= (
        3 * 10 ** rng.random((count, 1)) * gaps**3 / 1.5e8 / np.linalg.norm(moments, axis=1, keepdims=True)
    )
    points = mm.Box((0, 0, 0), (160, 160, 160)).surface_points(98)
    probe = np.eye(3) + is_flawed * rng.normal(0, 0.005, (3, 3))
    elements = is_flawed * rng.normal(0, 3, (3, 3))

    def mapped(sources: int) -> mm.FieldMap:
        def field(at: np.ndarray) -> np.ndarray:
            return case.truth(at) + sum(dipole_field(at, places[k], moments[k]) for k in range(sources))

        read = np.column_stack(
            [
                field(points + at) @ along
                for at, along in zip(elements - elements.mean(axis=0), probe, strict=True)
            ]
        )
        return mm.reconstruct(mm.Readings(points, read + rng.normal(0, 0.03, points.shape)))

    maps = mapped(count), mapped(0)
    started = time.process_time()
    found = mm.find_dipoles(*maps).dipoles
    seconds = time.process_time() - started
    if len(found) != count or not count:
        return len(found) == count, np.nan, np.nan, np.nan, seconds
    found = tuple(min(found, key=lambda one: np.linalg.norm(one.position_mm - at)) for at in places)
    misses = np.array([np.r_[one.position_mm, one.moment_Am2] for one in found]) - np.c_[places, moments]
    errors = np.array([np.r_[one.std_position_mm, one.std_moment_Am2] for one in found])
    shares = np.linalg.norm(misses[:, 3:], axis=1) / np.linalg.norm(moments, axis=1)
    worst_mm = np.linalg.norm(misses[:, :3], axis=1).max()
    return True, worst_mm, 100 * shares.max(), np.mean(np.abs(misses) < 1.96 * errors), seconds


def main() -> None:
    options = parse_options(__doc__, 100)
    print("| Case | Count right | Place (mm) | Moment (%) | Within 1 mm and 3 % | Within 1.96σ | CPU (s) |")
    print("|---" * 7 + "|")
    for is_flawed in (False, True):
        for count in range(4):
            if options.only not in (name := f"{count} dipoles, {'flawed' if is_flawed else 'ideal'} probe"):
                continue
            rows = over_seeds(partial(trial, count=count, is_flawed=is_flawed), options.seeds)
            right, cells = rows[rows[:, 0] > 0], [""] * 4
            if count and len(right):
                good = np.sum((right[:, 1] < 1) & (right[:, 2] < 3))
                cells = [*np.median(right[:, 1:3], axis=0).round(2), good, f"{right[:, 3].mean():.0%}"]
            cells = [name, f"{len(right)} of {len(rows)}", *cells, f"{rows[:, 4].mean():.1f}"]
            print("", *cells, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
