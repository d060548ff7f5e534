"""A smooth function on a fine grid at the cost of a coarse one: for exports and planes.

The function is evaluated on a coarse lattice of the grid's nodes, and interpolated from there, one axis at a
time, by the polynomial through the nearest few nodes. Each next lattice has half the step. The function is
evaluated at its new nodes only where the interpolation is still in doubt, and the misses there tell where it
is in doubt at the step after that (Deslauriers and Dubuc, Constructive Approximation 5, 49). So the work
gathers near the sources, and the rest of a grid takes a few dozen operations for each node.

Limits: the error is estimated from the misses, so a peak that leaves no trace on the second lattice, of 15 to
25 nodes a side, would be lost. The field of a source has long tails.

Scattered points have no lattice. `error_bars.py` serves those, and says why it cannot serve grids as well.
"""

from collections.abc import Callable, Sequence
from math import ceil, prod

import numpy as np

from magmapper.physics.arrays import Array, FieldFunction, Indices, Mask, nodes_of
from magmapper.progress import pulse

Tolerance = Callable[[Array, Array], Array | float]
"""The error allowed in some (n, 3) values, given those and the (m, 3) values at all the wanted nodes."""

_FIRST_STEPS = 12
"""The most along each axis of the coarsest lattice."""
_MOST_NODES = 1_100_000
"""Of a lattice, which bounds the memory."""
_STENCIL = 8
"""The nodes of each polynomial. With more, it swings at the ends of an axis."""
_GAIN = 8.0
"""By how much halving the step is trusted to cut the error. Far from any source it does so by 2⁸."""
_LARGEST_MISS, _UNKNOWN = 1e9, 1e30
"""In tolerances: the doubt at most about a node that has a value, and that about one that has none."""


class Tabulated:
    """Stands in for `function` at the nodes of a grid.

    Args:
        function: From (n, 3) points in mm to (n, 3) values.
        ticks_mm: The grid's evenly spaced x, y and z. A plane has one tick along its normal.
        wanted: Which of some (n, 3) points matter.
    """

    def __init__(
        self,
        function: FieldFunction,
        ticks_mm: Sequence[Array],
        wanted: Callable[[Array], Mask],
        tolerance: Tolerance,
    ) -> None:
        self._function, self._ticks_mm = function, ticks_mm
        self._lattice = [np.zeros(0, np.intp)] * 3
        self._values, self._doubts = np.zeros((0, 0, 0, 3)), np.zeros((0, 0, 0))
        """On the lattice. A doubt is the error expected near a node, in tolerances."""
        for lattice in _lattices([len(ticks) for ticks in ticks_mm]):
            pulse()
            with np.errstate(all="ignore"):  # the grid's box may reach out to a source
                self._refine(lattice, wanted, tolerance)
            if self._doubts.max() < 1:
                break

    def __call__(self, nodes: Array) -> Array:
        """(n, 3) at (n, 3) wanted nodes. They are picked from the part of the grid that spans them."""
        indices = [
            np.rint((own - ticks[0]) * ((len(ticks) - 1) / (ticks[-1] - ticks[0] or 1))).astype(np.intp)
            for own, ticks in zip(nodes.T, self._ticks_mm, strict=True)
        ]
        values, is_doubtful = self._predicted([np.arange(own.min(), own.max() + 1) for own in indices])
        picked = np.ravel_multi_index([own - own.min() for own in indices], is_doubtful.shape)
        values, is_doubtful = values.reshape(-1, 3).take(picked, axis=0), is_doubtful.take(picked)
        if is_doubtful.any():
            values[is_doubtful] = self._function(nodes[is_doubtful])
        return values

    def _predicted(self, lattice: Sequence[Indices]) -> tuple[Array, Mask]:
        """(nx, ny, nz, 3) values on another lattice, and which of them are in doubt."""
        shape = [len(own) for own in lattice]
        if not self._doubts.size:
            return np.zeros((*shape, 3)), np.ones(shape, bool)
        weights = [_weights(old, new) for old, new in zip(self._lattice, lattice, strict=True)]
        doubts = weighted_along_axes(self._doubts, [np.abs(own) for own in weights])
        is_old = np.einsum("i,j,k", *map(np.isin, lattice, self._lattice))
        return weighted_along_axes(self._values, weights), doubts > np.where(is_old, _LARGEST_MISS, 1)

    def _refine(self, lattice: list[Indices], wanted: Callable[[Array], Mask], tolerance: Tolerance) -> None:
        from scipy.ndimage import maximum_filter

        values, is_doubtful = self._predicted(lattice)
        nodes = nodes_of([ticks[own] for ticks, own in zip(self._ticks_mm, lattice, strict=True)])
        is_wanted = wanted(nodes).reshape(is_doubtful.shape)
        is_new = is_doubtful & maximum_filter(is_wanted, _STENCIL + 1)
        is_unknown, misses = is_doubtful.copy(), np.zeros(is_doubtful.shape)
        if is_new.any():
            exact, predicted = self._function(nodes[is_new.ravel()]), values[is_new]
            is_unknown[is_new] = ~np.isfinite(exact).all(axis=1)
            values[is_new] = exact = np.where(np.isfinite(exact), exact, 0)
            allowed = np.maximum(_GAIN * tolerance(exact, values[is_wanted]), 1e-300)
            misses[is_new] = (
                (np.abs(exact - predicted) / allowed).max(axis=1) if self._doubts.size else np.inf
            )
        # A miss can be small by chance, where it changes sign.
        doubts = np.minimum(maximum_filter(misses, 3), _LARGEST_MISS)
        self._lattice, self._values, self._doubts = lattice, values, np.where(is_unknown, _UNKNOWN, doubts)


def weighted_along_axes(values: Array, weights: Sequence[Array]) -> Array:
    """`values` on a lattice, with the (new, old) weights of each of its three axes applied."""
    # The axis that shrinks most goes first, which keeps the arrays between the steps small.
    for axis in np.argsort([len(own) / own.shape[1] for own in weights]):
        before, after = values.shape[:axis], values.shape[axis + 1 :]
        values = (weights[axis] @ values.reshape(prod(before), -1, prod(after))).reshape(*before, -1, *after)
    return values


def _lattices(counts: list[int]) -> list[list[Indices]]:
    """Ever finer, and short of the grid itself. Each holds the nodes of the one before it."""
    halvings = [max(ceil(np.log2(max(count - 1, 1) / _FIRST_STEPS)), 0) for count in counts]
    lattices = [
        [
            np.unique(
                np.linspace(0, count - 1, ceil((count - 1) / 2**own) * 2**level + 1).round().astype(int)
            )
            for count, own in zip(counts, halvings, strict=True)
        ]
        for level in range(max(halvings))
    ]
    return [lattice for lattice in lattices if prod(map(len, lattice)) <= _MOST_NODES]


def _weights(old: Indices, new: Indices) -> Array:
    """(new, old): those of Lagrange's polynomial through the `old` nodes nearest to each `new` one."""
    size = min(_STENCIL, len(old))
    stencils = np.clip(np.searchsorted(old, new) - size // 2, 0, len(old) - size)[:, None] + np.arange(size)
    nodes, is_own = old[stencils][:, None], np.eye(size, dtype=bool)
    factors = np.where(is_own, 1, (new[:, None, None] - nodes) / (nodes.mT - nodes + is_own))
    weights = np.zeros((len(new), len(old)))
    np.put_along_axis(weights, stencils, factors.prod(axis=2), axis=1)
    return weights
