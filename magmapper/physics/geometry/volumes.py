"""The source-free regions that a map describes. Lengths are in mm."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import AXES, Array, Mask, Vector, as_triple, as_vectors, nodes_of
from magmapper.physics.units import lengths_text


def even_sequence(count: int, dimensions: int) -> Array:
    """The first `count` points of a low-discrepancy sequence in the unit square or cube."""
    generalised_golden_ratio = {2: 1.324717957244746, 3: 1.2207440846057596}[dimensions]
    steps = generalised_golden_ratio ** -np.arange(1.0, dimensions + 1)
    return np.mod(0.5 + np.outer(np.arange(1, count + 1), steps), 1)


@dataclass(frozen=True)
class Volume(ABC):
    """A convex region about `center_mm`."""

    _radial_power: ClassVar[int] = 1
    """The power of the radius that the first coordinate of `_from_unit_cube` stands for."""
    center_mm: Vector

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("center_mm", "size_mm"):
                object.__setattr__(self, name, as_triple(as_vectors(value, name)[0]))
        if getattr(self, "axis", "z") not in tuple(AXES):
            raise InputError("A cylinder's axis must be x, y or z.")

    @property
    @abstractmethod
    def half_size_mm(self) -> Array:
        """Half the sides of the bounding box."""

    @property
    @abstractmethod
    def content_mm3(self) -> float:
        """How much it holds."""

    @abstractmethod
    def grown(self, margin_mm: float) -> "Volume":
        """The same shape with its surface moved outwards."""

    @abstractmethod
    def surface_points(self, count: int) -> Array:
        """About `count` points spread evenly over the surface, edges included."""

    @abstractmethod
    def describe(self) -> str:
        """Its shape, size and place in words."""

    @abstractmethod
    def _gauge(self, scaled: Array) -> Array: ...

    @abstractmethod
    def _from_unit_cube(self, unit: Array) -> Array:
        """Map [0, 1]³ onto the scaled volume, keeping the density uniform."""

    @property
    def bounds_mm(self) -> Array:
        """(2, 3): the lowest and highest corner of the bounding box."""
        return self._placed(np.array([[-1.0] * 3, [1.0] * 3]))

    def scaled(self, points: Array) -> Array:
        """Coordinates in which the bounding box is [−1, 1]³."""
        return (points - self.center_mm) / self.half_size_mm

    def gauge(self, points: Array) -> Array:
        """0 at the centre, 1 on the surface, more outside."""
        return self._gauge(self.scaled(points))

    def contains(self, points: Array, slack: float = 1e-9) -> Mask:
        """Which of (n, 3) points are inside, or outside by at most the share `slack` of its size."""
        return self.gauge(points) <= 1 + slack

    def random_points(self, count: int, rng: np.random.Generator) -> Array:
        """(count, 3) points drawn evenly from the volume."""
        return self._placed(self._from_unit_cube(rng.random((count, 3))))

    def even_points(self, count: int) -> Array:
        """Points that fill the volume evenly, the same each time: for averages over it."""
        return self._placed(self._from_unit_cube(even_sequence(count, 3)))

    def quadrature(self, per_axis: int) -> tuple[Array, Array]:
        """Gauss–Legendre points, and weights that sum to 1: for exact averages of smooth functions."""
        nodes, weights = np.polynomial.legendre.leggauss(per_axis)
        index = np.indices((per_axis,) * 3).reshape(3, -1).T
        unit, weights = (nodes[index] + 1) / 2, weights[index].prod(axis=1)
        weights *= unit[:, 0] ** (self._radial_power - 1)
        unit[:, 0] **= self._radial_power
        return self._placed(self._from_unit_cube(unit)), weights / weights.sum()

    def to_dict(self) -> dict[str, Any]:
        """Its shape and sizes as JSON values."""
        return {"shape": type(self).__name__.lower(), **asdict(self)}

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "Volume":
        """The inverse of `to_dict`."""
        shapes: dict[str, type[Volume]] = {"box": Box, "cylinder": Cylinder, "sphere": Sphere}
        return shapes[stored["shape"]](**{key: value for key, value in stored.items() if key != "shape"})

    def _placed(self, scaled: Array) -> Array:
        return scaled * self.half_size_mm + self.center_mm

    def _where(self) -> str:
        return f"at ({self._text(*self.center_mm)}) mm"

    def _text(self, *lengths_mm: float, between: str = ", ") -> str:
        return lengths_text(np.add(lengths_mm, 0.0), float(self.half_size_mm.max()), between)


@dataclass(frozen=True)
class Box(Volume):
    """A box with the sides `size_mm` along the axes."""

    size_mm: Vector

    @property
    def half_size_mm(self) -> Array:
        return np.array(self.size_mm) / 2

    @property
    def content_mm3(self) -> float:
        return float(np.prod(self.size_mm))

    def grown(self, margin_mm: float) -> "Box":
        return Box(self.center_mm, as_triple(np.add(self.size_mm, 2 * margin_mm)))

    def surface_points(self, count: int) -> Array:
        size = np.array(self.size_mm)
        step = np.sqrt(2 * (size @ np.roll(size, 1)) / count)
        ticks = [np.linspace(-1, 1, max(round(side / step), 1) + 1) for side in size]
        faces = [nodes_of([*ticks[:axis], np.array([-1.0, 1.0]), *ticks[axis + 1 :]]) for axis in range(3)]
        return self._placed(np.unique(np.concatenate(faces), axis=0))

    def describe(self) -> str:
        return f"box of {self._text(*self.size_mm, between=' × ')} mm {self._where()}"

    def _gauge(self, scaled: Array) -> Array:
        x, y, z = np.abs(scaled).T
        return np.maximum(np.maximum(x, y), z)

    def _from_unit_cube(self, unit: Array) -> Array:
        return 2 * unit - 1


@dataclass(frozen=True)
class Cylinder(Volume):
    """A cylinder along the coordinate `axis`: x, y or z."""

    radius_mm: float
    length_mm: float
    axis: str = "z"

    @property
    def half_size_mm(self) -> Array:
        return self._from_own_axes(np.array([self.radius_mm, self.radius_mm, self.length_mm / 2]))

    @property
    def content_mm3(self) -> float:
        return np.pi * self.radius_mm**2 * self.length_mm

    def grown(self, margin_mm: float) -> "Cylinder":
        return Cylinder(self.center_mm, self.radius_mm + margin_mm, self.length_mm + 2 * margin_mm, self.axis)

    def surface_points(self, count: int) -> Array:
        step = np.sqrt(2 * np.pi * self.radius_mm * (self.radius_mm + self.length_mm) / count)
        heights = np.linspace(-1, 1, max(round(self.length_mm / step), 1) + 1)
        radii = np.linspace(0, 1, max(round(self.radius_mm / step), 1), endpoint=False)
        outline = [(1.0, height) for height in heights] + [(r, end) for r in radii for end in (-1.0, 1.0)]
        rings = []
        for index, (radius, height) in enumerate(outline):
            around = max(round(2 * np.pi * radius * self.radius_mm / step), 4) if radius else 1
            angle = 2 * np.pi * (np.arange(around) + index % 2 / 2) / around
            rings.append(np.c_[radius * np.cos(angle), radius * np.sin(angle), np.full(around, height)])
        return self._placed(self._from_own_axes(np.concatenate(rings)))

    def describe(self) -> str:
        size = f"radius {self._text(self.radius_mm)} mm and length {self._text(self.length_mm)} mm"
        return f"cylinder along {self.axis} of {size} {self._where()}"

    def _from_own_axes(self, vectors: Array) -> Array:
        return np.roll(vectors, AXES.index(self.axis) + 1, axis=-1)

    def _gauge(self, scaled: Array) -> Array:
        u, v, along = np.roll(scaled, -AXES.index(self.axis) - 1, axis=-1).T
        return np.maximum(np.hypot(u, v), np.abs(along))

    def _from_unit_cube(self, unit: Array) -> Array:
        radius, angle = np.sqrt(unit[:, 0]), 2 * np.pi * unit[:, 1]
        return self._from_own_axes(np.c_[radius * np.cos(angle), radius * np.sin(angle), 2 * unit[:, 2] - 1])


@dataclass(frozen=True)
class Sphere(Volume):
    """A ball of `radius_mm`."""

    _radial_power = 3
    radius_mm: float

    @property
    def half_size_mm(self) -> Array:
        return np.full(3, float(self.radius_mm))

    @property
    def content_mm3(self) -> float:
        return 4 / 3 * np.pi * self.radius_mm**3

    def grown(self, margin_mm: float) -> "Sphere":
        return Sphere(self.center_mm, self.radius_mm + margin_mm)

    def surface_points(self, count: int) -> Array:
        index = np.arange(count)
        return self._placed(_directions((index + 0.5) / count, index * (np.sqrt(5) - 1) / 2))

    def describe(self) -> str:
        return f"sphere of radius {self._text(self.radius_mm)} mm {self._where()}"

    def _gauge(self, scaled: Array) -> Array:
        return np.linalg.norm(scaled, axis=-1)

    def _from_unit_cube(self, unit: Array) -> Array:
        return np.cbrt(unit[:, :1]) * _directions(unit[:, 1], unit[:, 2])


def _directions(height: Array, turn: Array) -> Array:
    z, angle = 2 * height - 1, 2 * np.pi * turn
    ring = np.sqrt(1 - z**2)
    return np.c_[ring * np.cos(angle), ring * np.sin(angle), z]
