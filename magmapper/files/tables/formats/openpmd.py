"""Magnetic fields that other programs save as openPMD in HDF5.

These are the meshes of the base standard, version 1, and the external fields of its BeamPhysics extension.
"""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.limits import MAX_ROWS
from magmapper.files.tables.options import OptionNeeded, Preview, choice
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import Array

_TESLA = [0, 1, -2, -1, 0, 0, 0]
_COMPONENTS = {"x": "Bx", "y": "By", "z": "Bz", "r": "Br", "t": "Bphi", "theta": "Bphi"}
_MOST_OFFERED = 20


def is_openpmd(path: Path) -> bool:
    with h5py.File(path, "r", locking=False) as file:
        return "openPMD" in file.attrs


def read_openpmd(path: Path, wanted: str | None) -> Table:
    try:
        with h5py.File(path, "r", locking=False) as file:
            members = _stored_in(file)
            name = _chosen(path, members, wanted)
            parts = {key: members[f"{name}/{key}"] for key in _COMPONENTS if f"{name}/{key}" in members}
            frame = _frame(path, members[name], parts)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{path} is damaged, or does not follow the openPMD standard: {error}") from None
    header, frame.columns = list(frame.columns), pd.RangeIndex(frame.shape[1])
    return Table(path, header, [frame], np.arange(len(frame)) + 1, computed=True, row_noun="node")


def _stored_in(group: h5py.Group) -> dict[str, Any]:
    """All below it, by path, but for what lies in other files."""
    members: dict[str, Any] = {}
    group.visititems(members.__setitem__)  # which follows no links
    return {
        name: one
        for name, one in members.items()
        if not (isinstance(one, h5py.Dataset) and (one.external or one.is_virtual))
    }


def _chosen(path: Path, members: dict[str, Any], wanted: str | None) -> str:
    names = [
        name
        for name, one in members.items()
        if ("gridSpacing" in one.attrs and np.array_equal(one.attrs.get("unitDimension", ()), _TESLA))
        or (name.endswith("/magneticField") and "gridSpacing" in one.parent.attrs)
    ]
    if not names:
        raise InputError(f"{path} is an openPMD file without a mesh of the magnetic field.")
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    cause = f"it holds no field called {wanted}." if wanted else f"it holds {len(names)} magnetic fields."
    raise OptionNeeded(path, [choice("sheet", cause, "choose one", names[:_MOST_OFFERED])], Preview())


def _frame(path: Path, record: h5py.Group, parts: dict[str, Any]) -> pd.DataFrame:
    """On a staggered mesh each component has nodes, and so rows, of its own."""
    grid = _mesh if "gridSpacing" in record.attrs else _external_field
    frames: dict[tuple[Any, ...], dict[str, Array]] = {}
    for key, part in parts.items():
        shape = part.shape if isinstance(part, h5py.Dataset) else tuple(map(int, part.attrs["shape"]))
        if math.prod(shape) > MAX_ROWS:
            raise InputError(f"{path} has {math.prod(shape):,} nodes, and the limit is {MAX_ROWS:,}.")
        values = part[()] if isinstance(part, h5py.Dataset) else np.full(shape, part.attrs["value"])
        axes, values = grid(path, record, part, values.real * _number(part, "unitSI", 1.0))
        ticks = [
            start + step * np.arange(n) for (start, step), n in zip(axes.values(), values.shape, strict=True)
        ]
        nodes = zip(axes, np.meshgrid(*ticks, indexing="ij"), strict=True)
        columns = frames.setdefault(
            (*axes.items(), shape), {f"{axis}_mm": (1e3 * one.ravel()).round(10) for axis, one in nodes}
        )
        columns[f"{_COMPONENTS[key]}_T"] = values.ravel()
    return pd.concat(map(pd.DataFrame, frames.values()), ignore_index=True)


Axes = dict[str, tuple[float, float]]
"""For each index of an array in turn: its axis, first node and step, in metres."""


def _mesh(path: Path, record: h5py.Group, part: Any, values: Array) -> tuple[Axes, Array]:
    """x_i = (gridGlobalOffset + (i + position) gridSpacing) gridUnitSI."""
    attrs, geometry = record.attrs, _words(record, "geometry")[0]
    if geometry == "thetaMode" and not values[1:].any():
        values = values[0]
    elif geometry != "cartesian":
        raise InputError(f"{path}: only Cartesian meshes are read, and r–z meshes that have mode 0 alone.")
    steps = np.multiply(attrs["gridSpacing"], attrs["gridUnitSI"], dtype=float)
    shifts = np.resize(part.attrs.get("position", 0.0), 3)
    starts = np.multiply(attrs["gridGlobalOffset"], attrs["gridUnitSI"]) + shifts[: len(steps)] * steps
    axes = dict(zip(_words(record, "axisLabels"), zip(starts.astype(float), steps, strict=True), strict=True))
    return axes, values.T if _words(record, "dataOrder") == ["F"] else values


def _external_field(path: Path, record: h5py.Group, part: Any, values: Array) -> tuple[Axes, Array]:
    """x_i = gridOriginOffset + (gridLowerBound + i) gridSpacing. Only axisLabels is in the arrays' order."""
    grid = record.parent
    if _number(grid, "harmonic", 0.0):
        raise InputError(f"{path} holds an RF field. Only static fields are mapped.")
    if _words(grid, "axisLabels")[0] == "z" or _words(part, "gridDataOrder") == ["F"]:
        values = values.T
    steps, origin = np.asarray(grid.attrs["gridSpacing"], float), grid.attrs["gridOriginOffset"]
    x, y, z = zip(origin + grid.attrs["gridLowerBound"] * steps, steps, strict=True)
    is_round = _words(grid, "gridGeometry") == ["cylindrical"]
    if _number(grid, "gridCurvatureRadius", 0.0) or (is_round and (values.shape[1] > 1 or any(origin[:2]))):
        raise InputError(f"{path}: only straight Cartesian grids are read, and r–z grids about the z axis.")
    values = values * _number(grid, "fieldScale", 1.0)
    return ({"r": x, "z": z}, values[:, 0]) if is_round else ({"x": x, "y": y, "z": z}, values)


def _words(owner: Any, name: str) -> list[str]:
    return [word.strip() for word in np.ravel(owner.attrs.get(name, "")).astype(str)]


def _number(owner: Any, name: str, default: float) -> float:
    """Bmad writes each as a list of one."""
    return float(np.ravel(owner.attrs.get(name, default))[0])
