"""Where a map may hold, from where the readings are and the symmetry that is stated of the field."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from magmapper.physics.arrays import AXES, Array, as_triple
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.convex_body import ConvexBody
from magmapper.physics.geometry.outline import Coverage, outlined_volume, require_enough_points, spread_of
from magmapper.physics.geometry.volumes import Cylinder, Volume
from magmapper.physics.readings import Readings

_THINNEST = 0.25
"""In spacings, either side of a plane or line: so near, a map is as good as between its own points."""
_THICKNESSES = 12
_RIM_POINTS = 300
_LOOSE_FIT = 0.75
"""Points whose hull fills less than this share of the volume that they outline may have sources within it."""


@dataclass(frozen=True, eq=False)
class Extent:
    """The readings' positions with their images. A plane or a line is thickened by its spacing.

    Attributes:
        points: (n, 3) distinct, in mm.
        across: (k, 3) the directions in which they have no extent.
        spacing_mm: Between neighbours.
        symmetry: As stated.
        planned: The plan's volume, if there is one.
    """

    points: Array
    across: Array
    spacing_mm: float
    symmetry: Symmetry
    planned: Volume | None

    @classmethod
    def of(cls, readings: Readings) -> "Extent":
        """Refuses readings that are too few for any map."""
        require_enough_points(readings.positions_mm)
        symmetry = Symmetry.of(readings.context.symmetry)
        points = readings.positions_mm if symmetry.axis is None else symmetry.folded(readings.positions_mm)
        points = np.unique(Symmetry(symmetry.mirrors).unfolded(points).round(9) + 0.0, axis=0)
        require_enough_points(points)
        across, spacing_mm = spread_of(points)
        if symmetry.axis is not None:
            points = np.unique(Symmetry(axis=symmetry.axis).unfolded(_rim(points, across)).round(9), axis=0)
            is_thin = np.ptp(points, axis=0) < _THINNEST * spacing_mm
            across = np.eye(3)[is_thin]
        return cls(points, across, spacing_mm, symmetry, readings.context.volume)

    def outline(self, thickness_mm: float | None = None) -> Array:
        """The points, each moved both ways across a plane or line."""
        points, step = self.points, self.spacing_mm if thickness_mm is None else thickness_mm
        for direction in self.across:
            points = np.concatenate([points + step * direction, points - step * direction])
        return points

    @cached_property
    def volume(self) -> Volume:
        """The plan's, or the one that the points outline."""
        return self._volume_around(self.outline())

    def _volume_around(self, points: Array) -> Volume:
        if self.planned or (axis := self.symmetry.axis) is None:
            return self.planned or outlined_volume(points)
        along, radii = points[:, axis], np.linalg.norm(np.delete(points, axis, axis=1), axis=1)
        center = np.eye(3)[axis] * (along.min() + along.max()) / 2
        return Cylinder(as_triple(center), float(radii.max().round(6)), float(np.ptp(along)), AXES[axis])

    def coverage(self, volume: Volume) -> Coverage:
        """The part of `volume` that the points pin down."""
        if len(self.across):
            return Coverage.near(volume, self.outline(), 1e-3 * self.spacing_mm)
        return Coverage.of(volume, self.points)

    def bodies(self, volume: Volume) -> list[ConvexBody]:
        """What may be free of sources: all that is covered or, failing that, only the points' hull."""
        hull = ConvexBody(self.outline())
        if not self.coverage(volume).is_whole:
            return [hull]
        covered = ConvexBody(
            np.concatenate([self.outline(), self.symmetry.unfolded(volume.surface_points(_RIM_POINTS))])
        )
        is_loose = self.planned is None and hull.content_mm3 < _LOOSE_FIT * covered.content_mm3
        return [covered, hull] if is_loose else [covered]

    def slab(self, holds_at: Callable[[Array], bool], thickest_mm: float) -> Coverage:
        """Around a plane or line, the thickest slab or bar on whose faces the map `holds_at` some points."""
        some = Extent(
            self.points[:: len(self.points) // _RIM_POINTS + 1], self.across, 0, self.symmetry, None
        )
        thinnest_mm = _THINNEST * self.spacing_mm
        steps = np.geomspace(thinnest_mm, max(thickest_mm, thinnest_mm), _THICKNESSES)[1:]
        trials = [thinnest_mm, *(float(f"{step:.2g}") for step in steps)]
        # Errors grow with the distance from the readings.
        thickness_mm = trials[bisect(trials, False, 1, key=lambda mm: not holds_at(some.outline(mm))) - 1]
        outline = self.outline(thickness_mm)
        return Coverage.near(self._volume_around(outline), outline, 1e-3 * self.spacing_mm)


def _rim(points: Array, across: Array) -> Array:
    """The corners of the hull of points in a plane, or the ends of a line."""
    from scipy.spatial import ConvexHull

    along = points @ np.linalg.svd(across)[2][len(across) :].T
    return points[ConvexHull(along).vertices if along.shape[1] > 1 else [along.argmin(), along.argmax()]]
