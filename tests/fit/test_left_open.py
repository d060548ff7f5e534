"""What readings cannot show must stay in the error bars, and must not be blamed on them."""

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.bayes.endless import endless_sources
from magmapper.fit.bayes.layers import Surroundings
from magmapper.fit.bayes.linearisation import Estimate, Linearisation, Problem
from magmapper.fit.extent import Extent
from magmapper.fit.flaws.catalogue import FlawModel
from magmapper.fit.flaws.flaw import Setup
from magmapper.physics.arrays import nodes_of, rotation_matrix
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.poles import PoleStrands
from magmapper.physics.measurement.model import COMPONENTS
from tests.harness import cases

RASTER, INSIDE = nodes_of([np.linspace(-80, 80, 5)] * 3), cases.CUBE.even_points(200)
RIG = cases.rig_field(0)


def pulls(field_map, truth, axis):
    return (np.abs(field_map.field(INSIDE) - truth(INSIDE)) / field_map.std(INSIDE))[:, axis]


def test_a_drift_along_a_raster_stays_in_the_error_bars_without_a_clock():
    def truth(points):
        return RIG(points) + np.array([0, 0, 2000])

    values = truth(RASTER) * np.linspace(1, 1.003, len(RASTER))[:, None] + np.array([np.nan, np.nan, 0])
    field_map = mm.reconstruct(mm.Readings(RASTER, np.random.default_rng(0).normal(values, 0.03)))

    assert 0.3 < np.median(pulls(field_map, truth, 2)) < 2


@pytest.mark.parametrize("has_unit_diagonal", [False, True])
def test_a_tilted_probes_gain_may_be_stated_along_its_elements_or_its_axes(has_unit_diagonal):
    def truth(points):
        return 100 * RIG(points) + np.array([0, 0, 1e6])

    matrix = rotation_matrix(np.radians([0.4, -0.4, 0.5]))
    matrix *= 3 / np.trace(matrix) if has_unit_diagonal else 1
    values = np.random.default_rng(0).normal(truth(RASTER) @ matrix.T, 0.03)
    field_map = mm.reconstruct(mm.Readings(RASTER, values))

    assert pulls(field_map, truth, 2).max() < 2
    assert field_map.std(INSIDE)[:, 2].max() < 200


def test_a_large_residual_comes_with_the_doubt_of_the_fit_there():
    points = np.r_[cases.CUBE.even_points(60) / 2, [[80.0, 80, 80]]]
    readings, bases = mm.Readings(points, RIG(points)), (Harmonics.around(cases.CUBE, 4),)
    problem = Problem(readings, np.ones((61, 1)), COMPONENTS, FlawModel(Setup(readings, cases.CUBE)), bases)
    estimate, widths = Estimate(bases, np.zeros((24, 1))), np.full(24, 1e3)
    inner = Linearisation(problem.select(np.arange(60)), estimate, np.ones((60, 3)), widths).system
    design = bases[0].fields(points)
    seen, corner = design[:60].reshape(-1, 24), design[60]

    doubt = problem.doubt(inner.posterior(widths, 4.0), estimate, np.pad([[9.0, 0, 0]], [(60, 0), (0, 0)]))

    covariance = np.linalg.inv(seen.T @ seen / 4 + np.diag(widths**-2))
    np.testing.assert_allclose(doubt[60], np.diag(corner @ covariance @ corner.T))
    assert not doubt[:60].any()


def test_strands_of_poles_follow_the_conductors_of_a_toroid():
    radius, height, angle = nodes_of([[580, 600, 620], [-15, 0, 15], np.arange(200) * np.pi / 100]).T
    points = np.c_[radius * np.cos(angle) - 600, height, radius * np.sin(angle)]
    wires = [magpylib.current.Circle((-0.6, y, 0), diameter=1.3, current=1e3) for y in (-0.07, 0.06)]
    for wire in wires:
        wire.rotate_from_angax(90, "x")
    field = 1e6 * magpylib.getB(wires, points / 1e3, sumup=True)
    volume = mm.Box((points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0))

    around = Surroundings.of(Extent.of(mm.Readings(points, field)), volume)
    rings = [basis for basis in endless_sources(around) if isinstance(basis, PoleStrands)]

    design = np.concatenate([basis.fields(points) for basis in rings], axis=2).reshape(points.size, -1)
    left = field.ravel() - design @ np.linalg.lstsq(design, field.ravel(), 1e-6)[0]
    assert left.std() < 0.01 * field.std(axis=0).max()
