"""Families of fields that satisfy Maxwell's equations exactly inside a volume, each with its prior.

The solid harmonics are the gradients of the regular solutions of Laplace's equation (Jackson, Classical
Electrodynamics, section 3.5):

    B = Σ cₗₘ R ∇Yₗₘ((r − centre) / R),    cₗₘ in µT.

A source at the distance D from the centre gives terms that fall as (R / D)ˡ. So the series converges fast
for far sources, and not at all where a source is nearer to the centre than the volume's farthest corner.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import Array, Indices, Mask, Vector, as_triple
from magmapper.physics.differences import central_gradient
from magmapper.physics.fields.harmonics import (
    degrees_and_orders,
    derivative_matrices,
    mirror_classes,
    solid_harmonics,
)
from magmapper.physics.fields.symmetry import Symmetry
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.priors import FieldScale, Prior

_DIFFERENCE_STEP = 2e-5
"""As a share of a basis's length. Truncation and rounding then each cost about 1e-10 of the gradient."""
_TYPICAL_DECAY = 0.5
"""From one degree to the next: that of sources twice as far from the centre as the volume reaches."""
_GRADIENT_SHARE = 0.3
"""The size of a gradient term as a share of the field's variation."""
_UNIFORM_WIDTH = 3.0
"""In units of the field's strength: wide enough not to pull on the mean field."""
_ROUGHLY_ALONG = 0.01
"""In radians: how far a field typically is from the direction stated for it. The evidence may raise that."""
_PIVOT_DEGREE = 3.0
"""Changes in the rate of decay leave this degree's size alone. It is about the best determined."""
_LEVEL, _DECAY, _BEND, _DEGREE = 4.0, 0.8, 1.5, 0.5
"""Spreads in log variance of the spectrum's level, its slope per degree, its curvature and each degree."""
_MIRROR_CLASS, _AXIAL_CLASS, _CLASS_DECAY = 2.0, 3.0, 0.15
"""Spreads in log variance of each symmetry class's own level, and of its own slope per degree."""
_ASYMMETRY, _ASYMMETRY_SPREAD = 3e-4, 4.0
"""The share by which a well-built magnet misses a stated symmetry, and the spread of its log variance."""


class Basis(ABC):
    """A set of source-free fields. Defining a subclass makes its `kind` known to map files."""

    kind: ClassVar[str]
    _kinds: ClassVar[dict[str, type["Basis"]]] = {}

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Basis._kinds[cls.kind] = cls

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of members."""

    @property
    @abstractmethod
    def length_mm(self) -> float:
        """About the distance over which the members change."""

    @abstractmethod
    def fields(self, points: Array) -> Array:
        """(n, 3, size): each member's field in µT at (n, 3) points in mm."""

    @abstractmethod
    def prior(self, scale: FieldScale) -> Prior:
        """What is believed of the members' weights before any reading."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """JSON values from which `from_dict` gives the same fields."""

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        return cls(**stored)

    def to_stored(self) -> list[Any]:
        """Its kind and `to_dict`, as a map file holds them."""
        return [self.kind, self.to_dict()]

    @staticmethod
    def from_stored(stored: list[Any]) -> "Basis":
        """The inverse of `to_stored`."""
        kind, values = stored
        return Basis.of_kind(kind).from_dict(values)

    @staticmethod
    def of_kind(kind: str) -> type["Basis"]:
        """The subclass that a map file names."""
        if kind not in Basis._kinds:
            raise InputError(f"The map uses the basis {kind!r}. Import the module that defines it first.")
        return Basis._kinds[kind]

    def support(self, points: Array) -> Indices:
        """Those of the (n, 3) points at which the members are not zero."""
        return np.arange(len(points))

    def combine(self, points: Array, coefficients: Array) -> Array:
        """(n, 3, m): the fields of the m sums whose (size, m) coefficients are given."""
        return (self.fields(points).reshape(-1, self.size) @ coefficients).reshape(len(points), 3, -1)

    def gradients(self, points: Array, coefficients: Array) -> Array:
        """(n, 3, 3, m) in µT/mm: ∂Bᵢ/∂xⱼ of those sums."""
        step_mm = _DIFFERENCE_STEP * self.length_mm
        return central_gradient(lambda at: self.combine(at, coefficients), points, step_mm)

    def along(self, places: Array, directions: Array) -> Array:
        """(n, c, size): each member's field along (n, c, 3) directions, at (n, c or 1, 3) places."""
        fields = self.fields(places.reshape(-1, 3)).reshape(*places.shape, -1)
        if places.shape[1] == 1:
            return directions @ fields[:, 0]
        return (directions[:, :, None] @ fields)[:, :, 0]


@dataclass(frozen=True)
class Harmonics(Basis):
    """The solid harmonics of degree 1 to `order`, within `radius_mm` of `center_mm`.

    With `axial`, the fields of each degree from 2 up that are symmetric about x, about y and about z follow
    as members of their own. They add nothing to the span, but let the prior favour that symmetry. Members
    that lack a stated `symmetry` are expected to be small.
    """

    kind = "harmonics"
    center_mm: Vector
    radius_mm: float
    order: int
    axial: bool = False
    symmetry: Symmetry = Symmetry()  # noqa: RUF009 (it is frozen)

    @classmethod
    def around(
        cls, volume: Volume, order: int, axial: bool = False, symmetry: Symmetry | None = None
    ) -> "Harmonics":
        """About the volume's centre, or the nearest point that suits the symmetry."""
        symmetry = symmetry or Symmetry()
        center = symmetry.centered(np.array(volume.center_mm))
        reach = np.linalg.norm(volume.surface_points(24) - center, axis=1).max()
        return cls(as_triple(center), float(reach), order, axial, symmetry)

    @property
    def size(self) -> int:
        return (self.order + 1) ** 2 - 1 + (3 * (self.order - 1) if self.axial else 0)

    @property
    def length_mm(self) -> float:
        return self.radius_mm

    @cached_property
    def degrees(self) -> Array:
        """(size,) the degree l of each member."""
        plain = degrees_and_orders(self.order)[0][1:]
        return np.r_[plain, np.tile(np.arange(2, self.order + 1), 3 if self.axial else 0)].astype(float)

    def fields(self, points: Array) -> Array:
        return self._sum(points, _components(self.order, self.axial).toarray(), self.order - 1)

    def combine(self, points: Array, coefficients: Array) -> Array:
        return self._sum(points, _components(self.order, self.axial) @ coefficients, self.order - 1)

    def gradients(self, points: Array, coefficients: Array) -> Array:
        if self.order == 1:
            return np.zeros((len(points), 3, 3, coefficients.shape[1]))
        slopes = self._sum(points, _slopes(self.order, self.axial) @ coefficients, self.order - 2)
        return slopes.reshape(len(points), 3, 3, -1) / self.radius_mm

    def along(self, places: Array, directions: Array) -> Array:
        values = solid_harmonics((places.reshape(-1, 3) - self.center_mm) / self.radius_mm, self.order - 1)
        values = values.reshape(len(values), *places.shape[:2])
        shares = np.ascontiguousarray(directions.transpose(2, 0, 1))[:, None] * values
        members = _components(self.order, self.axial).T @ shares.reshape(3 * len(values), -1)
        return members.T.reshape(*directions.shape[:2], self.size)

    def moved(self, coefficients: Array) -> Array:
        """(size, 6): how a sum's coefficients change as it shifts by a radius, and as it turns by a radian.

        A shift along a is −∂ₐ. A turn about a is x_c ∂_b − x_b ∂_c, where within the harmonics of degree l
        the product with x is the transpose of ∂ₓ, over 2l − 1.
        """
        slopes = (_components(self.order, self.axial) @ coefficients).reshape(3, -1)
        raised = slopes @ derivative_matrices(self.order)
        turned = np.array([raised[a - 1, a - 2] - raised[a - 2, a - 1] for a in range(3)])
        turned /= 2 * degrees_and_orders(self.order)[0] - 1
        changes = np.zeros((self.size, 6))
        changes[: slopes.shape[1] - 1, :3] = -slopes.T[1:]
        changes[: turned.shape[1] - 1, 3:] = turned.T[1:]
        return changes

    def _sum(self, points: Array, weights: Array, highest: int) -> Array:
        """(n, k, m) from the (k × harmonics, m) weights of the scalar harmonics, to degree `highest`."""
        values = solid_harmonics((points - self.center_mm) / self.radius_mm, highest)
        each = weights.reshape(len(weights) // len(values), len(values), weights.shape[1])
        return (values.T @ np.hstack(tuple(each))).reshape(len(points), len(each), each.shape[2])

    def prior(self, scale: FieldScale) -> Prior:
        """A spectrum that falls with degree.

        Magnets and coils are mostly built with mirror or axial symmetry, which leaves whole classes of terms
        small. Each class therefore has its own level and rate of fall, which the data may set apart or not.
        """
        degree, own_axis = self.degrees, self._own_axes
        is_plain, parity = (own_axis < 0)[:, None], degree.astype(int) % 2
        families = [
            is_plain * np.eye(8)[self._mirror_classes],
            is_plain * np.eye(2)[parity],
            ~is_plain * np.eye(6)[2 * np.maximum(own_axis, 0) + parity],
        ]
        members = np.hstack(families)
        steps = (degree - _PIVOT_DEGREE)[:, None]
        level = scale.variation * _GRADIENT_SHARE
        base = 2 * np.log(level) + 2 * np.log(_TYPICAL_DECAY) * (degree - 2) - np.log(degree)
        base[degree == 1] = 2 * np.log(
            (_ROUGHLY_ALONG if scale.has_direction else _UNIFORM_WIDTH) * scale.strength
        )
        base[~self.is_allowed] += 2 * np.log(_ASYMMETRY)
        loadings = [
            np.full_like(steps, _LEVEL),
            _DECAY * steps,
            _BEND * (np.log(degree[:, None] / _PIVOT_DEGREE) - steps / (_PIVOT_DEGREE + 2)),
            members * np.repeat([_MIRROR_CLASS, _AXIAL_CLASS], [10, 6]),
            _CLASS_DECAY * members * steps,
            _DEGREE * np.eye(self.order + 1)[degree.astype(int), 2:],
        ]
        asymmetry = [np.where(self.is_allowed, 0.0, _ASYMMETRY_SPREAD)] * bool(self.symmetry)
        across = [np.where(degree == 1, _BEND, 0.0)] * scale.has_direction
        return Prior.of(base, *[(degree > 1)[:, None] * loading for loading in loadings], *asymmetry, *across)

    @property
    def is_allowed(self) -> Mask:
        """(size,) which members have the stated symmetry."""
        is_axial = self._own_axes == np.arange(3)[:, None]
        is_axial[:, :3] = derivative_matrices(1)[:, 0, 1:] != 0
        return self.symmetry.allows(self._mirror_classes, is_axial)

    @cached_property
    def _own_axes(self) -> np.ndarray:
        """(size,) the axis of each axial member, and −1 for the plain ones."""
        plain = (self.order + 1) ** 2 - 1
        return np.r_[np.full(plain, -1), np.repeat(np.arange(3), (self.size - plain) // 3)]

    @cached_property
    def _mirror_classes(self) -> np.ndarray:
        plain = mirror_classes(self.order)[1:]
        axial = (self.degrees.astype(int) % 2 << np.maximum(self._own_axes, 0))[len(plain) :]
        return np.r_[plain, axial]

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("center_mm", "radius_mm", "order", "axial")}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(**{**stored, "center_mm": tuple(stored["center_mm"])})


@cache
def _components(order: int, axial: bool) -> Any:
    """(3 × order², members): each component of each member of `Harmonics`, in the scalar harmonics.

    A member draws on about five of those, so the matrix is sparse.
    """
    members = np.eye((order + 1) ** 2)[:, 1:]
    if axial:
        # The addition theorem gives the harmonic that is symmetric about any direction.
        of_degree = degrees_and_orders(order)[0][:, None] == np.arange(2, order + 1)
        about_axes = [on_axis[:, None] * of_degree for on_axis in solid_harmonics(np.eye(3), order).T]
        members = np.hstack([members, *about_axes])
    return _sparse(derivative_matrices(order)) @ _sparse(members)


@cache
def _slopes(order: int, axial: bool) -> Any:
    """(9 × (order − 1)², members): the same for each ∂Bᵢ/∂xⱼ, in units of the radius."""
    from scipy.sparse import block_diag

    return block_diag([_sparse(derivative_matrices(order - 1))] * 3, "csr") @ _components(order, axial)


def _sparse(values: Array) -> Any:
    from scipy.sparse import csr_array

    return csr_array(values.reshape(-1, values.shape[-1]))


@dataclass(frozen=True)
class UniformAlong(Basis):
    """One uniform field along a stated unit `direction`."""

    kind = "uniform"
    direction: Vector

    @property
    def size(self) -> int:
        return 1

    @property
    def length_mm(self) -> float:
        return 1.0

    def fields(self, points: Array) -> Array:
        return np.tile(np.reshape(self.direction, (3, 1)), (len(points), 1, 1))

    def prior(self, scale: FieldScale) -> Prior:
        return Prior.of(np.array([2 * np.log(_UNIFORM_WIDTH * scale.strength)]))

    def to_dict(self) -> dict[str, Any]:
        return {"direction": self.direction}
