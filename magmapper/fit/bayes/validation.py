"""The fit's test of itself: how each value misses its prediction from all the others.

If the error bars are honest, 95 % of the misses lie within 1.96 of their standard deviations.
"""

from dataclasses import dataclass

import numpy as np

from magmapper.fit.bayes.solution import Solution
from magmapper.physics.arrays import Vector, as_triple

_FEWEST_READINGS = 20
_COVER, _DEVIATIONS = 0.95, 1.96


@dataclass(frozen=True)
class Validation:
    """What the test found, outliers apart.

    Attributes:
        count: Of the readings predicted.
        rms_uT: Of the length of their misses.
        median_uT: Of the same.
        trivial_uT: The median miss of a uniform field.
        cover: The share of the values that were within their 95 % intervals.
        widening: The factor on the error bars that makes them hold. It is at least 1.
        worst_mm: The position of the worst miss.
    """

    count: int
    rms_uT: float
    median_uT: float
    trivial_uT: float
    cover: float
    widening: float
    worst_mm: Vector


def validate(fit: Solution) -> Validation | None:
    """None where the readings are too few."""
    problem, seen, is_tested = fit.problem, fit.seen, ~fit.noise.is_outlier
    if is_tested.sum() < _FEWEST_READINGS:
        return None
    lengths = np.linalg.norm(seen.misses[is_tested], axis=1)
    trivial = np.nan_to_num(problem.values[is_tested] - np.nanmedian(problem.values, axis=0))
    pulls = (np.abs(seen.misses) / np.sqrt(seen.doubt + fit.noise.sigmas**2))[
        problem.is_measured & is_tested[:, None]
    ]
    # A shortfall within the scatter of so few values is no evidence against the error bars.
    asked = _COVER - np.sqrt(_COVER * (1 - _COVER) / len(pulls))
    return Validation(
        count=int(is_tested.sum()),
        rms_uT=float(np.sqrt(np.mean(lengths**2))),
        median_uT=float(np.median(lengths)),
        trivial_uT=float(np.median(np.linalg.norm(trivial, axis=1))),
        cover=float(np.mean(pulls < _DEVIATIONS)),
        widening=float(max(np.quantile(pulls, asked) / _DEVIATIONS, 1)),
        worst_mm=as_triple(problem.readings.positions_mm[is_tested][lengths.argmax()]),
    )
