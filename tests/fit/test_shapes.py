"""Volumes that are not convex, and the flaws of a Hall bench, in fields that Magpylib computes."""

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.arrays import nodes_of
from tests.harness import cases


def field_of(*sources):
    return lambda points: 1e6 * magpylib.getB(list(sources), points / 1e3, sumup=True)


def on_circle(radius, angle, height):
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), height + 0 * angle]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_a_ring_with_a_current_through_its_hole_is_mapped_and_the_hole_is_not(tmp_path):
    corners = [(0.01, 0, -3), (0.01, 0, 3), (5, 0, 3), (5, 0, -3), (0.01, 0, -3)]
    truth = field_of(magpylib.current.Polyline(current=50, vertices=corners))
    around, across, _ = nodes_of([np.arange(20) * np.pi / 10, np.arange(7) * 2 * np.pi / 7, np.zeros(1)]).T
    wall, core = (on_circle(200 + r * np.cos(across), around + r, r * np.sin(across)) for r in (50, 30))

    mm.reconstruct(mm.Readings(wall, np.random.default_rng(0).normal(truth(wall), 0.01))).save(
        tmp_path / "map.h5"
    )

    field_map = mm.load_map(tmp_path / "map.h5")
    assert rms(field_map.field(core) - truth(core)) < 0.02 and field_map.summary["findings"] == []
    assert not field_map.covers(on_circle(80, around, 0)).any()


@pytest.mark.parametrize("heights", [[-15.0, 0, 15], [0.0]])
def test_a_bend_leaves_the_magnet_inside_it_uncovered(heights):
    truth = field_of(magpylib.misc.Dipole((0.19, 0, 0), moment=(0.2, 0.1, 1)))
    radius, angle, height = nodes_of(
        [np.linspace(280, 320, 3), np.linspace(-1.1, 1.1, 33), np.array(heights)]
    ).T
    band, middle = on_circle(radius, angle, height), on_circle(290, np.linspace(-1, 1, 50), 0)

    field_map = mm.reconstruct(mm.Readings(band, np.random.default_rng(0).normal(truth(band), 0.02)))

    assert rms(field_map.field(middle) - truth(middle)) < 5e-3 * rms(truth(middle))
    assert not field_map.covers([[190, 0, 0], [240, 0, 0]]).any()
    with pytest.raises(mm.InputError):
        field_map.field([190, 0, 0])


RIG, GRID = (
    cases.rig_field(0),
    nodes_of([np.linspace(-80, 80, 5), np.linspace(-80, 80, 5), np.linspace(-80, 80, 9)]),
)
INSIDE = cases.CUBE.even_points(200)


def cross_talk(rng):
    field = RIG(GRID)
    return field + [1.5e-5, -1e-5, 2e-5] * np.roll(field, 1, 1) * np.roll(field, 2, 1)


def lines_out_of_place(rng):
    return RIG(GRID + np.repeat(rng.normal(0, 0.2, (25, 3)), 9, axis=0))


@pytest.mark.parametrize(
    ("logged", "name", "most_uT"),
    [(cross_talk, "cross-talk", 0.3), (lines_out_of_place, "line-scatter", 0.1)],
)
def test_a_benchs_own_flaw_is_named_and_covered(logged, name, most_uT):
    rng = np.random.default_rng(0)
    field_map = mm.reconstruct(
        mm.Readings(GRID, rng.normal(logged(rng), 0.005)), tolerances=mm.Tolerances.ideal()
    )
    errors = field_map.field(INSIDE) - RIG(INSIDE)
    assert field_map.summary["probe"]["fitted"] == [name]
    assert rms(errors) < most_uT and np.mean(np.abs(errors) < 1.96 * field_map.std(INSIDE)) > 0.8


def test_a_small_error_that_nobody_named_gives_a_map_with_a_warning():
    rng, (x, y, z) = np.random.default_rng(0), GRID.T / 80
    logged = rng.normal(RIG(GRID) + 0.2 * np.c_[np.sin(2 * y * z), x * y, np.cos(x + z)], 0.01)
    field_map = mm.reconstruct(mm.Readings(GRID, logged), tolerances=mm.Tolerances.ideal())
    assert "misfit" in field_map.summary["probe"]["fitted"]
    assert {one["severity"] for one in field_map.summary["findings"] if one["kind"] == "not-source-free"} == {
        "warning"
    }
    assert rms(field_map.field(INSIDE) - RIG(INSIDE)) < 0.3


def test_long_tails_cost_little():
    noise = 0.03 * np.random.default_rng(0).standard_t(1.5, GRID.shape)
    assert (
        rms(mm.reconstruct(mm.Readings(GRID, RIG(GRID) + noise)).field(INSIDE) - RIG(INSIDE))
        < 0.025
        < rms(noise) / 4
    )
