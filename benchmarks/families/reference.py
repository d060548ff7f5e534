"""Seven fields for the manual's table. The first four are read on the rig's cube."""

import numpy as np

from benchmarks.families import parts
from benchmarks.families.parts import Case, Field
from magmapper.physics.arrays import Array
from magmapper.physics.geometry.volumes import Box, Cylinder
from tests.harness.cases import CUBE, NOISE_uT

_EARTH = parts.uniform([20, 3, -45])
_PEAK_uT = 400.0


def cable(rng: np.random.Generator) -> Case:
    """One side of a large loop with 20 A, 50 mm from a face."""
    loop = parts.circuit([[130, -2000, 20], [130, 2000, -30], [3000, 2000, 0], [3000, -2000, 0]], 20)
    return parts.case(rng, [loop, _EARTH], _cube_surface(5), NOISE_uT)


def quadrupole_end(rng: np.random.Generator) -> Case:
    """Ten rings of 16 dipoles that form a quadrupole. The last ring is level with the cube's centre."""
    return _at_the_peak(rng, _dipole_rings(rng, 2, parts.rings(150, 16, np.linspace(-300, 0, 10)), 0.01))


def halbach(rng: np.random.Generator) -> Case:
    """Seven rings of 24 dipoles that form a Halbach magnet round the cube."""
    return _at_the_peak(rng, _dipole_rings(rng, 1, parts.rings(160, 24, np.linspace(-150, 150, 7)), 0.02))


def room(rng: np.random.Generator) -> Case:
    """Four steel objects at 0.9 m in the Earth's field, from only 26 points."""
    steel = parts.dipoles(900 * parts.directions(rng, 4), rng.normal(0, 30, (4, 3)))
    return parts.case(rng, [steel, _EARTH], _cube_surface(3), NOISE_uT)


def gap_dipole(rng: np.random.Generator) -> Case:
    """A Hall bench's grid through the 40 mm gap between two perfect blocks, and 150 mm beyond each end."""
    blocks = [parts.cuboid([0, y, 0], [100, 60, 300], [0, 1.3, 0]) for y in (50, -50)]
    inside = Box((0, 0, 0), (60, 20, 600)).random_points(2000, rng)
    return Case(parts.total(blocks), parts.raster([30, 10, 300], (7, 5, 61)), inside, 10.0)


def block_quadrupole(rng: np.random.Generator) -> Case:
    """A 200 mm quadrupole of eight blocks, from rings of radius 17 mm. It is scored out to 12 mm."""
    blocks = []
    for angle in parts.angles(8):
        center, polarization_T = parts.cylindrical([35, rng.normal(1.2, 0.012)], [angle, 2 * angle], 0)
        blocks.append(parts.cuboid(center, [20, 20, 200], polarization_T, angle))
    inside = Cylinder((0, 0, 0), 12, 380).random_points(2000, rng)
    return Case(parts.total(blocks), parts.rings(17, 24, np.linspace(-200, 200, 81)), inside, 10.0)


def long_bore(rng: np.random.Generator) -> Case:
    """A short coil near one end of a 4.3 m bore, from 400 random points of the wall."""
    coil = parts.winding(rng, 260, np.linspace(-900, -700, 11), 2000, play_mm=1)
    wall = parts.cylindrical(150, rng.uniform(0, 2 * np.pi, 400), rng.uniform(-2150, 2150, 400))
    inside = Cylinder((0, 0, 0), 130, 4000).random_points(2000, rng)
    return Case(parts.total([coil, _EARTH]), wall, inside, 30.0)


ON_THE_CUBE = (cable, quadrupole_end, halbach, room)
FAMILIES = (*ON_THE_CUBE, gap_dipole, block_quadrupole, long_bore)


def _cube_surface(side: int) -> Array:
    return parts.box_surface(CUBE.half_size_mm, (side,) * 3)


def _dipole_rings(rng: np.random.Generator, order: int, places: Array, error: float) -> Field:
    """`order` is 1 for a dipole field. `error` is that of each strength, and of each angle in radians."""
    angles = rng.normal((order + 1) * np.arctan2(places[:, 1], places[:, 0]), error)
    return parts.dipoles(places, parts.cylindrical(rng.normal(1, error, len(places)), angles, 0))


def _at_the_peak(rng: np.random.Generator, field: Field) -> Case:
    points = _cube_surface(5)
    factor = _PEAK_uT / np.linalg.norm(field(points), axis=1).max()
    return parts.case(rng, [lambda at: factor * field(at)], points, NOISE_uT)
