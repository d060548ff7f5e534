"""CSV, G4beamline and Opera files. In all three, z runs fastest."""

import textwrap
from pathlib import Path

import numpy as np

from magmapper.files.exports.grid import GridField
from magmapper.files.tables.writing import write_lines, write_rows, writing_text
from magmapper.physics.arrays import AXES

TESLA_PER_UT = 1e-6
G4BEAMLINE_COMMENT_LENGTH = 900
"""Its reader takes lines of up to 1024 bytes."""


def write_csv(path: Path, source: GridField, unit: str = "uT") -> None:
    with writing_text(path) as file:
        is_empty = True
        for index, block in enumerate(source.blocks()):
            kept = block.covered
            sigma = None if block.sigma_uT is None else block.sigma_uT[kept]
            rows = block.positions_mm[kept], block.field_uT[kept], sigma, None
            write_lines(file, *rows, simulated=source.simulated, header=index == 0, mark=is_empty, unit=unit)
            is_empty = is_empty and not kept.any()


def write_g4beamline(path: Path, source: GridField) -> None:
    """No error bars: G4beamline would take a seventh column for an electric field."""
    grid = source.grid
    keys = [("{}0", grid.origin_mm), ("n{}", grid.shape), ("d{}", grid.step_mm)]
    settings = [
        f"{key.format(axis)}={value:.12g}"
        for key, triple in keys
        for axis, value in zip("XYZ", triple, strict=True)
    ]
    with writing_text(path) as file:
        for remark in (source.title, *source.warnings):
            text = remark.replace("µ", "u").encode("ascii", "backslashreplace").decode()
            file.writelines(f"# {line}\n" for line in textwrap.wrap(text, G4BEAMLINE_COMMENT_LENGTH))
        file.write("# A node with no row is outside the map. Its field is not known, and is taken as zero.\n")
        file.write(
            f"# X Y Z in mm, Bx By Bz in T\nparam current=1 normB=1\ngrid {' '.join(settings)}\ndata\n"
        )
        for block in source.blocks():
            columns = [block.positions_mm[block.covered], block.field_uT[block.covered] * TESLA_PER_UT]
            write_rows(file, "%.12g %.12g %.12g %.10e %.10e %.10e", columns)


def write_opera(path: Path, source: GridField, *, native: bool = False) -> None:
    """Opera heads a table with its counts along z, y, x. TOPAS takes them for x, y, z.

    For TOPAS too, the units are spelt as it knows them, and no row starts with a bare 0.
    """
    counts = source.grid.shape[::-1] if native else source.grid.shape
    names = [f"{axis} [MM]" for axis in AXES.upper()] + [f"B{axis} [TESLA]" for axis in AXES.upper()]
    with writing_text(path) as file:
        file.write("{} {} {} 2\n".format(*counts))
        file.write("".join(f"{number} {name}\n" for number, name in enumerate(names, 1)) + "0\n")
        for block in source.blocks():
            columns = [block.positions_mm, np.nan_to_num(block.field_uT) * TESLA_PER_UT]
            write_rows(file, " ".join(["%.10e"] * 6), columns)
