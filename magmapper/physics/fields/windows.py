"""Fields that hold in one box, and fade out across its faces.

Across each face the weight falls from 1 to 0 as s(t) = t³ (10 − 15 t + 6 t²). Since s(t) + s(1 − t) = 1, the
windows of boxes that fill space sum to 1 (a partition of unity). A sum of windowed fields Bₖ is smooth, and
misses Maxwell's equations only by ∇w times the difference of two neighbours, where both hold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from magmapper.physics.arrays import Array, Indices, Vector
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.sums import combined, combined_gradients
from magmapper.physics.priors import FieldScale, Prior


@dataclass(frozen=True, eq=False)
class Windowed(Basis):
    """The members of `bases`, times the window of a box whose faces are blurred by `band_mm` each way."""

    kind = "windowed"
    bases: tuple[Basis, ...]
    low_mm: Vector
    high_mm: Vector
    band_mm: float

    @property
    def size(self) -> int:
        return sum(basis.size for basis in self.bases)

    @property
    def length_mm(self) -> float:
        return min(self.band_mm, *(basis.length_mm for basis in self.bases if basis.size > 1))

    def support(self, points: Array) -> Indices:
        return np.flatnonzero((self._depths(points) > -1).all(axis=1))

    def _depths(self, points: Array) -> Array:
        """(n, 3) within the box along each axis, in bands."""
        return np.minimum(points - self.low_mm, self.high_mm - points) / self.band_mm

    def fields(self, points: Array) -> Array:
        return self._faded(points, lambda at: np.concatenate([one.fields(at) for one in self.bases], axis=2))

    def combine(self, points: Array, coefficients: Array) -> Array:
        return self._faded(points, lambda at: combined(self.bases, at, coefficients))

    def gradients(self, points: Array, coefficients: Array) -> Array:
        """The blend of the gradients, which has no divergence and no curl. The window's slope is left out."""
        return self._faded(points, lambda at: combined_gradients(self.bases, at, coefficients))

    def _faded(self, points: Array, function: Callable[[Array], Array]) -> Array:
        """Outside its window, a field is not worked out: its poles may lie there."""
        t = np.minimum((self._depths(points[within := self.support(points)]) + 1) / 2, 1)
        own = function(points[within])
        values = np.zeros((len(points), *own.shape[1:]))
        values[within] = (own.T * np.prod(t**3 * (10 - 15 * t + 6 * t**2), axis=1)).T
        return values

    def prior(self, scale: FieldScale) -> Prior:
        return Prior.joined([basis.prior(scale) for basis in self.bases])

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"bases": [basis.to_stored() for basis in self.bases]}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {"bases": tuple(map(Basis.from_stored, stored["bases"]))}
        return cls(**stored | typed)
