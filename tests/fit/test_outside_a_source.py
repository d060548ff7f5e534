"""Maps of the space round a source, in fields that Magpylib computes."""

import magpylib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import magmapper as mm
from magmapper.physics.arrays import nodes_of
from magmapper.physics.geometry.volumes import Box, Sphere

ORIGIN = (0, 0, 0)
TICKS = np.linspace(-60, 60, 13)
SCATTERED = Box(ORIGIN, (200, 200, 200)).even_points(150)
LAYOUTS = {
    "sphere": (Sphere(ORIGIN, 80).surface_points(100), "r=35", ORIGIN),
    "box": (Box(ORIGIN, (170, 120, 120)).surface_points(120), "x=-30:30,y=-25:25,z=-15:15", ORIGIN),
    "shell": (SCATTERED[np.linalg.norm(SCATTERED, axis=1) > 55], "r=30,z=-15:15", ORIGIN),
    "plane": (nodes_of([TICKS, TICKS, np.array([25.0])]), "x=-30:30,y=-25:25,z=-15:15", (0, 0, 25)),
}
"""The readings' positions, the sources' shape, and the centre of the readings."""
TURN = Rotation.from_rotvec([0.5, -0.3, 0.2])
SOURCES = [
    magpylib.magnet.Cuboid(
        (0.012, -0.005, 0.002), dimension=(0.008, 0.006, 0.005), magnetization=(2e5, 0, 5e5)
    ),
    magpylib.magnet.Cuboid((-0.014, 0.006, -0.003), dimension=(0.005,) * 3, magnetization=(0, -6e5, 0)),
    magpylib.current.Circle((0, 0.01, 0), TURN, diameter=0.016, current=150),
]
MOMENT = np.array([0.048, -0.075, 0.12]) + TURN.apply([0, 0, 150 * np.pi * 0.008**2])


def room(points):
    return (20, -3, -42) + 1e6 * magpylib.misc.Dipole((0.4, -0.3, 0.5), moment=(8, 5, -12)).getB(points / 1e3)


def truth(points):
    return room(points) + 1e6 * magpylib.getB(SOURCES, points / 1e3, sumup=True)


def readings_of(points, axes=(0, 1, 2), field=truth):
    values = field(points) + np.random.default_rng(0).normal(0, 0.1, points.shape)
    return mm.Readings(points, np.where(np.isin(range(3), axes), values, np.nan))


def pulls(field_map, field=truth):
    points = field_map.volume.random_points(800, np.random.default_rng(1))
    points = points[field_map.covers(points)]
    return (field_map.field(points) - field(points)) / field_map.std(points)


def assert_finds_the_moment(field_map, share):
    source = field_map.summary["source"]
    assert (np.abs(source["moment_Am2"] - MOMENT) < 3 * np.array(source["std_moment_Am2"])).all()
    assert np.linalg.norm(source["std_moment_Am2"]) < share * np.linalg.norm(MOMENT)


@pytest.mark.parametrize("axes", [[0, 1, 2], [2]], ids=["three axes", "one axis"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_moment_the_room_and_the_map_are_within_their_errors(layout, axes):
    points, shape, center = LAYOUTS[layout]

    field_map = mm.reconstruct(readings_of(points, axes), sources_within=shape)

    assert_finds_the_moment(field_map, 0.05 if layout == "plane" else 0.005 if len(axes) == 3 else 0.02)
    source = field_map.summary["source"]
    miss, error = source["room_uT"] - room(np.array(center, float)), np.array(source["std_room_uT"])
    assert (np.abs(miss) < 3.5 * error).all()
    assert error[axes].max() < 1
    own = pulls(field_map)[:, axes]
    assert np.mean(np.abs(own) < 1.96) > 0.9
    assert np.sqrt(np.mean(own**2)) > 0.3
    assert field_map.covers(points).all()
    assert not field_map.covers([ORIGIN, (0, 0, 14), (20, 0, 0)]).any()
    assert not field_map.summary["findings"]


def test_a_magnet_in_the_room_is_not_counted_in_the_moment():
    def field(points):
        return truth(points) + 1e6 * magpylib.misc.Dipole((0.13, 0, 0), moment=(0.02, 0, 0.03)).getB(
            points / 1e3
        )

    field_map = mm.reconstruct(readings_of(LAYOUTS["sphere"][0], field=field), sources_within="r=35")

    assert_finds_the_moment(field_map, 0.005)
    assert np.mean(np.abs(pulls(field_map, field)) < 1.96) > 0.9


def test_a_plane_is_offered_a_side_and_continues_to_the_other():
    readings, above = readings_of(LAYOUTS["plane"][0], [2]), np.array([[5.0, -10, 50]])
    thin = mm.reconstruct(readings)
    offers = [
        one for finding in thin.summary["findings"] for one in finding["remedies"] if "sources_within" in one
    ]

    field_map = mm.reconstruct(readings, **offers[0])

    assert not thin.covers(above).any()
    assert not field_map.covers([5, -10, 0]).any()
    assert field_map.field(above)[0, 2] == pytest.approx(truth(above)[2], rel=0.05)


@pytest.mark.parametrize("layout", ["sphere", "box"])
def test_the_remedy_of_the_refusal_runs(layout):
    readings = readings_of(LAYOUTS[layout][0])
    with pytest.raises(mm.DataFaultError) as refusal:
        mm.reconstruct(readings)
    remedy = next(one for one in refusal.value.remedies if "sources_within" in one)

    assert_finds_the_moment(mm.reconstruct(readings, **remedy), 0.005)


def test_swapped_axes_are_still_refused():
    readings = readings_of(LAYOUTS["sphere"][0], field=lambda points: truth(points)[:, [1, 0, 2]])

    with pytest.raises(mm.DataFaultError):
        mm.reconstruct(readings, sources_within="r=35")


def test_a_stored_map_leaves_the_sources_out(cli, tmp_path):
    readings, table, stored = readings_of(LAYOUTS["sphere"][0]), tmp_path / "motor.csv", tmp_path / "motor.h5"
    columns = ["x_mm", "y_mm", "z_mm", "Bx_uT", "By_uT", "Bz_uT"]
    pd.DataFrame(np.c_[readings.positions_mm, readings.field_uT], columns=columns).to_csv(table, index=False)

    made = cli("reconstruct", table, "--sources-within", "r=35", "-o", stored)

    assert "A·m²" in made.out
    field_map = mm.load_map(stored)
    assert_finds_the_moment(field_map, 0.005)
    with pytest.raises(mm.InputError, match="among the sources"):
        field_map.field([0, 0, 30])
    line = field_map.to_xarray(step_mm=10, region="x=-70:70,y=-10:10,z=-10:10").Bz_uT.sel(y=0, z=0)
    assert np.isnan(line.sel(x=slice(-35, 35))).all()
    assert float(line.sel(x=70)) == pytest.approx(truth(np.array([70.0, 0, 0]))[2], abs=0.5)
    assert cli("export", stored, tmp_path / "grid.csv", "--step-mm", 20).status == 0
    grid = pd.read_csv(tmp_path / "grid.csv", comment="#").dropna()
    assert np.linalg.norm(grid[columns[:3]], axis=1).min() > 35


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sources_within": "r=90"}, "100 of the 100 readings lie within"),
        ({"sources_within": "r=-1"}, "radius must be positive"),
        ({"sources_within": "r=35", "method": "multipole"}, "Only the bayes method"),
        ({"sources_within": "r=35", "symmetry": "axial:z"}, "no symmetry"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    with pytest.raises(mm.InputError, match=message):
        mm.reconstruct(readings_of(LAYOUTS["sphere"][0]), **options)
