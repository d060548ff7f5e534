import pickle
from dataclasses import replace

import magpylib
import numpy as np
import pytest

import magmapper as mm
from magmapper.fit.checks import checking
from magmapper.fit.checks.arrangement import Arrangement, better_arrangements
from magmapper.physics.arrays import nodes_of, rotation_matrix
from magmapper.physics.fields.coils import dipole_field
from magmapper.physics.measurement.probe import Probe
from magmapper.physics.measurement.repairs import with_axes, with_lag
from tests.harness import cases


def by_kind(readings):
    return {finding.kind: finding for finding in mm.check(readings)}


def logged_late(readings, rows):
    return replace(readings, field_uT=np.roll(readings.field_uT, rows, axis=0))


@pytest.mark.parametrize("count", [6, 18, 30, 98])
def test_a_clean_scan_has_no_findings(count):
    assert mm.check(cases.rig(count, count).readings) == []


def test_what_the_fit_corrects_is_no_fault():
    findings = by_kind(cases.rig(1, flawed=True, drift=True).readings)
    assert {kind: one.severity for kind, one in findings.items()} == dict.fromkeys(
        ["tilt", "element-offset", "drift"], "info"
    )


@pytest.mark.parametrize("count", [30, 98])
@pytest.mark.parametrize("axes", ["y,x,z", "x,-y,z", "z,x,-y"])
def test_wrong_axes_come_with_their_repair_in_both_signs(axes, count):
    right = cases.rig(0, count, flawed=True).readings
    wrong = with_axes(right, axes)
    finding = by_kind(wrong)["axes"]
    signs = [np.mean(with_axes(wrong, **remedy).field_uT / right.field_uT) for remedy in finding.remedies]
    assert (finding.severity, sorted(signs)) == ("fault", [-1, 1])


def test_wrong_axes_are_found_where_neighbours_differ_by_less_than_the_noise():
    rng = np.random.default_rng(0)
    points = rng.uniform(-100, 100, (8000, 3))
    field = rng.normal(points @ [[1, 0.5, 0.2], [0.5, -3, 1], [0.2, 1, 2]], 60) + np.array([5e4, 0, 0])
    with pytest.raises(mm.DataFaultError, match="axes='x,z,y'"):
        mm.reconstruct(mm.Readings(points, field[:, [0, 2, 1]]))


def test_wide_patches_that_cannot_follow_a_sharp_field_find_no_lag():
    blocks = [
        magpylib.magnet.Cuboid((0, y, 0), dimension=(0.1, 0.06, 0.3), polarization=(0, 1.3, 0))
        for y in (-0.05, 0.05)
    ]
    points = nodes_of([np.arange(-30.0, 31, 10), np.arange(-10.0, 11, 5), np.arange(-300.0, 301, 10)])
    probe = Probe.random(mm.Tolerances(element_offset_mm=0.4), np.random.default_rng(0))
    field = probe.read(lambda at: 1e6 * magpylib.getB(blocks, at / 1e3, sumup=True), points)
    assert better_arrangements(mm.Readings(points, field), try_lags=True) == []


def test_an_outlier_among_several_files_is_named_with_its_file(tmp_path):
    readings = cases.rig(0).readings
    table = np.c_[readings.positions_mm, readings.field_uT]
    table[61, 3] += 5
    paths = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for start, path in enumerate(paths):
        np.savetxt(path, table[start::2], "%.4f", ",", header="x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT", comments="")
    assert "line 2:32." in by_kind(mm.read(paths))["outlier"].message


def test_an_outlier_in_arrays_is_named_by_its_row(tmp_path):
    readings = cases.rig(0).readings
    field = readings.field_uT + 5 * (np.arange(len(readings)) == 61)[:, None]
    np.savez(path := tmp_path / "map.npz", pos_mm=readings.positions_mm, B_uT=field)
    assert "row 62." in by_kind(mm.read(path))["outlier"].message


@pytest.mark.parametrize("axes", [None, "z,x,y"])
def test_weak_components_that_fit_no_field_can_be_left_out(tmp_path, axes):
    points = nodes_of([np.linspace(-30, 30, 5)] * 3)
    x, y, z = (points / 30).T
    strong = 45_000 + 100 * x + 60 * (x**2 - y**2) + np.random.default_rng(0).normal(0, 1, len(x))
    table = np.c_[points, 900 * y * z**2 - 700 * y, 800 * x + 600 * x**2 * y, strong]
    path = tmp_path / "map.csv"
    np.savetxt(path, table, "%.4f", ",", header="x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT", comments="")
    with pytest.raises(mm.DataFaultError) as raised:
        mm.reconstruct(mm.read(path, axes=axes))
    assert {"columns": "Bx=none,By=none"} in raised.value.remedies
    field_map = mm.reconstruct(mm.read(path, columns="Bx=none,By=none"))
    assert field_map.summary["center_uT"][2] == pytest.approx(45_000, abs=1)


@pytest.mark.parametrize(("axes", "is_offered"), [("y,x,z", True), ("z,y,x", False)])
def test_the_strong_component_is_a_way_round_wrong_axes_only_if_its_own_is_right(tmp_path, axes, is_offered):
    readings = cases.rig(0).readings
    wrong = with_axes(replace(readings, field_uT=readings.field_uT + np.array([0, 0, 45_000])), axes)
    np.savez(path := tmp_path / "map.npz", pos_mm=wrong.positions_mm, B_uT=wrong.field_uT)
    (finding,) = checking.check_wiring(mm.read(path))
    assert any("columns" in remedy for remedy in finding.remedies) == is_offered


def test_a_drift_of_the_gain_and_of_the_room_is_named_once():
    readings = cases.rig(0, flawed=True, drift=True).readings
    growth = 1 + 0.01 * readings.t_s / readings.t_s.max()
    drifting = replace(readings, field_uT=readings.field_uT * growth[:, None])
    fit = checking.fit_bayes(drifting, checking.volume_of(drifting))
    assert [one.flaw.name for one in fit.flaws].count("drift") == 2
    assert " ".join(one.message for one in checking.fit_findings(fit)).count("drift by") == 1


@pytest.mark.parametrize("lag", [1, -1, 2])
def test_lag_comes_with_its_repair(lag):
    late = logged_late(cases.rig(0, flawed=True).readings, lag)
    assert by_kind(late)["lag"].remedies == ({"lag": lag},)
    assert all(one.severity == "info" for one in mm.check(with_lag(late, lag)))


def midplane():
    """By is zero in it, so its sign cannot matter. The rows go to and fro."""
    grid = nodes_of([np.linspace(-40, 40, 9), [0.0], np.linspace(-60, 60, 13)]).reshape(9, 13, 3)
    grid[1::2] = grid[1::2, ::-1].copy()
    points = grid.reshape(-1, 3)
    field = dipole_field(points, (130, 0, 20), (1, 0, 2))
    return mm.Readings(points, field + np.random.default_rng(0).normal(0, 0.02, field.shape) * [1, 0, 1])


def test_a_lag_is_not_also_blamed_on_axes_that_make_no_difference():
    found = better_arrangements(logged_late(midplane(), 1), try_lags=True)
    assert [(one.lag, one.axes.tolist()) for one in found] == [(1, np.eye(3).tolist())]


def test_a_wild_row_is_no_reason_to_doubt_the_wiring(monkeypatch):
    monkeypatch.setattr(checking, "_CONFIRMED", -np.inf)  # as if a repair had the luckier fit
    readings, reversed_y = midplane(), Arrangement(np.diag([1.0, -1, 1]), 0, 0.6)
    field = readings.field_uT + 300 * (np.arange(len(readings)) == 50)[:, None]
    assert not checking._is_confirmed(replace(readings, field_uT=field), reversed_y)


def test_faults_are_found_in_combination():
    readings = cases.rig(3, flawed=True, drift=True).readings
    field = readings.field_uT.copy()
    field[[20, 60]] += [[0, 900, 0], [-8, 0, 3]]
    findings = by_kind(with_axes(logged_late(replace(readings, field_uT=field), 1), "z,y,-x"))
    assert findings.keys() == {"axes", "lag", "drift", "tilt", "element-offset", "outlier"}
    assert findings["outlier"].rows == (20, 60)


def straight_wire(points):
    across = points[:, :2] - [10, -5]
    return (
        2000 * np.c_[-across[:, 1], across[:, 0], np.zeros(len(points))] / np.sum(across**2, axis=1)[:, None]
    )


@pytest.mark.parametrize(
    "inside", [lambda points: dipole_field(points, (10, -5, 20), (0.02, 0, 0.05)), straight_wire]
)
def test_a_source_inside_stops_the_fit_unless_accepted(inside):
    readings = cases.rig(0).readings
    readings = replace(readings, field_uT=readings.field_uT + inside(readings.positions_mm))
    with pytest.raises(mm.DataFaultError, match=r"accept=.*not-source-free") as stop:
        mm.reconstruct(readings)
    assert pickle.loads(pickle.dumps(stop.value)).faults == stop.value.faults
    accepted = mm.reconstruct(readings, accept=["not-source-free"])
    assert "fault" in [finding["severity"] for finding in accepted.summary["findings"]]


def test_moving_steel_is_a_warning():
    readings = cases.rig(0, flawed=True).readings
    carried = np.outer((readings.positions_mm[:, 2] / 80) ** 2, [1.0, -0.5, 0.3])
    assert (
        by_kind(replace(readings, field_uT=readings.field_uT + carried))["not-source-free"].severity
        == "warning"
    )


def test_the_published_sabr_map_has_two_signs_wrong(public_data):
    readings = mm.read(public_data / "sabr_bore/original.txt")
    with pytest.raises(mm.DataFaultError, match="axes='-x,-y,z'"):
        mm.reconstruct(readings)
    with pytest.raises(mm.DataFaultError, match="axes='-x,-y,z'"):
        mm.reconstruct(mm.read(public_data / "sabr_bore/original.txt", axes="y,x,z"))


def test_the_published_mri_map_has_wrong_axes_even_without_its_clock(public_data):
    readings = mm.read(
        public_data / "mri4all_drift/original.csv", relative_moves=True, length_unit="mm", field_unit="G"
    )
    with pytest.raises(mm.DataFaultError, match="axes='z,y,-x'"):
        mm.reconstruct(readings)


def test_the_mri_probe_drifted(public_data):
    findings = by_kind(mm.read(public_data / "mri4all_drift/surface_98.csv"))
    assert "drift" in findings
    assert all(one.severity != "fault" for one in findings.values())


@pytest.mark.parametrize("absurd", [9999999, 1e30])
def test_a_loggers_error_value_is_one_outlier(absurd):
    readings = cases.rig(0).readings
    field = readings.field_uT.copy()
    field[3, 1] = absurd
    assert [(one.kind, one.rows) for one in mm.check(replace(readings, field_uT=field))] == [
        ("outlier", (3,))
    ]


@pytest.mark.parametrize(("column", "factors"), [("field_uT", [0, 0, 1]), ("positions_mm", [1, 1, 10])])
def test_dead_axes_and_mixed_units_are_faults(column, factors):
    readings = cases.rig(0).readings.with_context(volume=None)
    with pytest.raises(mm.DataFaultError):
        mm.reconstruct(replace(readings, **{column: getattr(readings, column) * factors}))


def test_generous_stated_errors_are_no_fault():
    assert mm.check(replace(cases.rig(0, 30).readings, sigma_uT=100)) == []


def test_a_planes_remedy_has_no_rounding_in_it():
    points = nodes_of([np.linspace(-60, 60, 5), np.array([0.1 + 0.2 - 0.3]), np.linspace(-60, 60, 5)])
    points[::2, 1] = 1e-9
    remedies = by_kind(mm.Readings(points, np.tile([0.0, 50, 0], (25, 1))))["symmetry"].remedies
    assert remedies[0] == {"symmetry": ["normal:y=0"]}


def test_a_turning_probes_offsets_come_with_errors_and_the_one_along_its_axis_is_unknown():
    angles, rng = np.linspace(0, 2 * np.pi, 60, endpoint=False), np.random.default_rng(0)
    turns = np.array([rotation_matrix([0, 0, 7 * angle]) for angle in angles])
    values = rng.normal(np.array([20.0, 5, 40]) @ turns + [3, -2, 5], 0.02)
    readings = mm.Readings(cases.CUBE.even_points(60), values_uT=values, orientation=turns)
    summary = mm.reconstruct(readings, tolerances=mm.Tolerances.ideal()).summary
    (*offsets, _, _), (*errors, along, _) = summary["probe"]["offsets_uT"], summary["probe"]["std_offsets_uT"]
    assert along is None and max(errors) < 0.02
    assert np.all(np.abs(np.subtract(offsets, [3, -2])) < 4 * np.array(errors))
    assert "%" in summary["findings"][0]["message"]
