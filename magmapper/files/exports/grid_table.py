"""A grid that was read back, as a table."""

from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.limits import MAX_ROWS
from magmapper.files.tables.table import Table
from magmapper.files.tables.writing import FIELD_NAMES, POSITION_NAMES, SIGMA_NAMES
from magmapper.physics.arrays import Array


def require_readable_size(path: Path, nodes: int) -> None:
    if nodes > MAX_ROWS:
        raise InputError(f"{path} has {nodes:,} nodes, and the limit for reading is {MAX_ROWS:,}.")


def grid_table(
    path: Path, positions_mm: Array, field_uT: Array, sigma_uT: Array | None, simulated: bool
) -> Table:
    """Its "lines" count the nodes in the order of the file."""
    kept = ~np.isnan(field_uT).all(axis=1)
    if not kept.any():
        raise InputError(f"{path} holds no field values.")
    values = np.hstack([part[kept] for part in (positions_mm, field_uT, sigma_uT) if part is not None])
    header = [*POSITION_NAMES, *FIELD_NAMES, *SIGMA_NAMES][: values.shape[1]]
    table = Table(
        path, header, [pd.DataFrame(values, copy=False)], np.flatnonzero(kept) + 1, simulated=simulated
    )
    if not kept.all():
        table.notes.append(f"{np.sum(~kept):,} of the {kept.size:,} nodes are masked, and are left out.")
    return table
