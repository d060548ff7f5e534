"""Numbers derived from a map, with errors from draws of its posterior."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import DRAWS, Estimate, summed_up
from magmapper.maps.regions import averaging_points
from magmapper.physics.arrays import Array, as_vectors
from magmapper.physics.differences import differences, neighbours
from magmapper.physics.geometry.volumes import Volume


def estimate(
    field_map: FieldMap,
    points: ArrayLike,
    quantity: Callable[[Array], ArrayLike],
    *,
    extrapolate: bool = False,
) -> Estimate:
    """Any `quantity` of the (n, 3) field at `points`."""
    fields = [field_map.field(points, extrapolate=extrapolate)]
    if field_map.has_std:
        fields += list(field_map.draws(points, DRAWS, extrapolate=extrapolate))
    return summed_up(np.array([quantity(field) for field in fields], dtype=float))


def gradient_at(field_map: FieldMap, point_mm: ArrayLike) -> Estimate:
    """(3, 3) in µT/mm: [i, j] is ∂Bᵢ/∂xⱼ."""
    value, step = field_map.gradient(point_mm)[0], 1e-4 * field_map.volume.half_size_mm.min()
    around = neighbours(as_vectors(point_mm, "point_mm")[:1], step)
    spread = estimate(field_map, around, lambda field: differences(field, step)[0], extrapolate=True).std
    return Estimate(value, spread)


def volume_mean(field_map: FieldMap, region: Volume | None = None) -> Estimate:
    """The mean vector in µT over `region`, or over all that the map covers."""
    points, weights = averaging_points(field_map, region)
    return estimate(field_map, points, lambda field: weights @ field)


def line_integral(field_map: FieldMap, start_mm: ArrayLike, end_mm: ArrayLike) -> Estimate:
    """The vector ∫B ds in µT·mm along a straight line."""
    start, end = as_vectors(start_mm, "start_mm")[0], as_vectors(end_mm, "end_mm")[0]
    nodes, weights = np.polynomial.legendre.leggauss(96)
    points = start + np.outer((nodes + 1) / 2, end - start)
    return estimate(field_map, points, lambda field: weights @ field * np.linalg.norm(end - start) / 2)
