"""The numbers in the report's tables that a map's summary does not hold."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from magmapper.analysis.derived import gradient_at
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import (
    ROUNDING,
    Estimate,
    above,
    chosen_component,
)
from magmapper.maps.slices import middle_mm
from magmapper.maps.summary import open_above_uT, rms_length
from magmapper.physics.arrays import AXES, Array, spread_sample
from magmapper.physics.fields.misalignment import TYPICAL_TURN
from magmapper.physics.units import left_open

_SAMPLED = 200
_KNOWN_AXES: WeakKeyDictionary[FieldMap, str] = WeakKeyDictionary()


class Middle(NamedTuple):
    point_mm: Array
    is_center: bool
    field_uT: Estimate
    quantity_uT: Estimate
    """|B|, or the one component that was measured."""
    gradient: Estimate


class Maxwell(NamedTuple):
    """In µT/mm, over the volume. `divergence` and `curl` each hold the rms and the largest."""

    divergence: tuple[float, float]
    curl: tuple[float, float]
    gradient: float
    """The rms of the whole gradient, for scale."""


def known_axes(field_map: FieldMap) -> str:
    """Those along which the readings fix the field: all three on a midplane whose symmetry is stated."""
    if field_map not in _KNOWN_AXES:  # most parts of a report ask, and the errors are costly
        _KNOWN_AXES[field_map] = _sampled_axes(field_map)
    return _KNOWN_AXES[field_map]


def _sampled_axes(field_map: FieldMap) -> str:
    if (limit := open_above_uT(field_map.summary)) == np.inf:
        return AXES
    points = field_map.readings.positions_mm
    points = points[spread_sample(len(points), _SAMPLED)]
    errors = field_map.std(points, extrapolate=True)
    if field_map.readings.context.symmetry:  # it fixes the rest as well as the magnet is aligned
        limit = max(limit, 3 * TYPICAL_TURN * np.abs(field_map.field(points, extrapolate=True)).max())
    is_known = (np.median(errors, axis=0) < limit) | np.isfinite(field_map.readings.field_uT).all(axis=0)
    return "".join(np.compress(is_known, list(AXES)))


def main_quantity(field_map: FieldMap) -> str:
    """|B| if it was measured or follows from what was, or else the strongest component that is known."""
    known, chosen = known_axes(field_map), chosen_component(field_map, None)
    if chosen != "strength" or known in ("", AXES) or "|B|" in field_map.summary["measured"]:
        return chosen
    sizes = np.abs(np.nan_to_num(field_map.readings.field_uT)).max(axis=0)
    return max(known, key=lambda axis: sizes[AXES.index(axis)])


def at_middle(field_map: FieldMap) -> Middle:
    point = middle_mm(field_map)
    field = Estimate(field_map.field(point)[0], field_map.std(point)[0] if field_map.has_std else None)
    is_center = bool((point == field_map.volume.center_mm).all())
    if (main := main_quantity(field_map)) == "strength":
        quantity = Estimate(
            field_map.strength(point)[0], field_map.std_strength(point)[0] if field_map.has_std else None
        )
    else:
        axis = AXES.index(main)
        quantity = Estimate(field.value[axis], None if field.std is None else field.std[axis])
    rounding = ROUNDING * np.abs(np.nan_to_num(field_map.readings.field_uT)).max()
    # The gradient is a difference over a ten-thousandth of the volume.
    size_mm, limit = field_map.volume.half_size_mm.min(), open_above_uT(field_map.summary)
    slope = _plain(gradient_at(field_map, point), 1e4 * rounding / size_mm, limit / size_mm)
    return Middle(point, is_center, _plain(field, rounding, limit), quantity, slope)


def _plain(estimate: Estimate, rounding: float, limit: float) -> Estimate:
    """With zeros for what a stated symmetry forbids, and infinite errors for what is left open."""
    if estimate.std is None:
        return estimate
    value, std = above(rounding, np.reshape([estimate.value, estimate.std], (2, -1))).reshape(
        2, *estimate.value.shape
    )
    return Estimate(value, left_open(value, std, limit))


def maxwell_residuals(field_map: FieldMap) -> Maxwell:
    points = field_map.volume.even_points(2048)
    gradient = field_map.gradient(points[field_map.covers(points)])
    divergence = np.einsum("nii->n", gradient)[:, None]
    curl = (gradient - gradient.swapaxes(1, 2))[:, [2, 0, 1], [1, 2, 0]]
    return Maxwell(rms_and_largest(divergence), rms_and_largest(curl), rms_length(gradient.reshape(-1, 9)))


def rms_and_largest(vectors: Array) -> tuple[float, float]:
    return rms_length(vectors), float(np.linalg.norm(vectors, axis=1).max())
