"""Readings as a linear function of field coefficients and flaw weights, about the present estimate.

The readings are linear in the field but for |B| and the cubic term, and nearly linear in the flaws, whose
Jacobian depends on the field. So a few Gauss–Newton rounds converge.

A reading's miss of the fit to all the others follows from its block H of the hat matrix, with no refit
(Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4.2): it is (I − H)⁻¹ times its
whitened residual, and its covariance is (I − H)⁻¹.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from magmapper.fit.bayes.posterior import Posterior, System, normal_sums
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.physics.arrays import Array, Indices, Mask, chunks, spread_sample
from magmapper.physics.cores import in_parallel
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.sums import combined, combined_gradients
from magmapper.physics.measurement.model import MAGNITUDE, Rows, channel_values
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Readings

_BLOCK_VALUES = 600_000
"""Of the Jacobian at once: few enough to stay near the processor."""
_READINGS_AT_ONCE = 2500
_MOST_KEPT_VALUES, _BATCH_VALUES = 40_000_000, 12_000_000
"""Of the Jacobian. A larger one is worked out in batches, and again when it is needed."""
_LEAST_FREEDOM = 1e-12
_NEGLIGIBLE_LEVERAGE = 0.02
"""Where there are this few resolved weights per row, leaving a reading out changes nothing."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Fields and flaws.

    Attributes:
        bases: Of every field.
        coefficients: (basis size, fields).
        flaw_weights: (weights,) of a `FlawModel`.
    """

    bases: tuple[Basis, ...]
    coefficients: Array
    flaw_weights: Array


class Tangent(NamedTuple):
    """What an estimate predicts for n readings in c channels, and how that changes."""

    rows: Rows
    jacobian: Array
    """(n, c, weights)."""
    slopes: Array
    """(n, c, 3) by position."""


class LeftOut(NamedTuple):
    """For n readings in c channels. What was not measured is zero."""

    residuals: Array
    """(n, c) each reading less the fit."""
    misses: Array
    """(n, c) each reading less the fit to all the others."""
    doubt: Array
    """(n, c, c) the covariance of that fit there."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Reading i sees the sum over k of `mix[i, k]` times field k. All the fields use the same bases.

    The weights are the coefficients of each field in turn, then those of the flaws.
    """

    readings: Readings
    """As the probe gave them, with no probe calibration taken out."""
    mix: Array
    channels: Indices
    flaw_model: FlawModel
    bases: tuple[Basis, ...]

    @property
    def field_size(self) -> int:
        return self.mix.shape[1] * sum(basis.size for basis in self.bases)

    @cached_property
    def values(self) -> Array:
        """(n, c) in µT, with NaN where a channel was not measured."""
        return channel_values(self.readings)[:, self.channels]

    @cached_property
    def is_measured(self) -> Mask:
        return ~np.isnan(self.values)

    def select(self, which: Mask | Indices) -> "Problem":
        return replace(self, readings=self.readings.select(which), mix=self.mix[which])

    def estimate(self, weights: Array) -> Estimate:
        """Also of (weights, m) error modes, which gives coefficients of shape (basis size, fields, m)."""
        by_field = weights[: self.field_size].reshape(self.mix.shape[1], -1, *weights.shape[1:])
        return Estimate(self.bases, by_field.swapaxes(0, 1), weights[self.field_size :])

    def weights(self, estimate: Estimate) -> Array:
        """The inverse of `estimate`. The fields of an estimate in other bases are left out."""
        field = estimate.coefficients.T.ravel() if estimate.bases is self.bases else np.zeros(self.field_size)
        return np.r_[field, estimate.flaw_weights]

    def predict(self, estimate: Estimate, placement: Placement, mix: Array) -> tuple[Rows, Array]:
        """The rows that an estimate in any bases gives at any placement, and their (n, c, 3) slopes."""

        def field(places: Array) -> Array:
            each = combined(estimate.bases, places.reshape(-1, 3), estimate.coefficients)
            return np.einsum("neik,nk->nei", each.reshape(*places.shape, -1), mix)

        def gradient(places: Array) -> Array:
            each = combined_gradients(estimate.bases, places.reshape(-1, 3), estimate.coefficients)
            return np.einsum("neijk,nk->neij", each.reshape(*places.shape, 3, -1), mix)

        rows = Rows(self.flaw_model.instrument(estimate.flaw_weights), placement, self.channels, field)
        return rows, rows.slopes(gradient)

    def compare(self, estimate: Estimate) -> tuple[LeftOut, Array, Array]:
        """All the readings' residuals from an estimate that none of them sways, their slopes and |B|."""
        placement, residuals = Placement.of(self.readings), np.empty_like(self.values)
        slopes, strengths = np.empty((*residuals.shape, 3)), np.empty(len(residuals))

        def fill(part: slice) -> None:
            rows, slopes[part] = self.predict(estimate, placement.select(part), self.mix[part])
            residuals[part] = np.nan_to_num(self.values[part] - rows.predicted)
            strengths[part] = rows.strengths

        in_parallel(fill, list(chunks(len(residuals), _READINGS_AT_ONCE)))
        return (
            LeftOut(residuals, residuals, np.zeros((*residuals.shape, len(self.channels)))),
            slopes,
            strengths,
        )

    def scalings(self, weights: Array) -> Array:
        """(flaws,) the largest share by which each scales a reading."""
        some = spread_sample(len(self.readings), _READINGS_AT_ONCE)
        placement, values = Placement.of(self.readings).select(some), self.readings.values_uT[some]
        return self.flaw_model.scalings(weights[self.field_size :], placement, np.nan_to_num(values))

    def tangent(self, estimate: Estimate, placement: Placement, mix: Array) -> Tangent:
        """`predict`, with the Jacobian by this problem's weights."""
        rows, slopes = self.predict(estimate, placement, mix)
        directions = rows.directions * rows.response[:, :, None]
        seen = [basis.along(rows.places, directions) for basis in self.bases]
        by_field = (
            seen
            if (mix == 1).all() and mix.shape[1] == 1
            else [own * share[:, None, None] for share in mix.T for own in seen]
        )
        jacobian = np.concatenate([*by_field, self.flaw_model.jacobian(rows, slopes, placement)], axis=2)
        return Tangent(rows, jacobian, slopes)


class Linearisation:
    """A problem's own readings, whitened by their (n, c, c) `covariances`."""

    def __init__(self, problem: Problem, estimate: Estimate, covariances: Array) -> None:
        self._problem, self._estimate, self._origin = problem, estimate, problem.weights(estimate)
        self._colouring = np.linalg.cholesky(covariances)
        count, channels = problem.values.shape
        self.slopes, self.strengths = np.empty((count, channels, 3)), np.empty(count)
        log_determinant = 2 * float(np.log(np.einsum("nii->ni", self._colouring)).sum())
        self.system = System(self._origin, int(problem.is_measured.sum()), log_determinant)
        if problem.values.size * len(self._origin) < _MOST_KEPT_VALUES:
            jacobian, residuals = self._whitened(slice(0, count))
            self.system = replace(self.system, rows=(jacobian.reshape(residuals.size, -1), residuals.ravel()))
            return
        sums: Any = 0.0, 0.0, 0.0
        for _, jacobian, residuals in self._blocks():
            own = normal_sums(jacobian.reshape(residuals.size, -1), residuals.ravel())
            sums = tuple(total + more for total, more in zip(sums, own, strict=True))
        self.system = replace(self.system, sums=sums)

    def left_out(self, posterior: Posterior, *, exactly: bool = True) -> LeftOut:
        """How each reading compares with the fit, and with the fit to all the others.

        Unless `exactly`, the two are taken to be the same, which saves as much as the fit itself costs.
        """
        values, noise = self._problem.values, np.exp(posterior.log_noise)
        result = LeftOut(np.empty_like(values), np.empty_like(values), np.zeros_like(self._colouring))
        has_leverage = exactly and posterior.resolved.sum() > _NEGLIGIBLE_LEVERAGE * self.system.count
        if self.system.rows is None and not has_leverage and MAGNITUDE not in self._problem.channels:
            return self._problem.compare(self._problem.estimate(posterior.mean))[0]
        for part, jacobian, residuals in self._blocks():
            colouring, left = self._colouring[part], residuals - jacobian @ (posterior.mean - self._origin)
            result.residuals[part] = result.misses[part] = np.einsum("nij,nj->ni", colouring, left)
            if has_leverage:
                freedom, directions = np.linalg.eigh(
                    posterior.freedom(jacobian, part.start * values.shape[1])
                )
                freedom, outward = np.clip(freedom, _LEAST_FREEDOM, 1), colouring @ directions
                along = np.einsum("nij,ni->nj", directions, left) / freedom
                result.misses[part] = np.einsum("nij,nj->ni", outward, along)
                result.doubt[part] = (
                    noise * (outward * (1 / freedom - 1)[:, None]) @ outward.transpose(0, 2, 1)
                )
        return result

    def predictions(self, posterior: Posterior) -> tuple[Array, Array]:
        """For a posterior from other readings: the (n, c) misses in µT, and in standard deviations."""
        assert self.system.rows is not None
        jacobian, residuals = self.system.rows
        left = (residuals - jacobian @ (posterior.mean - self._origin)).reshape(self._problem.values.shape)
        variances = np.exp(posterior.log_noise) * (1 + posterior.variances(jacobian).reshape(left.shape))
        return np.einsum("nij,nj->ni", self._colouring, left), left / np.sqrt(variances)

    def _blocks(self) -> Iterator[tuple[slice, Array, Array]]:
        """Whitened Jacobians and residuals, a few readings at a time so that memory stays flat."""
        shape = self._problem.values.shape
        if self.system.rows is None:
            return ((part, *self._whitened(part)) for part in self._parts(shape[0], _BATCH_VALUES))
        jacobian, residuals = self.system.rows[0].reshape(*shape, -1), self.system.rows[1].reshape(shape)
        return ((part, jacobian[part], residuals[part]) for part in self._parts(shape[0], _BATCH_VALUES))

    def _parts(self, count: int, values: int) -> list[slice]:
        """Of `count` readings, each with about so many values in its Jacobian."""
        return list(chunks(count, max(values // (len(self._problem.channels) * len(self._origin)), 1)))

    def _whitened(self, batch: slice) -> tuple[Array, Array]:
        problem, placement = self._problem, Placement.of(self._problem.readings)
        residuals = np.empty_like(problem.values[batch])
        jacobian = np.empty((*residuals.shape, len(self._origin)))

        def fill(within: slice) -> None:
            part = slice(batch.start + within.start, batch.start + within.stop)
            whitening = np.linalg.inv(self._colouring[part]) * problem.is_measured[part, None]
            rows, raw, self.slopes[part] = problem.tangent(
                self._estimate, placement.select(part), problem.mix[part]
            )
            self.strengths[part], left = rows.strengths, np.nan_to_num(problem.values[part] - rows.predicted)
            if self._estimate.bases is not problem.bases:
                # The origin then has no field, so the estimate's share goes back into the residuals.
                left += rows.response * rows.sensed
            np.matmul(whitening, raw, out=jacobian[within])
            residuals[within] = np.einsum("nij,nj->ni", whitening, left)

        in_parallel(fill, self._parts(len(residuals), _BLOCK_VALUES))
        return jacobian, residuals
