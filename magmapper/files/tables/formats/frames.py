"""A pandas DataFrame as a table."""

from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.limits import MAX_COLUMNS, MAX_ROWS
from magmapper.files.tables.table import Table

NAME = Path("DataFrame")


def frame_table(frame: pd.DataFrame) -> Table:
    """An index that has a name, or holds times, is a column too. A second level of names may hold units."""
    named = list(frame.items())
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        name = "time" if name is None and values.dtype.kind in "mM" else name
        if name is not None and name not in frame.columns:
            named.append((name, values.to_series()))
    if not 0 < len(frame) <= MAX_ROWS or not 0 < len(named) <= MAX_COLUMNS:
        raise InputError(f"The DataFrame must have 1 to {MAX_ROWS:,} rows and 1 to {MAX_COLUMNS} columns.")
    header, columns = [], []
    for name, cells in named:
        first, *others = [str(part) for part in name if part] or [""] if isinstance(name, tuple) else [name]
        label = (
            " ".join([first, *(f"({part.strip('()[]')})" for part in others)])
            if isinstance(first, str)
            else ""
        )
        header.append(f"{label} (s)" if cells.dtype.kind == "m" else label)
        columns.append(_plain(label, cells))
    cells = pd.DataFrame(dict(enumerate(columns)))
    return Table(NAME, header, [cells], np.arange(len(frame)) + 1, row_noun="row")


def _plain(label: str, cells: pd.Series) -> np.ndarray:
    """Numbers as floats, and all else as the text that a file would hold."""
    if cells.dtype.kind == "c":
        raise InputError(f"{NAME}: {label or 'a column'} is complex. Only static fields are mapped.")
    if cells.dtype.kind == "m":
        cells = cells.dt.total_seconds()
    if cells.dtype.kind in "iufb":
        return cells.to_numpy(float, na_value=np.nan)
    return np.where(cells.isna(), "", cells.astype(str).to_numpy(object))
