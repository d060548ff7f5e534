"""Maps from less than three components in a volume, and from more than one probe, run or sensor."""

from dataclasses import replace

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.arrays import nodes_of, rotation_matrix
from magmapper.physics.fields.poles import PointSources, PoleLines, PoleRings
from magmapper.physics.measurement.probe import ProbeSheet
from tests.harness import cases

RIG, SURFACE, INSIDE = cases.rig_field(0), cases.paper_points(98), cases.CUBE.even_points(200)
COIL = [magpylib.current.Circle((0, 0, z), diameter=0.3, current=100) for z in (-0.06, 0.06)]


def coil(points):
    return 1e6 * magpylib.getB(COIL, points / 1e3, sumup=True)


def noisy(values, size=0.03):
    return np.random.default_rng(0).normal(values, size)


def rms(values):
    return np.sqrt(np.mean(values**2))


def cover(field_map, truth, points):
    return np.mean(np.abs(field_map.field(points) - truth(points)) < 2 * field_map.std(points))


def kinds(field_map):
    return {finding["kind"]: finding for finding in field_map.summary["findings"]}


def test_what_one_component_cannot_show_has_a_wide_error():
    def truth(points):
        return coil(points) + 3 * points[:, [1, 0, 2]] * [1, 1, 0]

    field_map = mm.reconstruct(mm.Readings(SURFACE, noisy(truth(SURFACE)) + np.array([np.nan, np.nan, 0])))
    assert rms((field_map.field(INSIDE) - truth(INSIDE))[:, 2]) < 0.1
    assert cover(field_map, truth, INSIDE) > 0.97
    assert field_map.summary["measured"] == ["Bz"]


def test_components_that_differ_from_row_to_row_give_the_vector():
    points = cases.paper_points(386)
    values = np.where(np.eye(3)[np.random.default_rng(1).integers(3, size=386)], noisy(RIG(points)), np.nan)
    assert rms(mm.reconstruct(mm.Readings(points, values)).field(INSIDE) - RIG(INSIDE)) < 0.05


@pytest.mark.parametrize("direction", [None, (1, 1, 1)])
def test_the_strength_alone(direction):
    points = cases.CUBE.surface_points(218)
    readings = mm.Readings(points, magnitude_uT=noisy(np.linalg.norm(RIG(points), axis=1)))
    field_map, strength = mm.reconstruct(readings, direction=direction), np.linalg.norm(RIG(INSIDE), axis=1)
    assert rms(field_map.strength(INSIDE) - strength) < 0.005 * strength.std()
    assert field_map.std_strength(INSIDE).mean() < 0.1 * field_map.std(INSIDE).mean()
    assert cover(field_map, RIG, INSIDE) > 0.9
    assert ("direction" in kinds(field_map)) == (direction is None)


def test_an_even_field_read_as_its_strength_does_not_run_off_sideways():
    def truth(points):
        return 0.2 * RIG(points) + np.array([0, 0, 800])

    readings = mm.Readings(SURFACE, magnitude_uT=noisy(np.linalg.norm(truth(SURFACE), axis=1)))
    field_map = mm.reconstruct(readings, direction="z")
    assert rms(field_map.strength(INSIDE) - np.linalg.norm(truth(INSIDE), axis=1)) < 0.1
    assert field_map.field([0, 0, 0])[0, 2] > 800


PLANE = nodes_of([np.linspace(-60, 60, 9), np.linspace(-60, 60, 9), np.zeros(1)])


def test_a_midplane_gives_a_slab_only_with_its_symmetry():
    readings = mm.Readings(PLANE, noisy(coil(PLANE)) + np.array([np.nan, np.nan, 0]))
    off_plane = 0.9 * PLANE + np.array([0, 0, 12])
    slab, thin = mm.reconstruct(readings, symmetry="normal:z=0"), mm.reconstruct(readings)
    assert rms(slab.field(off_plane) - coil(off_plane)) < 0.3 and cover(slab, coil, off_plane) > 0.9
    assert not thin.covers(off_plane).any()
    assert rms((thin.field(0.9 * PLANE) - coil(0.9 * PLANE))[:, 2]) < 0.1
    assert {"symmetry": ["normal:z=0"]} in kinds(thin)["symmetry"]["remedies"]


def test_the_errors_of_a_tilted_plane_grow_away_from_it():
    turn = rotation_matrix([0.5, 0.3, 0])
    points = PLANE @ turn.T
    field_map = mm.reconstruct(mm.Readings(points, noisy(RIG(points))), tolerances=mm.Tolerances.ideal())
    near, far = (0.8 * points + height * turn[:, 2] for height in (0, 40))
    assert field_map.covers(near).all() and not field_map.covers(far).any()
    assert field_map.std(far, extrapolate=True).mean() > 5 * field_map.std(near).mean()
    assert cover(field_map, RIG, near) > 0.9


def test_a_line_gives_a_profile():
    points = np.outer(np.linspace(-200, 200, 41), [0, 0, 1])
    between = (points[1:] + points[:-1]) / 2
    assert rms(mm.reconstruct(mm.Readings(points, noisy(coil(points)))).field(between) - coil(between)) < 0.1


def test_an_r_z_table_gives_a_cylinder():
    table = nodes_of([np.linspace(0, 100, 5), np.zeros(1), np.linspace(-150, 150, 13)])
    field_map = mm.reconstruct(mm.Readings(table, noisy(coil(table))), symmetry="axial:z")
    assert field_map.volume == mm.Cylinder((0, 0, 0), 100, 300)
    points = field_map.volume.even_points(200)
    assert rms(field_map.field(points) - coil(points)) < 0.2


def test_a_symmetry_that_the_readings_lack_is_refused():
    readings = cases.rig(0, 30).readings
    with pytest.raises(mm.DataFaultError, match="do not have the stated symmetry"):
        mm.reconstruct(readings, symmetry="normal:z=0")
    assert kinds(mm.reconstruct(mm.Readings(SURFACE, noisy(coil(SURFACE))), symmetry="normal:z=0")) == {}
    with pytest.raises(mm.InputError, match="such as normal:z=0"):
        mm.reconstruct(readings, symmetry="mirror:z")


def test_rings_and_lines_are_sums_of_points():
    points, angles = cases.CUBE.even_points(9), np.linspace(0, 2 * np.pi, 400, endpoint=False)
    around = np.c_[np.full(400, 30.0), 5 + 200 * np.cos(angles), 200 * np.sin(angles)]
    along = np.c_[np.linspace(-1e6, 1e6, 40_001), np.tile([150.0, 40], (40_001, 1))]
    for layer, poles in (
        (PoleRings(around[:1], 50.0, (), 0, (0, 5, 0)), around),
        (PoleLines(along[:1], 50.0, (), (1, 0, 0)), along),
    ):
        ratios = layer.fields(points)[:, 1:, 0] / PointSources(poles, 50.0).fields(points).sum(axis=2)[:, 1:]
        np.testing.assert_allclose(ratios, ratios[0, 0], rtol=2e-4)


@pytest.fixture(scope="module")
def turning_disc():
    """Two probes on a disc, each with offsets and a gain of its own."""
    angle, z, probe = nodes_of([np.arange(8) * np.pi / 4, np.linspace(-70, 70, 6), np.arange(2.0)]).T
    probe, radius = probe.astype(int), 40 + 35 * probe
    points, turns = (
        np.c_[radius * np.cos(angle), radius * np.sin(angle), z],
        [rotation_matrix([0, 0, a]) for a in angle],
    )
    offsets, gains = np.array([[1.0, -0.6, 0.4], [-0.5, 0.8, -0.4]]), np.array([[0.998], [1.002]])
    values = noisy(gains[probe] * np.einsum("nji,nj->ni", turns, RIG(points)) + offsets[probe])
    readings = mm.Readings(points, values_uT=values, orientation=turns, probe=probe)
    return mm.reconstruct(readings.with_context(probes=(ProbeSheet("inner"), ProbeSheet("outer")))), offsets


def test_turning_shows_each_probes_offsets(turning_disc):
    field_map, offsets = turning_disc
    fitted = np.array([probe["offsets_uT"] for probe in field_map.summary["probes"]])
    np.testing.assert_allclose(fitted[:, :2], offsets[:, :2], atol=0.3)
    assert rms(field_map.residuals()) < 0.04


def test_evaluate_predicts_each_row_by_its_own_probe_and_angle(turning_disc, cli, tmp_path):
    field_map, _ = turning_disc
    field_map.save(tmp_path / "map.h5")
    (x, y, z), names = (
        field_map.readings.positions_mm.T,
        np.array(["inner", "outer"])[field_map.readings.probe],
    )
    rows = zip(
        np.hypot(x, y), np.degrees(np.arctan2(y, x)), z, *field_map.readings.values_uT.T, names, strict=True
    )
    lines = [
        "r_mm,phi_deg,z_mm,Br_uT,Bphi_uT,Bz_uT,probe",
        *(",".join(map(str, row)) for row in list(rows)[::-1]),
    ]
    (tmp_path / "data.csv").write_text("\n".join(lines))
    sigmas = []
    for extra in ([], ["--with-noise"]):
        outcome = cli(
            "evaluate",
            tmp_path / "map.h5",
            tmp_path / "data.csv",
            "-o",
            tmp_path / "out.csv",
            "--as-probe",
            *extra,
        )
        assert "a reading's own noise" in outcome.err
        written = mm.read(tmp_path / "out.csv")
        assert rms(written.field_uT - field_map.readings.field_uT[::-1]) < 0.04
        sigmas.append(written.sigma_uT)
    np.testing.assert_allclose(np.sqrt(sigmas[1] ** 2 - sigmas[0] ** 2), 0.03, rtol=0.3)


def test_evaluate_writes_the_strength_of_a_map_that_was_fitted_to_it(cli, tmp_path):
    strength = np.linalg.norm(RIG(SURFACE), axis=1)
    mm.reconstruct(mm.Readings(SURFACE, magnitude_uT=noisy(strength))).save(tmp_path / "map.h5")
    (tmp_path / "at.csv").write_text("x_mm,y_mm,z_mm\n0,0,0\n")
    outcome = cli("evaluate", tmp_path / "map.h5", tmp_path / "at.csv", "-o", tmp_path / "out.csv")
    written = np.genfromtxt(tmp_path / "out.csv", delimiter=",", names=True)
    assert written["B_uT"] == pytest.approx(400, abs=0.3) and written["sigma_B_uT"] < 1
    assert "Warning: Only |B| was measured" in outcome.err


def test_stated_element_positions_are_used():
    elements = np.array([[0.0, 0, 10], [0, 0, 0], [0, 0, -10]])
    values = noisy(np.stack([RIG(SURFACE + elements[axis])[:, axis] for axis in range(3)], axis=1))
    readings = mm.Readings(SURFACE, values).with_context(
        probes=(ProbeSheet("", tuple(map(tuple, elements))),)
    )
    field_map = mm.reconstruct(readings)
    assert rms(field_map.field(INSIDE) - RIG(INSIDE)) < 0.03 and kinds(field_map) == {}


def test_a_second_run_has_its_own_offset_and_placement():
    first, second = SURFACE, cases.CUBE.grown(-20).surface_points(60)
    values = noisy(np.r_[RIG(first), RIG(second + np.array([1.5, 0, 0])) + np.array([0, 2, 0])])
    readings = mm.Readings(np.r_[first, second], values, run=np.arange(len(values)) >= len(first))
    field_map = mm.reconstruct(readings.with_context(runs=("monday", "friday")))
    friday = field_map.summary["runs"][1]
    np.testing.assert_allclose([*friday["offset_uT"], *friday["shift_mm"]], [0, 2, 0, 1.5, 0, 0], atol=0.15)
    assert rms(field_map.field(INSIDE) - RIG(INSIDE)) < 0.05 and "runs" in kinds(field_map)


@pytest.mark.parametrize("logged", ["T_C", "reference_uT"])
def test_a_logged_quantity_takes_out_what_follows_it(logged):
    change = np.random.default_rng(2).normal(size=(98, 1 if logged == "T_C" else 3))
    change[0] = 0
    disturbance = -1e-3 * change * RIG(SURFACE) if logged == "T_C" else 0.5 * change
    readings = mm.Readings(SURFACE, noisy(RIG(SURFACE) + disturbance))
    errors = [
        rms(mm.reconstruct(own).field(INSIDE) - RIG(INSIDE))
        for own in (readings, replace(readings, logged={logged: 20 + 0.5 * change}))
    ]
    assert errors[1] < 0.02 < errors[0] / 2


def test_a_table_taken_on_the_fly_gets_its_latency():
    def path(t_s):
        return 70 * np.sin(np.outer(t_s, [0.61, 0.43, 0.29]) + np.array([0, 1, 2]))

    t_s = np.arange(0, 60, 0.25)
    readings = mm.Readings(path(t_s), noisy(RIG(path(t_s - 0.06))), t_s=t_s).with_context(
        source={"kind": "table"}
    )
    assert "The field is logged 60 ms later" in kinds(mm.reconstruct(readings))["motion"]["message"]


def test_the_second_opinions_refuse_what_they_cannot_fit():
    readings = mm.Readings(SURFACE, RIG(SURFACE) + np.array([np.nan, 0, 0]))
    with pytest.raises(mm.InputError, match="needs all three components"):
        mm.reconstruct(readings, "multipole")
