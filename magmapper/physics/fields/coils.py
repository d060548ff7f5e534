"""Coil geometry and its Biot–Savart field."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from magmapper.physics.arrays import AXES, Array, Vector, as_triple, rotation_matrix

MU0_uT_mm_PER_A = 400 * np.pi
MU0_OVER_4PI = 1e8
"""For dipoles: in µT·mm³ per A·m²."""


@dataclass(frozen=True)
class Winding:
    """A thin circle or rectangle. A positive current makes a field along +`axis` at its centre."""

    center_mm: Vector
    axis: str
    size_mm: tuple[float, ...]
    """A circle's diameter, or a rectangle's two sides along the other axes in x, y, z order."""
    turns: float = 1.0
    tilt_rad: Vector = (0.0, 0.0, 0.0)
    """A rotation vector about the winding's centre."""

    def field_per_ampere(self, points: Array) -> Array:
        """(n, 3) in µT/A."""
        own_axes, sides = self._own_frame
        local = (points - self.center_mm) @ own_axes
        strength = _circle(local, sides[0] / 2) if len(sides) == 1 else _rectangle(local, sides)
        return MU0_uT_mm_PER_A * self.turns * strength @ own_axes.T

    def wire(self) -> Array:
        """Points along the wire, a degree apart."""
        own_axes, sides = self._own_frame
        angle = np.radians(np.arange(360))
        outline = np.c_[np.cos(angle), np.sin(angle)]
        if len(sides) == 2:
            outline /= np.abs(outline).max(axis=1, keepdims=True)
        return outline * sides / 2 @ own_axes.T[:2] + self.center_mm

    @cached_property
    def _own_frame(self) -> tuple[Array, tuple[float, ...]]:
        """The winding's axes as columns, and its sides along them. About y they come in the order z, x."""
        own_axes = rotation_matrix(self.tilt_rad) @ np.roll(np.eye(3), AXES.index(self.axis) + 1, axis=0)
        return own_axes, self.size_mm[::-1] if self.axis == "y" else self.size_mm


@dataclass(frozen=True)
class Coil:
    """Windings in series on one supply channel, usually a pair."""

    name: str
    windings: tuple[Winding, ...]

    @classmethod
    def pair(
        cls,
        name: str,
        axis: str,
        size_mm: tuple[float, ...],
        spacing_mm: float,
        turns: float,
        center_mm: Vector = (0.0, 0.0, 0.0),
    ) -> "Coil":
        step = np.eye(3)[AXES.index(axis)] * spacing_mm / 2
        winding = Winding(center_mm, axis, size_mm, turns)
        return cls(name, tuple(replace(winding, center_mm=as_triple(center_mm + s * step)) for s in (-1, 1)))

    def field_per_ampere(self, points: Array) -> Array:
        """(n, 3) in µT/A."""
        return np.sum([winding.field_per_ampere(points) for winding in self.windings], axis=0)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Coil":
        windings = (
            Winding(tuple(w["center_mm"]), w["axis"], tuple(w["size_mm"]), w["turns"], tuple(w["tilt_rad"]))
            for w in stored["windings"]
        )
        return cls(stored["name"], tuple(windings))


def dipole_field(points: Array, position_mm: Vector, moment_Am2: Vector) -> Array:
    """(n, 3) in µT."""
    from magpylib.core import dipole_Hfield

    moments_A_mm2 = np.broadcast_to(1e6 * np.array(moment_Am2), points.shape)
    return MU0_uT_mm_PER_A * dipole_Hfield(observers=points - position_mm, moments=moments_A_mm2)


def dipole_fields(positions_mm: Array, moments_Am2: Array, points: Array) -> Array:
    """(k, n, 3) in µT, at (n, 3) points, of k dipoles. The moments are (k, 1, 3), or one for each point."""
    # With the components first, each operation runs along the points. For many, that is twice as quick.
    away = np.ascontiguousarray(points.T)[:, None] - positions_mm.T[:, :, None]
    moments = np.moveaxis(np.broadcast_to(moments_Am2, (*away.shape[1:], 3)), -1, 0)
    inverse = 1 / np.einsum("ikn,ikn->kn", away, away)
    away *= 3 * inverse * np.einsum("ikn,ikn->kn", away, moments)
    away -= moments
    away *= MU0_OVER_4PI * inverse * np.sqrt(inverse)
    return np.moveaxis(away, 0, -1)


def _circle(points: Array, radius: float) -> Array:
    """H in A/mm of one ampere about z."""
    from magpylib.core import current_circle_Hfield

    x, y, z = points.T
    # Magpylib's kernel divides by the distance from the axis.
    distance = np.maximum(np.hypot(x, y), 1e-12 * radius)
    ones = np.ones(len(points))
    radial, _, axial = current_circle_Hfield(r0=radius * ones, r=distance, z=z, i0=ones)
    return np.c_[radial * x / distance, radial * y / distance, axial]


def _rectangle(points: Array, sides: tuple[float, ...]) -> Array:
    """H in A/mm of one ampere about z."""
    from magpylib.core import current_polyline_Hfield

    corners = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]) * [sides[0] / 2, sides[1] / 2, 0]
    count = len(points)
    segments = current_polyline_Hfield(
        observers=np.tile(points, (4, 1)),
        segments_start=np.repeat(corners, count, axis=0),
        segments_end=np.repeat(np.roll(corners, -1, axis=0), count, axis=0),
        currents=np.ones(4 * count),
    )
    return segments.reshape(4, count, 3).sum(axis=0)
