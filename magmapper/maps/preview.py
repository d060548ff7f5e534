"""Planes that cost a millisecond, whatever the map: for the frames of a drag, and never for a result."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial

import numpy as np

from magmapper.maps.slices import Plane, Source, plane
from magmapper.maps.tabulation import weighted_along_axes
from magmapper.physics.arrays import AXES, Array, FieldFunction, nodes_of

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
    def field_uT(self) -> Array:
        return self._sampled(partial(self.source.field, extrapolate=True))

    @cached_property
    def log_std(self) -> Array:
        """The logarithm, since errors grow by orders of magnitude in corners that the map does not cover."""
        return np.log(np.maximum(self._sampled(partial(self.source.std, extrapolate=True)), _SMALLEST_STD_uT))

    def weights(self, ticks_mm: list[Array]) -> list[Array]:
        """For each axis, the (ticks, nodes) weights of the splines."""
        return [spline(ticks) for spline, ticks in zip(self._splines, ticks_mm, strict=True)]

    def _sampled(self, function: FieldFunction) -> Array:
        return function(nodes_of(self._nodes_mm)).reshape(*[_NODES_PER_SIDE] * 3, 3)

    @cached_property
    def _splines(self) -> list[Callable[[Array], Array]]:
        from scipy.interpolate import make_interp_spline

        return [make_interp_spline(nodes, np.eye(_NODES_PER_SIDE)) for nodes in self._nodes_mm]

    @property
    def _nodes_mm(self) -> list[Array]:
        scaled = np.sin(np.linspace(-_CROWDING_RAD, _CROWDING_RAD, _NODES_PER_SIDE)) / np.sin(_CROWDING_RAD)
        extents = zip(self.source.volume.center_mm, self.source.volume.half_size_mm, strict=True)
        return [center + half * scaled for center, half in extents]


@dataclass(frozen=True, eq=False)
class RoughPlane(Plane):
    """A plane whose values come from a preview."""

    preview: Preview

    @cached_property
    def field_uT(self) -> Array:
        return self._read_from(self.preview.field_uT)

    @cached_property
    def std_uT(self) -> Array:
        return np.exp(self._read_from(self.preview.log_std))

    def _read_from(self, sampled: Array) -> Array:
        """(rows, columns, 3) from the values on the preview's lattice."""
        values = weighted_along_axes(sampled, self.preview.weights(self._ticks_mm))
        return np.where(
            self.covered[..., None], values.squeeze(AXES.index(self.normal)).swapaxes(0, 1), np.nan
        )
