"""The figures that follow from a map's summary."""

from math import hypot, inf

import numpy as np

from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import Array

CHANNEL_NAMES = ("Bx", "By", "Bz", "|B|")
_COMPONENTS = CHANNEL_NAMES[:3]
_LEFT_OPEN = 10
"""An error that is this many times that of what was measured comes from the prior, not from the readings."""


def rms_length(vectors: Array, weights: Array | None = None) -> float:
    """Of the rows of an (n, k) array."""
    return float(np.sqrt(np.average(np.sum(vectors**2, axis=1), weights=weights)))


def map_error_uT(summary: Summary) -> float:
    """The rms standard error of what was measured. Zero if the method gives none."""
    if not (budget := summary.get("error_budget_uT")):
        return 0.0
    whole = hypot(*(size or 0 for size in budget.values()))
    return summary["measured_error_uT"] if measured_part(summary) else whole


def measured_part(summary: Summary) -> str:
    """Such as "Bx, Bz" or "|B|". Empty if all three components were measured."""
    measured = summary.get("measured", _COMPONENTS)
    return "" if set(_COMPONENTS) <= set(measured) else ", ".join(measured)


def open_above_uT(summary: Summary) -> float:
    """The standard error beyond which a part of the field counts as not measured."""
    return (_LEFT_OPEN * map_error_uT(summary) if measured_part(summary) else 0) or inf


def error_budget_uT(summary: Summary) -> dict[str, float]:
    """The known errors by cause. Empty where a stored budget counts components that were left open."""
    known = {cause: size for cause, size in (summary.get("error_budget_uT") or {}).items() if size}
    return known if hypot(*known.values()) < open_above_uT(summary) else {}
