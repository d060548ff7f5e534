"""A field as it was designed, to hold a map against: a solver's table, coils, or Magpylib objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from magmapper.errors import InputError
from magmapper.fit.reconstruction import reconstruct
from magmapper.maps.field_map import FieldMap
from magmapper.maps.summary import rms_length
from magmapper.physics.arrays import Array, FieldFunction, Mask, as_triple, as_vectors, spread_sample
from magmapper.physics.fields.coils import Coil
from magmapper.physics.geometry.volumes import Box, Volume
from magmapper.physics.readings import Readings

_SPLINE_DEGREE = 5
_FEWEST_ROWS, _MOST_ROWS = 200, 1000
"""Of a table that is no grid: enough to fix its field in the map's volume, and few enough to fit quickly."""


@dataclass(frozen=True, eq=False)
class Design:
    """A field without error bars, which can be evaluated as a map can."""

    description: str
    function: FieldFunction
    volume: Volume
    """Where it is of interest."""
    is_bounded: bool = False
    """If so, it holds only within `volume`."""
    rougher: FieldFunction | None = None
    """If it is interpolated, the same by a lower degree: their difference overstates its error."""
    simulated = False
    has_std = False

    def covers(self, points: Array) -> Mask:
        """Which of the (n, 3) points it holds at."""
        return self.volume.contains(points, slack=1e-3) if self.is_bounded else np.ones(len(points), bool)

    def field(self, points: Array, *, extrapolate: bool = False) -> Array:
        """(n, 3) in µT."""
        fields = np.asarray(self.function(points), dtype=float)
        if fields.size != points.size:
            raise InputError(f"The model must give fields of shape {points.shape}, not {fields.shape}.")
        return as_vectors(fields.reshape(-1, 3), "The model's field")

    def error_uT(self, points: Array) -> float:
        """The rms error of its interpolation at the (n, 3) points."""
        return rms_length(self.function(points) - self.rougher(points)) if self.rougher else 0.0

    def std(self, points: Array, *, extrapolate: bool = False) -> Array:
        """Refuses, since there is none."""
        raise InputError("A model has no error bars.")

    def draws(self, points: Array, count: int = 200, *, seed: int = 0, extrapolate: bool = False) -> Array:
        """Refuses, since there are none."""
        return self.std(points)


@dataclass(frozen=True)
class DrivenCoils:
    """Coils of thin wire with their currents."""

    coils: Sequence[Coil]
    currents_A: Mapping[str, float]
    """By name. A coil that is not named is off."""

    def __call__(self, points: Array) -> Array:
        each = [self.currents_A.get(coil.name, 0.0) * coil.field_per_ampere(points) for coil in self.coils]
        return np.sum(each, axis=0)


def as_design(model: Any, volume: Volume) -> Design | FieldMap:
    """`model` is what `compare` takes, and `volume` is the measured map's."""
    if isinstance(model, FieldMap | Design):
        return model
    if isinstance(model, Readings):
        return _interpolated(model) or _fitted(model, volume)
    if isinstance(model, DrivenCoils):
        currents = ", ".join(f"{name} = {current:g} A" for name, current in model.currents_A.items())
        return Design(f"the coils at {currents}", model, volume)
    if callable(model):
        return Design("a function", model, volume)
    sources = list(model) if isinstance(model, list | tuple) else [model]
    if not sources or not all(hasattr(source, "getB") for source in sources):
        raise InputError(
            "A model must be a map, Readings, Magpylib sources or a function of positions, not "
            f"{type(model).__name__}. Open a file with magmapper.load_model."
        )
    import magpylib

    return Design("Magpylib sources", lambda at: 1e6 * magpylib.getB(sources, at / 1e3, sumup=True), volume)


def _interpolated(table: Readings) -> Design | None:
    """Splines through a full grid. They assume nothing of the field, so it may hold iron and coils too."""
    from scipy.interpolate import NdBSpline, make_interp_spline

    # Exports round their coordinates, and not always alike from row to row.
    ticks, places = zip(
        *(np.unique(own.round(6), return_inverse=True) for own in table.positions_mm.T), strict=True
    )
    shape = tuple(map(len, ticks))
    if min(shape) <= _SPLINE_DEGREE or np.prod(shape, dtype=float) > len(table):
        return None
    values = np.full((*shape, 3), np.nan)
    values[places] = table.field_uT
    if np.isnan(values).any():
        return None

    def spline(degree: int) -> FieldFunction:
        knots: list[Array] = []
        weights = values
        for axis, own in enumerate(ticks):
            along = make_interp_spline(own, weights, degree, axis=axis)
            knots, weights = [*knots, along.t], np.moveaxis(along.c, 0, axis)
        return NdBSpline(tuple(knots), weights, degree)

    low, high = np.array([[own[0], own[-1]] for own in ticks]).T
    box = Box(as_triple((low + high) / 2), as_triple(high - low))
    name = PureWindowsPath(table.context.source.get("path", "")).name or "a table"
    return Design(
        f"{name}, a grid of {' × '.join(map(str, shape))}",
        spline(_SPLINE_DEGREE),
        box,
        True,
        spline(_SPLINE_DEGREE - 2),
    )


def _fitted(table: Readings, volume: Volume) -> FieldMap:
    """A source-free fit to the rows in the map's volume, since those beyond may lie in iron or coils."""
    if not volume.contains(table.positions_mm).any():  # it was drawn about another origin
        volume = replace(
            volume, center_mm=as_triple((table.positions_mm.min(0) + table.positions_mm.max(0)) / 2)
        )
    gauges = volume.gauge(table.positions_mm)
    near = table.select(gauges <= max(1.001, np.sort(gauges)[:_FEWEST_ROWS][-1]))
    # The outermost rows say most, since a source-free field is fixed by its surface.
    outermost = np.argsort(-volume.gauge(near.positions_mm))[: _MOST_ROWS // 2]
    chosen = near.select(np.union1d(outermost, spread_sample(len(near), _MOST_ROWS // 2)))
    return reconstruct(chosen.with_context(computed=True, volume=None), self_calibration=False)
