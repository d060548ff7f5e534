"""Files that would give a wrong map, or swamp the computer, if they were read at their word."""

import gzip
import io
import json
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from magmapper.errors import InputError
from magmapper.files.data import read
from magmapper.files.tables.options import OptionNeeded
from tests.tables.samples import HEADER, csv, cube, magnet

OWN, NODES = ",".join(HEADER), cube(5)
EARTH = np.array([20.0, 5, -45])
PROBES = {
    "three axes": ("Bx_uT,By_uT,Bz_uT", lambda field: field),
    "one axis": ("Bz_uT", lambda field: field[:, 2]),
    "magnitude": ("B_uT", lambda field: np.linalg.norm(field, axis=1)),
}
PLACES = {
    "same points": (NODES, NODES),
    "interleaved": (NODES[::2], NODES[1::2]),
    "halves": (NODES[:75], NODES[75:]),
    "one plane": (NODES[2::5], np.add(NODES[2::5], [3, 3, 0])),
}


@pytest.fixture
def runs(saved):
    def write(probe, *parts, noise=0.05):
        (names, reading), rng = PROBES[probe], np.random.default_rng(1)
        return [
            saved(csv(f"x_mm,y_mm,z_mm,{names}", places, reading(rng.normal(field, noise))), f"{n}.csv")
            for n, (places, field) in enumerate(parts)
        ]

    return write


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("places", PLACES)
def test_two_fields_are_not_joined_but_two_probes_are(runs, probe, places):
    first, second = PLACES[places]
    for other in (EARTH + 0 * second, magnet(second) / 2):
        both = runs(probe, (first, magnet(first)), (second, other))
        for paths in (both, both[::-1]):
            with pytest.raises(InputError, match="two different fields") as raised:
                read(paths)
    assert len(read(paths, **raised.value.remedies[0])) == len(first) + len(second)
    assert read(runs(probe, (first, magnet(first)), (second, 1.05 * magnet(second) + 3))).run.max() == 1


def test_a_quadrupole_is_told_from_its_reverse_though_it_has_no_mean(runs):
    field = NODES[:, [1, 0, 2]] * [1, 1, 0]
    with pytest.raises(InputError, match="two different fields"):
        read(runs("three axes", (NODES[::2], field[::2]), (NODES[1::2], -field[1::2])))


@pytest.mark.parametrize("probe", PROBES)
def test_steep_fields_and_bare_noise_are_one_field(runs, probe):
    planes = [NODES[index::5] for index in range(5)]
    for field in (lambda at: at * [-1, -1, 2], lambda at: magnet(np.add(at, [0, 0, 55])) - [20, 5, 500]):
        assert len(read(runs(probe, *((at, field(at)) for at in planes)))) == 125
    assert len(read(runs(probe, *[(NODES, 0 * NODES)] * 3))) == 375


def test_a_logged_current_tells_off_from_on(saved):
    on = saved(csv(f"{OWN},I_Main_A", NODES, magnet(NODES), [2] * 125), "on.csv")
    off = saved(csv(f"{OWN},I_main_A", NODES, EARTH + 0 * NODES, [0] * 125), "off.csv")
    assert [one.currents_A for one in read([on, off]).context.settings] == [{"Main": 2}, {"Main": 0}]


COPIES = {
    "copy.csv.gz": lambda at, field: gzip.compress(csv(OWN, at, field).encode()),
    "sorted.txt": lambda at, field: csv(OWN, at[::-1], field[::-1], separator="\t"),
    "units.csv": lambda at, field: csv("x_m,y_m,z_m,Bx_G,By_G,Bz_G", at / 1e3, field / 100),
    "first half.csv": lambda at, field: csv(f"{OWN},t_s", at[:60], field[:60], range(60)),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_does_not_count_twice(saved, name):
    paths = [saved(COPIES[name](NODES, magnet(NODES)), name), saved(csv(OWN, NODES, magnet(NODES)))]
    with pytest.raises(InputError, match="must not count twice"):
        read(paths)


@pytest.mark.parametrize(
    ("main_A", "step_A", "jitter_A", "revisits"),
    [(5, 0.05, 0, True), (5, 0.05, 0, False), (5, 0.05, 1e-3, False), (100, 0.002, 0, True)],
)
def test_small_currents_in_shuffled_rows_keep_their_settings(saved, main_A, step_A, jitter_A, revisits):
    rng = np.random.default_rng(5)
    order = rng.permutation(27 * 7)
    truth, at = order // 27, cube(3)[order % 27] if revisits else rng.normal(size=(len(order), 3))
    trims = rng.normal(step_A * (truth[:, None] == np.arange(1, 7)), jitter_A)
    flicker = main_A * (1 + 2e-3 * rng.integers(2, size=len(order)))
    names = ",".join(f"I_c{n}_A" for n in range(6))
    setting = read(saved(csv(f"{OWN},I_main_A,{names}", at, magnet(at), flicker, trims))).setting
    np.testing.assert_array_equal(setting[:, None] == setting, truth[:, None] == truth)


def test_letter_case_makes_no_other_probe(saved):
    paths = [
        saved(csv(f"{OWN},probe", at, magnet(at), np.resize(labels, len(at))), f"{labels[0]}.csv")
        for at, labels in ((NODES[:60], ["Left", "right", "LEFT", "Right"]), (NODES[60:], ["RIGHT"]))
    ]
    readings = read(paths)
    assert [sheet.name for sheet in readings.context.probes] == ["Left", "right"]
    assert readings.probe.tolist() == [0, 1] * 30 + [1] * 65


def matlab_hdf5(path, content):
    with h5py.File(path, "w") as file:
        for name, value in content.items():
            for member, values in value.items() if isinstance(value, dict) else [("", value)]:
                file[f"{name}/{member}".rstrip("/")] = values


@pytest.mark.parametrize("save", [savemat, matlab_hdf5])
def test_structs_with_like_names(tmp_path, save):
    path, places = tmp_path / "map.mat", dict(zip(HEADER, NODES.T, strict=False))
    on, off = (dict(zip(HEADER[3:], field.T, strict=True)) for field in (magnet(NODES), EARTH + 0 * NODES))
    for content in ({"on": places | on, "zero": places | off}, places | {"on": on, "zero": off}):
        save(path, content)
        with pytest.raises(OptionNeeded) as raised:
            read(path)
        assert raised.value.questions[0].choices == ("on", "zero")
        np.testing.assert_array_equal(read(path, sheet="on").field_uT, magnet(NODES))
    save(path, places | on | {"zero": off})
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    assert raised.value.questions[0].choices == ("Bx_uT", "zero")
    np.testing.assert_array_equal((readings := read(path, sheet="Bx_uT")).field_uT, magnet(NODES))
    assert "zero.Bx_uT" in readings.context.notes[0]
    save(path, {"stage": places, "probe": on})
    np.testing.assert_array_equal(read(path).field_uT, magnet(NODES))


def test_arrays_with_like_names(tmp_path):
    path, own = tmp_path / "map.npz", {"pos_mm": NODES, "B_uT": magnet(NODES)}
    for other in ("pos_err_mm", "positions_stage_mm", "B_background_uT"):
        np.savez(path, **own, **{other: NODES + 1})
        np.testing.assert_array_equal(
            np.c_[(one := read(path)).positions_mm, one.field_uT], np.c_[*own.values()]
        )
    np.savez(path, **own, points_mm=NODES + 1)
    with pytest.raises(OptionNeeded, match="points_mm"):
        read(path)


@pytest.mark.parametrize("names", ["Bx_uT,By_uT,Bz_uT", "Bx_uT"])
def test_padding_goes_whole_even_where_the_field_points_to_zero(saved, names):
    at = cube(9, 40)
    field, inside = (
        (at - [30, 0, 10]) * [1, 1, -2] + 0.001 * at[:, [1, 0, 2]] * [1, 1, 0],
        np.abs(at).max(axis=1) <= 20,
    )
    field[~inside] = 0
    readings = read(saved(csv(f"x_mm,y_mm,z_mm,{names}", at, field[:, : len(names) // 6 + 1])))
    np.testing.assert_array_equal(readings.positions_mm, at[inside])


@pytest.mark.parametrize(("outside_uT", "is_padding"), [(1e-3, True), (5.0, False)])
def test_padding_may_be_a_tiny_number(saved, outside_uT, is_padding):
    at = cube(9, 40)
    inside = np.abs(at).max(axis=1) <= 20
    readings = read(saved(csv(OWN, at, np.where(inside[:, None], at * [1, 1, -2] + 400, outside_uT))))
    np.testing.assert_array_equal(readings.positions_mm, at[inside] if is_padding else at)
    assert ("nearly zero" in str(readings.context.notes)) == is_padding


def test_the_example_of_a_sphere_needs_no_second_round(saved):
    field = np.random.default_rng(0).normal([5, 100, 1], 0.1, (9 * 36, 3))
    with pytest.raises(OptionNeeded) as raised:
        read(path := saved(csv("Bx_mT,By_mT,Bz_mT", field)))
    readings = read(path, grid_axes=raised.value.questions[0].text.rpartition("on a sphere ")[2].rstrip("."))
    np.testing.assert_allclose(np.linalg.norm(readings.positions_mm, axis=1), 20)


def test_a_line_of_true_nulls_stays_within_padding(saved):
    at = cube(9, 40)
    inside = np.abs(at).max(axis=1) <= 20
    readings = read(saved(csv(OWN, at, at[:, [1, 0, 2]] * [1, 1, 0] * inside[:, None])))
    np.testing.assert_array_equal(readings.positions_mm, at[inside])


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ("Bx_T,By_T,Bz_T,sigma_T", {}),
        ("Bx,By,Bz,sigma_B", {"field_unit": "T"}),
        ("Bx_T,By_T,Bz_T,sigma_T", {"field_unit": "T"}),
    ],
)
def test_no_static_field_has_thousands_of_tesla(saved, names, options):
    path = saved(csv(f"x_mm,y_mm,z_mm,{names}", NODES, field := magnet(NODES) * [1, 0.1, 30], [2] * 125))
    with pytest.raises(OptionNeeded) as raised:
        read(path, **options)
    assert raised.value.questions[0].choices == ("uT", "nT", "mT", "mG", "G")
    np.testing.assert_allclose((readings := read(path, field_unit="G")).field_uT, 100 * field)
    assert (readings.sigma_uT == 200).all()


def test_a_filler_of_thousands_of_tesla_is_a_bad_row(saved):
    field = magnet(NODES) / 1e6
    field[7] = -9999
    with pytest.raises(OptionNeeded, match="line 9"):
        read(path := saved(csv(OWN.replace("uT", "T"), NODES, field)))
    assert len(read(path, skip_bad_rows=True)) == 124


@pytest.mark.parametrize("kind", [zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2, zipfile.ZIP_DEFLATED])
def test_any_damage_to_a_zip_is_bad_input(saved, kind):
    with zipfile.ZipFile(content := io.BytesIO(), "w", kind) as archive:
        archive.writestr("map.csv", csv(OWN, NODES, magnet(NODES)))
    for place in range(40, 400, 45):
        damaged = bytearray(content.getvalue())
        damaged[place : place + 4] = b"\xff\x00\xff\x00"
        with pytest.raises(InputError, match=r"map\.zip is damaged"):
            read(saved(bytes(damaged), "map.zip"))


def test_an_array_that_would_swell_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "map.npz", "w") as archive, archive.open("data.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2_000_000, 400)}
        np.lib.format.write_array_header_1_0(file, header)
    tracemalloc.start()
    with pytest.raises(InputError, match="cells, the limit"):
        read(tmp_path / "map.npz")
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < 1e8


def test_cells_are_limited_in_every_format(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("magmapper.files.tables.limits.MAX_CELLS", 5000)
    np.save(tmp_path / "map.npy", cells := np.ones((100, 60), np.uint8))
    savemat(tmp_path / "old.mat", {"data": cells})
    matlab_hdf5(tmp_path / "new.mat", {"data": cells})
    saved(csv(None, cells))
    saved(json.dumps(cells.tolist()), "map.json")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="5,000 cells"):
            read(path)
