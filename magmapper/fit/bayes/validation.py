"""The fit's test of itself: it predicts patches of readings that it has not seen.

The positions are split into compact patches, and the patches dealt into folds. For a fold, the model is
fitted afresh to the other readings, with its hyperparameters, flaws and noise, and predicts the fold. Only
the positions of the poles are kept. If the error bars are honest, 95 % of the misses lie within 1.96 of them.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from magmapper.fit.bayes.linearisation import Linearisation
from magmapper.fit.bayes.solver import Solver
from magmapper.physics.arrays import Array, Vector, as_triple, farthest_first
from magmapper.progress import stage

_FOLDS = 5
_POSITIONS_PER_PATCH, _MOST_PATCHES = 3, 100
_FEWEST_POSITIONS = 20
"""With fewer, a fit to four fifths of them says little of the fit to all."""
_ENOUGH_VALUES = 150
"""They give the share that is covered to about 2 %, so no further fold is fitted."""
_COVER, _DEVIATIONS = 0.95, 1.96
_MOST_WIDENING = 10.0


@dataclass(frozen=True)
class Validation:
    """What the test found.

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


@stage("Testing the error bars")
def validate(fit: Solver) -> Validation | None:
    """None where the positions are too few."""
    problem, points = fit.problem, fit.problem.readings.positions_mm
    if len(np.unique(points, axis=0)) < _FEWEST_POSITIONS:
        return None
    # A reading's images are left out with it, or they would give it away.
    folded = fit.near_symmetry.folded(points)
    distinct = np.unique(folded.round(6), axis=0)
    centers = distinct[
        farthest_first(distinct, 0.0, np.clip(len(distinct) // _POSITIONS_PER_PATCH, _FOLDS, _MOST_PATCHES))
    ]
    folds, is_tested = KDTree(centers).query(folded)[1] % _FOLDS, np.zeros(len(points), bool)
    misses, pulls = np.zeros((2, *problem.values.shape))
    for fold in range(_FOLDS):
        is_held = (folds == fold) & ~fit.noise.is_wild
        if is_held.any() and problem.is_measured[is_tested].sum() < _ENOUGH_VALUES:
            misses[is_held], pulls[is_held] = _predicted(fit, folds != fold, is_held)
            is_tested |= is_held
    lengths = np.linalg.norm(misses[is_tested], axis=1)
    trivial = np.nan_to_num(problem.values[is_tested] - np.nanmedian(problem.values, axis=0))
    sizes = np.abs(pulls[problem.is_measured & is_tested[:, None]])
    # A shortfall within the scatter of so few values is no evidence against the error bars.
    asked = _COVER - np.sqrt(_COVER * (1 - _COVER) / is_tested.sum())
    return Validation(
        count=int(is_tested.sum()),
        rms_uT=float(np.sqrt(np.mean(lengths**2))),
        median_uT=float(np.median(lengths)),
        trivial_uT=float(np.median(np.linalg.norm(trivial, axis=1))),
        cover=float(np.mean(sizes < _DEVIATIONS)),
        widening=float(np.clip(np.quantile(sizes, asked) / _DEVIATIONS, 1, _MOST_WIDENING)),
        worst_mm=as_triple(points[is_tested][lengths.argmax()]),
    )


def _predicted(fit: Solver, is_used: np.ndarray, is_held: np.ndarray) -> tuple[Array, Array]:
    other = fit.afresh(is_used)
    if fit.has_layers and not fit.is_costly:
        other.improve(may_flag=False, may_choose=False)
    noise = replace(fit.noise.select(is_held), extra=other.noise.extra)
    other.improve(may_flag=False, may_choose=False)
    held = Linearisation(fit.problem.select(is_held), other.estimate, noise.covariances())
    return held.predictions(other.optimum.posterior)
