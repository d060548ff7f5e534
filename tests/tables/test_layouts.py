"""However a table is laid out, it gives the clean table's readings or a message that names the line."""

import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from magmapper.errors import InputError
from magmapper.files.data import read, read_points, read_vectors
from magmapper.files.tables.options import OptionNeeded
from tests.tables.samples import (
    FIELD,
    HEADER,
    POSITIONS,
    ROWS,
    assert_clean,
    lines,
    text,
    with_cell,
    with_column,
    with_line,
)

SPACED = ["x (mm)", "y (mm)", "z (mm)", "Field X (uT)", "Field Y (uT)", "Field Z (uT)"]
BARE = ["x", "y", "z", "Bx", "By", "Bz"]
UNITS = ["mm"] * 3 + ["µT"] * 3


def quoted(rows):
    return [[f'"{cell}"' for cell in row] for row in rows]


SAME = {
    "tabs": text("\t"),
    "spaces": text("   "),
    "comma and space": text(", "),
    "bars": "".join(f"| {line} |\n" for line in with_line(1, " | ".join(["---"] * 6), " | ").splitlines()),
    "semicolons": text(";"),
    "decimal commas": text(";").replace(".", ","),
    "decimal commas, tabs": text("\t").replace(".", ","),
    "decimal commas, spaces": text(" ").replace(".", ","),
    "decimal commas, quoted": text(rows=quoted([[c.replace(".", ",") for c in row] for row in ROWS])),
    "thousands": text().replace("1234.5", '"1,234.5"').replace("1250", '"1,250.0"'),
    "German thousands": text(";").replace(".", ",").replace("1234,5", "1.234,5").replace("1250", "1.250,0"),
    "French thousands": text(";").replace(".", ",").replace("1234", "1\u202f234"),
    "all quoted": text(header=None, rows=quoted([HEADER, *ROWS])),
    "BOM and CRLF": "\ufeff" + text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "doubled line ends": text().replace("\n", "\r\r\n"),
    "no last line end": text().rstrip(),
    "trailing separators": text().replace("\n", ",,\n"),
    "trailing separators in rows only": text(rows=[[*row, ""] for row in ROWS]),
    "empty first column": with_column("", [""] * 5, first=True),
    "row numbers": with_column("", list("01234"), first=True),
    "row numbers under #": with_column("#", list("12345"), " ", first=True),
    "labels": with_column("point", ["P1", "P2", "a b", "P4", "P5"], first=True),
    "remarks": with_column("note", ["", '"a, b"', "", '5" away', ""]),
    "remark of two lines": with_column("note", ["", '"one\ntwo"', "", "", ""]),
    "remark with no name": with_cell(2, 5, "401.5,check this"),
    "comment after a row": with_cell(2, 5, "401.5 # check this"),
    "temperature": with_column("T (°C)", ["20.1"] * 5),
    "title": "Field map of 5 January 2027, run 3\nOperator: A; B\n\n" + text(),
    "title with numbers": "grid,5,5,5\norigin,0,0,0\n" + text(),
    "title in a sheet": "Field map,,,,,\n,,,,,\n" + text(),
    "title that names columns": "x, y, z against Bx, By, Bz\n" + text(";"),
    "sep line": "sep=;\n" + text(";"),
    "commented header": "# made by hand\n# " + text(" "),
    "commented header, then a comment": with_line(1, "# after lunch").replace("x_mm", "#x_mm"),
    "header in other separators": "# " + " ".join(HEADER) + "\n" + text(header=None),
    "dashes": with_line(1, "-" * 40),
    "dashes in cells": with_line(1, " ".join(["----"] * 6), " ") + "=====\n",
    "empty rows": with_line(3, "\n,,,,,\n   ") + "\n\n,,,,,\n",
    "empty rows, spaces": with_line(3, "\n   \n\t", " ") + "  \n\n  ",
    "empty rows, tabs": with_line(3, "\t\t\t\t\t\n", "\t"),
    "comment among rows": with_line(3, "# moved the cable, twice, at 1, 2, 3, 4, 5, 6, 7 o'clock"),
    "commented-out row": with_line(1, "#1,2,3,4,5,6"),
    "header again": with_line(3, ",".join(HEADER)),
    "footer": text(" ") + "End of scan after 5 points\n",
    "indented": "".join(f"   {line}  \n" for line in lines(" ")),
    "padded with tabs": text("\t").replace("\t0\t", "\t0\t\t").replace("\t4\t", "\t4\t\t\t"),
    "two tabs throughout": text("\t", rows=[]) + text("\t\t", None),
    "no-break spaces": text("\xa0 "),
    "true minus": text().replace("-", "−"),
    "Fortran exponent": text(" ").replace("398.75", "3.9875D+02"),
    "names with spaces": text(" ", SPACED),
    "names with slashes": text(" ", [f"{name} / {unit}" for name, unit in zip(BARE, UNITS, strict=True)]),
    "names and bare units": text(" ", [f"{name} {unit}" for name, unit in zip(BARE, UNITS, strict=True)]),
    "row of units": text(",", BARE, [UNITS, *ROWS]),
    "row of units in brackets": text(" ", BARE, [[f"[{unit}]" for unit in UNITS], *ROWS]),
    "row of units again": text(rows=[["mm", "mm", "-", "-", "-", ""], *ROWS]),
    "units in the title": "Positions in mm, field in uT\n" + text(",", BARE),
    "units listed": "# Units: mm, µT\n" + text(",", BARE),
    "units over groups": "Position (mm),,,Field (µT),,\n" + text(",", BARE),
    "reversed": text(",", HEADER[::-1], [row[::-1] for row in ROWS]),
}


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """A large file is first offered to pandas whole."""
    if request.param == "large":
        monkeypatch.setattr("magmapper.files.tables.formats.text.PIECE_CHARACTERS", 10)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("name", SAME)
def test_layout_changes_nothing(saved, name):
    assert_clean(read(saved(SAME[name])))


@pytest.mark.parametrize("size", [7, 50, 333])
def test_pieces_may_end_anywhere(saved, monkeypatch, size):
    monkeypatch.setattr("magmapper.files.tables.formats.text.PIECE_CHARACTERS", size)
    monkeypatch.setattr("magmapper.files.tables.formats.text.MAX_TITLE_LINES", -97)  # reads 3 lines ahead
    header, _, body = with_column("note", ["", '"one\ntwo"', "", '"three"', ""]).partition("\n")
    readings = read(saved(header + "\n" + (body + "\n") * 2 + "End"))
    assert_clean(readings, [0, 1, 2, 3, 4] * 2)
    assert readings.rows.tolist() == [2, 3, 5, 6, 7, 9, 10, 12, 13, 14]


@pytest.mark.usefixtures("either_size")
def test_rows_are_lines_of_the_file(saved):
    content = "Title\n\n" + with_column("note", ["", '"one\ntwo"', "", "", ""]).replace("\n4,", "\n\n# c\n4,")
    readings = read(saved(content))
    assert readings.rows.tolist() == [4, 5, 7, 10, 11]
    assert readings.context.notes == ("Comments among the rows are passed over: line 9.",)


BAD = {
    "text": (with_cell(2, 4, "abc"), "line 4: By_uT holds 'abc'"),
    "empty": (with_cell(2, 1, ""), "line 4: y_mm is empty"),
    "NaN": (with_cell(2, 2, "NaN", " "), "line 4: z_mm holds 'NaN'"),
    "infinity": (with_cell(2, 3, "inf"), "line 4: Bx_uT holds 'inf'"),
    "overflow": (with_cell(2, 3, "9.9e37"), "line 4: Bx_uT holds '9.9e+37'"),
    "spreadsheet error first": (with_cell(2, 0, "#N/A"), "line 4: x_mm holds '#N/A'"),
    "unit in the cell": (with_cell(2, 0, "-3 cm"), "line 4: x_mm holds '-3 cm'"),
    "thousands or decimals": (with_cell(2, 0, "1,234", "\t"), "decimal="),
    "decimal comma typed": (with_cell(2, 2, "0,5"), "line 4: the row has 7 cells"),
    "cell missing among spaces": (with_cell(2, 2, "", " "), "line 4: the row has 5 cells"),
}


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("name", BAD)
def test_bad_cell_is_named_and_skipped_only_on_request(saved, name):
    content, message = BAD[name]
    with pytest.raises(OptionNeeded) as raised:
        read(saved(content))
    assert message in str(raised.value)
    assert raised.value.options == ("skip_bad_rows",)
    readings = read(saved(content), skip_bad_rows=True)
    assert_clean(readings, [0, 1, 3, 4])
    assert "line 4" in readings.context.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(1, "n/a,n/a,n/a,n/a,n/a,n/a"), "line 2: x_mm holds 'n/a'"),
        (with_column("temperature", ["20"] * 5, " ").replace("-3 8", "-3"), "line 4: the row has 6 cells"),
        (text()[:-12], "line 6: the row has 5 cells"),
        (with_column("note", ["", '"open', "", "", ""]), "line 3: a quotation mark"),
        (with_column("note", ["", '"open', "", 'shut"', ""]), "line 3: a quotation mark"),
        (text(" ", ["Probe", "ID", *HEADER], [["7", *row] for row in ROWS]), "do not line up"),
        (with_cell(2, 3, "1\0\0.5"), "line 4: Bx_uT holds"),
        (with_cell(0, 5, "400,1,2,3"), "line 2: the row has 9 cells"),
        (with_line(1, "").replace("\n-3,8", "\n\n-3,"), "line 6: y_mm is empty"),
        ("", "no rows of numbers"),
        (text(rows=[]), "no rows of numbers"),
        ("name: plan\ndwell_s: 10\n", "no rows of numbers"),
        ("x" * 30_000, "line 1: longer than the limit"),
        (text(header=["x"] * 600, rows=[["1"] * 600]), "600 columns"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
    ids=lambda value: str(value)[-30:],
)
@pytest.mark.usefixtures("either_size")
def test_refusal_names_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_too_many_rows_are_refused_before_parsing(saved):
    with pytest.raises(InputError, match="limit for a table is 10,000,000 rows"):
        read(saved(text() + "1,2,3\n" * 10_002_000))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_windows_encodings_are_ordinary(saved, encoding):
    path = saved(text().replace("uT", "µT"), encoding=encoding)
    assert_clean(read(path))
    assert_clean(read(path, encoding=encoding))


@pytest.mark.parametrize(("decimal", "expected"), [("comma", 1.234), ("point", 1234)])
def test_three_digits_after_a_comma_are_not_guessed(saved, decimal, expected):
    path = saved(text("\t", rows=[["1", "2", "3", "1,234", "5", "6"]] * 2))
    with pytest.raises(OptionNeeded, match="decimal="):
        read(path)
    assert read(path, decimal=decimal).field_uT[0, 0] == expected


def test_a_row_without_a_field_is_left_out_with_a_note(saved):
    readings = read(saved(text().replace("-7,0,401.5", ",NaN,")))
    assert_clean(readings, [0, 1, 3, 4])
    assert "no field on line 4" in readings.context.notes[0]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_keeps_row_numbers_and_dates(tmp_path):
    start = datetime.datetime(2027, 1, 5, 23, 59)
    rows = [
        [None, *row, start + datetime.timedelta(seconds=30 * n), "two\nlines"]
        for n, row in enumerate(np.c_[POSITIONS, FIELD].tolist())
    ]
    table = [["Map"], [], [None, *SPACED, "Time", "note"], *rows[:2], [], *rows[2:]]
    readings = read(workbook(tmp_path / "map.xlsx", notes=[["by hand"]], data=table))
    assert_clean(readings)
    assert readings.rows.tolist() == [4, 5, 7, 8, 9]
    assert readings.t_s.tolist() == [0, 30, 60, 90, 120]


def test_workbook_keeps_a_cell_that_shows_an_error(tmp_path):
    path = workbook(tmp_path / "map.xlsx", data=[HEADER, [*ROWS[0][:5], "#DIV/0!"], *ROWS[1:]])
    with pytest.raises(OptionNeeded, match=r"line 2: .* holds '#DIV/0!'"):
        read(path)


def test_open_document_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    rows = [[cell("string", "string-value", name) for name in HEADER]]
    rows += [[cell("float", "value", value) for value in row] for row in np.c_[POSITIONS, FIELD].tolist()]
    cells = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "map.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="map">{cells}</table:table>')
    assert_clean(read(path))


def test_excel_97_sheet():
    readings = read(Path(__file__).with_name("excel_97.xls"))
    assert readings.rows.tolist() == [3, 4]
    assert readings.positions_mm.tolist() == [[0, 1, 2], [1, 2, 3]]
    assert readings.values_uT[:, 2].tolist() == [3500, -4250]


def test_workbook_with_two_tables_asks_which(tmp_path):
    path = workbook(tmp_path / "map.xlsx", off=[HEADER, [1] * 6], on=[HEADER, *ROWS])
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    assert raised.value.questions[0].choices == ("on", "off")
    assert_clean(read(path, sheet="ON"))


def test_damaged_workbook_is_refused(tmp_path, saved):
    whole = workbook(tmp_path / "map.xlsx", data=[HEADER, *ROWS]).read_bytes()
    with pytest.raises(InputError, match="damaged, too large, or not a workbook"):
        read(saved(whole[:-200], "cut.xlsx"))


def test_json_rows_and_vectors(saved):
    records = [dict(zip(HEADER, row, strict=True)) for row in np.c_[POSITIONS, FIELD].tolist()]
    assert_clean(read(saved(json.dumps(records), "map.json")))
    turned = 48 * np.r_[np.eye(3), -np.eye(3)] + [1.5, -2, 7]
    tumble = saved(json.dumps({"grav": (turned / 5).tolist(), "mag": turned.tolist()}), "tumble.json")
    np.testing.assert_array_equal(read_vectors(tumble).field_uT, turned)
    with pytest.raises(InputError, match="cannot be read"):
        read(saved("[" * 100_000, "deep.json"))


@pytest.mark.parametrize("header", [None, ["x", "y", "z"]])
def test_three_columns_are_points_or_vectors(saved, header):
    path = saved(text(header=header, rows=[row[:3] for row in ROWS]))
    np.testing.assert_allclose(read_points(path, length_unit="cm").positions_mm, 10 * POSITIONS)
    np.testing.assert_allclose(read_vectors(path, field_unit="G").field_uT, 100 * POSITIONS)


def test_one_point_is_enough(saved):
    assert read_points(saved("x_mm,y_mm,z_mm\n1,2,3")).positions_mm.tolist() == [[1, 2, 3]]


def test_g4beamline_grid_is_scaled_by_its_norm(saved):
    head = "# c\nparam normB=2e-6 current=5\ngrid X0=0 Y0=0 Z0=0 nX=2 nY=2 nZ=2 dX=1 dY=1 dZ=1\ndata\n"
    rows = [[*map(str, row), "7", "8", "9"] for row in np.c_[POSITIONS, FIELD / 2]]
    readings = read(saved(head + text(",", None, rows)))
    assert_clean(readings)
    assert readings.sigma_uT is None
    assert "Rows are missing" in readings.context.notes[0]


@pytest.mark.parametrize(
    "head",
    [
        " 5 1 1 2\n"
        + "".join(f" {n} {c} [{'FLUXU' if n > 3 else 'LENGU'}]\n" for n, c in enumerate(BARE, 1))
        + " 0\n",
        'Grid Output Min: [0mm 0mm 0mm] Max: [1mm 1mm 1mm]\nX, Y, Z, Vector data "*(B_Vector, 1000)"\n',
    ],
    ids=["Opera", "Ansys"],
)
def test_programs_that_state_no_units(saved, head):
    path = saved(head + text(" ", None))
    with pytest.raises(OptionNeeded) as raised:
        read(path)
    assert "length_unit" in raised.value.options
    assert_clean(read(path, length_unit="mm", field_unit="uT", columns="x,y,z,Bx,By,Bz"))
