"""Arrays saved by numpy and MATLAB. Nothing in them is ever unpickled.

A variable is one column, three (a list or grid of vectors), or a whole table without names.
"""

import math
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from collections import Counter
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import pandas as pd

from magmapper.errors import InputError
from magmapper.files.tables.limits import MAX_COLUMNS, MAX_ROWS, require_cells, require_unpacked_size
from magmapper.files.tables.options import OptionNeeded, Preview, choice
from magmapper.files.tables.table import Table
from magmapper.physics.arrays import AXES
from magmapper.physics.labels.names import parse_name

MATRIX_SUFFIXES = (".npy", ".npz", ".mat")
_POSITION = re.compile(r"pos(ition)?s?|points?|xyz|coord(inate)?s?|r(?![^_])", re.IGNORECASE)
_PLACES = (*AXES, "r", "phi")
_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15
_PIECE_BYTES = 2**16
_MOST_INDICES = 5
"""Three axes, repeats and settings."""
_NO_STRUCT = "top-level"
Variables = dict[str, np.ndarray]


def read_matrices(path: Path, wanted: str | None, grid_axes: str | None) -> Table:
    """`wanted` names a struct, a whole table, or one column, which stands for all the arrays of its shape."""
    variables = {name: np.squeeze(values) for name, values in _variables(path).items() if values.size > 1}
    passed_over: list[str] = []
    if path.suffix.lower() == ".mat":
        variables, wanted, passed_over = _one_struct(path, variables, wanted)
    if wanted is not None and wanted not in variables:
        raise _which(path, f"it holds no array called {wanted}.", list(variables))
    columns, notes = _named_columns(path, variables, wanted, grid_axes)
    if not columns:
        tables = {
            n: v for n, v in variables.items() if wanted in (None, n) and (v.ndim == 2 or v.dtype.names)
        }
        if len(tables) > 1:
            raise _which(path, "several arrays may be the table.", list(tables))
        if not tables:
            raise InputError(
                f"{path} holds neither a table nor positions with fields. "
                f"It has {_with_shapes(variables) or 'nothing'}."
            )
        columns, notes = _table_columns(*tables.values()), []
    count = len(columns[0][1])
    if count > MAX_ROWS or len(columns) > MAX_COLUMNS:
        raise InputError(f"{path} is past the limit for a table, {MAX_ROWS:,} rows of {MAX_COLUMNS} columns.")
    require_cells(path, count * len(columns))
    notes += [f"Not used: {', '.join(passed_over)}."] if passed_over else []
    frame = pd.DataFrame({index: _cells(path, *column) for index, column in enumerate(columns)})
    return Table(
        path, [name for name, _ in columns], [frame], np.arange(count) + 1, notes=notes, row_noun="row"
    )


def _one_struct(
    path: Path, variables: Variables, wanted: str | None
) -> tuple[Variables, str | None, list[str]]:
    """The arrays under their short names, what is still wanted of them, and the names of those passed over.

    Structs complement one another, as stage.x and probe.Bx do, unless they have a name in common.
    """
    structs: dict[str, Variables] = {}
    for name, values in variables.items():
        struct, _, member = name.rpartition(".")
        structs.setdefault(struct or _NO_STRUCT, {})[member] = values
    counts = Counter(member for members in structs.values() for member in members)
    rivals = [struct for struct, members in structs.items() if max(map(counts.__getitem__, members)) > 1]
    if wanted in variables:
        struct, _, wanted = wanted.rpartition(".")
        chosen = [struct or _NO_STRUCT]
    elif wanted in structs:
        chosen, wanted = [wanted], None
    else:
        chosen = [struct for struct in rivals if _is_whole_map(structs[struct])]
        if rivals and len(chosen) != 1:
            raise _which(path, f"{' and '.join(rivals)} hold arrays of the same names.", chosen or rivals)
    kept: Variables = {}
    passed_over = []
    for struct in dict.fromkeys([*chosen, *structs]):
        # A rival struct is another measurement. What lies outside all structs may serve each of them.
        is_other = struct in rivals and struct not in (*chosen, _NO_STRUCT)
        for member, values in structs[struct].items():
            if is_other or kept.setdefault(member, values) is not values:
                passed_over.append(member if struct == _NO_STRUCT else f"{struct}.{member}")
    return kept, wanted, passed_over


def _is_whole_map(variables: Variables) -> bool:
    names = list(_columns_of(variables))
    return any(map(_is_field, names)) and any(parse_name(name).quantity in _PLACES for name in names)


def _columns_of(variables: Variables) -> Variables:
    parts = {name: _components(name, values) for name, values in variables.items() if not values.dtype.names}
    counts = Counter(label for own in parts.values() for label in own)
    return {
        f"{label} (from {name})" if counts[label] > 1 else label: values
        for name, own in parts.items()
        for label, values in own.items()
    }


def _which(path: Path, cause: str, names: list[str]) -> OptionNeeded:
    return OptionNeeded(path, [choice("sheet", cause, "choose one", names)], Preview())


def _with_shapes(variables: Variables) -> str:
    return ", ".join(f"{name} {values.shape}".strip() for name, values in variables.items())


def _is_field(name: str) -> bool:
    return (parse_name(name).quantity or "").startswith("B")


def _cells(path: Path, name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        raise InputError(f"{path}: {name or 'the array'} is complex. Only static fields are mapped.")
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    return values.astype(float if values.dtype.kind in "iufb" else str)


def _table_columns(values: np.ndarray) -> list[tuple[str, np.ndarray]]:
    if values.dtype.names:
        return [(name, values[name].ravel()) for name in values.dtype.names if not values.dtype[name].shape]
    # There are more readings than quantities, whichever way round they were saved.
    return [("", column) for column in (values.T if len(values) >= values.shape[1] else values)]


def _named_columns(
    path: Path, variables: Variables, wanted: str | None, grid_axes: str | None
) -> tuple[list[tuple[str, np.ndarray]], list[str]]:
    """Of the variables that have a value for each position, with notes. None if none is a position."""
    columns = _columns_of(variables)
    places = [name for name in columns if parse_name(name).quantity in _PLACES]
    if not places and (wanted or any(values.ndim > 1 for values in columns.values())):
        return [], []
    if wanted and not (wanted in columns and _is_field(wanted)):
        return [], []
    fields = {
        columns[name].shape: name for name in reversed(columns) if _is_field(name) and columns[name].size > 3
    }
    if len(fields) > 1 and wanted is None:
        listing = _with_shapes({name: columns[name] for name in fields.values()})
        raise _which(path, f"it holds fields of several shapes: {listing}.", list(fields.values()))
    shapes = list(fields) or [columns[name].shape for name in places or columns]
    shape = columns[wanted].shape if wanted in columns else max(shapes, key=math.prod, default=())
    ticks = {name: columns[name] for name in places if columns[name].shape != shape}
    if wanted:  # then the other positions are those of other fields
        ticks = {name: one for name, one in ticks.items() if one.ndim == 1 and len(one) in shape}
    for name, index in _indices(path, ticks, shape, grid_axes).items() if ticks else ():
        sizes = [-1 if one == index else 1 for one in range(len(shape))]
        columns[name] = np.broadcast_to(ticks[name].reshape(sizes), shape)
    size = math.prod(shape)
    others = {name: one for name, one in columns.items() if one.shape != shape and one.size >= size}
    return [
        (f"{name} (s)" if values.dtype.kind == "m" else name, values.ravel())
        for name, values in columns.items()
        if values.shape == shape
    ], [f"Not used, since they have another shape than {shape}: {_with_shapes(others)}."] if others else []


def _components(name: str, values: np.ndarray) -> Variables:
    position = _POSITION.match(name)
    is_vector = position or (parse_name(f"x_{name}").quantity or "").endswith("Bx")
    if values.ndim < 2 or not is_vector or 3 not in (values.shape[0], values.shape[-1]):
        return {name: values}
    parts = np.moveaxis(values, -1, 0) if values.shape[-1] == 3 else values
    label = f"pos_{name[position.end() :].lstrip('_')}".rstrip("_") if position else name
    return {f"{axis} {label}".strip(): part for axis, part in zip(AXES, parts, strict=True)}


def _indices(path: Path, ticks: Variables, shape: tuple[int, ...], given: str | None) -> dict[str, int]:
    """The index of the grid along which each list of ticks runs.

    Only sizes can tell meshgrid's order from ndgrid's: a wrong one mirrors the field, which is a field too.
    """
    ways = {}
    for indices in permutations(range(len(shape)), len(ticks)) if len(shape) <= _MOST_INDICES else ():
        if [values.shape for values in ticks.values()] == [(shape[index],) for index in indices]:
            axes = {index: str(parse_name(name).quantity) for name, index in zip(ticks, indices, strict=True)}
            spelt = ",".join(axes.get(index, "-") for index in range(len(shape)))
            ways[spelt] = dict(zip(ticks, indices, strict=True))
    if not ways:
        shapes = ", ".join(f"{name} {values.shape}" for name, values in ticks.items())
        raise InputError(
            f"{path}: the field has shape {shape}, which does not fit {shapes}. "
            "Save the positions with the field's shape, as meshgrid gives them."
        )
    if given is None and len(ways) == 1:
        return ways.popitem()[1]
    if (wanted := "".join((given or "").lower().split())) in ways:
        return ways[wanted]
    cause = f"fit the axes {given}" if given else "show along which axis each index runs"
    text = (
        f"the field has shape {shape}, which does not {cause}. "
        "The first index runs along x after ndgrid or nested loops over x and y, and along y after meshgrid."
    )
    raise OptionNeeded(path, [choice("grid_axes", text, "name them in turn", list(ways))], Preview())


def _variables(path: Path) -> Variables:
    try:
        return _matlab(path) if path.suffix.lower() == ".mat" else _numpy(path)
    except InputError:
        raise
    except Exception as error:  # the loaders pass on whatever their parsers raise
        cause = "it holds Python objects" if re.search("pickle|Python objects", str(error)) else error
        raise InputError(f"{path} cannot be read as arrays of numbers: {cause}") from None


def _numpy(path: Path) -> Variables:
    if path.suffix.lower() == ".npy":
        # Mapping checks the size that the header claims against the file's.
        mapped = np.lib.format.open_memmap(path, mode="r")
        require_cells(path, _cell_count(mapped.shape, mapped.dtype))
        return {"": np.array(mapped)}
    return _npz(path, path)


def _npz(file: Path, path: Path) -> Variables:
    """`path` is how messages name it."""
    with zipfile.ZipFile(file) as archive:
        require_unpacked_size(path, sum(entry.file_size for entry in archive.infolist()))
        require_cells(path, sum(_stated_cells(archive, name) for name in archive.namelist()))
    with np.load(file, allow_pickle=False) as arrays:
        return {name: np.asarray(values) for name, values in arrays.items()}


def _stated_cells(archive: zipfile.ZipFile, name: str) -> int:
    if not name.endswith(".npy"):
        return 0
    with archive.open(name) as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
    return _cell_count(shape, dtype)


def _cell_count(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """Text takes four bytes for each character, and so may count for several cells."""
    return math.prod(shape) * max(len(dtype.names or ()), dtype.itemsize // 2 if dtype.kind == "S" else 1)


def _matlab(path: Path) -> Variables:
    if h5py.is_hdf5(path):
        return _matlab_hdf5(path)
    _require_small_when_unpacked(path)
    with TemporaryDirectory(prefix="magmapper-") as folder:
        script, copy = Path(__file__).with_name("mat_to_npz.py"), Path(folder) / "arrays.npz"
        ending = subprocess.run([sys.executable, "-P", script, path.resolve(), copy], capture_output=True)
        if ending.returncode:
            raise InputError(f"{path} cannot be read as arrays of numbers: it is damaged, or no MATLAB file.")
        names, *arrays = _npz(copy, path).values()
    return dict(zip(names.tolist(), arrays, strict=True))


def _matlab_hdf5(path: Path) -> Variables:
    """Version 7.3, which stores each array transposed."""
    with h5py.File(path, "r") as file:
        arrays = {
            name.replace("/", "."): one
            for name, one in stored_in(file).items()
            if isinstance(one, h5py.Dataset) and one.dtype.kind in "iuf" and name[0] != "#"
            if one.attrs.get("MATLAB_class") != b"char"
        }
        require_cells(path, sum(one.size for one in arrays.values()))
        return {name: np.asarray(one).T for name, one in arrays.items()}


def stored_in(group: h5py.Group) -> dict[str, Any]:
    """All below it, by path, but for what lies in other files."""
    members: dict[str, Any] = {}
    group.visititems(members.__setitem__)  # which follows no links
    return {
        name: one
        for name, one in members.items()
        if not (isinstance(one, h5py.Dataset) and (one.external or one.is_virtual))
    }


def _require_small_when_unpacked(path: Path) -> None:
    """scipy unpacks each variable whole, however large it turns out."""
    with path.open("rb") as file:
        order, size = {b"IM": "<", b"MI": ">"}.get(file.read(_MAT_HEADER_BYTES)[-2:]), 0
        while order and len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            end, stream = file.tell() + length, zlib.decompressobj()
            while kind == _MAT_COMPRESSED and (piece := file.read(min(_PIECE_BYTES, end - file.tell()))):
                size += len(stream.decompress(piece))
                require_unpacked_size(path, size)
            file.seek(end)
