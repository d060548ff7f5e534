"""Sources, patterns of points and the form of a case. Lengths are in mm and fields in µT."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import magpylib
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from magmapper.physics.arrays import Array

Field = Callable[[Array], Array]
INSIDE_COUNT = 800


class Case(NamedTuple):
    field: Field
    points: Array
    """Where the probe reads, in the order of measuring."""
    inside: Array
    """Where the map is scored."""
    noise_uT: float


def case(rng: np.random.Generator, sources: Sequence[Field], points: Array, noise_uT: float) -> Case:
    """The sum of the sources, scored at places spread uniformly through the convex hull of the points."""
    faces, inside = ConvexHull(points).equations, np.empty((0, 3))
    while len(inside) < INSIDE_COUNT:
        tried = rng.uniform(points.min(axis=0), points.max(axis=0), (INSIDE_COUNT, 3))
        inside = np.vstack([inside, tried[(tried @ faces[:, :3].T + faces[:, 3] < 0).all(axis=1)]])
    return Case(total(sources), points, inside[:INSIDE_COUNT], noise_uT)


def total(sources: Sequence[Field]) -> Field:
    return lambda at: np.sum([source(at) for source in sources], axis=0)


def moved(original: Case, turn: Rotation, shift: ArrayLike = 0.0) -> Case:
    """The same apparatus, turned about the origin and then shifted."""
    matrix, offset = turn.as_matrix(), np.asarray(shift)
    return Case(
        lambda at: original.field((at - offset) @ matrix) @ matrix.T,
        original.points @ matrix.T + offset,
        original.inside @ matrix.T + offset,
        original.noise_uT,
    )


def uniform(field_uT: ArrayLike) -> Field:
    return lambda at: np.zeros(at.shape) + field_uT


def earth(rng: np.random.Generator) -> Field:
    """At middle latitudes, with z up and any heading."""
    heading = rng.uniform(0, 2 * np.pi)
    return uniform([20 * np.cos(heading), 20 * np.sin(heading), rng.normal(-45, 2)])


def dipoles(places: ArrayLike, moments_Am2: ArrayLike) -> Field:
    pairs = list(zip(np.atleast_2d(places), np.atleast_2d(moments_Am2), strict=True))

    def field(at: Array) -> Array:
        total = np.zeros(at.shape)
        for place, moment in pairs:
            away = at - place
            squared = (away**2).sum(axis=1, keepdims=True)
            total += (3 * away * (away @ moment)[:, None] / squared - moment) / squared**1.5
        return 1e8 * total

    return field


def circuit(corners: ArrayLike, current_A: float) -> Field:
    """Straight wires from corner to corner, and from the last back to the first."""
    path = np.asarray(corners, dtype=float)
    path = np.vstack([path, path[:1]])

    def field(at: Array) -> Array:
        away = at.T[:, None, :] - path.T[:, :, None]
        distance = np.sqrt((away**2).sum(axis=0))
        start, end, product = away[:, :-1], away[:, 1:], distance[:-1] * distance[1:]
        weight = (distance[:-1] + distance[1:]) / (product * (product + (start * end).sum(axis=0)))
        return 100 * current_A * (np.cross(start, end, axis=0) * weight).sum(axis=1).T

    return field


def winding(
    rng: np.random.Generator, radius: ArrayLike, z: ArrayLike, current_A: ArrayLike, play_mm: float
) -> Field:
    """Circular turns about the z axis, each displaced and tilted by about `play_mm`."""
    turns = []
    for size, level, current in np.broadcast(radius, z, current_A):
        center = rng.normal([0, 0, level], play_mm)
        tilt = Rotation.from_rotvec(rng.normal(0, play_mm / size, 3))
        turns.append(magpylib.current.Circle(center / 1e3, tilt, diameter=size / 500, current=current))
    return _magpylib_field(turns)


def block(
    rng: np.random.Generator, center: ArrayLike, size: ArrayLike, polarization_T: ArrayLike, angle: float = 0
) -> Field:
    """A magnet turned about z, with errors of 1 % in strength, 10 mrad in direction and 50 µm in place."""
    actual_T = rng.normal(polarization_T, 0.01 * np.linalg.norm(polarization_T))
    return cuboid(rng.normal(center, 0.05), size, actual_T, angle)


def cuboid(center: ArrayLike, size: ArrayLike, polarization_T: ArrayLike, angle: float = 0) -> Field:
    """The same with no errors. The polarization turns with the magnet."""
    turn = Rotation.from_rotvec([0, 0, angle])
    magnet = magpylib.magnet.Cuboid(np.divide(center, 1e3), turn, np.divide(size, 1e3), polarization_T)
    return _magpylib_field([magnet])


def _magpylib_field(sources: list) -> Field:
    return lambda at: 1e6 * magpylib.getB(sources, at / 1e3, sumup=True).reshape(at.shape)


def directions(rng: np.random.Generator, count: int) -> Array:
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def angles(count: int) -> Array:
    return np.linspace(0, 2 * np.pi, count, endpoint=False)


def cylindrical(radius: ArrayLike, angle: ArrayLike, z: ArrayLike) -> Array:
    """(n, 3) Cartesian points from coordinates that broadcast together."""
    radius, angle, z = (values.ravel() for values in np.broadcast_arrays(radius, angle, z))
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), z]


def saddle(radius: float, middle: float, half_angle: float, z: Sequence[float]) -> Array:
    """The corners of a turn that lies on a cylinder: two arcs, joined by straight runs along z."""
    arc = middle + np.linspace(-half_angle, half_angle, 9)
    return np.vstack([cylindrical(radius, arc, z[0]), cylindrical(radius, arc[::-1], z[1])])


def raster(half_size: ArrayLike, shape: Sequence[int]) -> Array:
    """A filled grid about the origin, in a serpentine path that runs fastest along z."""
    path = np.zeros((1, 0))
    for half, count in zip(np.broadcast_to(half_size, 3)[::-1], shape[::-1], strict=True):
        levels = enumerate(np.linspace(-half, half, count))
        path = np.vstack([np.c_[np.full(len(path), level), path[:: (-1) ** row]] for row, level in levels])
    return path


def box_surface(half_size: ArrayLike, shape: Sequence[int]) -> Array:
    nodes = raster(half_size, shape)
    return nodes[np.isclose(np.abs(nodes), half_size).any(axis=1)]


def rings(radius: ArrayLike, count: int, z: Array) -> Array:
    """A ring of `count` points at each z in turn. The radius is one for all, or one for each."""
    return cylindrical(np.reshape(radius, (-1, 1)), angles(count), z[:, None])


def walked(points: Array) -> Array:
    """In the order of someone who always goes on to the nearest point left."""
    path, left = [points[0]], points[1:]
    while len(left):
        nearest = np.linalg.norm(left - path[-1], axis=1).argmin()
        path.append(left[nearest])
        left = np.delete(left, nearest, axis=0)
    return np.array(path)
