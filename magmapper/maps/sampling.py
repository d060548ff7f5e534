"""A map's values for export, with NaN wherever it does not hold."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from magmapper.errors import InputError
from magmapper.files.exports.grid import Grid
from magmapper.maps.error_bars import TOLERANCE
from magmapper.maps.field_map import FieldMap
from magmapper.maps.tabulation import Tabulated
from magmapper.physics.arrays import Array, FieldFunction, Mask
from magmapper.physics.geometry.volumes import Volume

_FIELD_TOLERANCE = 1e-9
"""Of the largest component: a thousandth of the ppm to which the most uniform magnets are mapped."""
_ROUNDING_SLACK = 1e-6
"""Of a region's size, so that nodes on its surface count as inside."""


@dataclass(frozen=True)
class MaskedMap:
    """A map within `region`, and within what it covers unless `extrapolate` is set."""

    field_map: FieldMap
    region: Volume | None
    extrapolate: bool

    def wanted(self, points: Array) -> Mask:
        kept = np.ones(len(points), bool) if self.extrapolate else self.field_map.covers(points)
        return kept if self.region is None else kept & self.region.contains(points, slack=_ROUNDING_SLACK)

    def field(self, points: Array) -> Array:
        return _masked(self.unmasked_field, points, self.wanted(points))

    def unmasked_field(self, points: Array) -> Array:
        return self.field_map.field(points, extrapolate=True)


class GridSampler:
    """Works out a grid block by block, and counts its nodes."""

    def __init__(self, source: MaskedMap, grid: Grid, with_errors: bool) -> None:
        self.source, self.with_errors, self._grid = source, with_errors, grid
        self.done = self.masked = self.extrapolated = 0
        tabulated = partial(Tabulated, ticks_mm=list(map(grid.ticks_mm, range(3))), wanted=source.wanted)
        self._field = tabulated(
            source.unmasked_field, tolerance=lambda _, wanted: _FIELD_TOLERANCE * np.abs(wanted).max()
        )
        if with_errors:
            bars = source.field_map.error_bars()
            self._variance = tabulated(lambda at: bars.at(at) ** 2, tolerance=lambda own, _: TOLERANCE * own)

    def sample(self, points: Array) -> tuple[Array, Array | None]:
        """The field and its standard errors, (n, 3) in µT, at the (n, 3) nodes of one block."""
        field_map, wanted = self.source.field_map, self.source.wanted(points)
        self.done += len(points)
        self.masked += int(np.sum(~wanted))
        if self.source.extrapolate:
            self.extrapolated += int(np.sum(wanted & ~field_map.covers(points)))
        if self.masked == self._grid.nodes:
            raise InputError(
                f"No node of the grid lies in the map's volume, a {field_map.volume.describe()}."
            )
        field = _masked(self._field, points, wanted)
        sigma = np.sqrt(np.abs(_masked(self._variance, points, wanted))) if self.with_errors else None
        return field, sigma


def _masked(function: FieldFunction, points: Array, wanted: Mask) -> Array:
    if wanted.all():
        return function(points)
    values = np.full(points.shape, np.nan)
    if wanted.any():
        values[wanted] = function(points[wanted])
    return values
