"""The rig mapped at the paper's points or at optimal ones, with its coils described rightly or wrongly."""

from dataclasses import replace
from functools import cache

import numpy as np

import magmapper as mm
from magmapper.design.optimal_points import optimal_points
from magmapper.physics.arrays import Array
from magmapper.physics.fields.coils import Coil
from magmapper.physics.fields.paper_rig import NOMINAL_COILS, TURNS
from tests.harness import cases

DESCRIPTIONS = {
    "no coils": (),
    "nominal coils": NOMINAL_COILS,
    "one pair 20 mm off": (Coil.pair("x", "x", (414.0,), 316.0, TURNS, (0.0, 20.0, 0.0)), *NOMINAL_COILS[1:]),
    "one pair on the wrong axis": (Coil.pair("x", "z", (414.0,), 316.0, TURNS), *NOMINAL_COILS[1:]),
}


def described(seed: int, points: int | Array, description: str) -> cases.Case:
    """The rig with an ideal probe, whose readings carry one of `DESCRIPTIONS` of its coils."""
    case = cases.with_ideal_probe_stated(cases.rig(seed, points, nominal_coils=True))
    return replace(case, readings=case.readings.with_context(coils=DESCRIPTIONS[description]))


@cache
def best_points(count: int, description: str) -> Array:
    """(count, 3) optimal points on the cube's surface, in mm."""
    candidates, context = cases.CUBE.surface_points(600), described(0, 6, description).readings.context
    return candidates[optimal_points(context, candidates, count, noise_uT=cases.NOISE_uT, field_uT=400)]


def measure(count: int, is_optimal: bool, description: str, seed: int) -> tuple[float, float]:
    """The mean vector error in µT, and the share of true values within the 95 % intervals."""
    case = described(seed, best_points(count, description) if is_optimal else count, description)
    field_map, points = mm.reconstruct(case.readings), case.test_points(500)
    covered = np.abs(field_map.field(points) - case.truth(points)) < 1.96 * field_map.std(points)
    return case.error_uT(field_map.field), covered.mean()
