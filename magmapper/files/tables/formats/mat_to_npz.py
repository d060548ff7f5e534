"""A script that saves a MATLAB file's arrays, those in its structs too, for numpy.

scipy's reader crashes the interpreter on some damaged files, so it gets a process of its own.
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.io import loadmat


def arrays_in(value: object, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Named as in MATLAB: scan.Bx, or runs(2).Bx."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from arrays_in(member, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list):
        for number, member in enumerate(value, 1):
            yield from arrays_in(member, f"{name}({number})")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "iufcU" and not name.startswith("__"):
        yield name, value


def convert(source: str, target: str) -> None:
    arrays = dict(arrays_in(loadmat(source, simplify_cells=True)))
    # By position, since a variable may be called as one of savez's own keywords.
    np.savez(target, np.array(list(arrays), dtype=str), *arrays.values())


if __name__ == "__main__":
    convert(*sys.argv[1:])
