"""The circle that a long body follows: a ring, a bend, or a straight line as part of a very large circle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from magmapper.physics.arrays import Array, spread_sample, unit_vectors
from magmapper.physics.geometry.bodies import Body

_STRAIGHT = 1e4
"""The radius of a straight body's circle, in its reach."""
_BETTER = 0.9
"""A bend must shrink the cross-section to this share, or else it is only the scatter of the points."""
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Spine:
    """(n, 3) `points` in cylindrical coordinates about the line through `center_mm` along a unit `normal`."""

    points: Array
    center_mm: Array
    normal: Array

    @classmethod
    def of(cls, body: Body) -> "Spine":
        """About whichever line leaves the body the least cross-section."""
        points = body.points[spread_sample(len(body.points), _SAMPLE)]
        far_mm = _STRAIGHT * body.reach_mm
        straight, bends = cls(points, body.center_mm + far_mm * body.axes[:, 1], body.axes[:, 0]), []
        for index in (0, 1):
            plane = np.delete(body.axes, index, axis=1)
            across, along = ((points - body.center_mm) @ plane).T
            squares, ones = across**2 + along**2, np.ones(len(points))
            # A circle's equation, solved for the squares as suits a ring, and for the offset as suits a bend.
            centers = [np.linalg.lstsq(np.c_[across, along, ones], squares / 2)[0][:2]]
            bend, slope, _ = np.linalg.lstsq(np.c_[squares, along, ones], across)[0]
            if abs(bend) * far_mm > 1:
                centers.append(np.array([1, -slope]) / (2 * bend))
            bends += [cls(points, body.center_mm + plane @ one, body.axes[:, index]) for one in centers]
        best = min(bends, key=lambda one: one._sides_mm.prod())
        return best if best._sides_mm.prod() < _BETTER * straight._sides_mm.prod() else straight

    @cached_property
    def _radial_mm(self) -> Array:
        return (self.points - self.center_mm) @ (np.eye(3) - np.outer(self.normal, self.normal))

    @cached_property
    def _section_mm(self) -> Array:
        """(n, 2) the radius and the height of each point."""
        return np.c_[np.linalg.norm(self._radial_mm, axis=1), (self.points - self.center_mm) @ self.normal]

    @cached_property
    def _sides_mm(self) -> Array:
        return np.ptp(self._section_mm, axis=0)

    @cached_property
    def _axes(self) -> Array:
        """(2, 3) the directions of the angles 0 and π / 2. The first points at the bulk of the body."""
        first = unit_vectors(self._radial_mm.mean(axis=0) + 1e-6 * self._radial_mm[:1])[0]
        return np.array([first, np.cross(self.normal, first)])

    @cached_property
    def angles(self) -> tuple[float, float]:
        """Of the body's two ends."""
        x, y = self._axes @ self._radial_mm.T
        return float(np.arctan2(y, x).min()), float(np.arctan2(y, x).max())

    @property
    def radius_mm(self) -> float:
        return float(self._section_mm[:, 0].mean())

    @property
    def width_mm(self) -> float:
        return float(self._sides_mm.max())

    @property
    def length_mm(self) -> float:
        return (self.angles[1] - self.angles[0]) * self.radius_mm

    def girdle(self, depth_mm: float, count: int) -> Array:
        """(count, 2) radii and heights, all round the cross-section and `depth_mm` outside its hull."""
        middle = self._section_mm.min(axis=0) + self._sides_mm / 2
        turns = 2 * np.pi * np.arange(count) / count
        normals = np.c_[np.cos(turns), np.sin(turns)]
        planes = normals / (((self._section_mm - middle) @ normals.T).max(axis=0) + depth_mm)[:, None]
        return middle + normals / (normals @ planes.T).max(axis=1, keepdims=True)

    def swept(self, section_mm: Array, angles: Array) -> Array:
        """(k, m, 3) the places of (k, 2) radii and heights at (m,) angles."""
        outward = np.c_[np.cos(angles), np.sin(angles)] @ self._axes
        return self.center_mm + section_mm[:, None, :1] * outward + section_mm[:, None, 1:] * self.normal
