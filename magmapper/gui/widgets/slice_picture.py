"""Working out what three slices show. This runs on the sampler's thread, and touches no widget."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from magmapper.maps.field_map import FieldMap
from magmapper.maps.preview import Preview, RoughPlane
from magmapper.maps.slices import QUANTITIES, ColourRange, Plane, colour_range, plane, throughout
from magmapper.physics.arrays import AXES, Array
from magmapper.physics.geometry.volumes import Volume

SLICE_POINTS = 128
MOST_CONTOURS = 14
MOST_ASPECT = 4
LIMITS = {"slices": "These slices", "volume": "Whole volume", "symmetric": "Symmetric", "locked": "Locked"}
"""What the colours span."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """A plane with its values, which take time to work out."""

    plane: Plane
    values: Array

    @classmethod
    def of(cls, plane: Plane, quantity: str) -> "Sheet":
        _ = plane.field_uT  # so that the window's thread finds it ready
        return cls(plane, plane.values(quantity))

    @classmethod
    def through(
        cls,
        preview: Preview,
        normal: str,
        at_mm: float,
        quantity: str,
        *,
        is_dragged: bool,
        bounds_mm: Array | None = None,
    ) -> "Sheet":
        cut = plane(preview.source, normal, at_mm, SLICE_POINTS, bounds_mm)
        return cls.of(preview.rough(cut) if is_dragged else cut, quantity)

    @property
    def in_plane_uT(self) -> Array:
        """(rows, columns, 2): the field across and up."""
        return self.plane.field_uT[..., [AXES.index(self.plane.across), AXES.index(self.plane.up)]]

    def contours(self, levels: np.ndarray) -> Array:
        """(n, 2) in mm, with NaN between the lines."""
        from contourpy import contour_generator

        values = np.ma.masked_invalid(self.values)
        tracer = contour_generator(
            self.plane.across_mm, self.plane.up_mm, values, line_type="ChunkCombinedNan"
        )
        lines = (tracer.lines(level)[0][0] for level in levels)
        gap = np.full((1, 2), np.nan)
        return np.concatenate([gap, *(part for line in lines if line is not None for part in (line, gap))])


@dataclass(frozen=True)
class Look:
    quantity: str = "strength"
    arrows: bool = True
    points: bool = True
    contours: bool = False
    to_scale: bool = True
    limits: str = "slices"
    locked: ColourRange | None = None


@dataclass(frozen=True, eq=False)
class Wish:
    field_map: FieldMap
    preview: Preview
    look: Look
    point_mm: Array
    bounds_mm: Array
    """(2, 3): the part that is in view."""
    is_dragged: bool


@dataclass(frozen=True, eq=False)
class Picture:
    wish: Wish
    sheets: Sequence[Sheet]
    scale: ColourRange
    arrow_uT: float
    """The field of a full-length arrow, in all three slices."""
    contour_step: float | None
    contours: Sequence[Array | None]


def suits_one_scale(volume: Volume) -> bool:
    """Drawn to scale, the slices of a long bore or a thin slab would be slivers."""
    return bool(volume.half_size_mm.max() <= MOST_ASPECT * volume.half_size_mm.min())


def round_above(size: float, mantissas: Sequence[float]) -> float:
    decade = 10.0 ** math.floor(math.log10(size))
    return next(decade * one for one in (*mantissas, 10) if decade * one >= size * (1 - 1e-9))


class Painter:
    """Whatever has not changed since the last picture is kept."""

    def __init__(self) -> None:
        self._last: Picture | None = None

    def complete(self, wish: Wish) -> Picture:
        last = self._last if self._last and self._last.wish.field_map is wish.field_map else None
        sheets = [self._sheet(wish, last, index) for index in range(3)]
        scale = self._scale(wish, last, sheets)
        longest = max(np.fmax.reduce(np.hypot(*one.in_plane_uT.T), axis=None, initial=0.0) for one in sheets)
        if last and (wish.is_dragged or wish.look.limits in ("volume", "locked")):
            longest = max(longest, last.arrow_uT)
        step, contours = None, list[Array | None]([None] * 3)
        if wish.look.contours:
            step = round_above((scale.high - scale.low) / MOST_CONTOURS, (1, 2, 5))
            levels = step * np.arange(math.ceil(scale.low / step), math.floor(scale.high / step) + 1)
            is_same = last is not None and (last.scale, last.contour_step) == (scale, step)
            contours = [
                last.contours[index]
                if last and is_same and last.sheets[index] is one
                else one.contours(levels)
                for index, one in enumerate(sheets)
            ]
        arrow_uT = round_above(longest or 1.0, (1, 1.5, 2, 3, 4, 5, 6, 8))
        self._last = Picture(wish, sheets, scale, arrow_uT, step, contours)
        return self._last

    @staticmethod
    def _sheet(wish: Wish, last: Picture | None, index: int) -> Sheet:
        quantity, at_mm = wish.look.quantity, wish.point_mm[index]
        if (
            last
            and last.wish.point_mm[index] == at_mm
            and np.array_equal(last.wish.bounds_mm, wish.bounds_mm)
        ):
            kept = last.sheets[index]
            if wish.is_dragged or not isinstance(kept.plane, RoughPlane):
                return kept if last.wish.look.quantity == quantity else Sheet.of(kept.plane, quantity)
        return Sheet.through(
            wish.preview, AXES[index], at_mm, quantity, is_dragged=wish.is_dragged, bounds_mm=wish.bounds_mm
        )

    @staticmethod
    def _scale(wish: Wish, last: Picture | None, sheets: list[Sheet]) -> ColourRange:
        look, values = wish.look, [sheet.values.ravel() for sheet in sheets]
        if look.limits == "locked" and look.locked:
            return look.locked
        # During a drag the scale only grows, so that a colour keeps its meaning as far as it can.
        if last and last.wish.look == look and (wish.is_dragged or look.limits == "volume"):
            values.append(np.array(last.scale[:2]))
        elif look.limits == "volume":
            values.append(throughout(wish.field_map).values(look.quantity))
        every = np.concatenate(values)
        if look.limits == "symmetric":
            return colour_range(np.r_[every, -every], is_signed=True)
        return colour_range(every, QUANTITIES[look.quantity].is_signed)
