"""A regular grid, and a field that is worked out on it block by block."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.physics.arrays import AXES, Array, Mask, Vector, as_triple, chunks, nodes_of
from magmapper.progress import each

MAX_NODES = 400**3
MAX_NODES_PER_AXIS = 10_000
DEFAULT_CELLS = 40
"""Along the longest side."""
BLOCK_NODES = 40_000


@dataclass(frozen=True)
class Grid:
    origin_mm: Vector
    """The lowest corner."""
    step_mm: Vector
    shape: tuple[int, int, int]

    @classmethod
    def within(
        cls, bounds_mm: Array, step_mm: ArrayLike | None = None, shape: ArrayLike | None = None
    ) -> "Grid":
        """With a step, centred in the (2, 3) bounds; with a shape, spanning them."""
        size = bounds_mm[1] - bounds_mm[0]
        if step_mm is not None and shape is not None:
            raise InputError("Give a step or a shape, not both.")
        if step_mm is not None:
            step = _positive_triple(step_mm, "The step")
            counts = np.floor(size / np.maximum(step, 1e-30) + 1e-6) + 1
            if counts.max() > 1:  # a plane or a line keeps its middle and its two sides
                step, counts = np.where(counts < 2, size / 2, step), np.where(counts < 2, 3, counts)
        else:
            usual = np.maximum(np.round(DEFAULT_CELLS * size / size.max()), 4) + 1
            counts = usual if shape is None else _positive_triple(shape, "The shape")
            step = size / np.maximum(counts - 1, 1)
        wanted = "A grid of {:,.10g} × {:,.10g} × {:,.10g} nodes".format(*counts)
        if counts.max() > MAX_NODES_PER_AXIS or counts.prod() > MAX_NODES:
            raise InputError(
                f"{wanted} is past the limit of {MAX_NODES:,} in all and {MAX_NODES_PER_AXIS:,} per axis. "
                "Take a larger step or a smaller region."
            )
        if counts.min() < 2 or (counts % 1).any():
            raise InputError(
                f"{wanted} is no 3D grid: each axis needs a whole number, and at least two. "
                "The region is {:.6g} × {:.6g} × {:.6g} mm.".format(*size)
            )
        nx, ny, nz = map(int, counts)
        origin = np.round(bounds_mm.mean(axis=0) - step * (counts - 1) / 2, 10) + 0.0
        return cls(as_triple(origin), as_triple(step), (nx, ny, nz))

    @property
    def nodes(self) -> int:
        return math.prod(self.shape)

    def ticks_mm(self, axis: int) -> Array:
        return (self.origin_mm[axis] + self.step_mm[axis] * np.arange(self.shape[axis], dtype=float)).round(
            10
        )

    def describe(self) -> str:
        spans = (
            f"{name} {ticks[0]:.6g} to {ticks[-1]:.6g} by {step:.6g}"
            for name, ticks, step in zip(AXES, map(self.ticks_mm, range(3)), self.step_mm, strict=True)
        )
        return f"{' × '.join(map(str, self.shape))} nodes: {', '.join(spans)} mm"


def _positive_triple(values: ArrayLike, name: str) -> Array:
    try:
        triple = np.broadcast_to(np.asarray(values, dtype=float), 3)
    except (TypeError, ValueError):
        triple = np.zeros(3)
    if not (np.isfinite(triple) & (triple > 0)).all():
        raise InputError(f"{name} must be one positive number, or three.")
    return triple


@dataclass(frozen=True, eq=False)
class Block:
    """Whole rows of nodes. Field and errors are (n, 3), and NaN where the map does not hold."""

    where: tuple[slice, slice]
    """Along the slowest axis and the middle one."""
    positions_mm: Array
    field_uT: Array
    sigma_uT: Array | None

    @property
    def covered(self) -> Mask:
        return ~np.isnan(self.field_uT[:, 0])


@dataclass(frozen=True, eq=False)
class GridField:
    """What a writer is given."""

    grid: Grid
    sample: Callable[[Array], tuple[Array, Array | None]]
    """Positions to field and errors. It is called once for each node."""
    has_errors: bool
    title: str
    """One line, which may hold users' text."""
    simulated: bool
    warnings: tuple[str, ...] = ()
    """The map's own, one line each."""

    def blocks(self, *, x_fastest: bool = False) -> Iterator[Block]:
        """In the order of a file, so that memory does not grow with the grid."""
        order = slice(None, None, -1 if x_fastest else 1)
        slow, middle, fast = [self.grid.ticks_mm(axis) for axis in range(3)][order]
        rows = BLOCK_NODES // len(fast)
        parts = product(chunks(len(slow), max(rows // len(middle), 1)), chunks(len(middle), rows))
        for slabs, lines in each(list(parts), f"{self.grid.nodes:,} nodes"):
            positions = np.ascontiguousarray(nodes_of([slow[slabs], middle[lines], fast])[:, order])
            yield Block((slabs, lines), positions, *self.sample(positions))
