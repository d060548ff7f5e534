"""Habits of measured maps in the wild, each in a made-up table."""

import numpy as np
import pytest

import magmapper as mm
from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.files.sources import files_of
from magmapper.files.tables.options import OptionNeeded
from magmapper.report.rebuilding import rebuilding
from tests.tables.samples import FIELD, HEADER, POSITIONS, ROWS, assert_clean, text, with_column

UNITS = {"length_unit": "mm", "field_unit": "uT"}


def asked(path, **options):
    with pytest.raises(OptionNeeded) as caught:
        read(path, **options)
    return caught.value


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_one_unit_in_brackets_after_a_vector_serves_all_three(saved, separator):
    readings = read(saved(text(separator, ["x", "y", "z (mm)", "Bx", "By", "Bz [uT]"])))
    assert_clean(readings)
    assert "The unit of Bz [uT] is taken for Bx and By too." in readings.context.notes


@pytest.mark.parametrize(
    "names",
    [
        ["Bx", "By", "Bz_uT"],
        ["Bx [uT]", "By", "Bz"],
        ["Bx raw", "By raw", "Bz [uT]"],
        ["Bx", "By [mT]", "Bz [T]"],
    ],
)
def test_a_unit_that_may_be_one_columns_own_is_not_shared(saved, names):
    assert asked(saved(text(",", HEADER[:3] + names))).options == ("field_unit",)


@pytest.mark.parametrize("field", ["B_{} (uT)", "B{}_uT", "Field B{} [uT]"])
def test_axes_called_u_v_w(saved, field):
    header = [f"{axis.upper()} (mm)" for axis in "uvw"] + [field.format(axis) for axis in "uvw"]
    assert_clean(read(saved(text(",", header))))


def test_axes_called_u_v_w_above_a_row_of_units(saved):
    units = ["mm"] * 3 + ["uT"] * 3
    assert_clean(read(saved(text(",", ["u", "v", "w", "Bu", "Bv", "Bw"], [units, *ROWS]))))


def test_u_v_w_are_no_positions_unless_the_field_is_named_after_them(saved):
    assert "columns" in asked(saved(text(",", ["u_mm", "v_mm", "w_mm", *HEADER[3:]]))).options


def test_a_column_that_may_be_the_clock_is_named(saved):
    path = saved(with_column("time_begin", list("12345")))
    assert read(path).t_s is None and "Not used: time_begin" in read(path).context.notes[0]
    assert not read(path, columns="t=none").context.notes


def test_a_remedy_replaces_an_earlier_choice_of_its_column(saved):
    path = saved(text(",", None, [[*row, str(n)] for n, row in enumerate(ROWS)]))
    needed = asked(path, columns="x,y,z,Bx,By,Bz,t", **UNITS)
    (remedy,) = [one for one in needed.remedies if one.purpose == "do without times"]
    readings = read(path, **UNITS, **remedy)
    assert_clean(readings)
    assert readings.t_s is None


def padded(saved, y_mm, z_mm):
    """By alone, between columns of zeros."""
    nodes = np.stack(np.meshgrid(np.arange(24), y_mm, z_mm), axis=-1).reshape(-1, 3)
    by = 500 - nodes[:, :1] ** 2 + nodes[:, 2:]
    return saved(text(rows=np.c_[nodes, 0 * by, by, 0 * by].astype(str).tolist())), by[:, 0]


@pytest.mark.parametrize(("y_mm", "is_plane"), [([4], True), ([0, 4], False)])
def test_two_columns_of_zeros_were_not_measured(saved, y_mm, is_plane):
    path, by = padded(saved, y_mm, [0, 5])
    readings = read(path)
    np.testing.assert_array_equal(readings.field_uT, by[:, None] * [np.nan, 1, np.nan])
    assert ("normal:y=4" in readings.context.notes[0]) == is_plane and not readings.context.symmetry
    np.testing.assert_array_equal(read(path, keep_zeros=True).field_uT, by[:, None] * [0, 1, 0])


def test_zeros_along_a_line_may_be_true(saved):
    assert not np.isnan(read(padded(saved, [0], [0])[0]).field_uT).any()


@pytest.mark.parametrize(("indexing", "axes"), [("ij", "x,y"), ("xy", "y,x")])
def test_a_square_grid_asks_for_the_order_of_its_indices(tmp_path, indexing, axes):
    ticks, path = np.array([0.0, 2, 5]), tmp_path / "grid.npz"
    x, y = np.meshgrid(ticks, ticks, indexing=indexing)
    np.savez(path, x_mm=ticks, y_mm=ticks, Bz_uT=1 + x + 10 * y)
    assert asked(path).questions[0].choices == ("x,y", "y,x")
    readings = read(path, grid_axes=axes, fixed_mm="z=0")
    np.testing.assert_allclose(readings.field_uT[:, 2], 1 + readings.positions_mm @ [1, 10, 0])
    assert "does not fit the axes x,z" in asked(path, grid_axes="x,z").message


@pytest.fixture
def apart(saved):
    """Positions, fields with a decimal comma under a title, and times."""
    fields = text(";", HEADER[3:], [row[3:] for row in ROWS]).replace(".", ",")
    return [
        saved(text(",", HEADER[:3], [row[:3] for row in ROWS]), "places.csv"),
        saved(f"Second run\n{fields}", "fields.csv"),
        saved("t_s\n0\n1.5\n3\n4.5\n6\n", "times.csv"),
    ]


def test_files_that_hold_different_columns_lie_side_by_side(apart):
    readings = read(apart, **asked(apart).remedies[0])
    assert_clean(readings)
    assert readings.t_s.tolist() == [0, 1.5, 3, 4.5, 6] and not readings.run.any()
    assert [one["path"] for one in files_of(readings.context.source)] == list(map(str, apart))


def test_files_side_by_side_need_as_many_rows(apart, saved):
    paths = [*apart[:2], saved("0\n1\n2\n", "short.csv")]
    assert "side_by_side" not in asked(paths).options
    with pytest.raises(InputError, match=r"short\.csv has 3"):
        read(paths, side_by_side=True)


def test_a_short_row_in_a_file_beside_is_named_by_its_own_line(apart):
    apart[1].write_text(apart[1].read_text().replace("-7;0;", "-7;"))
    assert "row 3: on line 5 of" in asked(apart, side_by_side=True).message
    assert_clean(read(apart, side_by_side=True, skip_bad_rows=True), [0, 1, 3, 4])


def test_a_map_of_files_side_by_side_can_be_rebuilt(saved):
    nodes = np.stack(np.meshgrid(*[[-9, 0, 9]] * 3), axis=-1).reshape(-1, 3)
    field = 50 + nodes * [1, 1, -2] + np.random.default_rng(0).normal(0, 0.01, nodes.shape)
    paths = [
        saved(text(",", None, one.astype(str).tolist()), f"{n}.csv") for n, one in enumerate([nodes, field])
    ]
    readings = read(paths, side_by_side=True, columns="x,y,z,Bx,By,Bz", **UNITS)
    found = rebuilding(mm.reconstruct(readings, method="multipole", self_calibration=False))
    assert found.remark.startswith("Checked") and "--side-by-side" in found.command


def test_a_workspace_with_readings_and_a_grid_made_from_them_asks_which(tmp_path):
    path, grid = tmp_path / "all.npz", np.ones((4, 3, 2))
    read_off = dict(
        zip(["x_vec", "y_vec", "z_vec", "Bx", "By", "Bz"], np.c_[POSITIONS, FIELD].T, strict=True)
    )
    np.savez(path, **read_off, **dict.fromkeys(["x_grid", "y_grid", "z_grid", "Bz_interpolated"], grid))
    assert set(asked(path, **UNITS).questions[0].choices) == {"Bx", "Bz_interpolated"}
    assert_clean(read(path, sheet="Bx", **UNITS))
    assert len(read(path, sheet="Bz_interpolated", **UNITS)) == grid.size


def test_an_array_of_another_shape_is_named(tmp_path):
    np.savez(tmp_path / "flat.npz", x=np.arange(4), z=np.arange(4), F=np.ones((16, 3)))
    assert "x (4,)" in asked(tmp_path / "flat.npz").message
