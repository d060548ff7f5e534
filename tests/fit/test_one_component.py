"""One component has no others to disagree with, so its field and its flaws can pass for each other."""

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.arrays import nodes_of
from tests.fit.test_hard_fields import field_of


def solenoid(radius_m, heights_m):
    currents = np.random.default_rng(0).normal(20, 0.5, len(heights_m))
    loops = zip(heights_m, currents, strict=True)
    return field_of(
        magpylib.Collection(
            [magpylib.current.Circle((0.001, 0, z), diameter=2 * radius_m, current=i) for z, i in loops]
        )
    )


def map_of(points, values_uT, noise_uT, **more):
    logged = np.full(points.shape, np.nan)
    logged[:, 2] = np.random.default_rng(1).normal(values_uT, noise_uT)
    return mm.reconstruct(mm.Readings(points, logged, **more))


def error_uT(field_map, truth, points):
    return np.sqrt(np.mean((field_map.field(points) - truth(points))[:, 2] ** 2))


def kinds(field_map):
    return {finding["kind"] for finding in field_map.summary["findings"]}


def tube(radius_mm, half_length_mm, around, along):
    turn, z = nodes_of([np.arange(around) * 2 * np.pi / around, np.linspace(-1, 1, along), [0]]).T[:2]
    wall = np.c_[radius_mm * np.cos(turn), radius_mm * np.sin(turn), half_length_mm * z]
    return wall, wall * (0.4, 0.4, 0.8)


def test_a_field_that_changes_along_a_spiral_path_is_no_drift():
    truth, ball = solenoid(0.16, np.linspace(-0.09, 0.09, 10)), mm.Sphere((0, 0, 0), 100)
    points = ball.surface_points(1000)
    points = points[np.argsort(points[:, 2])]
    field_map = map_of(points, truth(points)[:, 2], 0.003, t_s=5.0 * np.arange(len(points)))
    assert "drift" not in kinds(field_map) and error_uT(field_map, truth, 0.8 * points) < 0.001


@pytest.mark.parametrize("growth", [0.0, 0.004])
def test_a_drift_that_the_poles_could_follow_is_found_if_it_is_there(growth):
    near = field_of(magpylib.misc.Dipole((0.03, 0.11, 0.02), moment=(0.02, 0.03, 0.05)))

    def truth(points):
        return near(points) + np.array([0, 0, 3000])

    grid = nodes_of([np.linspace(-60, 60, 9)] * 3)
    points = grid[np.abs(grid).max(axis=1) == 60]
    elapsed = np.linspace(0, 1, len(points))
    drifting = truth(points)[:, 2] * (1 + growth * (1 - np.exp(-2 * elapsed)))
    field_map = map_of(points, drifting, 0.003, t_s=3600 * elapsed)
    assert ("drift" in kinds(field_map)) == (growth > 0) and error_uT(field_map, truth, 0.7 * points) < 0.1


def test_harmonics_put_no_source_in_the_open_end_of_a_tube():
    truth, (wall, inside) = solenoid(0.11, np.linspace(0.005, 0.075, 20)), tube(50, 90, 16, 12)
    assert error_uT(map_of(wall, truth(wall)[:, 2], 1.0), truth, inside) < 10
