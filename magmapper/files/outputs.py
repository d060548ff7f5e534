"""The guard that keeps results from being written over measurements."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from magmapper.errors import InputError
from magmapper.files import hdf5
from magmapper.files.atomic import require_writable
from magmapper.files.checksum import sha256_if_readable


def protect_measurements(output: Path, *inputs: Path, source: Mapping[str, Any] | None = None) -> None:
    """Refuse an output path that is a scan, finished or not, or one of the command's own inputs.

    `source` is that of a map's readings. Their file is known by its content too, since the path that the map
    holds may be relative to another folder.
    """
    source = source or {}
    paths = (*inputs, Path(source.get("path", "")))
    if (output.exists() and any(path.exists() and output.samefile(path) for path in paths)) or (
        source.get("sha256") and source["sha256"] == sha256_if_readable(output)
    ):
        raise InputError(f"{output} is also the input. Choose another name for the output.")
    if (
        output.suffix.startswith(".journal")
        or Path(f"{output}.journal").exists()
        or _format_of(output) == hdf5.SCAN_FORMAT
    ):
        raise InputError(f"{output} holds a scan, and scans are never overwritten. Choose another name.")


def require_map_path(output: Path, *inputs: Path, source: Mapping[str, Any] | None = None) -> None:
    """A map replaces nothing but a map, so that a slip in its name costs no table, plan or calibration."""
    require_writable(output)
    protect_measurements(output, *inputs, source=source)
    if output.exists() and output.stat().st_size and _format_of(output) != hdf5.MAP_FORMAT:
        raise InputError(f"{output} exists, and is not a map. Choose another name.")


def _format_of(output: Path) -> str | None:
    try:
        return hdf5.format_of(output) if output.is_file() else None
    except InputError:
        raise InputError(f"{output} is unreadable: it may be a damaged scan. Choose another name.") from None
