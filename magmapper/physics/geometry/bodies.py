"""The space that some points enclose, and the surfaces at a fixed depth outside it, where sources may be."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from magmapper.physics.arrays import Array, Mask, unit_vectors
from magmapper.physics.geometry.volumes import Sphere

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_DIRECTIONS = Sphere((0.0, 0.0, 0.0), 1.0).surface_points(300)
"""They are 0.2 rad apart, so a rounded edge is off by under 1 % of its radius."""
_LARGEST_FACES, _PUSHES = 200, 12
_BALLS, _MOST_BALLS = 500, 20_000
"""Round a body as large as one of them. They then lie a sixth of their radius apart."""


class Body(ABC):
    """It holds no source."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self.axes: Array = np.linalg.eigh(np.cov(points.T))[1]
        """Its principal axes, as columns, with the longest last."""
        along = points @ self.axes
        self.center_mm: Array = self.axes @ (along.max(axis=0) + along.min(axis=0)) / 2
        self.half_size_mm: Array = np.ptp(along, axis=0) / 2
        self.reach_mm = float(np.linalg.norm(points - self.center_mm, axis=1).max())

    @abstractmethod
    def at_depth(self, points: Array, depth_mm: float) -> Array:
        """Points `depth_mm` outside, close to those given. Some may find no such place."""

    def around(self, count: int, depth_mm: float, rng: np.random.Generator) -> Array:
        """Random points from which `at_depth` reaches all of that surface."""
        starts = self.points[rng.integers(len(self.points), size=count)]
        return starts + 2 * depth_mm * unit_vectors(rng.normal(size=(count, 3)))


class ConvexBody(Body):
    """The hull of points that do not lie in one plane.

    With the support function h(n) = max over the hull of n·r, a point's depth outside is the largest
    n·r − h(n) over all unit vectors n. A few hundred directions stand for all of them.
    """

    def __init__(self, points: Array) -> None:
        from scipy.spatial import ConvexHull

        super().__init__(points)
        hull = ConvexHull(points - self.center_mm, qhull_options="QJ")
        self.corners: Array = points[hull.vertices]
        first, second, third = hull.points[hull.simplices].transpose(1, 0, 2)
        areas = np.linalg.norm(np.cross(second - first, third - first), axis=1)
        self._faces = np.unique(hull.equations[np.argsort(-areas)[:_LARGEST_FACES], :3].round(5), axis=0)

    def depths(self, points: Array, about_mm: float = 0.0) -> tuple[Array, Array]:
        """How far outside each of (n, 3) points is, best near the depth `about_mm`, and the way out there."""
        # The directions are spread evenly in coordinates that make a long body round.
        normals = unit_vectors(
            np.r_[(_DIRECTIONS / (self.half_size_mm + about_mm)) @ self.axes.T, self._faces]
        )
        heights = (
            np.c_[points, np.ones(len(points))] @ np.r_[normals.T, [-(self.corners @ normals.T).max(axis=0)]]
        )
        top = heights.argmax(axis=1)
        return heights[np.arange(len(top)), top], normals[top]

    def at_depth(self, points: Array, depth_mm: float) -> Array:
        for _ in range(2):
            depths_mm, outward = self.depths(points, depth_mm)
            points = points + (depth_mm - depths_mm)[:, None] * outward
        return points


class HollowBody(Body):
    """All that no empty ball of `radius_mm` can reach: the points' morphological closing.

    It follows bends, rings and corners, and still holds the inside of a scanned tube.
    """

    def __init__(self, points: Array, radius_mm: float) -> None:
        from scipy.spatial import KDTree

        super().__init__(points)
        self.radius_mm, self._tree = radius_mm, KDTree(points)
        self._balls: dict[float, KDTree] = {}

    def ball_centers(self, radius_mm: float) -> Array:
        """Of empty balls that touch the points, on all sides."""
        return self._balls_of(radius_mm).data

    def contains(self, points: Array, margin_mm: float) -> Mask:
        """Which points are inside, or outside by at most `margin_mm`."""
        return within_closing(points, self._tree, self._balls_of(self.radius_mm), self.radius_mm, margin_mm)

    def at_depth(self, points: Array, depth_mm: float) -> Array:
        radius_mm = max(self.radius_mm, 2 * depth_mm)
        balls, points = self._balls_of(radius_mm), _at_distance(self._tree, points, depth_mm)
        for _ in range(2):
            points = _at_distance(balls, points, radius_mm - depth_mm)
        is_on_surface = balls.query(points)[0] > radius_mm - 1.1 * depth_mm
        return points[is_on_surface & (self._tree.query(points)[0] < radius_mm)]

    def _balls_of(self, radius_mm: float) -> "KDTree":
        from scipy.spatial import KDTree

        if radius_mm not in self._balls:
            count = min(int(_BALLS * (1 + self.reach_mm / radius_mm) ** 1.5), _MOST_BALLS)
            centers = self.around(count, radius_mm, np.random.default_rng(0))
            empty = []
            for _ in range(_PUSHES):
                centers = _at_distance(self._tree, centers, 1.005 * radius_mm)
                is_empty = np.isinf(self._tree.query(centers, distance_upper_bound=0.995 * radius_mm)[0])
                empty.append(centers[is_empty])
                centers = centers[~is_empty]
            self._balls[radius_mm] = KDTree(np.concatenate(empty))
        return self._balls[radius_mm]


def within_closing(
    points: Array, inner: "KDTree", balls: "KDTree", radius_mm: float, margin_mm: float
) -> Mask:
    """Which points are near the `inner` ones, and no deeper than `margin_mm` in any of the empty balls."""
    is_near = np.isfinite(inner.query(points, distance_upper_bound=radius_mm)[0])
    is_near[is_near] = np.isinf(balls.query(points[is_near], distance_upper_bound=radius_mm - margin_mm)[0])
    return is_near


def _at_distance(tree: "KDTree", points: Array, distance_mm: float) -> Array:
    """Each point moved to this distance from its nearest in `tree`."""
    nearest = tree.data[tree.query(points)[1]]
    return nearest + distance_mm * unit_vectors(points - nearest)
