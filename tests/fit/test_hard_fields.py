"""Fields that harmonics cannot follow, computed by Magpylib. An ideal probe must not be blamed for them."""

from dataclasses import replace

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.arrays import absurd_rows, rotation_matrix
from magmapper.physics.measurement.probe import Probe
from tests.harness import cases

EARTH = np.array([20.0, 3.0, -45.0])
SURFACE = cases.paper_points(98)


def field_of(*sources):
    return lambda points: 1e6 * magpylib.getB(list(sources), points / 1e3, sumup=True) + EARTH


CABLE = field_of(
    magpylib.current.Polyline(
        current=20, vertices=[(0.13, -2, 0.02), (0.13, 2, -0.03), (3, 2, 0), (3, -2, 0), (0.13, -2, 0.02)]
    )
)


def scored(field_map, truth):
    points = field_map.volume.even_points(300)
    errors = field_map.field(points) - truth(points)
    return np.sqrt(np.mean(np.sum(errors**2, axis=1))), np.mean(np.abs(errors) < 1.96 * field_map.std(points))


@pytest.fixture(scope="module")
def cable_readings():
    return mm.Readings(SURFACE, np.random.default_rng(0).normal(CABLE(SURFACE), 0.03))


@pytest.fixture(scope="module")
def cable_map(cable_readings):
    return mm.reconstruct(cable_readings)


def test_a_cable_beside_the_volume_is_field_and_no_flaw(cable_map):
    error, cover = scored(cable_map, CABLE)
    assert error < 0.08 and cover > 0.9
    assert cable_map.summary["findings"] == [] and cable_map.summary["probe"]["fitted"] == []


def test_the_error_of_the_frame_is_given_apart_from_that_of_the_shape(cable_map):
    summary = cable_map.summary
    assert summary["shape_error_uT"] < 0.2 * summary["frame_error_uT"]
    total = np.linalg.norm([size for size in summary["error_budget_uT"].values() if size])
    assert np.hypot(summary["shape_error_uT"], summary["frame_error_uT"]) == pytest.approx(total)


def test_a_multipole_that_cannot_follow_the_field_says_so():
    field_map = mm.reconstruct(cases.rig(0).readings, "multipole", order=5)
    assert [finding["kind"] for finding in field_map.summary["findings"]] == ["method"]
    assert mm.reconstruct(cases.rig(0).readings, "multipole").summary["findings"] == []


def test_a_flawed_probe_is_still_found_beside_a_near_magnet():
    truth = field_of(magpylib.misc.Dipole((0.02, -0.01, 0.15), moment=(0.3, 0.2, 0.5)))
    probe = Probe.random(mm.Tolerances(), np.random.default_rng(3))
    covers = []
    for seed in range(8):  # one map's errors come mostly from one tilt, so its cover scatters widely
        values = np.random.default_rng(seed).normal(probe.read(truth, SURFACE), 0.03)
        field_map = mm.reconstruct(mm.Readings(SURFACE, values))
        np.testing.assert_allclose(field_map.instrument.probe.offsets_mm, probe.offsets_mm, atol=0.7)
        covers.append(scored(field_map, truth)[1])
    assert np.mean(covers) > 0.85


@pytest.mark.parametrize("seed", [4, 6])
def test_a_true_flaw_is_not_blown_up_until_harmonics_can_follow_a_cable(seed):
    probe = Probe.random(mm.Tolerances(), np.random.default_rng([seed, 2]))
    field = np.random.default_rng(seed).normal(probe.read(CABLE, SURFACE), 0.03)
    field_map = mm.reconstruct(mm.Readings(SURFACE, field))
    assert scored(field_map, CABLE)[0] < 1.5
    np.testing.assert_allclose(field_map.instrument.probe.matrix, probe.matrix, atol=0.015)


def test_a_symmetric_magnet_fixes_the_probes_tilt_even_if_it_is_askew(tmp_path):
    angles, levels = np.meshgrid(np.arange(16) * np.pi / 8, np.linspace(-0.3, 0, 10))
    magnets = [
        magpylib.misc.Dipole(
            (0.15 * np.cos(angle), 0.15 * np.sin(angle), z),
            moment=(np.cos(3 * angle) / 10, np.sin(3 * angle) / 10, 0),
        )
        for angle, z in zip(angles.flat, levels.flat, strict=True)
    ]
    turn, upright = rotation_matrix([0.01, -0.008, 0.015]), field_of(*magnets)

    def truth(points):
        return upright((points - [0.8, -0.5, 0]) @ turn) @ turn.T

    probe = Probe.random(mm.Tolerances(), np.random.default_rng(1))
    readings = mm.Readings(SURFACE, np.random.default_rng(0).normal(probe.read(truth, SURFACE), 0.03))
    (field_map := mm.reconstruct(readings)).save(tmp_path / "map.h5")
    error, cover = scored(mm.load_map(tmp_path / "map.h5"), truth)
    assert error < 0.8 and cover > 0.9  # 1.2 to 2 µT with free layers alone
    np.testing.assert_allclose(field_map.instrument.probe.matrix, probe.matrix, atol=1e-3)


def test_a_long_bore_with_its_coil_in_one_part():
    truth = field_of(magpylib.current.Circle((0.002, 0, -0.3), diameter=0.4, current=300))
    points = mm.Cylinder((0, 0, 0), 100, 1600).surface_points(80)
    field_map = mm.reconstruct(mm.Readings(points, np.random.default_rng(0).normal(truth(points), 0.5)))
    error, cover = scored(field_map, truth)
    assert error < 3 and cover > 0.9 and field_map.summary["findings"] == []


def test_a_field_that_is_strong_in_a_small_part_has_no_absurd_rows():
    along = np.linspace(-3000, 3000, 300)
    field = np.outer((1 + (along / 100) ** 2) ** -1.5, [0, 0, 1e6])
    assert not absurd_rows(field).any()
    field[7, 0] = 9e9
    assert np.flatnonzero(absurd_rows(field)).tolist() == [7]


def test_readings_that_no_map_can_predict_are_refused():
    points = cases.CUBE.even_points(40)
    with pytest.raises(mm.DataFaultError) as stop:
        mm.reconstruct(
            mm.Readings(points, np.random.default_rng(0).normal(0, 50, (40, 3))), accept="not-source-free"
        )
    assert [fault.kind for fault in stop.value.faults] == ["unresolved"]
    assert "More points would help most around" in str(stop.value)


def test_a_solvers_table_has_no_probe_to_correct():
    readings = cases.rig(0, 54, flawed=True).readings.with_context(computed=True)
    field_map = mm.reconstruct(readings, accept="not-source-free")
    assert field_map.summary["probe"]["fitted"] == []
    np.testing.assert_array_equal(field_map.as_probe(SURFACE), field_map.field(SURFACE))


def test_a_tilt_far_beyond_the_tolerance_is_shown_with_its_evidence():
    turn = np.radians(8)
    probe = Probe(np.array([[np.cos(turn), -np.sin(turn), 0], [np.sin(turn), np.cos(turn), 0], [0, 0, 1]]))
    case = cases.measure(cases.rig_field(0), SURFACE, 0, probe=probe)
    field_map = mm.reconstruct(case.readings)
    (finding,) = [one for one in field_map.summary["findings"] if one["kind"] == "beyond-tolerance"]
    assert finding["severity"] == "warning" and "log odds" in finding["message"]
    assert case.error_uT(field_map.field) < 0.5


def test_the_stated_scatter_of_the_stage_is_the_least_noise():
    readings = cases.rig(0, 54).readings
    tight, loose = (mm.reconstruct(readings, tolerances=mm.Tolerances(0, 0, 0, size)) for size in (0, 1))
    assert loose.summary["noise_uT"] > 5 * tight.summary["noise_uT"]


def test_held_out_readings_show_how_much_was_corrected():
    points = np.concatenate([SURFACE, 0.4 * cases.paper_points(18)])
    held_out = mm.reconstruct(cases.rig(0, points, flawed=True).readings, holdout="interior").summary[
        "held_out"
    ]
    assert held_out["rms_uT"] < 0.1 and held_out["uncorrected_rms_uT"] > 2


def test_a_probe_that_is_parked_between_passes_keeps_its_clock():
    points = np.concatenate([SURFACE[:49], np.tile(SURFACE[48], (120, 1)), SURFACE[49:]])
    t_s, truth = 14.0 * np.arange(len(points)), cases.rig_field(0)
    drift = np.outer(np.sin(t_s / 900), [1.0, -0.5, 1.5])
    readings = mm.Readings(points, np.random.default_rng(0).normal(truth(points) + drift, 0.03), t_s=t_s)
    error, cover = scored(mm.reconstruct(readings, tolerances=mm.Tolerances.ideal()), truth)
    assert error < 0.12 and cover > 0.85


def test_one_axis_in_another_unit_comes_with_its_repair(tmp_path):
    readings, path = cases.rig(0, 54).readings, tmp_path / "table.csv"
    rows = np.c_[readings.positions_mm * [0.1, 1, 1], readings.field_uT]
    np.savetxt(path, rows, delimiter=",", header="x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT", comments="")
    with pytest.raises(mm.DataFaultError) as stop:
        mm.reconstruct(mm.read(path))
    (fault,) = stop.value.faults
    assert fault.kind == "units"
    np.testing.assert_allclose(mm.read(path, **fault.remedies[0]).positions_mm, readings.positions_mm)


def test_a_map_cannot_be_changed(cable_map):
    for change in (
        lambda: cable_map.summary.update(points=0),
        lambda: cable_map.summary["findings"].append({}),
        lambda: cable_map.summary["probe"]["tilt_deg"].clear(),
    ):
        with pytest.raises(TypeError, match="cannot be changed"):
            change()
    layer, effect = cable_map.model.bases[1], cable_map.instrument.effects[0]
    for array in (
        cable_map.model.coefficients,
        cable_map.model.error_modes,
        getattr(layer, "basis", layer).positions_mm,
        effect.values,
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert replace(cable_map, summary={**cable_map.summary, "points": 1}).summary["points"] == 1
