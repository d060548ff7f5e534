"""A step of a fit to |B| must stay within the reach of its linear model."""

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes.evidence import Objective
from magmapper.fit.bayes.linearisation import Estimate, Linearisation, Problem
from magmapper.fit.bayes.turning import damped_weights
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.fit.flaws.flaw import Setup
from magmapper.physics.arrays import nodes_of
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.measurement.model import MAGNITUDE
from magmapper.physics.priors import Prior

BALL = mm.Sphere((0, 0, 0), 50)
POINTS = BALL.surface_points(400)
UNIFORM = Harmonics.around(BALL, 1)


def first_step(distance_mm, width):
    """From a uniform field, with deep poles of a prior `width`: the misses, free and damped."""
    dipole = magpylib.misc.Dipole((distance_mm / 1e3, 0, 0), moment=(0.1, 0, 0.2))
    values = np.linalg.norm(1e6 * dipole.getB(POINTS / 1e3) + (0, 0, 2000), axis=1)
    readings = mm.Readings(POINTS, np.full(POINTS.shape, np.nan), magnitude_uT=values)
    bases = UNIFORM, PointSources(4 * BALL.surface_points(150), 150.0)
    flaws = FlawModel(Setup(readings, BALL), ())
    problem = Problem(readings, np.ones((len(POINTS), 1)), np.array([MAGNITUDE]), flaws, bases)
    start = Estimate((UNIFORM,), 2000 * UNIFORM.fields(nodes_of([[0.0]] * 3))[0, 2:].T)
    widths = np.r_[1, 1, 1e4, np.full(150, width * values.std())]
    prior, noise_uT = Prior.of(2 * np.log(widths)), 0.03 * values.std()
    system = Linearisation(problem, start, np.full((len(POINTS), 1), noise_uT), widths).system
    objective = Objective(system, prior, np.empty(0), np.zeros(problem.size), 1.0)
    point = objective.at(np.empty(0), 1.0)
    steps = point.posterior.mean, damped_weights(problem, start, objective, point, noise_uT, values.std())
    return [problem.compare(problem.estimate(weights)).residuals.std() / values.std() for weights in steps]


def test_a_step_that_would_turn_the_field_far_is_damped_until_it_fits():
    free, damped = first_step(75, 1e5)
    assert free > 2 and damped < 0.3


def test_a_short_step_is_left_alone():
    free, damped = first_step(200, 10)
    assert damped == pytest.approx(free) and free < 0.05
