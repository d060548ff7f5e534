"""Dividing the readings among boxes, by halving each across its longest side, level by level."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from magmapper.fit.extent import Extent
from magmapper.physics.arrays import Array, Indices, Mask

_MARGIN_PER_GAP = 3.5
"""In the greatest distance of a covered point from the readings. What the open end of a scanned tube lets
in falls by e^2.4 with each radius."""
_MARGIN_PER_LENGTH, _BAND = 0.15, 0.3
"""Of a box's longest side; and the share of the margin over which neighbours blend, each way."""
_FEWEST_READINGS, _TRIAL_POINTS = 40, 3000
_FAR_MM = 1e15


@dataclass(frozen=True, eq=False)
class Cell:
    """A box, and the readings in it."""

    low_mm: Array
    high_mm: Array
    rows: Indices


@dataclass(frozen=True, eq=False)
class Partition:
    """Boxes that fill all space.

    Attributes:
        positions_mm: (n, 3) of the readings.
        channels: The values in each.
        axes: Across which a box may be cut.
        least_margin_mm: For the sampling's sake.
        cells: The boxes.
    """

    positions_mm: Array
    channels: int
    axes: Indices
    least_margin_mm: float
    cells: tuple[Cell, ...]

    @classmethod
    def whole(cls, positions_mm: Array, channels: int, extent: Extent) -> "Partition":
        """One box. A stated symmetry must hold in each, so no cut parts a point from its image."""
        symmetry, rng = extent.symmetry, np.random.default_rng(0)
        axes = np.arange(3 if symmetry.axis is None else 0)
        between = extent.points[rng.integers(len(extent.points), size=(2, _TRIAL_POINTS))].mean(axis=0)
        if extent.hollow is not None:
            between = np.r_[between[extent.hollow.contains(between, 0.0)], extent.points[:1]]
        gaps_mm = KDTree(symmetry.folded(extent.read_mm)).query(symmetry.folded(between))[0]
        cell = Cell(np.full(3, -_FAR_MM), np.full(3, _FAR_MM), np.arange(len(positions_mm)))
        return cls(
            positions_mm,
            channels,
            np.setdiff1d(axes, [mirror.axis for mirror in symmetry.mirrors]),
            _MARGIN_PER_GAP * max(float(np.quantile(gaps_mm, 0.9)), extent.spacing_mm / 2),
            (cell,),
        )

    @cached_property
    def margin_mm(self) -> float:
        """How far beyond its box a patch takes readings."""
        lengths_mm = [np.ptp(self.positions_mm[cell.rows], axis=0).max() for cell in self.cells]
        return max(self.least_margin_mm, _MARGIN_PER_LENGTH * float(np.median(lengths_mm)))

    @property
    def band_mm(self) -> float:
        return _BAND * self.margin_mm

    def patch(self, cell: Cell) -> Indices:
        """The readings in a box and its margin."""
        return np.flatnonzero(self.reaches(cell, self.positions_mm))

    def reaches(self, cell: Cell, points: Array) -> Mask:
        """Which of the (n, 3) points lie in a box or its margin."""
        return np.asarray(
            (np.maximum(cell.low_mm - points, points - cell.high_mm) <= self.margin_mm).all(axis=1)
        )

    @cached_property
    def levels(self) -> list["Partition"]:
        """Itself and all that are finer."""
        cells = tuple(half for cell in self.cells for half in self._halves(cell))
        return [self, *(replace(self, cells=cells).levels if len(cells) > len(self.cells) else [])]

    @property
    def is_divisible(self) -> bool:
        """Whether patches can be much smaller than the whole. In a ring or a ball, each needs most of it."""
        finest = self.levels[-1]
        return (
            len(finest.patch(max(finest.cells, key=lambda one: len(one.rows)))) < len(self.positions_mm) / 2
        )

    def _halves(self, cell: Cell) -> list[Cell]:
        if not len(self.axes):
            return [cell]
        points = self.positions_mm[cell.rows]
        axis = self.axes[np.ptp(points, axis=0)[self.axes].argmax()]
        along = points[:, axis]
        is_lower = along < (middle_mm := (along.min() + along.max()) / 2)
        if np.ptp(along) < 2 * self.margin_mm or min(is_lower.sum(), (~is_lower).sum()) < _FEWEST_READINGS:
            return [cell]
        is_cut = np.arange(3) == axis
        return [
            Cell(cell.low_mm, np.where(is_cut, middle_mm, cell.high_mm), cell.rows[is_lower]),
            Cell(np.where(is_cut, middle_mm, cell.low_mm), cell.high_mm, cell.rows[~is_lower]),
        ]
