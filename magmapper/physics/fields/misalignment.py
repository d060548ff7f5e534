"""How a field changes when its magnet is a little out of place.

Moved by s, and turned by the small vector ω about c, the field B becomes

    B + ω × B − ((s + ω × (r − c)) · ∇) B,

which is source-free too. A prior that favours some symmetry about the stage's axes needs these six fields,
or else a magnet that is askew would pass for a tilted probe.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from magmapper.physics.arrays import Array, Vector, as_triple, rotation_matrix
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.sums import combined, combined_gradients
from magmapper.physics.priors import FieldScale, Prior

TYPICAL_TURN = 0.01
"""In radians, and of a shift as a share of the reach: that of a magnet which was lined up with care."""
_STEP = 1e-3
"""Of a typical move."""


@dataclass(frozen=True, eq=False)
class Misalignment(Basis):
    """The typical shifts and turns about `center_mm` of the field that `coefficients` give in `bases`."""

    kind = "misalignment"
    bases: tuple[Basis, ...]
    coefficients: Array
    center_mm: Vector
    reach_mm: float
    is_free: tuple[bool, ...] = (True,) * 6
    """Which of the shifts along, and then the turns about, each axis may occur."""

    @property
    def size(self) -> int:
        return 6

    @property
    def length_mm(self) -> float:
        return min(basis.length_mm for basis in self.bases)

    def fields(self, points: Array) -> Array:
        field = combined(self.bases, points, self.coefficients[:, None])[..., 0]
        gradient = combined_gradients(self.bases, points, self.coefficients[:, None])[..., 0]
        turned, moved = (
            np.cross(np.eye(3), vectors[:, None]).transpose(0, 2, 1)
            for vectors in (field, points - self.center_mm)
        )
        return TYPICAL_TURN * np.concatenate([-self.reach_mm * gradient, turned - gradient @ moved], axis=2)

    def gradients(self, points: Array, coefficients: Array) -> Array:
        """By central differences along as few moves as span the sums."""
        moves, shares = np.linalg.qr(coefficients)
        changes = np.zeros((len(points), 3, 3, len(shares)))
        for (index, move), step in product(enumerate(moves.T), (_STEP, -_STEP)):
            moved = [self.applied(basis, step * move) for basis in self.bases]
            changes[..., index] += (
                combined_gradients(moved, points, self.coefficients[:, None])[..., 0] / step
            )
        return changes @ shares / 2

    def applied(self, basis: Basis, weights: Array) -> "Moved":
        """`basis`, moved in earnest as these (6,) weights say."""
        shift_mm, turn = TYPICAL_TURN * self.reach_mm * weights[:3], TYPICAL_TURN * weights[3:]
        shift_mm += self.center_mm - rotation_matrix(turn) @ self.center_mm
        return Moved(basis, as_triple(turn), as_triple(shift_mm))

    def farthest_mm(self, points: Array, weights: Array) -> float:
        """The most that these weights move any of the (n, 3) points."""
        moves = self.reach_mm * weights[:3] + np.cross(weights[3:], points - self.center_mm)
        return TYPICAL_TURN * float(np.linalg.norm(moves, axis=1).max())

    def prior(self, scale: FieldScale) -> Prior:
        """Fixed: on a mirror plane some are all but unseen, and a wider one lets them pass for detail."""
        return Prior.of(np.where(self.is_free, 0, -np.inf), np.zeros(self.size))

    def to_dict(self) -> dict[str, Any]:
        bases = [basis.to_stored() for basis in self.bases]
        return vars(self) | {"bases": bases, "coefficients": self.coefficients.tolist()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        bases = tuple(map(Basis.from_stored, stored["bases"]))
        typed: dict[str, Any] = {name: tuple(stored[name]) for name in ("center_mm", "is_free")}
        typed |= {"bases": bases, "coefficients": np.array(stored["coefficients"])}
        return cls(**stored | typed)


@dataclass(frozen=True, eq=False)
class Moved(Basis):
    """The members of `basis`, turned by the rotation vector `turn_rad` about the origin and then shifted."""

    kind = "moved"
    basis: Basis
    turn_rad: Vector
    shift_mm: Vector

    @property
    def size(self) -> int:
        return self.basis.size

    @property
    def length_mm(self) -> float:
        return self.basis.length_mm

    @cached_property
    def _turn(self) -> Array:
        return rotation_matrix(self.turn_rad)

    def _unmoved(self, points: Array) -> Array:
        return (points - self.shift_mm) @ self._turn

    def fields(self, points: Array) -> Array:
        return self._turn @ self.basis.fields(self._unmoved(points))

    def combine(self, points: Array, coefficients: Array) -> Array:
        return self._turn @ self.basis.combine(self._unmoved(points), coefficients)

    def gradients(self, points: Array, coefficients: Array) -> Array:
        unmoved = self.basis.gradients(self._unmoved(points), coefficients)
        return np.einsum("ia,nabm,jb->nijm", self._turn, unmoved, self._turn, optimize=True)

    def along(self, places: Array, directions: Array) -> Array:
        return self.basis.along(self._unmoved(places), directions @ self._turn)

    def prior(self, scale: FieldScale) -> Prior:
        return self.basis.prior(scale)

    def to_dict(self) -> dict[str, Any]:
        return {"basis": self.basis.to_stored(), "turn_rad": self.turn_rad, "shift_mm": self.shift_mm}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(Basis.from_stored(stored["basis"]), tuple(stored["turn_rad"]), tuple(stored["shift_mm"]))
