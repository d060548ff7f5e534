"""Symmetries that a user can state of a field.

With B = −∇φ, a field that crosses a plane at right angles has a potential φ that is odd about the plane, and
a field that lies in the plane has an even one. An axial field has the same φ at every angle about the axis.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from magmapper.errors import InputError
from magmapper.physics.arrays import (
    AXES,
    Array,
    FieldFunction,
    Indices,
    Mask,
    Vector,
    as_triple,
    rotation_matrix,
)

_MIRROR = re.compile(r"(normal|tangential):([xyz])=([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)(?:mm)?")
_AXIAL = re.compile(r"axial:([xyz])")
_MOSTLY, _NEARLY = 0.5, 0.95
"""Correlations between a field and its image. From the first, three quarters of its power has a mirror. A
turn moves the field less, so it needs the second."""
_ROUGHER = 4.0
_ODD_ANGLE = 1.0
"""In radians. No multipole comes back to itself after this turn."""
_TURNS = 48
"""Copies about an axis that stand for a whole turn. Their polygon is within 0.2 % of the circle."""


class Mirror(NamedTuple):
    """The plane on which coordinate `axis` is `at_mm`. `parity` is that of the potential."""

    axis: int
    at_mm: float
    parity: int

    def reflect(self, points: Array) -> Array:
        """The (n, 3) images of (n, 3) points."""
        images = np.array(points)
        images[:, self.axis] = 2 * self.at_mm - images[:, self.axis]
        return images


@dataclass(frozen=True)
class Symmetry:
    """Mirror planes, and a line along `axis` about which the field does not change. The default is none."""

    mirrors: tuple[Mirror, ...] = ()
    axis: int | None = None
    through_mm: Vector = (0.0, 0.0, 0.0)

    @classmethod
    def of(cls, statements: Iterable[str]) -> "Symmetry":
        """From texts such as `normal:z=0`, `tangential:x=0` and `axial:z`."""
        mirrors, axes = set(), set()
        for statement in statements:
            text = "".join(statement.casefold().split())
            if plane := _MIRROR.fullmatch(text):
                mirrors.add(Mirror(AXES.index(plane[2]), float(plane[3]), -1 if plane[1] == "normal" else 1))
            elif about := _AXIAL.fullmatch(text):
                axes.add(AXES.index(about[1]))
            else:
                raise InputError(
                    f"A symmetry is such as normal:z=0, tangential:x=0 or axial:z, not {statement!r}."
                )
        if len(axes) > 1 or len({mirror.axis for mirror in mirrors}) < len(mirrors):
            raise InputError(
                "A field can be given one axis of symmetry, and one mirror plane across each axis."
            )
        if not axes:
            return cls(tuple(sorted(mirrors)))
        (axis,) = axes
        if any(mirror.axis != axis and (mirror.at_mm or mirror.parity < 0) for mirror in mirrors):
            raise InputError(
                f"No field that is axial about {AXES[axis]} has the mirror plane stated with it."
            )
        return cls(tuple(mirror for mirror in mirrors if mirror.axis == axis), axis)

    @classmethod
    def nearly_had_by(cls, field: FieldFunction, points: Array, center: Array) -> "Symmetry":
        """The symmetry about `center` of most of a field's variation over (n, 3) points that have it too."""

        def likeness(operation: Array, scales: Array | float = 1.0) -> float:
            offsets = (points - center) * scales
            here, there = field(center + offsets), field(center + offsets @ operation.T)
            image, here = (there - here.mean(axis=0)) @ operation, here - here.mean(axis=0)
            return float(np.sum(image * here) / (np.linalg.norm(image) * np.linalg.norm(here) or 1))

        parities = [likeness(np.diag(1 - 2 * axis)) for axis in np.eye(3)]
        # A rough mirror beside good ones would leave its large remainder without those.
        least = max(min(1 - _ROUGHER * (1 - np.abs(parities).max()), _NEARLY), _MOSTLY)
        mirrors = [
            Mirror(a, float(center[a]), int(np.sign(p))) for a, p in enumerate(parities) if abs(p) > least
        ]
        for axis in range(3):
            has_planes = min(np.delete(parities, axis)) > _NEARLY
            # Points are drawn in to a round core, which the turn does not take them out of.
            widths = np.maximum(np.abs(points - center).max(axis=0), 1e-300)
            core = np.where(np.eye(3)[axis], 1, np.delete(widths, axis).min() / widths / np.sqrt(2))
            if has_planes and likeness(rotation_matrix(_ODD_ANGLE * np.eye(3)[axis]), core) > _NEARLY:
                return cls(
                    tuple(mirror for mirror in mirrors if mirror.axis == axis), axis, as_triple(center)
                )
        return cls(tuple(mirrors))

    def __bool__(self) -> bool:
        return bool(self.mirrors) or self.axis is not None

    def goes_beyond(self, mirrored: "Symmetry") -> bool:
        """Whether it has all the mirror planes of the other, and something more."""
        return set(mirrored.mirrors) <= set(self.mirrors) and self != mirrored

    def spoiling_moves(self) -> Mask:
        """(6,) which shifts along, and then which turns about, each axis a field would lose it by."""
        is_mirrored = np.isin(range(3), [mirror.axis for mirror in self.mirrors])
        is_across = np.arange(3) != self.axis if self.axis is not None else np.zeros(3, bool)
        return np.r_[is_mirrored | is_across, (is_mirrored.sum() > is_mirrored) | is_across]

    def operations(self) -> list[tuple[FieldFunction, Array]]:
        """For each, where it takes (n, 3) points, and the matrix from the field here to that there."""
        each: list[tuple[FieldFunction, Array]] = [
            (mirror.reflect, mirror.parity * np.diag(1 - 2 * np.eye(3)[mirror.axis]))
            for mirror in self.mirrors
        ]
        if self.axis is not None:
            turn = rotation_matrix(_ODD_ANGLE * np.eye(3)[self.axis])
            each.append((lambda points: (points - self.through_mm) @ turn.T + self.through_mm, turn))
        return each

    def centered(self, point: Array) -> Array:
        """The nearest point that the symmetry leaves in place."""
        center = np.array(point, dtype=float)
        if self.axis is not None:
            center = np.where(np.eye(3)[self.axis], center, self.through_mm)
        for mirror in self.mirrors:
            center[mirror.axis] = mirror.at_mm
        return center

    def folded(self, points: Array) -> Array:
        """Each point's image on the upper side of every mirror, and in one half plane through the axis."""
        folded = np.array(points)
        for mirror in self.mirrors:
            folded[:, mirror.axis] = mirror.at_mm + np.abs(folded[:, mirror.axis] - mirror.at_mm)
        if self.axis is not None:
            first, second = (self.axis + 1) % 3, (self.axis + 2) % 3
            radii = np.hypot(*(folded - self.through_mm).T[[first, second]])
            folded[:, first], folded[:, second] = self.through_mm[first] + radii, self.through_mm[second]
        return folded

    def unfolded(self, points: Array) -> Array:
        """The points with all their images."""
        for mirror in self.mirrors:
            points = np.concatenate([points, mirror.reflect(points)])
        if self.axis is None:
            return points
        turns = np.outer(2 * np.pi * np.arange(_TURNS) / _TURNS, np.eye(3)[self.axis])
        return (
            np.concatenate([(points - self.through_mm) @ rotation_matrix(turn) for turn in turns])
            + self.through_mm
        )

    def allows(self, mirror_classes: Indices, is_axial: Mask) -> Mask:
        """Which potentials have the symmetry.

        Args:
            mirror_classes: (k,) with bit a set for a potential that is odd along axis a.
            is_axial: (3, k) whether each is the same at every angle about x, y and z.
        """
        allowed = np.ones(len(mirror_classes), bool) if self.axis is None else is_axial[self.axis].copy()
        for mirror in self.mirrors:
            allowed &= (mirror_classes >> mirror.axis & 1) == (mirror.parity < 0)
        return allowed
