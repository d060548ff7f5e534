"""Keeping a step within the reach of the linear model, for readings of |B|.

A step δ across the field raises |B| by δ² / 2|B|, which the linear model leaves out. The readings hardly
restrain δ, so a coarse mesh can make it many times the field's variation, and later rounds do not undo that.
Such a step is damped (Levenberg and Marquardt), by adding λ δ² / (2 |B| σ) to each reading's χ².
"""

from dataclasses import replace
from functools import cache

import numpy as np

from magmapper.fit.bayes.evidence import Objective, Point
from magmapper.fit.bayes.linearisation import Estimate, Problem
from magmapper.fit.bayes.posterior import Rows, Sums
from magmapper.physics.arrays import Array
from magmapper.physics.measurement.model import COMPONENTS, MAGNITUDE
from magmapper.physics.measurement.placement import Placement

_DAMPINGS = (0.01, 0.3, 10.0)
"""λ. At 1, an error as large as the noise costs as much as such a residual."""
_ALLOWED = 0.1
"""The share of the field's variation by which that error may vary. Smaller steps are left free, since they
are what finds the field across its main direction."""
_VALUES = 1500


def damped_weights(
    problem: Problem, start: Estimate, objective: Objective, point: Point, noise_uT: float, variation: float
) -> Array:
    """The posterior mean at a `point` of an `objective` that was linearised about `start`."""
    posterior, weights = point.posterior, point.posterior.mean
    if MAGNITUDE not in problem.channels or np.isin(COMPONENTS, problem.channels).all():
        return weights
    some = problem.select(problem.sample(_VALUES))
    placement = Placement.of(some.readings)
    rows = some.rows(start, placement, some.mix)
    along, of_flaws = rows.directions[:, -1], some.size - some.field_size
    across = np.eye(3) - along[:, :, None] * along[:, None]

    def left_out_uT() -> float:
        fields = some.rows(some.estimate(weights), placement, some.mix).fields[:, -1]
        return float(np.std(np.linalg.norm(fields, axis=1) - np.vecdot(fields, along)))

    @cache
    def turns() -> Rows:
        """Whose squares are δ² / 2|B|."""
        design = some.design(rows.places[:, -1:], across, some.mix, np.zeros((*across.shape[:2], of_flaws)))
        design /= np.sqrt(2 * np.maximum(rows.strengths, noise_uT))[:, None, None]
        return Rows(design.reshape(-1, some.size), np.zeros(along.size), 0)

    for damping in _DAMPINGS:
        if left_out_uT() <= max(noise_uT, _ALLOWED * variation):
            break
        both = Sums(posterior.mean, posterior.system.count)
        both.add(posterior.system)
        both.add(turns(), damping * posterior.noise / noise_uT * len(problem.readings) / len(along))
        weights = replace(objective, system=both).at(point.hyperparameters, posterior.noise).posterior.mean
    return weights
