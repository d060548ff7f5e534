"""Whatever holds numbers ends in one round of questions, whose answers give the readings."""

import json
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from scipy.io import savemat

from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.files.tables.options import OptionNeeded
from tests.tables.samples import HEADER, csv, cube, magnet, text

X, Y, Z = np.linspace(-20, 20, 15), np.linspace(0, 26, 14), np.linspace(-5, 5, 4)
BOX = np.stack(np.meshgrid(X, Y, Z, indexing="ij"), -1)
VECTORS = magnet(BOX.reshape(-1, 3)).reshape(BOX.shape)
SHEET = VECTORS[:, :, 0, 2].T
"""Bz at z = -5, with a row for each y."""
TICKED = np.block([[np.nan, X], [Y[:, None], SHEET]])
NODES = cube()
TABLE = np.c_[NODES, magnet(NODES)]
UNITS = {"length_unit": "mm", "field_unit": "uT"}
PLANE = UNITS | {"columns": "Bz=1", "fixed_mm": "z=-5"}
LIMITS = "y=0:26,x=-20:20"


def assert_one_round(path, count, **answers):
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    needed = {one.option for one in raised.value.questions if not one.is_optional}
    assert needed <= set(answers) <= set(raised.value.options)
    assert_magnet(read(path, **answers), count)


def assert_magnet(readings, count):
    assert len(np.unique(readings.positions_mm, axis=0)) == count
    assert np.nanmax(np.abs(readings.field_uT - magnet(readings.positions_mm))) < 1e-6


def lines_of(form):
    return "".join(form.format(*row) + "\n" for row in TABLE)


TEXTS = {
    "matrix": (csv(None, SHEET), 210, PLANE | {"grid_axes": LIMITS}),
    "matrix with ticks": (csv(None, TICKED).replace("nan", "y\\x"), 210, PLANE | {"grid_axes": "y,x"}),
    "ticks with no corner": (
        csv(None, TICKED, separator=" ").replace("nan ", ""),
        210,
        PLANE | {"grid_axes": "y,x=-20:20"},
    ),
    "narrow matrix": (csv(None, SHEET[:, ::2]), 112, PLANE | {"grid_axes": LIMITS}),
    "raster": (
        csv("Bx_uT,By_uT,Bz_uT", VECTORS.reshape(-1, 3)),
        840,
        {"length_unit": "mm", "grid_axes": "x=-20:20:15,y=0:26:14,z=-5:5:4"},
    ),
    "numbers that run on": (
        "".join(f"DATA, {str(row)[1:-1]}, &\n" for row in VECTORS.reshape(-1, 6).tolist()),
        840,
        UNITS | {"columns": "Bx,By,Bz", "grid_axes": "x=-20:20:15,y=0:26:14,z=-5:5:4"},
    ),
    "blocks": (
        "".join(
            f"Settings:\n1\t2\t3\t4\t5\n\nno\tvalue\n{csv(None, X, row, separator=chr(9))}" for row in SHEET
        ),
        210,
        PLANE | {"columns": "Bz=2", "grid_axes": "y=0:26:14,x=-20:20:15", "skip_bad_rows": True},
    ),
    "a quantity on each line": (csv(None, TABLE.T), 64, UNITS | {"columns": "x,y,z,Bx,By,Bz"}),
    "tuples": (lines_of("({}, {}, {}) -> ({}, {}, {})"), 64, UNITS | {"columns": "x,y,z,Bx,By,Bz"}),
    "lists": (lines_of("[{}, {}, {}, {}, {}, {}]"), 64, UNITS | {"columns": "x,y,z,Bx,By,Bz"}),
    "prose": (lines_of("at x={}, y={}, z={} we read {} {} {}!"), 64, UNITS | {"columns": "Bx=4,By=5,Bz=6"}),
    "units in cells": ("x,y,z,Bx,By,Bz\n" + lines_of("{},{},{},{} uT,{}uT,{} uT"), 64, {"length_unit": "mm"}),
    "vectors in cells": ("x,y,z,B\n" + lines_of('{},{},{},"[{}, {}, {}]"'), 64, UNITS),
    "two tables": (
        text() + csv("x_cm,y_cm,z_cm,Bx_uT,By_uT,Bz_uT", NODES / 10, TABLE[:, 3:]),
        64,
        {"lines": "7-"},
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text(saved, name):
    content, count, answers = TEXTS[name]
    assert_one_round(saved(content), count, **answers)


ARRAYS = {
    "vectors on a grid": (
        {"data": VECTORS},
        840,
        {"columns": "Bx,By,Bz", "grid_axes": "x=-20:20,y=0:26,z=-5:5"},
    ),
    "ticks under odd names": ({"u": X, "v": Y, "data": SHEET}, 210, PLANE | {"grid_axes": "y=v,x=u"}),
    "two nameless arrays": ({"p": NODES.T, "q": TABLE[:, 3:]}, 64, {"columns": "x,y,z,Bx,By,Bz"}),
    "inputs and outputs": ({"x": NODES, "y": TABLE[:, 3:]}, 64, {"columns": "x,y,z,Bx,By,Bz"}),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(tmp_path, name):
    variables, count, answers = ARRAYS[name]
    np.savez(tmp_path / "map.npz", **variables)
    assert_one_round(tmp_path / "map.npz", count, **UNITS | answers)


def as_cells(*members):
    cells = np.empty(len(members), object)
    cells[:] = members
    return cells


def test_matlab_cells_and_nested_structs(tmp_path):
    on = {"pos": dict(zip("xyz", NODES.T, strict=True)), "probe": {"B": as_cells(*TABLE[:, 3:])}}
    off = {"pos": on["pos"], "probe": {"B": 0 * NODES}}
    savemat(tmp_path / "runs.mat", {"runs": as_cells([], off, on), "notes": "two runs"})
    assert_one_round(tmp_path / "runs.mat", 64, sheet="runs(3).probe", **UNITS)
    halves = {name: as_cells(values[:20], values[20:]) for name, values in zip(HEADER, TABLE.T, strict=True)}
    savemat(tmp_path / "halves.mat", halves)
    assert_one_round(tmp_path / "halves.mat", 20, sheet="Bz_uT(1)")
    savemat(tmp_path / "sheet.mat", {"cells": np.array([HEADER, *TABLE.tolist()], object)})
    assert_magnet(read(tmp_path / "sheet.mat"), 64)


def test_cells_of_matlab_7_3(tmp_path):
    with h5py.File(tmp_path / "map.mat", "w") as file:
        links = [file.create_dataset(f"#refs#/{n}", data=row[:, None]).ref for n, row in enumerate(TABLE)]
        file.create_dataset("scan", data=[links], dtype=h5py.ref_dtype)
    assert_one_round(tmp_path / "map.mat", 64, columns="x,y,z,Bx,By,Bz", **UNITS)


def test_another_programs_hdf5_with_units_and_packing(tmp_path):
    with h5py.File(tmp_path / "map.nc", "w") as file:
        for name, values, unit in (("x", X, "mm"), ("y", Y / 10, "cm"), ("Bz", (SHEET - 7) / 2, "uT")):
            file.create_dataset(f"entry/{name}", data=values).attrs["units"] = unit
        file["entry/Bz"].attrs.update(scale_factor=2, add_offset=7)
    assert_one_round(tmp_path / "map.nc", 210, fixed_mm="z=-5")


def test_netcdf_says_along_which_index_each_axis_runs(tmp_path):
    grid = xarray.Dataset({"Bz_uT": (("y_mm", "x_mm"), SHEET[:, :14])}, {"x_mm": X[:14], "y_mm": Y})
    grid.to_netcdf(tmp_path / "square.nc", engine="h5netcdf")
    assert_one_round(tmp_path / "square.nc", 196, fixed_mm="z=-5")


def test_nested_json_in_an_archive(tmp_path):
    rows = [{"position": dict(zip("xyz", row, strict=False)), "B": row[3:]} for row in TABLE.tolist()]
    with zipfile.ZipFile(tmp_path / "map.zip", "w") as archive:
        archive.writestr("log.json", json.dumps({"first": rows[:9], "second": rows, "gain": 2}))
    assert_one_round(tmp_path / "map.zip", 64, sheet="log.json:second", **UNITS)


def test_json_rows_that_are_keyed_by_their_numbers(saved):
    assert_magnet(read(saved(pd.DataFrame(TABLE, columns=HEADER).to_json(), "frame.json")), 64)


def test_json_lines_with_numbers_as_text(saved):
    rows = [json.dumps(dict(zip(HEADER, map(str, row), strict=True))) for row in TABLE]
    assert_magnet(read(saved("\n".join(rows), "log.jsonl")), 64)


def test_a_lone_number_in_brackets_may_be_negative_and_is_not_read(saved):
    with pytest.raises(InputError):
        read(saved(",".join(HEADER) + "\n" + lines_of("{},{},{},{},{},({})")))


@pytest.mark.parametrize("grid_axes", ["y,x", "y=0:26:13,x=0:1:15", "y=0:1,q=0:1", "y=0:1,x=0:1,z=0:1"])
def test_a_grid_that_does_not_fit_is_refused(saved, grid_axes):
    with pytest.raises(InputError) as raised:
        read(saved(csv(None, SHEET)), **PLANE, grid_axes=grid_axes)
    assert not isinstance(raised.value, OptionNeeded)
