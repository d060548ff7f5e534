"""Positions that a file only implies: the option `grid_axes`, and the question that asks for it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import Array
from magmapper.physics.labels.names import ANGLES, parse_name
from magmapper.remedies import Remedy

PLACES = ("x", "y", "z", "r", *ANGLES)
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)?)"
_AXIS = re.compile(rf"([^=]+?)(?:=(?:{_NUMBER}:{_NUMBER}(?::([1-9]\d{{0,8}}))?|([^\W\d].*)))?")


@dataclass(frozen=True)
class Axis:
    name: str
    """As a column's. A dash stands for an index that runs along no axis."""
    limits: tuple[float, float] | None = None
    count: int | None = None
    array: str | None = None
    """The name of the one that holds its ticks."""


def parse_axes(text: str | None) -> list[Axis]:
    axes = []
    for item in text.replace("−", "-").split(",") if text else ():
        found = _AXIS.fullmatch(re.sub(r"\s*([=:])\s*", r"\1", item.strip()))
        if not found or (found[1] != "-" and parse_name(found[1]).quantity not in PLACES):
            raise InputError(
                f"A grid's axes are given as y,x, or y=-5:5,x=0:20, or y=-5:5:11,x=0:20:21; not {text}."
            )
        name, first, last, count, array = found.groups()
        limits = (float(first), float(last)) if first else None
        axes.append(Axis(name, limits, int(count) if count else None, array))
    return axes


def of_rows(axes: Sequence[Axis], rows: int) -> list[Axis]:
    """The axes with their counts, if a table of so many rows has one for each node; else none."""
    if len(axes) == 1 and not axes[0].count:
        axes = [Axis(axes[0].name, axes[0].limits, rows)]
    is_whole = all(axis.limits for axis in axes) and math.prod(axis.count or 0 for axis in axes) == rows
    return list(axes) if is_whole else []


def with_a_row_for_each_node(table: Table, axes: Sequence[Axis]) -> Table:
    """Less the lines between blocks of rows, or from numbers that run on; but only if the count is exact."""
    count = math.prod(axis.count or 0 for axis in axes)
    if not axes or count in (0, len(table.lines)):
        return table
    if count == len(table.lines) - len(table.faults):
        is_other = np.isin(table.lines, list(table.faults))
        table.notes.append(f"Lines unlike the rows are passed over: {table.where(is_other)}.")
        table.drop(is_other)
    elif not any(table.header):
        cells = table.numbers(range(len(table.header)))
        if (cells := cells[~np.isnan(cells)]).size in (count, 2 * count, 3 * count):
            frame = pd.DataFrame(cells.reshape(count, -1))
            header, nodes = [""] * frame.shape[1], np.arange(count) + 1
            return replace(table, header=header, blocks=[frame], lines=nodes, faults={}, row_noun="node")
    return table


def add_nodes(table: Table, axes: Sequence[Axis]) -> None:
    """As the last columns. The slowest axis comes first. One row more or less would shift all that follow."""
    if not of_rows(axes, len(table.lines)):
        count = math.prod(axis.count or 0 for axis in axes)
        cause = f"has {count:,} nodes" if count else "needs first:last:count for each axis"
        raise InputError(
            f"{table.path}: the grid {cause}, but {len(table.lines):,} rows are given.",
            remedies=[Remedy("leave out a title that holds numbers", lines=None)] if count else [],
        )
    ticks = [even_ticks(axis, axis.count or len(table.lines)) for axis in axes]
    cells = pd.concat(table.blocks, ignore_index=True)
    nodes = [one.ravel() for one in np.meshgrid(*ticks, indexing="ij")]
    table.blocks = [pd.DataFrame(dict(enumerate([*(cells[column] for column in cells), *nodes])))]
    table.header = [*table.header, *(axis.name for axis in axes)]


def even_ticks(axis: Axis, count: int) -> Array:
    assert axis.limits
    return np.linspace(*axis.limits, count).round(12)
