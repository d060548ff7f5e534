"""The arrays in nested structs, cells and lists, each under its path: scan.Bx, or runs(2).Bx.

As a script, it saves those of a MATLAB file for numpy. scipy's reader crashes the interpreter on some damaged
files, so it gets a process of its own.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

_ONE_READING = 12
"""No more numbers than this are of one reading. More are a run."""


def arrays_in(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    if hasattr(value, "_fieldnames"):
        value = {key: getattr(value, key) for key in value._fieldnames}
    if isinstance(value, np.ndarray) and value.dtype.kind == "O":
        value = np.squeeze(value).tolist()
    if isinstance(value, dict) and value and list(value) == [str(number) for number in range(len(value))]:
        value = list(value.values())  # as pandas writes a list
    if isinstance(value, dict):
        for key, member in value.items():
            if not str(key).startswith("__"):
                yield from arrays_in(member, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):
        yield from _in_list(value, name)
    elif (array := np.asarray(np.nan if value is None else value)).dtype.kind in "iufbcU" and array.size:
        with suppress(ValueError):
            array = array.astype(float) if array.dtype.kind == "U" else array
        yield name, array


def _in_list(members: list[Any], name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Readings become columns, and runs stay apart: one may be of the magnet, and the next of the room."""
    if members and all(isinstance(one, int | float) for one in members):
        yield name, np.array(members, float)
        return
    if len(members) > 1 and all(isinstance(row, list) and len(row) == len(members[0]) for row in members):
        if all(isinstance(cell, str) for cell in members[0]) and len(set(members[0])) == len(members[0]):
            members = [dict(zip(members[0], row, strict=True)) for row in members[1:]]
        elif len(members) > len(members[0]) and len({isinstance(cell, str) for cell in members[0]}) > 1:
            members = [{f"column {n}": cell for n, cell in enumerate(row, 1)} for row in members]
    parts = [dict(arrays_in(member)) for member in members]
    shapes: dict[str, set[tuple[int, ...]]] = {}
    for part in parts:
        for key, array in part.items():
            shapes.setdefault(key, set()).add(array.shape)
    is_grid = set(shapes) == {""} and all(isinstance(member, list) for member in members)
    are_readings = all(array.size <= _ONE_READING for part in parts for array in part.values())
    is_filled = len(shapes) * len(parts) <= _ONE_READING * sum(map(len, parts))
    is_even = all(len(found) == 1 for found in shapes.values())
    if (is_grid or are_readings or len(parts) > _ONE_READING**2) and is_filled and is_even:
        for key, (shape,) in shapes.items():
            column = [part.get(key, np.full(shape, np.nan)) for part in parts]
            is_text = any(one.dtype.kind == "U" for one in column)
            yield f"{name}.{key}".strip("."), np.array(column, str if is_text else None)
        return
    for number, part in enumerate(parts, 1):
        for key, array in part.items():
            yield f"{name}({number}){'' if key[:1] in '(' else '.'}{key}", array


def convert(source: str, target: str) -> None:
    from scipy.io import loadmat

    arrays = dict(arrays_in(loadmat(source, squeeze_me=True, struct_as_record=False)))
    # By position, since a variable may be called as one of savez's own keywords.
    np.savez(target, np.array(list(arrays), dtype=str), *arrays.values())


if __name__ == "__main__":
    convert(*sys.argv[1:])
