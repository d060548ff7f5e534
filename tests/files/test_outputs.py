import errno
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import magmapper as mm
from magmapper.acquire.plans.plan_file import preset_plan
from magmapper.files.calibration_file import read_calibration, write_calibration
from magmapper.files.exports.formats import FORMATS
from magmapper.files.outputs import Content, content_of
from magmapper.files.tables.writing import write_table
from tests.exports.maps import BOX, NODES, known_map, truth

CALIBRATIONS = Path(__file__).parents[1] / "calibration/version_1"


@pytest.fixture
def fitted(tmp_path, monkeypatch):
    """A table and its map, made from the folder above the one that is now current."""
    (folder := tmp_path / "data").mkdir()
    points = BOX.surface_points(40)
    write_table(folder / "bore.csv", points, truth(points))
    shutil.copy(folder / "bore.csv", tmp_path / "points.csv")
    monkeypatch.chdir(tmp_path)
    replace(known_map(), readings=mm.read("data/bore.csv")).save("data/bore.h5")
    monkeypatch.chdir(folder)
    return folder / "bore.csv"


def test_no_result_replaces_the_table_that_a_map_was_fitted_to(fitted, cli):
    measured = fitted.read_bytes()
    for arguments in (("export", "bore.h5"), ("evaluate", "bore.h5", "../points.csv", "-o")):
        outcome = cli(*arguments, "bore.csv")
        assert outcome.status == 2 and "is also the input" in outcome.err
    with pytest.raises(mm.InputError, match="is also the input"):
        mm.load_map("bore.h5").save("bore.csv")
    assert fitted.read_bytes() == measured
    assert [cli("export", "bore.h5", "grid.csv", "--shape", 3).status for _ in range(2)] == [0, 0]


def test_the_current_folder_as_output_is_refused(fitted, cli):
    outcome = cli("evaluate", "bore.h5", "../points.csv", "-o", ".")
    assert outcome.status == 2 and "it is a folder" in outcome.err


@pytest.fixture
def valuables(fitted):
    """A map, a calibration, and tables of readings under magmapper's header and under another."""
    known_map(name="other").save("other.h5")
    shutil.copy(CALIBRATIONS / "sensor.yaml", "sensor.yaml")
    write_table("second.csv", NODES[0, 0], truth(NODES[0, 0]))
    Path("logger.csv").write_text("X;Y;Z;B\n0;0;0;1,5\n")
    return [Path(name) for name in ("other.h5", "sensor.yaml", "second.csv", "logger.csv")]


def test_no_export_replaces_a_map_calibration_or_table_unless_told_to(valuables, cli):
    for path in valuables:
        before, command = path.read_bytes(), ("export", "bore.h5", path, "--format", "csv", "--shape", 3)
        outcome = cli(*command)
        assert outcome.status == 2 and "--overwrite" in outcome.err
        with pytest.raises(mm.InputError, match="overwrite=True"):
            mm.export(known_map(), path, "nexus")
        assert path.read_bytes() == before
        assert cli(*command, "--overwrite").status == 0 and path.read_bytes() != before


def test_every_writer_keeps_the_rule(valuables, cli):
    before = [path.read_bytes() for path in valuables]
    coils = read_calibration(CALIBRATIONS / "coils.yaml")
    for path in valuables:
        with pytest.raises(mm.InputError, match="holds"):
            write_calibration(path, coils)
        with pytest.raises(mm.InputError, match="holds"):
            preset_plan("dense").save(path)
        assert cli("evaluate", "bore.h5", "../points.csv", "-o", path).status == 2
    for path in valuables[1:]:
        assert "--overwrite" in cli("reconstruct", "bore.csv", "-o", path).err
    with pytest.raises(mm.InputError, match="holds a map"):
        write_table("other.h5", NODES[0, 0], NODES[0, 0])
    assert [path.read_bytes() for path in valuables] == before


def test_not_even_overwrite_replaces_a_scan_or_an_input(fitted, cli):
    shutil.copy(Path(__file__).parents[1] / "acquire/stored/scan.h5", "scan.h5")
    for name, cause in {"scan.h5": "never overwritten", "bore.h5": "also the input"}.items():
        assert cause in cli("export", "bore.h5", name, "--overwrite").err


@pytest.mark.parametrize("simulated", [False, True])
@pytest.mark.parametrize("suffix", [*(entry.suffixes[0] for entry in FORMATS.values()), ".json"])
def test_an_export_replaces_an_earlier_one(tmp_path, suffix, simulated):
    path = tmp_path / f"field{suffix}"
    mm.export(known_map(simulated=simulated), path, region="r=15,x=10,z=20")
    assert content_of(path) is Content.EXPORT


def test_a_script_can_be_run_again(fitted, cli):
    for _ in range(2):
        assert cli("reconstruct", "bore.csv", "--method", "multipole", "-o", "map.h5").status == 0
        assert cli("evaluate", "bore.h5", "../points.csv", "-o", "field.csv").status == 0


def test_a_default_name_replaces_only_a_map_of_the_same_data(fitted, cli):
    shutil.copy("bore.csv", "../bore.csv")
    for data in ("bore.csv", "../bore.csv", "bore.csv"):
        assert cli("reconstruct", data, "--method", "multipole").status == 0
    sources = {path.name: mm.load_map(path).readings.context.source for path in Path().glob("bore-*.h5")}
    assert sorted(sources) == ["bore-multipole-2.h5", "bore-multipole.h5"]
    assert Path(sources["bore-multipole-2.h5"]["path"]).samefile("../bore.csv")


def test_a_default_name_replaces_no_map_of_another_field(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points = 10.0 * np.indices((3, 3, 3)).reshape(3, -1).T
    currents = np.repeat([[0, 0], [1, 0], [0, 1]], len(points), axis=0)
    fields = 50 + currents @ [[100, 0, 0], [0, 100, 0]] + np.random.default_rng(0).normal(0, 0.03, (81, 3))
    header = "x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,I_x_A,I_y_A"
    np.savetxt(
        "a.csv", np.c_[np.tile(points, (3, 1)), fields, currents], "%g", ",", header=header, comments=""
    )

    def written(*options):
        outcome = cli("reconstruct", "a.csv", "--no-self-calibration", "--json", *options)
        return json.loads(outcome.out)["output"]

    first, second, _ = (setting.name for setting in mm.read("a.csv").context.settings)
    choices = [("--per-ampere", "x"), ("--per-ampere", "y"), ("--ambient",), ("--setting", first)]
    choices += [("--setting", second), ("--setting", first, "--columns", "Bx=By_uT,By=Bx_uT")]
    names = [written(*choice) for choice in choices]
    assert names == ["a-bayes.h5", *(f"a-bayes-{number}.h5" for number in range(2, 7))]
    assert written(*choices[3]) == names[3]


def test_a_file_that_another_program_holds_gets_a_plain_message(fitted, cli, monkeypatch):
    def in_use(self, target):
        raise PermissionError(errno.EACCES, "Access is denied", str(self))

    monkeypatch.setattr(Path, "replace", in_use)
    outcome = cli("export", "bore.h5", "grid.csv", "--shape", 3)
    assert outcome.status == 1 and "grid.csv: another program has it open" in outcome.err


NO_ROOM = """
import os, resource, signal, sys
import magmapper as mm
from magmapper.errors import MagmapperError
from magmapper.files.scan_file import read_record, read_samples, write_scan
from pathlib import Path
from tests.exports.maps import known_map

scan, out = Path("tests/acquire/stored/scan.h5"), Path(sys.argv[1]) / "out.h5"
writers = [
    lambda: known_map().save(out),
    lambda: mm.export(known_map(), out, "nexus", shape=30),
    lambda: mm.export(known_map(), out, "openpmd", shape=30),
    lambda: write_scan(out, read_record(scan), read_samples(scan)),
]
for write in writers:
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    write()
    size = out.stat().st_size
    out.unlink()
    for limit in (0, 100, size // 3, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            write()
        except MagmapperError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_runs_out_of_room_ends_in_a_message(tmp_path):
    done = subprocess.run(
        [sys.executable, "-B", "-c", NO_ROOM, tmp_path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("Make room there") == 16
    assert not list(tmp_path.iterdir())


def test_ctrl_c_during_an_hdf5_write_leaves_nothing(tmp_path, request):
    # A shell starts background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt):
        mm.export(known_map(), tmp_path / "grid.nxs", progress=lambda *_: signal.raise_signal(signal.SIGINT))
    assert not list(tmp_path.iterdir())


def test_a_calibration_that_is_cut_short_anywhere_is_called_so(tmp_path, cli):
    lines, path = (CALIBRATIONS / "sensor.yaml").read_text().splitlines(keepends=True), tmp_path / "cut.yaml"
    for count in range(2, len(lines)):
        path.write_text("".join(lines[:count]))
        with pytest.raises(mm.InputError):
            read_calibration(path)
    path.write_text("".join(lines[: lines.index("nonlinearity:\n")]))
    assert "cut short: it has no nonlinearity" in cli("info", path).err
    path.write_text("".join(lines)[:-9])
    assert "cut.yaml, line" in cli("info", path).err
