"""Where a reading is worth most, and what error a set of points will leave.

This is Bayesian I-optimal design (Chaloner and Verdinelli, Statistical Science 10, 273). With standard normal
unknowns that show in the map as G and in whitened readings as J, the mean square error of the map is
tr G (I + JᵀJ)⁻¹ Gᵀ. It does not depend on what the readings will be, but it does trust the prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from magmapper.fit.bayes.fitting import energised_coils
from magmapper.fit.bayes.linearisation import Estimate, Problem
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.fit.flaws.flaw import Setup
from magmapper.maps.models import Expansion
from magmapper.physics.arrays import Array, Indices, random_signs
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.geometry.outline import FEWEST_POINTS
from magmapper.physics.measurement.model import COMPONENTS
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.measurement.probe import Tolerances
from magmapper.physics.priors import FieldScale, Prior
from magmapper.physics.readings import Context, Readings
from magmapper.progress import stage

VOLUME_POINTS = 400
_ROOM_uT = 50.0
_ROOM_VARIATION, _COIL_VARIATION = 0.03, 0.15
"""Over the volume, as shares of the field: what is assumed before anything is measured."""
_MOST_TO_EXCHANGE = 80
_ORDER = 12
"""Beyond it, the prior leaves nothing above the noise."""
_MEAN_OVER_RMS = np.sqrt(8 / (3 * np.pi))
"""For the length of a vector of three equal Gaussian errors. Unequal ones give less."""


@dataclass(frozen=True, eq=False)
class Design:
    """How m independent, standard normal unknowns show in the map and in readings that could be taken."""

    in_map: Array
    """(points spread through the volume, 3, m) in µT."""
    in_readings: Array
    """(candidates, 3, m), in units of each reading's noise."""

    def remaining(self, taken: Indices) -> Array:
        """(points, 3, m): the map's error modes after readings at these candidates."""
        rows = self.in_readings[taken].reshape(-1, self.in_map.shape[2])
        precision = rows.T @ rows
        precision += np.diag(1 + 1e-13 * precision.diagonal())
        flat = self.in_map.reshape(-1, len(precision))
        return solve_triangular(cholesky(precision, lower=True), flat.T, lower=True).T.reshape(
            self.in_map.shape
        )

    def error_uT(self, taken: Indices) -> float:
        """The expected mean vector error over the volume."""
        return float(_MEAN_OVER_RMS * np.linalg.norm(self.remaining(taken), axis=(1, 2)).mean())

    def gains(self, taken: Indices) -> Array:
        """How much a reading at each candidate would take off the square error, after those `taken`."""
        search = _Exchange(self)
        for index in taken:
            search.change(index, +1)
        return search.gains()

    def choose(self, count: int) -> Indices:
        """The `count` candidates that leave the least mean square error."""
        search, chosen = _Exchange(self), []
        for _ in range(count):
            chosen.append(search.best())
            search.change(chosen[-1], +1)
        # Early choices were made without knowing of the later ones.
        for turn in range(3 * count if 1 < count <= _MOST_TO_EXCHANGE else 0):
            search.change(chosen[turn % count], -1)
            chosen[turn % count] = search.best()
            search.change(chosen[turn % count], +1)
        return np.array(chosen, dtype=np.intp)


class _Exchange:
    """Keeps the covariance of the unknowns with every candidate up to date as readings come and go."""

    def __init__(self, design: Design) -> None:
        flat = design.in_map.reshape(-1, design.in_map.shape[2])
        # In these directions, the mean square error is a weighted sum of the unknowns' variances.
        importance, directions = np.linalg.eigh(flat.T @ flat)
        self._importance = np.sqrt(np.maximum(importance, 0))
        self._rows = design.in_readings @ directions
        self._covariance = self._rows.copy()
        self._is_taken = np.zeros(len(self._rows), dtype=bool)

    def change(self, index: int, sign: int) -> None:
        own = self._covariance[index].copy()
        gain = np.linalg.solve(sign * np.eye(len(own)) + own @ self._rows[index].T, own)
        flat = self._covariance.reshape(-1, own.shape[1])
        flat -= (flat @ self._rows[index].T) @ gain
        self._is_taken[index] = sign > 0

    def best(self) -> int:
        return int(np.argmax(self.gains()))

    def gains(self) -> Array:
        weighted = self._covariance * self._importance
        surprise = np.eye(self._rows.shape[1]) + self._covariance @ self._rows.transpose(0, 2, 1)
        gains = np.einsum("nii->n", np.linalg.solve(surprise, weighted @ weighted.transpose(0, 2, 1)))
        return np.where(self._is_taken, -np.inf, gains)


def design_before_measuring(
    context: Context, candidates: Array, noise_uT: float, field_uT: float = 0.0
) -> Design:
    """For the strongest coil setting. `field_uT` is the field expected of coils that are not described."""
    volume = context.volume
    assert volume is not None
    each = (setting.currents_A for setting in context.settings)
    currents = max(each, key=lambda own: sum(i**2 for i in own.values()), default={})
    coils = energised_coils(context, volume, [currents])
    bases = (Harmonics.around(volume, _ORDER), *coils)
    unexplained = 0.0 if coils else field_uT
    variation = np.hypot(_ROOM_VARIATION * _ROOM_uT, _COIL_VARIATION * unexplained)
    scale = FieldScale(max(_ROOM_uT, unexplained), variation, currents)
    prior = Prior.joined([basis.prior(scale) for basis in bases])
    widths = prior.widths(np.zeros(prior.loadings.shape[1]))
    # A flaw's effect depends on the field, so take a likely one.
    likely = widths * random_signs(len(widths), 1)[:, 0]
    likely[:3] = max(_ROOM_uT, unexplained) / np.sqrt(3)
    likely[bases[0].size :] = [w for c in coils for w in np.eye(c.size)[0] * currents[c.coil.name]]
    filling = volume.even_points(VOLUME_POINTS)
    expected = Readings(filling, Expansion(bases, likely).field(filling), context=context)
    flaws = FlawModel(Setup(expected, volume))
    tolerated = tuple(flaw for flaw in flaws.flaws if flaw.is_tolerated)
    problem = Problem(expected, np.ones((len(filling), 1)), COMPONENTS, flaws, bases, tolerated)
    tangent = problem.tangent(
        Estimate(bases, likely[:, None]), Placement(candidates), np.ones((len(candidates), 1))
    )
    smear = (context.tolerances or Tolerances()).position_mm * np.linalg.norm(tangent.slopes, axis=2)
    noise = np.hypot(max(noise_uT, 1e-5 * widths.max()), smear)
    in_readings = tangent.jacobian / noise[:, :, None]
    in_readings[:, :, : len(widths)] *= widths
    return Design(
        np.pad(
            np.concatenate([basis.fields(filling) for basis in bases], axis=2) * widths,
            [(0, 0), (0, 0), (0, problem.size - problem.field_size)],
        ),
        in_readings,
    )


@stage("Choosing the points")
def optimal_points(
    context: Context, candidates: Array, count: int, *, noise_uT: float, field_uT: float = 0.0
) -> Indices:
    """The indices of the `count` candidates that minimise the predicted error over the volume."""
    return design_before_measuring(context, candidates, noise_uT, field_uT).choose(count)


def predicted_error_uT(
    context: Context, points: Array, *, noise_uT: float, field_uT: float = 0.0
) -> float | None:
    """The mean vector error over the volume, apart from the sensor's common errors. None for too few
    points."""
    if len(points) < FEWEST_POINTS:
        return None
    return design_before_measuring(context, points, noise_uT, field_uT).error_uT(np.arange(len(points)))
