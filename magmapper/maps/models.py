"""What a fitting method hands to a field map, and the form that the linear methods share."""

import json
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from magmapper.maps.blocks import in_blocks
from magmapper.physics.arrays import Array
from magmapper.physics.fields import coil_modes, dipoles, misalignment, poles, windows  # noqa: F401 (a map file may name them)
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.sums import combined, combined_gradients

_POINTS_PER_JOB = 8192


class FieldModel(Protocol):
    """Takes any number of (n, 3) points in mm, in bounded memory."""

    kind: ClassVar[str]

    def field(self, points: Array) -> Array:
        """(n, 3) in µT."""

    def gradient(self, points: Array) -> Array:
        """(n, 3, 3) in µT/mm: [n, i, j] is ∂Bᵢ/∂xⱼ."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Numbers or text, under names without a slash."""

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self: ...


@dataclass(frozen=True, eq=False)
class Expansion:
    """A weighted sum of basis fields."""

    kind: ClassVar[str] = "expansion"
    bases: tuple[Basis, ...]
    coefficients: Array
    error_modes: Array | None = None
    """F, where F Fᵀ is the covariance of the coefficients."""

    def field(self, points: Array) -> Array:
        def at(part: slice) -> Array:
            return self.combine(points[part], self.coefficients[:, None])[..., 0]

        return in_blocks(at, (len(points), 3), _POINTS_PER_JOB, "Evaluating the field")

    def gradient(self, points: Array) -> Array:
        def at(part: slice) -> Array:
            return combined_gradients(self.bases, points[part], self.coefficients[:, None])[..., 0]

        return in_blocks(at, (len(points), 3, 3), _POINTS_PER_JOB, "Evaluating the gradient")

    def combine(self, points: Array, coefficients: Array) -> Array:
        """(n, 3, m): the fields for (size, m) coefficients."""
        return combined(self.bases, points, coefficients)

    def to_arrays(self) -> dict[str, np.ndarray]:
        described = json.dumps([basis.to_stored() for basis in self.bases])
        errors = {} if self.error_modes is None else {"error_modes": self.error_modes}
        return {"bases": np.array(described), "coefficients": self.coefficients, **errors}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        described = json.loads(str(arrays["bases"]))
        bases = tuple(map(Basis.from_stored, described))
        return cls(bases, arrays["coefficients"], arrays.get("error_modes"))
