"""Shim magnets for simulated Halbach magnets: the true result, the time, a genetic search, and the interval.

    python -m benchmarks.shim_slots [MAGNETS OF EACH KIND]

Each magnet is mapped in Bx at 300 points on a 200 mm sphere and 100 within, with 2 µT of noise. The truth is
its dipoles' field with the pieces', at 20,000 points of the 180 mm sphere. The bound is the least that
any fractions of pieces would leave, by linear programming. The genetic search is run on the first magnet.
"""

import sys
import time
from itertools import product

import numpy as np

import magmapper as mm
from magmapper.files.slots import load_slots

SLOTS = "radius=138,count=48,z=-150:150:13,moment=0.22,along=radial"
MAPPED, REGION = mm.Sphere((0, 0, 0), 100), mm.Sphere((0, 0, 0), 90)
BUILDS, NOISE_uT = 100, 2.0
KINDS = {"crooked": ((186, 180, 150), 0.005, 0.017), "short": ((170, 168, 150), 0.0, 0.0)}
"""The inner radius in the middle, part way and at the ends; how oval the rings are; and how lopsided."""


def couplings(at, points):
    """(3 × dipoles, n): Bx in µT for each A·m² along each axis."""
    away = points - at[:, None]
    distance = np.linalg.norm(away, axis=2, keepdims=True)
    fields = 1e8 * (3 * away * away[..., :1] / distance**5 - np.eye(3)[0] / distance**3)
    return fields.swapaxes(1, 2).reshape(-1, len(points))


def halbach(rng, radii, oval, lopsided):
    """Bx of 23 double rings of 12 mm cubes, which scatter by 2 % and 1.5°. The end rings are narrower."""
    places, moments = [], []
    for z in np.linspace(-242, 242, 23):
        inner = np.interp(abs(z), [0, 110, 242], radii)
        for radius in (inner, inner + 21):
            angles = np.linspace(0, 2 * np.pi, round(radius / 3), endpoint=False)
            turns = rng.normal(2 * angles, np.radians(1.5))
            out = radius * (1 + oval * np.cos(2 * angles + 1))
            places.append(np.c_[out * np.cos(angles), out * np.sin(angles), z + 0 * angles])
            sizes = rng.normal(1.79, 0.036, len(angles)) * (1 + lopsided * np.sin(angles + 0.5))
            moments.append(sizes[:, None] * np.c_[np.cos(turns), np.sin(turns), 0 * turns])
    at, moment = np.concatenate(places), np.concatenate(moments).ravel()
    return lambda points: np.concatenate([moment @ couplings(at, own) for own in np.array_split(points, 40)])


def ppm(fields):
    return 1e6 * np.ptp(fields, axis=-1) / fields.mean(axis=-1)


def genetic(field, pieces, seconds, rng, population=1000):
    """Tournaments of three, two-point crossover and mutation, on the peak-to-peak ppm. The best is kept."""
    field, pieces, ended = np.float32(field), np.float32(pieces), time.process_time() + seconds
    genes, slots = rng.integers(-1, 2, (population, len(pieces)), np.int8), np.arange(len(pieces))
    while True:
        scores = ppm(field + np.float32(genes) @ pieces)
        best = genes[scores.argmin()]
        if time.process_time() > ended:
            return best
        rivals = rng.integers(population, size=(population, 3))
        genes = genes[rivals[np.arange(population), scores[rivals].argmin(axis=1)]]
        low, high = np.sort(rng.integers(len(pieces), size=(2, population // 2, 1)), axis=0)
        swapped = (low <= slots) & (slots < high) & (rng.random((population // 2, 1)) < 0.75)
        genes = np.r_[np.where(swapped, genes[1::2], genes[::2]), np.where(swapped, genes[::2], genes[1::2])]
        count = 2 * population
        genes[rng.integers(population, size=count), rng.integers(len(pieces), size=count)] = rng.integers(
            -1, 2, count
        )
        genes[0] = best


def bound(field, pieces):
    from scipy.optimize import linprog

    ones, departure = np.ones((len(field), 1)), field - field.mean()
    rows = np.block([[pieces.T, -ones, 0 * ones], [-pieces.T, 0 * ones, ones]])
    limits = [(-1, 1)] * len(pieces) + [(None, None)] * 2
    span = np.r_[np.zeros(len(pieces)), 1, -1]
    return (
        1e6
        * linprog(span, rows, np.r_[-departure, departure], bounds=limits, method="highs-ipm").fun
        / field.mean()
    )


def built(moments, rng):
    """With 1 % of scatter in strength, and 1° about each axis."""
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_rotvec(rng.normal(0, 1, moments.shape), degrees=True)
    return turns.apply(moments) * rng.normal(1, 0.01, (len(moments), 1))


def main(magnets, times_ours=10):
    slots, dense = load_slots(SLOTS), REGION.surface_points(20_000)
    coupling = couplings(slots.positions_mm, dense)
    print("SIMULATED. ppm: before, bound, predicted, true, genetic; CPU s; pieces; 95 % interval; within it")
    for seed, (kind, design) in product(range(magnets), KINDS.items()):
        rng = np.random.default_rng(seed)
        magnet, points = halbach(rng, *design), np.r_[MAPPED.surface_points(300), MAPPED.even_points(100)]
        values = np.c_[rng.normal(magnet(points), NOISE_uT), np.full((len(points), 2), np.nan)]
        field_map, bare = mm.reconstruct(mm.Readings(points, values)), magnet(dense)
        started = time.process_time()
        shim = mm.shim_slots(field_map, slots, region=REGION)
        seconds, few = time.process_time() - started, REGION.surface_points(900)
        pieces = np.einsum(
            "ki,kin->kn", slots.moments_Am2, couplings(slots.positions_mm, few).reshape(-1, 3, len(few))
        )
        true, theirs = ppm(bare + shim.moments_Am2.ravel() @ coupling), np.nan
        if (seed, kind) == (0, "crooked"):
            genes = genetic(field_map.field(few)[:, 0], pieces, times_ours * seconds, rng)
            theirs = ppm(bare + (genes[:, None] * slots.moments_Am2).ravel() @ coupling)
        builds = ppm(
            bare + np.array([built(shim.moments_Am2, rng).ravel() for _ in range(BUILDS)]) @ coupling
        )
        low, high = shim.interval_ppm
        print(
            f"{kind:8}{ppm(bare):6.0f} {bound(magnet(few), pieces):5.0f} "
            f"{shim.after_ppm:5.0f} {true:5.0f} {theirs:5.0f}; {seconds:.1f}; "
            f"{shim.pieces}; {low:.0f} to {high:.0f}; "
            f"{np.sum((low <= builds) & (builds <= high))} of {BUILDS}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
