"""What a map's readings measured, and where.

One axis leaves the other components open, and a plane leaves open what lies beside it. Their errors are then
so large that they would hide any difference, and outweigh any goal. So both are left out of the count.
"""

from dataclasses import dataclass

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.extent import Extent
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import COMPONENTS, component_name
from magmapper.physics.arrays import AXES, Array, unit_vectors
from magmapper.physics.fields.symmetry import Symmetry

VECTOR = tuple(AXES)


def measured_components(source: object) -> tuple[str, ...]:
    """Of x, y, z and strength, which the whole vector implies. A model has them all."""
    if not isinstance(source, FieldMap):
        return COMPONENTS
    readings, is_read = source.readings, ~np.isnan(source.readings.values_uT)
    along = np.eye(3) if readings.orientation is None else readings.orientation
    is_seen = np.abs(along * is_read[:, None]).max(axis=(0, 2)) > 0.5
    if (axis := Symmetry.of(readings.context.symmetry).axis) is not None:
        is_seen[np.arange(3) != axis] = np.delete(is_seen, axis).any()
    has_strength = is_seen.all() or readings.magnitude_uT is not None
    return tuple(name for name, own in zip(COMPONENTS, [has_strength, *is_seen], strict=True) if own)


def require_direction(source: object, needer: str) -> None:
    """Refuse a map of |B| whose direction is the fit's guess."""
    if isinstance(source, FieldMap) and any(
        one["kind"] == "direction" for one in source.summary.get("findings", ())
    ):
        raise InputError(
            f"This map measured |B| alone, so the field's direction is a guess, and {needer} depend on it. "
            "Make the map again with the direction stated, sign included, as in `reconstruct --direction x`."
        )


def to_count(components: tuple[str, ...]) -> tuple[str, ...]:
    """The axes among `components`, or |B| if there is nothing else."""
    return tuple(name for name in components if name in VECTOR) or components


def components_text(components: tuple[str, ...]) -> str:
    """Such as "Bx and Bz"."""
    return "the field vector" if components == VECTOR else " and ".join(map(component_name, components))


@dataclass(frozen=True)
class Counted:
    """Takes fields to vectors that hold only what counts, so that they can be subtracted and drawn."""

    components: tuple[str, ...] = VECTOR
    along: tuple[float, ...] = (1.0, 0.0, 0.0)
    """The direction that |B| is given: the axis nearest to the field."""

    @classmethod
    def of(cls, components: tuple[str, ...], field_uT: Array) -> "Counted":
        """`field_uT` is (3,), and typical of the field."""
        axis = np.abs(field_uT).argmax()
        return cls(components, tuple(np.eye(3)[axis] * np.copysign(1, field_uT[axis])))

    @property
    def is_strength(self) -> bool:
        """Whether it is |B| that counts."""
        return self.components == ("strength",)

    @property
    def axes(self) -> Array:
        """(components, 3): the direction of each."""
        if self.is_strength:
            return np.array([self.along])
        return np.eye(3)[[AXES.index(name) for name in self.components]]

    def part(self, fields: Array, mean: Array | None = None) -> Array:
        """(..., 3). Draws need their `mean`, since |B| is taken to first order about it."""
        if not self.is_strength:
            return fields if self.components == VECTOR else fields * self.axes.sum(axis=0)
        return np.vecdot(fields, unit_vectors(fields if mean is None else mean))[..., None] * self.axes[0]


def onto_readings(source: object, points: Array) -> tuple[Array, str]:
    """(n, 3) `points`, moved onto the "plane" or "line" that a map's readings lie in. If neither, ""."""
    if not isinstance(source, FieldMap):
        return points, ""
    extent = Extent.of(source.readings)
    heights = (points - extent.points.mean(axis=0)) @ extent.across.T
    return points - heights @ extent.across, ("", "plane", "line")[len(extent.across)]
