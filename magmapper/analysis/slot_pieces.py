"""Shim magnets: what a slot can hold, its field, and how real pieces scatter about that.

A piece of moment m, at the distance d along the unit vector n, gives B = (µ₀ / 4π) (3 n (n · m) − m) / d³.
Its field along u is therefore g · m, where g is the field of a unit moment along u. The pieces are taken to
be rigid: they do not change the magnet's own magnetisation, or one another's.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import AXES, Array, chunks, rotation_matrix, unit_vectors
from magmapper.physics.fields.coils import MU0_OVER_4PI, dipole_fields
from magmapper.progress import pulse

_PAIRS_AT_ONCE = 100_000
_MOST_STEPS = 72


@dataclass(frozen=True)
class Piece:
    """A shape, magnetised along its last dimension. Its second edge lies along the `axis` where it can."""

    shape: str = "dipole"
    size_mm: tuple[float, ...] = ()
    axis: int = 2

    @classmethod
    def of(cls, text: str | None, axis: int) -> "Piece":
        """From dipole, cube=6, cuboid=6x6x3 or cylinder=6x3."""
        shape, _, sizes = (text or "dipole").lower().replace(" ", "").partition("=")
        words = re.split("[x×]", sizes) if sizes else []
        is_sized = all(re.fullmatch(r"\d+\.?\d*|\.\d+", word) and float(word) for word in words)
        if len(words) != {"dipole": 0, "cube": 1, "cylinder": 2, "cuboid": 3}.get(shape) or not is_sized:
            raise InputError(
                "A piece is dipole, cube=6, cuboid=6x6x3 or cylinder=6x3 (diameter by height), in mm and "
                f"magnetised along its last size; not {text!r}."
            )
        return cls(shape, tuple(map(float, words * 3 if shape == "cube" else words)), axis)

    def fields(self, positions_mm: Array, moments_Am2: Array, points: Array) -> Array:
        """(k, n, 3) in µT, of pieces with (k, 3) places and moments."""
        fields, filled = np.zeros((len(positions_mm), *points.shape)), np.flatnonzero(moments_Am2.any(axis=1))
        for part in chunks(len(filled), _PAIRS_AT_ONCE // max(len(points), 1) + 1):
            pulse()
            at, moments = positions_mm[filled[part]], moments_Am2[filled[part]]
            own = (
                self._shaped(at, moments, points)
                if self.size_mm
                else dipole_fields(at, moments[:, None], points)
            )
            fields[filled[part]] = own
        return fields

    def _shaped(self, positions_mm: Array, moments_Am2: Array, points: Array) -> Array:
        import magpylib

        along = unit_vectors(moments_Am2)
        first = np.cross(np.eye(3)[self.axis], along)
        is_axial = np.linalg.norm(first, axis=1, keepdims=True) < 1e-6
        first = unit_vectors(np.where(is_axial, np.eye(3)[self.axis - 2], first))
        frames = np.stack([first, np.cross(along, first), along], axis=2)
        is_round, size = self.shape == "cylinder", np.array(self.size_mm)
        content_mm3 = size.prod() * (np.pi / 4 * size[0] if is_round else 1)
        # Only ratios of lengths matter, so Magpylib may take mm for its metres.
        body = (magpylib.magnet.Cylinder if is_round else magpylib.magnet.Cuboid)(
            dimension=size, polarization=(0, 0, 1)
        )
        local = (points - positions_mm[:, None]) @ frames
        polarisations_uT = 4 * np.pi * MU0_OVER_4PI * np.linalg.norm(moments_Am2, axis=1) / content_mm3
        return polarisations_uT[:, None, None] * body.getB(local).reshape(local.shape) @ frames.mT


@dataclass(frozen=True)
class Scatter:
    """Standard deviations of a piece: in strength as a share, and of its turn about each axis in radians."""

    strength: float
    angle: float

    def variance(self, couplings: Array, moments_Am2: Array) -> Array:
        """(k, options, n) of the field, from g as (k, n, 3) and (k, options, 3) moments."""
        along = (moments_Am2 @ couplings.mT) ** 2
        whole = np.vecdot(moments_Am2, moments_Am2)[..., None] * np.vecdot(couplings, couplings)[:, None]
        return self.strength**2 * along + self.angle**2 * (whole - along).clip(0)

    def modes(self, moments_Am2: Array) -> Array:
        """(k, 4, 3): errors of the (k, 3) moments, each with a standard normal weight."""
        turns = np.cross(np.eye(3), moments_Am2[:, None])
        return np.concatenate([self.strength * moments_Am2[:, None], self.angle * turns], axis=1)


def options_of(
    moments_Am2: Array, states: Sequence[float] | str | None, turn: str | None, steps: int | None
) -> Array:
    """(slots, options, 3): the moments that each slot can hold."""
    if (turn is None) != (steps is None) or (
        turn and (turn not in tuple(AXES) or steps not in range(2, _MOST_STEPS + 1))
    ):
        raise InputError(f"Turned pieces need both an axis, x, y or z, and 2 to {_MOST_STEPS} steps.")
    given = ((0, 1) if turn else (-1, 0, 1)) if states is None else states
    try:
        factors = np.unique(
            np.array(given.replace("−", "-").split(",") if isinstance(given, str) else given, float)
        )
    except ValueError:
        factors = np.zeros(0)
    if not (factors.any() and np.isfinite(factors).all()):
        raise InputError(
            f"The states are numbers that multiply a slot's moment, such as -1,0,1; not {states!r}."
        )
    if not moments_Am2.any(axis=1).all():
        raise InputError(
            f"Slot {np.argmin(moments_Am2.any(axis=1)) + 1} has no moment. A table of slots gives each the "
            "moment of its piece in state 1, even if it is now empty."
        )
    if not (turn and steps):
        return factors[:, None] * moments_Am2[:, None]
    axis = np.eye(3)[AXES.index(turn)]
    if factors.min() < 0 or not np.cross(axis, moments_Am2).round(12).any():
        raise InputError("Turned pieces take no negative state, and their moments must lie across the axis.")
    turns = np.array([rotation_matrix(2 * np.pi * step / steps * axis) for step in range(steps)])
    each = np.concatenate([factor * (turns if factor else turns[:1]) for factor in factors])
    return np.einsum("oij,kj->koi", each, moments_Am2)
