"""A smooth function on a fine grid, at the cost of a coarse one.

A map's field and variance are polynomials, or as smooth. Their Chebyshev series are summed one axis at a
time, for a few dozen operations a node, where the map itself takes up to a million.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from magmapper.files.exports.grid import Grid
from magmapper.physics.arrays import Array, FieldFunction, Indices, Mask, chunks, nodes_of

_TERMS = (20, 40)
"""Along each axis. The first serves most maps, and the second the variance of harmonics up to order 20."""
_LEAST_SAVING = 4
_CHECKS = 2000


def on_nodes(
    grid: Grid, function: FieldFunction, wanted: Callable[[Array], Mask], tolerance: FieldFunction
) -> FieldFunction:
    """A faster `function` for the nodes of one block at a time, or `function` itself.

    The faster one is returned only if it is within `tolerance` of the values at sampled `wanted` nodes.
    """
    checked = _sampled_indices(grid)
    checked = checked[wanted(grid.origin_mm + checked * grid.step_mm)]
    exact = None
    for terms in _TERMS:
        ticks, weights = zip(*(_axis(grid.ticks_mm(axis), terms) for axis in range(3)), strict=True)
        coarse = nodes_of(list(ticks))
        if grid.nodes < _LEAST_SAVING * len(coarse) or not len(checked):
            break
        with np.errstate(all="ignore"):  # the grid's box may reach out to a source
            table = function(coarse).reshape(*map(len, ticks), 3)
            exact = function(grid.origin_mm + checked * grid.step_mm) if exact is None else exact
            misses = np.abs(_summed_at(checked, table, weights) - exact)
            if (misses <= tolerance(exact)).all():
                return partial(_summed_on_block, grid, table, weights)
    return function


def _summed_at(indices: Indices, table: Array, weights: Sequence[Array]) -> Array:
    summed = np.empty(indices.shape)
    for part in chunks(len(indices), 200):
        rows = [matrix[index] for matrix, index in zip(weights, indices[part].T, strict=True)]
        summed[part] = np.einsum("nbcv,nb,nc->nv", np.tensordot(rows[0], table, 1), *rows[1:])
    return summed


def _summed_on_block(grid: Grid, table: Array, weights: Sequence[Array], points: Array) -> Array:
    origin, step = np.c_[list(grid.origin_mm)], np.c_[list(grid.step_mm)]
    indices = np.rint((points.T - origin) / step).astype(np.intp)
    spans = [slice(index.min(), index.max() + 1) for index in indices]
    rows = [matrix[span] for matrix, span in zip(weights, spans, strict=True)]
    block = np.einsum("abcv,ia,jb,kc->ijkv", table, *rows, optimize=("greedy", 1e8))
    return block[tuple(index - span.start for index, span in zip(indices, spans, strict=True))]


def _axis(ticks: Array, terms: int) -> tuple[Array, Array]:
    """Where to work out the function, and the matrix that takes those values to `ticks`."""
    if len(ticks) <= terms:
        return ticks, np.eye(len(ticks))
    middle, half, nodes = (ticks[0] + ticks[-1]) / 2, (ticks[-1] - ticks[0]) / 2, chebyshev.chebpts2(terms)
    to_series = np.linalg.inv(chebyshev.chebvander(nodes, terms - 1))
    return middle + half * nodes, chebyshev.chebvander((ticks - middle) / half, terms - 1) @ to_series


def _sampled_indices(grid: Grid) -> Indices:
    """Many lie on the faces, where a field is least smooth."""
    last = np.array(grid.shape) - 1
    spread = np.random.default_rng(0).uniform(-0.15, 1.15, (_CHECKS, 3))
    return np.rint(np.clip(spread, 0, 1) * last).astype(np.intp)
