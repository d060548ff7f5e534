"""The standard error of each quantity that a slice can show."""

import numpy as np

from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import drawn_component, sampled, summed_up
from magmapper.maps.slices import middle_mm
from magmapper.physics.arrays import AXES, Array


def quantity_errors(field_map: FieldMap, points_mm: Array, quantity: str) -> Array | None:
    """(n,), NaN where the map does not cover a point. None if there are no error bars to give.

    Those of |B| come from draws: the components' errors are correlated, and a deviation from the centre is
    free of whatever the two points have in common.
    """
    if not field_map.has_std or quantity == "uncertainty":
        return None
    errors: Array | None
    if quantity in tuple(AXES):
        errors = field_map.std(points_mm, extrapolate=True)[:, AXES.index(quantity)]
    else:
        strengths = drawn_component(
            sampled(field_map, np.vstack([points_mm, middle_mm(field_map)])), "strength"
        )
        there, central = strengths[:, :-1], strengths[:, -1:]
        if quantity != "strength":
            there = there - central if quantity == "deviation" else 1e6 * there / central
        errors = summed_up(there).std
    assert errors is not None
    return np.where(field_map.covers(points_mm), errors, np.nan)
