"""The volume that a set of points outlines, and the part of a volume that they pin down."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import AXES, Array, Mask, as_triple
from magmapper.physics.geometry.bodies import within_closing
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere, Volume

FEWEST_POINTS = 6
if TYPE_CHECKING:
    from scipy.spatial import KDTree

_FLAT = 0.3
"""Points are a line or a plane if they stray from one by less than this share of their spacing along it."""
_FIRST_LOOK = 1000
_PAIRS_AT_ONCE = 200_000
"""Of points and planes: few enough to stay in the processor's cache."""


def require_enough_points(points: Array) -> None:
    """Refuse points that are too few for any map."""
    distinct = len(np.unique(points[:_FIRST_LOOK], axis=0))
    if distinct < FEWEST_POINTS and (distinct := len(np.unique(points, axis=0))) < FEWEST_POINTS:
        raise InputError(
            f"Too few points: a map needs readings at {FEWEST_POINTS} or more distinct positions, "
            f"and there are {distinct}."
        )


def spread_of(points: Array) -> tuple[Array, float]:
    """The (k, 3) directions across which distinct points have no extent, and their spacing in mm.

    k is 2 for a line and 1 for a plane. In a volume, the spacing is what they would have on its surface.
    """
    from scipy.spatial import ConvexHull

    axes = np.linalg.eigh(np.cov(points.T))[1]
    along = (points - points.mean(axis=0)) @ axes
    extents = np.ptp(along, axis=0)
    if extents[:2].max() <= _FLAT * (spacing := extents[2] / len(points)):
        return axes.T[:2], float(spacing)
    if extents[0] <= _FLAT * (spacing := np.sqrt(ConvexHull(along[:, 1:]).volume / len(points))):
        return axes.T[:1], float(spacing)
    return np.empty((0, 3)), float(np.sqrt(ConvexHull(along).area / len(points)))


def outlined_volume(points: Array) -> Volume:
    """The bounding box, unless the points stay within a clearly smaller sphere or cylinder."""
    low, high = points.min(axis=0), points.max(axis=0)
    box = Box(as_triple((low + high) / 2), as_triple(high - low))
    if np.mean(box.gauge(points) > 0.98) > 0.9:
        return box
    center, radius = _enclosing_ball(points)
    shapes: list[Volume] = [Sphere(as_triple(center), radius)]
    for axis, name in enumerate(AXES):
        across, radius = _enclosing_ball(np.delete(points, axis, axis=1))
        center = np.insert(across, axis, box.center_mm[axis])
        shapes.append(Cylinder(as_triple(center), radius, box.size_mm[axis], name))
    smallest = min(shapes, key=lambda shape: shape.content_mm3)
    return smallest if smallest.content_mm3 < 0.95 * box.content_mm3 else box


def _enclosing_ball(points: Array) -> tuple[Array, float]:
    """The ball about the centre of the outermost points' best sphere, or of their box if that is tighter."""
    from scipy.spatial import ConvexHull

    middle = (points.min(axis=0) + points.max(axis=0)) / 2
    outer = points[ConvexHull(points).vertices] - middle
    fitted = np.linalg.lstsq(np.c_[2 * outer, np.ones(len(outer))], (outer**2).sum(axis=1))[0][:-1]
    balls = [(middle + c, float(np.linalg.norm(outer - c, axis=1).max())) for c in (0 * fitted, fitted)]
    return min(balls, key=lambda ball: ball[1])


@dataclass(frozen=True, eq=False)
class Hollow:
    """What a map keeps of a `HollowBody`: some of its points, and the centres of the empty balls round it."""

    inner_mm: Array
    balls_mm: Array
    radius_mm: float
    margin_mm: float

    def contains(self, points: Array) -> Mask:
        """Which of (n, 3) points are within the margin of the body."""
        return within_closing(points, *self._trees, self.radius_mm, self.margin_mm)

    @cached_property
    def _trees(self) -> tuple["KDTree", "KDTree"]:
        from scipy.spatial import KDTree

        return KDTree(self.inner_mm), KDTree(self.balls_mm)


@dataclass(frozen=True, eq=False)
class Coverage:
    """A volume, cut by planes where the readings leave part of it open, and hollowed where they bend."""

    volume: Volume
    planes: Array
    """(k, 4): covered points satisfy planes @ (*volume.scaled(point), 1) ≤ 0."""
    hollow: Hollow | None = None
    sources: Volume | None = None
    """What is left out because it holds sources."""

    @classmethod
    def of(cls, volume: Volume, points: Array) -> "Coverage":
        """All of `volume` if the points surround it; if not, what lies within or close to their hull."""
        from scipy.spatial import ConvexHull

        scaled = volume.scaled(points)
        hull = ConvexHull(scaled)
        planes = np.unique(hull.equations.round(9), axis=0)
        outer, rim = scaled[hull.vertices], volume.scaled(volume.surface_points(200))
        reaches_every_side = min(outer.max(axis=0).min(), -outer.min(axis=0).max()) > 0.7
        # Points spread over the surface cut off corners and caps, but no deep wedge.
        no_wedge_is_open = bool(np.all(-planes[:, 3] > 0.45 * (planes[:, :3] @ rim.T).max(axis=1)))
        if (reaches_every_side and no_wedge_is_open and np.abs(outer).max(axis=0).min() > 0.85) or (
            _has_point_on_every_face(scaled)
        ):
            return cls(volume, np.empty((0, 4)))
        return cls(volume, planes - [0, 0, 0, 0.02])

    @classmethod
    def near(cls, volume: Volume, points: Array, margin_mm: float) -> "Coverage":
        """What lies within `margin_mm` of each face of the points' hull."""
        from scipy.spatial import ConvexHull

        planes = np.unique(ConvexHull(volume.scaled(points)).equations.round(9), axis=0)
        planes[:, 3] -= margin_mm * np.linalg.norm(planes[:, :3] / volume.half_size_mm, axis=1)
        rim = volume.scaled(volume.surface_points(_FIRST_LOOK))
        return cls(volume, planes[(rim @ planes[:, :3].T + planes[:, 3] > 0).any(axis=0)])

    @property
    def is_whole(self) -> bool:
        """Whether nothing is cut off."""
        return not len(self.planes) and self.hollow is None and self.sources is None

    def to_arrays(self) -> dict[str, np.ndarray]:
        """All but the volume, as a map file holds it."""
        parts = {} if self.hollow is None else asdict(self.hollow)
        if self.sources:
            parts["sources"] = json.dumps(self.sources.to_dict())
        return {"planes": self.planes, **{name: np.asarray(values) for name, values in parts.items()}}

    @classmethod
    def from_arrays(cls, volume: Volume, arrays: Mapping[str, np.ndarray]) -> "Coverage":
        """The inverse of `to_arrays`."""
        hollow: dict[str, Any] = {name: values[()] for name, values in arrays.items() if name != "planes"}
        sources = Volume.from_dict(json.loads(str(hollow.pop("sources")))) if "sources" in hollow else None
        return cls(volume, arrays["planes"], Hollow(**hollow) if hollow else None, sources)

    def contains(self, points: Array) -> Mask:
        """Which of (n, 3) points are covered."""
        # The slack admits coordinates that were rounded on their way through a file.
        inside = self.volume.contains(points, slack=1e-3)
        if len(self.planes):
            inside[inside] = _below(self.planes, self.volume.scaled(points[inside]))
        if self.hollow is not None:
            inside[inside] = self.hollow.contains(points[inside])
        if self.sources:
            inside &= ~self.sources.contains(points)
        return inside


def _below(planes: Array, points: Array) -> Mask:
    """Which of (n, 3) points are below all of the (k, 4) planes.

    The hull of a dense scan has thousands of planes, but few of them cut any small box of points.
    """
    if len(points) * len(planes) <= _PAIRS_AT_ONCE or len(points) == 1:
        return np.asarray((planes[:, :3] @ points.T <= -planes[:, 3:]).all(axis=0))
    low, high = points.min(axis=0), points.max(axis=0)
    heights = planes[:, :3] @ (low + high) / 2 + planes[:, 3]
    reaches = np.abs(planes[:, :3]) @ (high - low) / 2
    if (heights > reaches).any():
        return np.zeros(len(points), bool)
    cutting, is_below = planes[heights > -reaches], np.empty(len(points), bool)
    for half in np.array_split(np.argpartition(points[:, np.argmax(high - low)], len(points) // 2), 2):
        is_below[half] = _below(cutting, points[half])
    return is_below


def _has_point_on_every_face(scaled: Array) -> bool:
    """Points on an edge count for neither of its faces."""
    by_size = np.sort(np.abs(scaled), axis=1)
    on_face = scaled[(by_size[:, 2] > 0.95) & (by_size[:, 2] - by_size[:, 1] > 0.005)]
    return len(np.unique(np.c_[on_face, -on_face].argmax(axis=1))) == 6
