"""Tables under magmapper's own header."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from magmapper.files.atomic import replacing
from magmapper.physics.arrays import AXES, Array, chunks

SIMULATED_COLUMN = "simulated"


def write_table(
    path: Path | str,
    positions_mm: Array,
    field_uT: Array,
    sigma_uT: Array | None = None,
    t_s: Array | None = None,
    *,
    simulated: bool = False,
) -> None:
    """Write a CSV file whose first line is the header. `simulated` adds a last column of that name."""
    with replacing(Path(path)) as draft, draft.open("w", encoding="ascii", newline="") as file:
        write_lines(file, positions_mm, field_uT, sigma_uT, t_s, simulated=simulated, header=True)


def write_lines(
    file: TextIO,
    positions_mm: Array,
    field_uT: Array,
    sigma_uT: Array | None,
    t_s: Array | None,
    *,
    simulated: bool,
    header: bool,
) -> None:
    """Add rows to an open table. Twelve digits keep a picotesla in a tesla."""
    groups = [
        (positions_mm, [f"{axis}_mm" for axis in AXES], "%.12g"),
        (field_uT, [f"B{axis}_uT" for axis in AXES], "%.12g"),
        (sigma_uT, [f"sigma_B{axis}_uT" for axis in AXES], "%.9g"),
        (t_s, ["t_s"], "%.15g"),
    ]
    present = [(values, names, style) for values, names, style in groups if values is not None]
    styles = {name: style for _, names, style in present for name in names}
    if simulated:
        styles[SIMULATED_COLUMN] = "1"
    if header:
        file.write(",".join(styles) + "\n")
    write_rows(file, ",".join(styles.values()), [values for values, _, _ in present])


def write_rows(file: TextIO, row_format: str, columns: Sequence[Array]) -> None:
    """Formats thousands of rows in one call, which is several times faster than pandas or numpy.savetxt."""
    for part in chunks(len(columns[0]), 20_000):
        block = np.column_stack([column[part] for column in columns]) + 0.0  # no "-0"
        file.write((row_format + "\n") * len(block) % tuple(block.ravel().tolist()))
