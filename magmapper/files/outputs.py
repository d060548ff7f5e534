"""The guard that keeps results from being written over measurements."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from magmapper.errors import InputError
from magmapper.files import hdf5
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
    holds_scan = output.suffix == ".journal" or Path(f"{output}.journal").exists()
    with suppress(InputError):
        holds_scan = holds_scan or hdf5.format_of(output) == hdf5.SCAN_FORMAT
    if holds_scan:
        raise InputError(f"{output} holds a scan, and scans are never overwritten. Choose another name.")
