"""Readings as a linear function of field coefficients and flaw weights, about the present estimate.

The readings are nearly linear in each, so a few Gauss–Newton rounds converge.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from magmapper.fit.bayes import posterior as linear
from magmapper.fit.flaws.catalogue import ByFlaw, FlawModel, flaw_jacobian
from magmapper.fit.flaws.flaw import Flaw
from magmapper.physics.arrays import Array, Indices, Mask, chunks, spread_sample
from magmapper.physics.cores import in_parallel
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.misalignment import Misalignment
from magmapper.physics.fields.sums import combined, combined_gradients
from magmapper.physics.measurement.model import MAGNITUDE, Rows, channel_values, gain_sensitivity
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.readings import Readings

_BLOCK_VALUES, _FEWEST_AT_ONCE = 1_000_000, 64
"""Of the Jacobian at once: few enough to stay near the processor."""
_MOST_KEPT_VALUES, _BATCH_VALUES = 14_000_000, 8_000_000
"""Of the Jacobian. A larger one is summed in batches."""
_READINGS_AT_ONCE = 2500
_SUSPECT = 3.0
"""In standard deviations of the noise. No lesser residual is ever taken for an outlier."""
SETTLED, VALUES_TO_VERIFY = 0.1, 600
"""The share of the noise by which the linear model may err, and on how many values that is judged."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Fields and flaws.

    Attributes:
        bases: Of every field.
        coefficients: (basis size, fields).
        flaws: The weights of each that is not zero.
    """

    bases: tuple[Basis, ...]
    coefficients: Array
    flaws: ByFlaw = field(default_factory=dict)

    @cached_property
    def of_slopes(self) -> Array:
        """The coefficients without a pose's last step, which hardly changes a slope and costs much."""
        is_step = [isinstance(basis, Misalignment) for basis in self.bases]
        return self.coefficients * ~np.repeat(is_step, [basis.size for basis in self.bases])[:, None]


class Tangent(NamedTuple):
    """What an estimate predicts for n readings in c channels, and how that changes."""

    rows: Rows
    jacobian: Array
    """(n, c, weights)."""
    slopes: Array
    """(n, c, 3) by position."""


class Comparison(NamedTuple):
    """Of n readings in c channels with a fit. What was not measured is zero."""

    residuals: Array
    """(n, c) each reading less the fit."""
    misses: Array
    """(n, c) each value less the fit to all the others."""
    doubt: Array
    """(n, c) the variance of that fit there."""
    slopes: Array
    """(n, c, 3) of the readings by position."""
    strengths: Array
    """(n,) |B|."""


@dataclass(frozen=True, eq=False)
class Problem:
    """Reading i sees the sum over k of `mix[i, k]` times field k. All the fields use the same bases.

    The weights are the coefficients of each field in turn, then those of each of `flaws`.
    """

    readings: Readings
    """As the probe gave them, with no probe calibration taken out."""
    mix: Array
    channels: Indices
    flaw_model: FlawModel
    bases: tuple[Basis, ...] = ()
    flaws: tuple[Flaw, ...] = ()

    @property
    def field_size(self) -> int:
        return self.mix.shape[1] * sum(basis.size for basis in self.bases)

    @cached_property
    def columns(self) -> dict[Flaw, slice]:
        """Where each flaw's weights are."""
        ends = self.field_size + np.cumsum([len(flaw.modes) for flaw in self.flaws], dtype=int)
        return {flaw: slice(end - len(flaw.modes), end) for flaw, end in zip(self.flaws, ends, strict=True)}

    @property
    def size(self) -> int:
        return self.field_size + sum(len(flaw.modes) for flaw in self.flaws)

    @cached_property
    def values(self) -> Array:
        """(n, c) in µT, with NaN where a channel was not measured."""
        return channel_values(self.readings)[:, self.channels]

    @cached_property
    def is_measured(self) -> Mask:
        return ~np.isnan(self.values)

    def select(self, which: Mask | Indices) -> "Problem":
        return replace(self, readings=self.readings.select(which), mix=self.mix[which])

    def less(self, residuals: Array) -> "Problem":
        """With these (n, c) taken from its values."""
        values = channel_values(self.readings)
        values[:, self.channels] -= residuals
        magnitudes = values[:, MAGNITUDE] if MAGNITUDE in self.channels else None
        return replace(
            self, readings=replace(self.readings, values_uT=values[:, :3], magnitude_uT=magnitudes)
        )

    def sample(self, most_values: int) -> Indices:
        """Readings with up to so many values."""
        return spread_sample(len(self.readings), most_values // len(self.channels))

    def by_field(self, weights: Array) -> Array:
        """(basis size, fields, ...) from (weights, ...)."""
        fields = self.mix.shape[1]
        return (
            weights[: self.field_size]
            .reshape(fields, self.field_size // fields, *weights.shape[1:])
            .swapaxes(0, 1)
        )

    def estimate(self, weights: Array, held: ByFlaw | None = None) -> Estimate:
        """Flaws that are `held` need no columns."""
        flaws = {flaw: weights[own] for flaw, own in self.columns.items() if weights[own].any()}
        return Estimate(self.bases, self.by_field(weights), {**(held or {}), **flaws})

    def joined(self, by_flaw: ByFlaw) -> Array:
        """Values for the flaws' weights, side by side. What is not given is zero."""
        return np.concatenate([[], *(by_flaw.get(flaw, np.zeros(len(flaw.modes))) for flaw in self.flaws)])

    def rows(self, estimate: Estimate, placement: Placement, mix: Array) -> Rows:
        """What an estimate in any bases gives at any placement."""

        def field(places: Array) -> Array:
            each = combined(estimate.bases, places.reshape(-1, 3), estimate.coefficients)
            return np.einsum("neik,nk->nei", each.reshape(*places.shape, -1), mix)

        return Rows(self.flaw_model.instrument(estimate.flaws), placement, self.channels, field)

    def predict(self, estimate: Estimate, placement: Placement, mix: Array) -> tuple[Rows, Array]:
        """The `rows`, and their (n, c, 3) slopes."""

        def gradient(places: Array) -> Array:
            each = combined_gradients(estimate.bases, places.reshape(-1, 3), estimate.of_slopes)
            return np.einsum("neijk,nk->neij", each.reshape(*places.shape, 3, -1), mix)

        rows = self.rows(estimate, placement, mix)
        return rows, rows.slopes(gradient)

    def compare(self, estimate: Estimate, known_slopes: Array | None = None) -> Comparison:
        """With an estimate that no single reading sways."""
        placement, residuals = Placement.of(self.readings), np.empty_like(self.values)
        slopes = np.empty((*residuals.shape, 3)) if known_slopes is None else known_slopes
        strengths = np.empty(len(residuals))

        def fill(part: slice) -> None:
            if known_slopes is None:
                rows, slopes[part] = self.predict(estimate, placement.select(part), self.mix[part])
            else:
                rows = self.rows(estimate, placement.select(part), self.mix[part])
            residuals[part] = np.nan_to_num(self.values[part] - rows.predicted)
            strengths[part] = rows.strengths

        in_parallel(fill, list(chunks(len(residuals), _READINGS_AT_ONCE)))
        return Comparison(residuals, residuals, np.zeros_like(residuals), slopes, strengths)

    def doubt(self, posterior: linear.Posterior, estimate: Estimate, pulls: Array) -> Array:
        """(n, c) variances of the fit, at those readings whose residuals are the most `pulls` of their noise.

        A large residual is no outlier where the fit is unsure. Elsewhere the variance is left at zero, since
        it costs as much as the fit.
        """
        worst, doubt = np.abs(pulls).max(axis=1), np.zeros(pulls.shape)
        some = np.argsort(-worst)[: min(int(np.sum(worst > _SUSPECT)), _BLOCK_VALUES // self.size)]
        if len(some):
            jacobian = self.tangent(
                estimate, Placement.of(self.readings.select(some)), self.mix[some]
            ).jacobian
            doubt[some] = posterior.variances(jacobian.reshape(-1, self.size)).reshape(len(some), -1)
        return doubt * posterior.noise * self.is_measured

    def tangent(self, estimate: Estimate, placement: Placement, mix: Array) -> Tangent:
        """`predict`, with the Jacobian by this problem's weights."""
        rows, slopes = self.predict(estimate, placement, mix)
        seen = [basis.along(rows.places, rows.by_field) for basis in self.bases]
        if mix.shape[1] > 1 or (mix != 1).any():
            seen = [own * share[:, None, None] for share in mix.T for own in seen]
        jacobian = np.concatenate([*seen, flaw_jacobian(self.flaws, rows, slopes, placement)], axis=2)
        return Tangent(rows, jacobian, slopes)

    def scaling_slopes(self, flaw: Flaw, leverage: Array) -> Array:
        """∂(½ log det K)/∂w through a flaw's scaling of the rows, whose (n, c) leverage is given.

        With the field integrated out, the readings' covariance K depends on the flaws. Gauss–Newton steps
        leave that out, and so favour a flaw that scales the readings up, since a smaller field then does. If
        row i is scaled by gᵢ, the slope is Σ Hᵢᵢ ∂log gᵢ/∂w.
        """
        each = [
            gain_sensitivity(part, self.channels, np.nan_to_num(self.values)) for part in flaw.part.split("+")
        ]
        by_reading = np.einsum("nc,ncp->np", leverage, np.concatenate(each, axis=2))
        if not by_reading.any():
            return np.zeros(len(flaw.modes))
        return np.tensordot(flaw.linear_modes, flaw.regressor(Placement.of(self.readings)).T @ by_reading, 2)

    def parts(self, count: int, values: int = _BLOCK_VALUES) -> list[slice]:
        """Of `count` readings, each with about so many values in its Jacobian."""
        return list(chunks(count, max(values // (len(self.channels) * self.size), _FEWEST_AT_ONCE)))


class Linearisation:
    """A problem's readings, each divided by its standard deviation in the (n, c) `sigmas`.

    `widths` are those of the prior, and serve only to find an origin for rows that are too many to hold.
    """

    system: linear.System

    def __init__(self, problem: Problem, estimate: Estimate, sigmas: Array, widths: Array) -> None:
        self.problem, self._estimate, self._sigmas = problem, estimate, sigmas
        count, self._whitening = len(sigmas), problem.is_measured / sigmas
        self._slopes, self._strengths = np.empty((*sigmas.shape, 3)), np.empty(count)
        if sigmas.size * problem.size < _MOST_KEPT_VALUES:
            self.system = self._whitened(np.arange(count))
            return
        origin = self._whitened(problem.sample(_BATCH_VALUES // problem.size)).posterior(widths, 1.0).mean
        self.system = sums = linear.Sums(origin, int(problem.is_measured.sum()))
        for batch in problem.parts(count, _BATCH_VALUES):
            sums.add(self._whitened(np.arange(batch.start, batch.stop)))

    def compare(self, posterior: linear.Posterior, estimate: Estimate) -> Comparison:
        """A value's miss follows from its leverage h with no refit: it is the residual over 1 − h.

        See Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4.2.
        """
        if not isinstance(self.system, linear.Rows):
            residuals, variances = self._residuals_afresh(posterior, estimate), self._sigmas**2
            doubt = self.problem.doubt(
                posterior, self._estimate, residuals / self._sigmas / posterior.noise**0.5
            )
            return self._left_out(residuals, doubt / variances / posterior.noise, posterior.noise)
        shape = self._sigmas.shape
        residuals = self._sigmas * (self.system.values - self.system.design @ posterior.mean).reshape(shape)
        return self._left_out(residuals, posterior.leverage().reshape(shape), posterior.noise)

    def _left_out(self, residuals: Array, leverage: Array, noise: float) -> Comparison:
        freedom = np.clip(1 - leverage, 1e-9, 1)
        doubt = noise * self._sigmas**2 * (1 / freedom - 1)
        return Comparison(residuals, residuals / freedom, doubt, self._slopes, self._strengths)

    def _residuals_afresh(self, posterior: linear.Posterior, estimate: Estimate) -> Array:
        """The estimate's own residuals come quicker, and stand in for the linear model's if they agree."""
        problem = self.problem

        def whitened_residuals(readings: Indices) -> Array:
            rows = self._whitened(readings)
            return (rows.values - rows.design @ posterior.mean).reshape(len(readings), -1)

        seen, some = problem.compare(estimate, self._slopes), problem.sample(VALUES_TO_VERIFY)
        errors = whitened_residuals(some) - seen.residuals[some] / self._sigmas[some]
        if np.mean(errors**2) < SETTLED**2 * posterior.noise:
            return seen.residuals
        batches = [np.arange(one.start, one.stop) for one in problem.parts(len(self._sigmas), _BATCH_VALUES)]
        return self._sigmas * np.concatenate([whitened_residuals(batch) for batch in batches])

    def _whitened(self, readings: Indices) -> linear.Rows:
        problem, placement = self.problem, Placement.of(self.problem.readings)
        values = np.empty((len(readings), len(problem.channels)))
        design, flaws = np.empty((*values.shape, problem.size)), problem.joined(self._estimate.flaws)

        def fill(part: slice) -> None:
            own = readings[part]
            rows, jacobian, self._slopes[own] = problem.tangent(
                self._estimate, placement.select(own), problem.mix[own]
            )
            self._strengths[own] = rows.strengths
            linear_part = np.vecdot(rows.by_field, rows.fields) + jacobian[:, :, problem.field_size :] @ flaws
            values[part] = (
                np.nan_to_num(problem.values[own] - rows.predicted + linear_part) * self._whitening[own]
            )
            np.multiply(jacobian, self._whitening[own, :, None], out=design[part])

        in_parallel(fill, problem.parts(len(readings)))
        return linear.Rows(
            design.reshape(values.size, -1), values.ravel(), int(problem.is_measured[readings].sum())
        )
