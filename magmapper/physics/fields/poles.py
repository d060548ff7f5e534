"""Layers of magnetic poles outside a volume.

Any source-free field in a simply connected region is that of some layer of poles around it (the method of
equivalent sources: Dampney, Geophysics 34, 39). A pole at p, in a layer at the depth d, makes

    B = d² (r − p) / |r − p|³,

which is 1 µT at the distance d. Discrete poles s apart pass for a continuous layer to about exp(−π d / s).

A layer holds detail down to about its depth. Real sources are few and compact, so the prior lets the variance
of the poles change along the layer: its logarithm is a smooth random field, and the data gathers it where
the sources are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from magmapper.physics.arrays import Array, Vector, chunks, thinned, unit_vectors
from magmapper.physics.fields.bases import Basis
from magmapper.physics.fields.sums import combined, combined_gradients
from magmapper.physics.fields.symmetry import Mirror, Symmetry
from magmapper.physics.priors import FieldScale, Prior

_POLE_SHARE = 0.005
"""The typical size of poles that lie one depth apart, as a share of the field's variation."""
_LEVEL_SPREAD = 4.0
"""Of a whole layer's log variance."""
_LOCAL_SPREADS = ((3.0, 2.5), (1.0, 2.5))
"""Each correlation length, in depths, over which the log variance changes, and its spread there."""
_GAPS_PER_BUMP = 2.0
"""A variance cannot change more quickly than the poles can show."""
_MANY_SUMS = 32
"""With more, it is quicker to work out each pole's own field first."""
_CACHED_VALUES = 100_000
_NEAR_AXIS = 1e-3
"""Below this parameter, the difference of the elliptic integrals would be lost in rounding."""


@dataclass(frozen=True, eq=False)
class PoleLayer(Basis):
    """Sources at the (size, 3) `positions_mm`, each with its images in `mirrors`."""

    positions_mm: Array
    depth_mm: float
    mirrors: tuple[Mirror, ...] = ()

    @staticmethod
    def with_symmetry(positions_mm: Array, depth_mm: float, symmetry: Symmetry) -> "PoleLayer":
        """Rings if there is an axis, or else points."""
        if symmetry.axis is None:
            return PointSources(positions_mm, depth_mm, symmetry.mirrors)
        return PoleRings(positions_mm, depth_mm, symmetry.mirrors, symmetry.axis, symmetry.through_mm)

    @property
    def size(self) -> int:
        return len(self.positions_mm)

    @property
    def length_mm(self) -> float:
        return self.depth_mm

    def prior(self, scale: FieldScale) -> Prior:
        return self.spread_prior(scale, np.full(self.size, self.depth_mm / 2))

    def spread_prior(self, scale: FieldScale, gaps_mm: Array) -> Prior:
        """For poles these (size,) gaps apart. Each has the variance of the area that it stands for."""
        lengths_mm = np.maximum(self.depth_mm, _GAPS_PER_BUMP * gaps_mm)
        local = [spread * _bumps(self.positions_mm, length * lengths_mm) for length, spread in _LOCAL_SPREADS]
        base = 2 * np.log(_POLE_SHARE * scale.variation * np.minimum(gaps_mm / self.depth_mm, 1))
        return Prior.of(base, np.full(self.size, _LEVEL_SPREAD), *local)

    def _images(self) -> list[tuple[Array, int]]:
        images = [(self.positions_mm, 1)]
        for mirror in self.mirrors:
            images += [(mirror.reflect(positions), sign * mirror.parity) for positions, sign in images]
        return images

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"positions_mm": self.positions_mm.tolist()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {"positions_mm": np.array(stored["positions_mm"])}
        typed["mirrors"] = tuple(Mirror(*mirror) for mirror in stored.get("mirrors", ()))
        return cls(**stored | typed)


@dataclass(frozen=True, eq=False)
class PointSources(PoleLayer):
    """Point poles. Sums over them are matrix products with the inverse powers of their distances."""

    kind = "sources"

    def fields(self, points: Array) -> Array:
        return self.along(points[:, None], np.broadcast_to(np.eye(3), (len(points), 3, 3)))

    def along(self, places: Array, directions: Array) -> Array:
        here, poles, signs, inverse_cubes, _ = self._geometry(places.reshape(-1, 3))
        reach = np.sum(directions * here.reshape(places.shape), axis=2, keepdims=True)
        terms = np.concatenate([reach, -directions], axis=2).reshape(-1, 4)
        members = (terms @ (signs * np.c_[np.ones(len(poles)), poles].T)).reshape(
            *directions.shape[:2], len(poles)
        )
        members *= inverse_cubes.reshape(*places.shape[:2], len(poles))
        return members.reshape(*members.shape[:2], -1, self.size).sum(axis=2) if self.mirrors else members

    def combine(self, points: Array, coefficients: Array) -> Array:
        if coefficients.shape[1] > _MANY_SUMS:
            return super().combine(points, coefficients)
        here, poles, signs, inverse_cubes, _ = self._geometry(points)
        sums = _weighted_sums(inverse_cubes, signs, coefficients, np.c_[np.ones(len(poles)), poles])
        return here[:, :, None] * sums[:, :1] - sums[:, 1:]

    def gradients(self, points: Array, coefficients: Array) -> Array:
        """∂Bᵢ/∂xⱼ = δᵢⱼ / ρ³ − 3 (rᵢ − pᵢ)(rⱼ − pⱼ) / ρ⁵, with ρ = |r − p| in depths."""
        here, poles, signs, inverse_cubes, squares = self._geometry(points)
        extended = np.c_[np.ones(len(poles)), poles]
        products = (extended[:, :, None] * extended[:, None]).reshape(-1, 16)
        moments = _weighted_sums(inverse_cubes / squares, signs, coefficients, products)
        apart = np.concatenate([here[:, :, None], np.broadcast_to(-np.eye(3), (len(here), 3, 3))], axis=2)
        square = moments.reshape(len(here), 4, 4, coefficients.shape[1]).transpose(3, 0, 1, 2)
        outer = apart @ square @ apart.transpose(0, 2, 1)
        slopes = np.einsum("mnii->mn", outer)[:, :, None, None] * np.eye(3) - 3 * outer
        return slopes.transpose(1, 2, 3, 0) / self.depth_mm

    def _geometry(self, points: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Points and all images in depths, the images' signs, and their distances' powers −3 and 2."""
        from scipy.spatial.distance import cdist

        images, origin = self._images(), self.positions_mm.mean(axis=0)
        here = (points - origin) / self.depth_mm
        poles = (np.concatenate([positions for positions, _ in images]) - origin) / self.depth_mm
        squares = cdist(here, poles, "sqeuclidean")
        cubes = np.sqrt(squares)
        cubes *= squares
        signs = np.repeat([float(sign) for _, sign in images], self.size)
        return here, poles, signs, np.reciprocal(cubes, out=cubes), squares


def _weighted_sums(kernel: Array, signs: Array, coefficients: Array, factors: Array) -> Array:
    """(n, k, m): Σ over all images of kernel (n, images) × factors (images, k) × coefficients (size, m)."""
    strengths = signs[:, None] * np.tile(coefficients, (len(signs) // len(coefficients), 1))
    weights = (factors[:, :, None] * strengths[:, None]).reshape(len(signs), -1)
    return (kernel @ weights).reshape(len(kernel), factors.shape[1], coefficients.shape[1])


@dataclass(frozen=True, eq=False)
class PoleRings(PoleLayer):
    """Poles spread evenly round circles about the line along `axis` that passes `through_mm`.

    For a ring of radius a and unit total strength, at the radius ρ and the height z above it,

        B_z = 2 z E / (π √S D),    B_ρ = ((K − E) / ρ + 2 (ρ − a) E / D) / (π √S),

    with S = (ρ + a)² + z², D = (ρ − a)² + z², and K and E the complete elliptic integrals of 4 a ρ / S. This
    is the electric field of a charged ring. Each is scaled to make about 1 µT at the layer's depth.
    """

    kind = "rings"
    axis: int = 2
    through_mm: Vector = (0.0, 0.0, 0.0)

    def fields(self, points: Array) -> Array:
        return np.sum(
            [sign * self._fields_of(positions, points) for positions, sign in self._images()], axis=0
        )

    def _fields_of(self, rings: Array, points: Array) -> Array:
        from scipy.special import ellipe, ellipk, elliprd

        along, points, rings = np.eye(3)[self.axis], points - self.through_mm, rings - self.through_mm
        outward, a = points * (1 - along), np.linalg.norm(rings * (1 - along), axis=1)
        rho = np.linalg.norm(outward, axis=1, keepdims=True)
        z = (points @ along)[:, None] - rings @ along
        far, near = (rho + a) ** 2 + z**2, (rho - a) ** 2 + z**2
        parameter = 4 * a * rho / far
        second, is_near = ellipe(parameter), parameter < _NEAR_AXIS
        # (K − E) / parameter, which is a third of Carlson's R_D. That is slower to work out.
        difference = (ellipk(parameter) - second) / np.maximum(parameter, _NEAR_AXIS)
        difference[is_near] = elliprd(0, 1 - parameter[is_near], 1) / 3
        size = self.depth_mm * (self.depth_mm / np.pi + a) / np.sqrt(far)
        radial = size * (4 * a * difference / far + 2 * (rho - a) * second / near)
        axial = 2 * size * z * second / near
        return axial[:, None] * along[:, None] + radial[:, None] * unit_vectors(outward)[:, :, None]


@dataclass(frozen=True, eq=False)
class PoleLines(PoleLayer):
    """Poles spread evenly along endless parallel lines, for the field inside a long magnet.

    At the vector ρ from a line, across its unit `direction`, B = d ρ / |ρ|².
    """

    kind = "lines"
    direction: Vector = (0.0, 0.0, 1.0)

    def fields(self, points: Array) -> Array:
        across = np.eye(3) - np.outer(self.direction, self.direction)
        apart = (points @ across)[:, :, None] - across @ self.positions_mm.T
        return self.depth_mm * apart / np.sum(apart**2, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class PoleStrands(Basis):
    """Rows of point poles at the (strands, nodes, 3) `positions_mm`, for a magnet that is long.

    A member is one strand, whose strengths follow one of the (nodes, k) `profiles`. Those run from the
    smoothest to the roughest, and the prior variance falls along them as a power that the data may change.
    """

    kind = "strands"
    positions_mm: Array
    profiles: Array
    depth_mm: float

    @property
    def size(self) -> int:
        return len(self.positions_mm) * self.profiles.shape[1]

    @property
    def length_mm(self) -> float:
        return self.depth_mm

    @cached_property
    def _poles(self) -> PointSources:
        return PointSources(self.positions_mm.reshape(-1, 3), self.depth_mm)

    def _strengths(self, coefficients: Array) -> Array:
        each = coefficients.reshape(len(self.positions_mm), self.profiles.shape[1], -1)
        return (self.profiles @ each).reshape(self._poles.size, -1)

    def fields(self, points: Array) -> Array:
        return self.along(points[:, None], np.broadcast_to(np.eye(3), (len(points), 3, 3)))

    def along(self, places: Array, directions: Array) -> Array:
        members = np.empty((*directions.shape[:2], self.size))
        for part in self._parts(len(places)):
            each = self._poles.along(places[part], directions[part]).reshape(-1, len(self.profiles))
            members[part] = (each @ self.profiles).reshape(members[part].shape)
        return members

    def combine(self, points: Array, coefficients: Array) -> Array:
        if coefficients.shape[1] > _MANY_SUMS:
            return super().combine(points, coefficients)
        return combined([self._poles], points, self._strengths(coefficients))

    def gradients(self, points: Array, coefficients: Array) -> Array:
        return combined_gradients([self._poles], points, self._strengths(coefficients))

    def _parts(self, count: int) -> Iterator[slice]:
        return chunks(count, _CACHED_VALUES // self._poles.size + 1)

    def prior(self, scale: FieldScale) -> Prior:
        girdle = PoleLines(self.positions_mm[:, len(self.profiles) // 2], self.depth_mm).prior(scale)
        count = self.profiles.shape[1]
        fall = 2 * np.tile(np.log1p(np.arange(count)), len(self.positions_mm))
        return Prior.of(np.repeat(girdle.base, count) - fall, np.repeat(girdle.loadings, count, axis=0), fall)

    def to_dict(self) -> dict[str, Any]:
        arrays = {"positions_mm": self.positions_mm.tolist(), "profiles": self.profiles.tolist()}
        return arrays | {"depth_mm": self.depth_mm}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(np.array(stored["positions_mm"]), np.array(stored["profiles"]), stored["depth_mm"])


@dataclass(frozen=True)
class StraightCurrent(Basis):
    """An endless wire along a unit `direction`, whose field is 1 µT at `radius_mm`.

    Round a ring with a current through its hole, the field has a circulation, which no poles can make.
    """

    kind = "current"
    through_mm: Vector
    direction: Vector
    radius_mm: float

    @property
    def size(self) -> int:
        return 1

    @property
    def length_mm(self) -> float:
        return self.radius_mm

    def fields(self, points: Array) -> Array:
        around = np.cross(self.direction, points - self.through_mm)
        return (self.radius_mm * around / np.maximum(np.sum(around**2, axis=1, keepdims=True), 1e-300))[
            ..., None
        ]

    def prior(self, scale: FieldScale) -> Prior:
        return Prior.of(np.array([2 * np.log(scale.variation)]), np.full(1, 2 * _LEVEL_SPREAD))

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def _bumps(positions: Array, lengths_mm: Array) -> Array:
    """(n, k) Gaussian bumps whose standard normal sum has unit variance, and about these (n,) lengths."""
    from scipy.spatial.distance import cdist

    centers = thinned(positions, lengths_mm)
    bumps = np.exp(
        -np.minimum(cdist(positions, positions[centers], "sqeuclidean") / lengths_mm[centers] ** 2, 50)
    )
    # Tails that are exactly zero keep slow subnormal numbers out of the products.
    bumps[bumps < 1e-4] = 0
    return bumps / np.linalg.norm(bumps, axis=1, keepdims=True)
