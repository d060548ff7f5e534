"""What a fit outside a source knows besides: where it holds, the source's moment, and the room's field."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from magmapper.fit.bayes.inference import Inference
from magmapper.fit.bayes.result import BayesFit
from magmapper.maps.summary_types import Source
from magmapper.physics.arrays import Array, spread_sample
from magmapper.physics.fields.dipoles import PointDipoles
from magmapper.physics.geometry.bodies import ConvexBody
from magmapper.physics.geometry.outline import Coverage, outlined_volume
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.priors import FieldScale

_GROWTH, _ERROR = 3.0, 0.05
"""The map ends where its error, as a share of the field's variation there, is both so many times that at the
readings and this large."""
_ERROR_WITHIN = 0.2
"""The same towards the sources, where the space is stated to be free."""
_STEPS, _POINTS, _LEAST = 12, 300, 0.25
"""Distances to try; points to try each by; and the thinnest side of a slab, in spacings."""


@dataclass(frozen=True, eq=False)
class OutsideFit(BayesFit):
    """`sources` is the shape that holds them."""

    sources: Volume

    @cached_property
    def coverage(self) -> Coverage:
        """From the readings it reaches outwards and towards the sources, as far as its errors allow."""
        outer, rim = self._outer_coverage(), self.sources.surface_points(_POINTS)
        gap_mm = self._gap_mm()

        def holds(nearer_mm: float) -> bool:
            points = self.sources.grown(gap_mm - nearer_mm).surface_points(_POINTS)
            return self._holds(points[outer.contains(points)], _ERROR_WITHIN)

        nearer_mm = _farthest(holds, 0, gap_mm) if outer.contains(rim).any() else gap_mm
        return replace(outer, sources=self.sources.grown(gap_mm - nearer_mm))

    def source(self) -> Source:
        """The errors include the sensor's gain and offset, where those are known."""
        model, common, center = self.model(), self.readings.context.common_errors, self.volume.center_mm
        assert model.error_modes is not None
        # Rows of the moment, and of the field of all but the dipoles.
        rows = np.hstack(
            [
                np.r_[one.moments_Am2, 0 * one.moments_Am2]
                if isinstance(one, PointDipoles)
                else np.r_[np.zeros((3, one.size)), one.fields(np.array([center]))[0]]
                for one in model.bases
            ]
        )
        values = rows @ model.coefficients
        unseen = np.c_[(common.gain or 0) * values, np.repeat([0, common.offset_uT or 0], 3)]
        errors = np.linalg.norm(np.c_[rows @ model.error_modes, unseen], axis=1)
        return {
            "moment_Am2": values[:3].tolist(),
            "std_moment_Am2": errors[:3].tolist(),
            "room_uT": values[3:].tolist(),
            "std_room_uT": errors[3:].tolist(),
        }

    def _gap_mm(self) -> float:
        """The most that the shape can grow before it meets a reading."""
        points, most_mm = self.readings.positions_mm, 4 * float(self.volume.half_size_mm.max())
        trials = np.geomspace(1e-4 * most_mm, most_mm, 500).tolist()
        return [0.0, *trials][
            bisect(trials, False, key=lambda mm: bool(self.sources.grown(mm).contains(points).any()))
        ]

    def _outer_coverage(self) -> Coverage:
        extent, center = self.extent, np.array(self.volume.center_mm)
        if not len(extent.across):
            corners = ConvexBody(extent.points).corners - center
            corners = corners[spread_sample(len(corners), _POINTS)]
            scale = _farthest(
                lambda scale: self._holds(center + scale * corners), 1, self._most_scale(corners)
            )
            points, spacing_mm = center + scale * (extent.points - center), scale * extent.spacing_mm
            grown = replace(extent, points=points, spacing_mm=spacing_mm, planned=None)
            return grown.coverage(grown.volume)
        if len(extent.across) > 1:
            return super().coverage
        some, normal = extent.points[spread_sample(len(extent.points), _POINTS)], extent.across[0]
        least_mm = _LEAST * extent.spacing_mm
        heights_mm = (self.sources.surface_points(_POINTS) - some.mean(axis=0)) @ normal

        def face(side: int) -> Array:
            is_near = (side * heights_mm > 0).all()
            most_mm = np.abs(heights_mm).min() if is_near else np.median(self.volume.half_size_mm)
            step = side * normal
            return extent.points + step * _farthest(
                lambda mm: self._holds(some + mm * step), least_mm, max(float(most_mm), least_mm)
            )

        outline = np.r_[face(-1), face(1)]
        return Coverage.near(outlined_volume(outline), outline, 1e-3 * extent.spacing_mm)

    def _most_scale(self, corners: Array) -> float:
        """Twice the readings' size, or halfway to the nearest poles of the room."""
        assert isinstance(self.inference, Inference)
        layers = [term.layer for term in self.inference.model.terms if term.layer]
        depths_mm = [one.depth_mm for one in layers if not isinstance(one.basis, PointDipoles)]
        return min(2.0, 1 + min(depths_mm, default=np.inf) / 2 / float(np.linalg.norm(corners, axis=1).max()))

    def _holds(self, points: Array, share: float = _ERROR) -> bool:
        return len(points) < 2 or self._relative_error(points) < max(_GROWTH * self._at_readings, share)

    @cached_property
    def _at_readings(self) -> float:
        points = self.extent.points[spread_sample(len(self.extent.points), _POINTS)]
        return self._relative_error(points)

    def _relative_error(self, points: Array) -> float:
        field = self.model().field(points)
        measured = np.c_[field, np.linalg.norm(field, axis=1)][:, self.channels]
        return self._measured_error_uT(points) / FieldScale.of(measured).variation


def _farthest(holds: Callable[[float], bool], least: float, most: float) -> float:
    """The last of some even steps at which it `holds`, or else `least`."""
    trials = np.linspace(least, most, _STEPS + 1).tolist()
    return trials[bisect(trials, False, 1, key=lambda trial: not holds(trial)) - 1]
