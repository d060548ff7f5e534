"""Work on many points: in bounded memory, on every core, and with progress."""

from collections.abc import Callable

import numpy as np

from magmapper.physics.arrays import Array, chunks
from magmapper.physics.cores import in_parallel
from magmapper.progress import each

JOBS_AT_ONCE = 32
"""Handed to the cores between two counts of the progress."""


def in_blocks(work: Callable[[slice], Array], shape: tuple[int, ...], block: int, title: str) -> Array:
    """An array of `shape`, of which `work` gives up to `block` rows at a time."""
    result, parts = np.empty(shape), list(chunks(shape[0], block))

    def fill(part: slice) -> None:
        result[part] = work(part)

    for some in each(list(chunks(len(parts), JOBS_AT_ONCE)), title):
        in_parallel(fill, parts[some])
    return result
