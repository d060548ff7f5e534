"""The largest table that is read."""

from pathlib import Path

from magmapper.errors import InputError
from magmapper.files.atomic import require_file

MAX_BYTES = 1_500_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 500
MAX_CELLS = 150_000_000
"""Each takes eight bytes once it is read, however few it takes in the file."""
MAX_TITLE_LINES = 1000
MAX_LINE_LENGTH = 20_000
MAX_FILES = 200
MAX_PROBES = 200


def require_unpacked_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than {MAX_BYTES:,} bytes, the limit for a table.")


def require_cells(path: Path, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"{path} holds more than {MAX_CELLS:,} cells, the limit for a table.")


def require_table_file(path: Path) -> None:
    require_file(path)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path} has {size:,} bytes, and the limit for a table is {MAX_BYTES:,}.")
