"""Planes that cost a millisecond, whatever the map: for the frames of a drag, and never for a result."""

from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np

from magmapper.maps.slices import Plane, Source, plane
from magmapper.maps.tabulation import Interpolant, Nodes
from magmapper.physics.arrays import Array

_NODES_PER_SIDE = 17
"""As many as a map's errors can be worked out on while the hand reaches for a slider."""
_CROWDING_RAD = 1.2
"""Nodes are the sines of even angles up to this one. They crowd towards the surface, where the field and
its error change fastest, but less than Chebyshev nodes (π/2), which would leave splines too few inside."""
_SMALLEST_STD_uT = 1e-12
"""Keeps the logarithm finite."""


class Preview:
    """A source sampled once on a coarse lattice, from which cubic splines give any plane."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def prepare(self, quantity: str) -> None:
        """Do now the sampling that the first plane would otherwise wait for."""
        cut = self.plane("z", self.source.volume.center_mm[2], 2)
        cut.values(quantity)
        cut.arrows()

    def plane(self, normal: str, at_mm: float, count: int) -> "RoughPlane":
        return self.rough(plane(self.source, normal, at_mm, count))

    def rough(self, exact: Plane) -> "RoughPlane":
        return RoughPlane(**{part.name: getattr(exact, part.name) for part in fields(Plane)}, preview=self)

    @cached_property
    def field_uT(self) -> Interpolant:
        return Interpolant(partial(self.source.field, extrapolate=True), self._axes())

    @cached_property
    def log_std(self) -> Interpolant:
        """The logarithm, since errors grow by orders of magnitude in corners that the map does not cover."""
        std = partial(self.source.std, extrapolate=True)
        return Interpolant(lambda points: np.log(np.maximum(std(points), _SMALLEST_STD_uT)), self._axes())

    def _axes(self) -> list[Nodes]:
        scaled = np.sin(np.linspace(-_CROWDING_RAD, _CROWDING_RAD, _NODES_PER_SIDE)) / np.sin(_CROWDING_RAD)
        extents = zip(self.source.volume.center_mm, self.source.volume.half_size_mm, strict=True)
        return [Nodes.spline(center + half * scaled) for center, half in extents]


@dataclass(frozen=True, eq=False)
class RoughPlane(Plane):
    """A plane whose values come from a preview."""

    preview: Preview

    @cached_property
    def field_uT(self) -> Array:
        return self.read_from(self.preview.field_uT)

    @cached_property
    def std_uT(self) -> Array:
        return np.exp(self.read_from(self.preview.log_std))
