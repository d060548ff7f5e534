"""Readings before any fit: what they hold, and over what range."""

import numpy as np

from magmapper.maps.summary import CHANNEL_NAMES
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.measurement.model import MAGNITUDE, channel_values, measured_channels
from magmapper.physics.readings import Readings
from magmapper.physics.units import field_unit, lengths_text

_ROLE_TEXTS = {
    "map": "for the fit",
    "check": "held out to test it",
    "reference": "revisits of one point to follow drift",
}


def channel_name(readings: Readings, channel: int) -> str:
    """What a reading's value in this channel is. Those of a probe that turns lie along its own axes."""
    if readings.orientation is None or channel == MAGNITUDE:
        return CHANNEL_NAMES[channel]
    return f"B along the probe's {AXES[channel]} axis"


def reading_counts(readings: Readings) -> str:
    counts = {text: int(np.sum(readings.roles == role)) for role, text in _ROLE_TEXTS.items()}
    return ", ".join(f"{count:,} {text}" for text, count in counts.items() if count)


def values_read(readings: Readings) -> dict[str, Array]:
    """By name, (n,) in µT: first |B| if all of the vector was read, and then each value that was."""
    values = channel_values(readings)
    read = {channel_name(readings, channel): values[:, channel] for channel in measured_channels(readings)}
    if np.isnan(strengths := np.linalg.norm(values[:, :MAGNITUDE], axis=1)).all():
        return read
    components = dict(zip(CHANNEL_NAMES, readings.field_uT.T, strict=False))
    return {"|B|": np.fmax(strengths, values[:, MAGNITUDE])} | components


def spans(readings: Readings, wanted: str | None) -> list[tuple[str, str]]:
    """The range of each of `values_read`, to the fourth digit of that range."""
    rows = []
    for name, values in values_read(readings).items():
        unit = field_unit(values, wanted)
        ends = unit.of([np.nanmin(values), np.nanmax(values)])
        rows.append((f"{name} as read", f"{lengths_text(ends, np.ptp(ends) or 1.0, ' to ')} {unit.symbol}"))
    return rows
