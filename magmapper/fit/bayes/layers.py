"""Layers of poles round a volume, whose meshes follow the detail that the readings resolve.

Each layer is shallower than the last by one ratio, down to about the spacing of the readings, so together
they hold detail of every size. All start coarse. A pole's γ is the share of one degree of freedom that it
carries. Where γ is large the readings could fix more poles, and where it is small fewer would do as well. So
a mesh is refined or coarsened towards one γ everywhere, and the cost follows the detail and not the size of
the volume.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from magmapper.fit.extent import Extent
from magmapper.physics.arrays import Array, Indices, Mask, spread_sample, thinned
from magmapper.physics.fields.poles import PoleLayer
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.bodies import Body, ConvexBody, HollowBody
from magmapper.physics.geometry.outline import spread_of
from magmapper.physics.geometry.volumes import Volume

_DEEPEST, _RATIO, _SHALLOWEST, _HIDDEN = 0.8, 1.7, 0.7, 0.3
"""In the body's reach; from each layer to the next; in spacings, at first and at the least."""
_SMOOTH = 7.0
"""In spacings. Few readings need a layer so deep, even if that is beyond the body's reach."""
_FINEST, _FINEST_OF_SPACING = 0.3, 0.25
"""The least gap between poles, in depths and in spacings. The layer then passes for a continuous one to
1e-4."""
_IN_SIGHT = 1.25, 0.5
"""A pole lies within so many depths, plus so many spacings, of a reading. Others could do harm unseen."""
_FINER, _COARSER = 1.7, 1.6
"""The most that a gap changes at once."""
_FULL = 0.7
"""The γ of poles that have little more to give."""
_CLOSE = 0.9
"""In depths: the greatest gap at which a layer follows the field more than its own mesh."""
_NEIGHBOURS, _TRIES, _MOST_POINTS, _FOR_SHAPE = 5, 8, 20_000, 500


@dataclass(frozen=True, eq=False)
class Surroundings:
    """Where poles may be.

    Attributes:
        body: What they stay outside.
        readings: A tree of the readings' positions, with their images.
        spacing_mm: Of those.
        symmetry: Which the poles share.
    """

    body: Body
    readings: KDTree
    spacing_mm: float
    symmetry: Symmetry

    @classmethod
    def of(cls, extent: Extent, volume: Volume) -> "Surroundings":
        """Of very many readings a sample will do, since no fit could afford poles as fine as all of them."""
        points = extent.read_mm[spread_sample(len(extent.read_mm), _MOST_POINTS)]
        spacing_mm = extent.spacing_mm * (len(extent.read_mm) / len(points)) ** (
            1 if len(extent.across) > 1 else 0.5
        )
        return cls(extent.body(volume), KDTree(extent.symmetry.folded(points)), spacing_mm, extent.symmetry)

    def part(self, positions_mm: Array, reaches: Callable[[Array], Mask]) -> "Surroundings":
        """Of the readings at these positions, and as much of the body as `reaches` keeps."""
        points = np.unique(self.symmetry.unfolded(positions_mm).round(9), axis=0)
        outline, body = np.r_[points, self.body.points[reaches(self.body.points)]], self.body
        between = points[np.random.default_rng(0).integers(len(points), size=(2, _FOR_SHAPE))].mean(axis=0)
        spacing_mm = spread_of(points)[1]
        if isinstance(body, HollowBody) and not body.contains(between, spacing_mm / 2).all():
            body = HollowBody(points, body.radius_mm)
        else:
            body = ConvexBody(outline)
        return Surroundings(body, KDTree(self.symmetry.folded(points)), spacing_mm, self.symmetry)

    def layers(self, poles: int, rng: np.random.Generator, *, close: bool = False) -> list["Layer"]:
        """With about so many poles in all, in equal shares.

        Dense readings allow more layers than so few poles can cover. `close` ones begin at the depth where
        their share makes a close mesh, and the shares fall as the depth rises.
        """
        deepest_mm = max(_DEEPEST * self.body.reach_mm, _SMOOTH * self.spacing_mm)
        shallowest_mm = _SHALLOWEST * self.spacing_mm
        count, layers = max(round(np.log(deepest_mm / shallowest_mm) / np.log(_RATIO)) + 1, 2), list[Layer]()
        depths_mm = (shallowest_mm * _RATIO ** np.arange(count)).tolist()
        for depth_mm in depths_mm:
            share = (1 - 1 / _RATIO) / _RATIO ** len(layers) if close else 1 / count
            each = max(int(share * poles), 2 * _TRIES)
            places = self.places(self.body.around(4 * each, depth_mm, rng), depth_mm)
            if len(places) > _NEIGHBOURS:
                crowd = min(len(places), 2 + 2 * len(places) // each)
                gap_mm = max(self.least_gap_mm(depth_mm), np.median(KDTree(places).query(places, [crowd])[0]))
                if layers or not close or gap_mm < _CLOSE * depth_mm or depth_mm in depths_mm[-2:]:
                    places = places[thinned(places, gap_mm)]
                    layers.append(Layer(self, places, depth_mm, np.full(len(places), gap_mm)))
        return layers[::-1]

    def places(self, near: Array, depth_mm: float) -> Array:
        """For poles at this depth, close to the (n, 3) points `near`."""
        places = self.symmetry.folded(self.body.at_depth(near, depth_mm))
        farthest_mm = _IN_SIGHT[0] * depth_mm + _IN_SIGHT[1] * self.spacing_mm
        return places[np.isfinite(self.readings.query(places, distance_upper_bound=farthest_mm)[0])]

    def least_gap_mm(self, depth_mm: float) -> float:
        return max(_FINEST * depth_mm, _FINEST_OF_SPACING * self.spacing_mm)


@dataclass(frozen=True, eq=False)
class Layer:
    """Poles at one depth, each with the gap that it keeps from the others."""

    surroundings: Surroundings
    places_mm: Array
    depth_mm: float
    gaps_mm: Array

    @cached_property
    def basis(self) -> PoleLayer:
        return PoleLayer.with_symmetry(self.places_mm, self.depth_mm, self.surroundings.symmetry)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.places_mm)

    def pooled(self, values: Array) -> Array:
        """The mean of each pole's value with those of its neighbours."""
        return values[self._tree.query(self.places_mm, range(1, min(_NEIGHBOURS, len(values)) + 1))[1]].mean(
            axis=1
        )

    def wanted_gaps_mm(self, loads: Array) -> Array:
        """For poles that carry these multiples of the γ that is aimed at."""
        gaps_mm = self.gaps_mm / np.sqrt(np.clip(loads, _COARSER**-2, _FINER**2))
        gaps_mm = np.maximum(gaps_mm, self.surroundings.least_gap_mm(self.depth_mm))
        return np.where(np.abs(np.log(gaps_mm / self.gaps_mm)) > 0.15, gaps_mm, self.gaps_mm)

    def within(self, other: Surroundings) -> tuple["Layer", Indices] | None:
        """The same mesh with a further symmetry, and for each new pole the nearest old one."""
        return self._moved_to(other, self.depth_mm)

    def nearer(self, resolved: Array, is_short: bool) -> tuple["Layer", Indices] | None:
        """One ratio shallower: where these γ are full, or all of it if it `is_short`."""
        depth_mm, around = self.depth_mm / _RATIO, self.surroundings
        is_moved = (self.pooled(resolved) > _FULL) & (self.gaps_mm < _CLOSE * self.depth_mm) | is_short
        if depth_mm < (_HIDDEN if is_short else 0.99 * _SHALLOWEST) * around.spacing_mm or not is_moved.any():
            return None
        return self._moved_to(around, depth_mm, is_moved)

    def _moved_to(
        self, other: Surroundings, depth_mm: float, which: Mask | bool = True
    ) -> tuple["Layer", Indices] | None:
        order = np.argsort(self.gaps_mm, kind="stable")
        order = order[np.broadcast_to(which, len(order))[order]]
        if not len(places := other.places(self.places_mm[order], depth_mm)):
            return None
        parents = KDTree(other.symmetry.folded(self.places_mm)).query(places)[1]
        kept = thinned(places, gaps_mm := self.gaps_mm[parents])
        return Layer(other, places[kept], depth_mm, gaps_mm[kept]), parents[kept]

    def remeshed(self, gaps_mm: Array, rng: np.random.Generator) -> tuple["Layer", Indices]:
        """With these gaps, and for each new pole the nearest old one."""
        is_split = gaps_mm < self.gaps_mm
        jumps = rng.normal(0, 0.6, (is_split.sum(), _TRIES, 3)) * self.gaps_mm[is_split, None, None]
        near = (self.places_mm[is_split, None] + jumps).reshape(-1, 3)
        places = np.r_[self.places_mm, self.surroundings.places(near, self.depth_mm)]
        parents = self._tree.query(places)[1]
        kept = thinned(places, 0.999 * gaps_mm[parents])
        return replace(self, places_mm=places[kept], gaps_mm=gaps_mm[parents[kept]]), parents[kept]
