"""Names, units, times and the options that settle them."""

import pickle

import numpy as np
import pytest

from magmapper.errors import InputError
from magmapper.files.data import read, read_points
from magmapper.files.tables.options import OptionNeeded
from magmapper.physics.labels.names import parse_name
from tests.tables.samples import FIELD, HEADER, POSITIONS, ROWS, assert_clean, text, with_column

BARE = ["x", "y", "z", "Bx", "By", "Bz"]


@pytest.mark.parametrize(
    ("name", "quantity", "size"),
    [
        ("Bx (T)", "Bx", 1e6),
        ("B_x[mT]", "Bx", 1e3),
        ("mfnc.Bx (kG)", "Bx", 1e5),
        ("Field X (T)", "Bx", 1e6),
        ("M_x(µT)", "Bx", 1),
        ("BY_UT", "By", 1),
        ("bz/nT", "Bz", 1e-3),
        ("Bz in Gauss", "Bz", 100),
        ("magX_μT", "Bx", 1),
        ("BxuT", "Bx", 1),
        ("$B_{x}$ [mT]", "Bx", 1e3),
        ("Magnetic flux density, x component (T)", "Bx", 1e6),
        ("X (mG)", "Bx", 0.1),
        ("Hz_A/m", "Bz", 0.4 * np.pi),
        ("Bx (0.1 mT)", "Bx", 100),
        ("Bx micro T", "Bx", 1),
        ("Bx_uT_raw", "Bx", 1),
        ("Bx1_uT", "Bx", 1),
        ("Bx*1000 (T)", "Bx", None),
        ("Bx (10^-4 T)", "Bx", 100),
        ("Bx_1e-4_T", "Bx", None),
        ("Bx_uT (mT)", "Bx", None),
        ("x_mm [mm]", "x", 1),
        ("Bx (?T)", "Bx", None),
        ("Bx_ÂµT", "Bx", None),
        ("Bx (counts)", "Bx", None),
        ("Bx_err (nT)", "sigma_Bx", 1e-3),
        ("σBz [uT]", "sigma_Bz", 1),
        ("sigma_uT", "sigma", 1),
        ("x_m", "x", 1e3),
        ("X Position (in)", "x", 25.4),
        ("posY [cm]", "y", 10),
        ("Zmagnet", "z", None),
        ("dz", "dz", None),
        ("Bphi (T)", "Bphi", 1e6),
        ("theta (rad)", "phi", 1),
        ("Timestamp(ms)", "t", 1e-3),
        ("elapsed_min", "t", 60),
        *((name, "B", 1e6) for name in ("B (T)", "|B| [T]", "Bmod_T", "mf.normB (T)", "Total field (T)")),
        *(
            (name, "T_C", 1)
            for name in ("T (K)", "T_C", "Temp (°C)", "probe_temperature_degC", "T_probe [C]")
        ),
        *((name, "probe", None) for name in ("probeID", "Sensor no.", "probe")),
        *((name, "ref_Bz", 1) for name in ("Bz_ref_uT", "reference Bz (µT)")),
        *(("I_Main_A", "I_Main_A", 1), ("Ix (mA)", "I_x_A", 1e-3), ("Current (A)", "I_coil_A", 1)),
        *((name, None, ...) for name in ("Field (T)", "|Bz| (T)", "abs(mf.Bz) (T)", "BMOD/HMOD", "Index A")),
        *((name, None, ...) for name in ("T (air)", "dwell time (s)", "index", "zone", "max")),
        *((name, None, ...) for name in ("Ex", "dBx/dx (T/m)", "accel_x (g)", "x_err (mm)", "Freq (Hz)")),
    ],
)
def test_name(name, quantity, size):
    parsed = parse_name(name)
    assert parsed.quantity == quantity
    if quantity:
        assert (parsed.unit and parsed.unit.size) == pytest.approx(size)


def test_all_questions_come_at_once_with_a_preview(saved):
    path = saved(
        text(",", ["x", "y", "z stage", "Bx", "By", "Bz", "z magnet"], [[*row, "1"] for row in ROWS])
    )
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.options == ("columns", "length_unit", "field_unit")
    assert {name for remedy in error.remedies for name in remedy} == set(error.options)
    assert error.preview.header[2] == "z stage"
    assert error.preview.rows[0] == ("0", "-10.5", "20", "12.5", "-3.25", "400", "1")
    assert_clean(read(path, **{question.option: question.choices[0] for question in error.questions}))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        (None, "-,x,y,z,Bx,By,Bz"),
        (None, "2,3,4,5,6,7"),
        (list("nabcdef"), "a,b,c,d,e,f"),
        (list("nabcdef"), ["_", *BARE]),
        (["n", "x", "y", "z", "ch1 (uT)", "ch2 (uT)", "Bz"], {"Bx": "CH1", "by": 6}),
    ],
)
def test_columns_option(saved, header, columns):
    path = saved(text(",", header, [["1", *row] for row in ROWS]))
    with pytest.raises(OptionNeeded, match="columns="):
        read(path, length_unit="mm", field_unit="uT")
    assert_clean(read(path, length_unit="mm", field_unit="uT", columns=columns))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field_unit": "G"}, "contradicts"),
        ({"length_unit": "furlong"}, "not a unit of length"),
        ({"columns": "x=nothing"}, "names no column"),
        ({"columns": "w=1"}, "w is no quantity"),
        ({"columns": "x=1,y=1"}, "used twice"),
        ({"columns": "x=4,Bx=1"}, "no unit for x"),
        ({"encoding": "klingon"}, "no such encoding"),
        ({"unit": "mm"}, "no option unit"),
    ],
)
def test_bad_option(saved, options, message):
    with pytest.raises(InputError, match=message):
        read(saved(text()), **options)


def test_wrong_unit_in_a_name_can_be_overruled(saved):
    assert_clean(read(saved(text().replace("Bx_uT", "Bx_T")), columns="Bx[uT]=4"))


def test_lookalike_column_is_pointed_out_and_a_twin_is_asked_about(saved):
    readings = read(saved(with_column("Bx_corrected_uT", ["1"] * 5)))
    assert_clean(readings)
    assert "not Bx_corrected_uT" in readings.context.notes[0]
    with pytest.raises(OptionNeeded, match="Bx may be Bx_uT or Bx"):
        read(saved(with_column("Bx (G)", ["1"] * 5)))


@pytest.mark.parametrize("places", ["r_cm,phi_deg", "x_mm,y_mm"])
def test_cylindrical_components(saved, places):
    first, second = ("2,90", "1,180") if "phi" in places else ("0,20", "-10,0")
    names = "z_mm,Br_uT,Bphi_uT,Bz_uT,sigma_Br_uT,sigma_Bphi_uT,sigma_Bz_uT"
    readings = read(saved(f"{places},{names}\n{first},5,1,2,3,4,5,6\n{second},5,1,2,3,4,5,6\n"))
    np.testing.assert_allclose(readings.positions_mm, [[0, 20, 5], [-10, 0, 5]], atol=1e-12)
    np.testing.assert_allclose(readings.field_uT, [[-2, 1, 3], [-1, -2, 3]])
    np.testing.assert_allclose(readings.sigma_uT, [[4, 5, 6], [4, 5, 6]])
    np.testing.assert_allclose(readings.values_uT, [[1, 2, 3]] * 2)


def test_errors(saved):
    assert read(saved(with_column("sigma (nT)", ["30"] * 5))).sigma_uT == pytest.approx(np.full((5, 3), 0.03))
    with pytest.raises(OptionNeeded, match=r"(?s)sigma_By.*sigma_Bz"):
        read(saved(with_column("sigma_Bx_uT", ["1"] * 5)))
    with pytest.raises(OptionNeeded, match="line 3: sigma_uT holds '-1'"):
        read(saved(with_column("sigma_uT", ["1", "-1", "1", "1", "1"])))


def test_relative_moves(saved):
    moves = np.c_[np.diff(POSITIONS, axis=0, prepend=0), FIELD].astype(str).tolist()
    header = ["dx_mm", "dy_mm", "dz_mm", *HEADER[3:]]
    with pytest.raises(OptionNeeded, match="relative_moves=True"):
        read(saved(text(",", header, moves)))
    moves[1][4] = "lost"
    options = {"relative_moves": True, "skip_bad_rows": True}
    assert_clean(read(saved(text(",", header, moves)), **options), [0, 2, 3, 4])
    moves[2][0] = "lost"
    with pytest.raises(InputError, match=r"line 4: .* no later position is known"):
        read(saved(text(",", header, moves)), **options)


CLOCKS = ["23:58:30", "23:59:15", "00:00:00", "00:00:45", "00:01:30"]


def dated(before, after, clocks=CLOCKS):
    return [day + clock for day, clock in zip([before] * 2 + [after] * 3, clocks, strict=True)]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("time (min)", ["1", "1.75", "2.5", "3.25", "4"]),
        ("time", CLOCKS),
        ("elapsed", dated("0 days ", "1 days ")),
        ("Time", ["11:58:30 PM", "11:59:15 PM", "12:00:00 AM", "12:00:45 AM", "12:01:30 AM"]),
        ("time (mm:ss)", ["0:00", "0:45", "1:30", "2:15", "3:00"]),
        ("Time (HHMMSS)", ["235830", "235915", "0", "45", "130"]),
        ("timestamp", dated("2027-01-31T", "2027-02-01T")),
        ("timestamp", [*dated("2027-01-31T", "2027-02-01T")[:4], "2027-02-01T01:01:30+01:00"]),
        ("datetime", dated("31/01/2027 ", "01/02/2027 ")),
        ("Date", dated("1/31/27 ", "2/1/27 ")),
        ("Zeit", dated("04.03.2027 ", "05.03.2027 ")),
        ("Date/Time", dated("2027/03/04 ", "2027/03/05 ")),
        ("time", [f"{cell} 2027" for cell in dated("Thu Mar 4 ", "Fri Mar 5 ")]),
        ("time", dated("4-Mar-2027 ", "5-Mar-2027 ")),
        ("date,time", dated("2027-03-04,", "2027-03-05,")),
        ("date,time", dated("46450,", "46451,")),
        ("date,time", dated("20270304,", "20270305,")),
        ("date (MM/DD/YYYY),time", dated("03/04/2027,", "03/05/2027,")),
    ],
)
def test_times(saved, name, cells):
    t_s = read(saved(with_column(name, cells))).t_s
    np.testing.assert_allclose(t_s - t_s[0], 45 * np.arange(5))


def test_date_and_time_under_one_name_among_spaces(saved):
    readings = read(saved(with_column("timestamp", dated("2027-03-04 ", "2027-03-05 "), " ", first=True)))
    assert_clean(readings)
    assert readings.t_s.tolist() == [0, 45, 90, 135, 180]


def test_day_and_month_are_not_guessed(saved):
    path = saved(with_column("time", dated("03/04/2027 ", "04/04/2027 ")))
    with pytest.raises(OptionNeeded, match="date_order="):
        read(path)
    assert read(path, date_order="dmy").t_s[2] == 90
    assert read(path, date_order="mdy").t_s[2] == 90 + 30 * 86_400


def test_points_count_time_from_the_start_of_their_map(saved):
    started = read(saved(with_column("time", dated("2027-03-04 ", "2027-03-05 ")))).context.source["started"]
    points = read_points(saved("x_mm,y_mm,z_mm,time\n1,2,3,2027-03-05 00:00:00\n"), started=started)
    assert points.t_s.tolist() == [90]


def test_time_without_a_unit(saved):
    path = saved(with_column("time", list("02468")))
    with pytest.raises(OptionNeeded, match=r"time_unit=.*time_from_rows="):
        read(path)
    assert read(path, time_unit="min").t_s[1] == 120
    assert read(path, time_from_rows=True).t_s.tolist() == [0, 1, 2, 3, 4]
    assert read(path, columns="t=none").t_s is None


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("time", "12:00:00", "noon"),
        ("time", "2027-03-04 12:00:00", "0027-03-04 12:00:00"),
        ("time (hhmmss)", "120000", "inf"),
        ("time (hhmmss)", "120000", "127500"),
    ],
)
def test_bad_time_is_named(saved, name, good, bad):
    with pytest.raises(OptionNeeded, match=f"line 4: time.* holds '{bad}', which is not a time"):
        read(saved(with_column(name, [good, good, bad, good, good])))
