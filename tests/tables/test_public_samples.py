"""Real files, against the repaired subsets that come with them."""

import numpy as np
import pytest

from magmapper.errors import InputError
from magmapper.files.data import read, read_vectors
from magmapper.files.tables.options import OptionNeeded

ORIGINALS = {
    "sabr_bore/original.txt": {"axes": "-x,-y,z", "region": "x=-9:9,y=-9:9,z=10:40"},
    "mri4all_drift/original.csv": {
        "relative_moves": True,
        "length_unit": "mm",
        "field_unit": "G",
        "axes": "z,y,-x",
        "time_from_rows": True,
    },
}


@pytest.mark.parametrize("name", ORIGINALS)
def test_original_holds_its_subset(public_data, name):
    readings = read(public_data / name, **ORIGINALS[name])
    subset = np.loadtxt((public_data / name).with_name("surface_98.csv"), delimiter=",", skiprows=1)
    rows = np.c_[readings.positions_mm, readings.field_uT]
    assert np.abs(rows[:, None] - subset[:, :6]).max(axis=2).min(axis=0).max() < 1e-6


def test_moves_without_units_ask_for_three_options(public_data):
    with pytest.raises(OptionNeeded) as raised:
        read(public_data / "mri4all_drift/original.csv")
    assert raised.value.options == ("relative_moves", "length_unit", "field_unit")


def test_opera(public_data):
    readings = read(public_data / "formats/opera_3d.table")
    assert readings.positions_mm[0] == pytest.approx([-50, -50, -260])
    assert readings.field_uT[0] == pytest.approx([11283, -4329.7, -16583])
    assert readings.sigma_uT is None
    assert "Rows are missing" in readings.context.notes[0]


def test_comsol(public_data):
    readings = read(public_data / "formats/comsol_style_kG.txt")
    assert readings.positions_mm[0].tolist() == [-10, -15, -140]
    assert readings.field_uT[0] == pytest.approx([-269.277, 8182.62, -2858.62])
    assert "exactly zero on lines 10, 16" in readings.context.notes[1]


def test_excel_error(public_data):
    path = public_data / "formats/fermilab_excel_ref.csv"
    with pytest.raises(OptionNeeded, match="#REF! on line 69") as raised:
        read(path)
    assert raised.value.options == ("columns", "length_unit")
    assert raised.value.questions[0].choices == ("z=Z(stage)", "z=Zmagnet")
    with pytest.raises(OptionNeeded, match="line 69: Zmagnet holds '#REF!'"):
        read(path, length_unit="in", columns="z=Zmagnet")
    assert read(path, length_unit="in", columns="z=Z(stage)").positions_mm[0, 0] == pytest.approx(-15)


def test_cylindrical(public_data):
    readings = read(public_data / "formats/mice_cylindrical.dat")
    cos, sin = np.cos(np.radians(10)), np.sin(np.radians(10))
    assert readings.positions_mm[-1] == pytest.approx([60 * cos, 60 * sin, 100.009338])
    assert readings.field_uT[-1] == pytest.approx([-16 * cos + 196 * sin, -16 * sin - 196 * cos, -88])
    assert readings.t_s[0] - readings.t_s[1] == 36 * 60 + 25  # 9:29:24 and 8:52:59


def test_sensor_log_has_vectors_but_no_positions(public_data):
    path = public_data / "formats/rm3100_micro_sign.csv"
    assert read_vectors(path).field_uT[0].tolist() == [24.68, -2.293, -5.733]
    with pytest.raises(InputError, match="no positions"):
        read(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("ansys_grid_complex_H.fld", "complex RF"), ("ansys_maxwell_scalar_nan.fld", "scalar")],
)
def test_ansys_refusals(public_data, name, cause):
    with pytest.raises(InputError, match=f"holds a {cause}"):
        read(public_data / "formats" / name)


def test_mice_needs_no_options(public_data):
    readings = read(public_data / "mice_bore/original.dat")
    assert np.bincount(readings.probe).tolist() == [1976] * 6
    assert readings.context.source["started"] == "2018-03-21T08:45:59"
    subset = np.loadtxt(public_data / "mice_bore/surface_98.csv", delimiter=",", skiprows=1)
    rows = np.c_[readings.positions_mm, readings.field_uT, readings.t_s]
    assert np.abs(rows[:, None] - subset).max(axis=2).min(axis=0).max() < 0.06
    # Far from the coil, the central probe reads little but its offset, which stands still in its own frame.
    far = readings.select((readings.probe == 0) & (readings.positions_mm[:, 2] < 1000))
    assert far.values_uT[:, :2].std(axis=0).max() < 50 < 300 < far.field_uT[:, :2].std(axis=0).min()


def test_cmfx_planes_in_one_call(public_data):
    readings = read(sorted((public_data / "cmfx_planes").glob("*.csv")), length_unit="cm", field_unit="T")
    assert np.bincount(readings.run).tolist() == [368, 368, 368, 117, 368, 368]
    assert readings.positions_mm[368].tolist() == [448, -165, -350]
    assert readings.magnitude_uT is None


def test_imr_array(public_data):
    path = public_data / "imr_one_axis/original.npy"
    readings = read(path, columns="x,y,z,Bz", length_unit="mm", field_unit="mT")
    np.testing.assert_allclose(np.c_[readings.positions_mm, readings.field_uT[:, 2] / 1e3], np.load(path))
