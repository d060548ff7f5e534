"""The fit of readings outside a shape that holds their sources, with dipoles within it.

The dipoles fill the shape in layers, by their distance from the readings. Their meshes and variances adapt as
those of poles do. There is a layer for each axis, so the evidence also learns how the source is magnetised.
The room has harmonics and, if the readings enclose the shape, the usual poles outside them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from magmapper.fit.bayes.field_model import FieldModel, Term
from magmapper.fit.bayes.inference import Inference
from magmapper.fit.bayes.layers import Layer, Surroundings
from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.start import _first_estimate
from magmapper.maps.regions import nearest_within
from magmapper.physics.arrays import Array, Mask, Vector, thinned
from magmapper.physics.fields.bases import Basis, Harmonics
from magmapper.physics.fields.dipoles import PointDipoles
from magmapper.physics.geometry.bodies import ConvexBody
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.priors import FieldScale

_ROOM_ORDER, _OPEN_ORDER = 6, 3
"""Of the room's harmonics. Readings that leave the shape open cannot tell higher ones from deep sources."""
_ROOM_SHARE = 0.03
"""Of the readings' variation: what is expected to be the room's."""
_ROOM_POLES, _RIM_POINTS = 300, 200
_RATIO, _NEAREST = 1.7, 0.7
"""Of a layer's greatest distance from the readings to its least; and the least of all, in spacings."""
_FINEST, _DETAIL = 0.25, 0.6
"""The least gap in a layer, in lengths of its detail; and the most that those are, in the shape's reach."""
_INSET = 0.02
"""In the shape's least half side, so that no dipole lies on the edge of the map."""
_CANDIDATES, _FIRST_DIPOLES = 4000, 900


@dataclass(frozen=True, eq=False)
class _Interior(Surroundings):
    """Dipoles stay within `shape`."""

    shape: Volume

    def places(self, near: Array, depth_mm: float) -> Array:
        places = nearest_within(self.shape.grown(-_INSET * float(self.shape.half_size_mm.min())), near)
        distances_mm = self.readings.query(places)[0]
        return places[(depth_mm <= distances_mm) & (distances_mm < _RATIO * depth_mm)]

    def detail_mm(self, depth_mm: float) -> float:
        return min(depth_mm, _DETAIL * float(self.shape.half_size_mm.max()))

    def least_gap_mm(self, depth_mm: float) -> float:
        return _FINEST * self.detail_mm(depth_mm)

    def layers(self, poles: int, rng: np.random.Generator, *, close: bool = False) -> list[Layer]:
        candidates = np.r_[self.shape.even_points(_CANDIDATES), self.shape.surface_points(_CANDIDATES // 4)]
        distances_mm = self.readings.query(candidates)[0]
        least_mm = min(max(distances_mm.min(), _NEAREST * self.spacing_mm), np.median(distances_mm))
        depths_mm = least_mm * _RATIO ** np.arange(np.log(distances_mm.max() / least_mm) / np.log(_RATIO))
        layers = list[Layer]()
        for depth_mm in depths_mm.tolist():
            places, gap_mm = self.places(candidates, depth_mm), self.least_gap_mm(depth_mm)
            while len(kept := places[thinned(places, gap_mm)]) > poles / 3 / len(depths_mm):
                gap_mm *= 1.2
            if len(kept):
                layers += [
                    _DipoleLayer(self, kept, depth_mm, np.full(len(kept), gap_mm), k) for k in range(3)
                ]
        return layers


@dataclass(frozen=True, eq=False)
class _DipoleLayer(Layer):
    surroundings: _Interior
    axis: int

    @cached_property
    def basis(self) -> PointDipoles:
        detail_mm = self.surroundings.detail_mm(self.depth_mm)
        return PointDipoles(self.places_mm, detail_mm, (), self.axis, self.depth_mm)

    def _moved_to(self, other: Surroundings, depth_mm: float, which: Mask | bool = True) -> None:
        """The layers fill the shape from the start, and take no symmetry."""


def infer_outside(
    problem: Problem,
    volume: Volume,
    around: Surroundings,
    described: Sequence[Basis],
    scales: Sequence[FieldScale],
    direction: Vector | None,
    shape: Volume,
) -> Inference:
    """The finished inference. It is in one piece, since patches would share no moment."""
    middle = np.array([shape.center_mm])
    distance_mm = float(around.readings.query(middle)[0][0])
    # These keep a doubt in each component of the moment, whichever layers are dropped.
    central = [PointDipoles(middle, distance_mm, (), axis, distance_mm) for axis in range(3)]
    # What a probe cannot show of the first basis counts as unknown. The room's gradients are not that large.
    first = FieldModel.of([Harmonics.around(volume, 1), *central, *described], scales, around)
    faint = [replace(one, variation=_ROOM_SHARE * one.variation) for one in scales]
    body = around.body
    interior = _Interior(body, around.readings, around.spacing_mm, around.symmetry, shape)
    is_enclosed = (
        isinstance(body, ConvexBody) and (body.depths(shape.surface_points(_RIM_POINTS))[0] < 0).all()
    )
    terms = [
        Term.of(Harmonics.around(volume, _ROOM_ORDER if is_enclosed else _OPEN_ORDER), faint),
        *_meshes(interior, scales, _FIRST_DIPOLES),
        *(_meshes(around, faint, _ROOM_POLES) if is_enclosed else ()),
    ]
    model = replace(first, terms=(*first.terms, *terms))
    return Inference(problem, model, _first_estimate(problem, model, volume, direction)).run()


def _meshes(around: Surroundings, scales: Sequence[FieldScale], count: int) -> list[Term]:
    return [term for term in FieldModel.of([], scales, around).with_layers(count).terms if term.layer]
