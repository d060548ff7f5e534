"""The sensor's offset from four readings: as mounted, then turned over about its x, y and z axes."""

from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import Array, as_vectors, cross_matrix
from magmapper.physics.calibration.sensor_calibration import SYMMETRIC_TERMS, Iron

FLIPS = np.array([[1.0, 1.0, 1.0], [1.0, -1.0, -1.0], [-1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]])
"""The sign that each position gives each component."""
ANGLE_ERROR_DEG = 1.0
SOFT_IRON = 0.01
NOISE_RANGE = (1e-7, 1e-2)
"""Of the readings' size: where a noise that is not stated is looked for."""
USUAL_NOISE_uT = 0.03
"""That of a room, up to which it is looked for in any case."""
MAX_OFFSET_PER_FIELD = 20
"""Beyond this the "offset" is the room's field, read four times by a sensor that was never turned."""
NULLED_SIGMAS, NULLED_uT = 30.0, 1.0
"""A field may have been nulled for the flip. It then counts as this many times the noise, at most this."""
PLAIN_SIGMAS = 5.0
"""A field this far above the noise, and with the signs of `FLIPS`, shows that the sensor was turned."""
MAX_MISFIT = 8.0


def fit_flip(linear_uT: Array, noise_uT: Array | float | None = None, *, turns_proven: bool = False) -> Iron:
    """Soft iron and inexact turns spoil the offset in proportion to the field, so a weak field is best.

    `noise_uT` is one standard error, or (4, 3) of them. Left out, the readings' own misfit gives it.
    The errors of a turn by hand are allowed for, and widened if the four readings disagree by more.
    Unless `turns_proven`, four like readings are refused: the whole field would pass for the offset.
    """
    readings = as_vectors(linear_uT, "The flip's readings")
    if len(readings) != len(FLIPS):
        raise InputError(
            "A flip is four readings: as mounted, then turned half a turn from there about the sensor's "
            f"x, y and z axes. There are {len(readings)}."
        )
    least_uT, most_uT = np.multiply(NOISE_RANGE, max(np.abs(readings).max(), 1e-9))
    most_uT = max(most_uT, USUAL_NOISE_uT)
    noise = np.maximum(np.broadcast_to(most_uT if noise_uT is None else noise_uT, (4, 3)), least_uT)
    # The three turns may come in any order, as when the rig's axes were taken for the sensor's.
    orders = ([0, *order] for order in permutations((1, 2, 3)))
    order = min(orders, key=lambda order: _fit(readings[order], noise[order]).chi_square)
    readings, noise = readings[order], noise[order]
    if noise_uT is None:
        noise[:] = _likely_noise(readings, least_uT, most_uT)
    chi_square, _, iron = _fit(readings, noise)
    if chi_square > MAX_MISFIT**2:
        raise InputError(
            "These four readings are not those of half turns about x, y and z in a steady field. "
            "Start each turn from the mounted position, and keep the sensor in the same place."
        )
    is_turned = turns_proven or iron.field_uT > PLAIN_SIGMAS * noise.max()
    field_uT = max(iron.field_uT, min(NULLED_SIGMAS * noise.max(), NULLED_uT))
    if not is_turned and np.linalg.norm(iron.offset_uT) > MAX_OFFSET_PER_FIELD * field_uT:
        raise InputError(
            "The four readings hardly differ, so the sensor was not turned over, and its offset cannot be "
            "told from the field."
        )
    return iron


def with_offset_of(flip: Iron, earlier: Iron | None) -> Iron:
    """A flip sees no gain or soft iron, so those of an earlier tumble are kept."""
    if earlier is None or earlier.method == "flip":
        return flip
    covariance = flip.covariance.copy()
    covariance[3:, 3:] = earlier.covariance[3:, 3:]
    return replace(earlier, offset_uT=flip.offset_uT, covariance=covariance)


class _Fit(NamedTuple):
    chi_square: float
    """Reduced."""
    log_evidence: float
    iron: Iron


def _likely_noise(readings: Array, least_uT: float, most_uT: float) -> float:
    """The rms of the noise's posterior, for a prior that is even in its square root."""
    trials = np.geomspace(least_uT, most_uT, 30)
    evidence = np.array([_fit(readings, np.full((4, 3), noise)).log_evidence for noise in trials])
    return float(np.sqrt(np.average(trials**2, weights=np.sqrt(trials) * np.exp(evidence - evidence.max()))))


def _fit(readings: Array, noise_uT: Array) -> _Fit:
    """Generalised least squares for the offset and the field. The evidence is the restricted likelihood."""
    design = np.concatenate([np.c_[np.eye(3), np.diag(signs)] for signs in FLIPS])
    weight = np.linalg.inv(_errors(FLIPS * np.mean(FLIPS * readings, axis=0), noise_uT))
    covariance = np.linalg.inv(design.T @ weight @ design)
    solution = covariance @ design.T @ weight @ readings.ravel()
    misfit = readings.ravel() - design @ solution
    chi_square = float(misfit @ weight @ misfit / 6)
    whole = np.zeros((9, 9))
    whole[:3, :3] = covariance[:3, :3] * max(chi_square, 1.0)
    strength, residual = float(np.linalg.norm(solution[3:])), float(np.sqrt(np.mean(misfit**2)))
    log_evidence = (np.linalg.slogdet(weight)[1] + np.linalg.slogdet(covariance)[1] - 6 * chi_square) / 2
    return _Fit(
        chi_square, log_evidence, Iron("flip", solution[:3], np.eye(3), whole, None, strength, residual)
    )


def _errors(fields_uT: Array, noise_uT: Array) -> Array:
    """The (12, 12) covariance of the readings."""
    from scipy.linalg import block_diag

    turning = block_diag(*[cross_matrix(field) for field in fields_uT]) * np.radians(ANGLE_ERROR_DEG)
    soft_iron = np.einsum("kij,nj->nik", SYMMETRIC_TERMS, fields_uT).reshape(12, 6) * SOFT_IRON
    return np.diag(noise_uT.ravel() ** 2) + turning @ turning.T + soft_iron @ soft_iron.T
