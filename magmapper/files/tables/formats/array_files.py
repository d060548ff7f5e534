"""The arrays in a file of numpy, MATLAB, HDF5 or JSON, by their paths. Nothing is ever unpickled."""

import json
import math
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np

from magmapper.errors import InputError
from magmapper.files.tables.formats import nested
from magmapper.files.tables.limits import require_cells, require_unpacked_size

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".json", ".jsonl")
_MAT_HEADER_BYTES, _MAT_COMPRESSED = 128, 15
_PIECE_BYTES = 2**16
Variables = dict[str, np.ndarray]


def load_variables(path: Path) -> Variables:
    try:
        if h5py.is_hdf5(path):
            return _hdf5(path)
        return {".mat": _matlab, ".json": _json, ".jsonl": _json}.get(path.suffix.lower(), _numpy)(path)
    except InputError:
        raise
    except Exception as error:  # the loaders pass on whatever their parsers raise
        cause = "it holds Python objects" if re.search("pickle|Python objects", str(error)) else error
        raise InputError(f"{path} cannot be read as arrays of numbers: {cause}") from None


def _json(path: Path) -> Variables:
    text, has_lines = path.read_bytes(), path.suffix.lower() == ".jsonl"
    content = (
        [json.loads(line) for line in text.splitlines() if line.strip()] if has_lines else json.loads(text)
    )
    variables = dict(nested.arrays_in(content))
    require_cells(path, sum(values.size for values in variables.values()))
    return variables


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
    _require_small_when_unpacked(path)
    with TemporaryDirectory(prefix="magmapper-") as folder:
        script, copy = nested.__file__, Path(folder) / "arrays.npz"
        ending = subprocess.run([sys.executable, "-P", script, path.resolve(), copy], capture_output=True)
        if ending.returncode:
            raise InputError(f"{path} cannot be read as arrays of numbers: it is damaged, or no MATLAB file.")
        names, *arrays = _npz(copy, path).values()
    return dict(zip(names.tolist(), arrays, strict=True))


def _hdf5(path: Path) -> Variables:
    """Also netCDF 4, and MATLAB's version 7.3, which stores each array transposed and cells as references."""
    is_matlab, cells = path.suffix.lower() == ".mat", 0

    def content(one: Any) -> Any:
        nonlocal cells
        if isinstance(one, h5py.Group):
            return {
                _with_unit(name, one[name]): content(one[name])
                for name in one
                if name[0] != "#" and isinstance(one.get(name, getlink=True), h5py.HardLink)
            }
        if not isinstance(one, h5py.Dataset) or one.external or one.is_virtual or not one.size:
            return {}
        require_cells(path, cells := cells + _cell_count(one.shape, one.dtype))
        if one.attrs.get("MATLAB_empty") or b"not a netCDF variable" in np.bytes_(one.attrs.get("NAME", "")):
            return {}
        values = np.squeeze(one[()]).T if is_matlab else np.asarray(one[()])
        if one.attrs.get("MATLAB_class") == b"char":
            return "".join(map(chr, values.ravel()))
        if h5py.check_ref_dtype(one.dtype):
            return np.frompyfunc(lambda link: content(one.file[link]), 1, 1)(values)
        if values.dtype.names:
            return {name: values[name] for name in values.dtype.names}
        if values.dtype.kind not in "iuf":
            return values
        values = np.where(values == one.attrs.get("_FillValue", np.nan), np.nan, values)
        if len(users := one.attrs.get("REFERENCE_LIST", ())):  # the grids along which these ticks run
            shape, index = max(
                ((one.file[link].shape, n) for link, n in users), key=lambda use: math.prod(use[0])
            )
            require_cells(path, cells := cells + math.prod(shape))
            values = np.broadcast_to(values.reshape(-1, *[1] * (len(shape) - 1 - index)), shape)
        return values * one.attrs.get("scale_factor", 1) + one.attrs.get("add_offset", 0)

    with h5py.File(path, "r", locking=False) as file:
        return dict(nested.arrays_in(content(file)))


def _with_unit(name: str, member: Any) -> str:
    unit = next(iter(np.ravel(member.attrs.get("units", member.attrs.get("unit", "")))), "")
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return f"{name} ({unit.replace('.', ' ')})" if isinstance(unit, str) and unit else name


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
