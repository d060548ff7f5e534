"""Field lines, for pictures.

A line follows dr/ds = B / |B/h|, where h is the volume's half size, so that a step is the same share of the
volume in any direction and a long bore takes no more steps than a cube. It is integrated by the midpoint
rule, and ends where the map does, or after a fixed length: a closed line is not recognised as one.
"""

import numpy as np

from magmapper.maps.slices import Source
from magmapper.physics.arrays import Array

STEP = 0.025
"""Of the half size: a line of the volume's own curvature then strays by well under a pixel."""
MOST_STEPS = 120
"""Each way. It crosses the volume one and a half times."""


def field_lines(source: Source, seeds_mm: Array) -> list[Array]:
    """A (k, 3) line in mm, running with the field, through each of the (n, 3) seeds that the map covers."""
    seeds, half_mm = seeds_mm[source.covers(seeds_mm)], source.volume.half_size_mm
    way = np.repeat([-STEP, STEP], len(seeds))[:, None]
    trail = np.full((MOST_STEPS + 1, 2 * len(seeds), 3), np.nan)
    trail[0], going = np.tile(seeds, (2, 1)), np.arange(2 * len(seeds))

    def step_from(points: Array) -> Array:
        field = source.field(points, extrapolate=True)
        size = np.linalg.norm(field / half_mm, axis=1, keepdims=True)
        return way[going] * np.nan_to_num(field) / np.where(size > 0, size, np.inf)

    for index in range(MOST_STEPS):
        if not len(going):
            break
        here = trail[index, going]
        there = here + step_from(here + step_from(here) / 2)
        is_covered = source.covers(there)
        going = going[is_covered]
        trail[index + 1, going] = there[is_covered]
    whole = np.concatenate([trail[:0:-1, : len(seeds)], trail[:, len(seeds) :]]).transpose(1, 0, 2)
    return [line[np.isfinite(line[:, 0])] for line in whole]
