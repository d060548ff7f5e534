"""The guard that keeps results from being written over measurements."""

from contextlib import suppress
from pathlib import Path

from magmapper.errors import InputError
from magmapper.files import hdf5


def protect_measurements(output: Path, *inputs: Path) -> None:
    """Refuse an output path that is a scan, finished or not, or one of the command's own inputs."""
    if output.exists() and any(source.exists() and output.samefile(source) for source in inputs):
        raise InputError(f"{output} is also the input. Choose another name for the output.")
    holds_scan = output.suffix == ".journal" or output.with_name(output.name + ".journal").exists()
    with suppress(InputError):
        holds_scan = holds_scan or hdf5.format_of(output) == hdf5.SCAN_FORMAT
    if holds_scan:
        raise InputError(f"{output} holds a scan, and scans are never overwritten. Choose another name.")
