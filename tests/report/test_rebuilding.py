import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import magmapper as mm
from magmapper.physics.arrays import nodes_of
from magmapper.report.rebuilding import rebuild_words, rebuilding
from magmapper.shell import quoted
from tests.analysis.test_saturation import POINTS, scanned
from tests.report.samples import Page, readings_in, write_readings

PLAN = """
rig: simulated
volume: {size_mm: [100, 100, 100]}
points: {pattern: faces, per_face: 1}
field: [{name: "coils off", currents_A: {x: 0}}, {name: "it's on", currents_A: {x: 0.2}}]
dwell_s: 0.5
steady_limit_s: 0
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_rebuilt(original):
    rebuilt, points = mm.load_map("rebuilt.h5"), original.volume.even_points(50)
    assert rebuilt.summary["options"] == original.summary["options"]
    assert rebuilt.field(points) == pytest.approx(original.field(points), abs=1e-6)
    assert rebuilt.residuals() == pytest.approx(original.residuals(), abs=1e-6)


@pytest.mark.skipif(sys.platform == "win32", reason="runs a POSIX shell")
def test_the_command_in_the_report_gives_the_same_map_in_a_real_shell(tmp_path):
    readings = readings_in(count=30, checks=10)
    name = "-it's $HOME; `touch hit` & <b> µ.csv"
    rows = np.c_[readings.positions_mm / 10, readings.field_uT * (-1, 1, 1) / 100]
    np.savetxt(tmp_path / name, rows, delimiter=",", header="a,b,c,Bx,By,Bz", comments="")
    read = mm.read(
        name, length_unit="cm", field_unit="G", axes="-x,y,z", columns="x=a,y=b,z=c", keep_zeros=True
    )
    original = mm.reconstruct(
        read, holdout="interior", accept=["lag", "axes"], tolerances=mm.Tolerances(tilt_deg=1 / 3)
    )
    mm.write_report(original, "report.html")
    page = Page(tmp_path / "report.html")

    script = f'magmapper() {{ {shlex.quote(sys.executable)} -m magmapper "$@"; }}\n{page.command}'
    subprocess.run(["sh", "-c", script], check=True)
    assert_rebuilt(original)
    assert "Checked: with these options" in page.text
    assert not (tmp_path / "hit").exists()


@pytest.mark.parametrize(
    "options", [{"method": "multipole", "order": 3, "self_calibration": False}, {"method": "nn", "seed": 4}]
)
def test_options_of_other_methods(cli, tmp_path, options):
    if options["method"] == "nn":
        pytest.importorskip("torch")
    original = mm.reconstruct(mm.read(write_readings(tmp_path / "a.csv", readings_in(count=30))), **options)
    assert cli(*rebuild_words(original)[1:]).status == 0
    assert_rebuilt(original)


def test_coil_settings(cli, tmp_path):
    (tmp_path / "plan.yaml").write_text(PLAN)
    mm.scan("plan.yaml")
    readings = mm.read("plan.h5")
    maps = mm.coil_maps(readings, self_calibration=False)
    one = mm.reconstruct(readings, setting="it's on", self_calibration=False)
    for original in (one, maps.ambient(), maps.per_ampere("x"), maps.at({"x": -1 / 3})):
        assert rebuilding(original).remark.startswith("Checked")
        assert cli(*rebuild_words(original)[1:]).status == 0
        assert_rebuilt(original)


def test_the_falling_branch_of_a_magnet(cli, tmp_path):
    loop = [(100, 0, 3), (300, 0, 3), (500, 0, 3), (600, 0, 0), (500, 0, -3), (300, 0, -3)]
    original = scanned(tmp_path, loop, points=lambda rng: POINTS[::2]).at({"main": 300}, "falling")
    assert cli(*rebuild_words(original)[1:]).status == 0
    assert_rebuilt(original)
    assert cli("reconstruct", "ramp.csv", "--branch=falling").status == 2


@pytest.mark.parametrize(
    ("ys", "options"),
    [
        ([0], {"symmetry": "normal:y=0"}),
        ([0], {}),
        ([0, 5, 10], {"symmetry": "normal:y=0"}),
        ([0, 5, 10, 15], {"symmetry": "normal:y=0", "holdout": "interior"}),
    ],
)
def test_a_volume_that_the_fit_chose_is_no_change_to_the_readings(tmp_path, ys, options):
    points = nodes_of([np.linspace(-20, 20, 5), np.array(ys, float), np.linspace(-30, 30, 5)])
    x, y, z = points.T
    field = np.c_[2 * y, 500 + 2 * x + z, y] + np.random.default_rng(0).normal(0, 0.02, points.shape)
    table = write_readings(tmp_path / "a.csv", mm.Readings(points, field))
    mm.reconstruct(mm.read(table), self_calibration=False, **options).save("map.h5")

    found = rebuilding(mm.load_map("map.h5"))

    assert found.command and found.remark.startswith("Checked")


def test_no_command_is_given_for_readings_that_a_script_changed(tmp_path):
    read = mm.read(write_readings(tmp_path / "a.csv", readings_in()))
    for changed in (
        read.select(slice(3, None)),
        replace(read, field_uT=1.001 * read.field_uT),
        read.with_context(volume=mm.Box((10, -5, 20), (50, 50, 50))),
        read.with_context(computed=True),
    ):
        found = rebuilding(mm.reconstruct(changed, "multipole", self_calibration=False))
        assert found.command is None and "A script changed them" in found.remark


def test_a_changed_or_missing_file_is_pointed_out(tmp_path):
    table = write_readings(tmp_path / "a.csv", readings_in())
    field_map = mm.reconstruct(mm.read(table), "multipole", self_calibration=False)
    write_readings(table, readings_in(seed=1))
    assert "has changed since the fit" in rebuilding(field_map).remark
    table.unlink()
    assert rebuilding(field_map).command and "Not checked" in rebuilding(field_map).remark


def test_quoting_for_powershell(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        words = [quoted(word) for word in ("--method=bayes", "--axes=z,y,-x", r"C:\it's $a’.csv")]
    assert words == ["--method=bayes", "'--axes=z,y,-x'", r"'C:\it''s $a’’.csv'"]
