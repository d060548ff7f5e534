"""Hard and soft iron from a sensor turned every way in a steady field: its readings lie on an ellipsoid."""

from dataclasses import dataclass, replace

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import Array, Indices, Mask, as_vectors
from magmapper.physics.calibration.sensor_calibration import SYMMETRIC_TERMS, Iron
from magmapper.physics.geometry.volumes import Sphere

MIN_ORIENTATIONS = 12
MIN_FIELD_uT = 2.0
EARTH_SPAN_uT = (15.0, 90.0)
"""The Earth's field, with room for a building's steel and a sensor's gain."""
MAX_SCATTER = 0.03
MAX_UNCERTAINTY = 0.01
"""Of the offset and of each matrix term. Like MAX_SCATTER, it is a share of the field."""
MAX_GAIN_RATIO = 2.0
MAX_OUTLIER_SHARE = 0.1
FALSE_ALARM = 1e-3
"""The chance, on each side, that a sound tumble loses a reading as an outlier."""
DROPPED_PER_ROUND = 1.5
"""A round drops only readings within this factor of the worst, which may have made the others look bad."""
LEAST_TURN = 0.02
"""Of the readings' size. A smaller spread is noise or drift on a sensor that lies still."""
READINGS_PER_SPIKE = 50
"""One in so many is passed over at each end, in judging how far the readings spread."""
MAX_ITERATIONS = 50
"""What has not converged by then is no ellipsoid."""
SHARED_LAGS = range(1, 5)
"""Neighbours this close share the room's wander, and not the sensor's noise."""
MIN_SPREAD_OF_DIRECTIONS = 1e-4
"""The least eigenvalue of the design's mean square. The whole sphere gives 0.13, and half of it 0.002."""
CELL = 0.01
BLOCKS = 16
NEAR_DEG = 25.0
DEFAULT_REFERENCE_ERROR = 0.01
MAX_REFERENCE_MISMATCH = 1.5

_ADVICE = "Turn it about all three axes, so that each axis points along and against the field in turn."


@dataclass(frozen=True)
class Reference:
    """The strength of the field at the place of the tumble, by a better instrument."""

    field_uT: float
    error_uT: float | None = None
    """Left out, it is taken as 1 % of the field."""

    def __post_init__(self) -> None:
        if not 0 < self.field_uT < np.inf or not 0 <= (self.error_uT or 0) < self.field_uT:
            raise InputError("The reference field must be above zero, and its error between zero and itself.")

    @property
    def relative_error(self) -> float:
        return DEFAULT_REFERENCE_ERROR if self.error_uT is None else self.error_uT / self.field_uT


def fit_tumble(linear_uT: Array, reference: Reference | None = None) -> tuple[Iron, int]:
    """The iron correction from (n, 3) readings in the order taken, and how many outliers were left out."""
    readings = as_vectors(linear_uT, "The tumble's readings")
    _require_enough(len(readings))
    middle, size = _extent(readings)
    if _hardly_turns(middle, size):
        raise _refusal(
            f"the sensor hardly turns: its readings span less than {2 * max(size, MIN_FIELD_uT):.2g} µT"
        )
    points, members = _orientations((readings - middle) / size)
    kept = np.linalg.norm(points, axis=1) < 4
    parameters, kept = _fit_without_outliers(points, kept)
    misfit, slopes = _misfit(parameters, points[kept])
    gains = np.linalg.eigvalsh(_matrix(parameters))
    if gains[0] * MAX_GAIN_RATIO < gains[-1]:
        raise _refusal("the readings do not lie on anything like a sphere")
    scatter = np.sqrt(misfit @ misfit / (len(misfit) - 9))
    radius = gains.prod() ** (-1 / 3)
    if scatter > MAX_SCATTER * radius or kept.mean() < 1 - MAX_OUTLIER_SHARE:
        raise _refusal(
            "the field's strength changed by too much from one reading to the next",
            "Keep the sensor in one place, away from steel, and turn it about all three axes.",
        )
    covariance = _covariance(misfit, slopes)
    if (worst := np.sqrt(np.diag(covariance).max())) > MAX_UNCERTAINTY:
        raise _refusal(f"they leave it uncertain by {worst:.1%} of the field")
    iron = Iron(
        "tumble",
        middle + size * parameters[:3],
        _matrix(parameters) * radius,
        _scaled_covariance(covariance, size, radius),
        None,
        float(size * radius),
        float(size * scatter),
        coverage((points[kept] - parameters[:3]) @ _matrix(parameters)),
    )
    return _with_gain(iron, reference), int(members[~kept].sum())


def coverage(vectors: Array) -> float:
    """The share of all directions that lie within NEAR_DEG of one of these."""
    from scipy.spatial import KDTree

    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    distance, _ = KDTree(vectors / np.where(lengths > 0, lengths, 1)).query(even_directions(400))
    return float(np.mean(distance < 2 * np.sin(np.radians(NEAR_DEG) / 2)))


def coverage_so_far(readings_uT: Array) -> float:
    """The coverage of an unfinished tumble, whose offset is not yet known."""
    middle, size = _extent(readings_uT)
    distance = np.linalg.norm(readings_uT - middle, axis=1)
    if _hardly_turns(middle, size) or np.median(distance) < size / 4:
        return 0.0
    return coverage(readings_uT[distance > size / 2] - middle)


def even_directions(count: int) -> Array:
    sphere = Sphere((0.0, 0.0, 0.0), 1.0)
    return sphere.scaled(sphere.surface_points(count))


def _refusal(cause: str, advice: str = _ADVICE) -> InputError:
    return InputError(f"These readings do not fix the sensor's ellipsoid: {cause}. {advice}")


def _require_enough(orientations: int) -> None:
    if orientations < MIN_ORIENTATIONS:
        raise _refusal(f"it takes {MIN_ORIENTATIONS} orientations or more, and there are {orientations}")


def _extent(readings: Array) -> tuple[Array, float]:
    """The readings' middle and half width, but for repeats and the most extreme, which may be spikes."""
    readings = readings[
        np.unique(np.round(readings * 4 / MIN_FIELD_uT) @ [1, 1e5, 1e10], return_index=True)[1]
    ]
    trimmed = min(1 + len(readings) // READINGS_PER_SPIKE, (len(readings) - 1) // 2)
    low, high = np.sort(readings, axis=0)[[trimmed, -1 - trimmed]]
    return (low + high) / 2, float((high - low).max() / 2)


def _hardly_turns(middle: Array, size: float) -> bool:
    return size < max(MIN_FIELD_uT, LEAST_TURN * float(np.linalg.norm(middle)))


def _orientations(points: Array) -> tuple[Array, Indices]:
    """Means over small cells, and their sizes, in order of arrival: a sensor left lying counts only once."""
    cells = np.floor(np.clip(points, -10, 10) / CELL) @ (30 / CELL) ** np.arange(3)
    _, first, cell, members = np.unique(cells, return_index=True, return_inverse=True, return_counts=True)
    means = np.stack([np.bincount(cell, column) / members for column in points.T], axis=1)
    order = np.argsort(first)
    return means[order], members[order]


def _matrix(parameters: Array) -> Array:
    return np.tensordot(parameters[3:], SYMMETRIC_TERMS, 1)


def _misfit(parameters: Array, points: Array) -> tuple[Array, Array]:
    """Distances from the ellipsoid, and their (n, 9) derivatives.

    They are taken among the readings: measured after the matrix, they would shrink as the ellipsoid grows.
    """
    matrix, centred = _matrix(parameters), points - parameters[:3]
    mapped = centred @ matrix
    length = np.maximum(np.linalg.norm(mapped, axis=1), 1e-12)
    direction = mapped / length[:, None]
    radius = abs(np.linalg.det(matrix)) ** (-1 / 3)
    # Taken on the ellipsoid: at the readings they would share their noise, which biases a partial tumble.
    stretch = np.einsum("ni,kij,nj->nk", direction, SYMMETRIC_TERMS, centred / length[:, None], optimize=True)
    return radius * (length - 1), radius * np.c_[-direction @ matrix, stretch]


def _fit(points: Array) -> Array:
    """The offset and the matrix that put `points` on the unit sphere: Gauss–Newton from the best sphere."""
    _require_enough(len(points))
    center = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], np.sum(points**2, axis=1))[0][:3]
    radius = np.linalg.norm(points - center, axis=1).mean()
    parameters = np.r_[center, np.ones(3) / radius, np.zeros(3)]
    for _ in range(MAX_ITERATIONS):
        misfit, slopes = _misfit(parameters, points)
        per_radius = slopes * np.r_[np.ones(3), np.full(6, parameters[3:6].mean() ** 2)]
        if np.linalg.eigvalsh(per_radius.T @ per_radius / len(points))[0] < MIN_SPREAD_OF_DIRECTIONS:
            raise _refusal("the sensor was turned about too few axes, or not far enough")
        step = np.linalg.lstsq(slopes, misfit)[0]
        parameters = parameters - step
        if np.abs(step).max() < 1e-10:
            return parameters
    raise _refusal("the readings do not lie on anything like a sphere")


def _fit_without_outliers(points: Array, kept: Mask) -> tuple[Array, Mask]:
    from scipy.special import stdtrit

    kept = kept.copy()
    while True:
        parameters = _fit(points[kept])
        misfit, slopes = _misfit(parameters, points[kept])
        freedom = len(misfit) - 10
        # Each reading is judged by the fit without it, since among few an outlier drags the fit along.
        leverage = np.sum(np.linalg.qr(slopes)[0] ** 2, axis=1)
        own = misfit**2 / np.maximum(1 - leverage, 1e-9)
        score = np.sqrt(own / np.maximum((misfit @ misfit - own) / freedom, 1e-14))
        outliers = score > max(-stdtrit(freedom, FALSE_ALARM / len(misfit)), score.max() / DROPPED_PER_ROUND)
        if not outliers.any() or kept.mean() < 1 - MAX_OUTLIER_SHARE:
            return parameters, kept
        kept[np.flatnonzero(kept)[outliers]] = False


def _covariance(misfit: Array, slopes: Array) -> Array:
    """That of least squares, widened where leaving out a stretch of time moves the fit by more than it says.

    The room's field wanders and the hand drifts, so the errors of neighbouring readings are alike. What they
    share may as well be the offset wandering, whose mean no fit can tell from the offset itself.
    """
    information, freedom = slopes.T @ slopes, len(misfit) - 9
    variance = float(misfit @ misfit) / (freedom - 2)  # that of Student's t: the scatter is itself estimated
    shared = 0.0
    if len(misfit) >= 4 * BLOCKS:
        shared = max(np.mean([np.mean(misfit[lag:] * misfit[:-lag]) for lag in SHARED_LAGS]), 0.0)
        moves = [
            np.linalg.lstsq(information - slopes[block].T @ slopes[block], slopes[block].T @ misfit[block])[0]
            for block in np.array_split(np.arange(len(misfit)), BLOCKS)
        ]
        variance = max(variance, sum(move @ information @ move for move in moves) / 9)
    return variance * np.linalg.inv(information) + np.diag(np.repeat([shared, 0.0], [3, 6]))


def _scaled_covariance(covariance: Array, offset_factor: float, matrix_factor: float) -> Array:
    factors = np.repeat([offset_factor, matrix_factor], [3, 6])
    return covariance * np.outer(factors, factors)


def _with_gain(iron: Iron, reference: Reference | None) -> Iron:
    """Scale to the reference. Without one the determinant stays 1, and the covariance says nothing of it."""
    terms = np.r_[np.zeros(3), np.diag(iron.matrix), iron.matrix[np.triu_indices(3, 1)]]
    gain = np.r_[np.zeros(3), np.einsum("ij,kji->k", np.linalg.inv(iron.matrix), SYMMETRIC_TERMS) / 3]
    if reference is None:
        keep_shape = np.eye(9) - np.outer(terms, gain)
        return replace(iron, covariance=keep_shape @ iron.covariance @ keep_shape.T)
    factor = reference.field_uT / iron.field_uT
    if max(factor, 1 / factor) > MAX_REFERENCE_MISMATCH:
        raise InputError(
            f"The sensor was turned in a field of about {iron.field_uT:.3g} µT, but the reference is "
            f"{reference.field_uT:g} µT. Check the units of both."
        )
    covariance = iron.covariance + np.outer(terms, terms) * reference.relative_error**2
    return replace(
        iron,
        matrix=iron.matrix * factor,
        covariance=_scaled_covariance(covariance, 1.0, factor),
        gain_error=float(np.sqrt(gain @ covariance @ gain)),
        field_uT=reference.field_uT,
        residual_uT=iron.residual_uT * factor,
    )
