"""Positions from a table: Cartesian, cylindrical or spherical, absolute or as moves, on a line or more."""

import re

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.meaning.cells import Cells
from magmapper.files.tables.meaning.columns import given_unit
from magmapper.files.tables.options import Question, amended
from magmapper.physics.arrays import Array
from magmapper.physics.labels.names import ANGLES
from magmapper.remedies import Remedy

_FIXED = re.compile(r"([xyzr])=([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?)(?:mm)?")


class Places:
    """Finds its columns and asks its questions when made. `read` converts the cells once they are settled."""

    def __init__(self, cells: Cells) -> None:
        self._cells, columns = cells, cells.columns
        frame = self._frame()
        self._axes = [quantity.removeprefix("d") for quantity in frame]
        self._present = [quantity for quantity in frame if columns.has(quantity)]
        self.is_polar = any(quantity.endswith("phi") for quantity in self._present)
        self.is_spherical = "z" not in self._axes
        self.is_axial = "r" in self._axes and not self.is_polar and not self.is_spherical
        """An r–z table, which stands for every angle."""
        self.polar_rad: Array | None = None
        """The angle from z, once spherical coordinates are read."""
        self.fixed_mm: dict[str, float] = {}
        self._expect_columns(frame)
        lacking = [axis for axis, one in zip(self._axes, frame, strict=True) if one not in self._present]
        if not self._present:
            columns.lack("length", "angle")
            return
        if self.is_spherical and not self.is_polar:
            lacking.remove("phi")
            columns.ask_for(["phi"], "a polar angle needs the azimuth, but ")
        if self.is_axial:
            lacking.remove("phi")
            self._expect_no_azimuth()
        self._expect_fixed(lacking)

    def read(self) -> tuple[Array, Array | None]:
        """(n, 3) Cartesian positions, and the azimuth in radians if the table has one."""
        cells = self._cells
        positions = cells.numbers(self._present)
        if cells.options.relative_moves:
            if cells.bad.any():
                raise InputError(
                    f"{cells.table.path}, {cells.first_fault()} "
                    "Without this move, no later position is known."
                )
            positions = np.cumsum(positions, axis=0).round(9)  # a revisited point stays the same point
        if len(self._present) < 3:
            known = dict(zip((one.removeprefix("d") for one in self._present), positions.T, strict=True))
            every = np.ones(len(positions))
            positions = np.column_stack([known.get(a, every * self.fixed_mm.get(a, 0)) for a in self._axes])
        if not self.is_polar:
            return positions, None
        if self.is_spherical:
            distance, tilt, azimuth = positions.T
            self._require_clear_angles(tilt[~cells.bad], azimuth[~cells.bad])
            polar = self.polar_rad = np.pi / 2 - tilt if "elevation" in self._axes else tilt
            positions = np.c_[distance * np.sin(polar), azimuth, distance * np.cos(polar)]
        radius, azimuth = positions[:, :2].T.copy()
        positions[:, 0], positions[:, 1] = radius * np.cos(azimuth), radius * np.sin(azimuth)
        return positions, azimuth

    def _require_clear_angles(self, theta: Array, phi: Array) -> None:
        """Physicists count theta from z, and mathematicians phi. A polar angle stays within half a turn."""
        columns = self._cells.columns
        first, second = (columns.used[axis] for axis in self._axes[1:])

        def is_within(angles: Array, start: float) -> bool:
            return bool((np.abs(angles - start - np.pi / 2) < np.pi / 2 + 1e-3).all())

        if columns.is_chosen(self._axes[1]) or not re.search("(?i)theta|θ", columns.table.header[first]):
            return
        if is_within(theta, 0) and not is_within(phi, 0):
            return
        ways = [
            f"{role}={columns.reference(tilt)},phi={columns.reference(turn)}"
            for role, start in (("polar", 0), ("elevation", -np.pi / 2))
            for tilt, turn, angles in ((first, second, theta), (second, first, phi))
            if is_within(angles, start)
        ]
        text = "the angles do not show which is counted from z (polar) or the equator, and which about z."
        columns.ask_which(text, ways or [f"polar={columns.reference(first)}"])
        columns.settle()

    def length_units_mm(self) -> list[float] | None:
        """The size of the unit taken for each Cartesian axis."""
        sizes = {one.removeprefix("d"): self._cells.columns.units[one].size for one in self._present}
        return None if "r" in self._axes else [sizes.get(axis, 1.0) for axis in self._axes]

    def _frame(self) -> list[str]:
        columns, relative = self._cells.columns, self._cells.options.relative_moves
        places, moves = columns.frame(""), columns.frame("d")
        surplus = sum(map(columns.has, moves)) - sum(map(columns.has, places))
        if surplus > 0 and not relative:
            found = [one for one in moves if columns.has(one)]
            as_places = ",".join(f"{one[1:]}={columns.reference(columns.best(one)[0])}" for one in found)
            remedies = (
                Remedy("count each from the row before", relative_moves=True),
                columns.remedy("take them for positions", as_places),
            )
            text = f"{', '.join(found)} look like moves."
            columns.questions.append(Question("relative_moves", text, (), remedies))
        return (
            moves if surplus > 0 or (relative and surplus == 0 and any(map(columns.has, moves))) else places
        )

    def _expect_columns(self, frame: list[str]) -> None:
        cells, given = self._cells, (self._cells.options.length_unit or "").split(",")
        lengths = [quantity for quantity in frame if not quantity.endswith(ANGLES)]
        if len(given) not in (1, len(lengths)):
            raise InputError(
                f"Give one length unit, or one for each of {', '.join(lengths)}; not {len(given)}."
            )
        for quantity in self._present:
            if quantity not in lengths or len(given) == 1:
                cells.expect(quantity, "length" if quantity in lengths else "angle")
            elif cells.columns.find(quantity) is not None:
                cells.columns.units[quantity] = given_unit(given[lengths.index(quantity)], "length")

    def _expect_no_azimuth(self) -> None:
        columns = self._cells.columns
        units = [(column, columns.names[column].unit) for column in columns.unknown()]
        angles = [column for column, unit in units if unit and unit.kind == "angle"]
        if columns.has("Bx") or columns.has("By"):
            columns.ask_for(["phi"], "Bx and By need the azimuth, but ")
        elif angles and not columns.is_chosen("phi"):
            choices = [f"phi={columns.reference(column)}" for column in angles]
            columns.ask_which(f"{columns.table.label(angles[0])} may be the azimuth.", [*choices, "phi=none"])
        else:
            note = (
                "The table has r and no azimuth, so the field is taken to be the same at every angle about z."
            )
            columns.table.notes.append(note)

    def _expect_fixed(self, lacking: list[str]) -> None:
        columns, table = self._cells.columns, self._cells.table
        given = _parse_fixed(self._cells.options.fixed_mm or "")
        if needless := [axis for axis in given if axis not in lacking]:
            table.notes.append(f"The fixed {', '.join(needless)} is not used: the columns give the position.")
        self.fixed_mm = {axis: value for axis, value in given.items() if axis in lacking}
        if not (missing := [axis for axis in lacking if axis not in self.fixed_mm]):
            return
        form = ",".join(f"{axis}=?" for axis in missing)
        example = None if "r" in missing else amended(self._cells.options.fixed_mm, form.replace("?", "0"))
        remedies = (Remedy("say where all the rows lie, for example", fixed_mm=example),)
        text = f"there is no column for {' or '.join(missing)}. Where do all the rows lie?"
        has_field = any(quantity.startswith("B") for quantity in columns.quantities())
        is_spare = len(columns.fitting("length")) > (not has_field and len(columns.unknown()) == 1)
        if open_axes := [axis for axis in missing if not columns.is_chosen(axis) and is_spare]:
            columns.ask_for(open_axes, is_optional=True)
        columns.questions.append(Question("fixed_mm", text, (), remedies, form=form))


def _parse_fixed(text: str) -> dict[str, float]:
    items = [item for item in re.split("[,;]", re.sub(r"\s", "", text.lower().replace("−", "-"))) if item]
    found = [match for item in items if (match := _FIXED.fullmatch(item))]
    if len({match[1] for match in found}) != len(items):
        raise InputError(f"Fixed coordinates are in mm, each axis once, such as z=0 or x=0,y=5; not {text}.")
    return {match[1]: float(match[2]) for match in found}
