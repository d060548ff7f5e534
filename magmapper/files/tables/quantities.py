"""Positions, fields, errors and times from a table's columns, in mm, µT and s."""

from collections.abc import Callable, Sequence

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

    def __init__(self, table: Table, options: ReadOptions, order: Sequence[str]) -> None:
        self.table, self.options, self.columns = table, options, Columns(table, options, order)
        self.bad: Mask = np.isin(table.lines, list(table.faults))
        self.started: str | None = None
        self._sizes: dict[str, float] = {}
        self._values: dict[str, Array] = {}
        self._first_faults: dict[int, str] = dict(list(table.faults.items())[:1])
        self._position: list[str] = []
        self._field: list[str] = []
        self._sigma: list[str] = []
        self._read_clock: Callable[[], None] | None = None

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
            self._values["t"] = np.arange(len(table.lines), dtype=float)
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

        def read_clock() -> None:
            assert clock is not None
            times = read_times(table, clock, date, self.options.date_order, started)
            self._values["t"], self.started = self._checked(times.t_s, clock, "a time", date), times.started

        self._read_clock = None if clock is None else read_clock

    def read(self) -> None:
        self._note_unused_errors()
        self.columns.settle()
        for quantity, size in self._sizes.items():
            column = self.columns.used[quantity]
            values = self.table.numbers(column)
            if quantity.startswith("sigma"):
                values = self._checked(np.where(values < 0, np.nan, values), column, "an error bar")
            else:
                values = self._checked(values, column, "a number", stops_moves=quantity in self._position)
            self._values[quantity] = values if size == 1 else values * size
        if self._read_clock:
            self._read_clock()
        if self.bad.any():
            self._report_bad_rows()

    def positions_mm(self) -> Array:
        first, second, z = self._coordinates()
        if self._position[1].endswith("phi"):
            first, second = first * np.cos(second), first * np.sin(second)
        return np.column_stack([first, second, z])

    def field_uT(self) -> Array:
        first, second, z = (self._values[quantity] for quantity in self._field)
        if "Bphi" in self._field:
            cos, sin = self._radial_direction()
            first, second = first * cos - second * sin, first * sin + second * cos
        return np.column_stack([first, second, z])

    def sigma_uT(self) -> Array | None:
        if not self._sigma:
            return None
        first, second, z = (self._values[quantity] for quantity in self._sigma)
        if "Bphi" in self._field:
            cos, sin = self._radial_direction()
            first, second = np.hypot(first * cos, second * sin), np.hypot(first * sin, second * cos)
        return np.column_stack([first, second, z])

    def t_s(self) -> Array | None:
        return self._values.get("t")

    def _expect(self, quantity: str, kind: str) -> None:
        self.columns.find(quantity)
        self._sizes[quantity] = self.columns.unit_size(quantity, kind)

    def _coordinates(self) -> list[Array]:
        values = [self._values[quantity] for quantity in self._position]
        # Rounding keeps a revisited point the same point.
        return [np.cumsum(moves).round(9) for moves in values] if self.options.relative_moves else values

    def _radial_direction(self) -> tuple[Array, Array]:
        first, second, _ = self._coordinates()
        if self._position[1].endswith("phi"):
            return np.cos(second), np.sin(second)
        undefined = (first == 0) & (second == 0) & ((self._values["Br"] != 0) | (self._values["Bphi"] != 0))
        if (undefined := undefined & ~self.bad).any():
            raise InputError(
                f"{self.table.path}, {listed(self.table.lines[undefined])}: on the axis, Br and Bphi have "
                "no direction unless the position is given as r, phi and z."
            )
        return np.cos(azimuth := np.arctan2(second, first)), np.sin(azimuth)

    def _checked(
        self, values: Array, column: int, wanted: str, beside: int | None = None, *, stops_moves: bool = False
    ) -> Array:
        good = np.abs(values) < _LARGEST
        if good.all() and not self.table.faults:
            return values
        row, table = int(np.argmin(good)), self.table
        if not good[row]:
            cell = " ".join(table.cell(row, c) for c in (beside, column) if c is not None)
            fault = f"holds {cell[:40]!r}, which is not {wanted}." if cell else "is empty."
            fault += " Give --decimal to say what its mark means." * is_in_doubt(cell)
            self._first_faults.setdefault(int(table.lines[row]), f"{table.label(column)} {fault}")
        if stops_moves and self.options.relative_moves:
            line = min([*table.faults, *table.lines[~good][:1]])
            cause = self._first_faults[line]
            raise InputError(
                f"{table.path}, line {line}: {cause} Without this move, no later position is known."
            )
        self.bad |= ~good
        return np.where(good, values, 0.0)

    def _report_bad_rows(self) -> None:
        table, lines = self.table, self.table.lines[self.bad]
        first = f"line {lines[0]}: {self._first_faults[int(lines[0])]}"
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
            is_text = [block[column].dtype.kind not in "iufb" for block in table.blocks]
            if any(is_text) and (hits := np.flatnonzero(table.texts(column).isin(SPREADSHEET_ERRORS))).size:
                where = listed(table.lines[hits])
                table.notes.append(f"{table.label(column)} holds {table.cell(hits[0], column)} on {where}.")
