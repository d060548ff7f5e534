"""Each reading against the map, in the groups that a reviewer must keep apart."""

from typing import NamedTuple

import numpy as np

from magmapper.maps.field_map import FieldMap
from magmapper.physics.arrays import Array, Indices, spread_sample
from magmapper.physics.readings import Readings

MOST_PER_GROUP = 3000
"""More would blur a plot and barely change an rms."""
FITTED, HELD_OUT, REVISITS, OUTLIERS = "Fitted", "Held out", "Reference revisits", "Outliers"


class Group(NamedTuple):
    name: str
    total: int
    sample: Readings
    """All of the group, or `MOST_PER_GROUP` of it at random."""
    order: Indices
    """Each one's place among all the readings, from 1."""
    residuals_uT: Array
    """(n, 4) along the probe's three axes and in |B|, with NaN where nothing was measured."""

    @property
    def sizes_uT(self) -> Array:
        """(n,) the lengths of the residuals."""
        return np.sqrt(np.nansum(self.residuals_uT**2, axis=1))


def residual_groups(field_map: FieldMap) -> dict[str, Group]:
    """Only the groups that have readings."""
    readings = field_map.readings
    named = [row for one in field_map.summary["findings"] if one["kind"] == "outlier" for row in one["rows"]]
    is_map = readings.roles == "map"
    is_outlier = is_map & np.isin(readings.rows, named)
    if readings.context.runs and is_outlier.any():
        # Each file has a row of that number, and the outlier is that which misses most.
        named_too = np.flatnonzero(is_outlier)
        sizes = np.nansum(field_map.misses(readings.select(named_too)) ** 2, axis=1)
        worst_first = named_too[np.argsort(-sizes)]
        first_of_each = np.unique(readings.rows[worst_first], return_index=True)[1]
        is_outlier = np.isin(np.arange(len(readings)), worst_first[first_of_each])
    members = {
        FITTED: is_map & ~is_outlier,
        REVISITS: readings.roles == "reference",
        HELD_OUT: readings.roles == "check",
        OUTLIERS: is_outlier,
    }
    groups = {}
    for name, is_member in members.items():
        if len(every := np.flatnonzero(is_member)):
            some = every[spread_sample(len(every), MOST_PER_GROUP)]
            sample = readings.select(some)
            groups[name] = Group(name, len(every), sample, some + 1, field_map.misses(sample))
    return groups
