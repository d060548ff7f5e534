"""Strands of poles follow a field that changes slowly along a bore, a bend or a ring."""

import json

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.arrays import nodes_of, rotation_matrix
from magmapper.physics.differences import central_gradient
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.poles import PoleStrands
from magmapper.physics.geometry.bodies import ConvexBody
from magmapper.physics.geometry.spine import Spine


@pytest.mark.parametrize("angle", [1e-6, 0.4, 1.5, 4.5, 2 * np.pi * 79 / 80])
def test_the_spine_has_the_length_and_width_of_a_bent_bar(angle):
    x, y, along = nodes_of([[-20, 0, 20], [-10, 0, 10], np.linspace(-400, 400, 80)]).T
    radius, turns = 800 / angle, along * angle / 800
    bar = np.c_[(radius + x) * np.cos(turns) - radius, y, (radius + x) * np.sin(turns)]
    points = bar @ rotation_matrix((0.3, -0.7, 0.2)) + (50, -900, 7)

    spine = Spine.of(ConvexBody(points))

    assert (spine.length_mm, spine.width_mm) == pytest.approx((800, 40), rel=0.15)
    strands = spine.swept(spine.girdle(15.0, 24), np.linspace(*spine.angles, 30)).reshape(-1, 1, 3)
    clearances_mm = np.linalg.norm(strands - points, axis=2).min(axis=1)
    assert clearances_mm.min() > 14 and clearances_mm.max() < 25


@pytest.mark.parametrize("sums", [2, 40])
def test_a_strand_is_the_sum_of_its_poles_and_is_stored_whole(sums):
    rng = np.random.default_rng(0)
    poles, profiles = rng.normal(60, 5, (3, 8, 3)), rng.normal(size=(8, 2))
    points, weights = rng.normal(0, 5, (6, 3)), rng.normal(size=(6, sums))
    strands = Basis.from_stored(json.loads(json.dumps(PoleStrands(poles, profiles, 10.0).to_stored())))

    def expected(at):
        apart = at[:, None, None] - poles
        each = 100 * apart / np.linalg.norm(apart, axis=3, keepdims=True) ** 3
        return np.einsum("nski,kp,spm->nim", each, profiles, weights.reshape(3, 2, -1))

    np.testing.assert_allclose(strands.combine(points, weights), expected(points))
    np.testing.assert_allclose(
        strands.gradients(points, weights), central_gradient(expected, points, 1e-3), atol=1e-9
    )


def test_long_wires_beside_a_bore_are_not_taken_for_drift():
    corners = np.array([[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1], [-1, 0, -1]]) * (0.06, 0, 0.4)
    coils = magpylib.Collection(
        *(
            magpylib.current.Polyline(vertices=corners + np.array([0, y, 0]), current=current)
            for y, current in ((0.055, 100), (-0.05, 103))
        )
    ).rotate_from_rotvec((0.5, -0.6, 1))
    turn, z = np.repeat(np.arange(12) * np.pi / 6, 24), np.tile(np.linspace(-250, 250, 24), 12)
    wall = np.c_[35 * np.cos(turn), 35 * np.sin(turn), z]
    inside = np.random.default_rng(0).uniform(-1, 1, (300, 3)) * (20, 20, 200)

    def field_uT(points):
        return 1e6 * coils.getB(points / 1e3) + (0, 2e4, 0)

    values = np.random.default_rng(1).normal(field_uT(wall), 0.02)
    field_map = mm.reconstruct(mm.Readings(wall, values, t_s=5.0 * np.arange(len(wall))))

    assert not field_map.summary["findings"]
    assert np.sqrt(np.mean((field_map.field(inside) - field_uT(inside)) ** 2)) < 0.04
