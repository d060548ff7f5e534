"""What other programs write above their rows: Opera, G4beamline, Ansys, GEMC, Poisson, SRW, COMSOL, CST."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.formats.grids import Axis
from magmapper.files.tables.formats.layout import COMMENT, SPACES, Layout, find_layout, separator_of
from magmapper.files.tables.formats.titles import Title
from magmapper.files.tables.table import as_numbers, is_number
from magmapper.physics.labels.units import Unit, parse_unit

_OPERA_COLUMN = re.compile(r"\s*(\d+)\s+([A-Za-z][^\[]*(\[.*\])?)\s*")
_ANSYS_VECTOR = re.compile(r"(?:smooth\()?(?:([BH])_vector|<([BH])x,\2y,\2z>)\)?", re.IGNORECASE)
_JLAB_AXES = {"transverse": "r", "longitudinal": "z", "azimuthal": "phi", "x": "x", "y": "y", "z": "z"}
_JLAB_FIELDS = {
    "cylindrical-z": ["Br", "Bz"],
    "phi-segmented": ["Bx", "By", "Bz"],
    "cartesian_3d": ["Bx", "By", "Bz"],
}
_SRW_VALUE = re.compile(r"#\s*([-+]?(?:\d{1,12}\.?\d*|\.\d+)(?:[eE][-+]?\d\d?\d?)?)\s*#[^\[]*(\[\w+\])?.*")
_CST_NAME = re.compile(r"[BH][xyz](Re|Im) ?\[|\[V\.?s/m\^2\]")


@dataclass(frozen=True)
class Preamble:
    layout: Layout
    units: dict[str, Unit] = field(default_factory=dict)
    promised_rows: int | None = None
    notes: tuple[str, ...] = ()
    computed: bool = False
    grid: Sequence[Axis] = ()
    """Where rows hold no positions. The slowest axis comes first."""


def read_preamble(path: Path, lines: list[str]) -> Preamble | None:
    """None if the lines hold no table."""
    known = _opera(lines) or _g4beamline(lines) or _ansys(path, lines) or _jlab(lines)
    return known or _poisson(path, lines) or _srw(lines) or _titled(lines)


def _poisson(path: Path, lines: list[str]) -> Preamble | None:
    """Superfish's T7: limits and number of steps for r, then for z, in cm; then Br and Bz in G, r fastest."""
    cells, is_named = [line.split() for line in lines[:4]], path.suffix.lower() == ".t7"
    if not all(is_number(cell) for row in cells for cell in row):
        return None
    if is_named and list(map(len, cells[:3])) == [3, 1, 3]:
        raise InputError(f"{path} holds an RF field of Superfish. Only static fields are mapped.")
    if list(map(len, cells)) != [3, 3, 2, 2] or not all(row[2].isdecimal() for row in cells[:2]):
        return None
    # Other programs copy the layout, so only the suffix vouches for the units.
    length, field = (" (cm)", " (G)") if is_named else ("", "")
    grid = []
    for axis, row in zip("zr", cells[1::-1], strict=True):
        first, last, steps = as_numbers(pd.Series(row), ".")
        grid.append(Axis(axis + length, (first, last), int(steps) + 1))
    note = "The T7 layout does not say what it holds. It is taken for a magnetic field on an r–z grid."
    return Preamble(Layout(SPACES, [f"Br{field}", f"Bz{field}"], 2), notes=(note,), computed=True, grid=grid)


def _srw(lines: list[str]) -> Preamble | None:
    """A title; start, step and count for x, y and z, as comments; then Bx, By and Bz, x fastest."""
    found = [match for line in lines[1:10] if (match := _SRW_VALUE.fullmatch(line))]
    if len(found) < 9 or not all(match[1].isdecimal() for match in found[2::3]):
        return None
    names = re.findall(r"B[xyz](?: ?\[[^]]*\])?", lines[0])
    if len(names) != 3 or re.search(r"(?i)(inmost|fastest)[^,;]*?\b[yz]\b", lines[0].replace("outmost", ";")):
        return None
    grid: list[Axis] = []
    for axis, start, step, count in zip("xyz", found[::3], found[1::3], found[2::3], strict=True):
        first, nodes = float(start[1]), int(count[1])
        grid.insert(
            0, Axis(f"{axis} {start[2] or ''}".strip(), (first, first + float(step[1]) * (nodes - 1)), nodes)
        )
    return Preamble(Layout(SPACES, names, 10), grid=grid)


def _opera(lines: list[str]) -> Preamble | None:
    """Grid sizes; a numbered line for each column; a line that starts with 0."""
    names: list[str] = []
    for index, line in enumerate(lines):
        if (column := _OPERA_COLUMN.fullmatch(line)) and int(column[1][:9]) == len(names) + 1:
            names.append(column[2].strip())
        elif len(names) >= 3 and re.fullmatch(r"\s*0(\s+\[.*)?\s*", line):
            sizes = re.search(r"^\s*(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})\b", "\n".join(lines[:index]), re.M)
            nodes = math.prod(map(int, sizes.groups())) if sizes else None
            length = parse_unit(line.strip().removeprefix("0").strip(" \t[]"))  # as in 0 [METRE]
            units = {"length": length} if length and length.kind == "length" else {}
            names = [re.sub(r"\s*\[(LENGU|FLUXU|FIELU)\]", "", name) for name in names]  # these state no unit
            return Preamble(Layout(SPACES, names, index + 1), units, nodes, computed=True)
        elif line.strip():
            names = []
    return None


def _g4beamline(lines: list[str]) -> Preamble | None:
    commands = [line.split()[0] if line.strip() else "" for line in lines]
    if not {"grid", "cylinder"} & set(commands) or "data" not in commands:
        return None
    first_row = commands.index("data") + 1
    stated = " ".join(line for line in lines[:first_row] if not COMMENT.match(line))
    values = {key: float(v) for key, v in re.findall(r"(\w+)=([-+.\deE]+)", stated) if is_number(v)}
    separator = next(filter(None, map(separator_of, lines[first_row:])), SPACES)
    # The format fixes the units. A seventh to ninth column hold an electric field.
    tesla = values.get("normB", 1.0)
    header = ["x_mm", "y_mm", "z_mm", "Bx", "By", "Bz", "Ex", "Ey", "Ez"]
    header = header if "grid" in commands else ["r_mm", "z_mm", "Br", "Bz", "Er", "Ez"]
    units = {"field": Unit("field", 1e6 * tesla, "T" if tesla == 1 else f"{tesla:g} T")}
    mirrored = any(command.startswith("extend") for command in commands[:first_row])
    note = "The file asks for mirror images of its grid. Only the rows that it holds are read."
    nodes = math.prod(int(min(values.get(f"n{axis}", 0), 1e9)) for axis in "XYZ")
    return Preamble(Layout(separator, header, first_row), units, nodes or None, (note,) if mirrored else ())


def _ansys(path: Path, lines: list[str]) -> Preamble | None:
    """The field calculator's .fld. Its first line gives the grid in units that the rows need not share."""
    for index, line in enumerate(lines[:5]):
        if found := re.match(r"\s*X, Y, Z, (Complex )?(Scalar|Vector) data \"(.*)\"", line, re.IGNORECASE):
            if found[1]:
                raise InputError(
                    f"{path} holds a complex RF field, {found[3]}. Only static fields are mapped."
                )
            is_scalar = found[2].lower() == "scalar"
            if is_scalar and re.search(r"(?i)volt|temp|mag_?[edj]\b", found[3]):
                raise InputError(f"{path} holds a scalar, {found[3]}, not a magnetic field.")
            layout = Layout(SPACES, ["X", "Y", "Z", *([found[3]] if is_scalar else [""] * 3)], index + 1)
            # The calculator works in SI units, but an expression may scale them.
            if vector := _ANSYS_VECTOR.fullmatch(found[3]):
                letter = (vector[1] or vector[2]).upper()
                layout.header[3:] = [f"{letter}{axis} ({'T' if letter == 'B' else 'A/m'})" for axis in "xyz"]
            note = "Ansys writes positions in m or in the model's unit, whatever its first line shows."
            return Preamble(layout, notes=(note,), computed=True)
    return None


def _jlab(lines: list[str]) -> Preamble | None:
    """The <mfield> header of Jefferson Lab's GEMC. Real ones are not always well-formed XML."""
    end = next((index for index, line in enumerate(lines) if line.strip() == "</mfield>"), None)
    if end is None:
        return None
    tags = {
        tag: dict(re.findall(r'(\w+)="([^"]*)"', attributes))
        for tag, attributes in re.findall(r"<(\w+)([^<>]*)>", "\n".join(lines[:end]))
    }
    symmetry, unit = tags.get("symmetry", {}).get("type", "unstated"), tags.get("field", {}).get("unit", "")
    axes = [tags[tag] for tag in ("first", "second", "third") if tag in tags]
    if symmetry.lower() not in _JLAB_FIELDS:
        return None
    header = [f"{_JLAB_AXES.get(one.get('name', '').lower(), '')} ({one.get('units', '')})" for one in axes]
    header += [f"{name} ({unit})" for name in _JLAB_FIELDS[symmetry.lower()]]
    counts = [int(one["npoints"][:9]) for one in axes if one.get("npoints", "").isdecimal()]
    notes = []
    if symmetry == "phi-segmented":
        notes.append("The file stands for several sectors. Only the rows that it holds are read.")
    if any(is_number(value) and value.strip("-0.") for value in tags.get("shift", {}).values()):
        notes.append("The header's shift of the map is not applied.")
    return Preamble(Layout(SPACES, header, end + 1), {}, math.prod(counts) if counts else None, tuple(notes))


def _titled(lines: list[str]) -> Preamble | None:
    if not (layout := find_layout(lines)):
        return None
    title = Title([line for i, line in enumerate(lines[: layout.first_row]) if i != layout.header_line])
    computed = title.is_comsols or any(map(_CST_NAME.search, layout.header))
    return Preamble(layout, title.units, title.nodes, computed=computed)
