"""Thousands of simulated readings close to their sources: error and time beside peers, and growth of cost.

The peers are Harmonica, and the baseline `patches` if its folder is on PYTHONPATH. Times are CPU seconds on
one thread. Errors are the rms of a measured component.
"""

import argparse
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
from threadpoolctl import threadpool_limits

import magmapper as mm
from benchmarks.families import parts
from benchmarks.families.parts import Case
from benchmarks.metering import run_python

SCORED = 1000
ONLY_Z = np.array([np.nan, np.nan, 0])


def undulator(rng: np.random.Generator) -> Case:
    """Nine lines of 1.1 m, between two rows of blocks with a period of 50 mm."""
    blocks = [
        parts.block(
            rng, [0, side * 19, z], [50, 20, 12], 1.2 * np.array([0, np.cos(turn), side * np.sin(turn)])
        )
        for side in (1, -1)
        for z, turn in zip(12.5 * np.arange(-40, 41), np.pi / 2 * np.arange(81), strict=True)
    ]
    return _in_a_box(rng, parts.total(blocks), [4, 3, 550], (3, 3, 1401), 30.0)


def spectrometer(rng: np.random.Generator) -> Case:
    """A full grid through the gap and both fringes."""
    poles = [parts.block(rng, [0, side * 160, 0], [400, 120, 600], [0, 1.5, 0]) for side in (1, -1)]
    return _in_a_box(rng, parts.total(poles), [200, 60, 620], (41, 13, 63), 30.0)


def plane(rng: np.random.Generator, side: int = 101) -> Case:
    """1.5 mm above twelve magnets."""
    places = np.c_[rng.uniform(-20, 20, (12, 2)), np.full(12, -3.0)]
    magnets = [
        parts.cuboid(at, [4, 4, 3], parts.directions(rng, 1)[0], rng.uniform(0, np.pi)) for at in places
    ]
    return _in_a_box(rng, parts.total(magnets), [25, 25, 0], (side, side, 1), 50.0)


def sector(rng: np.random.Generator) -> Case:
    """Fifteen arcs through a magnet that bends by 60°, with a radius of 600 mm."""
    poles = [
        parts.block(rng, parts.cylindrical(600, angle, side * 70)[0], [160, 55, 60], [0, 0, 1.2], angle)
        for side in (1, -1)
        for angle in np.radians(np.arange(-27.5, 30, 5))
    ]

    def bent(at: np.ndarray) -> np.ndarray:
        return parts.cylindrical(600 + at[:, 0], at[:, 2] / 600, at[:, 1])

    straight = _in_a_box(rng, parts.total(poles), [20, 10, 420], (5, 3, 41), 5.0)
    return straight._replace(points=bent(straight.points), inside=bent(straight.inside))


def toroid(rng: np.random.Generator) -> Case:
    """On the wall of a ring inside sixteen coils."""

    def at(minor_mm, poloidal, toroidal) -> np.ndarray:
        return parts.cylindrical(400 + minor_mm * np.cos(poloidal), toroidal, minor_mm * np.sin(poloidal))

    coils = [
        parts.circuit(at(170, parts.angles(24), angle), rng.normal(5000, 50)) for angle in parts.angles(16)
    ]
    inside = at(80 * np.sqrt(rng.random(SCORED)), *rng.uniform(0, 2 * np.pi, (2, SCORED)))
    return Case(parts.total(coils), at(100, parts.angles(10), parts.angles(60)[:, None]), inside, 5.0)


def _in_a_box(rng: np.random.Generator, field, half_mm, shape, noise_uT: float) -> Case:
    inside = 0.9 * rng.uniform(-1, 1, (SCORED, 3)) * half_mm
    return Case(field, parts.raster(half_mm, shape), inside, noise_uT)


def read(case: Case, rng: np.random.Generator) -> np.ndarray:
    """In a plane, only the component across it."""
    values = rng.normal(case.field(case.points), case.noise_uT)
    return values if np.ptp(case.points[:, 2]) else values + ONLY_Z


def ours(case: Case, values: np.ndarray) -> np.ndarray:
    field_map = mm.reconstruct(mm.Readings(case.points, values))
    for finding in field_map.summary["findings"]:
        print("  finding:", finding["message"])
    return field_map.field(case.inside)


def by_patches(case: Case, values: np.ndarray) -> np.ndarray:
    return import_module("patches").fit(case.points, values)(case.inside)[0]


def by_harmonica(depth_mm: float, damping: float):
    def fit(case: Case, values: np.ndarray) -> np.ndarray:
        sources = import_module("harmonica").EquivalentSources(damping, depth=depth_mm, parallel=False)
        return sources.fit(tuple(case.points.T), values[:, 2]).predict(tuple(case.inside.T))[:, None] + ONLY_Z

    return fit


def compare(make, seed: int) -> None:
    case = make(rng := np.random.default_rng(seed))
    values, truth = read(case, rng), case.field(case.inside)
    fits = {"magmapper": ours} | ({"patches": by_patches} if find_spec("patches") else {})
    if make is plane and find_spec("harmonica"):
        for tuning in product((1.5, 2.5), (1e-5, 1e-3)):
            fits["Harmonica, {} mm deep, damping {}".format(*tuning)] = by_harmonica(*tuning)
    for name, fit in fits.items():
        started = process_time()
        error = np.sqrt(np.mean((fit(case, values) - truth)[:, ~np.isnan(values[0])] ** 2))
        seconds = process_time() - started
        print(f"{make.__name__}, {len(values)} points, {name}: {error:.3g} µT in {seconds:.1f} s")


def growth(seed: int) -> None:
    """The plane at two densities, through the command; and the undulator on one core and on two."""
    with TemporaryDirectory() as folder:
        for side in (174, 548):
            case = plane(rng := np.random.default_rng(seed), side)
            table, path = np.c_[case.points, read(case, rng)[:, 2]], Path(folder, f"{side}.csv")
            np.savetxt(path, table, delimiter=",", header="x_mm,y_mm,z_mm,Bz_uT", comments="")
            cost = run_python("-m", "magmapper", "reconstruct", path)[0]
            print(
                f"{len(table)} readings: {cost.wall_s:.0f} s, {cost.cpu_s:.0f} CPU s, {cost.peak_MB:.0f} MB"
            )
    case = undulator(rng := np.random.default_rng(seed))
    values = read(case, rng)
    for cores in (1, 2):
        with threadpool_limits(cores):
            started = perf_counter()
            ours(case, values)
        print(f"undulator on {cores} cores: {perf_counter() - started:.1f} s by the clock")


def main() -> None:
    cases = {make.__name__: make for make in (undulator, spectrometer, plane, sector, toroid)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*cases, "growth"], default=[*cases, "growth"])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.only:
        if name == "growth":
            growth(options.seed)
        else:
            with threadpool_limits(1):
                compare(cases[name], options.seed)


if __name__ == "__main__":
    main()
