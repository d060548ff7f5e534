import json
from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.analysis.summary_text import summary_lines
from magmapper.files.tables.writing import write_table
from magmapper.physics.geometry import patterns
from magmapper.physics.measurement.repairs import with_axes
from tests.harness import cases

GRID = patterns.grid(cases.CUBE, (5, 5, 5))


def test_the_multipole_chooses_its_order_and_invents_no_error_bars():
    case = cases.rig(0)
    field_map = mm.reconstruct(case.readings, "multipole")
    assert case.error_uT(field_map.field) < 0.02
    assert 9 <= field_map.summary["details"]["order"] <= 12
    assert case.error_uT(mm.reconstruct(case.readings, "multipole", order=3).field) > 1
    assert mm.volume_mean(field_map).std is None
    with pytest.raises(mm.InputError, match="no error bars"):
        field_map.std([0, 0, 0])


@pytest.mark.parametrize("method", ["multipole", "pinn"])
def test_other_methods_use_the_same_self_calibration(method):
    case = cases.rig(1, flawed=True, drift=True)
    assert case.error_uT(mm.reconstruct(case.readings, method).field) < 0.3


@pytest.mark.parametrize("method", ["bayes", "multipole"])
def test_without_self_calibration_the_flaws_stay_and_it_says_so(method):
    case = cases.rig(1, flawed=True)
    plain = mm.reconstruct(case.readings, method, self_calibration=False)
    assert case.error_uT(plain.field) > 2
    np.testing.assert_array_equal(plain.as_probe(GRID), plain.field(GRID))
    assert {finding["severity"] for finding in plain.summary["findings"]} == {"warning"}


@pytest.mark.parametrize("method", ["bayes", "multipole"])
def test_held_out_points_do_not_steer_the_fit(method):
    readings = cases.rig(0, GRID).readings
    is_inner = np.abs(GRID).max(axis=1, keepdims=True) < 80
    honest = mm.reconstruct(readings, method, holdout="interior")
    misled = mm.reconstruct(
        replace(readings, field_uT=readings.field_uT + is_inner), method, holdout="interior"
    )
    np.testing.assert_array_equal(honest.field(GRID), misled.field(GRID))
    assert (honest.summary["points"], honest.summary["held_out"]["points"]) == (98, 27)
    assert honest.summary["held_out"]["rms_uT"] == pytest.approx(0.03 * np.sqrt(3), rel=0.25)
    assert misled.summary["held_out"]["rms_uT"] == pytest.approx(np.sqrt(3), rel=0.02)


def test_too_few_points_are_refused():
    with pytest.raises(mm.InputError, match="Too few"):
        mm.reconstruct(mm.Readings(GRID[::30], np.ones((5, 3))))


@pytest.mark.parametrize("repeat", [np.tile, np.repeat])
def test_repeated_rows_claim_no_more_than_one(repeat):
    readings = cases.rig(0, 30).readings
    rows = repeat(np.arange(30), 4)
    scatter = np.random.default_rng(0).normal(0, 1e-7 if repeat is np.repeat else 0, (120, 3))
    repeated = replace(readings.select(rows), field_uT=readings.field_uT[rows] + scatter)
    np.testing.assert_allclose(
        mm.reconstruct(repeated).std(GRID), mm.reconstruct(readings).std(GRID), rtol=1e-3
    )


def test_a_sphere_of_points_comes_out_as_a_sphere(public_data):
    volume = mm.reconstruct(mm.read(public_data / "mpi_tdesign/surface_36.csv")).volume
    assert isinstance(volume, mm.Sphere)
    assert volume.radius_mm == pytest.approx(42)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readings = cases.rig(0, 30).readings
    write_table(tmp_path / "data.csv", readings.positions_mm, readings.field_uT)
    write_table(tmp_path / "swapped.csv", readings.positions_mm, with_axes(readings, "y,x,z").field_uT)
    (tmp_path / "points.csv").write_text("x_mm,y_mm,z_mm\n1,2,3\n-80,0,5\n")
    (tmp_path / "far.csv").write_text("x_mm,y_mm,z_mm\n1,2,300\n")
    return tmp_path


def test_reconstruct_then_evaluate(cli, table):
    fitted = cli("reconstruct", "data.csv", "-o", "map.h5", "--json")
    assert json.loads(fitted.out)["fit_seconds"] > 0
    assert cli("evaluate", "map.h5", "points.csv", "-o", "out.csv").status == 0
    header, *_ = (table / "out.csv").read_text().splitlines()
    assert header == "x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,sigma_Bx_uT,sigma_By_uT,sigma_Bz_uT"
    written = mm.read("out.csv")
    np.testing.assert_allclose(written.field_uT, cases.rig(0).truth(written.positions_mm), atol=0.2)
    assert cli("evaluate", "map.h5", "far.csv", "-o", "out.csv").status == 2
    assert cli("evaluate", "map.h5", "far.csv", "-o", "out.csv", "--extrapolate").status == 0


def test_wrong_axes_stop_the_commands_until_mended(cli, table):
    checked = cli("check", "swapped.csv", "--json")
    assert (checked.status, json.loads(checked.out)["findings"][0]["kind"]) == (1, "axes")
    stopped = cli("reconstruct", "swapped.csv", "-o", "map.h5")
    assert stopped.status == 1 and "--axes=y,x,z or --axes=-y,-x,-z" in stopped.err
    assert not (table / "map.h5").exists()
    mended = cli("reconstruct", "swapped.csv", "--axes=y,x,z")
    assert "Cross-validated error" in mended.out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--method", "spline"], "must be one of"),
        (["-o", "data.csv"], "also the input"),
        (["-o", "nowhere/map.h5"], "does not exist"),
        (["--holdout", "interior"], "no interior points"),
        (["--accept", "everything"], "faults to accept are"),
        (["--tolerances", "tilt_deg=-1"], "from 0 up to"),
        (["--tolerances", "tilt=1"], "--tolerances takes"),
        (["--order", "5"], "only be given for the multipole"),
        (["--method", "multipole", "--order", "12"], "more terms"),
        (["--ambient"], "several coil settings"),
    ],
)
def test_bad_options_name_their_cause(cli, table, words, cause):
    outcome = cli("reconstruct", "data.csv", *words)
    assert outcome.status == 2 and cause in outcome.err


def test_an_outlier_among_the_held_out_ones_is_pointed_out():
    readings = cases.rig(0, cases.CUBE.random_points(150, np.random.default_rng(0))).readings
    middle = np.linalg.norm(readings.positions_mm, axis=1).argmin()
    field = readings.field_uT.copy()
    field[middle] *= -1
    summary = mm.reconstruct(replace(readings, field_uT=field), holdout="interior").summary
    assert summary["held_out"]["worst_mm"] == readings.positions_mm[middle].tolist()
    assert summary["held_out"]["median_uT"] < 0.2 and "may be an outlier" in " ".join(summary_lines(summary))
