"""What a finished fit knows: fields with their errors, the instrument, and the readings that do not fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from magmapper.fit.bayes.inference import Inference
from magmapper.fit.bayes.patchwork import Patchwork
from magmapper.fit.bayes.solution import Solution
from magmapper.fit.bayes.uncertainty import ErrorModes, error_modes
from magmapper.fit.bayes.validation import Validation, validate
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.catalogue import flaw_jacobian
from magmapper.fit.flaws.flaw import Flaw
from magmapper.maps.models import Expansion
from magmapper.physics.arrays import Array, Indices, Mask, spread_sample, unit_vectors
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.instrument import Instrument
from magmapper.physics.measurement.model import scatter
from magmapper.physics.measurement.placement import Placement
from magmapper.physics.measurement.probe import ProbeCalibration
from magmapper.physics.readings import Readings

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
        std_largest_uT: The standard error of that.
        rms_uT: The rms change.
        spread_uT: The same about its mean.
        log_odds: In its favour.
        excess: Its rms size, in units of the size that was expected.
    """

    flaw: Flaw
    values: Array
    largest_uT: float
    std_largest_uT: float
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
    inference: As it ended.
    has_all_modes: No error modes are to be mixed into fewer.
    """

    readings: Readings
    volume: Volume
    extent: Extent
    inference: Solution
    has_all_modes: bool

    @property
    def channels(self) -> Indices:
        """Those that were measured."""
        return self.inference.problem.channels

    @property
    def log_evidence(self) -> float:
        return self.inference.log_evidence

    @property
    def noise_uT(self) -> float:
        """Of a typical value."""
        return self.inference.noise.variance**0.5

    @property
    def is_outlier(self) -> Mask:
        """Which readings are outliers."""
        return self.inference.noise.is_outlier

    @property
    def residuals_uT(self) -> Array:
        """(n, channels): each reading minus the fit. What was not measured is zero."""
        return self.inference.seen.residuals

    @property
    def misses_uT(self) -> Array:
        """(n, channels): each value minus its prediction from all the others."""
        return self.inference.seen.misses

    @cached_property
    def validation(self) -> Validation | None:
        """How well each value is predicted from the others."""
        return validate(self.inference)

    @cached_property
    def instrument(self) -> Instrument:
        problem, errors, mean = self.inference.problem, self._errors, self.inference.weights
        columns = {flaw: problem.columns[flaw] for flaw in self.inference.open if flaw in problem.columns}
        instrument = problem.flaw_model.instrument(
            {flaw: mean[own] for flaw, own in columns.items()},
            {flaw: errors.modes[own, errors.field_only :] for flaw, own in columns.items()},
        )
        return replace(instrument, scatter=self.inference.noise.of_new)

    @cached_property
    def flaws(self) -> list[FittedFlaw]:
        """Those that the readings show."""
        problem, estimate, fitted = self.inference.problem, self.inference.estimate, []
        shown = {flaw: estimate.flaws[flaw] for flaw in self.inference.shown}
        if not shown:
            return []
        some = problem.select(spread_sample(len(problem.readings), _MOST_TO_SIZE_BY))
        placement = Placement.of(some.readings)
        rows, slopes = some.predict(estimate, placement, some.mix)
        for flaw, weights in shown.items():
            jacobian = flaw_jacobian([flaw], rows, slopes, placement) * some.is_measured[:, :, None]
            changes = np.linalg.norm(effect := jacobian @ weights, axis=1)
            along = unit_vectors(effect)[worst := changes.argmax()] @ jacobian[worst]
            sizes = (
                changes[worst],
                np.linalg.norm(along @ self._errors.modes[problem.columns[flaw]]),
                np.sqrt(np.mean(changes**2)),
                np.sqrt(np.ma.masked_array(effect, ~some.is_measured).var(axis=0).sum()),
                self.inference.beliefs[flaw].log_odds,
                np.sqrt(np.mean(weights**2)),
            )
            fitted.append(FittedFlaw(flaw, flaw.values(weights), *map(float, sizes)))
        return fitted

    @cached_property
    def coverage(self) -> Coverage:
        """Where the map holds."""
        if not len((extent := self.extent).across):
            return extent.coverage(self.volume)
        in_plane = extent.points[spread_sample(len(extent.points), _IN_PLANE)]
        most_uT = max(
            _SLAB_GROWTH * self._measured_error_uT(in_plane), _SLAB_ERROR * self.inference.variation
        )
        thickest_mm = max(_THICKEST_SLAB * float(np.median(self.volume.half_size_mm)), extent.spacing_mm)
        return extent.slab(lambda at: self._measured_error_uT(at) < most_uT, thickest_mm)

    def model(self, mix: Array | None = None) -> Expansion:
        """The sum of the fitted fields in the proportions `mix`."""
        problem, shares = self.inference.problem, np.ones(1) if mix is None else mix
        modes = np.einsum("pkm,k->pm", problem.by_field(self._errors.modes), shares)
        return Expansion(problem.bases, self.inference.estimate.coefficients @ shares, modes)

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
        inference = self.inference
        tangent = inference.problem.tangent(inference.estimate, placement, np.ones((len(placement), 1)))
        modes = np.tensordot(tangent.jacobian, self._errors.modes, 1)
        noise = scatter(inference.noise.of_new, self.channels, tangent.slopes, tangent.rows.strengths)
        return tangent.rows.predicted, modes, noise

    def _measured_error_uT(self, points: Array) -> float:
        """The rms along what the probe measures, at the first setting."""
        model = self.model(self.inference.problem.mix[0])
        assert model.error_modes is not None
        modes, along = model.combine(points, model.error_modes), unit_vectors(model.field(points))
        measured = np.concatenate([modes, along[:, None] @ modes], axis=1)[:, self.channels]
        return float(np.sqrt(np.mean(np.sum(measured**2, axis=2))))

    @cached_property
    def _errors(self) -> ErrorModes:
        widening, solution = self.validation.widening if self.validation else 1.0, self.inference
        if isinstance(solution, Patchwork):
            return solution.error_modes(widening)
        assert isinstance(solution, Inference)
        return error_modes(solution, widening, exact=self.has_all_modes)
