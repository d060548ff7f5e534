"""The test for a magnet inside a volume that was read only on its surface.

Layers of poles can follow any few readings, even those of a source inside, and leave no misfit to show it.
But they do so at a great cost in evidence, which harmonics with a few poles inside do not pay.
"""

import numpy as np
from scipy.spatial import KDTree

from magmapper.fit.bayes.challenge import first_rounds
from magmapper.fit.bayes.smooth import has_converged
from magmapper.fit.bayes.solver import Solver
from magmapper.fit.bayes.task import Task
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.geometry.convex_body import ConvexBody
from magmapper.physics.measurement.model import COMPONENTS

_POLES, _FEWEST_POLES = 80, 10
_CLEARANCE, _DEPTH = 0.4, 1.25
"""Of the poles from the readings, in least half sides of the body; and their depth in clearances."""
_MOST_READINGS = 400
"""More leave a misfit that shows a source inside."""


def inner_source_odds(task: Task, fit: Solver, body: ConvexBody) -> float:
    """The log odds of that, against a fit. They are −∞ where there is no room for it or no need."""
    points, clearance_mm = fit.problem.readings.positions_mm, _CLEARANCE * body.half_size_mm.min()
    if (
        (not fit.has_layers and has_converged(fit) and not fit.residuals.have_pattern())
        or task.symmetry
        or len(points) > _MOST_READINGS
    ):
        return -np.inf
    # One component alone can always be followed from outside, and as well from inside.
    if fit.residuals.are_exact() or fit.problem.is_measured.sum(axis=1).min() < len(COMPONENTS):
        return -np.inf
    poles = body.shell(-_DEPTH * clearance_mm, _POLES)
    poles = poles[KDTree(points).query(poles)[0] > clearance_mm]
    if len(poles) < _FEWEST_POLES:
        return -np.inf
    rival = task.solver(
        fit.problem, (task.harmonics(), PointSources(poles, clearance_mm)), fit.estimate, fit.noise
    )
    rival.noise, rival.present = rival.low_noise(), fit.present & ~fit.is_unexpected
    rival.bar(~rival.present)
    return first_rounds(rival, fit.log_evidence).log_evidence - fit.log_evidence
