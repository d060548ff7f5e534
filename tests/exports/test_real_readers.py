"""Each format, read by its own library or else as its program's source reads it."""

import json
import re
import shutil
import subprocess
import warnings
from dataclasses import replace
from importlib import import_module
from xml.etree import ElementTree

import h5py
import magpylib
import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.special import factorial, lpmv

from magmapper.errors import InputError
from magmapper.files.exports.formats import FORMATS
from magmapper.maps.exporting import export, to_magpylib
from magmapper.physics.geometry.volumes import Box, Sphere
from tests.exports.maps import BOX, NODES, STEP_MM, TICKS, known_map, truth

HOSTILE = '=1+1,=2+2\n<script>"µ"</script>]]>'
FIELD_MAP = known_map(name=HOSTILE, simulated=True)
SIGMA = FIELD_MAP.std(NODES.reshape(-1, 3)).reshape(NODES.shape)


@pytest.fixture(params=[40_000, 20], ids=["one block", "many blocks"])
def exported(request, tmp_path, monkeypatch):
    monkeypatch.setattr("magmapper.files.exports.grid.BLOCK_NODES", request.param)
    return lambda name: export(FIELD_MAP, tmp_path / name, step_mm=STEP_MM).path


def imported(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the library's own deprecations
        return import_module(name)


def test_vtk(exported):
    reader = imported("vtkmodules.vtkIOXML").vtkXMLImageDataReader()
    reader.SetFileName(str(path := exported("map.vti")))
    reader.Update()
    image, as_numpy = reader.GetOutput(), imported("vtkmodules.util.numpy_support").vtk_to_numpy
    assert image.GetDimensions() == (9, 7, 5)
    points = np.array([image.GetPoint(index) for index in range(image.GetNumberOfPoints())])
    np.testing.assert_allclose([points.min(axis=0), points.max(axis=0)], [NODES[0, 0, 0], NODES[-1, -1, -1]])
    np.testing.assert_allclose(as_numpy(image.GetPointData().GetVectors()), truth(points), atol=1e-9)
    np.testing.assert_allclose(as_numpy(image.GetPointData().GetArray("sigma_B_uT")), FIELD_MAP.std(points))
    title = image.GetFieldData().GetAbstractArray("title").GetValue(0)
    assert title.startswith("SIMULATED") and title.endswith(HOSTILE.replace("\n", " "))
    assert ElementTree.parse(path).find(".//script") is None


def test_openpmd(exported):
    mesh = imported("beamphysics.fields.fieldmesh").FieldMesh(str(exported("map.pmd.h5")))
    assert mesh.shape == (9, 7, 5) and mesh.is_static and mesh.is_pure_magnetic
    for axis, ticks in zip("xyz", TICKS, strict=True):
        np.testing.assert_allclose(mesh.coord_vec(axis), ticks / 1e3, atol=1e-15)
    np.testing.assert_allclose(np.stack([mesh.Bx, mesh.By, mesh.Bz], axis=-1), truth(NODES) / 1e6, atol=1e-15)
    with h5py.File(exported("map.pmd.h5")) as file:  # Bmad reads real values as zeros
        assert file["ExternalFieldPath/1/magneticField/x"].dtype == complex
    assert mesh.attrs["name"].startswith("SIMULATED")


def test_nexus(exported):
    data = imported("nexusformat.nexus").nxload(str(exported("map.nxs"))).plottable_data
    assert (data.nxsignal.nxname, data.nxsignal.units) == ("Bz", "uT")
    for axis, ticks in zip(data.nxaxes, TICKS, strict=True):
        assert axis.units == "mm"
        np.testing.assert_array_equal(axis.nxdata, ticks)
    field = np.stack([data[name].nxdata for name in ("Bx", "By", "Bz")], axis=-1)
    np.testing.assert_allclose(field, truth(NODES), atol=1e-9)
    np.testing.assert_allclose(data.nxerrors.nxdata, SIGMA[..., 2])
    assert data.nxtitle.startswith("SIMULATED") and "<script>" in data.nxtitle


def test_nexus_in_xarray(exported):
    with imported("xarray").open_dataset(exported("map.nxs"), group="entry/data", engine="h5netcdf") as data:
        assert data["Bx"].dims == data["Bz_errors"].dims == ("x", "y", "z")
        assert data["By"].sel(x=40, y=-25, z=10).item() == pytest.approx(truth(np.array([40, -25, 10]))[1])


@pytest.mark.parametrize("name", ["b0.nii", "b0.nii.gz"])
def test_nifti(exported, name):
    exported(name)
    image = nibabel.load(path := exported(name))  # it replaces both of its own files
    sidecar = json.loads(path.with_name("b0.json").read_text())
    voxels = np.moveaxis(np.indices(image.shape), 0, -1)
    for affine in (image.get_qform(), image.get_sform()):
        np.testing.assert_allclose(nibabel.affines.apply_affine(affine, voxels), NODES)
    in_water_hz = 42.576385e6 * np.linalg.norm(truth(NODES) / 1e6, axis=-1)
    np.testing.assert_allclose(image.get_fdata() + 1e6 * sidecar["ImagingFrequency"], in_water_hz, atol=0.01)
    assert abs(image.get_fdata().mean()) <= 0.5 and image.header.get_xyzt_units()[0] == "mm"
    assert sidecar["Units"] == "Hz" and sidecar["Simulated"]


@pytest.mark.parametrize("name", ["b0.json", "b0.nii.gz"])
def test_nifti_replaces_no_file_of_the_users(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError):
        export(FIELD_MAP, tmp_path / "b0.nii.gz")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["{}"]


def pasted(written):
    return "\n".join(line for line in written.lines if line.startswith("  "))


BMAD_CASES = {
    "off centre in z": (BOX, (0, 0), (0, 40)),
    "beside the axis": (Box((100.0, 50.0, -60.0), (40.0, 40.0, 60.0)), (100, 50), (-90, -30)),
    "masked ends": (Sphere((0.0, 0.0, 0.0), 30.0), (0, 0), (-20, 20)),
}


@pytest.mark.parametrize(("volume", "across", "ends"), BMAD_CASES.values(), ids=BMAD_CASES)
def test_the_lines_for_bmad_span_the_grid(tmp_path, volume, across, ends):
    written = export(known_map(volume), tmp_path / "my map.pmd.h5", step_mm=5)
    lines = pasted(written)
    assert "call::my_map.pmd.h5," in lines
    assert float(re.search(r" l=([\d.]+)", lines)[1]) == pytest.approx(np.ptp(ends) / 1e3)
    corner_m = [float(value) for value in re.findall(r"r0\(\d\)] = (.*)", lines)]
    assert np.multiply(corner_m, 1e3) == pytest.approx(written.grid.origin_mm - np.r_[across, np.mean(ends)])


@pytest.mark.skipif(not shutil.which("tao"), reason="Bmad is not installed")
@pytest.mark.parametrize(("volume", "across", "ends"), BMAD_CASES.values(), ids=BMAD_CASES)
def test_bmad_itself_gives_the_kick_of_the_field_integral(tmp_path, volume, across, ends):
    lines = pasted(export(known_map(volume), tmp_path / "map.pmd.h5", step_mm=5))
    start = "parameter[geometry]=open\nparameter[p0c]=299.792458e6\nbeginning[beta_a]=1\nbeginning[beta_b]=1"
    (tmp_path / "lat.bmad").write_text(f"{start}\n{lines}\nlat: line=(m)\nuse, lat\n")
    command = ["tao", "-lat", "lat.bmad", "-noplot", "-noinit", "-command", "pipe ele:orbit 1|model;quit"]
    said = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True).stdout
    kicks = [float(re.search(rf"(?m)^{name};REAL;.; *(\S+)", said)[1]) for name in ("px", "py")]
    z = np.linspace(*ends, 200)
    along_Tm = np.trapezoid(truth(np.c_[np.tile(across, (200, 1)), z]), z, axis=0) / 1e9
    assert kicks == pytest.approx([-along_Tm[1], along_Tm[0]], rel=2e-3)  # Bρ is 1 T·m


@pytest.mark.parametrize("name", ["map" + FORMATS["opera"].suffixes[0], "map.table"])
def test_the_lines_for_topas_name_a_suffix_that_it_takes(tmp_path, name):
    written = export(FIELD_MAP, tmp_path / name, step_mm=STEP_MM)
    assert '"map.TABLE"' in pasted(written)
    assert any("rename" in line for line in written.lines) == (name == "map.table")
    assert re.findall(r"HL. = (\d+) mm", pasted(written)) == ["50", "35", "40"]


def test_csv(exported):
    frame = pd.read_csv(exported("map.csv"))
    assert ",".join(frame) == "x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT,sigma_Bx_uT,sigma_By_uT,sigma_Bz_uT,simulated"
    expected = np.concatenate([NODES, truth(NODES), SIGMA], axis=-1).reshape(-1, 9)
    np.testing.assert_allclose(frame.to_numpy()[:, :9], expected, atol=1e-8)


def test_g4beamline(exported):
    lines = exported("map.g4bl").read_text("ascii").splitlines()
    assert lines[0].startswith("# SIMULATED")
    assert [line for line in lines if not line.startswith("#")][:3] == [
        "param current=1 normB=1",
        "grid X0=-30 Y0=-35 Z0=0 nX=9 nY=7 nZ=5 dX=10 dY=10 dZ=10",
        "data",
    ]
    rows = np.loadtxt(lines[lines.index("data") + 1 :])
    assert rows.shape == (315, 6)
    np.testing.assert_allclose(rows[:, 3:] * 1e6, truth(rows[:, :3]), atol=1e-7)


def test_opera(exported):
    content = exported("map.table").read_bytes().decode("ascii")
    head, _, body = content.partition("\n0\n")
    assert head == "9 7 5 2\n1 X [MM]\n2 Y [MM]\n3 Z [MM]\n4 BX [TESLA]\n5 BY [TESLA]\n6 BZ [TESLA]"
    assert not any(line.split()[0] == "0" for line in body.splitlines())  # TOPAS would drop the row
    rows = np.loadtxt(body.splitlines()).reshape(9, 7, 5, 6)
    np.testing.assert_array_equal(rows[..., :3], NODES)
    np.testing.assert_allclose(rows[..., 3:] * 1e6, truth(NODES), atol=1e-7)


def test_opera_itself_puts_the_count_along_z_first(exported):
    native, topas = (exported(name).read_text().split("\n", 1) for name in ("map.native.table", "map.table"))
    assert native == ["5 7 9 2", topas[1]]


@pytest.mark.parametrize(
    "name", ["m.nxs", "m.pmd.h5", "m.vti", "m.g4bl", "m.json", "m.multipoles.csv", "m.csv"]
)
def test_the_maps_warnings_go_with_it(tmp_path, name):
    findings = [
        {"severity": "warning", "message": "Row 7 is\nan outlier."},
        {"severity": "info", "message": "Tilt."},
    ]
    written = export(replace(FIELD_MAP, summary={"findings": findings}), tmp_path / name)
    warning = "Warning: Row 7 is an outlier."
    assert written.warnings == (warning,) and warning in written.lines
    stored = " ".join(map(str, warning.encode())) if name.endswith("vti") else warning
    assert (stored.encode() in written.path.read_bytes()) == (name != "m.csv")
    assert ("no place for the map's warnings" in written.lines[-1]) == (name == "m.csv")


def field_by_convention(stored, points):
    """The stated formula, with SciPy's Legendre functions and a numerical gradient."""

    def potential(where):
        u = (where - stored["center_mm"]) / stored["radius_mm"]
        radius, phi, total = np.linalg.norm(u, axis=1), np.arctan2(u[:, 1], u[:, 0]), 0
        for term in stored["terms"]:
            degree, m = term["l"], abs(term["m"])
            norm = np.sqrt((2 - (m == 0)) * factorial(degree - m) / factorial(degree + m))
            around = np.sin(m * phi) if term["m"] < 0 else np.cos(m * phi)
            legendre = (-1) ** m * lpmv(m, degree, u[:, 2] / radius)
            total += term["c_uT"] * stored["radius_mm"] * radius**degree * norm * legendre * around
        return total

    return np.column_stack([(potential(points + h) - potential(points - h)) / 2e-3 for h in 1e-3 * np.eye(3)])


def test_multipoles_follow_their_stated_convention(tmp_path):
    sphere = Sphere((20.0, 0.0, 25.0), 12.0)
    stored = json.loads(export(FIELD_MAP, tmp_path / "c.json", region=sphere, order=4).path.read_text())
    points = sphere.random_points(20, np.random.default_rng(0))
    np.testing.assert_allclose(field_by_convention(stored, points), truth(points), atol=1e-5)
    assert stored["remainder_rms_uT"] < 1e-9 and stored["simulated"]
    assert np.shape(stored["covariance_uT2"]) == (24, 24)


def test_multipole_errors_and_text(tmp_path):
    path = export(FIELD_MAP, tmp_path / "c.csv", "multipoles", order=3).path
    terms = pd.read_csv(path, comment="#")
    np.testing.assert_allclose(terms["sigma_c_uT"], 0.01 * np.arange(1, 16), rtol=0.1)
    np.testing.assert_allclose(terms["c_uT"][[2, 0, 1]], truth(np.array(FIELD_MAP.volume.center_mm)))
    assert "Condon-Shortley" in path.read_text()
    assert not any(cell.strip().startswith("=") for cell in path.read_text().replace("\n", ",").split(","))


def test_magpylib_source_is_in_si_units():
    source, points_mm = to_magpylib(FIELD_MAP), NODES[1, 2]
    magnet = magpylib.misc.Dipole(moment=(0, 0, 1), position=(0, 0, 0.3))
    together = magpylib.Collection(source, magnet).getB(points_mm / 1e3)
    np.testing.assert_allclose(together - magnet.getB(points_mm / 1e3), truth(points_mm) / 1e6)
    np.testing.assert_allclose(source.getH(points_mm / 1e3), truth(points_mm) / (0.4 * np.pi), rtol=1e-8)
    assert np.isnan(source.getB((1, 0, 0))).all()
    moved = to_magpylib(FIELD_MAP, position=(1, 0, 0))
    np.testing.assert_allclose(moved.getB((1, 0, 0.02)), truth(np.array([0, 0, 20.0])) / 1e6)
