"""Round trips, masks, limits and the command."""

import json
from dataclasses import replace

import h5py
import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator

from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.maps.error_bars import ErrorBars
from magmapper.maps.exporting import export, to_magpylib
from magmapper.maps.field_map import FieldMap
from magmapper.maps.projection import multipoles
from magmapper.maps.tabulation import Tabulated
from magmapper.physics.arrays import nodes_of
from magmapper.physics.fields.coils import dipole_field
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Box, Cylinder, Sphere
from tests.exports.maps import BOX, NODES, STEP_MM, TICKS, known_map, truth

GRIDS = ["csv", "nexus", "vti", "openpmd", "g4beamline", "opera"]
BORE = Cylinder((0.0, 0.0, 20.0), 20.0, 40.0)


@pytest.fixture
def map_file(tmp_path):
    known_map(simulated=True).save(tmp_path / "map.h5")
    return tmp_path / "map.h5"


@pytest.mark.parametrize("name", GRIDS)
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(*[st.floats(-500, 500)] * 3),
    st.tuples(*[st.floats(1, 300)] * 3),
    st.tuples(*[st.integers(2, 7)] * 3),
    st.booleans(),
    st.booleans(),
)
def test_export_reads_back(tmp_path_factory, name, center, size, shape, errors, simulated):
    field_map = known_map(Box(center, size), errors=errors, simulated=simulated)
    readings = read(export(field_map, tmp_path_factory.getbasetemp() / f"out-{name}", name, shape=shape).path)
    points = readings.positions_mm
    assert len(np.unique(points, axis=0)) == np.prod(shape)
    np.testing.assert_allclose(
        [points.min(axis=0), points.max(axis=0)], field_map.volume.bounds_mm, atol=1e-7
    )
    np.testing.assert_allclose(readings.field_uT, truth(points), atol=1e-5)
    has_sigma = errors and name not in ("g4beamline", "opera")
    assert readings.sigma_uT == (pytest.approx(field_map.std(points)) if has_sigma else None)
    assert readings.context.simulated == (simulated and name != "opera")
    assert readings.context.notes == ()


@pytest.mark.parametrize("path", ["/home/lab/bore.csv", r"C:\Users\lab\bore.csv"])
def test_the_title_names_the_data_file_of_any_system(path):
    field_map = known_map()
    field_map = replace(field_map, readings=field_map.readings.with_context(source={"path": path}))
    assert to_magpylib(field_map).style.label.endswith("map of bore.csv")


@pytest.mark.parametrize("name", GRIDS)
def test_nodes_outside_the_map_are_masked(tmp_path, name):
    written = export(known_map(BORE), tmp_path / "out", name, step_mm=10)
    points = read(written.path).positions_mm
    assert (len(points), written.masked_nodes) == (13 * 5, 12 * 5)
    assert np.hypot(points[:, 0], points[:, 1]).max() == pytest.approx(20)
    assert any("60 of 125 nodes are masked" in line for line in written.lines)


def test_half_a_scan_exports_only_its_half(tmp_path):
    lower = NODES.reshape(-1, 3)[NODES.reshape(-1, 3)[:, 2] <= 20]
    half = replace(known_map(), coverage=Coverage.of(BOX, lower))
    np.testing.assert_array_equal(
        read(export(half, tmp_path / "out.nxs", step_mm=10).path).positions_mm, lower
    )
    sphere = multipoles(half).sphere
    assert 9 < sphere.radius_mm < 10.3 and sphere.center_mm == pytest.approx((10, -5, 10), abs=0.5)


def test_extrapolation_is_on_request_and_told(tmp_path):
    written = export(known_map(BORE), tmp_path / "out.csv", step_mm=10, extrapolate=True)
    assert len(read(written.path)) == 125
    assert any("60 of 125 nodes are extrapolated" in line for line in written.lines)


def test_step_that_does_not_divide_the_volume_is_kept_and_centred(tmp_path):
    grid = export(known_map(), tmp_path / "out.csv", step_mm=(25, 60, 7), region="z=10:30").grid
    assert (grid.origin_mm, grid.step_mm, grid.shape) == ((-27.5, -35, 13), (25, 60, 7), (4, 2, 3))


def test_a_side_thinner_than_the_step_keeps_its_middle(tmp_path):
    grid = export(known_map(Box((0.0, 7.0, 0.0), (40.0, 2.0, 40.0))), tmp_path / "out.csv", step_mm=5).grid
    assert (grid.ticks_mm(1).tolist(), grid.shape) == ([6, 7, 8], (9, 3, 9))


def test_interpolation_error_agrees_with_scipy(tmp_path):
    reported = export(known_map(), tmp_path / "out.vti", step_mm=STEP_MM).interpolation
    points = BOX.random_points(20_000, np.random.default_rng(5))
    errors = np.linalg.norm(RegularGridInterpolator(TICKS, truth(NODES))(points) - truth(points), axis=1)
    assert reported.rms_uT == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.05)
    assert reported.largest_uT == pytest.approx(errors.max(), rel=0.05)


@pytest.mark.parametrize("name", ["out.nxs", "out.vti"])
def test_fine_grid_costs_no_more_evaluations_than_a_coarse_one(tmp_path, monkeypatch, name):
    field_map, counts, std = known_map(BORE), [], ErrorBars.at
    monkeypatch.setattr(
        ErrorBars, "at", lambda own, at, **more: counts.append(len(at)) or std(own, at, **more)
    )
    readings = read(export(field_map, tmp_path / name, shape=(150, 90, 7)).path)
    assert 0 < sum(counts) < len(readings) / 4
    np.testing.assert_allclose(readings.field_uT, truth(readings.positions_mm), atol=1e-8)
    np.testing.assert_allclose(readings.sigma_uT, field_map.std(readings.positions_mm), rtol=1e-8)


@pytest.mark.parametrize("shape", [(150, 90, 7), (301, 1, 200), (5, 4, 3)])
def test_field_is_worked_out_where_it_is_not_smooth_enough(shape):
    def near_a_magnet(points):
        counts.append(len(points))
        return dipole_field(points, (10.0, -5.0, 42.0), (0.0, 0.0, 1e-4))

    ticks, counts = [np.linspace(*own) for own in zip(*BOX.bounds_mm, shape, strict=True)], []
    exact = near_a_magnet(nodes := nodes_of(ticks))
    for share in (1e-9, 1e-4):
        counts.clear()
        allowed = share * np.abs(exact).max()
        table = Tabulated(near_a_magnet, ticks, BOX.contains, lambda *_, allowed=allowed: allowed)
        np.testing.assert_allclose(table(nodes), exact, rtol=0, atol=allowed)
        assert sum(counts) <= len(nodes)
    assert sum(counts) <= max(len(nodes) / 4, 60)


@pytest.mark.parametrize("radius_mm", [30.0, 1.5])
def test_source_on_a_node_outside_the_wanted_part_spoils_nothing(radius_mm):
    def field(points):
        counts.append(len(points))
        return dipole_field(points, (32.0, 32.0, 0.0), (0.0, 1e-4, 1e-4))

    ticks, counts = [np.linspace(-32, 32, 257)] * 2 + [np.zeros(1)], []
    ball = Sphere((2.0, 2.0, 0.0), radius_mm)
    nodes = nodes_of(ticks)[ball.contains(nodes_of(ticks))]
    values = Tabulated(field, ticks, ball.contains, lambda _, wanted: 1e-6 * np.abs(wanted).max())(nodes)
    assert sum(counts) < 257**2 / 10
    np.testing.assert_allclose(values, field(nodes), rtol=0, atol=1e-6 * np.abs(values).max())


def test_progress_can_cancel_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "out.nxs").write_text("before")
    seen = []

    def cancel(done, total):
        seen.append((done, total))
        if len(seen) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(known_map(), path, shape=100, overwrite=True, progress=cancel)
    assert seen == [(40_000, 10**6), (80_000, 10**6)]
    assert [file.read_text() for file in tmp_path.iterdir()] == ["before"]


@pytest.mark.parametrize("name", ["out.nxs", "out.pmd.h5", "out.vti"])
def test_truncated_export_is_refused(tmp_path, name):
    path = export(known_map(), tmp_path / name, step_mm=STEP_MM).path
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match="damaged, cut short"):
        read(path)


def test_flipped_bit_is_noticed(tmp_path):
    path = export(known_map(), tmp_path / "out.nxs", step_mm=STEP_MM).path
    with h5py.File(path) as file:
        offset = file["entry/data/By"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 5] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read(path)


def test_hdf5_that_is_no_grid_of_ours(tmp_path, map_file):
    newer = export(known_map(), tmp_path / "newer.h5", step_mm=STEP_MM).path
    with h5py.File(newer, "r+") as file:
        file.attrs["format_version"] = 99
    h5py.File(tmp_path / "foreign.h5", "w").close()
    (tmp_path / "empty.h5").touch()
    causes = {
        "newer": "Upgrade",
        "foreign": "no array of numbers",
        "empty": "not an HDF5",
        "map": "already fitted",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / f"{name}.h5")


def test_command(cli, map_file, tmp_path):
    result = cli("export", map_file, tmp_path / "out.dat", "--format", "opera", "--step-mm", "10,10,5")
    assert result.status == 0
    assert all(words in result.out for words in ("9 × 7 × 9 nodes", "interpolation error", "SIMULATED"))
    printed = json.loads(cli("export", map_file, tmp_path / "out.csv", "--no-errors", "--json").out)
    assert printed["grid"]["shape"] == [41, 31, 21]
    assert read(tmp_path / "out.csv").sigma_uT is None


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("out.csv --step-mm 0.001", "past the limit"),
        ("out.csv --step-mm 1e-320", "past the limit"),
        ("out.csv --shape 2,2,20000", "past the limit"),
        ("out.csv --step-mm 100", "at least two"),
        ("out.csv --step-mm 0", "positive"),
        ("out.csv --step-mm nan", "positive"),
        ("out.csv --step-mm fine", "one number"),
        ("out.csv --step-mm 5 --shape 5", "not both"),
        ("out.csv --region r=5,x=900", "No node"),
        ("out.csv --order 3", "--format=multipoles"),
        ("out.dat", "--format"),
        ("out.dat --format excel", "no format excel"),
        ("out.json --region r=30", "does cover the sphere of radius 20"),
        ("out.json --region z=5:9", "need a sphere"),
        ("out.json --order 99", "from 1 to 20"),
        ("map.h5", "also the input"),
    ],
)
def test_refusals_write_nothing(cli, map_file, words, cause):
    name, *options = words.split()
    result = cli("export", map_file, map_file.with_name(name), *options)
    assert result.status == 2 and cause in result.err
    assert list(map_file.parent.iterdir()) == [map_file]


def holed_map(is_in_hole):
    """In the hole its model invents a field, which must not spread to any node."""
    whole = known_map()

    class Holed(FieldMap):
        def covers(self, points):
            return whole.covers(points) & ~is_in_hole(np.asarray(points))

        def field(self, points, **options):
            return whole.field(points, **options) + 1e3 * is_in_hole(points)[:, None]

    return Holed(**vars(whole))


@pytest.mark.parametrize("name", [*GRIDS, "nifti"])
def test_no_grid_holds_a_field_inside_a_bend(tmp_path, name):
    def is_inside_bend(points):
        return np.hypot(points[:, 0] - 10, points[:, 1] + 35) < 31.3

    written = export(holed_map(is_inside_bend), tmp_path / f"out.{name[:2]}i", name, shape=(45, 30, 4))
    nodes = nodes_of([written.grid.ticks_mm(axis) for axis in range(3)])
    assert written.masked_nodes == is_inside_bend(nodes).sum() > 0
    if name == "nifti":
        assert (np.isnan(nibabel.load(written.path).get_fdata()).ravel() == is_inside_bend(nodes)).all()
    else:
        readings = read(written.path)
        assert len(readings) == len(nodes) - written.masked_nodes
        assert not is_inside_bend(readings.positions_mm).any()
        assert readings.field_uT == pytest.approx(truth(readings.positions_mm), abs=1e-3)


def test_multipoles_are_refused_for_a_sphere_round_a_hole(tmp_path):
    hollow = holed_map(lambda points: np.linalg.norm(points - BOX.center_mm, axis=1) < 4)
    with pytest.raises(InputError, match="throughout"):
        export(hollow, tmp_path / "c.json", region=Sphere(BOX.center_mm, 15.0))
    assert not list(tmp_path.iterdir())
