"""What a comparison says of each of its two sides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from magmapper.analysis.design import Design
from magmapper.analysis.difference import Difference
from magmapper.analysis.moved_model import MovedModel
from magmapper.maps.field_map import FieldMap
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import Array
from magmapper.physics.units import field_text

_FILLING_POINTS = 8192


@dataclass(frozen=True, kw_only=True)
class Compared:
    """A map, or a model, for which `method` is None."""

    name: str
    description: str
    simulated: bool = False
    method: str | None = None
    field_of: str | None = None
    points: int | None = None
    held_out: Mapping[str, Any] | None = None
    cross_validated_uT: float | None = None
    std_uT: float | None = None
    """Its rms standard error over the region compared."""
    allowance_uT: float | None = None
    """What stands in for error bars: a map's tested error, or a table's error of interpolation."""
    has_sensor_errors: bool = False
    shared_percent: float
    """How much of its region was compared."""

    @property
    def is_tested(self) -> bool:
        """Whether it is a map of whose errors something is known."""
        return self.method is not None and (self.std_uT, self.allowance_uT) != (None, None)

    def text(self, unit: str | None = None) -> str:
        """One sentence."""

        def size(error_uT: float) -> str:
            return f"{field_text(error_uT, None, unit, 3)} rms"

        if self.method is None:
            error = f", interpolated to {size(self.allowance_uT)}" if self.allowance_uT else ""
            return f"{self.name}: {self.description}{error}."
        tested = "no held-out points"
        if self.held_out:
            tested = f"error at {self.held_out['points']} held-out points {size(self.held_out['rms_uT'])}"
        elif self.cross_validated_uT is not None:
            tested += f", cross-validated error {size(self.cross_validated_uT)}"
        return f"{self.name}: {self.description}; {tested}; {self.shared_percent:.0f} % of it compared."


def describe(
    name: str,
    side: FieldMap | Design,
    placed: FieldMap | Design | MovedModel,
    points: Array,
    shared_mm3: float,
    difference: Difference,
) -> Compared:
    """`placed` is `side` after any alignment, and `points` fill the region compared."""
    volume = side.volume
    covered_mm3 = volume.content_mm3 * side.covers(volume.even_points(_FILLING_POINTS)).mean()
    shared_percent = min(100.0, float(100 * shared_mm3 / covered_mm3))
    if isinstance(side, Design):
        assert not isinstance(placed, FieldMap)
        return Compared(
            name=name,
            description=side.description,
            allowance_uT=placed.error_uT(points),
            shared_percent=shared_percent,
        )
    summary, count = side.summary, int(np.sum(side.readings.roles == "map"))
    held_out, field_of = summary.get("held_out"), summary.get("field_of")
    tested_uT = held_out["rms_uT"] if held_out else summary.get("cross_validated_uT")
    readings = "SIMULATED readings" if side.simulated else "readings"
    return Compared(
        name=name,
        description=", ".join(filter(None, [f"{side.method} fit of {count} {readings}", field_of])),
        simulated=side.simulated,
        method=side.method,
        field_of=field_of,
        points=count,
        held_out=held_out,
        cross_validated_uT=summary.get("cross_validated_uT"),
        std_uT=rms_length(difference.std_of(placed, points)) if side.has_std else None,
        allowance_uT=None if side.has_std else tested_uT,
        has_sensor_errors=side.has_std and any(vars(side.readings.context.common_errors).values()),
        shared_percent=shared_percent,
    )


def shared_readings(a: FieldMap, b: FieldMap) -> int:
    """Fitted readings with the same values, or from the same rows of one file however it was read."""
    fitted = [field_map.readings.select(field_map.readings.roles == "map") for field_map in (a, b)]
    checksums = [readings.context.source.get("sha256") for readings in fitted]
    if checksums[0] and checksums[0] == checksums[1]:
        keys = [np.c_[readings.rows, readings.setting] for readings in fitted]
    else:
        strengths = [np.zeros(len(own)) if own.magnitude_uT is None else own.magnitude_uT for own in fitted]
        # Single precision lets a copy that went through a text file match.
        keys = [
            np.nan_to_num(np.c_[own.positions_mm, own.field_uT, strength]).astype(np.float32)
            for own, strength in zip(fitted, strengths, strict=True)
        ]
    first, second = (np.ascontiguousarray(key + 0).view(f"V{key[0].nbytes}").ravel() for key in keys)
    return int(np.isin(first, second).sum())
