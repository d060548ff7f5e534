"""Arrays, archives and other programs' headers."""

import gzip
import io
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.files.tables.options import OptionNeeded
from magmapper.files.tables.writing import write_table
from tests.tables.samples import FIELD, HEADER, POSITIONS, ROWS, assert_clean, text, with_cell

MATRIX = np.tile(np.c_[POSITIONS, FIELD], (2, 1))
TWICE = [*range(5)] * 2
TOLD = {"columns": "x,y,z,Bx,By,Bz", "length_unit": "mm", "field_unit": "uT"}
TICKS = [np.array([0.0, 1]), np.array([0.0, 2, 4]), np.array([-1.0, 0, 1, 2])]


def matlab_hdf5(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file[name] = np.atleast_2d(values).T


SAVERS = {
    "numpy.npz": lambda path, variables: np.savez_compressed(path, **variables),
    "v7.mat": lambda path, variables: savemat(path, {"scan": variables}, do_compression=True),
    "v73.mat": matlab_hdf5,
}


@pytest.fixture(params=SAVERS)
def arrays(request, tmp_path):
    def save(**variables):
        SAVERS[request.param](tmp_path / request.param, variables)
        return tmp_path / request.param

    return save


def assert_sloping(readings):
    assert len(np.unique(readings.positions_mm, axis=0)) == 24
    np.testing.assert_allclose(readings.field_uT[:, 2], 100 + readings.positions_mm @ [1, 10, 0.1])


def test_named_arrays(arrays):
    assert_clean(read(arrays(**dict(zip(HEADER, MATRIX.T, strict=True)), gain=3.0, other=np.ones(4))), TWICE)
    assert_clean(read(arrays(positions_cm=POSITIONS / 10, B_nT=FIELD.T * 1e3)))


def test_matrix_without_names(arrays):
    with pytest.raises(OptionNeeded, match="6 columns have no names"):
        read(arrays(data=MATRIX))
    assert_clean(read(arrays(data=MATRIX.T, step=np.ones(3)), **TOLD), TWICE)
    path = arrays(off=0 * MATRIX, on=MATRIX)
    with pytest.raises(OptionNeeded) as raised:
        read(path, **TOLD)
    assert [name.removeprefix("scan.") for name in raised.value.questions[0].choices] == ["off", "on"]
    assert_clean(read(path, sheet="on", **TOLD), TWICE)


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_grids(arrays, indexing):
    x, y, z = np.meshgrid(*TICKS, indexing=indexing)
    field = 100 + x + 10 * y + 0.1 * z
    assert_sloping(read(arrays(x_mm=x, y_mm=y, z_mm=z, Bz_uT=field)))
    assert_sloping(read(arrays(x_mm=TICKS[0], y_mm=TICKS[1], z_mm=TICKS[2], Bz_uT=field)))
    with pytest.raises(InputError, match="does not show along which axis"):
        read(arrays(x_mm=TICKS[0], y_mm=TICKS[0], z_mm=TICKS[2], Bz_uT=np.ones((2, 2, 4))))


def test_damaged_matlab_file_does_not_crash(tmp_path, monkeypatch):
    monkeypatch.undo()
    path = tmp_path / "map.mat"
    savemat(path, {"data": MATRIX})
    assert_clean(read(path, **TOLD), TWICE)
    content = bytearray(path.read_bytes())
    content[-MATRIX.nbytes - 8] = 200  # the type of the numbers
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read(path, **TOLD)


def test_npy(tmp_path):
    path = tmp_path / "map.npy"
    np.save(path, MATRIX.astype(">f8"))
    assert_clean(read(path, **TOLD), TWICE)
    np.save(path, np.rec.fromarrays(MATRIX.T, names=HEADER))
    assert_clean(read(path), TWICE)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot be read as arrays"):
        read(path)


@pytest.mark.parametrize(("save", "name"), [(np.save, "map.npy"), (np.savez, "map.npz")])
def test_pickles_are_refused(tmp_path, save, name):
    save(tmp_path / name, np.array([{"x": 1}, {}]))
    with pytest.raises(InputError, match="holds Python objects"):
        read(tmp_path / name)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def test_archives(saved):
    assert_clean(read(saved(gzip.compress(text().encode()), "map.csv.gz")))
    extras = {"README.txt": "A map", "__MACOSX/._map.csv": "\0"}
    assert_clean(read(saved(zipped(**{"run/map.csv": text()}, **extras), "map.zip")))
    path = saved(zipped(**{"a.csv": with_cell(2, 0, "?"), "b.csv": text()}), "two.zip")
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    assert_clean(read(path, **raised.value.remedies[1]))
    with pytest.raises(OptionNeeded, match=r"two.zip: line 4"):
        read(path, sheet="a.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.csv.gz", gzip.compress(text().encode(), mtime=0)[:-20], "damaged"),
        ("text.zip", b"no archive", "damaged"),
        ("nested.zip", zipped(**{"inner.zip": zipped()}), "another archive"),
        ("words.txt.gz", gzip.compress(b"words", mtime=0), "words.txt.gz holds no rows"),
        ("text.mat", b"no matrix" * 30, "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_archives(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content, name))


def test_unpacked_size_is_limited(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("magmapper.files.tables.limits.MAX_BYTES", 20_000)
    long, zeros = text(rows=ROWS * 2000), np.zeros((5000, 6))
    np.savez_compressed(tmp_path / "big.npz", zeros)
    savemat(tmp_path / "big.mat", {"scan": {"data": zeros}}, do_compression=True)
    paths = [saved(gzip.compress(long.encode()), "big.gz"), saved(zipped(a=long), "big.zip")]
    for path in [*paths, tmp_path / "big.npz", tmp_path / "big.mat"]:
        with pytest.raises(InputError, match="unpacks to more than 20,000 bytes"):
            read(path)


def si_rows(*columns):
    return text(" ", None, np.column_stack(columns).astype(str).tolist())


@pytest.mark.parametrize("unit", ["Bx{} [V.s/m^2]", "Hx{} [A/m]"])
def test_cst(saved, unit):
    names = [unit.replace("x", axis, 1).format(part) for axis in "xyz" for part in ("Re", "Im")]
    head = "   ".join(["x [mm]", "y [mm]", "z [mm]", *names]) + "\n" + "-" * 90 + "\n"
    values = np.zeros((5, 6))
    values[:, ::2] = FIELD / (1e6 if unit[0] == "B" else 0.4 * np.pi)
    readings = read(saved(head + si_rows(POSITIONS, values)))
    assert_clean(readings)
    assert readings.context.computed
    with pytest.raises(InputError, match="complex RF field"):
        read(saved(head + si_rows(POSITIONS, values + values[:, ::-1])))


@pytest.mark.parametrize(("vector", "size"), [("B_Vector", 1e6), ("<Hx,Hy,Hz>", 0.4 * np.pi)])
def test_ansys_states_the_unit_of_the_field_alone(saved, vector, size):
    head = "Grid Output Min: [0mm 0mm 0mm] Max: [0mm 0mm 8mm] Grid Size: [1mm 1mm 2mm]\n"
    positions = np.outer(range(5), [0, 0, 2])
    rows = si_rows(positions / 1e3, np.where(positions[:, 2:] == 8, np.nan, FIELD / size))
    with pytest.raises(OptionNeeded, match="in m or in the model's unit"):
        read(path := saved(f'{head}X, Y, Z, Vector data "{vector}"\n{rows}'))
    readings = read(path, length_unit="m")
    np.testing.assert_allclose(np.c_[readings.positions_mm, readings.field_uT], np.c_[positions, FIELD][:4])
    assert readings.context.computed and "no field on line 7" in readings.context.notes[-1]


@pytest.mark.parametrize("counts", ["2 3 4", "4 3 2"])
def test_opera_rows_carry_their_positions_whatever_the_order_of_the_counts(saved, counts):
    nodes = np.stack(np.meshgrid(*TICKS), axis=-1).reshape(-1, 3)
    head = f" {counts} 2\n 1 X\n 2 Y\n 3 Z\n 4 BX [GAUSS]\n 5 BY [GAUSS]\n 6 BZ [GAUSS]\n 0 [METRE]\n"
    readings = read(saved(head + si_rows(nodes / 1e3, nodes[:, :2], 1 + nodes @ [0.01, 0.1, 0.001])))
    assert_sloping(readings)
    assert readings.context.computed and not readings.context.notes


@pytest.mark.parametrize("separator", [" ", ","])
def test_comsol_grid(saved, separator):
    x, y, z = TICKS
    rows = [*TICKS, *(100 + x + 10 * one_y + 0.1 * one_z for one_z in z for one_y in y)]
    lines = [separator.join(map(str, row)) for row in rows]
    head = ["% Model: a.mph", "% Dimension: 3", f"% Length unit{separator}mm", "% Grid"]
    content = "\n".join([*head, *lines[:3], "% Data", "% mf.Bz (uT) @ t=0", *lines[3:]])
    assert_sloping(readings := read(saved(content)))
    assert readings.context.computed
    with pytest.raises(InputError, match=r"24 nodes, but mf.Bz \(uT\) has 22"):
        read(saved(content.rpartition("\n")[0]))


def test_jlab_header(saved):
    head = """<mfield>
        <description name="coil" factory="ASCII" comment="a test"/>
        <symmetry type="cylindrical-z" format="map"/>
        <map><coordinate>
            <first name="longitudinal" npoints="2" min="-1" max="1" units="m"/>
            <second name="transverse" npoints="1" min="2" max="2" units="cm"/>
        </coordinate><field unit="gauss"/></map>
    </mfield>
    """
    readings = read(saved(head + "-1 2 -0.5 30\n1 2 0.5 30\n"))
    assert readings.positions_mm.tolist() == [[20, 0, -1000], [20, 0, 1000]]
    np.testing.assert_array_equal(readings.field_uT, [[-50, np.nan, 3000], [50, np.nan, 3000]])
    assert readings.context.symmetry == ("axial:z",)


def test_computed_tables_are_told_from_measured_ones(saved, tmp_path):
    assert read(saved("% Version: COMSOL 6.1\n% " + text(" "))).context.computed
    assert not read(saved("% Model: data from the mapper\n% Version: 2\n% " + text(" "))).context.computed
    for computed in (False, True):
        write_table(tmp_path / "own.csv", POSITIONS, FIELD, computed=computed, overwrite=True)
        assert read(tmp_path / "own.csv").context.computed == computed
