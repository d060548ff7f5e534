"""Where a map may hold, from where the readings are and the symmetry that is stated of the field."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from magmapper.physics.arrays import AXES, Array, as_triple, spread_sample, thinned
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.bodies import Body, ConvexBody, HollowBody
from magmapper.physics.geometry.outline import (
    Coverage,
    Hollow,
    outlined_volume,
    require_enough_points,
    spread_of,
)
from magmapper.physics.geometry.volumes import Cylinder, Volume, even_sequence
from magmapper.physics.readings import Readings

_THINNEST = 0.25
"""In spacings, either side of a plane or line: so near, a map is as good as between its own points."""
_THICKNESSES = 12
_RIM_POINTS = 300
_LOOSE = 2.5
"""In spacings. A volume that stands out further from the points' hull may have sources in its corners."""
_MOST_FOR_SHAPE, _TRIAL_POINTS = 20_000, 1000
_GAPS_PER_BALL, _LEAST_BALL = 8.0, 2.5
"""A ball's radius in median distances from the points, and at least in spacings. The inside of a scanned
sphere is 5 such distances deep, and that of a tube 3.4, so no ball fits in either."""
_DENT, _INNER_GAP = 0.04, 0.2
"""In radii: how far a ball sinks between points, and how closely a map keeps those."""
_LEAST_HOLLOW, _LEAST_SOLID = 0.02, 0.1
"""Shares of the hull. Points that enclose next to nothing, as a ring does, are meant to outline it."""


@dataclass(frozen=True, eq=False)
class Extent:
    """The readings' positions with their images. A plane or a line is thickened by its spacing.

    Attributes:
        points: (n, 3) distinct, in mm.
        across: (k, 3) the directions in which they have no extent.
        spacing_mm: Between neighbours.
        symmetry: As stated.
        planned: The plan's volume, if there is one.
        read_mm: The distinct positions with their mirror images. `points` keeps only the rim of an axial
            field's.
    """

    points: Array
    across: Array
    spacing_mm: float
    symmetry: Symmetry
    planned: Volume | None
    read_mm: Array

    @classmethod
    def of(cls, readings: Readings) -> "Extent":
        """Refuses readings that are too few for any map."""
        require_enough_points(readings.positions_mm)
        symmetry = Symmetry.of(readings.context.symmetry)
        points = readings.positions_mm if symmetry.axis is None else symmetry.folded(readings.positions_mm)
        points = np.unique(Symmetry(symmetry.mirrors).unfolded(points).round(9) + 0.0, axis=0)
        require_enough_points(points)
        read_mm, (across, spacing_mm) = points, spread_of(points)
        if symmetry.axis is not None:
            points = np.unique(Symmetry(axis=symmetry.axis).unfolded(_rim(points, across)).round(9), axis=0)
            is_thin = np.ptp(points, axis=0) < _THINNEST * spacing_mm
            across = np.eye(3)[is_thin]
        return cls(points, across, spacing_mm, symmetry, readings.context.volume, read_mm)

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
            return self._near(volume, self.outline(), self.spacing_mm)
        if self.hollow is None:
            coverage = Coverage.of(volume, self.points)
            if not coverage.is_whole or self.planned or self._fits_closely(volume):
                return coverage
        return self._near(volume, self.points, margin_mm=_THINNEST * self.spacing_mm)

    def _fits_closely(self, volume: Volume) -> bool:
        """Whether the volume's surface stays near the points' hull."""
        from scipy.spatial import ConvexHull

        planes = ConvexHull(self.points).equations
        gap_mm = (volume.surface_points(_RIM_POINTS) @ planes[:, :3].T + planes[:, 3]).max()
        return bool(gap_mm < _LOOSE * max(self.spacing_mm, np.cbrt(volume.content_mm3 / len(self.points))))

    def _near(
        self, volume: Volume, outline: Array, thickness_mm: float = 0.0, margin_mm: float = 0.0
    ) -> Coverage:
        """The hull of `outline` with a margin, less any bend or hole. `thickness_mm` is that of a slab."""
        coverage = Coverage.near(volume, outline, max(margin_mm, 1e-3 * self.spacing_mm))
        if (body := self.hollow) is None:
            return coverage
        if len(self.across):  # a slab grows across its plane alone, and not into the bend
            thickened = replace(self, points=body.points).outline(thickness_mm)
            body = HollowBody(np.r_[body.points, thickened], max(body.radius_mm, 2 * thickness_mm))
        inner = body.points[thinned(body.points, _INNER_GAP * body.radius_mm)]
        dent_mm = max(_THINNEST * self.spacing_mm, _DENT * body.radius_mm)
        return replace(
            coverage, hollow=Hollow(inner, body.ball_centers(body.radius_mm), body.radius_mm, dent_mm)
        )

    def body(self, volume: Volume) -> Body:
        """What holds no source: all that is covered."""
        if self.hollow is not None:
            return self.hollow
        outline = self.outline(1e-3 * self.spacing_mm)
        if not len(self.across) and self.coverage(volume).is_whole:
            outline = np.r_[outline, self.symmetry.unfolded(volume.surface_points(_RIM_POINTS))]
        return ConvexBody(outline)

    @cached_property
    def hollow(self) -> HollowBody | None:
        """The points' own shape, if they leave a bend or a hole in their hull.

        Balls that are too wide to pass among the points also dent the hull at gaps and open ends. But such
        dents are shallow, and halve when the balls double, while a bend stays.
        """
        from scipy.spatial import ConvexHull, KDTree

        if self.planned or self.symmetry.axis is not None or len(self.across) > 1:
            return None
        points = self.points[spread_sample(len(self.points), _MOST_FOR_SHAPE)]
        middle, axes = points.mean(axis=0), np.linalg.eigh(np.cov(points.T))[1][:, len(self.across) :]
        along = (points - middle) @ axes
        planes, low, high = ConvexHull(along).equations, along.min(axis=0), along.max(axis=0)
        filling = low + (high - low) * even_sequence(_TRIAL_POINTS, len(low))
        filling = middle + filling[(filling @ planes[:, :-1].T + planes[:, -1] <= 0).all(axis=1)] @ axes.T
        if not len(filling):
            return None
        gap_mm = np.median(KDTree(points).query(filling)[0])
        radius_mm = float(
            max(min(_GAPS_PER_BALL * gap_mm, (high - low).min()), _LEAST_BALL * self.spacing_mm)
        )
        body, margin_mm = HollowBody(points, radius_mm), _THINNEST * self.spacing_mm + _DENT * radius_mm
        carved = 1 - body.contains(filling, margin_mm).mean()
        if not _LEAST_HOLLOW < carved < 1 - _LEAST_SOLID:
            return None
        if not body.contains(filling, radius_mm / 2).all():
            return body
        stays = 1 - HollowBody(points, 2 * radius_mm).contains(filling, margin_mm).mean()
        return body if stays > carved / 2 else None

    def slab(self, holds_at: Callable[[Array], bool], thickest_mm: float) -> Coverage:
        """Around a plane or line, the thickest slab or bar on whose faces the map `holds_at` some points."""
        some = replace(self, points=self.points[spread_sample(len(self.points), _RIM_POINTS)])
        thinnest_mm = _THINNEST * self.spacing_mm
        steps = np.geomspace(thinnest_mm, max(thickest_mm, thinnest_mm), _THICKNESSES)[1:]
        trials = [thinnest_mm, *(float(f"{step:.2g}") for step in steps)]
        # Errors grow with the distance from the readings.
        thickness_mm = trials[bisect(trials, False, 1, key=lambda mm: not holds_at(some.outline(mm))) - 1]
        outline = self.outline(thickness_mm)
        return self._near(self._volume_around(outline), outline, thickness_mm)


def _rim(points: Array, across: Array) -> Array:
    """The corners of the hull of points in a plane, or the ends of a line."""
    from scipy.spatial import ConvexHull

    along = points @ np.linalg.svd(across)[2][len(across) :].T
    return points[ConvexHull(along).vertices if along.shape[1] > 1 else [along.argmin(), along.argmax()]]
