"""Reading whatever holds field readings: a scan, a table or an exported grid."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from magmapper.files.tables.options import ReadOptions
from magmapper.files.tables.regions import cropped
from magmapper.physics.arrays import Array, Indices
from magmapper.physics.readings import Context, Readings
from magmapper.physics.repairs import with_axes, with_lag


@dataclass(frozen=True, eq=False)
class Points:
    positions_mm: Array
    t_s: Array | None
    rows: Indices
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Vectors:
    field_uT: Array
    rows: Indices
    notes: tuple[str, ...]


def _columns(path: Path | str, *names: str) -> Any:
    import pandas as pd

    frame = pd.read_csv(path)
    return frame[list(names)].to_numpy(float).squeeze() if names[0] in frame else None


def read(path: Path | str, **options: Any) -> Readings:
    path, given = Path(path), ReadOptions.of(options)
    if path.suffix != ".csv":
        from magmapper.files.scan_file import read_scan

        readings = read_scan(path, calibration=given.calibration)
    else:
        points = read_points(path)
        sigma = _columns(path, "sigma_Bx_uT", "sigma_By_uT", "sigma_Bz_uT")
        context = Context(source={"path": str(path), "kind": "table", "options": given.words()})
        field = read_vectors(path).field_uT
        readings = Readings(points.positions_mm, field, sigma, points.t_s, rows=points.rows, context=context)
    if given.lag:
        readings = with_lag(readings, given.lag)
    if given.axes:
        readings = with_axes(readings, given.axes)
    return cropped(readings, given.region) if given.region else readings


def read_points(path: Path | str, **options: Any) -> Points:
    positions = np.atleast_2d(_columns(path, "x_mm", "y_mm", "z_mm"))
    return Points(positions, _columns(path, "t_s"), np.arange(len(positions)) + 2, ())


def read_vectors(path: Path | str, **options: Any) -> Vectors:
    field = np.atleast_2d(_columns(path, "Bx_uT", "By_uT", "Bz_uT"))
    return Vectors(field, np.arange(len(field)) + 2, ())
