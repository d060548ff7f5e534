"""What a finished fit knows: fields with their errors, the instrument, and the readings that do not fit.

Where several models have shares pₖ, the mean is μ = Σ pₖ μₖ and the covariance Σ pₖ (Cₖ + (μₖ − μ)(μₖ − μ)ᵀ),
so their disagreement is in the error bars.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from magmapper.fit.bayes.linearisation import Problem
from magmapper.fit.bayes.solver import Solver
from magmapper.fit.bayes.uncertainty import SAMPLING, ErrorModes, error_modes
from magmapper.fit.bayes.validation import Validation
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.flaw import Flaw
from magmapper.fit.maps.models import Expansion
from magmapper.physics.arrays import Array, Mask, spread_sample, unit_vectors
from magmapper.physics.fields.poles import PoleLayer
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.instrument import Instrument
from magmapper.physics.measurement.model import scatter
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.measurement.probe import ProbeCalibration
from magmapper.physics.readings import Readings

_CLEAR_OF_POLES = 0.5
"""The share of the shallowest layer's depth to which a map may reach beyond the readings."""
_SLAB_GROWTH, _SLAB_ERROR = 3.0, 0.02
"""A slab ends where the error is both this many times that in its plane, and this share of the variation."""
_THICKEST_SLAB = 0.5
"""As a share of the volume's middle half side."""
_MOST_TO_SIZE_BY, _IN_PLANE = 2000, 300
"""The readings at which to size a flaw, and the error in a plane."""


@dataclass(frozen=True, eq=False)
class FittedFlaw:
    """A flaw that the fit corrects.

    Attributes:
        flaw: Which.
        values: (k, part size), as fitted.
        largest_uT: The most that it changes a reading.
        rms_uT: The rms change.
        spread_uT: The same about its mean.
        log_odds: In its favour.
        excess: Its rms size, in units of the size that was expected.
    """

    flaw: Flaw
    values: Array
    largest_uT: float
    rms_uT: float
    spread_uT: float
    log_odds: float
    excess: float


@dataclass(frozen=True, eq=False)
class BayesFit:
    """Attributes:
    readings: Those fitted.
    volume: That the fit was asked for. `coverage` says where it holds.
    extent: Of the readings.
    fits: Each model's share and its fit, the best first.
    validation: The outcome of the fit's test of itself.
    inner_source_odds: The log odds of sources inside the volume, against this fit.
    is_hull_only: There are sources in the volume, outside the hull of the readings.
    has_all_modes: No error modes are to be mixed into fewer.
    """

    readings: Readings
    volume: Volume
    extent: Extent
    fits: list[tuple[float, Solver]]
    validation: Validation | None
    inner_source_odds: float
    is_hull_only: bool
    has_all_modes: bool

    @property
    def solver(self) -> Solver:
        """The best model's fit."""
        return self.fits[0][1]

    @property
    def is_wild(self) -> Mask:
        return self.solver.noise.is_wild

    @property
    def residuals_uT(self) -> Array:
        """(n, channels): each reading minus the fit. What was not measured is zero."""
        return self.solver.left_out.residuals

    @property
    def misses_uT(self) -> Array:
        """(n, channels): each reading minus its prediction from all the others."""
        return self.solver.left_out.misses

    @cached_property
    def instrument(self) -> Instrument:
        problem, errors = self._problem, self._errors
        modes = errors.modes[problem.field_size :, errors.field_only :]
        instrument = problem.flaw_model.instrument(self._weights[problem.field_size :], modes)
        return replace(instrument, scatter=self.solver.noise.of_new)

    @cached_property
    def flaws(self) -> list[FittedFlaw]:
        """Those that the fit corrects."""
        solver, problem = self.solver, self.solver.problem
        model, weights = problem.flaw_model, solver.estimate.flaw_weights
        some = problem.select(spread_sample(len(problem.readings), _MOST_TO_SIZE_BY))
        jacobian = (
            replace(some, bases=()).tangent(solver.estimate, Placement.of(some.readings), some.mix).jacobian
        )
        odds, excesses, fitted = solver.flaw_evidence.log_odds(solver.present), solver.flaw_sizes(), []
        for index in np.flatnonzero(solver.present).tolist():
            own = model.owners == index
            effect = np.where(some.is_measured, jacobian[:, :, own] @ weights[own], np.nan)
            changes = np.linalg.norm(np.nan_to_num(effect), axis=1)
            sizes = (
                changes.max(),
                np.sqrt(np.mean(changes**2)),
                np.sqrt(np.ma.masked_invalid(effect).var(axis=0).sum()),
                odds[index],
                excesses[index],
            )
            fitted.append(FittedFlaw(model.flaws[index], model.values(index, weights), *map(float, sizes)))
        return fitted

    @cached_property
    def coverage(self) -> Coverage:
        """Where the map holds."""
        depths = [basis.depth_mm for basis in self._problem.bases if isinstance(basis, PoleLayer)]
        reach_mm = _CLEAR_OF_POLES * min(depths, default=np.inf)
        if len(self.extent.across):
            return self._slab(reach_mm)
        if self.is_hull_only:
            return Coverage.near(self.volume, self.extent.points, reach_mm)
        return self.extent.coverage(self.volume)

    def model(self, mix: Array | None = None) -> Expansion:
        """The sum of the fitted fields in the proportions `mix`."""
        problem, shares = self._problem, np.ones(1) if mix is None else mix
        modes = np.einsum("pkm,k->pm", problem.estimate(self._errors.modes).coefficients, shares)
        return Expansion(problem.bases, problem.estimate(self._weights).coefficients @ shares, modes)

    def error_causes(self) -> dict[str, Mask]:
        """Which of the model's error modes come from each cause."""
        causes = self._errors.causes
        return {str(cause): causes == cause for cause in dict.fromkeys(causes)}

    def probe_calibration(self) -> ProbeCalibration:
        modes = self.instrument.probe_errors()
        return ProbeCalibration(self.instrument.probe, modes @ modes.T)

    def foresee(self, placement: Placement) -> tuple[Array, Array, Array]:
        """For n new readings of a single field, in the c channels fitted and before any probe calibration.

        Returns:
            Their (n, c) expected values, the (n, c, m) error modes of those, in step with the model's, and
            the (n, c, c) covariances of their own noise.
        """
        problem = self._problem
        tangent = problem.tangent(problem.estimate(self._weights), placement, np.ones((len(placement), 1)))
        modes = tangent.jacobian.reshape(-1, len(self._weights)) @ self._errors.modes
        noise = scatter(self.solver.noise.of_new, problem.channels, tangent.slopes, tangent.rows.strengths)
        return tangent.rows.predicted, modes.reshape(*tangent.jacobian.shape[:2], -1), noise

    def _slab(self, reach_mm: float) -> Coverage:
        def error_uT(at: Array) -> float:
            return float(np.sqrt(np.mean(self._measured_variances(at))))

        extent = self.extent
        in_plane = extent.points[spread_sample(len(extent.points), _IN_PLANE)]
        most_uT = max(_SLAB_GROWTH * error_uT(in_plane), _SLAB_ERROR * self.solver.variation)
        thickest_mm = max(_THICKEST_SLAB * float(np.median(self.volume.half_size_mm)), extent.spacing_mm)
        return extent.slab(lambda at: error_uT(at) < most_uT, min(extent.spacing_mm + reach_mm, thickest_mm))

    def _measured_variances(self, points: Array) -> Array:
        """(n, channels) of the field along what the probe measures, at the first setting."""
        problem = self._problem
        model = self.model(problem.mix[0])
        assert model.error_modes is not None
        field, modes = model.field(points), model.combine(points, model.error_modes)
        along = unit_vectors(field)
        return np.sum(
            np.concatenate([modes, along[:, None] @ modes], axis=1)[:, problem.channels] ** 2, axis=2
        )

    @cached_property
    def _problem(self) -> Problem:
        """With the bases of all the models side by side."""
        return replace(self.solver.problem, bases=tuple(b for _, fit in self.fits for b in fit.problem.bases))

    def _embedded(self, each: list[Array]) -> list[Array]:
        """Each model's (weights, m) columns, in the weights of `_problem`."""
        estimates = [fit.problem.estimate(own) for (_, fit), own in zip(self.fits, each, strict=True)]
        fields = [
            block_diag(*[own.coefficients[:, k] for own in estimates])
            for k in range(self._problem.mix.shape[1])
        ]
        joined = np.concatenate([*fields, np.hstack([own.flaw_weights for own in estimates])])
        return np.split(joined, np.cumsum([own.shape[1] for own in each])[:-1], axis=1)

    @cached_property
    def _means(self) -> Array:
        """(weights, models)."""
        return np.hstack(self._embedded([fit.problem.weights(fit.estimate)[:, None] for _, fit in self.fits]))

    @cached_property
    def _weights(self) -> Array:
        return self._means @ [share for share, _ in self.fits]

    @cached_property
    def _errors(self) -> ErrorModes:
        widening = self.validation.widening if self.validation else 1.0
        each = [error_modes(fit, widening, exact=self.has_all_modes) for _, fit in self.fits]
        if len(each) == 1:
            return each[0]
        roots = np.sqrt([share for share, _ in self.fits])
        modes = self._embedded([root * own.modes for root, own in zip(roots, each, strict=True)])
        causes = np.concatenate([*[own.causes for own in each], [SAMPLING] * len(each)])
        is_later = [np.arange(len(own.causes)) >= own.field_only for own in each]
        order = np.argsort(np.concatenate([*is_later, [True] * len(each)]), kind="stable")
        every = np.hstack([*modes, roots * (self._means - self._weights[:, None])])
        return ErrorModes(every[:, order], causes[order], sum(own.field_only for own in each))
