import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.geometry import patterns
from magmapper.physics.geometry.outline import Coverage, outlined_volume
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.measurement.repairs import axes_matrix, axes_text, with_axes, with_lag
from tests.harness.cases import CUBE, paper_points

SHAPES = [mm.Box((1, 2, 3), (10, 20, 50)), mm.Cylinder((1, 2, 3), 10, 50, "y"), mm.Sphere((1, 2, 3), 10)]


@pytest.mark.parametrize("volume", SHAPES)
def test_points_fill_and_outline_their_volume(volume):
    surface = volume.surface_points(200)
    np.testing.assert_allclose(volume.gauge(surface), 1)
    inside = volume.random_points(20_000, np.random.default_rng(0))
    assert volume.contains(inside).all()
    assert np.mean(volume.gauge(inside) < 0.5) == pytest.approx(1 / 8, abs=0.01)
    outlined = outlined_volume(surface)
    assert type(outlined) is type(volume)
    np.testing.assert_allclose(outlined.bounds_mm, volume.bounds_mm, atol=1e-6)
    assert Coverage.of(volume, surface).is_whole
    assert Volume.from_dict(volume.to_dict()) == volume


@pytest.mark.parametrize(("volume", "expected"), [*zip(SHAPES, [3000 / 12, 50 + 2500 / 12, 60], strict=True)])
def test_quadrature_gives_the_exact_mean_square_radius(volume, expected):
    points, weights = volume.quadrature(8)
    assert weights @ np.sum((points - volume.center_mm) ** 2, axis=1) == pytest.approx(expected, rel=1e-12)


def test_a_grid_that_fills_a_sphere_outlines_a_sphere():
    grid = patterns.grid(CUBE, (11, 11, 11))
    assert isinstance(outlined_volume(grid[np.linalg.norm(grid, axis=1) <= 80]), mm.Sphere)


@pytest.mark.parametrize("count", [6, 18, 30, 54, 98, 108])
def test_the_papers_patterns_outline_the_whole_cube(count):
    points = paper_points(count)
    assert len(np.unique(points, axis=0)) == count
    assert outlined_volume(points) == CUBE
    assert Coverage.of(CUBE, points).is_whole


@pytest.mark.parametrize(
    ("kept", "covered", "left_open"),
    [
        (lambda p: p[:, 2] <= 0, [0, 0, -40], [0, 0, 60]),
        (lambda p: (p[:, 0] == -80) | (p[:, 1] == -80), [-40, -40, 0], [60, 60, 0]),
    ],
)
def test_part_of_a_scan_leaves_part_of_the_volume_open(kept, covered, left_open):
    points = paper_points(98)
    coverage = Coverage.of(CUBE, points[kept(points)])
    assert coverage.contains(np.array([covered, left_open], dtype=float)).tolist() == [True, False]


def test_axes_and_lag_repairs():
    readings = mm.Readings(np.arange(9).reshape(3, 3), [[1, 2, 3], [4, 5, 6], [7, 8, 9]], sigma_uT=[1, 2, 3])
    turned = with_axes(readings, "Bz, By, -Bx")
    assert turned.field_uT[0].tolist() == [3, 2, -1]
    assert turned.sigma_uT[0].tolist() == [3, 2, 1]
    assert axes_text(axes_matrix("-y,z,x")) == "-y,z,x"
    late = with_lag(readings, 1)
    assert (late.positions_mm[:, 0].tolist(), late.field_uT[:, 0].tolist()) == ([0, 3], [4, 7])
    with pytest.raises(mm.InputError, match="once each"):
        with_axes(readings, "x,x,z")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"field_uT": np.ones((3, 3))}, "4 positions but 3"),
        ({"field_uT": np.ones((4, 2))}, r"shape \(n, 3\)"),
        ({"positions_mm": np.full((4, 3), np.nan)}, "not finite"),
        ({"sigma_uT": -1}, "negative"),
        ({"t_s": [1, 2]}, "t_s must be"),
        ({"roles": "spare"}, "roles must"),
    ],
)
def test_bad_readings_are_refused(changes, cause):
    with pytest.raises(mm.InputError, match=cause):
        mm.Readings(**{"positions_mm": np.ones((4, 3)), "field_uT": np.ones((4, 3))} | changes)


def test_readings_keep_their_own_unchangeable_copy():
    field = np.ones((4, 3))
    readings = mm.Readings(field, field)
    field[0, 0] = 5
    assert readings.field_uT[0, 0] == 1
    with pytest.raises(ValueError, match="read-only"):
        readings.field_uT[0, 0] = 2


def test_coverage_with_thousands_of_planes_agrees_with_trying_each():
    ball = mm.Sphere((5.0, 0.0, 0.0), 40.0)
    coverage = Coverage.near(ball.grown(10.0), ball.surface_points(2000), 1.0)
    points = np.repeat(
        ball.grown(4.0).random_points(1500, np.random.default_rng(0)), [500] + [1] * 1499, axis=0
    )
    heights = coverage.volume.scaled(points) @ coverage.planes[:, :3].T + coverage.planes[:, 3]
    is_covered = coverage.contains(points)
    assert len(coverage.planes) > 3000 and 0.1 < is_covered.mean() < 0.95
    np.testing.assert_array_equal(is_covered, (heights <= 0).all(axis=1))
