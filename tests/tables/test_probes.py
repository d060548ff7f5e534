"""Tables of any probe: some components, |B|, planes, r–z, turning probes, and what is logged beside them."""

import numpy as np
import pandas as pd
import pytest

from magmapper.errors import InputError
from magmapper.files.data import read, read_points
from magmapper.files.tables.options import OptionNeeded
from magmapper.physics.measurement.repairs import length_unit_for, with_stretch
from tests.tables.samples import FIELD, HEADER, POSITIONS, assert_clean, text, with_cell, with_column

NAN = np.nan
STRENGTH = np.linalg.norm(FIELD, axis=1)
COLUMNS = dict(zip(HEADER, np.c_[POSITIONS, FIELD].T, strict=True)) | {"B_uT": STRENGTH}
XYZ = HEADER[:3]


@pytest.fixture
def table(saved):
    def write(*names, title="", separator=",", **columns):
        frame = pd.DataFrame({name: COLUMNS[name] for name in names} | columns)
        return saved(title + frame.to_csv(index=False, sep=separator))

    return write


@pytest.mark.parametrize("axes", ["z", "x", "xy", "yz"])
def test_some_components(table, axes):
    readings = read(table(*XYZ, *(f"B{axis}_uT" for axis in axes), sigma_nT=30))
    is_there = np.array([axis in axes for axis in "xyz"])
    np.testing.assert_array_equal(readings.field_uT, np.where(is_there, FIELD, NAN))
    np.testing.assert_allclose(readings.sigma_uT, np.where(is_there, 0.03, NAN) * np.ones((5, 1)))
    assert readings.context.tolerances is None and not readings.context.computed


@pytest.mark.parametrize("separator", ",;\t")
def test_each_row_may_have_another_component(table, separator):
    sparse = np.where(np.eye(3, dtype=bool)[[0, 1, 2, 0, 1]], FIELD, NAN)
    errors = {f"sigma_{name}": 0 * column + 0.5 for name, column in zip(HEADER[3:], sparse.T, strict=True)}
    readings = read(
        table(*XYZ, separator=separator, **dict(zip(HEADER[3:], sparse.T, strict=True)), **errors)
    )
    np.testing.assert_array_equal(readings.field_uT, sparse)
    np.testing.assert_array_equal(readings.sigma_uT, 0 * sparse + 0.5)


@pytest.mark.parametrize("cell", ["", "NaN", "nan"])
def test_a_gap_is_not_measured_and_is_named(saved, cell):
    readings = read(saved(with_cell(2, 4, cell)))
    assert np.argwhere(np.isnan(readings.field_uT)).tolist() == [[2, 1]]
    assert "By_uT is empty on line 4" in readings.context.notes[0]


def test_a_component_under_an_odd_name_is_not_taken_for_unmeasured(saved):
    path = saved(text().replace("By_uT", "ch2 (uT)"))
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    found, without = raised.value.remedies
    assert_clean(read(path, **found))
    assert np.isnan(read(path, **without).field_uT[:, 1]).all()


def test_magnitude_alone(table):
    readings = read(table(*XYZ, B_mT=STRENGTH / 1e3, sigma_B_uT=0.1))
    np.testing.assert_allclose(readings.magnitude_uT, STRENGTH)
    assert np.isnan(readings.field_uT).all() and readings.sigma_uT is None
    assert readings.sigma_magnitude_uT.tolist() == [0.1] * 5


@pytest.mark.parametrize("name", ["B_uT", "Field (uT)"])
def test_one_signed_or_vague_column_is_asked_about(table, name):
    path = table(*XYZ, **{name: FIELD[:, 0]})
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    np.testing.assert_array_equal(read(path, **raised.value.remedies[2]).field_uT[:, 2], FIELD[:, 0])


def test_magnitude_counts_only_where_the_components_do_not_give_it(table):
    assert read(table(*HEADER, "B_uT")).magnitude_uT is None
    np.testing.assert_allclose(read(table(*XYZ, "Bz_uT", "B_uT")).magnitude_uT, STRENGTH)
    partly = {name: np.where([1, 1, 1, 0, 0], COLUMNS[name], NAN) for name in HEADER[3:]}
    np.testing.assert_allclose(read(table(*XYZ, "B_uT", **partly)).magnitude_uT, [NAN] * 3 + [*STRENGTH[3:]])


def test_magnitude_checks_the_components(table):
    assert "on line 3" in read(table(*HEADER, magnitude=STRENGTH * [1, 1.05, 1, 1, 1])).context.notes[0]
    path = table(*HEADER, B_G=STRENGTH)
    with pytest.raises(InputError, match="B_G is not the magnitude") as raised:
        read(path)
    assert_clean(read(path, **raised.value.remedies[0]))


def test_a_missing_coordinate_is_never_guessed(table):
    path = table("x_mm", "z_mm", "By_uT")
    with pytest.raises(OptionNeeded, match="no column for y") as raised:
        read(path)
    np.testing.assert_array_equal(read(path, **raised.value.remedies[0]).positions_mm, POSITIONS * [1, 0, 1])
    line = read(table("z_mm", "Bz_uT"), fixed_mm={"x": 2, "y": -3})
    np.testing.assert_array_equal(line.positions_mm, POSITIONS * [0, 0, 1] + [2, -3, 0])
    with pytest.raises(OptionNeeded, match="no column is named as y"):
        read(table("x_mm", "z_mm", "By_uT", height=POSITIONS[:, 1]))


def test_r_z_table(saved):
    readings = read(saved("z_cm,r_cm,Br_uT,Bz_uT,B_uT\n1,0,0,5,5\n1,2,3,4,5\n"))
    assert readings.positions_mm.tolist() == [[0, 0, 10], [20, 0, 10]]
    np.testing.assert_array_equal(readings.field_uT, [[0, NAN, 5], [3, NAN, 4]])
    assert readings.context.symmetry == ("axial:z",)
    assert readings.magnitude_uT is None and readings.orientation is None
    with pytest.raises(OptionNeeded, match="may be the azimuth"):
        read(saved("z_cm,r_cm,arm (deg),Br_uT,Bz_uT\n1,0,0,0,5\n1,2,90,3,4\n"))


def disc(table, **changes):
    """Two probes in a uniform field of (3, 4, 5), each with an offset of 1 along its own first axis."""
    angle, is_outer = np.radians(np.repeat([0, 90, 180, 270], 2)), np.tile([False, True], 4)
    cos, sin = np.cos(angle), np.sin(angle)
    columns = {
        "r_mm": 30 * is_outer,
        "phi_deg": np.degrees(angle) * is_outer,
        "z_mm": 7,
        "Br_uT": np.where(is_outer, 3 * cos + 4 * sin + 1, 3 + cos),
        "Bphi_uT": np.where(is_outer, 4 * cos - 3 * sin, 4 + sin),
        "Bz_uT": 5 + np.arange(8) / 100,
        "probe": np.where(is_outer, "outer", "centre"),
        "t_s": np.repeat(range(4), 2),
    }
    return table(**columns | changes)


def test_probes_on_a_disc_each_have_their_own_frame(table):
    readings = read(disc(table))
    assert [sheet.name for sheet in readings.context.probes] == ["outer", "centre"]
    assert readings.probe.tolist() == [1, 0] * 4
    ideal = np.einsum("nij,i->nj", readings.orientation, [3, 4, 5])
    np.testing.assert_allclose((readings.values_uT - ideal)[:, :2], [[1, 0]] * 8, atol=1e-12)
    points = read_points(disc(table))
    np.testing.assert_array_equal(points.orientation, readings.orientation)
    assert points.probe_names.tolist() == ["centre", "outer"] * 4


def test_axes_and_lag_keep_to_each_probe_and_its_frame(table):
    plain, repaired = read(disc(table)), read(disc(table), axes="z,-phi,r", lag=1)
    np.testing.assert_array_equal(repaired.values_uT, plain.values_uT[2:, ::-1] * [1, -1, 1])
    np.testing.assert_array_equal(repaired.orientation, plain.orientation[:-2])
    one = read(table(*XYZ, "Bz_uT", "B_uT"), axes="-z,y,x", lag=-1)
    np.testing.assert_array_equal(one.field_uT, FIELD[:-1, ::-1] * [-1, NAN, NAN])
    np.testing.assert_allclose(one.magnitude_uT, STRENGTH[:-1])


def test_element_positions(table):
    sheets = read(disc(table), element_positions_mm=np.diag([2, 3, -1])).context.probes
    assert {sheet.element_positions_mm for sheet in sheets} == {((2, 0, 0), (0, 3, 0), (0, 0, -1))}
    (sheet,) = read(table(*XYZ, "Bz_uT"), element_positions_mm="0, 0, 1.5").context.probes
    assert sheet.element_positions_mm[2] == (0, 0, 1.5)
    with pytest.raises(InputError, match="Element positions"):
        read(disc(table), element_positions_mm="1,2")


def test_one_axis_in_another_unit(table):
    path = table(*HEADER, x_mm=POSITIONS[:, 0] / 10)
    assert length_unit_for(read(path), [10, 1, 1]) == "cm,mm,mm"
    assert_clean(with_stretch(read(path), [10, 1, 1]))
    assert_clean(read(path, length_unit="cm,mm,mm"))
    assert length_unit_for(read(path, length_unit="cm,mm,mm"), [1, 25.4, 2]) == "cm,in,2mm"


@pytest.mark.parametrize(
    ("name", "cold", "warm"), [("T_C", 20, 24), ("Temp (K)", 293.15, 297.15), ("T (°F)", 68, 75.2)]
)
def test_temperature_is_in_celsius_and_fills_its_gaps(saved, name, cold, warm):
    readings = read(saved(with_column(name, [str(cold), "", "", "ERR", str(warm)])))
    np.testing.assert_allclose(readings.logged["T_C"], [20, 21, 22, 23, 24])


def test_reference_sensor_is_not_confused_with_a_model(table):
    drift = np.array([48.0, 48.1, 48.3, 48.2, 48.4])
    readings = read(table(*HEADER, ref_Bx_uT=drift, Bz_ref_nT=-1e3 * drift))
    assert_clean(readings)
    np.testing.assert_allclose(readings.logged["reference_uT"], np.c_[drift, -drift])
    path = table(*HEADER, By_ref_uT=1.01 * FIELD[:, 1])
    with pytest.raises(OptionNeeded, match="varies about as much") as raised:
        read(path)
    assert [bool(read(path, **remedy).logged) for remedy in raised.value.remedies] == [True, False]


@pytest.mark.parametrize("order", ["blocks", "turns", "shuffled"])
@pytest.mark.parametrize(("jitter", "digits"), [(0, 9), (3e-4, 3), (2e-3, 9)])
def test_measured_currents_are_grouped_into_settings(table, order, jitter, digits):
    rng, wanted = np.random.default_rng(3), np.array([[0, 0], [1.5, 0], [0, -0.2], [1.5, 0.2]])
    truth = np.repeat(range(4), 60) if order == "blocks" else np.tile(range(4), 60)
    if order == "shuffled":
        truth[4:] = rng.permutation(truth[4:])
    logged = (wanted[truth] + rng.normal(0, jitter, (240, 2))).round(digits)
    columns = {name: rng.normal(size=240) for name in HEADER}
    readings = read(table(**columns, I_Main_A=logged[:, 0], I_trim_mA=1e3 * logged[:, 1]))
    np.testing.assert_array_equal(readings.setting, truth)
    found = [[one.currents_A["Main"], one.currents_A["trim"]] for one in readings.context.settings]
    np.testing.assert_allclose(found, wanted, atol=jitter + 1e-12)


@pytest.mark.parametrize("arranged", [np.repeat, np.tile])
def test_each_of_many_small_coils_has_its_setting_but_a_flicker_has_none(table, arranged):
    rng, truth = np.random.default_rng(0), arranged(np.arange(13), 20)
    columns = {name: rng.normal(size=260) for name in HEADER} | {"I_main_A": 10}
    columns |= {f"I_trim{coil}_A": 0.1 * (truth == coil) for coil in range(1, 13)}
    flicker = 0.001 * np.isin(range(260), rng.choice(260, 8))
    np.testing.assert_array_equal(read(table(**columns, I_idle_A=flicker)).setting, truth)


def test_small_steps_are_settings_and_a_ramp_is_not(table):
    columns = {name: np.arange(1.0, 201) for name in HEADER}
    assert len(read(table(**columns, I_a_A=100, I_b_A=np.repeat([0, 0.002], 100))).context.settings) == 2
    path = table(**columns, I_a_A=np.linspace(0, 2, 200))
    with pytest.raises(InputError, match="runs from 0 to 2 A") as raised:
        read(path)
    assert read(path, **raised.value.remedies[0]).context.settings == ()


def test_zeros_of_one_component(table):
    x, z = np.indices((11, 11)).reshape(2, -1) - 5.0
    crossing, filled = 40 * x + 0.001 * x * z, np.where(x + z == 10, 0, 900 + x + 0.01 * z)
    assert len(read(table(x_mm=x, y_mm=0, z_mm=z, By_uT=crossing))) == 121
    assert len(read(table(x_mm=x, y_mm=0, z_mm=z, By_uT=filled))) == 120


def test_rows_are_left_out_on_request(saved):
    assert_clean(read(saved(text()), leave_out="2, 4-5"), [1, 4])
    with pytest.raises(InputError, match="no reading 40"):
        read(saved(text()), leave_out=[40])


@pytest.mark.parametrize("name", ["Br_uT", "current", "temperature", "coil (mT)"])
def test_a_column_that_could_matter_is_named_as_unused(saved, name):
    assert_clean(readings := read(saved(with_column(name, "12345"))))
    assert name in readings.context.notes[0] and not readings.logged
