"""One field minus another: to slice, to draw, and to keep as a map."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from magmapper.analysis.measured import VECTOR, Counted
from magmapper.errors import InputError
from magmapper.fit.reconstruction import reconstruct, with_summary
from magmapper.maps.field_map import FieldMap
from magmapper.maps.models import Expansion
from magmapper.maps.posterior import Uncertain
from magmapper.maps.summary_types import Summary
from magmapper.physics.arrays import Array, Mask, unit_vectors
from magmapper.physics.geometry.outline import Coverage
from magmapper.physics.geometry.volumes import Volume
from magmapper.physics.readings import Readings
from magmapper.remedies import Remedy

_OUTLINE_POINTS, _MODEL_POINTS = 4000, 400


@dataclass(frozen=True, eq=False)
class Difference:
    """`b` minus `a` as a field to slice, with the error bars that they have, combined as if independent."""

    a: Uncertain
    b: Uncertain
    volume: Volume
    """The overlap of their bounding boxes."""
    title: str = "Map 2 − map 1"
    counted: Counted = Counted()  # noqa: RUF009 (it is frozen)
    """The other components are given as zero."""
    clearest: "tuple[str, Callable[[Array, Array], Array]] | None" = None
    """The name of the part that decides a comparison, and its `Part.significance`."""

    @property
    def has_std(self) -> bool:
        """Whether either has error bars."""
        return self.a.has_std or self.b.has_std

    @property
    def simulated(self) -> bool:
        """Whether either comes from simulated readings."""
        return self.a.simulated or self.b.simulated

    def covers(self, points: Array) -> Mask:
        """Which of the (n, 3) points both cover."""
        return self.a.covers(points) & self.b.covers(points)

    def field(self, points: Array, *, extrapolate: bool = False) -> Array:
        """(n, 3) in µT."""
        a, b = (self.counted.part(one.field(points, extrapolate=extrapolate)) for one in (self.a, self.b))
        return b - a

    def std(self, points: Array, *, extrapolate: bool = False) -> Array:
        """(n, 3) standard errors in µT."""
        if not self.has_std:
            raise InputError("Neither map has error bars. The bayes method gives them.")
        each = [self.std_of(one, points, extrapolate) for one in (self.a, self.b) if one.has_std]
        return np.linalg.norm(each, axis=0)

    def std_of(self, side: Uncertain, points: Array, extrapolate: bool = False) -> Array:
        """(n, 3): one side's share of `std`."""
        if not self.counted.is_strength:
            return self.counted.part(side.std(points, extrapolate=extrapolate))
        if isinstance(side, FieldMap):
            errors = side.std_strength(points, extrapolate=extrapolate)
        else:
            along = unit_vectors(side.field(points, extrapolate=extrapolate))
            errors = np.vecdot(side.draws(points, extrapolate=extrapolate), along).std(axis=0)
        return errors[:, None] * np.abs(self.counted.axes)

    def draws(self, points: Array, count: int = 200, *, seed: int = 0, extrapolate: bool = False) -> Array:
        """(count, n, 3) in µT."""
        sides = []
        for own, one in enumerate((self.a, self.b)):
            drawn = mean = one.field(points, extrapolate=extrapolate)
            if one.has_std:
                drawn = one.draws(points, count, seed=2 * seed + own, extrapolate=extrapolate)
            sides.append(self.counted.part(drawn, mean))
        return np.broadcast_to(sides[1] - sides[0], (count, len(points), 3))

    def to_map(self) -> FieldMap:
        """Its readings are those of `b`, or of `a` if `b` is a model, less the other side's field."""
        from scipy.linalg import block_diag

        if self.counted.is_strength:
            raise InputError(
                "A difference of |B| is not a field, so it makes no map.",
                remedies=[Remedy("take the component along the field", component=self._nearest_axis)],
            )
        started, sides = perf_counter(), [one for one in (self.b, self.a) if isinstance(one, FieldMap)]
        rims = [one.volume.surface_points(_OUTLINE_POINTS) for one in (self.a, self.b)]
        filling = np.concatenate([self.volume.even_points(_OUTLINE_POINTS), *rims])
        filling = filling[self.covers(filling)]
        inner = [one for one in sides if self.covers(_covered_points(one)).all()]
        coverage = inner[0].coverage if inner else Coverage.near(self.volume, filling, 0.0)
        if shapes := [one.coverage.sources for one in sides if one.coverage.sources]:
            coverage = replace(coverage, sources=max(shapes, key=lambda shape: shape.content_mm3))
        a, b = (_as_expansion(one, coverage) for one in (self.a, self.b))
        modes = [
            own.error_modes if one.has_std else np.zeros((len(own.coefficients), 0))
            for one, own in ((self.a, a), (self.b, b))
        ]
        model = Expansion(
            (*a.bases, *b.bases),
            np.r_[-a.coefficients, b.coefficients],
            block_diag(*modes) if self.has_std else None,
        )
        measured = (inner or sides)[0]
        context, points = measured.readings.context, measured.readings.positions_mm
        values = model.field(points) + (1 if measured is self.b else -1) * np.nan_to_num(measured.residuals())
        values[:, [axis not in self.counted.components for axis in VECTOR]] = np.nan
        readings = Readings(points, values).with_context(
            simulated=self.simulated,
            symmetry=tuple(set.intersection(*({*one.readings.context.symmetry} for one in sides)))
            if len(sides) > 1
            else (),
            common_errors=replace(context.common_errors, offset_uT=0.0),
            source={"name": "Difference"},
        )
        field_map = FieldMap(measured.method, model, coverage, readings)
        particulars: Summary = {
            "details": measured.summary.get("details", {}),
            "options": {**measured.summary.get("options", {}), "currents_A": {}, "per_ampere": None},
            "field_of": f"as {self.title.lower()}",
        }
        return with_summary(field_map, None, [], particulars, started)

    @property
    def _nearest_axis(self) -> str:
        return VECTOR[np.abs(self.counted.along).argmax()]


def _covered_points(field_map: FieldMap) -> Array:
    volume = field_map.volume
    points = np.concatenate([volume.even_points(_OUTLINE_POINTS), volume.surface_points(_OUTLINE_POINTS)])
    return points[field_map.covers(points)]


def _as_expansion(side: Uncertain, coverage: Coverage) -> Expansion:
    """A model or a network is fitted, as exact readings would be."""
    if isinstance(side, FieldMap) and isinstance(side.model, Expansion):
        return side.model
    volume = coverage.volume
    points = np.concatenate([volume.surface_points(_MODEL_POINTS), volume.even_points(_MODEL_POINTS // 4)])
    if not coverage.is_whole:
        points = volume.even_points(_OUTLINE_POINTS)
        points = points[coverage.contains(points)][:_MODEL_POINTS]
    exact = Readings(points, side.field(points, extrapolate=True)).with_context(computed=True)
    model = reconstruct(exact, self_calibration=False).model
    assert isinstance(model, Expansion)
    return model
