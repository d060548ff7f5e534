"""The fields that a kind of reading cannot show: from Bz alone, any that is the same at every z.

They are the null space of the low harmonics, seen along the measured directions at points that fill the line,
the plane or the space in which the readings lie.
"""

import numpy as np

from magmapper.fit.bayes.linearisation import Estimate, Problem
from magmapper.physics.arrays import Array, spread_sample
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.geometry.outline import spread_of
from magmapper.physics.geometry.volumes import Sphere
from magmapper.physics.measurement.model import COMPONENTS, MAGNITUDE
from magmapper.physics.measurement.placement import Placement

_HIGHEST_DEGREE, _SAMPLE = 5, 300
_UNSEEN = 0.02
"""A field shows less than this share of itself only through the probe's tilt."""
_WIDTH = 10.0
"""In units of the largest value read: people seldom map only a component that is weaker still."""


def unseen_fields(problem: Problem, estimate: Estimate) -> Array:
    """(members, k) wide prior modes in µT, in the problem's first basis, which is of harmonics."""
    harmonics = problem.bases[0]
    assert isinstance(harmonics, Harmonics)
    points = problem.readings.positions_mm
    across = spread_of(np.unique(points[spread_sample(len(points), 10 * _SAMPLE)], axis=0))[0]
    if not len(across) and np.array_equal(problem.channels, COMPONENTS) and problem.is_measured.all():
        return np.zeros((harmonics.size, 0))
    some = problem.select(spread_sample(len(problem.readings), _SAMPLE))
    directions = problem.rows(estimate, Placement.of(some.readings), some.mix).directions.copy()
    width = _WIDTH * float(np.nanquantile(np.abs(some.values), 0.99))
    if MAGNITUDE in problem.channels:
        # How far the field's changing direction shows the rest is for the posterior to say.
        directions[:, -1], width = directions[:, -1].mean(axis=0), width / _WIDTH
    directions = directions[some.is_measured]
    directions = directions[np.random.default_rng(0).integers(len(directions), size=3 * _SAMPLE)]

    ball = Sphere(harmonics.center_mm, harmonics.radius_mm).even_points(len(directions))
    flattened = ball - (ball - points.mean(axis=0)) @ across.T @ across
    members = np.flatnonzero(harmonics.is_allowed & (harmonics.degrees <= _HIGHEST_DEGREE))
    whole = harmonics.fields(ball)[:, :, members].reshape(-1, len(members)) / np.sqrt(len(directions))
    _, sizes, turned = np.linalg.svd(whole, full_matrices=False)
    of_unit_rms = (turned.T / np.maximum(sizes, 1e-300))[:, sizes > 1e-8 * sizes[0]]
    seen = harmonics.along(flattened[:, None], directions[:, None])[:, 0, members] @ of_unit_rms
    _, shares, turned = np.linalg.svd(seen / np.sqrt(len(directions) / 3), full_matrices=False)
    modes = np.zeros((harmonics.size, int(np.sum(shares < _UNSEEN))))
    modes[members] = width * of_unit_rms @ turned[shares < _UNSEEN].T
    return modes
