"""What other programs write above their rows: Opera, G4beamline, Ansys and COMSOL, or a lab's own title."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from magmapper.errors import InputError
from magmapper.files.tables.layout import COMMENT, SPACES, Layout, find_layout, separator_of
from magmapper.files.tables.table import is_number
from magmapper.files.tables.units import Unit, folded, parse_unit

_OPERA_COLUMN = re.compile(r"\s*(\d+)\s+([A-Za-z][^\[]*(\[.*\])?)\s*")
_SUBJECTS = r"lengths?|positions?|coordinates?|distances?|fields?|flux density|\bb"
_STATED_UNIT = re.compile(rf"(?:{_SUBJECTS})(?:[ _]units?\W+|(?: are| is)? in | ?[(\[])([\w/]+)(?![\w^*-])")


@dataclass(frozen=True)
class Preamble:
    layout: Layout
    units: dict[str, Unit] = field(default_factory=dict)
    promised_rows: int | None = None
    notes: tuple[str, ...] = ()


def read_preamble(path: Path, lines: list[str]) -> Preamble | None:
    """None if the lines hold no table."""
    return _opera(lines) or _g4beamline(path, lines) or _ansys(path, lines) or _titled(lines)


def _opera(lines: list[str]) -> Preamble | None:
    """Grid sizes; a numbered line for each column; a line that starts with 0."""
    names: list[str] = []
    for index, line in enumerate(lines):
        if (column := _OPERA_COLUMN.fullmatch(line)) and int(column[1][:9]) == len(names) + 1:
            names.append(column[2].strip())
        elif len(names) >= 3 and re.fullmatch(r"\s*0(\s+\[.*)?\s*", line):
            sizes = re.search(r"^\s*(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})\b", "\n".join(lines[:index]), re.M)
            nodes = math.prod(map(int, sizes.groups())) if sizes else None
            return Preamble(Layout(SPACES, names, index + 1), promised_rows=nodes)
        elif line.strip():
            names = []
    return None


def _g4beamline(path: Path, lines: list[str]) -> Preamble | None:
    commands = [line.split()[0] if line.strip() else "" for line in lines]
    if "cylinder" in commands and any(re.match(r"\s*cylinder .*nR=", line) for line in lines):
        raise InputError(
            f"{path} is a G4beamline cylinder map, of one half-plane. Only its grid maps are read."
        )
    if "grid" not in commands or "data" not in commands:
        return None
    first_row = commands.index("data") + 1
    stated = " ".join(line for line in lines[:first_row] if not COMMENT.match(line))
    values = {key: float(v) for key, v in re.findall(r"(\w+)=([-+.\deE]+)", stated) if is_number(v)}
    separator = next(filter(None, map(separator_of, lines[first_row:])), SPACES)
    # The format fixes the units. A seventh to ninth column hold an electric field.
    tesla = values.get("normB", 1.0)
    header = ["x_mm", "y_mm", "z_mm", "Bx", "By", "Bz", "Ex", "Ey", "Ez"]
    units = {"field": Unit("field", 1e6 * tesla, "T" if tesla == 1 else f"{tesla:g} T")}
    mirrored = any(command.startswith("extend") for command in commands[:first_row])
    notes = ("The file asks for mirror images of its grid. Only the rows that it holds are read.",) * mirrored
    nodes = math.prod(int(min(values.get(f"n{axis}", 0), 1e9)) for axis in "XYZ")
    return Preamble(Layout(separator, header, first_row), units, nodes or None, notes)


def _ansys(path: Path, lines: list[str]) -> Preamble | None:
    """The field calculator's .fld. Its first line gives the grid in units that the rows need not share."""
    for index, line in enumerate(lines[:5]):
        if found := re.match(r"\s*X, Y, Z, (Complex )?(Scalar|Vector) data \"(.*)\"", line, re.IGNORECASE):
            if found[1]:
                raise InputError(
                    f"{path} holds a complex RF field, {found[3]}. Only static fields are mapped."
                )
            if found[2].lower() == "scalar":
                raise InputError(f"{path} holds a scalar, {found[3]}, not a vector field.")
            components = re.findall(r"<(\w+),(\w+),(\w+)>", found[3]) or [("", "", "")]
            return Preamble(Layout(SPACES, ["X", "Y", "Z", *components[0]], index + 1))
    return None


def _titled(lines: list[str]) -> Preamble | None:
    if not (layout := find_layout(lines)):
        return None
    title = folded(
        "\n".join(line for i, line in enumerate(lines[: layout.first_row]) if i != layout.header_line)
    )
    words = _STATED_UNIT.findall(title)
    for listing in re.findall(r"^\W*units?\s*[:=,;\t](.*)", title, re.MULTILINE):
        words += re.split(r"[,;\t\"]|\band\b", listing)
    stated = [unit for word in words if (unit := parse_unit(word)) and unit.kind in ("length", "field")]
    units = {a.kind: a for a in stated if all(a.size == b.size for b in stated if b.kind == a.kind)}
    nodes = re.search(r"^% nodes\W+(\d{1,12})\b", title, re.MULTILINE)
    return Preamble(layout, units, int(nodes[1]) if nodes else None)
