"""Three slices through a map, or through the difference of two."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from magmapper.analysis.difference import Difference
from magmapper.analysis.measured import VECTOR, components_text
from magmapper.errors import InputError
from magmapper.maps.field_map import FieldMap
from magmapper.maps.posterior import component_name, measured_component
from magmapper.maps.slices import QUANTITIES, Plane, Source, colour_range, middle_mm, plane
from magmapper.physics.arrays import AXES, Array, as_vectors
from magmapper.physics.units import field_text, field_unit
from magmapper.report import figures
from magmapper.report.measures import known_axes, main_quantity

_POINTS_PER_SIDE = 161
_ARROWS_PER_SIDE = 7
_DIFFERENCE_NAMES = {"strength": "|ΔB|", "uncertainty": "Combined standard error"} | {
    axis: f"ΔB{axis}" for axis in AXES
}
_VERY_EVEN = 1e-3
"""A field that varies by less than this share needs too many digits on a colour bar."""


class Row(NamedTuple):
    """One quantity on each of the planes, under one colour bar."""

    values: list[Array]
    name: str
    unit: str
    """That of `values`, or empty. Those in µT are drawn in a unit that suits them."""
    is_signed: bool = False
    has_arrows: bool = False


def save_picture(
    source: FieldMap | Difference,
    path: str | PathLike[str],
    quantity: str | None = None,
    through_mm: ArrayLike | None = None,
    *,
    unit: str | None = None,
) -> None:
    """Save one of `slices.QUANTITIES` on three planes, by default through the middle of the map.

    The default is |B|, or else a component that was measured. Fields are in `unit`, such as "gauss" or "mT",
    or else in one that suits their size.
    """
    figures.require_picture_path(Path(path))
    planes = three_planes(source, through_mm)
    if isinstance(source, Difference):
        rows, a, b = difference_rows(planes, quantity or "strength"), source.a, source.b
        sides = f"Map: {_title(b, 85)}" if isinstance(b, FieldMap) else ""
        if isinstance(a, FieldMap) and isinstance(b, FieldMap):
            sides = f"1: {_title(a, 52)};  2: {_title(b, 52)}"
        heading = (source.title, sides)
    else:
        rows = [map_row(source, planes, quantity)]
        arrows = "  Arrows: the field's direction." if rows[0].has_arrows else ""
        heading = (_title(source, 85), f"A {source.volume.describe()}.{arrows}")
    figure = slices_figure(planes, rows, simulated=source.simulated, heading=heading, unit=unit)
    figures.save_figure(figure, Path(path))


def three_planes(
    source: Source, through_mm: ArrayLike | None = None, count: int = _POINTS_PER_SIDE, across: str = AXES
) -> list[Plane]:
    through = middle_mm(source) if through_mm is None else as_vectors(through_mm, "through_mm")[0]
    planes = [plane(source, axis, through[AXES.index(axis)], count) for axis in across]
    if not any(one.covered.any() for one in planes):
        raise InputError(f"No plane through {through.tolist()} mm meets the {source.volume.describe()}.")
    return planes


def row_of(planes: Sequence[Plane], quantity: str) -> Row:
    values, kind = [one.values(quantity) for one in planes], QUANTITIES[quantity]
    return Row(values, kind.name, kind.unit, kind.is_signed)


def map_row(field_map: FieldMap, planes: Sequence[Plane], quantity: str | None = None) -> Row:
    """By default the map's main quantity, which has arrows if the whole vector is known."""
    if quantity == "uncertainty":
        return error_row(field_map, planes)
    has_arrows = quantity in (None, "strength") and known_axes(field_map) == AXES
    return row_of(planes, quantity or main_quantity(field_map))._replace(has_arrows=has_arrows)


def error_row(field_map: FieldMap, planes: Sequence[Plane]) -> Row:
    """The standard error of what was measured, which those of the other components would hide."""
    measured = measured_component(field_map) or known_axes(field_map) or "strength"
    if measured == AXES:
        return row_of(planes, "uncertainty")

    def variance(points: Array) -> Array:
        """In all three columns, as a plane samples vectors."""
        if measured == "strength":
            return np.tile(field_map.std_strength(points, extrapolate=True)[:, None] ** 2, 3)
        errors = field_map.std(points, extrapolate=True)[:, [AXES.index(axis) for axis in measured]]
        return np.tile(np.sum(errors**2, axis=1, keepdims=True), 3)

    names = map(component_name, [measured] if measured == "strength" else measured)
    return Row(
        [cut.roots_of(variance)[..., 0] for cut in planes], f"Standard error of {', '.join(names)}", "µT"
    )


def slices_figure(
    planes: Sequence[Plane],
    rows: Sequence[Row],
    *,
    simulated: bool,
    heading: tuple[str, ...] = (),
    unit: str | None = None,
) -> Figure:
    """One row of panels for each of `rows`."""
    figure, grid = figures.panels(len(rows), len(planes), simulated=simulated, bars=True, heading=heading)
    for row, row_axes in zip(rows, grid, strict=True):
        figures.add_bar(figure, row_axes[-1], *draw_row(planes, row, row_axes, unit))
    return figure


def draw_row(
    planes: Sequence[Plane], row: Row, row_axes: Sequence[Axes], unit: str | None
) -> tuple[AxesImage, str]:
    """What the map does not cover stays grey. Gives the colours and the label for a bar."""
    row = with_short_numbers(row, unit)
    low, high, diverging = colour_range(np.array(row.values), row.is_signed)
    colours = figures.DIVERGING if diverging else figures.SEQUENTIAL
    levels = MaxNLocator(12).tick_values(low, high)
    for cut, values, axes in zip(planes, row.values, row_axes, strict=True):
        bounds = np.c_[cut.across_mm[[0, -1]], cut.up_mm[[0, -1]]]
        edges = bounds + np.array([[-0.5], [0.5]]) * np.ptp(bounds, axis=0) / (len(values) - 1)
        image = axes.imshow(
            values, colours, vmin=low, vmax=high, origin="lower", extent=edges.T.ravel(), interpolation="none"
        )
        if np.isfinite(values).any():
            axes.contour(cut.across_mm, cut.up_mm, values, levels, colors="#00000050", linewidths=0.5)
        if row.has_arrows:
            _add_arrows(cut, axes)
        axes.set(facecolor="#d9d9d9")
        axes.set_title(cut.title, size=10, y=1)
        figures.frame_space(axes, cut.across, cut.up, bounds)
    return image, f"{row.name} ({row.unit})" if row.unit else row.name


def name_of(field_map: FieldMap) -> str:
    """The scan's name, or else that of the file, whichever system its path was written on."""
    source = field_map.readings.context.source
    name = str(source.get("name") or PureWindowsPath(source.get("path", "")).name or "Unnamed readings")
    others = len(field_map.readings.context.runs) - 1
    return f"{name} and {others} more" if others > 0 and "path" in source else name


def with_short_numbers(row: Row, wanted: str | None) -> Row:
    """A field is drawn in a unit that suits it, and a very even one less a round value."""
    if row.unit != "µT":
        return row
    low, high, _ = colour_range(np.array(row.values), is_signed=False)
    name, base, largest = row.name, 0.0, max(-low, high)
    if high - low < _VERY_EVEN * largest:
        base, largest = round((low + high) / 2, -int(np.ceil(np.log10(high - low)))), high - low
        name = f"{name} {'−' if base > 0 else '+'} {field_text(abs(base), None, wanted, 10)}"
    unit = field_unit(largest, wanted)
    values = [unit.of((values - base).round(9)) for values in row.values]
    return row._replace(values=values, name=name, unit=unit.symbol, is_signed=row.is_signed and not base)


def _title(field_map: FieldMap, width: int) -> str:
    field_of = field_map.summary.get("field_of")
    name = " ".join(f"{name_of(field_map)} {field_of or ''}".split())
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    method = field_map.method
    if field_map.summary.get("probe", True) is None:
        method += " (no self-calibration)"
    room = width - len(method)
    return f"{name if len(name) <= room else name[: room - 1] + '…'}, {method}"


def difference_rows(planes: Sequence[Plane], quantity: str) -> list[Row]:
    """Of planes through a `Difference`. Beside its length comes the part that decides the verdict."""
    if quantity not in _DIFFERENCE_NAMES:
        raise InputError(f"A difference is drawn as {', '.join(_DIFFERENCE_NAMES)}; not {quantity!r}.")
    row = row_of(planes, quantity)._replace(name=_DIFFERENCE_NAMES[quantity])
    source = cast(Difference, planes[0].source)
    if quantity == "strength" and source.counted.components != VECTOR:
        row = row._replace(name=f"|Δ| of {components_text(source.counted.components)}")
    if quantity != "strength" or source.clearest is None:
        return [row]
    name, significance = source.clearest
    ratios = [np.full(one.covered.shape, np.nan) for one in planes]
    for one, own in zip(planes, ratios, strict=True):
        if one.covered.any():
            own[one.covered] = significance(one.points_mm[one.covered], one.field_uT[one.covered])
    return [row, Row(ratios, f"|ΔB| / standard error\n({name})", "")]


def _add_arrows(cut: Plane, axes: Axes) -> None:
    """The colours give the strength, so arrows give only the direction, shortened as it leaves the plane."""
    positions, directions = cut.arrows(_ARROWS_PER_SIDE, as_directions=True)
    axes.quiver(
        *positions.T,
        *directions.T,
        angles="xy",
        scale=1.3 * _ARROWS_PER_SIDE,
        scale_units="width" if np.ptp(cut.across_mm) < np.ptp(cut.up_mm) else "height",
        units="inches",
        width=0.028,
        headwidth=3.5,
        headlength=3.5,
        headaxislength=3.2,
        minlength=1.5,
        pivot="middle",
        color="white",
        edgecolor="black",
        linewidth=0.6,
        zorder=3,
    )
