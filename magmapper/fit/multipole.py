"""A least-squares fit of solid harmonics, its order chosen by cross-validation."""

from dataclasses import dataclass
from math import isqrt

import numpy as np
from scipy.linalg import qr, solve_triangular

from magmapper.errors import InputError
from magmapper.maps.models import Expansion
from magmapper.physics.arrays import Array, chunks, spread_sample
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.harmonics import degrees_and_orders
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.readings import Readings
from magmapper.progress import each

HIGHEST_ORDER = 30
_HIGHEST_CHOSEN_ORDER = 20
_MOST_POINTS_TO_CHOOSE_BY = 3000


@dataclass(frozen=True)
class MultipoleFit:
    model: Expansion
    order: int
    cross_validated_uT: float | None
    """The rms vector error at each position when it is left out. None for a given order."""


def fit_multipole(readings: Readings, volume: Volume, order: int | None = None) -> MultipoleFit:
    """Fit all of `readings`. Without an `order`, take the one that best predicts left-out positions."""
    if order is not None and not 1 <= order <= HIGHEST_ORDER:
        raise InputError(f"The order must be between 1 and {HIGHEST_ORDER}, not {order}.")
    points, field = _means_by_position(readings)
    error = None
    if order is None:
        some = spread_sample(len(points), _MOST_POINTS_TO_CHOOSE_BY)
        errors = _cross_validated_errors(points[some], field[some], volume)
        order = int(np.argmin(errors)) + 1
        error = float(errors[order - 1])
    basis = Harmonics.around(volume, order)
    triangle = np.c_[_damping(basis), np.zeros(basis.size)]
    for part in each(list(chunks(len(points), 3000)), "Fitting the multipole"):
        rows = np.c_[basis.fields(points[part]).reshape(-1, basis.size), field[part].ravel()]
        triangle = qr(np.concatenate([rows, triangle]), mode="raw")[1][: basis.size]
    return MultipoleFit(
        Expansion((basis,), solve_triangular(triangle[:, :-1], triangle[:, -1])), order, error
    )


def _means_by_position(readings: Readings) -> tuple[Array, Array]:
    """Revisits would otherwise vouch for each other in cross-validation."""
    points, which, counts = np.unique(readings.positions_mm, axis=0, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(which, component) for component in readings.field_uT.T])
    return points, sums / counts[:, None]


def _damping(basis: Harmonics) -> Array:
    """Too weak to bias a term that the points fix. Of terms that they cannot tell apart, it picks the
    lowest."""
    return np.diag(1e-9 * 1.3 ** degrees_and_orders(basis.order)[0][1:])


def _cross_validated_errors(points: Array, field: Array, volume: Volume) -> Array:
    """The leave-one-point-out error of each order, from one factorisation, since the orders nest."""
    count = len(points)
    basis = Harmonics.around(volume, min(isqrt(3 * count - 2) - 1, _HIGHEST_CHOSEN_ORDER))
    design = np.concatenate([basis.fields(points).reshape(-1, basis.size), _damping(basis)])
    directions = qr(design, mode="economic")[0][: 3 * count].reshape(count, 3, -1)
    residuals, freedom, errors = field.copy(), np.tile(np.eye(3) * (1 + 1e-12), (count, 1, 1)), []
    for degree in each(range(1, basis.order + 1), "Choosing the order"):
        added = directions[:, :, degree**2 - 1 : (degree + 1) ** 2 - 1]
        residuals -= added @ np.einsum("nik,ni->k", added, residuals)
        freedom -= added @ added.transpose(0, 2, 1)
        errors.append(np.sqrt(np.sum(np.linalg.solve(freedom, residuals[:, :, None]) ** 2) / count))
    return np.array(errors)
