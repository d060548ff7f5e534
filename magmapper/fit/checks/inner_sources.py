"""The test for a magnet inside a volume that was read only on its surface.

Layers of poles can follow any few readings, even those of a source inside, and leave no misfit to show it.
But they do so at a great cost in evidence, which harmonics with a few poles inside do not pay.
"""

from dataclasses import replace

import numpy as np

from magmapper.fit.bayes.field_model import FieldModel
from magmapper.fit.bayes.inference import Inference
from magmapper.physics.arrays import thinned
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.geometry.bodies import ConvexBody
from magmapper.physics.geometry.volumes import Box
from magmapper.physics.measurement.model import COMPONENTS

_CANDIDATES, _FEWEST_POLES, _MOST_POLES = 2000, 10, 150
_ORDER = 11
"""Of the harmonics, which must follow all the sources outside."""
_CLEARANCE = 0.45
"""Of the poles from the readings and from outside, in least half sides of the body."""
_MOST_READINGS, _ROUNDS = 400, 4
"""More readings leave a misfit that shows a source inside."""


def inner_source_odds(fit: Inference) -> float:
    """The log odds of that, against a fit. They are −∞ where there is no room for it or no need."""
    problem, around = fit.problem, fit.model.surroundings
    # One component alone can always be followed from outside, and as well from inside.
    has_vectors = problem.is_measured.sum(axis=1).min() >= len(COMPONENTS)
    resolved = fit.point.posterior.resolved
    is_plain = fit.is_quiet and resolved[problem.bases[0].size :].sum() < resolved.sum() / 2
    if not has_vectors or is_plain or around.symmetry or len(problem.readings) > _MOST_READINGS:
        return -np.inf
    if not isinstance(body := around.body, ConvexBody):
        return -np.inf
    clearance_mm = _CLEARANCE * float(body.half_size_mm.min())
    poles = (
        body.center_mm + Box((0, 0, 0), (2, 2, 2)).even_points(_CANDIDATES) * body.half_size_mm @ body.axes.T
    )
    poles = poles[(body.depths(poles)[0] < -clearance_mm) & (around.readings.query(poles)[0] > clearance_mm)]
    if len(poles) < _FEWEST_POLES:
        return -np.inf
    inner = PointSources(poles[thinned(poles, clearance_mm / 2)][:_MOST_POLES], clearance_mm)
    harmonics = problem.bases[0]
    assert isinstance(harmonics, Harmonics)
    model = FieldModel.of([replace(harmonics, order=_ORDER), inner], fit.model.scales, around)
    rival = Inference(problem, model, replace(fit.estimate, flaws={}))
    for _ in range(_ROUNDS):
        rival.advance(rival.present)
    return rival.log_evidence - fit.log_evidence
