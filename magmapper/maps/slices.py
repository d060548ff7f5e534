"""A plane or a line through a map, as arrays to draw. What the map does not cover is NaN."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from magmapper.errors import InputError
from magmapper.maps.models import FieldModel
from magmapper.maps.tabulation import Tabulated
from magmapper.physics.arrays import AXES, Array, FieldFunction, Mask, as_vectors, nodes_of, unit_vectors
from magmapper.physics.geometry.volumes import Volume

MOST_PER_SIDE = 2001
_STEPS, _DEEP = 12, 0.75
"""For a middle: the search's steps from centre to side, and the share of the greatest depth that will do."""
_FIELD_TOLERANCE, _VARIANCE_TOLERANCE = 1e-4, 1e-3
"""Of a plane's values, as a share of their range. One step of a colour scale is 4e-3."""


class Quantity(NamedTuple):
    name: str
    unit: str
    is_signed: bool

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})"


QUANTITIES = {
    "strength": Quantity("|B|", "µT", False),
    "x": Quantity("Bx", "µT", True),
    "y": Quantity("By", "µT", True),
    "z": Quantity("Bz", "µT", True),
    "deviation": Quantity("|B| − |B₀|", "µT", True),
    "deviation_ppm": Quantity("|B| / |B₀| − 1", "ppm", True),
    "uncertainty": Quantity("Standard error of B", "µT", False),
}
"""B₀ is the field at `middle_mm`. The uncertainty is the length of the vector of standard errors."""


class Source(Protocol):
    """A FieldMap, a BareField, or the difference of two maps."""

    @property
    def volume(self) -> Volume: ...

    @property
    def has_std(self) -> bool: ...

    def covers(self, points: Array) -> Mask: ...

    def field(self, points: Array, *, extrapolate: bool = False) -> Array: ...

    def std(self, points: Array, *, extrapolate: bool = False) -> Array: ...


@dataclass(frozen=True)
class BareField:
    """A model that is not yet a map, such as a network in training."""

    model: FieldModel
    volume: Volume
    has_std = False

    def covers(self, points: Array) -> Mask:
        return self.volume.contains(points)

    def field(self, points: Array, *, extrapolate: bool = False) -> Array:
        return self.model.field(points)

    def std(self, points: Array, *, extrapolate: bool = False) -> Array:
        raise InputError("A model in training has no error bars.")


def quantities_of(source: Source) -> list[str]:
    return [key for key in QUANTITIES if key != "uncertainty" or source.has_std]


def middle_mm(source: Source) -> Array:
    """The volume's centre or, if that is at the map's edge or beyond it, a point deep in what is covered."""
    from scipy.ndimage import distance_transform_edt

    center, half = np.array(source.volume.center_mm), source.volume.half_size_mm
    if source.covers(center + 0.1 * half * np.concatenate([np.zeros((1, 3)), np.eye(3), -np.eye(3)])).all():
        return center
    steps = nodes_of([np.arange(-_STEPS, _STEPS + 1.0)] * 3)
    points = center + half * steps / _STEPS
    depths = distance_transform_edt(np.pad(source.covers(points).reshape([2 * _STEPS + 1] * 3), 1))
    depths = depths[1:-1, 1:-1, 1:-1].ravel()
    if not depths.any():
        raise InputError(f"The map covers almost none of its {source.volume.describe()}.")
    # The mean of a bent band or of a shell lies outside it. Most mirror planes pass through the centre.
    deep = np.flatnonzero(depths >= _DEEP * depths.max())
    from_mean = np.linalg.norm(steps[deep] - steps[depths > 0].mean(axis=0), axis=1)
    middle = points[deep[np.lexsort((from_mean, np.count_nonzero(steps[deep], axis=1)))[0]]]
    rounded = np.where(middle == center, center, middle.round(1 - int(np.floor(np.log10(half.min())))) + 0.0)
    return rounded if source.covers(rounded[None])[0] else middle


@dataclass(frozen=True, eq=False)
class Cut:
    """The field is worked out once, on first use, for all the quantities."""

    source: Source
    points_mm: Array
    """(..., 3)."""

    @cached_property
    def covered(self) -> Mask:
        """Which of the points the map covers."""
        return self.source.covers(self.points_mm.reshape(-1, 3)).reshape(self.points_mm.shape[:-1])

    @cached_property
    def field_uT(self) -> Array:
        """(..., 3) at the points, and NaN where they are not covered."""
        return self._sampled(partial(self.source.field, extrapolate=True), _FIELD_TOLERANCE)

    @cached_property
    def std_uT(self) -> Array:
        """(..., 3) standard errors of `field_uT`."""
        return self.roots_of(lambda at: self.source.std(at, extrapolate=True) ** 2)

    def roots_of(self, variance: FieldFunction) -> Array:
        """(..., 3) standard errors. Their squares are what is smooth enough to interpolate."""
        return np.sqrt(np.maximum(self._sampled(variance, _VARIANCE_TOLERANCE), 0))

    def values(self, quantity: str) -> Array:
        """One of QUANTITIES at each point."""
        if quantity not in QUANTITIES:
            raise InputError(f"The quantity must be one of {', '.join(QUANTITIES)}, not {quantity!r}.")
        if quantity == "uncertainty":
            return np.linalg.norm(self.std_uT, axis=-1)
        if quantity in tuple(AXES):
            return self.field_uT[..., AXES.index(quantity)]
        strength = np.linalg.norm(self.field_uT, axis=-1)
        if quantity == "strength":
            return strength
        central = np.linalg.norm(self.source.field(middle_mm(self.source)[None]))
        return (strength - central) * (1 if quantity == "deviation" else 1e6 / (central or np.nan))

    def _sampled(self, function: FieldFunction, tolerance: float) -> Array:
        vectors = np.full(self.points_mm.shape, np.nan)
        if self.covered.any():
            vectors[self.covered] = function(self.points_mm[self.covered])
        return vectors


@dataclass(frozen=True, eq=False)
class Plane(Cut):
    """Arrays are indexed [row, column]: rows go along `up`, and columns along `across`.

    A plane is for drawing, so it is interpolated from a few points where that makes no visible change.
    """

    normal: str
    at_mm: float
    across: str
    up: str
    across_mm: Array
    up_mm: Array

    @property
    def title(self) -> str:
        """Where the plane lies, such as `z = 10 mm`."""
        return f"{self.normal} = {round(self.at_mm, 4) + 0.0:.4g} mm"

    def arrows(self, count: int = 11, *, as_directions: bool = False) -> tuple[Array, Array]:
        """(n, 2) positions in mm and (n, 2) in-plane fields in µT, at most `count` along each side.

        `as_directions` divides each field by |B|.
        """
        step = -(-len(self.across_mm) // count)
        some = slice((len(self.across_mm) - 1) % step // 2 or step // 2, None, step)
        shown, axes = self.covered[some, some], [AXES.index(self.across), AXES.index(self.up)]
        field = self.field_uT[some, some][shown]
        return self.points_mm[some, some][shown][:, axes], (unit_vectors(field) if as_directions else field)[
            :, axes
        ]

    def near(self, points_mm: Array) -> Array:
        """(k, 2): where those of `points_mm` lie that are within 2 % of the volume's size of this plane."""
        fixed = AXES.index(self.normal)
        is_near = np.abs(points_mm[:, fixed] - self.at_mm) <= 0.04 * self.source.volume.half_size_mm[fixed]
        return np.delete(points_mm[is_near], fixed, axis=1)

    @property
    def _ticks_mm(self) -> list[Array]:
        ticks = {self.normal: np.array([self.at_mm]), self.across: self.across_mm, self.up: self.up_mm}
        return [ticks[axis] for axis in AXES]

    def _sampled(self, function: FieldFunction, tolerance: float) -> Array:
        table = Tabulated(
            function,
            self._ticks_mm,
            self.source.covers,
            lambda _, covered: tolerance * np.ptp(covered, axis=0).max(),
        )
        return super()._sampled(table, tolerance)


@dataclass(frozen=True, eq=False)
class Line(Cut):
    distance_mm: Array
    """From the start."""


def plane(
    source: Source,
    normal: str = "z",
    at_mm: float | None = None,
    count: int = 81,
    bounds_mm: Array | None = None,
) -> Plane:
    """`count` × `count` points over (2, 3) corners: by default the volume's, and through `middle_mm`."""
    _require_count(count)
    fixed, (low, high) = _index(normal), source.volume.bounds_mm if bounds_mm is None else bounds_mm
    across, up = (axis for axis in range(3) if axis != fixed)
    at_mm = float(middle_mm(source)[fixed] if at_mm is None else at_mm)
    columns, rows = (np.linspace(low[axis], high[axis], count) for axis in (across, up))
    points = np.full((count, count, 3), at_mm)
    points[..., across], points[..., up] = np.meshgrid(columns, rows)
    return Plane(source, points, normal, at_mm, AXES[across], AXES[up], columns, rows)


def line(source: Source, start_mm: ArrayLike, end_mm: ArrayLike, count: int = 201) -> Line:
    _require_count(count)
    start, end = as_vectors(start_mm, "start_mm")[0], as_vectors(end_mm, "end_mm")[0]
    return Line(source, np.linspace(start, end, count), np.linspace(0, np.linalg.norm(end - start), count))


def line_along(source: Source, axis: str, through_mm: ArrayLike | None = None, count: int = 201) -> Line:
    """From one side of the bounding box to the other, by default through `middle_mm`."""
    through = middle_mm(source) if through_mm is None else as_vectors(through_mm, "through_mm")[0]
    ends = np.array([through, through])
    ends[:, _index(axis)] = source.volume.bounds_mm[:, _index(axis)]
    return line(source, ends[0], ends[1], count)


def throughout(source: Source) -> Cut:
    """Points in and on the whole volume: for a colour range that holds still while a plane moves."""
    return Cut(source, np.concatenate([source.volume.even_points(500), source.volume.surface_points(1000)]))


class ColourRange(NamedTuple):
    low: float
    high: float
    diverging: bool
    """If so, the range is symmetric about zero."""


def colour_range(values: ArrayLike, is_signed: bool) -> ColourRange:
    """Never empty. Values of one sign that stay far from zero would be one flat tint on a diverging scale."""
    finite = np.asarray(values)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    largest = max(-low, high)
    if is_signed and max(low, -high) <= 0.1 * largest:
        return ColourRange(-largest or -1.0, largest or 1.0, True)
    return ColourRange(low, max(high, low + (1e-9 * largest or 1.0)), False)


def _index(axis: str) -> int:
    if axis not in tuple(AXES):
        raise InputError(f"The axis must be x, y or z, not {axis!r}.")
    return AXES.index(axis)


def _require_count(count: int) -> None:
    if not 2 <= count <= MOST_PER_SIDE:
        raise InputError(f"A slice has 2 to {MOST_PER_SIDE} points along each side, not {count}.")
