"""Several files as the runs of one measurement."""

import json

import numpy as np
import pytest

import magmapper as mm
from magmapper.files.data import read, read_points
from magmapper.files.outputs import Content, require_output
from magmapper.report.rebuilding import rebuilding
from tests.tables.samples import FIELD, HEADER, ROWS, assert_clean, text, with_column


@pytest.fixture
def files(saved):
    return lambda *contents: [saved(content, f"run{n}.csv") for n, content in enumerate(contents, 1)]


def retaken(content, digit):
    """With another last digit here and there, as a second run has."""
    return content.replace("398.75", f"398.75{digit}").replace("402.125", f"402.125{digit}")


def dated(day, zone=""):
    return with_column("time", [f"2027-03-{day:02} 12:0{minute}:00{zone}" for minute in range(5)])


def test_each_file_is_a_run_with_its_own_columns(files):
    only_z = text(",", [*HEADER[:3], "Bz_nT"], [[*row[:3], f"{row[5]}e3"] for row in ROWS])
    readings = read(files(text(), only_z), leave_out="2:6")
    assert readings.context.runs == ("run1.csv", "run2.csv")
    assert readings.run.tolist() == [0] * 5 + [1] * 4
    np.testing.assert_allclose(readings.field_uT, np.r_[FIELD, FIELD[:4] * [np.nan, np.nan, 1]])


def test_dated_files_share_one_clock_that_points_follow(files, saved):
    paths = files(dated(5, " CET"), dated(4, "Z"))
    readings = read(paths)
    assert readings.t_s[[0, 5, 6]].tolist() == [23 * 3600, 0, 60]
    points = read_points(paths[0], source=readings.context.source)
    assert (points.run, points.t_s[0]) == (0, 23 * 3600)
    other = read_points(saved(dated(6, "Z")), source=readings.context.source)
    assert (other.run, other.t_s[0]) == (None, 48 * 3600)


def test_files_that_each_count_from_zero_follow_one_another(files):
    paths = files(with_column("t_s", "01234"), with_column("t_s", "02468"))
    readings = read(paths)
    assert readings.t_s.tolist() == [0, 1, 2, 3, 4, 5, 7, 9, 11, 13]
    np.testing.assert_array_equal(read_points(paths[1], source=readings.context.source).t_s, readings.t_s[5:])
    assert read(files(with_column("t_s", "56789"), with_column("t_s", "01234"))).t_s[[0, 5]].tolist() == [
        5,
        0,
    ]


def test_what_only_some_files_state_is_named_as_unused(files):
    readings = read(
        files(
            with_column("t_s", "01234"),
            retaken(with_column("sigma_uT", "11111"), 1),
            retaken(with_column("T_C", "55555"), 2),
        )
    )
    assert (readings.t_s, readings.sigma_uT, dict(readings.logged)) == (None, None, {})
    assert len(readings.context.notes) == 3


def test_probes_and_settings_are_matched_across_files(files):
    probes = read(files(with_column("probe", "ababa"), with_column("probe", "bcbcb")))
    assert "".join(probes.context.probes[index].name for index in probes.probe) == "abababcbcb"
    assert len(probes.context.probes) == 3
    coils = read(files(*(with_column("I_x_A", [current] * 5) for current in ("1.0001", "0", "0.9999"))))
    assert coils.setting.tolist() == [0] * 5 + [1] * 5 + [0] * 5
    assert [one.name for one in coils.context.settings] == ["x=1", "x=0"]


def test_info_shows_how_files_are_joined(cli, files):
    paths = files(with_column("probe", "ababa"), retaken(with_column("t_s", "01234"), 1))
    told = cli("info", *paths, "--leave-out", "2:6").out
    assert "Run 2: run2.csv, 4 readings" in told and "Probes: a, b, unnamed" in told
    assert "Only some of the files have times" in told
    facts = json.loads(cli("info", *files(*(with_column("I_x_A", 5 * on) for on in "01")), "--json").out)
    assert facts["points"] == 10 and [one["currents_A"] for one in facts["settings"]] == [{"x": 0}, {"x": 1}]


def test_planes_take_a_height_each(files):
    plane = text(",", HEADER[:2] + HEADER[3:], [row[:2] + row[3:] for row in ROWS])
    paths = files(plane, plane)
    assert read(paths, fixed_mm={"z": [0, -12.5]}).positions_mm[:, 2].tolist() == [0] * 5 + [-12.5] * 5
    with pytest.raises(mm.InputError, match="3 values for 2 files"):
        read(paths, fixed_mm="z=1/2/3")
    with pytest.raises(mm.InputError, match="must not count twice"):
        read(paths, fixed_mm="z=0")


def test_scans_join_with_each_other_and_with_tables(saved, tmp_path):
    plan = "name: {}\nrig: simulated\nvolume: {{center_mm: [0, 0, 0], size_mm: [40, 40, 40]}}\n"
    plan += "points: {{pattern: grid, shape: [2, 2, 2]}}\ndwell_s: 1\n"
    paths = [tmp_path / "one.h5", tmp_path / "two.h5"]
    one, two = (mm.scan(saved(plan.format(path.stem), "plan.yaml"), output=path) for path in paths)
    both = read(paths)
    np.testing.assert_array_equal(both.field_uT, np.r_[one.field_uT, two.field_uT])
    assert both.context.volume == one.context.volume and both.context.simulated
    assert len(both.context.settings) == 1 and (np.diff(both.t_s) > 0).all()
    np.testing.assert_array_equal(read_points(paths[1], source=both.context.source).t_s, both.t_s[len(one) :])
    mixed = read([paths[0], saved(text().replace("_uT", ""))], field_unit="uT", one_field=True)
    assert_clean(mixed.select(mixed.run == 1))
    assert mixed.context.volume is None and mixed.context.tolerances is None


@pytest.mark.parametrize(
    ("trims_A", "settings"),
    [([[0], [0.001]], [0, 1]), ([[0.001, 0.002], [0.002]], [0, 1, 1]), ([[0.101], [0.102]], [0, 0])],
)
def test_scans_that_differ_in_a_small_current_keep_their_settings(saved, tmp_path, trims_A, settings):
    paths = [tmp_path / "one.h5", tmp_path / "two.h5"]
    for path, trims in zip(paths, trims_A, strict=True):
        field = [{"currents_A": {"x": 2, "y": trim}} for trim in trims]
        plan = {"rig": "simulated", "points": [[0, 0, 0]], "field": field, "reference": {"every": 0}}
        mm.scan(saved(str(plan | {"dwell_s": 1}), "plan.yaml"), output=path)
    assert read(paths).setting.tolist() == settings


def test_a_map_of_several_files_protects_and_names_them_all(cli, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cube = 10.0 * np.indices((4, 4, 4)).reshape(3, -1).T
    rows = np.c_[cube, np.random.default_rng(0).normal(cube * [1, 1, -2] + 50, 0.1)].astype(str).tolist()
    paths = [path.name for path in files(text(rows=rows[::2]), text(rows=rows[1::2]))]
    outcome = cli("reconstruct", *paths, "--method=multipole", "--no-self-calibration", "-o", "map.h5")
    assert outcome.status == 0 and "Read 2 files: x, y, z in mm; Bx, By, Bz in µT" in outcome.err
    field_map = mm.load_map("map.h5")
    command, remark = rebuilding(field_map)
    assert command[2:4] == paths and remark.startswith("Checked")
    with pytest.raises(mm.InputError, match="also the input"):
        require_output(
            tmp_path / paths[1], Content.EXPORT, source=field_map.readings.context.source, overwrite=True
        )


def test_the_map_of_one_file_and_that_of_several_do_not_replace_each_other(cli, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cube = 10.0 * np.indices((4, 4, 4)).reshape(3, -1).T
    rows = np.c_[cube, cube * [1, 1, -2] + 50].astype(str).tolist()
    paths = files(text(rows=rows), text(rows=(np.array(rows[::2], float) + 1e-3).astype(str).tolist()))
    for some in (paths[:1], paths, paths):
        assert (
            cli("reconstruct", *some, "--method=multipole", "--order=2", "--no-self-calibration").status == 0
        )
    assert {path.name: len(mm.load_map(path).readings) for path in tmp_path.glob("*.h5")} == {
        "run1-multipole.h5": 64,
        "run1-multipole-2.h5": 96,
    }
