"""Cells as numbers in mm, µT and s, with an account of the rows that hold a bad one."""

from collections.abc import Sequence

import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.meaning.columns import Columns
from magmapper.files.tables.options import OptionNeeded, Question, ReadOptions
from magmapper.files.tables.table import LARGEST, SPREADSHEET_ERRORS, Table, is_in_doubt
from magmapper.physics.arrays import Array, Mask
from magmapper.progress import pulse
from magmapper.remedies import Remedy


class Cells:
    """A bad cell reads as zero, and its row is marked in `bad`."""

    def __init__(self, table: Table, options: ReadOptions, order: Sequence[str]) -> None:
        self.table, self.options, self.columns = table, options, Columns(table, options, order)
        self.bad: Mask = np.isin(table.lines, list(table.faults))
        self._faults: dict[int, tuple[str, Sequence[Remedy]]] = {n: (t, ()) for n, t in table.faults.items()}

    def expect(self, quantity: str, kind: str) -> None:
        self.columns.find(quantity)
        self.columns.settle_unit(quantity, kind, getattr(self.options, f"{kind}_unit"))

    def numbers(self, quantities: Sequence[str], *, may_be_blank: bool | Mask = False) -> Array:
        """(rows, quantities). Where cells `may_be_blank`, an empty one is NaN."""
        pulse()
        columns = [self.columns.used[quantity] for quantity in quantities]
        values = self.table.numbers(columns)
        if is_sigma := all(quantity.startswith("sigma") for quantity in quantities):
            values[values < 0] = np.inf
        if not (values.min(initial=0) > -LARGEST and values.max(initial=0) < LARGEST):
            allowed = np.broadcast_to(may_be_blank, values.shape)
            for index, column in enumerate(columns):
                excused = allowed[:, index] & self.table.blank(column)
                self.check(values[:, index], [column], "an error bar" if is_sigma else "a number", excused)
        sizes = [self.columns.units[quantity].size * self.columns.sign(quantity) for quantity in quantities]
        if set(sizes) - {1.0}:
            values *= sizes
        return values

    def check(self, values: Array, columns: Sequence[int], wanted: str, excused: Mask | bool = False) -> None:
        """Mark the rows of bad values, and put zeros in their place."""
        if not (is_bad := ~((np.abs(values) < LARGEST) | excused)).any():
            return
        cell = " ".join(self.table.cell(int(is_bad.argmax()), column) for column in columns).strip()
        fault = f"holds {cell[:40]!r}, which is not {wanted}." if cell else "is empty."
        remedies = [Remedy("say what its mark means", decimal=None)] if is_in_doubt(cell) else []
        if wanted == "a time":
            remedies.append(self.columns.without_times())
        self.mark(is_bad, f"{self.table.label(columns[-1])} {fault}", remedies)
        values[is_bad] = 0.0

    def mark(self, rows: Mask, fault: str, remedies: Sequence[Remedy] = ()) -> None:
        if rows.any():
            self._faults.setdefault(int(self.table.lines[rows.argmax()]), (fault, remedies))
            self.bad |= rows

    def first_fault(self) -> str:
        line = min(self._faults)
        return f"{self.table.row_noun} {line}: {self._faults[line][0]}"

    def report_bad_rows(self) -> None:
        if not self.bad.any():
            return
        table, first, rows = self.table, self.first_fault(), np.flatnonzero(self.bad)
        remedies = self._faults[min(self._faults)][1]
        if self.bad.all():
            raise InputError(f"{table.path}, {first} Every row has a bad cell.", remedies=remedies)
        if not self.options.skip_bad_rows:
            text = f"{first} There are more bad cells on {table.where(rows[1:])}." if len(rows) > 1 else first
            remedies = (*remedies, Remedy("leave such rows out", skip_bad_rows=True))
            raise OptionNeeded(table.path, [Question("skip_bad_rows", text, (), remedies)], table.preview())
        table.notes.append(f"Rows with a bad cell are left out: {table.where(rows)}. The first is {first}")

    def note_unused_errors(self) -> None:
        """A spreadsheet error in any column casts doubt on its row."""
        table = self.table
        for column in sorted(set(range(len(table.header))) - set(self.columns.used.values())):
            if (hits := table.find(column, SPREADSHEET_ERRORS)).size:
                where = table.where(hits)
                table.notes.append(f"{table.label(column)} holds {table.cell(hits[0], column)} on {where}.")
