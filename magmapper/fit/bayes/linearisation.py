"""Readings as a linear function of field coefficients and flaw weights, about the present estimate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from magmapper.fit.bayes.evidence import Normals, Posterior
from magmapper.fit.bayes.flaws import FlawModel
from magmapper.fit.models import Expansion, basis_fields
from magmapper.physics.arrays import Array, chunks
from magmapper.physics.bases import Basis
from magmapper.physics.readings import Readings

_BLOCK_POINTS = 1000
_MOST_KEPT_VALUES = 30_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    """Reading i sees the sum over k of `mix[i, k]` times field k. All the fields use the same bases.

    The weights are the coefficients of each field in turn, then those of the flaws.
    """

    readings: Readings
    """As the probe gave them, with no probe calibration taken out."""
    mix: Array
    bases: tuple[Basis, ...]
    flaw_model: FlawModel

    @property
    def field_size(self) -> int:
        return self.mix.shape[1] * sum(basis.size for basis in self.bases)

    def coefficients(self, weights: Array) -> Array:
        """(fields, basis size, ...) from (weights, ...)."""
        return weights[: self.field_size].reshape(self.mix.shape[1], -1, *weights.shape[1:])


class Linearisation:
    def __init__(self, problem: Problem, weights: Array, covariances: Array) -> None:
        self._problem, self._weights = problem, weights
        self._instrument = problem.flaw_model.instrument(weights[problem.field_size :])
        self._colouring = np.linalg.cholesky(covariances)
        count = len(problem.readings)
        self.gradients = np.empty((count, 3, 3))
        """How each reading changes with position."""
        self._keeps_blocks = 3 * count * len(weights) < _MOST_KEPT_VALUES
        self._kept: dict[int, tuple[Array, Array]] = {}

    @cached_property
    def normals(self) -> Normals:
        size = len(self._weights)
        gram, projection, misfit = np.zeros((size, size)), np.zeros(size), 0.0
        for _, design, residuals in self._blocks():
            gram += design.T @ design
            projection += residuals @ design
            misfit += residuals @ residuals
        log_determinant = 2 * np.log(np.einsum("nii->ni", self._colouring)).sum()
        return Normals(self._weights, gram, projection, misfit, 3 * len(self._colouring), log_determinant)

    def left_out(self, posterior: Posterior) -> tuple[Array, Array, Array]:
        """Each reading's residual, its miss of the fit of all the others, and that fit's covariance there."""
        misses, doubt = np.empty((len(self._colouring), 3)), np.empty_like(self._colouring)
        remainders, noise = np.empty_like(misses), np.exp(posterior.log_noise)
        modes = posterior.error_modes() / np.sqrt(noise)
        for part, design, residuals in self._blocks():
            spread = (design @ modes).reshape(-1, 3, modes.shape[1])
            leverage, directions = np.linalg.eigh(spread @ spread.transpose(0, 2, 1))
            leverage = np.clip(leverage, 0, 1 - 1e-12)
            left = (residuals - design @ (posterior.mean - self._weights)).reshape(-1, 3)
            remainders[part] = np.einsum("nij,nj->ni", self._colouring[part], left)
            outward = self._colouring[part] @ directions
            along = np.einsum("nij,ni->nj", directions, left) / (1 - leverage)
            misses[part] = np.einsum("nij,nj->ni", outward, along)
            doubt[part] = (
                noise * (outward * (leverage / (1 - leverage))[:, None]) @ outward.transpose(0, 2, 1)
            )
        return remainders, misses, doubt

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Whitened derivatives and residuals, a few readings at a time so that memory stays flat."""
        for part in chunks(len(self._colouring), _BLOCK_POINTS):
            block = self._kept.get(part.start)
            if block is None:
                design, residuals = self._linearise(part)
                whitening = np.linalg.inv(self._colouring[part])
                block = (
                    (whitening @ design).reshape(-1, design.shape[2]),
                    (whitening @ residuals[:, :, None]).ravel(),
                )
                if self._keeps_blocks:
                    self._kept[part.start] = block
            yield part, *block

    def _linearise(self, part: slice) -> tuple[Array, Array]:
        problem, instrument = self._problem, self._instrument
        readings, mix, probe = problem.readings.select(part), problem.mix[part], instrument.probe
        volume, count = problem.flaw_model.volume, len(readings)
        offsets = probe.offsets_mm if probe.offsets_mm.any() else probe.offsets_mm[:1]
        elements = (instrument.true_positions(readings.positions_mm, volume)[:, None] + offsets).reshape(
            -1, 3
        )
        members = basis_fields(problem.bases, elements).reshape(count, len(offsets), 3, -1)
        coefficients = problem.coefficients(self._weights)
        fields = np.einsum("neik,nk->nei", members @ coefficients.T, mix)
        gradients = np.zeros((count, len(offsets), 3, 3))
        for own, share in zip(coefficients, mix.T, strict=True):
            if own.any():
                slopes = Expansion(problem.bases, own).gradient(elements).reshape(gradients.shape)
                gradients += share[:, None, None, None] * slopes
        fields, gradients = (
            np.broadcast_to(fields, (count, 3, 3)),
            np.broadcast_to(gradients, (count, 3, 3, 3)),
        )
        self.gradients[part] = np.einsum("ij,nijk->nik", probe.matrix, gradients)
        sensed = np.einsum("ij,nij->ni", probe.matrix, fields)
        residuals = readings.field_uT - instrument.distort(
            sensed, readings.positions_mm, volume, readings.t_s
        )
        response = 1 + 3 * instrument.cubic_per_uT2 * sensed**2
        if readings.t_s is not None:
            response += instrument.drift_at(readings.t_s)[:, :1]
        seen = (probe.matrix[:, None] @ members)[:, :, 0] * response[:, :, None]
        by_field = [seen * share[:, None, None] for share in mix.T]
        by_flaw = problem.flaw_model.derivatives(readings, probe, fields, gradients)
        return np.concatenate([*by_field, by_flaw], axis=2), residuals
