"""Named arrays as one Table: those that have a value, or a few, for each reading."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import permutations, takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.formats.array_files import Variables
from magmapper.files.tables.formats.grids import PLACES, Axis, add_nodes, even_ticks, of_rows, parse_axes
from magmapper.files.tables.limits import MAX_COLUMNS, MAX_ROWS, require_cells
from magmapper.files.tables.options import OptionNeeded, Preview, Question, ReadOptions, choice
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import AXES
from magmapper.physics.labels.names import parse_name
from magmapper.physics.labels.units import parse_unit
from magmapper.remedies import Remedy

_POSITION = re.compile(r"pos(ition)?s?|points?|xyz|coord(inate)?s?|r(?![^_])", re.IGNORECASE)
_CELL_NUMBER = re.compile(r"\(\d+\)")
_MOST_QUANTITIES = 12
_MOST_ARRAYS = 2000
_MOST_INDICES = 5
"""Three axes, repeats and settings."""
_MOST_LISTED, _MOST_OFFERED = 5, 20
Shape = tuple[int, ...]


def is_table(rows: int, columns: int) -> bool:
    """Whether a matrix without names looks like a list of readings, rather than a grid of one quantity."""
    return columns <= _MOST_QUANTITIES or rows >= 10 * columns


def matrix_table(path: Path, variables: Variables, wanted: str | None, options: ReadOptions) -> Table:
    """`wanted` names a struct, or one array, which stands for all that are of the same readings."""
    variables = dict(_with_own_names(variables))
    if not any(values.dtype.kind != "U" for values in variables.values()):
        raise InputError(f"{path} holds no array of numbers.")
    axes = parse_axes(options.grid_axes)
    if len(variables) > _MOST_ARRAYS:
        raise InputError(f"{path} holds {len(variables):,} arrays, and the limit is {_MOST_ARRAYS:,}.")
    shapes = {name: _shape_of_readings(name, variables, axes) for name in variables}
    lead = _lead(path, variables, shapes, wanted)
    shape = shapes[lead]
    near = _nearest(lead, variables, shapes)
    fitting = {name: parts for name in near if (parts := _parts(name, variables[name], shape))}
    columns = _labelled(fitting)
    if (count := math.prod(shape)) > MAX_ROWS or len(columns) > MAX_COLUMNS:
        raise InputError(f"{path} is past the limit for a table, {MAX_ROWS:,} rows of {MAX_COLUMNS} columns.")
    require_cells(path, count * len(columns))
    unused = {name: values for name, values in variables.items() if name not in fitting}
    by_rows = of_rows(axes, count) if len(axes) != len(shape) else []
    if not by_rows:
        lists = {name: unused[name] for name in near if name in unused and unused[name].ndim == 1}
        columns, used = _on_grid(path, columns, lists, axes)
        unused = {name: values for name, values in unused.items() if name not in used}
    frame = pd.DataFrame({n: _cells(path, name, values.ravel()) for n, (name, values) in enumerate(columns)})
    header = [f"{name} (s)" if values.dtype.kind == "m" else name for name, values in columns]
    table = Table(path, header, [frame], np.arange(len(frame)) + 1, row_noun="row")
    if by_rows:
        add_nodes(table, by_rows)
    has_places = any(parse_name(name).quantity in PLACES for name in table.header)
    if unused := {name: one for name, one in unused.items() if one.size >= count or not has_places}:
        table.notes.append(f"Not used: {_with_shapes(unused)}.")
    if len(shape) > 1 and not has_places and (len(header) <= len(shape) or all(map(_is_field, header))):
        raise OptionNeeded(path, [_limits_question(columns[0][1])], table.preview(), table.notes)
    return table


def _with_own_names(variables: Variables) -> Variables:
    """A record's fields are arrays. The x in a struct called pos or B is a part of that vector."""
    named: Variables = {}
    for name, values in variables.items():
        parent, _, member = name.rpartition(".")
        if member[:1].lower() in AXES and not member[1:2].isalpha() and _vector(short := _short(parent)):
            name = f"{parent.removesuffix(short)}{_vector(short)} {member}"
        if values.dtype.names:
            named |= {f"{name}.{one}".lstrip("."): values[one] for one in values.dtype.names}
        else:
            named[name] = values
    return {name: np.squeeze(values) for name, values in named.items() if values.size > 1}


def _short(name: str) -> str:
    return _CELL_NUMBER.sub("", name.rpartition(".")[2])


def _quantity(name: str) -> str:
    return parse_name(_short(name)).quantity or ""


def _is_field(name: str) -> bool:
    return _quantity(name).startswith("B") or (_quantity(f"x_{_vector(_short(name))}") == "Bx")


def _vector(name: str) -> str:
    """The label of its components, if the name is that of positions or fields."""
    if position := _POSITION.match(name):
        return f"pos_{name[position.end() :].lstrip('_')}".rstrip("_")
    return name if _quantity(f"x_{name}").endswith("Bx") and not parse_unit(name) else ""


def _shape_of_readings(name: str, variables: Variables, axes: Sequence[Axis]) -> Shape:
    """The array's own, less its first or last index if that counts quantities."""
    shape = variables[name].shape
    if len(shape) == 1 or (len(axes) == len(shape) and not of_rows(axes, max(shape))):
        return shape
    if _vector(_short(name)) and 3 in (shape[0], shape[-1]):
        return shape[:-1] if shape[-1] == 3 else shape[1:]
    rest, few = (shape[:-1], shape[-1]) if shape[-1] <= shape[0] else (shape[1:], shape[0])
    places = [values.shape for other, values in variables.items() if _quantity(other) in PLACES]
    parts = [values.shape for other, values in variables.items() if re.fullmatch("B.+", _quantity(other))]
    is_grid = shape in parts or (shape in places and few > 3) or {shape[:1], shape[-1:]} <= set(places)
    is_list = is_table(*rest, few) if len(rest) == 1 else few < min(*rest, _MOST_QUANTITIES)
    return rest if len(axes) == len(rest) or (is_list and not is_grid) else shape


def _signature(name: str, variables: Variables, shapes: dict[str, Shape]) -> str | Shape:
    """Two arrays that share it are of different measurements."""
    is_whole_table = variables[name].size > 3 * math.prod(shapes[name])
    return variables[name].shape if is_whole_table else _short(name)


def _lead(path: Path, variables: Variables, shapes: dict[str, Shape], wanted: str | None) -> str:
    """The array that says which readings are meant."""

    def within(struct: str | None, names: Sequence[str]) -> list[str]:
        own = [name for name in names if struct in (None, name) or name.startswith(f"{struct}.")]
        return own or [name for name in names if _short(name) == struct]

    numeric = [name for name, values in variables.items() if values.dtype.kind != "U"]
    counts = {name: math.prod(shapes[name]) for name in within(wanted, numeric) or numeric}
    leads = sorted(counts, key=lambda name: (-counts[name], -variables[name].size))
    # Ticks and settings are far fewer than the readings.
    least = max(math.sqrt(counts[leads[0]]), *shapes[leads[0]][1:], *shapes[leads[0]][:-1], 0)
    fields = [name for name in leads if _is_field(name) and counts[name] > 3]
    leads = fields or [name for name in leads if counts[name] > least] or leads[:1]
    seen, tables = Counter[object](), dict[object, list[str]]()
    for name in leads:
        seen[key := (shapes[name], _signature(name, variables, shapes))] += 1
        tables.setdefault((shapes[name], seen[key]), []).append(name)
    if len(tables) == 1 and within(wanted, numeric):
        return leads[0]
    offered = {}
    for first, *others in tables.values():
        struct = first.rpartition(".")[0]
        is_own = struct and set(within(struct, leads)) <= {first, *others}
        offered[struct if is_own else first] = variables[first]
    cause = (
        "several arrays may be the map" if within(wanted, numeric) else f"it holds no array called {wanted}"
    )
    question = choice(
        "sheet", f"{cause}: {_with_shapes(offered)}.", "choose one", list(offered)[:_MOST_OFFERED]
    )
    raise OptionNeeded(path, [question], Preview())


def _nearest(lead: str, variables: Variables, shapes: dict[str, Shape]) -> list[str]:
    """Structs complement one another, as stage.x and probe.Bx do. Of like arrays, the lead's own count."""
    cells, nearness = _CELL_NUMBER.findall(lead), dict[str, float]()
    for name in variables:
        steps = takewhile(bool, map(str.__eq__, name.split("."), lead.split(".")))
        nearness[name] = sum(steps) + (_CELL_NUMBER.findall(name) == cells) / 2  # as in x(2) and Bx(2)
    signatures, best = (
        {name: _signature(name, variables, shapes) for name in variables},
        dict[object, float](),
    )
    for name, signature in signatures.items():
        best[signature] = max(best.get(signature, 0), nearness[name])
    beaten = {name for name in variables if nearness[name] < best[signatures[name]]}
    rivals = {name.rpartition(".")[0] for name in beaten if nearness[name] < name.count(".")}
    near = [name for name in variables if name not in beaten and name.rpartition(".")[0] not in rivals]
    return sorted(near, key=lambda name: name != lead or _is_field(lead))


def _parts(name: str, values: np.ndarray, shape: Shape) -> list[tuple[str, np.ndarray]]:
    """The columns that the array gives; none if it is of other readings."""
    if values.shape == shape:
        return [(_short(name), values)]
    if shape not in (values.shape[:-1], values.shape[1:]):
        return []
    parts = np.moveaxis(values, -1, 0) if values.shape[:-1] == shape else values
    if len(parts) == 3 and (label := _vector(_short(name))):
        return [(f"{axis} {label}", part) for axis, part in zip(AXES, parts, strict=True)]
    return [(f"{_short(name)}:{number}", part) for number, part in enumerate(parts[: MAX_COLUMNS + 1], 1)]


def _labelled(fitting: dict[str, list[tuple[str, np.ndarray]]]) -> list[tuple[str, np.ndarray]]:
    counts = Counter(label for parts in fitting.values() for label, _ in parts)
    is_alone = len(fitting) == 1 and not any(parse_name(label).quantity for label in counts)
    return [
        ("" if is_alone else f"{label} (from {name})" if counts[label] > 1 else label, values)
        for name, parts in fitting.items()
        for label, values in parts
    ]


def _on_grid(
    path: Path, columns: list[tuple[str, np.ndarray]], lists: Variables, axes: Sequence[Axis]
) -> tuple[list[tuple[str, np.ndarray]], list[str]]:
    """With a column for each axis of the grid, and the names of the lists that gave ticks."""
    shape, placed = columns[0][1].shape, {parse_name(label).quantity for label, _ in columns}
    named = {
        _quantity(name): name
        for name, values in lists.items()
        if _quantity(name) in set(PLACES) - placed and len(values) in shape
    }
    if not any(axis.limits or axis.array for axis in axes) and named:
        axes = _order(path, {axis: len(lists[name]) for axis, name in named.items()}, shape, axes)
    if axes and len(axes) != len(shape):
        raise InputError(f"{path}: the grid has {len(axes)} axes, but the readings have the shape {shape}.")
    arrays = [axis.array or named.get(str(parse_name(axis.name).quantity), "") for axis in axes]
    bare = [not (axis.limits or name or axis.name == "-") for axis, name in zip(axes, arrays, strict=True)]
    if any(bare) and (len(shape), len(columns)) != (2, 1):
        raise InputError(f"{path} holds no ticks for {axes[bare.index(True)].name}. Give its first:last.")
    # A sheet's first column holds the ticks of its rows, and its first row those of its columns.
    sheet, inside = columns[0][1], tuple(slice(int(has_ticks), None) for has_ticks in bare[::-1])
    columns = [(label, values[inside]) for label, values in columns]
    shape = columns[0][1].shape
    for index, (axis, name) in enumerate(zip(axes, arrays, strict=True)):
        if axis.name == "-":
            continue
        label, ticks = axis.name, np.zeros(0)
        if axis.limits:
            ticks = even_ticks(axis, shape[index])
        elif found := [one for one in lists if name and name in (one, _short(one))]:
            label, ticks = label if axis.array else _short(name), lists[found[0]]
        elif bare[index]:
            ticks = sheet[0, inside[1]] if index else sheet[inside[0], 0]
            ticks = ticks if abs(np.sign(np.diff(ticks)).sum()) == len(ticks) - 1 else ticks[:0]
        if len(ticks) != shape[index] or axis.count not in (None, len(ticks)):
            raise InputError(f"{path}: {axis.name} needs {shape[index]} ticks. Give its first:last.")
        sizes = [-1 if one == index else 1 for one in range(len(shape))]
        columns.append((label, np.broadcast_to(ticks.reshape(sizes), shape)))
    return columns, arrays


def _order(path: Path, lengths: dict[str, int], shape: Shape, given: Sequence[Axis]) -> list[Axis]:
    """Only sizes can tell meshgrid's order from ndgrid's: a wrong one mirrors the field, unseen."""
    ways = [
        ",".join(dict(zip(indices, lengths, strict=True)).get(index, "-") for index in range(len(shape)))
        for indices in (permutations(range(len(shape)), len(lengths)) if len(shape) <= _MOST_INDICES else ())
        if list(lengths.values()) == [shape[index] for index in indices]
    ]
    spelt = ",".join(axis.name.lower() for axis in given)
    if spelt in ways or (len(ways) <= 1 and not given):
        return parse_axes(spelt or "".join(ways))
    cause = f"fit the axes {spelt}" if given else "show along which axis each index runs"
    text = (
        f"the field has shape {shape}, which does not {cause}. "
        "The first index runs along x after ndgrid or nested loops over x and y, and along y after meshgrid."
    )
    raise OptionNeeded(path, [choice("grid_axes", text, "name them in turn", ways)], Preview())


def _limits_question(values: np.ndarray) -> Question:
    shape = values.shape
    text = (
        f"it holds a grid of {' × '.join(map(str, shape))} values, and no positions. For each index "
        "in turn, give its axis with the first and last position, or with an array of ticks, as in x=NAME."
    )
    form = ",".join(f"{axis}=?:?" if axis != "-" else axis for axis in [*AXES, *"-" * 30][: len(shape)])
    if len(shape) == 2:
        text += " If the first column holds ticks of y, and the first row ticks of x, give y,x."
        is_ticked = values.dtype.kind == "f" and np.isnan(values[0]).tolist() == [True] + [False] * (
            shape[1] - 1
        )
        form = "y,x" if is_ticked else "y=?:?,x=?:?"
    return Question("grid_axes", text, (), (Remedy("place the grid", grid_axes=None),), form=form)


def _with_shapes(variables: Variables) -> str:
    shown = [f"{name} {values.shape}".strip() for name, values in variables.items()]
    more = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _cells(path: Path, name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        raise InputError(f"{path}: {name or 'the array'} is complex. Only static fields are mapped.")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return values.astype(float if values.dtype.kind in "iufb" else str)
