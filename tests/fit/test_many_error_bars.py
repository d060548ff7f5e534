"""Error bars from cells, against the whole sum, on maps that are awkward for them."""

from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.maps.error_bars import TOLERANCE
from magmapper.maps.error_modes import ErrorModes
from magmapper.maps.field_map import FieldMap
from magmapper.maps.models import Expansion
from magmapper.physics.arrays import unit_vectors
from magmapper.physics.fields.bases import Harmonics
from magmapper.physics.fields.poles import PointSources
from magmapper.physics.fields.symmetry import Mirror
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere
from magmapper.physics.measurement.probe import CommonErrors
from magmapper.physics.readings import Context, Readings

CUBE = Box((500.0, 0.0, 0.0), (60.0, 60.0, 60.0))
COUNT = 30_000


def posterior_map(volume, bases, *, of_strength=False, common=None):
    """The modes that are left after readings on the surface, each good to a thousandth of a member."""
    points = volume.surface_points(150)
    members = np.concatenate([basis.fields(points) for basis in bases], axis=2)
    size = members.shape[2]
    coefficients = np.r_[1000, np.random.default_rng(0).normal(size=size - 1)]
    field = members @ coefficients
    design = (unit_vectors(field)[:, None] @ members if of_strength else members).reshape(-1, size)
    modes = np.linalg.inv(np.linalg.cholesky(1e6 * design.T @ design + np.eye(size))).T
    readings = Readings(points, field, context=Context(common_errors=common or CommonErrors()))
    return FieldMap(
        "bayes", Expansion(bases, coefficients, modes), Coverage(volume, np.empty((0, 4))), readings
    )


def layered(volume, depth_mm, **options):
    poles = PointSources(volume.grown(depth_mm).surface_points(100), depth_mm)
    return posterior_map(volume, (Harmonics.around(volume, 4), poles), **options)


def near_one_face():
    poles = PointSources(np.array([[510.0, 5, 34], [490, -20, 34]]), 4.0)
    return posterior_map(CUBE, (Harmonics.around(CUBE, 10), poles))


def whole_sum(field_map, points):
    """By the bases' own sums, which the cells do not use."""
    common = field_map.error_modes(points, extrapolate=True)[:, :, field_map.model.error_modes.shape[1] :]
    own = field_map.model.combine(points, field_map.model.error_modes)
    return np.sqrt(np.sum(own**2, axis=2) + np.sum(common**2, axis=2))


def points_in(volume):
    """The first 2,000 are the ones to compare, and half of those lie on the surface."""
    return np.concatenate(
        [volume.surface_points(1000), volume.random_points(COUNT, np.random.default_rng(1))]
    )


@pytest.fixture
def summed(monkeypatch):
    """The counts of points that took the whole sum."""
    counts, at = [], ErrorModes.at
    monkeypatch.setattr(ErrorModes, "at", lambda own, points: counts.append(len(points)) or at(own, points))
    return counts


@pytest.mark.parametrize(
    "make",
    [
        lambda: layered(Cylinder((0.0, 0.0, 0.0), 20.0, 400.0), 30.0),
        lambda: layered(Box((0.0, 0.0, 0.0), (100.0, 2.0, 80.0)), 25.0),
        lambda: layered(Sphere((0.0, 9.0, 0.0), 50.0), 60.0),
        lambda: layered(CUBE, 40.0, common=CommonErrors(1e-6, 1e-4, 1e-3)),
        near_one_face,
    ],
    ids=["bore", "slab", "sphere", "common errors", "near one face"],
)
def test_cells_agree_with_the_whole_sum(make, summed):
    points = points_in((field_map := make()).volume)
    errors = field_map.std(points)[:2000]
    assert sum(summed) < COUNT / 2
    misses = np.abs(errors / whole_sum(field_map, points[:2000]) - 1)
    assert misses.max() < TOLERANCE
    assert np.median(misses) < 1e-4


def test_error_of_the_strength_holds_though_it_is_far_below_the_components(summed):
    field_map, points = layered(CUBE, 40.0, of_strength=True), points_in(CUBE)
    errors, some = field_map.std_strength(points)[:2000], points[:2000]
    assert sum(summed) < COUNT / 2
    modes = unit_vectors(field_map.field(some))[:, None] @ field_map.error_modes(some)
    np.testing.assert_allclose(errors, np.linalg.norm(modes[:, 0], axis=1), rtol=TOLERANCE)
    assert np.median(field_map.std(some).max(axis=1) / errors) > 100


def test_small_error_holds_beside_one_that_is_far_larger():
    """As after readings of Bz alone, which say nothing of the fields that have none."""
    field_map, points = layered(CUBE, 40.0), points_in(CUBE)
    model = field_map.model
    has_no_z = np.abs(model.combine(points[:50], np.eye(len(model.coefficients)))[:, 2]).max(axis=0) == 0
    modes = np.c_[1e4 * np.diag(has_no_z)[:, has_no_z], model.error_modes]
    field_map = replace(field_map, model=replace(model, error_modes=modes))
    errors, exact = field_map.std(points)[:2000], whole_sum(field_map, points[:2000])
    assert np.median(exact[:, 0] / exact[:, 2]) > 1e7
    np.testing.assert_allclose(errors, exact, rtol=TOLERANCE)


def test_error_that_vanishes_on_a_mirror_plane_holds_beside_it():
    poles = PointSources(CUBE.grown(40.0).surface_points(110) + 1.0, 40.0, (Mirror(2, 0.0, 1),))
    field_map, points = posterior_map(CUBE, (poles,)), points_in(CUBE)
    points[:500, 2] = np.geomspace(1e-4, 1, 500)
    np.testing.assert_allclose(
        field_map.std(points)[:1000], whole_sum(field_map, points[:1000]), rtol=TOLERANCE
    )


def test_points_beyond_the_volume_and_points_that_coincide():
    field_map = near_one_face()
    beyond = np.concatenate(
        [field_map.model.bases[1].positions_mm + 0.1, CUBE.grown(30.0).surface_points(50)]
    )
    points = np.concatenate([beyond, np.tile([510.0, 5, 30], (12_000, 1))])
    errors, exact = field_map.std(points, extrapolate=True)[:100], whole_sum(field_map, points[:100])
    np.testing.assert_allclose(errors[: len(beyond)], exact[: len(beyond)], rtol=1e-6)
    np.testing.assert_allclose(errors, exact, rtol=TOLERANCE)


def test_cells_serve_points_that_come_in_blocks(summed):
    field_map, points = layered(CUBE, 40.0), points_in(CUBE)
    bars = field_map.error_bars()
    for block in np.array_split(points[1000:], 8):
        bars.at(block)
    summed.clear()
    errors = bars.at(points[:1000])
    assert sum(summed) < 900
    np.testing.assert_allclose(errors, whole_sum(field_map, points[:1000]), rtol=TOLERANCE)


def test_progress_counts_every_point_and_the_result_repeats():
    field_map, points, shares = layered(CUBE, 40.0), points_in(CUBE), []
    with mm.on_progress(lambda at: shares.append(at.share)):
        errors = field_map.std(points)
    assert {0, 1} < set(shares)
    np.testing.assert_array_equal(errors, replace(field_map).std(points))
