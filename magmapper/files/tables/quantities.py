"""Positions, fields, errors and times from a table's columns, in mm, µT and s."""

from collections.abc import Sequence

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.columns import CARTESIAN, Columns
from magmapper.files.tables.options import OptionNeeded, Question, ReadOptions
from magmapper.files.tables.table import SPREADSHEET_ERRORS, Table, is_in_doubt, listed
from magmapper.files.tables.times import is_clock, read_times
from magmapper.physics.arrays import Array, Mask

_LARGEST = 1e30
"""Instruments write values such as 9.9e37 for an overflow."""


class Quantities:
    """Reads in two steps: `expect_...` finds columns and gathers questions; `read` then converts the cells.

    A row with a bad cell holds zeros there, and is marked in `bad`.
    """

    positions_mm: Array
    field_uT: Array
    sigma_uT: Array | None = None
    t_s: Array | None = None

    def __init__(self, table: Table, options: ReadOptions, order: Sequence[str]) -> None:
        self.table, self.options, self.columns = table, options, Columns(table, options, order)
        self.bad: Mask = np.isin(table.lines, list(table.faults))
        self.started: str | None = None
        self._sizes: dict[str, float] = {}
        self._first_faults: dict[int, str] = dict(table.faults)
        self._position: list[str] = []
        self._field: list[str] = []
        self._sigma: list[str] = []
        self._clock: int | None = None
        self._date: int | None = None

    def expect_positions(self) -> None:
        columns, relative = self.columns, self.options.relative_moves
        places, moves = columns.frame(""), columns.frame("d")
        has_places, has_moves = all(map(columns.has, places)), all(map(columns.has, moves))
        if has_moves and not has_places and not relative:
            columns.ask(
                "relative_moves",
                f"{', '.join(moves)} look like moves. If each is counted from the row before, give "
                "--relative-moves. If they are positions, say so, as in --columns x=dx,y=dy,z=dz.",
            )
        self._position = moves if has_moves and (relative or not has_places) else places
        for quantity in self._position:
            self._expect(quantity, "angle" if quantity.endswith("phi") else "length")

    def expect_field(self, *, alone: bool = False) -> None:
        """`alone`: the table has no positions, so plain x, y and z can only be components."""
        self._field = [f"B{axis}" for axis in CARTESIAN] if alone else self.columns.frame("B")
        if alone and not any(map(self.columns.has, self._field)) and all(map(self.columns.has, CARTESIAN)):
            self._field = list(CARTESIAN)
        for quantity in self._field:
            self._expect(quantity, "field")

    def expect_sigma(self) -> None:
        each = [f"sigma_{quantity}" for quantity in self._field]
        if any(map(self.columns.has, each)):
            self._sigma = each
        elif self.columns.has("sigma"):
            self._sigma = ["sigma"] * 3
        for quantity in dict.fromkeys(self._sigma):
            self._expect(quantity, "field")

    def expect_times(self, started: str | None = None) -> None:
        columns, table = self.columns, self.table
        if self.options.time_from_rows:
            self.t_s = np.arange(len(table.lines), dtype=float)
            return
        if columns.is_chosen("t") and not columns.has("t"):
            return
        clock = columns.find("t") if columns.has("t") else None
        if clock is not None and not is_clock(table, clock):
            self._sizes["t"] = columns.unit_size("t", "time")
            return
        date = columns.find("date") if columns.has("date") else None
        if clock is None and date is not None and is_clock(table, date):
            clock, date = date, None
        self._clock, self._date, self.started = clock, date, started

    def read(self) -> None:
        self._note_unused_errors()
        self.columns.settle()
        self.positions_mm = self._vectors(self._position)
        if self.options.relative_moves and self.bad.any():
            raise InputError(
                f"{self.table.path}, {self._first_fault()} Without this move, no later position is known."
            )
        self.field_uT = self._vectors(self._field)
        self.sigma_uT = self._vectors(self._sigma) if self._sigma else None
        if "t" in self._sizes:
            self.t_s = self._vectors(["t"])[:, 0]
        elif self._clock is not None:
            times = read_times(self.table, self._clock, self._date, self.options.date_order, self.started)
            self.t_s, self.started = times.t_s, times.started
            self._check(self.t_s, self._clock, "a time", self._date)
        if self.bad.any():
            self._report_bad_rows()
        if self.options.relative_moves:
            # Rounding keeps a revisited point the same point.
            self.positions_mm = np.cumsum(self.positions_mm, axis=0).round(9)
        self._make_cartesian()

    def _expect(self, quantity: str, kind: str) -> None:
        self.columns.find(quantity)
        self._sizes[quantity] = self.columns.unit_size(quantity, kind)

    def _vectors(self, quantities: list[str]) -> Array:
        columns, is_sigma = (
            [self.columns.used[quantity] for quantity in quantities],
            quantities == self._sigma,
        )
        values = self.table.numbers(columns)
        if is_sigma:
            values[values < 0] = np.nan
        if not (values.min(initial=0) > -_LARGEST and values.max(initial=0) < _LARGEST):
            for index, column in enumerate(columns):
                self._check(values[:, index], column, "an error bar" if is_sigma else "a number")
        if set(sizes := [self._sizes[quantity] for quantity in quantities]) - {1.0}:
            values *= sizes
        return values

    def _make_cartesian(self) -> None:
        positions, field, sigma = self.positions_mm, self.field_uT, self.sigma_uT
        if is_polar := any(quantity.endswith("phi") for quantity in self._position):
            radius, azimuth = positions[:, :2].T.copy()
            positions[:, 0], positions[:, 1] = radius * np.cos(azimuth), radius * np.sin(azimuth)
        if "Bphi" not in self._field:
            return
        if not is_polar:
            azimuth = np.arctan2(positions[:, 1], positions[:, 0])
            if (undefined := ~positions[:, :2].any(axis=1) & field[:, :2].any(axis=1) & ~self.bad).any():
                raise InputError(
                    f"{self.table.path}, {listed(self.table.lines[undefined])}: on the axis, Br and Bphi "
                    "have no direction unless the position is given as r, phi and z."
                )
        cos, sin = np.cos(azimuth), np.sin(azimuth)
        turn = np.array([[cos, -sin], [sin, cos]])
        field[:, :2] = np.einsum("ijn,nj->ni", turn, field[:, :2])
        if sigma is not None:
            sigma[:, :2] = np.sqrt(np.einsum("ijn,nj->ni", turn**2, sigma[:, :2] ** 2))

    def _check(self, values: Array, column: int, wanted: str, beside: int | None = None) -> None:
        """Mark the rows of bad values, and put zeros in their place."""
        table = self.table
        if not (rows := np.flatnonzero(~(np.abs(values) < _LARGEST))).size:
            return
        cell = " ".join(table.cell(rows[0], c) for c in (beside, column) if c is not None).strip()
        fault = f"holds {cell[:40]!r}, which is not {wanted}." if cell else "is empty."
        fault += " Give --decimal to say what its mark means." * is_in_doubt(cell)
        fault += " To do without times, give --columns t=none." * (wanted == "a time")
        self._first_faults.setdefault(int(table.lines[rows[0]]), f"{table.label(column)} {fault}")
        self.bad[rows], values[rows] = True, 0.0

    def _first_fault(self) -> str:
        line = min(self._first_faults)
        return f"line {line}: {self._first_faults[line]}"

    def _report_bad_rows(self) -> None:
        table, lines = self.table, self.table.lines[self.bad]
        first = self._first_fault()
        if self.bad.all():
            raise InputError(f"{table.path}, {first} Every row has a bad cell.")
        if not self.options.skip_bad_rows:
            others = f" There are more bad cells on {listed(lines[1:])}." * (len(lines) > 1)
            text = f"{first}{others} Mend the file, or give --skip-bad-rows."
            raise OptionNeeded(table.path, [Question("skip_bad_rows", text)], table.preview())
        table.notes.append(f"Rows with a bad cell are left out: {listed(lines)}. The first is {first}")

    def _note_unused_errors(self) -> None:
        """A spreadsheet error in any column casts doubt on its row."""
        table = self.table
        for column in set(range(len(table.header))) - set(self.columns.used.values()):
            if (hits := table.find(column, SPREADSHEET_ERRORS)).size:
                where = listed(table.lines[hits])
                table.notes.append(f"{table.label(column)} holds {table.cell(hits[0], column)} on {where}.")
