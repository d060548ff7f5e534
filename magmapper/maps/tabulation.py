"""A smooth function on a fine grid at the cost of a coarse one: for exports, planes and previews.

The function f is evaluated once, on a lattice of nodes (x_a, y_b, z_c), and then interpolated one axis at a
time:

    f(x, y, z) ≈ Σ_abc  u_a(x) v_b(y) w_c(z) f(x_a, y_b, z_c)

u_a is the cardinal function of node a, which is 1 there and 0 at the other nodes. This takes a few dozen
operations for each point of a grid, where a map's variance takes ten thousand or more.

With Chebyshev nodes, x_a = cos(a π / (N − 1)) scaled to the interval, and polynomial u_a, the error of an
analytic function falls geometrically with N (L. N. Trefethen, Approximation Theory and Approximation
Practice, SIAM 2013, chapter 8). A source-free field is analytic.

Limits: the rate falls as a source nears the lattice's box, and one inside it spoils the polynomial
everywhere. The box of a cylinder or a sphere can hold one. So `tabulate` checks its result against the
function, and a preview, which has no time for that, takes cubic splines, whose errors stay local.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from magmapper.physics.arrays import Array, FieldFunction, Mask, chunks, nodes_of
from magmapper.progress import pulse

_NODE_COUNTS = (12, 20, 40)
"""Tried in turn along each axis. The last is enough for the variance of harmonics up to order 20."""
_LEAST_SAVING = 3
"""Grid points per node, below which the failed tries and the checks would eat up the gain."""
_CHECKS_PER_NODE, _MOST_CHECKS = 2, 2000
"""Per node of the coarsest lattice, between which the error ripples."""
_MARGIN = 0.5
"""The share of the tolerance that the checks must meet, since a sample misses the worst place."""
_OVERHANG = 0.15
"""Checks are drawn from a box larger by this share and moved onto its faces, where f is least smooth."""
_POINTS_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes along one axis, in mm, and their cardinal functions: (k,) places to (k, nodes) weights."""

    nodes_mm: Array
    weights: Callable[[Array], Array]

    @classmethod
    def chebyshev(cls, low_mm: float, high_mm: float, count: int) -> Self:
        middle, half, nodes = (low_mm + high_mm) / 2, (high_mm - low_mm) / 2, chebpts2(count)
        to_series = np.linalg.inv(chebvander(nodes, count - 1))
        return cls(middle + half * nodes, lambda at: chebvander((at - middle) / half, count - 1) @ to_series)

    @classmethod
    def spline(cls, nodes_mm: Array) -> Self:
        from scipy.interpolate import make_interp_spline

        return cls(nodes_mm, make_interp_spline(nodes_mm, np.eye(len(nodes_mm))))

    @classmethod
    def exact(cls, ticks_mm: Array) -> Self:
        """A node at each tick, for an axis that has few. It holds at the ticks alone."""
        return cls(ticks_mm, lambda at: np.eye(len(ticks_mm))[np.abs(at[:, None] - ticks_mm).argmin(axis=1)])


class Interpolant:
    """`function`, from (n, 3) points in mm to (n, 3) values, evaluated on the lattice of three axes."""

    def __init__(self, function: FieldFunction, axes: Sequence[Nodes]) -> None:
        nodes = [axis.nodes_mm for axis in axes]
        self._axes, self._values = axes, function(nodes_of(nodes)).reshape(*map(len, nodes), 3)

    def on(self, ticks_mm: Sequence[Array]) -> Array:
        """(nx, ny, nz, 3) on the grid of these x, y and z."""
        values = self._values
        # The shortest axis first, which keeps the arrays between the steps small.
        for axis in np.argsort([len(ticks) for ticks in ticks_mm]):
            weights = self._axes[axis].weights(ticks_mm[axis])
            values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
        return values

    def at(self, points_mm: Array) -> Array:
        """(n, 3) at scattered (n, 3) points. Each costs far more than a point of a grid."""
        values = np.empty(points_mm.shape)
        for part in chunks(len(points_mm), _POINTS_AT_ONCE):
            u, v, w = (axis.weights(at) for axis, at in zip(self._axes, points_mm[part].T, strict=True))
            values[part] = np.einsum("nbcv,nb,nc->nv", np.tensordot(u, self._values, 1), v, w)
        return values


def tabulate(
    function: FieldFunction,
    ticks_mm: Sequence[Array],
    wanted: Callable[[Array], Mask],
    tolerance: Callable[[Array], Array | float],
    node_cost: float = 1.0,
) -> Interpolant | None:
    """A table that can stand in for `function` on a grid, or None if none is both good enough and quicker.

    Args:
        function: From (n, 3) points in mm to (n, 3) values.
        ticks_mm: The grid's rising x, y and z. A plane has one tick along its normal.
        wanted: Which of some (n, 3) points matter.
        tolerance: The error allowed, given the (n, 3) true values at a sample of the wanted grid points.
        node_cost: The time that `function` takes at a node of a table, over that at a point of the grid.
    """
    checked = _sample_of(ticks_mm)
    checked, exact = checked[wanted(checked)], None
    for count in _NODE_COUNTS:
        pulse()
        axes = [
            Nodes.chebyshev(ticks[0], ticks[-1], count) if len(ticks) > count else Nodes.exact(ticks)
            for ticks in ticks_mm
        ]
        saving = prod(map(len, ticks_mm)) / prod(len(axis.nodes_mm) for axis in axes)
        if saving < _LEAST_SAVING * node_cost or not len(checked):
            break
        with np.errstate(all="ignore"):  # the box may reach out to a source
            table = Interpolant(function, axes)
            exact = function(checked) if exact is None else exact
            if (np.abs(table.at(checked) - exact) <= _MARGIN * tolerance(exact)).all():
                return table
    return None


def _sample_of(ticks_mm: Sequence[Array]) -> Array:
    """(n, 3) of the grid's points."""
    coarsest = prod(min(len(ticks), _NODE_COUNTS[0]) for ticks in ticks_mm)
    count = min(_CHECKS_PER_NODE * coarsest, _MOST_CHECKS)
    shares = np.random.default_rng(0).uniform(-_OVERHANG, 1 + _OVERHANG, (3, count)).clip(0, 1)
    pairs = zip(ticks_mm, shares, strict=True)
    return np.column_stack([ticks[np.rint(share * (len(ticks) - 1)).astype(int)] for ticks, share in pairs])
