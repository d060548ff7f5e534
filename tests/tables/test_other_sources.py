"""Spherical coordinates, proton frequencies, legends, design maps and DataFrames."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.constants import physical_constants

import magmapper as mm
from magmapper.errors import InputError
from magmapper.files.data import read, read_points, read_vectors
from magmapper.files.sources import summary_of
from magmapper.files.tables.options import OptionNeeded
from tests.tables.samples import FIELD, HEADER, POSITIONS, ROWS, assert_clean, csv, cube, magnet, text

NODES = cube()
RADIUS = np.linalg.norm(NODES, axis=1)
POLAR, AZIMUTH = np.degrees(
    [np.arccos(NODES[:, 2] / RADIUS), np.arctan2(NODES[:, 1], NODES[:, 0]) % (2 * np.pi)]
)
STRENGTH = np.linalg.norm(magnet(NODES), axis=1)
MHZ = STRENGTH * 1e-6 * physical_constants["shielded proton gyromag. ratio in MHz/T"][0]


def assert_magnet(readings, count=64):
    assert len(np.unique(readings.positions_mm.round(6), axis=0)) == count
    np.testing.assert_allclose(readings.field_uT, magnet(readings.positions_mm), rtol=1e-9)


@pytest.mark.parametrize(
    ("names", "tilt", "columns"),
    [
        ("r_mm,theta_deg,phi_deg", POLAR, None),
        ("Radius (mm),θ (°),φ (°)", POLAR, None),
        ("r_mm,polar angle (deg),azimuth (deg)", POLAR, None),
        ("r_mm,elevation_deg,azimuth_deg", 90 - POLAR, None),
        ("a_mm,b_deg,c_deg", POLAR, "r,theta,phi"),
    ],
)
def test_spherical_positions(saved, names, tilt, columns):
    readings = read(
        saved(csv(f"{names},Bx_uT,By_uT,Bz_uT", RADIUS, tilt, AZIMUTH, magnet(NODES))), columns=columns
    )
    np.testing.assert_allclose(readings.positions_mm, NODES)
    assert_magnet(readings)


def test_spherical_components(saved):
    outward = NODES / RADIUS[:, None]
    east = np.cross([0, 0, 1], outward) / np.hypot(*outward[:, :2].T)[:, None]
    parts = [np.sum(magnet(NODES) * axis, axis=1) for axis in (outward, np.cross(east, outward), east)]
    names = "r_mm,theta_deg,phi_deg,Br_uT,Btheta_uT,Bphi_uT"
    assert_magnet(read(saved(csv(names, RADIUS, POLAR, AZIMUTH, *parts))))
    radial = read(saved(csv(names[:28], RADIUS, POLAR, AZIMUTH, parts[0])))
    np.testing.assert_allclose(radial.orientation[:, :, 0], outward)


@pytest.mark.parametrize(("theta", "phi"), [(AZIMUTH, POLAR), (90 - POLAR, AZIMUTH)])
def test_another_convention_of_angles_is_asked_about(saved, theta, phi):
    with pytest.raises(OptionNeeded) as raised:
        read(path := saved(csv("r_mm,theta_deg,phi_deg,B_uT", RADIUS, theta, phi, STRENGTH)))
    (remedy,) = raised.value.remedies
    np.testing.assert_allclose(read(path, **remedy).positions_mm, NODES)


def test_a_sphere_needs_its_radius(saved):
    with pytest.raises(OptionNeeded) as raised:
        read(path := saved(csv("theta_deg,phi_deg,B_uT", POLAR, AZIMUTH, STRENGTH)))
    assert raised.value.questions[0].gap == "r=?"
    np.testing.assert_allclose(read(path, fixed_mm="r=50").positions_mm, 50 * NODES / RADIUS[:, None])


@pytest.mark.parametrize(
    ("name", "factor", "options"),
    [
        ("f_MHz", 1, {}),
        ("Larmor frequency (kHz)", 1e3, {}),
        ("peak [Hz]", 1e6, {}),
        ("peak", 1e3, {"field_unit": "kHz"}),
    ],
)
def test_proton_frequencies(saved, name, factor, options):
    with pytest.raises(OptionNeeded) as raised:
        read(path := saved(csv(f"x_mm,y_mm,z_mm,{name}", NODES, MHZ * factor)), **options)
    readings = read(path, columns=raised.value.questions[0].choices[-1], **options)
    np.testing.assert_allclose(readings.magnitude_uT, STRENGTH, rtol=1e-8)


def test_other_frequencies_are_no_field(saved):
    assert read(saved(csv("x_mm,y_mm,z_mm,Bz_uT,f_Hz", NODES, STRENGTH, MHZ))).magnitude_uT is None
    for names, frequency in (("lock-in (uT),f_Hz", MHZ), ("volts,f_Hz", 0 * MHZ + 50)):
        with pytest.raises(OptionNeeded):
            read(saved(csv(f"x_mm,y_mm,z_mm,{names}", NODES, STRENGTH, frequency)))


@pytest.mark.parametrize(
    ("form", "between"),
    [
        ("% column {n}: {name}", "\n"),
        ("# {n} = {name}", "\n"),
        ("# col {n}: {name}", ", "),
        ("// {name}", "\n"),
        ("{n}. column - {name}", "\n"),
    ],
)
def test_a_legend_names_the_columns(saved, form, between):
    names = ["x position (mm)", "y position (mm)", "z position (mm)", "Bx (uT)", "By (uT)", "Bz (uT)"]
    legend = between.join(form.format(n=n, name=name) for n, name in enumerate(names, 1))
    assert_clean(read(saved(f"# A map made on 5 March\n{legend}\n{text(' ', None)}")))


@pytest.mark.parametrize(
    "above",
    ["64\n4 4 4\n-20 20\n-20 20\n-20 20\n", "4 -20 20 4 -20 20 4 -20 20\n", "x y z Bx By Bz\n4 4 4\n"],
)
@pytest.mark.parametrize("separator", " ,")
def test_counts_and_limits_are_no_rows(saved, above, separator):
    path = saved(above.replace(" ", separator) + csv(None, NODES, magnet(NODES), separator=separator))
    assert_magnet(readings := read(path, columns="x,y,z,Bx,By,Bz", length_unit="mm", field_unit="uT"))
    assert "passed over" in readings.context.notes[0]


@pytest.mark.parametrize(
    "form",
    [
        "x{} y{} z{} Bx{} By{} Bz{}",
        "X: {}, Y: {}, Z: {}, BX: {}, BY: {}, BZ: {}",
        "x={};y={};z={};bx={};by={};bz={}",
    ],
)
def test_numbers_that_each_bear_a_label(saved, form):
    content = "\n".join(
        ["Sensor 2 is ready", *(form.format(*row) for row in ROWS), form[:12].format(1, 2, 3)]
    )
    with pytest.raises(OptionNeeded) as raised:
        read(path := saved(content))
    assert raised.value.options == ("length_unit", "field_unit", "skip_bad_rows")
    assert_clean(read(path, length_unit="mm", field_unit="uT", skip_bad_rows=True))


def test_a_quantity_on_each_long_line(saved):
    path = saved(csv(None, np.c_[(nodes := cube(12)), magnet(nodes)].T))
    assert_magnet(read(path, columns=HEADER), 12**3)


def test_null_bytes_after_a_power_cut_and_in_utf_16(saved):
    assert_clean(read(saved(text() + "\0" * 50_000)))
    with pytest.raises(OptionNeeded, match="line 7"):
        read(saved(text() + "1,2,3,4,5,6\0\0\0.5\n"))
    with pytest.raises(InputError, match="not text") as raised:
        read(path := saved(text(), encoding="utf-16-be"), encoding="utf-8")
    assert_clean(read(path, **raised.value.remedies[1]))


def test_poisson(saved):
    z, r = np.meshgrid([-1.0, 0, 1, 2], [0, 0.5, 1], indexing="ij")
    content = "0.0 1 2\n-1 2 3\n" + csv(None, -r.ravel(), 70 + 2 * z.ravel(), separator=" ")
    readings = read(saved(content, "coil.T7"))
    x, _, z = readings.positions_mm.T
    assert (x.max(), z.min(), z.max(), readings.context.symmetry) == (10, -10, 20, ("axial:z",))
    np.testing.assert_allclose(readings.field_uT[:, ::2], np.c_[-10 * x, 7000 + 20 * z])
    with pytest.raises(OptionNeeded, match="length unit"):
        read(saved(content, "coil.txt"))
    with pytest.raises(InputError, match="12 nodes, but 13 rows"):
        read(saved(content + "1 2\n", "coil.T7"))
    with pytest.raises(InputError, match="RF field"):
        read(saved("0 1 1\n1300.0\n0 1 1\n" + "1 0 1 0\n" * 4, "gun.t7"))


TICKS = np.array([-0.01, 0]), np.array([0, 0.005, 0.01]), np.array([-0.02, 0, 0.02, 0.04])
GRID = 1e3 * np.stack(np.meshgrid(*TICKS, indexing="ij"), -1)
STARTS, STEPS = np.array([(one[0], one[1] - one[0]) for one in TICKS]).T


def tesla(nodes):
    return magnet(nodes.reshape(-1, 3)).reshape(nodes.shape) / 1e6


def test_srw(saved):
    head = "#Bx [T], By [T], Bz [T] on a mesh: inmost loop vs X, outmost loop vs Z\n"
    for axis, start, step, ticks in zip("XYZ", STARTS, STEPS, TICKS, strict=True):
        head += f"#{start:12.5e} #initial {axis} [m]\n#{step} #step of {axis} [m]\n#{len(ticks)} #points\n"
    rows = csv(None, tesla(GRID).transpose(2, 1, 0, 3).reshape(-1, 3), separator="\t")
    assert_magnet(read(saved(head + rows, "undulator.dat")), 24)


def mesh(path, labels="xyz", order="C", shifts=(0, 0, 0), name="data/1/meshes/B"):
    axes = ["xyz".index(label) for label in labels]
    with h5py.File(path, "a") as file:
        file.attrs["openPMD"] = np.bytes_("1.1.0")
        record = file.create_group(name)
        record.attrs.update(
            axisLabels=np.array(list(labels), "S1"),
            dataOrder=np.bytes_(order),
            geometry=np.bytes_("cartesian"),
            gridGlobalOffset=100 * STARTS[axes],
            gridSpacing=100 * STEPS[axes],
            gridUnitSI=0.01,
            unitDimension=[0, 1, -2, -1, 0, 0, 0],
        )
        for index, axis in enumerate("xyz"):
            position = np.eye(3)[index] * shifts
            values = 1e4 * tesla(GRID + 1e3 * position * STEPS)[..., index].transpose(axes)
            record[axis] = values.T if order == "F" else values
            record[axis].attrs.update(position=position[axes], unitSI=1e-4)
    return path


@pytest.mark.parametrize(("labels", "order"), [("xyz", "C"), ("zyx", "C"), ("xyz", "F")])
def test_openpmd_mesh(tmp_path, labels, order):
    assert_magnet(read(path := mesh(tmp_path / "map.h5", labels, order)), 24)
    with pytest.raises(OptionNeeded) as raised:
        read(mesh(path, name="data/2/meshes/B"))
    assert_magnet(read(path, **raised.value.remedies[1]), 24)


def test_a_staggered_mesh_has_rows_for_each_component(tmp_path):
    readings = read(mesh(tmp_path / "map.h5", shifts=(0.5, 0.5, 0.5)))
    assert np.isfinite(readings.field_uT).sum(axis=0).tolist() == [24] * 3 and len(readings) == 72
    assert np.nanmax(np.abs(readings.field_uT - magnet(readings.positions_mm))) < 1e-9


@pytest.mark.parametrize("labels", ["xyz", "zyx"])
def test_openpmd_external_field(tmp_path, labels):
    with h5py.File(path := tmp_path / "map.h5", "w") as file:
        file.attrs["openPMD"] = np.bytes_("2.0.0")
        grid, lowest = file.create_group("ExternalFieldPath/1"), np.array([-1, 0, 3])
        grid.attrs.update(
            axisLabels=np.array(list(labels), "S1"),
            gridGeometry=np.bytes_("rectangular"),
            gridLowerBound=lowest,
            gridOriginOffset=STARTS - lowest * STEPS,
            gridSpacing=STEPS,
            fieldScale=[2.0],
            harmonic=0,
        )
        for axis, values in zip("xyz", np.moveaxis(tesla(GRID) / 2 + 0j, -1, 0), strict=True):
            grid[f"magneticField/{axis}"] = values if labels == "xyz" else values.T
    assert_magnet(read(path), 24)
    with h5py.File(path, "a") as file:
        file["ExternalFieldPath/1"].attrs["harmonic"] = 1
    with pytest.raises(InputError, match="RF field"):
        read(path)


@pytest.fixture
def frame():
    return pd.DataFrame(np.c_[POSITIONS, FIELD], columns=HEADER)


def test_a_frame_is_read_as_its_file_is(frame, saved):
    frame = frame.rename(columns={"x_mm": "X", "Bz_uT": "Bz (mT)"}).astype({"y_mm": "Float64", "z_mm": str})
    frame = frame.assign(
        probe=pd.Categorical(list("ababa")), time=pd.date_range("2027-03-05", periods=5, freq="90s", tz="CET")
    )
    frame.loc[2, "By_uT"], options = np.nan, {"length_unit": "mm", "axes": "y,x,z", "region": "z=:100"}
    before = frame.copy()
    with pytest.raises(OptionNeeded) as raised:
        mm.read(frame)
    assert raised.value.options == ("length_unit",)
    own, filed = mm.read(frame, **options), mm.read(saved(frame.to_csv(index=False)), **options)
    for name in ("positions_mm", "field_uT", "t_s", "probe"):
        np.testing.assert_array_equal(getattr(own, name), getattr(filed, name))
    assert len(own) == 4 and "DataFrame" in summary_of(own) and frame.equals(before)


def test_indices_and_levels_of_a_frame(frame):
    assert_clean(read(frame.set_index(HEADER[:3])))
    assert_clean(read(frame.set_axis(pd.MultiIndex.from_tuples(name.split("_") for name in HEADER), axis=1)))
    assert_clean(read(pd.DataFrame(frame.to_numpy()), columns=HEADER))
    assert read(frame.set_index(pd.to_timedelta(range(5), "min"))).t_s.tolist() == [0, 60, 120, 180, 240]
    np.testing.assert_array_equal(read_points(frame).positions_mm, POSITIONS)
    vectors = read_vectors(frame.assign(sigma_nT=500))
    np.testing.assert_array_equal(np.c_[vectors.field_uT, vectors.sigma_uT], np.c_[FIELD, 0 * FIELD + 0.5])


def test_frames_join_each_other_and_files(saved):
    frame = pd.DataFrame(np.c_[NODES, magnet(NODES)], columns=HEADER)
    assert_magnet(read([frame[HEADER[:3]], frame[HEADER[3:]]], side_by_side=True))
    readings = read([saved(frame[:30].to_csv(index=False)), frame[30:]])
    assert readings.context.runs == ("table.csv", "DataFrame 2") and summary_of(readings)
    assert_magnet(readings)
