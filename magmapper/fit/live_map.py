"""The map of a scan that is still running."""

from magmapper.errors import InputError
from magmapper.fit.checks.findings import KINDS
from magmapper.fit.reconstruction import reconstruct
from magmapper.fit.selecting import at_setting, setting_names
from magmapper.maps.field_map import FieldMap
from magmapper.maps.slices import middle_mm
from magmapper.physics.arrays import spread_sample
from magmapper.physics.readings import Readings

MOST_LIVE_READINGS = 150
"""So that a live map takes no longer, and no more memory, as a long scan goes on."""


def live_map(readings: Readings) -> FieldMap | None:
    """None until the readings span enough to show. Faults are judged once the scan has ended."""
    if not len(readings):
        return None
    # Where the coil settings take turns at each point, following them would make the map flicker.
    setting = readings.setting[-1 if len(set(readings.setting[-4:])) == 1 else 0]
    name = readings.context.settings[setting].name if len(setting_names(readings)) > 1 else None
    readings = at_setting(readings, name)
    try:
        some = readings.select(spread_sample(len(readings), MOST_LIVE_READINGS))
        field_map = reconstruct(some, setting=name, accept=KINDS)
        middle_mm(field_map)  # which refuses the sliver that the first legs of a sweep enclose
    except InputError:
        return None
    return field_map
