"""The multipole and the networks: fitted to readings that the Bayesian fit corrects, and checked by it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.bayes.result import BayesFit
from magmapper.fit.bayes.uncertainty import SAMPLING
from magmapper.fit.checks.findings import Finding
from magmapper.fit.multipole import fit_multipole
from magmapper.fit.pinn.settings import PinnSettings, TrainingStep
from magmapper.maps.field_map import FieldMap
from magmapper.maps.summary import rms_length
from magmapper.maps.summary_types import Summary
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_text
from magmapper.remedies import Remedy

_DISAGREEMENT, _OF_NOISE, _OF_VARIATION = 2.5, 1.2, 1e-5
"""A second opinion is in doubt when it is this many standard errors from the first, this many times a
reading's noise, and this share of the field's variation."""
_COMPARED_POINTS = 500
_USE_BAYES = Remedy("use the default fit", method="bayes")


def require_whole_vectors(readings: Readings, method: str) -> None:
    """These methods fit three components at each point, and know of no symmetry."""
    if np.isnan(readings.values_uT).any():
        raise InputError(
            f"The {method} method needs all three components in every reading.", remedies=[_USE_BAYES]
        )
    if readings.context.symmetry:
        raise InputError(f"The {method} method cannot use a symmetry.", remedies=[_USE_BAYES])


def with_multipole(field_map: FieldMap, readings: Readings, order: int | None) -> tuple[FieldMap, Summary]:
    """The Bayesian `field_map`, with a multipole fit to `readings` in place of its field."""
    multipole = fit_multipole(corrected(readings, field_map), field_map.volume, order)
    particulars: Summary = {
        "cross_validated_uT": multipole.cross_validated_uT,
        "details": {"order": multipole.order},
    }
    return replace(_without_errors(field_map), model=multipole.model), particulars


def with_network(
    field_map: FieldMap,
    readings: Readings,
    settings: PinnSettings,
    progress: Callable[[TrainingStep], None] | None,
) -> tuple[FieldMap, Summary]:
    """The same with a network."""
    from magmapper.fit.pinn.training import train

    is_check = field_map.readings.roles == "check"
    held_out = corrected(field_map.readings.select(is_check), field_map) if np.any(is_check) else None
    trained = train(
        corrected(readings, field_map), field_map.volume, settings, held_out=held_out, progress=progress
    )
    return replace(_without_errors(field_map), model=trained.model, history=trained.history), {
        "details": trained.details
    }


def corrected(readings: Readings, field_map: FieldMap) -> Readings:
    """What an ideal probe would have read at the reference time, in the experiment frame."""
    flaws = field_map.as_probe(readings, extrapolate=True) - field_map.model.field(readings.positions_mm)
    return replace(readings, values_uT=readings.field_uT - flaws, orientation=None, magnitude_uT=None)


def distrust(field_map: FieldMap, fit: BayesFit) -> list[Finding]:
    """A warning if the map is further from the self-tested Bayesian one than that one's errors allow."""
    points, first = field_map.volume.even_points(_COMPARED_POINTS), fit.model()
    points = np.concatenate([points[field_map.covers(points)], fit.readings.positions_mm[:1]])
    assert first.error_modes is not None
    # The two share whatever is wrong with the corrections.
    modes = first.combine(points, first.error_modes[:, fit.error_causes()[SAMPLING]])
    error_uT, noise_uT = rms_length(modes.reshape(len(points), -1)), 3**0.5 * fit.noise_uT
    apart_uT = rms_length(field_map.model.field(points) - first.field(points))
    if apart_uT < max(
        _DISAGREEMENT * error_uT, _OF_NOISE * noise_uT, _OF_VARIATION * fit.inference.variation
    ):
        return []
    message = (
        f"This {field_map.method} map is not to be trusted to better than "
        f"{field_text(apart_uT, digits=2)} rms. It differs by that much from the Bayesian fit, which is "
        f"good to {field_text(error_uT, digits=2)} here."
    )
    return [Finding("method", "warning", message)]


def _without_errors(field_map: FieldMap) -> FieldMap:
    effects = tuple(
        replace(one, error_modes=None) for one in field_map.instrument.effects if one.values.any()
    )
    return replace(field_map, instrument=replace(field_map.instrument, effects=effects))
