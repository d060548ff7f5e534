"""The same readings as different programs and people write them."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import pytest

from magmapper.files.data import read
from magmapper.files.tables.options import OptionNeeded
from magmapper.physics.arrays import nodes_of

POINTS = nodes_of([np.array([-15.0, 0, 15])] * 3)
FIELD = [31, -7, 42] + POINTS @ [[0.2, 0.06, 0], [0.06, -0.08, 0], [0, 0, -0.12]]
TABLE = np.c_[POINTS, FIELD]
PLAIN, STEP_S = "x_mm,y_mm,z_mm,Bx_uT,By_uT,Bz_uT", 75


@dataclass
class Written:
    heading: str
    table: np.ndarray = field(default_factory=lambda: TABLE)
    between: str = ","
    suffix: str = ".csv"
    encoding: str = "utf-8"
    labels: tuple[str, ...] = ()
    """A first column."""
    asks: dict[str, str] = field(default_factory=dict)
    """The answers that the reader must ask for."""

    def text(self):
        rows = [self.between.join(f"{value:.10g}" for value in row) for row in self.table]
        if self.labels:
            rows = [f"{label},{row}" for label, row in zip(self.labels, rows, strict=True)]
        return "\n".join([self.heading, *rows, ""])


def in_unit(spelling, factor=1, title="", **more):
    names = ",".join(f"B{axis}{spelling}" for axis in "xyz")
    return Written(f"{title}x_mm,y_mm,z_mm,{names}", np.c_[POINTS, factor * FIELD], **more)


def clocked(start, form, set_back_at=None, **more):
    times = [datetime.fromisoformat(start) + timedelta(seconds=STEP_S * row) for row in range(len(TABLE))]
    if set_back_at:
        times = [one - timedelta(hours=int(one.hour >= set_back_at)) for one in times]
    return Written(f"time,{PLAIN}", labels=tuple(one.strftime(form) for one in times), **more)


WITH_UNITS = "x (mm),y (mm),z (mm),Bx (µT),By (µT),Bz (µT)"
CST_NAMES = " ".join(f"B{axis}{part} [V.s/m^2]" for axis in "xyz" for part in ("Re", "Im"))
WAYS = {
    "mu_T": in_unit("_mu_T"),
    "micro-tesla": in_unit(" micro-tesla"),
    "milli-gauss": in_unit(" milli-gauss", 10),
    "factor in the title": in_unit("", title="# Field in T x 1e-6\n"),
    "unit of something else": in_unit("", 10, "# Background field (uT): 51\n", asks={"field_unit": "mG"}),
    "µ lost by MATLAB": Written("x_mm_,y_mm_,z_mm_,Bx__T_,By__T_,Bz__T_", asks={"field_unit": "uT"}),
    "row of averages": Written(
        f"point,{PLAIN}", np.r_[TABLE, [TABLE.mean(axis=0)]], labels=(*map(str, range(1, 28)), "Average")
    ),
    "errors named dB": Written(f"{PLAIN},dBx_uT,dBy_uT,dBz_uT", np.c_[TABLE, np.full(FIELD.shape, 0.02)]),
    "minutes and seconds": clocked("2025-06-11 09:45", "%M:%S.0"),
    "short year first": clocked("2025-06-11 23:45", "%y-%m-%d %H:%M:%S"),
    "name of a zone": clocked("2025-06-11 09:45", "%Y-%m-%d %H:%M:%S CEST"),
    "12 hours": clocked("2025-06-11 12:45", "%I:%M:%S", asks={"clock": "12-hour"}),
    "end of summer time": clocked("2025-10-26 02:45", "%Y-%m-%d %H:%M:%S", 3, asks={"clock": "set-back"}),
    "Windows-1252": Written(WITH_UNITS, encoding="cp1252"),
    "Excel's Unicode": Written(WITH_UNITS.replace(",", "\t"), between="\t", suffix=".txt", encoding="utf-16"),
    "COMSOL, negated": Written(
        "% Model: pair.mph\n% Length unit: mm\n% x  y  z  mf.Bx (uT)  -mf.By (uT)  mf.Bz (uT)",
        TABLE * [1, 1, 1, 1, -1, 1],
        "  ",
        ".txt",
    ),
    "CST": Written(
        f"x [mm] y [mm] z [mm] {CST_NAMES}\n{'-' * 100}",
        np.c_[POINTS, np.kron(FIELD / 1e6, [1, 0])],
        "   ",
        ".txt",
    ),
    "Ansys": Written(
        "Grid Output Min: [-15mm -15mm -15mm] Max: [15mm 15mm 15mm] Grid Size: [15mm 15mm 15mm]\n"
        'X, Y, Z, Vector data "B_Vector"',
        np.c_[POINTS / 1e3, FIELD / 1e6],
        " ",
        ".fld",
        asks={"length_unit": "m"},
    ),
}


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_each_gives_the_same_readings(way, tmp_path):
    (path := tmp_path / f"table{way.suffix}").write_text(way.text(), encoding=way.encoding)
    if way.asks:
        with pytest.raises(OptionNeeded) as raised:
            read(path)
        assert raised.value.options == tuple(way.asks)

    readings = read(path, **way.asks)

    np.testing.assert_allclose(np.c_[readings.positions_mm, readings.field_uT], TABLE, rtol=1e-12)
    if way.heading.startswith("time"):
        assert set(np.diff(readings.t_s)) == {STEP_S}
