"""How much is lost when another program interpolates an exported grid.

Trilinear interpolation in a cell of sides h_i errs by about ½ Σ_i s_i (1 − s_i) h_i² ∂²B/∂x_i², where s_i
is the place in the cell from 0 to 1. The error is measured here, by interpolating the map's own values at a
sample of places, so the largest one can be missed where a source is nearer than one step.
"""

from dataclasses import dataclass

import numpy as np

from magmapper.files.exports.grid import Grid
from magmapper.physics.arrays import Array, FieldFunction, as_triple
from magmapper.physics.geometry.volumes import Box

_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T
_RANDOM_PLACES, _MIDWAY_PLACES, _OUTER_CELLS = 1500, 500, 300
"""Enough for the rms and the largest error to be good to about 5 %."""


@dataclass(frozen=True)
class Interpolation:
    """The length of the difference between trilinear interpolation and the map, at sampled points."""

    rms_uT: float
    largest_uT: float


def interpolation_error(grid: Grid, field: FieldFunction) -> Interpolation | None:
    """Over the cells with no masked corner, where `field` is NaN. None if there are no such cells."""
    cells = np.array(grid.shape) - 1.0
    box = Box(as_triple(cells / 2), as_triple(cells))
    # At the centre of a cubic cell the error is a multiple of the Laplacian, which is zero. It is largest
    # midway along edges and faces, and in the outermost cells, which are nearest to the sources.
    inside = box.random_points(_RANDOM_PLACES, np.random.default_rng(0))
    outermost = Box(box.center_mm, as_triple(np.maximum(cells - 1, 0.5))).surface_points(_OUTER_CELLS)
    worst_places = np.clip(
        np.round(2 * outermost)[:, None] / 2 + _outward_halves(outermost - cells / 2), 0, cells
    )
    places = np.concatenate([inside, np.round(2 * inside[:_MIDWAY_PLACES]) / 2, worst_places.reshape(-1, 3)])
    errors = _errors(grid, field, places)
    if np.isnan(errors[: len(inside)]).all():
        return None
    return Interpolation(float(np.sqrt(np.nanmean(errors[: len(inside)] ** 2))), float(np.nanmax(errors)))


def _outward_halves(offsets: Array) -> Array:
    return np.where(offsets < 0, -0.5, 0.5)[:, None] * _CORNERS[1:-1]


def _errors(grid: Grid, field: FieldFunction, places: Array) -> Array:
    """`places` are in steps from the origin."""
    lowest = np.minimum(np.floor(places), np.array(grid.shape) - 2)
    fraction = (places - lowest)[:, None]
    weights = np.where(_CORNERS, fraction, 1 - fraction).prod(axis=2)
    nodes, which = np.unique((lowest[:, None] + _CORNERS).reshape(-1, 3), axis=0, return_inverse=True)
    at_corners = field(grid.origin_mm + nodes * grid.step_mm)[which.ravel()].reshape(-1, 8, 3)
    interpolated = np.einsum("nc,nci->ni", weights, at_corners)
    return np.linalg.norm(interpolated - field(grid.origin_mm + places * grid.step_mm), axis=1)
