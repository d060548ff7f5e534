"""Files that each hold some columns of the same rows, such as positions, fields and times."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.formats.loading import load_table
from magmapper.files.tables.options import Question, ReadOptions
from magmapper.files.tables.table import Table, as_numbers
from magmapper.remedies import Remedy


def load_side_by_side(paths: Sequence[Path | pd.DataFrame], options: ReadOptions) -> Table:
    """One table, under the first file's name. Its rows are counted, since their lines may differ."""
    tables = [load_table(path, options) for path in paths]
    if len(tables) == 1:
        return tables[0]
    if len({len(table.lines) for table in tables}) > 1:
        counts = ", ".join(f"{table.path} has {len(table.lines):,}" for table in tables)
        raise InputError(f"Files that lie side by side need the same number of rows, but {counts}.")
    columns = [_cells(table, column) for table in tables for column in range(len(table.header))]
    units = [unit for table in tables for unit in table.units.values()]
    return Table(
        tables[0].path,
        [name for table in tables for name in table.header],
        [pd.DataFrame(dict(enumerate(columns)))],
        np.arange(len(columns[0])) + 1,
        units={a.kind: a for a in units if all(a.size == b.size for b in units if a.kind == b.kind)},
        faults={
            int(np.searchsorted(table.lines, line)) + 1: f"on line {line} of {table.path}, {fault}"
            for table in tables
            for line, fault in table.faults.items()
        },
        notes=[f"{table.path.name}: {note}" for table in tables for note in table.notes],
        simulated=any(table.simulated for table in tables),
        computed=all(table.computed for table in tables),
        row_noun="row",
    )


def side_by_side_question(paths: Sequence[Path | pd.DataFrame], options: ReadOptions) -> Question | None:
    """None unless the files have as many rows each, and may have different columns."""
    try:
        tables = [load_table(path, options) for path in paths]
    except InputError:
        return None
    named = [tuple(table.header) for table in tables if any(table.header)]
    if len({len(table.lines) for table in tables}) > 1 or len(set(named)) < len(named):
        return None
    widths = " + ".join(str(len(table.header)) for table in tables)
    text = f"each of the files has {len(tables[0].lines):,} rows. They may be one table of {widths} columns."
    remedies = (Remedy("read them as one table", side_by_side=True),)
    return Question(
        "side_by_side", text, (), remedies, is_optional=min(len(one.header) for one in tables) > 3
    )


def _cells(table: Table, column: int) -> pd.Series:
    """Numbers by their own file's decimal mark, and all else as it is."""
    cells = pd.concat([block[column] for block in table.blocks], ignore_index=True)
    if cells.dtype.kind in "iuf":
        return cells
    numbers = as_numbers(cells, table.decimal, table.grouped)
    return cells.astype(object).where(np.isnan(numbers), numbers)
