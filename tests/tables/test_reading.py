"""What `read` does after the cells are known: regions, repairs, zeros, provenance; and round trips."""

import hashlib
import random
import subprocess
import sys

import numpy as np
import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from typer.testing import CliRunner

from magmapper.cli.data_options import Data, reads_data
from magmapper.errors import InputError
from magmapper.files.calibration_file import write_calibration
from magmapper.files.data import read
from magmapper.files.tables.options import stored_options
from magmapper.files.tables.regions import parse_region, region_text
from magmapper.files.tables.writing import write_table
from magmapper.physics.calibration.calibrations import ProbeRecord
from magmapper.physics.calibration.sensor_calibration import Origin
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere
from magmapper.physics.measurement.probe import Probe, ProbeCalibration
from magmapper.report.rebuilding import option_words
from tests.tables.samples import FIELD, HEADER, POSITIONS, text, with_cell
from tests.tables.test_layouts import SAME

LATTICE = np.indices((21, 21, 21)).reshape(3, -1).T - 10.0


@pytest.fixture
def table(tmp_path):
    def write(positions, field, *more, **keywords):
        write_table(tmp_path / "own.csv", positions, field, *more, **keywords)
        return tmp_path / "own.csv"

    return write


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    arrays(float, st.tuples(st.integers(1, 12), st.just(10)), elements=st.floats(-5e7, 5e7)),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_written_table_reads_back(tmp_path_factory, values, has_sigma, has_times, simulated):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    sigma, t_s = np.abs(values[:, 6:9]) if has_sigma else None, values[:, 9] if has_times else None
    write_table(path, values[:, :3], values[:, 3:6], sigma, t_s, simulated=simulated)
    readings = read(path, keep_zeros=True, clock="as-written")
    np.testing.assert_allclose(np.c_[readings.positions_mm, readings.field_uT], values[:, :6], 1e-11, 1e-15)
    assert readings.sigma_uT == (pytest.approx(sigma, rel=1e-8) if has_sigma else None)
    assert readings.t_s == (pytest.approx(t_s, rel=1e-14) if has_times else None)
    assert readings.context.simulated == simulated


def test_first_line_is_our_header(table):
    assert table(POSITIONS, FIELD).read_text().splitlines()[0] == ",".join(HEADER)


def test_mangled_tables_are_read_or_refused_but_never_crash(saved):
    rng, refused = random.Random(1), 0
    for _ in range(150):
        content = rng.choice(list(SAME.values()))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content) + 1)
            insert = rng.choice(['"', ",", ";", "\t", "\n", " ", "#", "(", "-", "e", "9" * 30, "²", ":", ""])
            content = content[:at] + insert + content[at + rng.choice([0, 0, 1, 5, 40]) :]
        try:
            assert len(read(saved(content), skip_bad_rows=True)) > 0
        except InputError:
            refused += 1
    assert 5 < refused < 100


def test_bad_cell_far_down_a_long_table(table):
    path = table(np.tile(POSITIONS, (12_000, 1)), np.tile(FIELD, (12_000, 1)))
    path.write_text(path.read_text() + "\n1,2,3,4,oops,6\n")
    with pytest.raises(InputError, match="line 60003: By_uT holds 'oops'"):
        read(path)
    assert len(read(path, skip_bad_rows=True)) == 60_000


def test_provenance_repeats_the_reading(saved):
    path = saved(text().replace("_uT", ""))
    source = read(path, field_unit="G", axes="-x,y,z", time_from_rows=True).context.source
    assert source["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert source["options"] == {"field_unit": "G", "time_from_rows": True, "axes": "-x,y,z"}
    app, seen = typer.Typer(), []

    @app.command()
    @reads_data()
    def show(data: Data):
        seen.append(data.read())

    assert CliRunner().invoke(app, [source["path"], *option_words(source["options"])]).exit_code == 0
    np.testing.assert_allclose(seen[0].field_uT, FIELD * [-100, 100, 100])


def test_options_stored_as_words_become_keywords():
    words = [
        "--axes=-x,y,z",
        "--lag=-1",
        "--time-from-rows",
        "--calibration=a=b.yaml",
        "--calibration=c.yaml",
    ]
    options = stored_options(words)
    assert options == {
        "axes": "-x,y,z",
        "lag": -1,
        "time_from_rows": True,
        "calibration": ["a=b.yaml", "c.yaml"],
    }
    assert option_words(options) == words


def test_command_options_load_nothing_heavy():
    code = (
        "import sys, magmapper.cli.data_options, magmapper.cli.commands.export; print('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_lag_pairs_rows_before_bad_ones_are_left_out(saved):
    readings = read(saved(with_cell(2, 4, "lost")), lag=1, skip_bad_rows=True)
    np.testing.assert_array_equal(readings.positions_mm, POSITIONS[[0, 3]])
    np.testing.assert_array_equal(readings.field_uT, FIELD[[1, 4]])
    assert "lag of 1" in readings.context.notes[1]


def test_true_null_is_kept_and_unmeasured_corner_is_not(table):
    field = LATTICE * [1, 1, -2]
    field[0] = 0
    readings = read(table(LATTICE, field))
    np.testing.assert_array_equal(readings.positions_mm, LATTICE[1:])
    assert "exactly zero on line 2," in readings.context.notes[0]
    assert len(read(table(LATTICE, field), keep_zeros=True)) == len(LATTICE)


def test_probe_calibration_applies_to_a_table(table, tmp_path):
    matrix = np.array([[1, 0.01, 0], [-0.01, 1, 0], [0, 0, 1.002]])
    calibration = ProbeCalibration(Probe(matrix), 1e-8 * np.eye(18))
    write_calibration(
        tmp_path / "probe.yaml",
        ProbeRecord(Origin("2027-01-01T00:00:00", "rig"), calibration, None, np.eye(3)),
    )
    readings = read(table(POSITIONS, FIELD @ matrix.T), calibration=tmp_path / "probe.yaml")
    np.testing.assert_allclose(readings.field_uT, FIELD, atol=1e-8)
    assert readings.context.probe_calibration is not None


@pytest.mark.parametrize(
    ("region", "volume"),
    [
        ("x=-9:9,y=-9:9,z=10:40", Box((0, 0, 25), (18, 18, 30))),
        ("-9,9,-9,9,10,40", Box((0, 0, 25), (18, 18, 30))),
        ("Z = 10..40; X=−9:9 y=-9:9", Box((0, 0, 25), (18, 18, 30))),
        ("r=9,x=10:40,z=2", Cylinder((25, 0, 2), 9, 30, "x")),
        ("r=9,z=25", Sphere((0, 0, 25), 9)),
    ],
)
def test_region_text(region, volume):
    assert parse_region(region) == volume == parse_region(region_text(volume))


@pytest.mark.parametrize(
    "region", ["x=1:2", "r=-1", "r=1:2", "r=1,x=0:1,y=0:1", "1,2,3", "w=3", "r=nan", "x=2:1"]
)
def test_bad_region(region):
    with pytest.raises(InputError, match="The region"):
        parse_region(region)


@pytest.mark.parametrize(
    ("region", "count", "volume"),
    [
        ("z=0:", 21 * 21 * 11, Box((0, 0, 5), (20, 20, 10))),
        ("x=-2.5:2.5,y=-99:99,z=:0", 5 * 21 * 11, Box((0, 0, -5), (4, 20, 10))),
        ("r=5,z=0:4", 81 * 5, Cylinder((0, 0, 2), 5, 4, "z")),
        ("r=5", 515, Sphere((0, 0, 0), 5)),
        ("r=5,z=10", (515 + 81) // 2, None),
    ],
)
def test_region_is_the_volume_only_if_filled(table, region, count, volume):
    readings = read(table(LATTICE, LATTICE + 50), region=region)
    assert (len(readings), readings.context.volume) == (count, volume)


def test_empty_region_says_where_the_readings_are(saved):
    with pytest.raises(InputError, match="span x=-3:15"):
        read(saved(text()), region="r=1,x=500")


def test_scan_takes_repairs_but_no_table_options(cli, saved, tmp_path):
    plan = saved(
        "name: small\nrig: simulated\nvolume: {center_mm: [0, 0, 0], size_mm: [40, 40, 40]}\n"
        "points: {pattern: grid, shape: [2, 2, 2]}\ndwell_s: 1\n",
        "plan.yaml",
    )
    scan = tmp_path / "scan.h5"
    assert cli("scan", plan, "-o", scan).status == 0
    whole, top = read(scan), read(scan, axes="y,x,z", region="z=0:")
    np.testing.assert_array_equal(top.field_uT, whole.field_uT[whole.positions_mm[:, 2] > 0][:, [1, 0, 2]])
    assert top.context.volume is None
    assert top.context.source["options"] == {"region": "z=0:", "axes": "y,x,z"}
    with pytest.raises(InputError, match="“field unit” is for tables"):
        read(scan, field_unit="G")
