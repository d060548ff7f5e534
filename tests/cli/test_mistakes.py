"""Slips on the command line get their cause and exit status 2, and change no file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import iter_modules

import pytest

import magmapper as mm
from magmapper.acquire.starters import write_starter_files
from magmapper.cli import commands
from magmapper.cli.main import COMMANDS

SMALL_PLAN = """
rig: simulated
volume: {size_mm: [160, 160, 160]}
points: {pattern: faces, per_face: 3}
field: {currents_A: {x: 1}}
dwell_s: 1
"""


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    write_starter_files(folder)
    (folder / "small.yaml").write_text(SMALL_PLAN)
    mm.reconstruct(mm.scan(folder / "small.yaml", folder / "scan.h5")).save(folder / "map.h5")
    (folder / "points.csv").write_text("x_mm,y_mm,z_mm\n0,0,0\n")
    (folder / "cut.h5").write_bytes((folder / "scan.h5").read_bytes()[:5000])
    (folder / "empty.yaml").touch()
    shutil.copy(Path(__file__).parents[2] / "calibration" / "simulated-sensor.yaml", folder / "sensor.yaml")
    return folder


@pytest.fixture
def lab(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "lab"))


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("scan rig.yaml", "is a rig file"),
        ("scan scan.h5", "is an HDF5 file"),
        ("scan empty.yaml", "is empty"),
        ("doctor plan.yaml", "this is a plan"),
        ("calibrate coils plan.yaml", "this is a plan"),
        ("calibrate probe rig.yaml --resume scan.h5", "one coil setting"),
        ("info .", "is a folder"),
        ("reconstruct plan.yaml", "Give a scan"),
        ("reconstruct map.h5", "already fitted"),
        ("reconstruct scan.h5 -o scan.h5", "also the input"),
        ("reconstruct scan.h5 --calibration sensor.yaml -o sensor.yaml", "holds a sensor calibration"),
        ("reconstruct scan.h5 -o points.csv", "may be readings"),
        ("reconstruct scan.h5 -o other.h5.journal-wal", "holds a scan"),
        ("export map.h5 cut.h5 --format nexus", "may be a damaged scan"),
        ("evaluate points.csv map.h5 -o field.csv", "not an HDF5 file"),
        ("reconstruct scan.h5 -o both.png --picture both.png", "cannot both be"),
        ("evaluate map.h5 points.csv -o points.csv", "also the input"),
        ("evaluate map.h5 points.csv -o field.xlsx", "should end in .csv"),
        ("export map.h5 scan.h5 --format nexus", "Choose another name"),
        ("report scan.h5", "not a magmapper map"),
    ],
)
def test_a_slip_is_named_and_harmless(cli, lab, line, cause):
    before = contents()

    outcome = cli(*line.split())

    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err
    assert contents() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe in a folder")
def test_a_pipe_is_not_replaced_by_a_file(cli, lab):
    os.mkfifo("pipe")

    assert "a device or a pipe" in cli("evaluate", "map.h5", "points.csv", "-o", "pipe").err
    assert Path("pipe").is_fifo()


def test_a_read_only_folder_is_refused_before_the_fit(cli, lab, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # chmod does not bind root
    monkeypatch.setattr(mm, "reconstruct", None)

    assert "read-only" in cli("reconstruct", "scan.h5").err


def test_a_simulated_sensor_gets_no_warning_of_nonlinearity(lab):
    readings = mm.read("scan.h5")

    assert abs(readings.field_uT).max() > 200
    assert not readings.context.notes


def test_info_repeats_the_summary_of_a_fit(cli, lab):
    summary = cli("reconstruct", "scan.h5", "--method", "Multipole").out

    assert summary.startswith("multipole fit")
    assert summary in cli("info", "scan-multipole.h5").out


def test_the_picture_of_a_fit_is_in_the_unit_asked_for(cli, lab):
    cli("reconstruct", "scan.h5", "--method", "multipole", "--unit", "G", "--picture", "map.svg")
    assert "|B| (G)" in Path("map.svg").read_text(encoding="utf-8")


def test_help_lists_every_command_in_the_order_of_the_job(cli):
    listed = [line.split()[0] for line in cli("-h").out.partition("Commands:\n")[2].splitlines()]

    assert listed == list(COMMANDS)
    assert sorted(listed) == sorted(module.name for module in iter_modules(commands.__path__))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe as another error")
def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with os.fdopen(writer) as pipe:
        command = [sys.executable, "-m", "magmapper", "--version"]
        ended = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=buffered)

    assert (ended.returncode, ended.stderr) == (1, b"")
