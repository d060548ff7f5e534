"""Using a symmetry that most of the field has, though nobody stated it.

Each layer of poles gets a twin with that symmetry, so that the free layers need to follow only the builder's
errors. No magnet is quite square to the stage, so the fit finds where it lies, and moves the twins there.
"""

import numpy as np

from magmapper.fit.bayes.challenge import first_rounds
from magmapper.fit.bayes.layered import (
    FAINT_SO_FAR,
    FIRST_STEPS,
    pole_widths,
    without_spare_poles,
)
from magmapper.fit.bayes.layers import Surroundings
from magmapper.fit.bayes.solver import Solver
from magmapper.fit.bayes.task import Task
from magmapper.fit.maps.models import Expansion
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.misalignment import Misalignment
from magmapper.physics.fields.poles import PoleLayer, PoleRings
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.progress import stage

_POINTS_FOR_SYMMETRY = 200
_MOST_VALUES = 1500
"""More fix the free layers as well as twins would, at far less cost."""
_SLIGHT, _GROSS = 0.3, 10.0
"""Of the typical misalignment: up to where its first order will do, and from where the symmetry was false."""
_FARTHEST_MOVE = 0.5
"""In depths, so that no pole comes near the volume."""


@stage("Looking for symmetry")
def with_twins(task: Task, fit: Solver, surroundings: Surroundings) -> Solver | None:
    """With a white noise. None if the field has no such symmetry, or the readings are too many to need it."""
    count, stated = fit.optimum.posterior.system.count, task.symmetry
    if stated.axis is not None or len(task.scales) > 1 or count > _MOST_VALUES:
        return None
    found = Expansion(fit.estimate.bases, fit.estimate.coefficients[:, 0])
    points, center_mm = task.volume.even_points(_POINTS_FOR_SYMMETRY), task.volume.center_mm
    symmetry = Symmetry.nearly_had_by(found.field, points, np.array(center_mm))
    if not symmetry.goes_beyond(stated):
        return None

    # The twins follow any other move by themselves. Its field could stand in for the very fit that it is
    # taken from, noise and all, as a field that falls off along z is much like its own slope.
    is_free = tuple((symmetry.spoiling_moves() & ~stated.spoiling_moves()).tolist())

    def fitted(bases: list[Basis], field: Expansion) -> Solver:
        askew = Misalignment(field.bases, field.coefficients, center_mm, surroundings.deepest_mm, is_free)
        twinned = task.solver(fit.problem, (*bases, askew), fit.estimate, fit.noise)
        twinned.noise, twinned.present = twinned.low_noise(), fit.present
        twinned.bar(~fit.present)
        if twinned.is_costly:
            twinned.improve(may_flag=False, may_choose=False, most_steps=FIRST_STEPS)
            twinned = without_spare_poles(twinned, surroundings, FAINT_SO_FAR)
        twinned.near_symmetry = symmetry
        return first_rounds(twinned)

    own = surroundings.with_symmetry(symmetry)
    twins = [own.layer(layer.depth_mm, count // 2, (layer, widths)) for layer, widths in pole_widths(fit)]
    square = fitted([*fit.problem.bases, *twins], found)
    *bases, askew = square.problem.bases
    assert isinstance(askew, Misalignment)
    coefficients, moves = np.split(square.estimate.coefficients[:, 0], [-askew.size])
    if np.linalg.norm(moves) > _GROSS:
        return None
    if np.linalg.norm(moves) < _SLIGHT:
        return square
    moved = [
        askew.applied(basis, moves)
        if _is_twin(basis, stated) and askew.farthest_mm(points, moves) < _FARTHEST_MOVE * basis.length_mm
        else basis
        for basis in bases
    ]
    # The first order may have the better evidence, but only since a large move copies much of the free fit.
    return fitted(moved, Expansion(tuple(bases), coefficients))


def _is_twin(basis: Basis, stated: Symmetry) -> bool:
    return isinstance(basis, PoleRings) or (isinstance(basis, PoleLayer) and basis.mirrors != stated.mirrors)
